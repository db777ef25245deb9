"""Rewriting function bodies for another module.

A FUNCTION block holds a record for each instruction, and blocks for its own constants, metadata, names and
attachments. With opaque pointers, no instruction's layout depends on the types of its operands, except through the
function type that a call states. So a body can be renumbered knowing only which instructions yield a value.

A body is walked twice. `survey` lists the ids that it uses and that have no new number yet. Once every number is
final, `rewrite` encodes it. All metadata that is not local moves out, to the new module's block.
"""

from typing import NamedTuple

import cython
from cython.cimports.ferrule.core.intrinsics import unlikely
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, u8
from ferrule.formats.bitcode.constants import (
    CALL_FMF,
    CONSTANTS_BLOCK,
    CST_CODE_SETTYPE,
    FUNC_CODE_BLOCKADDR_USERS,
    FUNC_CODE_CALL,
    FUNC_CODE_CALLBR,
    FUNC_CODE_INVOKE,
    FUNC_CODE_OPERAND_BUNDLE,
    FUNC_CODE_PHI,
    FUNCTION_BLOCK,
    METADATA_ATTACHMENT_BLOCK,
    METADATA_BLOCK,
    OB_METADATA,
    USELIST_BLOCK,
    VALUE_SYMTAB_BLOCK,
    VST_CODE_ENTRY,
)
from ferrule.formats.bitcode.cursor import END, SUBBLOCK, Cursor
from ferrule.formats.bitcode.layouts import (
    CONSTANT_LAYOUTS,
    INSTRUCTION_LAYOUTS,
    METADATA,
    NODE_LAYOUTS,
    OPTIONAL_METADATA,
    PLAIN,
    RELATIVE,
    ROW_IS_KNOWN,
    ROW_YIELDS_VALUE,
    SIGNED_RELATIVE,
    SYNC_SCOPE,
    TYPE,
    TYPED_RELATIVE,
    VALUE,
)
from ferrule.formats.bitcode.metadata import is_function_local, read_metadata
from ferrule.formats.bitcode.module import check_constant
from ferrule.formats.bitcode.records import Records, layout_of, refuse_record, role_of
from ferrule.formats.bitcode.renumbering import (
    IS_FUNCTION,
    METADATA_MASK_BITS,
    METADATA_MASK_SHIFT,
    READY,
    RETURNS_VALUE,
    STATE_BITS,
    STATE_MASK,
    Renumbering,
)
from ferrule.formats.bitcode.writer import BitWriter

ATTRIBUTE_LIST = 15  # beside TYPE, VALUE and METADATA, a kind of id that a survey can find missing
KIND_BITS = 4
KIND_MASK = 15

# Operands of calls
CALL_ATTRIBUTES = 0
CALL_FLAGS = 1
CALL_TYPE = 2
INVOKE_TYPE = 4
CALLBR_TARGET_COUNT = 3


class Body(NamedTuple):
    position: int64_t
    argument_count: int64_t
    metadata_start: int64_t  # in the renumbering


@cython.final
@cython.cclass
class BodyRewriter:
    """One for each thread."""

    cursor: Cursor
    writer: BitWriter
    ids: Renumbering
    operands: Column64
    nodes: Records  # the body's metadata is added to these
    ignored: Records
    missing: Column64  # the result of a survey, in order of use and with repeats: an id above its kind
    is_writing: cython.bint
    metadata_start: int64_t
    next_value: int64_t
    value_shift: int64_t  # from the old id of a local value to its new one

    def __init__(self, arena: Arena) -> None:
        self.cursor = Cursor(arena)
        self.writer = BitWriter(arena)
        self.operands = Column64(arena)
        self.nodes = Records(arena)
        self.ignored = Records(arena)
        self.missing = Column64(arena)

    @cython.cfunc
    def use(self, ids: Renumbering) -> None:
        """Turn to the bodies of another module."""
        self.ids = ids
        self.value_shift = ids.new_module_values - ids.values.size
        self.cursor.start(ids.place.stream, ids.block_info)
        if ids.block_info:
            self.cursor.read_block_info(self.operands)

    @cython.cfunc
    @cython.nogil
    def survey(self, body: Body) -> None:
        self.is_writing = False
        clear(self.missing)
        self.walk(body)

    @cython.cfunc
    @cython.nogil
    def rewrite(self, body: Body) -> None:
        self.is_writing = True
        self.nodes.keep(0)
        self.walk(body)
        if self.missing.size:
            self.cursor.refuse(b"a function body changed between two readings")

    @cython.cfunc
    @cython.nogil
    def walk(self, body: Body) -> None:
        self.metadata_start = body.metadata_start
        self.next_value = self.ids.values.size + body.argument_count
        self.cursor.at = body.position
        self.cursor.block = FUNCTION_BLOCK
        self.begin_block()
        while (code := self.next()) != END:
            if code == SUBBLOCK:
                self.walk_block(self.cursor.block)
            elif self.renumber_instruction(code) and self.is_writing:
                self.writer.instruction(code, self.operands)
        self.end_block()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def next(self) -> int64_t:
        clear(self.operands)
        return self.cursor.next(self.operands)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def next_record(self) -> int64_t:
        clear(self.operands)
        return self.cursor.next_record(self.operands)

    @cython.cfunc
    @cython.nogil
    def begin_block(self) -> None:
        self.cursor.enter()
        if self.is_writing:
            self.writer.begin_block(self.cursor.block)

    @cython.cfunc
    @cython.nogil
    def end_block(self) -> None:
        if self.is_writing:
            self.writer.end_block()

    @cython.cfunc
    @cython.nogil
    def walk_block(self, block: int64_t) -> None:
        if block == CONSTANTS_BLOCK:
            self.walk_constants()
        elif block == METADATA_BLOCK:
            self.walk_metadata()
        elif block == METADATA_ATTACHMENT_BLOCK:
            self.walk_attachments()
        elif block == VALUE_SYMTAB_BLOCK and self.is_writing:
            self.rewrite_names()
        elif block in (VALUE_SYMTAB_BLOCK, USELIST_BLOCK):
            self.cursor.skip()
        else:
            self.cursor.refuse(b"a function has a block that LLVM 22 does not write")

    @cython.cfunc
    @cython.nogil
    def walk_constants(self) -> None:
        self.begin_block()
        while (code := self.next_record()) != END:
            check_constant(self.cursor, code, self.operands)
            self.renumber(CONSTANT_LAYOUTS, code, self.operands.size)
            self.next_value += code != CST_CODE_SETTYPE
            if self.is_writing:
                self.writer.maybe_text(code, self.operands)
        self.end_block()

    @cython.cfunc
    @cython.nogil
    def walk_metadata(self) -> None:
        first = self.nodes.codes.size
        read_metadata(self.cursor, self.nodes, self.ignored)
        if self.is_writing:
            self.writer.begin_block(METADATA_BLOCK)
        else:
            self.ids.metadata.resize(self.ids.metadata.size + self.nodes.codes.size - first)
        for row in range(first, self.nodes.codes.size):
            if is_function_local(self.nodes, row, self.ids.values.size):
                code = self.nodes.load(row, self.operands)
                self.renumber(NODE_LAYOUTS, code, self.operands.size)
                if self.is_writing:
                    self.writer.record(code, self.operands)
        self.end_block()

    @cython.cfunc
    @cython.nogil
    def walk_attachments(self) -> None:
        """A record is pairs of a kind and a node, after the number of an instruction unless they are the function's."""
        self.begin_block()
        while (code := self.next_record()) != END:
            for at in range(self.operands.size & 1, self.operands.size, 2):
                self.operands.set(at, self.ids.metadata_kinds.get(self.operands.get(at)))
                self.operands.set(at + 1, self.metadata(self.operands.get(at + 1)))
            if self.is_writing:
                self.writer.record(code, self.operands)
        self.end_block()

    @cython.cfunc
    @cython.nogil
    def rewrite_names(self) -> None:
        self.begin_block()
        while (code := self.next_record()) != END:
            if code == VST_CODE_ENTRY:
                self.operands.set(0, self.value(self.operands.get(0)))
            self.writer.maybe_text(code, self.operands)
        self.end_block()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def look_up(self, numbers: Column32, kind: int64_t, number: int64_t) -> int64_t:
        entry = numbers.get(number)
        if unlikely(entry == 0):
            self.missing.append(number << KIND_BITS | kind)
        return entry - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def value(self, number: int64_t) -> int64_t:
        if number >= self.ids.values.size:
            return (number & MAX_U32) + self.value_shift
        return self.look_up(self.ids.values, VALUE, number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def metadata(self, number: int64_t) -> int64_t:
        entry = self.ids.metadata.get(self.ids.metadata_row(number & MAX_U32, self.metadata_start))
        if entry & STATE_MASK != READY:
            self.missing.append((number & MAX_U32) << KIND_BITS | METADATA)
        return entry >> STATE_BITS

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def absolute(self, distance: int64_t) -> int64_t:
        return (self.next_value - (distance & MAX_U32)) & MAX_U32

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def distance_to(self, new_number: int64_t) -> int64_t:
        return (self.next_value + self.value_shift - new_number) & MAX_U32

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber_relative(self, at: int64_t) -> cython.bint:
        """Tell whether the value is still to be defined."""
        number = self.absolute(self.operands.get(at))
        if number < self.ids.values.size:
            self.operands.set(at, self.distance_to(self.value(number)))
        return number >= self.next_value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber_type(self, at: int64_t) -> None:
        self.operands.set(at, self.look_up(self.ids.types, TYPE, self.operands.get(at)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber_typed(self, at: int64_t) -> int64_t:
        """Return the position of the next operand."""
        if not self.renumber_relative(at):
            return at + 1
        self.renumber_type(at + 1)
        return at + 2

    @cython.cfunc
    @cython.nogil
    def renumber_relative_metadata(self, at: int64_t) -> None:
        """As an argument, metadata is counted back from the next value, though it is none."""
        self.operands.set(at, self.distance_to(self.metadata(self.absolute(self.operands.get(at)))))

    @cython.cfunc
    @cython.nogil
    def renumber(self, family: int64_t, code: int64_t, count: int64_t) -> cython.bint:
        """Tell whether the record is an instruction that yields a value."""
        layout: Span = layout_of(family, code)
        if not u8(layout, ROW_IS_KNOWN):
            refuse_record(family, code, count)
        at: int64_t = 0
        step: int64_t = 0
        while at < count:
            role = role_of(layout, step)
            step += 1
            if role == TYPED_RELATIVE:
                at = self.renumber_typed(at)
                continue
            if role != PLAIN and not self.renumber_operand(role, at):
                refuse_record(family, code, count)
            at += 1
        return u8(layout, ROW_YIELDS_VALUE) != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber_operand(self, role: int64_t, at: int64_t) -> cython.bint:
        """Tell whether the role is known."""
        operand = self.operands.get(at)
        if role == TYPE:
            self.renumber_type(at)
        elif role == OPTIONAL_METADATA:
            self.operands.set(at, self.metadata((operand & MAX_U32) - 1) + 1 if operand else 0)
        elif role == METADATA:
            self.operands.set(at, self.metadata(operand))
        elif role == RELATIVE:
            self.renumber_relative(at)
        elif role == VALUE:
            self.operands.set(at, self.value(operand))
        elif role == SIGNED_RELATIVE:
            if not operand & 1:  # a negative distance leads to a later instruction, and stays as it is
                self.operands.set(at, self.distance_to(self.value(self.absolute(operand >> 1))) << 1)
        elif role == SYNC_SCOPE:
            self.operands.set(at, self.ids.sync_scopes.get(operand))
        else:
            return False
        return True

    @cython.cfunc
    @cython.nogil
    def renumber_instruction(self, code: int64_t) -> cython.bint:
        """Tell whether the record is still needed."""
        count = self.operands.size
        if code == FUNC_CODE_CALL:
            self.renumber_call(CALL_TYPE + (self.operands.get(CALL_FLAGS) & CALL_FMF != 0))
        elif code == FUNC_CODE_INVOKE:
            self.renumber_call(INVOKE_TYPE)
        elif code == FUNC_CODE_CALLBR:
            self.renumber_call(CALLBR_TARGET_COUNT + 1 + (self.operands.get(CALLBR_TARGET_COUNT) & MAX_U32))
        elif code == FUNC_CODE_OPERAND_BUNDLE:
            self.renumber_bundle()
        elif code == FUNC_CODE_BLOCKADDR_USERS:
            return self.keep_linked_users()
        else:
            has_trailing_flags: cython.bint = code == FUNC_CODE_PHI and count & 1 == 0
            self.next_value += self.renumber(INSTRUCTION_LAYOUTS, code, count - has_trailing_flags)
        return True

    @cython.cfunc
    @cython.nogil
    def renumber_call(self, type_at: int64_t) -> None:
        """The callee follows the function type. Then come the fixed arguments, which never have a type, and others."""
        function_type = self.operands.get(type_at)
        signature: uint64_t = self.ids.signatures.get(function_type)
        if not signature & IS_FUNCTION:
            self.cursor.refuse(b"a call has a type that is not a function's")
        attributes = self.operands.get(CALL_ATTRIBUTES)
        self.operands.set(CALL_ATTRIBUTES, self.look_up(self.ids.attributes, ATTRIBUTE_LIST, attributes))
        self.renumber_type(type_at)
        first: int64_t = type_at + 2 + (self.absolute(self.operands.get(type_at + 1)) >= self.next_value)
        at = first + self.ids.parameter_count(function_type)
        for index in range(at - first):
            if index < METADATA_MASK_BITS and signature >> (METADATA_MASK_SHIFT + index) & 1:
                self.renumber_relative_metadata(first + index)
            else:
                self.renumber_relative(first + index)
        while at < self.operands.size:
            at = self.renumber_typed(at)
        self.renumber_typed(type_at + 1)  # last, as llvm-link meets it, so that globals come out in the same order
        self.next_value += signature & RETURNS_VALUE != 0

    @cython.cfunc
    @cython.nogil
    def renumber_bundle(self) -> None:
        self.operands.set(0, self.ids.bundle_tags.get(self.operands.get(0)))
        at: int64_t = 1
        while at < self.operands.size:
            if self.operands.get(at) == OB_METADATA:
                self.renumber_relative_metadata(at + 1)
                at += 2
            else:
                at = self.renumber_typed(at)

    @cython.cfunc
    @cython.nogil
    def keep_linked_users(self) -> cython.bint:
        """The record tells a lazy reader which functions to load with this one. It is no reason to link them."""
        kept: int64_t = 0
        for at in range(self.operands.size):
            if entry := self.ids.values.get(self.operands.get(at)):
                self.operands.set(kept, entry - 1)
                kept += 1
        self.operands.resize(kept)
        return kept != 0
