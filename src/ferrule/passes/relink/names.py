"""The names of a link's symbols, saved with their digests, so that an object's record needs only their numbers."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.digest import DigestColumn
from ferrule.core.span import Span, part, preload
from ferrule.passes.relink.records import lend_record
from ferrule.passes.relink.state import Memo

NAMES_AHEAD = 16


@cython.final
@cython.cclass
class SavedNames:
    """A name's number is the id that its symbol had."""

    label: str  # tells the tables of several links in one state apart
    text: Buffer
    starts: Column32  # with one more for the end
    digests: DigestColumn

    def __init__(self, arena: Arena, label: str = "") -> None:
        self.label = label
        self.text, self.starts, self.digests = Buffer(arena), Column32(arena), DigestColumn(arena)

    def __len__(self) -> int:
        return self.digests.size

    def load(self, memo: Memo) -> None:
        lend_record(memo.require(f"{self.label} name text"), self.text)
        lend_record(memo.require(f"{self.label} name starts"), self.starts)
        lend_record(memo.require(f"{self.label} name digests"), self.digests)

    def save(self, memo: Memo, names: SpanColumn, digests: DigestColumn) -> None:
        with cython.nogil:
            clear(self.starts)
            for symbol in range(names.size):
                self.starts.append(names.get(symbol).size)
            self.starts.append(0)
            self.text.reserve(self.starts.counts_to_starts())
            self.text.resize(self.starts.get(names.size))
            for symbol in range(names.size):
                preload(names.get(symbol + NAMES_AHEAD))
                self.text.put(self.starts.get(symbol), names.get(symbol))
        memo.write(f"{self.label} name text", self.text.view())
        memo.write(f"{self.label} name starts", self.starts.view())
        memo.write(f"{self.label} name digests", digests.view())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def name(self, number: int64_t) -> Span:
        start = self.starts.peek(number)
        return part(self.text.span(), start, self.starts.peek(number + 1) - start)
