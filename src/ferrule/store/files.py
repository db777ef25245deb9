"""Durable files, and locks that end with their process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ferrule.core.errors import FerruleError

TEMPORARY_PREFIX = ".ferrule-"
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, FerruleError) else repr(error)


@contextmanager
def naming_files(folder: str) -> Iterator[None]:
    """Turn the system's errors into ferrule's. One that names no file is about the store's folder."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        error.filename = error.filename or folder
        raise FerruleError(describe(error)) from error


def read_part(path: str, offset: int, size: int) -> bytes:
    """Return as much of a range as the file has. One call gives less than 2 GiB."""
    file = os.open(path, os.O_RDONLY)
    try:
        end, portions = min(offset + size, os.fstat(file).st_size), []
        while offset < end and (portion := os.pread(file, end - offset, offset)):
            portions.append(portion)
            offset += len(portion)
        return b"".join(portions)
    finally:
        os.close(file)


def temporary_name() -> str:
    return f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}.tmp"


@contextmanager
def opened(path: str | bytes, flags: int, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(path: str) -> None:
    with opened(path, OPEN_FOLDER) as folder:
        os.fsync(folder)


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
    with opened(path, (os.O_RDONLY if shared else os.O_RDWR) | os.O_CREAT) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
