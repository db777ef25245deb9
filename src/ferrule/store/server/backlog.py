"""The writes that are in the journal and not yet in a pack. Hits on them are served from memory."""

import errno
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from ferrule.store.server.journal import Change, Journal, decode, encode

LARGEST_BACKLOG = 512 << 20  # past this, writes wait for the packer
LONGEST_WAIT = 5.0  # seconds; ccache gives up after 10
LARGEST_COMMIT = 32 << 20
# The backlog is packed when it is this large, has had nothing new for so many seconds, or is so many seconds old.
PACK_SIZE = 64 << 20
QUIET_TIME = 1.0
LONGEST_DELAY = 20.0

Ticket = tuple[Change, "Future[None]"]


class Backlog:
    """One thread commits. All the writes that arrive during one commit share the next, and so share its fsync."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.changes: dict[str, Change] = {}
        self.size = 0
        self.first_arrival = self.last_arrival = 0.0
        self.commits = 0
        self.state = threading.Condition()  # held while the journal is used
        self.waiting: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        logs = journal.seal()
        self.enter([change for name in logs for change in decode(journal.read(name))])
        self.has_logs = bool(logs)
        self.committer = threading.Thread(target=self.commit_until_closed, daemon=True)
        self.committer.start()

    def submit(self, key: str, value: bytes | None) -> "Future[None]":
        """The future is done when the change is durable. It cannot be cancelled."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self.waiting.put((Change(key, value, time.time()), done))
        return done

    def close(self) -> None:
        self.waiting.put(None)
        self.committer.join()

    def commit_until_closed(self) -> None:
        group: list[Ticket] = []
        size = 0
        while ticket := self.waiting.get():
            group.append(ticket)
            size += ticket[0].size
            if self.waiting.empty() or size >= LARGEST_COMMIT:
                self.answer(group)
                group, size = [], 0
        if group:
            self.answer(group)

    def answer(self, group: list[Ticket]) -> None:
        try:
            self.commit([change for change, _ in group])
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
        else:
            for _, done in group:
                done.set_result(None)

    def commit(self, changes: list[Change]) -> None:
        with self.state:
            patience = changes[0].time + LONGEST_WAIT - time.time()
            if not self.state.wait_for(lambda: self.size < LARGEST_BACKLOG, patience):
                raise OSError(errno.EBUSY, "too many writes are waiting to be packed")
            self.journal.append(encode(changes))
            self.commits += 1
            self.has_logs = True
            self.enter(changes)

    def enter(self, changes: list[Change]) -> None:
        self.last_arrival = time.monotonic()
        if not self.size:
            self.first_arrival = self.last_arrival
        for change in changes:
            self.changes[change.key] = change
            self.size += change.size

    def is_due(self) -> bool:
        now = time.monotonic()
        has_waited = now - self.last_arrival >= QUIET_TIME or now - self.first_arrival >= LONGEST_DELAY
        return self.has_logs and (has_waited or self.size >= PACK_SIZE)

    @contextmanager
    def taken(self) -> Iterator[list[Change]]:
        """Yield the changes so far. They leave the backlog and the journal only if the block ends well."""
        with self.state:
            logs, changes, size = self.journal.seal(), list(self.changes.values()), self.size
        yield changes
        self.journal.release(logs)
        with self.state:
            for change in changes:
                if self.changes[change.key] is change:
                    del self.changes[change.key]
            self.size -= size
            self.has_logs = self.size > 0
            self.first_arrival = time.monotonic()
            self.state.notify_all()
