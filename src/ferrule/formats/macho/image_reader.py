"""Reading where the parts of a linked Mach-O file lie. object.py describes the layout.

A linked file has a segment command for each segment. The last, __LINKEDIT, has no sections: it holds the tables that
other load commands point to.
"""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.formats.macho import constants
from ferrule.formats.macho.commands import SectionHeader
from ferrule.formats.macho.header import Header, fields
from ferrule.formats.macho.object import COMMAND_BODY, HEADER_SIZE_64, NLIST_VALUE, RELOCATION_SIZE, takes_no_file_space

CPU_TYPE_I386 = 7
LC_SEGMENT_SPLIT_INFO = 0x1E
# A segment's address and its count of sections; and a section's names, address, size, offset and flags.
SEGMENTS = {
    constants.LC_SEGMENT: (struct.Struct("<8x16sI20xI4x"), struct.Struct("<16s16sIII12xI8x")),
    constants.LC_SEGMENT_64: (struct.Struct("<8x16sQ32xI4x"), struct.Struct("<16s16sQQI12xI12x")),
}
CPU_NAMES = {
    CPU_TYPE_I386: "i386",
    constants.CPU_TYPE_X86_64: "x86_64",
    constants.CPU_TYPE_ARM: "arm",
    constants.CPU_TYPE_ARM64: "arm64",
    constants.CPU_TYPE_ARM64_32: "arm64_32",
}

FUNCTION_STARTS = "function starts"
PAIR_SIZE = 8
SYMBOL_ROWS = 0  # stands for the size of a symbol, which depends on that of a word
DYLD_INFO = [("rebases", 1), ("bindings", 1), ("weak bindings", 1), ("lazy bindings", 1), ("exports", 1)]
# The body of each of these commands is pairs of an offset and a count. These are their names and the sizes of rows.
TABLES: dict[int, list[tuple[str, int] | None]] = {
    constants.LC_SYMTAB: [("symbol table", SYMBOL_ROWS), ("symbol names", 1)],
    constants.LC_DYSYMTAB: [
        *[None] * 6,
        ("indirect symbols", 4),
        ("external relocations", RELOCATION_SIZE),
        ("local relocations", RELOCATION_SIZE),
    ],
    constants.LC_DYLD_INFO: [*DYLD_INFO],
    constants.LC_DYLD_INFO_ONLY: [*DYLD_INFO],
    constants.LC_DYLD_EXPORTS_TRIE: [("exports", 1)],
    constants.LC_DYLD_CHAINED_FIXUPS: [("chained fixups", 1)],
    constants.LC_FUNCTION_STARTS: [(FUNCTION_STARTS, 1)],
    constants.LC_DATA_IN_CODE: [("data in code", 1)],
    constants.LC_CODE_SIGNATURE: [("code signature", 1)],
    LC_SEGMENT_SPLIT_INFO: [("split info", 1)],
}


class ImageReader:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.header = Header(data)
        commands = self.header.commands()
        self.headers_size = self.header.size + sum(len(command) for _, command in commands)
        self.text_address = 0
        self.sections: list[SectionHeader] = []
        self.tables: list[tuple[str, int, int]] = []  # name, offset and size
        for kind, command in commands:
            if kind in SEGMENTS:
                self.read_segment(command, *SEGMENTS[kind])
            elif kind in TABLES:
                self.read_tables(command, TABLES[kind])

    def read_segment(self, command: memoryview, segment: struct.Struct, section: struct.Struct) -> None:
        if len(command) < segment.size:
            raise FormatError("a segment's command is cut short")
        name, address, count = segment.unpack_from(command)
        if len(command) < segment.size + count * section.size:
            raise FormatError("a segment has more sections than fit in its command")
        if name.rstrip(b"\0") == b"__TEXT":
            self.text_address = address
        for name, segment_name, *place, flags in section.iter_unpack(command[segment.size :][: count * section.size]):
            found = SectionHeader(segment_name.partition(b"\0")[0], name.partition(b"\0")[0], flags)
            found.address, found.size, found.offset = place
            if found.offset + size_in_file(found) > len(self.data):
                raise FormatError("a section extends past the end of the file")
            self.sections.append(found)

    def read_tables(self, command: memoryview, tables: list[tuple[str, int] | None]) -> None:
        word_size = 8 if self.header.size == HEADER_SIZE_64 else 4
        for number, table in enumerate(tables):
            offset, count = fields(command, COMMAND_BODY + number * PAIR_SIZE, 2)
            if table and count:
                name, size = table[0], count * (table[1] or NLIST_VALUE + word_size)
                if offset + size > len(self.data):
                    raise FormatError(f"the file ends before the end of its {name}")
                self.tables.append((name, offset, size))

    def table(self, wanted: str) -> memoryview:
        return next((self.data[at : at + size] for name, at, size in self.tables if name == wanted), self.data[:0])


def size_in_file(section: SectionHeader) -> int:
    """A dSYM has the headers of the program's sections, but at offset zero and without their bytes."""
    return 0 if takes_no_file_space(section.flags) or not section.offset else section.size
