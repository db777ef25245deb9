"""Timing whole processes, in turn, so that whatever disturbs the machine disturbs each of them alike."""

import os
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus.host import BuildError

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, in the process and in the kernel
    memory: float  # MiB resident at the peak, mapped files included


def run_once(command: Command, folder: Path) -> Cost:
    os.sync()  # or one run would pay for writing out another's files
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise BuildError(f"exit status {process.returncode} from {shlex.join(map(str, command))}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median_costs(
    commands: Sequence[Command], folder: Path, runs: int, before_each: Callable[[int], None]
) -> list[Cost]:
    """One more round comes first, to fill the page cache. `before_each` is given the number of the command."""
    rounds = []
    for _ in range(1 + runs):
        costs = []
        for number, command in enumerate(commands):
            before_each(number)
            costs.append(run_once(command, folder))
        rounds.append(costs)
    return [
        Cost(*(statistics.median(getattr(cost, field) for cost in costs) for field in ("wall", "cpu", "memory")))
        for costs in zip(*rounds[1:], strict=True)
    ]
