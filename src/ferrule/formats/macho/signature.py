"""An ad-hoc code signature: a SHA-256 hash of each page of the file, and no certificate.

    super blob       magic, size, count, and the type and offset of its one blob
    code directory   its fields, the image's name, and the hashes

Numbers are big-endian. Specification: Apple's <kern/cs_blobs.h>.
"""

from __future__ import annotations

import struct

from ferrule.core.numbers import aligned

CSMAGIC_EMBEDDED_SIGNATURE = 0xFADE0CC0
CSMAGIC_CODEDIRECTORY = 0xFADE0C02
CSSLOT_CODEDIRECTORY = 0
CS_SUPPORTSEXECSEG = 0x20400
CS_ADHOC = 0x2
CS_LINKER_SIGNED = 0x20000
CS_HASHTYPE_SHA256 = 2
CS_EXECSEG_MAIN_BINARY = 1

SIGNED_PAGE_BITS = 12
SIGNED_PAGE_SIZE = 1 << SIGNED_PAGE_BITS
PAGE_HASH_SIZE = 32
SIGNATURE_ALIGNMENT = 16
SUPER_BLOB = struct.Struct(">5I4x")
CODE_DIRECTORY = struct.Struct(">9I4B4I4Q")


def page_count(size: int) -> int:
    return -(-size // SIGNED_PAGE_SIZE)


def hashes_offset(name: bytes) -> int:
    return aligned(SUPER_BLOB.size + CODE_DIRECTORY.size + len(name) + 1, SIGNATURE_ALIGNMENT)


def signature_size(name: bytes, signed_size: int) -> int:
    return hashes_offset(name) + PAGE_HASH_SIZE * page_count(signed_size)


def signature_header(name: bytes, signed_size: int, text_size: int, *, is_executable: bool) -> bytes:
    """Return all that comes before the hashes."""
    size = signature_size(name, signed_size)
    blob = SUPER_BLOB.pack(CSMAGIC_EMBEDDED_SIGNATURE, size, 1, CSSLOT_CODEDIRECTORY, SUPER_BLOB.size)
    identity = (CSMAGIC_CODEDIRECTORY, size - SUPER_BLOB.size, CS_SUPPORTSEXECSEG, CS_ADHOC | CS_LINKER_SIGNED)
    places = (hashes_offset(name) - SUPER_BLOB.size, CODE_DIRECTORY.size, 0, page_count(signed_size), signed_size)
    hashing = (PAGE_HASH_SIZE, CS_HASHTYPE_SHA256, 0, SIGNED_PAGE_BITS)
    code = (0, text_size, CS_EXECSEG_MAIN_BINARY * is_executable)
    directory = CODE_DIRECTORY.pack(*identity, *places, *hashing, *[0] * 5, *code)
    return (blob + directory + name).ljust(hashes_offset(name), b"\0")
