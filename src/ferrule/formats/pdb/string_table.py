"""A PDB string table, such as the `/names` stream that holds the source files' paths.

After a header come the strings, the first of them empty, then an open-addressed hash table of their offsets, then
their count.
"""

from __future__ import annotations

import struct

from ferrule.formats.pdb.hashes import hash_of_name
from ferrule.formats.pdb.msf import pack_numbers

HEADER = struct.Struct("<III")  # signature, hash version, size of the strings
SIGNATURE = 0xEFFEEFFE
HASH_VERSION = 1


class StringTable:
    def __init__(self, *, with_empty: bool = False) -> None:
        """Offset 0 stands for no string, so one that is there but empty needs another."""
        self.offsets = {b"": 1} if with_empty else {}
        self.data = bytearray(1 + with_empty)

    def add(self, text: bytes) -> int:
        if text and text not in self.offsets:
            self.offsets[text] = len(self.data)
            self.data += text + b"\0"
        return self.offsets.get(text, 0)

    def pack(self) -> bytes:
        bucket_count = 1
        while len(self.offsets) > bucket_count * 3 // 4:  # as Microsoft's table grows
            bucket_count = bucket_count * 3 // 2 + 1
        buckets = open_addressed({offset: hash_of_name(text) for text, offset in self.offsets.items()}, bucket_count)
        table = [bucket_count, *(buckets.get(bucket, 0) for bucket in range(bucket_count)), len(self.offsets)]
        return HEADER.pack(SIGNATURE, HASH_VERSION, len(self.data)) + self.data + pack_numbers(table)


def open_addressed(hashes: dict[int, int], bucket_count: int) -> dict[int, int]:
    """Given each key's hash, return the key in each bucket that has one."""
    buckets: dict[int, int] = {}
    for key, value in hashes.items():
        bucket = value % bucket_count
        while bucket in buckets:
            bucket = (bucket + 1) % bucket_count
        buckets[bucket] = key
    return buckets
