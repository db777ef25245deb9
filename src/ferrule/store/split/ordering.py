"""A stable radix sort that reuses its memory. `core.sorting` takes new memory each time, which suits one link only."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, clear

DIGIT_BITS = 8
DIGIT_MASK = (1 << DIGIT_BITS) - 1


@cython.final
@cython.cclass
class Order:
    """`rows` is a permutation. Sorting by one key after another leaves ties in the order of the key before."""

    rows: Column32
    before: Column32
    counts: Column32

    def __init__(self, arena: Arena) -> None:
        self.rows = Column32(arena)
        self.before = Column32(arena)
        self.counts = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def start(self, keys: Column32) -> None:
        """Sort all the rows of a column."""
        clear(self.rows)
        for row in range(keys.size):
            self.rows.append(row)
        self.sort_by(keys)

    @cython.cfunc
    @cython.nogil
    def sort_by(self, keys: Column32) -> None:
        used_bits: int64_t = 0
        for row in range(keys.size):
            used_bits |= keys.get(row)
        shift: int64_t = 0
        while used_bits >> shift:
            self.sort_by_digit(keys, shift)
            shift += DIGIT_BITS

    @cython.cfunc
    @cython.nogil
    def sort_by_digit(self, keys: Column32, shift: int64_t) -> None:
        clear(self.before)
        clear(self.counts)
        self.counts.resize(DIGIT_MASK + 1)
        for position in range(self.rows.size):
            self.before.append(self.rows.get(position))
            self.counts.add(keys.get(position) >> shift & DIGIT_MASK, 1)
        self.counts.counts_to_starts()
        for position in range(self.before.size):
            row = self.before.get(position)
            self.rows.set(self.counts.add(keys.get(row) >> shift & DIGIT_MASK, 1), row)
