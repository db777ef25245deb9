"""The tables that list functions in address order: `__unwind_info`, the function starts, and data in code."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.core.numbers import MAX_U32
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import damaged, u32
from ferrule.formats.macho.leb128 import append_uleb
from ferrule.formats.macho.object import DATA_IN_CODE_SIZE
from ferrule.formats.macho.unwind_info import (
    MOST_PERSONALITIES,
    UNWIND_DWARF_SECTION_OFFSET,
    UNWIND_MODE_MASK,
    UNWIND_PERSONALITY_SHIFT,
    UnwindTable,
    append_pair,
)
from ferrule.linkers.macho.arch.architecture import Architecture
from ferrule.linkers.macho.frames import FROM_FDE, FROM_LABEL, INSIDE_FUNCTION, Frames
from ferrule.linkers.macho.references import Indirections
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import IS_CODE, LIVE, NAMED, PLAIN_ENCODING_MASK, Tables


@cython.final
@cython.cclass
class Unwinder:
    """Its rows are chosen once. They are encoded again if the table's own size moves what they refer to."""

    indirections: Indirections
    tables: Tables
    frames: Frames
    table: UnwindTable
    atoms: Column32
    rows: Column32  # of `frames`, or 0 for a function that has a plain entry or none
    encodings: Column32
    personalities: Column32
    last_atom: int64_t
    last_end: int64_t
    has_information: cython.bint
    dwarf_mode: int64_t
    stack_indirect_mode: int64_t

    def __init__(self, indirections: Indirections, frames: Frames, architecture: Architecture) -> None:
        self.indirections, self.tables, self.frames = indirections, indirections.tables, frames
        arena = self.tables.arena
        self.table = UnwindTable(arena)
        self.atoms, self.rows, self.encodings = Column32(arena), Column32(arena), Column32(arena)
        self.personalities = Column32(arena)
        self.dwarf_mode, self.stack_indirect_mode = architecture.dwarf_mode, architecture.stack_indirect_mode

    def add_functions(self, atoms: Column32) -> None:
        with cython.nogil:
            for position in range(atoms.size):
                self.add_atom(atoms.get(position))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_atom(self, atom: int64_t) -> None:
        row, length = self.tables.atoms.frame.get(atom), self.tables.atoms.length.get(atom)
        if length and (row == 0 or self.frames.offset.get(row)) and self.tables.atoms.has(atom, IS_CODE):
            encoding = self.tables.atoms.unwinding.get(atom) & PLAIN_ENCODING_MASK
            self.has_information |= encoding != 0
            self.add(atom, 0, encoding, self.tables.atoms.unwound_length(atom))
        while self.frames.belongs(row, atom):
            offset = self.frames.offset.get(row)
            if self.frames.origin.get(row) != INSIDE_FUNCTION and offset < length:
                self.has_information |= self.frames.origin.get(row) != FROM_LABEL
                self.add(atom, row, self.frames.encoding.get(row), offset + self.frames.length.get(row))
            row += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, atom: int64_t, row: int64_t, encoding: int64_t, end: int64_t) -> None:
        origin = self.frames.origin.get(row)
        self.last_atom, self.last_end = atom, end
        if origin == FROM_FDE:
            encoding = self.dwarf_mode
        elif self.frames.personality.get(row):
            encoding |= self.personality_number(self.frames.personality.get(row)) << UNWIND_PERSONALITY_SHIFT
        last = self.rows.size - 1
        if last >= 0 and encoding == self.encodings.get(last) and origin != FROM_FDE:
            has_lsda: cython.bint = self.frames.lsda.get(row) != 0 or self.frames.lsda.get(self.rows.get(last)) != 0
            if not has_lsda and encoding & UNWIND_MODE_MASK != self.stack_indirect_mode:
                return
        self.atoms.append(atom)
        self.rows.append(row)
        self.encodings.append(encoding)

    @cython.cfunc
    @cython.nogil
    def personality_number(self, symbol: int64_t) -> int64_t:
        for position in range(self.personalities.size):
            if self.personalities.get(position) == symbol:
                return position + 1
        self.personalities.append(symbol)
        if self.personalities.size > MOST_PERSONALITIES:
            with cython.gil:
                self.refuse_personalities()
        return self.personalities.size

    def refuse_personalities(self) -> None:
        names = ", ".join([printable(self.tables.symbols.name[each]) for each in self.personalities.to_list()])
        raise FerruleError(f"compact unwind holds at most {MOST_PERSONALITIES} personality routines: {names}")

    def encode(self, base: int64_t, eh_frame: int64_t) -> Buffer:
        with cython.nogil:
            self.table.start()
            for position in range(self.rows.size):
                self.add_to_table(position, base, eh_frame)
            for position in range(self.personalities.size):
                self.table.personalities.append(self.indirections.slot_address(self.personalities.get(position)) - base)
            self.table.end = self.offset_of(self.last_atom, self.last_end, base)
        return self.table.encode()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_to_table(self, position: int64_t, base: int64_t, eh_frame: int64_t) -> None:
        row, encoding = self.rows.get(position), self.encodings.get(position)
        if self.frames.origin.get(row) == FROM_FDE:
            offset = self.tables.atoms.address.get(self.frames.encoding.get(row)) - eh_frame
            encoding |= offset if offset <= UNWIND_DWARF_SECTION_OFFSET else 0  # it is only a hint
        lsda = self.tables.atoms.final(self.frames.lsda.get(row))
        if lsda:
            lsda = self.offset_of(lsda, self.frames.lsda_offset.get(row), base)
        self.table.add(self.offset_of(self.atoms.get(position), self.frames.offset.get(row), base), encoding, lsda)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def offset_of(self, atom: int64_t, offset: int64_t, base: int64_t) -> int64_t:
        place = self.tables.atoms.address.get(atom) + offset - base
        if place > MAX_U32:
            damaged(self.tables.contents(atom), 0, b"a function or its LSDA ends past the 4 GiB that can be unwound")
        return place


def function_starts(tables: Tables, frames: Frames, sections: list[Column32], base: int64_t) -> Buffer:
    """The distance from each function to the next, in LEB128."""
    atoms: Column32
    out: Buffer = Buffer(tables.arena)
    previous = base
    for atoms in sections:
        with cython.nogil:
            out.reserve(out.size + 3 * atoms.size)
            for position in range(atoms.size):
                previous = append_starts(tables, frames, atoms.get(position), previous, out)
    out.append8(0)
    return out


@cython.cfunc
@cython.inline
@cython.nogil
def append_starts(tables: Tables, frames: Frames, atom: int64_t, previous: int64_t, out: Buffer) -> int64_t:
    address, row = tables.atoms.address.get(atom), tables.atoms.frame.get(atom)
    if not tables.atoms.has(atom, IS_CODE):
        return previous
    if (tables.atoms.has(atom, NAMED) or tables.atoms.unwinding.get(atom)) and address > previous:
        append_uleb(out, address - previous)
        previous = address
    while frames.belongs(row, atom):
        if address + frames.offset.get(row) > previous:
            append_uleb(out, address + frames.offset.get(row) - previous)
            previous = address + frames.offset.get(row)
        row += 1
    return previous


def data_in_code(tables: Tables, base: int64_t) -> Buffer:
    """An entry is an address, a length and a kind."""
    cursor: Relocations = Relocations(tables)
    places: Column32 = Column32(tables.arena)
    details: Column32 = Column32(tables.arena)
    for file in range(1, tables.files.data_in_code.size):
        entries = tables.files.data_in_code.get(file)
        for at in range(0, entries.size, DATA_IN_CODE_SIZE):
            atom = cursor.listed_atom(file, u32(entries, at), entries, at)
            if tables.atoms.has(atom, LIVE) and tables.atoms.has(atom, IS_CODE):
                places.append(tables.atoms.address.get(atom) + u32(entries, at) - cursor.object_address(atom) - base)
                details.append(u32(entries, at + 4))
    out: Buffer = Buffer(tables.arena)
    order: Column32 = sorted_rows(places)
    for position in range(order.size):
        append_pair(out, places.get(order.get(position)), details.get(order.get(position)))
    return out
