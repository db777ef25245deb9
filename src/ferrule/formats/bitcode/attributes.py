"""Attribute groups.

A group is the attributes of one place: a function, its result or a parameter. Its record is an id, the place, and
then the attributes, each starting with its form. A function or call names a list of groups.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.numbers import MAX_U32
from ferrule.formats.bitcode.records import Records

GROUP_ID = 0
GROUP_PLACE = 1
FIRST_ATTRIBUTE = 2

# Forms, and the operands that follow each
ENUM = 0  # kind
INTEGER = 1  # kind, value
STRING = 3  # key, with a zero at its end
STRING_WITH_VALUE = 4  # key and value, likewise
EMPTY_TYPE = 5  # kind
WITH_TYPE = 6  # kind, type
RANGE = 7  # kind, bit width, range
RANGE_LIST = 8  # kind, count, bit width, ranges

ATTR_KIND_NO_CALLBACK = 71


@cython.cfunc
def attribute_end(groups: Records, row: int64_t, at: int64_t) -> int64_t:
    form = groups.get(row, at)
    if form in (ENUM, EMPTY_TYPE):
        return at + 2
    if form in (INTEGER, WITH_TYPE):
        return at + 3
    if form == STRING:
        return string_end(groups, row, at + 1)
    if form == STRING_WITH_VALUE:
        return string_end(groups, row, string_end(groups, row, at + 1))
    if form == RANGE:
        return range_end(groups, row, at + 3, groups.get(row, at + 2))
    if form != RANGE_LIST:
        raise FormatError(f"LLVM 22 has no attribute of form {form}")
    end = at + 4
    for _ in range(groups.get(row, at + 2)):
        end = range_end(groups, row, end, groups.get(row, at + 3))
    return end


@cython.cfunc
def string_end(groups: Records, row: int64_t, at: int64_t) -> int64_t:
    while groups.get(row, at):
        at += 1
    return at + 1


@cython.cfunc
def range_end(groups: Records, row: int64_t, at: int64_t, width: int64_t) -> int64_t:
    """A range is two bounds. Wide ones follow an operand that holds the number of words in each."""
    first = groups.get(row, at)
    return at + 2 if width <= 64 else at + 1 + (first & MAX_U32) + (first >> 32 & MAX_U32)
