"""Writing a snapshot into a folder, and never outside it.

Every name is opened relative to its parent, without following links. Every file is made under a new name and renamed
once its hash has been checked, so neither a symbolic nor a hard link that was there before is written through.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby

from ferrule.core.errors import FerruleError, file_error
from ferrule.core.host import reserve_space, write_at
from ferrule.core.threads import with_scratch
from ferrule.store.damage import DamageError
from ferrule.store.files import OPEN_FOLDER, opened, temporary_name
from ferrule.store.manifests import FILE, FOLDER, LINK, ROOT, Entry, as_bytes, by_holder
from ferrule.store.small_files import PRIVATE, SmallFiles
from ferrule.store.snapshots import Progress, no_progress, read_manifest, read_snapshot
from ferrule.store.store import Store

OPEN_INNER_FOLDER = OPEN_FOLDER | os.O_NOFOLLOW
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
        with opened(folder, OPEN_FOLDER) as root:
            target = Target(store, folder, root, progress, sum(entry.size for entry in files))
            folders = [entry for entry in entries if entry.kind == FOLDER]
            for entry in folders:
                target.make_folder(entry)
            write = with_scratch(SmallFiles, target.write_files)
            store.workers.for_each(sorted(held, key=store.reader.pool_of), lambda id: write(id, held[id]))
            for entry in entries:
                if entry.kind == LINK:
                    target.make_link(entry)
            for entry in reversed(folders):
                target.finish_folder(entry)
    if target.damage:
        raise DamageError(*sorted(target.damage))
    return files


def could_lead_outside(paths: Iterable[str]) -> bool:
    joined = "/".join(["", *(path for path in paths if path != ROOT), ""])
    return any(part in joined for part in ("//", "/./", "/../"))


def chosen(entries: list[Entry], paths: Sequence[str], name: str) -> list[Entry]:
    if could_lead_outside(entry.path for entry in entries):
        path = next(entry.path for entry in entries if could_lead_outside([entry.path]))
        raise FerruleError(f"snapshot {name} has the path {path!r}, which could lead outside its folder")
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
    def __init__(self, store: Store, folder: str, root: int, progress: Progress, total: int) -> None:
        self.store = store
        self.folder = folder
        self.progress = progress
        self.total = total
        self.root = root
        self.damage: list[str] = []

    @contextmanager
    def parent_of(self, entry: Entry) -> Iterator[tuple[int, bytes]]:
        """Yield the open folder that holds an entry, and the entry's name in it."""
        *folders, name = as_bytes(entry.path).split(b"/")
        parent = os.dup(self.root)
        try:
            for folder in folders:
                above, parent = parent, os.open(folder, OPEN_INNER_FOLDER, dir_fd=parent)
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
        with opened(name, OPEN_INNER_FOLDER, parent) as folder:
            os.utime(folder, ns=(modified, modified))
            os.fchmod(folder, mode)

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

    def write_files(self, small_files: SmallFiles, id: bytes, files: list[Entry]) -> None:
        """Write the files that one object holds."""
        reader = self.store.reader
        try:
            record = reader.record(id)
            if not all(entry.fits(record.size) for entry in files):
                raise DamageError(f"the manifest does not agree with the size of object {id.hex()}")
            if any(entry.sheaf for entry in files):
                sheaf = memoryview(reader.read_whole(id))
                for _, siblings in groupby(files, lambda entry: entry.path.rpartition("/")[0]):
                    self.write_siblings(small_files, sheaf, list(siblings))
            else:
                for entry in files:
                    with self.parent_of(entry) as (parent, name), reader.tools() as tools:
                        write_file(parent, name, entry, reader.read(record, tools))
        except DamageError as error:
            self.damage += [f"cannot restore {entry.path}: {error}" for entry in files]
        self.progress(sum(entry.size for entry in files), self.total)

    def write_siblings(self, small_files: SmallFiles, sheaf: memoryview, files: list[Entry]) -> None:
        names = [as_bytes(entry.path.rpartition("/")[2]) for entry in files]
        with self.parent_of(files[0]) as (parent, _):
            done = small_files.write_all(parent, names, files, sheaf, temporary_name().encode())
        for entry in files[done:]:
            with self.parent_of(entry) as (parent, name):
                write_file(parent, name, entry, [sheaf[entry.offset : entry.offset + entry.size]])


def write_file(parent: int, name: bytes, entry: Entry, portions: Iterable[bytes | memoryview]) -> None:
    temporary = temporary_name()
    file = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE, dir_fd=parent)
    try:
        try:
            at = 0
            for portion in portions:
                if len(portion) >= SMALLEST_RESERVED:
                    reserve_space(file, at, len(portion))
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
