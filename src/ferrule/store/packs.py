"""Packs: the files that hold everything, and never change once they have their names.

    "FRLPACK1"
    records    one after another: objects' streams, and groups of blocks
    contents   JSON in a zstd frame, which lists the records with their checksums
    footer     the size of the contents and their XXH3-64, 8 bytes each

Packs are numbered. Where two hold the same thing, the later wins.
"""

import json
import os
import re
import struct
import threading
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple

import zstandard

from ferrule.core.numbers import MAX_U32
from ferrule.store.damage import DamageError, check_integers, checked_text, checked_time, checksum_of, parsing
from ferrule.store.files import durable_file, read_part, sync_folder
from ferrule.store.frames import decompress

MAGIC = b"FRLPACK1"
FOOTER = struct.Struct("<QQ")
SUFFIX = ".pack"
NAME = re.compile(r"([0-9]{8}|[1-9][0-9]{8,14})\.pack")  # as `path` spells them, so no two have one number
NO_POOL = 0
FIRST_BLOCK = 1
LAST_GROUP_START = 1 << 24  # a pool is closed long before this
MOST_BLOCKS = 1 << 27  # which leaves room for all that the last object can bring
CONTENTS_LEVEL = 9
SHORT_LIST = 64 << 10
LARGEST_EXPANSION = 1000  # of a list of contents, whose rows each have a hash or a time
REMOVED = b""  # the id of a key that is no more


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
    time: float  # of its last use
    envelope: str  # what the object must be wrapped in to be the key's value, if anything
    pack: int


class Contents(NamedTuple):
    objects: list[StoredObject]
    groups: list[Group]
    keys: list[Key]
    replaces: list[int]  # packs that no longer count, whether or not they have been deleted
    tip: list[int]  # the pool that was last added to, and the number of its next block


class Packs:
    """The packs in a folder. The methods down to `read_range` are all that knows where they are."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, number: int) -> str:
        return os.path.join(self.folder, f"{number:08}{SUFFIX}")

    def numbers(self) -> list[int]:
        return sorted(int(found[1]) for found in map(NAME.fullmatch, os.listdir(self.folder)) if found)

    def size(self, number: int) -> int:
        return os.path.getsize(self.path(number))

    def creating(self, number: int) -> AbstractContextManager[BinaryIO]:
        return durable_file(self.path(number))

    def delete(self, numbers: list[int]) -> None:
        sync_folder(self.folder)  # the pack that replaces them must be on the disk first
        for number in numbers:
            os.unlink(self.path(number))
        sync_folder(self.folder)

    def read_range(self, number: int, offset: int, size: int) -> bytes:
        try:
            return read_part(self.path(number), offset, size)
        except FileNotFoundError:
            raise DamageError(f"{self.path(number)} is missing") from None

    def name_of(self, place: Place) -> str:
        return f"{self.path(place.pack)}: the record at offset {place.offset}"

    def read(self, place: Place) -> bytes:
        data = self.read_range(place.pack, place.offset, place.size)
        if checksum_of(data) != place.checksum:
            raise DamageError(f"{self.name_of(place)} fails its checksum")
        return data

    def has_magic(self, number: int) -> bool:
        return self.read_range(number, 0, len(MAGIC)) == MAGIC

    def contents(self, number: int) -> Contents:
        end = self.size(number) - FOOTER.size
        size, checksum = FOOTER.unpack(self.read_range(number, max(end, 0), FOOTER.size).ljust(FOOTER.size))
        data = self.read_range(number, end - size, size) if size <= end else b""
        if checksum_of(data) != checksum:
            raise DamageError(f"{self.path(number)}: its list of contents fails its checksum")
        with parsing(f"{self.path(number)}: its list of contents"):
            text = decompress(data, zstandard.ZstdDecompressor(), LARGEST_EXPANSION * max(size, SHORT_LIST))
            return decode_contents(json.loads(text), number)


def decode_contents(listed: dict[str, Any], number: int) -> Contents:
    objects = []
    for id, pool, kind, size, first_new, end, base, chain, name, place in listed["objects"]:
        check_integers((pool, size, first_new, end, chain, name, *place))
        id, base, place = bytes.fromhex(id), bytes.fromhex(base), Place(number, *place)
        objects.append(StoredObject(id, pool, checked_text(kind), size, first_new, end, base, chain, name, place))
    groups = []
    for *row, place in listed["groups"]:
        check_integers((*row, *place))
        groups.append(group := Group._make([*row, Place(number, *place)]))
        if not FIRST_BLOCK <= group.first <= min(group.end, LAST_GROUP_START) or group.memory > MAX_U32:
            raise ValueError("a group does not fit a pool")
    check_integers([each.end for each in objects] + [each.end for each in groups], most=MOST_BLOCKS)
    keys = [
        Key(checked_text(key), bytes.fromhex(id), checked_time(time), checked_text("".join(envelope)), number)
        for key, id, time, *envelope in listed["keys"]
    ]
    replaces, tip = list(listed["replaces"]), list(listed["tip"])
    check_integers(replaces + tip)
    if len(tip) not in (0, 2):
        raise ValueError("the tip is not a pool and a block")
    return Contents(objects, groups, keys, replaces, tip)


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
        data = zstandard.compress(json.dumps(listed, default=bytes.hex, separators=(",", ":")).encode(), CONTENTS_LEVEL)
        self.file.write(data + FOOTER.pack(len(data), checksum_of(data)))
