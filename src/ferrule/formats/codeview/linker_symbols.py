"""The symbol records that a linker writes about its own work."""

from __future__ import annotations

import struct

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.span import Span, part
from ferrule.formats.codeview.records import LENGTH_SIZE, MAX_RECORD_SIZE, RECORD_ALIGNMENT, RECORD_BODY, RECORD_KIND
from ferrule.formats.codeview.symbols import (
    S_COFFGROUP,
    S_COMPILE3,
    S_END,
    S_ENVBLOCK,
    S_OBJNAME,
    S_SECTION,
    S_THUNK32,
    SCOPE_END,
    end_symbol_record,
)

CV_CFL_LINK = 0x07
# Visual Studio hides the local variables of a program whose linker claims to be older than its own 2017 release.
BACK_END_VERSION = (14, 10, 25019, 0)
PAGE_ALIGNMENT_LOG2 = 12
THUNK_OFFSET = RECORD_BODY + 12
THUNK_SECTION = RECORD_BODY + 16
THUNK_LENGTH = RECORD_BODY + 18
THUNK_NAME = RECORD_BODY + 21


def record(kind: int, fields: bytes, text: bytes | None = None) -> bytes:
    body = fields if text is None else fields + text[: MAX_RECORD_SIZE - RECORD_BODY - len(fields) - 2] + b"\0"
    body += bytes(-len(body) % RECORD_ALIGNMENT)
    return struct.pack("<HH", RECORD_BODY + len(body) - LENGTH_SIZE, kind) + body


def module_preamble(object_name: bytes, processor: int, linker_name: bytes) -> bytes:
    versions = struct.pack("<IH8x4H", CV_CFL_LINK, processor, *BACK_END_VERSION)
    return record(S_OBJNAME, struct.pack("<I", 0), object_name) + record(S_COMPILE3, versions, linker_name)


def environment(settings: dict[bytes, bytes]) -> bytes:
    return record(S_ENVBLOCK, b"\0", b"".join(key + b"\0" + value + b"\0" for key, value in settings.items()))


def section(number: int, name: bytes, rva: int, size: int, characteristics: int) -> bytes:
    return record(S_SECTION, struct.pack("<HBxIII", number, PAGE_ALIGNMENT_LOG2, rva, size, characteristics), name)


def section_group(name: bytes, number: int, offset: int, size: int, characteristics: int) -> bytes:
    return record(S_COFFGROUP, struct.pack("<IIIH", size, characteristics, offset, number), name)


@cython.cfunc
@cython.nogil
def append_thunk(stream: Buffer, name: Span, number: int64_t, offset: int64_t, size: int64_t) -> None:
    """Add a scope to a module's stream, and at once close it."""
    start = stream.size
    stream.resize(start + THUNK_NAME)
    stream.put16(start + RECORD_KIND, S_THUNK32)
    stream.put32(start + THUNK_OFFSET, offset)
    stream.put16(start + THUNK_SECTION, number)
    stream.put16(start + THUNK_LENGTH, size)
    stream.append_c_string(part(name, 0, min(name.size, MAX_RECORD_SIZE - THUNK_NAME - 2)))
    end_symbol_record(stream, start)
    stream.put32(start + SCOPE_END, stream.size)
    stream.append16(RECORD_BODY - LENGTH_SIZE)
    stream.append16(S_END)
