"""Completing the image: the tables that depend on relocated bytes, the headers, and its identity."""

from __future__ import annotations

import struct
import time

import xxhash

from ferrule.core.buffer import Buffer
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import MAX_U32
from ferrule.core.outputs import OutputFile
from ferrule.formats.coff import constants as coff
from ferrule.formats.coff.object import SHORT_NAME_SIZE, STRING_TABLE_SIZE_FIELD, section_alignment
from ferrule.formats.pe import headers as pe
from ferrule.formats.pe import imports, load_configuration
from ferrule.formats.pe.tables import sort_by_address
from ferrule.linkers.pe import placement
from ferrule.linkers.pe.complete import TLS_DIRECTORY
from ferrule.linkers.pe.debug_directory import DebugDirectory
from ferrule.linkers.pe.groups import Group, output_name
from ferrule.linkers.pe.layout import BASE_RELOCATIONS, Layout
from ferrule.linkers.pe.sections import FIRST_SECTION
from ferrule.linkers.pe.state import Link

DEFAULT_VERSION = (6, 0)  # Windows Vista
PIECE_SIZE = 256 << 10  # small enough to stay in the cache between hashing and writing
UINT16 = struct.Struct("<H")
UINT32 = struct.Struct("<I")
DIRECTORY_SECTIONS = {
    pe.IMAGE_DIRECTORY_ENTRY_EXPORT: b".edata",
    pe.IMAGE_DIRECTORY_ENTRY_RESOURCE: b".rsrc",
    pe.IMAGE_DIRECTORY_ENTRY_EXCEPTION: b".pdata",
    pe.IMAGE_DIRECTORY_ENTRY_BASERELOC: BASE_RELOCATIONS,
}
DIRECTORY_GROUPS = {
    pe.IMAGE_DIRECTORY_ENTRY_IMPORT: imports.DIRECTORY_SECTION,
    pe.IMAGE_DIRECTORY_ENTRY_IAT: imports.ADDRESS_SECTION,
    pe.IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT: imports.DELAY_DIRECTORY_SECTION,
}


class Image:
    def __init__(
        self, link: Link, layout: Layout, data: Buffer, debug_directory: DebugDirectory, file: OutputFile
    ) -> None:
        self.link = link
        self.layout = layout
        self.data = data
        self.debug_directory = debug_directory
        self.headers = make_headers(link, layout)
        self.file = file
        self.trailer: list[bytes | memoryview] = []  # what follows the sections in the file
        self.hasher = xxhash.xxh3_128()
        self.groups: dict[bytes, list[Group]] = {}  # by the name of their section, before any merge
        for group in layout.groups():
            self.groups.setdefault(group.output_name, []).append(group)

    def groups_of(self, name: bytes) -> list[Group]:
        return self.groups.get(name, [])

    def field_in(self, symbol: int, offset: int, size: int) -> int:
        """Return the file offset of a field of a structure that an object defines."""
        link = self.link
        section = link.symbols.section[symbol]
        is_stored = section >= FIRST_SECTION and link.sections.output[section] and link.sections.data_offset[section]
        is_stored = is_stored and not link.sections.characteristics[section] & coff.IMAGE_SCN_CNT_UNINITIALIZED_DATA
        if not is_stored or link.symbols.value[symbol] + offset + size > link.sections.size[section]:
            file, name = link.objects[link.symbols.file[symbol]], link.display(link.symbols.name[symbol])
            raise FerruleError(f"{file}: {name} does not hold the whole of the structure that Windows expects there")
        return self.layout.file_offset(link.rva_of(symbol)) + offset


def make_headers(link: Link, layout: Layout) -> pe.ImageHeaders:
    options = link.options
    headers = pe.ImageHeaders(list(layout.outputs), link.dos_stub)
    headers.machine, headers.pointer_size = link.architecture.machine, link.architecture.pointer_size
    headers.characteristics = options.characteristics | pe.IMAGE_FILE_EXECUTABLE_IMAGE
    headers.dll_characteristics = options.dll_characteristics
    if options.large_address_aware or (options.large_address_aware is None and headers.pointer_size == 8):
        headers.characteristics |= pe.IMAGE_FILE_LARGE_ADDRESS_AWARE
    if headers.pointer_size == 4:
        headers.characteristics |= pe.IMAGE_FILE_32BIT_MACHINE
        headers.dll_characteristics &= ~pe.IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA
        if max(link.image_base + layout.size_of_image, *options.stack, *options.heap) > MAX_U32:
            raise FerruleError("a 32-bit image, its stack and its heap must each lie below 4 GiB")
    if options.dll:
        headers.characteristics |= pe.IMAGE_FILE_DLL
        headers.dll_characteristics &= ~pe.IMAGE_DLLCHARACTERISTICS_TERMINAL_SERVER_AWARE
    if not options.relocatable:
        headers.characteristics |= pe.IMAGE_FILE_RELOCS_STRIPPED
    elif options.dynamic_base:
        headers.dll_characteristics |= pe.IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE
    if headers.machine == coff.IMAGE_FILE_MACHINE_ARM64 and not options.dynamic_base and options.relocatable:
        raise FerruleError("Windows on ARM64 does not load an image with /DYNAMICBASE:NO")
    headers.image_base = link.image_base
    headers.section_alignment, headers.file_alignment = options.section_alignment, options.file_alignment
    headers.subsystem, headers.subsystem_version = options.subsystem, options.subsystem_version or DEFAULT_VERSION
    headers.os_version, headers.image_version = options.os_version or headers.subsystem_version, options.image_version
    headers.stack, headers.heap = options.stack, options.heap
    headers.size_of_image, headers.size_of_headers = layout.size_of_image, layout.size_of_headers
    headers.entry_point = link.rva_of(link.entry) & MAX_U32 if link.entry else 0
    return headers


def complete_tables(image: Image, late_contents: dict[int, bytes]) -> None:
    """`late_contents` has the bytes of the sections that had to wait for addresses."""
    link, layout, directories = image.link, image.layout, image.headers.directories
    for entry, name in DIRECTORY_SECTIONS.items():
        directories[entry] = layout.extent(image.groups_of(name))
    for entry, name in DIRECTORY_GROUPS.items():
        directories[entry] = layout.extent(
            [group for group in image.groups_of(output_name(name)) if group.name == name]
        )
    if section := image.debug_directory.section:
        directories[pe.IMAGE_DIRECTORY_ENTRY_DEBUG] = link.sections.rva[section], link.sections.size[section]
    if symbol := link.symbols.find_defined(link.c_name(TLS_DIRECTORY)):
        directories[pe.IMAGE_DIRECTORY_ENTRY_TLS] = link.rva_of(symbol), complete_tls_directory(image, symbol)
    if symbol := link.symbols.find_defined(link.c_name(load_configuration.SYMBOL)):
        directories[pe.IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG] = (
            link.rva_of(symbol),
            complete_load_configuration(image, symbol),
        )
    elif link.options.dependent_load_flags:
        link.warn("/DEPENDENTLOADFLAG has no effect, since no input defines the load configuration")
    for section, data in late_contents.items():
        start = layout.file_offset(link.sections.rva[section])
        image.data.view()[start : start + len(data)] = data
    directories[:] = [(rva, size) if size else (0, 0) for rva, size in directories]
    if link.architecture.exception_entry_size:
        sort_exceptions(image, *directories[pe.IMAGE_DIRECTORY_ENTRY_EXCEPTION])
    add_symbol_table(image)


def complete_tls_directory(image: Image, directory: int) -> int:
    """Return its size. The loader aligns each thread's copy of the variables as its last field says."""
    size = pe.TLS_DIRECTORY_POINTERS * image.link.architecture.pointer_size + pe.TLS_DIRECTORY_TAIL
    if groups := image.groups_of(b".tls"):
        field = image.field_in(directory, size - UINT32.size, UINT32.size)
        alignment = max(placement.largest_alignment(image.link.sections, image.layout.order, g.members) for g in groups)
        (flags,) = UINT32.unpack_from(image.data.view(), field)
        UINT32.pack_into(image.data.view(), field, flags & ~coff.IMAGE_SCN_ALIGN_MASK | coff.alignment_flag(alignment))
    return size


def complete_load_configuration(image: Image, symbol: int) -> int:
    """Return its size."""
    size: int = UINT32.unpack_from(image.data.view(), image.field_in(symbol, 0, UINT32.size))[0]
    image.field_in(symbol, 0, size)
    if flags := image.link.options.dependent_load_flags:
        offset = load_configuration.DEPENDENT_LOAD_FLAGS[image.link.architecture.pointer_size]
        UINT16.pack_into(image.data.view(), image.field_in(symbol, offset, UINT16.size), flags)
    return size


def sort_exceptions(image: Image, rva: int, size: int) -> None:
    entry_size = image.link.architecture.exception_entry_size
    sections, groups = image.link.sections, image.groups_of(b".pdata")
    if size % entry_size or any(group.characteristics != groups[0].characteristics for group in groups):
        members = (image.layout.order[position] for group in groups for position in group.members)
        culprit = image.link.objects[sections.file[max(members, key=lambda section: oddness(image.link, section))]]
        raise FerruleError(f"{culprit}: the .pdata sections do not make one table of {entry_size}-byte entries")
    if size and groups[0].characteristics & coff.IMAGE_SCN_CNT_INITIALIZED_DATA:
        sort_by_address(image.data, image.layout.file_offset(rva), size, entry_size)


def oddness(link: Link, section: int) -> tuple[bool, bool, int]:
    """Rank the ways in which a section can break the exception table."""
    group = link.groups.all[link.sections.group[section]]
    has_part_entry = link.sections.size[section] % link.architecture.exception_entry_size != 0
    alignment = section_alignment(link.sections.characteristics[section])
    return has_part_entry, group.characteristics != coff.READ_ONLY_DATA, alignment


def add_symbol_table(image: Image) -> None:
    """Debuggers find DWARF by its sections' long names, which need a string table. Loaded sections cannot have one."""
    link = image.link
    table, strings = Buffer(link.arena), Buffer(link.arena, STRING_TABLE_SIZE_FIELD)
    for output in image.layout.outputs:
        if len(output.name) > SHORT_NAME_SIZE and output.characteristics & coff.IMAGE_SCN_MEM_DISCARDABLE:
            output.name_offset = strings.extend(output.name + b"\0")
    if link.options.write_symbol_table:
        from ferrule.linkers.pe.listing import Listing

        image.headers.symbol_count = Listing(link).write_symbol_table(image.layout.outputs, table, strings)
    if table or len(strings) > STRING_TABLE_SIZE_FIELD:
        UINT32.pack_into(strings.view(), 0, len(strings))
        image.headers.symbol_table_offset = len(image.data)
        size = len(table) + len(strings)
        image.trailer = [table.view(), strings.view(), bytes(-size % link.options.file_alignment)]


def write_image(image: Image) -> None:
    """Write all but the image's identity, which may have to wait for the PDB's."""
    options = image.link.options
    headers = image.headers.pack()
    image.data.view()[: len(headers)] = headers
    parts = [image.data.view(), *image.trailer]
    image.file.grow(sum(map(len, parts)))
    offset = 0
    for piece in (part[start : start + PIECE_SIZE] for part in parts for start in range(0, len(part), PIECE_SIZE)):
        if options.reproducible or (options.build_id and not options.write_pdb):
            image.hasher.update(piece)
        image.file.write_at(offset, piece)
        offset += len(piece)
    if not options.write_checksum:
        image.data.give_back()


def sign_image(image: Image, pdb_guid: bytes | None) -> None:
    """Fill in the time stamps and the GUID."""
    options = image.link.options
    image.hasher.update(pdb_guid or b"")
    digest = image.hasher.digest()
    if options.reproducible:
        (image.headers.time_stamp,) = UINT32.unpack_from(digest)
    else:
        image.headers.time_stamp = int(time.time()) & MAX_U32 if options.time_stamp is None else options.time_stamp
    writes = image.debug_directory.contents(image.link, image.layout, image.headers.time_stamp, pdb_guid or digest)
    if options.write_checksum:
        for offset, data in [(0, image.headers.pack()), *writes]:
            image.data.view()[offset : offset + len(data)] = data
        image.headers.checksum = pe.checksum_of([image.data.view(), *image.trailer])
    for offset, data in [(0, image.headers.pack()), *writes]:
        image.file.write_at(offset, data)
