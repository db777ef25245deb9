"""The linked module's globals.

A symbol is a row, numbered from one. A definition that replaces another takes over its row, so nothing that refers to
it has to change. In a row, NAME, PARTITION and COMDAT hold the ids of names, of which zero is the empty one, and the
value fields hold handles.

A handle names a value before the final order is known: twice a symbol's number, or twice a constant's plus one.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, Column64, SpanColumn
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.names import printable
from ferrule.core.span import Span, literal
from ferrule.formats.bitcode.global_values import COMDAT, KIND, NAME, GlobalValues

ERASED = 0  # as a KIND


@cython.final
@cython.cclass
class Symbols:
    arena: Arena
    # By name:
    name_table: DigestTable
    names: SpanColumn
    owners: Column32  # the symbol with that name, or zero
    comdat_kinds: Column8  # zero if there is no such comdat
    last_members: Column32  # of the comdat: the end of a chain of entries in `members`
    members: Column32  # pairs of a symbol and the entry before
    # By symbol:
    rows: GlobalValues
    origins: Column32  # the number of the module that it came from
    attachments: Column32  # of metadata: an id in their pool, plus one
    is_referenced: Column8
    is_pinned: Column8  # by llvm.used
    forwards: Column32  # of one that gave way to a symbol in another address space: the handle of a cast
    body_positions: Column64
    body_arguments: Column32
    body_metadata: Column32
    positions: Column32  # its last place in `sequence`
    sequence: Column32  # symbols, in the order of the output
    last_suffix: int64_t

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.name_table = DigestTable(arena)
        self.names = SpanColumn(arena)
        self.owners = Column32(arena)
        self.comdat_kinds = Column8(arena)
        self.last_members = Column32(arena)
        self.members = Column32(arena, 2)
        self.rows = GlobalValues(arena)
        self.origins = Column32(arena)
        self.attachments = Column32(arena)
        self.is_referenced = Column8(arena)
        self.is_pinned = Column8(arena)
        self.forwards = Column32(arena)
        self.body_positions = Column64(arena)
        self.body_arguments = Column32(arena)
        self.body_metadata = Column32(arena)
        self.positions = Column32(arena)
        self.sequence = Column32(arena)
        self.intern(literal(b""))
        self.add()

    @cython.cfunc
    def intern(self, text: Span) -> int64_t:
        name = self.name_table.add(digest_of(text))
        if name == self.names.size:
            self.names.append(text)
            self.owners.append(0)
            self.comdat_kinds.append(0)
            self.last_members.append(0)
        return name

    @cython.ccall
    def name_id(self, text: bytes) -> int64_t:
        return self.intern(self.arena.hold(memoryview(text)))

    def name_of(self, symbol: int64_t) -> bytes:
        return self.names[self.rows.get(symbol, NAME)]

    def quoted(self, name: int64_t) -> str:
        return f"'{printable(self.names[name])}'"

    @cython.cfunc
    def add(self) -> int64_t:
        symbol = self.rows.size
        self.rows.resize(symbol + 1)
        self.origins.append(0)
        self.attachments.append(0)
        self.is_referenced.append(0)
        self.is_pinned.append(0)
        self.forwards.append(0)
        self.body_positions.append(0)
        self.body_arguments.append(0)
        self.body_metadata.append(0)
        self.positions.append(0)
        return symbol

    @cython.cfunc
    def move_to_end(self, symbol: int64_t) -> None:
        self.positions.set(symbol, self.sequence.size)
        self.sequence.append(symbol)

    @cython.cfunc
    def join_comdat(self, symbol: int64_t, name: int64_t, kind: int64_t) -> None:
        self.rows.set(symbol, COMDAT, name)
        self.comdat_kinds.set(name, kind)
        self.members.append(symbol)
        self.members.append(self.last_members.get(name))
        self.last_members.set(name, self.members.size - 2)

    def members_of(self, name: int64_t) -> list[int]:
        members = set()
        entry = self.last_members.get(name)
        while entry:
            symbol = self.members.get(entry)
            if self.rows.get(symbol, COMDAT) == name and self.rows.get(symbol, KIND) != ERASED:
                members.add(symbol)
            entry = self.members.get(entry + 1)
        return sorted(members)

    @cython.cfunc
    def erase(self, symbol: int64_t) -> None:
        self.owners.set(self.rows.get(symbol, NAME), 0)
        self.rows.set(symbol, KIND, ERASED)

    @cython.cfunc
    def give_name(self, symbol: int64_t, name: int64_t, insists: cython.bint) -> None:
        """If the name is taken, either the symbol or, if it insists, the owner gets a numbered one."""
        owner = self.owners.get(name)
        if owner and insists:
            self.last_suffix += 1  # LLVM spends a number on the newcomer first
            self.give_name(owner, name, False)
        elif owner:
            stem = self.names[name]
            while self.owners.get(name):
                self.last_suffix += 1
                name = self.name_id(b"%b.%d" % (stem, self.last_suffix))
        self.rows.set(symbol, NAME, name)
        if name:
            self.owners.set(name, symbol)
