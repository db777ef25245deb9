"""What every reader produces: which functions there are, and apart from that, what was counted.

Runs of one program have the same `Functions`, so those are decoded once. Most counters of a run are zero, so `Counts`
lists only the others.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, Column64, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import to_bytes
from ferrule.formats.profile.constants import VALUE_KINDS
from ferrule.formats.profile.names import NameTable


@cython.final
@cython.cclass
class Functions:
    """A row for each record. Each `_starts` column has one more, so that a row's range ends where the next begins."""

    arena: Arena
    symbols: NameTable
    vtables: NameTable
    size: int64_t
    name_hashes: Column64
    hashes: Column64
    is_pseudo: Column8
    counter_starts: Column32
    bitmap_starts: Column32
    site_starts: Column32  # a row for each kind of value of each record

    # Where these went in the `Profile` that they were added to.
    merged_rows: Column32
    times_merged: int64_t
    conflicts: list[tuple[int, str]]

    def __init__(self, expected: int64_t = 0) -> None:
        arena = self.arena = Arena()
        self.symbols = NameTable(arena, expected)
        self.vtables = NameTable(arena)
        self.name_hashes = Column64(arena)
        self.hashes = Column64(arena)
        self.is_pseudo = Column8(arena)
        self.counter_starts = Column32(arena, 1)
        self.bitmap_starts = Column32(arena, 1)
        self.site_starts = Column32(arena, 1)
        self.merged_rows = Column32(arena)
        self.conflicts = []

    def name(self, row: int64_t) -> bytes:
        return to_bytes(self.symbols.names.get(self.symbols.number_of(self.name_hashes.get(row))))

    def hash(self, row: int64_t) -> int:
        return cython.cast(uint64_t, self.hashes.get(row))

    @cython.cfunc
    @cython.nogil
    def add(self, name_hash: uint64_t, function_hash: uint64_t, counters: int64_t, bitmap_size: int64_t) -> None:
        """Start a row. `add_sites` must follow for each kind of value."""
        self.name_hashes.append(name_hash)
        self.hashes.append(function_hash)
        self.is_pseudo.append(False)
        self.counter_starts.append(self.counter_starts.get(self.size) + counters)
        self.bitmap_starts.append(self.bitmap_starts.get(self.size) + bitmap_size)
        self.size += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_sites(self, count: int64_t) -> None:
        self.site_starts.append(self.site_starts.get(self.site_starts.size - 1) + count)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def counter_count(self, row: int64_t) -> int64_t:
        return self.counter_starts.get(row + 1) - self.counter_starts.get(row)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def bitmap_size(self, row: int64_t) -> int64_t:
        return self.bitmap_starts.get(row + 1) - self.bitmap_starts.get(row)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def first_site(self, row: int64_t, kind: int64_t) -> int64_t:
        return self.site_starts.get(row * VALUE_KINDS + kind)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def site_count(self, row: int64_t, kind: int64_t) -> int64_t:
        return self.first_site(row, kind + 1) - self.first_site(row, kind)


@cython.final
@cython.cclass
class Amounts:
    """Numbers that belong to the nth counter, byte or site of a record."""

    places: Column64
    amounts: Column64

    def __init__(self, arena: Arena) -> None:
        self.places = Column64(arena)
        self.amounts = Column64(arena)

    def reset(self) -> None:
        clear(self.places)
        clear(self.amounts)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, row: int64_t, index: int64_t, amount: uint64_t) -> None:
        self.places.append(row << 32 | index)
        self.amounts.append(amount)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def row(self, entry: int64_t) -> int64_t:
        return self.places.get(entry) >> 32

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def index(self, entry: int64_t) -> int64_t:
        return self.places.get(entry) & MAX_U32


@cython.final
@cython.cclass
class Counts:
    counters: Amounts
    bitmaps: Amounts
    value_counts: Amounts
    values: Column64  # these two run beside `value_counts`
    value_kinds: Column8
    sites_read: Column32  # by kind, for the record whose values were read last

    def __init__(self, arena: Arena) -> None:
        self.counters = Amounts(arena)
        self.bitmaps = Amounts(arena)
        self.value_counts = Amounts(arena)
        self.values = Column64(arena)
        self.value_kinds = Column8(arena)
        self.sites_read = Column32(arena, VALUE_KINDS)

    def reset(self) -> None:
        for amounts in (self.counters, self.bitmaps, self.value_counts):
            amounts.reset()
        clear(self.values)
        clear(self.value_kinds)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def forget_sites(self) -> None:
        for kind in range(VALUE_KINDS):
            self.sites_read.set(kind, 0)

    @cython.cfunc
    @cython.nogil
    def add_value(self, row: int64_t, kind: int64_t, site: int64_t, value: uint64_t, count: uint64_t) -> None:
        self.value_counts.add(row, site, count)
        self.values.append(value)
        self.value_kinds.append(kind)
