"""CRC-32 for compiled loops, which checksum millions of short records and cannot call a Python library for each.

It takes eight bytes a step, with one table for each of their positions. The register is neither inverted at the
start nor at the end, as Microsoft's formats want it.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.digest import short_word, word_at
from ferrule.core.span import Span

REVERSED_POLYNOMIAL = 0xEDB88320
STEP = 8
HALF_STEP = 4
TABLE_SIZE = 256


@cython.final
@cython.cclass
class Crc32:
    tables: Column32

    def __init__(self, arena: Arena) -> None:
        self.tables = Column32(arena, STEP * TABLE_SIZE)
        for byte in range(TABLE_SIZE):
            register: int64_t = byte
            for position in range(STEP):
                for _ in range(8):
                    register = register >> 1 ^ (REVERSED_POLYNOMIAL if register & 1 else 0)
                self.tables.set(position * TABLE_SIZE + byte, register)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def of_byte(self, word: uint64_t, index: int64_t, following: int64_t) -> uint64_t:
        """Return what one byte of a word adds to the register, when this many bytes follow it."""
        return cython.cast(cython.p_uint, self.tables.data)[following * TABLE_SIZE + (word >> 8 * index & 0xFF)]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def of(self, span: Span) -> int64_t:
        register: uint64_t = 0
        at: int64_t = 0
        while at + STEP <= span.size:
            word = word_at(span.data + at)
            upper = self.of_byte(word, 4, 3) ^ self.of_byte(word, 5, 2)
            upper ^= self.of_byte(word, 6, 1) ^ self.of_byte(word, 7, 0)
            word ^= register
            register = self.of_byte(word, 0, 7) ^ self.of_byte(word, 1, 6)
            register ^= self.of_byte(word, 2, 5) ^ self.of_byte(word, 3, 4) ^ upper
            at += STEP
        if at + HALF_STEP <= span.size:  # CodeView records end with half a step as often as not
            word = register ^ short_word(Span(span.data + at, HALF_STEP))
            register = self.of_byte(word, 0, 3) ^ self.of_byte(word, 1, 2)
            register ^= self.of_byte(word, 2, 1) ^ self.of_byte(word, 3, 0)
            at += HALF_STEP
        while at < span.size:
            register = register >> 8 ^ self.of_byte(register ^ span.data[at], 0, 0)
            at += 1
        return register
