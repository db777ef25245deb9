"""The symbol table of a COFF object.

Names, values and section numbers go to streams. What a section's auxiliary record repeats or checksums is recomputed.
Those fields are blanked, which leaves the records so alike that they compress to almost nothing.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import clear
from ferrule.core.crc import Crc32
from ferrule.core.span import Span, part, u8, u16, u32
from ferrule.formats.coff.constants import IMAGE_COMDAT_SELECT_ASSOCIATIVE
from ferrule.formats.coff.object import (
    AUX_SECTION_LENGTH,
    AUX_SECTION_NUMBER,
    AUX_SECTION_SELECTION,
    SECTION_HEADER_SIZE,
    SECTION_NUMBER_OF_RELOCATIONS,
    SECTION_POINTER_TO_RAW_DATA,
    SHORT_NAME_SIZE,
    SYMBOL_NAME_OFFSET,
    SYMBOL_SECTION_NUMBER,
    SYMBOL_SIZE,
    SYMBOL_VALUE,
    aux_count,
    defines_section,
    section_size,
)
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.chunks import COMDAT_SECTION, PLAIN_SECTION, ChunkCoder
from ferrule.store.split.names import Names

AUX_SECTION_RELOCATIONS = 4
AUX_SECTION_CHECKSUM = 8
EXPECTED_CHECKSUM = 1  # trades places with the checksum that the section's bytes have
SHORT_NAME = 1  # stands for a name that was in the record


@cython.final
@cython.cclass
class SymbolCoder:
    parts: Parts
    file: Buffer
    chunks: ChunkCoder
    names: Names
    crc: Crc32
    start: int64_t
    count: int64_t
    size: int64_t  # of a record
    rows: Stream
    values: Stream
    sections: Stream
    associations: Stream

    def __init__(self, chunks: ChunkCoder) -> None:
        self.chunks = chunks
        self.parts = chunks.parts
        self.file = chunks.file
        self.names = Names(self.parts)
        self.crc = Crc32(self.parts.arena)
        self.rows = self.parts.stream("symbol rows")
        self.values = self.parts.stream("symbol values")
        self.sections = self.parts.stream("symbol sections")
        self.associations = self.parts.stream("associations")

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def record(self, index: int64_t) -> Span:
        return self.file.part(self.start + index * self.size, self.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def following(self, index: int64_t) -> int64_t:
        return index + 1 + aux_count(self.record(index))

    @cython.cfunc
    @cython.nogil
    def toggle_definitions(self, headers: Span) -> None:
        """Blank the fields that follow from the sections. Doing it again brings them back."""
        index: int64_t = 0
        while index < self.count:
            symbol = self.record(index)
            number = (
                u16(symbol, SYMBOL_SECTION_NUMBER) if self.size == SYMBOL_SIZE else u32(symbol, SYMBOL_SECTION_NUMBER)
            )
            header = part(headers, (number - 1) * SECTION_HEADER_SIZE, SECTION_HEADER_SIZE)
            if header.size and defines_section(symbol):
                self.toggle_definition(self.start + (index + 1) * self.size, header)
            index = self.following(index)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def toggle_definition(self, at: int64_t, header: Span) -> None:
        data = self.file.span()
        self.file.put32(at + AUX_SECTION_LENGTH, u32(data, at + AUX_SECTION_LENGTH) ^ section_size(header))
        relocations = u16(data, at + AUX_SECTION_RELOCATIONS) ^ u16(header, SECTION_NUMBER_OF_RELOCATIONS)
        self.file.put16(at + AUX_SECTION_RELOCATIONS, relocations)
        stated, start = u32(data, at + AUX_SECTION_CHECKSUM), u32(header, SECTION_POINTER_TO_RAW_DATA)
        if stated and start:
            actual = self.crc.of(part(data, start, section_size(header)))
            if actual and stated in (actual, EXPECTED_CHECKSUM):
                self.file.put32(at + AUX_SECTION_CHECKSUM, actual ^ EXPECTED_CHECKSUM ^ stated)

    @cython.cfunc
    @cython.nogil
    def split(self, strings: Span) -> None:
        clear(self.names.offsets)
        index: int64_t = 0
        while index < self.count:
            if not defines_section(self.record(index)) and u32(self.record(index), 0) == 0:
                self.names.offsets.append(max(u32(self.record(index), SYMBOL_NAME_OFFSET) - SYMBOL_NAME_OFFSET, 0))
            index = self.following(index)
        self.names.split(strings, False)
        index, name = 0, self.names.first_piece
        while index < self.count:
            name = self.put_symbol(index, name)
            index = self.following(index)
        self.rows.put_bytes(self.file.span(), self.start, self.count * self.size)

    @cython.cfunc
    @cython.nogil
    def put_symbol(self, index: int64_t, name: int64_t) -> int64_t:
        """`name` is the piece of the next long name, before and after."""
        symbol, at = self.record(index), self.start + index * self.size
        is_section, section = defines_section(symbol), u16(symbol, SYMBOL_SECTION_NUMBER)
        self.values.put(u32(symbol, SYMBOL_VALUE) != 0)
        if u32(symbol, SYMBOL_VALUE):
            self.values.put_step(u32(symbol, SYMBOL_VALUE))
        self.sections.put(min(section, 2))
        if section >= 2:
            self.sections.put_step(section)
        self.file.put32(at + SYMBOL_VALUE, 0)
        self.file.put16(at + SYMBOL_SECTION_NUMBER, 0)
        if is_section:
            self.put_definition(index, section)
        if u32(symbol, 0) == 0:
            if is_section:
                self.names.put_reference(u32(symbol, SYMBOL_NAME_OFFSET) - SYMBOL_NAME_OFFSET)
            else:
                self.chunks.name_symbol(index, name)
                name += 1
            self.file.put32(at + SYMBOL_NAME_OFFSET, 0)
        elif not is_section:
            self.parts.text.put_bytes(symbol, 0, SHORT_NAME_SIZE)
            self.chunks.name_symbol(index, self.parts.end_piece())
            self.file.put64(at, SHORT_NAME)
        return name

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_definition(self, index: int64_t, section: int64_t) -> None:
        definition, place = self.record(index + 1), self.start + (index + 1) * self.size + AUX_SECTION_NUMBER
        self.chunks.target_kinds.set(index, COMDAT_SECTION if u8(definition, AUX_SECTION_SELECTION) else PLAIN_SECTION)
        if u8(definition, AUX_SECTION_SELECTION) == IMAGE_COMDAT_SELECT_ASSOCIATIVE:
            self.associations.put_step(u16(definition, AUX_SECTION_NUMBER))
            self.file.put16(place, 0)
        else:
            self.toggle_own_number(place, section)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def toggle_own_number(self, place: int64_t, section: int64_t) -> None:
        """LLVM writes a section's own number where others write zero. That number trades places with 1."""
        if section and u16(self.file.span(), place) in (section, 1):
            self.file.put16(place, u16(self.file.span(), place) ^ section ^ 1)

    @cython.cfunc
    @cython.nogil
    def join(self, strings: int64_t, strings_size: int64_t) -> None:
        self.names.join(self.file, strings, strings_size)
        self.rows.take_bytes(self.file, self.start, self.count * self.size)
        index: int64_t = 0
        name = self.names.first_piece
        while index < self.count:
            name = self.take_symbol(index, name)
            index = self.following(index)

    @cython.cfunc
    @cython.nogil
    def take_symbol(self, index: int64_t, name: int64_t) -> int64_t:
        symbol, at = self.record(index), self.start + index * self.size
        if self.values.take():
            self.file.put32(at + SYMBOL_VALUE, self.values.take_step())
        section = self.sections.take()
        if section >= 2:
            section = self.sections.take_step()
        self.file.put16(at + SYMBOL_SECTION_NUMBER, section)
        if defines_section(symbol):
            place = at + self.size + AUX_SECTION_NUMBER
            if u8(self.record(index + 1), AUX_SECTION_SELECTION) == IMAGE_COMDAT_SELECT_ASSOCIATIVE:
                self.file.put16(place, self.associations.take_step())
            else:
                self.toggle_own_number(place, section)
            if u32(symbol, 0) == 0:
                self.file.put32(at + SYMBOL_NAME_OFFSET, self.names.take_reference() + SYMBOL_NAME_OFFSET)
        elif u32(symbol, 0) == 0:
            offset = self.names.offsets.get(name - self.names.first_piece)
            self.file.put32(at + SYMBOL_NAME_OFFSET, offset + SYMBOL_NAME_OFFSET)
            self.chunks.name_symbol(index, name)
            name += 1
        else:
            self.chunks.name_symbol(index, self.parts.open_piece())
            self.parts.text.take_bytes(self.file, at, SHORT_NAME_SIZE)
        return name
