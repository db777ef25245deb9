"""Checked arithmetic for compiled code, where integers are C's and would wrap or truncate without a word."""

import cython
from cython.cimports.ferrule.core.intrinsics import unlikely
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.errors import TooLargeError

MAX_U8 = 0xFF
MAX_U16 = 0xFFFF
MAX_U32 = 0xFFFF_FFFF
MAX_ALIGNABLE = 1 << 62


@cython.cfunc
@cython.nogil
def too_large(value: int64_t, limit: int64_t) -> None:
    with cython.gil:
        raise TooLargeError(f"a size or offset of {value} does not fit its field, which holds at most {limit}")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def narrow(value: int64_t, limit: int64_t) -> int64_t:
    """Return a value that must lie between zero and the limit."""
    if unlikely(cython.cast(uint64_t, value) > cython.cast(uint64_t, limit)):
        too_large(value, limit)
        return -1
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def align_up(value: int64_t, alignment: int64_t) -> int64_t:
    """Round up to a multiple of a power of two."""
    return (narrow(value, MAX_ALIGNABLE) + alignment - 1) & -alignment


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sign_extend(value: int64_t, bits: int64_t) -> int64_t:
    """Read an unsigned field of fewer than 64 bits as two's complement."""
    sign: int64_t = cython.cast(int64_t, 1) << (bits - 1)
    return (value ^ sign) - sign


def aligned(value: int, alignment: int) -> int:
    """`align_up`, for plain Python."""
    return align_up(value, alignment)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fits(value: int64_t, bits: int64_t) -> cython.bint:
    """Tell whether a signed field of that many bits can hold the value."""
    limit = cython.cast(int64_t, 1) << (bits - 1)
    return -limit <= value < limit
