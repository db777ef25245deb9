"""Where the fields of a raw profile's records lie. A record is a C struct, aligned to 8 bytes.

    u64 name hash, u64 function hash
    pointer to the counters; to the uniform counters (from version 11); to the bitmap (from 9)
    pointer to the function; pointer to its values in the running program
    u32 number of counters
    u16 number of sites, for each kind of value (two kinds, and three from 10)
    u32 size of the bitmap (from 9)

The first three pointers are relative to the record, so only the last two change from run to run.
A vtable's record is its name hash, its address and a u32 size.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.numbers import MAX_U32, align_up
from ferrule.core.span import Span
from ferrule.formats.profile.constants import VALUE_KINDS, WORD
from ferrule.formats.profile.fields import field32, field64

NAME_HASH = 0
FUNCTION_HASH = 8
COUNTER_POINTER = 16
VTABLE_POINTER = 8
ABSENT = -1
FIRST_WITH_BITMAPS = 9
FIRST_WITH_VTABLES = 10
FIRST_WITH_UNIFORM_COUNTERS = 11


@cython.final
@cython.cclass
class RawLayout:
    big_endian: cython.bint
    pointer_size: int64_t
    counter_size: int64_t
    timestamp_size: int64_t  # a temporal profile keeps the time of a function's first call before its counters
    value_kinds: int64_t

    bitmap_pointer: int64_t
    function_pointer: int64_t
    counter_count: int64_t
    site_counts: int64_t
    bitmap_size: int64_t
    record_size: int64_t
    vtable_extent: int64_t
    vtable_size: int64_t

    def __init__(self, version: int64_t, pointer_size: int64_t, big_endian: cython.bint) -> None:
        self.big_endian = big_endian
        self.pointer_size = pointer_size
        self.value_kinds = VALUE_KINDS if version >= FIRST_WITH_VTABLES else VALUE_KINDS - 1
        has_bitmaps: cython.bint = version >= FIRST_WITH_BITMAPS
        after_counters = COUNTER_POINTER + pointer_size * (2 if version >= FIRST_WITH_UNIFORM_COUNTERS else 1)
        self.bitmap_pointer = after_counters if has_bitmaps else ABSENT
        self.function_pointer = after_counters + pointer_size if has_bitmaps else after_counters
        self.counter_count = self.function_pointer + 2 * pointer_size
        self.site_counts = self.counter_count + 4
        after_sites = align_up(self.site_counts + 2 * self.value_kinds, 4)
        self.bitmap_size = after_sites if has_bitmaps else ABSENT
        self.record_size = align_up(after_sites + 4 if has_bitmaps else after_sites, WORD)
        self.vtable_extent = VTABLE_POINTER + pointer_size
        self.vtable_size = align_up(self.vtable_extent + 4, WORD)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def pointer(self, span: Span, at: int64_t) -> uint64_t:
        if self.pointer_size == WORD:
            return field64(span, at, self.big_endian)
        return field32(span, at, self.big_endian)

    @cython.cfunc
    @cython.nogil
    def section_offset(self, records: Span, record: int64_t, field: int64_t, delta: uint64_t) -> int64_t:
        """Follow a relative pointer into the section that starts `delta` bytes after the records did in memory."""
        offset: uint64_t = self.pointer(records, record + field) + cython.cast(uint64_t, record) - delta
        return cython.cast(int64_t, offset) if self.pointer_size == WORD else cython.cast(int64_t, offset & MAX_U32)
