"""Writing numbers as text."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import add_rows
from ferrule.core.span import literal, u8

DECIMAL = 10
HEXADECIMAL = 16


@cython.cfunc
@cython.inline
@cython.nogil
def append_digits(out: Buffer, number: uint64_t, base: uint64_t, count: int64_t) -> None:
    """Write a number's last digits, with zeros before them if it has too few."""
    start = add_rows(out, count)
    for at in range(count - 1, -1, -1):
        out.put8(start + at, u8(literal(b"0123456789abcdef"), number % base))
        number //= base


@cython.cfunc
@cython.nogil
def append_decimal(out: Buffer, number: uint64_t) -> None:
    base: uint64_t = DECIMAL
    count: int64_t = 1
    higher = number // base
    while higher:
        count += 1
        higher //= base
    append_digits(out, number, base, count)


@cython.cfunc
@cython.nogil
def append_line(out: Buffer, label: cython.p_const_char, number: uint64_t) -> None:
    out.append(literal(label))
    append_decimal(out, number)
    out.append(literal(b"\n"))
