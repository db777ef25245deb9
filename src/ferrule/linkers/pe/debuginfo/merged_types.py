"""The merged type and id streams: which index each distinct record gets, and where in the file it goes."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.crc import Crc32
from ferrule.core.digest import Digest, DigestTable
from ferrule.core.inputs import Source
from ferrule.core.span import NOT_FOUND
from ferrule.formats.codeview.records import (
    FIRST_TYPE_INDEX,
    T_NOTTRANS,
)
from ferrule.formats.pdb.msf import Space, Stream
from ferrule.formats.pdb.type_stream import INDEX_OFFSET_INTERVAL, TypeStream

# A merged index is kept above this bit, which says whose numbering it is in: set for the ids', clear for the types'.
IS_ID = 1

BYTES_PER_DISTINCT_RECORD = 200  # of input, roughly; it only sizes the tables


@cython.final
@cython.cclass
class MergedStream:
    table: DigestTable  # in a full link, a record's number here is its index, less FIRST_TYPE_INDEX
    saved_table: DigestTable  # in a relink, the records of the last full link; `table` has only the others
    saved_indices: Column32  # in a relink, the merged index of each saved record, or 0 until it is met
    first_saved: int64_t  # both streams share that column, and this is where this one's records start
    other_indices: Column32  # by number in `table`
    is_relinking: cython.bint
    tag: int64_t  # IS_ID or 0
    count: int64_t
    size: int64_t
    index_offsets: Column32
    hashes: list[bytes]  # of each object's new records
    first_numbers: list[int]  # of those records too
    origins: list[Source]
    kept_records: list[bytes]  # only for /WARN-ODR
    output: TypeStream

    def __init__(self, arena: Arena, stream: Stream, tag: int64_t, expected_count: int64_t) -> None:
        self.table, self.saved_table = DigestTable(arena, expected_count), DigestTable(arena)
        self.saved_indices, self.other_indices = Column32(arena), Column32(arena)
        self.tag = tag
        self.index_offsets = Column32(arena)
        self.hashes, self.first_numbers, self.origins, self.kept_records = [], [], [], []
        self.output = TypeStream(stream)

    def finish(self) -> None:
        self.output.finish(b"".join(self.hashes), self.index_offsets.view())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def next_index(self) -> int64_t:
        return (FIRST_TYPE_INDEX + self.count) << 1 | self.tag

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect(self, digest: Digest) -> None:
        if self.is_relinking:
            self.saved_table.expect(digest)
        else:
            self.table.expect(digest)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def index_of(self, digest: Digest) -> int64_t:
        """Return a record's merged index, which for a new one is `next_index`."""
        if not self.is_relinking:
            return (FIRST_TYPE_INDEX + self.table.add(digest)) << 1 | self.tag
        number = self.saved_table.find(digest)
        if number == NOT_FOUND:
            number = self.table.add(digest)
            if number == self.other_indices.size:
                self.other_indices.append(self.next_index())
            return self.other_indices.get(number)
        if not self.saved_indices.get(self.first_saved + number):
            self.saved_indices.set(self.first_saved + number, self.next_index())
        return self.saved_indices.get(self.first_saved + number)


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
    numbers: Column32
    first: int64_t  # the place of the first in the stream
    size: int64_t
    space: Space
    turn: int64_t  # how many objects came before

    def __init__(self, arena: Arena, stream: MergedStream) -> None:
        self.stream = stream
        self.numbers = Column32(arena)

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
