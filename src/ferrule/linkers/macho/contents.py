"""Copying atoms into a piece of the image, and relocating them there."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.span import damaged, part, preload, starts_with
from ferrule.linkers.macho.arch.architecture import BIAS_SHIFT, BRANCH, DIFFERENCE, LOAD, Architecture
from ferrule.linkers.macho.fixups import FixupWriter
from ferrule.linkers.macho.frames import TO_CIE, Pointers
from ferrule.linkers.macho.hints import Hints
from ferrule.linkers.macho.references import Indirections, is_thread_offset
from ferrule.linkers.macho.relocations import RelocationError, Relocations
from ferrule.linkers.macho.stubs import Relays
from ferrule.linkers.macho.tables import ATOMS_AHEAD, HAS_HINTS, IS_FDE, PROBE, Atoms, Tables
from ferrule.passes.patching import (
    FIELD_DATA,
    FIELD_RELATIVE,
    FIELD_THUMB_BRANCH,
    MISALIGNED,
    PATCHED,
    patch,
    relax_load,
)

BYTES_AHEAD = 512
LONGEST_PADDING = 1 << 20  # a longer gap, which a huge alignment makes, is left as a hole in the file


@cython.final
@cython.cclass
class ContentWriter:
    """One thread's. It holds a piece until it is asked for the next."""

    tables: Tables
    atoms: Atoms
    indirections: Indirections
    pointers: Pointers
    hints: Hints
    relays: Relays
    fixups: FixupWriter
    cursor: Relocations
    out: Buffer
    address: int64_t  # of the piece
    thread_data: int64_t  # the address of the first thread-local data
    is_chained: cython.bint
    probe_sites: SpanColumn  # for a probe, and for asking if one is enabled; then the same in Thumb

    def __init__(
        self, relays: Relays, pointers: Pointers, hints: Hints, fixups: FixupWriter, architecture: Architecture
    ) -> None:
        self.tables, self.atoms, self.indirections = relays.tables, relays.tables.atoms, relays.indirections
        self.pointers, self.hints, self.relays, self.fixups = pointers, hints, relays, fixups
        self.cursor, self.out = Relocations(self.tables), Buffer(self.tables.arena)
        self.probe_sites = SpanColumn(self.tables.arena)
        for code in (*architecture.probe_sites, *architecture.thumb_probe_sites):
            self.probe_sites.append(self.tables.arena.hold(memoryview(code)))

    def write(self, atoms: Column32, first: int64_t, end: int64_t) -> memoryview:
        with cython.nogil:
            self.address = self.atoms.address.get(atoms.get(first))
            last = atoms.get(end - 1)
            limit = self.atoms.address.get(atoms.get(end)) if end < atoms.size else 0
            used = self.atoms.address.get(last) + self.atoms.length.get(last)
            clear(self.out)
            self.out.resize((limit if used < limit <= used + LONGEST_PADDING else used) - self.address)
            for position in range(first, end):
                self.expect(atoms.peek(position + ATOMS_AHEAD))
                self.write_atom(atoms.get(position))
            if self.is_chained:
                self.fixups.chain(self.out, self.address)
        return self.out.view()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect(self, atom: int64_t) -> None:
        contents = self.tables.contents(atom)
        preload(part(contents, 0, min(contents.size, BYTES_AHEAD)))
        self.tables.expect_relocations(atom)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def write_atom(self, atom: int64_t) -> None:
        at = self.atoms.address.get(atom) - self.address
        self.out.put(at, self.tables.contents(atom))
        self.cursor.open(atom)
        while self.cursor.advance():
            self.relocate(at + self.cursor.offset)
        if self.atoms.has(atom, HAS_HINTS):
            self.hints.apply(atom, self.out, at)
        elif self.atoms.has(atom, IS_FDE):
            self.write_pointers(atom, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def relocate(self, at: int64_t) -> None:
        target = self.indirections.destination(self.cursor)
        attributes, symbol = self.cursor.attributes, self.cursor.symbol
        if attributes & BRANCH:
            if target == self.cursor.addend and self.tables.symbols.kind.get(symbol) == PROBE:  # it has no address
                self.patch_probe(at)
                return
        elif attributes & LOAD:
            if not self.tables.symbols.slot.get(symbol) and relax_load(self.out, at, self.cursor.field) != PATCHED:
                self.cursor.fail(b"must be on an instruction that loads a pointer")
        elif self.cursor.field == FIELD_DATA or attributes & DIFFERENCE:
            target -= self.origin_of_datum()
        place = self.address + at + (attributes >> BIAS_SHIFT)
        status = patch(self.out, at, self.cursor.field, self.cursor.size, target, place)
        if status != PATCHED:
            self.relay_or_fail(at, status, target - place)

    @cython.cfunc
    @cython.nogil
    def origin_of_datum(self) -> int64_t:
        if self.cursor.minus_symbol:
            return self.tables.symbols.address.get(self.cursor.minus_symbol)
        if self.cursor.minus_atom:
            return self.atoms.address.get(self.cursor.subtrahend_atom())
        return self.thread_data if is_thread_offset(self.cursor) else 0

    @cython.cfunc
    @cython.nogil
    def relay_or_fail(self, at: int64_t, status: int64_t, distance: int64_t) -> None:
        relay = self.relays.address_for(self.cursor.owner, self.cursor.offset)
        is_thumb: cython.bint = self.cursor.field == FIELD_THUMB_BRANCH
        if relay and patch(self.out, at, self.cursor.field, 4, relay + is_thumb, self.address + at) == PATCHED:
            return
        if status == MISALIGNED:
            self.cursor.fail(b"has a target that is not aligned as the instruction requires")
        with cython.gil:
            cause = f"is out of range: its target is {distance} bytes away"
            raise RelocationError(cause, self.cursor.owner, self.cursor.offset, self.cursor.kind, self.cursor.symbol)

    @cython.cfunc
    @cython.nogil
    def patch_probe(self, at: int64_t) -> None:
        asks: cython.bint = starts_with(self.tables.symbols.name.get(self.cursor.symbol), b"___dtrace_isenabled")
        code = self.probe_sites.get(asks + 2 * (self.cursor.field == FIELD_THUMB_BRANCH))
        if self.cursor.offset + self.cursor.size < code.size:
            self.cursor.fail(b"must be on a call")
        self.out.put(at + self.cursor.size - code.size, code)

    @cython.cfunc
    @cython.nogil
    def write_pointers(self, fde: int64_t, start: int64_t) -> None:
        row = self.atoms.frame.get(fde)
        while self.pointers.atom.peek(row) == fde:
            at, size = start + self.pointers.offset.get(row), self.pointers.size.get(row)
            target = self.atoms.address.get(self.atoms.final(self.pointers.target.get(row)))
            target += self.pointers.target_offset.get(row)
            if size == TO_CIE:
                self.out.put32(at, self.address + at - target)
            elif patch(self.out, at, FIELD_RELATIVE, size, target, self.address + at) != PATCHED:
                damaged(self.tables.contents(fde), at - start, b"an FDE is too far from what it refers to")
            row += 1
