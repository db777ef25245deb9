"""Fixing the order of the linked module's values and metadata, and so their final numbers.

Metadata that nothing reaches is left out. The rest is ordered as LLVM reads it fastest: strings, values, distinct
nodes, and then uniqued nodes, each after its operands. The pool already holds those in such an order.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, Column64
from ferrule.formats.bitcode.constants import (
    METADATA_DISTINCT_NODE,
    METADATA_VALUE,
    MODULE_CODE_ALIAS,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GLOBALVAR,
    MODULE_CODE_IFUNC,
)
from ferrule.formats.bitcode.global_values import KIND
from ferrule.formats.bitcode.layouts import METADATA, NODE_LAYOUTS, OPTIONAL_METADATA
from ferrule.formats.bitcode.metadata import DISTINCT_FLAG, has_flags
from ferrule.formats.bitcode.records import Pool, layout_of, role_of
from ferrule.formats.bitcode.renumbering import READY, STATE_BITS, STATE_MASK, Renumbering
from ferrule.ir.metadata import LOCAL, NODE, STRING, TAG_BITS, TAG_MASK
from ferrule.ir.program import Program
from ferrule.ir.symbols import Symbols

# Ranks of the nodes that are reached
VALUE_RANK = 1
DISTINCT_RANK = 2
UNIQUED_RANK = 3


@cython.final
@cython.cclass
class Numbering:
    program: Program
    symbols: Symbols
    pool: Pool
    symbol_order: Column32
    symbol_numbers: Column32
    string_order: Column32
    string_numbers: Column32  # at first, whether each is reached
    node_order: Column32
    node_numbers: Column32
    ranks: Column8
    stack: Column32

    def __init__(self, program: Program) -> None:
        arena = program.state.arena
        self.program = program
        self.symbols = program.symbols
        self.pool = program.metadata.pool
        self.symbol_order = Column32(arena)
        self.symbol_numbers = Column32(arena, self.symbols.rows.size)
        self.string_order = Column32(arena)
        self.string_order.reserve(len(program.metadata.strings))
        self.string_numbers = Column32(arena, len(program.metadata.strings))
        self.node_order = Column32(arena)
        self.node_order.reserve(len(self.pool))
        self.node_numbers = Column32(arena, len(self.pool))
        self.ranks = Column8(arena, len(self.pool))
        self.stack = Column32(arena)
        self.order_symbols()
        self.mark_metadata()
        self.order_metadata()
        for ids in program.state.renumberings:
            self.finish_renumbering(ids)

    def order_symbols(self) -> None:
        kind: int64_t
        symbols = self.symbols
        for kind in (MODULE_CODE_GLOBALVAR, MODULE_CODE_FUNCTION, MODULE_CODE_ALIAS, MODULE_CODE_IFUNC):
            for position in range(symbols.sequence.size):
                symbol = symbols.sequence.get(position)
                if symbols.positions.get(symbol) == position and symbols.rows.get(symbol, KIND) == kind:
                    self.symbol_numbers.set(symbol, self.symbol_order.size)
                    self.symbol_order.append(symbol)

    def mark_metadata(self) -> None:
        reference: int64_t
        program = self.program
        for index in range(program.metadata.roots.size):
            self.reach(program.metadata.roots.get(index))
        for references in program.named_metadata.values():
            for reference in references:
                self.reach(reference)
        for index in range(self.symbol_order.size):
            if attachment := self.symbols.attachments.get(self.symbol_order.get(index)):
                program.attachments.load(attachment - 1)
                for at in range(1, program.attachments.operands.size, 2):
                    self.reach(program.attachments.operands.get(at))
        # Most operands come before their users, so one sweep from the end finds nearly all, in the order of memory.
        for node in range(self.ranks.size - 1, -1, -1):
            if self.ranks.get(node):
                self.visit(node, node)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def reach(self, reference: int64_t) -> cython.bint:
        """Tell whether it is a node that was not reached before."""
        if reference & TAG_MASK == STRING:
            self.string_numbers.set(reference >> TAG_BITS, 1)
        elif reference & TAG_MASK == NODE and not self.ranks.get(reference >> TAG_BITS):
            self.ranks.set(reference >> TAG_BITS, UNIQUED_RANK)
            return True
        return False

    @cython.cfunc
    @cython.nogil
    def visit(self, node: int64_t, sweep: int64_t) -> None:
        """Rank a node and reach its operands. Visit those too that the sweep has passed."""
        self.stack.append(node)
        while self.stack.size:
            node = self.stack.get(self.stack.size - 1)
            self.stack.size -= 1
            code = self.pool.load(node)
            self.ranks.set(node, rank_of(code, self.pool.operands))
            layout = layout_of(NODE_LAYOUTS, code)
            for index in range(self.pool.operands.size):
                role = role_of(layout, index)
                reference = self.pool.operands.get(index)
                if role in (OPTIONAL_METADATA, METADATA) and self.reach(reference) and reference >> TAG_BITS > sweep:
                    self.stack.append(reference >> TAG_BITS)

    def order_metadata(self) -> None:
        for string in range(self.string_numbers.size):
            if self.string_numbers.get(string):
                self.string_numbers.set(string, self.string_order.size)
                self.string_order.append(string)
        for rank in range(VALUE_RANK, UNIQUED_RANK + 1):
            for node in range(self.ranks.size):
                if self.ranks.get(node) == rank:
                    self.node_numbers.set(node, self.string_order.size + self.node_order.size)
                    self.node_order.append(node)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def value_number(self, handle: int64_t) -> int64_t:
        if not handle & 1 and self.symbols.forwards.get(handle >> 1):
            handle = self.symbols.forwards.get(handle >> 1)
        return self.symbol_order.size + (handle >> 1) if handle & 1 else self.symbol_numbers.get(handle >> 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def metadata_number(self, reference: int64_t) -> int64_t:
        if reference & TAG_MASK == NODE:
            return self.node_numbers.get(reference >> TAG_BITS)
        if reference & TAG_MASK == LOCAL:
            return self.string_order.size + self.node_order.size + (reference >> TAG_BITS)
        return self.string_numbers.get(reference >> TAG_BITS)

    @cython.cfunc
    def finish_renumbering(self, ids: Renumbering) -> None:
        """Replace handles and references with final numbers."""
        ids.new_module_values = self.symbol_order.size + len(self.program.values.constants)
        for value in range(ids.values.size):
            if handle := ids.values.get(value):
                ids.values.set(value, self.value_number(handle) + 1)
        for row in range(ids.metadata.size):
            entry = ids.metadata.get(row)
            if entry & STATE_MASK == READY:
                ids.metadata.set(row, self.metadata_number(entry >> STATE_BITS) << STATE_BITS | READY)


@cython.cfunc
@cython.nogil
def rank_of(code: int64_t, operands: Column64) -> int64_t:
    if code == METADATA_VALUE:
        return VALUE_RANK
    if code == METADATA_DISTINCT_NODE or (has_flags(code) and operands.get(0) & DISTINCT_FLAG):
        return DISTINCT_RANK
    return UNIQUED_RANK
