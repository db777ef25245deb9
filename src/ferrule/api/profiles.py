"""Merging, reading and comparing instrumentation profiles."""

from __future__ import annotations

import os

from ferrule.api import Result, StrPath, attempt, thread_count, words
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import Diagnostics
from ferrule.core.names import printable
from ferrule.profiles.load import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Literal

    from ferrule.profiles.options import MergeOptions
    from ferrule.profiles.streams import Sink
    from ferrule.profiles.total import Total

__all__ = ["Function", "merge", "order", "overlap", "read", "show"]


class Function:
    def __init__(self, name: str, hash: int, counters: list[int]) -> None:
        self.name: str = name
        self.hash: int = hash  # of its control flow, which tells versions of one function apart
        self.counters: list[int] = counters

    def __repr__(self) -> str:
        return f"Function({self.name!r}, {self.hash:#x}, {self.counters})"


def merge(
    arguments: Iterable[StrPath],
    *,
    output: StrPath | None = None,
    text: bool = False,
    sparse: bool = False,
    compiler: str | None = None,
    failure_mode: Literal["any", "all", "warn"] | None = None,
    threads: int | None = None,
    progress: Callable[[], object] | None = None,
) -> Result:
    """Merge as `ferrule-profdata merge` does. `progress` is called once for each input, on any thread."""
    from ferrule.profiles.merge_flags import options_of, read_merge_flags

    keywords = {"output": output, "for": compiler, "failure-mode": failure_mode}
    flags = read_merge_flags(expand_response_files(words(arguments), split_gnu))
    flags.values |= {name: [os.fspath(value)] for name, value in keywords.items() if value is not None}
    options = options_of(flags)
    options.as_text |= text
    options.sparse |= sparse
    options.threads = thread_count(threads, options.threads)
    if "dump-input-file-list" in flags:
        return Result(Diagnostics(), (f"{item.weight},{item.path}" for item in options.inputs))
    return Result(attempt(lambda diagnostics: run(options, diagnostics, progress))[1])


def read(path: StrPath) -> list[Function]:
    """Return the functions of a raw, indexed or text profile, in the file's order."""
    profile, _ = load(os.fspath(path))
    functions = profile.functions
    return [
        Function(printable(functions.name(row)), functions.hash(row), profile.counters_of(row))
        for row in range(len(profile))
    ]


def show(arguments: Iterable[StrPath]) -> str:
    """Return what `ferrule-profdata show` prints."""
    return printed_by("show", arguments)


def overlap(arguments: Iterable[StrPath]) -> str:
    """Return what `ferrule-profdata overlap` prints."""
    return printed_by("overlap", arguments)


def order(arguments: Iterable[StrPath]) -> str:
    """Return what `ferrule-profdata order` prints."""
    return printed_by("order", arguments)


def printed_by(command: str, arguments: Iterable[StrPath]) -> str:
    expanded, printed = expand_response_files(words(arguments), split_gnu), bytearray()
    attempt(lambda _: run_report(command, expanded, printed.extend))
    return os.fsdecode(bytes(printed))


def run(options: MergeOptions, diagnostics: Diagnostics, progress: Callable[[], object] | None) -> Total:
    """Where `merge` and the command meet."""
    from ferrule.profiles import merge as merger

    return merger.merge(options, diagnostics, progress)


def run_report(command: str, arguments: list[str], standard_output: Sink) -> None:
    """Where `show`, `overlap` and `order` meet their commands."""
    if command == "show":
        from ferrule.profiles.reports.show import write_report
    elif command == "overlap":
        from ferrule.profiles.reports.overlap import write_report
    else:
        from ferrule.profiles.reports.order import write_report
    write_report(arguments, standard_output)
