"""The distribution of a profile's counts, from which a compiler decides what is hot."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.columns import Column32, Column64
from ferrule.core.digest import DigestTable
from ferrule.formats.profile.names import key_for
from ferrule.formats.profile.profile import Profile

SCALE = 1_000_000  # cutoffs are in millionths
HOT_CUTOFF = 990_000
DEFAULT_CUTOFFS = [10_000, *range(100_000, SCALE, 100_000), 950_000, HOT_CUTOFF, 999_000, 999_900, 999_990, 999_999]


@cython.final
@cython.cclass
class Summary:
    functions: int64_t
    blocks: int64_t
    max_function_count: uint64_t
    max_internal_count: uint64_t
    total: uint64_t  # it wraps, as LLVM's does
    distinct: DigestTable
    counts: Column64
    frequencies: Column32

    def __init__(self, profile: Profile, rows: Column32) -> None:
        self.distinct = DigestTable(rows.arena)
        self.counts = Column64(rows.arena)
        self.frequencies = Column32(rows.arena)
        for number in range(rows.size):
            if not profile.functions.is_pseudo.get(rows.get(number)):
                self.add_function(profile, rows.get(number))

    @cython.cfunc
    @cython.nogil
    def add_function(self, profile: Profile, row: int64_t) -> None:
        self.functions += 1
        self.blocks += profile.functions.counter_count(row)
        first = profile.functions.counter_starts.get(row)
        for at in range(first, profile.functions.counter_starts.get(row + 1)):
            count: uint64_t = profile.counters.get(at)
            if count == 0:
                continue
            if at == first:
                self.max_function_count = max(self.max_function_count, count)
            else:
                self.max_internal_count = max(self.max_internal_count, count)
            self.total += count
            number = self.distinct.add(key_for(count))
            if number == self.counts.size:
                self.counts.append(count)
                self.frequencies.append(0)
            self.frequencies.add(number, 1)

    def fields(self) -> list[int]:
        """In the order of the indexed form."""
        largest = max(self.max_function_count, self.max_internal_count)
        return [self.functions, self.blocks, self.max_function_count, largest, self.max_internal_count, self.total]

    def at_cutoffs(self, cutoffs: list[int]) -> list[tuple[int, int, int]]:
        """For each share of the total: the least count, and the number, of the hottest blocks that make it up."""
        coldest_first = sorted(zip(self.counts.view().cast("Q"), self.frequencies.to_list(), strict=True))
        entries = []
        count = blocks = covered = 0
        for cutoff in sorted(cutoffs):
            while coldest_first and covered < cutoff * self.total // SCALE:
                count, frequency = coldest_first.pop()
                covered += count * frequency
                blocks += frequency
            entries.append((cutoff, count, blocks))
        return entries
