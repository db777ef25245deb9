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

import xxhash

from ferrule.core.errors import FerruleError
from ferrule.core.outputs import OutputFile
from ferrule.formats.pdb.page_sizes import PagesTooSmallError

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
# magic, page size, which free page map is in use, page count, directory size, page of the directory's page list
SUPERBLOCK = struct.Struct("<32sIIII4xI")
FREE_MAP_PAGES = (1, 2)
DIRECTORY_MAP_PAGE = 3
MAX_PAGES = 1 << 20
MAX_STREAM_SIZE = 0x7FFF_FFFF
NO_STREAM = 0xFFFF

Space = list[tuple[int, int]]  # file offsets and sizes


class Stream:
    def __init__(self, msf: MsfWriter, number: int) -> None:
        self.msf = msf
        self.number = number
        self.size = 0
        self.pages: list[int] = []

    def reserve(self, size: int) -> Space:
        """Lengthen the stream, and return where in the file its new bytes go."""
        if self.size + size > MAX_STREAM_SIZE:
            raise FerruleError(f"{self.msf.file.path}: one of the PDB's streams would exceed the format's 2 GiB")
        page_size = self.msf.page_size
        slack = len(self.pages) * page_size - self.size
        space = [((self.pages[-1] + 1) * page_size - slack, min(slack, size))] if slack and size else []
        self.size += size
        size -= slack
        while size > 0:
            run = self.msf.allocate(-(-size // page_size))
            self.pages += run
            space.append((run.start * page_size, min(size, len(run) * page_size)))
            size -= len(run) * page_size
        return space

    def append(self, *parts: bytes | memoryview) -> None:
        for data in parts:
            self.msf.fill(self.reserve(len(data)), data)


class MsfWriter:
    def __init__(self, file: OutputFile, page_size: int) -> None:
        self.file = file
        self.page_size = page_size
        self.page_count = DIRECTORY_MAP_PAGE + 1
        self.streams: list[Stream] = []
        self.hashes: dict[int, bytes] = {}

    def new_stream(self) -> Stream:
        if len(self.streams) == NO_STREAM:
            raise FerruleError(f"{self.file.path}: a PDB holds at most {NO_STREAM:,} streams, one for each object")
        self.streams.append(Stream(self, len(self.streams)))
        return self.streams[-1]

    def allocate(self, wanted: int) -> range:
        """Take up to this many adjacent pages."""
        start = self.page_count
        to_next_map = (FREE_MAP_PAGES[0] - start) % self.page_size
        run = range(start, start + min(wanted, to_next_map))
        self.page_count = run.stop + (len(FREE_MAP_PAGES) if len(run) == to_next_map else 0)
        if self.page_count > MAX_PAGES:
            raise self.too_large()
        self.file.grow(self.page_count * self.page_size)
        return run

    def too_large(self) -> PagesTooSmallError:
        return PagesTooSmallError(f"{self.file.path}: the PDB is too large for pages of {self.page_size} bytes")

    def fill(self, space: Space, data: bytes | memoryview) -> None:
        view = memoryview(data)
        assert len(view) == sum(size for _, size in space), "reserved space must be filled exactly"
        if space:
            self.hashes[space[0][0]] = xxhash.xxh3_128_digest(view)
        for offset, size in space:
            self.file.write_at(offset, view[:size])
            view = view[size:]

    def content_hash(self) -> bytes:
        """Return a 128-bit hash of all that has been written so far."""
        return xxhash.xxh3_128_digest(b"".join(digest for _, digest in sorted(self.hashes.items())))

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
