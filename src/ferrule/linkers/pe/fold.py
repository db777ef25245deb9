"""/OPT:ICF: keeping one of each set of identical read-only COMDAT sections.

Two sections that are folded get the same address, which a program could notice. Clang lists the symbols whose
addresses matter in an object's address-significance table. Data is folded only if that table allows it. So is code
under /OPT:SAFEICF, whereas /OPT:ICF folds all identical code, as link.exe does.

A function's unwind data is associated with it, and so is among its edges: functions that unwind differently stay apart.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.core.digest import Digest, DigestColumn, mix, mix_bytes
from ferrule.core.span import Span, damaged, starts_with, u8
from ferrule.formats.coff.constants import (
    IMAGE_SCN_LNK_COMDAT,
    IMAGE_SCN_MEM_EXECUTE,
    IMAGE_SCN_MEM_WRITE,
)
from ferrule.formats.coff.object import alignment_of, aux_count, relocation, relocation_place, relocation_type
from ferrule.linkers.pe.groups import ADDRESS_SIGNIFICANCE, CONTENT, DWARF, EXCEPTION_TABLE
from ferrule.linkers.pe.input_object import InputObject, target_index, target_offset, target_section
from ferrule.linkers.pe.options import FOLD_ALL
from ferrule.linkers.pe.sections import FOLDED, Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_AUTO_IMPORTED, IS_COMDAT, Symbols
from ferrule.passes.folding import find_identical
from ferrule.passes.graph import Graph

LEB128_MORE = 0x80
LEB128_MAX_SHIFT = 28


def fold_identical(link: Link, graph: Graph) -> Column32:
    """Return, for each section, the one that stands in for it."""
    folder = Folder(link, graph)
    link.for_each_object(folder.read_significance)
    for symbol in link.roots:
        folder.is_significant.set(link.symbols.section[symbol], 1)
    folder.allow_virtual_tables()
    folder.choose_candidates(link.objects)
    link.for_each_object(folder.digest_contents)
    leaders = find_identical(graph, folder.candidates, folder.contents, link.workers)
    link.counts["Folded sections"] = folder.apply(leaders)
    return leaders


@cython.final
@cython.cclass
class Folder:
    sections: Sections
    symbols: Symbols
    graph: Graph
    fold_all_code: cython.bint
    is_significant: Column8  # threads only ever store 1 in these two, so they cannot disagree
    is_pinned: Column8
    candidates: Column32
    first_candidates: Column32  # by object, with one more at the end
    contents: DigestColumn

    def __init__(self, link: Link, graph: Graph) -> None:
        self.sections = link.sections
        self.symbols = link.symbols
        self.graph = graph
        self.fold_all_code = link.options.fold == FOLD_ALL
        self.is_significant = Column8(link.arena, graph.node_count)
        self.is_pinned = Column8(link.arena, graph.node_count)
        self.candidates = Column32(link.arena)
        self.first_candidates = Column32(link.arena)
        self.contents = DigestColumn(link.arena)

    def read_significance(self, file: InputObject) -> None:
        has_table: cython.bint = False
        with cython.nogil:
            for section in range(file.first_section, file.end_section):
                if self.sections.role.get(section) == ADDRESS_SIGNIFICANCE:
                    self.read_table(file, self.sections.contents(section))
                    has_table = True
                elif self.sections.role.get(section) == EXCEPTION_TABLE and not self.sections.parent.get(section):
                    self.pin_targets(section)
            index: int64_t = 0
            while not has_table and index < file.coff.symbol_count:
                self.is_significant.set(target_section(file, index), 1)
                index += 1 + aux_count(file.coff.symbol(index))

    @cython.cfunc
    @cython.nogil
    def read_table(self, file: InputObject, table: Span) -> None:
        """The table is a list of symbol indices, in LEB128."""
        index: int64_t = 0
        shift: int64_t = 0
        for at in range(table.size):
            index |= (u8(table, at) & ~LEB128_MORE) << shift
            shift += 7
            if index >= file.symbol_ids.size or shift > LEB128_MAX_SHIFT + 7 * (u8(table, at) < LEB128_MORE):
                damaged(table, at, b"the address-significance table names a symbol that does not exist")
            if not u8(table, at) & LEB128_MORE:
                self.is_significant.set(target_section(file, index), 1)
                index = shift = 0

    @cython.cfunc
    @cython.nogil
    def pin_targets(self, section: int64_t) -> None:
        """Unwind entries that are not tied to their functions could not be compared, nor dropped with them."""
        for edge in range(self.graph.starts.get(section), self.graph.ends.get(section)):
            self.is_pinned.set(self.graph.targets.get(edge), 1)

    def allow_virtual_tables(self) -> None:
        """C++ gives no way to compare their addresses."""
        with cython.nogil:
            for symbol in range(self.symbols.kind.size):
                section = self.symbols.section.get(symbol)
                if self.symbols.flags.get(symbol) & IS_COMDAT and not self.is_code(section):
                    name = self.symbols.name.get(symbol)
                    if starts_with(name, b"??_7") or starts_with(name, b"_ZTV") or starts_with(name, b"__ZTV"):
                        self.is_significant.set(section, 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_code(self, section: int64_t) -> cython.bint:
        return self.sections.characteristics.get(section) & IMAGE_SCN_MEM_EXECUTE != 0

    def choose_candidates(self, objects: list[InputObject]) -> None:
        file: InputObject
        for file in objects:
            self.first_candidates.append(self.candidates.size)
            for section in range(file.first_section, file.end_section):
                if not file.is_synthetic and self.may_fold(section):
                    self.candidates.append(section)
        self.first_candidates.append(self.candidates.size)
        self.contents.resize(self.candidates.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def may_fold(self, section: int64_t) -> cython.bint:
        if not self.sections.is_in_image(section) or self.is_pinned.get(section):
            return False
        if (
            self.sections.characteristics.get(section) & (IMAGE_SCN_LNK_COMDAT | IMAGE_SCN_MEM_WRITE)
            != IMAGE_SCN_LNK_COMDAT
        ):
            return False
        role = self.sections.role.get(section)
        if role != CONTENT:
            return role != DWARF
        return not self.is_significant.get(section) or (self.fold_all_code and self.is_code(section))

    def digest_contents(self, file: InputObject) -> None:
        with cython.nogil:
            for position in range(self.first_candidates.get(file.number), self.first_candidates.get(file.number + 1)):
                self.digest_section(file, position)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def digest_section(self, file: InputObject, position: int64_t) -> None:
        """Cover everything but which sections the relocations lead to."""
        section = self.candidates.get(position)
        count = self.sections.relocation_count.get(section)
        digest = mix(Digest(0, 0), self.sections.group.get(section), self.sections.size.get(section) << 31 ^ count)
        records = self.sections.relocations(section)
        for number in range(count):
            record = relocation(records, number)
            index = target_index(file, record)
            patched_at_run_time = self.symbols.flags.get(file.symbol_ids.get(index)) & IS_AUTO_IMPORTED
            use = relocation_place(record) << 24 | relocation_type(record) << 8 | patched_at_run_time
            digest = mix(digest, use, target_offset(file, index))
        self.contents.set(position, mix_bytes(digest, self.sections.contents(section)))

    def apply(self, leaders: Column32) -> int:
        """Return how many sections were folded away."""
        sections = self.sections
        count: int64_t = 0
        for section in range(leaders.size):
            leader = leaders.get(section)
            if leader != section:
                sections.state.set(section, FOLDED)
                sections.raise_alignment(leader, alignment_of(sections.characteristics.get(section)))
                count += 1
        return count
