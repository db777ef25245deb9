"""Cutting sections into pieces, each with one owner and at most one symbol.

A reader lays down marks: addresses at which something starts. A mark may give a name, an owner or both. A piece runs
from one marked address to the next, so every byte of a section is in exactly one piece, whatever the marks say.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, SpanColumn
from ferrule.core.digest import Digest, DigestTable, digest_of, mix
from ferrule.core.numbers import MAX_U32
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import Span, compare, literal

# Owners. Of the marks at one address, the highest counts.
SAME_OWNER = 0  # as before the mark
PADDING = 1
UNKNOWN = 2
LINKER = 3
FIRST_OBJECT = 4

# Of the names at one address, that of the highest rank counts.
NAMELESS = 0
HELPER_NAME = 1  # one that a compiler made up
LOCAL_NAME = 2
PUBLIC_NAME = 3

PADDING_SYMBOL = 0


@cython.final
@cython.cclass
class Marks:
    """Addresses count from `base`. A mark below that, or 4 GiB above it, is dropped."""

    arena: Arena
    base: int64_t
    addresses: Column32
    owners: Column32
    ranks: Column8
    names: SpanColumn
    copies: Buffer
    order: Column32

    def __init__(self, arena: Arena, base: int64_t = 0) -> None:
        self.arena = arena
        self.base = base
        self.addresses, self.owners, self.ranks = Column32(arena), Column32(arena), Column8(arena)
        self.names = SpanColumn(arena)
        self.copies = Buffer(arena)
        self.order = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def add(self, address: int64_t, owner: int64_t, rank: int64_t, name: Span) -> None:
        """The name must last as long as the arena."""
        if self.base <= address <= self.base + MAX_U32:
            self.addresses.append(address - self.base)
            self.owners.append(owner)
            self.ranks.append(rank if name.size else NAMELESS)
            self.names.append(name)

    @cython.cfunc
    @cython.nogil
    def add_boundary(self, address: int64_t, owner: int64_t) -> None:
        self.add(address, owner, NAMELESS, literal(b""))

    @cython.cfunc
    @cython.nogil
    def add_copy(self, address: int64_t, rank: int64_t, name: Span) -> None:
        at = self.copies.append(name)
        self.add(address, SAME_OWNER, rank, self.copies.part(at, name.size))

    def sort(self) -> None:
        self.order = sorted_rows(self.addresses)

    @cython.cfunc
    @cython.nogil
    def address_at(self, position: int64_t) -> int64_t:
        return self.base + self.addresses.get(self.order.get(position))

    @cython.cfunc
    @cython.nogil
    def first_from(self, address: int64_t) -> int64_t:
        low: int64_t = 0
        high = self.order.size
        while low < high:
            middle = (low + high) >> 1
            if self.address_at(middle) < address:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.cfunc
    @cython.nogil
    def is_better(self, mark: int64_t, other: int64_t) -> cython.bint:
        """Folded functions share an address. The first name in the alphabet is the same in the next build."""
        if self.ranks.get(mark) != self.ranks.get(other):
            return self.ranks.get(mark) > self.ranks.get(other)
        return compare(self.names.get(mark), self.names.get(other)) < 0


@cython.final
@cython.cclass
class Pieces:
    arena: Arena
    sections: Column32
    owners: Column32
    symbols: Column32
    file_sizes: Column64
    memory_sizes: Column64
    names: SpanColumn  # of the symbols; empty for one that only stands for what has no name
    numbers: DigestTable

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.sections, self.owners, self.symbols = Column32(arena), Column32(arena), Column32(arena)
        self.file_sizes, self.memory_sizes = Column64(arena), Column64(arena)
        self.names = SpanColumn(arena)
        self.numbers = DigestTable(arena)
        self.add_blank_symbol()  # PADDING_SYMBOL

    def add_blank_symbol(self) -> int:
        self.names.append(literal(b""))
        return self.numbers.skip_number()

    @cython.cfunc
    @cython.nogil
    def symbol_for(self, name: Span) -> int64_t:
        symbol = self.numbers.add(digest_of(name))
        if symbol == self.names.size:
            self.names.append(name)
        return symbol

    @cython.ccall
    @cython.nogil
    def add(self, section: int64_t, owner: int64_t, symbol: int64_t, in_file: int64_t, in_memory: int64_t) -> None:
        if in_file or in_memory:
            self.sections.append(section)
            self.owners.append(owner)
            self.symbols.append(PADDING_SYMBOL if owner == PADDING else symbol)
            self.file_sizes.append(in_file)
            self.memory_sizes.append(in_memory)

    def cut(self, marks: Marks, section: int64_t, owner: int64_t, blank: int64_t, place: tuple[int, int, int]) -> None:
        """The place is an address, a size in the file and a size in memory. `blank` is the symbol of the nameless."""
        at: int64_t = place[0]
        file_end: int64_t = at + place[1]
        end: int64_t = at + place[2]
        with cython.nogil:
            position = marks.first_from(at)
            while at < end:
                first = position
                marked_owner: int64_t = SAME_OWNER
                best: int64_t = -1
                while position < marks.order.size and marks.address_at(position) == at:
                    mark = marks.order.get(position)
                    marked_owner = max(marked_owner, marks.owners.get(mark))
                    if position == first or marks.is_better(mark, best):
                        best = mark
                    position += 1
                owner = owner if marked_owner == SAME_OWNER else marked_owner
                is_named: cython.bint = best >= 0 and marks.ranks.get(best) != NAMELESS and owner != PADDING
                symbol = self.symbol_for(marks.names.get(best)) if is_named else blank
                following = min(marks.address_at(position), end) if position < marks.order.size else end
                self.add(section, owner, symbol, max(min(following, file_end) - at, 0), following - at)
                at = following
            self.add(section, PADDING, blank, max(file_end - end, 0), 0)

    def merged(self) -> Pieces:
        """Return one piece for each section, owner and symbol. Most are padding or unwind data, which have no name."""
        merged: Pieces = Pieces(self.arena)
        rows: DigestTable = DigestTable(self.arena, self.names.size)
        with cython.nogil:
            for piece in range(self.symbols.size):
                section, owner, symbol = self.sections.get(piece), self.owners.get(piece), self.symbols.get(piece)
                row = rows.add(mix(mix(Digest(0, 0), section, owner), symbol, 0))
                if row == merged.symbols.size:
                    merged.add(section, owner, symbol, self.file_sizes.get(piece), self.memory_sizes.get(piece))
                else:
                    merged.file_sizes.set(row, merged.file_sizes.get(row) + self.file_sizes.get(piece))
                    merged.memory_sizes.set(row, merged.memory_sizes.get(row) + self.memory_sizes.get(piece))
        return merged

    def totals(self, keys: Column32, groups: list[int], count: int64_t) -> list[list[int]]:
        """Add up pieces by the group of each one's key. Return the sizes in file and in memory, and the symbols."""
        group_of = Column32(self.arena)
        group_of.extend(groups)
        in_file, in_memory = Column64(self.arena, count), Column64(self.arena, count)
        named = Column64(self.arena, count)
        with cython.nogil:
            for piece in range(keys.size):
                group = group_of.get(keys.get(piece))
                in_file.set(group, in_file.get(group) + self.file_sizes.get(piece))
                in_memory.set(group, in_memory.get(group) + self.memory_sizes.get(piece))
                if self.names.get(self.symbols.get(piece)).size:
                    named.set(group, named.get(group) + 1)
        return [numbers_of(in_file), numbers_of(in_memory), numbers_of(named)]


def numbers_of(column: Column64) -> list[int]:
    return column.view().cast("q").tolist()
