"""128-bit digests of short byte strings, and the table that numbers them.

Names, type records and function bodies are a few dozen bytes long and come by the million, so they are hashed
inline, without the GIL. The state is two 64-bit words. Each 16 bytes of input are mixed into it by two Feistel
rounds, which are a permutation, so no input can cancel what came before. The digest is not cryptographic:
equal digests are taken for equal content, which holds unless someone builds inputs to collide.
"""

from typing import NamedTuple

import cython
from cython.cimports.ferrule.core.intrinsics import prefetch, uint128_t
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column64, add_rows, checked, clear, expect_row, lacks
from ferrule.core.numbers import MAX_U32, narrow
from ferrule.core.span import NOT_FOUND, Span

# Odd numbers with no pattern: the fractional parts of the square roots of 3, 5, 7 and 11.
MULTIPLIER_A = 0xBB67AE8584CAA73B
MULTIPLIER_B = 0x3C6EF372FE94F82B
OFFSET_A = 0xA54FF53A5F1D36F1
OFFSET_B = 0x510E527FADE682D1

BLOCK_SIZE = 16
MIN_SLOT_BITS = 6
TAG_BITS = 32
GUESSED_AT_ONCE = 64
PREFETCH_DISTANCE = 12  # lookups; about as many as fit in one wait for memory


class Digest(NamedTuple):
    low: uint64_t
    high: uint64_t


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def folded_product(left: uint64_t, right: uint64_t) -> uint64_t:
    """Two multiplications are quicker than one, whose result GCC would keep on the stack."""
    return left * right ^ cython.cast(uint64_t, cython.cast(uint128_t, left) * right >> 64)


@cython.cfunc
@cython.inline
@cython.nogil
def mix(state: Digest, first: uint64_t, second: uint64_t) -> Digest:
    """Add two words to a digest."""
    low: uint64_t = state.low ^ first
    high: uint64_t = state.high ^ second
    low ^= folded_product(high ^ OFFSET_A, MULTIPLIER_A)
    high ^= folded_product(low ^ OFFSET_B, MULTIPLIER_B)
    return Digest(low, high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def word_at(data: cython.p_const_uchar) -> uint64_t:
    word: uint64_t = 0
    memcpy(cython.address(word), data, 8)
    return word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def short_word(span: Span) -> uint64_t:
    """Pack fewer than eight bytes into a word that, for their size, tells them apart."""
    head: uint32_t = 0
    tail: uint32_t = 0
    if span.size >= 4:
        memcpy(cython.address(head), span.data, 4)
        memcpy(cython.address(tail), span.data + (span.size - 4), 4)
    elif span.size:
        head = span.data[0] | span.data[span.size >> 1] << 8 | span.data[span.size - 1] << 16
    return cython.cast(uint64_t, tail) << 32 | head


@cython.cfunc
@cython.inline
@cython.nogil
def mix_bytes(state: Digest, span: Span) -> Digest:
    """Add bytes and their count to a digest. The last block overlaps the one before, which saves padding it."""
    state = Digest(state.low, state.high + cython.cast(uint64_t, span.size) * MULTIPLIER_B)
    if span.size < 8:
        return mix(state, short_word(span), 0)
    at: int64_t = 0
    while at + BLOCK_SIZE < span.size:
        state = mix(state, word_at(span.data + at), word_at(span.data + (at + 8)))
        at += BLOCK_SIZE
    state = mix(state, word_at(span.data + max(0, span.size - BLOCK_SIZE)), word_at(span.data + (span.size - 8)))
    return mix(state, 0, 0) if at else state


@cython.cfunc
@cython.inline
@cython.nogil
def digest_of(span: Span) -> Digest:
    return mix_bytes(Digest(0, 0), span)


@cython.final
@cython.cclass
class DigestColumn(Column):
    """A row that is not there reads as zero."""

    def __init__(self, arena: Arena, size: int64_t = 0) -> None:
        Column.__init__(self, arena, size, cython.sizeof(Digest))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def get(self, row: int64_t) -> Digest:
        if lacks(self, row):
            return Digest(0, 0)
        return cython.cast(cython.pointer[Digest], self.data)[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, value: Digest) -> None:
        cython.cast(cython.pointer[Digest], self.data)[checked(self, row)] = value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def append(self, value: Digest) -> None:
        self.set(add_rows(self, 1), value)


@cython.final
@cython.cclass
class DigestTable:
    """Numbers distinct digests from zero, in the order in which they first come.

    It is an open-addressed table, at most half full. A slot holds the top of a digest, as a tag, above the
    digest's number plus one. The tag also decides the slot, so growing reads no digest.
    """

    digests: DigestColumn
    slots: Column64
    old_slots: Column64
    slot_bits: int64_t

    def __init__(self, arena: Arena, expected: int64_t = 0) -> None:
        self.digests = DigestColumn(arena)
        self.slots = Column64(arena)
        self.old_slots = Column64(arena)
        self.reset(expected)

    def __len__(self) -> int:
        return self.digests.size

    @cython.cfunc
    @cython.nogil
    def reset(self, expected: int64_t) -> None:
        """Forget everything, and make room for about this many digests."""
        clear(self.digests)
        self.digests.reserve(4 * expected)  # what is not used is never touched
        self.slot_bits = MIN_SLOT_BITS
        while cython.cast(int64_t, 1) << self.slot_bits < 2 * expected:
            self.slot_bits += 1
        self.empty_slots()

    @cython.cfunc
    @cython.nogil
    def empty_slots(self) -> None:
        count = cython.cast(int64_t, 1) << narrow(self.slot_bits, TAG_BITS)
        clear(self.slots)
        self.slots.reserve(count)
        self.slots.resize(count)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def home_of(self, tagged: uint64_t) -> int64_t:
        return tagged >> (64 - self.slot_bits)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def expect(self, digest: Digest) -> None:
        """Start fetching the slot of a digest that is about to be looked up."""
        prefetch(self.slots.data + 8 * self.home_of(digest.high))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def guess(self, digest: Digest) -> int64_t:
        """Return the likely number of a digest that is about to be looked up, and start fetching all that takes.

        In a large table, a short loop of guesses waits for many pages at once. `expect` waits for one at a time.
        """
        number = (cython.cast(cython.p_longlong, self.slots.data)[self.home_of(digest.high)] & MAX_U32) - 1
        expect_row(self.digests, max(number, 0))
        return number

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def slot_of(self, digest: Digest) -> int64_t:
        """Return the slot that holds a digest, or the empty one where it belongs."""
        slot = self.home_of(digest.high)
        while True:
            entry: uint64_t = self.slots.get(slot)
            if entry == 0:
                return slot
            if (entry ^ digest.high) >> TAG_BITS == 0:
                known = self.digests.get((entry & MAX_U32) - 1)
                if known.low == digest.low and known.high == digest.high:
                    return slot
            slot = (slot + 1) & (self.slots.size - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def find(self, digest: Digest) -> int64_t:
        """Return a digest's number, or NOT_FOUND."""
        entry = self.slots.get(self.slot_of(digest))
        return (entry & MAX_U32) - 1 if entry else NOT_FOUND

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, digest: Digest) -> int64_t:
        """Return a digest's number, which for a new one is the count of those before it."""
        slot = self.slot_of(digest)
        entry = self.slots.get(slot)
        if entry:
            return (entry & MAX_U32) - 1
        self.digests.append(digest)
        self.slots.set(slot, digest.high >> TAG_BITS << TAG_BITS | narrow(self.digests.size, MAX_U32))
        if 2 * self.digests.size > self.slots.size:
            self.grow()
        return self.digests.size - 1

    @cython.cfunc
    @cython.nogil
    def skip_number(self) -> int64_t:
        """Return a number that no digest will have."""
        self.digests.append(Digest(0, 0))
        return self.digests.size - 1

    @cython.cfunc
    @cython.nogil
    def grow(self) -> None:
        with cython.gil:
            self.slots, self.old_slots = self.old_slots, self.slots
        self.slot_bits += 1
        self.empty_slots()
        for old_slot in range(self.old_slots.size):
            entry = self.old_slots.get(old_slot)
            if entry:
                slot = self.home_of(entry)
                while self.slots.get(slot):
                    slot = (slot + 1) & (self.slots.size - 1)
                self.slots.set(slot, entry)
