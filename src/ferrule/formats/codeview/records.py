"""The framing that all CodeView data shares.

A `.debug$T` section is a 32-bit signature and then type records. A `.debug$S` section is the signature and then
subsections, each a kind, a size and that many bytes, padded to a multiple of four. One kind holds symbol records.

A record of either sort is a 16-bit length, a 16-bit kind and a body. The length does not count itself. In a PDB
every record is padded to a multiple of four bytes; in an object it need not be.

A number of unknown width is a "numeric leaf": 16 bits that are either the value, or a tag for a value that follows.

Reference: https://llvm.org/docs/PDB/ and cvinfo.h in https://github.com/microsoft/microsoft-pdb
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.span import Span, damaged, part, require, u16, u32

CV_SIGNATURE_C13 = 4
SIGNATURE_SIZE = 4

RECORD_LENGTH = 0
RECORD_KIND = 2
RECORD_BODY = 4
LENGTH_SIZE = 2
RECORD_ALIGNMENT = 4
MAX_RECORD_SIZE = 0xFF00

FIRST_TYPE_INDEX = 0x1000  # the indices below it stand for built-in types
TYPE_INDEX_SIZE = 4
T_NOTTRANS = 0x0007  # a type that was lost

DEBUG_S_SYMBOLS = 0xF1
DEBUG_S_LINES = 0xF2
DEBUG_S_STRINGTABLE = 0xF3
DEBUG_S_FILECHKSMS = 0xF4
DEBUG_S_FRAMEDATA = 0xF5
DEBUG_S_INLINEELINES = 0xF6
DEBUG_S_LAST_KNOWN = 0x100
DEBUG_S_IGNORE = 0x8000_0000
SUBSECTION_KIND = 0
SUBSECTION_SIZE = 4
SUBSECTION_BODY = 8

FRAME_DATA_START = 4
FRAME_DATA_PROGRAM = 20
FRAME_DATA_SIZE = 32
OLD_FRAME_DATA_SIZE = 16

LF_NUMERIC = 0x8000
LF_CHAR = 0x8000
LF_SHORT = 0x8001
LF_USHORT = 0x8002
LF_LONG = 0x8003
LF_ULONG = 0x8004
LF_REAL32 = 0x8005
LF_REAL64 = 0x8006
LF_REAL80 = 0x8007
LF_REAL128 = 0x8008
LF_QUADWORD = 0x8009
LF_UQUADWORD = 0x800A
LF_OCTWORD = 0x8017
LF_UOCTWORD = 0x8018
LEAF_TAG_SIZE = 2


@cython.cfunc
@cython.inline
@cython.nogil
def record_size(stream: Span, at: int64_t) -> int64_t:
    size = u16(stream, at + RECORD_LENGTH) + LENGTH_SIZE
    if size < RECORD_BODY or size > stream.size - at:
        damaged(stream, at, b"a CodeView record has an impossible length")
    return size


@cython.cfunc
@cython.inline
@cython.nogil
def record_kind(record: Span) -> int64_t:
    return u16(record, RECORD_KIND)


@cython.cfunc
@cython.inline
@cython.nogil
def subsection_size(section: Span, at: int64_t) -> int64_t:
    """Return the size of the body of the subsection at this offset."""
    size = u32(section, at + SUBSECTION_SIZE)
    require(section, at, SUBSECTION_BODY + size, b"a CodeView subsection extends past the end of its section")
    return size


@cython.cfunc
@cython.inline
@cython.nogil
def subsection_body(section: Span, at: int64_t, size: int64_t) -> Span:
    return part(section, at + SUBSECTION_BODY, size)


@cython.cfunc
@cython.inline
@cython.nogil
def after_number(record: Span, at: int64_t) -> int64_t:
    """Return the offset that follows a numeric leaf."""
    return at + LEAF_TAG_SIZE + (0 if u16(record, at) < LF_NUMERIC else tagged_number_size(record, at))


@cython.cfunc
@cython.nogil
def tagged_number_size(record: Span, at: int64_t) -> int64_t:
    tag = u16(record, at)
    if tag == LF_CHAR:
        return 1
    if tag in (LF_SHORT, LF_USHORT):
        return 2
    if tag in (LF_LONG, LF_ULONG, LF_REAL32):
        return 4
    if tag in (LF_QUADWORD, LF_UQUADWORD, LF_REAL64):
        return 8
    if tag == LF_REAL80:
        return 10
    if tag not in (LF_OCTWORD, LF_UOCTWORD, LF_REAL128):
        damaged(record, at, b"a CodeView number is of an unknown kind")
    return 16
