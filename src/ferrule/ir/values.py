"""Turning a module's globals and constants into handles, as they are referred to.

A global gets its symbol at once, so that references may form cycles. Its contents follow later, from `undefined`.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.errors import FormatError
from ferrule.formats.bitcode.constants import (
    CAST_ADDRSPACECAST,
    CST_CODE_BLOCKADDRESS,
    CST_CODE_CE_CAST,
    CST_CODE_CE_GEP,
    CST_CODE_CE_GEP_WITH_INRANGE,
    DEFAULT_VISIBILITY,
    EXTERNAL,
    EXTERNAL_WEAK,
    INTERNAL,
    MODULE_CODE_ALIAS,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GLOBALVAR,
    MODULE_CODE_IFUNC,
    TYPE_CODE_FUNCTION,
    TYPE_CODE_OPAQUE_POINTER,
)
from ferrule.formats.bitcode.global_values import (
    ADDRESS_SPACE,
    ATTRIBUTES,
    COLLECTOR,
    COMDAT,
    CONTENT,
    DLL_STORAGE,
    DSO_LOCAL,
    FIELD_COUNT,
    IS_DEFINED,
    KIND,
    LINKAGE,
    NAME,
    PARTITION,
    PARTITION_SIZE,
    SECTION,
    VALUE_FIELDS,
    VALUE_TYPE,
    VISIBILITY,
)
from ferrule.formats.bitcode.layouts import CONSTANT_LAYOUTS, TYPE, VALUE
from ferrule.formats.bitcode.module import COMDAT_KIND
from ferrule.formats.bitcode.records import Pool, first_value_operand, layout_of, role_of
from ferrule.ir.attributes import Attributes
from ferrule.ir.selection import Selection
from ferrule.ir.state import MAX_NESTING, LinkState
from ferrule.ir.symbols import Symbols
from ferrule.ir.types import Types
from ferrule.ir.vocabulary import Vocabulary

MISSING = 0  # in place of a handle, for what involves a global that was not linked
CYCLE = -1
BLOCKADDRESS_OPERANDS = 3  # a type, a function and a block


@cython.final
@cython.cclass
class Values:
    state: LinkState
    selection: Selection
    symbols: Symbols
    types: Types
    attributes: Attributes
    vocabulary: Vocabulary
    constants: Pool  # each has its type as a last operand
    block_addresses: dict[int, set[int]]  # the modules that use each
    symbols_of_rows: Column32
    aliasees: dict[int, int]  # handles, by value
    undefined: Column32  # a stack of pairs: a row, and the symbol that waits for its contents
    declared: Column32  # pairs, of the declarations that the module added
    operands: Column64  # a stack, of the constants that are being mapped

    def __init__(self, selection: Selection, attributes: Attributes, vocabulary: Vocabulary) -> None:
        self.state = selection.state
        self.selection = selection
        self.symbols = selection.symbols
        self.types = selection.types
        self.attributes = attributes
        self.vocabulary = vocabulary
        self.constants = Pool(self.state.arena)
        self.block_addresses = {}
        self.symbols_of_rows = Column32(self.state.arena)
        self.undefined = Column32(self.state.arena)
        self.declared = Column32(self.state.arena)
        self.operands = Column64(self.state.arena)

    def begin_module(self) -> None:
        clear(self.symbols_of_rows)
        clear(self.declared)
        self.symbols_of_rows.resize(2 * self.selection.rows.size)  # `keep_loser` may copy each row
        self.aliasees = {}

    @cython.ccall
    def map(self, value: int64_t) -> int64_t:
        return self.state.ids.values.get(value) or self.add(value, False, 0)

    @cython.cfunc
    def map_aliasee(self, value: int64_t) -> int64_t:
        """An alias stays with the definition beside it. If that lost its name, the alias gets a copy of its own."""
        return self.aliasee(value, 0)

    @cython.cfunc
    def aliasee(self, value: int64_t, depth: int64_t) -> int64_t:
        if value not in self.aliasees:
            self.aliasees[value] = self.add(value, True, depth)
        return self.aliasees[value]

    @cython.cfunc
    def add(self, value: int64_t, is_aliasee: cython.bint, depth: int64_t) -> int64_t:
        rows = self.selection.rows
        if value >= self.state.module.global_count:
            handle = self.add_constant(value - self.state.module.global_count, is_aliasee, depth)
        elif is_aliasee and rows.get(value, IS_DEFINED) and not self.selection.is_linked(value):
            handle = 2 * self.private_copy(value)
        else:
            symbol = self.symbol_for(value)
            if not is_aliasee:  # an alias is dropped together with its aliasee
                self.symbols.is_referenced.set(symbol, 1)
            handle = self.seen_from(symbol, rows.get(value, ADDRESS_SPACE)) if symbol else MISSING
        if not is_aliasee:
            self.state.ids.values.set(value, handle)
        return handle

    @cython.cfunc
    def add_constant(self, row: int64_t, is_aliasee: cython.bint, depth: int64_t) -> int64_t:
        if depth > MAX_NESTING:
            raise FormatError("a constant contains itself, or is nested too deeply")
        constants = self.state.module.constants
        layout = layout_of(CONSTANT_LAYOUTS, constants.codes.get(row))
        base = self.operands.size
        for index in range(constants.count(row)):
            operand = constants.get(row, index)
            role = role_of(layout, index)
            if role == TYPE:
                operand = self.types.map(operand)
            elif role == VALUE:
                known = self.state.ids.values.get(operand)
                if is_aliasee:
                    operand = self.aliasee(operand, depth + 1)
                else:
                    operand = known or self.add(operand, False, depth + 1)
                if operand == MISSING:
                    self.operands.resize(base)
                    return MISSING
            self.operands.append(operand)
        clear(self.constants.operands)
        for index in range(base, self.operands.size):
            self.constants.operands.append(self.operands.get(index))
        self.operands.resize(base)
        self.constants.operands.append(self.types.map(self.state.module.constant_types.get(row)))
        number = self.constants.add(constants.codes.get(row))
        if constants.codes.get(row) == CST_CODE_BLOCKADDRESS:
            if constants.count(row) != BLOCKADDRESS_OPERANDS or self.constants.operands.get(1) & 1:
                raise FormatError("a block address does not name a function and a block")
            self.block_addresses.setdefault(number, set()).add(len(self.state.renumberings) - 1)
        return 2 * number + 1

    def make_constant(self, code: int, operands: list[int], of_type: int) -> int:
        return 2 * self.constants.make(code, [*operands, of_type]) + 1

    @cython.cfunc
    def aliased_symbol(self, handle: int64_t) -> int64_t:
        """Follow aliases, casts and offsets. Return zero if they lead to no symbol, or CYCLE."""
        for _ in range(self.symbols.rows.size + self.constants.starts.size):
            if handle & 1:
                code = self.constants.load(handle >> 1)
                if code not in (CST_CODE_CE_CAST, CST_CODE_CE_GEP, CST_CODE_CE_GEP_WITH_INRANGE):
                    return 0
                handle = self.constants.operands.get(first_value_operand(CONSTANT_LAYOUTS, code))
            elif self.symbols.forwards.get(handle >> 1):
                handle = self.symbols.forwards.get(handle >> 1)
            elif self.symbols.rows.get(handle >> 1, KIND) == MODULE_CODE_ALIAS:
                handle = self.symbols.rows.get(handle >> 1, CONTENT)
            else:
                return handle >> 1
        return CYCLE

    @cython.cfunc
    def seen_from(self, symbol: int64_t, address_space: int64_t) -> int64_t:
        own_space = self.symbols.rows.get(symbol, ADDRESS_SPACE)
        if own_space == address_space:
            return 2 * symbol
        own_type = self.types.pool.make(TYPE_CODE_OPAQUE_POINTER, [own_space])
        wanted_type = self.types.pool.make(TYPE_CODE_OPAQUE_POINTER, [address_space])
        return self.make_constant(CST_CODE_CE_CAST, [CAST_ADDRSPACECAST, own_type, 2 * symbol], wanted_type)

    @cython.cfunc
    def symbol_for(self, row: int64_t) -> int64_t:
        """Return zero if there is none and it is too late to make one."""
        if symbol := self.symbols_of_rows.get(row):
            return symbol
        symbol = self.selection.counterpart(row)
        is_linked = self.selection.is_linked(row)
        if not symbol and self.state.is_sealed:
            return 0
        if not symbol:
            symbol = self.new_symbol(row, is_linked)
        elif is_linked and self.extends_array(row, symbol):
            self.symbols.last_suffix += 1  # LLVM spends a number here too
            self.await_contents(row, symbol)
        elif is_linked:
            symbol = self.replace(symbol, row)
        self.symbols_of_rows.set(row, symbol)
        return symbol

    @cython.cfunc
    def extends_array(self, row: int64_t, symbol: int64_t) -> cython.bint:
        if not self.symbols.rows.get(symbol, IS_DEFINED):
            return False
        return self.selection.rows.is_appending(row) or self.symbols.rows.is_appending(symbol)

    @cython.cfunc
    def new_symbol(self, row: int64_t, is_linked: cython.bint) -> int64_t:
        symbol = self.symbols.add()
        self.describe(symbol, row, is_linked)
        # An intrinsic may go by any number, since LLVM renames it after its type when it reads the module.
        insists: cython.bint = not self.symbols.rows.is_local(symbol) and not self.selection.is_intrinsic(row)
        self.symbols.give_name(symbol, self.selection.rows.get(row, NAME), insists)
        return symbol

    @cython.cfunc
    def replace(self, symbol: int64_t, row: int64_t) -> int64_t:
        self.symbols.last_suffix += 2  # LLVM spends a number on each while they trade places
        old_space = self.symbols.rows.get(symbol, ADDRESS_SPACE)
        if old_space == self.selection.rows.get(row, ADDRESS_SPACE):
            self.describe(symbol, row, True)
            return symbol
        self.symbols.erase(symbol)
        successor = self.new_symbol(row, True)
        self.symbols.is_referenced.set(successor, 1)
        self.symbols.forwards.set(symbol, self.seen_from(successor, old_space))
        return successor

    @cython.cfunc
    def private_copy(self, row: int64_t) -> int64_t:
        symbol = self.symbols.add()
        self.describe(symbol, row, True)
        self.symbols.rows.set(symbol, LINKAGE, INTERNAL)
        self.symbols.rows.set(symbol, VISIBILITY, DEFAULT_VISIBILITY)
        self.symbols.rows.set(symbol, DLL_STORAGE, 0)
        self.symbols.give_name(symbol, self.selection.rows.get(row, NAME), False)
        return symbol

    @cython.cfunc
    def describe(self, symbol: int64_t, row: int64_t, is_linked: cython.bint) -> None:
        """Give a symbol all of a row but its contents."""
        old, new = self.selection.rows, self.symbols.rows
        new.copy(symbol, old, row)
        for field in range(VALUE_FIELDS, FIELD_COUNT):
            new.set(symbol, field, 0)
        new.set(symbol, VALUE_TYPE, self.types.map(old.get(row, VALUE_TYPE)))
        new.set(symbol, SECTION, self.vocabulary.section_numbers[old.get(row, SECTION)])
        new.set(symbol, COLLECTOR, self.vocabulary.collector_numbers[old.get(row, COLLECTOR)])
        new.set(symbol, PARTITION, self.selection.name_at(old.get(row, PARTITION), old.get(row, PARTITION_SIZE)))
        if self.selection.is_intrinsic(row):
            new.set(symbol, ATTRIBUTES, self.attributes.add_list(old.get(row, ATTRIBUTES), True))
        else:
            new.set(symbol, ATTRIBUTES, self.attributes.map(old.get(row, ATTRIBUTES)))
        self.symbols.origins.set(symbol, len(self.state.renumberings) - 1)
        self.symbols.attachments.set(symbol, 0)
        self.symbols.move_to_end(symbol)
        if is_linked and old.get(row, IS_DEFINED):
            self.join_comdat(symbol, old.get(row, COMDAT))
            self.await_contents(row, symbol)
        else:
            self.make_declaration(symbol)
            self.declared.append(row)
            self.declared.append(symbol)

    @cython.cfunc
    def join_comdat(self, symbol: int64_t, comdat: int64_t) -> None:
        if comdat:
            kind = self.state.module.comdats.get(comdat - 1, COMDAT_KIND)
            self.symbols.join_comdat(symbol, self.selection.comdat_names.get(comdat), kind)

    @cython.cfunc
    def await_contents(self, row: int64_t, symbol: int64_t) -> None:
        self.undefined.append(row)
        self.undefined.append(symbol)

    @cython.cfunc
    def make_declaration(self, symbol: int64_t) -> None:
        rows = self.symbols.rows
        if rows.get(symbol, KIND) in (MODULE_CODE_ALIAS, MODULE_CODE_IFUNC):
            is_function: cython.bint = self.types.pool.load(rows.get(symbol, VALUE_TYPE)) == TYPE_CODE_FUNCTION
            rows.set(symbol, KIND, MODULE_CODE_FUNCTION if is_function else MODULE_CODE_GLOBALVAR)
            rows.set(symbol, DSO_LOCAL, 0)
        if rows.get(symbol, LINKAGE) != EXTERNAL_WEAK:
            rows.set(symbol, LINKAGE, EXTERNAL)
        for field in range(VALUE_FIELDS, FIELD_COUNT):
            rows.set(symbol, field, 0)
        rows.set(symbol, IS_DEFINED, 0)
        rows.set(symbol, COMDAT, 0)
        self.symbols.attachments.set(symbol, 0)
