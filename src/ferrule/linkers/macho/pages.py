"""Writing an image in pieces, and hashing its pages while they are in the cache.

The signature is those hashes, and the UUID is a hash of them. An image that is not signed uses a faster hash.
"""

import os

import cython
import xxhash
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8
from ferrule.core.hashing import Hash, Sha256, Xxh3
from ferrule.core.outputs import OutputFile
from ferrule.core.span import borrow, part
from ferrule.core.transfers import RangeWriter
from ferrule.formats.macho.signature import SIGNED_PAGE_SIZE, page_count

UUID_SIZE = 16

# What is known of a page.
UNWRITTEN = 0
WRITTEN = 1
HASHED = 2


@cython.final
@cython.cclass
class PageWriter:
    """Threads may write at once. Offsets count from the start of the image, which in a universal file is not 0."""

    file: OutputFile
    writer: RangeWriter
    start: int64_t
    hash: Hash
    hashes: Buffer
    progress: Column8

    def __init__(self, arena: Arena, file: OutputFile, start: int, *, signs: bool) -> None:
        self.file, self.writer, self.start = file, RangeWriter(file), start
        self.hash = Sha256() if signs else Xxh3()
        self.hashes, self.progress = Buffer(arena), Column8(arena)

    def grow(self, size: int) -> None:
        self.file.grow(self.start + size)
        self.progress.resize(page_count(size))
        self.hashes.resize(self.progress.size * self.hash.size)

    def write(self, offset: int64_t, data: bytes | memoryview) -> None:
        view = memoryview(data)
        piece = borrow(view)
        first: int64_t = page_count(offset)
        assert self.start + offset + piece.size <= self.file.size, "a write must lie in space that was reserved for it"
        if piece.size == 0:
            return
        with cython.nogil:
            self.progress.set(offset // SIGNED_PAGE_SIZE, WRITTEN)
            self.progress.set((offset + piece.size - 1) // SIGNED_PAGE_SIZE, WRITTEN)
            self.writer.write(self.start + offset, piece)
            for page in range(first, (offset + piece.size) // SIGNED_PAGE_SIZE):
                contents = part(piece, page * SIGNED_PAGE_SIZE - offset, SIGNED_PAGE_SIZE)
                self.hash.put(contents, self.hashes, page * self.hash.size)
                self.progress.set(page, HASHED)

    def all_hashes(self, size: int64_t) -> bytes:
        """A page that no one piece covered is read back."""
        count: int64_t = page_count(size)
        of_zeros: Buffer = Buffer(self.hashes.arena, self.hash.size)
        self.hash.put(Buffer(self.hashes.arena, SIGNED_PAGE_SIZE).span(), of_zeros, 0)
        for page in range(count):
            if self.progress.get(page) == UNWRITTEN and page < count - 1:
                self.hashes.put(page * self.hash.size, of_zeros.span())
            elif self.progress.get(page) != HASHED:
                offset = page * SIGNED_PAGE_SIZE
                length = min(SIGNED_PAGE_SIZE, size - offset)
                view = memoryview(os.pread(self.file.descriptor, length, self.start + offset).ljust(length, b"\0"))
                self.hash.put(borrow(view), self.hashes, page * self.hash.size)
            self.progress.set(page, HASHED)
        return bytes(self.hashes.view()[: count * self.hash.size])

    def uuid(self, size: int, name: bytes) -> bytes:
        uuid = bytearray(xxhash.xxh3_128_digest(self.all_hashes(size) + name))
        uuid[6] = uuid[6] & 0x0F | 0x30  # RFC 4122: made from a name, in the standard variant
        uuid[8] = uuid[8] & 0x3F | 0x80
        return bytes(uuid)
