"""Function and vtable names. Records and values refer to a name by the first eight bytes of its MD5.

Binary profiles store names as a run of lists, one for each object file. A list is its plain size and its compressed
size as ULEB128 numbers, and then the names, joined by the byte 1. A compressed size of zero means that zlib was not
used. Zeros may pad the space between lists.
"""

from __future__ import annotations

import _thread
import zlib
from _md5 import md5  # type: ignore[import-not-found]  # faster than hashlib's on short input, and to import

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64, SpanColumn, clear
from ferrule.core.digest import Digest, DigestColumn, DigestTable, digest_of, mix, word_at
from ferrule.core.errors import FormatError
from ferrule.core.span import Span, address_of, before, borrow, rest, to_bytes
from ferrule.core.threads import Workers

SEPARATOR = 1
BATCH_SIZE = 32
STORAGE_BLOCK = 4 << 20
SMALLEST_THREADED_NAMES = 64 << 10
MAX_DEFLATE_RATIO = 1032
MAX_INFLATED = 1 << 30
MAX_ULEB_SIZE = 10


@cython.cfunc
@cython.inline
@cython.nogil
def key_for(word: uint64_t) -> Digest:
    return mix(Digest(0, 0), word, 0)


@cython.ccall
def hash_of_name(name: bytes) -> uint64_t:
    digest: bytes = md5(name).digest()
    return word_at(cython.cast(cython.p_const_uchar, digest))


@cython.final
@cython.cclass
class NameTable:
    """Finds names by their hashes."""

    by_hash: DigestTable
    hashes: Column64
    names: SpanColumn
    by_spelling: DigestTable  # an inline function is named by every object that uses it, and MD5 is slow
    spelled_hashes: Column64
    storage: Buffer
    batch: SpanColumn
    batch_digests: DigestColumn

    def __init__(self, arena: Arena, expected: int64_t = 0) -> None:
        self.by_hash = DigestTable(arena, expected)
        self.hashes = Column64(arena)
        self.names = SpanColumn(arena)
        self.by_spelling = DigestTable(arena, expected)
        self.spelled_hashes = Column64(arena)
        self.storage = Buffer(arena)
        self.batch = SpanColumn(arena)
        self.batch_digests = DigestColumn(arena)

    def __len__(self) -> int:
        return self.names.size

    def name(self, name_hash: uint64_t) -> bytes:
        """An unknown name is empty."""
        return to_bytes(self.names.get(self.number_of(name_hash)))

    def to_list(self) -> list[bytes]:
        return [self.names[number] for number in range(self.names.size)]

    def add_name(self, name: bytes) -> int:
        view = memoryview(name)
        return self.add(borrow(view))

    def add_joined(self, joined: bytes | memoryview) -> None:
        """Each step takes a batch of names, so that the waits for the tables' memory overlap."""
        view = memoryview(joined)
        remaining = borrow(view)
        while remaining.size:
            remaining = rest(remaining, self.take_batch(remaining))
            self.keep_new_spellings()
            first = self.spelled_hashes.size
            for number in range(self.batch.size):
                name_hash = hash_of_name(to_bytes(self.batch.get(number)))
                self.spelled_hashes.append(name_hash)
                self.by_hash.expect(key_for(name_hash))
            for number in range(self.batch.size):
                self.learn(self.spelled_hashes.get(first + number), self.batch.get(number), True)

    @cython.cfunc
    @cython.nogil
    def take_batch(self, joined: Span) -> int64_t:
        """Return how many bytes it used."""
        clear(self.batch)
        clear(self.batch_digests)
        at: int64_t = 0
        while at < joined.size and self.batch.size < BATCH_SIZE:
            name = before(rest(joined, at), SEPARATOR)
            if name.size:
                digest = digest_of(name)
                self.by_spelling.expect(digest)
                self.batch.append(name)
                self.batch_digests.append(digest)
            at += name.size + 1
        return at

    @cython.cfunc
    @cython.nogil
    def keep_new_spellings(self) -> None:
        kept: int64_t = 0
        for number in range(self.batch.size):
            if self.by_spelling.add(self.batch_digests.get(number)) == self.spelled_hashes.size + kept:
                self.batch.set(kept, self.batch.get(number))
                kept += 1
        self.batch.resize(kept)

    def include(self, other: NameTable, copy: cython.bint) -> None:
        """Without a copy, the other table must outlive this one."""
        for number in range(other.names.size):
            self.learn(other.hashes.get(number), other.names.get(number), copy)

    @cython.cfunc
    @cython.nogil
    def number_of(self, name_hash: uint64_t) -> int64_t:
        """Return a name's row, or NOT_FOUND, for which `names` gives an empty span."""
        return self.by_hash.find(key_for(name_hash))

    @cython.cfunc
    def add(self, name: Span) -> uint64_t:
        """Keep a copy of a name, and return its hash."""
        number = self.by_spelling.add(digest_of(name))
        if number == self.spelled_hashes.size:
            name_hash: uint64_t = hash_of_name(to_bytes(name))
            self.spelled_hashes.append(name_hash)
            self.learn(name_hash, name, True)
        return self.spelled_hashes.get(number)

    @cython.cfunc
    def learn(self, name_hash: uint64_t, name: Span, copy: cython.bint) -> None:
        if self.by_hash.add(key_for(name_hash)) < self.names.size:
            return
        if copy:
            if name.size > self.storage.capacity - self.storage.size:
                self.storage = Buffer(self.storage.arena)
                self.storage.reserve(max(name.size, STORAGE_BLOCK))
            name = self.storage.part(self.storage.append(name), name.size)
        self.hashes.append(name_hash)
        self.names.append(name)


def read_uleb(data: memoryview, at: int) -> tuple[int, int]:
    """Return a number and the offset after it."""
    value = 0
    for size, byte in enumerate(data[at : at + MAX_ULEB_SIZE]):
        value |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return value, at + size + 1
    raise FormatError("the size of a list of names is cut short", address=address_of(data) + at)


def uleb(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + uleb(value >> 7)


def split_name_lists(data: memoryview) -> list[tuple[memoryview, int]]:
    """Return each list's stored bytes, and its plain size if those are compressed."""
    lists = []
    at = 0
    while at < len(data):
        if data[at] == 0:
            at += 1
            continue
        plain_size, at = read_uleb(data, at)
        compressed_size, at = read_uleb(data, at)
        end = at + (compressed_size or plain_size)
        if end > len(data) or plain_size > (end - at) * MAX_DEFLATE_RATIO:
            raise FormatError("a list of names is larger than its section", address=address_of(data) + at)
        lists.append((data[at:end], plain_size if compressed_size else 0))
        at = end
    return lists


def inflated(stored: memoryview, size: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        joined = inflater.decompress(stored, size + 1)
    except zlib.error as error:
        raise FormatError("the compressed names are damaged", address=address_of(stored)) from error
    if len(joined) > size or not inflater.eof:
        raise FormatError("the compressed names do not end at their stated size", address=address_of(stored))
    return joined


def read_names(data: memoryview, table: NameTable, workers: Workers) -> None:
    """One thread can hash names while the others decompress."""
    lock = _thread.allocate_lock()

    def read_list(item: tuple[memoryview, int]) -> None:
        stored, plain_size = item
        joined = inflated(stored, plain_size) if plain_size else stored
        with lock:
            table.add_joined(joined)

    lists = split_name_lists(data)
    if sum(plain_size for _, plain_size in lists) > MAX_INFLATED:
        raise FormatError("the compressed names would take more than 1 GiB", address=address_of(data))
    workers.for_each(lists, read_list, worthwhile=len(data) >= SMALLEST_THREADED_NAMES)


def encode_names(names: list[bytes]) -> bytes:
    """They are left uncompressed, which a compiler that was built without zlib can read too."""
    joined = bytes([SEPARATOR]).join(names)
    return uleb(len(joined)) + uleb(0) + joined if names else b""
