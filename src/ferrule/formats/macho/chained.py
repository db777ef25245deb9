"""Chained fixups: each pointer that dyld must fix holds its own instructions, and the distance to the next in its page.

    rebase   target:36 high8:8 reserved:7 next:12 bind:1
    bind     import:24 addend:8 reserved:19 next:12 bind:1

A table in __LINKEDIT gives the first pointer of each page, and the imports:

    header, offsets of the segments' starts, each segment's starts, imports, names

Specification: Apple's <mach-o/fixup-chains.h>.
"""

import struct

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, add_rows
from ferrule.core.numbers import MAX_U8, MAX_U16, MAX_U32, align_up, narrow, sign_extend
from ferrule.core.span import Span, to_bytes

DYLD_CHAINED_PTR_64 = 2
DYLD_CHAINED_PTR_START_NONE = 0xFFFF
DYLD_CHAINED_IMPORT = 1
DYLD_CHAINED_IMPORT_ADDEND = 2
DYLD_CHAINED_IMPORT_ADDEND64 = 3

CHAIN_STRIDE = 4
NEXT_SHIFT = 51
BIND_BIT = 1 << 63
TARGET_BITS = 36
HIGH8_SHIFT = 56
IMPORT_BITS = 24
LARGEST_INLINE_ADDEND = 0xFF
LARGEST_SHORT_ORDINAL = 0xF0
LARGEST_SHORT_NAME_OFFSET = (1 << 23) - 1
STARTS_FIELDS_SIZE = 22
TABLE_HEADER_SIZE = 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def can_be_chained(target: uint64_t) -> cython.bint:
    return target << 8 >> 8 >> TARGET_BITS == 0


@cython.cfunc
@cython.inline
@cython.nogil
def chained_rebase(target: uint64_t, distance: uint64_t) -> uint64_t:
    high8: uint64_t = target >> HIGH8_SHIFT
    low: uint64_t = narrow(target << 8 >> 8, (cython.cast(int64_t, 1) << TARGET_BITS) - 1)
    return low | high8 << TARGET_BITS | distance >> 2 << NEXT_SHIFT


@cython.cfunc
@cython.inline
@cython.nogil
def chained_bind(number: int64_t, addend: uint64_t, distance: uint64_t) -> uint64_t:
    low: uint64_t = narrow(number, (1 << IMPORT_BITS) - 1)
    return BIND_BIT | low | addend << IMPORT_BITS | distance >> 2 << NEXT_SHIFT


@cython.final
@cython.cclass
class ChainedImports:
    ordinals: Column64
    is_weak: Column8
    addends: Column64
    name_offsets: Column32
    names: Buffer
    format: int64_t

    def __init__(self, arena: Arena) -> None:
        self.ordinals = Column64(arena)
        self.is_weak = Column8(arena)
        self.addends = Column64(arena)
        self.name_offsets = Column32(arena)
        self.names = Buffer(arena)
        self.format = DYLD_CHAINED_IMPORT

    @cython.cfunc
    @cython.nogil
    def add(self, name: Span, ordinal: int64_t, is_weak: cython.bint, addend: int64_t) -> None:
        is_far: cython.bint = self.names.size > LARGEST_SHORT_NAME_OFFSET or ordinal > LARGEST_SHORT_ORDINAL
        if is_far or addend != sign_extend(addend & MAX_U32, 32):
            self.format = DYLD_CHAINED_IMPORT_ADDEND64
        elif addend:
            self.format = max(self.format, DYLD_CHAINED_IMPORT_ADDEND)
        self.ordinals.append(ordinal)
        self.is_weak.append(is_weak)
        self.addends.append(addend)
        self.name_offsets.append(self.names.append_c_string(name))

    @cython.cfunc
    @cython.nogil
    def write(self, out: Buffer) -> None:
        for row in range(self.ordinals.size):
            ordinal, is_weak, name = self.ordinals.get(row), self.is_weak.get(row), self.name_offsets.get(row)
            if self.format == DYLD_CHAINED_IMPORT_ADDEND64:
                out.append32(ordinal & MAX_U16 | is_weak << 16)
                out.append32(name)
                out.put64(add_rows(out, 8), self.addends.get(row))
            else:
                out.append32(ordinal & MAX_U8 | is_weak << 8 | name << 9)
                if self.format == DYLD_CHAINED_IMPORT_ADDEND:
                    out.append32(self.addends.get(row) & MAX_U32)


def segment_starts(offsets: Column64, segment_offset: int64_t, page_size: int64_t) -> bytes:
    """Encode where each page's chain starts, given the ascending offsets of a segment's fixups."""
    starts: Buffer = Buffer(offsets.arena)
    for row in range(offsets.size):
        page = offsets.get(row) // page_size
        while starts.size < 2 * page:
            starts.append16(DYLD_CHAINED_PTR_START_NONE)
        if starts.size == 2 * page:
            starts.append16(offsets.get(row) % page_size)
    size = align_up(STARTS_FIELDS_SIZE + starts.size, 8)
    count = narrow(starts.size // 2, MAX_U16)
    head = struct.pack("<IHHQIH", size, page_size, DYLD_CHAINED_PTR_64, segment_offset, 0, count)
    return (head + to_bytes(starts.span())).ljust(size, b"\0")


def chained_fixups_table(starts: list[bytes], imports: ChainedImports) -> Buffer:
    """There are starts for each segment, which are empty if it has no fixups."""
    out: Buffer = Buffer(imports.names.arena, TABLE_HEADER_SIZE)
    out.append32(len(starts))
    offset = align_up(4 + 4 * len(starts), 8)
    for segment in starts:
        out.append32(offset if segment else 0)
        offset += len(segment)
    out.pad_to(8)
    out.extend(b"".join(starts))
    imports_offset = out.size
    imports.write(out)
    names_offset = out.append(imports.names.span())
    header = [0, TABLE_HEADER_SIZE, imports_offset, names_offset, imports.ordinals.size, imports.format, 0, 0]
    out.view()[:TABLE_HEADER_SIZE] = struct.pack("<8I", *header)
    return out
