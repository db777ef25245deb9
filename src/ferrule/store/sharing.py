"""Exchanging an object's pieces for the blocks of a pool, and back.

What the object keeps is the flat list of its blocks, as runs of consecutive numbers; how far each line is from the one
in its block; and exceptions. A block's link stands for the first piece of the object that has the block it leads to.
An exception gives the right piece where that is wrong, and where a link was cut because it closed a cycle.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import PREFETCH_DISTANCE, DigestTable, digest_of, mix, mix_bytes
from ferrule.core.span import Span, part, preload, u32
from ferrule.store.blocks import (
    BLOCK_ROOM,
    HEADER_SIZE,
    LINE_COUNT,
    LINK_COUNT,
    NO_BLOCK,
    TEXT_SIZE,
    WORD,
    Blocks,
    lines_start,
    text_start,
)
from ferrule.store.cursors import Cursors
from ferrule.store.parts import Parts, Stream, refill

PENDING = 1 << 31  # marks a piece that is new, and has no block yet
TELLING_RUN = 8  # so many blocks in a row are not shared by chance


@cython.cfunc
@cython.inline
@cython.nogil
def has_pending(links: Span) -> cython.bint:
    combined: int64_t = 0
    for link in range(links.size // WORD):
        combined |= u32(links, WORD * link)
    return combined >= PENDING


@cython.final
@cython.cclass
class Sharer:
    parts: Parts
    numbers: Column32  # of each piece's block
    targets: Buffer  # for each link, the number of the block that it leads to
    seen: Column8
    stack: Column32  # pairs of a piece and its next link
    new_contents: DigestTable
    new_pieces: Column32  # one for each of those
    first_pieces: Column32  # by block; all zero between objects
    run_starts: Cursors
    run_lengths: Stream
    shifts: Stream
    exceptions: Stream
    latest_shared: int64_t  # the newest block of a telling run. The object that brought it is likely a close relative.

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.numbers = Column32(parts.arena)
        self.targets = Buffer(parts.arena)
        self.seen = Column8(parts.arena)
        self.stack = Column32(parts.arena)
        self.new_contents = DigestTable(parts.arena)
        self.new_pieces = Column32(parts.arena)
        self.first_pieces = Column32(parts.arena)
        self.first_pieces.reserve(BLOCK_ROOM)
        self.run_starts = Cursors(parts, "run")
        self.run_lengths = parts.stream("run lengths")
        self.shifts = parts.stream("line shifts")
        self.exceptions = parts.stream("exceptions")

    def share(self, blocks: Blocks) -> None:
        """Find or add a block for each piece. One thread at a time may do this to a pool."""
        count, first_new = self.parts.texts.size, blocks.starts.size
        with cython.nogil:
            clear(self.numbers)
            clear(self.seen)
            clear(self.stack)
            clear(self.new_pieces)
            self.new_contents.reset(count // 4)
            self.numbers.resize(count)
            self.seen.resize(count)
            refill(self.targets, WORD * self.parts.links.size)
            for piece in range(count):
                if not self.seen.get(piece):
                    self.look_up_from(blocks, piece)
            self.add_new_blocks(blocks)
        blocks.index_from(first_new)

    @cython.cfunc
    @cython.nogil
    def look_up_from(self, blocks: Blocks, piece: int64_t) -> None:
        """Look up a piece after all that it leads to."""
        link = self.parts.link_starts.get(piece)
        self.seen.set(piece, True)
        while True:
            if link == self.parts.link_starts.get(piece + 1):
                self.numbers.set(piece, self.look_up(blocks, piece))
                if self.stack.size == 0:
                    return
                piece, link = self.stack.get(self.stack.size - 2), self.stack.get(self.stack.size - 1)
                self.stack.size -= 2
            target = self.parts.links.get(link)
            if not self.seen.get(target):
                self.stack.append(piece)
                self.stack.append(link)
                self.seen.set(target, True)
                piece, link = target, self.parts.link_starts.get(target)
            else:
                self.targets.put32(WORD * link, self.numbers.get(target))  # still NO_BLOCK if this closes a cycle
                link += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def targets_of(self, piece: int64_t) -> Span:
        first = self.parts.link_starts.peek(piece)
        return self.targets.part(WORD * first, WORD * (self.parts.link_starts.peek(piece + 1) - first))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def line_count(self, piece: int64_t) -> int64_t:
        return self.parts.line_starts.get(piece + 1) - self.parts.line_starts.get(piece)

    @cython.cfunc
    @cython.nogil
    def look_up(self, blocks: Blocks, piece: int64_t) -> int64_t:
        """Return a piece's block or, if it is new, PENDING plus the first piece found to be equal to it."""
        text, links = self.parts.texts.get(piece), self.targets_of(piece)
        if not has_pending(links):
            guess = self.numbers.peek(piece - 1) + 1  # saves hashing, and a wait for the table
            if 1 < guess < blocks.starts.size and blocks.matches(guess, text, links, self.line_count(piece)):
                return guess
            number = blocks.find(text, links, self.line_count(piece))
            if number != NO_BLOCK:
                return number
        distinct = self.new_contents.add(mix(mix_bytes(digest_of(text), links), self.line_count(piece), 0))
        if distinct == self.new_pieces.size:
            self.new_pieces.append(piece)
        return PENDING + self.new_pieces.get(distinct)

    @cython.cfunc
    @cython.nogil
    def add_new_blocks(self, blocks: Blocks) -> None:
        """New blocks are numbered in the order of their pieces, so that they form runs."""
        clear(self.new_pieces)
        for piece in range(self.numbers.size):
            if self.numbers.get(piece) >= PENDING:
                twin = self.numbers.get(piece) - PENDING
                if self.numbers.get(twin) >= PENDING:
                    self.numbers.set(twin, blocks.starts.size + self.new_pieces.size)
                    self.new_pieces.append(twin)
                self.numbers.set(piece, self.numbers.get(twin))
        for link in range(self.parts.links.size):
            if u32(self.targets.span(), WORD * link) >= PENDING:
                self.targets.put32(WORD * link, self.numbers.get(self.parts.links.get(link)))
        for row in range(self.new_pieces.size):
            self.add(blocks, self.new_pieces.get(row))

    @cython.cfunc
    @cython.nogil
    def add(self, blocks: Blocks, piece: int64_t) -> None:
        text, links = self.parts.texts.get(piece), self.targets_of(piece)
        start = blocks.append(text, links, self.line_count(piece))
        for line in range(self.parts.line_starts.get(piece), self.parts.line_starts.get(piece + 1)):
            blocks.heap.append32(self.parts.lines.get(line))
        blocks.starts.append(start)

    def describe(self, blocks: Blocks, first_new: int64_t) -> None:
        """After `share`, write the streams from which `gather` gets the pieces back."""
        with cython.nogil:
            self.put_runs(first_new)
            self.note_first_pieces(blocks)
            last: int64_t = 0
            for link in range(self.parts.links.size):
                target = self.parts.links.get(link)
                if self.first_pieces.get(u32(self.targets.span(), WORD * link)) != target:
                    self.exceptions.put(link - last)
                    self.exceptions.put_step(target)
                    last = link
            self.forget_first_pieces()
            for piece in range(self.numbers.size):
                self.put_shifts(blocks.block(self.numbers.get(piece)), piece)

    @cython.cfunc
    @cython.nogil
    def put_runs(self, first_new: int64_t) -> None:
        self.run_starts.reset()
        self.latest_shared = NO_BLOCK
        piece: int64_t = 0
        while piece < self.numbers.size:
            first = self.numbers.get(piece)
            length: int64_t = 1
            while self.numbers.peek(piece + length) == first + length:
                length += 1
            self.run_starts.put(first)
            self.run_starts.recent.set(0, first + length)
            self.run_lengths.put(length)
            if length >= TELLING_RUN and first + TELLING_RUN <= first_new:
                self.latest_shared = max(self.latest_shared, min(first + length, first_new) - 1)
            piece += length

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_shifts(self, block: Span, piece: int64_t) -> None:
        first = self.parts.line_starts.get(piece)
        for line in range(self.line_count(piece)):
            self.shifts.put_step(self.parts.lines.get(first + line) - u32(block, lines_start(block) + WORD * line))

    @cython.cfunc
    @cython.nogil
    def note_first_pieces(self, blocks: Blocks) -> None:
        self.first_pieces.resize(max(self.first_pieces.size, blocks.starts.size))
        for piece in range(self.numbers.size - 1, -1, -1):
            self.first_pieces.set(self.numbers.get(piece), piece)

    @cython.cfunc
    @cython.nogil
    def forget_first_pieces(self) -> None:
        for piece in range(self.numbers.size):
            self.first_pieces.set(self.numbers.get(piece), 0)

    def read_list(self) -> None:
        """Fill `numbers` from the streams."""
        with cython.nogil:
            clear(self.numbers)
            self.run_starts.reset()
            while self.run_lengths.has_more():
                first = self.run_starts.take()
                end = first + self.run_lengths.take()
                self.run_starts.recent.set(0, end)
                for number in range(first, end):
                    self.numbers.append(number)

    def next_unloaded(self, blocks: Blocks, piece: int64_t) -> int:
        """Return the first piece from this one on whose block is not in memory, or the count of pieces."""
        while piece < self.numbers.size and blocks.starts.peek(self.numbers.get(piece)):
            piece += 1
        return piece

    def mark(self, live: Column8) -> None:
        for piece in range(self.numbers.size):
            live.set(self.numbers.get(piece), 1)

    def gather(self, blocks: Blocks) -> None:
        """After `read_list`, make the pieces."""
        with cython.nogil:
            self.note_first_pieces(blocks)
            try:
                for piece in range(self.numbers.size):
                    preload(part(blocks.block(self.numbers.peek(piece + PREFETCH_DISTANCE)), 0, HEADER_SIZE))
                    self.gather_piece(blocks.block(self.numbers.get(piece)))
            finally:
                self.forget_first_pieces()
            link: int64_t = 0
            while self.exceptions.has_more():
                link += self.exceptions.take()
                self.parts.links.set(link, self.exceptions.take_step())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather_piece(self, block: Span) -> None:
        for link in range(u32(block, LINK_COUNT)):
            self.parts.links.append(self.first_pieces.get(u32(block, HEADER_SIZE + WORD * link)))
        for line in range(u32(block, LINE_COUNT)):
            self.parts.lines.append(u32(block, lines_start(block) + WORD * line) + self.shifts.take_step())
        self.parts.add_piece(part(block, text_start(block), u32(block, TEXT_SIZE)))
