"""The right to write to a bucket.

Every change is a new object, and then a write of the head on the condition that nobody else has written it. Taking the
lease is such a write too, so from then on no change of the writer before can count, whatever the clocks say. Nor can
that writer delete what counts: an object is deleted only once a head that was written has stopped listing it.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from ferrule.core.errors import FerruleError
from ferrule.store.damage import DamageError
from ferrule.store.remote.bucket import Bucket, BucketError, ConflictError
from ferrule.store.remote.head import DATA, DATA_NAME, HEAD, Head, read_head

RENEWALS_PER_LEASE = 4
ATTEMPTS = 3


class LeaseLostError(BucketError):
    def __init__(self, bucket: Bucket, host: str) -> None:
        super().__init__(0, f"the lease has passed to a writer on {host or 'another machine'}", bucket.url)


def random_text() -> str:
    return os.urandom(16).hex()


class Lease:
    def __init__(self, bucket: Bucket, holder: str, seconds: float) -> None:
        """The caller has the folder of `holder` to itself, so a lease in that name was left by a dead process."""
        self.bucket = bucket
        self.seconds = seconds
        self.lock = threading.Lock()
        self.lost_to: str | None = None
        found, self.tag = read_head(bucket)
        if found.holder != holder and (left := found.expires - time.time()) > 0:
            raise FerruleError(
                f"{bucket.url} has a writer on {found.host}, whose lease ends in {left:.0f} s unless it is renewed"
            )
        leftovers = [name for name in bucket.names_in(DATA) if DATA_NAME.fullmatch(name)]
        if self.tag is None and any(not name.endswith(".probe") for name in leftovers):
            raise DamageError(f"{bucket.url}/{HEAD} is missing; put it back, or delete {bucket.url}/{DATA}")
        self.head = found._replace(epoch=found.epoch + 1, session=random_text(), holder=holder)
        self.check_conditions()
        self.commit(lambda head: head._replace(host=socket.gethostname()))
        self.ending = threading.Event()
        self.renewer = threading.Thread(target=self.renew_until_released, daemon=True)
        self.renewer.start()
        self.delete(set(leftovers) - self.head.names())  # of earlier writers, who can no longer list them

    def new_name(self, suffix: str) -> str:
        self.check()
        return f"{self.head.epoch:08}-{random_text()}{suffix}"

    def check(self) -> None:
        if self.lost_to is not None:
            raise LeaseLostError(self.bucket, self.lost_to)

    def check_conditions(self) -> None:
        """A service that ignored them would let two writers undo each other's work."""
        name = self.new_name(".probe")
        self.bucket.put(DATA + name, b"probe")
        try:
            for tag in (None, f'"{random_text()}"'):
                with suppress(ConflictError):
                    self.bucket.swap(DATA + name, b"probe", tag)
                    raise FerruleError(f"{self.bucket.url}: the service ignores If-Match or If-None-Match on writes")
        finally:
            self.delete([name])

    def commit(self, change: Callable[[Head], Head]) -> None:
        """If this fails the change may have been made all the same. The next commit then undoes it."""
        with self.lock:
            wanted = change(self.head._replace(expires=time.time() + self.seconds, serial=random_text()))
            for attempts_left in reversed(range(ATTEMPTS)):
                self.check()
                try:
                    self.tag = self.bucket.swap(HEAD, wanted.encode(), self.tag)
                    break
                except ConflictError:
                    self.explain_conflict()
                    if not attempts_left:
                        raise
            self.head = wanted

    def explain_conflict(self) -> None:
        """It is either another writer, or a write of this one whose answer was lost."""
        found, tag = read_head(self.bucket)
        if found.session == self.head.session:
            self.tag = tag
        elif tag != self.tag:
            self.lost_to = found.host
        self.check()

    def delete(self, names: Iterable[str]) -> None:
        """What cannot be deleted now is found by the next writer."""
        with suppress(BucketError):
            for name in names:
                self.bucket.delete(DATA + name)

    def renew_until_released(self) -> None:
        while not self.ending.wait(self.seconds / RENEWALS_PER_LEASE):
            with suppress(BucketError, FerruleError):
                self.commit(lambda head: head)

    def release(self) -> None:
        self.ending.set()
        self.renewer.join()
        with suppress(BucketError):
            self.commit(lambda head: head._replace(expires=0))
