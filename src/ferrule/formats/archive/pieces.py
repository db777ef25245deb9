"""A file whose bytes lie in many places, as those of a new archive do.

A file system takes one write at a time, and a large one costs it far less for each byte than a small one. So threads
gather the pieces into windows, and write those.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import SpanColumn, clear
from ferrule.core.outputs import OutputFile
from ferrule.core.span import part, rest
from ferrule.core.threads import SMALLEST_THREADED, Workers, with_scratch
from ferrule.core.transfers import RangeWriter

WINDOW_SIZE = 512 << 10  # small enough to stay in the cache between gathering and writing


@cython.final
@cython.cclass
class Pieces:
    spans: SpanColumn
    starts: list[int]  # with one more for the end
    size: int64_t

    def __init__(self, arena: Arena, pieces: list[bytes | memoryview]) -> None:
        self.spans = SpanColumn(arena)
        for piece in pieces:
            self.spans.append(arena.hold(memoryview(piece)))
        self.starts = list(accumulate(map(len, pieces), initial=0))
        self.size = self.starts[-1]

    def gather(self, window: Buffer, start: int64_t) -> None:
        row: int64_t = bisect_right(self.starts, start) - 1
        skipped: int64_t = start - self.starts[row]
        with cython.nogil:
            clear(window)
            window.reserve(WINDOW_SIZE)
            while window.size < WINDOW_SIZE and row < self.spans.size:
                piece = rest(self.spans.get(row), skipped)
                window.append(part(piece, 0, min(piece.size, WINDOW_SIZE - window.size)))
                row, skipped = row + 1, 0

    def write_window(self, window: Buffer, start: int64_t, writer: RangeWriter) -> None:
        self.gather(window, start)
        with cython.nogil:
            writer.write(start, window.span())

    def write(self, file: OutputFile, workers: Workers) -> None:
        file.grow(self.size)
        writer, write = RangeWriter(file), with_scratch(lambda: Buffer(self.spans.arena), self.write_window)
        starts = range(0, self.size, WINDOW_SIZE)
        workers.for_each(starts, lambda start: write(start, writer), worthwhile=self.size > SMALLEST_THREADED)

    def are_in(self, path: str) -> bool:
        window = Buffer(self.spans.arena)
        try:
            with open(path, "rb") as file:
                for start in range(0, self.size, WINDOW_SIZE):
                    self.gather(window, start)
                    if file.read(window.size) != bytes(window.view()):
                        return False
                return not file.read(1)
        except OSError:
            return False
