"""The merged type and id streams: which index each distinct record gets, and where in the file it goes."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.crc import Crc32
from ferrule.core.digest import DigestColumn
from ferrule.core.inputs import Source
from ferrule.formats.codeview.records import (
    FIRST_TYPE_INDEX,
    T_NOTTRANS,
)
from ferrule.formats.pdb.msf import Space, Stream
from ferrule.formats.pdb.type_stream import INDEX_OFFSET_INTERVAL, TypeStream
from ferrule.passes.numbering import Numbering

# A merged index is kept above this bit, which says whose numbering it is in: set for the ids', clear for the types'.
IS_ID = 1

BYTES_PER_DISTINCT_RECORD = 200  # of input, roughly; it only sizes the tables


@cython.final
@cython.cclass
class MergedStream:
    numbering: Numbering  # whose labels are the merged indices
    count: int64_t
    size: int64_t
    index_offsets: Column32
    hashes: list[bytes]  # of each object's new records
    first_numbers: list[int]  # of those records too
    origins: list[Source]
    kept_records: list[bytes]  # only for /WARN-ODR
    output: TypeStream

    def __init__(self, arena: Arena, stream: Stream, tag: int64_t, expected_count: int64_t) -> None:
        self.numbering = Numbering(arena, expected_count, FIRST_TYPE_INDEX << 1 | tag, 2)
        self.index_offsets = Column32(arena)
        self.hashes, self.first_numbers, self.origins, self.kept_records = [], [], [], []
        self.output = TypeStream(stream)

    def finish(self) -> None:
        self.output.finish(b"".join(self.hashes), self.index_offsets.view())


@cython.final
@cython.cclass
class MergedTypes:
    types: MergedStream
    ids: MergedStream
    function_types: Column32  # by the number of an id: the merged type of the function that it stands for
    input_count: int64_t
    crc: Crc32

    def __init__(self, arena: Arena, types: Stream, ids: Stream, input_size: int64_t) -> None:
        self.types = MergedStream(arena, types, 0, input_size // BYTES_PER_DISTINCT_RECORD)
        self.ids = MergedStream(arena, ids, IS_ID, input_size // BYTES_PER_DISTINCT_RECORD // 3)
        self.function_types = Column32(arena)
        self.crc = Crc32(arena)


@cython.final
@cython.cclass
class NewRecords:
    """What one object adds to one stream."""

    stream: MergedStream
    digests: DigestColumn  # of all that it offers, in order,
    indices: Column32  # and their merged indices
    taken: int64_t
    numbers: Column32  # of the records that are new
    first: int64_t  # the place of the first in the stream
    size: int64_t
    space: Space
    turn: int64_t  # how many objects came before

    def __init__(self, arena: Arena, stream: MergedStream) -> None:
        self.stream = stream
        self.digests, self.indices, self.numbers = DigestColumn(arena), Column32(arena), Column32(arena)

    @cython.cfunc
    @cython.nogil
    def look_up(self) -> None:
        self.stream.numbering.add_all(self.digests, self.indices)
        self.taken = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def next_index(self) -> int64_t:
        self.taken += 1
        return self.indices.get(self.taken - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, number: int64_t, size: int64_t) -> None:
        start = self.stream.size
        self.numbers.append(number)
        self.size += size
        self.stream.size += size
        if start == 0 or self.stream.size // INDEX_OFFSET_INTERVAL > start // INDEX_OFFSET_INTERVAL:
            self.stream.index_offsets.append(FIRST_TYPE_INDEX + self.stream.count)
            self.stream.index_offsets.append(start)
        self.stream.count += 1

    def start(self) -> None:
        clear(self.numbers)
        self.first, self.size = self.stream.count, 0

    def reserve(self, origin: Source) -> None:
        stream = self.stream
        self.space = stream.output.stream.reserve(self.size)
        self.turn = len(stream.hashes)
        stream.hashes.append(b"")
        stream.kept_records.append(b"")
        stream.first_numbers.append(self.first)
        stream.origins.append(origin)

    def write(self, records: Buffer, hashes: Column32, keeps_records: bool) -> None:
        self.stream.hashes[self.turn] = bytes(hashes.view())
        if keeps_records:
            self.stream.kept_records[self.turn] = bytes(records.view())
        self.stream.output.stream.msf.fill(self.space, records.view())


@cython.cfunc
@cython.inline
@cython.nogil
def merged_index(indices: Column32, index: int64_t) -> int64_t:
    """Return what an object's type index has become, above the bit IS_ID."""
    if index < FIRST_TYPE_INDEX:
        return index << 1
    return indices.peek(index - FIRST_TYPE_INDEX) or T_NOTTRANS << 1
