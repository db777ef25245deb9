"""Small writes to an output, gathered so that a thread gives up the GIL once for many of them.

Getting the GIL back can take longer than such a write does.
"""

import os

import cython
from cython.cimports.libc.errno import errno
from cython.cimports.libc.stdint import int64_t
from cython.cimports.posix.unistd import pwrite

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64, clear
from ferrule.core.digest import Digest, mix_bytes
from ferrule.core.errors import file_error
from ferrule.core.outputs import OutputFile
from ferrule.core.span import Span, rest

QUEUE_SIZE = 256 << 10
QUEUE_LENGTH = 1024


@cython.final
@cython.cclass
class WriteQueue:
    data: Buffer
    offsets: Column64
    sizes: Column64
    digest: Digest  # of the writes that are done, in whatever order

    def __init__(self, arena: Arena) -> None:
        self.data, self.offsets, self.sizes = Buffer(arena), Column64(arena), Column64(arena)
        self.data.reserve(QUEUE_SIZE)
        self.offsets.reserve(QUEUE_LENGTH)
        self.sizes.reserve(QUEUE_LENGTH)

    @cython.cfunc
    def has_room_for(self, size: int64_t) -> cython.bint:
        """It never grows, since that could let another thread in."""
        return self.data.size + size <= QUEUE_SIZE and self.sizes.size < QUEUE_LENGTH

    @cython.cfunc
    def add(self, offset: int64_t, data: Span) -> None:
        self.data.append(data)
        self.offsets.append(offset)
        self.sizes.append(data.size)

    @cython.cfunc
    @cython.nogil
    def count(self, offset: int64_t, data: Span) -> None:
        """Add a write to the digest."""
        own = mix_bytes(Digest(offset, 0), data)
        self.digest = Digest(self.digest.low ^ own.low, self.digest.high ^ own.high)

    def flush(self, file: OutputFile) -> None:
        descriptor: cython.int = file.descriptor
        with cython.nogil:
            failure = self.write_all(descriptor)
        if failure:
            raise file_error("write", file.path, OSError(failure, os.strerror(failure)))
        clear(self.data)
        clear(self.offsets)
        clear(self.sizes)

    @cython.cfunc
    @cython.nogil
    def write_all(self, descriptor: cython.int) -> int64_t:
        """Return the error's number, or 0. Writes that follow each other in the file become one."""
        start: int64_t = 0
        end: int64_t = 0
        for row in range(self.sizes.size):
            offset, size = self.offsets.get(row), self.sizes.get(row)
            self.count(offset, self.data.part(end, size))
            end += size
            if row + 1 == self.sizes.size or self.offsets.get(row + 1) != offset + size:
                if failure := write_whole(
                    descriptor, self.data.part(start, end - start), offset + size - (end - start)
                ):
                    return failure
                start = end
        return 0


@cython.cfunc
@cython.nogil
def write_whole(descriptor: cython.int, data: Span, offset: int64_t) -> int64_t:
    while data.size:
        written: int64_t = pwrite(descriptor, data.data, data.size, offset)
        if written < 0:
            return errno
        data, offset = rest(data, written), offset + written
    return 0
