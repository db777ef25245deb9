"""Linker optimisation hints: the compiler lists sequences that start with ADRP, and the linker shortens those whose
targets turn out to be near. Instructions become NOPs, so nothing moves.

A hint is a kind, a count of addresses, and the addresses of its instructions in the object, all in LEB128.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.numbers import fits
from ferrule.core.span import is_outside, u32
from ferrule.formats.macho.leb128 import Stream
from ferrule.linkers.macho.arch.arm64 import A64_NOP
from ferrule.linkers.macho.key_sorter import KeySorter
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import HAS_HINTS, LIVE, Tables
from ferrule.passes.arm64_fields import (
    IMMEDIATE_BITS,
    IMMEDIATE_MASK,
    IMMEDIATE_SHIFT,
    PAGE_SHIFT,
    access_scale,
    address_addend,
    immediate_of,
    with_address,
    with_field,
)
from ferrule.passes.patching import A64_ADD

LOH_ADRP_ADRP = 1
LOH_ADRP_LDR = 2
LOH_ADRP_ADD_LDR = 3
LOH_ADRP_LDR_GOT_LDR = 4
LOH_ADRP_ADD = 7
LOH_ADRP_LDR_GOT = 8
HINT_ROW = 5  # the atom, the kind and three offsets

ADRP_MASK = 0x9F00_0000
ADRP = 0x9000_0000
ADR = 0x1000_0000
ADD_MASK = 0xFFC0_0000
LDR_UNSIGNED_MASK = 0x3FC0_0000
LDR_UNSIGNED = 0x3940_0000
LDR_SIGNED_MASK = 0x3F80_0000
LDR_SIGNED = 0x3980_0000
LDR_VECTOR_MASK = 0x3F40_0000
LDR_VECTOR = 0x3D40_0000
LDR_LITERAL = 0x1800_0000
LITERAL_VECTOR = 0x0400_0000
LITERAL_SIGNED = 0x8000_0000
REGISTER = 0x1F
BASE_SHIFT = 5
BASE_REGISTER = REGISTER << BASE_SHIFT
REACH_BITS = 21  # of ADR, and of a load from a literal
LITERAL_OFFSET_MASK = 0x7_FFFF


@cython.final
@cython.cclass
class Hints:
    tables: Tables
    rows: Column32
    first_rows: DigestTable  # numbers the atoms that have hints
    starts: Column32  # by that number
    found: Column32
    sorter: KeySorter
    cursor: Relocations
    stream: Stream

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.rows, self.starts, self.found = Column32(tables.arena), Column32(tables.arena), Column32(tables.arena)
        self.first_rows, self.sorter = DigestTable(tables.arena), KeySorter(tables.arena)
        self.cursor, self.stream = Relocations(tables), Stream()

    def read_hints(self) -> None:
        with cython.nogil:
            for file in range(1, self.tables.files.hints.size):
                if self.tables.files.hints.get(file).size:
                    self.read_file(file)

    @cython.cfunc
    @cython.nogil
    def read_file(self, file: int64_t) -> None:
        self.stream.start(self.tables.files.hints.get(file), 0)
        clear(self.found)
        self.sorter.start()
        while self.stream.at < self.stream.data.size:
            kind = self.stream.count()
            if kind == 0:
                break
            self.read_hint(kind, self.stream.count(), file)
        self.sorter.sort()
        for position in range(self.sorter.pairs.size):
            first = self.sorter.index_at(position) * HINT_ROW
            atom = self.found.get(first)
            if not self.tables.atoms.has(atom, HAS_HINTS):
                self.tables.atoms.mark(atom, HAS_HINTS)
                self.first_rows.add(mix(Digest(0, 0), atom, 0))
                self.starts.append(self.rows.size)
            for column in range(HINT_ROW):
                self.rows.append(self.found.get(first + column))

    @cython.cfunc
    @cython.nogil
    def read_hint(self, kind: int64_t, count: int64_t, file: int64_t) -> None:
        """Skip one that spans atoms, since they may end up apart."""
        first = self.found.size
        self.found.resize(first + HINT_ROW)
        is_usable: cython.bint = count == (3 if kind in (LOH_ADRP_ADD_LDR, LOH_ADRP_LDR_GOT_LDR) else 2)
        atom: int64_t = 0
        for position in range(count):
            address = self.stream.count()
            atom = atom or self.cursor.listed_atom(file, address, self.stream.data, self.stream.at - 1)
            offset = address - self.cursor.object_address(atom)
            is_usable = is_usable and not is_outside(offset, 4, self.tables.atoms.length.get(atom))
            if is_usable:
                self.found.set(first + 2 + position, offset)
        if is_usable and self.tables.atoms.has(atom, LIVE):
            self.found.set(first, atom)
            self.found.set(first + 1, kind)
            # A pair of ADRPs goes last, when the other hints have had their chance to remove the first of them.
            number = atom - self.tables.files.first_atom.get(file)
            self.sorter.add(2 * number + (kind == LOH_ADRP_ADRP), first // HINT_ROW)

    @cython.cfunc
    @cython.nogil
    def apply(self, atom: int64_t, out: Buffer, at: int64_t) -> None:
        """Shorten a relocated atom, which lies at this offset of the buffer."""
        row = self.starts.get(self.first_rows.find(mix(Digest(0, 0), atom, 0)))
        base = self.tables.atoms.address.get(atom) - at
        while self.rows.peek(row) == atom:
            kind = self.rows.get(row + 1)
            first, second, third = at + self.rows.get(row + 2), at + self.rows.get(row + 3), at + self.rows.get(row + 4)
            if u32(out.span(), first) & ADRP_MASK == ADRP:
                apply_hint(out, base, kind, first, second, third, self.tables.word_size)
            row += HINT_ROW


@cython.cfunc
@cython.nogil
def apply_hint(
    out: Buffer, base: int64_t, kind: int64_t, first: int64_t, second: int64_t, third: int64_t, word_size: int64_t
) -> None:
    adrp, middle, last = u32(out.span(), first), u32(out.span(), second), u32(out.span(), third)
    page = page_of(adrp, base + first)
    if kind == LOH_ADRP_ADRP:
        if middle & (ADRP_MASK | REGISTER) == adrp & (ADRP_MASK | REGISTER) and page_of(middle, base + second) == page:
            out.put32(second, A64_NOP)
        return
    if not is_based_on(middle, adrp):
        return
    is_add: cython.bint = middle & ADD_MASK == A64_ADD
    feeds_load: cython.bint = is_load(last) and is_based_on(last, middle)
    if is_add and kind in (LOH_ADRP_ADD, LOH_ADRP_LDR_GOT):
        use_adr(out, first, second, page + offset_in(middle) - (base + first))
    elif is_add and kind in (LOH_ADRP_ADD_LDR, LOH_ADRP_LDR_GOT_LDR) and feeds_load:
        shorten_add_and_load(out, base, first, second, third, page + offset_in(middle))
    elif is_load(middle):
        loads_pointer: cython.bint = 1 << access_scale(middle) == word_size and middle & LDR_VECTOR_MASK != LDR_VECTOR
        if kind in (LOH_ADRP_LDR, LOH_ADRP_LDR_GOT) or (kind == LOH_ADRP_LDR_GOT_LDR and feeds_load and loads_pointer):
            if use_literal(out, second, page + offset_in(middle) - (base + second)):
                out.put32(first, A64_NOP)


@cython.cfunc
@cython.nogil
def shorten_add_and_load(
    out: Buffer, base: int64_t, first: int64_t, second: int64_t, third: int64_t, target: int64_t
) -> None:
    add, load = u32(out.span(), second), u32(out.span(), third)
    offset, scale = offset_in(add) + offset_in(load), access_scale(load)
    if use_literal(out, third, target + offset_in(load) - (base + third)):
        out.put32(first, A64_NOP)
        out.put32(second, A64_NOP)
    elif not use_adr(out, first, second, target - (base + first)):
        if offset >> scale << scale == offset and offset >> scale <= IMMEDIATE_MASK:
            out.put32(second, A64_NOP)
            load = with_field(load, IMMEDIATE_SHIFT, IMMEDIATE_BITS, offset >> scale)
            out.put32(third, load & ~BASE_REGISTER | add & BASE_REGISTER)


@cython.cfunc
@cython.nogil
def use_adr(out: Buffer, first: int64_t, second: int64_t, distance: int64_t) -> cython.bint:
    if not fits(distance, REACH_BITS) or not fits(-distance, REACH_BITS):
        return False
    out.put32(first, with_address(ADR, distance) | u32(out.span(), second) & REGISTER)
    out.put32(second, A64_NOP)
    return True


@cython.cfunc
@cython.nogil
def use_literal(out: Buffer, at: int64_t, distance: int64_t) -> cython.bint:
    load = u32(out.span(), at)
    scale = access_scale(load)
    if scale < 2 or distance & 3 or not fits(distance, REACH_BITS):
        return False
    kind = (scale - 2) << 30
    if load & LDR_VECTOR_MASK == LDR_VECTOR:
        kind |= LITERAL_VECTOR
    elif load & LDR_SIGNED_MASK == LDR_SIGNED:
        kind |= LITERAL_SIGNED
    out.put32(at, LDR_LITERAL | kind | (distance >> 2 & LITERAL_OFFSET_MASK) << BASE_SHIFT | load & REGISTER)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
def page_of(adrp: int64_t, address: int64_t) -> int64_t:
    return ((address >> PAGE_SHIFT) + address_addend(adrp)) * (1 << PAGE_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_load(instruction: int64_t) -> cython.bint:
    if instruction & LDR_SIGNED_MASK == LDR_SIGNED:
        return instruction >> 30 != 3
    return instruction & LDR_UNSIGNED_MASK == LDR_UNSIGNED or instruction & LDR_VECTOR_MASK == LDR_VECTOR


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_based_on(instruction: int64_t, earlier: int64_t) -> cython.bint:
    return instruction >> BASE_SHIFT & REGISTER == earlier & REGISTER


@cython.cfunc
@cython.inline
@cython.nogil
def offset_in(instruction: int64_t) -> int64_t:
    return immediate_of(instruction) << access_scale(instruction)
