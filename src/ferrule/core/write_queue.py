"""Writes to an output, gathered so that a thread gives up the GIL once for many of them, and hashed on the way."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64, SpanColumn, clear
from ferrule.core.digest import Digest, mix
from ferrule.core.hashing import Xxh3
from ferrule.core.outputs import OutputFile
from ferrule.core.span import Span, part
from ferrule.core.transfers import RangeWriter

QUEUE_SIZE = 256 << 10
QUEUE_LENGTH = 1024


@cython.final
@cython.cclass
class WriteQueue:
    writer: RangeWriter
    copies: Buffer
    offsets: Column64
    pieces: SpanColumn
    hash: Xxh3
    digest: Digest  # of the writes that are done, in whatever order

    def __init__(self, arena: Arena, file: OutputFile) -> None:
        self.writer, self.hash = RangeWriter(file), Xxh3()
        self.copies, self.offsets, self.pieces = Buffer(arena), Column64(arena), SpanColumn(arena)
        self.copies.reserve(QUEUE_SIZE)
        self.offsets.reserve(QUEUE_LENGTH)
        self.pieces.reserve(QUEUE_LENGTH)

    @cython.cfunc
    def has_room_for(self, size: int64_t) -> cython.bint:
        """One that threads share must never grow, since that could let another in."""
        return self.copies.size + size <= QUEUE_SIZE and self.pieces.size < QUEUE_LENGTH

    @cython.cfunc
    def add_copy(self, offset: int64_t, data: Span) -> None:
        start = self.copies.append(data)
        self.add(offset, self.copies.part(start, data.size))

    @cython.cfunc
    def add(self, offset: int64_t, data: Span) -> None:
        """The bytes must last until `flush`."""
        self.offsets.append(offset)
        self.pieces.append(data)

    def flush(self) -> None:
        with cython.nogil:
            self.write_all()
        clear(self.copies)
        clear(self.offsets)
        clear(self.pieces)

    @cython.cfunc
    @cython.nogil
    def write_all(self) -> None:
        """Writes that follow each other, in memory and in the file, become one."""
        run = part(self.copies.span(), 0, 0)
        start: int64_t = 0
        for row in range(self.pieces.size):
            offset, piece = self.offsets.get(row), self.pieces.get(row)
            self.count(offset, piece)
            if offset != start + run.size or piece.data != run.data + run.size:
                self.writer.write(start, run)
                start, run = offset, part(piece, 0, 0)
            run = Span(run.data, run.size + piece.size)
        self.writer.write(start, run)

    @cython.cfunc
    @cython.nogil
    def count(self, offset: int64_t, data: Span) -> None:
        own = Digest(0, 0)
        self.hash.store(data, cython.cast(cython.p_uchar, cython.address(own)))
        own = mix(own, offset, 0)
        self.digest = Digest(self.digest.low ^ own.low, self.digest.high ^ own.high)
