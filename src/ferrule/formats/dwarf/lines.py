"""Finding a source line in an object's `.debug_line`, for error messages.

The section is a series of units. Each has a header that lists directories and files, and then a program for a small
state machine. Running the program emits rows of (address, file, line). A row holds until the next one's address.
In an object, addresses are relocations against code sections, and so are offsets into the string sections.

Specification: DWARF versions 2 to 5, section 6.2, https://dwarfstd.org/
"""

from __future__ import annotations

import posixpath

from ferrule.core.errors import FormatError
from ferrule.formats.dwarf.abbreviations import (
    DW_FORM_DATA1,
    DW_FORM_DATA2,
    DW_FORM_DATA4,
    DW_FORM_DATA8,
    DW_FORM_DATA16,
    DW_FORM_LINE_STRP,
    DW_FORM_STRING,
    DW_FORM_UDATA,
)
from ferrule.formats.dwarf.line_programs import (
    DW_LNE_END_SEQUENCE,
    DW_LNE_SET_ADDRESS,
    DW_LNS_ADVANCE_LINE,
    DW_LNS_ADVANCE_PC,
    DW_LNS_CONST_ADD_PC,
    DW_LNS_COPY,
    DW_LNS_FIXED_ADVANCE_PC,
    DW_LNS_SET_FILE,
    LAST_OPCODE,
)
from ferrule.formats.macho.leb128 import read_leb128

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Targets = Callable[[int], tuple[int, int] | None]

DW_LNCT_PATH = 1
DW_LNCT_DIRECTORY_INDEX = 2

FORM_SIZES = {DW_FORM_DATA1: 1, DW_FORM_DATA2: 2, DW_FORM_DATA4: 4, DW_FORM_DATA8: 8, DW_FORM_DATA16: 16}

OFFSET_SIZE = 4


class Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.at = at
        self.end = len(data)

    def fixed(self, size: int, *, signed: bool = False) -> int:
        self.at += size
        if self.at > self.end:
            raise FormatError("the line table is cut short")
        return int.from_bytes(self.data[self.at - size : self.at], "little", signed=signed)

    def leb128(self, *, signed: bool = False) -> int:
        value, self.at = read_leb128(memoryview(self.data)[: self.end], self.at, signed)
        return value

    def string(self) -> bytes:
        start, self.at = self.at, self.data.find(b"\0", self.at, self.end) + 1
        if self.at == 0:
            raise FormatError("the line table is cut short")
        return self.data[start : self.at - 1]


class LineUnit:
    def __init__(self, cursor: Cursor, line_strings: bytes, target_of: Targets) -> None:
        self.cursor = cursor
        self.line_strings = line_strings
        self.target_of = target_of
        cursor.end = min(cursor.fixed(OFFSET_SIZE) + cursor.at, len(cursor.data))
        version = cursor.fixed(2)
        cursor.at += 2 if version >= 5 else 0  # the sizes of an address and a segment selector
        program = cursor.fixed(OFFSET_SIZE) + cursor.at
        self.instruction_size = cursor.fixed(1)
        cursor.at += 2 if version >= 4 else 1  # operations per instruction, and the default of is_stmt
        self.line_base, self.line_range = cursor.fixed(1, signed=True), cursor.fixed(1) or 1
        self.operand_counts = [0] + [cursor.fixed(1) for _ in range(cursor.fixed(1) - 1)]
        directories, files = (self.entries(), self.entries()) if version >= 5 else self.old_entries()
        folders = dict(enumerate(name for name, _ in directories))
        self.files = dict(enumerate(posixpath.join(folders.get(folder, b""), name) for name, folder in files))
        cursor.at = program

    def old_entries(self) -> tuple[list[tuple[bytes, int]], list[tuple[bytes, int]]]:
        """Before version 5, both lists count from 1."""
        directories = [(name, 0) for name in iter(self.cursor.string, b"")]
        files = []
        for name in iter(self.cursor.string, b""):
            folder, _time, _size = (self.cursor.leb128() for _ in range(3))
            files.append((name, folder))
        return [(b"", 0), *directories], [(b"", 0), *files]

    def entries(self) -> list[tuple[bytes, int]]:
        fields = [(self.cursor.leb128(), self.cursor.leb128()) for _ in range(self.cursor.fixed(1))]
        entries = []
        for _ in range(min(self.cursor.leb128(), self.cursor.end - self.cursor.at)):
            values = {meaning: self.value(form) for meaning, form in fields}
            name, folder = values.get(DW_LNCT_PATH), values.get(DW_LNCT_DIRECTORY_INDEX)
            entries.append((name if isinstance(name, bytes) else b"", folder if isinstance(folder, int) else 0))
        return entries

    def value(self, form: int) -> bytes | int:
        if form == DW_FORM_STRING:
            return self.cursor.string()
        if form == DW_FORM_LINE_STRP:
            return Cursor(self.line_strings, self.relocated(OFFSET_SIZE)[1]).string()
        if form == DW_FORM_UDATA:
            return self.cursor.leb128()
        if form not in FORM_SIZES:
            raise FormatError("the line table uses an unknown form")
        return self.cursor.fixed(FORM_SIZES[form])

    def relocated(self, size: int) -> tuple[int, int]:
        section, offset = self.target_of(self.cursor.at) or (0, 0)
        return section, offset + self.cursor.fixed(size)

    def rows(self) -> Iterator[tuple[int, int, int, int | None]]:
        """Yield section, address, file and line. The row that ends a sequence has no line."""
        cursor = self.cursor
        section, address, file, line = 0, 0, 1, 1
        while cursor.at < cursor.end:
            opcode = cursor.fixed(1)
            if opcode >= len(self.operand_counts):
                address += self.advance_of(opcode)
                line += self.line_base + (opcode - len(self.operand_counts)) % self.line_range
                yield section, address, file, line
            elif opcode == 0:
                end = max(cursor.leb128(), 1) + cursor.at
                extended = cursor.fixed(1)
                if extended == DW_LNE_SET_ADDRESS:
                    section, address = self.relocated(end - cursor.at)
                elif extended == DW_LNE_END_SEQUENCE:
                    yield section, address, file, None
                    section, address, file, line = 0, 0, 1, 1
                cursor.at = end
            elif opcode == DW_LNS_COPY:
                yield section, address, file, line
            elif opcode == DW_LNS_ADVANCE_LINE:
                line += cursor.leb128(signed=True)
            elif opcode == DW_LNS_SET_FILE:
                file = cursor.leb128()
            else:
                address += self.other_opcode(opcode)

    def advance_of(self, special_opcode: int) -> int:
        return (special_opcode - len(self.operand_counts)) // self.line_range * self.instruction_size

    def other_opcode(self, opcode: int) -> int:
        """Read an opcode's operands, and return how far it moves the address."""
        if opcode == DW_LNS_FIXED_ADVANCE_PC:
            return self.cursor.fixed(2)
        if opcode == DW_LNS_CONST_ADD_PC:
            return self.advance_of(LAST_OPCODE)
        operands = [self.cursor.leb128() for _ in range(self.operand_counts[opcode])]
        return sum(operands) * self.instruction_size if opcode == DW_LNS_ADVANCE_PC else 0


def find_line(
    table: bytes, line_strings: bytes, target_of: Targets, place: tuple[int, int]
) -> tuple[bytes, int] | None:
    """`target_of` gives the section and offset that a field's relocation refers to; `place` is such a pair."""
    start = 0
    while start < len(table):
        unit = LineUnit(Cursor(table, start), line_strings, target_of)
        found = None
        for section, address, file, line in unit.rows():
            if found and address > place[1]:
                return found
            applies = line is not None and section == place[0] and address <= place[1]
            found = (unit.files.get(file, b""), line or 0) if applies else None
        start = unit.cursor.end
    return None
