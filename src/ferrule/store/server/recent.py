"""Entries that were written or served lately, as clients get them, so that a second hit costs no rebuilding."""

import threading
from collections import OrderedDict

from ferrule.store.packs import Key

OVERHEAD = 250  # bytes of Python objects for each


class Recent:
    """They are found by content, so none is ever out of date."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 0
        self.values: OrderedDict[tuple[bytes, str], bytes] = OrderedDict()
        self.lock = threading.Lock()

    def get(self, key: Key) -> bytes | None:
        with self.lock:
            value = self.values.get((key.id, key.envelope))
            if value is not None:
                self.values.move_to_end((key.id, key.envelope))
            return value

    def add(self, key: Key, value: bytes) -> None:
        with self.lock:
            if len(value) < self.limit and (key.id, key.envelope) not in self.values:
                self.values[key.id, key.envelope] = value
                self.size += len(value) + OVERHEAD
            while self.size > self.limit:
                self.size -= len(self.values.popitem(last=False)[1]) + OVERHEAD
