"""A command that opens a file as the cache server opens an entry, and closes it again."""

import sys
from pathlib import Path

import xxhash

from ferrule.store.envelopes import ccache
from ferrule.store.envelopes.entries import close_entry, open_entry
from ferrule.store.envelopes.opened import TooLargeError
from tests.support.cache import ccache_entry, sccache_entry

LIMIT = 1 << 20


def samples():
    """ccache's entries lack their checksums, which would stop nearly every change."""
    plain = bytearray(ccache_entry(b"object", b"warning", compress=bytes))
    plain[ccache.COMPRESSION_TYPE] = ccache.UNCOMPRESSED
    checked = bytes(plain), ccache_entry(b"object" * 9, b""), ccache_entry(b"headers", kind=1)
    return [entry[: -ccache.CHECKSUM_SIZE] for entry in checked] + [sccache_entry(obj=b"object" * 9, stderr=b"warning")]


def main():
    entry, key = Path(sys.argv[1]).read_bytes(), "a/b/c/abc0"
    if entry.startswith(ccache.SIGNATURE):
        entry, key = entry + xxhash.xxh3_128_digest(entry), "ab/c0"
    try:
        opened = open_entry(key, entry, LIMIT)
    except TooLargeError:
        return
    if opened.envelope:
        again = open_entry(key, close_entry(opened.envelope, memoryview(opened.data)), 2 * LIMIT)
        assert again.envelope == opened.envelope
        assert [again.data[start:end] for start, end in again.files] == [opened.data[a:b] for a, b in opened.files]
