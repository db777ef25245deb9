"""Deciding which definition each name gets. Inputs are heard in command-line order.

A definition beats a common block, which beats a dylib's export. A strong definition beats a weak one, and among equals
the first wins. An archive's member is loaded as soon as a name that it defines is both known and needed, whichever
comes first. The methods that can cause that stop and return, and are called again once the member is in.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import append_rows, expect_row, rows_of
from ferrule.core.digest import GUESSED_AT_ONCE, DigestTable, digest_of, mix, mix_bytes
from ferrule.core.span import Span, borrow, c_string, starts_with, to_bytes, u8
from ferrule.formats.macho.constants import (
    EXPORT_SYMBOL_FLAGS_KIND_MASK,
    EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL,
    EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION,
)
from ferrule.linkers.macho.offers import Offers
from ferrule.linkers.macho.scan import Claims, Scanner
from ferrule.linkers.macho.tables import (
    ALIAS,
    BOUND,
    CAN_BE_HIDDEN,
    COMMON,
    DEFINED,
    EXTERNAL,
    FOLDED,
    HAS_INNER_SYMBOLS,
    IMPORTED,
    IS_FOLDED,
    KEPT_FOR_DYLD,
    LAZY,
    LIVE,
    NO_DEAD_STRIP,
    OVERRIDES_WEAK,
    PRIVATE_EXTERN,
    REFERENCED,
    ROLE_IGNORED,
    ROLE_PLAIN,
    THREAD_LOCAL,
    UNDEFINED,
    UNUSED,
    WEAK_DEFINITION,
    WEAK_IN_DYLIB,
    Atoms,
    Files,
    Sections,
    Symbols,
    Tables,
)

FINISHED = -1
MERGED_BY_AND = PRIVATE_EXTERN | CAN_BE_HIDDEN
MERGED_BY_OR = NO_DEAD_STRIP | KEPT_FOR_DYLD


@cython.final
@cython.cclass
class Resolver:
    tables: Tables
    symbols: Symbols
    atoms: Atoms
    group_table: DigestTable
    groups: list[tuple[bytes, bytes, int, int]]  # segment, name, flags, role
    duplicates: list[tuple[int, int, int, int]]  # the symbol, and the later definition's file, atom and offset
    aliases: list[tuple[int, bytes, int, int]]  # the symbol, the name that it stands for, its flags and its file
    wanted: int64_t  # the symbol whose member is to be loaded
    wanted_archive: int64_t
    wanted_member: int64_t

    def __init__(self, tables: Tables) -> None:
        self.tables, self.symbols, self.atoms = tables, tables.symbols, tables.atoms
        self.group_table = DigestTable(tables.arena)
        self.group_table.skip_number()
        self.groups = [(b"", b"", 0, ROLE_IGNORED)]
        self.duplicates = []
        self.aliases = []

    def group_of(self, segment: bytes, name: bytes, flags: int64_t, role: int64_t) -> int:
        return self.find_group(borrow(memoryview(segment)), borrow(memoryview(name)), flags, role)

    @cython.cfunc
    def find_group(self, segment: Span, name: Span, flags: int64_t, role: int64_t) -> int64_t:
        group = self.group_table.add(mix(mix_bytes(digest_of(segment), name), flags, role))
        if group == len(self.groups):
            self.groups.append((to_bytes(segment), to_bytes(name), flags, role))
        return group

    def add_object(self, scanner: Scanner) -> int:
        """Copy an object's sections and atoms into the link's tables, and return its number."""
        files: Files = self.tables.files
        file, first_section, first_atom = files.first_atom.size, self.tables.sections.file.size, self.atoms.start.size
        files.first_section.append(first_section)
        files.end_section.append(first_section + scanner.reader.section_count)
        files.first_atom.append(first_atom)
        files.end_atom.append(first_atom + scanner.atoms.section.size)
        files.first_symbol.append(self.symbols.kind.size)
        files.first_entry.append(files.entries.size)
        files.entries.resize(files.entries.size + scanner.reader.symbol_count)
        files.end_entry.append(files.entries.size)
        files.hints.append(scanner.reader.hints)
        files.data_in_code.append(scanner.reader.data_in_code)
        files.source_name.append(scanner.unit.name)
        files.source_folder.append(scanner.unit.folder)
        self.copy_sections(scanner, file, first_atom)
        with cython.nogil:
            self.atoms.add_all_of(scanner.atoms, first_section)
        return file

    @cython.cfunc
    def copy_sections(self, scanner: Scanner, file: int64_t, first_atom: int64_t) -> None:
        sections: Sections = self.tables.sections
        first, count = sections.file.size, scanner.reader.section_count
        for column, own in zip(sections.columns, scanner.sections.columns):  # noqa: B905 (which is slower)
            append_rows(column, rows_of(own, 0, count))
        for number in range(count):
            section = first + number
            sections.file.set(section, file)
            sections.first_atom.add(section, first_atom)
            sections.end_atom.add(section, first_atom)
            segment, name = scanner.reader.segment_name(number), scanner.reader.section_name(number)
            group = self.find_group(segment, name, sections.flags.get(section), sections.role.get(section))
            sections.group.set(section, group)

    def hear_claims(self, scanner: Scanner, file: int64_t, start: int64_t) -> int:
        """Return FINISHED, or where to start again after loading the wanted member."""
        with cython.nogil:
            start = self.hear_from(scanner.claims, scanner.reader.strings, file, start)
        return start  # noqa: RET504 (returning needs the GIL)

    @cython.cfunc
    @cython.nogil
    def hear_from(self, claims: Claims, strings: Span, file: int64_t, start: int64_t) -> int64_t:
        first_entry, first_atom = self.tables.files.first_entry.get(file), self.tables.files.first_atom.get(file)
        for claim in range(start, claims.index.size):
            self.symbols.expect(claims.mentions, claim)
            if claim & (GUESSED_AT_ONCE - 1) == 0:
                self.expect_winners()
            index, kind, flags = claims.index.get(claim), claims.kind.get(claim), claims.flags.get(claim)
            value, length = claims.value.get(claim), claims.length.get(claim)
            if flags & EXTERNAL:
                symbol = self.symbols.with_row(claims.mentions.symbol(claim))
            else:
                symbol = self.symbols.add_local(claims.mentions.name(claim))
            self.tables.files.entries.set(first_entry + index, symbol)
            if kind == DEFINED:
                atom = first_atom + claims.atom.get(claim) - 1 if claims.atom.get(claim) else 0
                self.define(symbol, flags, file, atom, value, length)
            elif kind == COMMON:
                self.add_common(symbol, flags, file, value, length)
            elif kind == ALIAS:
                self.add_alias(symbol, c_string(strings, value), flags, file)
            elif self.refer(symbol, flags & REFERENCED, file):
                return claim + 1
        return FINISHED

    @cython.cfunc
    @cython.nogil
    def expect_winners(self) -> None:
        for row in range(self.symbols.names.numbering.guesses.size):
            expect_row(self.atoms.leader, self.symbols.atom.peek(self.symbols.names.numbering.guesses.peek(row)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def define(
        self, symbol: int64_t, flags: int64_t, file: int64_t, atom: int64_t, value: int64_t, length: int64_t
    ) -> None:
        kind = self.symbols.kind.get(symbol)
        if kind == DEFINED:
            if not self.overrules(symbol, flags, file, atom, value):
                return
        elif kind == IMPORTED and self.symbols.has(symbol, WEAK_DEFINITION) and not flags & WEAK_DEFINITION:
            flags |= OVERRIDES_WEAK
        self.symbols.become(symbol, DEFINED, flags, file, atom, value, length)
        if self.atoms.leader.get(atom):  # it lost under another name, but this one needs it
            self.atoms.leader.set(atom, 0)
            self.atoms.mark(atom, LIVE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def overrules(self, symbol: int64_t, flags: int64_t, file: int64_t, atom: int64_t, value: int64_t) -> cython.bint:
        old = self.symbols.flags.get(symbol)
        if flags & WEAK_DEFINITION:
            if old & WEAK_DEFINITION:
                self.symbols.flags.set(symbol, old & (flags | ~MERGED_BY_AND) | flags & MERGED_BY_OR)
            self.coalesce(atom, self.symbols.atom.get(symbol), self.symbols.value.get(symbol))
            return False
        if old & WEAK_DEFINITION:
            self.coalesce(self.symbols.atom.get(symbol), atom, value)
            return True
        self.add_duplicate(symbol, file, atom, value)
        return False

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def coalesce(self, loser: int64_t, winner: int64_t, winner_offset: int64_t) -> None:
        """Drop a losing weak definition, if all that names its atom can name the winner's instead."""
        if loser and winner and winner_offset == 0 and not self.atoms.has(loser, HAS_INNER_SYMBOLS):
            if self.atoms.final(winner) != loser and self.tables.role_of(loser) == ROLE_PLAIN:
                self.atoms.replace(loser, winner)

    @cython.cfunc
    @cython.nogil
    def add_duplicate(self, symbol: int64_t, file: int64_t, atom: int64_t, value: int64_t) -> None:
        with cython.gil:
            self.duplicates.append((symbol, file, atom, value))

    @cython.cfunc
    @cython.nogil
    def add_alias(self, symbol: int64_t, target: Span, flags: int64_t, file: int64_t) -> None:
        with cython.gil:
            self.aliases.append((symbol, to_bytes(target), flags, file))

    @cython.cfunc
    @cython.nogil
    def add_common(self, symbol: int64_t, flags: int64_t, file: int64_t, size: int64_t, align: int64_t) -> None:
        """The largest wins, but the code in each object may rely on the alignment that it asked for."""
        kind = self.symbols.kind.get(symbol)
        if kind == COMMON:
            align = max(align, self.symbols.length.get(symbol))
            self.symbols.length.set(symbol, align)
        if kind != DEFINED and (kind != COMMON or size >= self.symbols.value.get(symbol)):
            self.symbols.become(symbol, COMMON, flags, file, 0, size, align)

    @cython.ccall
    @cython.nogil
    def refer(self, symbol: int64_t, strength: int64_t, file: int64_t) -> cython.bint:
        """Return whether a member is now wanted."""
        kind = self.symbols.kind.get(symbol)
        self.symbols.mark(symbol, strength)
        if kind == LAZY:
            self.want(symbol, self.symbols.file.get(symbol), self.symbols.value.get(symbol))
        if kind in (UNUSED, LAZY):
            self.symbols.become(symbol, UNDEFINED, EXTERNAL, file, 0, 0, 0)
        return kind == LAZY

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def want(self, symbol: int64_t, archive: int64_t, member: int64_t) -> None:
        self.wanted, self.wanted_archive, self.wanted_member = symbol, archive, member

    def hear_index(self, offers: Offers, archive: int64_t, start: int64_t) -> int:
        """Hear what an archive offers. The result is as for `hear_claims`."""
        with cython.nogil:
            start = self.hear_offers(offers, archive, start)
        return start  # noqa: RET504 (returning needs the GIL)

    @cython.cfunc
    @cython.nogil
    def hear_offers(self, offers: Offers, archive: int64_t, start: int64_t) -> int64_t:
        for row in range(start, offers.digests.size):
            self.symbols.names.numbering.expect(offers.digests, row)
            member = offers.index.member_offsets.get(row)
            symbol = self.symbols.add(offers.index.names.get(row), offers.digests.get(row))
            kind = self.symbols.kind.get(symbol)
            is_weak_import: cython.bint = kind == IMPORTED and self.symbols.has(symbol, WEAK_DEFINITION)
            if kind == UNDEFINED or (is_weak_import and self.symbols.has(symbol, REFERENCED)):
                self.want(symbol, archive, member)
                return row + 1
            if kind == UNUSED or is_weak_import:
                self.symbols.become(symbol, LAZY, EXTERNAL, archive, 0, member, 0)
        return FINISHED

    def hear_exports(self, exports: bytes, library: int64_t, hidden: set[bytes]) -> None:
        """Hear a dylib's export list."""
        data = self.tables.arena.hold(memoryview(exports))
        at: int64_t = 0
        while at < data.size:
            bits, name = u8(data, at), c_string(data, at + 1)
            at += name.size + 2
            if starts_with(name, b"$ld$") or (hidden and to_bytes(name) in hidden):
                continue
            flags = EXTERNAL | (WEAK_DEFINITION if bits & EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION else 0)
            if bits & EXPORT_SYMBOL_FLAGS_KIND_MASK == EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL:
                flags |= THREAD_LOCAL
            self.add_import(self.symbols.add(name, digest_of(name)), flags, library)

    @cython.cfunc
    def add_import(self, symbol: int64_t, flags: int64_t, library: int64_t) -> None:
        kind = self.symbols.kind.get(symbol)
        was_weak = self.symbols.has(symbol, WEAK_DEFINITION)
        self.symbols.mark(symbol, WEAK_IN_DYLIB if flags & WEAK_DEFINITION else 0)
        if kind == DEFINED and flags & WEAK_DEFINITION and not was_weak:
            self.symbols.mark(symbol, OVERRIDES_WEAK)
        elif kind in (UNUSED, UNDEFINED) or (kind == IMPORTED and was_weak and not flags & WEAK_DEFINITION):
            self.symbols.become(symbol, IMPORTED, flags, library, 0, 0, 0)


def follow_leaders(tables: Tables) -> None:
    """Point each symbol at the atom that stands in for its own."""
    with cython.nogil:
        for symbol in range(tables.symbols.kind.size):
            atom = tables.symbols.atom.get(symbol)
            if tables.atoms.leader.get(atom):
                tables.symbols.mark(symbol, FOLDED if tables.atoms.has(atom, IS_FOLDED) else 0)
                tables.symbols.atom.set(symbol, tables.atoms.final(atom))


def mark_bound_symbols(tables: Tables, is_interposable: cython.bint) -> None:
    """Find the symbols whose addresses dyld decides: imports, and exports that another image may override."""
    with cython.nogil:
        for symbol in range(tables.symbols.kind.size):
            kind, flags = tables.symbols.kind.get(symbol), tables.symbols.flags.get(symbol)
            is_exported: cython.bint = kind == DEFINED and flags & (EXTERNAL | PRIVATE_EXTERN) == EXTERNAL
            may_lose: cython.bint = flags & WEAK_DEFINITION != 0 or (
                is_interposable and tables.symbols.file.get(symbol) != 0
            )
            if kind == IMPORTED or (is_exported and may_lose):
                tables.symbols.mark(symbol, BOUND)
