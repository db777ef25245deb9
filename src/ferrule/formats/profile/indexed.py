"""The indexed form, which compilers read. All of it is little-endian.

A header gives the offsets of the sections. Summaries of the counts follow it, and then the buckets of a chained hash
table. A bucket is a u16 count of entries. An entry is a name's hash, the sizes of the name and of its data, the name,
and the records of that name. A record is a function hash, the counters, the bitmap and the value data. After the
buckets comes the table itself: the numbers of buckets and of entries, and each bucket's offset.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.errors import FormatError
from ferrule.core.numbers import MAX_U8
from ferrule.core.span import Span, borrow, damaged, part, require, u16, u64
from ferrule.core.threads import Workers
from ferrule.formats.profile.constants import (
    PSEUDO_WARM,
    VALUE_KINDS,
    VARIANT_MASK_CSIR_PROF,
    VARIANT_MASK_TEMPORAL_PROF,
    WORD,
)
from ferrule.formats.profile.contents import INDEXED, Contents, Cursor, Trace
from ferrule.formats.profile.names import read_names
from ferrule.formats.profile.tables import Counts, Functions
from ferrule.formats.profile.values import read_value_data

INDEXED_MAGIC = b"\xfflprofi\x81"
HASH_MD5 = 0

# The version that added each thing.
WITH_COUNTER_COUNTS = 2
WITH_VALUES = 3
WITH_SUMMARY = 4
WITH_MEMORY_PROFILE = 8
WITH_BINARY_IDS = 9
WITH_TRACES = 10
WITH_BITMAPS = 11
WITH_VTABLES = 12
WITH_MASKED_FRONT_END_HASH = 13
NEWEST_VERSION = 13

# The words after the magic number and the version.
HEADER_FIELDS = {
    "Unused": 1,
    "HashType": 1,
    "HashOffset": 1,
    "MemProfOffset": WITH_MEMORY_PROFILE,
    "BinaryIdOffset": WITH_BINARY_IDS,
    "TemporalProfTracesOffset": WITH_TRACES,
    "VTableNamesOffset": WITH_VTABLES,
}
CUTOFF_WORDS = 3
BUCKET_HEADER_SIZE = 2
ENTRY_NAME_HASH = 0
ENTRY_NAME_SIZE = 8
ENTRY_DATA_SIZE = 16
ENTRY_HEADER_SIZE = 24


def header_fields(version: int) -> list[str]:
    return [name for name, since in HEADER_FIELDS.items() if version >= since]


def read_indexed(data: memoryview, counts: Counts) -> Contents:
    contents, cursor = Contents(INDEXED), Cursor(data, WORD)
    contents.take_version_word(cursor.word("the header"))
    if not 1 <= contents.version <= NEWEST_VERSION:
        raise FormatError(
            f"indexed profile version {contents.version} is not supported; ferrule reads 1 to {NEWEST_VERSION}"
        )
    header = {name: cursor.word("the header") for name in header_fields(contents.version)}
    if header["HashType"] != HASH_MD5:
        raise FormatError(f"names are hashed by an unknown method, {header['HashType']}")
    if contents.version >= WITH_SUMMARY:
        for _ in range(2 if contents.flags & VARIANT_MASK_CSIR_PROF else 1):
            fields, cutoffs = cursor.words(2, "the summary")
            cursor.take((fields + cutoffs * CUTOFF_WORDS) * WORD, "the summary")
    table = Cursor(data, header["HashOffset"])
    buckets, entries = table.words(2, "the hash table")
    table.take(buckets * WORD, "the hash table")
    payload = data[cursor.at : header["HashOffset"]]
    if entries > len(payload) // ENTRY_HEADER_SIZE:
        raise table.error(f"the hash table claims {entries} entries, more than the file has room for")
    functions = Functions(entries)
    RecordReader(contents.version, functions, counts).read_buckets(payload, entries)
    contents.parts.append((functions, counts))
    read_sections(data, header, contents, functions)
    return contents


def read_sections(data: memoryview, header: dict[str, int], contents: Contents, functions: Functions) -> None:
    if offset := header.get("BinaryIdOffset"):
        cursor = Cursor(data, offset)
        contents.binary_ids = cursor.binary_ids(cursor.word("the binary ids"))
    if offset := header.get("VTableNamesOffset"):
        cursor = Cursor(data, offset)
        read_names(cursor.take(cursor.word("the vtable names"), "the vtable names"), functions.vtables, Workers(1))
    if contents.flags & VARIANT_MASK_TEMPORAL_PROF and (offset := header.get("TemporalProfTracesOffset")):
        cursor = Cursor(data, offset)
        count, contents.traces_seen = cursor.words(2, "the traces")
        for _ in range(count):
            weight, length = cursor.words(2, "a trace")
            contents.traces.append(Trace(cursor.words(length, "a trace"), weight))


@cython.final
@cython.cclass
class RecordReader:
    version: int64_t
    functions: Functions
    counts: Counts

    def __init__(self, version: int64_t, functions: Functions, counts: Counts) -> None:
        self.version = version
        self.functions = functions
        self.counts = counts

    def read_buckets(self, payload: memoryview, entries: int64_t) -> None:
        span = borrow(payload)
        at: int64_t = 0
        while entries > 0:
            in_bucket = u16(span, at)
            at += BUCKET_HEADER_SIZE
            for _ in range(in_bucket):
                at = self.read_entry(span, at)
            entries -= in_bucket

    @cython.cfunc
    def read_entry(self, span: Span, at: int64_t) -> int64_t:
        name_size: int64_t = u64(span, at + ENTRY_NAME_SIZE)
        data_size: int64_t = u64(span, at + ENTRY_DATA_SIZE)
        name_at = at + ENTRY_HEADER_SIZE
        require(span, name_at, name_size, b"a function's name runs past the end of the records")
        require(span, name_at + name_size, data_size, b"a function's data runs past the end of the records")
        if name_size == 0:
            damaged(span, at, b"a function's name is empty")
        name_hash = u64(span, at + ENTRY_NAME_HASH)
        self.functions.symbols.learn(name_hash, part(span, name_at, name_size), True)
        data = part(span, name_at + name_size, data_size)
        used: int64_t = 0
        while used < data.size:
            used = self.read_record(data, used, name_hash)
        return name_at + name_size + data_size

    @cython.cfunc
    @cython.nogil
    def read_record(self, data: Span, at: int64_t, name_hash: uint64_t) -> int64_t:
        row = self.functions.size
        function_hash = u64(data, at)
        at += WORD
        counters = (data.size - at) // WORD
        if self.version >= WITH_COUNTER_COUNTS:
            counters = list_length(data, at)
            at += WORD
        if counters == 0:
            damaged(data, at, b"a function's number of counters is zero")
        is_pseudo: cython.bint = u64(data, at) >= PSEUDO_WARM
        for index in range(counters):
            if u64(data, at + index * WORD):
                self.counts.counters.add(row, index, u64(data, at + index * WORD))
        at += counters * WORD
        bitmap_size: int64_t = 0
        if self.version >= WITH_BITMAPS:
            bitmap_size = list_length(data, at)
            for index in range(bitmap_size):  # each byte takes a word
                self.counts.bitmaps.add(row, index, u64(data, at + (1 + index) * WORD) & MAX_U8)
            at += (1 + bitmap_size) * WORD
        self.counts.forget_sites()
        if self.version >= WITH_VALUES:
            at += read_value_data(data, at, False, row, self.counts)
        self.functions.add(name_hash, function_hash, counters, bitmap_size)
        self.functions.is_pseudo.set(row, is_pseudo)
        for kind in range(VALUE_KINDS):
            self.functions.add_sites(self.counts.sites_read.get(kind))
        return at


@cython.cfunc
@cython.inline
@cython.nogil
def list_length(data: Span, at: int64_t) -> int64_t:
    """Read the number of the words that follow."""
    length = u64(data, at)
    if length >= cython.cast(uint64_t, (data.size - at) // WORD):
        damaged(data, at, b"a function's counters or bitmap run past the end of its data")
    return length
