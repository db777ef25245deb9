"""A pool's blocks in memory. A block is a piece that has been stored, and its links are the numbers of other blocks.

Blocks are numbered from 1, in the order in which they came. Each lies in the heap as

    text size, link count, line count    32 bits each
    links, text, lines

where the lines are those that it had when it was first seen. One thread at a time may add blocks, while others read.
"""

import cython
from cython.cimports.ferrule.core.intrinsics import prefetch
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, add_rows, clear
from ferrule.core.digest import PREFETCH_DISTANCE, digest_of, mix_bytes
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import NOT_FOUND, Span, c_string, damaged, equal, find, part, rest, u32
from ferrule.store.cursors import Cursors
from ferrule.store.parts import Parts, Stream

WORD = 4
TEXT_SIZE = 0
LINK_COUNT = 4
LINE_COUNT = 8
HEADER_SIZE = 12
NO_BLOCK = 0

# The sorts of block in a group.
NAME = 0
LINKED = 1
OTHER = 2

HEAP_ROOM = 1 << 30  # address space, which costs nothing until it is used
BLOCK_ROOM = 1 << 24
FIRST_SLOT_BITS = 12
TAG_BITS = 32
SLOT_SIZE = 8


@cython.cfunc
@cython.inline
@cython.nogil
def text_start(block: Span) -> int64_t:
    return HEADER_SIZE + WORD * u32(block, LINK_COUNT)


@cython.cfunc
@cython.inline
@cython.nogil
def lines_start(block: Span) -> int64_t:
    return text_start(block) + u32(block, TEXT_SIZE)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tag_of(text: Span, links: Span) -> int64_t:
    return mix_bytes(digest_of(text), links).high >> TAG_BITS


@cython.final
@cython.cclass
class Blocks:
    """The table that finds a block by its content is open-addressed. A slot holds a tag above a block's number."""

    heap: Buffer
    starts: Column32  # zero for a block that has not been loaded
    slots: Column64
    slot_bits: int64_t
    coming_tags: Column32

    def __init__(self) -> None:
        arena = Arena()
        self.heap = Buffer(arena, HEADER_SIZE)
        self.heap.reserve(HEAP_ROOM)
        self.starts = Column32(arena, 1)
        self.starts.reserve(BLOCK_ROOM)
        self.coming_tags = Column32(arena, PREFETCH_DISTANCE)
        self.slot_bits = FIRST_SLOT_BITS
        self.slots = Column64(Arena(), 1 << FIRST_SLOT_BITS)

    def make_room(self, count: int64_t) -> None:
        """Let the table hold this many blocks."""
        bits = self.slot_bits
        while cython.cast(int64_t, 1) << bits < 2 * count:
            bits += 1
        if bits == self.slot_bits:
            return
        old: Column64 = self.slots
        self.slots = Column64(Arena(), cython.cast(int64_t, 1) << bits)  # an arena of its own lets the old one go
        self.slot_bits = bits
        with cython.nogil:
            for slot in range(old.size):
                if old.get(slot):
                    self.enter(old.get(slot) >> TAG_BITS & MAX_U32, old.get(slot) & MAX_U32)

    def index_from(self, first: int64_t) -> None:
        """Let these blocks be found. A slot is fetched some blocks before it is filled, so that the waits overlap."""
        self.make_room(self.starts.size)
        with cython.nogil:
            for number in range(first, self.starts.size + PREFETCH_DISTANCE):
                row = number % PREFETCH_DISTANCE
                if number >= first + PREFETCH_DISTANCE and not self.is_repeated_blank(number - PREFETCH_DISTANCE):
                    self.enter(self.coming_tags.get(row), number - PREFETCH_DISTANCE)
                self.coming_tags.set(row, self.tag(number))
                prefetch(self.slots.data + SLOT_SIZE * (self.coming_tags.get(row) >> (TAG_BITS - self.slot_bits)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def block(self, number: int64_t) -> Span:
        """Return the heap from a block's start on."""
        return rest(self.heap.span(), self.starts.peek(number))

    @cython.cfunc
    @cython.nogil
    def append(self, text: Span, links: Span, line_count: int64_t) -> int64_t:
        """Return where in the heap the new block is. The caller appends its lines."""
        start = self.heap.size
        self.heap.append32(text.size)
        self.heap.append32(links.size // WORD)
        self.heap.append32(line_count)
        self.heap.append(links)
        self.heap.append(text)
        return start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def matches(self, number: int64_t, text: Span, links: Span, line_count: int64_t) -> cython.bint:
        block = self.block(number)
        if u32(block, TEXT_SIZE) != text.size or WORD * u32(block, LINK_COUNT) != links.size:
            return False
        if u32(block, LINE_COUNT) != line_count or not equal(part(block, HEADER_SIZE, links.size), links):
            return False
        return equal(part(block, HEADER_SIZE + links.size, text.size), text)

    @cython.cfunc
    @cython.nogil
    def find(self, text: Span, links: Span, line_count: int64_t) -> int64_t:
        tag = tag_of(text, links)
        slot = tag >> (TAG_BITS - self.slot_bits)
        while self.slots.get(slot):
            entry = self.slots.get(slot)
            if entry >> TAG_BITS & MAX_U32 == tag and self.matches(entry & MAX_U32, text, links, line_count):
                return entry & MAX_U32
            slot = (slot + 1) & (self.slots.size - 1)
        return NO_BLOCK

    @cython.cfunc
    @cython.nogil
    def tag(self, number: int64_t) -> int64_t:
        block = self.block(number)
        links = part(block, HEADER_SIZE, text_start(block) - HEADER_SIZE)
        return tag_of(part(block, text_start(block), u32(block, TEXT_SIZE)), links)

    @cython.cfunc
    @cython.nogil
    def is_repeated_blank(self, number: int64_t) -> cython.bint:
        """The collector leaves many empty blocks, which would all want one slot."""
        nothing = part(self.heap.span(), 0, 0)
        return self.matches(number, nothing, nothing, 0) and self.find(nothing, nothing, 0) != NO_BLOCK

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def enter(self, tag: int64_t, number: int64_t) -> None:
        slot = tag >> (TAG_BITS - self.slot_bits)
        while self.slots.get(slot):
            slot = (slot + 1) & (self.slots.size - 1)
        self.slots.set(slot, cython.cast(int64_t, cython.cast(uint64_t, tag) << TAG_BITS) | number)


@cython.final
@cython.cclass
class GroupCoder:
    """Turns a range of blocks, which is compressed as one, into streams and back."""

    parts: Parts
    sorts: Stream
    names: Stream
    linked: Stream
    others: Stream
    lines: Stream
    links: Cursors
    scratch: Buffer

    def __init__(self, arena: Arena) -> None:
        self.parts = Parts(arena)
        self.sorts = self.parts.stream("sorts")
        self.names = self.parts.stream("names")
        self.linked = self.parts.stream("linked texts")
        self.others = self.parts.stream("other texts")
        self.lines = self.parts.stream("first lines")
        self.links = Cursors(self.parts, "link")
        self.scratch = Buffer(arena)

    def encode(self, blocks: Blocks, first: int64_t, end: int64_t, live: Column8 | None) -> dict[str, bytes]:
        """A block that is not marked `live` is left empty, so that the others keep their numbers."""
        self.parts.start_joining({})
        marks: Column8 = Column8(self.parts.arena) if live is None else live
        with cython.nogil:
            self.links.reset()
            for number in range(first, end):
                self.put(blocks.block(number if marks.size == 0 or marks.get(number) else NO_BLOCK))
        return self.parts.written_streams()

    def check(self, blocks: Blocks, first: int64_t, end: int64_t, streams: dict[str, bytes]) -> int:
        """Make sure that each block comes back the same, or empty. Return the memory that they take."""
        self.parts.start_joining(streams)
        total: int64_t = 0
        with cython.nogil:
            self.links.reset()
            for number in range(first, end):
                clear(self.scratch)
                self.take(self.scratch)
                total += self.scratch.size
                original = part(blocks.block(number), 0, self.scratch.size)
                if self.scratch.size > HEADER_SIZE and not equal(self.scratch.span(), original):
                    damaged(original, 0, b"a block does not come back the same")
        return total

    def decode(self, blocks: Blocks, first: int64_t, end: int64_t, streams: dict[str, bytes]) -> None:
        self.parts.start_joining(streams)
        with cython.nogil:
            self.links.reset()
            for number in range(first, end):
                blocks.starts.set(number, self.take(blocks.heap))

    @cython.cfunc
    @cython.nogil
    def put(self, block: Span) -> None:
        """Texts of one sort go together: names, those with links, and the rest, which are mostly code."""
        text = part(block, text_start(block), u32(block, TEXT_SIZE))
        link_count, line_count = u32(block, LINK_COUNT), u32(block, LINE_COUNT)
        if link_count or line_count:
            self.sorts.put(LINKED)
            self.linked.put(link_count)
            self.linked.put(line_count)
            self.linked.put_sized(text)
        elif find(text, 0) == NOT_FOUND:
            self.sorts.put(NAME)
            self.names.written.append_c_string(text)
        else:
            self.sorts.put(OTHER)
            self.others.put_sized(text)
        for link in range(link_count):
            self.links.put(u32(block, HEADER_SIZE + WORD * link))
        for line in range(line_count):
            self.lines.put_step(u32(block, lines_start(block) + WORD * line))

    @cython.cfunc
    @cython.nogil
    def take(self, heap: Buffer) -> int64_t:
        sort = self.sorts.take()
        if sort == NAME:
            start = self.take_block(heap, self.names, c_string(self.names.data, self.names.at).size, 0, 0)
            self.names.at += 1
            return start
        if sort == OTHER:
            return self.take_block(heap, self.others, self.others.take(), 0, 0)
        link_count = self.linked.take()
        line_count = self.linked.take()
        return self.take_block(heap, self.linked, self.linked.take(), link_count, line_count)

    @cython.cfunc
    @cython.nogil
    def take_block(self, heap: Buffer, texts: Stream, size: int64_t, links: int64_t, lines: int64_t) -> int64_t:
        start = heap.size
        heap.append32(size)
        heap.append32(links)
        heap.append32(lines)
        for _ in range(links):
            heap.append32(self.links.take())
        texts.take_bytes(heap, add_rows(heap, size), size)
        for _ in range(lines):
            heap.append32(self.lines.take_step())
        return start
