"""Arranging atoms into sections and sections into segments, and giving them addresses. The order is ld64.lld's."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.core.numbers import aligned
from ferrule.formats.macho.commands import SectionHeader, SegmentHeader
from ferrule.formats.macho.constants import (
    S_ATTR_EXT_RELOC,
    S_ATTR_LOC_RELOC,
    S_ATTR_PURE_INSTRUCTIONS,
    S_ATTR_SOME_INSTRUCTIONS,
    S_CSTRING_LITERALS,
    S_REGULAR,
    S_THREAD_LOCAL_REGULAR,
    S_THREAD_LOCAL_VARIABLE_POINTERS,
    S_THREAD_LOCAL_VARIABLES,
    S_THREAD_LOCAL_ZEROFILL,
    SECTION_TYPE,
    SG_READ_ONLY,
    VM_PROT_EXECUTE,
    VM_PROT_READ,
    VM_PROT_WRITE,
)
from ferrule.formats.macho.object import takes_no_file_space
from ferrule.linkers.macho.fold import merge_string_tails
from ferrule.linkers.macho.options import Options, SectionName
from ferrule.linkers.macho.placement import (
    gather_atoms,
    groups_in_order,
    place_atoms,
    sorted_atoms,
    strictest_alignment,
)
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import (
    LAST_COPIED_ROLE,
    LIVE,
    ROLE_CALL_GRAPH,
    ROLE_EH_FRAME,
    ROLE_PLAIN,
    ROLE_STRINGS,
    ROLE_WORDS,
)

LAST = 1 << 30
OWN_SECTIONS = LAST - 1024  # where the linker's own sections go, unless they have a rank
SEGMENT_RANKS = {
    b"__PAGEZERO": -4,
    b"__TEXT": -3,
    b"__DATA_CONST": -2,
    b"__DATA": -1,
    b"__LLVM": LAST - 1,
    b"__LINKEDIT": LAST,
}
TEXT_RANKS = {
    b"__text": -6,
    b"__stubs": -4,
    b"__stub_helper": -3,
    b"__objc_stubs": -2,
    b"__init_offsets": -1,
    b"__unwind_info": LAST - 1,
    b"__eh_frame": LAST,
}
CODE_RANK = -5
DATA_RANKS = {b"__got": -3, b"__la_symbol_ptr": -2, b"__const": -1}
# Thread-local data is copied as one block for each thread, so its two sections must touch.
DATA_TYPE_RANKS = {
    S_THREAD_LOCAL_VARIABLE_POINTERS: LAST - 3,
    S_THREAD_LOCAL_REGULAR: LAST - 2,
    S_THREAD_LOCAL_ZEROFILL: LAST - 1,
}
THREAD_DATA = (S_THREAD_LOCAL_REGULAR, S_THREAD_LOCAL_ZEROFILL)
PROTECTIONS = {b"__PAGEZERO": 0, b"__TEXT": VM_PROT_READ | VM_PROT_EXECUTE, b"__LINKEDIT": VM_PROT_READ}
CODE = S_ATTR_PURE_INSTRUCTIONS | S_ATTR_SOME_INSTRUCTIONS
SEGMENTS_WITHOUT_SECTIONS = (b"__PAGEZERO", b"__LINKEDIT")
MOST_SECTIONS = 255


def renamed(options: Options, segment: bytes, name: bytes) -> SectionName:
    segment, name = options.section_names.get((segment, name), (segment, name))
    return options.segment_names.get(segment, segment), name


def output_name(options: Options, segment: bytes, name: bytes, flags: int, role: int) -> SectionName:
    if role == ROLE_WORDS:
        segment, name = b"__TEXT", b"__literals"
    elif role == ROLE_STRINGS and name != b"__objc_methname" and not options.separates_strings:
        segment, name = b"__TEXT", b"__cstring"
    return renamed(options, segment, name)


class OutputSection(SectionHeader):
    def __init__(self, arena: Arena, name: SectionName, flags: int, position: int) -> None:
        super().__init__(*name, flags)
        self.atoms = Column32(arena)
        self.position = position  # among the sections, in input order
        self.role = ROLE_PLAIN
        self.ordinal = 0
        self.is_kept = False  # even with no atoms

    @property
    def is_code(self) -> bool:
        return bool(self.flags & S_ATTR_PURE_INSTRUCTIONS)

    def rank(self) -> int:
        if self.segment == b"__TEXT":
            return TEXT_RANKS.get(self.name, CODE_RANK if self.is_code else self.position)
        if self.segment in (b"__DATA", b"__DATA_CONST"):
            if rank := DATA_TYPE_RANKS.get(self.flags & SECTION_TYPE) or DATA_RANKS.get(self.name):
                return rank
        return LAST if takes_no_file_space(self.flags) else self.position


class Segment(SegmentHeader):
    def __init__(self, options: Options, name: bytes) -> None:
        usual = PROTECTIONS.get(name, VM_PROT_READ | VM_PROT_WRITE)
        flags = SG_READ_ONLY if name == b"__DATA_CONST" and options.data_const else 0
        super().__init__(name, *options.protections.get(name, (usual, usual)), flags)
        self.sections: list[OutputSection] = []

    def rank(self) -> int:
        return SEGMENT_RANKS.get(self.name) or min(
            (section.position for section in self.sections), default=OWN_SECTIONS
        )


class Layout:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.by_name: dict[SectionName, OutputSection] = {}
        self.segments: list[Segment] = []
        self.sections: list[OutputSection] = []
        self.tails: list[tuple[int, int, int]] = []  # strings that lie at an offset in another
        self.base = link.options.page_zero_size or 0
        self.text_name = link.options.segment_names.get(b"__TEXT", b"__TEXT")
        self.header_size = 0

    def section(self, name: SectionName, flags: int) -> OutputSection:
        if name not in self.by_name:
            self.by_name[name] = OutputSection(self.link.arena, name, flags, len(self.by_name))
        return self.by_name[name]

    def section_for(self, group: int) -> OutputSection:
        *_, flags, role = details = self.link.resolver.groups[group]
        flags = {ROLE_WORDS: S_REGULAR, ROLE_STRINGS: S_CSTRING_LITERALS}.get(role, flags)
        name = output_name(self.link.options, *details)
        is_new = name not in self.by_name
        section = self.section(name, flags & ~(S_ATTR_EXT_RELOC | S_ATTR_LOC_RELOC))
        if takes_no_file_space(section.flags) and not takes_no_file_space(flags):
            section.flags = flags
        section.role = role if is_new or role == section.role else ROLE_PLAIN  # a mixture gets no special treatment
        return section

    def add_own(self, segment: bytes, name: bytes, flags: int, align: int, atom: int, size: int) -> OutputSection:
        """Add one of the linker's tables. An empty one is left out."""
        output = renamed(self.link.options, segment, name)
        if size and output in self.by_name and self.by_name[output].atoms:
            user = self.link.object_of(self.by_name[output].atoms[0])
            raise FerruleError(f"{user}: the section {printable(segment)},{printable(name)} is the linker's to make")
        section = OutputSection(self.link.arena, output, flags, OWN_SECTIONS)
        self.link.atoms.length[atom], self.link.atoms.align[atom] = size, align
        if size:
            section.atoms.extend([atom])
            self.by_name[output] = section
        return section

    def add_atoms(self, atoms: list[int]) -> None:
        link = self.link
        for atom in atoms:
            if link.atoms.flags[atom] & LIVE:
                self.section_for(link.tables.sections.group[link.atoms.section[atom]]).atoms.extend([atom])

    def gather_inputs(self) -> None:
        link, groups = self.link, self.link.resolver.groups
        self.add_atoms(link.own_atoms)
        lists: list[Column32 | None] = [None] * len(groups)
        for group in groups_in_order(link.tables, link.order, len(groups)):
            if groups[group][3] <= LAST_COPIED_ROLE:
                lists[group] = self.section_for(group).atoms
        gather_atoms(link.tables, link.order, lists)
        self.add_atoms(link.late_atoms)
        priorities = None
        if link.options.asks_for_order() or any(group[3] == ROLE_CALL_GRAPH for group in groups):
            from ferrule.linkers.macho.ordering import find_priorities, symbol_order

            priorities = find_priorities(link)
            link.symbol_order = symbol_order(link, priorities) if link.options.symbol_order_file else b""
        for section in self.by_name.values():
            if section.role == ROLE_STRINGS and link.options.merges_string_tails:
                self.merge_tails(section, priorities)
            if section.role == ROLE_WORDS:
                section.atoms = sorted_atoms(section.atoms, link.atoms.length, True)
            elif priorities is not None and section.role != ROLE_EH_FRAME:
                section.atoms = sorted_atoms(section.atoms, priorities, True)

    def merge_tails(self, section: OutputSection, priorities: Column32 | None) -> None:
        tails = merge_string_tails(self.link.tables, section.atoms)
        inside, atoms = {atom for atom, _, _ in tails}, section.atoms.to_list()
        section.atoms = Column32(self.link.arena)
        section.atoms.extend([atom for atom in atoms if atom not in inside])
        self.tails += tails
        if priorities is not None:
            for atom, host, _ in tails:
                priorities[host] = max(priorities[host], priorities[atom])

    def arrange(self) -> None:
        options = self.link.options
        names = [*[b"__PAGEZERO"] * bool(self.base), self.text_name, b"__LINKEDIT"]
        for _, segment, name, _ in self.link.boundaries:
            if name is None:
                names.append(segment)
            else:
                self.section(renamed(options, segment, name), S_REGULAR).is_kept = True
        sections = [section for section in self.by_name.values() if section.atoms or section.is_kept]
        self.check_segments(sections)
        self.align(sections)
        segments = {name: Segment(options, name) for name in [section.segment for section in sections] + names}
        for section in sorted(sections, key=OutputSection.rank):
            segments[section.segment].sections.append(section)
        self.segments = sorted(
            segments.values(), key=lambda each: SEGMENT_RANKS[b"__TEXT"] if each.name == self.text_name else each.rank()
        )
        self.sections = [section for segment in self.segments for section in segment.sections]
        if len(self.sections) > MOST_SECTIONS:
            raise FerruleError(
                f"the image has {len(self.sections)} sections, but symbols can name only {MOST_SECTIONS}"
            )
        for ordinal, section in enumerate(self.sections, 1):
            section.ordinal = ordinal

    def check_segments(self, sections: list[OutputSection]) -> None:
        for section in sections:
            if section.segment in SEGMENTS_WITHOUT_SECTIONS:
                user = f"{self.link.object_of(section.atoms[0])}: " if section.atoms else ""
                raise FerruleError(
                    f"{user}the section {printable(section.name)} cannot go in {printable(section.segment)}"
                )

    def align(self, sections: list[OutputSection]) -> None:
        word_align = self.link.architecture.word_size.bit_length() - 1
        for section in sections:
            holds_pointers = section.role == ROLE_EH_FRAME or section.flags & SECTION_TYPE == S_THREAD_LOCAL_VARIABLES
            least = 4 if section.role == ROLE_WORDS else word_align if holds_pointers else 0
            section.align = max(least, strictest_alignment(self.link.tables, section.atoms))
            section.align = self.link.options.section_alignments.get((section.segment, section.name), section.align)
        thread_data = [section for section in sections if section.flags & SECTION_TYPE in THREAD_DATA]
        for section in thread_data:
            section.align = max(each.align for each in thread_data)

    def assign_addresses(self) -> None:
        link, page_size = self.link, self.link.architecture.page_size
        address = offset = 0
        for segment in self.segments:
            segment.address, segment.offset = address, offset
            address += (
                self.base if segment.name == b"__PAGEZERO" else self.header_size * (segment.name == self.text_name)
            )
            file_end = address if segment.name == self.text_name else segment.address
            for section in segment.sections:
                section.address = aligned(address, 1 << section.align)
                address = place_atoms(link.tables, section.atoms, section.address, section.ordinal)
                section.size = address - section.address
                if not takes_no_file_space(section.flags):
                    section.offset, file_end = offset + section.address - segment.address, address
            address = aligned(address, page_size)
            segment.size, segment.file_size = address - segment.address, aligned(file_end - segment.address, page_size)
            offset += segment.file_size
        self.place_markers()

    def place_markers(self) -> None:
        link = self.link
        self.place(link.header_atom, self.base, 1)
        for atom, host, offset in self.tails:
            self.place(atom, link.atoms.address[host] + offset, link.tables.sections.ordinal[link.atoms.section[host]])
        for atom, segment_name, name, is_end in link.boundaries:
            extent: Segment | OutputSection
            if name is None:
                extent = next(segment for segment in self.segments if segment.name == segment_name)
            else:
                extent = self.by_name[renamed(link.options, segment_name, name)]
            self.place(atom, extent.address + extent.size * is_end, 1)

    def place(self, atom: int, address: int, ordinal: int) -> None:
        self.link.atoms.address[atom] = address
        self.link.tables.sections.ordinal[self.link.atoms.section[atom]] = ordinal
