"""Cutting one object's sections into atoms, and giving each atom its run of the section's relocations."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, damaged, equal, find, literal, part, require, rest, u32
from ferrule.formats.macho.constants import (
    INDIRECT_SYMBOL_ABS,
    INDIRECT_SYMBOL_LOCAL,
    R_SCATTERED,
    S_4BYTE_LITERALS,
    S_8BYTE_LITERALS,
    S_16BYTE_LITERALS,
    S_ATTR_DEBUG,
    S_ATTR_PURE_INSTRUCTIONS,
    S_COALESCED,
    S_CSTRING_LITERALS,
    S_MOD_INIT_FUNC_POINTERS,
    S_NON_LAZY_SYMBOL_POINTERS,
    S_REGULAR,
    S_THREAD_LOCAL_VARIABLE_POINTERS,
    SECTION_TYPE,
)
from ferrule.formats.macho.eh_frame import CIE_POINTER
from ferrule.formats.macho.object import (
    R_EXTERN_SHIFT,
    R_FIELD_MASK,
    R_LENGTH_SHIFT,
    R_TYPE_SHIFT,
    RELOCATION_SIZE,
    SCATTERED_LENGTH_SHIFT,
    SCATTERED_TYPE_SHIFT,
    SECTION_ALIGN,
    SECTION_FLAGS,
    SECTION_RESERVED1,
    MachObject,
)
from ferrule.linkers.macho.key_sorter import KeySorter
from ferrule.linkers.macho.tables import (
    IS_CODE,
    IS_FDE,
    LIVE,
    ROLE_ADDRESS_SIGNIFICANCE,
    ROLE_CALL_GRAPH,
    ROLE_COMPACT_UNWIND,
    ROLE_EH_FRAME,
    ROLE_IGNORED,
    ROLE_IMAGE_INFO,
    ROLE_INITIALIZERS,
    ROLE_PLAIN,
    ROLE_RECORDS,
    ROLE_STRINGS,
    ROLE_WORDS,
    Atoms,
    Sections,
    Tables,
)

ARM_PAIR_TYPE = 1
USER_ATTRIBUTES = 0xFF00_0000
CFSTRING_WORDS = 4


@cython.final
@cython.cclass
class Splitter:
    """Its tables hold one object, and count from 0."""

    arena: Arena
    reader: MachObject
    sections: Sections
    atoms: Atoms
    sorter: KeySorter
    is_arm32: cython.bint
    initializers_become_offsets: cython.bint
    splits_selectors: cython.bint

    def __init__(self, tables: Tables, initializers_become_offsets: cython.bint, splits_selectors: cython.bint) -> None:
        self.arena = tables.arena
        self.reader = MachObject()
        self.sections, self.atoms, self.sorter = Sections(self.arena), Atoms(self.arena), KeySorter(self.arena)
        self.is_arm32 = tables.is_arm32
        self.initializers_become_offsets = initializers_become_offsets
        self.splits_selectors = splits_selectors

    @cython.cfunc
    @cython.nogil
    def read_section(self, section: int64_t) -> None:
        self.reader.read_section(section)
        self.sections.role.set(section, self.role_of(section))
        self.sections.data.set(section, self.reader.contents)
        self.sections.relocations.set(section, self.reader.table)
        self.sections.address.set(section, self.reader.section_address(section))
        self.sections.length.set(section, self.reader.section_size(section))
        self.sections.flags.set(section, self.reader.section_field(section, SECTION_FLAGS))
        self.sections.align.set(section, self.reader.section_field(section, SECTION_ALIGN))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_named(self, section: int64_t, segment: cython.p_const_char, name: cython.p_const_char) -> cython.bint:
        has_name: cython.bint = equal(self.reader.section_name(section), literal(name))
        return has_name and equal(self.reader.segment_name(section), literal(segment))

    @cython.cfunc
    @cython.nogil
    def role_of(self, section: int64_t) -> int64_t:
        flags, segment = self.reader.section_field(section, SECTION_FLAGS), self.reader.segment_name(section)
        kind = flags & SECTION_TYPE
        if flags & S_ATTR_DEBUG and equal(segment, literal(b"__DWARF")):
            return ROLE_IGNORED
        if equal(segment, literal(b"__LLVM")):
            return ROLE_CALL_GRAPH if self.is_named(section, b"__LLVM", b"__cg_profile") else ROLE_IGNORED
        if kind == S_CSTRING_LITERALS:
            return ROLE_STRINGS
        if kind in (S_4BYTE_LITERALS, S_8BYTE_LITERALS, S_16BYTE_LITERALS):
            return ROLE_WORDS
        if kind == S_MOD_INIT_FUNC_POINTERS and self.initializers_become_offsets:
            return ROLE_INITIALIZERS
        if self.is_named(section, b"__TEXT", b"__eh_frame"):
            return ROLE_EH_FRAME
        if self.is_named(section, b"__LD", b"__compact_unwind"):
            return ROLE_COMPACT_UNWIND
        if self.is_named(section, b"__DATA", b"__llvm_addrsig"):
            return ROLE_ADDRESS_SIGNIFICANCE
        if equal(self.reader.section_name(section), literal(b"__objc_imageinfo")):
            return ROLE_IMAGE_INFO
        return ROLE_RECORDS if self.record_size(section) else ROLE_PLAIN

    @cython.cfunc
    @cython.nogil
    def record_size(self, section: int64_t) -> int64_t:
        kind = self.reader.section_field(section, SECTION_FLAGS) & SECTION_TYPE
        if kind in (S_4BYTE_LITERALS, S_8BYTE_LITERALS, S_16BYTE_LITERALS):
            return 4 if kind == S_4BYTE_LITERALS else 8 if kind == S_8BYTE_LITERALS else 16
        if self.is_named(section, b"__DATA", b"__cfstring"):
            return CFSTRING_WORDS * self.reader.word_size
        if self.is_named(section, b"__DATA", b"__objc_classrefs") or self.has_indirect_symbols(section):
            return self.reader.word_size
        return (
            self.reader.word_size
            if self.splits_selectors and self.is_named(section, b"__DATA", b"__objc_selrefs")
            else 0
        )

    @cython.cfunc
    @cython.nogil
    def has_indirect_symbols(self, section: int64_t) -> cython.bint:
        kind = self.reader.section_field(section, SECTION_FLAGS) & SECTION_TYPE
        return self.is_arm32 and kind in (S_NON_LAZY_SYMBOL_POINTERS, S_THREAD_LOCAL_VARIABLE_POINTERS)

    @cython.cfunc
    @cython.nogil
    def is_code(self, section: int64_t) -> cython.bint:
        flags = self.sections.flags.get(section)
        if flags & SECTION_TYPE not in (S_REGULAR, S_COALESCED):
            return False
        if flags & USER_ATTRIBUTES == S_ATTR_PURE_INSTRUCTIONS:
            return True
        return self.is_named(section, b"__TEXT", b"__StaticInit") or self.is_named(section, b"__TEXT", b"__textcoal_nt")

    @cython.cfunc
    @cython.nogil
    def start_atoms(self, section: int64_t) -> None:
        """Cut a section by its contents. One that symbols will cut starts as a single atom."""
        role, align = self.sections.role.get(section), self.sections.align.get(section)
        self.sections.first_atom.set(section, self.atoms.section.size)
        if role == ROLE_STRINGS:
            self.split_strings(section)
        elif role in (ROLE_WORDS, ROLE_RECORDS):
            self.split_records(section, self.record_size(section))
        elif role == ROLE_EH_FRAME:
            self.split_frames(section)
        elif role != ROLE_IGNORED:
            flags = (LIVE if role in (ROLE_PLAIN, ROLE_INITIALIZERS) else 0) | (IS_CODE if self.is_code(section) else 0)
            self.atoms.add(section, 0, self.sections.length.get(section), align, flags)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def cut(self, section: int64_t, offset: int64_t) -> int64_t:
        """End the last atom at an offset, and return a new one that has the rest."""
        last = self.atoms.section.size - 1
        length = offset - self.atoms.start.get(last)
        remaining = self.atoms.length.get(last) - length
        self.atoms.length.set(last, length)
        align = alignment_at(self.sections.address.get(section) + offset, self.sections.align.get(section))
        return self.atoms.add(section, offset, remaining, align, self.atoms.flags.get(last) & (LIVE | IS_CODE))

    @cython.cfunc
    @cython.nogil
    def split_strings(self, section: int64_t) -> None:
        data, align = self.sections.data.get(section), self.sections.align.get(section)
        at: int64_t = 0
        while at < data.size:
            length = find(rest(data, at), 0) + 1
            if length == 0:
                damaged(data, at, b"a string literal is not null terminated")
            self.atoms.add(section, at, length, alignment_at(at, align), LIVE)
            at += length

    @cython.cfunc
    @cython.nogil
    def split_records(self, section: int64_t, size: int64_t) -> None:
        data, align = self.sections.data.get(section), self.sections.align.get(section)
        if self.sections.role.get(section) == ROLE_WORDS:
            align = alignment_at(size, 4)
        if data.size % size:
            damaged(data, data.size - data.size % size, b"a section of fixed-size records ends inside one")
        for record in range(data.size // size):
            self.atoms.add(section, record * size, size, alignment_at(record * size, align), LIVE)

    @cython.cfunc
    @cython.nogil
    def split_frames(self, section: int64_t) -> None:
        """An FDE is live only once its function has claimed it."""
        data = self.sections.data.get(section)
        at: int64_t = 0
        while at < data.size and u32(data, at):
            length = 4 + u32(data, at)
            require(data, at, length, b"a CIE or FDE extends past the end of __eh_frame")
            self.atoms.add(section, at, length, 0, IS_FDE if u32(data, at + CIE_POINTER) else LIVE)
            at += length

    @cython.cfunc
    @cython.nogil
    def finish_atoms(self, section: int64_t) -> None:
        first, end = self.sections.first_atom.get(section), self.atoms.section.size
        self.sections.end_atom.set(section, end)
        if self.has_indirect_symbols(section):
            self.restate_indirect_symbols(section)
        relocations = self.sections.relocations.get(section)
        role = self.sections.role.get(section)
        if first == end or relocations.size == 0:
            return
        if role in (ROLE_STRINGS, ROLE_WORDS):
            damaged(relocations, 0, b"a section of literals has relocations")
        if end - first == 1:
            self.atoms.end_relocation.set(first, relocations.size // RELOCATION_SIZE)
        elif not self.share_relocations(relocations, first, end):
            self.regroup_relocations(section, first, end)
            self.share_relocations(self.sections.relocations.get(section), first, end)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def offset_of(self, relocations: Span, index: int64_t) -> int64_t:
        first = u32(relocations, index * RELOCATION_SIZE)
        if self.is_arm32 and index and arm_type(relocations, index) == ARM_PAIR_TYPE:
            first = u32(relocations, (index - 1) * RELOCATION_SIZE)
        return first & R_FIELD_MASK if first & R_SCATTERED else first

    @cython.cfunc
    @cython.nogil
    def share_relocations(self, relocations: Span, first: int64_t, end: int64_t) -> cython.bint:
        """Assemblers list relocations from the last to the first. Return False if these are in another order."""
        count = relocations.size // RELOCATION_SIZE
        index: int64_t = 0
        limit: int64_t = MAX_U32
        for atom in range(end - 1, first - 1, -1):
            start = self.atoms.start.get(atom)
            self.atoms.first_relocation.set(atom, index)
            while index < count and start <= self.offset_of(relocations, index) < limit:
                index += 1
            self.atoms.end_relocation.set(atom, index)
            limit = start
        return index == count

    @cython.cfunc
    @cython.nogil
    def regroup_relocations(self, section: int64_t, first: int64_t, end: int64_t) -> None:
        relocations = self.sections.relocations.get(section)
        self.sorter.start()
        for index in range(relocations.size // RELOCATION_SIZE):
            self.sorter.add(end - self.atoms.containing(first, end, self.offset_of(relocations, index)), index)
        self.sorter.sort()
        with cython.gil:
            self.copy_in_sorted_order(section)

    @cython.cfunc
    def copy_in_sorted_order(self, section: int64_t) -> None:
        relocations = self.sections.relocations.get(section)
        out: Buffer = Buffer(self.arena)
        for position in range(self.sorter.pairs.size):
            out.append(part(relocations, self.sorter.index_at(position) * RELOCATION_SIZE, RELOCATION_SIZE))
        self.sections.relocations.set(section, out.span())

    @cython.cfunc
    @cython.nogil
    def restate_indirect_symbols(self, section: int64_t) -> None:
        with cython.gil:
            self.make_pointer_relocations(section)

    @cython.cfunc
    def make_pointer_relocations(self, section: int64_t) -> None:
        """A 32-bit ARM object has its own table of pointers, and says by indirect symbols what they point to."""
        out: Buffer = Buffer(self.arena)
        first = self.reader.section_field(section, SECTION_RESERVED1)
        for slot in range(self.sections.data.get(section).size // 4 - 1, -1, -1):
            index = u32(self.reader.indirect_symbols, 4 * (first + slot))
            if not index & INDIRECT_SYMBOL_LOCAL:
                out.append32(4 * slot)
                out.append32(index & R_FIELD_MASK | 2 << R_LENGTH_SHIFT | 1 << R_EXTERN_SHIFT)
            elif not index & INDIRECT_SYMBOL_ABS:
                out.append32(R_SCATTERED | 2 << SCATTERED_LENGTH_SHIFT | 4 * slot)
                out.append32(u32(self.sections.data.get(section), 4 * slot))
        self.sections.relocations.set(section, out.span())
        self.sections.flags.set(section, S_REGULAR)


@cython.cfunc
@cython.inline
@cython.nogil
def arm_type(relocations: Span, index: int64_t) -> int64_t:
    first = u32(relocations, index * RELOCATION_SIZE)
    if first & R_SCATTERED:
        return first >> SCATTERED_TYPE_SHIFT & 0xF
    return u32(relocations, index * RELOCATION_SIZE + 4) >> R_TYPE_SHIFT


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def alignment_at(offset: int64_t, most: int64_t) -> int64_t:
    """Return log2 of the alignment that an offset has, in a section whose own is `most`."""
    align: int64_t = 0
    while align < most and not offset >> align & 1:
        align += 1
    return align
