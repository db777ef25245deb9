"""Joining `.debug_info`: one loop over the flat list of pieces, after which the references are filled in."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.span import Span, u16, u32
from ferrule.formats.dwarf.abbreviations import DW_OP_ADDRX, UNIT_LENGTH_SIZE
from ferrule.store.cursors import next_byte
from ferrule.store.parts import NOTHING, Parts
from ferrule.store.split.entries import IN_STREAM, INNER, ONLY_AN_INDEX, UNKNOWN_TARGET, Entries
from ferrule.store.split.places import put_field, put_leb128
from ferrule.store.split.shapes import (
    ACTION_MASK,
    ADDRESS,
    ADDRESS_INDEX,
    CODE_SIZE,
    COPY,
    COPY_VARIABLE,
    END_OF_CHILDREN,
    EXPRESSION,
    FILE,
    INNER_SIZE,
    IS_VARIABLE,
    LINE,
    LOCATION_INDEX,
    REFERENCE,
    SIBLING,
    SIZE_SHIFT,
    STRING,
    STRING_INDEX,
    Shapes,
)

SHAPE_SIZE = 2


@cython.final
@cython.cclass
class EntryJoiner:
    entries: Entries
    parts: Parts
    shapes: Shapes
    out: Buffer
    section_start: int64_t  # this and the next are offsets in `out`
    unit_start: int64_t
    references: Column32  # triples of a place, a piece and a position in it

    def __init__(self, entries: Entries, out: Buffer) -> None:
        self.entries = entries
        self.parts = entries.parts
        self.shapes = entries.shapes
        self.out = out
        self.references = Column32(self.parts.arena)

    @cython.cfunc
    @cython.nogil
    def join(self, start: int64_t, size: int64_t, abbreviations: Span) -> None:
        self.entries.start(self.parts.next_piece)
        self.section_start = at = start
        while at < start + size:
            self.unit_start = at
            at = self.entries.headers.take_sized(self.out, at)
            unit = self.out.part(self.unit_start, UNIT_LENGTH_SIZE + u32(self.out.span(), self.unit_start))
            self.shapes.read(abbreviations, unit)
            clear(self.references)
            while at < self.unit_start + unit.size:
                at = self.take_piece(at)
            if self.parts.next_piece < self.parts.texts.size and self.is_label_next():
                self.take_piece(at)
            self.fill_references()

    @cython.cfunc
    @cython.nogil
    def is_label_next(self) -> cython.bint:
        piece = self.parts.next_piece
        has_links: cython.bint = self.parts.link_starts.get(piece + 1) > self.parts.link_starts.get(piece)
        return has_links and self.parts.texts.get(piece).size == 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_piece(self, at: int64_t) -> int64_t:
        piece = self.parts.open_piece()
        self.parts.next_link += 1  # the parent
        is_label: cython.bint = not self.parts.text.has_more()
        self.entries.first_entries.append(self.entries.places.offsets.size - is_label)
        while self.parts.text.has_more():
            self.entries.places.offsets.append(at - self.section_start)
            shape = u16(self.parts.text.data, self.parts.text.at)
            self.parts.text.at += SHAPE_SIZE
            at = at + 1 if shape == END_OF_CHILDREN else self.take_entry(self.shapes.rows.get(shape) - 1, at, piece)
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_entry(self, row: int64_t, at: int64_t, piece: int64_t) -> int64_t:
        at = put_leb128(self.out, at, self.shapes.table.codes.get(row))
        for position in range(self.shapes.first_steps.get(row), self.shapes.first_steps.get(row + 1)):
            step = self.shapes.steps.get(position)
            action, size = step & ACTION_MASK, step >> SIZE_SHIFT
            if step & IS_VARIABLE:
                at = self.take_variable(action, at)
                continue
            if action == REFERENCE:
                self.take_reference(at, piece)
            elif action == COPY:
                self.take_copy(at, size)
            elif action == ADDRESS:
                self.entries.last_address += self.entries.addresses.take_signed()
                self.out.put32(at, self.entries.last_address)
                self.parts.text.take_bytes(self.out, at + 4, size - 4)
            else:
                put_field(self.out, at, size, self.take_value(action, at))
            at += size
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_copy(self, at: int64_t, size: int64_t) -> None:
        if size == 1:
            self.out.put8(at, next_byte(self.parts.text))
        else:
            self.parts.text.take_bytes(self.out, at, size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_value(self, action: int64_t, at: int64_t) -> int64_t:
        if action in (STRING, STRING_INDEX):
            string = self.parts.take_link()
            if string == NOTHING:
                return self.entries.escapes.take_step()
            if action == STRING:
                return self.entries.strings.offset_of(string)
            return self.entries.strings.indexes.get(string)
        if action == LINE:
            return self.parts.take_line()
        if action == FILE:
            return self.entries.files.take()
        if action == CODE_SIZE:
            size = self.parts.text.take()
            self.entries.last_address += size
            return size
        if action == INNER_SIZE:
            return self.entries.inner_sizes.take()
        if action == SIBLING:
            return self.entries.siblings.take_signed() + at - self.unit_start
        return self.entries.offsets.take_step()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_reference(self, at: int64_t, piece: int64_t) -> None:
        code = self.parts.text.take()
        if code == UNKNOWN_TARGET:
            self.out.put32(at, self.entries.escapes.take_step())
            return
        self.references.append(at)
        self.references.append(piece if code & 1 == INNER else self.parts.take_link())
        self.references.append((code - INNER) >> 1)

    @cython.cfunc
    @cython.nogil
    def take_variable(self, action: int64_t, at: int64_t) -> int64_t:
        if action in (EXPRESSION, COPY_VARIABLE):
            size = self.parts.text.take()
            if size == IN_STREAM:
                return self.take_address_expression(at)
            self.parts.text.take_bytes(self.out, at, size)
            return at + size
        if action == ADDRESS_INDEX:
            return put_leb128(self.out, at, self.entries.address_indexes.take_step())
        if action == LOCATION_INDEX:
            return put_leb128(self.out, at, self.entries.location_indexes.take_step())
        return put_leb128(self.out, at, self.entries.range_indexes.take_step())

    @cython.cfunc
    @cython.nogil
    def take_address_expression(self, at: int64_t) -> int64_t:
        size = self.entries.expressions.take()
        if size != ONLY_AN_INDEX:
            self.entries.expressions.take_bytes(self.out, at, size)
            return at + size
        end = put_leb128(self.out, at + 2, self.entries.expressions.take_step())
        self.out.put8(at, end - at - 1)
        self.out.put8(at + 1, DW_OP_ADDRX)
        return end

    @cython.cfunc
    @cython.nogil
    def fill_references(self) -> None:
        for row in range(0, self.references.size, 3):
            entry = self.entries.first_entries.get(self.references.get(row + 1)) + self.references.get(row + 2)
            offset = self.section_start + self.entries.places.offsets.get(entry)
            self.out.put32(self.references.get(row), offset - self.unit_start)
