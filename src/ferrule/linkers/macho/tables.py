"""The tables of one link. In each, row 0 means "none".

An atom is a range of an input section that is kept or dropped whole: a subsection, a literal or a record. What the
linker makes is atoms too. An atom that another stands in for names that one as its leader.

Every symbol of every object has a row in `Symbols`, except that all mentions of one external name share theirs.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column8, Column32, Column64, SpanColumn, append_rows, rows_of
from ferrule.core.digest import GUESSED_AT_ONCE, Digest, digest_of
from ferrule.core.span import Span, load_into_cache, part, preload, starts_with, to_bytes
from ferrule.formats.macho.constants import CPU_TYPE_ARM, SECTION_TYPE
from ferrule.formats.macho.object import RELOCATION_SIZE
from ferrule.linkers.macho.arch.architecture import RELOCATION_TYPES, Architecture
from ferrule.passes.names import Mentions, Names
from ferrule.passes.numbering import expect_all

# What a section is for. Those up to LAST_COPIED_ROLE go into the image.
ROLE_PLAIN = 0
ROLE_RECORDS = 1
ROLE_STRINGS = 2
ROLE_WORDS = 3
ROLE_EH_FRAME = 4
LAST_COPIED_ROLE = ROLE_EH_FRAME
ROLE_INITIALIZERS = 5  # pointers that become offsets
ROLE_COMPACT_UNWIND = 6
ROLE_ADDRESS_SIGNIFICANCE = 7
ROLE_IMAGE_INFO = 8
ROLE_CALL_GRAPH = 9
ROLE_IGNORED = 10

# Flags of atoms.
LIVE = 1 << 0
NAMED = 1 << 1  # a symbol points at its start
HAS_INNER_SYMBOLS = 1 << 2
HAS_HINTS = 1 << 3
IS_CODE = 1 << 4
IS_FDE = 1 << 5
KEEPS_ADDRESS = 1 << 6  # the program may compare its address
IS_FOLDED = 1 << 7

# `Atoms.unwinding` is a plain encoding and, above it, how many bytes at the atom's end it does not cover.
PADDING_SHIFT = 28
PLAIN_ENCODING_MASK = (1 << PADDING_SHIFT) - 1
MOST_PADDING = 15

# Kinds of symbols.
UNUSED = 0
UNDEFINED = 1
LAZY = 2  # an archive defines it
COMMON = 3
DEFINED = 4  # in an atom or, with none, as an absolute value
IMPORTED = 5
PROBE = 6  # a DTrace probe, calls to which are patched out
ALIAS = 7  # only in an object's claims

# Flags of symbols. The first say how it is defined, and go when another definition wins.
EXTERNAL = 1 << 0
PRIVATE_EXTERN = 1 << 1
WEAK_DEFINITION = 1 << 2
CAN_BE_HIDDEN = 1 << 3
NO_DEAD_STRIP = 1 << 4
KEPT_FOR_DYLD = 1 << 5  # REFERENCED_DYNAMICALLY
THUMB = 1 << 6
THREAD_LOCAL = 1 << 7
UNLISTED = 1 << 8  # left out of the symbol table
ALT_ENTRY = 1 << 9
DEFINITION_FLAGS = (1 << 10) - 1
STRONG_REFERENCE = 1 << 10
WEAK_REFERENCE = 1 << 11
REFERENCED = STRONG_REFERENCE | WEAK_REFERENCE
OVERRIDES_WEAK = 1 << 12
BOUND = 1 << 13  # dyld decides its address
USED = 1 << 14  # live code refers to it; kept only for symbols that have no atom
FOLDED = 1 << 15
ONLY_IF_USED = 1 << 16
WEAK_IN_DYLIB = 1 << 17  # a dylib has a weak definition, which dyld will merge with the image's own

ROWS_PER_INPUT = 4096
MOST_RESERVED_ROWS = 1 << 22
RELOCATIONS_AHEAD = 32
ATOMS_AHEAD = 8

FLAT_LOOKUP = 0  # the library of an import that any library may define


@cython.final
@cython.cclass
class Files:
    """Objects, in the order in which loading them began. Each has a run of sections, atoms and entries."""

    first_section: Column32
    end_section: Column32
    first_atom: Column32
    end_atom: Column32
    first_entry: Column32
    end_entry: Column32
    first_symbol: Column32  # its local symbols have this id or later ones
    hints: SpanColumn
    data_in_code: SpanColumn
    source_name: SpanColumn
    source_folder: SpanColumn
    entries: Column32  # for each entry of each object's symbol table, its symbol

    def __init__(self, arena: Arena) -> None:
        self.first_section, self.end_section = Column32(arena, 1), Column32(arena, 1)
        self.first_atom, self.end_atom = Column32(arena, 1), Column32(arena, 1)
        self.first_entry, self.end_entry = Column32(arena, 1), Column32(arena, 1)
        self.hints, self.data_in_code = SpanColumn(arena, 1), SpanColumn(arena, 1)
        self.source_name, self.source_folder = SpanColumn(arena, 1), SpanColumn(arena, 1)
        self.first_symbol, self.entries = Column32(arena, 1), Column32(arena)


@cython.final
@cython.cclass
class Sections:
    file: Column32
    data: SpanColumn
    relocations: SpanColumn
    address: Column64  # in its object
    length: Column64
    flags: Column32
    align: Column8
    role: Column8
    group: Column32  # sections of one name, role and flags form a group
    first_atom: Column32
    end_atom: Column32
    ordinal: Column32  # of its output section, from 1
    columns: list[Column]

    def __init__(self, arena: Arena) -> None:
        self.file, self.flags, self.group = Column32(arena), Column32(arena), Column32(arena)
        self.data, self.relocations = SpanColumn(arena), SpanColumn(arena)
        self.address, self.length = Column64(arena), Column64(arena)
        self.align, self.role = Column8(arena), Column8(arena)
        self.first_atom, self.end_atom, self.ordinal = Column32(arena), Column32(arena), Column32(arena)
        self.columns = [self.file, self.flags, self.group, self.data, self.relocations, self.address, self.length]
        self.columns += [self.align, self.role, self.first_atom, self.end_atom, self.ordinal]

    @cython.cfunc
    def resize(self, count: int64_t) -> None:
        column: Column
        for column in self.columns:
            column.resize(count)


@cython.final
@cython.cclass
class Atoms:
    section: Column32
    start: Column32  # in its section
    length: Column32
    first_relocation: Column32
    end_relocation: Column32
    flags: Column8
    align: Column8
    leader: Column32
    unwinding: Column32  # or 0; see `plain_frames`
    # These are filled in once all objects are loaded.
    frame: Column32  # its first row of `Frames` or, for an FDE, of `Pointers`
    address: Column64

    def __init__(self, arena: Arena) -> None:
        self.section, self.start, self.length = Column32(arena), Column32(arena), Column32(arena)
        self.first_relocation, self.end_relocation = Column32(arena), Column32(arena)
        self.flags, self.align, self.unwinding = Column8(arena), Column8(arena), Column32(arena)
        self.leader, self.frame, self.address = Column32(arena), Column32(arena), Column64(arena)

    @cython.cfunc
    @cython.nogil
    def resize(self, count: int64_t) -> None:
        self.section.resize(count)
        self.start.resize(count)
        self.length.resize(count)
        self.first_relocation.resize(count)
        self.end_relocation.resize(count)
        self.flags.resize(count)
        self.align.resize(count)
        self.leader.resize(count)
        self.unwinding.resize(count)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, section: int64_t, start: int64_t, length: int64_t, align: int64_t, flags: int64_t) -> int64_t:
        self.section.append(section)
        self.start.append(start)
        self.length.append(length)
        self.first_relocation.append(0)
        self.end_relocation.append(0)
        self.flags.append(flags)
        self.align.append(align)
        self.leader.append(0)
        self.unwinding.append(0)
        return self.section.size - 1

    @cython.cfunc
    @cython.nogil
    def add_all_of(self, own: Atoms, first_section: int64_t) -> None:
        count = own.section.size
        for atom in range(count):
            self.section.append(first_section + own.section.get(atom))
        append_rows(self.start, rows_of(own.start, 0, count))
        append_rows(self.length, rows_of(own.length, 0, count))
        append_rows(self.first_relocation, rows_of(own.first_relocation, 0, count))
        append_rows(self.end_relocation, rows_of(own.end_relocation, 0, count))
        append_rows(self.flags, rows_of(own.flags, 0, count))
        append_rows(self.align, rows_of(own.align, 0, count))
        append_rows(self.unwinding, rows_of(own.unwinding, 0, count))
        self.leader.resize(self.section.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def final(self, atom: int64_t) -> int64_t:
        while self.leader.get(atom):
            atom = self.leader.get(atom)
        return atom

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has(self, atom: int64_t, flag: int64_t) -> cython.bint:
        return self.flags.get(atom) & flag != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def mark(self, atom: int64_t, flag: int64_t) -> None:
        self.flags.set(atom, self.flags.get(atom) | flag)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def unmark(self, atom: int64_t, flag: int64_t) -> None:
        self.flags.set(atom, self.flags.get(atom) & ~flag)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def replace(self, atom: int64_t, leader: int64_t) -> None:
        self.leader.set(atom, leader)
        self.unmark(atom, LIVE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def unwound_length(self, atom: int64_t) -> int64_t:
        return self.length.get(atom) - (self.unwinding.get(atom) >> PADDING_SHIFT)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def near(self, first: int64_t, end: int64_t, offset: int64_t, guess: int64_t) -> int64_t:
        """`containing`, with a guess of the atom that starts there."""
        if first <= guess < end - 1 and self.start.get(guess) == offset:
            return guess
        return self.containing(first, end, offset)

    @cython.cfunc
    @cython.nogil
    def containing(self, first: int64_t, end: int64_t, offset: int64_t) -> int64_t:
        """Return the last of one section's atoms that starts at or before an offset, or else the first."""
        while end - first > 1:
            middle = (first + end) >> 1
            if self.start.get(middle) <= offset:
                first = middle
            else:
                end = middle
        return first


@cython.final
@cython.cclass
class Symbols:
    names: Names
    name: SpanColumn
    kind: Column8
    flags: Column32
    file: Column32  # an object, an archive (LAZY) or a library (IMPORTED)
    atom: Column32
    value: Column64  # an offset in the atom, an absolute value, a member's offset (LAZY) or a size (COMMON)
    length: Column32  # or log2 of the alignment (COMMON)
    # These are filled in once all objects are loaded.
    address: Column64
    slot: Column32  # one more than its place in __got or __thread_ptrs
    stub: Column32  # one more than its place in __stubs

    def __init__(self, arena: Arena, expected: int64_t) -> None:
        self.names = Names(arena, expected)
        self.name, self.kind, self.flags = self.names.text, Column8(arena), Column32(arena)
        self.file, self.atom, self.length = Column32(arena), Column32(arena), Column32(arena)
        self.value, self.address = Column64(arena), Column64(arena)
        self.slot, self.stub = Column32(arena), Column32(arena)
        self.add_row()

    def __len__(self) -> int:
        return self.kind.size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_row(self) -> None:
        self.kind.append(UNUSED)
        self.flags.append(0)
        self.file.append(0)
        self.atom.append(0)
        self.value.append(0)
        self.length.append(0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_local(self, name: Span) -> int64_t:
        return self.with_row(self.names.add_local(name))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, name: Span, digest: Digest) -> int64_t:
        return self.with_row(self.names.add(name, digest))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def with_row(self, symbol: int64_t) -> int64_t:
        if symbol == self.kind.size:
            self.add_row()
        return symbol

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect(self, mentions: Mentions, row: int64_t) -> None:
        """Call this before hearing each of an object's claims."""
        if row & (GUESSED_AT_ONCE - 1) == 0:
            mentions.guess_batch(row)
            expect_all(self.kind, self.names.numbering.guesses)
            expect_all(self.flags, self.names.numbering.guesses)
            expect_all(self.atom, self.names.numbering.guesses)
            expect_all(self.value, self.names.numbering.guesses)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has(self, symbol: int64_t, flag: int64_t) -> cython.bint:
        return self.flags.get(symbol) & flag != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def mark(self, symbol: int64_t, flag: int64_t) -> None:
        self.flags.set(symbol, self.flags.get(symbol) | flag)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def become(
        self,
        symbol: int64_t,
        kind: int64_t,
        flags: int64_t,
        file: int64_t,
        atom: int64_t,
        value: int64_t,
        length: int64_t,
    ) -> None:
        self.kind.set(symbol, kind)
        self.flags.set(symbol, self.flags.get(symbol) & ~DEFINITION_FLAGS | flags)
        self.file.set(symbol, file)
        self.atom.set(symbol, atom)
        self.value.set(symbol, value)
        self.length.set(symbol, length)

    def define(
        self, symbol: int64_t, flags: int64_t, atom: int64_t, value: int64_t = 0, kind: int64_t = DEFINED
    ) -> None:
        self.become(symbol, kind, flags, 0, atom, value, 0)

    def find(self, name: bytes) -> int:
        """Return an external name's symbol, or 0."""
        return self.names.find(name)

    def named(self, name: bytes, *, is_local: bool = False) -> int:
        span = self.kind.arena.hold(memoryview(name))
        return self.add_local(span) if is_local else self.add(span, digest_of(span))

    def select(self, kind: int64_t, flags: int64_t = 0, prefix: bytes = b"") -> list[int]:
        """Return the symbols of a kind that have all of some flags, and whose names start so."""
        start: cython.p_const_char = prefix
        return [
            symbol
            for symbol in range(self.kind.size)
            if self.kind.get(symbol) == kind and self.flags.get(symbol) & flags == flags
            if starts_with(self.name.get(symbol), start)
        ]


@cython.final
@cython.cclass
class Tables:
    arena: Arena
    files: Files
    sections: Sections
    atoms: Atoms
    symbols: Symbols
    attributes: Column32  # by relocation type
    word_size: int64_t
    is_arm32: cython.bint

    def __init__(self, arena: Arena, architecture: Architecture, input_count: int64_t) -> None:
        self.arena = arena
        self.files, self.sections, self.atoms = Files(arena), Sections(arena), Atoms(arena)
        self.symbols = Symbols(arena, min(max(8192, 512 * input_count), 1 << 20))
        self.attributes = Column32(arena, RELOCATION_TYPES)
        for kind, (_, attributes) in architecture.relocations.items():
            self.attributes.set(kind, attributes)
        self.word_size = architecture.word_size
        self.is_arm32 = architecture.cpu == CPU_TYPE_ARM
        self.sections.resize(1)
        self.atoms.resize(1)
        self.make_room(input_count)

    def make_room(self, input_count: int64_t) -> None:
        """Room that is never touched is free, whereas growing copies."""
        column: Column
        for column in self.long_columns():
            column.reserve(min(ROWS_PER_INPUT * (input_count + 4), MOST_RESERVED_ROWS))

    def long_columns(self) -> list[Column]:
        """Return those that grow by thousands of rows with each object."""
        atoms, symbols = self.atoms, self.symbols
        return [
            *(atoms.section, atoms.start, atoms.length, atoms.first_relocation, atoms.end_relocation, atoms.flags),
            *(atoms.align, atoms.leader, atoms.unwinding, symbols.name, symbols.kind, symbols.flags, symbols.file),
            *(symbols.atom, symbols.value, symbols.length, self.files.entries),
        ]

    def late_columns(self) -> list[tuple[Column, int]]:
        """Return each with the length that it should have."""
        atoms, symbols = self.atoms, self.symbols
        of_atoms = [(column, atoms.section.size) for column in (atoms.address, atoms.frame)]
        return [*of_atoms, *[(column, symbols.kind.size) for column in (symbols.address, symbols.slot, symbols.stub)]]

    def extend_late_columns(self) -> None:
        column: Column
        for column, length in self.late_columns():
            column.resize(length)

    def add_atom(self, length: int64_t = 0, align: int64_t = 0, flags: int64_t = 0, group: int64_t = 0) -> int:
        """Add an atom of the linker's own, in a section of its own. It holds zeros until `fill`."""
        section = self.sections.file.size
        self.sections.resize(section + 1)
        atom = self.atoms.add(section, 0, length, align, LIVE)
        self.sections.flags.set(section, flags)
        self.sections.group.set(section, group)
        self.sections.first_atom.set(section, atom)
        self.sections.end_atom.set(section, atom + 1)
        if self.atoms.address.size:
            self.extend_late_columns()
        return atom

    def fill(self, atom: int64_t, data: bytes | memoryview) -> None:
        self.sections.data.set(self.atoms.section.get(atom), self.arena.hold(memoryview(data)))
        self.atoms.length.set(atom, len(data))

    def bytes_of(self, atom: int64_t) -> bytes:
        return to_bytes(self.contents(atom))

    def final_atom(self, atom: int64_t) -> int:
        return self.atoms.final(atom)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def contents(self, atom: int64_t) -> Span:
        data = self.sections.data.get(self.atoms.section.peek(atom))
        return part(data, self.atoms.start.peek(atom), self.atoms.length.peek(atom))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect_relocations(self, atom: int64_t) -> None:
        first, end = self.atoms.first_relocation.peek(atom), self.atoms.end_relocation.peek(atom)
        table = self.sections.relocations.get(self.atoms.section.peek(atom))
        preload(part(table, first * RELOCATION_SIZE, min(end - first, RELOCATIONS_AHEAD) * RELOCATION_SIZE))

    @cython.cfunc
    @cython.nogil
    def load_entries(self, file: int64_t) -> None:
        """Fetch what turns an object's symbol indices into symbols, since relocations name them in no order."""
        first = self.files.first_entry.get(file)
        load_into_cache(rows_of(self.files.entries, first, self.files.end_entry.get(file) - first))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def role_of(self, atom: int64_t) -> int64_t:
        return self.sections.role.get(self.atoms.section.get(atom))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def type_of(self, atom: int64_t) -> int64_t:
        return self.sections.flags.get(self.atoms.section.get(atom)) & SECTION_TYPE

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_live(self, symbol: int64_t) -> cython.bint:
        """Tell whether a symbol is defined and in the image."""
        if self.symbols.kind.get(symbol) != DEFINED:
            return False
        atom = self.symbols.atom.get(symbol)
        if atom:
            return self.atoms.has(atom, LIVE)
        return self.symbols.flags.get(symbol) & (ONLY_IF_USED | USED) != ONLY_IF_USED
