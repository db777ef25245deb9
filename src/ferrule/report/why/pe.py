"""A Windows link, taken as far as knowing which sections are kept."""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import Diagnostics
from ferrule.core.outputs import Outputs
from ferrule.core.timing import Timings
from ferrule.formats.coff.constants import IMAGE_SCN_LNK_COMDAT
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.formats.coff.symbol_names import defined_names
from ferrule.linkers.pe import exports, mingw
from ferrule.linkers.pe.defaults import completed
from ferrule.linkers.pe.input_object import SyntheticObject
from ferrule.linkers.pe.link import resolve_symbols
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.references import find_references
from ferrule.linkers.pe.sections import FIRST_SECTION, LIVE
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.strip import build_graph, find_roots, strip_unreferenced
from ferrule.linkers.pe.symbol_errors import source_line
from ferrule.linkers.pe.symbols import DEFINED, IS_IMPORT, LAZY, OPTIMISED_AWAY
from ferrule.report.why.program import Load, Program, Reference, Symbol
from ferrule.report.why.search import coff_first_need, coff_statics_with, rows_with

ALWAYS_KEPT = "in a section that is not a COMDAT, and so is always kept"


class PeProgram(Program):
    def __init__(self, options: Options, diagnostics: Diagnostics) -> None:
        with Outputs() as never_committed:
            self.link = link = Link(completed(options), diagnostics, never_committed)
            try:
                self.run_passes(link)
            finally:
                link.files.check_unchanged()
        self.prefix = link.architecture.symbol_prefix
        self.files = [str(file) for file in link.objects]
        withdrawn = (file for file in link.objects if file.is_synthetic and not isinstance(file, SyntheticObject))
        self.bitcode = {file.number: set(defined_names(link.arena, file.source)) for file in withdrawn}
        self.imports = {each: item for item in link.imports for each in (item.slot, item.thunk) if each}
        self.required = [(self.symbol(number), reason) for number, reason in link.roots.items()]
        stripping = "--gc-sections" if link.options.mingw else "/OPT:REF"
        self.not_stripping = "" if link.options.strip_unreferenced else f"nothing is stripped without {stripping}"

    def run_passes(self, link: Link) -> None:
        """Undefined and duplicate symbols are no errors here: they are often the reason for asking."""
        link.options.save_lto_objects = False
        self.loader, _ = resolve_symbols(link, Timings())
        exports.choose_exports(link)
        if link.options.mingw:
            mingw.keep_personalities(link)
        self.graph, self.roots = build_graph(link), find_roots(link)
        if link.options.strip_unreferenced:
            strip_unreferenced(link, self.graph)

    def symbol(self, number: int) -> Symbol:
        symbols = self.link.symbols
        name, kind, section = symbols.name[number], symbols.kind[number], symbols.section[number]
        if kind == LAZY:
            library = self.loader.libraries[symbols.file[number]]
            return Symbol(name, "not loaded", str(library.member(symbols.value[number])))
        if kind != DEFINED:
            return Symbol(name, "undefined", number=number)
        if section < FIRST_SECTION:
            return Symbol(name, "defined", number=number)
        is_import = symbols.flags[number] & IS_IMPORT
        place = section, symbols.value[number], number
        return Symbol(name, "imported" if is_import else "defined", self.source_of(section), *place)

    def symbols_with(self, part: bytes) -> list[Symbol]:
        symbols = self.link.symbols
        found = [self.symbol(each) for each in rows_with(symbols.name, part) if symbols.kind[each] != OPTIMISED_AWAY]
        for file in self.link.input_objects():
            with file.source:
                for index in coff_statics_with(file, part):
                    found.append(Symbol(file.coff.symbol_name(index), "defined", str(file), *file.target_of(index)))
        return found

    def is_kept(self, node: int) -> bool:
        return self.link.sections.state[node] == LIVE

    def root_reason(self, node: int) -> str:
        is_comdat = self.link.sections.characteristics[node] & IMAGE_SCN_LNK_COMDAT
        return "named by the debug information of a function that is kept" if is_comdat else ALWAYS_KEPT

    def file_of(self, node: int) -> int:
        return self.link.sections.file[node]

    def source_of(self, node: int) -> str:
        return str(self.imports[node].source) if node in self.imports else super().source_of(node)

    def name_at(self, node: int, offset: int) -> bytes:
        if item := self.imports.get(node):
            return (IMPORT_PREFIX if node == item.slot else b"") + item.entry.symbol
        file = self.link.objects[self.file_of(node)]
        with file.source:
            name = None if file.is_synthetic else file.coff.enclosing_symbol(node - file.first_section + 1, offset)
            return name or file.section_name(node)

    def line_at(self, node: int, offset: int) -> str | None:
        return source_line(self.link.objects[self.file_of(node)], node, offset)

    def references_of(self, node: int) -> list[Reference]:
        file = self.link.objects[self.file_of(node)]
        with file.source:
            return [
                Reference(
                    offset, target, self.name_at(target, at) if file.is_synthetic else file.coff.symbol_name(index)
                )
                for offset, index in file.relocation_targets(node).items()
                for target, at in [file.target_of(index)]
            ]

    def uses_of(self, symbol: Symbol, file: int | None) -> list[tuple[int, int]]:
        if file is None:
            return [(node, at) for _, node, at, _ in find_references(self.link, [symbol.number], loaded_only=True)]
        user = self.link.objects[file]
        with user.source:
            return [
                (node, offset)
                for node in range(user.first_section, user.end_section)
                for offset, index in user.relocation_targets(node).items()
                if user.symbol_ids[index] == symbol.number
            ]

    def load_of(self, file: int) -> Load | None:
        """The loader keeps no record, but it asks for members in order, so the first need of one is what loaded it."""
        link, member = self.link, self.link.objects[file]
        libraries = [each for each in self.loader.libraries if each.source.path == member.source.path]
        if not any(str(each.member(key)) == str(member) for each in libraries for key in each.loaded):
            return Load(reason="loaded with the whole of its archive") if member.source.member else None
        offered = Column32(link.arena, len(link.symbols))
        for name in defined_names(link.arena, member.source):
            offered[link.symbols.find(name)] = 1
        for earlier in link.objects[:file]:
            if number := coff_first_need(earlier, offered):
                return Load(self.symbol(number), earlier.number)
        for number, reason in link.roots.items():
            if offered[number] or (link.symbols.alias[number] and offered[link.symbols.alias[number]]):
                return Load(self.symbol(number), reason=f"needed as {reason}")
        return Load(reason="loaded for a symbol that stands in for another: an alternate name, a wrapper or an import")
