"""The PDB's fixed streams, and the first of them: the info stream.

It holds the GUID and age that tie the PDB to its image, a hash table from names to the streams that have one, and
a list of features.

Reference: https://llvm.org/docs/PDB/PdbStream.html
"""

from __future__ import annotations

import struct

from ferrule.formats.pdb.hashes import hash_of_name
from ferrule.formats.pdb.msf import pack_numbers
from ferrule.formats.pdb.string_table import open_addressed

INFO_STREAM = 1
TPI_STREAM = 2
DBI_STREAM = 3
IPI_STREAM = 4
FIXED_STREAM_COUNT = 5

HEADER = struct.Struct("<I4sI16s")  # version, signature, age, GUID
VERSION_VC70 = 20000404
FEATURE_VC140 = 20140508  # there is an IPI stream
NAME_HASH_MASK = 0xFFFF


def info_stream(guid: bytes, age: int, named_streams: dict[bytes, int]) -> bytes:
    return HEADER.pack(VERSION_VC70, guid[:4], age, guid) + name_table(named_streams) + pack_numbers([0, FEATURE_VC140])


def name_table(named_streams: dict[bytes, int]) -> bytes:
    """The names, and then a hash table from their offsets to their streams."""
    names, entries = b"", {}
    for name, stream in named_streams.items():
        entries[len(names)] = hash_of_name(name) & NAME_HASH_MASK, pack_numbers([stream])
        names += name + b"\0"
    return pack_numbers([len(names)]) + names + hash_table(entries)


def hash_table(entries: dict[int, tuple[int, bytes]]) -> bytes:
    """Pack each key's hash and value: the count and capacity, bit sets of the full and deleted buckets, the pairs."""
    capacity = max(8, 2 * len(entries))
    buckets = open_addressed({key: hashed for key, (hashed, _) in entries.items()}, capacity)
    words = -(-capacity // 32)
    full = sum(1 << bucket for bucket in buckets).to_bytes(4 * words, "little")
    pairs = (pack_numbers([key]) + entries[key][1] for _, key in sorted(buckets.items()))
    return b"".join([pack_numbers([len(buckets), capacity, words]), full, pack_numbers([0]), *pairs])
