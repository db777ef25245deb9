"""A whole profile in memory: what the readers' tables are added to, and what the writers write."""

from __future__ import annotations

import cython
from cython.cimports.ferrule.core.intrinsics import uint128_t
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.columns import Column8, Column32, Column64, clear
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.numbers import MAX_U32
from ferrule.core.sorting import TieBreak, merge_sort
from ferrule.core.span import NOT_FOUND, Span
from ferrule.formats.profile.constants import IPVK_MEM_OP_SIZE, MAX_COUNT, MAX_VALUES_PER_SITE, VALUE_KINDS
from ferrule.formats.profile.names import NameTable, hash_of_name, key_for
from ferrule.formats.profile.tables import Amounts, Counts, Functions

LEFT_OUT = MAX_U32  # in `merged_rows`
NO_VALUE = 0  # ends a site's list


@cython.final
@cython.cclass
class Profile:
    """With `merges`, records of one name and hash become one. Without, they stay as the file had them."""

    functions: Functions
    merges: cython.bint
    identities: DigestTable
    is_sum: Column8  # more than one record went into this one
    old_names: NameTable
    new_names: Column64

    counters: Column64
    bitmaps: Column8
    overflowed: cython.bint

    # Each site is a linked list of values, whose nodes are numbered by `value_table`.
    value_table: DigestTable
    first_values: Column32
    last_values: Column32
    next_values: Column32
    values: Column64
    value_counts: Column64
    value_stamps: Column64  # the record that last added to a value
    value_repeats: Column32  # how often that record had it again
    stamp: int64_t

    def __init__(self, *, merges: bool) -> None:
        self.functions = Functions()
        arena = self.functions.arena
        self.merges = merges
        self.identities = DigestTable(arena)
        self.is_sum = Column8(arena)
        self.old_names = NameTable(arena)
        self.new_names = Column64(arena)
        self.counters = Column64(arena)
        self.bitmaps = Column8(arena)
        self.value_table = DigestTable(arena)
        self.value_table.skip_number()
        self.first_values = Column32(arena)
        self.last_values = Column32(arena)
        self.next_values = Column32(arena, 1)
        self.values = Column64(arena, 1)
        self.value_counts = Column64(arena, 1)
        self.value_stamps = Column64(arena, 1)
        self.value_repeats = Column32(arena, 1)

    def __len__(self) -> int:
        return self.functions.size

    def rename(self, old: bytes, new: bytes) -> None:
        """Have a function take another name in all that is added from now on, also as the target of calls."""
        self.old_names.add_name(old)
        self.new_names.resize(len(self.old_names))
        name_hash: uint64_t = self.functions.symbols.add_name(new)
        self.new_names.set(self.old_names.number_of(hash_of_name(old)), name_hash)

    def add(self, functions: Functions, counts: Counts, weight: uint64_t) -> None:
        """Records that do not fit those already here are left out, and listed in `functions.conflicts`."""
        if functions.times_merged == 0:
            self.add_functions(functions)
        functions.times_merged += 1
        with cython.nogil:
            if functions.times_merged == 2:
                for row in range(functions.size):
                    if functions.merged_rows.get(row) != LEFT_OUT:
                        self.is_sum.set(functions.merged_rows.get(row), True)
            self.add_counters(functions.merged_rows, counts.counters, weight)
            self.add_bitmaps(functions.merged_rows, counts.bitmaps)
            self.add_values(functions.merged_rows, counts, weight)

    def counters_of(self, row: int64_t) -> list[int]:
        starts = self.functions.counter_starts
        return [cython.cast(uint64_t, self.counters.get(at)) for at in range(starts.get(row), starts.get(row + 1))]

    def sites_of(self, row: int64_t, kind: int64_t) -> list[list[tuple[int, int]]]:
        """Return each site's values with their counts."""
        first, end = self.functions.first_site(row, kind), self.functions.first_site(row, kind + 1)
        return [self.values_at(site) for site in range(first, end)]

    def values_at(self, site: int64_t) -> list[tuple[int, int]]:
        pairs = []
        node = self.first_values.get(site)
        while node != NO_VALUE:
            value: uint64_t = self.values.get(node)
            count: uint64_t = self.value_counts.get(node)
            pairs.append((value, count))
            node = self.next_values.get(node)
        return pairs

    def has_sites(self, kind: int64_t) -> bool:
        return any(self.functions.site_count(row, kind) for row in range(self.functions.size))

    def rank_values(self) -> None:
        """Put each site's most frequent values first, and keep as many as the indexed form can hold.

        Nothing can be added afterwards.
        """
        order, scratch = Column32(self.functions.arena), Column32(self.functions.arena)
        by_count = ByCount(self)
        for row in range(self.functions.size):
            by_count.then_by_value = self.is_sum.get(row) != 0
            for site in range(self.functions.first_site(row, 0), self.functions.first_site(row, VALUE_KINDS)):
                if self.first_values.get(site) != NO_VALUE:
                    self.rank_site(site, order, scratch, by_count)

    @cython.cfunc
    def rank_site(self, site: int64_t, order: Column32, scratch: Column32, by_count: TieBreak) -> None:
        clear(order)
        node = self.first_values.get(site)
        while node != NO_VALUE:
            order.append(node)
            node = self.next_values.get(node)
        merge_sort(order, 0, order.size, scratch, by_count)
        for rank in range(min(order.size, MAX_VALUES_PER_SITE) - 1, -1, -1):
            self.next_values.set(order.get(rank), node)
            node = order.get(rank)
        self.first_values.set(site, node)

    @cython.cfunc
    @cython.nogil
    def site_size(self, site: int64_t) -> int64_t:
        size: int64_t = 0
        node = self.first_values.get(site)
        while node != NO_VALUE:
            size += 1
            node = self.next_values.get(node)
        return size

    @cython.ccall
    @cython.nogil
    def renamed(self, name_hash: uint64_t) -> uint64_t:
        number = self.old_names.number_of(name_hash) if self.new_names.size else NOT_FOUND
        return name_hash if number == NOT_FOUND else cython.cast(uint64_t, self.new_names.get(number))

    @cython.cfunc
    def add_functions(self, source: Functions) -> None:
        own = self.functions
        if own.size == 0 and self.merges:
            self.identities.reset(source.size)
        if len(own.symbols):
            own.symbols.include(source.symbols, True)
        else:
            own.symbols = source.symbols  # no reader looks at that again, so it can grow here
        own.vtables.include(source.vtables, True)
        for row in range(source.size):
            name_hash = self.renamed(source.name_hashes.get(row))
            merged = own.size
            if self.merges:
                merged = self.identities.add(mix(Digest(0, 0), name_hash, source.hashes.get(row)))
            if merged == own.size:
                self.copy_function(source, row, name_hash)
            elif conflict := conflict_between(own, merged, source, row):
                source.conflicts.append((row, conflict))
                merged = LEFT_OUT
            else:
                self.is_sum.set(merged, True)
            source.merged_rows.append(merged)
        self.counters.resize(own.counter_starts.get(own.size))
        self.bitmaps.resize(own.bitmap_starts.get(own.size))
        self.first_values.resize(own.first_site(own.size, 0))
        self.last_values.resize(self.first_values.size)

    @cython.cfunc
    @cython.nogil
    def copy_function(self, source: Functions, row: int64_t, name_hash: uint64_t) -> None:
        self.functions.add(name_hash, source.hashes.get(row), source.counter_count(row), source.bitmap_size(row))
        for kind in range(VALUE_KINDS):
            self.functions.add_sites(source.site_count(row, kind))
        self.functions.is_pseudo.set(self.functions.size - 1, source.is_pseudo.get(row))
        self.is_sum.append(False)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def weighted_sum(self, total: uint64_t, count: uint64_t, weight: uint64_t) -> uint64_t:
        exact: uint128_t = cython.cast(uint128_t, count) * weight + total
        if exact > MAX_COUNT and exact != count:
            self.overflowed = True
            return MAX_COUNT
        return cython.cast(uint64_t, exact)

    @cython.cfunc
    @cython.nogil
    def add_counters(self, merged_rows: Column32, counters: Amounts, weight: uint64_t) -> None:
        for entry in range(counters.places.size):
            row = merged_rows.get(counters.row(entry))
            if row != LEFT_OUT:
                at = self.functions.counter_starts.get(row) + counters.index(entry)
                total: uint64_t = self.counters.get(at)
                count: uint64_t = counters.amounts.get(entry)
                if self.functions.is_pseudo.get(row):
                    self.counters.set(at, max(total, count))  # hot wins over warm
                else:
                    self.counters.set(at, self.weighted_sum(total, count, weight))

    @cython.cfunc
    @cython.nogil
    def add_bitmaps(self, merged_rows: Column32, bitmaps: Amounts) -> None:
        for entry in range(bitmaps.places.size):
            row = merged_rows.get(bitmaps.row(entry))
            if row != LEFT_OUT:
                at = self.functions.bitmap_starts.get(row) + bitmaps.index(entry)
                self.bitmaps.set(at, self.bitmaps.get(at) | bitmaps.amounts.get(entry))

    @cython.cfunc
    @cython.nogil
    def add_values(self, merged_rows: Column32, counts: Counts, weight: uint64_t) -> None:
        for entry in range(counts.values.size):
            source_row = counts.value_counts.row(entry)
            if entry == 0 or source_row != counts.value_counts.row(entry - 1):
                self.stamp += 1
            row = merged_rows.get(source_row)
            if row != LEFT_OUT:
                kind = counts.value_kinds.get(entry)
                site = self.functions.first_site(row, kind) + counts.value_counts.index(entry)
                node = self.node_for(site, kind, counts.values.get(entry))
                count: uint64_t = counts.value_counts.amounts.get(entry)
                self.value_counts.set(node, self.weighted_sum(self.value_counts.get(node), count, weight))

    @cython.cfunc
    @cython.nogil
    def node_for(self, site: int64_t, kind: int64_t, value: int64_t) -> int64_t:
        """Targets without a name all have one value. Those of one record stay apart, or they would pass for hot."""
        if kind == IPVK_MEM_OP_SIZE:
            return self.find_or_add_node(site, value, 0)
        value = self.renamed(value)
        node = self.find_or_add_node(site, value, 0)
        repeat: int64_t = self.value_repeats.get(node) + 1 if self.value_stamps.get(node) == self.stamp else 0
        self.value_stamps.set(node, self.stamp)
        self.value_repeats.set(node, repeat)
        return self.find_or_add_node(site, value, repeat) if repeat else node

    @cython.cfunc
    @cython.nogil
    def find_or_add_node(self, site: int64_t, value: int64_t, repeat: int64_t) -> int64_t:
        node = self.value_table.add(mix(mix(Digest(0, 0), site, value), repeat, 0))
        if node < self.values.size:
            return node
        self.values.append(value)
        self.value_counts.append(0)
        self.value_stamps.append(0)
        self.value_repeats.append(0)
        self.next_values.append(NO_VALUE)
        if self.last_values.get(site) == NO_VALUE:
            self.first_values.set(site, node)
        else:
            self.next_values.set(self.last_values.get(site), node)
        self.last_values.set(site, node)
        return node

    @cython.cfunc
    def row_of(self, name_hash: uint64_t, function_hash: uint64_t) -> int64_t:
        """In a profile that merges, return a record's row, or NOT_FOUND."""
        return self.identities.find(mix(Digest(0, 0), name_hash, function_hash))

    @cython.cfunc
    @cython.nogil
    def expect_name(self, row: int64_t) -> None:
        """Hear that `name_of` is about to be asked for a row, if there is one."""
        if row < self.functions.size:
            self.functions.symbols.by_hash.expect(key_for(self.functions.name_hashes.get(row)))

    @cython.cfunc
    def name_of(self, row: int64_t) -> Span:
        return self.functions.symbols.names.get(self.functions.symbols.number_of(self.functions.name_hashes.get(row)))


@cython.cfunc
def conflict_between(left: Functions, left_row: int64_t, right: Functions, right_row: int64_t) -> str:
    if left.counter_count(left_row) != right.counter_count(right_row):
        return "function basic block count change detected (counter mismatch)"
    if left.is_pseudo.get(left_row) != right.is_pseudo.get(right_row):
        return "a hot or warm mark meets measured counts (counter mismatch)"
    if left.bitmap_size(left_row) != right.bitmap_size(right_row):
        return "function bitmap size change detected (bitmap size mismatch)"
    for kind in range(VALUE_KINDS):
        if left.site_count(left_row, kind) != right.site_count(right_row, kind):
            return "function value site count change detected (counter mismatch)"
    return ""


@cython.cclass
class ByCount(TieBreak):
    profile: Profile
    then_by_value: cython.bint  # which makes a sum independent of the order of its parts

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        left_count: uint64_t = self.profile.value_counts.get(left)
        right_count: uint64_t = self.profile.value_counts.get(right)
        if left_count != right_count or not self.then_by_value:
            return left_count > right_count
        left_value: uint64_t = self.profile.values.get(left)
        right_value: uint64_t = self.profile.values.get(right)
        return left_value < right_value
