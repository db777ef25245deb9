"""Compact unwind: one 32-bit encoding for each function says how to leave its frame.

An object lists them in `__LD,__compact_unwind`:

    function (word), length, encoding, personality (word), LSDA (word)

An image has `__TEXT,__unwind_info`, a two-level table in which a row holds until the next one's address:

    header, common encodings, personalities, first-level index, LSDAs, second-level pages of 4 KiB

A compressed page's row is an 8-bit index of an encoding and a 24-bit offset. Indexes past the common encodings name the
page's own. A regular page spells both out, in half as many rows.

Specification: Apple's <mach-o/compact_unwind_encoding.h>.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import Digest, DigestTable, mix

ENTRY_LENGTH_64 = 8
ENTRY_ENCODING_64 = 12
ENTRY_SIZE_64 = 32

UNWIND_PERSONALITY_SHIFT = 28
UNWIND_MODE_MASK = 0x0F00_0000
UNWIND_DWARF_SECTION_OFFSET = 0x00FF_FFFF
MOST_PERSONALITIES = 3

UNWIND_SECTION_VERSION = 1
UNWIND_SECOND_LEVEL_REGULAR = 2
UNWIND_SECOND_LEVEL_COMPRESSED = 3
UNWIND_HEADER_SIZE = 28
INDEX_ROW_SIZE = 12
UNWIND_PAGE_SIZE = 4096
REGULAR_HEADER_SIZE = 8
COMPRESSED_HEADER_SIZE = 12
MOST_REGULAR_ROWS = (UNWIND_PAGE_SIZE - REGULAR_HEADER_SIZE) // 8
MOST_COMMON = 127
MOST_INDEXED = 256
OFFSET_BITS = 24


@cython.final
@cython.cclass
class UnwindTable:
    """Rows are in address order, and addresses are offsets from the image's header."""

    functions: Column32
    encodings: Column32
    lsdas: Column32
    personalities: Column32
    end: int64_t
    distinct: DigestTable
    numbers: Column32  # by row: the number of its encoding in `distinct`
    common: Column32
    indexes: Column32  # by number: one more than its index, if it is common or on the current page
    own: Column32  # the rows that brought the current page's own encodings
    pages: Buffer
    page_starts: Column32

    def __init__(self, arena: Arena) -> None:
        self.functions = Column32(arena)
        self.encodings = Column32(arena)
        self.lsdas = Column32(arena)
        self.personalities = Column32(arena)
        self.distinct = DigestTable(arena)
        self.numbers = Column32(arena)
        self.common = Column32(arena)
        self.indexes = Column32(arena)
        self.own = Column32(arena)
        self.pages = Buffer(arena)
        self.page_starts = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.functions)
        clear(self.encodings)
        clear(self.lsdas)
        clear(self.personalities)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, function: int64_t, encoding: int64_t, lsda: int64_t) -> None:
        self.functions.append(function)
        self.encodings.append(encoding)
        self.lsdas.append(lsda)

    def encode(self) -> Buffer:
        out: Buffer = Buffer(self.pages.arena)
        self.choose_common()
        with cython.nogil:
            clear(self.pages)
            clear(self.page_starts)
            row: int64_t = 0
            while row < self.functions.size:
                self.page_starts.append(row)
                row = self.write_page(row)
            self.write_table(out)
        return out

    def choose_common(self) -> None:
        counts: Column32 = Column32(self.pages.arena)
        values: Column32 = Column32(self.pages.arena)
        with cython.nogil:
            self.distinct.reset(0)
            clear(self.numbers)
            for row in range(self.encodings.size):
                number = self.distinct.add(mix(Digest(0, 0), self.encodings.get(row), 0))
                if number == counts.size:
                    counts.append(0)
                    values.append(self.encodings.get(row))
                counts.add(number, 1)
                self.numbers.append(number)
        clear(self.common)
        self.indexes = Column32(self.pages.arena, counts.size)
        ranked = sorted(zip(counts.to_list(), values.to_list(), range(counts.size), strict=True), reverse=True)
        for _, encoding, chosen in ranked[:MOST_COMMON]:
            self.common.append(encoding)
            self.indexes.set(chosen, self.common.size)

    @cython.cfunc
    @cython.nogil
    def fill_compressed(self, first: int64_t) -> int64_t:
        """Return the end of the rows that fit a compressed page, having given their encodings indexes."""
        room = (UNWIND_PAGE_SIZE - COMPRESSED_HEADER_SIZE) // 4
        row = first
        limit = self.functions.get(first) + (1 << OFFSET_BITS) - 1
        while room and row < self.functions.size and self.functions.get(row) < limit:
            if not self.indexes.get(self.numbers.get(row)):
                if room < 2 or self.common.size + self.own.size == MOST_INDEXED:
                    break
                self.own.append(row)
                self.indexes.set(self.numbers.get(row), self.common.size + self.own.size)
                room -= 1
            room -= 1
            row += 1
        return row

    @cython.cfunc
    @cython.nogil
    def write_page(self, first: int64_t) -> int64_t:
        end = self.fill_compressed(first)
        if end < self.functions.size and end - first < MOST_REGULAR_ROWS:
            end = min(first + MOST_REGULAR_ROWS, self.functions.size)
            self.pages.append32(UNWIND_SECOND_LEVEL_REGULAR)
            self.pages.append32(REGULAR_HEADER_SIZE | (end - first) << 16)
            for row in range(first, end):
                self.pages.append32(self.functions.get(row))
                self.pages.append32(self.encodings.get(row))
        else:
            self.pages.append32(UNWIND_SECOND_LEVEL_COMPRESSED)
            self.pages.append32(COMPRESSED_HEADER_SIZE | (end - first) << 16)
            self.pages.append32(COMPRESSED_HEADER_SIZE + 4 * (end - first) | self.own.size << 16)
            for row in range(first, end):
                index = self.indexes.get(self.numbers.get(row)) - 1
                self.pages.append32(index << OFFSET_BITS | self.functions.get(row) - self.functions.get(first))
            for position in range(self.own.size):
                self.pages.append32(self.encodings.get(self.own.get(position)))
        for position in range(self.own.size):
            self.indexes.set(self.numbers.get(self.own.get(position)), 0)
        clear(self.own)
        self.pages.pad_to(UNWIND_PAGE_SIZE)
        return end

    @cython.cfunc
    @cython.nogil
    def write_table(self, out: Buffer) -> None:
        personalities = UNWIND_HEADER_SIZE + 4 * self.common.size
        index = personalities + 4 * self.personalities.size
        out.append32(UNWIND_SECTION_VERSION)
        append_pair(out, UNWIND_HEADER_SIZE, self.common.size)
        append_pair(out, personalities, self.personalities.size)
        append_pair(out, index, self.page_starts.size + 1)
        for position in range(self.common.size):
            out.append32(self.common.get(position))
        for position in range(self.personalities.size):
            out.append32(self.personalities.get(position))
        out.resize(index + INDEX_ROW_SIZE * (self.page_starts.size + 1))
        page: int64_t = 0
        for row in range(self.functions.size):
            if page < self.page_starts.size and self.page_starts.get(page) == row:
                put_index_row(out, index + INDEX_ROW_SIZE * page, self.functions.get(row))
                page += 1
            if self.lsdas.get(row):
                append_pair(out, self.functions.get(row), self.lsdas.get(row))
        put_index_row(out, index + INDEX_ROW_SIZE * page, self.end)
        for page in range(self.page_starts.size):
            out.put32(index + INDEX_ROW_SIZE * page + 4, out.size + UNWIND_PAGE_SIZE * page)
        out.append(self.pages.span())


@cython.cfunc
@cython.nogil
def append_pair(out: Buffer, first: int64_t, second: int64_t) -> None:
    out.append32(first)
    out.append32(second)


@cython.cfunc
@cython.nogil
def put_index_row(out: Buffer, at: int64_t, function: int64_t) -> None:
    """The row's LSDAs are those that will be added next. Its page is filled in later."""
    out.put32(at, function)
    out.put32(at + 8, out.size)
