"""Sheaves: where a snapshot has very many small files, runs of them are stored as one object.

That spares each file its rows in the lists and the index, and lets it be compressed with its neighbours. Runs are cut
by the files' names alone, so the next snapshot has the same runs: one that is unchanged costs nothing, and one that has
changed is coded against the last. The manifest gives each file's sheaf and its offset there.
"""

import os
import threading
import zlib
from collections.abc import Iterator

from blake3 import blake3

from ferrule.store.adding import Batch, may_be_split
from ferrule.store.snapshots import Entry, as_bytes

FEWEST_SMALL_FILES = 1000  # below this, they are stored one by one
LARGEST_SMALL_FILE = 16 << 10
USUAL_LENGTH = 256  # files
SHORTEST = 32
LONGEST = 1024

Run = list[Entry]  # a single file, or those of a sheaf


def runs_of(files: list[Entry]) -> Iterator[Run]:
    has_many = sum(entry.size <= LARGEST_SMALL_FILE for entry in files) >= FEWEST_SMALL_FILES
    run: Run = []
    for entry in files:
        if not has_many or entry.size > LARGEST_SMALL_FILE:
            yield [entry]
            continue
        is_landmark = zlib.crc32(as_bytes(entry.path.rpartition("/")[2])) % USUAL_LENGTH == 0
        if len(run) >= (SHORTEST if is_landmark else LONGEST):
            yield run
            run = []
        run.append(entry)
    if run:
        yield run


def sheaf_name(first: Entry) -> bytes:
    return b"\0sheaf " + as_bytes(first.path)


class Binder:
    def __init__(self, root: bytes) -> None:
        self.prefix = os.path.join(root, b"")
        self.reading = threading.Lock()  # two threads that make such short calls only pass the GIL back and forth

    def add(self, batch: Batch, run: Run) -> tuple[list[Entry], list[Entry]]:
        """Return the files as they are in the new sheaf, and those that must be added by themselves."""
        bound, contents, others = [], [], []
        with self.reading:
            for entry in run:
                data = self.read_unchanged(entry)
                if data is None or may_be_split(data):
                    others.append(entry)
                else:
                    bound.append(entry)
                    contents.append(data)
        if not bound:
            return [], others
        sheaf = batch.add_whole(b"".join(contents), sheaf_name(bound[0]), may_split=False).hex()
        entries, offset = [], 0
        for (path, kind, mode, modified, size, *_), data in zip(bound, contents, strict=True):
            entries.append(Entry(path, kind, mode, modified, size, blake3(data).hexdigest(), sheaf, offset))
            offset += size
        return entries, others

    def read_unchanged(self, entry: Entry) -> bytes | None:
        path = self.prefix + as_bytes(entry.path)
        file = os.open(path, os.O_RDONLY)
        try:
            data = os.read(file, entry.size + 1)
            return data if len(data) == entry.size and os.fstat(file).st_mtime_ns == entry.modified else None
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(file)
