"""The bytes and relocations of one COFF section, as a series of pieces.

A piece's text is runs of bytes, each headed by its length and by the kind of the field that follows it, up to a cut.
Then come the relocations that fall in the piece: the distance from the one before, and the type and target. A named
symbol is a link to its name, and a type index a link to its record. A section's symbol goes to a stream. So does the
addend, if that section is no COMDAT, since it is an offset that every edit shifts.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.span import Span, u32
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX
from ferrule.formats.coff.object import (
    RELOCATION_SIZE,
    append_relocation,
    relocation,
    relocation_place,
    relocation_symbol,
    relocation_type,
)
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.fields import CUT, FIELD_SIZE, FILE, KIND_BITS, LAST_CUT, LINE, NEXT_LINE, TYPE, Fields

# How a relocation's target is given.
NAMED = 0
COMDAT_SECTION = 1
PLAIN_SECTION = 2
AS_BEFORE = 3
TARGET_MASK = 3
HAS_ADDEND = 4
TYPE_SHIFT = 3


@cython.final
@cython.cclass
class ChunkCoder:
    parts: Parts
    file: Buffer
    fields: Fields
    target_kinds: Column8  # by symbol, as are the next two
    pieces: Column32
    last_addends: Column32
    symbols: Column32  # by piece
    first_type: int64_t  # the piece of the first type record
    relocations: Buffer  # of the section that was joined last
    pending: Column32  # pairs of a place and a symbol, whose addends are yet to be joined
    last_line: int64_t
    last_place: int64_t
    last_symbol: int64_t
    comdat_targets: Stream
    plain_targets: Stream
    addends: Stream
    files: Stream
    file_names: Stream

    def __init__(self, parts: Parts, file: Buffer) -> None:
        self.parts = parts
        self.file = file
        self.fields = Fields(parts.arena)
        self.target_kinds = Column8(parts.arena)
        self.pieces = Column32(parts.arena)
        self.last_addends = Column32(parts.arena)
        self.symbols = Column32(parts.arena)
        self.relocations = Buffer(parts.arena)
        self.pending = Column32(parts.arena)
        self.comdat_targets = parts.stream("comdat targets")
        self.plain_targets = parts.stream("plain targets")
        self.addends = parts.stream("addends")
        self.files = parts.stream("files")
        self.file_names = parts.stream("file names")

    @cython.cfunc
    @cython.nogil
    def start(self, symbol_count: int64_t) -> None:
        clear(self.target_kinds)
        clear(self.pieces)
        clear(self.last_addends)
        clear(self.symbols)
        self.target_kinds.resize(symbol_count)
        self.pieces.resize(symbol_count)
        self.last_addends.resize(symbol_count)
        self.fields.type_count = 0

    @cython.cfunc
    @cython.nogil
    def name_symbol(self, symbol: int64_t, piece: int64_t) -> None:
        self.pieces.set(symbol, piece)
        if piece >= self.symbols.size:
            self.symbols.resize(2 * piece)
        self.symbols.set(piece, symbol)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has_addend(self, record: Span, size: int64_t) -> cython.bint:
        is_plain: cython.bint = self.target_kinds.get(relocation_symbol(record)) == PLAIN_SECTION
        return is_plain and relocation_place(record) + FIELD_SIZE <= size

    @cython.cfunc
    @cython.nogil
    def remove_addends(self, start: int64_t, size: int64_t, relocations: Span) -> cython.bint:
        """Tell whether any relocation's target is named."""
        any_named: cython.bint = False
        for index in range(relocations.size // RELOCATION_SIZE):
            record = relocation(relocations, index)
            symbol = relocation_symbol(record)
            any_named = any_named or self.target_kinds.get(symbol) == NAMED
            if self.has_addend(record, size):
                addend = u32(self.file.span(), start + relocation_place(record))
                self.addends.put_signed(addend - self.last_addends.get(symbol))
                self.last_addends.set(symbol, addend)
                self.file.put32(start + relocation_place(record), 0)
        return any_named

    @cython.cfunc
    @cython.nogil
    def split(self, section: Span, relocations: Span, text: Stream) -> None:
        """`fields` must be those of this section. If `text` is not that of the pieces, there must be no links."""
        self.fields.add(section.size, LAST_CUT)
        self.last_symbol = -1
        at: int64_t = 0
        start: int64_t = 0
        done: int64_t = 0
        for row in range(self.fields.places.size):
            place, kind = self.fields.places.get(row), self.fields.kinds.get(row)
            text.put((place - at) << KIND_BITS | kind if place >= at else -1)
            text.put_bytes(section, at, place - at)
            if kind > LAST_CUT:
                self.put_field(kind, u32(section, place), text)
                at = place + FIELD_SIZE
                continue
            end = relocations.size // RELOCATION_SIZE
            if kind == CUT:
                end = first_from(relocations, done, place)
            text.put(end - done)
            self.last_place = start
            for index in range(done, end):
                self.put_relocation(relocation(relocations, index), section.size, text)
            at, start, done = place, place, end
            if text is self.parts.text:
                self.parts.end_piece()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_field(self, kind: int64_t, value: int64_t, text: Stream) -> None:
        if kind == TYPE:
            self.parts.links.append(self.first_type + value - FIRST_TYPE_INDEX)
        elif kind == LINE:
            self.parts.lines.append(value)
            self.last_line = value
        elif kind == NEXT_LINE:
            text.put_signed(value - self.last_line)
            self.last_line = value
        elif kind == FILE:
            self.files.put_step(value)
        else:
            self.file_names.put_step(value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_relocation(self, record: Span, size: int64_t, text: Stream) -> None:
        symbol = relocation_symbol(record)
        target = self.target_kinds.get(symbol)
        if symbol == self.last_symbol and target == COMDAT_SECTION:
            target = AS_BEFORE
        text.put_signed(relocation_place(record) - self.last_place)
        text.put(relocation_type(record) << TYPE_SHIFT | target | (HAS_ADDEND if self.has_addend(record, size) else 0))
        self.last_place, self.last_symbol = relocation_place(record), symbol
        if target == NAMED:
            self.parts.links.append(self.pieces.get(symbol))
        elif target == COMDAT_SECTION:
            self.comdat_targets.put_step(symbol)
        elif target == PLAIN_SECTION:
            self.plain_targets.put_step(symbol)

    @cython.cfunc
    @cython.nogil
    def join(self, start: int64_t, text: Stream) -> int64_t:
        """Write a section's bytes to the file and its relocations to `relocations`. Return its size."""
        clear(self.relocations)
        clear(self.pending)
        at = start
        kind: int64_t = CUT
        while kind == CUT:
            if text is self.parts.text:
                self.parts.open_piece()
            self.last_place = at - start
            while True:
                head = text.take()
                kind = head & ((1 << KIND_BITS) - 1)
                text.take_bytes(self.file, at, head >> KIND_BITS)
                at += head >> KIND_BITS
                if kind <= LAST_CUT:
                    break
                self.file.put32(at, self.take_field(kind, text))
                at += FIELD_SIZE
            for _ in range(text.take()):
                self.take_relocation(text)
        for row in range(0, self.pending.size, 2):
            symbol = self.pending.get(row + 1)
            self.last_addends.add(symbol, self.addends.take_signed())
            self.file.put32(start + self.pending.get(row), self.last_addends.get(symbol))
        return at - start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_field(self, kind: int64_t, text: Stream) -> int64_t:
        if kind == TYPE:
            return self.parts.take_link() - self.first_type + FIRST_TYPE_INDEX
        if kind in (LINE, NEXT_LINE):
            self.last_line = self.parts.take_line() if kind == LINE else self.last_line + text.take_signed()
            return self.last_line
        return self.files.take_step() if kind == FILE else self.file_names.take_step()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_relocation(self, text: Stream) -> None:
        self.last_place += text.take_signed()
        head = text.take()
        if head & TARGET_MASK == NAMED:
            self.last_symbol = self.symbols.get(self.parts.take_link())
        elif head & TARGET_MASK == COMDAT_SECTION:
            self.last_symbol = self.comdat_targets.take_step()
        elif head & TARGET_MASK == PLAIN_SECTION:
            self.last_symbol = self.plain_targets.take_step()
        if head & HAS_ADDEND:
            self.pending.append(self.last_place)
            self.pending.append(self.last_symbol)
        append_relocation(self.relocations, self.last_place, self.last_symbol, head >> TYPE_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
def first_from(relocations: Span, index: int64_t, place: int64_t) -> int64_t:
    while index * RELOCATION_SIZE < relocations.size and relocation_place(relocation(relocations, index)) < place:
        index += 1
    return index
