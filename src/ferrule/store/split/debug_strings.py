"""`.debug_str`, each string of which is a piece, and DWARF 5's table of offsets into it."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.span import NOT_FOUND, Span, c_string, require, u32
from ferrule.formats.dwarf.abbreviations import STRING_OFFSETS_HEADER_SIZE
from ferrule.store.parts import NOTHING, Parts, Stream
from ferrule.store.split.places import Places

OFFSET_SIZE = 4
FIRST_INDEXED = STRING_OFFSETS_HEADER_SIZE // OFFSET_SIZE
FIRST_PIECE = NOTHING + 1  # the strings come first


@cython.final
@cython.cclass
class DebugStrings:
    parts: Parts
    places: Places
    indexed: Column32  # by word of the table of offsets: its string's piece
    indexes: Column32  # by piece: the last index that leads to it
    offsets: Stream

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.places = Places(parts.arena)
        self.indexed = Column32(parts.arena)
        self.indexes = Column32(parts.arena)
        self.offsets = parts.stream("string offsets")

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        self.places.forget()
        clear(self.indexed)
        clear(self.indexes)

    @cython.cfunc
    @cython.nogil
    def split(self, section: Span, table: Span) -> None:
        self.forget()
        at: int64_t = 0
        while at < section.size:
            text = c_string(section, at)
            self.places.add(at)
            self.parts.add_piece(text)
            at += text.size + 1
        require(section, 0, at, b"the last string has no end")
        for word in range(table.size // OFFSET_SIZE):
            place = word * OFFSET_SIZE
            piece = self.piece_at(u32(table, place))
            self.offsets.put_step(piece)
            if piece == NOTHING:
                self.offsets.put(u32(table, place))
            self.note_index(piece)

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, start: int64_t, size: int64_t, table: int64_t, table_size: int64_t) -> None:
        self.forget()
        at: int64_t = 0
        while at < size:
            text = self.parts.texts.get(self.parts.open_piece())
            self.places.offsets.append(at)
            out.put(start + at, text)
            at += text.size + 1
        for word in range(table_size // OFFSET_SIZE):
            place = table + word * OFFSET_SIZE
            piece = self.offsets.take_step()
            out.put32(place, self.offsets.take() if piece == NOTHING else self.offset_of(piece))
            self.note_index(piece)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note_index(self, piece: int64_t) -> None:
        if self.indexed.size == 0:
            self.indexes.resize(FIRST_PIECE + self.places.offsets.size)
        self.indexes.set(piece, max(self.indexed.size - FIRST_INDEXED, 0))
        self.indexed.append(piece)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def piece_at(self, offset: int64_t) -> int64_t:
        """Return NOTHING if no string starts there."""
        row = self.places.exactly(offset)
        return NOTHING if row == NOT_FOUND else FIRST_PIECE + row

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def piece_for_index(self, index: int64_t) -> int64_t:
        piece = self.indexed.peek(FIRST_INDEXED + index)
        return piece if self.indexes.peek(piece) == index else NOTHING

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def offset_of(self, piece: int64_t) -> int64_t:
        return self.places.offsets.get(piece - FIRST_PIECE)
