"""Copying snapshots from one store to another.

Each store numbers its blocks in its own way, so packs cannot be copied. The objects that the other store lacks are
rebuilt and added to it, and it then keeps only the blocks and differences that are new to it.
"""

from typing import NamedTuple

from ferrule.store.adding import Batch
from ferrule.store.capture import add_in_batches, size_of
from ferrule.store.manifests import as_bytes, by_holder
from ferrule.store.members import SLICE_SIZE
from ferrule.store.sheaves import Run, add_sheaf
from ferrule.store.snapshots import (
    Progress,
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
        held = by_holder(read_manifest(source, snapshot))
        ids = sorted((id for id in held if target.index.find(id) is None), key=source.reader.pool_of)
        missing = [held[id] if held[id][0].sheaf else held[id][:1] for id in ids]
        total = sum(map(size_of, missing))

        def add(batch: Batch, run: Run) -> None:
            copy_object(source, run, batch, target.folder)
            progress(size_of(run), total)

        manifest = source.reader.read_whole(bytes.fromhex(snapshot.manifest))
        _, stored = add_in_batches(target, missing, add, lambda: manifest)
        write_snapshot(target, snapshot, replace=replace)
    return Copied(name, sum(map(len, missing)), stored)


def copy_object(source: Store, run: Run, batch: Batch, scratch_folder: str) -> None:
    id, name = bytes.fromhex(run[0].sheaf or run[0].content), as_bytes(run[0].path)
    if run[0].sheaf:
        add_sheaf(batch, source.reader.read_whole(id), run[0])
    elif run[0].size <= SLICE_SIZE:
        batch.add(source.reader.read_whole(id), name)
    else:
        copy_large_file(source, id, name, batch, scratch_folder)


def copy_large_file(source: Store, id: bytes, name: bytes, batch: Batch, scratch_folder: str) -> None:
    import tempfile  # slow to import, and every command imports this module

    with tempfile.TemporaryFile(dir=scratch_folder) as file:
        with source.reader.tools() as tools:
            file.writelines(source.reader.read(source.reader.record(id), tools))
        size = file.tell()
        file.seek(0)
        batch.add_file(file, size, name)
