"""Reading the types out of a PDB. msf.py, info.py and type_stream.py describe the layout."""

from __future__ import annotations

from itertools import accumulate

from ferrule.core.errors import FormatError
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX
from ferrule.formats.pdb import info, type_stream
from ferrule.formats.pdb.msf import MAGIC, SUPERBLOCK

ABSENT_STREAM = 0xFFFF_FFFF


class PdbReader:
    page_size: int

    def __init__(self, data: memoryview) -> None:
        if len(data) < SUPERBLOCK.size or data[: len(MAGIC)] != MAGIC:
            raise FormatError("not a PDB", offset=0)
        self.data = data
        _, self.page_size, _, _, directory_size, map_page = SUPERBLOCK.unpack_from(data)
        if self.page_size.bit_count() != 1 or self.page_size < SUPERBLOCK.size:
            raise FormatError("the PDB's page size is impossible", offset=len(MAGIC))
        directory_pages = self.numbers(self.gather([map_page], 4 * self.pages_for(directory_size)))
        self.directory = self.numbers(self.gather(directory_pages, directory_size))
        count = self.directory[0] if self.directory else 0
        self.sizes = [0 if size == ABSENT_STREAM else size for size in self.directory[1 : 1 + count]]
        self.first_pages = list(accumulate(map(self.pages_for, self.sizes), initial=1 + len(self.sizes)))

    def pages_for(self, size: int) -> int:
        return -(-size // self.page_size)

    def numbers(self, data: bytes) -> list[int]:
        return memoryview(data[: len(data) & ~3]).cast("I").tolist()

    def gather(self, pages: list[int], size: int) -> bytes:
        fits = size <= len(self.data) and len(pages) <= self.pages_for(len(self.data))
        data = b"".join(self.data[page * self.page_size :][: self.page_size] for page in pages) if fits else b""
        if len(data) < size:
            raise FormatError("one of the PDB's streams extends past the end of the file")
        return data[:size]

    def stream(self, number: int) -> bytes:
        if number >= len(self.sizes):
            return b""
        first = self.first_pages[number]
        return self.gather(self.directory[first : first + self.pages_for(self.sizes[number])], self.sizes[number])

    def guid(self) -> bytes:
        stream = self.stream(info.INFO_STREAM)
        return bytes(info.HEADER.unpack_from(stream)[-1]) if len(stream) >= info.HEADER.size else b""

    def type_records(self, number: int) -> tuple[bytes, int]:
        """Return the records of the TPI or IPI stream, and their count."""
        stream = self.stream(number)
        if len(stream) < type_stream.HEADER.size:
            return b"", 0
        _, header_size, _, end, size, *_ = type_stream.HEADER.unpack_from(stream)
        return stream[header_size : header_size + size], max(end - FIRST_TYPE_INDEX, 0)
