"""How alike two profiles are.

Each count is taken as a share of its profile's sum. The overlap is the sum, over all counters, of the lesser of the two
shares: 1 for profiles that are proportional, and 0 for those with nothing in common.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.span import NOT_FOUND
from ferrule.formats.profile.constants import VALUE_KINDS
from ferrule.formats.profile.contents import Contents
from ferrule.formats.profile.profile import Profile
from ferrule.profiles.selection import all_rows, in_context, largest_count

MEASURES = 1 + VALUE_KINDS  # the counters, and then each kind of value


class Record:
    def __init__(self, profile: Profile, row: int) -> None:
        self.name = profile.functions.name(row)
        self.hash = profile.functions.hash(row)
        self.counters = profile.counters_of(row)
        self.sites = [profile.sites_of(row, kind) for kind in range(VALUE_KINDS)]
        self.shape = [len(self.counters), *map(len, self.sites)]

    def count_pairs(self, other: Record) -> list[list[tuple[int, int]]]:
        """For each measure, pair the counts of the same thing in two records of one shape."""
        pairs = [list(zip(self.counters, other.counters, strict=True))]
        for ours, theirs in zip(self.sites, other.sites, strict=True):
            pairs.append([pair for sites in zip(ours, theirs, strict=True) for pair in common_values(*sites)])
        return pairs


def common_values(left: list[tuple[int, int]], right: list[tuple[int, int]]) -> list[tuple[int, int]]:
    counts: dict[int, list[int]] = {}
    for value, count in reversed(left):
        counts.setdefault(value, []).append(count)
    return [(counts[value].pop(), count) for value, count in right if counts.get(value)]


class Share:
    """Some functions or counters, and the part of each measure that they make up."""

    def __init__(self) -> None:
        self.entries = 0
        self.parts = [0.0] * MEASURES


class Overlap:
    """Of two programs, or of two records of one function."""

    def __init__(self, base_sums: list[int], test_sums: list[int]) -> None:
        self.base_sums = base_sums
        self.test_sums = test_sums
        self.common = Share()
        self.mismatched = Share()
        self.only_in_test = Share()

    def add_common(self, pairs: list[list[tuple[int, int]]], entries: int) -> None:
        self.common.entries += entries
        for measure, (base_sum, test_sum) in enumerate(zip(self.base_sums, self.test_sums, strict=True)):
            if base_sum and test_sum:
                self.common.parts[measure] += sum(
                    min(base / base_sum, test / test_sum) for base, test in pairs[measure]
                )

    def add_unmatched(self, share: Share, sums: list[int]) -> None:
        share.entries += 1
        for measure, test_sum in enumerate(self.test_sums):
            share.parts[measure] += sums[measure] / test_sum if test_sum else 0


@cython.cfunc
def add_sums(sums: list[int], profile: Profile, row: int64_t) -> None:
    functions = profile.functions
    for at in range(functions.counter_starts.get(row), functions.counter_starts.get(row + 1)):
        if profile.counters.get(at):
            sums[0] += cython.cast(uint64_t, profile.counters.get(at))
    for kind in range(VALUE_KINDS):
        if functions.site_count(row, kind):
            sums[1 + kind] += sum([count for site in profile.sites_of(row, kind) for _, count in site])


def sums_of_row(profile: Profile, row: int64_t) -> list[int]:
    sums = [0] * MEASURES
    add_sums(sums, profile, row)
    return sums


def sums_of(profile: Profile, contents: Contents, context_sensitive: bool) -> list[int]:
    rows = in_context(profile, all_rows(profile), context_sensitive) if contents.is_ir else all_rows(profile)
    sums = [0] * MEASURES
    for row in rows.to_list():
        add_sums(sums, profile, row)
    return sums


def compare(
    program: Overlap, base: Profile, test: Profile, name_filter: bytes, cutoff: int
) -> list[tuple[Record, Overlap]]:
    """Fill `program`. Return the overlap of each function that has the filter in its name or a count of the cutoff."""
    names = {base.functions.name_hashes.get(row) for row in range(base.functions.size)}
    functions = []
    for row in range(test.functions.size):
        name_hash = test.functions.name_hashes.get(row)
        twin_row = base.row_of(name_hash, test.functions.hashes.get(row))
        if name_hash not in names:
            program.add_unmatched(program.only_in_test, sums_of_row(test, row))
        elif not largest_count(test, row):
            program.common.entries += 1
        elif twin_row == NOT_FOUND or (twin := Record(base, twin_row)).shape != (record := Record(test, row)).shape:
            program.add_unmatched(program.mismatched, sums_of_row(test, row))
        else:
            pairs = twin.count_pairs(record)
            program.add_common(pairs, 1)
            if max(record.counters) >= cutoff or (name_filter and name_filter in record.name):
                function = Overlap(sums_of_row(base, twin_row), sums_of_row(test, row))
                function.add_common(pairs, len(record.counters))
                functions.append((record, function))
    return functions
