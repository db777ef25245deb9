"""What a cache does between requests, on a thread of its own: packing the backlog, merging packs, and evicting."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from ferrule.store.adding import Batch
from ferrule.store.collect import evict_keys
from ferrule.store.envelopes.entries import open_entry
from ferrule.store.envelopes.opened import Opened, TooLargeError
from ferrule.store.files import claimed, describe
from ferrule.store.members import SMALLEST_MEMBER
from ferrule.store.merging import merge_small_packs
from ferrule.store.packs import REMOVED, Key
from ferrule.store.server.backlog import Backlog
from ferrule.store.server.cache import Cache, Limits, log
from ferrule.store.server.journal import Change, FolderJournal, Journal
from ferrule.store.store import Store

# All in seconds.
TICK = 0.2
CATCH_UP_INTERVAL = 1.0
USES_INTERVAL = 600.0
RETRY_INTERVAL = 2.0
AGE_SLACK = 1.1  # entries past their age are misses at once, but their room is freed for many at a time


@contextmanager
def open_cache(
    store: Store, limits: Limits, *, read_only: bool = False, journal: Journal | None = None
) -> Iterator[Cache]:
    """When the block ends well, all that was written is in packs. Otherwise the next writer finds it in the journal."""
    with ExitStack() as held:
        store.catch_up()
        backlog = None
        if not read_only:
            held.enter_context(claimed(store.path("serve.lock"), f"another cache server is writing to {store.name}"))
            with store.writing():
                store.upgrade()
            backlog = Backlog(journal or FolderJournal(store.path("journal")))
        upkeep = Upkeep(Cache(store, limits, backlog))
        thread = threading.Thread(target=upkeep.run, daemon=True)
        thread.start()
        try:
            yield upkeep.cache
        finally:
            upkeep.stopping.set()
            thread.join()
            if backlog:
                backlog.close()
        if backlog:
            upkeep.pack(backlog)


class Upkeep:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.store = cache.store
        self.stopping = threading.Event()
        self.caught_up = self.uses_saved = time.monotonic()
        self.tidied: list[int] | None = None  # the packs as they were after the last tidying
        self.oldest_use: float | None = None
        self.last_problem = ""

    def run(self) -> None:
        while not self.stopping.wait(TICK):
            try:
                self.step()
                self.last_problem = ""
            except Exception as error:
                self.cache.counts["upkeep failures"] += 1
                if describe(error) != self.last_problem:
                    self.last_problem = describe(error)
                    log.warning("%s; trying again", self.last_problem)
                self.stopping.wait(RETRY_INTERVAL)

    def step(self) -> None:
        now, backlog = time.monotonic(), self.cache.backlog
        if now - self.caught_up >= CATCH_UP_INTERVAL:
            self.caught_up = now
            self.store.catch_up()
        if backlog is None:
            return
        if backlog.is_due() or now - self.uses_saved >= USES_INTERVAL:
            self.pack(backlog)
        if self.tidied != list(self.store.index.states) or self.is_too_old():
            self.tidy(backlog)

    def is_too_old(self) -> bool:
        max_age = self.cache.limits.max_age
        if max_age is None or self.oldest_use is None:
            return False
        return time.time() - self.oldest_use > AGE_SLACK * max_age

    def tidy(self, backlog: Backlog) -> None:
        """What fails here is tried again after the next pack, since it may have taken long."""
        limits = self.cache.limits
        try:
            self.oldest_use = self.store.index.oldest_use() if limits.max_age is not None else None
            if self.is_too_old() or (limits.max_size is not None and self.store.size() > limits.max_size):
                self.oldest_use = None
                self.pack(backlog)  # for the latest uses
                self.cache.counts["evicted"] += evict_keys(self.store, limits.max_size, limits.max_age)
                self.oldest_use = self.store.index.oldest_use()
            merge_small_packs(self.store)
        finally:
            self.tidied = list(self.store.index.states)

    def pack(self, backlog: Backlog) -> None:
        self.uses_saved = time.monotonic()
        uses = dict(self.cache.uses)
        with backlog.taken() as changes:
            try:
                self.write_pack(changes, uses, self.add_split)
            except OSError:
                raise
            except Exception as error:  # one entry must not hold up all that follow it
                log.warning("keeping %d entries unsplit: %s", len(changes), describe(error))
                self.write_pack(changes, uses, add_unsplit)
        for key, used in uses.items():
            if self.cache.uses[key] == used:
                del self.cache.uses[key]

    def write_pack(self, changes: list[Change], uses: dict[str, float], add: "Adder") -> None:
        if not changes and not uses:
            return
        with self.store.using(), self.store.batch() as batch:
            for name in uses.keys() - {change.key for change in changes}:
                if key := self.store.index.find_key(name):
                    batch.pack.contents.keys.append(key._replace(time=uses[name]))
            self.store.workers.for_each(changes, partial(self.add_change, batch, add))

    def add_change(self, batch: Batch, add: "Adder", change: Change) -> None:
        id, envelope = (REMOVED, "") if change.value is None else add(batch, change.key, change.value)
        key = Key(change.key, id, change.time, envelope, batch.pack.number)
        batch.pack.contents.keys.append(key)
        if change.value is not None:
            self.cache.recent.add(key, change.value)

    def add_split(self, batch: Batch, key: str, value: bytes) -> tuple[bytes, str]:
        try:
            opened = open_entry(key, value, self.cache.limits.max_entry_size)
        except TooLargeError:  # it was accepted under a higher limit
            opened = Opened("", value, [])
        if opened.family:
            return batch.add_to_family(opened.data, opened.family), opened.envelope
        members = [(start, end, b"") for start, end in opened.files if end - start >= SMALLEST_MEMBER]
        return batch.add(opened.data, b"", members), opened.envelope


Adder = Callable[[Batch, str, bytes], tuple[bytes, str]]  # returns the id and the envelope


def add_unsplit(batch: Batch, key: str, value: bytes) -> tuple[bytes, str]:
    return batch.add_plain(value, b""), ""
