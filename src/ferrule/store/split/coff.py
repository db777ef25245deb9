"""Splitting and joining COFF objects: the symbols, then the sections in the order of the file, then their headers.

A header's sizes follow from the pieces, and its offsets from where the section before it ended.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.numbers import MAX_U8, MAX_U16, narrow
from ferrule.core.span import NOT_FOUND, Span, before, find, part, rest, starts_with, u8, u16, u32, u64
from ferrule.formats.coff.object import (
    RELOCATION_SIZE,
    SECTION_HEADER_SIZE,
    SECTION_NUMBER_OF_RELOCATIONS,
    SECTION_POINTER_TO_RAW_DATA,
    SECTION_POINTER_TO_RELOCATIONS,
    SECTION_SIZE_OF_RAW_DATA,
    STRING_TABLE_SIZE_FIELD,
    SYMBOL_SIZE,
    CoffObject,
    section_size,
)
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.chunks import ChunkCoder
from ferrule.store.split.coff_symbols import SymbolCoder
from ferrule.store.split.names import NO_NAME
from ferrule.store.split.ordering import Order
from ferrule.store.split.places import Leftovers

# Where a section's bytes go.
IN_PIECES = 0
IN_STREAM = 1  # so few, that a reference to a block would cost more
DIRECTIVES = 2
LARGEST_IN_STREAM = 24
TYPES_PLACE = 1  # in place of their offset, which puts them before every other section
LONG_NAME = 0x2F  # a lone `/`, in place of one with an offset
LOWER_DIGITS = (1 << 48) - 1


@cython.final
@cython.cclass
class CoffCoder:
    """Both directions work in `file`. Splitting changes it, so it gets a copy."""

    parts: Parts
    file: Buffer
    chunks: ChunkCoder
    symbols: SymbolCoder
    leftovers: Leftovers
    headers_start: int64_t
    section_count: int64_t
    end: int64_t  # of the last section's bytes or relocations
    offsets: Column32
    order: Order
    known_names: DigestTable
    name_numbers: Column32
    plan: Stream
    header_rows: Stream
    small_sections: Stream
    directives: Stream

    def __init__(self, parts: Parts, file: Buffer) -> None:
        self.parts = parts
        self.file = file
        self.chunks = ChunkCoder(parts, file)
        self.symbols = SymbolCoder(self.chunks)
        self.leftovers = Leftovers(parts)
        self.offsets = Column32(parts.arena)
        self.order = Order(parts.arena)
        self.known_names = DigestTable(parts.arena)
        self.name_numbers = Column32(parts.arena)
        self.plan = parts.stream("plan")
        self.header_rows = parts.stream("section rows")
        self.small_sections = parts.stream("small sections")
        self.directives = parts.stream("directives")

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def header_at(self, row: int64_t) -> int64_t:
        return self.headers_start + row * SECTION_HEADER_SIZE

    @cython.cfunc
    @cython.nogil
    def offset_of(self, span: Span) -> int64_t:
        return cython.cast(int64_t, span.data) - cython.cast(int64_t, self.file.data)

    def split(self, with_debug_info: cython.bint) -> None:
        coff: CoffObject = CoffObject(Arena(), self.file.view())
        strings = rest(coff.strings, STRING_TABLE_SIZE_FIELD)
        self.leftovers.forget()
        self.headers_start, self.section_count = self.offset_of(coff.section_headers), coff.section_count
        self.symbols.start = self.offset_of(coff.symbols)
        self.symbols.count, self.symbols.size = coff.symbol_count, coff.symbol_size
        for value in (self.headers_start, coff.section_count, self.symbols.start, coff.symbol_count, coff.symbol_size):
            self.plan.put(value)
        self.plan.put(strings.size)
        self.order.start(self.data_offsets(coff, with_debug_info))
        order: Column32 = self.order.rows
        with cython.nogil:
            self.chunks.start(coff.symbol_count)
            self.symbols.toggle_definitions(coff.section_headers)
            self.symbols.split(strings)
            self.chunks.first_type = self.parts.texts.size + 1
            self.end = 0
            for position in range(order.size):
                if self.offsets.get(order.get(position)):
                    self.put_section(coff, order.get(position), with_debug_info)
            self.put_headers(coff)
            self.leftovers.claim(coff.data, self.symbols.start, coff.symbols.size)
            self.leftovers.claim(coff.data, self.offset_of(strings), strings.size)
        self.leftovers.split(coff.data)

    @cython.cfunc
    def data_offsets(self, coff: CoffObject, types_first: cython.bint) -> Column32:
        """Return where each section starts, or 0 if it has no bytes. The types go first, as others link to them."""
        clear(self.offsets)
        for number in range(1, coff.section_count + 1):
            header = coff.section_header(number)
            is_first: cython.bint = types_first and starts_with(header, b".debug$T") and coff.data_offset(header) > 0
            self.offsets.append(TYPES_PLACE if is_first else coff.data_offset(header))
            types_first = types_first and not is_first
        return self.offsets

    @cython.cfunc
    @cython.nogil
    def put_section(self, coff: CoffObject, row: int64_t, with_debug_info: cython.bint) -> None:
        header = coff.section_header(row + 1)
        start, size, relocations_start = coff.data_offset(header), section_size(header), coff.relocation_offset(header)
        section = part(coff.data, start, size)
        relocations = part(coff.data, relocations_start, coff.relocation_count(header) * RELOCATION_SIZE)
        self.plan.put_step(row + 1)
        self.plan.put_signed(start - self.end)
        any_named = self.chunks.remove_addends(start, size, relocations)
        self.chunks.fields.forget()
        if starts_with(header, b".drectve") and relocations.size == 0:
            self.plan.put(DIRECTIVES)
            self.put_directives(section)
        elif size <= LARGEST_IN_STREAM and not any_named and self.offsets.get(row) != TYPES_PLACE:
            self.plan.put(IN_STREAM)
            self.chunks.split(section, relocations, self.small_sections)
        else:
            self.plan.put(IN_PIECES)
            if self.offsets.get(row) == TYPES_PLACE:
                self.chunks.fields.find_in_types(section)
            elif with_debug_info and starts_with(header, b".debug$S"):
                self.chunks.fields.find_in_symbols(section)
            else:
                self.chunks.fields.find_by_content(section)
            self.chunks.split(section, relocations, self.parts.text)
        self.leftovers.claim(coff.data, start, size)
        if relocations.size:
            self.plan.put_signed(relocations_start - start - size)
            self.leftovers.claim(coff.data, relocations_start, relocations.size)
        self.toggle_header(row, start, size, relocations_start, relocations.size)

    @cython.cfunc
    @cython.nogil
    def toggle_header(
        self, row: int64_t, start: int64_t, size: int64_t, relocations: int64_t, relocations_size: int64_t
    ) -> None:
        """Blank the fields that are as expected. Doing it again brings them back."""
        at, data = self.header_at(row), self.file.span()
        self.file.put32(at + SECTION_SIZE_OF_RAW_DATA, u32(data, at + SECTION_SIZE_OF_RAW_DATA) ^ size)
        self.file.put32(at + SECTION_POINTER_TO_RAW_DATA, u32(data, at + SECTION_POINTER_TO_RAW_DATA) ^ start)
        self.end = start + size
        if relocations_size:
            pointer = u32(data, at + SECTION_POINTER_TO_RELOCATIONS) ^ relocations
            count = u16(data, at + SECTION_NUMBER_OF_RELOCATIONS) ^ (relocations_size // RELOCATION_SIZE & MAX_U16)
            self.file.put32(at + SECTION_POINTER_TO_RELOCATIONS, pointer)
            self.file.put16(at + SECTION_NUMBER_OF_RELOCATIONS, count)
            if relocations == self.end:
                self.end += relocations_size

    @cython.cfunc
    @cython.nogil
    def put_headers(self, coff: CoffObject) -> None:
        self.plan.put_step(0)
        for row in range(coff.section_count):
            header = coff.section_header(row + 1)
            if u8(header, 0) == ord("/") and u8(header, 1) != ord("/"):
                self.symbols.names.put_reference(coff.section_name_offset(header) - STRING_TABLE_SIZE_FIELD)
                self.file.put64(self.header_at(row), LONG_NAME)
        self.header_rows.put_bytes(coff.section_headers, 0, coff.section_headers.size)
        self.leftovers.claim(coff.data, self.headers_start, coff.section_headers.size)

    @cython.cfunc
    @cython.nogil
    def put_directives(self, text: Span) -> None:
        """Most of the text is symbols' names, each after a colon."""
        self.known_names.reset(self.symbols.names.offsets.size)
        clear(self.name_numbers)
        for number in range(1, self.symbols.names.offsets.size + 1):
            if self.known_names.add(digest_of(self.symbols.names.text(number))) == self.name_numbers.size:
                self.name_numbers.append(number)
        self.directives.put(text.size)
        while text.size:
            size = text.size if find(text, ord(":")) == NOT_FOUND else find(text, ord(":")) + 1
            known = self.known_names.find(digest_of(before(rest(text, size), ord(" "))))
            name = NO_NAME if known == NOT_FOUND else self.name_numbers.get(known)
            self.directives.put_sized(part(text, 0, size))
            self.directives.put_step(name)
            text = rest(text, size + self.symbols.names.text(name).size)

    def join(self) -> None:
        self.headers_start = self.plan.take()
        self.section_count = narrow(self.plan.take(), self.file.size // SECTION_HEADER_SIZE)
        self.symbols.start = self.plan.take()
        self.symbols.count = narrow(self.plan.take(), self.file.size // SYMBOL_SIZE)
        self.symbols.size = narrow(self.plan.take(), MAX_U8)
        strings = self.symbols.start + self.symbols.count * self.symbols.size + STRING_TABLE_SIZE_FIELD
        with cython.nogil:
            self.leftovers.join(self.file)
            self.chunks.start(self.symbols.count)
            self.symbols.join(strings, self.plan.take())
            self.take_headers()
            self.chunks.first_type = self.parts.next_piece + 1
            self.end = 0
            while self.plan.take_step():
                self.take_section(self.plan.last - 1)
            self.symbols.toggle_definitions(
                self.file.part(self.headers_start, self.section_count * SECTION_HEADER_SIZE)
            )

    @cython.cfunc
    @cython.nogil
    def take_headers(self) -> None:
        self.header_rows.take_bytes(self.file, self.headers_start, self.section_count * SECTION_HEADER_SIZE)
        for row in range(self.section_count):
            if u64(self.file.span(), self.header_at(row)) == LONG_NAME:
                offset = self.symbols.names.take_reference() + STRING_TABLE_SIZE_FIELD
                digits: int64_t = 0
                while offset:
                    digits = (digits & LOWER_DIGITS) << 8 | ord("0") + offset % 10
                    offset //= 10
                self.file.put64(self.header_at(row), cython.cast(uint64_t, digits) << 8 | LONG_NAME)

    @cython.cfunc
    @cython.nogil
    def take_section(self, row: int64_t) -> None:
        start = self.end + self.plan.take_signed()
        where = self.plan.take()
        if where == DIRECTIVES:
            self.toggle_header(row, start, self.take_directives(start), 0, 0)
            return
        if where == IN_STREAM:
            size = self.chunks.join(start, self.small_sections)
        else:
            size = self.chunks.join(start, self.parts.text)
        relocations = start + size + self.plan.take_signed() if self.chunks.relocations.size else 0
        self.file.put(relocations, self.chunks.relocations.span())
        self.toggle_header(row, start, size, relocations, self.chunks.relocations.size)

    @cython.cfunc
    @cython.nogil
    def take_directives(self, start: int64_t) -> int64_t:
        size = self.directives.take()
        at = start
        while at < start + size:
            at = self.directives.take_sized(self.file, at)
            name = self.symbols.names.text(self.directives.take_step())
            self.file.put(at, name)
            at += name.size
        return size
