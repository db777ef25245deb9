"""Copying snapshots from one store to another.

Each store numbers its blocks in its own way, so packs cannot be copied. The objects that the other store lacks are
rebuilt and added to it, and it then keeps only the blocks and differences that are new to it.
"""

import tempfile
from typing import NamedTuple

from ferrule.store.adding import SLICE_SIZE, Batch
from ferrule.store.capture import add_in_batches
from ferrule.store.restore import pool_of
from ferrule.store.snapshots import (
    FILE,
    Entry,
    Progress,
    as_bytes,
    file_name_of,
    no_progress,
    read_manifest,
    read_snapshot,
    refuse_existing,
    write_snapshot,
)
from ferrule.store.store import Store


class Copied(NamedTuple):
    name: str
    objects: int  # the files whose contents were missing
    stored: int  # the bytes of the new packs


def copy_snapshot(
    source: Store, target: Store, name: str, *, replace: bool = False, progress: Progress = no_progress
) -> Copied:
    with source.using(), target.using():
        snapshot = read_snapshot(source, name)
        if target.snapshot_files.has(file_name_of(name)) and not replace:
            if read_snapshot(target, name).manifest == snapshot.manifest:
                return Copied(name, 0, 0)
            refuse_existing(target, name)
        files = {entry.content: entry for entry in read_manifest(source, snapshot) if entry.kind == FILE}
        missing = [entry for id, entry in files.items() if target.index.find(bytes.fromhex(id)) is None]
        missing.sort(key=lambda entry: pool_of(source, entry))
        total = sum(entry.size for entry in missing)

        def add(batch: Batch, entry: Entry) -> None:
            copy_file(source, entry, batch, target.folder)
            progress(entry.size, total)

        manifest = source.reader.read_whole(bytes.fromhex(snapshot.manifest))
        _, stored = add_in_batches(target, missing, add, lambda: manifest)
        write_snapshot(target, snapshot, replace=replace)
    return Copied(name, len(missing), stored)


def copy_file(source: Store, entry: Entry, batch: Batch, scratch_folder: str) -> None:
    id, name = bytes.fromhex(entry.content), as_bytes(entry.path)
    if entry.size <= SLICE_SIZE:
        batch.add(source.reader.read_whole(id), name)
        return
    with tempfile.TemporaryFile(dir=scratch_folder) as file:
        with source.reader.tools() as tools:
            file.writelines(source.reader.read(id, tools))
        size = file.tell()
        file.seek(0)
        batch.add_file(file, size, name)
