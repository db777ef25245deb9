"""Range-checked writing. `put` overwrites bytes that exist, and `append` adds new ones. Fields are little-endian."""

import cython
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memmove, memset

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, add_rows
from ferrule.core.numbers import MAX_U8, MAX_U16, MAX_U32, align_up, narrow
from ferrule.core.span import Span, borrow, is_outside, part


@cython.final
@cython.cclass
class Buffer(Column):
    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, 1)

    def extend(self, data: bytes | memoryview) -> int:
        """Append bytes from Python, and return their offset."""
        view = memoryview(data)
        return self.append(borrow(view))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def span(self) -> Span:
        return Span(self.data, self.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def part(self, at: int64_t, size: int64_t) -> Span:
        return part(self.span(), at, size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def checked_range(self, at: int64_t, size: int64_t) -> int64_t:
        if is_outside(at, size, self.size):
            self.no_such_row(at)
            return -1
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put(self, at: int64_t, source: Span) -> None:
        if source.size:
            memmove(self.data + self.checked_range(at, source.size), source.data, source.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def fill(self, at: int64_t, size: int64_t, byte: int64_t) -> None:
        memset(self.data + self.checked_range(at, size), byte, size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put8(self, at: int64_t, value: int64_t) -> None:
        self.data[self.checked_range(at, 1)] = narrow(value, MAX_U8)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put16(self, at: int64_t, value: int64_t) -> None:
        field: uint16_t = narrow(value, MAX_U16)
        memcpy(self.data + self.checked_range(at, 2), cython.address(field), 2)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put32(self, at: int64_t, value: int64_t) -> None:
        field: uint32_t = narrow(value, MAX_U32)
        memcpy(self.data + self.checked_range(at, 4), cython.address(field), 4)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put64(self, at: int64_t, value: uint64_t) -> None:
        memcpy(self.data + self.checked_range(at, 8), cython.address(value), 8)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def append(self, source: Span) -> int64_t:
        """Return the offset at which the bytes now lie."""
        at = add_rows(self, source.size)
        self.put(at, source)
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append8(self, value: int64_t) -> None:
        self.put8(add_rows(self, 1), value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append16(self, value: int64_t) -> None:
        self.put16(add_rows(self, 2), value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append32(self, value: int64_t) -> None:
        self.put32(add_rows(self, 4), value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append_c_string(self, text: Span) -> int64_t:
        at = self.append(text)
        self.append8(0)
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def pad_to(self, alignment: int64_t) -> None:
        for _ in range(align_up(self.size, alignment) - self.size):
            self.append8(0)
