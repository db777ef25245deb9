"""Giving functions their compact unwind entries while their object is scanned, where that needs no other object.

Most entries are plain: they cover one whole atom, and have no personality routine, LSDA or FDE. Such an entry goes into
`Atoms.unwinding` and loses its relocation, so that `frames` has only the others to read.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, part, rest, u32, u64
from ferrule.formats.macho.object import R_FIELD_MASK, R_LENGTH_SHIFT, RELOCATION_SIZE, word
from ferrule.formats.macho.unwind_info import ENTRY_ENCODING_64, ENTRY_LENGTH_64, ENTRY_SIZE_64, UNWIND_MODE_MASK
from ferrule.linkers.macho.tables import (
    HAS_INNER_SYMBOLS,
    IS_CODE,
    MOST_PADDING,
    PADDING_SHIFT,
    PLAIN_ENCODING_MASK,
    Atoms,
    Sections,
)

POINTER_TO_SECTION = 3 << R_LENGTH_SHIFT  # a relocation's bits: UNSIGNED, of eight bytes, and not extern


@cython.final
@cython.cclass
class PlainFrames:
    """Its tables hold one 64-bit object."""

    sections: Sections
    atoms: Atoms
    dwarf_mode: int64_t
    counts: Column32  # by entry, how many relocations it has; the last row is for those outside the section
    others: Buffer  # the relocations that are left, of every object so far
    recent: int64_t

    def __init__(self, sections: Sections, atoms: Atoms, dwarf_mode: int64_t) -> None:
        self.sections, self.atoms, self.dwarf_mode = sections, atoms, dwarf_mode
        self.counts, self.others = Column32(atoms.start.arena), Buffer(atoms.start.arena)

    @cython.cfunc
    @cython.nogil
    def take_from(self, section: int64_t) -> None:
        data, relocations = self.sections.data.get(section), self.sections.relocations.get(section)
        count, start = relocations.size // RELOCATION_SIZE, self.others.size
        clear(self.counts)
        self.counts.resize(data.size // ENTRY_SIZE_64 + 1)
        for index in range(count):
            self.counts.add(min(u32(relocations, index * RELOCATION_SIZE) // ENTRY_SIZE_64, self.counts.size - 1), 1)
        for index in range(count):
            relocation = part(relocations, index * RELOCATION_SIZE, RELOCATION_SIZE)
            if not self.take(data, u64(relocation, 0) & MAX_U32, u64(relocation, 0) >> 32):
                self.others.append(relocation)
        self.sections.relocations.set(section, rest(self.others.span(), start))
        left = (self.others.size - start) // RELOCATION_SIZE
        self.atoms.end_relocation.set(self.sections.first_atom.get(section), left)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take(self, data: Span, at: int64_t, bits: int64_t) -> cython.bint:
        entry = part(data, at, ENTRY_SIZE_64)
        if bits & ~R_FIELD_MASK != POINTER_TO_SECTION or at % ENTRY_SIZE_64 or entry.size == 0:
            return False
        encoding = u32(entry, ENTRY_ENCODING_64)
        is_plain: cython.bint = 0 < encoding <= PLAIN_ENCODING_MASK and encoding & UNWIND_MODE_MASK != self.dwarf_mode
        if not is_plain or self.counts.get(at // ENTRY_SIZE_64) > 1:
            return False
        if not self.find_function((bits & R_FIELD_MASK) - 1, word(entry, 0, 8)):
            return False
        padding = self.atoms.length.get(self.recent) - u32(entry, ENTRY_LENGTH_64)
        if not 0 <= padding <= MOST_PADDING or self.atoms.unwinding.get(self.recent):
            return False
        self.atoms.unwinding.set(self.recent, padding << PADDING_SHIFT | encoding)
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def find_function(self, section: int64_t, address: int64_t) -> cython.bint:
        """Tell whether an atom that is one function starts at an address. If so, it is now `recent`."""
        first, end = self.sections.first_atom.peek(section), self.sections.end_atom.peek(section)
        if first == end:
            return False
        offset = address - self.sections.address.get(section)
        self.recent = self.atoms.near(first, end, offset, self.recent - 1)
        is_function: cython.bint = self.atoms.flags.get(self.recent) & (IS_CODE | HAS_INNER_SYMBOLS) == IS_CODE
        return is_function and self.atoms.start.get(self.recent) == offset and self.atoms.length.get(self.recent) > 0
