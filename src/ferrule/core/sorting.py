"""Stable sorting of row numbers: by an integer key first, and then by any rule among the rows whose keys tie."""

import cython
from cython.cimports.ferrule.core.intrinsics import prefetch
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, Column64, SpanColumn, clear, expect_row
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import CACHE_LINE, compare
from ferrule.core.threads import Workers

DIGIT_COUNT = 3
DIGIT_BITS = 11
DIGIT_MASK = (1 << DIGIT_BITS) - 1
LONGEST_INSERTION_RUN = 8
ROWS_AHEAD = 128
ROWS_PER_TASK = 16384


@cython.cclass
class TieBreak:
    """The order of rows with equal keys."""

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        return False

    @cython.cfunc
    @cython.nogil
    def expect(self, rows: Column32) -> None:
        """Hear that some rows are about to be compared."""
        return


@cython.cclass
class ByName(TieBreak):
    names: SpanColumn

    def __init__(self, names: SpanColumn) -> None:
        self.names = names

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        return compare(self.names.get(left), self.names.get(right)) < 0

    @cython.cfunc
    @cython.nogil
    def expect(self, rows: Column32) -> None:
        """Only in loops as short as these does a processor wait for many pages at once."""
        for position in range(rows.size):
            expect_row(self.names, rows.peek(position))
        for position in range(rows.size):
            name = self.names.get(rows.peek(position))
            prefetch(name.data)
            prefetch(name.data + min(name.size, CACHE_LINE))


def sorted_rows(keys: Column32, tie_break: TieBreak | None = None, workers: Workers | None = None) -> Column32:
    """Return the row numbers of a column, in the order of its values."""
    order: Column32
    spare: Column64
    arena = keys.arena
    pairs, spare = Column64(arena, keys.size), Column64(arena, keys.size)
    counts, order = Column32(arena, DIGIT_COUNT << DIGIT_BITS), Column32(arena, keys.size)
    with cython.nogil:
        for row in range(keys.size):
            key = keys.get(row)
            pairs.set(row, row << 32 | key)
            counts.add(bin_of(key, 0), 1)
            counts.add(bin_of(key, 1), 1)
            counts.add(bin_of(key, 2), 1)
        counts.counts_to_starts()
        distribute(pairs, spare, counts, 0)
        distribute(spare, pairs, counts, 1)
        distribute(pairs, spare, counts, 2)
        for row in range(keys.size):
            order.set(row, spare.get(row) >> 32)
    if tie_break is not None:
        starts = range(0, keys.size, ROWS_PER_TASK)
        (workers or Workers(1)).for_each(starts, lambda start: break_ties_from(start, order, spare, tie_break))
    pairs.give_back()
    return order


def break_ties_from(first: int64_t, order: Column32, pairs: Column64, tie_break: TieBreak) -> None:
    """Sort each run of equal keys that starts within one task's rows."""
    scratch = Column32(order.arena)
    with cython.nogil:
        start = expected = first
        while 0 < start < order.size and is_tied(pairs, start):
            start += 1
        while start < min(first + ROWS_PER_TASK, order.size):
            end = start + 1
            while end < order.size and is_tied(pairs, end):
                end += 1
            if end > expected:
                expected = min(end + ROWS_AHEAD, order.size)
                find_tied_rows(pairs, start, expected, scratch)
                tie_break.expect(scratch)
            merge_sort(order, start, end, scratch, tie_break)
            start = end


@cython.cfunc
@cython.nogil
def find_tied_rows(pairs: Column64, first: int64_t, end: int64_t, rows: Column32) -> None:
    """It has no branch that depends on the keys, since that could not be predicted."""
    rows.resize(end - first)
    count: int64_t = 0
    follows_twin: int64_t = 0
    for position in range(first, end):
        precedes_twin: int64_t = position + 1 < pairs.size and is_tied(pairs, position + 1)
        rows.set(count, pairs.get(position) >> 32)
        count += follows_twin | precedes_twin
        follows_twin = precedes_twin
    rows.resize(count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_of(pair: int64_t) -> int64_t:
    return pair & MAX_U32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bin_of(key: int64_t, digit: int64_t) -> int64_t:
    return digit << DIGIT_BITS | key >> digit * DIGIT_BITS & DIGIT_MASK


@cython.cfunc
@cython.nogil
def distribute(source: Column64, target: Column64, starts: Column32, digit: int64_t) -> None:
    """One round of a radix sort. The starts count on through the bins of all digits."""
    for row in range(source.size):
        pair = source.get(row)
        target.set(starts.add(bin_of(key_of(pair), digit), 1) - digit * source.size, pair)


@cython.cfunc
@cython.inline
@cython.nogil
def is_tied(pairs: Column64, position: int64_t) -> cython.bint:
    return key_of(pairs.get(position)) == key_of(pairs.get(position - 1))


@cython.cfunc
@cython.nogil
def merge_sort(order: Column32, start: int64_t, end: int64_t, scratch: Column32, tie_break: TieBreak) -> None:
    if end - start <= LONGEST_INSERTION_RUN:
        insertion_sort(order, start, end, tie_break)
        return
    middle = (start + end) >> 1
    merge_sort(order, start, middle, scratch, tie_break)
    merge_sort(order, middle, end, scratch, tie_break)
    clear(scratch)
    for at in range(start, middle):
        scratch.append(order.get(at))
    left: int64_t = 0
    right = middle
    while left < scratch.size:
        target = start + left + right - middle
        if right < end and tie_break.precedes(order.get(right), scratch.get(left)):
            order.set(target, order.get(right))
            right += 1
        else:
            order.set(target, scratch.get(left))
            left += 1


@cython.cfunc
@cython.nogil
def insertion_sort(order: Column32, start: int64_t, end: int64_t, tie_break: TieBreak) -> None:
    for unsorted in range(start + 1, end):
        row = order.get(unsorted)
        at = unsorted
        while at > start and tie_break.precedes(row, order.get(at - 1)):
            order.set(at, order.get(at - 1))
            at -= 1
        order.set(at, row)
