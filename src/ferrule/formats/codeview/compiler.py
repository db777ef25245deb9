"""The S_COMPILE3 record, early in an object's first `.debug$S`, which says how the object was compiled."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import align_up
from ferrule.core.span import Span, borrow, part, u32
from ferrule.formats.codeview.records import (
    CV_SIGNATURE_C13,
    DEBUG_S_SYMBOLS,
    RECORD_ALIGNMENT,
    RECORD_BODY,
    SIGNATURE_SIZE,
    SUBSECTION_BODY,
    SUBSECTION_KIND,
    record_kind,
    record_size,
    subsection_body,
    subsection_size,
)
from ferrule.formats.codeview.symbols import S_COMPILE3

HOT_PATCH = 0x4000


def is_hot_patchable(contents: bytes) -> bool:
    view = memoryview(contents)
    section = borrow(view)
    if section.size < SIGNATURE_SIZE or u32(section, 0) != CV_SIGNATURE_C13:
        return False
    at: int64_t = SIGNATURE_SIZE
    while at < section.size:
        size = subsection_size(section, at)
        if u32(section, at + SUBSECTION_KIND) == DEBUG_S_SYMBOLS:
            return compiler_flags(subsection_body(section, at, size)) & HOT_PATCH != 0
        at = align_up(at + SUBSECTION_BODY + size, RECORD_ALIGNMENT)
    return False


@cython.cfunc
@cython.nogil
def compiler_flags(records: Span) -> int64_t:
    at: int64_t = 0
    while at < records.size:
        record = part(records, at, record_size(records, at))
        if record_kind(record) == S_COMPILE3:
            return u32(record, RECORD_BODY)
        at += record.size
    return 0
