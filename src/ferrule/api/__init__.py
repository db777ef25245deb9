"""ferrule's public Python interface, on which its commands are built. docs/api.md is its manual.

There is a module for each tool, so a program imports only what it uses: `windows`, `macho`, `ir`, `profiles`, `store`
and `report`. What their `__all__` lists is public. Everything else in ferrule may change in any release.

A call raises FerruleError if it fails. It never prints or exits, and any number may run at once on different threads.
"""

from __future__ import annotations

import gc
import os

from ferrule.core.errors import Diagnostics, FerruleError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    Outcome = TypeVar("Outcome")

__all__ = ["FerruleError", "Result", "StrPath"]

StrPath = str | os.PathLike[str]
MIDDLE_GENERATION, OLDEST_GENERATION = 1, 2


class Result:
    """What a command would have printed. It holds none of the work's memory, and no file."""

    def __init__(self, diagnostics: Diagnostics, notes: Iterable[str] = (), data: bytes = b"") -> None:
        self.warnings: list[str] = diagnostics.warnings
        self.notes: list[str] = list(notes)  # the lines that flags such as -why_load and /LIST ask for
        self.data: bytes = data  # the linked module, if `ir.link` was given no file for it

    def __repr__(self) -> str:
        return f"<Result with {len(self.warnings)} warnings>"


def words(arguments: Iterable[StrPath]) -> list[str]:
    """Text is a word of a command line. A path object is always a file, even if its name looks like a flag."""
    if isinstance(arguments, str):
        raise TypeError("the arguments must be a list of words, not one string")
    return [each if isinstance(each, str) else file_word(each) for each in arguments]


def file_word(path: StrPath) -> str:
    name = os.fspath(path)
    return os.path.join(os.curdir, name) if name.startswith(("-", "@")) else name


def thread_count(threads: int | None, default: int | None = None) -> int | None:
    if threads is not None and threads < 1:
        raise FerruleError(f"threads must be above zero, not {threads}")
    return threads or default


def attempt(work: Callable[[Diagnostics], Outcome]) -> tuple[Outcome, Diagnostics]:
    """The warnings that came before a failure often explain it, so they become the exception's notes."""
    diagnostics, promotions_before = Diagnostics(), promotions()
    try:
        outcome = work(diagnostics)
    except FerruleError as error:
        for warning in diagnostics.warnings:
            error.add_note(f"warning: {warning}")
        raise
    if hasattr(outcome, "memory"):  # which is for a command, to spare it the freeing
        outcome.memory = None
    # A link's tables are in cycles, and are gigabytes in so few objects that the collector might not come for hours.
    gc.collect(MIDDLE_GENERATION if promotions() == promotions_before else OLDEST_GENERATION)
    return outcome, diagnostics


def promotions() -> int:
    """Count the collections that moved objects into the oldest generation, which is slow to search."""
    return sum(generation["collections"] for generation in gc.get_stats()[MIDDLE_GENERATION:])
