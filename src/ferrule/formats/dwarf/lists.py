"""DWARF 5's lists of locations and of ranges, and the file entries of its line tables.

`.debug_loclists` and `.debug_rnglists` are a header, a table with the offset of each list, and the lists. A list is a
series of entries, each a kind and its operands. In a list of locations, an entry with a range ends in an expression.
The two sections give the kinds below the same numbers.

Specification: DWARF version 5, sections 6.2.4, 7.7.3, 7.25, 7.28 and 7.29, https://dwarfstd.org/
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.span import Span, damaged, u8, u16, u32
from ferrule.formats.dwarf.abbreviations import (
    DW_FORM_DATA16,
    VARIABLE,
    fixed_size,
    leb128_size,
    unsigned_leb128,
    variable_size,
)

LISTS_OFFSET_COUNT = 8
LISTS_HEADER_SIZE = 12
LIST_OFFSET_SIZE = 4

DW_LLE_END_OF_LIST = 0
DW_LLE_BASE_ADDRESSX = 1
DW_LLE_STARTX_LENGTH = 3
DW_LLE_OFFSET_PAIR = 4

LINE_VERSION = 4
LINE_ADDRESS_SIZE = 6
LINE_OPCODE_BASE = 17  # the lengths of the standard opcodes follow, and then the directories and the files
MD5_SIZE = 16
DWARF64 = 0xFFFF_FFFF  # in place of a length


@cython.cfunc
def file_checksum_offsets(table: Span) -> list[int]:
    """Return where the MD5 sums are in the first line table of a section. Only version 5 has any."""
    offsets: list[int] = []
    if table.size > LINE_OPCODE_BASE and u16(table, LINE_VERSION) == 5 and u32(table, 0) != DWARF64:
        at = after_entries(table, LINE_OPCODE_BASE + u8(table, LINE_OPCODE_BASE), offsets)
        after_entries(table, at, offsets)
    return offsets


@cython.cfunc
def after_entries(table: Span, at: int64_t, checksums: list[int]) -> int64_t:
    """Skip the directories or the files: the form of each field, and then so many entries."""
    forms = []
    count = u8(table, at)
    at += 1
    for _ in range(count):
        at += leb128_size(table, at)
        forms.append(unsigned_leb128(table, at))
        at += leb128_size(table, at)
    count = unsigned_leb128(table, at)
    at += leb128_size(table, at)
    for _ in range(count):
        start = at
        for form in forms:
            if form == DW_FORM_DATA16:
                checksums.append(at)
            size = fixed_size(form, u8(table, LINE_ADDRESS_SIZE))
            at += variable_size(form, table, at) if size == VARIABLE else size
        if not start < at <= table.size:
            damaged(table, start, b"a line table's entry is empty or cut short")
    return at
