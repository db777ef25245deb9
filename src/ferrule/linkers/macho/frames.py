"""Gathering what each object says about unwinding its functions, for those that won resolution.

A function has a compact unwind entry, an FDE or neither. An address has one row, and the real one wins over a label.
An entry that `plain_frames` has taken needs no row, and wins over all.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column8, Column32, clear
from ferrule.core.numbers import MAX_U32, sign_extend
from ferrule.core.span import damaged, u32
from ferrule.formats.macho.eh_frame import CIE_POINTER, FDE_FUNCTION, FrameRecord
from ferrule.formats.macho.object import word
from ferrule.formats.macho.unwind_info import UNWIND_MODE_MASK
from ferrule.linkers.macho.key_sorter import KeySorter
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import (
    HAS_INNER_SYMBOLS,
    IS_CODE,
    IS_FDE,
    LIVE,
    ROLE_COMPACT_UNWIND,
    ROLE_EH_FRAME,
    Atoms,
    Tables,
)

# Where a row came from.
FROM_COMPACT = 0
FROM_FDE = 1
FROM_LABEL = 2
INSIDE_FUNCTION = 3  # a label that the row before still covers

TO_CIE = 0  # in place of a pointer's size


@cython.final
@cython.cclass
class Frames:
    """An atom's rows are adjacent, and ascend by offset."""

    atom: Column32
    offset: Column32
    length: Column32
    origin: Column8
    encoding: Column32  # or the FDE's atom
    personality: Column32
    lsda: Column32
    lsda_offset: Column32

    def __init__(self, arena: Arena, expected: int64_t = 0) -> None:
        column: Column
        self.atom, self.offset, self.length = Column32(arena), Column32(arena), Column32(arena)
        self.origin, self.encoding, self.personality = Column8(arena), Column32(arena), Column32(arena)
        self.lsda, self.lsda_offset = Column32(arena), Column32(arena)
        for column in (
            self.atom,
            self.offset,
            self.length,
            self.encoding,
            self.personality,
            self.lsda,
            self.lsda_offset,
        ):
            column.reserve(expected)
        self.resize(1)

    @cython.cfunc
    @cython.nogil
    def resize(self, count: int64_t) -> None:
        self.atom.resize(count)
        self.offset.resize(count)
        self.length.resize(count)
        self.origin.resize(count)
        self.encoding.resize(count)
        self.personality.resize(count)
        self.lsda.resize(count)
        self.lsda_offset.resize(count)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, atom: int64_t, offset: int64_t, length: int64_t, origin: int64_t, encoding: int64_t) -> int64_t:
        self.atom.append(atom)
        self.offset.append(offset)
        self.length.append(length)
        self.origin.append(origin)
        self.encoding.append(encoding)
        self.personality.append(0)
        self.lsda.append(0)
        self.lsda_offset.append(0)
        return self.atom.size - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def belongs(self, row: int64_t, atom: int64_t) -> cython.bint:
        return row != 0 and self.atom.peek(row) == atom


@cython.final
@cython.cclass
class Pointers:
    """The fields of FDEs that refer to other atoms. An FDE's rows are adjacent, and the first is for its CIE."""

    atom: Column32
    offset: Column32
    size: Column8
    target: Column32
    target_offset: Column32

    def __init__(self, arena: Arena) -> None:
        self.atom, self.offset, self.size = Column32(arena, 1), Column32(arena, 1), Column8(arena, 1)
        self.target, self.target_offset = Column32(arena, 1), Column32(arena, 1)

    @cython.cfunc
    @cython.nogil
    def add(self, atom: int64_t, offset: int64_t, size: int64_t, target: int64_t, target_offset: int64_t) -> None:
        self.atom.append(atom)
        self.offset.append(offset)
        self.size.append(size)
        self.target.append(target)
        self.target_offset.append(target_offset)

    @cython.cfunc
    @cython.nogil
    def resize(self, count: int64_t) -> None:
        self.atom.resize(count)
        self.offset.resize(count)
        self.size.resize(count)
        self.target.resize(count)
        self.target_offset.resize(count)


@cython.final
@cython.cclass
class FrameReader:
    """A stage of a pipeline over batches of objects."""

    tables: Tables
    atoms: Atoms
    all_frames: Frames
    all_pointers: Pointers
    frames: Frames
    pointers: Pointers
    cursor: Relocations
    record: FrameRecord
    sorter: KeySorter
    files: Column32
    chosen: Column32  # rows of `frames`, one for each address, in order
    rows: Column32  # by compact unwind entry
    first_atom: int64_t
    end_atom: int64_t
    dwarf_mode: int64_t
    found_offset: int64_t
    recent_index: int64_t

    def __init__(self, tables: Tables, frames: Frames, pointers: Pointers, dwarf_mode: int64_t) -> None:
        self.tables, self.atoms, self.all_frames, self.all_pointers = tables, tables.atoms, frames, pointers
        self.frames, self.pointers = Frames(tables.arena), Pointers(tables.arena)
        self.cursor, self.record = Relocations(tables), FrameRecord(tables.word_size)
        self.sorter, self.rows = KeySorter(tables.arena), Column32(tables.arena)
        self.files, self.chosen = Column32(tables.arena), Column32(tables.arena)
        self.dwarf_mode = dwarf_mode

    def prepare(self, files: list[int]) -> None:
        clear(self.files)
        self.files.extend(files)
        with cython.nogil:
            self.frames.resize(1)
            self.pointers.resize(1)
            clear(self.chosen)
            for position in range(self.files.size):
                self.read_file(self.files.get(position))

    @cython.cfunc
    @cython.nogil
    def read_file(self, file: int64_t) -> None:
        self.first_atom, self.end_atom = self.tables.files.first_atom.get(file), self.tables.files.end_atom.get(file)
        first_row, self.recent_index = self.frames.atom.size, 0
        self.read_sections(file, ROLE_COMPACT_UNWIND)
        self.read_sections(file, ROLE_EH_FRAME)
        self.read_labels(file)
        self.sort(first_row)
        for position in range(self.sorter.pairs.size):
            row = first_row + self.sorter.index_at(position)
            if position == 0 or self.sorter.key_at(position) != self.sorter.key_at(position - 1):
                if self.frames.offset.get(row) or not self.atoms.unwinding.get(self.frames.atom.get(row)):
                    self.chosen.append(row)

    def commit(self, files: list[int]) -> None:
        with cython.nogil:
            for position in range(self.chosen.size):
                self.keep(self.chosen.get(position))
            for row in range(1, self.pointers.atom.size):
                self.keep_pointer(row)

    def finish(self, files: list[int]) -> None:
        pass

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_own_function(self, atom: int64_t) -> cython.bint:
        return self.first_atom <= atom < self.end_atom and self.atoms.has(atom, LIVE)

    @cython.cfunc
    @cython.nogil
    def read_sections(self, file: int64_t, role: int64_t) -> None:
        for section in range(self.tables.files.first_section.get(file), self.tables.files.end_section.get(file)):
            if self.tables.sections.role.get(section) == role:
                for atom in range(
                    self.tables.sections.first_atom.get(section), self.tables.sections.end_atom.get(section)
                ):
                    if role == ROLE_COMPACT_UNWIND:
                        self.read_compact(atom)
                    elif self.atoms.has(atom, IS_FDE):
                        self.read_fde(atom)
                    else:
                        self.record.read_cie(self.tables.contents(atom))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def raw_target(self) -> int64_t:
        """Return the cursor's target as the object meant it, before any other atom took its place."""
        return self.tables.symbols.atom.get(self.cursor.symbol) if self.cursor.symbol else self.cursor.atom

    @cython.cfunc
    @cython.nogil
    def read_compact(self, table: int64_t) -> None:
        data, word_size = self.tables.contents(table), self.tables.word_size
        entry_size = 3 * word_size + 8
        has_handlers: cython.bint = False
        if not self.atoms.end_relocation.get(table):
            return
        clear(self.rows)
        self.rows.resize(data.size // entry_size + 1)
        self.cursor.open(table)
        while self.cursor.advance():
            entry: int64_t = self.cursor.offset >> 5 if word_size == 8 else self.cursor.offset // entry_size
            if self.cursor.offset != entry * entry_size:
                has_handlers = True
            elif self.is_own_function(self.raw_target()):
                length, encoding = (
                    u32(data, self.cursor.offset + word_size),
                    u32(data, self.cursor.offset + word_size + 4),
                )
                if encoding & UNWIND_MODE_MASK != self.dwarf_mode:
                    row = self.frames.add(self.raw_target(), self.offset_in_target(), length, FROM_COMPACT, encoding)
                    self.rows.set(entry, row)
        self.cursor.open(table)
        while has_handlers and self.cursor.advance():
            row, at = self.rows.get(self.cursor.offset // entry_size), self.cursor.offset % entry_size
            if row and at == word_size + 8:
                self.frames.personality.set(row, self.cursor.symbol or self.symbol_at_target())
            elif row and at:
                self.frames.lsda.set(row, self.raw_target())
                self.frames.lsda_offset.set(row, self.offset_in_target())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def offset_in_target(self) -> int64_t:
        offset = self.cursor.target_offset()
        if not 0 <= offset <= MAX_U32:
            self.cursor.fail(b"points far outside its target")
        return offset

    @cython.cfunc
    @cython.nogil
    def symbol_at_target(self) -> int64_t:
        """The search starts where the last one ended, since an object's functions mostly share one routine."""
        for step in range(self.cursor.entry_count):
            index = (self.recent_index + step) % self.cursor.entry_count
            symbol = self.tables.files.entries.get(self.cursor.first_entry + index)
            is_in_atom: cython.bint = (
                self.atoms.final(self.tables.symbols.atom.get(symbol)) == self.cursor.target_atom()
            )
            if is_in_atom and self.tables.symbols.value.get(symbol) == self.cursor.addend:
                self.recent_index = index
                return symbol
        self.cursor.fail(b"names a personality routine that has no symbol")
        return 0

    @cython.cfunc
    @cython.nogil
    def read_fde(self, fde: int64_t) -> None:
        data = self.tables.contents(fde)
        cie = self.cie_of(fde)
        self.record.read(self.tables.contents(cie), data)
        function = self.pointee(fde, FDE_FUNCTION, self.record.pointer_size)
        if self.is_own_function(function):
            row = self.frames.add(function, self.found_offset, self.record.function_length, FROM_FDE, fde)
            self.pointers.add(fde, CIE_POINTER, TO_CIE, cie, 0)
            self.pointers.add(fde, FDE_FUNCTION, self.record.pointer_size, function, self.found_offset)
            lsda = self.pointee(fde, self.record.lsda_field, self.record.lsda_size) if self.record.lsda_size else 0
            if lsda:
                self.pointers.add(fde, self.record.lsda_field, self.record.lsda_size, lsda, self.found_offset)
                self.frames.lsda.set(row, lsda)
                self.frames.lsda_offset.set(row, self.found_offset)
        self.atoms.end_relocation.set(fde, 0)  # its pointers now say all that those did

    @cython.cfunc
    @cython.nogil
    def seek(self, atom: int64_t, offset: int64_t) -> cython.bint:
        """Move the cursor to the relocation of a field, if that has one."""
        self.cursor.enter_section(self.atoms.section.get(atom))
        self.cursor.open(atom)
        while self.cursor.advance():
            if self.cursor.offset == offset:
                return True
        self.cursor.offset = offset
        return False

    @cython.cfunc
    @cython.nogil
    def relocated_value(self) -> int64_t:
        """Return what the cursor's field would hold if the object were linked where it lies."""
        minus = self.tables.symbols.atom.get(self.cursor.minus_symbol)
        subtrahend = self.cursor.object_address(minus) + self.tables.symbols.value.get(self.cursor.minus_symbol)
        return self.cursor.object_address(self.raw_target()) + self.cursor.target_offset() - subtrahend

    @cython.cfunc
    @cython.nogil
    def cie_of(self, fde: int64_t) -> int64_t:
        data, section = self.tables.contents(fde), self.atoms.section.get(fde)
        distance = self.relocated_value() if self.seek(fde, CIE_POINTER) else u32(data, CIE_POINTER)
        start = self.atoms.start.get(fde) + CIE_POINTER - distance
        cie = self.atoms.containing(self.tables.sections.first_atom.get(section), fde, start)
        if self.atoms.start.get(cie) != start or self.atoms.has(cie, IS_FDE):
            damaged(data, CIE_POINTER, b"an FDE does not point to a CIE")
        return cie

    @cython.cfunc
    @cython.nogil
    def pointee(self, fde: int64_t, at: int64_t, size: int64_t) -> int64_t:
        """Return the atom that a field points into, and set `found_offset`."""
        data = self.tables.contents(fde)
        if self.seek(fde, at):
            if not self.first_atom <= self.raw_target() < self.end_atom:  # another object's definition won
                self.found_offset = self.tables.symbols.value.get(self.cursor.symbol)
                return self.raw_target()
            distance = self.relocated_value()
        else:
            distance = word(data, at, 8) if size == 8 else sign_extend(u32(data, at), 32)
            if distance == 0:
                return 0
        address = self.cursor.object_address(fde) + at + distance
        atom = self.cursor.atom_at(address)
        self.found_offset = address - self.cursor.object_address(atom)
        return atom

    @cython.cfunc
    @cython.nogil
    def read_labels(self, file: int64_t) -> None:
        has_labels: cython.bint = False
        for atom in range(self.first_atom, self.end_atom):
            has_labels |= self.atoms.flags.get(atom) & (IS_CODE | HAS_INNER_SYMBOLS) == IS_CODE | HAS_INNER_SYMBOLS
        if has_labels:
            for entry in range(self.tables.files.first_entry.get(file), self.tables.files.end_entry.get(file)):
                symbol = self.tables.files.entries.get(entry)
                atom, offset = self.tables.symbols.atom.get(symbol), self.tables.symbols.value.get(symbol)
                if offset and self.is_own_function(atom) and self.atoms.has(atom, IS_CODE):
                    self.frames.add(atom, offset, self.tables.symbols.length.get(symbol), FROM_LABEL, 0)

    @cython.cfunc
    @cython.nogil
    def sort(self, first_row: int64_t) -> None:
        """The key is an address in the object, plus the atom's number to set apart atoms that touch."""
        self.sorter.start()
        for row in range(first_row, self.frames.atom.size):
            atom = self.frames.atom.get(row)
            self.sorter.add(
                self.cursor.object_address(atom) + self.frames.offset.get(row) + atom - self.first_atom, row - first_row
            )
        self.sorter.sort()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def keep(self, own: int64_t) -> None:
        atom, offset, origin = self.frames.atom.get(own), self.frames.offset.get(own), self.frames.origin.get(own)
        length, last = self.frames.length.get(own), self.all_frames.atom.size - 1
        if self.all_frames.atom.get(last) != atom:
            self.atoms.frame.set(atom, last + 1)
        elif origin == FROM_LABEL and self.all_frames.origin.get(last) != FROM_LABEL:
            covered = self.all_frames.offset.get(last) + self.all_frames.length.get(last) - offset
            if covered > 0:
                origin, length = INSIDE_FUNCTION, covered
        row = self.all_frames.add(atom, offset, length, origin, self.frames.encoding.get(own))
        self.all_frames.personality.set(row, self.frames.personality.get(own))
        self.all_frames.lsda.set(row, self.frames.lsda.get(own))
        self.all_frames.lsda_offset.set(row, self.frames.lsda_offset.get(own))
        if origin == FROM_FDE:
            self.atoms.mark(self.frames.encoding.get(own), LIVE)

    @cython.cfunc
    @cython.nogil
    def keep_pointer(self, row: int64_t) -> None:
        fde, size, target = self.pointers.atom.get(row), self.pointers.size.get(row), self.pointers.target.get(row)
        if self.atoms.has(fde, LIVE):
            if size == TO_CIE:
                self.atoms.frame.set(fde, self.all_pointers.atom.size)
            self.all_pointers.add(
                fde, self.pointers.offset.get(row), size, target, self.pointers.target_offset.get(row)
            )
