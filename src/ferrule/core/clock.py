"""The time, for compiled code that does not hold the GIL."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.posix.time import CLOCK_MONOTONIC, clock_gettime, timespec


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def microseconds() -> int64_t:
    now = cython.declare(timespec)
    clock_gettime(CLOCK_MONOTONIC, cython.address(now))
    return now.tv_sec * 1_000_000 + now.tv_nsec // 1000
