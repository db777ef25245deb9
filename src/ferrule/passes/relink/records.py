"""The form in which a step saves its result: numbers, bytes and columns, in an order of the step's own.

A record holds no pointers. It is read only by the build of ferrule that wrote it, and only once its checksum matches.
Bytes that went into the kept output are not saved again: the record has their places there, and their checksum.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column, add_rows, append_rows, clear, rows_of
from ferrule.core.hashing import Xxh3
from ferrule.core.span import Span, borrow, part, require, u64
from ferrule.core.transfers import RangeWriter, append_range
from ferrule.passes.relink.state import DAMAGED, NUMBER_SIZE, Memo, State, UnusableStateError


@cython.final
@cython.cclass
class Exchange:
    """Moves a step's result into a record, or back out of one. So one list of calls describes both directions."""

    state: State
    hash: Xxh3
    is_saving: cython.bint
    written: Buffer
    saved: Span  # the whole state
    kept_output: cython.int
    record: Span
    checksum: int64_t
    at: int64_t
    latest: Span

    def __init__(self, arena: Arena, state: State) -> None:
        self.state, self.hash, self.is_saving, self.written = state, state.hash, state.is_saving, Buffer(arena)
        self.saved, self.kept_output = borrow(state.data), state.kept_descriptor

    def start_saving(self) -> None:
        clear(self.written)

    def save(self, memo: Memo, name: str) -> None:
        offset: int64_t = self.state.reserve(self.written.size)
        writer: RangeWriter = RangeWriter(self.state.file)
        with cython.nogil:
            checksum = self.hash.checksum(self.written.span())
            writer.write(offset, self.written.span())
        memo.places[name] = offset, self.written.size, checksum

    def start_recalling(self, memo: Memo, name: str) -> bool:
        """Tell whether there is such a record. It is checked when it is first read, which can be without the GIL."""
        if self.is_saving or name not in memo.places:
            return False
        offset, size, self.checksum = memo.places[name]
        self.record, self.at = part(self.saved, offset, size), 0
        return True

    @cython.cfunc
    @cython.nogil
    def number(self, value: int64_t) -> int64_t:
        """Save a number that is not negative, or recall one. Either way, return it."""
        if self.is_saving:
            self.written.put64(add_rows(self.written, NUMBER_SIZE), value)
            return value
        if self.at == 0:
            self.insist(self.hash.checksum(self.record) == self.checksum)
        self.at += NUMBER_SIZE
        return cython.cast(int64_t, u64(self.record, self.at - NUMBER_SIZE))

    @cython.cfunc
    @cython.nogil
    def insist(self, is_sound: cython.bint) -> None:
        if not is_sound:
            with cython.gil:
                raise UnusableStateError(DAMAGED)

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
            append_rows(column, self.latest)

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

    def note_output(self, data: Buffer, ranges: list[tuple[int, int]]) -> None:
        """Save where in the kept output some bytes went."""
        self.number(len(ranges))
        for offset, size in ranges:
            self.number(offset)
            self.number(size)
        with cython.nogil:
            self.number(self.hash.checksum(data.span()))

    @cython.cfunc
    @cython.nogil
    def recall_output(self, data: Buffer) -> None:
        clear(data)
        for _ in range(self.number(0)):
            offset = self.number(0)
            self.insist(append_range(data, self.kept_output, offset, self.number(0)))
        self.insist(self.hash.checksum(data.span()) == self.number(0))


@cython.cfunc
@cython.nogil
def put_rows(column: Column, first: int64_t, rows: Span) -> None:
    require(rows_of(column, 0, column.size), first * column.row_size, rows.size, b"saved rows do not fit their table")
    memcpy(column.data + first * column.row_size, rows.data, rows.size)


@cython.cfunc
@cython.nogil
def lend(rows: Span, column: Column) -> None:
    column.data = cython.cast(cython.p_uchar, rows.data)
    column.size = column.capacity = column.ready = rows.size // column.row_size


def lend_record(record: memoryview, column: Column) -> None:
    """`in_place`, for a record that is one column's bytes and no more."""
    lend(borrow(record), column)


def inherit(memory: memoryview, column: Column) -> None:
    """Move a column into the memory from `Memo.require_writable`. The rows that it gains are then not zero."""
    own = rows_of(column, 0, column.size)
    lend(column.arena.hold(memory), column)
    column.size = column.dirty = 0
    append_rows(column, own)
