"""Durable files, and locks that end with their process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import xxhash
import zstandard

from ferrule.core.errors import FerruleError

TEMPORARY_PREFIX = ".ferrule-"


class DamageError(FerruleError):
    """Something in the store is missing, or is not what was written."""


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """A checksum shows only that bytes are as they were written, and something else may have written them."""
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, zstandard.ZstdError) as error:
        raise DamageError(f"{what} is malformed: {error!r}") from error


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, FerruleError) else repr(error)


def checksum_of(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) >> 1  # SQLite's integers are signed


def with_checksum(line: bytes) -> bytes:
    return b"%s\n%016x\n" % (line, checksum_of(line))


def without_checksum(data: bytes, path: str) -> bytes:
    line = data.partition(b"\n")[0]
    if data != with_checksum(line):
        raise DamageError(f"{path} fails its checksum")
    return line


def temporary_name() -> str:
    return f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}.tmp"


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def durable_file(path: str) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all, and is on the disk when the block ends."""
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, temporary_name())
    try:
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary):
            error.filename = path
        raise
    sync_folder(folder)


class SnapshotFiles:
    """The small files that name snapshots. A name that is not there raises FileNotFoundError."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def names(self) -> list[str]:
        return os.listdir(self.folder)

    def has(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def read(self, name: str) -> bytes:
        with open(self.path(name), "rb") as file:
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        with durable_file(self.path(name)) as file:
            file.write(data)

    def delete(self, names: set[str]) -> None:
        for name in names:
            os.unlink(self.path(name))
        sync_folder(self.folder)


@contextmanager
def claimed(path: str, refusal: str) -> Iterator[None]:
    """Hold a lock alone, or fail at once."""
    with open(path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FerruleError(refusal) from None
        yield


@contextmanager
def locked(path: str, *, shared: bool) -> Iterator[None]:
    """Each call opens the file anew, so threads exclude each other as processes do."""
    descriptor = os.open(path, (os.O_RDONLY if shared else os.O_RDWR) | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
