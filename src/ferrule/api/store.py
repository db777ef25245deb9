"""Keeping many builds in little space."""

import copy
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ferrule.api import StrPath, thread_count
from ferrule.core.errors import FerruleError
from ferrule.store import store as engine
from ferrule.store.capture import Added, add_snapshot
from ferrule.store.collect import Collected, collect
from ferrule.store.extras import needing
from ferrule.store.files import naming_files
from ferrule.store.manifests import Entry
from ferrule.store.restore import restore_snapshot
from ferrule.store.snapshots import Progress, Snapshot, differences, no_progress, read_snapshots, remove_snapshots
from ferrule.store.statistics import Statistics, statistics
from ferrule.store.transfer import Copied, copy_snapshot
from ferrule.store.verify import Verdict, verify

__all__ = ["Added", "Collected", "Copied", "Entry", "Progress", "Snapshot", "Statistics", "Store", "Verdict"]


class Store:
    """A store's folder. Threads may share one of these, and processes the folder.

    A `progress` function is called, on any thread, with the bytes just done and the bytes in all.
    """

    def __init__(self, folder: StrPath, *, create: bool = False, threads: int | None = None) -> None:
        self.folder: str = os.fspath(folder)
        with naming_files(self.folder):
            self._engine = engine.Store(self.folder, create=create, threads=thread_count(threads))

    def add(self, name: str, folder: StrPath, *, replace: bool = False, progress: Progress = no_progress) -> Added:
        """Take a snapshot of a folder."""
        with naming_files(self.folder):
            return add_snapshot(self._engine, name, os.fspath(folder), replace=replace, progress=progress)

    def restore(
        self, name: str, folder: StrPath, paths: Iterable[StrPath] = (), *, progress: Progress = no_progress
    ) -> list[Entry]:
        """Write a snapshot, or only these of its paths, into a folder. Return the files."""
        with naming_files(self.folder):
            chosen = [os.fspath(path) for path in paths]
            return restore_snapshot(self._engine, name, os.fspath(folder), chosen, progress)

    def snapshots(self, warnings: list[str] | None = None) -> list[Snapshot]:
        """Return the snapshots, the oldest first. A damaged one is an error, unless it can go into `warnings`."""
        with naming_files(self.folder):
            sound, damaged = read_snapshots(self._engine)
        if warnings is not None:
            warnings += map(str, damaged.values())
        elif damaged:
            raise FerruleError(*map(str, damaged.values()))
        return sound

    def diff(self, old: str, new: str) -> dict[str, list[str]]:
        """Return the paths that differ between two snapshots, by how they differ."""
        with naming_files(self.folder):
            return differences(self._engine, old, new)

    def remove(self, *names: str) -> None:
        """Forget snapshots. Their bytes stay until the next `collect`."""
        with naming_files(self.folder), self._engine.using():
            remove_snapshots(self._engine, list(names))

    def collect(
        self, *, max_size: int | None = None, max_age: float | None = None, progress: Progress = no_progress
    ) -> Collected:
        """Free what nothing needs, after removing what is older than so many seconds or beyond so many bytes."""
        with naming_files(self.folder):
            return collect(self._engine, max_size=max_size, max_age=max_age, progress=progress)

    def verify(self, *, progress: Progress = no_progress) -> Verdict:
        """Check every byte. Damage is not an exception here: it is in the verdict's `problems`."""
        with naming_files(self.folder):
            return verify(self._engine, progress)

    def statistics(self, *, by_stream: bool = False) -> Statistics:
        with naming_files(self.folder):
            return statistics(self._engine, by_stream=by_stream)

    @contextmanager
    def remote(self, url: str, *, write: bool = False, endpoint: str | None = None) -> Iterator["Store"]:
        """Open the store at `s3://bucket/prefix`, with its index in this one's folder. A writer holds the lease."""
        with needing("s3"):
            from ferrule.store.remote.store import open_remote
        other = copy.copy(self)
        with ExitStack() as held:
            with naming_files(self.folder):
                other._engine = held.enter_context(open_remote(self._engine, url, endpoint, write=write))
            yield other

    def copy_to(self, target: "Store", name: str, *, replace: bool = False, progress: Progress = no_progress) -> Copied:
        """Give another store a snapshot, and those of its files that it lacks. This is `push` and `pull`."""
        with naming_files(self.folder):
            return copy_snapshot(self._engine, target._engine, name, replace=replace, progress=progress)

    def put(self, key: str, data: bytes) -> None:
        """Keep one object under a key."""
        with naming_files(self.folder):
            self._engine.put(key, data)

    def get(self, key: str) -> bytes | None:
        with naming_files(self.folder):
            return self._engine.get(key)
