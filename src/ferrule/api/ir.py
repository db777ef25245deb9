"""Linking LLVM modules."""

from __future__ import annotations

import os

from ferrule.api import Result, StrPath, attempt, thread_count, words
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.ir import link as linker
from ferrule.ir.flags import Command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

__all__ = ["link"]


def link(
    arguments: Iterable[StrPath],
    *,
    output: StrPath | None = None,
    text: bool = False,
    only_needed: bool = False,
    internalize: bool = False,
    threads: int | None = None,
) -> Result:
    """Link as `ferrule-ir-link` does. Without an output, the module is the result's `data`."""
    command = Command(expand_response_files(words(arguments), split_gnu))
    options = command.options
    options.output = options.output if output is None else os.fspath(output)
    options.writes_text |= text
    options.only_needed |= only_needed
    options.internalize |= internalize
    options.threads = thread_count(threads, options.threads)
    data, diagnostics = attempt(lambda diagnostics: bytes(run(command, diagnostics).data))
    return Result(diagnostics, data=data)


def run(command: Command, diagnostics: Diagnostics) -> linker.LinkResult:
    """Where `link` and the command meet."""
    if not command.options.inputs:
        raise FerruleError("no input files")
    try:
        return linker.link(command.options, diagnostics)
    finally:
        if "suppress-warnings" in command:
            diagnostics.warnings.clear()
