"""ELF's relocations with addends, a record at a time.

Assemblers number symbols as they are first used, so a symbol is often the one after the highest so far. An addend is
given by its distance from the last one against the same symbol. Records that differ from the one before only in being
as far on again, as all those of a table of offsets do, are counted.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64, clear
from ferrule.core.numbers import fits
from ferrule.core.span import Span, damaged, u32, u64
from ferrule.formats.elf.object import R_ADDEND, R_OFFSET, R_SYMBOL, R_TYPE, RELA_SIZE
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.places import Ranges

# What `targets` says of a record: twice one of these, plus one if a type follows that is not the symbol's last.
SAME_SYMBOL = 0
NEXT_SYMBOL = 1  # after the last new one
NEW_SYMBOL = 2  # then its distance from that
REPEATED = 3  # then how many times
OLD_SYMBOL = 4  # plus its number

SYMBOL_SLOTS = 4096
FIELD_BITS = 48


@cython.final
@cython.cclass
class RelocationCoder:
    targets: Stream
    places: Stream
    addends: Stream
    last_addends: Column64  # by symbol
    last_types: Column64  # plus one, or zero for a symbol that has not been seen
    place: int64_t
    step: int64_t
    symbol: int64_t
    type: int64_t
    addend: int64_t
    repeats: int64_t

    def __init__(self, parts: Parts) -> None:
        self.targets = parts.stream("relocation targets")
        self.places = parts.stream("relocation places")
        self.addends = parts.stream("relocation addends")
        self.last_addends = Column64(parts.arena)
        self.last_types = Column64(parts.arena)

    @cython.cfunc
    @cython.nogil
    def code(self, file: Buffer, tables: Ranges, joining: cython.bint) -> None:
        clear(self.last_addends)
        clear(self.last_types)
        self.last_types.resize(SYMBOL_SLOTS if tables.starts.size else 0)
        self.last_addends.resize(SYMBOL_SLOTS if tables.starts.size else 0)
        self.step = self.symbol = self.type = self.addend = self.repeats = 0
        for table in range(tables.starts.size):
            self.place = 0
            for row in range(tables.sizes.get(table) // RELA_SIZE):
                at = tables.starts.get(table) + row * RELA_SIZE
                if joining:
                    self.take(file, at)
                else:
                    self.put(file.part(at, RELA_SIZE))
        if not joining:
            self.put_repeats()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put(self, record: Span) -> None:
        place, addend = cython.cast(int64_t, u64(record, R_OFFSET)), cython.cast(int64_t, u64(record, R_ADDEND))
        symbol, type = u32(record, R_SYMBOL), u32(record, R_TYPE)
        if not fits(place, FIELD_BITS) or not fits(addend, FIELD_BITS):
            damaged(record, 0, b"a relocation has a huge offset or addend")
        if place - self.place == self.step and symbol == self.symbol and type == self.type and addend == self.addend:
            self.repeats += 1
        else:
            self.put_repeats()
            self.put_target(symbol, type)
            self.step, self.symbol, self.type, self.addend = place - self.place, symbol, type, addend
            self.places.put_signed(self.step)
            self.addends.put_signed(addend - self.last_addend())
            self.note_record()
        self.place = place

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_repeats(self) -> None:
        if self.repeats:
            self.targets.put(2 * REPEATED)
            self.targets.put(self.repeats)
            self.repeats = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_target(self, symbol: int64_t, type: int64_t) -> None:
        has_type: cython.bint = type != self.expected_type(symbol)
        if symbol == self.symbol:
            self.targets.put(2 * SAME_SYMBOL + has_type)
        elif symbol == self.targets.last + 1:
            self.targets.put(2 * NEXT_SYMBOL + has_type)
            self.targets.last = symbol
        elif self.last_types.get(symbol & (SYMBOL_SLOTS - 1)):
            self.targets.put(2 * (OLD_SYMBOL + symbol) + has_type)
        else:
            self.targets.put(2 * NEW_SYMBOL + has_type)
            self.targets.put_step(symbol)
        if has_type:
            self.targets.put(type)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expected_type(self, symbol: int64_t) -> int64_t:
        known = self.last_types.get(symbol & (SYMBOL_SLOTS - 1))
        return known - 1 if known else self.type

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def last_addend(self) -> int64_t:
        return self.last_addends.get(self.symbol & (SYMBOL_SLOTS - 1))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note_record(self) -> None:
        if not fits(self.addend, FIELD_BITS) or not fits(self.step, FIELD_BITS + 1):
            damaged(self.addends.data, self.addends.at, b"a relocation has a huge offset or addend")
        self.last_addends.set(self.symbol & (SYMBOL_SLOTS - 1), self.addend)
        self.last_types.set(self.symbol & (SYMBOL_SLOTS - 1), self.type + 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take(self, out: Buffer, at: int64_t) -> None:
        if self.repeats == 0:
            self.take_change()
        self.repeats -= 1
        self.place += self.step
        out.put64(at + R_OFFSET, self.place)
        out.put32(at + R_TYPE, self.type)
        out.put32(at + R_SYMBOL, self.symbol)
        out.put64(at + R_ADDEND, self.addend)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_change(self) -> None:
        head = self.targets.take()
        code = head >> 1
        self.repeats = self.targets.take() if code == REPEATED else 1
        if code == REPEATED:
            return
        if code == NEXT_SYMBOL:
            self.symbol = self.targets.last = self.targets.last + 1
        elif code != SAME_SYMBOL:
            self.symbol = self.targets.take_step() if code == NEW_SYMBOL else code - OLD_SYMBOL
        self.type = self.targets.take() if head & 1 else self.expected_type(self.symbol)
        self.step = self.places.take_signed()
        self.addend = self.last_addend() + self.addends.take_signed()
        self.note_record()
