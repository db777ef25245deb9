"""Type records, and where in them other records are named.

The records of a stream are numbered from 0x1000, and name each other by those 32-bit type indices. An object has one
stream. A PDB has two: ids (functions, strings, source positions) go to the IPI stream and true types to the TPI stream.

Most kinds keep their indices at fixed offsets, which `IndexFields` has in a table. The others are lists.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32
from ferrule.core.span import Span, c_string, damaged, require, u8, u16, u32
from ferrule.formats.codeview.records import (
    LENGTH_SIZE,
    RECORD_ALIGNMENT,
    RECORD_BODY,
    RECORD_LENGTH,
    TYPE_INDEX_SIZE,
    after_number,
    record_kind,
)

LF_VTSHAPE = 0x000A
LF_LABEL = 0x000E
LF_ENDPRECOMP = 0x0014
LF_PAD0 = 0xF0
LF_MODIFIER = 0x1001
LF_POINTER = 0x1002
LF_PROCEDURE = 0x1008
LF_MFUNCTION = 0x1009
LF_VFTPATH = 0x100D
LF_ARGLIST = 0x1201
LF_FIELDLIST = 0x1203
LF_BITFIELD = 0x1205
LF_METHODLIST = 0x1206
LF_BCLASS = 0x1400
LF_VBCLASS = 0x1401
LF_IVBCLASS = 0x1402
LF_INDEX = 0x1404
LF_VFUNCTAB = 0x1409
LF_FRIENDCLS = 0x140A
LF_ENUMERATE = 0x1502
LF_ARRAY = 0x1503
LF_CLASS = 0x1504
LF_STRUCTURE = 0x1505
LF_UNION = 0x1506
LF_ENUM = 0x1507
LF_PRECOMP = 0x1509
LF_ALIAS = 0x150A
LF_FRIENDFCN = 0x150C
LF_MEMBER = 0x150D
LF_STMEMBER = 0x150E
LF_METHOD = 0x150F
LF_NESTTYPE = 0x1510
LF_ONEMETHOD = 0x1511
LF_NESTTYPEEX = 0x1512
LF_TYPESERVER2 = 0x1515
LF_INTERFACE = 0x1519
LF_BINTERFACE = 0x151A
LF_VFTABLE = 0x151D
LF_FUNC_ID = 0x1601
LF_MFUNC_ID = 0x1602
LF_BUILDINFO = 0x1603
LF_SUBSTR_LIST = 0x1604
LF_STRING_ID = 0x1605
LF_UDT_SRC_LINE = 0x1606
LF_UDT_MOD_SRC_LINE = 0x1607
LF_CLASS2 = 0x1608
LF_STRUCTURE2 = 0x1609
LF_UNION2 = 0x160A
LF_INTERFACE2 = 0x160B

# For each kind, the offsets of its type indices from the start of its body.
FIXED_FIELDS = {
    LF_VTSHAPE: (),
    LF_LABEL: (),
    LF_ENDPRECOMP: (),
    LF_MODIFIER: (0,),
    LF_PROCEDURE: (0, 8),
    LF_MFUNCTION: (0, 4, 8, 16),
    LF_BITFIELD: (0,),
    LF_ARRAY: (0, 4),
    LF_CLASS: (4, 8, 12),
    LF_STRUCTURE: (4, 8, 12),
    LF_INTERFACE: (4, 8, 12),
    LF_CLASS2: (4, 8, 12),
    LF_STRUCTURE2: (4, 8, 12),
    LF_INTERFACE2: (4, 8, 12),
    LF_UNION: (4,),
    LF_UNION2: (4,),
    LF_ENUM: (4, 8),
    LF_ALIAS: (0,),
    LF_VFTABLE: (0, 4),
    LF_FUNC_ID: (0, 4),
    LF_MFUNC_ID: (0, 4),
    LF_STRING_ID: (0,),
    LF_UDT_SRC_LINE: (0, 4),
    LF_UDT_MOD_SRC_LINE: (0,),
}
HAS_FIXED_FIELDS = 0x80  # in the table; each lower bit stands for one 32-bit word of the body

POINTER_REFERENT = RECORD_BODY
POINTER_ATTRIBUTES = RECORD_BODY + 4
POINTER_CONTAINING_CLASS = RECORD_BODY + 8
POINTER_MODE_MASK = 0x7 << 5
CV_PTR_MODE_PMEM = 2 << 5
CV_PTR_MODE_PMFUNC = 3 << 5

# A member of a field list or method list begins with 32 bits of kind and attributes; most then have a type.
FIELD_ATTRIBUTES = 2
METHOD_ATTRIBUTES = 0
MEMBER_TYPE = 4
MEMBER_AFTER_TYPE = 8
METHOD_KIND_MASK = 0x7 << 2
CV_MT_INTRO = 4 << 2
CV_MT_PUREINTRO = 6 << 2
VFTABLE_OFFSET_SIZE = 4

FUNC_ID_TYPE = RECORD_BODY + 4
SOURCE_LINE_TYPE = RECORD_BODY
TAG_PROPERTIES = RECORD_BODY + 2
CLASS_SIZE = RECORD_BODY + 16
UNION_SIZE = RECORD_BODY + 8
ENUM_NAME = RECORD_BODY + 12
CV_PROP_FWDREF = 0x80
CV_PROP_SCOPED = 0x100
CV_PROP_HASUNIQUENAME = 0x200


@cython.final
@cython.cclass
class IndexFields:
    """Finds type indices, and gathers their offsets from the start of their records."""

    layouts: Column8
    offsets: Column32
    unknown_kind: int64_t  # the last one seen, or 0

    def __init__(self, arena: Arena) -> None:
        self.offsets = Column32(arena)
        self.layouts = Column8(arena, max(FIXED_FIELDS) + 1)
        for kind, offsets in FIXED_FIELDS.items():
            self.layouts[kind] = HAS_FIXED_FIELDS | sum([1 << offset // TYPE_INDEX_SIZE for offset in offsets])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def find(self, record: Span) -> None:
        """Append the offsets for one record. Reading a field checks that it lies within the record."""
        kind = record_kind(record)
        layout = self.layouts.get(kind) if kind < self.layouts.size else 0
        if not layout:
            self.find_in_list(record, kind)
        words = layout & ~HAS_FIXED_FIELDS
        at: int64_t = RECORD_BODY
        while words:
            if words & 1:
                self.offsets.append(at)
            words >>= 1
            at += TYPE_INDEX_SIZE

    @cython.cfunc
    @cython.nogil
    def find_in_list(self, record: Span, kind: int64_t) -> None:
        if kind == LF_POINTER:
            self.offsets.append(POINTER_REFERENT)
            if u32(record, POINTER_ATTRIBUTES) & POINTER_MODE_MASK in (CV_PTR_MODE_PMEM, CV_PTR_MODE_PMFUNC):
                self.offsets.append(POINTER_CONTAINING_CLASS)
        elif kind in (LF_ARGLIST, LF_SUBSTR_LIST, LF_VFTPATH):
            self.add_run(record, RECORD_BODY + 4, u32(record, RECORD_BODY))
        elif kind == LF_BUILDINFO:
            self.add_run(record, RECORD_BODY + 2, u16(record, RECORD_BODY))
        elif kind == LF_FIELDLIST:
            self.find_in_field_list(record)
        elif kind == LF_METHODLIST:
            self.find_in_method_list(record)
        else:
            self.unknown_kind = kind

    @cython.cfunc
    @cython.nogil
    def add_run(self, record: Span, at: int64_t, count: int64_t) -> None:
        require(record, at, count * TYPE_INDEX_SIZE, b"a list of types is longer than its record")
        for position in range(count):
            self.offsets.append(at + position * TYPE_INDEX_SIZE)

    @cython.cfunc
    @cython.nogil
    def find_in_method_list(self, record: Span) -> None:
        at: int64_t = RECORD_BODY
        while at + MEMBER_AFTER_TYPE <= record.size:
            self.offsets.append(at + MEMBER_TYPE)
            at += MEMBER_AFTER_TYPE + vftable_offset_size(u16(record, at + METHOD_ATTRIBUTES))

    @cython.cfunc
    @cython.nogil
    def find_in_field_list(self, record: Span) -> None:
        at: int64_t = RECORD_BODY
        while at < record.size:
            if u8(record, at) >= LF_PAD0:
                at += max(u8(record, at) - LF_PAD0, 1)
            else:
                at = self.find_in_member(record, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def find_in_member(self, record: Span, at: int64_t) -> int64_t:
        """Return where the member ends."""
        kind = u16(record, at)
        if kind == LF_ENUMERATE:
            return after_name(record, after_number(record, at + MEMBER_TYPE))
        self.offsets.append(at + MEMBER_TYPE)
        tail = at + MEMBER_AFTER_TYPE
        if kind == LF_ONEMETHOD:
            return after_name(record, tail + vftable_offset_size(u16(record, at + FIELD_ATTRIBUTES)))
        if kind == LF_MEMBER:
            return after_name(record, after_number(record, tail))
        if kind in (LF_METHOD, LF_NESTTYPE, LF_STMEMBER, LF_NESTTYPEEX, LF_FRIENDFCN):
            return after_name(record, tail)
        if kind in (LF_BCLASS, LF_BINTERFACE):
            return after_number(record, tail)
        if kind in (LF_VBCLASS, LF_IVBCLASS):
            self.offsets.append(tail)
            return after_number(record, after_number(record, tail + TYPE_INDEX_SIZE))
        if kind not in (LF_VFUNCTAB, LF_INDEX, LF_FRIENDCLS):
            damaged(record, at, b"a field list has a member of an unknown kind")
        return tail


@cython.cfunc
@cython.inline
@cython.nogil
def vftable_offset_size(attributes: int64_t) -> int64_t:
    """A method that introduces a virtual function also says where in the table that is."""
    return VFTABLE_OFFSET_SIZE if attributes & METHOD_KIND_MASK in (CV_MT_INTRO, CV_MT_PUREINTRO) else 0


@cython.cfunc
@cython.inline
@cython.nogil
def after_name(record: Span, at: int64_t) -> int64_t:
    return at + c_string(record, at).size + 1


@cython.cfunc
@cython.inline
@cython.nogil
def is_id(kind: int64_t) -> cython.bint:
    return LF_FUNC_ID <= kind <= LF_UDT_MOD_SRC_LINE


@cython.cfunc
@cython.inline
@cython.nogil
def names_an_id(kind: int64_t, offset: int64_t) -> cython.bint:
    """Tell whether the index at this offset of a record is that of an id, and not of a type."""
    if kind == LF_FUNC_ID:
        return offset != FUNC_ID_TYPE
    if kind == LF_UDT_SRC_LINE:
        return offset != SOURCE_LINE_TYPE
    return kind in (LF_STRING_ID, LF_SUBSTR_LIST, LF_BUILDINFO)


@cython.cfunc
@cython.inline
@cython.nogil
def tag_name_offset(record: Span) -> int64_t:
    """Return where the name of a class, union or enum is, or 0 for any other record."""
    kind = record_kind(record)
    if kind in (LF_CLASS, LF_STRUCTURE, LF_INTERFACE):
        return after_number(record, CLASS_SIZE)
    if kind == LF_UNION:
        return after_number(record, UNION_SIZE)
    return ENUM_NAME if kind == LF_ENUM else 0


@cython.cfunc
@cython.inline
@cython.nogil
def append_type_record(out: Buffer, record: Span) -> int64_t:
    """Append a record, padded with bytes that each say how many are left. Return its offset."""
    at = out.append(record)
    padding = -record.size & (RECORD_ALIGNMENT - 1)
    if padding:
        out.put16(at + RECORD_LENGTH, record.size + padding - LENGTH_SIZE)
        for left in range(padding, 0, -1):
            out.append8(LF_PAD0 + left)
    return at
