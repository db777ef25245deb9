"""Helpers that all the splitters use: finding what lies at an offset, and keeping the bytes that nothing claims."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.span import NOT_FOUND, Span, require, u8, u16, u32
from ferrule.store.parts import DIGIT_BITS, MORE, Parts, Stream
from ferrule.store.split.ordering import Order

BUCKET_BITS = 5
MOST_CLAIMS = 2  # to the average byte. Each is copied, so more would multiply the work.


@cython.final
@cython.cclass
class Places:
    """Ascending offsets, with a way back from an offset to its row."""

    offsets: Column32
    buckets: Column32  # for every 32 bytes, the first row that is not before them

    def __init__(self, arena: Arena) -> None:
        self.offsets = Column32(arena)
        self.buckets = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.offsets)
        clear(self.buckets)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, offset: int64_t) -> None:
        while self.buckets.size <= offset >> BUCKET_BITS:
            self.buckets.append(self.offsets.size)
        self.offsets.append(offset)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def holding(self, offset: int64_t) -> int64_t:
        """Return the last row at or before an offset, or NOT_FOUND."""
        if offset >> BUCKET_BITS >= self.buckets.size:
            return self.offsets.size - 1
        row = self.buckets.get(offset >> BUCKET_BITS)
        while row < self.offsets.size and self.offsets.get(row) <= offset:
            row += 1
        return row - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def exactly(self, offset: int64_t) -> int64_t:
        row = self.holding(offset)
        return row if row >= 0 and self.offsets.get(row) == offset else NOT_FOUND


@cython.final
@cython.cclass
class Ranges:
    starts: Column32
    sizes: Column32

    def __init__(self, arena: Arena) -> None:
        self.starts = Column32(arena)
        self.sizes = Column32(arena)

    @cython.ccall
    @cython.nogil
    def forget(self) -> None:
        clear(self.starts)
        clear(self.sizes)

    @cython.ccall
    @cython.nogil
    def add(self, start: int64_t, size: int64_t) -> None:
        self.starts.append(start)
        self.sizes.append(size)


@cython.final
@cython.cclass
class Leftovers:
    """Whatever a splitter does not claim, such as padding and headers, is kept as it is."""

    claims: Ranges
    claimed: int64_t  # bytes
    order: Order
    stream: Stream

    def __init__(self, parts: Parts) -> None:
        self.claims = Ranges(parts.arena)
        self.order = Order(parts.arena)
        self.stream = parts.stream("leftovers")

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        self.claims.forget()
        self.claimed = 0

    @cython.cfunc
    @cython.nogil
    def claim(self, data: Span, start: int64_t, size: int64_t) -> None:
        require(data, start, size, b"a table or section extends past the end of the file")
        self.claimed += size
        require(data, 0, self.claimed // MOST_CLAIMS, b"very many sections share their bytes")
        last = self.claims.starts.size - 1
        if last >= 0 and self.claims.starts.get(last) + self.claims.sizes.get(last) == start:
            self.claims.sizes.add(last, size)
        elif size:
            self.claims.add(start, size)

    @cython.cfunc
    def split(self, data: Span) -> None:
        """Gaps that hold only zeros are left out."""
        self.claims.add(data.size, 0)
        self.order.start(self.claims.starts)
        order: Column32 = self.order.rows
        covered: int64_t = 0
        for position in range(order.size):
            start = self.claims.starts.get(order.get(position))
            while covered < start and u8(data, covered) == 0:
                covered += 1
            if covered < start:
                self.stream.put_step(covered)
                self.stream.put(start - covered)
                self.stream.put_bytes(data, covered, start - covered)
            covered = max(covered, start + self.claims.sizes.get(order.get(position)))

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer) -> None:
        while self.stream.has_more():
            self.stream.take_sized(out, self.stream.take_step())


@cython.cfunc
@cython.inline
@cython.nogil
def get_field(data: Span, at: int64_t, size: int64_t) -> int64_t:
    """Read one to four bytes."""
    if size == 4:
        return u32(data, at)
    if size == 1:
        return u8(data, at)
    return u16(data, at) if size == 2 else u16(data, at) | u8(data, at + 2) << 16


@cython.cfunc
@cython.inline
@cython.nogil
def put_field(out: Buffer, at: int64_t, size: int64_t, value: int64_t) -> None:
    if size == 4:
        out.put32(at, value)
    elif size == 1:
        out.put8(at, value)
    else:
        out.put16(at, value & 0xFFFF)
        if size == 3:
            out.put8(at + 2, value >> 16)


@cython.cfunc
@cython.inline
@cython.nogil
def put_leb128(out: Buffer, at: int64_t, value: int64_t) -> int64_t:
    """Return where the number ends."""
    while value >= MORE:
        out.put8(at, value & (MORE - 1) | MORE)
        value >>= DIGIT_BITS
        at += 1
    out.put8(at, value)
    return at + 1
