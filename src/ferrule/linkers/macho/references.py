"""Finding what live code needs in order to reach its targets: stubs, slots for pointers, and fixups by dyld.

Threads list each object's needs. They are then met in input order, so a slot's place is that of its first reference.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, Column64, clear
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.span import NOT_FOUND
from ferrule.formats.macho.constants import S_THREAD_LOCAL_REGULAR, S_THREAD_LOCAL_VARIABLES, S_THREAD_LOCAL_ZEROFILL
from ferrule.formats.macho.unwind_info import MOST_PERSONALITIES
from ferrule.linkers.macho.arch.architecture import BRANCH, DIFFERENCE, GOT, POINTER, TLV
from ferrule.linkers.macho.frames import Frames
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import (
    ATOMS_AHEAD,
    BOUND,
    EXTERNAL,
    FLAT_LOOKUP,
    IMPORTED,
    LIVE,
    ONLY_IF_USED,
    PROBE,
    REFERENCED,
    ROLE_EH_FRAME,
    ROLE_INITIALIZERS,
    ROLE_STRINGS,
    ROLE_WORDS,
    THREAD_LOCAL,
    THUMB,
    UNDEFINED,
    USED,
    WEAK_REFERENCE,
    Symbols,
    Tables,
)
from ferrule.passes.patching import FIELD_ARM_LOW

NEEDS_NOTHING = 0  # but the symbol is used
NEEDS_STUB = 1
NEEDS_SLOT = 2
NEEDS_FIXUP = 3


@cython.final
@cython.cclass
class Fixups:
    """Pointers that dyld sets. One with no symbol is only slid."""

    atom: Column32
    offset: Column32
    symbol: Column32
    addend: Column64

    def __init__(self, arena: Arena) -> None:
        self.atom, self.offset, self.symbol = Column32(arena), Column32(arena), Column32(arena)
        self.addend = Column64(arena)

    @cython.ccall
    @cython.nogil
    def add(self, atom: int64_t, offset: int64_t, symbol: int64_t, addend: int64_t) -> None:
        self.atom.append(atom)
        self.offset.append(offset)
        self.symbol.append(symbol)
        self.addend.append(addend)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.atom)
        clear(self.offset)
        clear(self.symbol)
        clear(self.addend)


@cython.final
@cython.cclass
class Indirections:
    """The linker's tables of pointers and stubs. Each is one atom, and a column of the symbols that it serves."""

    tables: Tables
    symbols: Symbols
    fixups: Fixups
    got: Column32
    thread_pointers: Column32
    stubs: Column32
    got_atom: int64_t
    thread_pointers_atom: int64_t
    stubs_atom: int64_t
    lazy_pointers_atom: int64_t
    thumb_functions: DigestTable  # by atom and offset
    stub_size: int64_t
    is_lazy: cython.bint  # stubs jump through __la_symbol_ptr, and not __got
    is_position_independent: cython.bint

    def __init__(
        self, tables: Tables, stub_size: int64_t, is_lazy: cython.bint, is_position_independent: cython.bint
    ) -> None:
        self.tables, self.symbols, self.fixups = tables, tables.symbols, Fixups(tables.arena)
        self.got, self.thread_pointers, self.stubs = (
            Column32(tables.arena),
            Column32(tables.arena),
            Column32(tables.arena),
        )
        self.got_atom, self.thread_pointers_atom = tables.add_atom(), tables.add_atom()
        self.stubs_atom, self.lazy_pointers_atom = tables.add_atom(), tables.add_atom()
        self.stub_size, self.is_lazy, self.is_position_independent = stub_size, is_lazy, is_position_independent
        self.thumb_functions = DigestTable(tables.arena)
        for symbol in range(self.symbols.kind.size if tables.is_arm32 else 0):
            if self.symbols.has(symbol, THUMB):
                self.thumb_functions.add(
                    mix(Digest(0, 0), self.symbols.atom.get(symbol), self.symbols.value.get(symbol))
                )

    @cython.ccall
    @cython.nogil
    def add_slot(self, symbol: int64_t) -> None:
        self.symbols.mark(symbol, USED)
        if self.symbols.slot.get(symbol):
            return
        if self.symbols.has(symbol, THREAD_LOCAL):
            self.append_slot(symbol, self.thread_pointers, self.thread_pointers_atom)
        else:
            self.append_slot(symbol, self.got, self.got_atom)

    @cython.cfunc
    @cython.nogil
    def append_slot(self, symbol: int64_t, slots: Column32, atom: int64_t) -> None:
        self.add_fixup(atom, slots.size * self.tables.word_size, symbol, 0)
        slots.append(symbol)
        self.symbols.slot.set(symbol, slots.size)

    @cython.ccall
    @cython.nogil
    def add_stub(self, symbol: int64_t) -> None:
        self.symbols.mark(symbol, USED)
        if not self.symbols.stub.get(symbol):
            self.stubs.append(symbol)
            self.symbols.stub.set(symbol, self.stubs.size)
            if not self.is_lazy:
                self.add_slot(symbol)

    @cython.cfunc
    @cython.nogil
    def add_fixup(self, atom: int64_t, offset: int64_t, symbol: int64_t, addend: int64_t) -> None:
        if self.symbols.has(symbol, BOUND):
            self.fixups.add(atom, offset, symbol, addend)
        elif self.is_position_independent and (symbol == 0 or self.symbols.atom.get(symbol)):
            self.fixups.add(atom, offset, 0, 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def slot_address(self, symbol: int64_t) -> int64_t:
        atom = self.thread_pointers_atom if self.symbols.has(symbol, THREAD_LOCAL) else self.got_atom
        return self.tables.atoms.address.get(atom) + (self.symbols.slot.get(symbol) - 1) * self.tables.word_size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def stub_address(self, symbol: int64_t) -> int64_t:
        return self.tables.atoms.address.get(self.stubs_atom) + (self.symbols.stub.get(symbol) - 1) * self.stub_size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def address_of(self, symbol: int64_t) -> int64_t:
        """Return the address that a pointer to a symbol holds."""
        return self.symbols.address.get(symbol) | (self.tables.is_arm32 and self.symbols.has(symbol, THUMB))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def destination(self, cursor: Relocations) -> int64_t:
        """Return the address that a relocation leads to, which may be a stub's or a slot's."""
        symbol = cursor.symbol
        if symbol == 0:
            address = self.tables.atoms.address.get(cursor.target_atom()) + cursor.addend
            return address | 1 if self.tables.is_arm32 and self.points_to_thumb(cursor) else address
        if cursor.attributes & BRANCH and self.symbols.stub.get(symbol):
            return self.stub_address(symbol) + cursor.addend
        if cursor.attributes & (GOT | TLV) and self.symbols.slot.get(symbol):
            return self.slot_address(symbol) + cursor.addend
        is_thumb: cython.bint = self.tables.is_arm32 and self.symbols.has(symbol, THUMB)
        return self.symbols.address.get(symbol) + cursor.addend | is_thumb

    @cython.cfunc
    @cython.nogil
    def points_to_thumb(self, cursor: Relocations) -> cython.bint:
        """Assemblers leave it to the linker to make a pointer to a local Thumb function odd."""
        if cursor.attributes & BRANCH or self.tables.role_of(cursor.owner) == ROLE_EH_FRAME:
            return False
        return self.thumb_functions.find(mix(Digest(0, 0), cursor.target_atom(), cursor.anchor)) != NOT_FOUND

    def add_personalities(self, frames: Frames) -> None:
        """Names of one routine share a slot, and the frames then use one of those names."""
        known: Column32 = Column32(self.tables.arena)
        with cython.nogil:
            for row in range(frames.atom.size):
                if frames.personality.get(row) and self.tables.atoms.has(frames.atom.get(row), LIVE):
                    frames.personality.set(row, self.first_name(frames.personality.get(row), known))
                    self.add_slot(frames.personality.get(row))
        if known.size > MOST_PERSONALITIES:
            self.unite_namesakes(frames, known.to_list())

    def unite_namesakes(self, frames: Frames, routines: list[int]) -> None:
        """When there is no room for them all, a copy that `-r` made local gives way to another of its name."""
        by_name = {self.symbols.name[each]: each for each in routines}
        by_name |= {self.symbols.name[each]: each for each in routines if self.symbols.has(each, EXTERNAL)}
        for row in range(frames.atom.size):
            if symbol := frames.personality.get(row):
                frames.personality.set(row, by_name.get(self.symbols.name[symbol], symbol))

    @cython.cfunc
    @cython.nogil
    def first_name(self, symbol: int64_t, known: Column32) -> int64_t:
        atom, value = self.symbols.atom.get(symbol), self.symbols.value.get(symbol)
        for position in range(known.size):
            other = known.get(position)
            if other == symbol or (
                atom and atom == self.symbols.atom.get(other) and value == self.symbols.value.get(other)
            ):
                return other
        known.append(symbol)
        return symbol

    def locate(self, symbol: int64_t) -> int:
        """Return where a call to a symbol goes."""
        return self.stub_address(symbol) if self.symbols.stub.get(symbol) else self.address_of(symbol)


@cython.final
@cython.cclass
class ReferenceScanner:
    """A stage of a pipeline over batches of objects."""

    tables: Tables
    symbols: Symbols
    indirections: Indirections
    cursor: Relocations
    files: Column32
    live: Column32  # one object's atoms that are live and have relocations
    needs: Column8
    places: Fixups  # by row of `needs`

    def __init__(self, indirections: Indirections) -> None:
        self.tables, self.symbols, self.indirections = indirections.tables, indirections.symbols, indirections
        self.cursor, self.files = Relocations(self.tables), Column32(self.tables.arena)
        self.live = Column32(self.tables.arena)
        self.needs, self.places = Column8(self.tables.arena), Fixups(self.tables.arena)

    def prepare(self, files: list[int]) -> None:
        clear(self.files)
        self.files.extend(files)
        with cython.nogil:
            clear(self.needs)
            self.places.start()
            for position in range(self.files.size):
                self.scan_file(self.files.get(position))

    @cython.cfunc
    @cython.nogil
    def scan_file(self, file: int64_t) -> None:
        self.tables.load_entries(file)
        self.live.resize(self.tables.files.end_atom.get(file) - self.tables.files.first_atom.get(file))
        count: int64_t = 0
        for atom in range(self.tables.files.first_atom.get(file), self.tables.files.end_atom.get(file)):
            self.live.set(count, atom)  # without a branch, which could not be predicted
            count += self.tables.atoms.flags.get(atom) & LIVE & (self.tables.atoms.end_relocation.get(atom) > 0)
        for position in range(count):
            self.tables.expect_relocations(self.live.peek(position + ATOMS_AHEAD))
            self.cursor.open(self.live.get(position))
            while self.cursor.advance():
                self.examine()

    def commit(self, files: list[int]) -> None:
        with cython.nogil:
            for row in range(self.needs.size):
                need, symbol = self.needs.get(row), self.places.symbol.get(row)
                self.symbols.mark(symbol, USED)
                if need == NEEDS_STUB:
                    self.indirections.add_stub(symbol)
                elif need == NEEDS_SLOT:
                    self.indirections.add_slot(symbol)
                elif need == NEEDS_FIXUP:
                    atom, offset = self.places.atom.get(row), self.places.offset.get(row)
                    self.indirections.add_fixup(atom, offset, symbol, self.places.addend.get(row))

    def finish(self, files: list[int]) -> None:
        pass

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note(self, need: int64_t, symbol: int64_t) -> None:
        self.needs.append(need)
        self.places.add(self.cursor.owner, self.cursor.offset, symbol, self.cursor.addend)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def examine(self) -> None:
        symbol, attributes = self.cursor.symbol, self.cursor.attributes
        flags = self.symbols.flags.get(symbol)
        is_plain: cython.bint = not flags & (BOUND | THREAD_LOCAL | ONLY_IF_USED) and not attributes & (POINTER | TLV)
        if not is_plain or self.cursor.minus_symbol or self.tables.is_arm32:
            self.examine_closely(symbol, attributes, flags)

    @cython.cfunc
    @cython.nogil
    def examine_closely(self, symbol: int64_t, attributes: int64_t, flags: int64_t) -> None:
        kind = self.symbols.kind.get(symbol)
        if self.cursor.minus_symbol:
            self.note(NEEDS_NOTHING, self.cursor.minus_symbol)
        if kind in (UNDEFINED, PROBE):
            self.note(NEEDS_NOTHING, symbol)
            return
        self.check_thread_locality(symbol, attributes, flags)
        if (
            symbol == 0
            and self.tables.role_of(self.cursor.atom) in (ROLE_STRINGS, ROLE_WORDS)
            and not self.tables.is_arm32
        ):
            if self.cursor.addend >= self.tables.atoms.length.get(self.cursor.atom):
                self.cursor.fail(b"points past the end of a section of literals")
        if attributes & BRANCH and flags & BOUND:
            self.note(NEEDS_STUB, symbol)
        elif attributes & (GOT | TLV) and (attributes & POINTER or flags & BOUND):
            self.note(NEEDS_SLOT, symbol)
        elif attributes & POINTER:
            self.examine_pointer(symbol, kind)
        elif kind == IMPORTED:
            self.cursor.fail(b"needs the symbol's address at link time, but it is in a dylib; go through the GOT")
        elif self.cursor.field >= FIELD_ARM_LOW and not attributes & DIFFERENCE and self.is_slid():
            self.cursor.fail(
                b"is absolute, which position-independent code cannot be; compile with -fPIC or use -no_pie"
            )
        elif flags & ONLY_IF_USED:
            self.note(NEEDS_NOTHING, symbol)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_slid(self) -> cython.bint:
        return self.indirections.is_position_independent and self.cursor.target_atom() != 0

    @cython.cfunc
    @cython.nogil
    def examine_pointer(self, symbol: int64_t, kind: int64_t) -> None:
        if self.tables.role_of(self.cursor.owner) == ROLE_INITIALIZERS:
            if kind == IMPORTED:
                self.note(NEEDS_STUB, symbol)
        elif is_thread_offset(self.cursor):
            return
        elif self.cursor.size == self.tables.word_size:
            self.note(NEEDS_FIXUP, symbol)
        elif kind == IMPORTED or self.is_slid():
            self.cursor.fail(b"is too narrow to hold a pointer")
        else:
            self.note(NEEDS_NOTHING, symbol)

    @cython.cfunc
    @cython.nogil
    def check_thread_locality(self, symbol: int64_t, attributes: int64_t, flags: int64_t) -> None:
        if self.symbols.kind.get(symbol) == IMPORTED and self.symbols.file.get(symbol) == FLAT_LOOKUP:
            return
        if attributes & TLV and not flags & THREAD_LOCAL:
            self.cursor.fail(b"requires that the symbol be thread-local")
        if flags & THREAD_LOCAL and not attributes & TLV and not self.tables.is_arm32:
            self.cursor.fail(b"requires that the symbol not be thread-local")


@cython.cfunc
@cython.inline
@cython.nogil
def is_thread_offset(cursor: Relocations) -> cython.bint:
    """A thread-local variable's descriptor holds the offset of its data among all such data, and not an address."""
    if cursor.tables.type_of(cursor.owner) != S_THREAD_LOCAL_VARIABLES:
        return False
    return cursor.tables.type_of(cursor.target_atom()) in (S_THREAD_LOCAL_REGULAR, S_THREAD_LOCAL_ZEROFILL)


def used_libraries(symbols: Symbols, count: int64_t) -> list[int]:
    """Return for each library how live code refers to it: 0, or bits of REFERENCED."""
    strengths: Column32 = Column32(symbols.kind.arena, count)
    for symbol in range(symbols.kind.size):
        if symbols.kind.get(symbol) == IMPORTED and is_needed_import(symbols.flags.get(symbol)):
            library = symbols.file.get(symbol)
            strengths.set(library, strengths.get(library) | symbols.flags.get(symbol) & REFERENCED)
    return strengths.to_list()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_needed_import(flags: int64_t) -> cython.bint:
    return flags & REFERENCED != 0 and flags & (ONLY_IF_USED | USED) != ONLY_IF_USED


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_weak_reference(flags: int64_t) -> cython.bint:
    return flags & REFERENCED == WEAK_REFERENCE
