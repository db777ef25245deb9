"""A store as a cache, whichever protocol its clients speak.

Hits take no lock on the store, so neither packing nor eviction holds them up. That is safe because packs never change,
and every object is checked against its hash: the worst that a race can do is make a read start again.
"""

import logging
import time
from collections import Counter
from concurrent.futures import Future
from typing import NamedTuple

from ferrule.store.damage import DamageError
from ferrule.store.envelopes.entries import check_entry
from ferrule.store.packs import Key
from ferrule.store.server.backlog import Backlog
from ferrule.store.server.recent import Recent
from ferrule.store.store import Store

POOLS_KEPT = 4
log = logging.getLogger("ferrule.store")


class Limits(NamedTuple):
    max_entry_size: int = 256 << 20
    max_size: int | None = None
    max_age: float | None = None  # seconds since the last use
    memory: int = 256 << 20  # for recent entries


class Cache:
    """Threads may share one. Without a backlog it is read-only."""

    def __init__(self, store: Store, limits: Limits, backlog: Backlog | None) -> None:
        self.store = store
        self.limits = limits
        self.backlog = backlog
        self.recent = Recent(limits.memory)
        self.uses: dict[str, float] = {}  # hits that no pack records yet
        self.counts: Counter[str] = Counter()
        store.reader.pools_kept = POOLS_KEPT

    def get(self, key: str) -> bytes | None:
        """A damaged entry is a miss, so the client builds it again, and its write repairs the store."""
        try:
            try:
                return self.read(key)
            except DamageError:
                self.store.catch_up()  # its pack may just have been replaced
                return self.read(key)
        except DamageError as error:
            self.counts["damaged"] += 1
            log.warning("entry %r is damaged: %s", key, error)
            return None

    def read(self, key: str) -> bytes | None:
        if self.backlog and (change := self.backlog.changes.get(key)):
            return change.value
        found = self.store.index.find_key(key)
        if found is None or self.has_expired(found):
            return None
        value = self.recent.get(found)
        if value is None:
            value = self.store.value_of(found)
            self.recent.add(found, value)
            self.counts["rebuilt"] += 1
        if self.backlog:
            self.uses[key] = time.time()
        return value

    def has_expired(self, key: Key) -> bool:
        """Only the writer knows of recent uses."""
        age = time.time() - self.uses.get(key.key, key.time)
        return self.limits.max_age is not None and age > self.limits.max_age

    def has(self, key: str) -> bool:
        if self.backlog and (change := self.backlog.changes.get(key)):
            return change.value is not None
        return self.store.index.find_key(key) is not None

    def put(self, key: str, value: bytes) -> "Future[None]":
        """Refuse the entry, or return a future that is done when it is durable."""
        assert self.backlog
        check_entry(key, value, self.limits.max_entry_size)
        return self.backlog.submit(key, value)

    def remove(self, key: str) -> "Future[None]":
        assert self.backlog
        return self.backlog.submit(key, None)
