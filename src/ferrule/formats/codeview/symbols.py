"""Symbol records: the functions, variables and scopes of one object.

A function, block or inlined call opens a scope, which a later record closes. The opening record has two fields that
the compiler leaves at zero and the linker fills in: the offsets, within the module's stream, of the enclosing scope
and of the closing record.

In an object a function's record is of an `_ID` kind and names an LF_FUNC_ID. In a PDB it names the function's type.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8
from ferrule.core.numbers import align_up
from ferrule.core.span import Span, part
from ferrule.formats.codeview.records import (
    LENGTH_SIZE,
    MAX_RECORD_SIZE,
    RECORD_ALIGNMENT,
    RECORD_BODY,
    RECORD_LENGTH,
    after_number,
    record_kind,
)

S_COMPILE = 0x0001
S_END = 0x0006
S_SKIP = 0x0007
S_FRAMEPROC = 0x1012
S_ANNOTATION = 0x1019
S_OBJNAME = 0x1101
S_THUNK32 = 0x1102
S_BLOCK32 = 0x1103
S_LABEL32 = 0x1105
S_REGISTER = 0x1106
S_CONSTANT = 0x1107
S_UDT = 0x1108
S_BPREL32 = 0x110B
S_LDATA32 = 0x110C
S_GDATA32 = 0x110D
S_PUB32 = 0x110E
S_LPROC32 = 0x110F
S_GPROC32 = 0x1110
S_REGREL32 = 0x1111
S_LTHREAD32 = 0x1112
S_GTHREAD32 = 0x1113
S_COMPILE2 = 0x1116
S_UNAMESPACE = 0x1124
S_PROCREF = 0x1125
S_LPROCREF = 0x1127
S_SEPCODE = 0x1132
S_SECTION = 0x1136
S_COFFGROUP = 0x1137
S_CALLSITEINFO = 0x1139
S_FRAMECOOKIE = 0x113A
S_COMPILE3 = 0x113C
S_ENVBLOCK = 0x113D
S_LOCAL = 0x113E
S_DEFRANGE_REGISTER = 0x1141
S_DEFRANGE_FRAMEPOINTER_REL = 0x1142
S_DEFRANGE_SUBFIELD_REGISTER = 0x1143
S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE = 0x1144
S_DEFRANGE_REGISTER_REL = 0x1145
S_LPROC32_ID = 0x1146
S_GPROC32_ID = 0x1147
S_BUILDINFO = 0x114C
S_INLINESITE = 0x114D
S_INLINESITE_END = 0x114E
S_PROC_ID_END = 0x114F
S_FILESTATIC = 0x1153
S_ARMSWITCHTABLE = 0x1159
S_CALLEES = 0x115A
S_CALLERS = 0x115B
S_POGODATA = 0x115C
S_INLINESITE2 = 0x115D
S_HEAPALLOCSITE = 0x115E
S_INLINEES = 0x1168
S_HOTPATCHFUNC = 0x1169
S_BPREL32_INDIR = 0x1170
S_REGREL32_INDIR = 0x1171
S_DEFRANGE_REGISTER_REL_INDIR = 0x1177

SCOPE_PARENT = RECORD_BODY
SCOPE_END = RECORD_BODY + 4
PROCEDURE_TYPE = RECORD_BODY + 24
PROCEDURE_NAME = RECORD_BODY + 35
DATA_NAME = RECORD_BODY + 10
UDT_NAME = RECORD_BODY + 4
CONSTANT_VALUE = RECORD_BODY + 4
FILESTATIC_FILE_NAME = RECORD_BODY + 4
ID_LIST_COUNT = RECORD_BODY
ID_LIST_START = RECORD_BODY + 4
REFERENCE_MODULE = RECORD_BODY + 8  # in S_PROCREF and S_LPROCREF
REFERENCE_NAME = RECORD_BODY + 10  # in S_PUB32, S_PROCREF and S_LPROCREF
CV_PUBSYMFLAGS_FUNCTION = 2

# What a linker has to do with a record.
UNKNOWN = 0
PLAIN = 1
OPENS_SCOPE = 2
CLOSES_SCOPE = 3
PROCEDURE = 4  # opens a scope, and is found by name through the global symbols
GLOBAL_DATA = 5  # belongs to the global symbols alone
STATIC_DATA = 6  # stays in its module; outside a function it is a global symbol too
DECLARATION = 7  # inside a function it stays; outside, one copy goes to the global symbols
ID_LIST = 8
FILE_STATIC = 9  # names a file through the string table

NO_TYPE = -RECORD_BODY
# For each kind, its treatment and the offset of its type index from the start of its body.
LAYOUTS = {
    S_COMPILE: (PLAIN, NO_TYPE),
    S_COMPILE2: (PLAIN, NO_TYPE),
    S_COMPILE3: (PLAIN, NO_TYPE),
    S_OBJNAME: (PLAIN, NO_TYPE),
    S_ENVBLOCK: (PLAIN, NO_TYPE),
    S_SKIP: (PLAIN, NO_TYPE),
    S_FRAMEPROC: (PLAIN, NO_TYPE),
    S_FRAMECOOKIE: (PLAIN, NO_TYPE),
    S_ANNOTATION: (PLAIN, NO_TYPE),
    S_LABEL32: (PLAIN, NO_TYPE),
    S_UNAMESPACE: (PLAIN, NO_TYPE),
    S_ARMSWITCHTABLE: (PLAIN, NO_TYPE),
    S_POGODATA: (PLAIN, NO_TYPE),
    S_DEFRANGE_REGISTER: (PLAIN, NO_TYPE),
    S_DEFRANGE_FRAMEPOINTER_REL: (PLAIN, NO_TYPE),
    S_DEFRANGE_SUBFIELD_REGISTER: (PLAIN, NO_TYPE),
    S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE: (PLAIN, NO_TYPE),
    S_DEFRANGE_REGISTER_REL: (PLAIN, NO_TYPE),
    S_DEFRANGE_REGISTER_REL_INDIR: (PLAIN, NO_TYPE),
    S_LOCAL: (PLAIN, 0),
    S_REGISTER: (PLAIN, 0),
    S_BUILDINFO: (PLAIN, 0),
    S_HOTPATCHFUNC: (PLAIN, 0),
    S_BPREL32: (PLAIN, 4),
    S_REGREL32: (PLAIN, 4),
    S_BPREL32_INDIR: (PLAIN, 4),
    S_REGREL32_INDIR: (PLAIN, 4),
    S_CALLSITEINFO: (PLAIN, 8),
    S_HEAPALLOCSITE: (PLAIN, 8),
    S_BLOCK32: (OPENS_SCOPE, NO_TYPE),
    S_THUNK32: (OPENS_SCOPE, NO_TYPE),
    S_SEPCODE: (OPENS_SCOPE, NO_TYPE),
    S_INLINESITE: (OPENS_SCOPE, 8),
    S_INLINESITE2: (OPENS_SCOPE, 8),
    S_END: (CLOSES_SCOPE, NO_TYPE),
    S_PROC_ID_END: (CLOSES_SCOPE, NO_TYPE),
    S_INLINESITE_END: (CLOSES_SCOPE, NO_TYPE),
    S_GPROC32: (PROCEDURE, 24),
    S_LPROC32: (PROCEDURE, 24),
    S_GPROC32_ID: (PROCEDURE, 24),
    S_LPROC32_ID: (PROCEDURE, 24),
    S_GDATA32: (GLOBAL_DATA, 0),
    S_GTHREAD32: (GLOBAL_DATA, 0),
    S_LDATA32: (STATIC_DATA, 0),
    S_LTHREAD32: (STATIC_DATA, 0),
    S_UDT: (DECLARATION, 0),
    S_CONSTANT: (DECLARATION, 0),
    S_CALLEES: (ID_LIST, NO_TYPE),
    S_CALLERS: (ID_LIST, NO_TYPE),
    S_INLINEES: (ID_LIST, NO_TYPE),
    S_FILESTATIC: (FILE_STATIC, 0),
}


@cython.final
@cython.cclass
class SymbolLayouts:
    """LAYOUTS, for compiled code."""

    treatments: Column8
    type_fields: Column8

    def __init__(self, arena: Arena) -> None:
        self.treatments = Column8(arena, max(LAYOUTS) + 1)
        self.type_fields = Column8(arena, max(LAYOUTS) + 1)
        for kind, (treatment, type_field) in LAYOUTS.items():
            self.treatments[kind] = treatment
            self.type_fields[kind] = RECORD_BODY + type_field

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def treatment(self, kind: int64_t) -> int64_t:
        return self.treatments.get(kind) if kind < self.treatments.size else UNKNOWN

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def type_field(self, kind: int64_t) -> int64_t:
        """Return the offset of the type index in a record of a known kind, or 0 if it has none."""
        return self.type_fields.get(kind)


@cython.cfunc
@cython.inline
@cython.nogil
def names_an_id(kind: int64_t) -> cython.bint:
    """Tell whether a record's index is that of an id, and not of a type."""
    return kind in (S_GPROC32_ID, S_LPROC32_ID, S_INLINESITE, S_INLINESITE2, S_BUILDINFO, S_HOTPATCHFUNC)


@cython.cfunc
@cython.inline
@cython.nogil
def global_name_offset(record: Span) -> int64_t:
    """Return where the name is in the record of a variable, constant or type."""
    kind = record_kind(record)
    if kind == S_UDT:
        return UDT_NAME
    if kind == S_CONSTANT:
        return after_number(record, CONSTANT_VALUE)
    return DATA_NAME


@cython.cfunc
@cython.inline
@cython.nogil
def fitting_name(name: Span) -> Span:
    """Return as much of a name as a reference record holds."""
    return part(name, 0, min(name.size, MAX_RECORD_SIZE - REFERENCE_NAME - 1))


@cython.cfunc
@cython.inline
@cython.nogil
def reference_size(name: Span) -> int64_t:
    return align_up(REFERENCE_NAME + name.size + 1, RECORD_ALIGNMENT)


@cython.cfunc
@cython.inline
@cython.nogil
def end_symbol_record(out: Buffer, start: int64_t) -> None:
    """Pad the last record of a buffer, and set its length."""
    out.pad_to(RECORD_ALIGNMENT)
    out.put16(start + RECORD_LENGTH, out.size - start - LENGTH_SIZE)


@cython.cfunc
@cython.nogil
def append_reference(out: Buffer, kind: int64_t, first: int64_t, offset: int64_t, within: int64_t, name: Span) -> None:
    """Append one of the two records that say where a name is.

    S_PUB32:              flags, offset in the section, section number, name
    S_PROCREF, S_LPROCREF: zero, offset in the module's stream, module number from 1, name
    """
    start = out.size
    out.append16(0)
    out.append16(kind)
    out.append32(first)
    out.append32(offset)
    out.append16(within)
    out.append_c_string(name)
    end_symbol_record(out, start)
