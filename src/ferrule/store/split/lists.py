"""DWARF 5's lists of locations and ranges.

The variables of a function start and end at the same few addresses, so an address is given by its place among the
recent ones, or else by its distance from the last. The table of offsets is recomputed. From the first entry of a kind
that is not known here, the rest of the section is kept as it is.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memmove

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.span import Span, part, rest, u8, u32
from ferrule.formats.dwarf.abbreviations import leb128_size, unsigned_leb128
from ferrule.formats.dwarf.lists import (
    DW_LLE_BASE_ADDRESSX,
    DW_LLE_END_OF_LIST,
    DW_LLE_OFFSET_PAIR,
    DW_LLE_STARTX_LENGTH,
    LIST_OFFSET_SIZE,
    LISTS_HEADER_SIZE,
    LISTS_OFFSET_COUNT,
)
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.places import put_leb128

RECENT = 48
NOT_RECENT = RECENT
ADDRESS_SIZE = 4
AS_IT_IS = 5  # in place of a kind


@cython.final
@cython.cclass
class ListCoder:
    has_expressions: cython.bint
    recent: Column32
    kinds: Stream
    codes: Stream
    starts: Stream
    ends: Stream
    indexes: Stream
    expressions: Stream

    def __init__(self, parts: Parts, name: str, has_expressions: cython.bint) -> None:
        self.has_expressions = has_expressions
        self.recent = Column32(parts.arena)
        self.kinds = parts.stream(f"{name} kinds")
        self.codes = parts.stream(f"{name} codes")
        self.starts = parts.stream(f"{name} starts")
        self.ends = parts.stream(f"{name} ends")
        self.indexes = parts.stream(f"{name} bases")
        self.expressions = parts.stream(f"{name} expressions")

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.recent)
        self.recent.resize(RECENT)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def move_to_front(self, position: int64_t, address: int64_t) -> None:
        memmove(self.recent.data + ADDRESS_SIZE, self.recent.data, min(position, RECENT - 1) * ADDRESS_SIZE)
        self.recent.set(0, address)

    @cython.cfunc
    @cython.nogil
    def put_address(self, address: int64_t, distances: Stream) -> None:
        position: int64_t = 0
        while position < RECENT and self.recent.get(position) != address:
            position += 1
        self.codes.put(position)
        if position == NOT_RECENT:
            distances.put_signed(address - self.recent.get(0))
        self.move_to_front(position, address)

    @cython.cfunc
    @cython.nogil
    def take_address(self, distances: Stream) -> int64_t:
        position = self.codes.take()
        address = self.recent.get(0) + distances.take_signed() if position == NOT_RECENT else self.recent.get(position)
        self.move_to_front(position, address)
        return address

    @cython.cfunc
    @cython.nogil
    def split(self, section: Span) -> None:
        if section.size == 0:
            return
        self.start()
        self.expressions.put_bytes(section, 0, LISTS_HEADER_SIZE)
        count: int64_t = u32(section, LISTS_OFFSET_COUNT)
        at = LISTS_HEADER_SIZE + count * LIST_OFFSET_SIZE
        while count and at < section.size and u8(section, at) <= DW_LLE_OFFSET_PAIR:
            self.kinds.put(u8(section, at))
            if u8(section, at) == DW_LLE_END_OF_LIST:
                count -= 1
            at = self.put_operands(section, u8(section, at), at + 1)
        self.kinds.put(AS_IT_IS)
        self.expressions.put_sized(rest(section, at))

    @cython.cfunc
    @cython.nogil
    def put_operands(self, section: Span, kind: int64_t, at: int64_t) -> int64_t:
        if kind == DW_LLE_END_OF_LIST:
            return at
        if kind == DW_LLE_OFFSET_PAIR:
            self.put_address(unsigned_leb128(section, at), self.starts)
        else:
            self.indexes.put_step(unsigned_leb128(section, at))
        at += leb128_size(section, at)
        if kind == DW_LLE_BASE_ADDRESSX:
            return at
        if kind in (DW_LLE_OFFSET_PAIR, DW_LLE_STARTX_LENGTH):
            self.put_address(unsigned_leb128(section, at), self.ends)
        else:
            self.indexes.put_step(unsigned_leb128(section, at))
        at += leb128_size(section, at)
        if self.has_expressions:
            size = unsigned_leb128(section, at)
            self.expressions.put_sized(part(section, at + leb128_size(section, at), size))
            at += leb128_size(section, at) + size
        return at

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, start: int64_t, size: int64_t) -> None:
        if size == 0:
            return
        self.start()
        self.expressions.take_bytes(out, start, LISTS_HEADER_SIZE)
        table = start + LISTS_HEADER_SIZE
        at = table + u32(out.span(), start + LISTS_OFFSET_COUNT) * LIST_OFFSET_SIZE
        lists: int64_t = 0
        before: int64_t = DW_LLE_END_OF_LIST
        kind = self.kinds.take()
        while kind != AS_IT_IS:
            if before == DW_LLE_END_OF_LIST:
                out.put32(table + lists * LIST_OFFSET_SIZE, at - table)
                lists += 1
            out.put8(at, kind)
            at = self.take_operands(out, kind, at + 1)
            before, kind = kind, self.kinds.take()
        self.expressions.take_sized(out, at)

    @cython.cfunc
    @cython.nogil
    def take_operands(self, out: Buffer, kind: int64_t, at: int64_t) -> int64_t:
        if kind == DW_LLE_END_OF_LIST:
            return at
        is_pair: cython.bint = kind == DW_LLE_OFFSET_PAIR
        at = put_leb128(out, at, self.take_address(self.starts) if is_pair else self.indexes.take_step())
        if kind == DW_LLE_BASE_ADDRESSX:
            return at
        is_offset: cython.bint = is_pair or kind == DW_LLE_STARTX_LENGTH
        at = put_leb128(out, at, self.take_address(self.ends) if is_offset else self.indexes.take_step())
        if self.has_expressions:
            size = self.expressions.take()
            at = put_leb128(out, at, size)
            self.expressions.take_bytes(out, at, size)
            at += size
        return at
