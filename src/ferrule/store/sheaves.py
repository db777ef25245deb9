"""Sheaves: where a snapshot has very many small files, runs of them are stored as one object.

That spares each file its rows in the lists and the index, and lets it be compressed with its neighbours. Runs are cut
by the files' names alone, so the next snapshot has the same runs: one that is unchanged costs nothing, and one that has
changed is coded against the last. The manifest gives each file's sheaf and its offset there.
"""

import zlib
from collections.abc import Iterator

from blake3 import blake3

from ferrule.store.adding import Batch
from ferrule.store.files import OPEN_FOLDER, opened
from ferrule.store.manifests import Entry, as_bytes
from ferrule.store.members import may_be_split
from ferrule.store.small_files import SmallFiles

FEWEST_SMALL_FILES = 1000  # below this, they are stored one by one
LARGEST_SMALL_FILE = 16 << 10
USUAL_LENGTH = 256  # files
SHORTEST = 32
LONGEST = 1024
LEVEL = 3  # the usual one takes three times as long, to save a tenth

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


def add_sheaf(batch: Batch, data: bytes, first: Entry) -> str:
    return batch.add_plain(data, b"\0sheaf " + as_bytes(first.path), LEVEL).hex()


def bind(files: SmallFiles, root: bytes, batch: Batch, run: Run) -> tuple[list[Entry], list[Entry]]:
    """Return the files as they are in the new sheaf, and those that must be added by themselves."""
    bound, contents, others = [], [], []
    with opened(root, OPEN_FOLDER) as folder:
        found = files.read_all(folder, [as_bytes(entry.path) for entry in run], run)
    for entry, data in zip(run, found, strict=True):
        if data is None or may_be_split(data):
            others.append(entry)
        else:
            bound.append(entry)
            contents.append(data)
    if not bound:
        return [], others
    sheaf = add_sheaf(batch, b"".join(contents), bound[0])
    entries, offset = [], 0
    for (path, kind, mode, modified, size, _, _, _), data in zip(bound, contents, strict=True):
        entries.append(Entry(path, kind, mode, modified, size, blake3(data).hexdigest(), sheaf, offset))
        offset += size
    return entries, others
