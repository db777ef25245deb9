"""The part of a raw profile that is the same for every run of a program, and the reading of each run against it."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.columns import Column32
from ferrule.core.digest import PREFETCH_DISTANCE
from ferrule.core.span import NOT_FOUND, Span, borrow, damaged, equal, is_outside, part, u8, u64
from ferrule.core.threads import Workers
from ferrule.formats.profile.constants import VALUE_KINDS, WORD
from ferrule.formats.profile.fields import field16, field32, field64
from ferrule.formats.profile.names import key_for, read_names
from ferrule.formats.profile.raw_header import RawSections
from ferrule.formats.profile.raw_layout import ABSENT, COUNTER_POINTER, FUNCTION_HASH, NAME_HASH, RawLayout
from ferrule.formats.profile.tables import Amounts, Counts, Functions
from ferrule.formats.profile.values import read_value_data

MAX_CREDIBLE_COUNT = 1 << 56  # years of counting; more is a sign that the program overwrote its counters
NEVER_CALLED = (1 << 64) - 1  # as a timestamp among single-byte counters, which start as all ones
# The records of copies of a function may share its counters, which are then kept for each. These bound that growth.
MAX_SHARING = 16
FREELY_SHARED = 1 << 16
LONGEST_SKIP = 4096  # bytes; it bounds the cost when records are not in the order of their counters


@cython.final
@cython.cclass
class Program:
    """Threads may read runs against one program at once."""

    layout: RawLayout
    functions: Functions
    records: Span
    names: Span
    vtable_names: Span
    counter_offsets: Column32
    bitmap_offsets: Column32
    rows_with_values: Column32

    def __init__(self, sections: RawSections, workers: Workers) -> None:
        self.layout = sections.layout
        self.functions = Functions(len(sections.records) // self.layout.record_size)
        arena = self.functions.arena
        self.counter_offsets = Column32(arena)
        self.bitmap_offsets = Column32(arena)
        self.rows_with_values = Column32(arena)
        read_names(sections.names, self.functions.symbols, workers)
        read_names(sections.vtable_names, self.functions.vtables, workers)
        self.read_records(sections)
        self.records = arena.hold(memoryview(bytes(sections.records)))
        self.names = arena.hold(memoryview(bytes(sections.names)))
        self.vtable_names = arena.hold(memoryview(bytes(sections.vtable_names)))

    def read_records(self, sections: RawSections) -> None:
        records = borrow(sections.records)
        counters_size: int64_t = len(sections.counters)
        bitmaps_size: int64_t = len(sections.bitmaps)
        counters_delta: uint64_t = sections.counters_delta
        bitmap_delta: uint64_t = sections.bitmap_delta
        with cython.nogil:
            for row in range(records.size // self.layout.record_size):
                at = row * self.layout.record_size
                counters = self.locate_counters(records, at, counters_delta, counters_size)
                self.add_function(records, at, counters, self.locate_bitmap(records, at, bitmap_delta, bitmaps_size))
        rows = self.functions.size
        claimed = self.functions.counter_starts.get(rows) * self.layout.counter_size
        claimed += self.functions.bitmap_starts.get(rows)
        if claimed > MAX_SHARING * (counters_size + bitmaps_size) + FREELY_SHARED:
            damaged(records, 0, b"the functions claim far more counters or bitmap bytes than the file has")

    @cython.cfunc
    @cython.nogil
    def locate_counters(self, records: Span, at: int64_t, delta: uint64_t, section_size: int64_t) -> int64_t:
        """Note where a record's counters are, and return how many it has."""
        size = field32(records, at + self.layout.counter_count, self.layout.big_endian) * self.layout.counter_size
        if size <= self.layout.timestamp_size:
            damaged(records, at, b"a function's number of counters is zero")
        offset = self.layout.section_offset(records, at, COUNTER_POINTER, delta)
        if is_outside(offset, size, section_size):
            damaged(records, at, b"a function's counters lie outside the section of counters")
        self.counter_offsets.append(offset + self.layout.timestamp_size)
        return (size - self.layout.timestamp_size) // self.layout.counter_size

    @cython.cfunc
    @cython.nogil
    def locate_bitmap(self, records: Span, at: int64_t, delta: uint64_t, section_size: int64_t) -> int64_t:
        size: int64_t = 0
        if self.layout.bitmap_size != ABSENT:
            size = field32(records, at + self.layout.bitmap_size, self.layout.big_endian)
        offset = self.layout.section_offset(records, at, self.layout.bitmap_pointer, delta) if size else 0
        if is_outside(offset, size, section_size):
            damaged(records, at, b"a function's bitmap lies outside the section of bitmaps")
        self.bitmap_offsets.append(offset)
        return size

    @cython.cfunc
    @cython.nogil
    def add_function(self, records: Span, at: int64_t, counters: int64_t, bitmap_size: int64_t) -> None:
        big_endian = self.layout.big_endian
        name_hash = field64(records, at + NAME_HASH, big_endian)
        ahead = at + PREFETCH_DISTANCE * self.layout.record_size
        if ahead < records.size:
            self.functions.symbols.by_hash.expect(key_for(field64(records, ahead + NAME_HASH, big_endian)))
        if self.functions.symbols.number_of(name_hash) == NOT_FOUND:
            damaged(records, at, b"a function's name is not among the names")
        row = self.functions.size
        self.functions.add(name_hash, field64(records, at + FUNCTION_HASH, big_endian), counters, bitmap_size)
        for kind in range(VALUE_KINDS):
            is_known: cython.bint = kind < self.layout.value_kinds
            self.functions.add_sites(
                field16(records, at + self.layout.site_counts + 2 * kind, big_endian) if is_known else 0
            )
        if self.functions.first_site(row, VALUE_KINDS) > self.functions.first_site(row, 0):
            self.rows_with_values.append(row)

    def made(self, sections: RawSections) -> bool:
        """Tell whether a profile with this program's signature is indeed one of its runs."""
        records, names, vtable_names = borrow(sections.records), borrow(sections.names), borrow(sections.vtable_names)
        with cython.nogil:
            same_records = self.has_records(records)
        return same_records and equal(names, self.names) and equal(vtable_names, self.vtable_names)

    @cython.cfunc
    @cython.nogil
    def has_records(self, records: Span) -> cython.bint:
        """Compare all but the addresses."""
        size = self.layout.record_size
        head = self.layout.function_pointer
        tail = self.layout.counter_count
        difference: uint64_t = 0
        for row in range(self.functions.size):
            theirs, ours = part(records, row * size, size), part(self.records, row * size, size)
            difference |= words_differ(theirs, ours, 0, head) | words_differ(theirs, ours, tail, size)
        return difference == 0

    def read_run(self, sections: RawSections, value_data: memoryview, counts: Counts) -> int:
        """Fill `counts`, in which targets are still addresses, and return the size of the value data."""
        counters, bitmaps, values = borrow(sections.counters), borrow(sections.bitmaps), borrow(value_data)
        with cython.nogil:
            if self.layout.counter_size == WORD:
                self.read_counters(counters, counts.counters)
            else:
                self.read_coverage(counters, counts.counters)
            if bitmaps.size:
                self.read_bitmaps(bitmaps, counts.bitmaps)
            size = self.read_values(values, counts)
        return size  # noqa: RET504  # a Python value needs the GIL

    def first_calls(self, sections: RawSections) -> list[tuple[int, int]]:
        """Return the timestamp and name hash of each function that was called."""
        counters = borrow(sections.counters)
        calls = []
        for row in range(self.functions.size if self.layout.timestamp_size else 0):
            at = self.counter_offsets.get(row) - self.layout.timestamp_size
            timestamp = field64(counters, at, self.layout.big_endian)
            if timestamp != 0 and timestamp != NEVER_CALLED:
                calls.append((timestamp, cython.cast(uint64_t, self.functions.name_hashes.get(row))))
        return calls

    @cython.cfunc
    @cython.nogil
    def read_counters(self, section: Span, counters: Amounts) -> None:
        zeros_start: int64_t = 0  # most functions never run, and lie within a stretch that is known to be zero
        zeros_end: int64_t = 0
        for row in range(self.functions.size):
            start = self.counter_offsets.get(row)
            size = self.functions.counter_count(row) * WORD
            if start < zeros_start or start + size > zeros_end:
                self.read_function(part(section, start, size), row, counters)
                zeros_start = start + size
                zeros_end = skip_zeros(section, zeros_start) if zeros_start > zeros_end else zeros_start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def read_function(self, own: Span, row: int64_t, counters: Amounts) -> None:
        for index in range(own.size // WORD):
            if u64(own, index * WORD):
                count = field64(own, index * WORD, self.layout.big_endian)
                if count > MAX_CREDIBLE_COUNT:
                    damaged(own, index * WORD, b"an excessively large counter value suggests corrupted profile data")
                counters.add(row, index, count)

    @cython.cfunc
    @cython.nogil
    def read_coverage(self, section: Span, counters: Amounts) -> None:
        """A block clears its byte when it runs."""
        for row in range(self.functions.size):
            for index in range(self.functions.counter_count(row)):
                if u8(section, self.counter_offsets.get(row) + index) == 0:
                    counters.add(row, index, 1)

    @cython.cfunc
    @cython.nogil
    def read_bitmaps(self, section: Span, bitmaps: Amounts) -> None:
        for row in range(self.functions.size):
            for index in range(self.functions.bitmap_size(row)):
                bits = u8(section, self.bitmap_offsets.get(row) + index)
                if bits:
                    bitmaps.add(row, index, bits)

    @cython.cfunc
    @cython.nogil
    def read_values(self, data: Span, counts: Counts) -> int64_t:
        at: int64_t = 0
        for number in range(self.rows_with_values.size):
            row = self.rows_with_values.get(number)
            size = read_value_data(data, at, self.layout.big_endian, row, counts)
            for kind in range(VALUE_KINDS):
                if counts.sites_read.get(kind) != self.functions.site_count(row, kind):
                    damaged(data, at, b"the value data and its function differ in their numbers of sites")
            at += size
        return at


@cython.cfunc
@cython.inline
@cython.nogil
def words_differ(left: Span, right: Span, start: int64_t, end: int64_t) -> uint64_t:
    """Compare a range of at least a word. The last word may overlap the one before."""
    difference: uint64_t = u64(left, end - WORD) ^ u64(right, end - WORD)
    while start < end - WORD:
        difference |= u64(left, start) ^ u64(right, start)
        start += WORD
    return difference


@cython.cfunc
@cython.inline
@cython.nogil
def skip_zeros(span: Span, at: int64_t) -> int64_t:
    """Return an offset before which, from `at` on, all is zero."""
    end = min(span.size, at + LONGEST_SKIP)
    while at + 4 * WORD <= end:
        if u64(span, at) | u64(span, at + WORD) | u64(span, at + 2 * WORD) | u64(span, at + 3 * WORD):
            break
        at += 4 * WORD
    return at
