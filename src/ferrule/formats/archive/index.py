"""An archive's symbol index: which member defines each name.

    GNU        count, then that many member offsets, all big-endian; then the names, each ended by a zero
    Microsoft  member count, member offsets, symbol count, a 16-bit member number (from 1) for each; then the names
    BSD        a size, then that many bytes of (name offset, member offset) pairs; a size, then the names

Numbers are 32 bits wide, or 64 in the wide forms of the GNU and BSD indexes.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column64, SpanColumn
from ferrule.core.span import Span, c_string, damaged, require, rest, u8, u16, u32

GNU = 0
GNU64 = 1
MICROSOFT = 2
BSD = 3
BSD64 = 4

LARGEST_TOP_BYTE = 0x03  # of a 64-bit number that can be multiplied by a field's width without overflow


@cython.final
@cython.cclass
class SymbolIndex:
    names: SpanColumn
    member_offsets: Column64

    def __init__(self, arena: Arena) -> None:
        self.names = SpanColumn(arena)
        self.member_offsets = Column64(arena)

    def add(self, name: bytes, member_offset: int64_t) -> None:
        self.names.append(self.names.arena.hold(memoryview(name)))
        self.member_offsets.append(member_offset)

    def read(self, data: memoryview, kind: int64_t) -> None:
        index = self.names.arena.hold(data)
        width: int64_t = 8 if kind in (GNU64, BSD64) else 4
        with cython.nogil:
            if kind == MICROSOFT:
                self.read_microsoft(index)
            elif kind in (BSD, BSD64):
                self.read_bsd(index, width)
            else:
                self.read_gnu(index, width)

    @cython.cfunc
    @cython.nogil
    def read_gnu(self, index: Span, width: int64_t) -> None:
        count = number(index, 0, width, True)
        require(index, width, count * width, b"the symbol index has more entries than fit in it")
        for entry in range(count):
            self.member_offsets.append(number(index, (1 + entry) * width, width, True))
        self.read_names(rest(index, (1 + count) * width), count)

    @cython.cfunc
    @cython.nogil
    def read_microsoft(self, index: Span) -> None:
        member_count = u32(index, 0)
        symbols = rest(index, 4 + 4 * member_count)
        count = u32(symbols, 0)
        for entry in range(count):
            member = u16(symbols, 4 + 2 * entry)
            if not 1 <= member <= member_count:
                damaged(symbols, 4 + 2 * entry, b"the symbol index names a member that does not exist")
            self.member_offsets.append(u32(index, 4 * member))
        self.read_names(rest(symbols, 4 + 2 * count), count)

    @cython.cfunc
    @cython.nogil
    def read_bsd(self, index: Span, width: int64_t) -> None:
        size = number(index, 0, width, False)
        require(index, width, size + width, b"the symbol index has more entries than fit in it")
        names = rest(index, 2 * width + size)
        at = width
        while at < width + size:
            self.names.append(c_string(names, number(index, at, width, False)))
            self.member_offsets.append(number(index, at + width, width, False))
            at += 2 * width

    @cython.cfunc
    @cython.nogil
    def read_names(self, names: Span, count: int64_t) -> None:
        at: int64_t = 0
        for _ in range(count):
            require(names, at, 1, b"the symbol index has fewer names than entries")
            name = c_string(names, at)
            self.names.append(name)
            at += name.size + 1


@cython.cfunc
@cython.nogil
def number(index: Span, at: int64_t, width: int64_t, big_endian: cython.bint) -> int64_t:
    value: int64_t = 0
    for position in range(width):
        byte = u8(index, at + (position if big_endian else width - 1 - position))
        if position == 0 and width == 8 and byte > LARGEST_TOP_BYTE:
            damaged(index, at, b"a number in the symbol index is too large")
        value = value << 8 | byte
    return value
