"""The head: the one object of a bucket that changes. It says what the store is, and who may write.

    head                    a line of JSON and its checksum
    data/EPOCH-RANDOM.pack  a pack
    data/EPOCH-RANDOM.log   a log of the journal

An object under data/ counts only while the head lists it. Its name is never used twice.
"""

import json
import re
from typing import NamedTuple

from ferrule.core.errors import FerruleError
from ferrule.store.damage import check_integers, checked_text, checked_time, parsing, with_checksum, without_checksum
from ferrule.store.remote.bucket import AbsentError, Bucket
from ferrule.store.store import FORMAT_VERSION

HEAD = "head"
DATA = "data/"
DATA_NAME = re.compile(r"(\d{8,})-[0-9a-f]{32}\.(?:pack|log|probe)")


class StoredPack(NamedTuple):
    name: str
    size: int


class Head(NamedTuple):
    version: int
    epoch: int  # grows by one with each writer
    session: str  # random, for that writer
    holder: str  # the id of its folder
    host: str
    expires: float
    serial: str  # random, so that no two heads have one ETag
    packs: dict[int, StoredPack]
    snapshots: dict[str, str]  # the files of a store's snapshots/
    logs: list[str]

    def names(self) -> set[str]:
        return {*self.logs, *(pack.name for pack in self.packs.values())}

    def encode(self) -> bytes:
        return with_checksum(json.dumps(self._asdict(), separators=(",", ":")).encode())


EMPTY = Head(FORMAT_VERSION, 0, "", "", "", 0, "", {}, {}, [])


def decode_head(data: bytes, path: str) -> Head:
    with parsing(path):
        fields = json.loads(without_checksum(data, path))
        if fields["version"] != FORMAT_VERSION:
            raise FerruleError(f"{path} has version {fields['version']}, but this ferrule reads {FORMAT_VERSION}")
        head = Head(**fields)
        head = head._replace(
            expires=checked_time(head.expires),
            packs={int(number): StoredPack(*pack) for number, pack in head.packs.items()},
            snapshots={checked_text(name): checked_text(text) for name, text in head.snapshots.items()},
        )
        check_integers([head.epoch, *head.packs, *(pack.size for pack in head.packs.values())])
        if not all(map(DATA_NAME.fullmatch, head.names())):  # they become the names of local files
            raise ValueError("it lists a name that no writer gives")
    return head


def read_head(bucket: Bucket) -> tuple[Head, str | None]:
    """Return the head and its ETag, which is None if nothing has been written yet."""
    try:
        data, tag = bucket.get(HEAD)
    except AbsentError:
        return EMPTY, None
    return decode_head(data, f"{bucket.url}/{HEAD}"), tag
