"""Symbol resolution: weighing each claim against what earlier inputs said about its name.

The result depends on the order of the inputs, so this runs for one input at a time. It is quick, because the names
have been hashed already.

    a definition         replaces a reference, a lazy symbol or a common block; a second one is an error
    a COMDAT definition  meets another by the rule that both state, and the loser's section is discarded
    a common block       replaces a reference, a lazy symbol or a smaller common block
    a reference          to a lazy symbol asks for its archive member
    a weak reference     asks for nothing, and names a default for the case that no definition comes
    an archive's index   makes unknown names lazy, and asks for the members that define undefined ones
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestColumn, digest_of
from ferrule.core.span import damaged, equal, starts_with
from ferrule.formats.archive.index import SymbolIndex
from ferrule.formats.coff.constants import (
    IMAGE_COMDAT_SELECT_ANY,
    IMAGE_COMDAT_SELECT_EXACT_MATCH,
    IMAGE_COMDAT_SELECT_LARGEST,
    IMAGE_COMDAT_SELECT_NODUPLICATES,
    IMAGE_COMDAT_SELECT_SAME_SIZE,
)
from ferrule.formats.coff.object import is_function, symbol_value, weak_default
from ferrule.linkers.pe.input_object import InputObject, own_section
from ferrule.linkers.pe.scan import COMDAT_DEFINITION, COMMON_BLOCK, DEFINITION, REFERENCE, WEAK_REFERENCE, Claims
from ferrule.linkers.pe.sections import (
    ABSOLUTE_SECTION,
    DISCARDED,
    FIRST_SECTION,
    LIVE,
    NO_SECTION,
    UNDECIDED,
    Sections,
)
from ferrule.linkers.pe.symbols import (
    COMMON,
    DEFINED,
    IS_COMDAT,
    IS_FUNCTION,
    IS_IMPORT,
    IS_REQUESTED,
    LAZY,
    UNDEFINED,
    Symbols,
)


@cython.final
@cython.cclass
class Resolver:
    duplicates: list[tuple[int, int, int, int]]  # the symbol, and the object, section and offset of the later claim
    sections: Sections
    symbols: Symbols
    mingw: cython.bint
    allow_duplicate_weak: cython.bint
    postponed: Column32

    def __init__(self, sections: Sections, symbols: Symbols, mingw: bool, allow_duplicate_weak: bool) -> None:
        self.duplicates = []
        self.sections = sections
        self.symbols = symbols
        self.mingw = mingw
        self.allow_duplicate_weak = allow_duplicate_weak
        self.postponed = Column32(symbols.kind.arena)

    def add_object(self, file: InputObject, claims: Claims) -> None:
        with cython.nogil:
            clear(self.postponed)
            for claim in range(claims.kind.size):
                self.symbols.expect(claims.mentions, claim)
                self.weigh(file, claims, claim)
            for position in range(self.postponed.size):
                if claims.kind.get(self.postponed.get(position)) == DEFINITION:
                    self.weigh_definition(file, claims, self.postponed.get(position))
            for position in range(self.postponed.size):
                if claims.kind.get(self.postponed.get(position)) == WEAK_REFERENCE:
                    self.set_default(file, claims.index.get(self.postponed.get(position)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def intern(self, file: InputObject, claims: Claims, claim: int64_t) -> int64_t:
        symbol = self.symbols.with_row(claims.mentions.symbol(claim))
        file.symbol_ids.set(claims.index.get(claim), symbol)
        return symbol

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def weigh(self, file: InputObject, claims: Claims, claim: int64_t) -> None:
        kind = claims.kind.get(claim)
        if kind == REFERENCE:
            self.symbols.refer_to(self.intern(file, claims, claim))
        elif kind == COMDAT_DEFINITION:
            self.weigh_comdat(file, self.intern(file, claims, claim), claims, claim)
        elif kind == COMMON_BLOCK:
            self.weigh_common(file, self.intern(file, claims, claim), claims.value.get(claim))
        elif kind == WEAK_REFERENCE:
            symbol = self.intern(file, claims, claim)
            if self.symbols.kind.get(symbol) == LAZY:
                self.symbols.kind.set(symbol, UNDEFINED)
            self.postponed.append(claim)  # its default may come later in the object
        elif self.fate(claims.section.get(claim)) == UNDECIDED:
            self.postponed.append(claim)
        else:
            self.weigh_definition(file, claims, claim)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def fate(self, section: int64_t) -> int64_t:
        if section < FIRST_SECTION:
            return DISCARDED if section == NO_SECTION else LIVE
        return self.sections.state.get(self.sections.root(section))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_taken(self, symbol: int64_t) -> cython.bint:
        """A definition lapses when a larger COMDAT replaces its section."""
        return self.symbols.kind.get(symbol) == DEFINED and self.fate(self.symbols.section.get(symbol)) != DISCARDED

    @cython.cfunc
    @cython.nogil
    def weigh_definition(self, file: InputObject, claims: Claims, claim: int64_t) -> None:
        section, value = claims.section.get(claim), claims.value.get(claim)
        if self.fate(section) != LIVE:
            # The winning COMDAT should define it too, unless it is the private name of a weak symbol's default.
            if not (self.mingw and starts_with(claims.mentions.name(claim), b".weak.")):
                self.symbols.refer_to(self.intern(file, claims, claim))
            return
        symbol = self.intern(file, claims, claim)
        if not self.is_taken(symbol) or self.symbols.flags.get(symbol) & IS_IMPORT:
            self.symbols.define(symbol, file.number, section, value, IS_FUNCTION * claims.is_function.get(claim))
        elif not self.is_same_constant(symbol, section, value):
            self.duplicate(symbol, file.number, section, value)

    @cython.cfunc
    @cython.nogil
    def is_same_constant(self, symbol: int64_t, section: int64_t, value: int64_t) -> cython.bint:
        if section != ABSOLUTE_SECTION or self.symbols.section.get(symbol) != ABSOLUTE_SECTION:
            return False
        return self.symbols.value.get(symbol) == value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def weigh_comdat(self, file: InputObject, symbol: int64_t, claims: Claims, claim: int64_t) -> None:
        section, stated_size = claims.section.get(claim), claims.comdat_size.get(claim)
        if self.symbols.kind.get(symbol) == DEFINED and not self.beats(symbol, section, stated_size):
            self.sections.state.set(section, DISCARDED)
            return
        self.sections.state.set(section, LIVE)
        flags = IS_COMDAT | IS_FUNCTION * claims.is_function.get(claim)
        self.symbols.define(symbol, file.number, section, claims.value.get(claim), flags)
        self.symbols.comdat_size.set(symbol, stated_size)

    @cython.cfunc
    @cython.nogil
    def beats(self, symbol: int64_t, section: int64_t, stated_size: int64_t) -> cython.bint:
        """Tell whether a COMDAT section replaces a symbol's definition."""
        holder = self.symbols.section.get(symbol)
        if not self.symbols.flags.get(symbol) & IS_COMDAT:
            if self.symbols.flags.get(symbol) & IS_IMPORT or not self.is_taken(symbol):
                return True
            selection: int64_t = IMAGE_COMDAT_SELECT_NODUPLICATES
        else:
            selection = self.common_selection(self.sections.selection.get(holder), self.sections.selection.get(section))
        if selection == IMAGE_COMDAT_SELECT_LARGEST and self.sections.size.get(section) > self.sections.size.get(
            holder
        ):
            self.sections.state.set(holder, DISCARDED)
            return True
        if not self.may_coexist(selection, symbol, section, stated_size):
            self.duplicate(symbol, self.sections.file.get(section), section, 0)
        return False

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def common_selection(self, first: int64_t, second: int64_t) -> int64_t:
        if first == second:
            return first
        other = first + second - IMAGE_COMDAT_SELECT_ANY
        if IMAGE_COMDAT_SELECT_ANY in (first, second):
            # MSVC's vtables are "largest" with RTTI and "any" without. GCC says "same size" where clang says "any".
            if other == IMAGE_COMDAT_SELECT_LARGEST or (self.mingw and other == IMAGE_COMDAT_SELECT_SAME_SIZE):
                return other
        return IMAGE_COMDAT_SELECT_NODUPLICATES

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def may_coexist(self, selection: int64_t, symbol: int64_t, section: int64_t, stated_size: int64_t) -> cython.bint:
        if selection in (IMAGE_COMDAT_SELECT_ANY, IMAGE_COMDAT_SELECT_LARGEST):
            return True
        holder = self.symbols.section.get(symbol)
        same_size: cython.bint = self.sections.size.get(holder) == self.sections.size.get(section)
        if selection == IMAGE_COMDAT_SELECT_SAME_SIZE:  # GNU as pads a section, but states its true size
            return same_size or (self.mingw and stated_size == self.symbols.comdat_size.get(symbol))
        if selection == IMAGE_COMDAT_SELECT_EXACT_MATCH:
            return same_size and equal(self.sections.contents(holder), self.sections.contents(section))
        return False

    @cython.cfunc
    @cython.nogil
    def weigh_common(self, file: InputObject, symbol: int64_t, size: int64_t) -> None:
        kind = self.symbols.kind.get(symbol)
        if kind in (UNDEFINED, LAZY) or (kind == COMMON and size > self.symbols.value.get(symbol)):
            self.symbols.define(symbol, file.number, NO_SECTION, size, 0)
            self.symbols.kind.set(symbol, COMMON)

    @cython.cfunc
    @cython.nogil
    def set_default(self, file: InputObject, index: int64_t) -> None:
        symbol = file.symbol_ids.get(index)
        default_index = weak_default(file.coff.symbol(index + 1))
        if default_index >= file.symbol_ids.size:
            damaged(file.coff.symbol(index + 1), 0, b"a weak symbol's default does not exist")
        default = file.symbol_ids.get(default_index) or self.promote_local(file, default_index)
        earlier = self.symbols.alias.get(symbol)
        if not default or self.symbols.kind.get(symbol) != UNDEFINED:
            return
        if not earlier:
            self.symbols.alias.set(symbol, default)
            self.symbols.file.set(symbol, file.number)
        elif earlier != default and not self.allow_duplicate_weak:
            self.duplicate(symbol, file.number, NO_SECTION, 0)

    @cython.cfunc
    @cython.nogil
    def promote_local(self, file: InputObject, index: int64_t) -> int64_t:
        """Give a local symbol a row, unless its section is gone."""
        record = file.coff.symbol(index)
        section = own_section(file, record)
        if self.fate(section) != LIVE:
            return 0
        symbol = self.symbols.add_unnamed()
        self.symbols.define(symbol, file.number, section, symbol_value(record), IS_FUNCTION * is_function(record))
        return symbol

    @cython.cfunc
    @cython.nogil
    def duplicate(self, symbol: int64_t, file: int64_t, section: int64_t, offset: int64_t) -> None:
        with cython.gil:
            self.duplicates.append((symbol, file, section, offset))

    def add_archive(self, number: int64_t, index: SymbolIndex, digests: DigestColumn) -> None:
        symbols = self.symbols
        with cython.nogil:
            for entry in range(index.names.size):
                symbols.names.numbering.expect(digests, entry)
                known_before = symbols.kind.size
                symbol = symbols.intern(index.names.get(entry), digests.get(entry))
                if symbol < known_before and not self.is_wanted(symbol):
                    continue
                symbols.kind.set(symbol, LAZY)
                symbols.file.set(symbol, number)
                symbols.value.set(symbol, index.member_offsets.get(entry))
                if symbol < known_before:
                    symbols.refer_to(symbol)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_wanted(self, symbol: int64_t) -> cython.bint:
        if self.symbols.kind.get(symbol) != UNDEFINED or self.symbols.alias.get(symbol):
            return False
        return not self.symbols.flags.get(symbol) & IS_REQUESTED

    def settle_associated(self, file: InputObject) -> None:
        """Give each associated section its parent's fate."""
        with cython.nogil:
            for section in range(file.first_section, file.end_section):
                if self.sections.parent.get(section):
                    self.sections.state.set(section, self.fate(section))


def digest_names(index: SymbolIndex) -> DigestColumn:
    digests = DigestColumn(index.names.arena, index.names.size)
    with cython.nogil:
        for entry in range(index.names.size):
            digests.set(entry, digest_of(index.names.get(entry)))
    return digests
