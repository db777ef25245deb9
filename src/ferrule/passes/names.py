"""The names of a link's symbols. A symbol's id says when its name was first mentioned, and 0 is none."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, append_rows, clear, rows_of
from ferrule.core.digest import GUESSED_AT_ONCE, Digest, DigestColumn, digest_of
from ferrule.core.span import Span, borrow, literal, part
from ferrule.passes.numbering import Numbering


@cython.final
@cython.cclass
class Names:
    """A relink also has those of the last full link. A saved name's number is one less than the id that it had."""

    text: SpanColumn  # by symbol
    numbering: Numbering
    saved_text: Buffer
    saved_starts: Column32  # by the id that it had, with one more for the end

    def __init__(self, arena: Arena, expected: int64_t) -> None:
        self.text, self.numbering = SpanColumn(arena), Numbering(arena, expected, 1, 1)
        self.saved_text, self.saved_starts = Buffer(arena), Column32(arena)
        self.text.append(literal(b""))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, name: Span, digest: Digest) -> int64_t:
        symbol = self.numbering.add(digest)
        if symbol == self.text.size:
            self.text.append(name)
        return symbol

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_saved(self, saved: int64_t) -> int64_t:
        symbol = self.numbering.add_saved(saved - 1)
        if symbol == self.text.size:
            self.text.append(self.saved_name(saved))
        return symbol

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_local(self, name: Span) -> int64_t:
        """Return a symbol that cannot be found by its name."""
        self.text.append(name)
        return self.numbering.add_unique()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def saved_name(self, saved: int64_t) -> Span:
        start = self.saved_starts.peek(saved)
        return part(self.saved_text.span(), start, self.saved_starts.peek(saved + 1) - start)

    @cython.cfunc
    def find(self, name: bytes) -> int64_t:
        view = memoryview(name)
        return self.numbering.find(digest_of(borrow(view)))


@cython.final
@cython.cclass
class Mentions:
    """The names in one object's claims. Each has its text and digest or, in a relink, the id that it had."""

    names: Names
    text: SpanColumn
    digests: DigestColumn
    saved: Column32

    def __init__(self, names: Names) -> None:
        arena = names.text.arena
        self.names, self.text, self.digests, self.saved = names, SpanColumn(arena), DigestColumn(arena), Column32(arena)

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.text)
        clear(self.digests)
        clear(self.saved)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, name: Span, is_local: cython.bint) -> None:
        self.text.append(name)
        self.digests.append(Digest(0, 0) if is_local else digest_of(name))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def name(self, row: int64_t) -> Span:
        return self.names.saved_name(self.saved.peek(row)) if self.saved.peek(row) else self.text.get(row)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol(self, row: int64_t) -> int64_t:
        """Return a name's symbol, which may be new."""
        if self.saved.peek(row):
            return self.names.add_saved(self.saved.peek(row))
        return self.names.add(self.text.get(row), self.digests.get(row))

    @cython.cfunc
    @cython.nogil
    def guess_batch(self, first: int64_t) -> None:
        """Find the likely symbols of GUESSED_AT_ONCE rows, from a multiple of that, so that they can be fetched."""
        if self.saved.size:
            clear(self.names.numbering.guesses)
            append_rows(
                self.names.numbering.guesses, rows_of(self.saved, first, min(GUESSED_AT_ONCE, self.saved.size - first))
            )
        else:
            self.names.numbering.expect(self.digests, first)
        if self.names.numbering.is_relinking:
            look_up_all(self.names.numbering.saved_labels, self.names.numbering.guesses)


@cython.cfunc
@cython.nogil
def look_up_all(labels: Column32, saved: Column32) -> None:
    for row in range(saved.size):
        saved.set(row, labels.peek(saved.get(row) - 1))
