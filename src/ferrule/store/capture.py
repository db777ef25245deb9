"""Taking a snapshot of a folder."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ferrule.core.errors import FerruleError
from ferrule.store.adding import Batch
from ferrule.store.sheaves import Binder, Run, runs_of
from ferrule.store.snapshots import (
    FILE,
    FOLDER,
    LINK,
    ROOT,
    Entry,
    Progress,
    Snapshot,
    as_bytes,
    as_text,
    encode_manifest,
    file_name_of,
    no_progress,
    refuse_existing,
    write_snapshot,
)
from ferrule.store.store import Store

BATCH_SIZE = 256 << 20  # bytes of files; between batches, other processes get their turn to write
MANIFEST_NAME = b"\0manifest"  # no file has this name, so each manifest is coded against the one before


class Added(NamedTuple):
    snapshot: Snapshot
    stored: int  # the bytes of the new packs
    skipped: list[str]  # sockets, pipes and devices


def add_snapshot(
    store: Store, name: str, folder: str, *, replace: bool = False, progress: Progress = no_progress
) -> Added:
    file_name_of(name)
    if not replace:
        refuse_existing(store, name)
    root = os.fsencode(folder)
    entries, skipped = scan(root, os.stat(store.home))
    files = [entry for entry in entries.values() if entry.kind == FILE]
    total = sum(entry.size for entry in files)

    binder = Binder(root)

    def add(batch: Batch, run: Run) -> None:
        bound, others = binder.add(batch, run) if len(run) > 1 else ([], run)
        entries.update((entry.path, entry) for entry in bound)
        for entry in others:
            add_file(batch, entry)
        progress(size_of(run), total)

    def add_file(batch: Batch, entry: Entry) -> None:
        path = os.path.join(root, as_bytes(entry.path))
        with open(path, "rb") as file:
            before = os.fstat(file.fileno())
            id, size = batch.add_file(file, before.st_size, as_bytes(entry.path))
            after = os.fstat(file.fileno())
        if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
            raise FerruleError(f"{os.fsdecode(path)} changed while it was being read")
        entries[entry.path] = entry._replace(content=id.hex(), size=size, modified=after.st_mtime_ns)

    with store.using():
        manifest, stored = add_in_batches(store, runs_of(files), add, lambda: encode_manifest(entries.values()))
        snapshot = Snapshot(name, time.time(), manifest.hex(), len(files), sum(e.size for e in entries.values()))
        write_snapshot(store, snapshot, replace=replace)
    return Added(snapshot, stored, skipped)


def add_in_batches(
    store: Store, runs: Iterable[Run], add: Callable[[Batch, Run], None], make_manifest: Callable[[], bytes]
) -> tuple[bytes, int]:
    """Add the files and then their manifest. Return its id, and the bytes of the new packs."""
    stored = 0
    portions = list(batches(runs))
    for portion in portions:
        with store.batch() as batch:
            store.workers.for_each(portion, partial(add, batch))
            if portion is portions[-1]:
                manifest = batch.add_whole(make_manifest(), MANIFEST_NAME)
        if batch.pack.contents.objects:
            stored += store.packs.size(batch.pack.number)
    return manifest, stored


def size_of(run: Run) -> int:
    return sum(entry.size for entry in run)


def batches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    """There is always one at least."""
    batch: list[Run] = []
    size = 0
    for run in runs:
        if size >= BATCH_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(run)
        size += size_of(run)
    yield batch


def scan(root: bytes, store_folder: os.stat_result) -> tuple[dict[str, Entry], list[str]]:
    """List a folder without following its links, and without the store if that lies inside. Parents come first."""
    status = os.stat(root)
    if not stat.S_ISDIR(status.st_mode) or os.path.samestat(status, store_folder):
        raise FerruleError(f"{os.fsdecode(root)} is not a folder, or is the store itself")
    entries = {ROOT: Entry(ROOT, FOLDER, stat.S_IMODE(status.st_mode), status.st_mtime_ns, 0, "")}
    skipped = []
    folders = [b""]
    while folders:
        folder = folders.pop()
        above = os.path.join(root, folder)
        for name in sorted(os.listdir(above)):
            path, status = as_text(folder + name), os.lstat(above + name)
            mode, modified = stat.S_IMODE(status.st_mode), status.st_mtime_ns
            if stat.S_ISREG(status.st_mode):
                entries[path] = Entry(path, FILE, mode, modified, status.st_size, "")
            elif stat.S_ISLNK(status.st_mode):
                entries[path] = Entry(path, LINK, mode, modified, 0, as_text(os.readlink(above + name)))
            elif not stat.S_ISDIR(status.st_mode):
                skipped.append(path)
            elif not os.path.samestat(status, store_folder):
                entries[path] = Entry(path, FOLDER, mode, modified, 0, "")
                folders.append(folder + name + b"/")
    return entries, skipped
