"""Types that an MSVC object leaves somewhere else. The first record of its `.debug$T` says where.

LF_TYPESERVER2  All its types are in a PDB that the compiler wrote (/Zi), with two streams like any other.
LF_PRECOMP      Its first types are those of the object that made the precompiled header (/Yc). That one has them in
                `.debug$P`, up to an LF_ENDPRECOMP with a signature that both share.
"""

import struct

from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.span import borrow, part, u32
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX, RECORD_BODY, record_kind, record_size
from ferrule.formats.codeview.types import LF_ENDPRECOMP, LF_PRECOMP, LF_TYPESERVER2

TYPE_SERVER = struct.Struct("<16s4x")  # the GUID and the age; the path follows
PRECOMPILED = struct.Struct("<III")  # the first index, the count and the signature; the object's path follows


class Dependency:
    def __init__(self, path: bytes, size: int) -> None:
        self.path = path
        self.size = size  # of the record
        self.guid = b""  # of a type server
        self.count = 0  # of precompiled types
        self.signature = 0


def read_dependency(records: memoryview) -> Dependency | None:
    span = borrow(records)
    if span.size == 0 or record_kind(span) not in (LF_TYPESERVER2, LF_PRECOMP):
        return None
    size = record_size(span, 0)
    fields = TYPE_SERVER if record_kind(span) == LF_TYPESERVER2 else PRECOMPILED
    body = bytes(records[RECORD_BODY:size])
    if len(body) < fields.size:
        raise FormatError("the record that says where the object's types are is cut short")
    dependency = Dependency(body[fields.size :].partition(b"\0")[0], size)
    if fields is TYPE_SERVER:
        (dependency.guid,) = fields.unpack_from(body)
    else:
        first, dependency.count, dependency.signature = fields.unpack_from(body)
        if first != FIRST_TYPE_INDEX:
            raise FormatError("the precompiled types do not come first")
    return dependency


def precompiled_signature(records: memoryview) -> tuple[int, int]:
    """Return the signature of a `.debug$P`, and how many records it offers."""
    span = borrow(records)
    at: int64_t = 0
    count: int64_t = 0
    while at < span.size:
        record = part(span, at, record_size(span, at))
        count += 1
        if record_kind(record) == LF_ENDPRECOMP:
            return u32(record, RECORD_BODY), count
        at += record.size
    return 0, count
