"""Taking a snapshot of a folder."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import version_of
from ferrule.core.threads import with_scratch
from ferrule.store.adding import Batch
from ferrule.store.bundles import LEVEL, LONG_STREAM
from ferrule.store.listing import Listing
from ferrule.store.manifests import FILE, Entry, as_bytes, line_of
from ferrule.store.sheaves import Run, bind, runs_of
from ferrule.store.small_files import SmallFiles
from ferrule.store.snapshots import Progress, Snapshot, file_name_of, no_progress, refuse_existing, write_snapshot
from ferrule.store.store import Store

BATCH_SIZE = 256 << 20  # bytes of files; between batches, other processes get their turn to write
MANIFEST_NAME = b"\0manifest"  # no file has this name, so each manifest is coded against the one before
HASHES_LEVEL = 1  # a long manifest is mostly hashes, in which a harder search finds only matches that do not pay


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
    listing = Listing(root, store.home, store.workers)
    files = [entry for entry in listing.entries if entry.kind == FILE]
    total = size_of(files)
    lines = {entry.path: b"" if entry.kind == FILE else line_of(entry) for entry in listing.entries}
    sizes = []

    def add(small_files: SmallFiles, batch: Batch, run: Run) -> None:
        added, others = bind(small_files, root, batch, run) if len(run) > 1 else ([], run)
        added += [add_file(root, batch, entry) for entry in others]
        for entry in added:
            lines[entry.path] = line_of(entry)
        sizes.append(size_of(added))
        progress(size_of(run), total)

    with store.using():
        adder = with_scratch(SmallFiles, add)
        manifest, stored = add_in_batches(store, runs_of(files), adder, lambda: b"".join(lines.values()))
        snapshot = Snapshot(name, time.time(), manifest.hex(), len(files), sum(sizes))
        write_snapshot(store, snapshot, replace=replace)
    return Added(snapshot, stored, listing.skipped)


def add_file(root: bytes, batch: Batch, entry: Entry) -> Entry:
    path = os.path.join(root, as_bytes(entry.path))
    with open(path, "rb", opener=open_as_listed) as file:
        before = os.fstat(file.fileno())
        if not stat.S_ISREG(before.st_mode):
            raise FerruleError(f"{os.fsdecode(path)} stopped being a file while its folder was being read")
        id, size = batch.add_file(file, before.st_size, as_bytes(entry.path))
        if version_of(before) != version_of(os.fstat(file.fileno())):
            raise FerruleError(f"{os.fsdecode(path)} changed while it was being read")
    return entry._replace(content=id.hex(), size=size, modified=before.st_mtime_ns)


def open_as_listed(path: str | bytes, flags: int) -> int:
    """A link or a pipe may have taken a file's place since the folder was listed."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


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
                text = make_manifest()
                manifest = batch.add_plain(text, MANIFEST_NAME, HASHES_LEVEL if len(text) > LONG_STREAM else LEVEL)
        if batch.pack.contents.objects:
            stored += store.packs.size(batch.pack.number)
    return manifest, stored


def size_of(run: Run) -> int:
    return sum([entry.size for entry in run])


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
