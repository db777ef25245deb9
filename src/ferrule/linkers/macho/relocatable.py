"""`-r`: merging objects into one object, for a later link."""

from __future__ import annotations

from ferrule.core.buffer import Buffer
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import aligned
from ferrule.core.outputs import OutputFile
from ferrule.formats.macho.commands import LoadCommands, SectionHeader, SegmentHeader
from ferrule.formats.macho.constants import (
    LC_DATA_IN_CODE,
    LC_SYMTAB,
    MH_OBJECT,
    MH_SUBSECTIONS_VIA_SYMBOLS,
    S_4BYTE_LITERALS,
    S_8BYTE_LITERALS,
    S_16BYTE_LITERALS,
    S_ATTR_LIVE_SUPPORT,
    S_ATTR_NO_DEAD_STRIP,
    S_ATTR_SOME_INSTRUCTIONS,
    S_CSTRING_LITERALS,
    S_NON_LAZY_SYMBOL_POINTERS,
    S_REGULAR,
    S_THREAD_LOCAL_VARIABLE_POINTERS,
    SECTION_TYPE,
    VM_PROT_EXECUTE,
    VM_PROT_READ,
    VM_PROT_WRITE,
)
from ferrule.formats.macho.header import Header
from ferrule.formats.macho.object import RELOCATION_SIZE, takes_no_file_space
from ferrule.formats.macho.object_writer import as_indirect_symbols
from ferrule.linkers.macho.debug_map import find_origins
from ferrule.linkers.macho.image import add_version_commands
from ferrule.linkers.macho.layout import MOST_SECTIONS, renamed
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.merging import DEFINITIONS, LOCALS, REFERENCES, MergedSection, Merger
from ferrule.linkers.macho.objc import merge_image_info, new_object
from ferrule.linkers.macho.options import SectionName
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import LAST_COPIED_ROLE, ROLE_COMPACT_UNWIND, ROLE_EH_FRAME, ROLE_IMAGE_INFO

KEPT_ROLES = (*range(LAST_COPIED_ROLE + 1), ROLE_COMPACT_UNWIND)


PLAIN_TYPES = (S_REGULAR, S_CSTRING_LITERALS, S_4BYTE_LITERALS, S_8BYTE_LITERALS, S_16BYTE_LITERALS)
SHARED_ATTRIBUTES = S_ATTR_NO_DEAD_STRIP | S_ATTR_LIVE_SUPPORT | S_ATTR_SOME_INSTRUCTIONS
# 32-bit ARM objects have these tables. Scanning gave them relocations, which other linkers would not expect.
POINTER_TABLES = {b"__nl_symbol_ptr": S_NON_LAZY_SYMBOL_POINTERS, b"__thread_ptr": S_THREAD_LOCAL_VARIABLE_POINTERS}


def merged_flags(old: int, new: int) -> int:
    """No part may lose its bytes, be read as literals that it is not, or lose its claim to be kept."""
    kinds = [old & SECTION_TYPE, new & SECTION_TYPE]
    if kinds[0] != kinds[1]:
        kinds = [kind for kind in kinds if kind not in PLAIN_TYPES and not takes_no_file_space(kind)] or [S_REGULAR]
    return old & ~SECTION_TYPE | new & SHARED_ATTRIBUTES | kinds[0]


class ObjectSection(SectionHeader):
    def __init__(self, link: Link, name: SectionName, flags: int) -> None:
        super().__init__(*name, flags)
        self.merged = MergedSection(link.arena)
        self.parts: list[tuple[int, int, int]] = []  # each input section, its size and its offset here

    def add(self, section: int, size: int, align: int, flags: int) -> None:
        self.flags = merged_flags(self.flags, flags)
        start = aligned(self.size, 1 << align)
        self.parts.append((section, size, start))
        self.size, self.align = start + size, max(self.align, align)


def add_created_sections(link: Link, loader: Loader) -> None:
    writer = new_object(link)
    for name, path in link.options.created_sections:
        writer.add_section(*name, S_ATTR_NO_DEAD_STRIP).data += b"" if path is None else link.open(path).data
    if writer.sections:
        loader.add_own_object("-sectcreate", writer)


def gather_sections(link: Link) -> list[ObjectSection]:
    sections, files = link.tables.sections, link.tables.files
    by_name: dict[SectionName, ObjectSection] = {}
    for file in link.order.to_list():
        for section in range(files.first_section[file], files.end_section[file]):
            segment, name, flags, role = link.resolver.groups[sections.group[section]]
            size, align, last = sections.length[section], sections.align[section], sections.end_atom[section] - 1
            if role == ROLE_EH_FRAME:  # a terminator or padding would end the merged section early
                size, align = (
                    (link.atoms.start[last] + link.atoms.length[last]) * (last >= sections.first_atom[section]),
                    0,
                )
            if role in KEPT_ROLES:
                output = renamed(link.options, segment, name)
                if output not in by_name:
                    by_name[output] = ObjectSection(link, output, flags)
                by_name[output].add(section, size, align, flags)
    for output, each in by_name.items():
        each.align = max(each.align, link.options.section_alignments.get(output, 0))
    merged = list(by_name.values())
    if infos := link.sections_with(ROLE_IMAGE_INFO):
        segment, name, flags, _ = link.resolver.groups[sections.group[infos[0]]]
        merged.append(ObjectSection(link, (segment, name), flags))
        merged[-1].merged.data.extend(merge_image_info(link, infos))
        merged[-1].size = len(merged[-1].merged.data)
    if len(merged) > MOST_SECTIONS:
        raise FerruleError(f"the object would have {len(merged)} sections, but symbols can name only {MOST_SECTIONS}")
    return sorted(merged, key=lambda section: takes_no_file_space(section.flags))


class MergedObject:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.merger = Merger(link.tables, link.options.keeps_private_externs)
        self.merger.lists_locals = link.options.lists_locals
        self.sections = gather_sections(link)
        self.segment = SegmentHeader(b"", *[VM_PROT_READ | VM_PROT_WRITE | VM_PROT_EXECUTE] * 2)
        self.headers = [Header(file.source.data) for file in link.objects[1:]]
        self.counts = (0, 0, 0)
        self.indirect = Buffer(link.arena)

    def place_sections(self) -> None:
        inputs, segment = self.link.tables.sections, self.segment
        for ordinal, section in enumerate(self.sections, 1):
            section.address = aligned(segment.size, 1 << section.align)
            segment.size = section.address + section.size
            if not takes_no_file_space(section.flags):
                segment.file_size = segment.size
            for number, _, start in section.parts:
                inputs.ordinal[number] = ordinal
                self.merger.moves[number] = section.address + start - inputs.address[number]

    def merge(self) -> None:
        merger = self.merger
        if self.link.options.debug_map:
            merger.add_debug_map(*find_origins(self.link), self.link.architecture.subtype)
        for file in self.link.order.to_list():
            merger.open(file, self.link.objects[file].source.data)
            merger.add_labels()
            merger.add_data_in_code()
        ends = []
        for run in (LOCALS, DEFINITIONS, REFERENCES):
            merger.add_symbols(run)
            ends.append(merger.count)
        self.counts = ends[0], ends[1] - ends[0], ends[2] - ends[1]
        for section in self.sections:
            if not takes_no_file_space(section.flags):
                section.merged.data.add_zeros(section.size - len(section.merged.data))
                for number, size, start in reversed(section.parts):
                    merger.copy(number, size, section.merged, start)
            if self.link.tables.is_arm32 and section.name in POINTER_TABLES and section.size % 4 == 0:
                section.flags, section.reserved1 = POINTER_TABLES[section.name], len(self.indirect) // 4
                self.indirect.extend(as_indirect_symbols(section.merged.relocations.view(), section.size // 4))
                section.merged.relocations = Buffer(self.link.arena)

    def header(self, tables_offset: int) -> bytes:
        options, architecture, merger = self.link.options, self.link.architecture, self.merger
        commands = LoadCommands(architecture.word_size)
        commands.add_segment(self.segment, list(self.sections))
        if options.platform:
            add_version_commands(commands, options)
        else:
            for platform, oldest in max(
                (each.platforms() for each in self.headers), key=lambda each: sorted(each.values()), default={}
            ).items():
                commands.add_build_version(platform, oldest, 0)
        for words in dict.fromkeys(tuple(words) for each in self.headers for words in each.linker_options()):
            commands.add_linker_option(list(words))
        commands.add(LC_DATA_IN_CODE, tables_offset, len(merger.data_in_code))
        indirect = tables_offset + len(merger.data_in_code)
        symbols = indirect + len(self.indirect)
        commands.add(LC_SYMTAB, symbols, merger.count, symbols + len(merger.table), len(merger.names))
        commands.add_symbol_ranges(self.counts, indirect if self.indirect else 0, len(self.indirect) // 4)
        flags = MH_SUBSECTIONS_VIA_SYMBOLS * all(each.flags & MH_SUBSECTIONS_VIA_SYMBOLS for each in self.headers)
        return commands.with_header(architecture.cpu, architecture.subtype, MH_OBJECT, flags)

    def write(self, file: OutputFile, start: int) -> None:
        self.segment.offset = len(self.header(0))
        offset = aligned(self.segment.offset + self.segment.file_size, self.link.architecture.word_size)
        pieces = []
        for section in self.sections:
            if not takes_no_file_space(section.flags):
                section.offset = self.segment.offset + section.address
                pieces.append((section.offset, section.merged.data.view()))
            if relocations := section.merged.relocations:
                section.relocations_offset, section.relocation_count = offset, len(relocations) // RELOCATION_SIZE
                pieces.append((offset, relocations.view()))
                offset += len(relocations)
        pieces.append((0, memoryview(self.header(offset))))
        for table in (self.merger.data_in_code, self.indirect, self.merger.table, self.merger.names):
            pieces.append((offset, table.view()))
            offset += len(table)
        file.grow(start + offset)
        for at, data in pieces:
            file.write_at(start + at, data)


def merge_objects(link: Link, file: OutputFile, start: int) -> None:
    merged = MergedObject(link)
    merged.place_sections()
    merged.merge()
    merged.write(file, start)
