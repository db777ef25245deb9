"""The table of global symbols.

A symbol's id is its row, and 0 is none. A name is hashed once, by the thread that reads its object; everything after
that works on ids. Symbols that are local to an object have no row: they are read from the object when needed.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column8, Column32, Column64, SpanColumn, clear
from ferrule.core.digest import GUESSED_AT_ONCE, Digest, digest_of
from ferrule.core.span import Span, literal
from ferrule.linkers.pe.sections import NO_SECTION
from ferrule.passes.names import Mentions, Names
from ferrule.passes.numbering import expect_all

NO_SYMBOL = 0
EXPECTED_NAMES = 16384  # the system libraries alone offer about this many
ROWS_RESERVED = 1 << 19  # untouched rows cost nothing, whereas growing copies all that came before

UNDEFINED = 0
LAZY = 1  # an archive's member would define it: `file` is the archive's number and `value` the member's offset
COMMON = 2  # `value` is its size
DEFINED = 3
OPTIMISED_AWAY = 4  # only bitcode named it, and the generated code does not

IS_REQUESTED = 0x01  # a member that defines it is being loaded
IS_COMDAT = 0x02  # its definition names a COMDAT section
IS_FUNCTION = 0x04
IS_IMPORT = 0x08  # defined by a short import
IS_AUTO_IMPORTED = 0x10  # stands for its import slot, and the C runtime patches each use at start-up
IS_FROM_LINKER = 0x20


@cython.final
@cython.cclass
class Symbols:
    names: Names
    name: SpanColumn
    kind: Column8
    flags: Column8
    file: Column32  # the object that defines it
    section: Column32
    value: Column64
    comdat_size: Column32  # as its object states it, which may be less than the section's size
    alias: Column32  # the symbol that stands in if nothing defines this one
    wanted_archives: Column32  # with `wanted_members`, what has been asked for since the loader last looked
    wanted_members: Column64

    def __init__(self, arena: Arena) -> None:
        self.names = Names(arena, EXPECTED_NAMES)
        self.name = self.names.text
        self.kind = Column8(arena)
        self.flags = Column8(arena)
        self.file = Column32(arena)
        self.section = Column32(arena)
        self.value = Column64(arena)
        self.comdat_size = Column32(arena)
        self.alias = Column32(arena)
        self.wanted_archives = Column32(arena)
        self.wanted_members = Column64(arena)
        column: Column
        for column in (
            self.name,
            self.kind,
            self.flags,
            self.file,
            self.section,
            self.value,
            self.comdat_size,
            self.alias,
        ):
            column.reserve(ROWS_RESERVED)
        self.add_row()
        self.define(NO_SYMBOL, 0, NO_SECTION, 0, IS_FROM_LINKER)

    def __len__(self) -> int:
        return self.kind.size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def intern(self, name: Span, digest: Digest) -> int64_t:
        """Return a name's symbol. A new one is undefined."""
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
            expect_all(self.section, self.names.numbering.guesses)

    @cython.ccall
    @cython.nogil
    def add_unnamed(self) -> int64_t:
        return self.with_row(self.names.add_local(literal(b"")))

    @cython.cfunc
    @cython.nogil
    def add_row(self) -> None:
        self.kind.append(UNDEFINED)
        self.flags.append(0)
        self.file.append(0)
        self.section.append(NO_SECTION)
        self.value.append(0)
        self.comdat_size.append(0)
        self.alias.append(NO_SYMBOL)

    @cython.ccall
    @cython.nogil
    def define(self, symbol: int64_t, file: int64_t, section: int64_t, value: int64_t, flags: int64_t) -> None:
        self.kind.set(symbol, DEFINED)
        self.flags.set(symbol, flags)
        self.file.set(symbol, file)
        self.section.set(symbol, section)
        self.value.set(symbol, value)

    @cython.ccall
    @cython.nogil
    def refer_to(self, symbol: int64_t) -> None:
        if self.kind.get(symbol) == LAZY:
            self.kind.set(symbol, UNDEFINED)
            self.flags.set(symbol, IS_REQUESTED)
            self.wanted_archives.append(self.file.get(symbol))
            self.wanted_members.append(self.value.get(symbol))

    def take_wanted(self) -> list[tuple[int, int]]:
        wanted = [
            (self.wanted_archives.get(row), self.wanted_members.get(row)) for row in range(self.wanted_members.size)
        ]
        clear(self.wanted_archives)
        clear(self.wanted_members)
        return wanted

    def named(self, name: bytes) -> int:
        """Return a name's symbol, adding an undefined one if need be."""
        if symbol := self.find(name):
            return symbol
        span = self.name.arena.hold(memoryview(name))
        return self.intern(span, digest_of(span))

    def find(self, name: bytes) -> int:
        return self.names.find(name)

    def find_defined(self, name: bytes) -> int:
        symbol = self.find(name)
        return symbol if self.kind.get(symbol) == DEFINED else NO_SYMBOL

    def of_kind(self, kind: int64_t) -> list[int]:
        return [symbol for symbol in range(1, self.kind.size) if self.kind.get(symbol) == kind]

    def copy_definition(self, symbol: int64_t, source: int64_t, flags: int64_t) -> None:
        flags |= self.flags.get(source)
        self.define(symbol, self.file.get(source), self.section.get(source), self.value.get(source), flags)
        self.alias.set(symbol, source)
