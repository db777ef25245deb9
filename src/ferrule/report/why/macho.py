"""A Mach-O link, taken as far as knowing which atoms are kept. Of several processors, it is for the last."""

from __future__ import annotations

import os

from ferrule.core.errors import Diagnostics, FerruleError, FormatError
from ferrule.core.inputs import InputFiles
from ferrule.core.outputs import Outputs
from ferrule.core.timing import Timings
from ferrule.formats.macho import constants
from ferrule.linkers.macho import optimise, tables
from ferrule.linkers.macho.defaults import check_options, find_architecture, for_architecture
from ferrule.linkers.macho.link import resolve_symbols
from ferrule.linkers.macho.messages import explain_damage, explain_relocation, source_line
from ferrule.linkers.macho.options import Options
from ferrule.linkers.macho.placement import symbol_covering
from ferrule.linkers.macho.relocations import RelocationError
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.strip import strip_unreachable
from ferrule.report.why.program import Load, Program, Reference, Symbol
from ferrule.report.why.search import macho_defined_names, macho_has_name, macho_references, macho_uses, rows_with

SECTION_REASONS = {
    constants.S_MOD_INIT_FUNC_POINTERS: "a list of functions that run at start-up",
    constants.S_MOD_TERM_FUNC_POINTERS: "a list of functions that run at exit",
}


class MachProgram(Program):
    prefix = b"_"

    def __init__(self, options: Options, diagnostics: Diagnostics) -> None:
        check_options(options)
        if options.file_type == constants.MH_OBJECT:
            raise FerruleError("-r keeps everything; ask about the link that makes the program or library")
        architecture = find_architecture(options.architectures[-1])
        options = for_architecture(options, architecture, diagnostics)
        options.explains_loads, options.saves_temporaries, options.lto_objects = True, False, ""
        self.link = link = Link(options, architecture, diagnostics, InputFiles(), [])
        try:
            with Outputs() as link.outputs:  # which are never committed
                self.run_passes(link)
        except FormatError as error:
            raise explain_damage(link, error) from error
        except RelocationError as error:
            raise explain_relocation(link, error) from error
        finally:
            link.files.check_unchanged()
        self.files = [str(file) for file in link.objects]
        entries = link.tables.files
        withdrawn = (each for each in range(1, len(self.files)) if entries.first_entry[each] == entries.end_entry[each])
        self.bitcode = {each: set(macho_defined_names(link.objects[each].source.data)) for each in withdrawn}
        self.required = [(self.symbol(number), reason) for number, reason in link.required.items()]
        self.not_stripping = "" if options.dead_strip else "nothing is stripped without -dead_strip"

    def run_passes(self, link: Link) -> None:
        """Undefined and duplicate symbols are no errors here: they are often the reason for asking."""
        self.loader, _ = resolve_symbols(link, Timings())
        self.graph, self.roots = optimise.graph_and_roots(link, optimise.read_unwinding(link))
        if link.options.dead_strip:
            strip_unreachable(link.tables, self.graph, self.roots)

    def symbol(self, number: int) -> Symbol:
        link, symbols = self.link, self.link.symbols
        name, kind, file, atom = symbols.name[number], symbols.kind[number], symbols.file[number], symbols.atom[number]
        if kind == tables.LAZY:
            return Symbol(name, "not loaded", str(self.loader.archives[file].member(link, symbols.value[number])))
        if kind == tables.IMPORTED:
            return Symbol(name, "imported", link.libraries[file].path, number=number)
        if kind != tables.DEFINED:
            return Symbol(name, "undefined", number=number)
        return Symbol(name, "defined", self.files[file], atom, symbols.value[number], number)

    def symbols_with(self, part: bytes) -> list[Symbol]:
        symbols = self.link.symbols
        return [self.symbol(each) for each in rows_with(symbols.name, part) if symbols.kind[each] != tables.UNUSED]

    def is_kept(self, node: int) -> bool:
        return bool(self.link.atoms.flags[node] & tables.LIVE)

    def root_reason(self, node: int) -> str:
        link = self.link
        flags = link.tables.sections.flags[link.atoms.section[node]]
        if flags & constants.SECTION_TYPE in SECTION_REASONS:
            return SECTION_REASONS[flags & constants.SECTION_TYPE]
        if flags & constants.S_ATTR_NO_DEAD_STRIP:
            return "in a section that is marked no_dead_strip"
        if flags & constants.S_ATTR_LIVE_SUPPORT:
            return "in a live_support section, and refers to something that is kept"
        is_marked = link.symbols.flags[symbol_covering(link.tables, node, 0)] & (
            tables.NO_DEAD_STRIP | tables.KEPT_FOR_DYLD
        )
        return "marked as used" if is_marked else "exported"

    def file_of(self, node: int) -> int:
        return self.link.tables.sections.file[self.link.atoms.section[node]]

    def name_at(self, node: int, offset: int) -> bytes:
        name = self.link.symbols.name[symbol_covering(self.link.tables, node, offset)]
        return name if name and not name.startswith(b"ltmp") else b"(%s,%s)" % self.link.name_of(node)

    def line_at(self, node: int, offset: int) -> str | None:
        return source_line(self.link, node, offset)

    def references_of(self, node: int) -> list[Reference]:
        names = self.link.symbols.name
        return [
            Reference(offset, target, names[symbol] if symbol else self.name_at(target, 0))
            for offset, target, symbol in macho_references(self.link.tables, node)
        ]

    def uses_of(self, symbol: Symbol, file: int | None) -> list[tuple[int, int]]:
        files = self.link.tables.files
        atoms = (1, len(self.link.atoms.section)) if file is None else (files.first_atom[file], files.end_atom[file])
        return macho_uses(self.link.tables, symbol.number, *atoms)

    def load_of(self, file: int) -> Load | None:
        """An object's reason is what -why_load prints: the name of a symbol, or a flag."""
        link, reason = self.link, self.link.objects[file].reason
        if not reason:
            return None
        if not (number := link.symbols.find(os.fsencode(reason))):
            return Load(reason=f"loaded because of {reason}")
        if number in link.required:
            return Load(self.symbol(number), reason=f"needed as {link.required[number]}")
        name = link.symbols.name[number]
        referrer = next((each for each in range(1, file) if macho_has_name(link.objects[each].source.data, name)), None)
        return Load(self.symbol(number), referrer, "" if referrer else "needed by a flag or by a dylib")
