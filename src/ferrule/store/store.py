"""A store's folder, its locks, and the objects that are kept under keys.

format       the version
packs/       all objects and blocks
snapshots/   a small file for each
journal/     what a cache server has taken and not yet packed
remotes/     what is known of stores in buckets
index.db     a cache
use.lock     shared by every command, and held alone by the collector
gate.lock    held by the collector while it waits for that
write.lock   held while a pack or a snapshot is being written
serve.lock   held by the cache server that writes
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ferrule.core.errors import FerruleError
from ferrule.core.threads import Workers
from ferrule.store.adding import Batch
from ferrule.store.damage import DamageError, checked_text, parsing
from ferrule.store.files import TEMPORARY_PREFIX, SnapshotFiles, durable_file, locked, sync_folder
from ferrule.store.index import IN_MEMORY, SOUND, Index
from ferrule.store.packs import Key, Packs, PackWriter
from ferrule.store.reading import Reader

FORMAT_VERSION = 2
FORMAT_TEXT = b"ferrule store %d\n"
LONGEST_FORMAT_TEXT = 100
FOLDERS = ("packs", "snapshots")
LOCKS = ("gate.lock", "use.lock", "write.lock")


class NothingNewError(Exception):
    """Abandons a pack that would be empty."""


def check_key(key: str) -> None:
    try:
        checked_text(key)
    except UnicodeError:
        raise FerruleError(f"the key {key!r} is not valid Unicode") from None


class Store:
    """Threads may share one, and processes the folder."""

    def __init__(self, folder: str, *, create: bool = False, threads: int | None = None) -> None:
        self.folder = folder
        self.name = folder  # in messages
        self.home = folder  # which no snapshot includes
        if create and not os.path.exists(self.path("format")):
            self.create()
        self.version = self.read_version()
        self.workers = Workers(threads)
        self.packs, self.snapshot_files = self.open_files()
        # An older store's index is left to the release that made it, until something is written.
        self.index = Index(self.path("index.db") if self.version == FORMAT_VERSION else IN_MEMORY, self.packs)
        self.reader = Reader(self.packs, self.index)

    def open_files(self) -> tuple[Packs, SnapshotFiles]:
        return Packs(self.path("packs")), SnapshotFiles(self.path("snapshots"))

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def create(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        names = {name for name in os.listdir(self.folder) if not name.startswith(TEMPORARY_PREFIX)}
        if "format" not in names and names - {*FOLDERS, *LOCKS, "lost+found"}:
            raise FerruleError(f"{self.folder} is not a store, and is not empty")
        for name in FOLDERS:
            os.makedirs(self.path(name), exist_ok=True)
        with locked(self.path("use.lock"), shared=True), self.writing():
            if not os.path.exists(self.path("format")):
                self.write_version()
        sync_folder(os.path.dirname(os.path.abspath(self.folder)))

    def write_version(self) -> None:
        with durable_file(self.path("format")) as file:
            file.write(FORMAT_TEXT % FORMAT_VERSION)

    def read_version(self) -> int:
        try:
            with open(self.path("format"), "rb") as file:
                text = file.read(LONGEST_FORMAT_TEXT)
        except FileNotFoundError:
            raise FerruleError(f"there is no store in {self.folder}") from None
        for version in range(1, FORMAT_VERSION + 1):
            if text.split() == (FORMAT_TEXT % version).split():
                return version
        found = text.decode(errors="replace").strip()
        raise FerruleError(
            f"{self.path('format')} says {found!r}, but this ferrule reads up to version {FORMAT_VERSION}"
        )

    def upgrade(self) -> None:
        """Before anything is written that an older release would misread. What is there stays as it is."""
        if self.version < FORMAT_VERSION:
            if self.read_version() < FORMAT_VERSION:
                self.write_version()
            self.index.move(self.path("index.db"))
            self.version = FORMAT_VERSION

    def refresh(self, *, anew: bool = False) -> None:
        with self.index.lock:
            before = self.index.packs_that_are(SOUND)
            self.index.refresh(anew=anew)
            if anew or not set(before) <= set(self.index.packs_that_are(SOUND)):
                self.reader.forget_pools()  # the collector has emptied blocks

    def catch_up(self) -> None:
        """Learn what other processes have written."""
        self.refresh()

    def check_still_ours(self) -> None:
        """Fail if another writer has taken the store for good, which cannot happen to a folder."""

    @contextmanager
    def using(self, *, alone: bool = False) -> Iterator[None]:
        """Nothing is collected during this block, so what has been added stays until something refers to it."""
        with ExitStack() as held:
            # The gate keeps a stream of readers from starving the collector.
            with locked(self.path("gate.lock"), shared=not alone):
                held.enter_context(locked(self.path("use.lock"), shared=not alone))
            self.refresh()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with locked(self.path("write.lock"), shared=False):
            yield

    def tip(self) -> list[int]:
        """Read from the last pack itself: a mistake here would give two blocks one number."""
        with suppress(DamageError):
            for number in self.packs.numbers()[-1:]:
                return self.packs.contents(number).tip
        return []

    @contextmanager
    def new_pack(self) -> Iterator[PackWriter]:
        self.upgrade()
        number = max(self.packs.numbers(), default=0) + 1
        with self.packs.creating(number) as file:
            yield PackWriter(file, number)

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """Within `using`. What is added is durable when the block ends."""
        with self.writing():
            self.refresh()
            self.remove_temporary_files()
            try:
                with suppress(NothingNewError), self.new_pack() as pack:
                    batch = Batch(self.reader, pack, self.tip(), self.workers)
                    yield batch
                    if not pack.contents.objects and not pack.contents.keys:
                        sync_folder(self.packs.folder)  # whoever wrote the objects may have been killed before this
                        raise NothingNewError
                    batch.finish()
            except BaseException:
                self.reader.forget_pools()  # it has blocks that were never written
                raise
            self.refresh()

    def remove_temporary_files(self) -> None:
        """Whoever may write knows that these are left from a process that was killed."""
        for folder in FOLDERS:
            for name in os.listdir(self.path(folder)):
                if name.startswith(TEMPORARY_PREFIX):
                    os.unlink(self.path(folder, name))

    def put(self, key: str, data: bytes, *, name: str = "") -> None:
        """Keep one object under a key. `name` says which earlier object it is a new version of, if that is known."""
        check_key(key)
        with self.using(), self.batch() as batch:
            id = batch.add(data, name.encode(errors="surrogateescape"))
            batch.pack.contents.keys.append(Key(key, id, time.time(), "", batch.pack.number))

    def get(self, key: str) -> bytes | None:
        check_key(key)
        with self.using():
            found = self.index.find_key(key)
            return self.value_of(found) if found else None

    def value_of(self, key: Key) -> bytes:
        if not key.envelope:
            return self.reader.read_whole(key.id)
        from ferrule.store.envelopes.entries import close_entry

        with self.reader.viewing(key.id) as data, parsing(f"{self.name}: the entry {key.key!r}"):
            return close_entry(key.envelope, data)

    def sizes(self) -> dict[str, int]:
        """Return the size of each file, by its path in the store."""
        sizes = {}
        for folder in ("", *FOLDERS):
            for entry in os.scandir(self.path(folder)):
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        sizes[os.path.join(folder, entry.name)] = entry.stat().st_size
        return sizes

    def size(self) -> int:
        return sum(self.sizes().values())
