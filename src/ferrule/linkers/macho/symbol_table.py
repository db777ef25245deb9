"""The symbol table and its strings, and the debug map in it.

The table lists the debug map, then local symbols, exported ones and imports. The debug map is stabs that say where each
object's functions and variables went, so that a debugger can use the DWARF that stays in the objects:

    SO source, OSO object, then FUN address and FUN size, or STSYM or GSYM, for each symbol, and an empty SO

Everything is numbered first, so that threads can then write any range of rows or names.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.numbers import MAX_U8
from ferrule.core.span import NOT_FOUND, preload
from ferrule.formats.macho.constants import (
    INDIRECT_SYMBOL_LOCAL,
    N_ABS,
    N_ARM_THUMB_DEF,
    N_EXT,
    N_FUN,
    N_GSYM,
    N_PEXT,
    N_SECT,
    N_SO,
    N_STSYM,
    N_UNDF,
    N_WEAK_DEF,
    N_WEAK_REF,
    REFERENCED_DYNAMICALLY,
)
from ferrule.formats.macho.object import NLIST_VALUE, append_symbol
from ferrule.linkers.macho.references import is_needed_import, is_weak_reference
from ferrule.linkers.macho.tables import (
    BOUND,
    EXTERNAL,
    FOLDED,
    IMPORTED,
    IS_CODE,
    KEPT_FOR_DYLD,
    PRIVATE_EXTERN,
    THUMB,
    UNLISTED,
    WEAK_DEFINITION,
    Symbols,
    Tables,
)

# A stab is one of these, below its symbol or, for ROW_FIXED, the number of a ready-made entry.
ROW_STAB = 1
ROW_SIZE = 2
ROW_FIXED = 3
ROW_BITS = 2

EMPTY_NAME = 1
FIRST_STRINGS = b" \0"
NAMES_AHEAD = 16


@cython.final
@cython.cclass
class SymbolTable:
    tables: Tables
    symbols: Symbols
    ordinals: Column64
    listed: Column32  # symbols, in the table's order
    name_offsets: Column32  # by symbol
    stabs: Column32
    origins: Column32  # by symbol: the object that has its DWARF
    fixed: Buffer
    fixed_names: Buffer
    local_count: int64_t
    export_count: int64_t
    strings_size: int64_t
    lists_locals: cython.bint
    keeps_folded_stabs: cython.bint
    thunk_bodies: Column32  # by atom. A thunk's stabs describe the body, since that is what its DWARF fits.

    def __init__(
        self, tables: Tables, ordinals: Column64, lists_locals: cython.bint, keeps_folded_stabs: cython.bint
    ) -> None:
        self.tables, self.symbols, self.ordinals = tables, tables.symbols, ordinals
        self.listed, self.stabs, self.name_offsets = (
            Column32(tables.arena),
            Column32(tables.arena),
            Column32(tables.arena),
        )
        self.fixed, self.fixed_names = Buffer(tables.arena), Buffer(tables.arena)
        self.fixed_names.extend(FIRST_STRINGS)
        self.thunk_bodies = Column32(tables.arena)
        self.lists_locals, self.keeps_folded_stabs = lists_locals, keeps_folded_stabs

    def __len__(self) -> int:
        return self.stabs.size + self.listed.size

    def choose_symbols(self, files: Column32, own_locals: Column32) -> None:
        with cython.nogil:
            self.listed.reserve(self.symbols.kind.size)
            if self.lists_locals:
                for position in range(files.size):
                    self.list_locals(files.get(position))
                for position in range(own_locals.size):
                    self.listed.append(own_locals.get(position))
                self.list_externals(EXTERNAL | PRIVATE_EXTERN)
            self.local_count = self.listed.size
            self.list_externals(EXTERNAL)
            self.export_count = self.listed.size - self.local_count
            for symbol in range(self.symbols.kind.size):
                if self.symbols.kind.get(symbol) == IMPORTED and is_needed_import(self.symbols.flags.get(symbol)):
                    self.listed.append(symbol)

    @cython.cfunc
    @cython.nogil
    def list_locals(self, file: int64_t) -> None:
        first = self.tables.files.first_symbol.get(file)
        for entry in range(self.tables.files.first_entry.get(file), self.tables.files.end_entry.get(file)):
            symbol = self.tables.files.entries.get(entry)
            if symbol >= first and not self.symbols.has(symbol, EXTERNAL | UNLISTED) and self.tables.is_live(symbol):
                self.listed.append(symbol)

    @cython.cfunc
    @cython.nogil
    def list_externals(self, scope: int64_t) -> None:
        for symbol in range(self.symbols.kind.size):
            if self.symbols.flags.get(symbol) & (EXTERNAL | PRIVATE_EXTERN | UNLISTED) == scope and self.tables.is_live(
                symbol
            ):
                self.listed.append(symbol)

    def add_stab(
        self, kind: int64_t, name: bytes, section: int64_t = 0, description: int64_t = 0, value: int64_t = 0
    ) -> int:
        """Make an entry that is about no symbol, and return the row that stands for it."""
        row = self.fixed.size // (NLIST_VALUE + self.tables.word_size) << ROW_BITS | ROW_FIXED
        offset = self.fixed_names.extend(name + b"\0") if name else EMPTY_NAME
        append_symbol(self.fixed, self.tables.word_size, offset, kind, section, description, value)
        return row

    def add_debug_map(self, origins: Column32, openings: Column32) -> None:
        """`openings` has two rows from `add_stab` for each object, or zeros for one that has no debug information."""
        self.origins = origins
        starts: Column32 = Column32(self.tables.arena, openings.size // 2 + 1)
        closing: int64_t = self.add_stab(N_SO, b"", 1)
        with cython.nogil:
            for position in range(self.local_count + self.export_count):
                symbol = self.listed.get(position)
                starts.add(origins.get(symbol), self.stab_count(symbol, openings))
            for file in range(starts.size):
                starts.add(file, 3 if starts.get(file) else 0)
            first = self.stabs.size
            self.stabs.resize(first + starts.counts_to_starts())
            for file in range(starts.size - 1):
                if starts.get(file) < starts.get(file + 1):
                    self.stabs.set(first + starts.get(file + 1) - 1, closing)
                    self.stabs.set(first + starts.add(file, 1), openings.get(2 * file))
                    self.stabs.set(first + starts.add(file, 1), openings.get(2 * file + 1))
            for position in range(self.local_count + self.export_count):
                symbol = self.listed.get(position)
                for kind in range(ROW_STAB, ROW_STAB + self.stab_count(symbol, openings)):
                    self.stabs.set(first + starts.add(origins.get(symbol), 1), symbol << ROW_BITS | kind)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def stab_count(self, symbol: int64_t, openings: Column32) -> int64_t:
        atom = self.symbols.atom.get(symbol)
        if not atom or not openings.get(2 * self.origins.get(symbol)):
            return 0
        if self.symbols.has(symbol, FOLDED) and not self.keeps_folded_stabs:
            return 0
        return 2 if self.tables.atoms.has(atom, IS_CODE) else 1

    def place_names(self) -> None:
        with cython.nogil:
            self.name_offsets.resize(self.symbols.kind.size)
            self.strings_size = self.fixed_names.size
            for position in range(self.listed.size):
                symbol = self.listed.get(position)
                self.name_offsets.set(symbol, self.strings_size)
                self.strings_size += self.symbols.name.get(symbol).size + 1

    def write_names(self, first: int64_t, end: int64_t, out: Buffer) -> int:
        """Write the names of a range of `listed`, and return their offset in the string table."""
        with cython.nogil:
            clear(out)
            for position in range(first, end):
                preload(self.symbols.name.get(self.listed.peek(position + NAMES_AHEAD)))
                out.append_c_string(self.symbols.name.get(self.listed.get(position)))
        return self.name_offsets.get(self.listed.get(first))

    def write_rows(self, first: int64_t, end: int64_t, out: Buffer) -> None:
        with cython.nogil:
            clear(out)
            for row in range(first, min(end, self.stabs.size)):
                self.write_stab(self.stabs.get(row) >> ROW_BITS, self.stabs.get(row) & ROW_FIXED, out)
            for row in range(max(first, self.stabs.size), end):
                self.write_symbol(self.listed.get(row - self.stabs.size), out)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_of(self, symbol: int64_t) -> int64_t:
        return self.tables.sections.ordinal.get(self.tables.atoms.section.get(self.symbols.atom.get(symbol)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def write_stab(self, symbol: int64_t, row_kind: int64_t, out: Buffer) -> None:
        word_size = self.tables.word_size
        if row_kind == ROW_FIXED:
            out.append(self.fixed.part(symbol * (NLIST_VALUE + word_size), NLIST_VALUE + word_size))
        elif row_kind == ROW_SIZE:
            append_symbol(out, word_size, EMPTY_NAME, N_FUN, 0, 0, self.symbols.length.get(symbol))
        else:
            kind = N_GSYM if self.symbols.has(symbol, EXTERNAL) else N_STSYM
            kind = N_FUN if self.tables.atoms.has(self.symbols.atom.get(symbol), IS_CODE) else kind
            name, address = self.name_offsets.get(symbol), self.symbols.address.get(symbol)
            if body := self.thunk_bodies.peek(self.symbols.atom.get(symbol)):
                address = self.tables.atoms.address.get(body)
            append_symbol(out, word_size, name, kind, self.section_of(symbol), 0, address)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def write_symbol(self, symbol: int64_t, out: Buffer) -> None:
        flags, name = self.symbols.flags.get(symbol), self.name_offsets.get(symbol)
        description = N_WEAK_DEF if flags & (WEAK_DEFINITION | PRIVATE_EXTERN) == WEAK_DEFINITION else 0
        if self.symbols.kind.get(symbol) == IMPORTED:
            description |= (self.ordinals.get(self.symbols.file.get(symbol)) & MAX_U8) << 8
            description |= N_WEAK_REF if is_weak_reference(flags) else 0
            append_symbol(out, self.tables.word_size, name, N_UNDF | N_EXT, 0, description, 0)
            return
        description |= (REFERENCED_DYNAMICALLY if flags & KEPT_FOR_DYLD else 0) | (
            N_ARM_THUMB_DEF if flags & THUMB else 0
        )
        kind = N_PEXT if flags & PRIVATE_EXTERN else N_EXT if flags & EXTERNAL else 0
        kind |= N_SECT if self.symbols.atom.get(symbol) else N_ABS
        address = self.symbols.address.get(symbol)
        append_symbol(out, self.tables.word_size, name, kind, self.section_of(symbol), description, address)

    def indirect_symbols(self, tables_of_symbols: list[Column32]) -> Buffer:
        """For each slot and stub, the row of its symbol."""
        served: Column32
        out: Buffer = Buffer(self.tables.arena)
        rows: DigestTable = DigestTable(self.tables.arena, self.listed.size - self.local_count)
        for position in range(self.local_count, self.listed.size):
            rows.add(mix(Digest(0, 0), self.listed.get(position), 0))
        for served in tables_of_symbols:
            for position in range(served.size):
                number = rows.find(mix(Digest(0, 0), served.get(position), 0))
                is_bound: cython.bint = number != NOT_FOUND and self.symbols.has(served.get(position), BOUND)
                out.append32(self.stabs.size + self.local_count + number if is_bound else INDIRECT_SYMBOL_LOCAL)
        return out
