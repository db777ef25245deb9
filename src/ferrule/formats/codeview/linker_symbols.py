"""The symbol records that a linker writes about its own work."""

from __future__ import annotations

import struct

from ferrule.formats.codeview.records import LENGTH_SIZE, MAX_RECORD_SIZE, RECORD_ALIGNMENT, RECORD_BODY
from ferrule.formats.codeview.symbols import S_COFFGROUP, S_COMPILE3, S_END, S_ENVBLOCK, S_OBJNAME, S_SECTION, S_THUNK32

CV_CFL_LINK = 0x07
CV_CFL_80386 = 0x03
CV_CFL_X64 = 0xD0
CV_CFL_ARM64 = 0xF6
# Visual Studio hides the local variables of a program whose linker claims to be older than its own 2017 release.
BACK_END_VERSION = (14, 10, 25019, 0)
PAGE_ALIGNMENT_LOG2 = 12
THUNK = struct.Struct("<HH4xI4xIHHx")  # length, kind, the end of its scope, offset, section, size
END = struct.pack("<HH", RECORD_BODY - LENGTH_SIZE, S_END)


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


def thunk(name: bytes, number: int, offset: int, size: int, stream_offset: int) -> bytes:
    """Return a scope that opens at this offset of its module's stream, and at once closes."""
    name = name[: MAX_RECORD_SIZE - THUNK.size - 2]
    length = (THUNK.size + len(name) + RECORD_ALIGNMENT) & -RECORD_ALIGNMENT
    fields = THUNK.pack(length - LENGTH_SIZE, S_THUNK32, stream_offset + length, offset, number, size)
    return (fields + name).ljust(length, b"\0") + END
