"""Fields in the byte order of the machine that ran the program."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.numbers import MAX_U16, MAX_U32
from ferrule.core.span import Span, u16, u32, u64


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def swap16(value: int64_t) -> int64_t:
    return (value >> 8 | value << 8) & MAX_U16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def swap32(value: int64_t) -> int64_t:
    return swap16(value & MAX_U16) << 16 | swap16(value >> 16)


@cython.cfunc
@cython.inline
@cython.nogil
def field16(span: Span, at: int64_t, big_endian: cython.bint) -> int64_t:
    value = u16(span, at)
    return swap16(value) if big_endian else value


@cython.cfunc
@cython.inline
@cython.nogil
def field32(span: Span, at: int64_t, big_endian: cython.bint) -> int64_t:
    value = u32(span, at)
    return swap32(value) if big_endian else value


@cython.cfunc
@cython.inline
@cython.nogil
def field64(span: Span, at: int64_t, big_endian: cython.bint) -> uint64_t:
    value = u64(span, at)
    if big_endian:
        return cython.cast(uint64_t, swap32(value & MAX_U32)) << 32 | cython.cast(uint64_t, swap32(value >> 32))
    return value
