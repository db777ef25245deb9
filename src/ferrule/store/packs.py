"""Packs: the files that hold everything, and never change once they have their names.

    "FRLPACK1"
    records    one after another: objects' streams, and groups of blocks
    contents   JSON in a zstd frame, which lists the records with their checksums
    footer     the size of the contents and their XXH3-64, 8 bytes each

Packs are numbered. Where two hold the same thing, the later wins.
"""

import json
import os
import struct
import threading
from typing import BinaryIO, NamedTuple

import xxhash
import zstandard

from ferrule.store.files import DamageError

MAGIC = b"FRLPACK1"
FOOTER = struct.Struct("<QQ")
SUFFIX = ".pack"
NO_POOL = 0


class Place(NamedTuple):
    pack: int
    offset: int
    size: int
    checksum: int


class StoredObject(NamedTuple):
    id: bytes  # the BLAKE3 hash of its bytes
    pool: int
    kind: str
    size: int
    first_new: int  # the blocks that it brought to the pool, up to but without `end`
    end: int
    base: bytes  # the object of the same pool against which its streams are coded, or empty
    chain: int  # at least as many as the bases that must be read first
    name: int  # a hash of the name that it was added under
    place: Place


class Group(NamedTuple):
    pool: int
    first: int
    end: int
    live: int  # how many of its blocks have not been emptied
    memory: int
    place: Place


class Key(NamedTuple):
    key: str
    id: bytes
    time: float
    pack: int


class Contents(NamedTuple):
    objects: list[StoredObject]
    groups: list[Group]
    keys: list[Key]
    replaces: list[int]  # packs that no longer count, whether or not they have been deleted
    tip: list[int]  # the pool that was last added to, and the number of its next block


def checksum_of(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) >> 1  # SQLite's integers are signed


class Packs:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, number: int) -> str:
        return os.path.join(self.folder, f"{number:08}{SUFFIX}")

    def numbers(self) -> list[int]:
        stems = (name.removesuffix(SUFFIX) for name in os.listdir(self.folder) if name.endswith(SUFFIX))
        return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdigit())

    def read(self, place: Place) -> bytes:
        try:
            with open(self.path(place.pack), "rb") as file:
                file.seek(place.offset)
                data = file.read(place.size)
        except FileNotFoundError:
            raise DamageError(f"{self.path(place.pack)} is missing") from None
        if checksum_of(data) != place.checksum:
            raise DamageError(f"{self.path(place.pack)}: the record at offset {place.offset} fails its checksum")
        return data

    def has_magic(self, number: int) -> bool:
        with open(self.path(number), "rb") as file:
            return file.read(len(MAGIC)) == MAGIC

    def contents(self, number: int) -> Contents:
        with open(self.path(number), "rb") as file:
            end = file.seek(0, os.SEEK_END) - FOOTER.size
            file.seek(max(end, 0))
            size, checksum = FOOTER.unpack(file.read().ljust(FOOTER.size))
            file.seek(max(end - size, 0))
            data = file.read(size) if size <= end else b""
        if checksum_of(data) != checksum:
            raise DamageError(f"{self.path(number)}: its list of contents fails its checksum")
        listed = json.loads(zstandard.decompress(data))
        objects = []
        for id, pool, kind, size, first_new, end, base, chain, name, place in listed["objects"]:
            id, base, place = bytes.fromhex(id), bytes.fromhex(base), Place(number, *place)
            objects.append(StoredObject(id, pool, kind, size, first_new, end, base, chain, name, place))
        groups = [Group._make([*row[:-1], Place(number, *row[-1])]) for row in listed["groups"]]
        keys = [Key(key, bytes.fromhex(id), time, number) for key, id, time in listed["keys"]]
        return Contents(objects, groups, keys, listed["replaces"], listed["tip"])


class PackWriter:
    """Threads may add at once."""

    def __init__(self, file: BinaryIO, number: int) -> None:
        self.file = file
        self.number = number
        self.contents = Contents([], [], [], [], [])
        self.lock = threading.Lock()
        self.size = file.write(MAGIC)

    def add(self, data: bytes) -> Place:
        checksum = checksum_of(data)
        with self.lock:
            self.size += self.file.write(data)
            return Place(self.number, self.size - len(data), len(data), checksum)

    def finish(self) -> None:
        listed = {
            "objects": [[*record[:-1], record.place[1:]] for record in self.contents.objects],
            "groups": [[*group[:-1], group.place[1:]] for group in self.contents.groups],
            "keys": [key[:-1] for key in self.contents.keys],
            "replaces": self.contents.replaces,
            "tip": self.contents.tip,
        }
        data = zstandard.compress(json.dumps(listed, default=bytes.hex, separators=(",", ":")).encode(), 9)
        self.file.write(data + FOOTER.pack(len(data), checksum_of(data)))
