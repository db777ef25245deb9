"""ferrule-profdata merge."""

from __future__ import annotations

import os
import sys
import time

from ferrule.api import profiles
from ferrule.core.errors import Diagnostics
from ferrule.profiles.merge_flags import options_of, read_merge_flags

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from tqdm import tqdm

    from ferrule.profiles.streams import Sink

SECONDS_BEFORE_PROGRESS = 0.5


class Progress:
    """A bar that appears only once a merge has turned out to be long, since importing it is slow."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        self.started = time.monotonic()
        self.bar: tqdm[NoReturn] | None = None

    def advance(self) -> None:
        self.done += 1
        if self.bar is not None:
            self.bar.update()
        elif self.done < self.total and time.monotonic() - self.started > SECONDS_BEFORE_PROGRESS:
            from tqdm import tqdm

            self.bar = tqdm(desc="merging", total=self.total, initial=self.done, unit="file", leave=False)
        if self.done == self.total:
            self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def run_merge(arguments: list[str], diagnostics: Diagnostics, standard_output: Sink) -> object:
    flags = read_merge_flags(arguments)
    options = options_of(flags)
    options.standard_output = standard_output
    if "dump-input-file-list" in flags:
        standard_output(os.fsencode("".join(f"{item.weight},{item.path}\n" for item in options.inputs)))
        return None
    progress = Progress(len(options.inputs))
    try:
        return profiles.run(options, diagnostics, progress.advance if sys.stderr.isatty() else None)
    finally:
        progress.close()
