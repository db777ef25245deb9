"""Writing a snapshot into a folder, and never outside it.

Every name is opened relative to its parent, without following links. Every file is made under a new name and renamed
once its hash has been checked, so neither a symbolic nor a hard link that was there before is written through.
"""

import os
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby

from ferrule.core.errors import FerruleError, file_error
from ferrule.core.host import reserve_space, write_at
from ferrule.store.files import DamageError, temporary_name
from ferrule.store.snapshots import (
    FILE,
    FOLDER,
    LINK,
    ROOT,
    Entry,
    Progress,
    as_bytes,
    by_holder,
    no_progress,
    read_manifest,
    read_snapshot,
)
from ferrule.store.store import Store

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
SMALLEST_RESERVED = 64 << 10


def restore_snapshot(
    store: Store, name: str, folder: str, paths: Sequence[str] = (), progress: Progress = no_progress
) -> list[Entry]:
    """Restore all of a snapshot, or only these paths. Damage to one file does not hold up the others."""
    with store.using():
        entries = chosen(read_manifest(store, read_snapshot(store, name)), paths, name)
        files = [entry for entry in entries if entry.kind == FILE]
        held = by_holder(files)
        os.makedirs(folder, exist_ok=True)
        target = Target(store, folder, progress, sum(entry.size for entry in files))
        try:
            folders = [entry for entry in entries if entry.kind == FOLDER]
            for entry in folders:
                target.make_folder(entry)
            ids = sorted(held, key=partial(pool_of, store))
            store.workers.for_each(ids, lambda id: target.write_files(id, held[id]))
            for entry in entries:
                if entry.kind == LINK:
                    target.make_link(entry)
            for entry in reversed(folders):
                target.finish_folder(entry)
        finally:
            os.close(target.root)
    if target.damage:
        raise DamageError(*sorted(target.damage))
    return files


def pool_of(store: Store, id: bytes) -> int:
    record = store.index.find(id)
    return record.pool if record else 0


def chosen(entries: list[Entry], paths: Sequence[str], name: str) -> list[Entry]:
    for entry in entries:
        if entry.path != ROOT and ("\0" in entry.path or not {"", ".", ".."}.isdisjoint(entry.path.split("/"))):
            raise FerruleError(f"snapshot {name} has the path {entry.path!r}, which could lead outside its folder")
    wanted = {os.path.normpath(path) for path in paths}
    if not wanted or ROOT in wanted:
        return entries
    if missing := wanted - {entry.path for entry in entries}:
        raise FerruleError(*(f"snapshot {name} has no {path}" for path in sorted(missing)))
    above = {parent for path in wanted for parent in lineage(path)}
    return [entry for entry in entries if entry.path in above or not wanted.isdisjoint(lineage(entry.path))]


def lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


class Target:
    def __init__(self, store: Store, folder: str, progress: Progress, total: int) -> None:
        self.store = store
        self.folder = folder
        self.progress = progress
        self.total = total
        self.root = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self.damage: list[str] = []
        self.small_files = threading.Lock()  # two threads that make such short calls only pass the GIL back and forth

    @contextmanager
    def parent_of(self, entry: Entry) -> Iterator[tuple[int, bytes]]:
        """Yield the open folder that holds an entry, and the entry's name in it."""
        *folders, name = as_bytes(entry.path).split(b"/")
        parent = os.dup(self.root)
        try:
            for folder in folders:
                above, parent = parent, os.open(folder, OPEN_FOLDER, dir_fd=parent)
                os.close(above)
            yield parent, name
        except OSError as error:
            raise file_error("write", os.path.join(self.folder, entry.path), error) from error
        finally:
            os.close(parent)

    def make_folder(self, entry: Entry) -> None:
        with self.parent_of(entry) as (parent, name):
            try:
                mode = os.lstat(name, dir_fd=parent).st_mode
            except FileNotFoundError:
                mode = 0
            if not stat.S_ISDIR(mode):
                if mode:
                    os.unlink(name, dir_fd=parent)
                with suppress(FileExistsError):
                    os.mkdir(name, entry.mode | stat.S_IRWXU, dir_fd=parent)
            elif mode & stat.S_IRWXU != stat.S_IRWXU:
                self.set_folder(parent, name, stat.S_IMODE(mode) | stat.S_IRWXU, entry.modified)

    def finish_folder(self, entry: Entry) -> None:
        with self.parent_of(entry) as (parent, name):
            try:
                self.set_folder(parent, name, entry.mode, entry.modified)
            except PermissionError:
                if entry.path != ROOT:  # which may be someone else's, as /tmp is
                    raise

    def set_folder(self, parent: int, name: bytes, mode: int, modified: int) -> None:
        folder = os.open(name, OPEN_FOLDER, dir_fd=parent)
        try:
            os.utime(folder, ns=(modified, modified))
            os.fchmod(folder, mode)
        finally:
            os.close(folder)

    def make_link(self, entry: Entry) -> None:
        with self.parent_of(entry) as (parent, name):
            temporary = temporary_name()
            os.symlink(as_bytes(entry.content), temporary, dir_fd=parent)
            try:
                os.utime(temporary, ns=(entry.modified, entry.modified), dir_fd=parent, follow_symlinks=False)
                os.replace(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                os.unlink(temporary, dir_fd=parent)
                raise

    def write_files(self, id: bytes, files: list[Entry]) -> None:
        """Write the files that one object holds."""
        try:
            if any(entry.sheaf for entry in files):
                self.write_sheaf(memoryview(self.store.reader.read_whole(id)), files)
            else:
                for entry in files:
                    with self.parent_of(entry) as (parent, name), self.store.reader.tools() as tools:
                        write_file(parent, name, entry, self.store.reader.read(id, tools), temporary_name())
        except DamageError as error:
            self.damage += [f"cannot restore {entry.path}: {error}" for entry in files]
        self.progress(sum(entry.size for entry in files), self.total)

    def write_sheaf(self, sheaf: memoryview, files: list[Entry]) -> None:
        temporary = temporary_name()
        with self.small_files:
            for _, siblings in groupby(files, lambda entry: entry.path.rpartition("/")[0]):
                self.write_siblings(sheaf, list(siblings), temporary)

    def write_siblings(self, sheaf: memoryview, files: list[Entry], temporary: str) -> None:
        with self.parent_of(files[0]) as (parent, _):
            for entry in files:
                name, data = as_bytes(entry.path.rpartition("/")[2]), sheaf[entry.offset : entry.offset + entry.size]
                try:
                    write_file(parent, name, entry, [data], temporary)
                except OSError as error:
                    raise file_error("write", os.path.join(self.folder, entry.path), error) from error


def write_file(parent: int, name: bytes, entry: Entry, portions: Iterable[bytes | memoryview], temporary: str) -> None:
    file = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    try:
        try:
            if entry.size >= SMALLEST_RESERVED:
                reserve_space(file, 0, entry.size)
            at = 0
            for portion in portions:
                write_at(file, at, memoryview(portion))
                at += len(portion)
            os.fchmod(file, entry.mode)
            os.utime(file, ns=(entry.modified, entry.modified))
        finally:
            os.close(file)
        os.replace(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=parent)
        raise
