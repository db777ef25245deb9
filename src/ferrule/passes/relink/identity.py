"""Telling whether an object has the bytes that it had, if possible without reading them.

A file's version is its device, inode, size, modification time and change time. No program can set the last, so a file
that is rewritten gets another version, with one exception: a write within the same tick of the clock as the one before.
So the version of a file that was still fresh when the state was saved is never trusted. Such an object is known by the
hash of its bytes. So is a member of an archive, which is usually rebuilt with most of its members as they were.
"""

from __future__ import annotations

import os
import time

import xxhash

from ferrule.core.inputs import InputFiles, Source

SECOND = 1_000_000_000
FINE_TICK = SECOND // 20  # above the tick of any file system that keeps fractions of a second
COARSE_TICK = 3 * SECOND  # FAT counts in twos

Version = tuple[int, int, int, int, int]
Identity = tuple[str, int, int, bytes]  # path, offset, size, and perhaps the hash


class Identities:
    def __init__(self) -> None:
        self.started = time.time_ns()
        self.versions: dict[str, Version] = {}  # only those that can be trusted
        self.by_place: dict[tuple[str, int, int], int] = {}
        self.by_hash: dict[bytes, int] = {}
        self.hashed_sizes: set[int] = set()
        self.total_size = 0

    def describe(self, source: Source, files: InputFiles) -> Identity:
        path, status, offset = files.origin_of(source)
        is_settled = status is not None and self.is_settled(status)
        if status is not None and is_settled:
            is_settled = self.versions.setdefault(path, version_of(status)) == version_of(status)
        if is_settled and not source.member:
            return path, offset, len(source.data), b""
        return path if is_settled else "", offset, len(source.data), xxhash.xxh3_128_digest(source.data)

    def is_settled(self, status: os.stat_result) -> bool:
        changed = status.st_ctime_ns
        return self.started - changed > (FINE_TICK if changed % SECOND else COARSE_TICK)

    def learn(self, versions: dict[str, Version], objects: list[Identity]) -> None:
        self.versions = versions
        for number, (path, offset, size, digest) in enumerate(objects):
            self.by_place[path, offset, size] = number
            self.total_size += size
            if digest:
                self.by_hash[digest] = number
                self.hashed_sizes.add(size)

    def find(self, source: Source, files: InputFiles) -> int | None:
        """Return the number of a learnt object with these bytes."""
        path, status, offset = files.origin_of(source)
        size = len(source.data)
        if (
            status is not None
            and self.versions.get(path) == version_of(status)
            and (path, offset, size) in self.by_place
        ):
            return self.by_place[path, offset, size]
        return self.by_hash.get(xxhash.xxh3_128_digest(source.data)) if size in self.hashed_sizes else None


def version_of(status: os.stat_result) -> Version:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
