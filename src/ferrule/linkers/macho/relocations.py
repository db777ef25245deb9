"""Decoding an atom's relocations. They stay in the input, and each pass that needs them reads them through a cursor."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8
from ferrule.core.numbers import MAX_U32, sign_extend
from ferrule.core.span import Span, damaged, is_outside, literal, to_bytes, u8, u16, u32, u64
from ferrule.formats.macho.constants import R_SCATTERED
from ferrule.formats.macho.object import (
    R_EXTERN_SHIFT,
    R_FIELD_MASK,
    R_LENGTH_SHIFT,
    R_PCREL_SHIFT,
    R_TYPE_SHIFT,
    RELOCATION_SIZE,
    SCATTERED_LENGTH_SHIFT,
    SCATTERED_PCREL_SHIFT,
    SCATTERED_TYPE_SHIFT,
)
from ferrule.linkers.macho.arch.architecture import (
    ABSOLUTE,
    ADDEND,
    BIAS_SHIFT,
    BRANCH,
    BYTE1,
    DIFFERENCE,
    EXTERN,
    FIELD_MASK,
    FIELD_SHIFT,
    LOCAL,
    PAIRED,
    PCREL,
    POINTER,
    SUBTRAHEND,
)
from ferrule.linkers.macho.tables import LIVE, ROLE_ADDRESS_SIGNIFICANCE, Atoms, Sections, Tables
from ferrule.passes.patching import (
    FIELD_ARM_LOW,
    FIELD_DATA,
    FIELD_RELATIVE,
    FIELD_X86_RELATIVE,
    arm_branch_target,
    arm_half,
)


class RelocationError(Exception):
    """A relocation that cannot be used. The link adds names to the cause."""

    def __init__(self, cause: str, atom: int, offset: int, kind: int, symbol: int) -> None:
        super().__init__(cause)
        self.cause, self.atom, self.offset, self.kind, self.symbol = cause, atom, offset, kind, symbol


@cython.final
@cython.cclass
class Relocations:
    """After `advance`, the fields describe one relocation: target + addend - subtrahend.

    A target or subtrahend is a symbol or else an atom. The addend counts from the start of either.
    """

    tables: Tables
    atoms: Atoms
    sections: Sections
    owner: int64_t
    section: int64_t
    entries: Span
    data: Span
    start: int64_t
    length: int64_t
    index: int64_t
    end: int64_t
    first_entry: int64_t
    entry_count: int64_t
    first_section: int64_t
    end_section: int64_t
    recent: int64_t  # the atom that an address last led to

    offset: int64_t
    kind: int64_t
    attributes: int64_t
    field: int64_t
    size: int64_t
    symbol: int64_t
    atom: int64_t
    addend: int64_t
    minus_symbol: int64_t
    minus_atom: int64_t
    anchor: int64_t  # on 32-bit ARM, the offset of the label in the target atom

    def __init__(self, tables: Tables) -> None:
        self.tables, self.atoms, self.sections = tables, tables.atoms, tables.sections

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def open(self, atom: int64_t) -> None:
        self.owner = atom
        self.index, self.end = self.atoms.first_relocation.get(atom), self.atoms.end_relocation.get(atom)
        if self.index < self.end:
            self.start, self.length = self.atoms.start.get(atom), self.atoms.length.get(atom)
            if self.atoms.section.get(atom) != self.section:
                self.enter_section(self.atoms.section.get(atom))

    @cython.cfunc
    @cython.nogil
    def enter_section(self, section: int64_t) -> None:
        file = self.sections.file.get(section)
        self.section = section
        self.entries, self.data = self.sections.relocations.get(section), self.sections.data.get(section)
        self.first_entry = self.tables.files.first_entry.get(file)
        self.entry_count = self.tables.files.end_entry.get(file) - self.first_entry
        self.first_section = self.tables.files.first_section.get(file)
        self.end_section = self.tables.files.end_section.get(file)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def advance(self) -> cython.bint:
        if self.index >= self.end:
            return False
        self.symbol = self.atom = self.addend = self.minus_symbol = self.minus_atom = 0
        if self.tables.is_arm32:
            self.decode_arm()
            return True
        bits = self.read_entry()
        if self.attributes & (SUBTRAHEND | ADDEND):
            bits = self.read_second_entry(bits)
        if self.field <= FIELD_X86_RELATIVE and self.field != FIELD_RELATIVE:
            self.addend += self.stored_value()
        if bits >> R_EXTERN_SHIFT & 1:
            self.symbol = self.symbol_at(bits & R_FIELD_MASK)
        else:
            self.decode_local(bits & R_FIELD_MASK)
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def read_entry(self) -> int64_t:
        """Read and validate a plain entry, and return its second word."""
        entry = u64(self.entries, self.index * RELOCATION_SIZE)
        bits: int64_t = entry >> 32
        self.index += 1
        self.describe(entry & MAX_U32, bits >> R_TYPE_SHIFT, bits >> R_LENGTH_SHIFT & 3, bits >> R_PCREL_SHIFT & 1)
        if not self.attributes & (EXTERN if bits >> R_EXTERN_SHIFT & 1 else LOCAL):
            self.fail(b"must be extern" if self.attributes & EXTERN else b"must not be extern")
        return bits

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def describe(self, address: int64_t, kind: int64_t, length: int64_t, is_relative: int64_t) -> None:
        self.offset, self.kind = address - self.start, kind
        self.attributes = self.tables.attributes.get(kind)
        self.field = self.attributes >> FIELD_SHIFT & FIELD_MASK
        self.size = 4 if self.field == FIELD_ARM_LOW else 1 << length
        needed = BYTE1 << length | (PCREL if is_relative else ABSOLUTE)
        if self.attributes & needed != needed or is_outside(self.offset, self.size, self.length):
            self.reject(needed & ~self.attributes)

    @cython.cfunc
    @cython.nogil
    def reject(self, missing: int64_t) -> None:
        if self.attributes == 0:
            self.fail(b"has a type that is not known")
        elif missing & (PCREL | ABSOLUTE):
            self.fail(b"must not be PC-relative" if missing & PCREL else b"must be PC-relative")
        elif missing:
            self.fail(b"has a width that its type does not allow")
        elif self.tables.role_of(self.owner) != ROLE_ADDRESS_SIGNIFICANCE:
            self.fail(b"lies outside its section, or across two subsections")

    @cython.cfunc
    @cython.nogil
    def fail(self, cause: cython.p_const_char) -> None:
        with cython.gil:
            raise RelocationError(to_bytes(literal(cause)).decode(), self.owner, self.offset, self.kind, self.symbol)

    @cython.cfunc
    @cython.nogil
    def read_second_entry(self, first: int64_t) -> int64_t:
        is_subtraction: cython.bint = self.attributes & SUBTRAHEND != 0
        offset = self.offset
        if is_subtraction:
            self.minus_symbol = self.symbol_at(first & R_FIELD_MASK)
        else:
            self.addend = sign_extend(first & R_FIELD_MASK, 24)
        if self.index == self.end:
            self.fail(b"lacks the second relocation of its pair")
        bits = self.read_entry()
        if (
            self.offset != offset
            or self.attributes & (SUBTRAHEND | ADDEND)
            or is_subtraction != (self.field == FIELD_DATA)
        ):
            self.fail(b"cannot be the second relocation of this pair")
        self.attributes &= ~POINTER
        return bits

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def stored_value(self) -> int64_t:
        at = self.start + self.offset
        if self.size == 4:
            value = u32(self.data, at)
            is_address: cython.bint = self.attributes & POINTER != 0 and self.tables.word_size == 4
            return value if is_address else sign_extend(value, 32) + (self.attributes >> BIAS_SHIFT)
        if self.size == 1:
            return sign_extend(u8(self.data, at), 8)
        return 0 if self.data.size < 8 else cython.cast(int64_t, u64(self.data, at))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_at(self, index: int64_t) -> int64_t:
        symbol = self.tables.files.entries.get(self.first_entry + index) if index < self.entry_count else 0
        if symbol == 0:
            self.fail(b"names a symbol that does not exist, or that is in a section that is not linked")
        return symbol

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def own_address(self) -> int64_t:
        """Return the field's address in its object."""
        return self.sections.address.get(self.section) + self.start + self.offset

    @cython.cfunc
    @cython.nogil
    def decode_local(self, ordinal: int64_t) -> None:
        address = self.addend + (self.own_address() + self.size if self.attributes & PCREL else 0)
        if not 1 <= ordinal <= self.end_section - self.first_section:
            self.fail(b"names a section that does not exist")
        self.atom = self.atom_in(self.first_section + ordinal - 1, address)
        self.addend = address - self.object_address(self.atom)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def object_address(self, atom: int64_t) -> int64_t:
        return self.sections.address.get(self.atoms.section.get(atom)) + self.atoms.start.get(atom)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def atom_in(self, section: int64_t, address: int64_t) -> int64_t:
        first, end = self.sections.first_atom.get(section), self.sections.end_atom.get(section)
        offset = address - self.sections.address.get(section)
        if first == end:
            self.fail(b"refers to a section that is not linked")
        self.recent = self.atoms.near(first, end, offset, self.recent - 1)  # tables of functions are read backwards
        return self.recent

    @cython.cfunc
    @cython.nogil
    def atom_at(self, address: int64_t) -> int64_t:
        """Return the atom that has an address of the object, or that ends there."""
        section = self.section_at(address)
        if not section:
            self.fail(b"refers to an address that is in no section")
        return self.atom_in(section, address)

    @cython.cfunc
    @cython.nogil
    def listed_atom(self, file: int64_t, address: int64_t, table: Span, at: int64_t) -> int64_t:
        """`atom_at`, for an address that is not from a relocation but from this offset of one of an object's tables."""
        if self.sections.file.get(self.section) != file:
            self.enter_file(file)
        section = self.section_at(address)
        if not section:
            damaged(table, at, b"a hint or an entry for data in code has an address that is in no section")
        return self.atom_in(section, address)

    @cython.cfunc
    @cython.nogil
    def enter_file(self, file: int64_t) -> None:
        first = self.tables.files.first_section.get(file)
        self.enter_section(first if first < self.tables.files.end_section.get(file) else 0)

    @cython.cfunc
    @cython.nogil
    def section_at(self, address: int64_t) -> int64_t:
        found: int64_t = 0
        for section in range(self.first_section, self.end_section):
            start = self.sections.address.get(section)
            end = start + self.sections.length.get(section)
            if self.sections.first_atom.get(section) < self.sections.end_atom.get(section):
                if start <= address < end or (address == end and not found):
                    found = section
        return found

    @cython.cfunc
    @cython.nogil
    def decode_arm(self) -> None:
        first, second = (
            u32(self.entries, self.index * RELOCATION_SIZE),
            u32(self.entries, self.index * RELOCATION_SIZE + 4),
        )
        if first & R_SCATTERED:
            length = first >> SCATTERED_LENGTH_SHIFT & 3
            self.index += 1
            self.describe(
                first & R_FIELD_MASK, first >> SCATTERED_TYPE_SHIFT & 0xF, length, first >> SCATTERED_PCREL_SHIFT & 1
            )
        else:
            length = self.read_entry() >> R_LENGTH_SHIFT & 3
        self.addend = self.stored_arm_value(length)
        if first & R_SCATTERED:
            self.atom = self.atom_at(second)
        elif second >> R_EXTERN_SHIFT & 1:
            self.symbol = self.symbol_at(second & R_FIELD_MASK)
            self.addend &= ~1 if self.attributes & BRANCH else -1  # the symbol knows if it is Thumb
        elif 1 <= second & R_FIELD_MASK <= self.end_section - self.first_section:
            self.atom = self.atom_in(self.first_section + (second & R_FIELD_MASK) - 1, self.addend)
        else:
            self.fail(b"names a section that does not exist")
        self.anchor = (second if first & R_SCATTERED else self.addend) - self.object_address(self.atom)
        if self.attributes & DIFFERENCE:
            self.minus_atom = self.atom_at(u32(self.entries, self.index * RELOCATION_SIZE + 4))
            self.addend += self.object_address(self.minus_atom)
        self.addend -= self.object_address(self.atom)
        self.index += self.attributes & PAIRED != 0

    @cython.cfunc
    @cython.nogil
    def stored_arm_value(self, length: int64_t) -> int64_t:
        stored = u32(self.data, self.start + self.offset)
        if self.attributes & PAIRED and self.index == self.end:
            self.fail(b"lacks its PAIR")
        if self.attributes & BRANCH:
            return arm_branch_target(stored, self.field, self.own_address())
        if self.field == FIELD_ARM_LOW:
            self.field += length
            half, other = arm_half(stored, self.field), u16(self.entries, self.index * RELOCATION_SIZE)
            stored = half << 16 | other if length & 1 else other << 16 | half
        return sign_extend(stored, 32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def target_atom(self) -> int64_t:
        """Return the atom that will hold the target, or 0."""
        return self.atoms.final(self.tables.symbols.atom.get(self.symbol) if self.symbol else self.atom)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def subtrahend_atom(self) -> int64_t:
        return self.atoms.final(
            self.tables.symbols.atom.get(self.minus_symbol) if self.minus_symbol else self.minus_atom
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def target_offset(self) -> int64_t:
        return self.addend + (self.tables.symbols.value.get(self.symbol) if self.symbol else 0)

    def listed(self, atom: int64_t) -> list[tuple[int, int, int, int]]:
        """For plain Python: each relocation's offset, symbol, target atom, and offset in that atom."""
        found = []
        self.open(atom)
        while self.advance():
            found.append((self.offset, self.symbol, self.target_atom(), self.target_offset()))
        return found

    def uses_of(self, wanted: Column8) -> list[tuple[int, int, int]]:
        """Return the symbol, atom and offset of each live reference to a flagged symbol."""
        found = []
        for atom in range(self.atoms.section.size):
            if self.atoms.has(atom, LIVE):
                self.open(atom)
                while self.advance():
                    found += [(each, atom, self.offset) for each in (self.symbol, self.minus_symbol) if wanted[each]]
        return found
