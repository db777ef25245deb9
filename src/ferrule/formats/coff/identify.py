"""Telling apart the kinds of file that a Windows linker is handed, by their first bytes."""

from __future__ import annotations

from cython.cimports.libc.stdint import int64_t

from ferrule.core.span import borrow, part, to_bytes, u16
from ferrule.formats.archive.reader import SIGNATURE, THIN_SIGNATURE
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_UNKNOWN, MACHINE_NAMES

OBJECT = "object file"
SHORT_IMPORT = "import"
ARCHIVE = "archive"
BITCODE = "LLVM bitcode file"
WHOLE_PROGRAM_OBJECT = "object compiled with /GL"
RESOURCES = "resource (.res) file"
IMAGE = "DLL or executable"
UNKNOWN = "unknown"

# What is not a plain object starts with machine 0 and 0xFFFF, then a version, and from version 1 a class id.
ANONYMOUS_SIGNATURE = b"\0\0\xff\xff"
IMPORT_SIGNATURE = ANONYMOUS_SIGNATURE + b"\0\0"
HEAD_SIZE = 28
CLASS_ID_FIELD = slice(12, HEAD_SIZE)
BIGOBJ_CLASS_ID = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")

SIGNATURES = {
    b"BC\xc0\xde": BITCODE,
    b"\xde\xc0\x17\x0b": BITCODE,
    b"\0\0\0\0\x20\0\0\0\xff\xff": RESOURCES,
    b"MZ": IMAGE,
    SIGNATURE: ARCHIVE,
    THIN_SIGNATURE: ARCHIVE,
}


def identify(data: memoryview) -> str:
    span = borrow(data)
    machine: int64_t = u16(span, 0) if span.size >= 2 else -1
    if machine in MACHINE_NAMES:
        return OBJECT
    head: bytes = to_bytes(part(span, 0, min(span.size, HEAD_SIZE)))
    if head.startswith(IMPORT_SIGNATURE):
        return SHORT_IMPORT
    if head.startswith(ANONYMOUS_SIGNATURE):
        return OBJECT if BIGOBJ_CLASS_ID.startswith(head[CLASS_ID_FIELD]) else WHOLE_PROGRAM_OBJECT
    for signature, kind in SIGNATURES.items():
        if head.startswith(signature):
            return kind
    return OBJECT if machine == IMAGE_FILE_MACHINE_UNKNOWN else UNKNOWN
