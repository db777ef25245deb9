"""Sorting names, bytewise and stably. It is quickest if they come in a few runs that are in order already."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.span import compare


def in_order_of_name(names: SpanColumn) -> Column32:
    """Return the row numbers."""
    order, spare = Column32(names.arena, names.size), Column32(names.arena, names.size)
    starts, merged = Column32(names.arena), Column32(names.arena)
    for row in range(names.size):
        order.set(row, row)
        if row == 0 or compare(names.get(row), names.get(row - 1)) < 0:
            starts.append(row)
    while starts.size > 1:
        clear(merged)
        with cython.nogil:
            for run in range(0, starts.size, 2):
                middle, end = starts.peek(run + 1) or names.size, starts.peek(run + 2) or names.size
                merge(names, order, spare, starts.get(run), middle, end)
                merged.append(starts.get(run))
        order, spare, starts, merged = spare, order, merged, starts
    return order


@cython.cfunc
@cython.nogil
def merge(names: SpanColumn, source: Column32, target: Column32, start: int64_t, middle: int64_t, end: int64_t) -> None:
    left, right = start, middle
    for at in range(start, end):
        if left == middle or (right < end and compare(names.get(source.get(right)), names.get(source.get(left))) < 0):
            target.set(at, source.get(right))
            right += 1
        else:
            target.set(at, source.get(left))
            left += 1
