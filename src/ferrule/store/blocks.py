"""A pool's blocks in memory. A block is a piece that has been stored, and its links are the numbers of other blocks.

Blocks are numbered from 1, in the order in which they came. Each lies in the heap as

    text size, link count, line count    32 bits each
    links, text, lines

where the lines are those that it had when it was first seen. One thread at a time may add blocks, while others read.
"""

import time

import cython
from cython.cimports.ferrule.core.intrinsics import prefetch
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64
from ferrule.core.digest import PREFETCH_DISTANCE, digest_of, mix_bytes
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, equal, part, rest, u32

WORD = 4
TEXT_SIZE = 0
LINK_COUNT = 4
LINE_COUNT = 8
HEADER_SIZE = 12
NO_BLOCK = 0

HEAP_ROOM = 640 << 20  # address space for a full pool, which costs nothing until it is used
LARGEST_BACKED = 32 << 20  # a group that claims more gets its pages only as it fills them
BLOCK_ROOM = 1 << 24
FIRST_SLOT_BITS = 12
TAG_BITS = 32
SLOT_SIZE = 8
PAUSE = 0.001  # seconds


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
def block_size(block: Span) -> int64_t:
    return lines_start(block) + WORD * u32(block, LINE_COUNT)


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
    filling: int64_t  # groups that have their room, and are being decoded into it

    def __init__(self) -> None:
        arena = Arena()
        self.heap = Buffer(arena, HEADER_SIZE)
        self.heap.reserve(HEAP_ROOM)
        self.starts = Column32(arena, 1)
        self.starts.reserve(BLOCK_ROOM)
        self.coming_tags = Column32(arena, PREFETCH_DISTANCE)
        self.slot_bits = FIRST_SLOT_BITS
        self.slots = Column64(Arena(), 1 << FIRST_SLOT_BITS)

    def set_aside(self, end: int64_t, memory: int64_t) -> int:
        """Make room for a group that ends before this block, and return where in the heap that is."""
        while self.filling and (self.heap.size + memory > self.heap.capacity or end > self.starts.capacity):
            time.sleep(PAUSE)  # the blocks are about to move
        self.starts.add_zeros(max(end - self.starts.size, 0))
        if memory > LARGEST_BACKED:
            self.heap.reserve(self.heap.size + memory)
            self.heap.ready = max(self.heap.ready, self.heap.size + memory)
        at = self.heap.add_zeros(memory)
        self.filling += 1
        return at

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
                self.expect(self.coming_tags.get(row))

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
    @cython.inline
    @cython.nogil
    def expect(self, tag: int64_t) -> None:
        """Start fetching the slot in which a search for this tag will start."""
        prefetch(self.slots.data + SLOT_SIZE * (tag >> (TAG_BITS - self.slot_bits)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect_block(self, tag: int64_t) -> None:
        """Some time after `expect`, start fetching the block that the slot leads to."""
        entry = self.slots.get(tag >> (TAG_BITS - self.slot_bits))
        if entry >> TAG_BITS & MAX_U32 == tag:
            prefetch(self.block(entry & MAX_U32).data)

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
