"""Merging profiles.

Threads read and check whole files, and reduce each to its counts that are not zero. Those are added to the total one
file at a time, in order. So a bad file leaves no trace, and the result does not depend on the number of threads.
"""

from __future__ import annotations

import os

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import version_of
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.formats.profile.contents import RAW, Contents
from ferrule.formats.profile.reader import ProfileReader, Programs
from ferrule.profiles.inputs import Input
from ferrule.profiles.load import FileBuffer
from ferrule.profiles.options import FAIL_IF_ALL, FAIL_IF_ANY, MergeOptions
from ferrule.profiles.output import write_result
from ferrule.profiles.streams import is_standard_output
from ferrule.profiles.total import Total

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SMALLEST_THREADED_FILE = 128 << 10
SAMPLED_FILES = 16


def merge(options: MergeOptions, diagnostics: Diagnostics, on_progress: Callable[[], object] | None = None) -> Total:
    """`on_progress` is called once for each input."""
    check_request(options)
    merger = Merger(options, diagnostics, on_progress)
    merger.add_inputs()
    merger.check_failures()
    write_result(merger.total, options)
    if options.delete_inputs:
        merger.delete_consumed()
    return merger.total


def check_request(options: MergeOptions) -> None:
    if not options.inputs:
        raise FerruleError("no input files specified")
    is_stream = is_standard_output(options.output)
    if is_stream and options.standard_output is None:
        raise FerruleError("the merged profile needs an output file")
    if is_stream and not options.as_text:
        raise FerruleError("an indexed profile cannot go to standard output; name a file with -o, or pass --text")
    if options.delete_inputs and (is_stream or (os.path.exists(options.output) and not os.path.isfile(options.output))):
        raise FerruleError("--delete-inputs needs an output that is a regular file")


def threads_pay(inputs: list[Input]) -> bool:
    """Small files are mostly Python's work, which threads cannot share."""
    sample = inputs[:: len(inputs) // SAMPLED_FILES + 1]
    mean = sum(os.path.getsize(item.path) for item in sample if os.path.isfile(item.path)) // len(sample)
    return mean >= SMALLEST_THREADED_FILE and mean * len(inputs) >= SMALLEST_THREADED


class Merger:
    def __init__(
        self, options: MergeOptions, diagnostics: Diagnostics, on_progress: Callable[[], object] | None
    ) -> None:
        self.options = options
        self.warnings = diagnostics.warnings
        self.on_progress = on_progress
        self.workers = Workers(options.threads)
        self.programs = Programs(self.workers)
        self.idle_buffers: list[FileBuffer] = []
        self.total = Total(options, diagnostics.warnings)
        self.failures: list[str] = []
        self.consumed: dict[str, os.stat_result] = {}  # the raw files of which everything went into the total

    def add_inputs(self) -> None:
        inputs = self.options.inputs
        self.workers.pipeline(inputs, lambda: InputStages(self), worthwhile=threads_pay(inputs))

    def check_failures(self) -> None:
        mode, failed, count = self.options.failure_mode, len(self.failures), len(self.options.inputs)
        if failed and (mode == FAIL_IF_ANY or (mode == FAIL_IF_ALL and failed == count)):
            hint = f": {failed} of {count} are bad, and --failure-mode=all would skip them" if failed < count else ""
            raise FerruleError(*self.failures, f"no profile can be merged{hint}")
        self.warnings += self.failures

    def delete_consumed(self) -> None:
        for path, before in self.consumed.items():
            try:
                now = os.stat(path)
                if os.path.samestat(now, os.stat(self.options.output)):
                    continue
                if os.path.samestat(before, now) and version_of(before) == version_of(now):
                    os.unlink(path)
                else:
                    self.warnings.append(f"{path}: not deleted, because it changed after it was read")
            except FileNotFoundError:
                pass
            except OSError as error:
                self.warnings.append(f"cannot delete {path}: {error.strerror}")


class InputStages:
    def __init__(self, merger: Merger) -> None:
        self.merger = merger
        self.reader = ProfileReader(merger.programs)
        self.outcome: tuple[Contents, os.stat_result] | str = ""  # or why the file is bad

    def prepare(self, item: Input) -> None:
        try:
            buffer = self.merger.idle_buffers.pop()
        except IndexError:
            buffer = FileBuffer()
        try:
            source, status = buffer.read(item.path)
            with source:
                self.outcome = self.reader.read(source.data), status
        except FerruleError as error:
            self.outcome = str(error)
        self.merger.idle_buffers.append(buffer)

    def commit(self, item: Input) -> None:
        merger = self.merger
        if isinstance(self.outcome, str):
            merger.failures.append(self.outcome)
        else:
            self.add(item, *self.outcome)
        if merger.on_progress:
            merger.on_progress()

    def add(self, item: Input, contents: Contents, status: os.stat_result) -> None:
        merger = self.merger
        try:
            is_whole = merger.total.add(item, contents)
        except FerruleError as error:
            merger.failures.append(str(error))
            return
        if merger.options.delete_inputs and is_whole and contents.form == RAW and os.path.isfile(item.path):
            merger.consumed.setdefault(item.path, status)

    def finish(self, item: Input) -> None:
        self.outcome = ""
