"""The linked module's metadata.

A module's nodes are copied when something that is linked reaches them. A uniqued node is copied after its operands,
so that it can be compared by content. A distinct node equals no other: it gets its number at once and its operands
later, which is what cuts cycles. An identified composite type takes its number from the map of debug types.

Until the final order is known, metadata is named by a reference: a number above a tag, or zero for none.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.errors import FormatError
from ferrule.core.span import Span, borrow
from ferrule.formats.bitcode.constants import (
    DI_TYPE_IDENTIFIER,
    DI_TYPE_TAG,
    METADATA_ARG_LIST,
    METADATA_COMPOSITE_TYPE,
    METADATA_LOCAL_VAR,
    METADATA_LOCATION,
    METADATA_STRINGS,
    METADATA_VALUE,
)
from ferrule.formats.bitcode.layouts import METADATA, NODE_LAYOUTS, OPTIONAL_METADATA
from ferrule.formats.bitcode.metadata import DISTINCT_FLAG, WRAPPED_VALUE, is_distinct, is_function_local, string_at
from ferrule.formats.bitcode.records import Pool, Records, layout_of, role_of
from ferrule.formats.bitcode.renumbering import READY, STATE_BITS, STATE_MASK, Renumbering
from ferrule.ir.debug_types import (
    COMPLETES,
    FIRST,
    SEPARATE,
    DebugTypeMap,
    add_member,
    is_definition,
    is_identified,
    is_named_member,
)
from ferrule.ir.odr import OdrChecker
from ferrule.ir.state import LinkState
from ferrule.ir.values import MISSING, Values

# Tags of references
STRING = 1
NODE = 2
LOCAL = 3  # numbered within its function
TAG_BITS = 2
TAG_MASK = 3

# States of a module's node, before READY
UNSEEN = 0
OPEN = 1  # waits for its operands
MAPPED = 2

# What real inputs lead to, for sizing tables. Too much costs only address space.
INPUT_BYTES_PER_NODE = 128
INPUT_BYTES_PER_STRING = 512


@cython.final
@cython.cclass
class Metadata:
    state: LinkState
    values: Values
    pool: Pool  # operands that name metadata hold references, and that of a VALUE holds a handle
    string_table: DigestTable
    strings: SpanColumn
    characters: Buffer  # a copy, so that writing the strings does not bring all the inputs back into memory
    roots: Column32  # the references in bodies
    debug_types: DebugTypeMap
    uniques_types: cython.bint
    odr: OdrChecker
    # Of the current module and body:
    nodes: Records
    ids: Renumbering
    body_start: int64_t
    reserved: Column32  # by row: the number, plus one, that the node is still to fill
    stack: Column32  # of uniqued nodes
    unfilled: Column32  # distinct nodes
    owed: Column32  # types whose description the map took

    def __init__(self, values: Values, input_size: int64_t) -> None:
        self.state = values.state
        self.values = values
        arena = self.state.arena
        self.pool = Pool(arena, input_size // INPUT_BYTES_PER_NODE, input_size)
        self.string_table = DigestTable(arena, input_size // INPUT_BYTES_PER_STRING)
        self.strings = SpanColumn(arena)
        self.strings.reserve(4 * input_size // INPUT_BYTES_PER_STRING)
        self.characters = Buffer(arena)
        self.characters.reserve(input_size)
        self.roots = Column32(arena)
        self.debug_types = DebugTypeMap(arena, self.pool)
        self.uniques_types = self.state.options.unique_debug_types
        if self.state.options.warn_odr:
            self.odr = OdrChecker(self.state)
        self.reserved = Column32(arena)
        self.stack = Column32(arena)
        self.unfilled = Column32(arena)
        self.owed = Column32(arena)

    def begin_module(self) -> None:
        self.nodes = self.state.module.nodes
        self.ids = self.state.ids
        self.body_start = self.ids.module_metadata
        clear(self.reserved)
        self.take_rows_from(0)

    @cython.cfunc
    def begin_body(self, body_start: int64_t) -> int64_t:
        """The body's nodes have been added to the module's. Return what `end_body` needs."""
        owed_by_module = self.owed.size
        self.body_start = body_start
        self.take_rows_from(self.ids.module_metadata)
        return owed_by_module

    @cython.cfunc
    def end_body(self, owed_by_module: int64_t) -> None:
        self.fill_owed_types(owed_by_module)
        self.nodes.keep(self.ids.module_metadata)
        self.reserved.resize(self.ids.module_metadata)
        self.body_start = self.ids.metadata.size

    @cython.cfunc
    def take_rows_from(self, first: int64_t) -> None:
        self.reserved.resize(self.nodes.codes.size)
        local_count: int64_t = 0
        for row in range(first, self.nodes.codes.size):
            if is_identified(self.nodes, row):
                self.offer_type(row)
            elif first == self.ids.module_metadata and is_function_local(self.nodes, row, self.ids.values.size):
                self.set_entry(row, local_count << TAG_BITS | LOCAL, READY)
                local_count += 1

    @cython.cfunc
    def offer_type(self, row: int64_t) -> None:
        if self.odr is not None and is_definition(self.nodes, row):
            self.odr.check(row)
        if not self.uniques_types:
            return
        identifier = self.identifier_of(row)
        outcome = self.debug_types.offer(identifier, self.nodes.get(row, DI_TYPE_TAG), is_definition(self.nodes, row))
        number = self.debug_types.nodes.get(identifier) - 1
        if outcome in (FIRST, COMPLETES):
            self.reserved.set(row, number + 1)
            self.owed.append(row)
        if outcome not in (FIRST, SEPARATE):
            self.set_entry(row, number << TAG_BITS | NODE, MAPPED)

    @cython.cfunc
    def identifier_of(self, row: int64_t) -> int64_t:
        string = self.nodes.get(row, DI_TYPE_IDENTIFIER) - 1
        if self.nodes.codes.get(string) != METADATA_STRINGS:
            raise FormatError("a type's identifier is not a string")
        self.settle(string)
        return self.entry(string) >> (STATE_BITS + TAG_BITS)

    @cython.ccall
    def fill_owed_types(self, first: int64_t) -> None:
        """Copy the types that the map took and nothing has reached, since a later module may."""
        for index in range(first, self.owed.size):
            row = self.owed.get(index)
            if self.reserved.get(row):
                self.set_entry(
                    row, (self.reserved.get(row) - 1) << TAG_BITS | NODE, max(MAPPED, self.entry(row) & STATE_MASK)
                )
                self.unfilled.append(row)
                self.fill_distinct_nodes()
        self.owed.resize(first)

    @cython.cfunc
    @cython.inline
    def entry(self, row: int64_t) -> int64_t:
        return self.ids.metadata.get(self.ids.metadata_row(row, self.body_start))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set_entry(self, row: int64_t, reference: int64_t, state: int64_t) -> None:
        self.ids.metadata.set(self.ids.metadata_row(row, self.body_start), reference << STATE_BITS | state)

    @cython.ccall
    def map(self, row: int64_t) -> int64_t:
        """Return the reference of a node, having copied all that it reaches."""
        if not self.settle(row):
            self.stack.append(row)
            self.copy_uniqued_nodes()
        if self.unfilled.size:
            self.fill_distinct_nodes()
        return self.entry(row) >> STATE_BITS

    @cython.cfunc
    def use_in_body(self, row: int64_t) -> None:
        if self.entry(row) & STATE_MASK != READY:
            reference = self.map(row)
            self.set_entry(row, reference, READY)
            self.roots.append(reference)

    @cython.cfunc
    @cython.inline
    def settle(self, row: int64_t) -> cython.bint:
        """Give a row its reference if that can be done without looking at other nodes."""
        return self.entry(row) & STATE_MASK >= MAPPED or self.settle_new(row)

    @cython.cfunc
    def settle_new(self, row: int64_t) -> cython.bint:
        code = self.nodes.codes.get(row)
        if self.entry(row) != UNSEEN:
            return False
        if code == METADATA_STRINGS:
            reference = self.add_string(string_at(self.ids.place.stream, self.nodes, row)) << TAG_BITS | STRING
        elif code == METADATA_VALUE:
            reference = self.add_value(row)
        elif code == METADATA_ARG_LIST:
            raise FormatError("a list of arguments lies outside any function")
        elif self.reserved.get(row) or is_distinct(self.nodes, row):
            reference = self.reserve(row) << TAG_BITS | NODE
            self.unfilled.append(row)
        else:
            return False
        self.set_entry(row, reference, MAPPED)
        return True

    def make_string(self, text: bytes) -> int:
        """Return its reference."""
        view = memoryview(text)
        return self.add_string(borrow(view)) << TAG_BITS | STRING

    @cython.cfunc
    def add_string(self, text: Span) -> int64_t:
        number = self.string_table.add(digest_of(text))
        if number == self.strings.size:
            self.strings.append(self.characters.part(self.characters.append(text), text.size))
        return number

    @cython.cfunc
    def add_value(self, row: int64_t) -> int64_t:
        handle = self.values.map(self.nodes.get(row, WRAPPED_VALUE))
        if handle == MISSING:
            return 0
        clear(self.pool.operands)
        self.pool.operands.append(self.values.types.map(self.nodes.get(row, 0)))
        self.pool.operands.append(handle)
        return self.pool.add(METADATA_VALUE) << TAG_BITS | NODE

    @cython.cfunc
    def reserve(self, row: int64_t) -> int64_t:
        if not self.reserved.get(row):
            self.reserved.set(row, self.pool.reserve() + 1)
        return self.reserved.get(row) - 1

    @cython.cfunc
    def stack_operands(self, row: int64_t) -> cython.bint:
        """Settle what can be settled, and stack the rest. Tell whether anything was stacked."""
        before = self.stack.size
        layout = layout_of(NODE_LAYOUTS, self.nodes.codes.get(row))
        first = self.nodes.starts.get(row)
        for index in range(self.nodes.count(row)):
            role = role_of(layout, index)
            operand: int64_t = self.nodes.operands.get(first + index)
            if role == METADATA or (role == OPTIONAL_METADATA and operand):
                operand -= role == OPTIONAL_METADATA
                if not self.settle(operand) and self.entry(operand) == UNSEEN:
                    self.stack.append(operand)
        return self.stack.size != before

    @cython.cfunc
    def load(self, row: int64_t) -> int64_t:
        """Put a node's operands, as references, where the pool takes them from. Return its code."""
        operands = self.pool.operands
        code = self.nodes.load(row, operands)
        layout = layout_of(NODE_LAYOUTS, code)
        for index in range(operands.size):
            role = role_of(layout, index)
            operand: int64_t = operands.get(index)
            if role == METADATA or (role == OPTIONAL_METADATA and operand):
                operand -= role == OPTIONAL_METADATA
                entry = self.entry(operand)
                # An operand that is still open closes a cycle of uniqued nodes, which then merges with nothing.
                reference = self.reserve(operand) << TAG_BITS | NODE if entry == OPEN else entry >> STATE_BITS
                if reference & TAG_MASK == LOCAL or (role == METADATA and not reference):
                    raise FormatError("a metadata node has an operand that cannot stand there")
                operands.set(index, reference)
        return code

    @cython.cfunc
    def copy_uniqued_nodes(self) -> None:
        while self.stack.size:
            row = self.stack.get(self.stack.size - 1)
            if self.entry(row) == UNSEEN:
                self.set_entry(row, 0, OPEN)
                if self.stack_operands(row):
                    continue
            self.stack.size -= 1
            if self.entry(row) == OPEN:
                self.set_entry(row, self.add_uniqued(row) << TAG_BITS | NODE, MAPPED)

    @cython.cfunc
    def add_uniqued(self, row: int64_t) -> int64_t:
        code = self.load(row)
        if self.reserved.get(row):
            self.pool.fill(self.reserve(row), code)
            return self.reserve(row)
        if row >= self.ids.module_metadata and code in (METADATA_LOCATION, METADATA_LOCAL_VAR):
            return self.pool.add_unshared(code)  # it lies in its function's scope, so looking for its like is a waste
        return add_member(self.pool, code) if is_named_member(self.nodes, row) else self.pool.add(code)

    @cython.cfunc
    def fill_distinct_nodes(self) -> None:
        while self.unfilled.size:
            row = self.unfilled.get(self.unfilled.size - 1)
            self.unfilled.size -= 1
            if self.stack_operands(row):
                self.copy_uniqued_nodes()
            number = self.reserve(row)
            self.reserved.set(row, 0)
            code = self.load(row)
            if code == METADATA_COMPOSITE_TYPE:
                self.pool.operands.set(0, self.pool.operands.get(0) | DISTINCT_FLAG)
                if self.pool.starts.get(number) and not is_definition(self.nodes, row):
                    continue  # a definition in the same module got there first
            self.pool.fill(number, code)
