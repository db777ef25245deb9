"""Listing a folder for a snapshot, without following its links, and without the store if that lies inside."""

import os
import stat

from ferrule.core.errors import FerruleError
from ferrule.core.threads import Workers, with_scratch
from ferrule.store.files import OPEN_FOLDER, opened
from ferrule.store.manifests import FILE, FOLDER, LINK, ROOT, Entry, as_bytes, as_text
from ferrule.store.small_files import SmallFiles

FEWEST_THREADED = 16  # folders at one depth


class Listing:
    """The order of the entries decides the sheaves, so it must not depend on the threads. Parents come first."""

    def __init__(self, root: bytes, store_folder: str, workers: Workers) -> None:
        self.root = root
        self.store_folder = os.stat(store_folder)
        self.skipped: list[str] = []  # sockets, pipes and devices
        self.contents: dict[str, list[Entry]] = {}  # by folder, as is the next
        self.inner_folders: dict[str, list[str]] = {}
        status = os.stat(root)
        if not stat.S_ISDIR(status.st_mode) or os.path.samestat(status, self.store_folder):
            raise FerruleError(f"{os.fsdecode(root)} is not a folder, or is the store itself")
        self.entries = [Entry(ROOT, FOLDER, stat.S_IMODE(status.st_mode), status.st_mtime_ns, 0, "")]
        self.read_all(workers)
        self.skipped.sort()
        folders = [ROOT]
        while folders:
            folder = folders.pop()
            self.entries += self.contents.pop(folder)
            folders += self.inner_folders.pop(folder)

    def read_all(self, workers: Workers) -> None:
        read = with_scratch(SmallFiles, self.read)
        folders = [ROOT]
        while folders:
            workers.for_each(folders, read, worthwhile=len(folders) >= FEWEST_THREADED)
            folders = [inner for folder in folders for inner in self.inner_folders[folder]]

    def read(self, small_files: SmallFiles, folder: str) -> None:
        prefix = b"" if folder == ROOT else as_bytes(folder) + b"/"
        above = os.path.join(self.root, prefix)
        names = sorted(os.listdir(above))
        with opened(above, OPEN_FOLDER) as descriptor:
            statuses = small_files.look_at(descriptor, names)
        entries = self.contents[folder] = []
        inner_folders = self.inner_folders[folder] = []
        for name, (mode, modified, size) in zip(names, statuses, strict=True):
            path = as_text(prefix + name)
            if not mode or stat.S_ISDIR(mode):
                status = os.lstat(above + name)
                mode, modified, size = status.st_mode, status.st_mtime_ns, status.st_size
            if stat.S_ISREG(mode):
                entries.append(Entry(path, FILE, stat.S_IMODE(mode), modified, size, ""))
            elif stat.S_ISLNK(mode):
                entries.append(Entry(path, LINK, stat.S_IMODE(mode), modified, 0, as_text(os.readlink(above + name))))
            elif not stat.S_ISDIR(mode):
                self.skipped.append(path)
            elif not os.path.samestat(status, self.store_folder):
                entries.append(Entry(path, FOLDER, stat.S_IMODE(mode), modified, 0, ""))
                inner_folders.append(path)
