"""Snapshots. Each is a small file that names a manifest: an object with a line of JSON for each thing in the folder."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

from ferrule.core.errors import FerruleError
from ferrule.store.files import DamageError, parsing, with_checksum, without_checksum
from ferrule.store.store import Store

FILE = "file"
FOLDER = "folder"
LINK = "link"
ROOT = "."
SHEAF_FIELDS = 2
LINES_AT_ONCE = 500
SUFFIX = ".snapshot"
LONGEST_FILE_NAME = 255

Progress = Callable[[int, int], None]  # is given the bytes that have just been done, and how many there are in all


def no_progress(done: int, total: int) -> None:
    pass


class Entry(NamedTuple):
    path: str  # names and link targets are bytes, read as UTF-8 with the rest escaped
    kind: str
    mode: int
    modified: int  # nanoseconds
    size: int
    content: str  # a file's id in hexadecimal, or a link's target
    sheaf: str = ""  # the id of the object that has a small file's bytes at `offset`, if it is not an object itself
    offset: int = 0


class Snapshot(NamedTuple):
    name: str
    time: float
    manifest: str
    files: int
    size: int


def as_text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def as_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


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
        return Snapshot(name, float(time), bytes.fromhex(manifest).hex(), int(files), int(size))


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


def encode_manifest(entries: Iterable[Entry]) -> bytes:
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    return "".join([encode(entry if entry.sheaf else entry[:-SHEAF_FIELDS]) + "\n" for entry in entries]).encode()


def read_manifest(store: Store, snapshot: Snapshot) -> list[Entry]:
    id = bytes.fromhex(snapshot.manifest)
    if store.index.find(id) is None:
        store.refresh()  # the snapshot may be newer than what this process has seen of the packs
    lines = store.reader.read_whole(id).splitlines()
    entries = []
    with parsing(f"the manifest of snapshot {snapshot.name}"):
        for at in range(0, len(lines), LINES_AT_ONCE):
            entries += [Entry(*row) for row in json.loads(b"[%s]" % b",".join(lines[at : at + LINES_AT_ONCE]))]
    return entries


def by_holder(entries: list[Entry]) -> dict[bytes, list[Entry]]:
    """Return the files, by the object that each needs."""
    files = defaultdict(list)
    for entry in entries:
        if entry.kind == FILE:
            files[entry.sheaf or entry.content].append(entry)
    return {bytes.fromhex(id): held for id, held in files.items()}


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
