"""Resources: icons, dialogs, version information, manifests and the like.

A resource has a type, a name and a language. A type or name is a number or a UTF-16 string.

A `.res` file is a list of them, each a header and then its data, both padded to four bytes. The first is empty.

In an object or an image they form a tree, three levels deep. A directory lists its named entries, sorted, and then its
numbered ones. An entry holds the offset of a subdirectory, or at the last level of a record with the data's RVA and
size.
"""

from __future__ import annotations

import struct

from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.numbers import MAX_U16, aligned

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

Key = int | str
Path = tuple[Key, Key, int]  # type, name, language

RT_MANIFEST = 24
LANGUAGE_NEUTRAL = 0
LANGUAGE_US_ENGLISH = 0x409

RES_SIZES = struct.Struct("<II")  # of the data and of the header
RES_TAIL = struct.Struct("<6xH8x")  # the language, among fields that an image has no use for
RES_NUMBER_FOLLOWS = b"\xff\xff"
DIRECTORY = struct.Struct("<12xHH")  # the counts of named and numbered entries
ENTRY = struct.Struct("<II")
NAME_LENGTH = struct.Struct("<H")  # in 16-bit units, which follow
DATA_ENTRY = struct.Struct("<II8x")
IS_OFFSET = 0x8000_0000  # of a string, in an entry's first field; of a subdirectory, in its second
LEVELS = 3
CONVERTED_ALIGNMENT = 16  # of the first resource, since cvtres starts a section there
DATA_ALIGNMENT = 8


def unpack(layout: struct.Struct, data: bytes, at: int) -> tuple[int, ...]:
    if at + layout.size > len(data):
        raise FormatError("the resources are cut short", offset=min(at, len(data)))
    return layout.unpack_from(data, at)


def decode(data: bytes) -> str:
    return data[: len(data) & ~1].decode("utf-16-le", "surrogatepass")


def encode(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def read_res_file(data: bytes) -> list[tuple[Path, bytes]]:
    resources = []
    at = 0
    while at < len(data):
        size, header_size = unpack(RES_SIZES, data, at)
        kind, position = read_res_key(data, at + RES_SIZES.size)
        name, position = read_res_key(data, position)
        (language,) = unpack(RES_TAIL, data, aligned(position, 4))
        start = at + header_size
        if start < position or start + size > len(data):
            raise FormatError("a resource extends past the end of the file", offset=at)
        if kind != 0:
            resources.append(((kind, name, language), data[start : start + size]))
        at = aligned(start + size, 4)
    return resources


def read_res_key(data: bytes, at: int) -> tuple[Key, int]:
    if data[at : at + 2] == RES_NUMBER_FOLLOWS:
        return int.from_bytes(data[at + 2 : at + 4], "little"), at + 4
    end = next((end for end in range(at, len(data), 2) if data[end : end + 2] == b"\0\0"), len(data))
    if end - at > 2 * MAX_U16:
        raise FormatError(f"a resource's name is longer than {MAX_U16:,} characters", offset=at)
    return decode(data[at:end]), end + 2


def read_tree(tree: bytes, data_at: Callable[[int, int, int], bytes]) -> list[tuple[Path, bytes]]:
    """`data_at` is given the offset of a data record, and the RVA and size in it."""
    reader = TreeReader(tree)
    level: list[tuple[tuple[Key, ...], int]] = [((), 0)]
    for _ in range(LEVELS):
        level = [((*keys, key), child) for keys, offset in level for key, child in reader.directory(offset)]
    resources = []
    for (kind, name, language), offset in level:
        if isinstance(language, str):
            raise FormatError("a resource's language is not a number")
        resources.append(((kind, name, language), data_at(offset, *unpack(DATA_ENTRY, tree, offset))))
    return resources


class TreeReader:
    """It reads no more than the tree holds, since parts that overlap could describe far more."""

    def __init__(self, tree: bytes) -> None:
        self.tree = tree
        self.unread = len(tree)
        self.names: dict[int, str] = {}

    def take(self, at: int, size: int) -> bytes:
        if at + size > len(self.tree):
            raise FormatError("the resources are cut short")
        if size > self.unread:
            raise FormatError("the resource directories overlap")
        self.unread -= size
        return self.tree[at : at + size]

    def directory(self, at: int) -> list[tuple[Key, int]]:
        entries = self.take(at + DIRECTORY.size, sum(unpack(DIRECTORY, self.tree, at)) * ENTRY.size)
        return [
            (self.name(key & ~IS_OFFSET) if key & IS_OFFSET else key, child & ~IS_OFFSET)
            for key, child in ENTRY.iter_unpack(entries)
        ]

    def name(self, at: int) -> str:
        if at not in self.names:
            (length,) = unpack(NAME_LENGTH, self.tree, at)
            self.names[at] = decode(self.take(at + NAME_LENGTH.size, 2 * length))
        return self.names[at]


def sort_key(key: Key) -> tuple[bool, bytes, int]:
    return (False, key.encode("utf-16-be", "surrogatepass"), 0) if isinstance(key, str) else (True, b"", key)


def write_tree(resources: dict[Path, bytes], first_alignment: int) -> tuple[bytes, list[int]]:
    """Return the section as if it lay at address 0, and the offsets of the fields that need its address added."""
    paths = sorted(resources, key=lambda path: [sort_key(key) for key in path])
    children: dict[tuple[Key, ...], dict[Key, None]] = {(): {}}
    for depth in range(LEVELS):
        for path in paths:
            children.setdefault(path[:depth], {})[path[depth]] = None
    offsets: dict[tuple[Key, ...], int] = {}
    end = 0
    for node, keys in children.items():
        offsets[node], end = end | IS_OFFSET, end + DIRECTORY.size + ENTRY.size * len(keys)
    for path in paths:
        offsets[path], end = end, end + DATA_ENTRY.size

    tree, strings = bytearray(), bytearray()
    for node, keys in children.items():
        named = sum(isinstance(key, str) for key in keys)
        if max(named, len(keys) - named) > MAX_U16:
            raise FerruleError(f"too many resources: an image has at most {MAX_U16:,} types, or names of one type")
        tree += DIRECTORY.pack(named, len(keys) - named)
        for key in keys:
            tree += ENTRY.pack(key if isinstance(key, int) else (end + len(strings)) | IS_OFFSET, offsets[(*node, key)])
            if isinstance(key, str):
                strings += NAME_LENGTH.pack(len(encode(key)) // 2) + encode(key)
    data = strings + bytes(-(end + len(strings)) % first_alignment)
    for path in paths:
        tree += DATA_ENTRY.pack(end + len(data), len(resources[path]))
        data += resources[path] + bytes(-len(resources[path]) % DATA_ALIGNMENT)
    return bytes(tree + data), [offsets[path] for path in paths]
