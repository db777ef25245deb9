"""Reading the sections and tables of a finished image. headers.py describes the layout."""

from __future__ import annotations

import struct

import cython

from ferrule.core.arena import Arena
from ferrule.core.errors import FormatError
from ferrule.formats.coff.object import FILE_HEADER_SIZE, CoffObject
from ferrule.formats.pe import debug_directory, headers

IMAGE_DIRECTORY_ENTRY_SECURITY = 4  # the only directory that gives an offset in the file, and not an RVA
POINTER_SIZES = {magic: size for size, magic in headers.OPTIONAL_MAGICS.items()}
OPTIONAL_MAGIC = struct.Struct("<H")


def is_image(data: memoryview) -> bool:
    return data[: len(headers.DOS_MAGIC)] == headers.DOS_MAGIC


@cython.final
@cython.cclass
class ImageReader:
    data: memoryview
    machine: int
    headers_size: int
    directories: list[tuple[int, ...]]
    sections: list[headers.ImageSection]
    tables: CoffObject  # an image's section headers, symbols and strings are those of an object
    symbols_range: tuple[int, int]  # offset and size, with the strings

    def __init__(self, arena: Arena, data: memoryview, *, reads_symbols: bool = True) -> None:
        """Windows loads an image whatever has become of its symbols. Without them, sections have no names."""
        self.data = data
        at = self.unpack(headers.DOS_HEADER, 0)[-1]
        if data[at : at + len(headers.SIGNATURE)] != headers.SIGNATURE:
            raise FormatError("a DOS program, not a PE image")
        at += len(headers.SIGNATURE)
        self.machine, count, _, symbols_at, symbol_count, optional_size, _ = self.unpack(headers.FILE_HEADER, at)
        at += headers.FILE_HEADER.size
        self.read_directories(at)
        at += optional_size
        self.headers_size = at + count * headers.SECTION_HEADER.size
        self.tables = CoffObject(arena, memoryview(bytes(FILE_HEADER_SIZE)))
        self.tables.data = arena.hold(data)
        self.tables.find_sections(at, count)
        self.tables.find_symbols(symbols_at if reads_symbols else 0, symbol_count)
        self.symbols_range = symbols_at, self.tables.symbols.size + self.tables.strings.size
        self.sections = [self.read_section(number, at, reads_symbols) for number in range(count)]

    def unpack(self, layout: struct.Struct, at: int) -> tuple[int, ...]:
        if not 0 <= at <= len(self.data) - layout.size:
            raise FormatError("the image is cut short", offset=at)
        return layout.unpack_from(self.data, at)

    def read_directories(self, at: int) -> None:
        (magic,) = self.unpack(OPTIONAL_MAGIC, at)
        if magic not in POINTER_SIZES:
            raise FormatError("the optional header is neither PE32 nor PE32+", offset=at)
        layout = headers.OPTIONAL_HEADERS[POINTER_SIZES[magic]]
        count = self.unpack(layout, at)[-1]
        self.directories = [
            self.unpack(headers.DATA_DIRECTORY, at + layout.size + number * headers.DATA_DIRECTORY.size)
            if number < count
            else (0, 0)
            for number in range(headers.IMAGE_NUMBEROF_DIRECTORY_ENTRIES)
        ]

    def read_section(self, number: int, table: int, reads_name: bool) -> headers.ImageSection:
        at = table + number * headers.SECTION_HEADER.size
        _, virtual_size, rva, raw_size, offset, *_, characteristics = self.unpack(headers.SECTION_HEADER, at)
        section = headers.ImageSection(self.tables.section_name(number + 1) if reads_name else b"", characteristics)
        section.rva, section.virtual_size = rva, virtual_size or raw_size
        section.file_offset, section.raw_size = offset, raw_size if offset else 0
        if section.file_offset + section.raw_size > len(self.data):
            raise FormatError("a section extends past the end of the file", offset=at)
        return section

    def offset_of(self, rva: int) -> int:
        for section in self.sections:
            if 0 <= rva - section.rva < section.raw_size:
                return section.file_offset + rva - section.rva
        raise FormatError(f"a table's address, {rva:#x}, is in no section")

    def pdb_reference(self) -> tuple[bytes, bytes] | None:
        """Return the GUID and the path of the image's PDB."""
        rva, size = self.directories[headers.IMAGE_DIRECTORY_ENTRY_DEBUG]
        header = debug_directory.CODEVIEW_HEADER
        for entry in range(0, size, debug_directory.ENTRY.size):
            _, kind, record_size, _, at = self.unpack(debug_directory.ENTRY, self.offset_of(rva) + entry)
            record = bytes(self.data[at : at + record_size])
            if kind == debug_directory.IMAGE_DEBUG_TYPE_CODEVIEW and len(record) > header.size:
                signature, guid, _ = header.unpack_from(record)
                if signature == b"RSDS":
                    return guid, record[header.size :].partition(b"\0")[0]
        return None
