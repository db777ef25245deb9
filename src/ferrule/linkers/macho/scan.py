"""Reading one object's symbol table. With `splitting`, this is all that can be done without knowing any other object.

The result is the object's claims: what it says about each symbol, in the order in which the link is to hear them.
That is absolute and common symbols, then definitions in address order, and then references.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, Column64, SpanColumn, clear
from ferrule.core.numbers import MAX_U32, narrow
from ferrule.core.span import c_string, damaged, load_into_cache, part, starts_with, to_bytes
from ferrule.formats.dwarf.first_entry import FirstEntry
from ferrule.formats.macho.constants import (
    COMMON_ALIGN_SHIFT,
    LARGEST_COMMON_ALIGN,
    MH_OBJECT,
    MH_SUBSECTIONS_VIA_SYMBOLS,
    N_ABS,
    N_ALT_ENTRY,
    N_ARM_THUMB_DEF,
    N_EXT,
    N_INDR,
    N_NO_DEAD_STRIP,
    N_PEXT,
    N_SECT,
    N_STAB,
    N_TYPE,
    N_UNDF,
    N_WEAK_DEF,
    N_WEAK_REF,
    REFERENCED_DYNAMICALLY,
    S_THREAD_LOCAL_VARIABLES,
    SECTION_TYPE,
)
from ferrule.formats.macho.object import MachObject
from ferrule.linkers.macho.arch.architecture import Architecture
from ferrule.linkers.macho.key_sorter import KeySorter
from ferrule.linkers.macho.options import Options
from ferrule.linkers.macho.plain_frames import PlainFrames
from ferrule.linkers.macho.splitting import Splitter
from ferrule.linkers.macho.tables import (
    ALIAS,
    ALT_ENTRY,
    CAN_BE_HIDDEN,
    COMMON,
    DEFINED,
    EXTERNAL,
    HAS_INNER_SYMBOLS,
    KEPT_FOR_DYLD,
    NAMED,
    NO_DEAD_STRIP,
    PRIVATE_EXTERN,
    ROLE_COMPACT_UNWIND,
    ROLE_EH_FRAME,
    ROLE_IGNORED,
    ROLE_INITIALIZERS,
    ROLE_PLAIN,
    ROLE_RECORDS,
    STRONG_REFERENCE,
    THREAD_LOCAL,
    THUMB,
    UNDEFINED,
    UNLISTED,
    WEAK_DEFINITION,
    WEAK_REFERENCE,
    Atoms,
    Sections,
    Tables,
)
from ferrule.passes.names import Mentions, Names

NO_ATOM = -1


@cython.final
@cython.cclass
class Claims:
    index: Column32  # in the object's symbol table
    kind: Column8
    flags: Column32
    mentions: Mentions
    atom: Column32  # one more than its number in the object
    value: Column64
    length: Column32

    def __init__(self, names: Names) -> None:
        arena, self.mentions = names.text.arena, Mentions(names)
        self.index, self.kind, self.flags = Column32(arena), Column8(arena), Column32(arena)
        self.atom, self.value, self.length = Column32(arena), Column64(arena), Column32(arena)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.index)
        self.mentions.forget()
        clear(self.kind)
        clear(self.flags)
        clear(self.atom)
        clear(self.value)
        clear(self.length)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(
        self, index: int64_t, kind: int64_t, flags: int64_t, atom: int64_t, value: int64_t, length: int64_t
    ) -> None:
        self.index.append(index)
        self.kind.append(kind)
        self.flags.append(flags)
        self.atom.append(atom + 1)
        self.value.append(value)
        self.length.append(length)


@cython.final
@cython.cclass
class Scanner:
    splitter: Splitter
    reader: MachObject
    sections: Sections
    atoms: Atoms
    plain_frames: PlainFrames
    takes_frames: cython.bint
    claims: Claims
    names: SpanColumn  # by index
    sorter: KeySorter
    section_keys: Column64  # where each section starts, among the keys that order symbols
    references: Column32
    unit: FirstEntry
    hides: cython.bint

    def __init__(self, tables: Tables, options: Options, architecture: Architecture) -> None:
        self.splitter = Splitter(tables, bool(options.init_offsets), options.icf != "none")
        self.reader, self.sections, self.atoms = self.splitter.reader, self.splitter.sections, self.splitter.atoms
        self.plain_frames = PlainFrames(self.sections, self.atoms, architecture.dwarf_mode)
        self.takes_frames = options.file_type != MH_OBJECT and architecture.word_size == 8
        self.claims, self.sorter = Claims(tables.symbols.names), KeySorter(tables.arena)
        self.names = SpanColumn(tables.arena)
        self.section_keys, self.references = Column64(tables.arena), Column32(tables.arena)
        self.unit = FirstEntry()

    def start(self, data: memoryview) -> None:
        self.reader.read(self.splitter.arena.hold(data))
        self.sections.resize(self.reader.section_count)

    def scan(self, data: memoryview, hides: cython.bint) -> None:
        """If it `hides`, the object's external symbols become private."""
        self.start(data)
        self.hides = hides
        with cython.nogil:
            self.read_sections()
            self.read_symbols()
            self.sorter.sort()
            position: int64_t = 0
            for section in range(self.reader.section_count):
                self.splitter.start_atoms(section)
                position = self.define_symbols(section, position)
                self.splitter.finish_atoms(section)
            for section in range(self.reader.section_count if self.takes_frames else 0):
                if self.sections.role.get(section) == ROLE_COMPACT_UNWIND:
                    self.plain_frames.take_from(section)
            for position in range(self.references.size):
                index = self.references.get(position)
                flag = WEAK_REFERENCE if self.reader.symbol_description(index) & N_WEAK_REF else STRONG_REFERENCE
                self.claims.add(index, UNDEFINED, EXTERNAL | flag, NO_ATOM, 0, 0)
            for claim in range(self.claims.index.size):
                is_local: cython.bint = not self.claims.flags.get(claim) & EXTERNAL
                self.claims.mentions.add(self.names.get(self.claims.index.get(claim)), is_local)
            self.read_source_name()

    def defined_names(self) -> list[bytes]:
        return [
            to_bytes(self.claims.mentions.name(claim))
            for claim in range(self.claims.index.size)
            if self.claims.flags.get(claim) & EXTERNAL and self.claims.kind.get(claim) != UNDEFINED
        ]

    def first_defined(self, prefix: bytes) -> bytes:
        """Return the first external name that is defined and starts so, or nothing."""
        start: cython.p_const_char = prefix
        for claim in range(self.claims.index.size):
            name = self.claims.mentions.name(claim)
            if self.claims.flags.get(claim) & EXTERNAL and self.claims.kind.get(claim) != UNDEFINED:
                if starts_with(name, start):
                    return to_bytes(name)
        return b""

    def section_names(self) -> list[tuple[bytes, bytes]]:
        return [
            (to_bytes(self.reader.segment_name(section)), to_bytes(self.reader.section_name(section)))
            for section in range(self.reader.section_count)
        ]

    @cython.cfunc
    @cython.nogil
    def read_sections(self) -> None:
        self.atoms.resize(0)
        clear(self.section_keys)
        key: int64_t = 0
        for section in range(self.reader.section_count):
            self.splitter.read_section(section)
            self.section_keys.append(key)
            if self.sections.role.get(section) != ROLE_IGNORED:
                key += narrow(self.sections.length.get(section), MAX_U32) + 1
        self.section_keys.append(key)

    @cython.cfunc
    @cython.nogil
    def read_symbols(self) -> None:
        self.claims.start()
        self.names.resize(self.reader.symbol_count)
        self.sorter.start()
        clear(self.references)
        load_into_cache(self.reader.strings)
        for index in range(self.reader.symbol_count):
            bits = self.reader.symbol_type(index)
            if bits & N_STAB:
                continue
            self.names.set(index, c_string(self.reader.strings, self.reader.symbol_name_offset(index)))
            if bits & N_TYPE == N_SECT:
                self.add_to_section(index, bits)
            else:
                self.claim_without_section(index, bits)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_to_section(self, index: int64_t, bits: int64_t) -> None:
        section = self.reader.symbol_section(index) - 1
        if not 0 <= section < self.reader.section_count:
            damaged(self.reader.symbols, index * self.reader.symbol_size, b"a symbol's section does not exist")
        if self.sections.role.get(section) == ROLE_IGNORED:
            return
        value, start = self.reader.symbol_value(index), self.sections.address.get(section)
        if not start <= value <= start + self.sections.length.get(section):
            damaged(self.reader.symbols, index * self.reader.symbol_size, b"a symbol lies outside its section")
        # At one address the weak definitions come last, so that the others have been heard when one of those loses.
        is_weak: cython.bint = bits & N_EXT != 0 and self.reader.symbol_description(index) & N_WEAK_DEF != 0
        self.sorter.add(2 * (self.section_keys.get(section) + value - start) + is_weak, index)

    @cython.cfunc
    @cython.nogil
    def claim_without_section(self, index: int64_t, bits: int64_t) -> None:
        value = self.reader.symbol_value(index)
        if bits & N_TYPE == N_UNDF and value == 0:
            self.references.append(index)
        elif bits & N_TYPE == N_UNDF:
            if not 0 < value <= MAX_U32:
                damaged(self.reader.symbols, index * self.reader.symbol_size, b"a common symbol is 4 GiB or more")
            align = self.reader.symbol_description(index) >> COMMON_ALIGN_SHIFT & LARGEST_COMMON_ALIGN
            if align == 0:
                while align < LARGEST_COMMON_ALIGN and cython.cast(int64_t, 1) << align < value:
                    align += 1
            flags = EXTERNAL | self.flags_of(index) & (PRIVATE_EXTERN if bits & N_PEXT or self.hides else 0)
            self.claims.add(index, COMMON, flags, NO_ATOM, value, align)
        elif bits & N_TYPE == N_ABS:
            self.claims.add(index, DEFINED, self.flags_of(index) & ~WEAK_DEFINITION, NO_ATOM, value, 0)
        elif bits & N_TYPE != N_INDR:
            damaged(self.reader.symbols, index * self.reader.symbol_size, b"a symbol has a type that is not supported")
        elif bits & N_EXT:
            if not 0 <= value < self.reader.strings.size:
                damaged(self.reader.symbols, index * self.reader.symbol_size, b"an alias's target has no name")
            self.claims.add(index, ALIAS, self.flags_of(index), NO_ATOM, value, 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def flags_of(self, index: int64_t) -> int64_t:
        bits, description = self.reader.symbol_type(index), self.reader.symbol_description(index)
        flags = NO_DEAD_STRIP if description & N_NO_DEAD_STRIP else 0
        flags |= KEPT_FOR_DYLD if description & REFERENCED_DYNAMICALLY else 0
        flags |= THUMB if description & N_ARM_THUMB_DEF else 0
        flags |= ALT_ENTRY if description & N_ALT_ENTRY else 0
        if not bits & N_EXT:
            name = self.names.get(index)
            return flags | UNLISTED if starts_with(name, b"l") or starts_with(name, b"L") else flags
        flags |= EXTERNAL | (WEAK_DEFINITION if description & N_WEAK_DEF else 0)
        if bits & N_PEXT or self.hides:
            return flags | PRIVATE_EXTERN
        if description & N_WEAK_DEF and description & N_WEAK_REF:
            return flags | PRIVATE_EXTERN | CAN_BE_HIDDEN
        return flags

    @cython.cfunc
    @cython.nogil
    def define_symbols(self, section: int64_t, position: int64_t) -> int64_t:
        """Claim a section's symbols, which start at this position of the sorter, and return where they end."""
        base, limit = self.section_keys.get(section), self.section_keys.get(section + 1)
        role, first = self.sections.role.get(section), self.sections.first_atom.get(section)
        is_whole: cython.bint = role in (ROLE_PLAIN, ROLE_INITIALIZERS)
        may_cut: cython.bint = is_whole and self.reader.flags & MH_SUBSECTIONS_VIA_SYMBOLS != 0
        extra = THREAD_LOCAL if self.sections.flags.get(section) & SECTION_TYPE == S_THREAD_LOCAL_VARIABLES else 0
        extra |= UNLISTED if role >= ROLE_EH_FRAME else 0
        while position < self.sorter.pairs.size and self.sorter.key_at(position) >> 1 < limit:
            index, offset = self.sorter.index_at(position), (self.sorter.key_at(position) >> 1) - base
            position += 1
            if first == self.atoms.section.size:
                self.atoms.add(section, 0, 0, 0, 0)
            flags = self.flags_of(index) | extra
            atom = self.atoms.section.size - 1
            if not is_whole:
                atom = self.atoms.containing(first, atom + 1, offset)
                if role == ROLE_RECORDS and 0 < offset - self.atoms.start.get(atom) < self.atoms.length.get(atom):
                    damaged(self.sections.data.get(section), offset, b"a symbol points into the middle of a record")
            elif may_cut and offset > self.atoms.start.get(atom) and not flags & ALT_ENTRY:
                atom = self.splitter.cut(section, offset)
            value = offset - self.atoms.start.get(atom)
            self.atoms.mark(atom, HAS_INNER_SYMBOLS if value else NAMED)
            end = self.sorter.key_at(position) >> 1 if position < self.sorter.pairs.size else limit
            length = min(end, limit - 1) - base - offset if is_whole else self.atoms.length.get(atom)
            self.claims.add(index, DEFINED, flags, atom, value, length)
        return position

    @cython.cfunc
    @cython.nogil
    def read_source_name(self) -> None:
        nothing = part(self.reader.data, 0, 0)
        self.unit.info = self.unit.abbreviations = self.unit.name = self.unit.folder = nothing
        self.unit.strings = self.unit.string_offsets = self.unit.line_strings = nothing
        for section in range(self.reader.section_count):
            if self.splitter.is_named(section, b"__DWARF", b"__debug_info"):
                self.unit.info = self.sections.data.get(section)
            elif self.splitter.is_named(section, b"__DWARF", b"__debug_abbrev"):
                self.unit.abbreviations = self.sections.data.get(section)
            elif self.splitter.is_named(section, b"__DWARF", b"__debug_str"):
                self.unit.strings = self.sections.data.get(section)
            elif self.splitter.is_named(section, b"__DWARF", b"__debug_str_offs"):
                self.unit.string_offsets = self.sections.data.get(section)
            elif self.splitter.is_named(section, b"__DWARF", b"__debug_line_str"):
                self.unit.line_strings = self.sections.data.get(section)
        if self.unit.info.size and self.unit.abbreviations.size:
            self.unit.read()
