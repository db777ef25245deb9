"""The string table of a symbol table.

Each symbol's name becomes a piece. A string of the table is then a prefix, such as `.text$`, and one of those names.
The last string with a name is its home, from which the symbol's offset follows. The offset of a section's name is
given by a name and by how many strings before its home it lies, which other symbols coming and going leave alone.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import narrow
from ferrule.core.span import Span, c_string, damaged, equal, part, require, rest, u8
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.places import Places

NO_NAME = 0  # names are counted from 1
AT_HOME = 0
MOST_USES = 16  # of the average byte of the table. Each name is copied, so more would multiply the work.
SPARE_BYTES = 1 << 16


@cython.final
@cython.cclass
class Names:
    """`offsets` has the offset of each symbol's name: fill it before `split`, or read it after `join`."""

    parts: Parts
    offsets: Column32
    first_piece: int64_t
    strings: Places
    owners: Column32  # by string: its name
    homes: Column32  # by name: its last string
    skips: Column32  # by name: 1 if a leading underscore was left out, which makes it equal to its name in DWARF
    order: Stream
    prefixes: Stream
    placements: Stream
    referents: Stream

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.offsets = Column32(parts.arena)
        self.strings = Places(parts.arena)
        self.owners = Column32(parts.arena)
        self.homes = Column32(parts.arena)
        self.skips = Column32(parts.arena)
        self.order = parts.stream("name order")
        self.prefixes = parts.stream("name prefixes")
        self.placements = parts.stream("name placements")
        self.referents = parts.stream("name referents")

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def text(self, name: int64_t) -> Span:
        return self.parts.texts.get(self.first_piece + name - 1 if name else 0)

    @cython.cfunc
    @cython.nogil
    def start(self, count: int64_t, first_piece: int64_t) -> None:
        self.first_piece = first_piece
        self.strings.forget()
        clear(self.owners)
        clear(self.homes)
        clear(self.skips)
        self.homes.resize(count + 1)

    @cython.cfunc
    @cython.nogil
    def split(self, table: Span, strip_underscore: cython.bint) -> None:
        self.start(self.offsets.size, self.parts.texts.size)
        self.placements.put(self.offsets.size)
        at: int64_t = 0
        while at < table.size:
            self.strings.add(at)
            at += c_string(table, at).size + 1
        require(table, 0, at, b"the last name has no end")
        self.owners.resize(self.strings.offsets.size)
        room = MOST_USES * table.size + SPARE_BYTES
        for symbol in range(self.offsets.size):
            self.add_name(table, self.offsets.get(symbol), strip_underscore)
            room -= self.text(symbol + 1).size
            if room < 0:
                damaged(table, 0, b"very many names share their bytes")
        self.adopt_neighbours(table)
        for string in range(self.owners.size):
            whole, owner = c_string(table, self.strings.offsets.get(string)), self.owners.get(string)
            self.order.put_step(owner)
            self.prefixes.put_sized(part(whole, 0, whole.size - self.text(owner).size))
            self.homes.set(owner, string)
        self.strings.add(table.size)
        for symbol in range(self.offsets.size):
            skip = self.skips.get(symbol)
            is_at_home: cython.bint = self.home_offset(symbol + 1) == self.offsets.get(symbol) + skip
            self.placements.put(skip + 2 * (AT_HOME if is_at_home else self.offsets.get(symbol) + 1))

    @cython.cfunc
    @cython.nogil
    def add_name(self, table: Span, offset: int64_t, strip_underscore: cython.bint) -> None:
        skip: int64_t = strip_underscore and u8(table, offset) == ord("_")
        self.skips.append(skip)
        self.parts.add_piece(c_string(table, offset + skip))
        string = self.strings.holding(offset)
        if self.text(self.skips.size).size > self.text(self.owners.get(string)).size:
            self.owners.set(string, self.skips.size)

    @cython.cfunc
    @cython.nogil
    def adopt_neighbours(self, table: Span) -> None:
        """A table that is sorted by endings has the strings that end in one name side by side."""
        for string in range(self.owners.size - 2, -1, -1):
            if self.owners.get(string) == NO_NAME:
                whole, name = c_string(table, self.strings.offsets.get(string)), self.text(self.owners.get(string + 1))
                if equal(rest(whole, whole.size - name.size), name):
                    self.owners.set(string, self.owners.get(string + 1))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def home_offset(self, name: int64_t) -> int64_t:
        return self.strings.offsets.peek(self.homes.get(name) + 1) - 1 - self.text(name).size

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, start: int64_t, size: int64_t) -> None:
        count = narrow(self.placements.take(), self.parts.texts.size)
        self.start(count, self.parts.next_piece)
        self.parts.next_piece += count
        at = start
        while at < start + size:
            owner = self.order.take_step()
            self.homes.set(owner, self.strings.offsets.size)
            self.strings.offsets.append(at - start)
            at = self.prefixes.take_sized(out, at)
            out.put(at, self.text(owner))
            at += self.text(owner).size + 1
        self.strings.offsets.append(size)
        clear(self.offsets)
        for symbol in range(count):
            placement = self.placements.take()
            is_at_home: cython.bint = placement >> 1 == AT_HOME
            self.offsets.append(self.home_offset(symbol + 1) - (placement & 1) if is_at_home else (placement >> 1) - 1)

    @cython.cfunc
    @cython.nogil
    def put_reference(self, offset: int64_t) -> None:
        string = self.strings.holding(offset)
        owner = self.owners.get(string)
        self.referents.put(2 * (offset - self.strings.offsets.get(string)) + (owner != NO_NAME))
        if owner != NO_NAME:
            self.referents.put_step(owner)
        self.referents.put(self.homes.get(owner) - string)

    @cython.cfunc
    @cython.nogil
    def take_reference(self) -> int64_t:
        head = self.referents.take()
        owner = self.referents.take_step() if head & 1 else NO_NAME
        return self.strings.offsets.get(self.homes.get(owner) - self.referents.take()) + (head >> 1)
