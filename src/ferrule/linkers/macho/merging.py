"""The loops of `-r`: copying objects' sections, relocations and symbols into one object.

Each input section moves whole, so what is relative within it stays right. A weak definition that lost keeps its
bytes under a private label, for a later `-dead_strip` to drop.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64
from ferrule.core.numbers import MAX_U16, narrow, sign_extend
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import part, rest, starts_with, u32
from ferrule.formats.macho.constants import (
    COMMON_ALIGN_SHIFT,
    N_ABS,
    N_ALT_ENTRY,
    N_ARM_THUMB_DEF,
    N_EXT,
    N_FUN,
    N_GSYM,
    N_NO_DEAD_STRIP,
    N_OSO,
    N_PEXT,
    N_SECT,
    N_SO,
    N_STSYM,
    N_TYPE,
    N_UNDF,
    N_WEAK_DEF,
    N_WEAK_REF,
    R_SCATTERED,
    REFERENCED_DYNAMICALLY,
)
from ferrule.formats.macho.eh_frame import CIE_POINTER, FDE_FUNCTION, FrameRecord
from ferrule.formats.macho.object import (
    DATA_IN_CODE_SIZE,
    R_EXTERN_SHIFT,
    R_FIELD_MASK,
    R_TYPE_SHIFT,
    RELOCATION_SIZE,
    MachObject,
    append_symbol,
    put_word,
    word,
)
from ferrule.formats.macho.unwind_info import append_pair
from ferrule.linkers.macho.arch.architecture import ADDEND, BIAS_SHIFT, BRANCH, GOT
from ferrule.linkers.macho.references import is_weak_reference
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import (
    ALT_ENTRY,
    CAN_BE_HIDDEN,
    COMMON,
    DEFINED,
    EXTERNAL,
    IS_CODE,
    IS_FDE,
    KEPT_FOR_DYLD,
    NAMED,
    NO_DEAD_STRIP,
    PRIVATE_EXTERN,
    REFERENCED,
    ROLE_COMPACT_UNWIND,
    ROLE_EH_FRAME,
    ROLE_PLAIN,
    THUMB,
    UNLISTED,
    WEAK_DEFINITION,
    Files,
    Sections,
    Symbols,
    Tables,
)
from ferrule.passes.patching import (
    FIELD_ARM_BRANCH,
    FIELD_ARM_HIGH,
    FIELD_ARM_LOW,
    FIELD_THUMB_BRANCH,
    FIELD_THUMB_HIGH,
    PATCHED,
    arm_branch_target,
    patch,
)

# The three runs of a symbol table.
LOCALS = 0
DEFINITIONS = 1
REFERENCES = 2
PRIVATE_LABEL = 1  # the offset of its name


@cython.final
@cython.cclass
class MergedSection:
    data: Buffer
    relocations: Buffer

    def __init__(self, arena: Arena) -> None:
        self.data, self.relocations = Buffer(arena), Buffer(arena)


@cython.final
@cython.cclass
class Merger:
    tables: Tables
    sections: Sections
    symbols: Symbols
    reader: MachObject
    cursor: Relocations
    record: FrameRecord
    moves: Column64  # by section: its new address less its old one
    rows: Column32  # by symbol: one more than its row in the output
    own_rows: Column32  # by entry: one more than the row of the label that a losing definition became
    table: Buffer
    names: Buffer
    data_in_code: Buffer
    count: int64_t
    file: int64_t
    keeps_private_externs: cython.bint
    lists_locals: cython.bint

    def __init__(self, tables: Tables, keeps_private_externs: cython.bint) -> None:
        self.tables, self.sections, self.symbols = tables, tables.sections, tables.symbols
        self.reader, self.cursor, self.record = MachObject(), Relocations(tables), FrameRecord(tables.word_size)
        self.moves = Column64(tables.arena, tables.sections.file.size)
        self.rows = Column32(tables.arena, tables.symbols.kind.size)
        self.own_rows = Column32(tables.arena, tables.files.entries.size)
        self.table, self.names, self.data_in_code = Buffer(tables.arena), Buffer(tables.arena), Buffer(tables.arena)
        self.names.extend(b"\0l_merged\0")
        self.keeps_private_externs = keeps_private_externs

    def open(self, file: int64_t, data: memoryview) -> None:
        self.file = file
        self.reader.read(self.tables.arena.hold(data))

    @cython.cfunc
    def add_row(self, name: int64_t, kind: int64_t, section: int64_t, description: int64_t, value: int64_t) -> int64_t:
        append_symbol(
            self.table, self.tables.word_size, name, kind, self.sections.ordinal.get(section), description, value
        )
        self.count += 1
        return self.count

    def add_labels(self) -> None:
        """Name what would otherwise become part of the subsection before it."""
        files: Files = self.tables.files
        for section in range(files.first_section.get(self.file), files.end_section.get(self.file)):
            if self.sections.ordinal.get(section) and self.sections.role.get(section) == ROLE_PLAIN:
                if self.sections.length.get(section) and not self.tables.atoms.has(
                    self.sections.first_atom.get(section), NAMED
                ):
                    self.add_row(
                        PRIVATE_LABEL, N_SECT, section, 0, self.sections.address.get(section) + self.moves.get(section)
                    )
        for index in range(self.reader.symbol_count):
            entry = files.first_entry.get(self.file) + index
            symbol = files.entries.get(entry)
            if (
                symbol
                and self.reader.symbol_type(index) & N_TYPE == N_SECT
                and self.symbols.file.get(symbol) != self.file
            ):
                section = files.first_section.get(self.file) + self.reader.symbol_section(index) - 1
                description = self.reader.symbol_description(index) & (N_ARM_THUMB_DEF | N_ALT_ENTRY)
                address = self.reader.symbol_value(index) + self.moves.get(section)
                self.own_rows.set(entry, self.add_row(PRIVATE_LABEL, N_SECT, section, description, address))

    def add_symbols(self, run: int64_t) -> None:
        for symbol in range(1, self.symbols.kind.size):
            kind, flags = self.symbols.kind.get(symbol), self.symbols.flags.get(symbol)
            is_hidden: cython.bint = (
                flags & (PRIVATE_EXTERN | CAN_BE_HIDDEN) == PRIVATE_EXTERN and not self.keeps_private_externs
            )
            if kind == DEFINED and run == (DEFINITIONS if flags & EXTERNAL and not is_hidden else LOCALS):
                self.add_definition(symbol, flags, run == DEFINITIONS)
            elif run == REFERENCES and (kind == COMMON or (kind != DEFINED and flags & REFERENCED)):
                name, is_common = self.names.append_c_string(self.symbols.name.get(symbol)), kind == COMMON
                align = self.symbols.length.get(symbol) << COMMON_ALIGN_SHIFT
                description = align if is_common else N_WEAK_REF * is_weak_reference(flags)
                bits = N_UNDF | N_EXT | (N_PEXT if flags & PRIVATE_EXTERN else 0)
                self.rows.set(
                    symbol, self.add_row(name, bits, 0, description, self.symbols.value.get(symbol) * is_common)
                )

    @cython.cfunc
    def add_definition(self, symbol: int64_t, flags: int64_t, is_external: cython.bint) -> None:
        atom = self.symbols.atom.get(symbol)
        section = self.tables.atoms.section.get(atom)
        if atom and not self.sections.ordinal.get(section):
            return
        bits = (N_SECT if atom else N_ABS) | (N_EXT if is_external else 0)
        bits |= N_PEXT if flags & (PRIVATE_EXTERN | CAN_BE_HIDDEN) == PRIVATE_EXTERN else 0
        description = (
            N_WEAK_DEF | (N_WEAK_REF if flags & CAN_BE_HIDDEN else 0) if is_external and flags & WEAK_DEFINITION else 0
        )
        description |= (N_NO_DEAD_STRIP if flags & NO_DEAD_STRIP else 0) | (N_ARM_THUMB_DEF if flags & THUMB else 0)
        description |= (N_ALT_ENTRY if flags & ALT_ENTRY else 0) | (
            REFERENCED_DYNAMICALLY if flags & KEPT_FOR_DYLD else 0
        )
        address = self.address_of(symbol)
        is_anonymous: cython.bint = not is_external and self.is_stripped(symbol)
        name = PRIVATE_LABEL if is_anonymous else self.names.append_c_string(self.symbols.name.get(symbol))
        self.rows.set(symbol, self.add_row(name, bits, section, description, address))

    @cython.cfunc
    def is_stripped(self, symbol: int64_t) -> cython.bint:
        """Such a symbol still marks a subsection, so it loses only its name."""
        name = self.symbols.name.get(symbol)
        if (
            starts_with(name, b"l")
            or starts_with(name, b"L")
            or self.symbols.flags.get(symbol) & (EXTERNAL | PRIVATE_EXTERN) == EXTERNAL
        ):
            return False
        return not self.lists_locals or (
            self.symbols.has(symbol, UNLISTED) and self.tables.role_of(self.symbols.atom.get(symbol)) < ROLE_EH_FRAME
        )

    def add_debug_map(self, origins: Column32, objects: list[tuple[bytes, bytes, int]], subtype: int64_t) -> None:
        """`symbol_table` describes these stabs."""
        order: Column32 = sorted_rows(origins)
        current: int64_t = 0
        for position in range(order.size):
            symbol = order.get(position)
            origin, atom = origins.get(symbol), self.symbols.atom.get(symbol)
            if not atom or not objects[origin][0] or self.symbols.has(symbol, UNLISTED) or self.is_stripped(symbol):
                continue
            if origin != current:
                if current:
                    self.add_plain_stab(N_SO, b"", 1, 0, 0)
                self.add_plain_stab(N_SO, objects[origin][0], 0, 0, 0)
                self.add_plain_stab(N_OSO, objects[origin][1], subtype, 1, objects[origin][2])
                current = origin
            self.add_stabs_of(symbol, atom)
        if current:
            self.add_plain_stab(N_SO, b"", 1, 0, 0)

    @cython.cfunc
    def add_plain_stab(
        self, kind: int64_t, name: bytes, section: int64_t, description: int64_t, value: int64_t
    ) -> None:
        offset: int64_t = self.names.extend(name + b"\0") if name else 0
        append_symbol(self.table, self.tables.word_size, offset, kind, section, description, value)
        self.count += 1

    @cython.cfunc
    def add_stabs_of(self, symbol: int64_t, atom: int64_t) -> None:
        is_code = self.tables.atoms.has(atom, IS_CODE)
        kind = N_FUN if is_code else N_GSYM if self.symbols.has(symbol, EXTERNAL) else N_STSYM
        name = self.names.append_c_string(self.symbols.name.get(symbol))
        self.add_row(name, kind, self.tables.atoms.section.get(atom), 0, self.address_of(symbol))
        if is_code:
            self.add_plain_stab(N_FUN, b"", 0, 0, self.symbols.length.get(symbol))

    @cython.cfunc
    def address_of(self, symbol: int64_t) -> int64_t:
        atom = self.symbols.atom.get(symbol)
        return self.cursor.object_address(atom) + self.move_of(atom) + self.symbols.value.get(symbol)

    def add_data_in_code(self) -> None:
        entries = self.reader.data_in_code
        for at in range(0, entries.size, DATA_IN_CODE_SIZE):
            move = self.move_of(self.cursor.listed_atom(self.file, u32(entries, at), entries, at))
            append_pair(self.data_in_code, u32(entries, at) + move, u32(entries, at + 4))

    @cython.cfunc
    def move_at(self, address: int64_t) -> int64_t:
        return self.move_of(self.cursor.atom_at(address))

    @cython.cfunc
    def move_of(self, atom: int64_t) -> int64_t:
        return self.moves.get(self.tables.atoms.section.get(atom)) if atom else 0

    def copy(self, section: int64_t, size: int64_t, merged: MergedSection, start: int64_t) -> None:
        """Copy a section to an offset of the merged one."""
        merged.data.put(start, part(self.sections.data.get(section), 0, size))
        for atom in range(self.sections.end_atom.get(section) - 1, self.sections.first_atom.get(section) - 1, -1):
            self.cursor.open(atom)
            first = self.cursor.index
            while self.cursor.advance():
                self.copy_relocation(first, merged, start)
                first = self.cursor.index
            if self.tables.atoms.has(atom, IS_FDE) and self.tables.atoms.first_relocation.get(atom) == self.cursor.end:
                self.move_frame_pointers(atom, merged.data, start + self.tables.atoms.start.get(atom))

    @cython.cfunc
    def copy_relocation(self, first: int64_t, merged: MergedSection, start: int64_t) -> None:
        """Copy the entries that the cursor has just read, and move the address that their field holds."""
        out: Buffer = merged.relocations
        other_half = self.move_field(merged.data, start + self.cursor.start + self.cursor.offset)
        for index in range(first, self.cursor.index):
            address, bits = (
                u32(self.cursor.entries, index * RELOCATION_SIZE),
                u32(self.cursor.entries, index * RELOCATION_SIZE + 4),
            )
            is_pair: cython.bint = self.tables.is_arm32 and index > first
            if address & R_SCATTERED:
                place = other_half if is_pair else narrow((address & R_FIELD_MASK) + start, R_FIELD_MASK)
                append_pair(out, address & ~R_FIELD_MASK | place, bits + self.move_at(bits))
            elif is_pair:
                append_pair(out, other_half, bits)
            else:
                append_pair(out, address + start, bits & ~R_FIELD_MASK | self.new_target(bits))

    @cython.cfunc
    def new_target(self, bits: int64_t) -> int64_t:
        number = bits & R_FIELD_MASK
        if self.tables.attributes.get(bits >> R_TYPE_SHIFT) & ADDEND:
            return number
        if not bits >> R_EXTERN_SHIFT & 1:
            return self.sections.ordinal.get(self.cursor.first_section + number - 1)
        entry = self.cursor.first_entry + number
        describes_own_code: cython.bint = self.sections.role.get(self.cursor.section) in (
            ROLE_EH_FRAME,
            ROLE_COMPACT_UNWIND,
        )
        row = self.own_rows.get(entry) if describes_own_code and not self.cursor.attributes & GOT else 0
        return narrow((row or self.rows.get(self.tables.files.entries.get(entry))) - 1, R_FIELD_MASK)

    @cython.cfunc
    def move_field(self, data: Buffer, at: int64_t) -> int64_t:
        """Return the half of an address that a MOVW or MOVT leaves to its PAIR."""
        cursor: Relocations = self.cursor
        if (
            cursor.symbol
            and cursor.field not in (FIELD_ARM_BRANCH, FIELD_THUMB_BRANCH)
            and cursor.field < FIELD_ARM_LOW
        ):
            return 0
        target = cursor.object_address(cursor.atom) + self.move_of(cursor.atom) + cursor.addend
        target -= cursor.object_address(cursor.minus_atom) + self.move_of(cursor.minus_atom)
        if cursor.symbol and cursor.attributes & BRANCH:
            target = arm_branch_target(u32(data.span(), at), cursor.field, cursor.own_address())
        place = cursor.own_address() + self.moves.get(cursor.section) + (cursor.attributes >> BIAS_SHIFT)
        if patch(data, at, cursor.field, cursor.size, target, place) != PATCHED:
            cursor.fail(b"is out of range in the merged object")
        if cursor.field < FIELD_ARM_LOW:
            return 0
        return (target if cursor.field in (FIELD_ARM_HIGH, FIELD_THUMB_HIGH) else target >> 16) & MAX_U16

    @cython.cfunc
    def move_frame_pointers(self, fde: int64_t, data: Buffer, start: int64_t) -> None:
        """On x86-64, an FDE's pointers have no relocations."""
        section, contents = self.tables.atoms.section.get(fde), self.tables.contents(fde)
        cie = self.tables.atoms.start.get(fde) + CIE_POINTER - u32(contents, CIE_POINTER)
        self.record.read(rest(self.sections.data.get(section), cie), contents)
        self.cursor.enter_section(section)
        for at, size in (
            (int(FDE_FUNCTION), self.record.pointer_size),
            (self.record.lsda_field, self.record.lsda_size),
        ):
            distance = 0 if size == 0 else word(contents, at, 8) if size == 8 else sign_extend(u32(contents, at), 32)
            if distance:
                move = self.move_at(self.cursor.object_address(fde) + at + distance) - self.moves.get(section)
                put_word(data, start + at, size, distance + move)
