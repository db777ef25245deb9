"""Writing the linked module's large tables: globals, constants, metadata and names."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, Column64, SpanColumn, clear
from ferrule.formats.bitcode.constants import (
    CONSTANTS_BLOCK,
    CST_CODE_SETTYPE,
    METADATA_BLOCK,
    METADATA_GLOBAL_DECL_ATTACHMENT,
    METADATA_NAME,
    METADATA_NAMED_NODE,
    METADATA_STRINGS,
    MODULE_CODE_COMDAT,
    STRTAB_BLOB,
    STRTAB_BLOCK,
)
from ferrule.formats.bitcode.global_values import (
    COMDAT,
    FIELD_COUNT,
    NAME,
    NAME_SIZE,
    PARTITION,
    PARTITION_SIZE,
    VALUE_FIELDS,
    GlobalValues,
)
from ferrule.formats.bitcode.layouts import CONSTANT_LAYOUTS, METADATA, NODE_LAYOUTS, OPTIONAL_METADATA, VALUE
from ferrule.formats.bitcode.records import Pool, layout_of, role_of
from ferrule.formats.bitcode.writer import BitWriter
from ferrule.ir.numbering import Numbering
from ferrule.ir.program import Program
from ferrule.ir.symbols import Symbols


@cython.final
@cython.cclass
class TableWriter:
    out: BitWriter
    numbering: Numbering
    program: Program
    symbols: Symbols
    operands: Column64
    name_order: Column32  # the string table
    name_offsets: Column32  # by name: its place there, plus one
    names_size: int64_t

    def __init__(self, out: BitWriter, numbering: Numbering) -> None:
        self.out = out
        self.numbering = numbering
        self.program = numbering.program
        self.symbols = numbering.symbols
        self.operands = Column64(self.symbols.arena)
        self.name_order = Column32(self.symbols.arena)
        self.name_offsets = Column32(self.symbols.arena, len(self.symbols.names))

    @cython.cfunc
    def offset_of(self, name: int64_t) -> int64_t:
        if not self.name_offsets.get(name):
            self.name_offsets.set(name, self.names_size + 1)
            self.name_order.append(name)
            self.names_size += self.symbols.names.get(name).size
        return self.name_offsets.get(name) - 1

    def write_globals(self) -> None:
        order = self.numbering.symbol_order
        comdats = self.write_comdats()
        row = GlobalValues(self.symbols.arena)
        row.resize(1)
        for index in range(order.size):
            row.copy(0, self.symbols.rows, order.get(index))
            row.set(0, NAME_SIZE, self.symbols.names.get(row.get(0, NAME)).size)
            row.set(0, NAME, self.offset_of(row.get(0, NAME)))
            row.set(0, PARTITION_SIZE, self.symbols.names.get(row.get(0, PARTITION)).size)
            row.set(0, PARTITION, self.offset_of(row.get(0, PARTITION)))
            row.set(0, COMDAT, comdats.get(row.get(0, COMDAT)))
            for field in range(VALUE_FIELDS, FIELD_COUNT):
                if handle := row.get(0, field):
                    row.set(0, field, self.numbering.value_number(handle) + 1)
            self.out.record(row.encode(0, self.operands), self.operands)
            self.out.flush_if_full()

    @cython.cfunc
    def write_comdats(self) -> Column32:
        """Return the number of each, by name."""
        order = self.numbering.symbol_order
        numbers = Column32(self.symbols.arena, len(self.symbols.names))
        count: int64_t = 0
        for index in range(order.size):
            name = self.symbols.rows.get(order.get(index), COMDAT)
            if name and not numbers.get(name):
                count += 1
                numbers.set(name, count)
                clear(self.operands)
                self.operands.append(self.offset_of(name))
                self.operands.append(self.symbols.names.get(name).size)
                self.operands.append(self.symbols.comdat_kinds.get(name))
                self.out.record(MODULE_CODE_COMDAT, self.operands)
        return numbers

    def write_constants(self) -> None:
        constants = self.program.values.constants
        current_type: int64_t = -1
        self.out.begin_block(CONSTANTS_BLOCK)
        for number in range(constants.starts.size):
            code = constants.load_into(number, self.operands)
            own_type = self.operands.get(self.operands.size - 1)
            self.operands.resize(self.operands.size - 1)
            self.renumber(CONSTANT_LAYOUTS, code)
            if own_type != current_type:
                current_type = own_type
                self.out.write(CST_CODE_SETTYPE, [own_type])
            self.out.maybe_text(code, self.operands)
            self.out.flush_if_full()
        self.out.end_block()

    @cython.cfunc
    @cython.nogil
    def renumber(self, family: int64_t, code: int64_t) -> None:
        """Replace the handles and references among the operands with final numbers."""
        layout = layout_of(family, code)
        for index in range(self.operands.size):
            role = role_of(layout, index)
            operand = self.operands.get(index)
            if role == VALUE:
                self.operands.set(index, self.numbering.value_number(operand))
            elif role == METADATA or (role == OPTIONAL_METADATA and operand):
                self.operands.set(index, self.numbering.metadata_number(operand) + (role == OPTIONAL_METADATA))

    def write_metadata(self) -> None:
        self.out.begin_block(METADATA_BLOCK)
        self.write_strings()
        with cython.nogil:
            self.write_nodes(self.numbering.pool, self.numbering.node_order)
        for name, references in self.program.named_metadata.items():
            self.out.write(METADATA_NAME, name)
            self.out.write(METADATA_NAMED_NODE, [self.numbering.metadata_number(node) for node in references])
        self.write_attachments()
        self.out.end_block()

    def write_strings(self) -> None:
        strings, order = self.program.metadata.strings, self.numbering.string_order
        if not order.size:
            return
        lengths = BitWriter(self.symbols.arena)
        total: int64_t = 0
        for index in range(order.size):
            lengths.vbr6(strings.get(order.get(index)).size)
            total += strings.get(order.get(index)).size
        lengths.align()
        self.out.begin_blob(METADATA_STRINGS, [order.size, lengths.buffer.size], lengths.buffer.size + total)
        self.out.add_bytes(lengths.buffer.span())
        self.write_texts(strings, order)

    @cython.cfunc
    def write_texts(self, texts: SpanColumn, order: Column32) -> None:
        with cython.nogil:
            for index in range(order.size):
                self.out.add_bytes(texts.get(order.get(index)))
        self.out.end_blob()

    @cython.cfunc
    @cython.nogil
    def write_nodes(self, pool: Pool, order: Column32) -> None:
        for index in range(order.size):
            code = pool.load_into(order.get(index), self.operands)
            self.renumber(NODE_LAYOUTS, code)
            self.out.record(code, self.operands)
            self.out.flush_if_full()

    def write_attachments(self) -> None:
        order, attachments = self.numbering.symbol_order, self.program.attachments
        for number in range(order.size):
            if attachment := self.symbols.attachments.get(order.get(number)):
                attachments.load(attachment - 1)
                clear(self.operands)
                self.operands.append(number)
                for at in range(0, attachments.operands.size, 2):
                    self.operands.append(attachments.operands.get(at))
                    self.operands.append(self.numbering.metadata_number(attachments.operands.get(at + 1)))
                self.out.record(METADATA_GLOBAL_DECL_ATTACHMENT, self.operands)

    def write_string_table(self) -> None:
        self.out.begin_block(STRTAB_BLOCK)
        self.out.begin_blob(STRTAB_BLOB, [], self.names_size)
        self.write_texts(self.symbols.names, self.name_order)
        self.out.end_block()
