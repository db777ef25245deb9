"""The journal makes a write durable long before it has been split and packed.

It is a series of logs, and a log is a series of changes. Numbers are little-endian.

    checksum             of the rest of the change, 8 bytes
    time                 a double
    sizes                of the key, 4 bytes, and of the value, 8 bytes; -1 if the key is removed
    key, value
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

from ferrule.core.host import write_at
from ferrule.store.damage import checksum_of
from ferrule.store.files import sync_folder

CHECKSUM = struct.Struct("<Q")
HEADER = struct.Struct("<dIq")
NO_VALUE = -1
SUFFIX = ".log"


class Change(NamedTuple):
    key: str
    value: bytes | None  # None removes the key
    time: float

    @property
    def size(self) -> int:
        return CHECKSUM.size + HEADER.size + len(self.key) + len(self.value or b"")


def encode(changes: list[Change]) -> bytes:
    parts = []
    for key, value, time in changes:
        name = key.encode()
        record = b"".join([HEADER.pack(time, len(name), NO_VALUE if value is None else len(value)), name, value or b""])
        parts += [CHECKSUM.pack(checksum_of(record)), record]
    return b"".join(parts)


def decode(log: bytes) -> Iterator[Change]:
    """A change that fails its checksum is passed over. It is most often the last, cut short and never answered."""
    at = 0
    while at + CHECKSUM.size + HEADER.size <= len(log):
        (checksum,), start = CHECKSUM.unpack_from(log, at), at + CHECKSUM.size
        time, key_size, value_size = HEADER.unpack_from(log, start)
        value_start = start + HEADER.size + key_size
        at = value_start + max(value_size, 0)
        if at <= len(log) and checksum_of(log[start:at]) == checksum:
            key = log[start + HEADER.size : value_start].decode(errors="replace")
            yield Change(key, None if value_size == NO_VALUE else log[value_start:at], time)


class Journal(Protocol):
    def seal(self) -> list[str]:
        """Return the names of all logs, the oldest first. Nothing more goes into those."""

    def read(self, name: str) -> bytes: ...

    def append(self, changes: bytes) -> None:
        """They are durable when this returns."""

    def release(self, names: list[str]) -> None:
        """Delete sealed logs."""


class FolderJournal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.file: int | None = None
        self.size = 0
        os.makedirs(folder, exist_ok=True)
        sync_folder(os.path.dirname(folder))
        self.last = max((int(name.removesuffix(SUFFIX)) for name in self.seal()), default=0)

    def seal(self) -> list[str]:
        self.close()
        names = os.listdir(self.folder)
        return sorted(name for name in names if name.endswith(SUFFIX) and name.removesuffix(SUFFIX).isdecimal())

    def close(self) -> None:
        file, self.file = self.file, None
        if file is not None:
            os.close(file)

    def read(self, name: str) -> bytes:
        with open(os.path.join(self.folder, name), "rb") as file:
            return file.read()

    def append(self, changes: bytes) -> None:
        try:
            if self.file is None:
                self.last, self.size = self.last + 1, 0
                self.file = os.open(self.newest(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                sync_folder(self.folder)
            write_at(self.file, self.size, memoryview(changes))
            os.fsync(self.file)
            self.size += len(changes)
        except OSError as error:
            self.abandon()
            error.filename = self.newest()
            raise

    def newest(self) -> str:
        return os.path.join(self.folder, f"{self.last:016}{SUFFIX}")

    def abandon(self) -> None:
        """Nothing may follow a change that was written in part, and a full disk needs its room back."""
        if self.file is not None:
            self.close()
            with suppress(OSError):
                os.truncate(self.newest(), self.size) if self.size else os.unlink(self.newest())

    def release(self, names: list[str]) -> None:
        """The oldest goes first, or a crash could leave an old value to be replayed without the newer one."""
        for name in names:
            os.unlink(os.path.join(self.folder, name))
            sync_folder(self.folder)
