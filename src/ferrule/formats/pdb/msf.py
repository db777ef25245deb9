"""The multi-stream file (MSF) that a PDB is stored in: a small file system of numbered streams.

    page 0        the superblock: page size, page count, and where the directory is
    pages 1, 2    two copies of the free page map. They recur every `page size` pages, and no stream may use them.
    page 3        the list of the directory's pages
    directory     the number of streams, their sizes, and then each one's list of pages

A stream's pages need not be next to each other, so several streams can grow at once. Space is reserved by one
thread at a time, in an order that the inputs decide. Any thread can then fill it, straight into the file.

Reference: https://llvm.org/docs/PDB/MsfFile.html
"""

from __future__ import annotations

import struct

import cython
import xxhash
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.errors import FerruleError
from ferrule.core.outputs import OutputFile
from ferrule.core.span import borrow, part
from ferrule.core.write_queue import WriteQueue
from ferrule.formats.pdb import page_sizes

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
# magic, page size, which free page map is in use, page count, directory size, page of the directory's page list
SUPERBLOCK = struct.Struct("<32sIIII4xI")
FREE_MAP_PAGES = (1, 2)
DIRECTORY_MAP_PAGE = 3
MAX_STREAM_SIZE = 0x7FFF_FFFF
NO_STREAM = 0xFFFF
LARGEST_QUEUED = 48 << 10

Space = list[tuple[int, int]]  # file offsets and sizes


@cython.final
@cython.cclass
class Stream:
    msf: MsfWriter
    number: int64_t
    size: int64_t
    pages: list[int]

    def __init__(self, msf: MsfWriter, number: int) -> None:
        self.msf = msf
        self.number = number
        self.pages = []

    @cython.ccall
    def reserve(self, size: int64_t) -> Space:
        """Lengthen the stream, and return where in the file its new bytes go."""
        msf = self.msf
        if self.size + size > MAX_STREAM_SIZE:
            raise FerruleError(f"{msf.file.path}: one of the PDB's streams would exceed the format's 2 GiB")
        slack: int64_t = len(self.pages) * msf.page_size - self.size
        space = [((self.pages[-1] + 1) * msf.page_size - slack, min(slack, size))] if slack and size else []
        self.size += size
        size -= slack
        while size > 0:
            first = msf.page_count
            count = msf.allocate((size + msf.page_size - 1) // msf.page_size)
            self.pages.extend(range(first, first + count))
            space.append((first * msf.page_size, min(size, count * msf.page_size)))
            size -= count * msf.page_size
        return space

    def append(self, *parts: bytes | memoryview) -> None:
        for data in parts:
            self.msf.fill(self.reserve(len(data)), data)


@cython.final
@cython.cclass
class MsfWriter:
    file: OutputFile
    arena: Arena
    page_size: int64_t
    page_count: int64_t
    max_pages: int64_t
    streams: list[Stream]
    queue: WriteQueue
    idle_queues: list[WriteQueue]

    def __init__(self, file: OutputFile, page_size: int, arena: Arena) -> None:
        self.file = file
        self.arena = arena
        self.page_size = page_size
        self.page_count = DIRECTORY_MAP_PAGE + 1
        self.max_pages = page_sizes.MAX_PAGES
        self.streams = []
        self.queue, self.idle_queues = WriteQueue(arena, file), []

    def new_stream(self) -> Stream:
        if len(self.streams) == NO_STREAM:
            raise FerruleError(f"{self.file.path}: a PDB holds at most {NO_STREAM:,} streams, one for each object")
        self.streams.append(Stream(self, len(self.streams)))
        return self.streams[-1]

    @cython.cfunc
    def allocate(self, wanted: int64_t) -> int64_t:
        """Take up to this many adjacent pages, and return how many."""
        to_next_map: int64_t = (FREE_MAP_PAGES[0] - self.page_count) % self.page_size
        count = min(wanted, to_next_map)
        self.page_count += count + (len(FREE_MAP_PAGES) if count == to_next_map else 0)
        if self.page_count > self.max_pages:
            raise self.too_large()
        self.file.grow(self.page_count * self.page_size)
        return count

    def too_large(self) -> FerruleError:
        message = f"{self.file.path}: the PDB is too large for pages of {self.page_size} bytes"
        return page_sizes.PagesTooSmallError(message)

    @cython.ccall
    def fill(self, space: Space, data: bytes | memoryview) -> None:
        view = memoryview(data)
        whole = borrow(view)
        own: WriteQueue = self.idle_queue() if whole.size > LARGEST_QUEUED else self.queue
        at: int64_t = 0
        for offset, size in space:
            if whole.size > LARGEST_QUEUED:
                own.add(offset, part(whole, at, size))
            else:
                while not self.queue.has_room_for(size):
                    self.flush()
                self.queue.add_copy(offset, part(whole, at, size))
            at += size
        assert at == whole.size, "reserved space must be filled exactly"
        if whole.size > LARGEST_QUEUED:
            own.flush()
            self.idle_queues.append(own)

    def idle_queue(self) -> WriteQueue:
        return self.idle_queues.pop() if self.idle_queues else WriteQueue(self.arena, self.file)

    def flush(self) -> None:
        """Other threads go on with another queue meanwhile."""
        empty = self.idle_queue()  # this may let one in
        full, self.queue = self.queue, empty
        full.flush()
        self.idle_queues.append(full)

    def content_hash(self) -> bytes:
        """Return a 128-bit hash of all that has been filled so far."""
        queue: WriteQueue
        self.flush()
        low: uint64_t = 0
        high: uint64_t = 0
        for queue in (self.queue, *self.idle_queues):
            low, high = low ^ queue.digest.low, high ^ queue.digest.high
        return xxhash.xxh3_128_digest(struct.pack("<QQ", low, high))

    def finish(self) -> None:
        numbers = [len(self.streams), *(stream.size for stream in self.streams)]
        for stream in self.streams:
            numbers += stream.pages
        directory = Stream(self, NO_STREAM)
        directory.append(pack_numbers(numbers))
        directory_map = pack_numbers(directory.pages)
        if len(directory_map) > self.page_size:
            raise self.too_large()
        self.file.write_at(DIRECTORY_MAP_PAGE * self.page_size, directory_map)
        self.flush()
        self.write_free_maps()
        fields = self.page_size, FREE_MAP_PAGES[1], self.page_count, directory.size, DIRECTORY_MAP_PAGE
        self.file.write_at(0, SUPERBLOCK.pack(MAGIC, *fields))

    def write_free_maps(self) -> None:
        """A map has a bit for each page, set if it is free. Only the pages past the end are."""
        whole_bytes, odd_bits = divmod(self.page_count, 8)
        bits = bytes(whole_bytes) + bytes([0xFF << odd_bits & 0xFF])
        for start in range(0, self.page_count - FREE_MAP_PAGES[0], self.page_size):
            page = bits[start : start + self.page_size].ljust(self.page_size, b"\xff")
            self.file.write_at((start + FREE_MAP_PAGES[0]) * self.page_size, page * len(FREE_MAP_PAGES))


def pack_numbers(numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)
