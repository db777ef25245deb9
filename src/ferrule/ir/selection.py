"""Deciding which of a module's definitions are linked.

Some are chosen outright. Others, the local, link-once and available-externally ones, or all of them when only needed
symbols are wanted, are chosen when something that is linked turns out to refer to them.

A `row` is a global of the current module, and a `symbol` is one of the linked module.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.span import starts_with
from ferrule.formats.bitcode.constants import (
    AVAILABLE_EXTERNALLY,
    COMMON,
    DEFAULT_VISIBILITY,
    DLL_IMPORT,
    EXTERNAL,
    EXTERNAL_WEAK,
    GLOBAL_UNNAMED_ADDR,
    HIDDEN_VISIBILITY,
    LINK_ONCE_ANY,
    LINK_ONCE_ODR,
    LOCAL_UNNAMED_ADDR,
    MODULE_CODE_ALIAS,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GLOBALVAR,
    PRIVATE,
    WEAK_ANY,
    WEAK_ODR,
)
from ferrule.formats.bitcode.global_values import (
    ALIGNMENT,
    COMDAT,
    DLL_STORAGE,
    DSO_LOCAL,
    IS_CONSTANT,
    IS_DEFINED,
    KIND,
    LINKAGE,
    NAME,
    NAME_SIZE,
    UNNAMED_ADDR,
    VALUE_TYPE,
    VISIBILITY,
    GlobalValues,
)
from ferrule.formats.bitcode.module import COMDAT_NAME, COMDAT_NAME_SIZE, NO_GLOBAL
from ferrule.ir.errors import LinkError
from ferrule.ir.state import LinkState
from ferrule.ir.symbols import Symbols
from ferrule.ir.types import Types

# Whose copy of a comdat is kept
NEW_COPY = 0
OLD_COPY = 1
BOTH_COPIES = 2


@cython.final
@cython.cclass
class Selection:
    state: LinkState
    symbols: Symbols
    types: Types
    rows: GlobalValues  # of the module, with NAME changed to a name's id
    only_needed: cython.bint
    overrides: cython.bint
    is_chosen: Column8
    chosen: Column32  # rows, in order
    # By comdat, from one:
    comdat_names: Column32
    kept_copies: Column8
    first_members: Column32  # of a chain of its link-once rows, each plus one
    next_members: Column32

    def __init__(self, state: LinkState, symbols: Symbols, types: Types) -> None:
        self.state = state
        self.symbols = symbols
        self.types = types
        self.is_chosen = Column8(state.arena)
        self.chosen = Column32(state.arena)
        self.comdat_names = Column32(state.arena)
        self.kept_copies = Column8(state.arena)
        self.first_members = Column32(state.arena)
        self.next_members = Column32(state.arena)

    def begin_module(self) -> None:
        module = self.state.module
        self.rows = module.globals
        self.only_needed = self.state.input.only_needed
        self.overrides = self.state.input.overrides
        for column in (self.is_chosen, self.chosen, self.comdat_names, self.kept_copies, self.first_members):
            clear(column)
        self.is_chosen.resize(self.rows.size)
        self.next_members.resize(self.rows.size)
        self.kept_copies.resize(len(module.comdats) + 1)
        self.first_members.resize(len(module.comdats) + 1)
        self.comdat_names.append(0)
        for row in range(module.comdats.codes.size):
            self.comdat_names.append(
                self.name_at(module.comdats.get(row, COMDAT_NAME), module.comdats.get(row, COMDAT_NAME_SIZE))
            )
        for row in range(self.rows.size - 1, -1, -1):
            self.rows.set(row, NAME, self.name_at(self.rows.get(row, NAME), self.rows.get(row, NAME_SIZE)))
            if self.rows.get(row, KIND) == MODULE_CODE_ALIAS and (target := module.aliased_object(row)) != NO_GLOBAL:
                self.rows.set(row, COMDAT, self.rows.get(target, COMDAT))
            if (comdat := self.rows.get(row, COMDAT)) and self.rows.is_link_once(row):
                self.next_members.set(row, self.first_members.get(comdat))
                self.first_members.set(comdat, row + 1)

    @cython.cfunc
    def name_at(self, offset: int64_t, size: int64_t) -> int64_t:
        name = self.symbols.intern(self.state.module.name_at(offset, size))
        resolution = self.state.resolution
        if resolution is not None and resolution.renamed and self.symbols.names[name] in resolution.renamed:
            return self.symbols.name_id(resolution.renamed[self.symbols.names[name]])
        return name

    @cython.cfunc
    def is_intrinsic(self, row: int64_t) -> cython.bint:
        is_function: cython.bint = self.rows.get(row, KIND) == MODULE_CODE_FUNCTION
        return is_function and starts_with(self.symbols.names.get(self.rows.get(row, NAME)), b"llvm.")

    @cython.ccall
    def counterpart(self, row: int64_t) -> int64_t:
        """Return the symbol that a row stands for by its name, or zero."""
        symbol = self.symbols.owners.get(self.rows.get(row, NAME))
        if not symbol or self.rows.is_local(row) or self.symbols.rows.is_local(symbol):
            return 0
        # The name of an intrinsic can hold that of a struct, which may be another type in each module.
        if self.is_intrinsic(row):
            if self.types.map(self.rows.get(row, VALUE_TYPE)) != self.symbols.rows.get(symbol, VALUE_TYPE):
                return 0
        return symbol

    @cython.cfunc
    def choose(self, row: int64_t) -> None:
        if not self.is_chosen.get(row):
            self.is_chosen.set(row, 1)
            self.chosen.append(row)

    def choose_outright(self) -> None:
        if self.state.resolution is not None:
            self.choose_prevailing()
            return
        for row in range(self.state.module.global_count):
            self.consider(row)
        index: int64_t = 0
        while index < self.chosen.size:
            self.choose_comdat_of(self.chosen.get(index))
            index += 1

    def choose_prevailing(self) -> None:
        assert self.state.resolution is not None
        prevailing = self.state.resolution.prevailing
        module = self.state.module
        aliased = {module.aliased_object(row) for row in range(self.rows.size) if self.is_alias(row)}
        for row in range(self.rows.size):
            if symbol := self.counterpart(row):
                self.reconcile_uses(row, symbol)
            if not self.rows.get(row, IS_DEFINED) or self.rows.is_local(row):
                continue
            name = self.symbols.names[self.rows.get(row, NAME)]
            if self.rows.is_appending(row) or prevailing.get(name) is module.place:
                self.choose(row)
                if self.rows.is_link_once(row):  # the optimiser must not drop it, since native code may use it
                    self.rows.set(row, LINKAGE, WEAK_ANY if self.rows.get(row, LINKAGE) == LINK_ONCE_ANY else WEAK_ODR)
            elif name not in prevailing and name not in self.state.resolution.opaque and row not in aliased:
                self.keep_for_inlining(row, symbol)

    @cython.cfunc
    def is_alias(self, row: int64_t) -> cython.bint:
        return self.rows.get(row, KIND) == MODULE_CODE_ALIAS

    @cython.cfunc
    def keep_for_inlining(self, row: int64_t, symbol: int64_t) -> None:
        """The function that won is outside these modules, but a copy that promises to equal it is still of use."""
        is_copy: cython.bint = self.rows.get(row, LINKAGE) in (LINK_ONCE_ODR, WEAK_ODR, AVAILABLE_EXTERNALLY)
        if is_copy and self.rows.get(row, KIND) == MODULE_CODE_FUNCTION:
            if not symbol or not self.symbols.rows.get(symbol, IS_DEFINED):
                self.rows.set(row, LINKAGE, AVAILABLE_EXTERNALLY)
                self.rows.set(row, COMDAT, 0)
                self.choose(row)

    @cython.cfunc
    def reconcile_uses(self, row: int64_t, symbol: int64_t) -> None:
        """Visibility is the native linker's to decide. But one module's need of an address is the program's."""
        self.reconcile_addresses(row, symbol)
        if self.symbols.rows.get(symbol, LINKAGE) == EXTERNAL_WEAK and self.rows.get(row, LINKAGE) != EXTERNAL_WEAK:
            self.symbols.rows.set(symbol, LINKAGE, EXTERNAL)

    @cython.cfunc
    def consider(self, row: int64_t) -> None:
        symbol = self.counterpart(row)
        if not self.rows.is_appending(row):
            if self.only_needed and (not symbol or self.symbols.rows.get(symbol, IS_DEFINED)):
                return
            if symbol:
                self.reconcile(row, symbol)
        if not symbol and not self.overrides and (self.rows.is_local(row) or self.is_linked_on_demand(row)):
            return
        kept_copy = self.kept_copies.get(self.rows.get(row, COMDAT))
        if not self.rows.get(row, IS_DEFINED) or kept_copy == OLD_COPY:
            return
        wins: cython.bint = not symbol or self.beats(row, symbol)
        if symbol and kept_copy == BOTH_COPIES:
            self.keep_loser(row, symbol, wins)
        if wins:
            self.choose(row)

    @cython.cfunc
    def is_linked_on_demand(self, row: int64_t) -> cython.bint:
        return self.rows.is_link_once(row) or self.rows.get(row, LINKAGE) == AVAILABLE_EXTERNALLY

    @cython.cfunc
    def choose_comdat_of(self, row: int64_t) -> None:
        """A comdat's members are linked together."""
        comdat = self.rows.get(row, COMDAT)
        member = self.first_members.get(comdat) - 1
        self.first_members.set(comdat, 0)
        while member >= 0:
            symbol = self.counterpart(member)
            if not self.is_chosen.get(member) and (not symbol or self.beats(member, symbol)):
                self.choose(member)
            member = self.next_members.get(member) - 1

    @cython.ccall
    def is_linked(self, row: int64_t) -> cython.bint:
        """Tell whether a row's own definition is used, given that something refers to it. That may choose it."""
        if self.is_chosen.get(row) or self.rows.is_local(row):
            return True
        symbol = self.counterpart(row)
        if (symbol and self.symbols.rows.is_emitted(symbol)) or not self.rows.get(row, IS_DEFINED):
            return False
        if self.state.is_sealed or self.state.resolution is not None:
            return False
        if not self.only_needed and not self.is_linked_on_demand(row):
            return False
        self.choose(row)
        self.choose_comdat_of(row)
        return True

    @cython.cfunc
    def agree(self, row: int64_t, symbol: int64_t, field: int64_t, value: int64_t) -> None:
        self.rows.set(row, field, value)
        self.symbols.rows.set(symbol, field, value)

    @cython.cfunc
    def reconcile(self, row: int64_t, symbol: int64_t) -> None:
        """Whichever of the two is kept must suit the users of both."""
        old, new = self.symbols.rows, self.rows
        if old.get(symbol, KIND) == new.get(row, KIND) == MODULE_CODE_GLOBALVAR:
            if not old.get(symbol, IS_DEFINED) and not new.get(row, IS_DEFINED):
                self.agree(row, symbol, IS_CONSTANT, old.get(symbol, IS_CONSTANT) & new.get(row, IS_CONSTANT))
            if old.get(symbol, LINKAGE) == new.get(row, LINKAGE) == COMMON:
                self.agree(row, symbol, ALIGNMENT, max(old.get(symbol, ALIGNMENT), new.get(row, ALIGNMENT)))
        first, second = old.get(symbol, VISIBILITY), new.get(row, VISIBILITY)
        self.agree(
            row, symbol, VISIBILITY, HIDDEN_VISIBILITY if HIDDEN_VISIBILITY in (first, second) else max(first, second)
        )
        self.reconcile_addresses(row, symbol)

    @cython.cfunc
    def reconcile_addresses(self, row: int64_t, symbol: int64_t) -> None:
        first, second = self.symbols.rows.get(symbol, UNNAMED_ADDR), self.rows.get(row, UNNAMED_ADDR)
        if not first == second == GLOBAL_UNNAMED_ADDR:
            self.agree(row, symbol, UNNAMED_ADDR, LOCAL_UNNAMED_ADDR if first and second else 0)

    @cython.cfunc
    def beats(self, row: int64_t, symbol: int64_t) -> cython.bint:
        """Tell whether a definition replaces the symbol of the same name."""
        old, new = self.symbols.rows, self.rows
        if self.overrides or new.is_appending(row) or old.is_appending(symbol):
            return True
        if not new.is_emitted(row):
            if new.get(row, DLL_STORAGE) == DLL_IMPORT:
                return not old.is_emitted(symbol)
            return old.get(symbol, LINKAGE) == EXTERNAL_WEAK or not old.get(symbol, IS_DEFINED)
        if not old.is_emitted(symbol):
            return True
        if new.get(row, LINKAGE) == COMMON:
            if old.get(symbol, LINKAGE) == COMMON:
                return self.size_difference(row, symbol) > 0
            return old.is_replaceable(symbol)
        if new.is_replaceable(row):
            return old.is_link_once(symbol) and new.is_weak(row)
        if not old.is_replaceable(symbol) and not self.state.options.allow_duplicates:
            raise self.conflict(f"duplicate symbol {self.symbols.quoted(new.get(row, NAME))}", symbol)
        return old.is_replaceable(symbol)

    def size_difference(self, row: int64_t, symbol: int64_t) -> int:
        size_of = self.types.layout.size_of
        return size_of(self.types.map(self.rows.get(row, VALUE_TYPE))) - size_of(
            self.symbols.rows.get(symbol, VALUE_TYPE)
        )

    def conflict(self, problem: str, symbol: int64_t) -> LinkError:
        earlier = self.state.file_name(self.symbols.origins.get(symbol))
        return LinkError(f"{problem}: defined in {earlier} and in {self.state.file_name()}")

    @cython.cfunc
    def keep_loser(self, row: int64_t, symbol: int64_t, row_wins: cython.bint) -> None:
        """Where a comdat keeps all its copies, a variable that loses its name still takes up its place."""
        table: GlobalValues = self.symbols.rows if row_wins else self.rows
        loser = symbol if row_wins else row
        if table.get(loser, KIND) != MODULE_CODE_GLOBALVAR or not table.get(loser, IS_DEFINED):
            return
        if row_wins:
            copy = self.symbols.add()
            self.symbols.move_to_end(copy)
        else:
            copy = table.size
            table.resize(copy + 1)
            self.is_chosen.append(0)
            self.choose(copy)
        table.copy(copy, table, loser)
        table.set(copy, NAME, 0)
        table.set(copy, LINKAGE, PRIVATE)
        table.set(copy, VISIBILITY, DEFAULT_VISIBILITY)
        table.set(copy, DLL_STORAGE, 0)
        table.set(copy, DSO_LOCAL, 1)
