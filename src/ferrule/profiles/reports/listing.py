"""The part of `show` that has a few lines for each function."""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import PREFETCH_DISTANCE
from ferrule.core.span import literal, to_bytes
from ferrule.formats.profile.constants import IPVK_MEM_OP_SIZE, PSEUDO_HOT
from ferrule.formats.profile.digits import HEXADECIMAL, append_decimal, append_digits, append_line
from ferrule.formats.profile.profile import NO_VALUE, Profile
from ferrule.formats.profile.tables import Functions
from ferrule.profiles.flags import Flags
from ferrule.profiles.selection import largest_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.streams import Sink

PIECE_SIZE = 64 << 10
HASH_DIGITS = 16


@cython.final
@cython.cclass
class ValueView:
    """How one kind of value is shown, and how many sites had each number of values."""

    kind: int64_t
    count_label: bytes
    heading: bytes
    topic: bytes
    sites: int64_t
    histogram: dict[int, int]  # of the sites that have any

    def __init__(self, kind: int64_t, count_label: bytes, heading: bytes, topic: bytes) -> None:
        self.kind = kind
        self.count_label = b"    %s: " % count_label
        self.heading = b"    %s Results:\n" % heading
        self.topic = topic
        self.histogram = {}

    def statistics(self) -> list[bytes]:
        used = sorted(self.histogram.items())
        return [
            b"Statistics for %s profile:" % self.topic,
            b"  Total number of sites: %d" % self.sites,
            b"  Total number of sites with values: %d" % sum(self.histogram.values()),
            b"  Total number of profiled values: %d" % sum([values * sites for values, sites in used]),
            b"  Value sites histogram:\n\tNumTargets, SiteCount",
            *[b"\t%d, %d" % item for item in used],
        ]


@cython.final
@cython.cclass
class Listing:
    profile: Profile
    functions: Functions
    out: Buffer
    views: list[ValueView]
    is_ir: cython.bint
    name_part: bytes
    shows_all: cython.bint
    shows_counts: cython.bint
    lists_cold: cython.bint
    cutoff: uint64_t
    # What it found:
    shown: int64_t
    below_cutoff: int64_t
    above_cutoff: Column32  # rows

    def __init__(self, profile: Profile, flags: Flags, views: list[ValueView], *, is_ir: bool) -> None:
        self.profile, self.functions, self.views, self.is_ir = profile, profile.functions, views, is_ir
        self.out, self.above_cutoff = Buffer(self.functions.arena), Column32(self.functions.arena)
        self.name_part = os.fsencode(flags.text("function"))
        self.shows_all = "all-functions" in flags
        self.shows_counts = "counts" in flags
        self.lists_cold = "list-below-cutoff" in flags
        self.cutoff = flags.number("value-cutoff")

    def write(self, rows: Column32, sink: Sink) -> None:
        if self.lists_cold:
            self.out.extend(b"The list of functions with the maximum counter less than %d:\n" % self.cutoff)
        for number in range(rows.size):
            self.profile.expect_name(rows.get(number) + PREFETCH_DISTANCE)
            self.add_function(rows.get(number))
            if self.out.size >= PIECE_SIZE:
                sink(self.out.view())
                clear(self.out)
        sink(self.out.view())

    def shown_among(self, rows: Column32) -> Column32:
        shown = Column32(rows.arena)
        for number in range(rows.size):
            if self.is_shown(rows.get(number)):
                shown.append(rows.get(number))
        return shown

    @cython.cfunc
    def is_shown(self, row: int64_t) -> cython.bint:
        return self.shows_all or (len(self.name_part) > 0 and self.name_part in to_bytes(self.profile.name_of(row)))

    @cython.cfunc
    def add_function(self, row: int64_t) -> None:
        if self.functions.is_pseudo.get(row):
            if self.is_shown(row):
                self.add_heading(row)
                mark: uint64_t = self.profile.counters.get(self.functions.counter_starts.get(row))
                self.out.extend(b"    <PseudoHot>\n" if mark == PSEUDO_HOT else b"    <PseudoWarm>\n")
        elif self.cutoff and largest_count(self.profile, row) < self.cutoff:
            self.below_cutoff += 1
            if self.lists_cold:
                name, counters = self.functions.name(row), self.profile.counters_of(row)
                self.out.extend(b"  %s: (Max = %d Sum = %d)\n" % (name, max(counters), sum(counters)))
        elif not self.lists_cold:
            self.above_cutoff.append(row)
            if self.is_shown(row):
                self.add_heading(row)
                self.add_details(row)

    @cython.cfunc
    def add_heading(self, row: int64_t) -> None:
        if not self.shown:
            self.out.append(literal(b"Counters:\n"))
        self.shown += 1
        self.out.append(literal(b"  "))
        self.out.append(self.profile.name_of(row))
        self.out.append(literal(b":\n    Hash: 0x"))
        append_digits(self.out, self.functions.hashes.get(row), HEXADECIMAL, HASH_DIGITS)
        self.out.append(literal(b"\n    Counters: "))
        append_decimal(self.out, self.functions.counter_count(row))

    @cython.cfunc
    def add_details(self, row: int64_t) -> None:
        view: ValueView
        first = self.functions.counter_starts.get(row)
        self.out.append(literal(b"\n"))
        if not self.is_ir:
            append_line(self.out, b"    Function count: ", self.profile.counters.get(first))
            first += 1
        for view in self.views:
            if self.has_view(row, view):
                append_line(self.out, view.count_label, self.functions.site_count(row, view.kind))
        if self.shows_counts:
            self.add_counts(first, self.functions.counter_starts.get(row + 1))
        for view in self.views:
            if self.has_view(row, view):
                self.out.append(literal(view.heading))
                self.add_sites(row, view)

    @cython.cfunc
    @cython.nogil
    def has_view(self, row: int64_t, view: ValueView) -> cython.bint:
        return view.kind != IPVK_MEM_OP_SIZE or self.functions.site_count(row, view.kind) > 0

    @cython.cfunc
    @cython.nogil
    def add_counts(self, first: int64_t, end: int64_t) -> None:
        self.out.append(literal(b"    Block counts: ["))
        for at in range(first, end):
            if at > first:
                self.out.append(literal(b", "))
            append_decimal(self.out, self.profile.counters.get(at))
        self.out.append(literal(b"]\n"))

    @cython.cfunc
    def add_sites(self, row: int64_t, view: ValueView) -> None:
        first = self.functions.first_site(row, view.kind)
        view.sites += self.functions.site_count(row, view.kind)
        for number in range(self.functions.site_count(row, view.kind)):
            if self.profile.first_values.get(first + number) != NO_VALUE:
                self.add_values(view, number, self.profile.values_at(first + number))

    def add_values(self, view: ValueView, number: int, pairs: list[tuple[int, int]]) -> None:
        view.histogram[len(pairs)] = view.histogram.get(len(pairs), 0) + 1
        total = sum([count for _, count in pairs]) or 1
        for value, count in pairs:
            shown = b"%4d" % value if view.kind == IPVK_MEM_OP_SIZE else self.functions.symbols.name(value)
            self.out.extend(b"\t[ %2d, %s, %10d ] (%.2f%%)\n" % (number, shown, count, count * 100.0 / total))
