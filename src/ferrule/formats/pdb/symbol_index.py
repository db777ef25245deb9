"""The indexes of the symbol record stream, which holds the global and the public symbols.

Each of the two has a hash table by name, in a stream of its own:

    header    signature, version, size of the entries, size of the rest
    entries   for each symbol, its record's offset plus one, and a reference count
    bit set   which of the 4096 buckets have entries
    starts    for each of those, where its entries start

A reader searches a bucket by bisection, so its entries are sorted: by length of name, then by name without regard to
case. The stream of the public symbols has a header before its table, and their offsets in order of address after it.

Reference: https://llvm.org/docs/PDB/PublicStream.html
"""

import struct

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn
from ferrule.core.sorting import ByName, sorted_rows
from ferrule.core.span import Span, compare, u8, u64
from ferrule.core.threads import Workers
from ferrule.formats.pdb.hashes import name_hash

SIGNATURE = 0xFFFF_FFFF
VERSION_V70 = 0xEFFE0000 + 19990810
BUCKET_COUNT = 4096
BIT_SET_SIZE = BUCKET_COUNT // 8 + 4
ENTRY_SIZE = 8
ENTRY_SIZE_IN_MEMORY = 12  # the starts count in the size that an entry had in Microsoft's 32-bit reader
BUCKET_SHIFT = 16  # a sort key is the bucket above the name's length
NON_ASCII_BITS = 0x8080_8080_8080_8080
PUBLICS_HEADER = struct.Struct("<II20x")  # sizes of the hash table and the address map; the rest is about thunks


@cython.cclass
class IgnoringCase(ByName):
    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        return compare_ignoring_case(self.names.get(left), self.names.get(right)) < 0


@cython.cfunc
@cython.nogil
def compare_ignoring_case(left: Span, right: Span) -> int64_t:
    """Order two names of one length. Case counts if either is not ASCII."""
    exact = compare(left, right)
    if exact == 0:
        return 0
    start: int64_t = 0
    while start + 8 <= left.size and u64(left, start) == u64(right, start):
        start += 8
    for at in range(start, left.size):
        difference = lower_case(u8(left, at)) - lower_case(u8(right, at))
        if difference:
            return difference if (exact < 0) == (difference < 0) or (is_ascii(left) and is_ascii(right)) else exact
    return 0 if is_ascii(left) else exact


@cython.cfunc
@cython.inline
@cython.nogil
def lower_case(byte: int64_t) -> int64_t:
    return byte + ord("a") - ord("A") if ord("A") <= byte <= ord("Z") else byte


@cython.cfunc
@cython.nogil
def is_ascii(name: Span) -> cython.bint:
    bits: uint64_t = 0
    for word in range(name.size >> 3):
        bits |= u64(name, 8 * word)
    for at in range(name.size & -8, name.size):
        bits |= u8(name, at)
    return bits & NON_ASCII_BITS == 0


@cython.cfunc
@cython.inline
@cython.nogil
def sort_key(name: Span) -> int64_t:
    return (name_hash(name) & (BUCKET_COUNT - 1)) << BUCKET_SHIFT | name.size


@cython.final
@cython.cclass
class SymbolIndex:
    """What the indexes need to know of some symbol records."""

    offsets: Column32
    keys: Column32
    names: SpanColumn

    def __init__(self, arena: Arena, most: int64_t) -> None:
        self.offsets = Column32(arena)
        self.keys = Column32(arena)
        self.names = SpanColumn(arena)
        self.offsets.reserve(most)
        self.keys.reserve(most)
        self.names.reserve(most)

    def __len__(self) -> int:
        return self.offsets.size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, offset: int64_t, name: Span, key: int64_t) -> None:
        self.offsets.append(offset)
        self.names.append(name)
        self.keys.append(key)

    def hash_table(self, workers: Workers | None = None) -> memoryview:
        order: Column32 = sorted_rows(self.keys, IgnoringCase(self.names), workers)
        arena = self.keys.arena
        table, used, starts = Buffer(arena), Buffer(arena, BIT_SET_SIZE), Buffer(arena)
        with cython.nogil:
            self.find_buckets(order, used, starts)
            table.reserve(ENTRY_SIZE * (order.size + 2) + used.size + starts.size)
            table.append32(SIGNATURE)
            table.append32(VERSION_V70)
            table.append32(ENTRY_SIZE * order.size)
            table.append32(used.size + starts.size)
            for position in range(order.size):
                table.append32(self.offsets.get(order.get(position)) + 1)
                table.append32(1)
            table.append(used.span())
            table.append(starts.span())
        return table.view()

    @cython.cfunc
    @cython.nogil
    def find_buckets(self, order: Column32, used: Buffer, starts: Buffer) -> None:
        previous: int64_t = -1
        for position in range(order.size):
            bucket = self.keys.get(order.get(position)) >> BUCKET_SHIFT
            if bucket != previous:
                used.put8(bucket >> 3, u8(used.span(), bucket >> 3) | 1 << (bucket & 7))
                starts.append32(position * ENTRY_SIZE_IN_MEMORY)
            previous = bucket

    def publics_stream(self, rvas: Column32) -> list[bytes | memoryview]:
        table = self.hash_table()
        address_map: Column32 = sorted_rows(rvas, ByName(self.names))
        with cython.nogil:
            for position in range(address_map.size):
                address_map.set(position, self.offsets.get(address_map.get(position)))
        return [PUBLICS_HEADER.pack(len(table), len(address_map.view())), table, address_map.view()]
