"""Coding a series of block numbers, most of which lie near one that came shortly before.

Sixteen cursors remember recent numbers, the latest first. A number is one byte, with a cursor in its upper half and a
short distance from it in the lower. Three values of the lower half say that a longer distance follows in another
stream, or the number itself. A number that was far from every cursor pushes out the oldest.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memmove

from ferrule.core.columns import Column32, clear
from ferrule.core.span import u8
from ferrule.store.parts import Parts, Stream, magnitude

CURSORS = 16
CURSOR_SIZE = 4
LOWEST_SHORT = -4
HIGHEST_SHORT = 8
NEAR = 13
MIDDLE = 14
FAR = 15
NEAR_LIMIT = 128
MIDDLE_LIMIT = 8192


@cython.final
@cython.cclass
class Cursors:
    recent: Column32
    tokens: Stream
    near: Stream
    low: Stream  # the lowest byte of each distance or number that is not near
    high: Stream

    def __init__(self, parts: Parts, name: str) -> None:
        self.recent = Column32(parts.arena)
        self.tokens = parts.stream(f"{name} tokens")
        self.near = parts.stream(f"{name} near")
        self.low = parts.stream(f"{name} low")
        self.high = parts.stream(f"{name} high")

    @cython.cfunc
    @cython.nogil
    def reset(self) -> None:
        clear(self.recent)
        self.recent.resize(CURSORS)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def move_to_front(self, cursor: int64_t, number: int64_t) -> None:
        memmove(self.recent.data + CURSOR_SIZE, self.recent.data, (cursor & (CURSORS - 1)) * CURSOR_SIZE)
        self.recent.set(0, number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def nearest(self, number: int64_t) -> int64_t:
        best: int64_t = 0
        least = magnitude(number - self.recent.get(0))
        for cursor in range(CURSORS):
            distance = magnitude(number - self.recent.get(cursor))
            if distance <= 1:
                return cursor
            if distance < least:
                best, least = cursor, distance
        return best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put(self, number: int64_t) -> None:
        self.tokens.written.append8(self.token_for(number))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take(self) -> int64_t:
        return self.number_for(next_byte(self.tokens))

    @cython.cfunc
    @cython.nogil
    def token_for(self, number: int64_t) -> int64_t:
        """Write all of a number but its token."""
        cursor = self.nearest(number)
        distance = number - self.recent.get(cursor)
        if LOWEST_SHORT <= distance <= HIGHEST_SHORT:
            token = cursor << 4 | distance - LOWEST_SHORT
        elif -NEAR_LIMIT <= distance < NEAR_LIMIT:
            token = cursor << 4 | NEAR
            self.near.written.append8(distance + NEAR_LIMIT)
        else:
            is_middle: cython.bint = -MIDDLE_LIMIT <= distance < MIDDLE_LIMIT and cursor < CURSORS // 4
            token = cursor << 4 | MIDDLE if is_middle else FAR
            value = distance + MIDDLE_LIMIT if is_middle else number
            self.low.written.append8(value & 0xFF)
            self.high.put(value >> 8)
            cursor = CURSORS - 1
        self.move_to_front(cursor, number)
        return token

    @cython.cfunc
    @cython.nogil
    def number_for(self, token: int64_t) -> int64_t:
        cursor, form = token >> 4, token & 0xF
        number = self.recent.get(cursor)
        if form < NEAR:
            number += form + LOWEST_SHORT
        elif form == NEAR:
            number += next_byte(self.near) - NEAR_LIMIT
        else:
            value = next_byte(self.low) | self.high.take() << 8
            number = number + value - MIDDLE_LIMIT if form == MIDDLE else value
            cursor = CURSORS - 1
        self.move_to_front(cursor, number)
        return number


@cython.cfunc
@cython.inline
@cython.nogil
def next_byte(stream: Stream) -> int64_t:
    stream.at += 1
    return u8(stream.data, stream.at - 1)
