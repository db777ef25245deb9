"""Choosing records. A selection is a column of row numbers."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.columns import Column32
from ferrule.core.digest import DigestTable
from ferrule.core.span import NOT_FOUND
from ferrule.formats.profile.constants import CS_FLAG_IN_FUNC_HASH
from ferrule.formats.profile.names import key_for
from ferrule.formats.profile.profile import Profile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def all_rows(profile: Profile) -> Column32:
    rows = Column32(profile.functions.arena, profile.functions.size)
    for row in range(rows.size):
        rows.set(row, row)
    return rows


def in_context(profile: Profile, rows: Column32, context_sensitive: cython.bint) -> Column32:
    """Keep the records from after inlining, or the others."""
    kept = Column32(rows.arena)
    for number in range(rows.size):
        if (profile.functions.hashes.get(rows.get(number)) & CS_FLAG_IN_FUNC_HASH != 0) == context_sensitive:
            kept.append(rows.get(number))
    return kept


def with_name(profile: Profile, rows: Column32, accepts: Callable[[bytes], object]) -> Column32:
    kept = Column32(rows.arena)
    for number in range(rows.size):
        if accepts(profile.functions.name(rows.get(number))):
            kept.append(rows.get(number))
    return kept


def without_idle_names(profile: Profile, rows: Column32) -> Column32:
    """Drop the names of which no record counted anything."""
    active = DigestTable(rows.arena)
    for number in range(rows.size):
        if largest_count(profile, rows.get(number)) or has_bits(profile, rows.get(number)):
            active.add(key_for(profile.functions.name_hashes.get(rows.get(number))))
    kept = Column32(rows.arena)
    for number in range(rows.size):
        if active.find(key_for(profile.functions.name_hashes.get(rows.get(number)))) != NOT_FOUND:
            kept.append(rows.get(number))
    return kept


@cython.ccall
def largest_count(profile: Profile, row: int64_t) -> uint64_t:
    largest: uint64_t = 0
    for at in range(profile.functions.counter_starts.get(row), profile.functions.counter_starts.get(row + 1)):
        largest = max(largest, cython.cast(uint64_t, profile.counters.get(at)))
    return largest


@cython.cfunc
def has_bits(profile: Profile, row: int64_t) -> cython.bint:
    bits: int64_t = 0
    for at in range(profile.functions.bitmap_starts.get(row), profile.functions.bitmap_starts.get(row + 1)):
        bits |= profile.bitmaps.get(at)
    return bits != 0
