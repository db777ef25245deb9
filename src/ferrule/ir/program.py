"""The linked module, and the steps that add one input module to it."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.formats.bitcode.bodies import KIND_BITS, KIND_MASK, Body, BodyRewriter
from ferrule.formats.bitcode.constants import (
    METADATA_GLOBAL_DECL_ATTACHMENT,
    METADATA_NAME,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GLOBALVAR,
    MODULE_CODE_IFUNC,
)
from ferrule.formats.bitcode.data_layout import DataLayout
from ferrule.formats.bitcode.global_values import CONTENT, FIELD_COUNT, IS_DEFINED, KIND, VALUE_FIELDS, VALUE_TYPE
from ferrule.formats.bitcode.layouts import METADATA, TYPE, VALUE
from ferrule.formats.bitcode.module import Module
from ferrule.formats.bitcode.records import Pool
from ferrule.ir import module_flags
from ferrule.ir.arrays import Arrays
from ferrule.ir.attributes import Attributes
from ferrule.ir.checks import check_aliases, void_lost_block_addresses
from ferrule.ir.comdats import choose_comdats
from ferrule.ir.internalize import internalize
from ferrule.ir.metadata import Metadata
from ferrule.ir.options import Input
from ferrule.ir.selection import Selection
from ferrule.ir.state import LinkState
from ferrule.ir.symbols import ERASED, Symbols
from ferrule.ir.target import Target
from ferrule.ir.types import Types
from ferrule.ir.values import Values
from ferrule.ir.vocabulary import Vocabulary


@cython.final
@cython.cclass
class Program:
    state: LinkState
    target: Target
    vocabulary: Vocabulary
    types: Types
    attributes: Attributes
    symbols: Symbols
    selection: Selection
    values: Values
    arrays: Arrays
    metadata: Metadata
    attachments: Pool  # of globals: pairs of a kind and a reference
    named_metadata: dict[bytes, dict[int, None]]  # references, in order and without repeats
    flags: module_flags.ModuleFlags
    surveyor: BodyRewriter
    attachment_rows: Column32  # for each global of the module: its row of `metadata_uses`, plus one

    def __init__(self, state: LinkState, input_size: int) -> None:
        self.state = state
        self.target = Target(state.diagnostics)
        self.vocabulary = Vocabulary()
        self.types = Types(state)
        self.attributes = Attributes(state, self.types)
        self.symbols = Symbols(state.arena)
        self.selection = Selection(state, self.symbols, self.types)
        self.values = Values(self.selection, self.attributes, self.vocabulary)
        self.arrays = Arrays(self.values)
        self.metadata = Metadata(self.values, input_size)
        self.attachments = Pool(state.arena)
        self.named_metadata = {}
        self.flags = module_flags.ModuleFlags(self.metadata)
        self.surveyor = BodyRewriter(state.arena)
        self.attachment_rows = Column32(state.arena)

    def add_module(self, current: Input, module: Module) -> None:
        self.begin_module(current, module)
        choose_comdats(self.values)
        self.selection.choose_outright()
        self.link_definitions()
        self.state.is_sealed = True
        self.link_named_metadata()
        self.attach_to_declarations()
        self.metadata.fill_owed_types(0)
        self.keep_order_of_variables()
        if current.internalize:
            self.internalize_module()

    def finish(self) -> None:
        check_aliases(self.values)
        void_lost_block_addresses(self.values)
        self.arrays.join()
        if self.flags.flags:
            self.named_metadata[module_flags.NAME] = dict.fromkeys(self.flags.nodes())
        if self.state.resolution is not None:
            wanted = {self.symbols.owners.get(self.symbols.name_id(name)) for name in self.state.resolution.internal}
            live = [symbol for symbol in range(self.symbols.rows.size) if self.symbols.rows.get(symbol, KIND) != ERASED]
            internalize(self.symbols, wanted, live, triple=self.target.triple.text)

    def begin_module(self, current: Input, module: Module) -> None:
        self.state.begin_module(current, module)
        had_layout = bool(self.target.layout)
        self.target.add_module(module)
        if not had_layout:
            self.types.layout = DataLayout(self.target.layout, self.types.pool)
        self.vocabulary.begin_module(module, self.state.ids)
        for part in (self.types, self.attributes, self.selection, self.values, self.metadata):
            part.begin_module()
        self.surveyor.use(self.state.ids)
        self.surveyor.nodes = module.nodes
        clear(self.attachment_rows)
        self.attachment_rows.resize(module.global_count)
        for row in range(module.metadata_uses.codes.size):
            if module.metadata_uses.codes.get(row) == METADATA_GLOBAL_DECL_ATTACHMENT:
                self.attachment_rows.set(module.metadata_uses.get(row, 0), row + 1)

    def link_definitions(self) -> None:
        """Link each chosen definition and all that it needs. What is chosen on the way goes first, as in LLVM."""
        chosen, undefined = self.selection.chosen, self.values.undefined
        waiting = self.selection.chosen.to_list()[::-1]
        seen = chosen.size
        while waiting:
            self.values.symbol_for(waiting.pop())
            while undefined.size:
                row, symbol = undefined.get(undefined.size - 2), undefined.get(undefined.size - 1)
                undefined.resize(undefined.size - 2)
                self.define(row, symbol)
            for index in range(seen, chosen.size):
                waiting.append(chosen.get(index))
            seen = chosen.size

    @cython.cfunc
    def define(self, row: int64_t, symbol: int64_t) -> None:
        old, new = self.selection.rows, self.symbols.rows
        if old.is_appending(row) or new.is_appending(symbol):
            self.arrays.append(row, symbol)
            return
        kind = old.get(row, KIND)
        self.attach(row, symbol)
        if kind not in (MODULE_CODE_FUNCTION, MODULE_CODE_GLOBALVAR):
            handle = self.values.map_aliasee(old.get(row, CONTENT) - 1)
            new.set(symbol, CONTENT, handle)
            if kind == MODULE_CODE_IFUNC:
                self.symbols.is_referenced.set(max(0, self.values.aliased_symbol(handle)), 1)
            return
        for field in range(VALUE_FIELDS, FIELD_COUNT):
            if value := old.get(row, field):
                new.set(symbol, field, self.values.map(value - 1))
        if kind == MODULE_CODE_FUNCTION:
            self.survey_body(row, symbol)

    @cython.cfunc
    def survey_body(self, row: int64_t, symbol: int64_t) -> None:
        """Give a number to everything that a body uses. It is rewritten once the numbers are final."""
        ids = self.state.ids
        arguments = ids.parameter_count(self.selection.rows.get(row, VALUE_TYPE))
        body = Body(self.state.module.bodies.get(row), arguments, ids.metadata.size)
        self.symbols.body_positions.set(symbol, body.position)
        self.symbols.body_arguments.set(symbol, body.argument_count)
        self.symbols.body_metadata.set(symbol, body.metadata_start)
        with cython.nogil:  # also lets other threads get on with reading modules
            self.surveyor.survey(body)
        owed_by_module = self.metadata.begin_body(body.metadata_start)
        for index in range(self.surveyor.missing.size):
            kind = self.surveyor.missing.get(index) & KIND_MASK
            number = self.surveyor.missing.get(index) >> KIND_BITS
            if kind == METADATA:
                self.metadata.use_in_body(number)
            elif kind == VALUE:
                self.values.map(number)
            elif kind == TYPE:
                self.types.map(number)
            else:
                self.attributes.map(number)
        self.metadata.end_body(owed_by_module)

    @cython.cfunc
    def attach(self, row: int64_t, symbol: int64_t) -> None:
        uses = self.state.module.metadata_uses
        use = self.attachment_rows.peek(row) - 1
        if use < 0:
            return
        clear(self.attachments.operands)
        for index in range(1, uses.count(use), 2):
            self.attachments.operands.append(self.state.ids.metadata_kinds.get(uses.get(use, index)))
            self.attachments.operands.append(self.metadata.map(uses.get(use, index + 1)))
        self.symbols.attachments.set(symbol, self.attachments.add(METADATA_GLOBAL_DECL_ATTACHMENT) + 1)

    def attach_to_declarations(self) -> None:
        declared = self.values.declared
        for index in range(0, declared.size, 2):
            if not self.symbols.rows.get(declared.get(index + 1), IS_DEFINED):
                self.attach(declared.get(index), declared.get(index + 1))

    def link_named_metadata(self) -> None:
        """The record of a name comes just before that of its nodes."""
        uses = self.state.module.metadata_uses
        flags = None
        for row in range(uses.codes.size):
            if uses.codes.get(row) == METADATA_NAME:
                references = [self.metadata.map(uses.get(row + 1, index)) for index in range(uses.count(row + 1))]
                if (name := uses.text(row, 0)) == module_flags.NAME:
                    flags = references
                else:
                    self.named_metadata.setdefault(name, {}).update(dict.fromkeys(references))
        if flags is not None:
            self.named_metadata.setdefault(module_flags.NAME, {})
            self.flags.add_module(flags)

    def keep_order_of_variables(self) -> None:
        rows = self.selection.rows
        for row in range(rows.size):
            if rows.get(row, KIND) == MODULE_CODE_GLOBALVAR and not rows.is_appending(row):
                symbol = self.values.symbol_for(row)
                if self.symbols.rows.get(symbol, KIND) == MODULE_CODE_GLOBALVAR:
                    self.symbols.move_to_end(symbol)

    def internalize_module(self) -> None:
        symbols_of_rows, rows = self.values.symbols_of_rows, self.selection.rows
        wanted = {symbols_of_rows.get(row) for row in self.selection.chosen.to_list()}
        local = {symbols_of_rows.get(row) for row in range(rows.size) if rows.is_local(row)}
        internalize(self.symbols, wanted, sorted((wanted | local) - {0}), triple=self.target.triple.text)
