"""The TPI and IPI streams: a header and then type records.

Each has a second stream for finding things: a hash bucket for every record, and then, for about every 8 KiB of
records, a type index and its offset.

Reference: https://llvm.org/docs/PDB/TpiStream.html
"""

from __future__ import annotations

import struct

from ferrule.formats.codeview.records import FIRST_TYPE_INDEX
from ferrule.formats.pdb.msf import NO_STREAM, Stream

# version, header size, first and last index, size of the records, the hash streams, hash size, bucket count,
# then the offset and size within the hash stream of the hashes, the index offsets and the adjustments
HEADER = struct.Struct("<IIIIIHHIIIIIIII")
VERSION_V80 = 20040203
HASH_SIZE = 4
BUCKET_COUNT = 0x3FFFF
INDEX_OFFSET_INTERVAL = 8192


class TypeStream:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.header_space = stream.reserve(HEADER.size)

    def finish(self, hashes: bytes, index_offsets: memoryview) -> None:
        hash_stream = self.stream.msf.new_stream()
        hash_stream.append(hashes, index_offsets)
        records = FIRST_TYPE_INDEX, FIRST_TYPE_INDEX + len(hashes) // HASH_SIZE, self.stream.size - HEADER.size
        tables = 0, len(hashes), len(hashes), len(index_offsets), hash_stream.size, 0
        header = HEADER.pack(
            VERSION_V80, HEADER.size, *records, hash_stream.number, NO_STREAM, HASH_SIZE, BUCKET_COUNT, *tables
        )
        self.stream.msf.fill(self.header_space, header)
