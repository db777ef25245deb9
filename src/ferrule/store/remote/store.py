"""A store in a bucket, with a local folder for what can be fetched or worked out again.

remotes/HASH/packs/    copies of packs, or of pieces of them
remotes/HASH/index.db  the index
remotes/HASH/head      the packs that the index may know of
remotes/HASH/holder    a random id, by which a writer that is started again knows its own lease
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from blake3 import blake3

from ferrule.store.damage import DamageError
from ferrule.store.files import SnapshotFiles, claimed, durable_file
from ferrule.store.packs import Packs
from ferrule.store.remote.bucket import Bucket
from ferrule.store.remote.files import BucketJournal, BucketPacks, BucketSnapshotFiles, View
from ferrule.store.remote.head import EMPTY, HEAD, Head, StoredPack, decode_head, read_head
from ferrule.store.remote.lease import Lease, random_text
from ferrule.store.store import Store

LEASE_SECONDS = 30.0
HASH_SIZE = 8


@contextmanager
def open_remote(
    local: Store, url: str, endpoint: str | None = None, *, write: bool = False, lease: float | None = None
) -> Iterator["RemoteStore"]:
    """A writer holds the lease for the length of the block. If it dies, the lease lasts so many seconds more."""
    bucket = Bucket(url, endpoint)
    folder = Store(local.path("remotes", blake3(bucket.url.encode()).hexdigest(HASH_SIZE)), create=True).folder
    refusal = f"another process is using {bucket.url} through {local.folder}; give this one another --dir"
    with ExitStack() as held:
        held.enter_context(claimed(os.path.join(folder, "remote.lock"), refusal))
        taken = Lease(bucket, holder_of(folder), lease or LEASE_SECONDS) if write else None
        if taken:
            held.callback(taken.release)
        store = RemoteStore(folder, View(bucket, taken), local)
        held.callback(store.index.close)
        store.follow(*((taken.head, None) if taken else read_head(bucket)))
        yield store


def holder_of(folder: str) -> str:
    path = os.path.join(folder, "holder")
    if not os.path.exists(path):
        with durable_file(path) as file:
            file.write(random_text().encode())
    with open(path, "rb") as saved:
        return saved.read().decode(errors="replace")


class RemoteStore(Store):
    def __init__(self, folder: str, view: View, local: Store) -> None:
        self.view = view
        self.copies = BucketPacks(os.path.join(folder, "packs"), view)
        super().__init__(folder, threads=local.workers.count)
        self.home = local.home
        self.name = view.bucket.url
        self.tag: str | None = None
        self.following = threading.Lock()
        self.indexed = self.saved_packs()

    def open_files(self) -> tuple[Packs, SnapshotFiles]:
        return self.copies, BucketSnapshotFiles(self.view)

    def journal(self) -> BucketJournal | None:
        return BucketJournal(self.view.held) if self.view.held else None

    def saved_packs(self) -> dict[int, StoredPack] | None:
        with suppress(FileNotFoundError, DamageError), open(self.path(HEAD), "rb") as file:
            return decode_head(file.read(), file.name).packs
        return None

    def catch_up(self) -> None:
        if self.view.held is None:
            with self.following:
                if self.tag is None or self.view.bucket.tag_of(HEAD) != self.tag:
                    self.follow(*read_head(self.view.bucket))
        self.refresh()

    def follow(self, head: Head, tag: str | None) -> None:
        with self.index.lock:
            self.view.seen, self.tag = head, tag
            if head.packs != self.indexed:
                names = head.names()
                self.copies.drop_copies(lambda name: name not in names)
            self.refresh()

    def refresh(self, *, anew: bool = False) -> None:
        """A number can come to mean another pack, if a commit was undone or the bucket was emptied and used again."""
        with self.index.lock:
            packs = self.view.head.packs
            if packs != self.indexed:
                if self.indexed is None or any(packs.get(n, pack) != pack for n, pack in self.indexed.items()):
                    self.index.discard()
                    self.reader.forget_pools()
                    self.indexed = {}
                self.save_packs(self.indexed | packs)
            super().refresh(anew=anew)
            if packs != self.indexed:
                self.save_packs(packs)

    def save_packs(self, packs: dict[int, StoredPack]) -> None:
        with durable_file(self.path(HEAD)) as file:
            file.write(EMPTY._replace(packs=packs).encode())
        self.indexed = packs

    def check_still_ours(self) -> None:
        if self.view.held:
            self.view.held.check()

    def sizes(self) -> dict[str, int]:
        head = self.view.head
        return {HEAD: len(head.encode())} | dict(head.packs.values())
