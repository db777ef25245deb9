"""The units of `.debug_info`, and the abbreviations that say what their entries hold.

A unit is a header and then a tree of entries, written depth first. An entry is the code of an abbreviation and then the
values of its attributes. Code 0 ends a list of children. The header names a table in `.debug_abbrev`, where each
abbreviation is a code, a tag, whether children follow, and pairs of an attribute and the form of its value.

Specification: DWARF versions 2 to 5, section 7.5, https://dwarfstd.org/
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, SpanColumn, clear
from ferrule.core.span import Span, c_string, damaged, part, require, u8, u16, u32

DW_TAG_CLASS_TYPE = 0x02
DW_TAG_FORMAL_PARAMETER = 0x05
DW_TAG_LEXICAL_BLOCK = 0x0B
DW_TAG_COMPILE_UNIT = 0x11
DW_TAG_STRUCTURE_TYPE = 0x13
DW_TAG_UNION_TYPE = 0x17
DW_TAG_INLINED_SUBROUTINE = 0x1D
DW_TAG_MODULE = 0x1E
DW_TAG_NAMESPACE = 0x39
DW_TAG_TYPE_UNIT = 0x41

DW_AT_SIBLING = 0x01
DW_AT_NAME = 0x03
DW_AT_HIGH_PC = 0x12
DW_AT_ARTIFICIAL = 0x34
DW_AT_DECL_FILE = 0x3A
DW_AT_DECL_LINE = 0x3B
DW_AT_TYPE = 0x49
DW_AT_CALL_FILE = 0x58
DW_AT_CALL_LINE = 0x59

DW_OP_ADDR = 0x03
DW_OP_ADDRX = 0xA1

DW_FORM_ADDR = 0x01
DW_FORM_BLOCK2 = 0x03
DW_FORM_BLOCK4 = 0x04
DW_FORM_DATA2 = 0x05
DW_FORM_DATA4 = 0x06
DW_FORM_DATA8 = 0x07
DW_FORM_STRING = 0x08
DW_FORM_BLOCK = 0x09
DW_FORM_BLOCK1 = 0x0A
DW_FORM_DATA1 = 0x0B
DW_FORM_FLAG = 0x0C
DW_FORM_SDATA = 0x0D
DW_FORM_STRP = 0x0E
DW_FORM_UDATA = 0x0F
DW_FORM_REF_ADDR = 0x10
DW_FORM_REF1 = 0x11
DW_FORM_REF2 = 0x12
DW_FORM_REF4 = 0x13
DW_FORM_REF8 = 0x14
DW_FORM_REF_UDATA = 0x15
DW_FORM_SEC_OFFSET = 0x17
DW_FORM_EXPRLOC = 0x18
DW_FORM_FLAG_PRESENT = 0x19
DW_FORM_STRX = 0x1A
DW_FORM_ADDRX = 0x1B
DW_FORM_DATA16 = 0x1E
DW_FORM_LINE_STRP = 0x1F
DW_FORM_REF_SIG8 = 0x20
DW_FORM_IMPLICIT_CONST = 0x21
DW_FORM_LOCLISTX = 0x22
DW_FORM_RNGLISTX = 0x23
DW_FORM_STRX1 = 0x25
DW_FORM_STRX2 = 0x26
DW_FORM_STRX3 = 0x27
DW_FORM_STRX4 = 0x28
DW_FORM_ADDRX1 = 0x29
DW_FORM_ADDRX2 = 0x2A
DW_FORM_ADDRX3 = 0x2B
DW_FORM_ADDRX4 = 0x2C

UNIT_LENGTH_SIZE = 4
UNIT_VERSION = 4
V4_ABBREVIATIONS = 6
V4_ADDRESS_SIZE = 10
V4_HEADER_SIZE = 11
V5_UNIT_TYPE = 6
V5_ADDRESS_SIZE = 7
V5_ABBREVIATIONS = 8
V5_HEADER_SIZE = 12
DW_UT_TYPE = 2
DW_UT_SKELETON = 4
DW_UT_SPLIT_COMPILE = 5
DW_UT_SPLIT_TYPE = 6
STRING_OFFSETS_HEADER_SIZE = 8

VARIABLE = -1
LARGEST_CODE = 1 << 14


@cython.cfunc
@cython.inline
@cython.nogil
def leb128_size(data: Span, at: int64_t) -> int64_t:
    size: int64_t = 1
    while u8(data, at + size - 1) & 0x80:
        size += 1
    return size


@cython.cfunc
@cython.inline
@cython.nogil
def unsigned_leb128(data: Span, at: int64_t) -> int64_t:
    """Read a count, a code or an index, none of which needs more than five bytes."""
    value: int64_t = 0
    for position in range(5):
        value |= (u8(data, at + position) & 0x7F) << 7 * position
        if not u8(data, at + position) & 0x80:
            return value
    damaged(data, at, b"a number is too large")
    return 0


@cython.cfunc
@cython.nogil
def unit_header_size(unit: Span) -> int64_t:
    if u16(unit, UNIT_VERSION) < 5:
        return V4_HEADER_SIZE
    if u8(unit, V5_UNIT_TYPE) in (DW_UT_TYPE, DW_UT_SPLIT_TYPE):
        return V5_HEADER_SIZE + 12  # a signature, and the type's offset
    return V5_HEADER_SIZE + (8 if u8(unit, V5_UNIT_TYPE) in (DW_UT_SKELETON, DW_UT_SPLIT_COMPILE) else 0)


@cython.cfunc
@cython.nogil
def fixed_size(form: int64_t, address_size: int64_t) -> int64_t:
    """Return the size of a form's values in 32-bit DWARF, or VARIABLE."""
    if form in (DW_FORM_FLAG_PRESENT, DW_FORM_IMPLICIT_CONST):
        return 0
    if form in (DW_FORM_DATA1, DW_FORM_FLAG, DW_FORM_REF1, DW_FORM_STRX1, DW_FORM_ADDRX1):
        return 1
    if form in (DW_FORM_DATA2, DW_FORM_REF2, DW_FORM_STRX2, DW_FORM_ADDRX2):
        return 2
    if form in (DW_FORM_STRX3, DW_FORM_ADDRX3):
        return 3
    if form in (DW_FORM_DATA4, DW_FORM_REF4, DW_FORM_STRX4, DW_FORM_ADDRX4):
        return 4
    if form in (DW_FORM_STRP, DW_FORM_LINE_STRP, DW_FORM_REF_ADDR, DW_FORM_SEC_OFFSET):
        return 4
    if form in (DW_FORM_DATA8, DW_FORM_REF8, DW_FORM_REF_SIG8):
        return 8
    if form == DW_FORM_DATA16:
        return 16
    return address_size if form == DW_FORM_ADDR else VARIABLE


@cython.cfunc
@cython.nogil
def variable_size(form: int64_t, data: Span, at: int64_t) -> int64_t:
    if form in (DW_FORM_EXPRLOC, DW_FORM_BLOCK):
        return leb128_size(data, at) + unsigned_leb128(data, at)
    if form in (DW_FORM_SDATA, DW_FORM_UDATA, DW_FORM_REF_UDATA):
        return leb128_size(data, at)
    if form in (DW_FORM_STRX, DW_FORM_ADDRX, DW_FORM_LOCLISTX, DW_FORM_RNGLISTX):
        return leb128_size(data, at)
    if form == DW_FORM_STRING:
        return c_string(data, at).size + 1
    if form == DW_FORM_BLOCK1:
        return 1 + u8(data, at)
    if form == DW_FORM_BLOCK2:
        return 2 + u16(data, at)
    if form != DW_FORM_BLOCK4:
        damaged(data, at, b"an attribute has an unknown form")
    return 4 + u32(data, at)


@cython.final
@cython.cclass
class Abbreviations:
    """One decoded table. Its rows are in the order of the section, and `rows` leads from a code to its row plus one."""

    address_size: int64_t
    rows: Column32
    codes: Column32
    tags: Column32
    has_children: Column8
    declarations: SpanColumn  # all but the code
    first_attributes: Column32  # has a row more
    attributes: Column32
    forms: Column32

    def __init__(self, arena: Arena) -> None:
        self.rows = Column32(arena)
        self.codes = Column32(arena)
        self.tags = Column32(arena)
        self.has_children = Column8(arena)
        self.declarations = SpanColumn(arena)
        self.first_attributes = Column32(arena)
        self.attributes = Column32(arena)
        self.forms = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def read(self, section: Span, unit: Span) -> None:
        """Decode the table that a unit's header names."""
        if not 2 <= u16(unit, UNIT_VERSION) <= 5:
            damaged(unit, UNIT_VERSION, b"a unit is 64-bit, or of an unknown DWARF version")
        is_new: cython.bint = u16(unit, UNIT_VERSION) == 5
        self.address_size = u8(unit, V5_ADDRESS_SIZE if is_new else V4_ADDRESS_SIZE)
        at = u32(unit, V5_ABBREVIATIONS if is_new else V4_ABBREVIATIONS)
        self.forget()
        while u8(section, at):
            code = unsigned_leb128(section, at)
            require(section, at, 1 if code < LARGEST_CODE else -1, b"an abbreviation's code is too large")
            self.codes.append(code)
            self.rows.resize(max(self.rows.size, code + 1))
            self.rows.set(code, self.codes.size)
            at = self.read_declaration(section, at + leb128_size(section, at))

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.rows)
        clear(self.codes)
        clear(self.tags)
        clear(self.has_children)
        clear(self.declarations)
        clear(self.first_attributes)
        clear(self.attributes)
        clear(self.forms)
        self.first_attributes.append(0)

    @cython.cfunc
    @cython.nogil
    def read_declaration(self, section: Span, start: int64_t) -> int64_t:
        self.tags.append(unsigned_leb128(section, start))
        at = start + leb128_size(section, start)
        self.has_children.append(u8(section, at))
        at += 1
        while u16(section, at):
            self.attributes.append(unsigned_leb128(section, at))
            at += leb128_size(section, at)
            form = unsigned_leb128(section, at)
            self.forms.append(form)
            at += leb128_size(section, at)
            if form == DW_FORM_IMPLICIT_CONST:
                at += leb128_size(section, at)
        self.first_attributes.append(self.forms.size)
        self.declarations.append(part(section, start, at - start))
        return at + 2

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def row_at(self, unit: Span, at: int64_t) -> int64_t:
        """Return the row for the entry at this offset."""
        row = self.rows.peek(unsigned_leb128(unit, at))
        if row == 0:
            damaged(unit, at, b"an entry has an abbreviation that does not exist")
        return row - 1
