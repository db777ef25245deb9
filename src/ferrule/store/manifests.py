"""A manifest is an object with a line of JSON for each thing in a folder, parents first: the fields of an `Entry`."""

import json
from collections import defaultdict
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple

from ferrule.store.damage import check_integers

FILE = "file"
FOLDER = "folder"
LINK = "link"
ROOT = "."
ID_DIGITS = 64
ALL_MODE_BITS = 0o7777
LATEST_MODIFIED = 1 << 92  # nanoseconds, whose seconds fit 64 bits
BYTES_AT_ONCE = 128 << 10


class Entry(NamedTuple):
    path: str  # names and link targets are bytes, read as UTF-8 with the rest escaped
    kind: str
    mode: int
    modified: int  # nanoseconds
    size: int
    content: str  # a file's id in hexadecimal, or a link's target
    sheaf: str = ""  # the id of the object that has a small file's bytes at `offset`, if it is not an object itself
    offset: int = 0

    def fits(self, holder_size: int) -> bool:
        """Tell whether an object of this size can be the one that holds this file."""
        return self.offset + self.size <= holder_size if self.sheaf else self.size == holder_size


def as_text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def as_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def line_of(entry: Entry) -> bytes:
    """`json.dumps` takes several times as long over such a short line."""
    path, kind, mode, modified, size, content, sheaf, offset = entry
    last_fields = f'"{content}","{sheaf}",{offset}' if sheaf else quoted(content)
    return f'[{quoted(path)},"{kind}",{mode},{modified},{size},{last_fields}]\n'.encode()


def decode_manifest(text: bytes) -> list[Entry]:
    entries = []
    at = 0
    while at < len(text):
        end = text.find(b"\n", at + BYTES_AT_ONCE) + 1 or len(text)
        rows = json.loads(b"[%s]" % text[at:end].rstrip().replace(b"\n", b","))
        entries += checked([Entry(*row) for row in rows])
        at = end
    return entries


def checked(entries: list[Entry]) -> list[Entry]:
    """A column at a time, which is several times as fast as an entry at a time."""
    paths, kinds, modes, times, sizes, contents, sheaves, offsets = zip(*entries, strict=True)
    check_integers(modes, most=ALL_MODE_BITS)
    check_integers(times, -LATEST_MODIFIED, LATEST_MODIFIED)
    check_integers(sizes + offsets)
    if b"\0" in as_bytes("".join(paths + contents + sheaves)) or not {FILE, FOLDER, LINK}.issuperset(kinds):
        raise ValueError("it lists something that no folder can hold")
    ids = {entry.sheaf or entry.content for entry in entries if entry.kind == FILE}
    digits = "".join(ids)
    if {*map(len, ids)} - {ID_DIGITS} or bytes.fromhex(digits).hex() != digits:
        raise ValueError("an id is not a hash")
    return entries


def by_holder(entries: list[Entry]) -> dict[bytes, list[Entry]]:
    """Return the files, by the object that each needs."""
    files = defaultdict(list)
    for entry in entries:
        if entry.kind == FILE:
            files[entry.sheaf or entry.content].append(entry)
    return {bytes.fromhex(id): held for id, held in files.items()}
