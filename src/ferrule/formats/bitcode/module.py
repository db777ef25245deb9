"""Reading all of a module but its function bodies, which are only located.

A MODULE block holds a record for each global, and blocks of types, attributes, constants, metadata and bodies.
Records name each other by position. Values are numbered in one series: the globals, the module's constants, and
then within each function its arguments, constants and results. Bodies come in the order of the functions that have one.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.errors import FormatError
from ferrule.core.span import Span, part, require
from ferrule.formats.bitcode.constants import (
    BLOCKINFO_BLOCK,
    CONSTANTS_BLOCK,
    CST_CODE_CE_CAST,
    CST_CODE_CE_GEP,
    CST_CODE_CE_GEP_WITH_INRANGE,
    CST_CODE_INTEGER,
    CST_CODE_NULL,
    CST_CODE_SETTYPE,
    FULL_LTO_GLOBALVAL_SUMMARY_BLOCK,
    FUNCTION_BLOCK,
    GLOBALVAL_SUMMARY_BLOCK,
    METADATA_BLOCK,
    METADATA_KIND_BLOCK,
    MODULE_BLOCK,
    MODULE_CODE_ALIAS,
    MODULE_CODE_ASM,
    MODULE_CODE_COMDAT,
    MODULE_CODE_DATALAYOUT,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GCNAME,
    MODULE_CODE_GLOBALVAR,
    MODULE_CODE_HASH,
    MODULE_CODE_IFUNC,
    MODULE_CODE_SECTIONNAME,
    MODULE_CODE_SOURCE_FILENAME,
    MODULE_CODE_TRIPLE,
    MODULE_CODE_VERSION,
    MODULE_CODE_VSTOFFSET,
    MODULE_VERSION,
    OPERAND_BUNDLE_TAGS_BLOCK,
    PARAMATTR_BLOCK,
    PARAMATTR_GROUP_BLOCK,
    SYNC_SCOPE_NAMES_BLOCK,
    TYPE_BLOCK,
    TYPE_CODE_NUMENTRY,
    TYPE_CODE_STRUCT_NAME,
    USELIST_BLOCK,
    VALUE_SYMTAB_BLOCK,
)
from ferrule.formats.bitcode.container import ModulePlace, read_records
from ferrule.formats.bitcode.cursor import END, SUBBLOCK, Cursor
from ferrule.formats.bitcode.global_values import CONTENT, IS_DEFINED, KIND, GlobalValues
from ferrule.formats.bitcode.layouts import CONSTANT_LAYOUTS, TYPE_LAYOUTS
from ferrule.formats.bitcode.metadata import read_metadata
from ferrule.formats.bitcode.records import Records, check_layout, first_value_operand

# Operands of a comdat
COMDAT_NAME = 0
COMDAT_NAME_SIZE = 1
COMDAT_KIND = 2

INRANGE_WIDTH = 2  # the operand of a CE_GEP_WITH_INRANGE record that says how wide its bounds are
NO_GLOBAL = -1
WORD_RANGE: int = 1 << 64  # a Python number, which compiled code cannot overflow


@cython.cfunc
@cython.nogil
def check_constant(cursor: Cursor, code: int64_t, operands: Column64) -> None:
    check_layout(CONSTANT_LAYOUTS, code, operands.size)
    if code == CST_CODE_CE_GEP_WITH_INRANGE and operands.get(INRANGE_WIDTH) > 64:
        cursor.refuse(b"inrange bounds of more than 64 bits are not supported")


def signed(operand: int) -> int:
    """Decode a number that has its sign in the lowest bit."""
    magnitude = operand % WORD_RANGE >> 1
    return -(magnitude or WORD_RANGE // 2) if operand & 1 else magnitude


def signed_operand(number: int) -> int:
    """The reverse of `signed`. Operands are kept as signed 64-bit numbers."""
    return ((abs(number) << 1 | (number < 0)) + WORD_RANGE // 2) % WORD_RANGE - WORD_RANGE // 2


@cython.final
@cython.cclass
class Module:
    """Its tables are reused for each module that it reads."""

    place: ModulePlace
    cursor: Cursor
    scratch: Column64
    block_info: int64_t  # the position of that block, or zero
    texts: Records  # the triple, data layout, assembly and the names of sections and collectors
    types: Records
    type_names: Records  # a row for each type
    attribute_groups: Records
    attribute_lists: Records
    comdats: Records
    globals: GlobalValues
    global_count: int64_t
    constants: Records
    constant_types: Column32
    nodes: Records
    metadata_uses: Records  # named metadata, and the attachments of globals
    metadata_kinds: Records
    bundle_tags: Records
    sync_scopes: Records
    bodies: Column64  # for each global: the position of its body, or zero
    next_with_body: int64_t

    def __init__(self, arena: Arena) -> None:
        self.cursor = Cursor(arena)
        self.scratch = Column64(arena)
        self.texts = Records(arena)
        self.types = Records(arena)
        self.type_names = Records(arena)
        self.attribute_groups = Records(arena)
        self.attribute_lists = Records(arena)
        self.comdats = Records(arena)
        self.globals = GlobalValues(arena)
        self.constants = Records(arena)
        self.constant_types = Column32(arena)
        self.nodes = Records(arena)
        self.metadata_uses = Records(arena)
        self.metadata_kinds = Records(arena)
        self.bundle_tags = Records(arena)
        self.sync_scopes = Records(arena)
        self.bodies = Column64(arena)

    def read(self, place: ModulePlace) -> None:
        self.forget()
        self.place = place
        with cython.nogil:
            self.cursor.start(place.stream, place.position)
            self.cursor.block = MODULE_BLOCK
            self.cursor.enter()
            clear(self.scratch)
            while (code := self.cursor.next(self.scratch)) != END:
                if code == SUBBLOCK:
                    self.read_block(self.cursor.block)
                else:
                    self.take_record(code)
                clear(self.scratch)
        self.global_count = self.globals.size
        if self.find_next_with_body() != NO_GLOBAL:
            raise FormatError("a function that is defined has no body")

    def forget(self) -> None:
        records: Records
        for records in (self.texts, self.types, self.type_names, self.attribute_groups, self.attribute_lists):
            records.keep(0)
        for records in (self.comdats, self.constants, self.nodes, self.metadata_uses):
            records.keep(0)
        for records in (self.metadata_kinds, self.bundle_tags, self.sync_scopes):
            records.keep(0)
        self.globals.resize(0)
        clear(self.constant_types)
        clear(self.bodies)
        self.block_info = self.next_with_body = 0

    @cython.cfunc
    @cython.nogil
    def take_record(self, code: int64_t) -> None:
        if code in (MODULE_CODE_FUNCTION, MODULE_CODE_GLOBALVAR, MODULE_CODE_ALIAS, MODULE_CODE_IFUNC):
            if self.constant_types.size:
                self.cursor.refuse(b"a global comes after the constants")
            self.globals.decode(code, self.scratch)
            self.bodies.append(0)
        elif code == MODULE_CODE_COMDAT:
            self.comdats.add(code, self.scratch)
        elif code in (
            MODULE_CODE_TRIPLE,
            MODULE_CODE_DATALAYOUT,
            MODULE_CODE_ASM,
            MODULE_CODE_SECTIONNAME,
            MODULE_CODE_GCNAME,
        ):
            self.texts.add(code, self.scratch)
        elif code == MODULE_CODE_VERSION:
            if self.scratch.get(0) != MODULE_VERSION:
                self.cursor.refuse(b"the module has a version that LLVM 22 does not write")
        elif code not in (MODULE_CODE_VSTOFFSET, MODULE_CODE_SOURCE_FILENAME, MODULE_CODE_HASH):
            self.cursor.refuse(b"the module has a record that LLVM 22 does not write")

    @cython.cfunc
    @cython.nogil
    def read_block(self, block: int64_t) -> None:
        if block == FUNCTION_BLOCK:
            self.locate_body()
        elif block == BLOCKINFO_BLOCK:
            self.block_info = self.cursor.at
            self.cursor.read_block_info(self.scratch)
        elif block == TYPE_BLOCK:
            self.read_types()
        elif block == CONSTANTS_BLOCK:
            self.read_constants()
        elif block == METADATA_BLOCK:
            read_metadata(self.cursor, self.nodes, self.metadata_uses)
        elif block == PARAMATTR_GROUP_BLOCK:
            read_records(self.cursor, self.attribute_groups)
        elif block == PARAMATTR_BLOCK:
            read_records(self.cursor, self.attribute_lists)
        elif block == METADATA_KIND_BLOCK:
            read_records(self.cursor, self.metadata_kinds)
        elif block == OPERAND_BUNDLE_TAGS_BLOCK:
            read_records(self.cursor, self.bundle_tags)
        elif block == SYNC_SCOPE_NAMES_BLOCK:
            read_records(self.cursor, self.sync_scopes)
        elif block in (VALUE_SYMTAB_BLOCK, USELIST_BLOCK, GLOBALVAL_SUMMARY_BLOCK, FULL_LTO_GLOBALVAL_SUMMARY_BLOCK):
            self.cursor.skip()  # these describe the module as it is, and do not survive a link
        else:
            self.cursor.refuse(b"the module has a block that LLVM 22 does not write")

    @cython.cfunc
    @cython.nogil
    def find_next_with_body(self) -> int64_t:
        for row in range(self.next_with_body, self.globals.size):
            if self.globals.get(row, KIND) == MODULE_CODE_FUNCTION and self.globals.get(row, IS_DEFINED):
                self.next_with_body = row + 1
                return row
        return NO_GLOBAL

    @cython.cfunc
    @cython.nogil
    def locate_body(self) -> None:
        row = self.find_next_with_body()
        if row == NO_GLOBAL:
            self.cursor.refuse(b"there are more bodies than functions")
        self.bodies.set(row, self.cursor.at)
        self.cursor.skip()

    @cython.cfunc
    @cython.nogil
    def read_types(self) -> None:
        """A STRUCT_NAME record names the type that follows it."""
        self.cursor.enter()
        while (code := self.cursor.next_record(self.scratch)) != END:
            if code == TYPE_CODE_STRUCT_NAME:
                self.type_names.keep(self.types.codes.size)
                self.type_names.add(code, self.scratch)
            elif code != TYPE_CODE_NUMENTRY:
                check_layout(TYPE_LAYOUTS, code, self.scratch.size)
                self.types.add(code, self.scratch)
                if self.type_names.codes.size < self.types.codes.size:
                    self.type_names.close(0)
            clear(self.scratch)

    @cython.cfunc
    @cython.nogil
    def read_constants(self) -> None:
        """A SETTYPE record gives the type of the constants that follow it."""
        self.cursor.enter()
        current_type: int64_t = -1
        while (code := self.cursor.next_record(self.scratch)) != END:
            check_constant(self.cursor, code, self.scratch)
            if code == CST_CODE_SETTYPE:
                current_type = self.scratch.get(0)
            else:
                self.constants.add(code, self.scratch)
                self.constant_types.append(current_type)
            clear(self.scratch)

    @cython.cfunc
    def name_at(self, offset: int64_t, size: int64_t) -> Span:
        if size:
            require(self.place.string_table, offset, size, b"a name lies outside the string table")
        return part(self.place.string_table, offset, size)

    def all_texts(self, code: int) -> list[bytes]:
        return [self.texts.text(row, 0) for row in range(len(self.texts)) if self.texts.codes.get(row) == code]

    def integer(self, value: int64_t) -> int | None:
        """Return the number that a value is, if it is one of at most 64 bits."""
        if value < self.global_count:
            return None
        code = self.constants.codes.get(value - self.global_count)
        if code == CST_CODE_INTEGER:
            return signed(self.constants.get(value - self.global_count, 0))
        return 0 if code == CST_CODE_NULL else None

    @cython.ccall
    def base_global(self, value: int64_t) -> int64_t:
        """Return the global that a value is, or is a cast of or an offset from; or NO_GLOBAL."""
        for _ in range(self.constants.codes.size + 1):
            if value < self.global_count:
                return value
            row = value - self.global_count
            code = self.constants.codes.get(row)
            if code not in (CST_CODE_CE_CAST, CST_CODE_CE_GEP, CST_CODE_CE_GEP_WITH_INRANGE):
                break
            value = self.constants.get(row, first_value_operand(CONSTANT_LAYOUTS, code))
        return NO_GLOBAL

    @cython.ccall
    def aliased_object(self, row: int64_t) -> int64_t:
        """Follow aliases to a variable, function or ifunc; or return NO_GLOBAL."""
        for _ in range(self.global_count + 1):
            if row == NO_GLOBAL or self.globals.get(row, KIND) != MODULE_CODE_ALIAS:
                return row
            row = self.base_global(self.globals.get(row, CONTENT) - 1)
        return NO_GLOBAL
