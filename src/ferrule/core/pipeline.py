"""The threads' part of `Workers.pipeline`. It is compiled because it runs between any two stages, with the GIL held."""

from __future__ import annotations

import _thread

import cython
from cython.cimports.cpython.pythread import (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from cython.cimports.libc.stdint import int64_t

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ferrule.core.threads import Failures, Item, Stages


@cython.final
@cython.cclass
class Alarm:
    """Rings once. Python's own locks would give up the GIL without `gil` hearing of it."""

    lock: cython.p_void

    def __init__(self) -> None:
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError
        PyThread_acquire_lock(self.lock, WAIT_LOCK)

    def __dealloc__(self) -> None:
        if self.lock:
            PyThread_free_lock(self.lock)

    def wait(self) -> None:
        with cython.nogil:
            PyThread_acquire_lock(self.lock, WAIT_LOCK)

    def ring(self) -> None:
        PyThread_release_lock(self.lock)


@cython.final
@cython.cclass
class Pipeline:
    """No thread waits for its turn to commit: it leaves a prepared item for whoever commits the one before."""

    items: Sequence[object]
    make_stages: Callable[[], Stages[object]]
    failures: Failures
    lock: _thread.LockType
    limit: int64_t
    in_flight: int64_t
    idle: list[Stages[object]]
    prepared: dict[int, Stages[object]]
    next_to_prepare: int64_t
    next_to_commit: int64_t
    sleepers: list[Alarm]

    def __init__(
        self, items: Sequence[Item], make_stages: Callable[[], Stages[Item]], limit: int, failures: Failures
    ) -> None:
        self.items = items
        self.make_stages = make_stages  # type: ignore[assignment]
        self.failures = failures
        self.lock = _thread.allocate_lock()
        self.limit = limit
        self.in_flight = 0
        self.idle = []
        self.prepared = {}
        self.next_to_prepare = 0
        self.next_to_commit = 0
        self.sleepers = []

    def work(self) -> None:
        try:
            while self.step():
                pass
        finally:
            with self.lock:
                self.wake_all()

    def step(self) -> bool:
        """Do the most urgent thing. Return False when what is left will be done by other threads."""
        with self.lock:
            ready = self.prepared.pop(self.next_to_commit, None)
            if ready is not None:
                number = self.next_to_commit
            elif self.next_to_prepare == len(self.items) or self.failures.errors:
                return False
            elif self.in_flight < self.limit:
                number = self.next_to_prepare
                self.next_to_prepare += 1
                self.in_flight += 1
                reused = self.idle.pop() if self.idle else None
            else:
                number = -1
                alarm = Alarm()
                self.sleepers.append(alarm)
        if ready is not None:
            self.commit_and_finish(number, ready)
        elif number >= 0:
            self.prepare(number, reused)
        else:
            alarm.wait()
        return True

    @cython.cfunc
    def prepare(self, number: int64_t, reused: Stages[object] | None) -> None:
        try:
            stages = reused or self.make_stages()
            stages.prepare(self.items[number])
            self.prepared[number] = stages
        except BaseException as error:
            self.failures.errors[number] = error

    @cython.cfunc
    def commit_and_finish(self, number: int64_t, stages: Stages[object]) -> None:
        try:
            stages.commit(self.items[number])
            with self.lock:
                self.next_to_commit += 1
                self.wake_all()
            stages.finish(self.items[number])
        except BaseException as error:
            self.failures.errors[number] = error
        with self.lock:
            self.idle.append(stages)
            self.in_flight -= 1
            self.wake_all()

    @cython.cfunc
    def wake_all(self) -> None:
        while self.sleepers:
            self.sleepers.pop().ring()
