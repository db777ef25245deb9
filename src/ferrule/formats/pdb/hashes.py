"""The hash functions that a PDB's readers expect, to the bit."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.crc import Crc32
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, borrow, c_string, ends_with, equal, literal, part, u8, u16, u32, u64
from ferrule.formats.codeview.records import TYPE_INDEX_SIZE, record_kind
from ferrule.formats.codeview.types import (
    CV_PROP_FWDREF,
    CV_PROP_HASUNIQUENAME,
    CV_PROP_SCOPED,
    LF_UDT_MOD_SRC_LINE,
    LF_UDT_SRC_LINE,
    SOURCE_LINE_TYPE,
    TAG_PROPERTIES,
    tag_name_offset,
)

LOWER_CASE_BITS = 0x2020_2020


@cython.cfunc
@cython.nogil
def name_hash(name: Span) -> int64_t:
    """The exclusive or of a name's 32-bit words, with the case of its letters masked out."""
    words: uint64_t = 0
    at: int64_t = 0
    while at + 8 <= name.size:
        words ^= u64(name, at)
        at += 8
    value: int64_t = (words ^ words >> 32) & MAX_U32
    if at + 4 <= name.size:
        value ^= u32(name, at)
        at += 4
    if at + 2 <= name.size:
        value ^= u16(name, at)
        at += 2
    if at < name.size:
        value ^= u8(name, at)
    value |= LOWER_CASE_BITS
    value ^= value >> 11
    return value ^ value >> 16


def hash_of_name(name: bytes) -> int:
    view = memoryview(name)
    return name_hash(borrow(view))


@cython.cfunc
@cython.nogil
def type_hash(record: Span, crc: Crc32) -> int64_t:
    """A definition hashes by name, so that a debugger can get to it from a declaration."""
    if record_kind(record) in (LF_UDT_SRC_LINE, LF_UDT_MOD_SRC_LINE):
        return name_hash(part(record, SOURCE_LINE_TYPE, TYPE_INDEX_SIZE))
    name_offset = tag_name_offset(record)
    if name_offset == 0 or u16(record, TAG_PROPERTIES) & CV_PROP_FWDREF:
        return crc.of(record)
    name = c_string(record, name_offset)
    properties = u16(record, TAG_PROPERTIES)
    if properties & CV_PROP_HASUNIQUENAME and is_anonymous(name):
        return crc.of(record)
    if not properties & CV_PROP_SCOPED:
        return name_hash(name)
    if properties & CV_PROP_HASUNIQUENAME:
        return name_hash(c_string(record, name_offset + name.size + 1))
    return crc.of(record)


@cython.cfunc
@cython.nogil
def is_anonymous(name: Span) -> cython.bint:
    if equal(name, literal(b"<unnamed-tag>")) or equal(name, literal(b"__unnamed")):
        return True
    return ends_with(name, b"::<unnamed-tag>") or ends_with(name, b"::__unnamed")
