"""How alike two profiles are.

Each count is taken as a share of its profile's sum. The overlap is the sum, over all counters, of the lesser of the two
shares: 1 for profiles that are proportional, and 0 for those with nothing in common.
"""

from __future__ import annotations

from ferrule.formats.profile.constants import VALUE_KINDS
from ferrule.formats.profile.contents import Contents
from ferrule.formats.profile.profile import Profile
from ferrule.profiles.selection import all_rows, in_context

MEASURES = 1 + VALUE_KINDS  # the counters, and then each kind of value


class Record:
    def __init__(self, profile: Profile, row: int) -> None:
        self.name = profile.functions.name(row)
        self.hash = profile.functions.hash(row)
        self.counters = profile.counters_of(row)
        self.sites = [profile.sites_of(row, kind) for kind in range(VALUE_KINDS)]
        self.shape = [len(self.counters), *map(len, self.sites)]
        self.sums = [sum(self.counters), *(sum(count for site in kind for _, count in site) for kind in self.sites)]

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

    def add_unmatched(self, share: Share, record: Record) -> None:
        share.entries += 1
        for measure, test_sum in enumerate(self.test_sums):
            share.parts[measure] += record.sums[measure] / test_sum if test_sum else 0


def records_of(profile: Profile) -> list[Record]:
    return [Record(profile, row) for row in range(len(profile))]


def sums_of(records: list[Record], profile: Profile, contents: Contents, context_sensitive: bool) -> list[int]:
    if contents.is_ir:
        records = [records[row] for row in in_context(profile, all_rows(profile), context_sensitive).to_list()]
    return [sum(record.sums[measure] for record in records) for measure in range(MEASURES)]


def compare(
    program: Overlap, base: list[Record], test: list[Record], name_filter: bytes, cutoff: int
) -> list[tuple[Record, Overlap]]:
    """Fill `program`. Return the overlap of each function that has the filter in its name or a count of the cutoff."""
    names = {record.name for record in base}
    by_identity = {(record.name, record.hash): record for record in base}
    functions = []
    for record in test:
        twin = by_identity.get((record.name, record.hash))
        if record.name not in names:
            program.add_unmatched(program.only_in_test, record)
        elif not record.sums[0]:
            program.common.entries += 1
        elif twin is None or twin.shape != record.shape:
            program.add_unmatched(program.mismatched, record)
        else:
            pairs = twin.count_pairs(record)
            program.add_common(pairs, 1)
            if max(record.counters) >= cutoff or (name_filter and name_filter in record.name):
                functions.append((record, Overlap(twin.sums, record.sums)))
                functions[-1][1].add_common(pairs, len(record.counters))
    return functions
