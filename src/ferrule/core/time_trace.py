"""When each pass ran, and on which thread, in the JSON that Perfetto and Chrome's trace viewer read."""

from __future__ import annotations

import json
import os
import threading
import time

from ferrule.core.timing import Timings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.timing import Arguments, Result

MICROSECONDS = 1_000_000


class TracedTimings(Timings):
    def __init__(self) -> None:
        super().__init__()
        self.beginning = time.time()
        self.events: list[dict[str, object]] = []

    def run(self, step: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        start = self.elapsed()
        result = super().run(step, *args, **kwargs)
        span = {"ts": round(start * MICROSECONDS), "dur": round((self.elapsed() - start) * MICROSECONDS)}
        self.events.append(event(step.__name__.replace("_", " "), "X") | span)
        return result

    def trace(self, program: str) -> bytes:
        names = [event(kind, "M") | {"args": {"name": program}} for kind in ("process_name", "thread_name")]
        trace = {"beginningOfTime": round(self.beginning * MICROSECONDS), "traceEvents": [*self.events, *names]}
        return json.dumps(trace).encode()


def event(name: str, phase: str) -> dict[str, object]:
    return {"name": name, "ph": phase, "pid": os.getpid(), "tid": threading.get_native_id()}
