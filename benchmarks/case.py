"""What a benchmark is. Each tool lists its own in a module of `benchmarks.cases`, as CASES."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus.host import llvm_bin
from benchmarks.measure import Command


@dataclass(frozen=True)
class Case:
    """Commands run in the corpus's folder. Each is given a folder of its own for its outputs."""

    name: str
    corpus: str
    ferrule: Callable[[Path], Command]
    peer: Callable[[Path], Command]
    runs: int
    check: Callable[[Path], Command] | None = None  # of ferrule's outputs; it must succeed


def ferrule_command(name: str) -> Path:
    return Path(sys.executable).parent / name


def llvm_command(name: str) -> Path:
    return llvm_bin() / name
