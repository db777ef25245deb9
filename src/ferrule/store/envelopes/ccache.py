"""ccache's entries, as it has written them since 4.7. Numbers are big-endian.

    header     magic, version, type, compression, level, whether it is self-contained, time
               ccache's version and the namespace, each after a byte of length
               the size that the entry would have without compression, 8 bytes
    payload    as it is, or in a zstd frame
    checksum   XXH3-128 of all that

A result's payload is a version, a count of files, and for each a marker, a type, a size and the bytes. A manifest's
lists the headers that a source file includes, and is much like the next one's.

Opened, an entry is its header and its plain payload.
"""

import struct

import xxhash
import zstandard

from ferrule.store.envelopes.opened import LEVEL, NotAnEnvelopeError, Opened, TooLargeError, inflate

NAME = "ccache"
SIGNATURE = b"\xcc\xac\x01"  # the magic and the version
ENTRY_TYPE = 3
COMPRESSION_TYPE = 4
COMPRESSION_LEVEL = 5
FIRST_STRING = 15
ENTRY_SIZE_BYTES = 8
CHECKSUM_SIZE = 16
RESULT = 0
UNCOMPRESSED = 0
ZSTD = 1
RESULT_VERSION = 0
FIRST_FILE = 2
FILE_HEADER = struct.Struct(">BBQ")
EMBEDDED = 0


def header_size(entry: bytes | memoryview) -> int:
    namespace = FIRST_STRING + 1 + entry[FIRST_STRING]
    return namespace + 1 + entry[namespace] + ENTRY_SIZE_BYTES


def open_entry(entry: bytes, limit: int) -> Opened:
    checked = memoryview(entry)[:-CHECKSUM_SIZE]
    if not entry.startswith(SIGNATURE) or xxhash.xxh3_128_digest(checked) != entry[-CHECKSUM_SIZE:]:
        raise NotAnEnvelopeError
    try:
        start = header_size(entry)
    except IndexError:
        raise NotAnEnvelopeError from None
    size = int.from_bytes(entry[start - ENTRY_SIZE_BYTES : start], "big")
    if size > limit:
        raise TooLargeError
    if entry[COMPRESSION_TYPE] not in (UNCOMPRESSED, ZSTD) or start > len(checked):
        raise NotAnEnvelopeError
    data = entry[:start] + (inflate(checked[start:], limit) if entry[COMPRESSION_TYPE] == ZSTD else checked[start:])
    if len(data) + CHECKSUM_SIZE != size:
        raise NotAnEnvelopeError
    if entry[ENTRY_TYPE] == RESULT:
        return Opened(NAME, data, files_of_result(data, start))
    return Opened(NAME, data, [], b"\0ccache manifest")


def files_of_result(data: bytes, payload: int) -> list[tuple[int, int]]:
    """This only says where to cut, so it may stop at whatever it does not know."""
    files: list[tuple[int, int]] = []
    at = payload + FIRST_FILE
    while at + FILE_HEADER.size <= len(data) and data[payload] == RESULT_VERSION and len(files) < data[payload + 1]:
        marker, _, size = FILE_HEADER.unpack_from(data, at)
        at += FILE_HEADER.size + size
        if marker != EMBEDDED or at > len(data):
            break
        files.append((at - size, at))
    return files


def close_entry(data: memoryview) -> bytes:
    start = header_size(data)
    header = bytearray(data[:start])
    payload: bytes | memoryview = data[start:]
    if header[COMPRESSION_TYPE] == ZSTD:
        header[COMPRESSION_LEVEL] = LEVEL
        payload = zstandard.compress(payload, LEVEL)
    checksum = xxhash.xxh3_128(header)
    checksum.update(payload)
    return b"".join([header, payload, checksum.digest()])
