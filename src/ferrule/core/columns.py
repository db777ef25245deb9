"""Growable arrays of integers or spans. A table is a set of columns that share their row numbers.

Every index is checked, and so is every value that is stored in a narrow column. Threads may read and write
different rows at once, but a column must not grow while another thread uses it.
"""

from __future__ import annotations

import cython
from cython.cimports.cpython.buffer import PyBuffer_FillInfo
from cython.cimports.ferrule.core.intrinsics import prefetch, unlikely
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ferrule.core.arena import Arena
from ferrule.core.mapping import LARGEST_POPULATED, populate
from ferrule.core.numbers import MAX_U8, MAX_U32, narrow
from ferrule.core.span import Span, part, to_bytes

MIN_CAPACITY = 16
TINY_ROWS = 256
PLENTY_OF_ROWS = 1 << 16
STEP_SIZE = 128 << 10
LONG_SIZE = 512 << 10  # backing more memory takes too long to hold the GIL
MAX_ROWS = 1 << 40


@cython.cclass
class Column:
    """What all columns share. New rows are zero."""

    arena: Arena
    data: cython.p_uchar
    size: int64_t
    capacity: int64_t
    ready: int64_t  # the rows within the capacity whose memory needs nothing more done to it
    row_size: int64_t
    dirty: int64_t  # rows below this may hold values from before the column was cut short

    def __init__(self, arena: Arena, size: int64_t, row_size: int64_t) -> None:
        self.arena = arena
        self.row_size = row_size
        self.reserve(size)
        if size * row_size < LONG_SIZE:
            self.resize(size)
        else:
            self.add_zeros(size)

    def __len__(self) -> int:
        return self.size

    def __getbuffer__(self, buffer: cython.pointer[cython.Py_buffer], flags: cython.int) -> None:
        PyBuffer_FillInfo(buffer, self, self.data, self.size * self.row_size, 0, flags)

    def add_zeros(self, count: int64_t) -> int:
        """Add rows from Python, and return the first."""
        with cython.nogil:
            self.resize(self.size + count)
        return self.size - count

    def add_sparse(self, count: int64_t) -> None:
        """Give an empty column rows of which few will be touched, so that their memory is not backed."""
        assert not self.size and not self.dirty
        self.reserve(count)
        self.size = count
        self.ready = max(self.ready, count)

    def expect_rows(self, count: int64_t, room: int64_t) -> None:
        """Have the memory for this many rows backed now, so that adding them later takes no time."""
        with cython.nogil:
            self.reserve(max(count, room))
            populate(self.data, count * self.row_size)
            self.ready = max(self.ready, count)

    def give_back(self) -> None:
        """Empty a column to which no span points any more. Reusing its memory is far quicker than backing more."""
        size = self.size * self.row_size
        if self.arena.returned.size < size <= LARGEST_POPULATED and size >= LONG_SIZE:
            with cython.nogil:
                memset(self.data, 0, size)
            self.arena.returned = Span(self.data, size)
            self.capacity = self.ready = 0
        clear(self)

    def add_rows_of(self, other: Column, first: int64_t, count: int64_t) -> None:
        assert type(other) is type(self) and 0 <= first <= first + count <= other.size
        append_rows(self, rows_of(other, first, count))

    def view(self) -> memoryview:
        return memoryview(self)  # type: ignore[arg-type]

    @cython.cfunc
    @cython.nogil
    def reserve(self, capacity: int64_t) -> None:
        if capacity <= self.capacity and self.capacity:
            return
        capacity = max(narrow(capacity, MAX_ROWS), MIN_CAPACITY)
        with cython.gil:
            memory = cython.cast(cython.p_uchar, self.arena.allocate(capacity * self.row_size).data)
        if self.size:
            populate(memory, self.size * self.row_size)
            memcpy(memory, self.data, self.size * self.row_size)
        self.data = memory
        self.capacity, self.ready = capacity, max(self.size, min(capacity, STEP_SIZE // self.row_size))
        self.dirty = 0

    @cython.cfunc
    @cython.nogil
    def outgrow(self, size: int64_t) -> None:
        """Each move touches fresh pages, whereas spare room costs nothing. So a column that is not tiny gets plenty.

        A long one has its memory backed a step ahead, which is cheaper than a fault for each page.
        """
        if narrow(size, MAX_ROWS) > self.capacity:
            self.reserve(2 * size if size < TINY_ROWS else max(2 * size, PLENTY_OF_ROWS))
        if size > self.ready:
            self.ready = min(size + STEP_SIZE // self.row_size, self.capacity)
            populate(self.data + self.size * self.row_size, (self.ready - self.size) * self.row_size)

    @cython.cfunc
    @cython.nogil
    def resize(self, size: int64_t) -> None:
        if narrow(size, MAX_ROWS) > self.ready:
            self.outgrow(size)
        stale = min(size, self.dirty) - self.size
        if stale > 0:
            memset(self.data + self.size * self.row_size, 0, stale * self.row_size)
        self.dirty = max(self.dirty, self.size)
        if self.dirty < size and size * self.row_size <= STEP_SIZE:
            populate(self.data + self.dirty * self.row_size, (size - self.dirty) * self.row_size)
        self.size = size

    @cython.cfunc
    @cython.nogil
    def no_such_row(self, row: int64_t) -> None:
        with cython.gil:
            raise IndexError(f"row {row} of {self.size}")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def lacks(column: Column, row: int64_t) -> cython.bint:
    return unlikely(cython.cast(uint64_t, row) >= cython.cast(uint64_t, column.size))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def checked(column: Column, row: int64_t) -> int64_t:
    if lacks(column, row):
        column.no_such_row(row)
        return -1
    return row


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def add_rows(column: Column, count: int64_t) -> int64_t:
    """Return the first of some new rows, which the caller must fill."""
    first = column.size
    if unlikely(count > column.ready - first):
        column.outgrow(first + count)
    column.size = first + count
    return first


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def clear(column: Column) -> None:
    """Drop all rows and keep the memory."""
    column.dirty = max(column.dirty, column.size)
    column.size = 0


@cython.cfunc
@cython.inline
@cython.nogil
def rows_of(column: Column, first: int64_t, count: int64_t) -> Span:
    return part(Span(column.data, column.size * column.row_size), first * column.row_size, count * column.row_size)


@cython.cfunc
@cython.nogil
def append_rows(column: Column, rows: Span) -> None:
    count = rows.size // column.row_size
    first = add_rows(column, count)
    if count:
        memcpy(column.data + first * column.row_size, rows.data, count * column.row_size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def expect_row(column: Column, row: int64_t) -> None:
    """Start fetching a row that will soon be used."""
    if not lacks(column, row):
        prefetch(column.data + row * column.row_size)


@cython.final
@cython.cclass
class Column8(Column):
    """Unsigned bytes: kinds and flags."""

    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, 1)

    def __getitem__(self, row: int64_t) -> int:
        return self.get(row)

    def __setitem__(self, row: int64_t, value: int64_t) -> None:
        self.set(row, value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def get(self, row: int64_t) -> int64_t:
        return self.data[checked(self, row)]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, value: int64_t) -> None:
        self.data[checked(self, row)] = narrow(value, MAX_U8)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append(self, value: int64_t) -> None:
        self.set(add_rows(self, 1), value)


@cython.final
@cython.cclass
class Column32(Column):
    """Unsigned 32-bit integers: ids, sizes and offsets."""

    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, 4)

    def __getitem__(self, row: int64_t) -> int:
        return self.get(row)

    def __setitem__(self, row: int64_t, value: int64_t) -> None:
        self.set(row, value)

    def extend(self, values: list[int]) -> None:
        for value in values:
            self.append(value)

    def copy(self) -> Column32:
        twin = Column32(self.arena, self.size)
        memcpy(twin.data, self.data, self.size * self.row_size)
        return twin

    def to_list(self) -> list[int]:
        return self.view().cast("I").tolist()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def get(self, row: int64_t) -> int64_t:
        return cython.cast(cython.p_uint, self.data)[checked(self, row)]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def peek(self, row: int64_t) -> int64_t:
        """`get`, for functions that cannot raise: a row that is not there reads as zero."""
        return 0 if lacks(self, row) else cython.cast(cython.p_uint, self.data)[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, value: int64_t) -> None:
        cython.cast(cython.p_uint, self.data)[checked(self, row)] = narrow(value, MAX_U32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append(self, value: int64_t) -> None:
        self.set(add_rows(self, 1), value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def add(self, row: int64_t, amount: int64_t) -> int64_t:
        """Add to a row and return what it held before."""
        old = self.get(row)
        self.set(row, old + amount)
        return old

    @cython.ccall
    @cython.nogil
    def counts_to_starts(self) -> int64_t:
        """Replace each row with the sum of those before it, and return the sum of all."""
        total: int64_t = 0
        for row in range(self.size):
            count = self.get(row)
            self.set(row, total)
            total += count
        return total


@cython.final
@cython.cclass
class Column64(Column):
    """Signed 64-bit integers: addresses and sort keys."""

    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, 8)

    def __getitem__(self, row: int64_t) -> int:
        return self.get(row)

    def __setitem__(self, row: int64_t, value: int64_t) -> None:
        self.set(row, value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def get(self, row: int64_t) -> int64_t:
        return cython.cast(cython.p_longlong, self.data)[checked(self, row)]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, value: int64_t) -> None:
        cython.cast(cython.p_longlong, self.data)[checked(self, row)] = value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append(self, value: int64_t) -> None:
        self.set(add_rows(self, 1), value)


@cython.final
@cython.cclass
class SpanColumn(Column):
    """Spans of the arena's memory: names, mostly. A row that is not there reads as empty."""

    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, cython.sizeof(Span))

    def __getitem__(self, row: int64_t) -> bytes:
        return to_bytes(self.get(checked(self, row)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def get(self, row: int64_t) -> Span:
        if lacks(self, row):
            return Span(self.data, 0)
        return cython.cast(cython.pointer[Span], self.data)[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, value: Span) -> None:
        cython.cast(cython.pointer[Span], self.data)[checked(self, row)] = value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append(self, value: Span) -> None:
        self.set(add_rows(self, 1), value)
