"""Exchanging an object's pieces for the blocks of a pool, and back.

What the object keeps is the flat list of its blocks, as runs of consecutive numbers; how far each line is from the one
in its block; and exceptions. A block's link stands for the first piece of the object that has the block it leads to.
An exception gives the right piece where that is wrong, and where a link was cut because it closed a cycle.

The blocks that an object brought come in their order, between older ones. So many runs start at the **frontier**, which
is as far as the list has got through them.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, add_rows, clear
from ferrule.core.digest import PREFETCH_DISTANCE, DigestTable, digest_of, mix, mix_bytes
from ferrule.core.numbers import narrow
from ferrule.core.span import NOT_FOUND, Span, part, preload, require, rest, u32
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
    tag_of,
    text_start,
)
from ferrule.store.cursors import Cursors
from ferrule.store.parts import Parts, Stream, refill
from ferrule.store.split.places import Ranges

PENDING = 1 << 31  # marks a piece that is new, and has no block yet
FEW_WORDS = 8
LOOK_AHEAD = 8
LONGEST_GAP = 256  # that the frontier crosses, where an edit has left blocks out
MOST_PIECES = 1 << 28
ROWS_PER_BYTE = 4  # an object has fewer pieces than this for each byte, and fewer links and lines
SPARE_ROWS = 1 << 20
TELLING_RUN = 8  # so many blocks in a row are not shared by chance


@cython.cfunc
@cython.inline
@cython.nogil
def has_pending(links: Span) -> cython.bint:
    combined: int64_t = 0
    for link in range(links.size // WORD):
        combined |= u32(links, WORD * link)
    return combined >= PENDING


@cython.cfunc
@cython.inline
@cython.nogil
def advanced(frontier: int64_t, first: int64_t, end: int64_t) -> int64_t:
    return end if first - LONGEST_GAP <= frontier < end else frontier


@cython.cfunc
@cython.inline
@cython.nogil
def append_words(column: Column32, words: Span, count: int64_t) -> None:
    """Most counts are small, and vary. Copying a few words too many saves a branch that is hard to predict."""
    require(words, 0, WORD * count, b"a block extends past the end of its pool")
    row = add_rows(column, count)
    if count <= FEW_WORDS and words.size >= WORD * FEW_WORDS and column.capacity - row >= FEW_WORDS:
        memcpy(column.data + WORD * row, words.data, WORD * FEW_WORDS)
        column.dirty = max(column.dirty, row + FEW_WORDS)
    else:
        memcpy(column.data + WORD * row, words.data, WORD * count)


@cython.final
@cython.cclass
class Sharer:
    parts: Parts
    numbers: Column32  # of each piece's block
    targets: Buffer  # for each link, the number of the block that it leads to
    seen: Column8
    stack: Column32  # pairs of a piece and its next link
    coming_tags: Column32
    new_contents: DigestTable
    new_pieces: Column32  # one for each of those
    first_pieces: Column32  # by block; all zero between objects
    run_starts: Cursors
    runs: Stream  # the first frontier, and then for each run 2 * its length + whether it starts at the frontier
    found_runs: Ranges
    piece_count: int64_t  # in those runs
    loaded_runs: int64_t
    shifts: Stream
    steady_shift: int64_t  # the last that came twice in a row. Others are written as their distance from it.
    v1_run_lengths: Stream
    v1_shifts: Stream  # as steps
    exceptions: Stream
    latest_shared: int64_t  # the newest block of a telling run. The object that brought it is likely a close relative.

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.numbers = Column32(parts.arena)
        self.targets = Buffer(parts.arena)
        self.seen = Column8(parts.arena)
        self.stack = Column32(parts.arena)
        self.coming_tags = Column32(parts.arena, LOOK_AHEAD)
        self.new_contents = DigestTable(parts.arena)
        self.new_pieces = Column32(parts.arena)
        self.first_pieces = Column32(parts.arena)
        self.first_pieces.reserve(BLOCK_ROOM // 2)
        self.run_starts = Cursors(parts, "run")
        self.runs = parts.stream("runs")
        self.found_runs = Ranges(parts.arena)
        self.shifts = parts.stream("shifts")
        self.v1_run_lengths = parts.stream("run lengths")
        self.v1_shifts = parts.stream("line shifts")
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
                self.look_ahead(blocks, piece + LOOK_AHEAD)
                if not self.seen.get(piece):
                    self.look_up_from(blocks, piece)
            self.add_new_blocks(blocks)
        blocks.index_from(first_new)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def look_ahead(self, blocks: Blocks, piece: int64_t) -> None:
        """A search waits for memory twice. Start on both early, for a piece whose links have their blocks already."""
        blocks.expect_block(self.coming_tags.get((piece + LOOK_AHEAD // 2) & (LOOK_AHEAD - 1)))
        if piece >= self.numbers.size or self.seen.get(piece):
            return
        for link in range(self.parts.link_starts.get(piece), self.parts.link_starts.get(piece + 1)):
            number = self.numbers.get(self.parts.links.get(link))
            if not NO_BLOCK < number < PENDING:
                return
            self.targets.put32(WORD * link, number)
        tag = tag_of(self.parts.texts.get(piece), self.targets_of(piece))
        self.coming_tags.set(piece & (LOOK_AHEAD - 1), tag)
        blocks.expect(tag)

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
            self.first_pieces.resize(max(self.first_pieces.size, blocks.starts.size + 1))
            self.find_runs(first_new)
            self.put_runs()
            self.note_first_pieces(blocks)
            last: int64_t = 0
            for link in range(self.parts.links.size):
                target = self.parts.links.get(link)
                if self.first_pieces.get(u32(self.targets.span(), WORD * link)) != target:
                    self.exceptions.put(link - last)
                    self.exceptions.put_step(target)
                    last = link
            self.forget_first_pieces()
            self.steady_shift = 0
            for piece in range(self.numbers.size):
                self.put_shifts(blocks.block(self.numbers.get(piece)), piece)

    @cython.cfunc
    @cython.nogil
    def find_runs(self, first_new: int64_t) -> None:
        self.found_runs.forget()
        self.latest_shared = NO_BLOCK
        piece: int64_t = 0
        while piece < self.numbers.size:
            first = self.numbers.get(piece)
            length: int64_t = 1
            while self.numbers.peek(piece + length) == first + length:
                length += 1
            self.found_runs.add(first, length)
            if length >= TELLING_RUN and first + TELLING_RUN <= first_new:
                self.latest_shared = max(self.latest_shared, min(first + length, first_new) - 1)
            piece += length

    @cython.cfunc
    @cython.nogil
    def longest_chain(self) -> int64_t:
        """Return the last of the most runs that each go on where an earlier one ended."""
        best: int64_t = 0
        most: int64_t = 0
        for run in range(self.found_runs.starts.size):
            first = self.found_runs.starts.get(run)
            count = self.first_pieces.get(first) + 1  # borrowed
            self.first_pieces.set(first + self.found_runs.sizes.get(run), count)
            if count > most:
                best, most = run, count
        for run in range(self.found_runs.starts.size):
            self.first_pieces.set(self.found_runs.starts.get(run) + self.found_runs.sizes.get(run), 0)
        return best

    @cython.cfunc
    @cython.nogil
    def first_frontier(self) -> int64_t:
        """It follows from the list alone, so that the next version, which finds these blocks old, gets the same."""
        last = self.longest_chain()
        frontier = self.found_runs.starts.get(last)
        for run in range(last - 1, -1, -1):
            first = self.found_runs.starts.get(run)
            if first < frontier <= first + self.found_runs.sizes.get(run) + LONGEST_GAP:
                frontier = first
        return frontier

    @cython.cfunc
    @cython.nogil
    def put_runs(self) -> None:
        self.run_starts.reset()
        frontier = self.first_frontier()
        self.runs.put(frontier)
        for run in range(self.found_runs.starts.size):
            first, length = self.found_runs.starts.get(run), self.found_runs.sizes.get(run)
            self.runs.put(2 * length + (first == frontier))
            if first != frontier:
                self.run_starts.put(first)
                self.run_starts.recent.set(0, first + length)
            frontier = advanced(frontier, first, first + length)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_shifts(self, block: Span, piece: int64_t) -> None:
        first = self.parts.line_starts.get(piece)
        for line in range(self.line_count(piece)):
            shift = self.parts.lines.get(first + line) - u32(block, lines_start(block) + WORD * line)
            self.shifts.put_signed(shift - self.steady_shift)
            self.note_shift(shift)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_shift(self) -> int64_t:
        if self.v1_shifts.data.size:
            return self.v1_shifts.take_step()
        self.note_shift(self.steady_shift + self.shifts.take_signed())
        return self.shifts.last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note_shift(self, shift: int64_t) -> None:
        if shift == self.shifts.last:
            self.steady_shift = shift
        self.shifts.last = shift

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
        """Fill `found_runs` from the streams. They are spelt out only once their blocks have turned out to exist."""
        with cython.nogil:
            self.found_runs.forget()
            self.piece_count = self.loaded_runs = 0
            self.run_starts.reset()
            while self.v1_run_lengths.has_more():
                self.take_run(self.v1_run_lengths.take())
            frontier = self.runs.take() if self.runs.has_more() else NO_BLOCK
            while self.runs.has_more():
                run = self.runs.take()
                end = self.list_run(frontier, run >> 1) if run & 1 else self.take_run(run >> 1)
                frontier = advanced(frontier, end - (run >> 1), end)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_run(self, length: int64_t) -> int64_t:
        end = self.list_run(self.run_starts.take(), length)
        self.run_starts.recent.set(0, end)
        return end

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def list_run(self, first: int64_t, length: int64_t) -> int64_t:
        """Return the block after it."""
        self.piece_count = narrow(self.piece_count + length, MOST_PIECES)
        self.found_runs.add(first, length)
        return first + length

    def next_unloaded(self, blocks: Blocks) -> int:
        """Return a listed block that is not in memory, or NOT_FOUND."""
        while self.loaded_runs < self.found_runs.starts.size:
            first = self.found_runs.starts.get(self.loaded_runs)
            for number in range(first, first + self.found_runs.sizes.get(self.loaded_runs)):
                if not blocks.starts.peek(number):
                    return number
            self.loaded_runs += 1
        return NOT_FOUND

    def mark(self, live: Column8) -> None:
        for run in range(self.found_runs.starts.size):
            first = self.found_runs.starts.get(run)
            for number in range(first, first + self.found_runs.sizes.get(run)):
                live.set(number, 1)

    @cython.cfunc
    @cython.nogil
    def spell_out_runs(self, most: int64_t) -> None:
        clear(self.numbers)
        row = add_rows(self.numbers, narrow(self.piece_count, most))
        for run in range(self.found_runs.starts.size):
            first = self.found_runs.starts.get(run)
            for number in range(first, first + self.found_runs.sizes.get(run)):
                self.numbers.set(row, number)
                row += 1

    def gather(self, blocks: Blocks, size: int64_t) -> None:
        """After `read_list`, make the pieces of an object of this size."""
        most = ROWS_PER_BYTE * size + SPARE_ROWS
        with cython.nogil:
            self.spell_out_runs(most)
            self.note_first_pieces(blocks)
            self.steady_shift = 0
            try:
                self.copy_pieces(blocks, most)
                for link in range(self.parts.links.size):
                    self.parts.links.set(link, self.first_pieces.get(self.parts.links.get(link)))
                for line in range(self.parts.lines.size):
                    self.parts.lines.set(line, self.parts.lines.get(line) + self.take_shift())
            finally:
                self.forget_first_pieces()
            wrong: int64_t = 0
            while self.exceptions.has_more():
                wrong += self.exceptions.take()
                self.parts.links.set(wrong, self.exceptions.take_step())

    @cython.cfunc
    @cython.nogil
    def copy_pieces(self, blocks: Blocks, most: int64_t) -> None:
        """Make pieces that still have the links and the lines of their blocks."""
        for piece in range(self.numbers.size):
            preload(part(blocks.block(self.numbers.peek(piece + PREFETCH_DISTANCE)), 0, HEADER_SIZE))
            block = blocks.block(self.numbers.get(piece))
            append_words(self.parts.links, rest(block, HEADER_SIZE), u32(block, LINK_COUNT))
            append_words(self.parts.lines, rest(block, lines_start(block)), u32(block, LINE_COUNT))
            narrow(self.parts.links.size + self.parts.lines.size, most)
            self.parts.add_piece(part(block, text_start(block), u32(block, TEXT_SIZE)))
