"""The marks of a PE image: from its PDB's contributions and symbols, or else from its own symbol table."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.span import Span, borrow, c_string, ends_with, part, starts_with, u16, u32
from ferrule.formats.codeview.records import record_kind, record_size
from ferrule.formats.codeview.symbols import (
    DATA_NAME,
    PROCEDURE_NAME,
    S_GDATA32,
    S_GTHREAD32,
    S_LDATA32,
    S_LPROC32,
    S_LPROC32_ID,
    S_LTHREAD32,
    S_PUB32,
)
from ferrule.formats.coff.object import SYMBOL_VALUE, CoffObject, aux_count
from ferrule.formats.pdb.contributions import (
    CONTRIBUTION_LENGTH,
    CONTRIBUTION_MODULE,
    CONTRIBUTION_OFFSET,
    CONTRIBUTION_SECTION,
)
from ferrule.formats.pdb.dbi_reader import DATA_PLACE, PLACE_SECTION, PROCEDURE_PLACE
from ferrule.report.size.pieces import (
    HELPER_NAME,
    LOCAL_NAME,
    NAMELESS,
    PADDING,
    PUBLIC_NAME,
    SAME_OWNER,
    UNKNOWN,
    Marks,
)

NOWHERE = -1


@cython.final
@cython.cclass
class PeMarker:
    marks: Marks
    starts: Column32  # of the sections
    sizes: Column32

    def __init__(self, marks: Marks, starts: list[int], sizes: list[int]) -> None:
        self.marks = marks
        self.starts, self.sizes = Column32(marks.arena), Column32(marks.arena)
        self.starts.extend(starts)
        self.sizes.extend(sizes)

    @cython.cfunc
    @cython.nogil
    def address_of(self, section: int64_t, offset: int64_t) -> int64_t:
        """Sections count from 1. What is absolute, discarded or at its section's very end is nowhere."""
        if not 0 < section <= self.starts.size or offset >= self.sizes.get(section - 1):
            return NOWHERE
        return self.starts.get(section - 1) + offset

    def mark_contributions(self, table: memoryview, row_size: int64_t, module_owners: list[int]) -> None:
        """What lies between contributions is padding."""
        owners = Column32(self.marks.arena)
        owners.extend(module_owners)
        rows = borrow(table)
        count: int64_t = rows.size // row_size
        with cython.nogil:
            for number in range(count):
                row = part(rows, number * row_size, row_size)
                section, offset = u16(row, CONTRIBUTION_SECTION), u32(row, CONTRIBUTION_OFFSET)
                size, module = u32(row, CONTRIBUTION_LENGTH), u16(row, CONTRIBUTION_MODULE)
                if size:
                    owner = owners.get(module) if module < owners.size else UNKNOWN
                    self.marks.add_boundary(self.address_of(section, offset), owner)
                    self.marks.add_boundary(self.address_of(section, offset + size), PADDING)

    def mark_globals(self, records: memoryview) -> None:
        stream = self.marks.arena.hold(records)
        with cython.nogil:
            at: int64_t = 0
            while at < stream.size:
                record = part(stream, at, record_size(stream, at))
                kind = record_kind(record)
                if kind in (S_PUB32, S_GDATA32, S_LDATA32, S_GTHREAD32, S_LTHREAD32):
                    name = c_string(record, DATA_NAME)
                    rank = rank_of(name) if kind == S_PUB32 else LOCAL_NAME
                    self.marks.add(self.place_in(record, DATA_PLACE), SAME_OWNER, rank, name)
                at += record.size

    def mark_statics(self, records: memoryview) -> None:
        """The functions and variables that have no public symbol are named only by their module."""
        stream = borrow(records)
        with cython.nogil:
            at: int64_t = 0
            while at < stream.size:
                record = part(stream, at, record_size(stream, at))
                kind = record_kind(record)
                if kind in (S_LPROC32, S_LPROC32_ID):
                    name = c_string(record, PROCEDURE_NAME)
                    self.marks.add_copy(self.place_in(record, PROCEDURE_PLACE), LOCAL_NAME, name)
                elif kind in (S_LDATA32, S_LTHREAD32):
                    self.marks.add_copy(self.place_in(record, DATA_PLACE), LOCAL_NAME, c_string(record, DATA_NAME))
                at += record.size

    @cython.cfunc
    @cython.nogil
    def place_in(self, record: Span, at: int64_t) -> int64_t:
        return self.address_of(u16(record, at + PLACE_SECTION), u32(record, at))

    def mark_symbol_table(self, tables: CoffObject) -> None:
        with cython.nogil:
            index: int64_t = 0
            while index < tables.symbol_count:
                symbol = tables.symbol(index)
                name = tables.name(symbol, tables.symbol_name_offset(symbol))
                address = self.address_of(tables.section_number(symbol), u32(symbol, SYMBOL_VALUE))
                self.marks.add(address, SAME_OWNER, NAMELESS if starts_with(name, b".") else rank_of(name), name)
                index += 1 + aux_count(symbol)


@cython.cfunc
@cython.nogil
def rank_of(public_name: Span) -> int64_t:
    """A linker's marks, such as __data_start__, lie where a variable starts."""
    is_mark: cython.bint = starts_with(public_name, b"__") and ends_with(public_name, b"__")
    return HELPER_NAME if is_mark or starts_with(public_name, b".") else PUBLIC_NAME
