"""Labelling things by their digests, in the order in which they first come.

A relink meets nearly all of the things that the last full link did, though perhaps in another order. It borrows that
link's table, and knows most things by their numbers there, so it neither hashes them nor builds a table of its own.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column32, clear, expect_row
from ferrule.core.digest import GUESSED_AT_ONCE, Digest, DigestColumn, DigestTable
from ferrule.core.span import NOT_FOUND


@cython.final
@cython.cclass
class Numbering:
    """Labels rise from `first` by `step`. Something is new if it gets the label that was `next`. None has label 0."""

    first: int64_t
    step: int64_t
    next: int64_t
    table: DigestTable  # in a relink, only of what the saved table lacks
    is_relinking: cython.bint
    labels: Column32  # in a relink, by number in `table`
    saved_table: DigestTable
    saved_labels: Column32  # by saved number, from row `first_saved`; 0 until it is met
    first_saved: int64_t
    guesses: Column32  # from the last `guess_batch`

    def __init__(self, arena: Arena, expected: int64_t, first: int64_t, step: int64_t) -> None:
        self.first, self.step, self.next = first, step, first
        self.table, self.saved_table = DigestTable(arena, expected), DigestTable(arena)
        self.labels, self.saved_labels, self.guesses = Column32(arena), Column32(arena), Column32(arena)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, digest: Digest) -> int64_t:
        if self.is_relinking:
            return self.add_in_relink(digest)
        label = self.first + self.step * self.table.add(digest)
        self.next = max(self.next, label + self.step)
        return label

    @cython.cfunc
    @cython.nogil
    def add_in_relink(self, digest: Digest) -> int64_t:
        number = self.saved_table.find(digest)
        if number != NOT_FOUND:
            return self.add_saved(number)
        number = self.table.add(digest)
        if number == self.labels.size:
            self.labels.append(self.take_next())
        return self.labels.get(number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_saved(self, number: int64_t) -> int64_t:
        if not self.saved_labels.get(self.first_saved + number):
            self.saved_labels.set(self.first_saved + number, self.take_next())
        return self.saved_labels.get(self.first_saved + number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_unique(self) -> int64_t:
        """Return a label that no digest will have."""
        if not self.is_relinking:
            self.table.skip_number()
        return self.take_next()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def take_next(self) -> int64_t:
        self.next += self.step
        return self.next - self.step

    @cython.cfunc
    @cython.nogil
    def find(self, digest: Digest) -> int64_t:
        """Return a digest's label, or 0."""
        number = self.saved_table.find(digest) if self.is_relinking else NOT_FOUND
        if number != NOT_FOUND:
            return self.saved_labels.get(self.first_saved + number)
        number = self.table.find(digest)
        if number == NOT_FOUND:
            return 0
        return self.labels.get(number) if self.is_relinking else self.first + self.step * number

    @cython.cfunc
    @cython.nogil
    def add_all(self, digests: DigestColumn, labels: Column32) -> None:
        clear(labels)
        for row in range(digests.size):
            self.expect(digests, row)
            labels.append(self.add(digests.get(row)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect(self, digests: DigestColumn, row: int64_t) -> None:
        """Call this before adding each row of a column."""
        if row & (GUESSED_AT_ONCE - 1) == 0:
            if self.is_relinking:
                guess_batch(self.saved_table, digests, row, self.guesses)
            else:
                guess_batch(self.table, digests, row, self.guesses)


@cython.cfunc
@cython.nogil
def guess_batch(table: DigestTable, digests: DigestColumn, first: int64_t, guesses: Column32) -> None:
    """Give each digest of a batch one more than its likely number, and start fetching the slots of the next batch.

    A processor waits for the addresses of many pages at once only in a loop as short as these.
    """
    end = min(first + GUESSED_AT_ONCE, digests.size)
    for row in range(end if first else 0, min(end + GUESSED_AT_ONCE, digests.size)):
        table.expect(digests.get(row))
    guesses.resize(end - first)
    for row in range(first, end):
        guesses.set(row - first, table.guess(digests.get(row)) + 1)


@cython.cfunc
@cython.nogil
def expect_all(column: Column, rows: Column32) -> None:
    for position in range(rows.size):
        expect_row(column, rows.peek(position))
