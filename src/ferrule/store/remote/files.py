"""A store's packs, snapshots and journal, kept in a bucket."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

from ferrule.core.errors import FerruleError
from ferrule.store.damage import DamageError
from ferrule.store.files import SnapshotFiles, read_part, temporary_name
from ferrule.store.packs import SUFFIX, Contents, Packs, Place
from ferrule.store.remote.bucket import AbsentError, Bucket
from ferrule.store.remote.head import DATA, EMPTY, HEAD, Head, StoredPack
from ferrule.store.remote.lease import Lease

PIECE_SIZE = 256 << 10
Result = TypeVar("Result")


class View:
    """The head as this process knows it."""

    def __init__(self, bucket: Bucket, lease: Lease | None) -> None:
        self.bucket = bucket
        self.held = lease
        self.seen = EMPTY

    @property
    def head(self) -> Head:
        return self.held.head if self.held else self.seen

    @property
    def lease(self) -> Lease:
        if self.held is None:
            raise FerruleError(f"{self.bucket.url} was opened for reading")
        return self.held


class BucketPacks(Packs):
    """The folder holds copies: all of a pack that was written here, and of the others the pieces that were read."""

    def __init__(self, folder: str, view: View) -> None:
        super().__init__(folder)
        self.view = view

    def stored(self, number: int) -> StoredPack:
        if (pack := self.view.head.packs.get(number)) is None:
            raise DamageError(f"pack {number} of {self.view.bucket.url} is missing")
        return pack

    def path(self, number: int) -> str:
        return f"{self.view.bucket.url}/{DATA}{self.stored(number).name}"

    def numbers(self) -> list[int]:
        return sorted(self.view.head.packs)

    def size(self, number: int) -> int:
        return self.stored(number).size

    @contextmanager
    def creating(self, number: int) -> Iterator[BinaryIO]:
        name = self.view.lease.new_name(SUFFIX)
        copy = os.path.join(self.folder, name)
        try:
            with open(copy, "xb") as file:
                yield file
            with open(copy, "rb") as written:
                self.view.bucket.upload(DATA + name, written)
            added = {number: StoredPack(name, os.path.getsize(copy))}
            self.view.lease.commit(lambda head: head._replace(packs=head.packs | added))
        except BaseException:
            with suppress(OSError):
                os.unlink(copy)
            raise

    def delete(self, numbers: list[int]) -> None:
        if names := {self.stored(number).name for number in numbers}:
            kept = {number: pack for number, pack in self.view.head.packs.items() if pack.name not in names}
            self.view.lease.commit(lambda head: head._replace(packs=kept))
            self.view.lease.delete(names)
            self.drop_copies(names.__contains__)

    def drop_copies(self, is_chosen: Callable[[str], bool]) -> None:
        for name in os.listdir(self.folder):
            if is_chosen(name.partition("@")[0]):
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(self.folder, name))

    def read_range(self, number: int, offset: int, size: int) -> bytes:
        pack = self.stored(number)
        end = min(offset + size, pack.size)
        with suppress(FileNotFoundError):
            return self.read_copy(pack.name, offset, end)
        starts = range(offset - offset % PIECE_SIZE, end, PIECE_SIZE)
        with suppress(FileNotFoundError):
            return b"".join(self.read_copy(f"{pack.name}@{at}", max(offset - at, 0), end - at) for at in starts)
        return self.fetch(pack, starts)[offset - starts.start : end - starts.start]

    def read_copy(self, name: str, start: int, end: int) -> bytes:
        return read_part(os.path.join(self.folder, name), start, end - start)

    def fetch(self, pack: StoredPack, starts: range) -> bytes:
        try:
            data = self.view.bucket.get_range(DATA + pack.name, starts[0], min(starts[-1] + PIECE_SIZE, pack.size))
        except AbsentError:
            raise DamageError(f"{self.view.bucket.url}/{DATA}{pack.name} is missing") from None
        temporary = os.path.join(self.folder, temporary_name())
        with suppress(OSError):  # a full disk only makes reading slower
            for at in starts:
                with open(temporary, "wb") as file:
                    file.write(data[at - starts[0] : at - starts[0] + PIECE_SIZE])
                os.replace(temporary, os.path.join(self.folder, f"{pack.name}@{at}"))
        return data

    def trusting_the_bucket(self, number: int, read: Callable[[], Result]) -> Result:
        """Copies are not synced, so damage is believed only when the bucket's bytes have it."""
        try:
            return read()
        except DamageError:
            self.drop_copies(self.stored(number).name.__eq__)
            return read()

    def read(self, place: Place) -> bytes:
        return self.trusting_the_bucket(place.pack, lambda: Packs.read(self, place))

    def contents(self, number: int) -> Contents:
        return self.trusting_the_bucket(number, lambda: Packs.contents(self, number))


class BucketSnapshotFiles(SnapshotFiles):
    """They are in the head itself."""

    def __init__(self, view: View) -> None:
        super().__init__(f"{view.bucket.url}/{HEAD}")
        self.view = view

    def names(self) -> list[str]:
        return list(self.view.head.snapshots)

    def has(self, name: str) -> bool:
        return name in self.view.head.snapshots

    def read(self, name: str) -> bytes:
        if (text := self.view.head.snapshots.get(name)) is None:
            raise FileNotFoundError(name)
        return text.encode()

    def write(self, name: str, data: bytes) -> None:
        self.view.lease.commit(lambda head: head._replace(snapshots=head.snapshots | {name: data.decode()}))

    def delete(self, names: set[str]) -> None:
        kept = {name: text for name, text in self.view.head.snapshots.items() if name not in names}
        self.view.lease.commit(lambda head: head._replace(snapshots=kept))


class BucketJournal:
    """Each commit is a log of its own, so a write that was answered outlives the writer's machine."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease

    def seal(self) -> list[str]:
        return self.lease.head.logs

    def read(self, name: str) -> bytes:
        try:
            return self.lease.bucket.get(DATA + name)[0]
        except AbsentError:
            return b""  # its entries are misses, which is better than a cache that cannot start

    def append(self, changes: bytes) -> None:
        name = self.lease.new_name(".log")
        self.lease.bucket.put(DATA + name, changes)
        self.lease.commit(lambda head: head._replace(logs=[*head.logs, name]))

    def release(self, names: list[str]) -> None:
        if released := set(names):
            self.lease.commit(lambda head: head._replace(logs=[name for name in head.logs if name not in released]))
            self.lease.delete(names)
