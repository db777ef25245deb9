"""Range-checked reading of bytes in place.

A span is a pointer and a size. Its memory belongs to an arena, so it stays valid until the work ends.
Fields are little-endian and need no alignment. A read past the end raises FormatError.

A function that returns a span cannot raise, because C has no error value for a struct. Asked for a range
that is not there, it returns an empty span, on which the next read fails. `require` checks a range first
and gives the better message.
"""

from typing import NamedTuple

import cython
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER
from cython.cimports.ferrule.core.intrinsics import prefetch, unlikely, unreachable
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp, memcpy, strlen

from ferrule.core.errors import FormatError

NOT_FOUND = -1
CACHE_LINE = 64


class Span(NamedTuple):
    data: cython.p_const_uchar
    size: int64_t


@cython.cfunc
@cython.inline
@cython.nogil
def damaged(span: Span, at: int64_t, cause: cython.p_const_char) -> None:
    """Raise FormatError for the byte at this offset."""
    raise_format_error(span, at, cause)
    unreachable()


@cython.cfunc
@cython.nogil
def raise_format_error(span: Span, at: int64_t, cause: cython.p_const_char) -> None:
    with cython.gil:
        address = cython.cast(uint64_t, span.data) + max(0, min(at, span.size))
        raise FormatError(to_bytes(literal(cause)).decode(), address=address)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_outside(at: int64_t, size: int64_t, limit: int64_t) -> cython.bint:
    return unlikely(at < 0 or size < 0 or at > limit - size)


@cython.cfunc
@cython.inline
@cython.nogil
def require(span: Span, at: int64_t, size: int64_t, cause: cython.p_const_char) -> None:
    if is_outside(at, size, span.size):
        damaged(span, at, cause)


@cython.cfunc
@cython.nogil
def truncated(span: Span, at: int64_t) -> None:
    damaged(span, at, b"a field lies past the end of its record or table")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def u8(span: Span, at: int64_t) -> int64_t:
    if is_outside(at, 1, span.size):
        truncated(span, at)
        return -1
    return span.data[at]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def u16(span: Span, at: int64_t) -> int64_t:
    value: uint16_t = 0
    if is_outside(at, 2, span.size):
        truncated(span, at)
        return -1
    memcpy(cython.address(value), span.data + at, 2)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def u32(span: Span, at: int64_t) -> int64_t:
    value: uint32_t = 0
    if is_outside(at, 4, span.size):
        truncated(span, at)
        return -1
    memcpy(cython.address(value), span.data + at, 4)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
def u64(span: Span, at: int64_t) -> uint64_t:
    value: uint64_t = 0
    if is_outside(at, 8, span.size):
        truncated(span, at)
        return 0
    memcpy(cython.address(value), span.data + at, 8)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
def part(span: Span, at: int64_t, size: int64_t) -> Span:
    if is_outside(at, size, span.size):
        return Span(span.data, 0)
    return Span(span.data + at, size)


@cython.cfunc
@cython.inline
@cython.nogil
def rest(span: Span, at: int64_t) -> Span:
    return part(span, at, span.size - at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offset_in(whole: Span, piece: Span) -> int64_t:
    return cython.cast(int64_t, piece.data) - cython.cast(int64_t, whole.data)


@cython.cfunc
@cython.inline
@cython.nogil
def literal(text: cython.p_const_char) -> Span:
    return Span(cython.cast(cython.p_const_uchar, text), strlen(text))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find(span: Span, byte: int64_t) -> int64_t:
    """Return the offset of the first such byte, or NOT_FOUND."""
    if span.size == 0:
        return NOT_FOUND
    found = cython.cast(int64_t, memchr(span.data, byte, span.size))
    return found - cython.cast(int64_t, span.data) if found else NOT_FOUND


@cython.cfunc
@cython.inline
@cython.nogil
def before(span: Span, byte: int64_t) -> Span:
    """Return what comes before the first such byte, or all of the span if it has none."""
    end = find(span, byte)
    return span if end == NOT_FOUND else Span(span.data, end)


@cython.cfunc
@cython.inline
@cython.nogil
def c_string(span: Span, at: int64_t) -> Span:
    return before(rest(span, at), 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def equal(left: Span, right: Span) -> cython.bint:
    return left.size == right.size and (left.size == 0 or memcmp(left.data, right.data, left.size) == 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def starts_with(span: Span, prefix: cython.p_const_char) -> cython.bint:
    size: int64_t = strlen(prefix)
    return span.size >= size and memcmp(span.data, prefix, size) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ends_with(span: Span, suffix: cython.p_const_char) -> cython.bint:
    return starts_with(rest(span, span.size - literal(suffix).size), suffix)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compare(left: Span, right: Span) -> int64_t:
    """Order two spans as Python orders bytes: the result is negative, zero or positive."""
    common = min(left.size, right.size)
    order: int64_t = memcmp(left.data, right.data, common) if common else 0
    return order if order else left.size - right.size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def preload(span: Span) -> None:
    """Start fetching bytes that will soon be read. Fetches overlap, whereas reads that depend on each other wait."""
    at: int64_t = 0
    while at < span.size:
        prefetch(span.data + at)
        at += CACHE_LINE


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def load_into_cache(span: Span) -> int64_t:
    """`preload`, for a long span: a processor drops most of a long run of prefetches. The result means nothing."""
    total: int64_t = 0
    at: int64_t = 0
    while at < span.size:
        total += span.data[at]
        at += CACHE_LINE
    return total


@cython.cfunc
def to_bytes(span: Span) -> bytes:
    return PyBytes_FromStringAndSize(cython.cast(cython.p_const_char, span.data), span.size)


@cython.cfunc
def borrow(view: memoryview) -> Span:
    """Return a span that lasts only as long as the view. `Arena.hold` gives one that lasts."""
    if not view.c_contiguous:
        raise TypeError("a span needs contiguous memory")
    buffer = PyMemoryView_GET_BUFFER(view)
    return Span(cython.cast(cython.p_const_uchar, buffer.buf), buffer.len)


def address_of(view: memoryview) -> int:
    return cython.cast(uint64_t, borrow(view).data)
