"""Running numbered tasks on several threads, with results and errors that do not depend on how many.

The threads are Python's. They overlap only while tasks are in compiled code that has released the GIL. If tasks
fail, the error raised is that of the lowest-numbered one, as it would be on one thread.
"""

from __future__ import annotations

import _thread  # `threading` takes a tenth of a small link's time to import

from ferrule.core.host import processor_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Concatenate, ParamSpec, Protocol, TypeVar

    Item = TypeVar("Item")
    Rest = ParamSpec("Rest")
    Item_contra = TypeVar("Item_contra", contravariant=True)

    class Stages(Protocol[Item_contra]):
        """The work on one item of a pipeline, and the scratch memory that carries it from stage to stage."""

        def prepare(self, item: Item_contra, /) -> None:
            """Runs beside anything else."""

        def commit(self, item: Item_contra, /) -> None:
            """Runs for one item at a time, in their order, so it may change shared tables."""

        def finish(self, item: Item_contra, /) -> None:
            """Runs beside anything else."""


MAX_DEFAULT_THREADS = 16  # past this, threads mostly wait for the GIL between tasks
SMALLEST_THREADED = 8 << 20  # bytes of input; for fewer, threads spend longer handing over the GIL than they save
STAGES_PER_THREAD = 3  # lets a thread go on while the item before its own is slow


class Workers:
    def __init__(self, count: int | None = None) -> None:
        self.count = count or min(processor_count(), MAX_DEFAULT_THREADS)

    def for_each(self, items: Sequence[Item], task: Callable[[Item], object], *, worthwhile: bool = True) -> None:
        """A caller that knows the tasks to be tiny says that other threads are not `worthwhile`."""
        numbered = enumerate(items)
        failures = Failures()

        def work() -> None:
            for number, item in numbered:
                failures.attempt(number, task, item)
                if failures.errors:
                    return

        self.run(work, len(items) if worthwhile else 1, failures)

    def run_all(self, tasks: Sequence[Callable[[], object]], *, worthwhile: bool = True) -> None:
        self.for_each(tasks, lambda task: task(), worthwhile=worthwhile)

    def meanwhile(self, task: Callable[[], object] | None, *, worthwhile: bool = True) -> Helper:
        """Run a task beside the body of a `with` block. With one thread, it runs after the body."""
        return Helper(task, threaded=worthwhile and self.count > 1)

    def sharing(self, task: Callable[[], object] | None) -> Helper:
        """Like `meanwhile`, for a task that threads can share. This thread joins in after the body."""
        return Helper(task, threaded=self.count > 1, is_shared=True)

    def pipeline(
        self, items: Sequence[Item], make_stages: Callable[[], Stages[Item]], *, worthwhile: bool = True
    ) -> None:
        """Take each item through `prepare`, `commit` and `finish`, while its bytes are still in the cache."""
        if items and (self.count == 1 or not worthwhile):
            stages = make_stages()
            for item in items:
                stages.prepare(item)
                stages.commit(item)
                stages.finish(item)
            return
        from ferrule.core.pipeline import Pipeline

        failures = Failures()
        pipeline = Pipeline(items, make_stages, STAGES_PER_THREAD * self.count, failures)
        self.run(pipeline.work, len(items), failures)

    def run(self, work: Callable[[], None], task_count: int, failures: Failures) -> None:
        helpers: list[Helper] = []
        try:
            for _ in range(min(self.count, task_count) - 1):
                helpers.append(Helper(work, threaded=True))
            work()
        except BaseException as error:
            failures.errors[-1] = error  # also tells the others to stop
        for helper in helpers:
            helper.wait()
        if failures.errors:
            raise failures.errors[min(failures.errors)]


def later(function: Callable[..., object], *arguments: object) -> Callable[[], object]:
    """`functools.partial`, without the time that importing it takes."""
    return lambda: function(*arguments)


def with_scratch(make: Callable[[], Item], task: Callable[Concatenate[Item, Rest], object]) -> Callable[Rest, None]:
    """Return a task that is lent scratch memory as its first argument. Only as many are made as are used at once."""
    idle: list[Item] = []

    def run(*args: Rest.args, **kwargs: Rest.kwargs) -> None:
        try:
            scratch = idle.pop()
        except IndexError:
            scratch = make()
        task(scratch, *args, **kwargs)
        idle.append(scratch)

    return run


class Helper:
    """One task on a thread of its own. If the host allows no more threads, it runs when it is waited for."""

    def __init__(self, task: Callable[[], object] | None, *, threaded: bool, is_shared: bool = False) -> None:
        self.task = task
        self.is_shared = is_shared
        self.error: BaseException | None = None
        self.running = _thread.allocate_lock()
        self.running.acquire()
        try:
            self.has_thread = bool(task and threaded and _thread.start_new_thread(self.work, ()))
        except RuntimeError:
            self.has_thread = False

    def work(self) -> None:
        try:
            if self.task:
                self.task()
        except BaseException as error:
            self.error = error
        finally:
            self.running.release()

    def wait(self) -> None:
        if not self.has_thread:
            self.work()
        elif self.is_shared and self.task:
            self.task()
        self.running.acquire()
        if self.error:
            raise self.error

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.wait()
        elif self.has_thread:
            self.running.acquire()


class Failures:
    def __init__(self) -> None:
        self.errors: dict[int, BaseException] = {}

    def attempt(self, number: int, task: Callable[[Item], object], item: Item) -> bool:
        try:
            task(item)
        except BaseException as error:
            self.errors[number] = error
            return False
        return True
