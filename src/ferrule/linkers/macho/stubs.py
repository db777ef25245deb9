"""Writing the linker's own code and pointers: stubs, their helpers, slots, and the relays on branch islands."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import NOT_FOUND, Span, u32
from ferrule.formats.macho.object import put_word
from ferrule.linkers.macho.arch.architecture import (
    ANCHORED,
    BRANCH,
    TO_BIND_OFFSET,
    TO_BINDER,
    TO_CACHE,
    TO_HELPER,
    TO_POINTER,
    TO_TARGET,
    Architecture,
    Template,
)
from ferrule.linkers.macho.references import Indirections
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import DEFINED, PROBE, WEAK_DEFINITION, Tables
from ferrule.passes.islands import Islands
from ferrule.passes.patching import FIELD_THUMB_BRANCH, PATCHED, patch, reaches

HOLE_FIELDS = 4
REFERENTS = 8


@cython.final
@cython.cclass
class Stamp:
    """A template, ready to be written many times. Set `referents` before each."""

    code: Span
    holes: Column32
    referents: Column64

    def __init__(self, arena: Arena, template: Template) -> None:
        self.code = arena.hold(memoryview(template.code))
        self.holes, self.referents = Column32(arena), Column64(arena, REFERENTS)
        self.holes.extend([number for hole in template.holes for number in hole])

    @cython.cfunc
    @cython.nogil
    def append(self, out: Buffer, base: int64_t) -> None:
        """`base` is the buffer's address."""
        start = out.append(self.code)
        for number in range(self.holes.size // HOLE_FIELDS):
            hole = number * HOLE_FIELDS
            at, kind, referent = start + self.holes.get(hole), self.holes.get(hole + 1), self.holes.get(hole + 2)
            target = self.referents.get(referent & ~ANCHORED) - self.holes.get(hole + 3)
            if patch(out, at, kind, 4, target - (base + start if referent & ANCHORED else 0), base + at) != PATCHED:
                too_far()


@cython.cfunc
@cython.nogil
def too_far() -> None:
    with cython.gil:
        raise FerruleError("a stub cannot reach its pointer, because the sections between them are too large")


def write_slots(indirections: Indirections, slots: Column32, atom: int64_t) -> None:
    tables: Tables = indirections.tables
    out: Buffer = Buffer(tables.arena, slots.size * tables.word_size)
    for slot in range(slots.size):
        if tables.symbols.kind.get(slots.get(slot)) == DEFINED:
            put_word(out, slot * tables.word_size, tables.word_size, indirections.address_of(slots.get(slot)))
    tables.fill(atom, out.view())


def write_stubs(indirections: Indirections, template: Template) -> None:
    tables: Tables = indirections.tables
    stamp: Stamp = Stamp(tables.arena, template)
    out: Buffer = Buffer(tables.arena)
    lazy_pointers = tables.atoms.address.get(indirections.lazy_pointers_atom)
    for stub in range(indirections.stubs.size):
        if indirections.is_lazy:
            stamp.referents.set(TO_POINTER, lazy_pointers + stub * tables.word_size)
        else:
            stamp.referents.set(TO_POINTER, indirections.slot_address(indirections.stubs.get(stub)))
        stamp.append(out, tables.atoms.address.get(indirections.stubs_atom))
    tables.fill(indirections.stubs_atom, out.view())


@cython.final
@cython.cclass
class LazyBinding:
    """At first a stub's pointer leads to a helper, which has dyld bind it. Weak definitions are bound at load time."""

    indirections: Indirections
    tables: Tables
    stubs: Column32  # those that are bound lazily
    programs: Column32  # for each of them, where its opcodes start
    helper_atom: int64_t
    cache_atom: int64_t
    binder: int64_t

    def __init__(self, indirections: Indirections) -> None:
        self.indirections, self.tables = indirections, indirections.tables
        self.stubs, self.programs = Column32(self.tables.arena), Column32(self.tables.arena)
        for stub in range(indirections.stubs.size if indirections.is_lazy else 0):
            symbol, offset = indirections.stubs.get(stub), stub * self.tables.word_size
            is_weak = self.tables.symbols.has(symbol, WEAK_DEFINITION)
            indirections.add_fixup(indirections.lazy_pointers_atom, offset, symbol if is_weak else 0, 0)
            if not is_weak:
                self.stubs.append(stub)

    def write_helpers(self, header: Template, entry: Template) -> None:
        out: Buffer = Buffer(self.tables.arena)
        stamp: Stamp = Stamp(self.tables.arena, header)
        word_size, base = self.tables.word_size, self.tables.atoms.address.get(self.helper_atom)
        pointers: Buffer = Buffer(self.tables.arena, self.indirections.stubs.size * word_size)
        pointers.put(0, self.tables.contents(self.indirections.lazy_pointers_atom))
        stamp.referents.set(TO_CACHE, self.tables.atoms.address.get(self.cache_atom))
        stamp.referents.set(TO_BINDER, self.indirections.slot_address(self.binder))
        stamp.append(out, base)
        stamp = Stamp(self.tables.arena, entry)
        stamp.referents.set(TO_HELPER, base)
        for position in range(self.stubs.size):
            put_word(pointers, self.stubs.get(position) * word_size, word_size, base + out.size)
            stamp.referents.set(TO_BIND_OFFSET, self.programs.get(position))
            stamp.append(out, base)
        self.tables.fill(self.helper_atom, out.view())
        self.tables.fill(self.indirections.lazy_pointers_atom, pointers.view())


def write_initializer_offsets(indirections: Indirections, initializers: Column32, base: int64_t, atom: int64_t) -> None:
    tables: Tables = indirections.tables
    cursor: Relocations = Relocations(tables)
    out: Buffer = Buffer(tables.arena, tables.atoms.length.get(atom))
    first: int64_t = 0
    for position in range(initializers.size):
        cursor.open(initializers.get(position))
        while cursor.advance():
            offset = indirections.destination(cursor) - base
            if cursor.size != tables.word_size or cursor.offset % tables.word_size or not 0 <= offset <= MAX_U32:
                cursor.fail(b"is in a list of initializers, so it must be a whole pointer to a function in the image")
            out.put32(4 * (first + cursor.offset // tables.word_size), offset)
        first += tables.atoms.length.get(initializers.get(position)) // tables.word_size
    tables.fill(atom, out.view())


@cython.final
@cython.cclass
class Relays:
    """This linker's branch islands. An island is an atom, and a relay is a template in it."""

    indirections: Indirections
    tables: Tables
    islands: Islands
    cursor: Relocations
    offsets: Column32  # by relay: where it lies on its island
    stamp: Stamp
    thumb_stamp: Stamp

    def __init__(self, indirections: Indirections, architecture: Architecture) -> None:
        self.indirections, self.tables = indirections, indirections.tables
        self.islands, self.cursor = Islands(self.tables.arena), Relocations(self.tables)
        self.offsets = Column32(self.tables.arena)
        self.stamp = Stamp(self.tables.arena, architecture.island or Template())
        self.thumb_stamp = Stamp(self.tables.arena, architecture.thumb_island or Template())

    def check_branches(self, atoms: Column32, first: int64_t, end: int64_t, island: int64_t) -> None:
        """Give the island a relay for each branch of a stretch that falls short."""
        with cython.nogil:
            for position in range(first, end):
                atom = atoms.get(position)
                self.cursor.open(atom)
                while self.cursor.advance():
                    if self.cursor.attributes & BRANCH and self.tables.symbols.kind.get(self.cursor.symbol) != PROBE:
                        self.check_branch(atom, island)

    @cython.cfunc
    @cython.nogil
    def check_branch(self, atom: int64_t, island: int64_t) -> None:
        offset, kind = self.cursor.offset, self.cursor.field
        target, place = self.indirections.destination(self.cursor), self.tables.atoms.address.get(atom) + offset
        if not reaches(u32(self.tables.contents(atom), offset), kind, target, place):
            name: int64_t = (self.cursor.symbol << 32 | self.cursor.atom) * 2 + (kind == FIELD_THUMB_BRANCH)
            self.islands.redirect(atom, offset, island, name, self.cursor.addend)
            if self.islands.island.size > self.offsets.size:
                size = self.thumb_stamp.code.size if kind == FIELD_THUMB_BRANCH else self.stamp.code.size
                self.offsets.append(self.tables.atoms.length.add(island, size))
                self.tables.atoms.align.set(island, 2)

    @cython.cfunc
    @cython.nogil
    def address_for(self, atom: int64_t, offset: int64_t) -> int64_t:
        """Return the address of a branch's relay, or 0."""
        relay = self.islands.relay_for(atom, offset)
        if relay == NOT_FOUND:
            return 0
        return self.tables.atoms.address.get(self.islands.island.get(relay)) + self.offsets.get(relay)

    def write_relays(self) -> list[tuple[int, int, int]]:
        """Return each relay's island and offset, and the symbol that it leads to or 0."""
        written = []
        stamp: Stamp
        buffers: dict[int, Buffer] = {}
        for relay in range(self.offsets.size):
            island = self.islands.island.get(relay)
            self.cursor.open(self.islands.first_branch_node.get(relay))
            while self.cursor.advance() and self.cursor.offset != self.islands.first_branch_offset.get(relay):
                pass
            stamp = self.thumb_stamp if self.cursor.field == FIELD_THUMB_BRANCH else self.stamp
            stamp.referents.set(TO_TARGET, self.indirections.destination(self.cursor))
            if island not in buffers:
                buffers[island] = Buffer(self.tables.arena)
            stamp.append(buffers[island], self.tables.atoms.address.get(island))
            written.append((island, self.offsets.get(relay), self.cursor.symbol))
        for atom, out in buffers.items():
            self.tables.fill(atom, out.view())
        return written
