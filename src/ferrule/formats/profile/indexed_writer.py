"""Writes the indexed form, which `indexed` describes."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64, add_rows, clear, expect_row
from ferrule.core.outputs import OutputFile
from ferrule.core.sorting import TieBreak, sorted_rows
from ferrule.core.span import preload
from ferrule.formats.profile.constants import IPVK_VTABLE_TARGET, VALUE_KINDS, VARIANT_MASK_TEMPORAL_PROF, WORD
from ferrule.formats.profile.contents import Contents, pack_sized, pack_words
from ferrule.formats.profile.indexed import (
    BUCKET_HEADER_SIZE,
    ENTRY_DATA_SIZE,
    ENTRY_HEADER_SIZE,
    ENTRY_NAME_HASH,
    ENTRY_NAME_SIZE,
    HASH_MD5,
    INDEXED_MAGIC,
    WITH_BINARY_IDS,
    WITH_BITMAPS,
    WITH_TRACES,
    WITH_VTABLES,
    header_fields,
)
from ferrule.formats.profile.names import encode_names, key_for
from ferrule.formats.profile.profile import Profile
from ferrule.formats.profile.tables import Functions
from ferrule.formats.profile.values import append_value_data

PIECE_SIZE = 256 << 10
ROWS_AT_ONCE = 64
FIRST_BUCKET_MASK = 63


def pack_summary(fields: list[int], cutoffs: list[tuple[int, int, int]]) -> bytes:
    return pack_words(len(fields), len(cutoffs), *fields, *(word for cutoff in cutoffs for word in cutoff))


def write_indexed(
    file: OutputFile, profile: Profile, rows: Column32, about: Contents, summaries: bytes, vtables: list[bytes]
) -> None:
    """Write these rows in the version that `about` has, and leave out what that version cannot hold."""
    version = about.version
    flags = about.flags if version >= WITH_TRACES else about.flags & ~VARIANT_MASK_TEMPORAL_PROF
    header = dict.fromkeys(header_fields(version), 0)
    writer = TableWriter(file, profile, version)
    writer.add_section(bytes(len(INDEXED_MAGIC) + (1 + len(header)) * WORD) + summaries)
    header["HashType"] = HASH_MD5
    header["HashOffset"] = writer.write_table(rows)
    if version >= WITH_BINARY_IDS:
        header["BinaryIdOffset"] = writer.add_section(pack_sized(b"".join(map(pack_sized, about.binary_ids))))
    if version >= WITH_VTABLES:
        header["VTableNamesOffset"] = writer.add_section(pack_sized(encode_names(vtables)))
    if flags & VARIANT_MASK_TEMPORAL_PROF:
        traces = [pack_words(trace.weight, len(trace.functions), *trace.functions) for trace in about.traces]
        section = pack_words(len(traces), about.traces_seen) + b"".join(traces)
        header["TemporalProfTracesOffset"] = writer.add_section(section)
    writer.flush()
    file.write_at(0, INDEXED_MAGIC + pack_words(version | flags, *header.values()))


@cython.cclass
class WithinBucket(TieBreak):
    """Any order will do that keeps a name's records together. For small profiles this one is LLVM's."""

    functions: Functions
    rows: Column32

    def __init__(self, functions: Functions, rows: Column32) -> None:
        self.functions = functions
        self.rows = rows

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        left_name = self.functions.name_hashes.get(self.rows.get(left))
        right_name = self.functions.name_hashes.get(self.rows.get(right))
        if left_name & FIRST_BUCKET_MASK != right_name & FIRST_BUCKET_MASK:
            return left_name & FIRST_BUCKET_MASK > right_name & FIRST_BUCKET_MASK
        if left_name != right_name:
            return left_name < right_name
        left_hash: uint64_t = self.functions.hashes.get(self.rows.get(left))
        right_hash: uint64_t = self.functions.hashes.get(self.rows.get(right))
        return left_hash < right_hash


@cython.final
@cython.cclass
class TableWriter:
    file: OutputFile
    profile: Profile
    functions: Functions
    version: int64_t
    out: Buffer
    flushed: int64_t
    rows: Column32  # in the order of the file
    expected: int64_t  # the position up to which they have been fetched
    entries: int64_t

    def __init__(self, file: OutputFile, profile: Profile, version: int64_t) -> None:
        self.file = file
        self.profile = profile
        self.functions = profile.functions
        self.version = version
        self.out = Buffer(self.functions.arena)
        self.out.reserve(2 * PIECE_SIZE)

    def add_section(self, data: bytes | memoryview) -> int:
        return self.flushed + self.out.extend(data)

    def flush(self) -> None:
        self.file.grow(self.flushed + self.out.size)
        self.file.write_at(self.flushed, self.out.view())
        self.flushed += self.out.size
        clear(self.out)

    def write_table(self, rows: Column32) -> int:
        """Write the buckets and then the table, and return the table's offset."""
        bucket_count: int64_t = 1 if rows.size <= 2 else 1 << (len(rows) * 4 // 3).bit_length()
        self.sort_by_bucket(rows, bucket_count - 1)
        offsets = Column64(self.functions.arena, bucket_count)
        position: int64_t = 0
        while position < rows.size:
            bucket = self.name_hash_at(position) & (bucket_count - 1)
            offsets.set(bucket, self.flushed + self.out.size)
            position = self.append_bucket(position, bucket, bucket_count - 1)
            if self.out.size >= PIECE_SIZE:
                self.flush()
        self.add_section(bytes(-(self.flushed + self.out.size) % WORD))
        table = self.add_section(pack_words(bucket_count, self.entries))
        self.add_section(offsets.view())
        return table

    @cython.cfunc
    def sort_by_bucket(self, rows: Column32, mask: int64_t) -> None:
        buckets = Column32(self.functions.arena, rows.size)
        for number in range(rows.size):
            buckets.set(number, self.functions.name_hashes.get(rows.get(number)) & mask)
        self.rows = sorted_rows(buckets, WithinBucket(self.functions, rows))
        for number in range(rows.size):
            self.rows.set(number, rows.get(self.rows.get(number)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def name_hash_at(self, position: int64_t) -> int64_t:
        return self.functions.name_hashes.get(self.rows.get(position))

    @cython.cfunc
    def append_bucket(self, position: int64_t, bucket: int64_t, mask: int64_t) -> int64_t:
        """Write the rows from this position on that share a bucket, and return the position after them."""
        start = add_rows(self.out, BUCKET_HEADER_SIZE)
        entries_before = self.entries
        while position < self.rows.size and self.name_hash_at(position) & mask == bucket:
            if position >= self.expected:
                self.expect_rows(position, min(position + ROWS_AT_ONCE, self.rows.size))
            position = self.append_entry(position)
        self.out.put16(start, self.entries - entries_before)
        return position

    @cython.cfunc
    def expect_rows(self, first: int64_t, end: int64_t) -> None:
        """The file's order is random in every table. Each loop is short, so that its waits for memory overlap."""
        self.expected = end
        for position in range(first, end):
            row = self.rows.get(position)
            expect_row(self.functions.hashes, row)
            expect_row(self.functions.counter_starts, row)
            expect_row(self.functions.bitmap_starts, row)
            expect_row(self.functions.site_starts, row * VALUE_KINDS)
            self.functions.symbols.by_hash.expect(key_for(self.name_hash_at(position)))
        for position in range(first, end):
            expect_row(self.profile.counters, self.functions.counter_starts.get(self.rows.get(position)))
            number = self.functions.symbols.by_hash.guess(key_for(self.name_hash_at(position)))
            expect_row(self.functions.symbols.names, number)
        for position in range(first, end):
            preload(self.profile.name_of(self.rows.get(position)))

    @cython.cfunc
    def append_entry(self, position: int64_t) -> int64_t:
        name_hash = self.name_hash_at(position)
        name = self.profile.name_of(self.rows.get(position))
        start = add_rows(self.out, ENTRY_HEADER_SIZE)
        self.out.append(name)
        data_start = self.out.size
        while position < self.rows.size and self.name_hash_at(position) == name_hash:
            self.append_record(self.rows.get(position))
            position += 1
        self.out.put64(start + ENTRY_NAME_HASH, name_hash)
        self.out.put64(start + ENTRY_NAME_SIZE, name.size)
        self.out.put64(start + ENTRY_DATA_SIZE, self.out.size - data_start)
        self.entries += 1
        return position

    @cython.cfunc
    @cython.nogil
    def append_record(self, row: int64_t) -> None:
        self.append_word(self.functions.hashes.get(row))
        self.append_word(self.functions.counter_count(row))
        for at in range(self.functions.counter_starts.get(row), self.functions.counter_starts.get(row + 1)):
            self.append_word(self.profile.counters.get(at))
        if self.version >= WITH_BITMAPS:
            self.append_word(self.functions.bitmap_size(row))
            for at in range(self.functions.bitmap_starts.get(row), self.functions.bitmap_starts.get(row + 1)):
                self.append_word(self.profile.bitmaps.get(at))
        append_value_data(
            self.out, self.profile, row, VALUE_KINDS if self.version >= WITH_VTABLES else IPVK_VTABLE_TARGET
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append_word(self, word: uint64_t) -> None:
        self.out.put64(add_rows(self.out, WORD), word)
