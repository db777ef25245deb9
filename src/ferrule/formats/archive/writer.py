"""Writing archives in Microsoft's form, which GNU tools read too. reader.py and index.py describe the layout."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn
from ferrule.core.errors import FerruleError
from ferrule.core.name_order import in_order_of_name
from ferrule.core.numbers import MAX_U8, MAX_U32
from ferrule.core.span import Span, borrow, literal
from ferrule.formats.archive.pieces import Pieces
from ferrule.formats.archive.reader import (
    HEADER_END,
    HEADER_SIZE,
    LONG_NAMES,
    NAME_LENGTH,
    SIGNATURE,
    SIZE_OFFSET,
    THIN_SIGNATURE,
)

MAX_MICROSOFT_MEMBERS = 0xFFFE  # its index numbers members in 16 bits; a larger archive has the GNU index only
SMALLEST_BORROWED = 1 << 10  # a smaller member is cheaper to copy than to keep track of


@cython.final
@cython.cclass
class ArchiveWriter:
    arena: Arena
    indexed: cython.bint
    thin: cython.bint
    microsoft: cython.bint
    members: Buffer  # but for the bytes of the large ones
    borrowed: list[tuple[int, memoryview]]  # those, each with its place in `members`
    borrowed_size: int64_t
    offsets: Column32  # by member, from the first
    headers: dict[bytes, bytes]  # by name, with no size
    long_names: bytearray
    symbols: SpanColumn  # before it adds a member, the caller adds the names that this defines
    definers: Column32  # by symbol

    def __init__(self, arena: Arena, member_count: int, *, indexed: bool = True, thin: bool = False) -> None:
        self.arena, self.indexed, self.thin = arena, indexed, thin
        self.microsoft = indexed and not thin and member_count <= MAX_MICROSOFT_MEMBERS
        self.members, self.offsets = Buffer(arena), Column32(arena)
        self.symbols, self.definers = SpanColumn(arena), Column32(arena)
        self.borrowed, self.headers, self.long_names = [], {}, bytearray()

    def header_for(self, name: bytes) -> bytes:
        if name not in self.headers:
            field = name + b"/"
            if len(field) > NAME_LENGTH or b"/" in name or self.thin:
                field = b"/%d" % len(self.long_names)
                self.long_names += name + (b"\0" if self.microsoft else b"/\n")
            self.headers[name] = header_of(field, b"644", b"")
        return self.headers[name]

    @cython.cfunc
    def start_member(self, header: Span, size: int64_t) -> None:
        """The caller then adds its bytes to `members`."""
        self.align()
        if self.members.size + self.borrowed_size + size > MAX_U32:
            raise too_large()
        while self.definers.size < self.symbols.size:
            self.definers.append(self.offsets.size)
        self.offsets.append(self.members.size + self.borrowed_size)
        put_decimal(self.members, self.members.append(header) + SIZE_OFFSET, size)

    @cython.cfunc
    def align(self) -> None:
        if (self.members.size + self.borrowed_size) & 1:
            self.members.append(literal(b"\n"))

    def add_member(self, name: bytes, data: memoryview) -> None:
        header = memoryview(self.header_for(name))
        self.start_member(borrow(header), len(data))
        if len(data) < SMALLEST_BORROWED and not self.thin:
            self.members.append(borrow(data))
        elif not self.thin:
            self.borrowed.append((self.members.size, data))
            self.borrowed_size += len(data)

    def finish(self) -> Pieces:
        self.align()
        pieces = [THIN_SIGNATURE if self.thin else SIGNATURE, *self.reserved_members()]
        members, start = self.members.view(), 0
        for end, data in self.borrowed:
            pieces += [members[start:end], data]
            start = end
        return Pieces(self.arena, [*pieces, members[start:]])

    def reserved_members(self) -> list[bytes | memoryview]:
        names_size: int64_t = self.symbols.size
        for row in range(self.symbols.size):
            names_size += self.symbols.get(row).size
        first = 4 + 4 * self.symbols.size + names_size
        second = 8 + 4 * self.offsets.size + 2 * self.symbols.size + names_size
        sizes = [first] * self.indexed + [second] * self.microsoft + [len(self.long_names)] * bool(self.long_names)
        start = len(SIGNATURE) + sum([HEADER_SIZE + size + size % 2 for size in sizes])
        if start + self.members.size + self.borrowed_size > MAX_U32:
            raise too_large()
        pieces = with_header(b"/", self.gnu_index(start, first)) if self.indexed else []
        pieces += with_header(b"/", self.microsoft_index(start, second)) if self.microsoft else []
        return pieces + (with_header(LONG_NAMES, memoryview(self.long_names)) if self.long_names else [])

    def gnu_index(self, start: int64_t, size: int64_t) -> memoryview:
        index = Buffer(self.arena)
        index.reserve(size)
        append_big_endian(index, self.symbols.size)
        for row in range(self.symbols.size):
            append_big_endian(index, start + self.offsets.get(self.definers.get(row)))
        for row in range(self.symbols.size):
            index.append_c_string(self.symbols.get(row))
        return index.view()

    def microsoft_index(self, start: int64_t, size: int64_t) -> memoryview:
        order: Column32 = in_order_of_name(self.symbols)
        index = Buffer(self.arena)
        index.reserve(size)
        index.append32(self.offsets.size)
        for row in range(self.offsets.size):
            index.append32(start + self.offsets.get(row))
        index.append32(order.size)
        for row in range(order.size):
            index.append16(self.definers.get(order.get(row)) + 1)
        for row in range(order.size):
            index.append_c_string(self.symbols.get(order.get(row)))
        return index.view()


def too_large() -> FerruleError:
    return FerruleError("the library would exceed 4 GiB, the most that its index can describe")


def header_of(name: bytes, mode: bytes, size: bytes) -> bytes:
    return b"%-16s%-12d%-6d%-6d%-8s%-10s%s" % (name, 0, 0, 0, mode, size, HEADER_END)


def with_header(name: bytes, data: memoryview) -> list[bytes | memoryview]:
    return [header_of(name, b"0", b"%d" % len(data)), data, b"\n" * (len(data) % 2)]


@cython.cfunc
@cython.nogil
def put_decimal(out: Buffer, at: int64_t, number: int64_t) -> int64_t:
    """Return where it ends."""
    end = put_decimal(out, at, number // 10) if number >= 10 else at
    out.put8(end, ord("0") + number % 10)
    return end + 1


@cython.cfunc
@cython.inline
@cython.nogil
def append_big_endian(out: Buffer, number: int64_t) -> None:
    for position in range(4):
        out.append8(number >> 8 * (3 - position) & MAX_U8)
