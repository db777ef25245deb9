"""Sorting the few hundred rows of one object, which happens too often to allocate for each."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.numbers import MAX_ALIGNABLE, narrow

SORT_INDEX_BITS = 24
SORT_INDEX_MASK = (1 << SORT_INDEX_BITS) - 1
SORT_DIGIT_BITS = 9
MOST_INSERTED = 64  # for so few, clearing and summing the radix sort's counts takes longer than an insertion sort


@cython.final
@cython.cclass
class KeySorter:
    """A radix sort that reuses its memory. It sorts indexes by keys, and keeps the order of those that tie."""

    pairs: Column64
    spare: Column64
    counts: Column32
    largest: int64_t
    is_sorted: cython.bint

    def __init__(self, arena: Arena) -> None:
        self.pairs, self.spare = Column64(arena), Column64(arena)
        self.counts = Column32(arena, 1 << SORT_DIGIT_BITS)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def start(self) -> None:
        clear(self.pairs)
        self.largest = 0
        self.is_sorted = True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, key: int64_t, index: int64_t) -> None:
        self.is_sorted = self.is_sorted and key >= self.largest
        self.largest = max(self.largest, key)
        self.pairs.append(
            narrow(key, MAX_ALIGNABLE >> SORT_INDEX_BITS) << SORT_INDEX_BITS | narrow(index, SORT_INDEX_MASK)
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def index_at(self, position: int64_t) -> int64_t:
        return self.pairs.get(position) & SORT_INDEX_MASK

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def key_at(self, position: int64_t) -> int64_t:
        return self.pairs.get(position) >> SORT_INDEX_BITS

    @cython.cfunc
    @cython.nogil
    def sort(self) -> None:
        if self.pairs.size <= MOST_INSERTED:
            self.sort_by_insertion()
            return
        shift: int64_t = 0
        self.spare.resize(self.pairs.size)
        while not self.is_sorted and self.largest >> shift:
            self.spread(self.pairs, self.spare, SORT_INDEX_BITS + shift)
            self.spread(self.spare, self.pairs, min(SORT_INDEX_BITS + shift + SORT_DIGIT_BITS, 63))
            shift += 2 * SORT_DIGIT_BITS

    @cython.cfunc
    @cython.nogil
    def sort_by_insertion(self) -> None:
        for end in range(1, self.pairs.size):
            pair, key, at = self.pairs.get(end), self.key_at(end), end
            while at and self.key_at(at - 1) > key:
                self.pairs.set(at, self.pairs.get(at - 1))
                at -= 1
            self.pairs.set(at, pair)

    @cython.cfunc
    @cython.nogil
    def spread(self, source: Column64, target: Column64, shift: int64_t) -> None:
        mask = self.counts.size - 1
        clear(self.counts)
        self.counts.resize(mask + 1)
        for row in range(source.size):
            self.counts.add(source.get(row) >> shift & mask, 1)
        self.counts.counts_to_starts()
        for row in range(source.size):
            pair = source.get(row)
            target.set(self.counts.add(pair >> shift & mask, 1), pair)
