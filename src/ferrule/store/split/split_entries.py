"""Splitting `.debug_info`. One walk over a unit decides on the pieces, and a second writes them."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.span import NOT_FOUND, Span, part, require, u8, u32
from ferrule.formats.dwarf.abbreviations import (
    DW_OP_ADDR,
    DW_OP_ADDRX,
    DW_TAG_INLINED_SUBROUTINE,
    UNIT_LENGTH_SIZE,
    leb128_size,
    unit_header_size,
    unsigned_leb128,
    variable_size,
)
from ferrule.store.parts import NOTHING, Parts
from ferrule.store.split.entries import IN_STREAM, INNER, ONLY_AN_INDEX, OUTER, UNKNOWN_TARGET, Entries
from ferrule.store.split.places import get_field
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
    IS_NAME,
    IS_VARIABLE,
    LINE,
    LOCATION_INDEX,
    OFFSET,
    REFERENCE,
    SIBLING,
    SIZE_SHIFT,
    STRING,
    STRING_INDEX,
    Shapes,
)

REFERENCE_SIZE = 4

ORDINARY = 0
LABEL = 1
THIS_POINTER = 3  # Clang repeats a pointer type for `this`. A spare link gives the copy a block of its own.
UNIT_LABEL = 2  # leaves the name out, or no two source files would share anything


@cython.final
@cython.cclass
class EntrySplitter:
    entries: Entries
    parts: Parts
    shapes: Shapes
    section: Span
    unit_start: int64_t
    first_piece: int64_t  # of the unit, from which the next two are counted
    parents: Column32
    roles: Column8
    stack: Column32  # for each open entry, 2 * its piece + whether it is a scope
    this_types: Column32  # offsets in the unit
    name: int64_t  # the piece of the last name that was seen

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.parts = entries.parts
        self.shapes = entries.shapes
        self.parents = Column32(self.parts.arena)
        self.roles = Column8(self.parts.arena)
        self.stack = Column32(self.parts.arena)
        self.this_types = Column32(self.parts.arena)

    @cython.cfunc
    @cython.nogil
    def split(self, section: Span, abbreviations: Span) -> None:
        self.entries.start(self.parts.texts.size)
        at: int64_t = 0
        while at < section.size:
            end = at + UNIT_LENGTH_SIZE + u32(section, at)
            require(section, at, end - at, b"a unit extends past the end of its section")
            self.section, self.unit_start = part(section, 0, end), at
            unit = part(section, at, end - at)
            self.shapes.read(abbreviations, unit)
            self.entries.headers.put(unit_header_size(unit))
            self.entries.headers.put_bytes(unit, 0, unit_header_size(unit))
            self.choose_pieces(at + unit_header_size(unit))
            self.mark_this_pointers()
            for row in range(self.roles.size):
                self.put_piece(row)
            at = end
        self.entries.files.put_noted()

    @cython.cfunc
    @cython.nogil
    def choose_pieces(self, at: int64_t) -> None:
        self.first_piece = self.parts.texts.size
        clear(self.parents)
        clear(self.roles)
        clear(self.stack)
        clear(self.this_types)
        self.stack.append(2 * NOTHING + 1)
        after_scope: cython.bint = False
        inlined_depth: int64_t = 0  # of the inlined call that the last piece started with, if it did
        while at < self.section.size:
            above = self.stack.get(self.stack.size - 1)
            row = self.shapes.table.row_at(self.section, at) if u8(self.section, at) else NOT_FOUND
            is_scope: cython.bint = row != NOT_FOUND and self.shapes.scopes.get(row) != 0
            if above & 1 or is_scope or after_scope:
                self.start_piece(above >> 1, ORDINARY)
                inlined_depth = 0
            elif row != NOT_FOUND and self.shapes.table.tags.get(row) == DW_TAG_INLINED_SUBROUTINE:
                self.start_piece(NOTHING, ORDINARY)
                inlined_depth = self.stack.size
            elif row != NOT_FOUND and self.stack.size <= inlined_depth:
                self.start_piece(NOTHING, ORDINARY)
                inlined_depth = 0
            if is_scope and (self.stack.size == 1 or self.has_name(row)):
                self.start_piece(above >> 1, UNIT_LABEL if self.stack.size == 1 else LABEL)
            piece = self.entries.first_entries.size - 1
            self.entries.places.add(at)
            self.entries.pieces.append(piece)
            after_scope = is_scope or (row == NOT_FOUND and above & 1 != 0)
            if row == NOT_FOUND:
                self.stack.size = max(self.stack.size - 1, 1)
                at += 1
            else:
                if self.shapes.table.has_children.get(row):
                    self.stack.append(2 * piece + is_scope)
                at = self.after_entry(row, at + leb128_size(self.section, at))
                if self.shapes.ends_in_this_type.get(row):
                    self.this_types.append(u32(self.section, at - REFERENCE_SIZE))
        require(self.section, 0, at, b"an entry extends past the end of its unit")

    @cython.cfunc
    @cython.nogil
    def mark_this_pointers(self) -> None:
        for row in range(self.this_types.size):
            entry = self.entries.places.exactly(self.unit_start + self.this_types.get(row))
            if entry != NOT_FOUND and self.roles.get(self.entries.pieces.get(entry) - self.first_piece) == ORDINARY:
                self.roles.set(self.entries.pieces.get(entry) - self.first_piece, THIS_POINTER)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def start_piece(self, parent: int64_t, role: int64_t) -> None:
        self.entries.first_entries.append(self.entries.pieces.size)
        self.parents.append(parent)
        self.roles.append(role)

    @cython.cfunc
    @cython.nogil
    def has_name(self, row: int64_t) -> cython.bint:
        for position in range(self.shapes.first_steps.get(row), self.shapes.first_steps.get(row + 1)):
            if self.shapes.steps.get(position) & IS_NAME:
                return True
        return False

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def after_entry(self, row: int64_t, at: int64_t) -> int64_t:
        if self.shapes.sizes.get(row):
            return at + self.shapes.sizes.get(row) - 1
        for position in range(self.shapes.first_steps.get(row), self.shapes.first_steps.get(row + 1)):
            step = self.shapes.steps.get(position)
            at += variable_size(step >> SIZE_SHIFT, self.section, at) if step & IS_VARIABLE else step >> SIZE_SHIFT
        return at

    @cython.cfunc
    @cython.nogil
    def put_piece(self, row: int64_t) -> None:
        self.parts.links.append(self.parents.get(row))
        if self.roles.get(row) == LABEL:
            self.parts.links.append(self.name)
        elif self.roles.get(row) != UNIT_LABEL:
            piece = self.first_piece + row
            first = self.entries.first_entries.get(piece)
            end = self.entries.first_entries.get(piece + 1) if row + 1 < self.roles.size else self.entries.pieces.size
            for entry in range(first, max(end, first + 1)):
                self.put_entry(self.entries.places.offsets.get(entry), piece)
        if self.roles.get(row) == THIS_POINTER:
            self.parts.links.append(NOTHING)
        self.parts.end_piece()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_entry(self, at: int64_t, piece: int64_t) -> None:
        if u8(self.section, at) == 0:
            self.parts.text.written.append16(END_OF_CHILDREN)
            return
        row = self.shapes.table.row_at(self.section, at)
        self.parts.text.written.append16(self.shapes.shapes.get(row))
        at += leb128_size(self.section, at)
        for position in range(self.shapes.first_steps.get(row), self.shapes.first_steps.get(row + 1)):
            step = self.shapes.steps.get(position)
            if step & IS_VARIABLE:
                at += self.put_variable(step & ACTION_MASK, at, variable_size(step >> SIZE_SHIFT, self.section, at))
            else:
                self.put_fixed(step, at, piece)
                at += step >> SIZE_SHIFT

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_fixed(self, step: int64_t, at: int64_t, piece: int64_t) -> None:
        action, size = step & ACTION_MASK, step >> SIZE_SHIFT
        if action == COPY:
            self.parts.text.put_bytes(self.section, at, size)
            return
        value = get_field(self.section, at, min(size, 4))
        if action == REFERENCE:
            self.put_reference(value, piece)
        elif action in (STRING, STRING_INDEX):
            self.put_string(step, value)
        elif action == LINE:
            self.parts.lines.append(value)
        elif action == FILE:
            self.entries.files.note(value)
        elif action == ADDRESS:
            self.entries.addresses.put_signed(value - self.entries.last_address)
            self.entries.last_address = value
            self.parts.text.put_bytes(self.section, at + 4, size - 4)
        elif action == CODE_SIZE:
            self.parts.text.put(value)
            self.entries.last_address += value
        elif action == INNER_SIZE:
            self.entries.inner_sizes.put(value)
        elif action == SIBLING:
            self.entries.siblings.put_signed(self.unit_start + value - at)
        elif action == OFFSET:
            self.entries.offsets.put_step(value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_string(self, step: int64_t, value: int64_t) -> None:
        is_offset: cython.bint = step & ACTION_MASK == STRING
        string = self.entries.strings.piece_at(value) if is_offset else self.entries.strings.piece_for_index(value)
        self.parts.links.append(string)
        if string == NOTHING:
            self.entries.escapes.put_step(value)
        if step & IS_NAME:
            self.name = string

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_reference(self, offset: int64_t, piece: int64_t) -> None:
        entry = self.entries.places.exactly(self.unit_start + offset)
        if entry == NOT_FOUND:
            self.parts.text.put(UNKNOWN_TARGET)
            self.entries.escapes.put_step(offset)
            return
        target = self.entries.pieces.get(entry)
        position = entry - self.entries.first_entries.get(target)
        self.parts.text.put(2 * position + (INNER if target == piece else OUTER))
        if target != piece:
            self.parts.links.append(target)

    @cython.cfunc
    @cython.nogil
    def put_variable(self, action: int64_t, at: int64_t, size: int64_t) -> int64_t:
        value = part(self.section, at, size)
        if action == EXPRESSION and size > 1 and u8(value, 1) in (DW_OP_ADDR, DW_OP_ADDRX):
            self.parts.text.put(IN_STREAM)
            self.put_address_expression(value)
        elif action in (EXPRESSION, COPY_VARIABLE):
            self.parts.text.put_sized(value)
        elif action == ADDRESS_INDEX:
            self.entries.address_indexes.put_step(unsigned_leb128(value, 0))
        elif action == LOCATION_INDEX:
            self.entries.location_indexes.put_step(unsigned_leb128(value, 0))
        else:
            self.entries.range_indexes.put_step(unsigned_leb128(value, 0))
        return size

    @cython.cfunc
    @cython.nogil
    def put_address_expression(self, value: Span) -> None:
        if u8(value, 1) == DW_OP_ADDRX and value.size > 2 and 2 + leb128_size(value, 2) == value.size:
            self.entries.expressions.put(ONLY_AN_INDEX)
            self.entries.expressions.put_step(unsigned_leb128(value, 2))
        else:
            self.entries.expressions.put_sized(value)
