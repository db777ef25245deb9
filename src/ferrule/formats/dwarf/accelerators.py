"""Apple's accelerator tables (`__apple_names`, `__apple_types` and the like): hash tables from names to entries.

    header   "HASH", version, hash function, bucket count, hash count, and the size of the rest of the header
             which is a base offset, and then the type and form of each atom of an item
    buckets  for each, the index of its first hash, or 0xFFFFFFFF
    hashes   the distinct hashes of the names, by bucket and then by value
    offsets  for each hash, where its data is
    data     for each name with that hash: its offset in `__debug_str`, a count, and so many items. Then a zero.

An item's first atom is the offset of an entry in `__debug_info`.

Reference: https://llvm.org/docs/SourceLevelDebugging.html#name-accelerator-tables
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, damaged, u16, u32
from ferrule.formats.dwarf.abbreviations import VARIABLE, fixed_size

BUCKET_COUNT = 8
HASH_COUNT = 12
HEADER_DATA_SIZE = 16
HEADER_DATA = 20
ATOM_COUNT = 24
ATOMS = 28
ATOM_FORM = 2
ATOM_SIZE = 4
FIELD_SIZE = 4
EMPTY_BUCKET = 0xFFFF_FFFF
DJB_SEED = 5381
DJB_FACTOR = 33


@cython.cfunc
@cython.nogil
def buckets_start(table: Span) -> int64_t:
    return HEADER_DATA + u32(table, HEADER_DATA_SIZE)


@cython.cfunc
@cython.nogil
def data_start(table: Span) -> int64_t:
    return buckets_start(table) + FIELD_SIZE * (u32(table, BUCKET_COUNT) + 2 * u32(table, HASH_COUNT))


@cython.cfunc
@cython.nogil
def item_size(table: Span) -> int64_t:
    total: int64_t = 0
    for atom in range(u32(table, ATOM_COUNT)):
        size = fixed_size(u16(table, ATOMS + atom * ATOM_SIZE + ATOM_FORM), VARIABLE)
        if size == VARIABLE:
            damaged(table, ATOMS, b"an accelerator table's atom has no fixed size")
        total += size
    if total < FIELD_SIZE:
        damaged(table, ATOMS, b"an accelerator table's items have no entry offset")
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def djb_hash(name: Span) -> int64_t:
    value: uint64_t = DJB_SEED
    for at in range(name.size):
        value = value * DJB_FACTOR + name.data[at]
    return value & MAX_U32
