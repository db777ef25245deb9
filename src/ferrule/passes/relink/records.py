"""The form in which a step saves its result: numbers, bytes and columns, in an order of the step's own.

A record holds no pointers. It is read only by the build of ferrule that wrote it, and only once its checksum matches.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column, add_rows, clear
from ferrule.core.span import Span, borrow, part, require, u64

NUMBER_SIZE = 8  # every part starts at a multiple of this, so that a column can be read in place


@cython.final
@cython.cclass
class Exchange:
    """Moves a step's result into a record, or back out of one. So one list of calls describes both directions."""

    is_saving: cython.bint
    written: Buffer
    record: Span
    at: int64_t
    latest: Span

    def __init__(self, arena: Arena) -> None:
        self.written = Buffer(arena)

    def start_saving(self) -> None:
        self.is_saving = True
        clear(self.written)

    def take(self) -> memoryview:
        """Return the record, which lasts until the next is begun."""
        return self.written.view()

    def start_recalling(self, record: memoryview) -> None:
        self.is_saving, self.record, self.at = False, borrow(record), 0

    @cython.cfunc
    @cython.nogil
    def number(self, value: int64_t) -> int64_t:
        """Save a number that is not negative, or recall one. Either way, return it."""
        if self.is_saving:
            self.written.put64(add_rows(self.written, NUMBER_SIZE), value)
            return value
        self.at += NUMBER_SIZE
        return cython.cast(int64_t, u64(self.record, self.at - NUMBER_SIZE))

    @cython.cfunc
    @cython.nogil
    def text(self, value: Span) -> None:
        """Save bytes, or recall them. Either way, `latest` then holds them."""
        size = self.number(value.size)
        if self.is_saving:
            self.written.append(value)
            self.written.pad_to(NUMBER_SIZE)
            self.latest = value
        else:
            self.latest = part(self.record, self.at, size)
            self.at += size + (-size & (NUMBER_SIZE - 1))

    @cython.cfunc
    @cython.nogil
    def column(self, column: Column) -> None:
        """A recalled column is a copy, and can be changed."""
        self.text(rows_of(column, 0, column.size))
        if not self.is_saving:
            clear(column)
            put_rows(column, add_rows(column, self.latest.size >> row_shift(column)), self.latest)

    @cython.cfunc
    @cython.nogil
    def rows(self, column: Column, first: int64_t, count: int64_t) -> None:
        self.text(rows_of(column, first, count))
        if not self.is_saving:
            put_rows(column, first, self.latest)

    @cython.cfunc
    @cython.nogil
    def in_place(self, column: Column) -> None:
        """A recalled column shows the rows where they lie, and must never be written to again."""
        self.text(rows_of(column, 0, column.size))
        if not self.is_saving:
            lend(self.latest, column)


@cython.cfunc
@cython.inline
@cython.nogil
def rows_of(column: Column, first: int64_t, count: int64_t) -> Span:
    return part(Span(column.data, column.size * column.row_size), first * column.row_size, count * column.row_size)


@cython.cfunc
@cython.nogil
def put_rows(column: Column, first: int64_t, rows: Span) -> None:
    require(rows_of(column, 0, column.size), first * column.row_size, rows.size, b"saved rows do not fit their table")
    memcpy(column.data + first * column.row_size, rows.data, rows.size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def lend(rows: Span, column: Column) -> None:
    column.data = cython.cast(cython.p_uchar, rows.data)
    column.size = column.capacity = column.ready = rows.size >> row_shift(column)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def row_shift(column: Column) -> int64_t:
    """Every kind of row is a power of two in size."""
    shift: int64_t = 0
    while column.row_size >> shift > 1:
        shift += 1
    return shift


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offset_in(whole: Span, piece: Span) -> int64_t:
    return cython.cast(int64_t, piece.data) - cython.cast(int64_t, whole.data)


def lend_record(record: memoryview, column: Column) -> None:
    """`in_place`, for a record that is one column's bytes and no more."""
    lend(borrow(record), column)
