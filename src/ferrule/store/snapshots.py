"""Snapshots. Each is a small file that names a manifest."""

import json
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, unquote

from ferrule.core.errors import FerruleError
from ferrule.store.damage import DamageError, check_integers, checked_time, parsing, with_checksum, without_checksum
from ferrule.store.manifests import Entry, as_bytes, decode_manifest
from ferrule.store.store import Store

SUFFIX = ".snapshot"
LONGEST_FILE_NAME = 255

Progress = Callable[[int, int], None]  # is given the bytes that have just been done, and how many there are in all


def no_progress(done: int, total: int) -> None:
    pass


class Snapshot(NamedTuple):
    name: str
    time: float
    manifest: str
    files: int
    size: int


def file_name_of(name: str) -> str:
    file_name = quote(as_bytes(name), safe="").replace(".", "%2E", name.startswith(".")) + SUFFIX
    if not name or len(file_name) > LONGEST_FILE_NAME:
        raise FerruleError(f"a snapshot's name cannot be {'so long' if name else 'empty'}")
    return file_name


def snapshot_names(store: Store) -> list[str]:
    names = (name for name in store.snapshot_files.names() if name.endswith(SUFFIX))
    return sorted(unquote(name.removesuffix(SUFFIX), errors="surrogateescape") for name in names)


class NoSuchSnapshotError(FerruleError):
    def __init__(self, store: Store, name: str) -> None:
        super().__init__(f"{store.name} has no snapshot named {name}")


def read_snapshot(store: Store, name: str) -> Snapshot:
    try:
        data = store.snapshot_files.read(file_name_of(name))
    except FileNotFoundError:
        raise NoSuchSnapshotError(store, name) from None
    path = store.snapshot_files.path(file_name_of(name))
    with parsing(path):
        _, time, manifest, files, size = Snapshot(**json.loads(without_checksum(data, path)))
        check_integers((files, size))
        return Snapshot(name, checked_time(time), bytes.fromhex(manifest).hex(), files, size)


def read_snapshots(store: Store) -> tuple[list[Snapshot], dict[str, DamageError]]:
    """Return those that can be read, the oldest first, and what is wrong with the others."""
    snapshots, damaged = [], {}
    for name in snapshot_names(store):
        try:
            snapshots.append(read_snapshot(store, name))
        except NoSuchSnapshotError:
            continue  # someone has just removed it
        except DamageError as error:
            damaged[name] = error
    return sorted(snapshots, key=lambda snapshot: snapshot.time), damaged


def refuse_existing(store: Store, name: str) -> None:
    if store.snapshot_files.has(file_name_of(name)):
        raise FerruleError(f"{store.name} already has a snapshot named {name}; --replace would replace it")


def write_snapshot(store: Store, snapshot: Snapshot, *, replace: bool) -> None:
    line = json.dumps(snapshot._asdict()).encode()
    with store.writing():
        if not replace:
            refuse_existing(store, snapshot.name)
        store.snapshot_files.write(file_name_of(snapshot.name), with_checksum(line))


def remove_snapshots(store: Store, names: list[str]) -> None:
    """Their bytes stay until the next collection."""
    with store.writing():
        for name in names:
            if not store.snapshot_files.has(file_name_of(name)):
                raise NoSuchSnapshotError(store, name)
        if names:
            store.snapshot_files.delete(set(map(file_name_of, names)))


def read_manifest(store: Store, snapshot: Snapshot) -> list[Entry]:
    id = bytes.fromhex(snapshot.manifest)
    if store.index.find(id) is None:
        store.refresh()  # the snapshot may be newer than what this process has seen of the packs
    text = store.reader.read_whole(id)
    with parsing(f"{store.name}: the manifest of snapshot {snapshot.name}"):
        return decode_manifest(text)


def differences(store: Store, old_name: str, new_name: str) -> dict[str, list[str]]:
    """List the paths that were added, removed and changed, and those that differ only in mode or time."""
    with store.using():
        old, new = (
            {entry.path: entry for entry in read_manifest(store, read_snapshot(store, name))}
            for name in (old_name, new_name)
        )
    found: dict[str, list[str]] = {"added": [], "removed": [], "changed": [], "mode": [], "time": []}
    for path in sorted(old.keys() | new.keys()):
        if path not in old or path not in new:
            found["added" if path in new else "removed"].append(path)
        elif (old[path].kind, old[path].content) != (new[path].kind, new[path].content):
            found["changed"].append(path)
        elif (old[path].mode, old[path].modified) != (new[path].mode, new[path].modified):
            found["mode" if old[path].mode != new[path].mode else "time"].append(path)
    return found
