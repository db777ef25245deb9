"""What the DWARF splitter does with the entries of each abbreviation, worked out once for each table.

Abbreviation codes differ from one object to the next. So a piece names an entry's abbreviation by a shape: 16 bits of a
checksum of the declaration, or the next value that is free.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.crc import Crc32
from ferrule.core.numbers import MAX_U16
from ferrule.core.span import Span, damaged
from ferrule.formats.dwarf.abbreviations import (
    DW_AT_ARTIFICIAL,
    DW_AT_CALL_FILE,
    DW_AT_CALL_LINE,
    DW_AT_DECL_FILE,
    DW_AT_DECL_LINE,
    DW_AT_HIGH_PC,
    DW_AT_NAME,
    DW_AT_SIBLING,
    DW_AT_TYPE,
    DW_FORM_ADDR,
    DW_FORM_ADDRX,
    DW_FORM_EXPRLOC,
    DW_FORM_FLAG_PRESENT,
    DW_FORM_LINE_STRP,
    DW_FORM_LOCLISTX,
    DW_FORM_REF4,
    DW_FORM_REF_ADDR,
    DW_FORM_RNGLISTX,
    DW_FORM_SEC_OFFSET,
    DW_FORM_STRP,
    DW_FORM_STRX1,
    DW_FORM_STRX4,
    DW_TAG_CLASS_TYPE,
    DW_TAG_COMPILE_UNIT,
    DW_TAG_FORMAL_PARAMETER,
    DW_TAG_INLINED_SUBROUTINE,
    DW_TAG_LEXICAL_BLOCK,
    DW_TAG_MODULE,
    DW_TAG_NAMESPACE,
    DW_TAG_STRUCTURE_TYPE,
    DW_TAG_TYPE_UNIT,
    DW_TAG_UNION_TYPE,
    LARGEST_CODE,
    VARIABLE,
    Abbreviations,
    fixed_size,
)

END_OF_CHILDREN = 0  # the shape of a null entry

# What becomes of an attribute's value.
COPY = 0  # into the piece's text
COPY_VARIABLE = 1
EXPRESSION = 2  # into the text, unless it holds an address
STRING = 3  # a link
STRING_INDEX = 4
REFERENCE = 5
LINE = 6
FILE = 7  # these and the rest go to streams
ADDRESS = 8
CODE_SIZE = 9  # into the text, and it also predicts the next address
SIBLING = 10
OFFSET = 11
ADDRESS_INDEX = 12
LOCATION_INDEX = 13
RANGE_INDEX = 14
INNER_SIZE = 15  # of code within a function, which is different at each place where that is inlined

# A step is an action, whether the attribute is the entry's name, and the value's size, or its form if that varies.
ACTION_MASK = 0xF
IS_NAME = 0x10
IS_VARIABLE = 0x20
SIZE_SHIFT = 8


@cython.cfunc
@cython.nogil
def fixed_action(tag: int64_t, attribute: int64_t, form: int64_t, size: int64_t) -> int64_t:
    if form == DW_FORM_STRP:
        return STRING
    if DW_FORM_STRX1 <= form <= DW_FORM_STRX4:
        return STRING_INDEX
    if form == DW_FORM_REF4:
        return SIBLING if attribute == DW_AT_SIBLING else REFERENCE
    if form in (DW_FORM_SEC_OFFSET, DW_FORM_LINE_STRP, DW_FORM_REF_ADDR):
        return OFFSET
    if form == DW_FORM_ADDR and size >= 4:
        return ADDRESS
    if size > 4:
        return COPY
    if attribute in (DW_AT_DECL_LINE, DW_AT_CALL_LINE):
        return LINE
    if attribute in (DW_AT_DECL_FILE, DW_AT_CALL_FILE):
        return FILE
    if attribute != DW_AT_HIGH_PC:
        return COPY
    return INNER_SIZE if tag in (DW_TAG_INLINED_SUBROUTINE, DW_TAG_LEXICAL_BLOCK) else CODE_SIZE


@cython.cfunc
@cython.nogil
def variable_action(form: int64_t) -> int64_t:
    if form == DW_FORM_ADDRX:
        return ADDRESS_INDEX
    if form == DW_FORM_LOCLISTX:
        return LOCATION_INDEX
    if form == DW_FORM_RNGLISTX:
        return RANGE_INDEX
    return EXPRESSION if form == DW_FORM_EXPRLOC else COPY_VARIABLE


@cython.cfunc
@cython.nogil
def is_scope(tag: int64_t) -> cython.bint:
    if tag in (DW_TAG_COMPILE_UNIT, DW_TAG_TYPE_UNIT, DW_TAG_MODULE, DW_TAG_NAMESPACE):
        return True
    return tag in (DW_TAG_CLASS_TYPE, DW_TAG_STRUCTURE_TYPE, DW_TAG_UNION_TYPE)


@cython.final
@cython.cclass
class Shapes:
    table: Abbreviations
    crc: Crc32
    shapes: Column32  # by row of the table, as are the next four
    scopes: Column8
    ends_in_this_type: Column8
    sizes: Column32  # of all the values plus one, or 0 if that varies
    first_steps: Column32
    steps: Column32
    rows: Column32  # by shape: the row plus one

    def __init__(self, arena: Arena) -> None:
        self.table = Abbreviations(arena)
        self.crc = Crc32(arena)
        self.shapes = Column32(arena)
        self.scopes = Column8(arena)
        self.ends_in_this_type = Column8(arena)
        self.sizes = Column32(arena)
        self.first_steps = Column32(arena)
        self.steps = Column32(arena)
        self.rows = Column32(arena, MAX_U16 + 1)

    @cython.cfunc
    @cython.nogil
    def read(self, section: Span, unit: Span) -> None:
        for row in range(self.shapes.size):
            self.rows.set(self.shapes.get(row), 0)
        clear(self.shapes)
        clear(self.scopes)
        clear(self.ends_in_this_type)
        clear(self.sizes)
        clear(self.first_steps)
        clear(self.steps)
        self.table.read(section, unit)
        if self.table.codes.size > LARGEST_CODE:
            damaged(section, 0, b"there are too many abbreviations")
        self.first_steps.append(0)
        for row in range(self.table.codes.size):
            shape = self.crc.of(self.table.declarations.get(row)) & MAX_U16
            while shape == END_OF_CHILDREN or self.rows.get(shape):
                shape = (shape + 1) & MAX_U16
            self.rows.set(shape, row + 1)
            self.shapes.append(shape)
            self.scopes.append(is_scope(self.table.tags.get(row)))
            self.ends_in_this_type.append(self.declares_this(row))
            self.plan(row)

    @cython.cfunc
    @cython.nogil
    def declares_this(self, row: int64_t) -> cython.bint:
        """Tell whether this is an artificial parameter as Clang writes one: a type, and a flag that takes no room."""
        first = self.table.first_attributes.get(row)
        if self.table.tags.get(row) != DW_TAG_FORMAL_PARAMETER or self.table.first_attributes.get(row + 1) != first + 2:
            return False
        if self.table.attributes.get(first) != DW_AT_TYPE or self.table.attributes.get(first + 1) != DW_AT_ARTIFICIAL:
            return False
        return self.table.forms.get(first) == DW_FORM_REF4 and self.table.forms.get(first + 1) == DW_FORM_FLAG_PRESENT

    @cython.cfunc
    @cython.nogil
    def plan(self, row: int64_t) -> None:
        total: int64_t = 1
        for position in range(self.table.first_attributes.get(row), self.table.first_attributes.get(row + 1)):
            attribute, form = self.table.attributes.get(position), self.table.forms.get(position)
            size = fixed_size(form, self.table.address_size)
            if size == VARIABLE:
                self.steps.append(variable_action(form) | IS_VARIABLE | form << SIZE_SHIFT)
                total = 0
            elif size:
                flag: int64_t = IS_NAME if attribute == DW_AT_NAME else 0
                action = fixed_action(self.table.tags.get(row), attribute, form, size)
                self.steps.append(action | flag | size << SIZE_SHIFT)
                total += size if total else 0
        self.sizes.append(total)
        self.first_steps.append(self.steps.size)
