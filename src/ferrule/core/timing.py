"""How long each pass takes."""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")


class Timings:
    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.seconds: dict[str, float] = {}

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def deferred(self, step: Callable[[], object]) -> Callable[[], object]:
        return lambda: self.run(step)

    def run(self, step: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run a pass, and record its time under its name."""
        started = time.perf_counter()
        result = step(*args, **kwargs)
        name = step.__name__.replace("_", " ")
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started
        return result
