"""The value data of one record, as raw and indexed profiles both store it.

    u32 total size, u32 number of kinds
    for each kind that has sites:
        u32 kind, u32 number of sites
        u8 number of values, for each site; then padding to 8 bytes
        u64 value and u64 count, for each value of each site

`pairs_offset` and `kind_size` define that layout for sizing, writing and reading alike.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.numbers import align_up
from ferrule.core.span import Span, damaged, part, require, u8
from ferrule.formats.profile.constants import VALUE_KINDS, WORD
from ferrule.formats.profile.fields import field32, field64
from ferrule.formats.profile.profile import NO_VALUE, Profile
from ferrule.formats.profile.tables import Counts

TOTAL_SIZE = 0
KIND_COUNT = 4
DATA_HEADER_SIZE = 8

KIND = 0
SITE_COUNT = 4
SITE_SIZES = 8

PAIR_VALUE = 0
PAIR_COUNT = 8
PAIR_SIZE = 16


@cython.cfunc
@cython.inline
@cython.nogil
def pairs_offset(sites: int64_t) -> int64_t:
    return align_up(SITE_SIZES + sites, WORD)


@cython.cfunc
@cython.inline
@cython.nogil
def kind_size(sites: int64_t, values: int64_t) -> int64_t:
    return pairs_offset(sites) + values * PAIR_SIZE


@cython.cfunc
@cython.nogil
def read_value_data(span: Span, at: int64_t, big_endian: cython.bint, row: int64_t, counts: Counts) -> int64_t:
    """Add a record's values to `counts`, set `counts.sites_read`, and return the size of the data."""
    require(span, at, DATA_HEADER_SIZE, b"the value data is truncated")
    size = field32(span, at + TOTAL_SIZE, big_endian)
    require(span, at, size, b"the value data is too large for the space that is left")
    if size % WORD or size < DATA_HEADER_SIZE:
        damaged(span, at, b"the value data is misaligned: its size is not a positive multiple of 8")
    data = part(span, at, size)
    kinds = field32(data, KIND_COUNT, big_endian)
    if kinds > VALUE_KINDS:
        damaged(data, KIND_COUNT, b"the value data has more kinds than are known")
    counts.forget_sites()
    used: int64_t = DATA_HEADER_SIZE
    for _ in range(kinds):
        used += read_kind(data, used, big_endian, row, counts)
    return size


@cython.cfunc
@cython.inline
@cython.nogil
def read_kind(data: Span, at: int64_t, big_endian: cython.bint, row: int64_t, counts: Counts) -> int64_t:
    require(data, at, SITE_SIZES, b"the value data is truncated before one of its kinds")
    kind = field32(data, at + KIND, big_endian)
    sites = field32(data, at + SITE_COUNT, big_endian)
    if kind >= VALUE_KINDS:
        damaged(data, at, b"the value data is of an unknown kind")
    if counts.sites_read.add(kind, sites):
        damaged(data, at, b"the value data has one kind twice")
    require(data, at, pairs_offset(sites), b"the value data is truncated in its list of sites")
    values: int64_t = 0
    for site in range(sites):
        for _ in range(u8(data, at + SITE_SIZES + site)):
            pair = at + kind_size(sites, values)
            require(data, pair, PAIR_SIZE, b"the value data is truncated in its values")
            value = field64(data, pair + PAIR_VALUE, big_endian)
            counts.add_value(row, kind, site, value, field64(data, pair + PAIR_COUNT, big_endian))
            values += 1
    return kind_size(sites, values)


@cython.cfunc
@cython.nogil
def written_kind_size(profile: Profile, row: int64_t, kind: int64_t) -> int64_t:
    sites = profile.functions.site_count(row, kind)
    values: int64_t = 0
    for site in range(sites):
        values += profile.site_size(profile.functions.first_site(row, kind) + site)
    return kind_size(sites, values) if sites else 0


@cython.cfunc
@cython.nogil
def append_value_data(out: Buffer, profile: Profile, row: int64_t, known_kinds: int64_t) -> None:
    """A reader refuses kinds that it does not know, so those are left out."""
    start = out.size
    size: int64_t = DATA_HEADER_SIZE
    kinds: int64_t = 0
    for kind in range(known_kinds):
        if profile.functions.site_count(row, kind):
            size += written_kind_size(profile, row, kind)
            kinds += 1
    out.resize(start + size)
    out.put32(start + TOTAL_SIZE, size)
    out.put32(start + KIND_COUNT, kinds)
    at = start + DATA_HEADER_SIZE
    for kind in range(known_kinds):
        if profile.functions.site_count(row, kind):
            at += put_kind(out, at, profile, row, kind)
    assert at == out.size


@cython.cfunc
@cython.nogil
def put_kind(out: Buffer, at: int64_t, profile: Profile, row: int64_t, kind: int64_t) -> int64_t:
    first_site = profile.functions.first_site(row, kind)
    sites = profile.functions.site_count(row, kind)
    out.put32(at + KIND, kind)
    out.put32(at + SITE_COUNT, sites)
    values: int64_t = 0
    for site in range(sites):
        out.put8(at + SITE_SIZES + site, profile.site_size(first_site + site))
        node = profile.first_values.get(first_site + site)
        while node != NO_VALUE:
            pair = at + kind_size(sites, values)
            out.put64(pair + PAIR_VALUE, profile.values.get(node))
            out.put64(pair + PAIR_COUNT, profile.value_counts.get(node))
            values += 1
            node = profile.next_values.get(node)
    return kind_size(sites, values)
