"""Writing an image in pieces, and hashing its pages while they are in the cache.

The signature is those hashes, and the UUID is a hash of them. An image that is not signed uses a faster hash.
"""

from __future__ import annotations

import _thread
import os

import xxhash

from ferrule.core.outputs import OutputFile
from ferrule.formats.macho.signature import SIGNED_PAGE_SIZE, page_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

UUID_SIZE = 16


class PageWriter:
    """Threads may write at once. Offsets count from the start of the image, which in a universal file is not 0."""

    def __init__(self, file: OutputFile, start: int, *, signs: bool) -> None:
        self.file = file
        self.start = start
        self.hashes: dict[int, bytes] = {}
        self.hashing = _thread.allocate_lock()  # two threads that both give up the GIL for each page mostly wait for it
        self.hash: Callable[[bytes | memoryview], bytes] = xxhash.xxh3_128_digest
        if signs:
            from hashlib import sha256

            self.hash = lambda page: sha256(page).digest()

    def grow(self, size: int) -> None:
        self.file.grow(self.start + size)

    def write(self, offset: int, data: bytes | memoryview) -> None:
        self.file.write_at(self.start + offset, data)
        view, hash_page, hashes = memoryview(data), self.hash, self.hashes
        with self.hashing:
            for page in range(page_count(offset), (offset + len(view)) // SIGNED_PAGE_SIZE):
                at = page * SIGNED_PAGE_SIZE - offset
                hashes[page] = hash_page(view[at : at + SIGNED_PAGE_SIZE])

    def all_hashes(self, size: int) -> bytes:
        """A page that no one piece covered is read back."""
        for page in set(range(page_count(size))).difference(self.hashes):
            offset = page * SIGNED_PAGE_SIZE
            length = min(SIGNED_PAGE_SIZE, size - offset)
            self.hashes[page] = self.hash(
                os.pread(self.file.descriptor, length, self.start + offset).ljust(length, b"\0")
            )
        return b"".join(map(self.hashes.__getitem__, range(page_count(size))))

    def overwrite(self, offset: int, data: bytes) -> None:
        for page in range(offset // SIGNED_PAGE_SIZE, page_count(offset + len(data))):
            self.hashes.pop(page, None)
        self.write(offset, data)

    def uuid(self, size: int, name: bytes) -> bytes:
        uuid = bytearray(xxhash.xxh3_128_digest(self.all_hashes(size) + name))
        uuid[6] = uuid[6] & 0x0F | 0x30  # RFC 4122: made from a name, in the standard variant
        uuid[8] = uuid[8] & 0x3F | 0x80
        return bytes(uuid)
