"""Reading a bitstream.

A bitstream is a run of fields of any width, lowest bit first. A VBR field is a chain of chunks, in which the top
bit of each says that another follows. Every entry starts with an abbreviation id, whose width the block sets:

    0  END_BLOCK        padding to 32 bits
    1  ENTER_SUBBLOCK   block id, width of its abbreviation ids, padding, length in words
    2  DEFINE_ABBREV    a list of field encodings, which takes the next free id in this block
    3  UNABBREV_RECORD  code, count and operands, all VBR6
    4+                  a record in the encodings of that abbreviation

A BLOCKINFO block defines abbreviations that every later block with a given id starts with.
"""

import cython
from cython.cimports.ferrule.core.intrinsics import unlikely
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, add_rows, clear
from ferrule.core.numbers import align_up
from ferrule.core.span import Span, damaged, literal, part, require, u8, u64
from ferrule.formats.bitcode.constants import (
    ABBREV_OP_WIDTH,
    ARRAY,
    BLOB,
    BLOCK_ID_WIDTH,
    BLOCKINFO_BLOCK,
    BLOCKINFO_CODE_SETBID,
    CHAR6,
    CHAR6_WIDTH,
    CODE_LEN_WIDTH,
    DEFINE_ABBREV,
    ENCODING_WIDTH,
    END_BLOCK,
    ENTER_SUBBLOCK,
    FIRST_APPLICATION_ABBREV,
    FIXED,
    LITERAL,
    LITERAL_WIDTH,
    OPERAND_WIDTH,
    TOP_LEVEL_WIDTH,
    UNABBREV_RECORD,
    VBR,
)

# What `next` returns in place of a record's code
END = -1
SUBBLOCK = -2

WORD_BITS = 32
PEEKED_BITS = 56
MAX_CODE = 255
SCOPE_SIZE = 4
SMALLEST_BLOCK_BITS = 3 * WORD_BITS

# Without these limits a few bits could cost any amount of memory or time. LLVM stays far below both.
MAX_LITERALS = 16  # in one abbreviation
MAX_INHERITED = 256  # abbreviations in BLOCKINFO


@cython.final
@cython.cclass
class Cursor:
    data: Span
    at: int64_t  # in bits
    block: int64_t  # the id of the block that `next` announced last
    blob: Span  # of the last record that had one
    width: int64_t
    end: int64_t  # of the current block
    fields: Column64  # for each abbreviation: its number of fields, then an encoding and a value for each
    abbreviations: Column32  # where in `fields` those of all open blocks start
    first_abbreviation: int64_t
    inherited: Column64  # from BLOCKINFO: pairs of a block id and a start in `fields`
    scopes: Column64  # what to restore when each open block ends

    def __init__(self, arena: Arena) -> None:
        self.fields = Column64(arena)
        self.abbreviations = Column32(arena)
        self.inherited = Column64(arena)
        self.scopes = Column64(arena)

    @cython.cfunc
    @cython.nogil
    def start(self, data: Span, at: int64_t) -> None:
        self.data = data
        self.at = at
        self.width = TOP_LEVEL_WIDTH
        self.first_abbreviation = 0
        clear(self.fields)
        clear(self.abbreviations)
        clear(self.inherited)
        clear(self.scopes)

    @cython.cfunc
    @cython.nogil
    def refuse(self, cause: cython.p_const_char) -> None:
        damaged(self.data, self.at >> 3, cause)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def peek(self) -> uint64_t:
        """Return at least the next PEEKED_BITS bits."""
        if unlikely((self.at >> 3) > self.data.size - 8):
            return self.peek_at_end()
        return u64(self.data, self.at >> 3) >> (self.at & 7)

    @cython.cfunc
    @cython.nogil
    def peek_at_end(self) -> uint64_t:
        first = self.at >> 3
        require(self.data, first, 1, b"the bitcode is cut short")
        word: uint64_t = 0
        for index in range(self.data.size - first):
            word |= cython.cast(uint64_t, u8(self.data, first + index)) << (8 * index)
        return word >> (self.at & 7)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def fixed(self, width: int64_t) -> int64_t:
        value: int64_t = self.peek() & ((cython.cast(uint64_t, 1) << width) - 1)
        self.at += width
        return value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def vbr(self, width: int64_t) -> int64_t:
        word: uint64_t = self.peek()
        more: uint64_t = cython.cast(uint64_t, 1) << (width - 1)
        value: uint64_t = word & (more - 1)
        used: int64_t = width
        shift: int64_t = 0
        while word & more:
            if unlikely(used + width > PEEKED_BITS):
                return self.long_vbr(width)
            word >>= width
            used += width
            shift += width - 1
            value |= (word & (more - 1)) << shift
        self.at += used
        return value

    @cython.cfunc
    @cython.nogil
    def long_vbr(self, width: int64_t) -> int64_t:
        more: uint64_t = cython.cast(uint64_t, 1) << (width - 1)
        chunk: uint64_t = more
        value: uint64_t = 0
        shift: int64_t = 0
        while chunk & more:
            if shift >= 64:
                self.refuse(b"a number has more than 64 bits")
            chunk = self.fixed(width)
            value |= (chunk & (more - 1)) << shift
            shift += width - 1
        return value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def count(self) -> int64_t:
        """Read the length of a list, of which each item takes at least a bit."""
        count = self.vbr(OPERAND_WIDTH)
        if unlikely(count < 0 or count > 8 * self.data.size - self.at):
            self.refuse(b"a record is longer than the file")
        return count

    @cython.cfunc
    @cython.nogil
    def read_block_header(self) -> int64_t:
        """Return where the announced block ends."""
        self.at = align_up(self.at, WORD_BITS)
        words = self.fixed(WORD_BITS)
        require(self.data, self.at >> 3, 4 * words, b"a block extends past the end of the file")
        return self.at + WORD_BITS * words

    @cython.cfunc
    @cython.nogil
    def next_outer_block(self) -> cython.bint:
        """Outside all blocks, announce the next if there is one. Anything else is padding, such as an archive adds."""
        if self.at + SMALLEST_BLOCK_BITS > 8 * self.data.size or self.fixed(TOP_LEVEL_WIDTH) != ENTER_SUBBLOCK:
            return False
        self.block = self.vbr(BLOCK_ID_WIDTH)
        return True

    @cython.cfunc
    @cython.nogil
    def skip(self) -> None:
        self.vbr(CODE_LEN_WIDTH)
        self.at = self.read_block_header()

    @cython.cfunc
    @cython.nogil
    def enter(self) -> None:
        self.scopes.append(self.width)
        self.scopes.append(self.end)
        self.scopes.append(self.first_abbreviation)
        self.scopes.append(self.fields.size)
        self.width = self.vbr(CODE_LEN_WIDTH)
        if not TOP_LEVEL_WIDTH <= self.width <= WORD_BITS:
            self.refuse(b"a block has an impossible width of abbreviation ids")
        self.end = self.read_block_header()
        self.first_abbreviation = self.abbreviations.size
        for pair in range(self.inherited.size >> 1):
            if self.inherited.get(2 * pair) == self.block:
                self.abbreviations.append(self.inherited.get(2 * pair + 1))

    @cython.cfunc
    @cython.nogil
    def leave(self) -> None:
        self.at = align_up(self.at, WORD_BITS)
        scope = self.scopes.size - SCOPE_SIZE
        if scope < 0 or self.at != self.end:
            self.refuse(b"a block does not end where its length says")
        self.abbreviations.resize(self.first_abbreviation)
        self.width = self.scopes.get(scope)
        self.end = self.scopes.get(scope + 1)
        self.first_abbreviation = self.scopes.get(scope + 2)
        self.fields.resize(self.scopes.get(scope + 3))
        self.scopes.resize(scope)

    @cython.cfunc
    @cython.nogil
    def next(self, operands: Column64) -> int64_t:
        """Add a record's operands to a column and return its code; or return END; or SUBBLOCK, to enter or skip."""
        abbreviation = self.fixed(self.width)
        while abbreviation == DEFINE_ABBREV:
            self.abbreviations.append(self.define_abbreviation())
            abbreviation = self.fixed(self.width)
        if abbreviation == END_BLOCK:
            self.leave()
            return END
        if abbreviation == ENTER_SUBBLOCK:
            self.block = self.vbr(BLOCK_ID_WIDTH)
            return SUBBLOCK
        if abbreviation == UNABBREV_RECORD:
            code = self.unabbreviated(operands)
        else:
            code = self.abbreviated(self.first_abbreviation + abbreviation - FIRST_APPLICATION_ABBREV, operands)
        if unlikely(code < 0 or code > MAX_CODE):
            self.refuse(b"a record has an impossible code")
        return code

    @cython.cfunc
    @cython.nogil
    def next_record(self, operands: Column64) -> int64_t:
        """`next`, in a block that has no blocks within."""
        code = self.next(operands)
        if code == SUBBLOCK:
            self.refuse(b"a block lies where only records belong")
        return code

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def unabbreviated(self, operands: Column64) -> int64_t:
        code = self.vbr(OPERAND_WIDTH)
        count = self.count()
        first = add_rows(operands, count)
        for index in range(first, first + count):
            operands.set(index, self.vbr(OPERAND_WIDTH))
        return code

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def scalar(self, field: int64_t) -> int64_t:
        encoding = self.fields.get(field)
        value = self.fields.get(field + 1)
        if encoding == VBR:
            return self.vbr(value)
        if encoding == FIXED:
            return self.fixed(value)
        if encoding == LITERAL:
            return value
        if encoding != CHAR6:
            self.refuse(b"an abbreviation has an array or blob where a number belongs")
        alphabet = literal(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._")
        return u8(alphabet, self.fixed(CHAR6_WIDTH))

    @cython.cfunc
    @cython.nogil
    def abbreviated(self, number: int64_t, operands: Column64) -> int64_t:
        if number >= self.abbreviations.size:
            self.refuse(b"a record uses an abbreviation that is not defined")
        field = self.abbreviations.get(number) + 1
        end = field + 2 * self.fields.get(field - 1)
        code = self.scalar(field)
        field += 2
        while field < end:
            encoding = self.fields.get(field)
            if encoding == ARRAY:
                field += 2
                for _ in range(self.count()):
                    operands.append(self.scalar(field))
            elif encoding == BLOB:
                self.read_blob()
            else:
                operands.append(self.scalar(field))
            field += 2
        return code

    @cython.cfunc
    @cython.nogil
    def read_blob(self) -> None:
        size = self.count()
        start = align_up(self.at, WORD_BITS) >> 3
        require(self.data, start, size, b"a blob extends past the end of the file")
        self.blob = part(self.data, start, size)
        self.at = align_up(8 * (start + size), WORD_BITS)

    @cython.cfunc
    @cython.nogil
    def define_abbreviation(self) -> int64_t:
        start = self.fields.size
        count = self.vbr(ABBREV_OP_WIDTH)
        if count < 1:
            self.refuse(b"an abbreviation has no fields")
        self.fields.append(count)
        literals: int64_t = 0
        follows_array: cython.bint = False
        for index in range(count):
            encoding = self.define_field()
            if (encoding == ARRAY and index != count - 2) or (encoding == LITERAL and follows_array):
                self.refuse(b"an abbreviation's array does not come last, or its items take no space")
            follows_array = encoding == ARRAY
            literals += encoding == LITERAL
        if literals > MAX_LITERALS:
            self.refuse(b"an abbreviation has too many fields that take no space")
        return start

    @cython.cfunc
    @cython.nogil
    def define_field(self) -> int64_t:
        """Return its encoding."""
        encoding = LITERAL if self.fixed(1) else self.fixed(ENCODING_WIDTH)
        value: int64_t = 0
        if encoding == LITERAL:
            value = self.vbr(LITERAL_WIDTH)
        elif encoding in (FIXED, VBR):
            value = self.vbr(ABBREV_OP_WIDTH)
            if not 0 <= value <= WORD_BITS or (encoding == VBR and value == 1):
                self.refuse(b"an abbreviation has a field of an impossible width")
            encoding = encoding if value else LITERAL
        self.fields.append(encoding)
        self.fields.append(value)
        return encoding

    @cython.cfunc
    @cython.nogil
    def read_block_info(self, scratch: Column64) -> None:
        self.block = BLOCKINFO_BLOCK
        self.enter()
        subject: int64_t = -1
        while (abbreviation := self.fixed(self.width)) != END_BLOCK:
            clear(scratch)
            if abbreviation == DEFINE_ABBREV:
                if self.inherited.size == 2 * MAX_INHERITED:
                    self.refuse(b"a BLOCKINFO block has too many abbreviations")
                self.inherited.append(subject)
                self.inherited.append(self.define_abbreviation())
            elif abbreviation != UNABBREV_RECORD:
                self.refuse(b"a BLOCKINFO block holds something other than definitions")
            elif self.unabbreviated(scratch) == BLOCKINFO_CODE_SETBID:
                subject = scratch.get(0)
        self.scopes.set(self.scopes.size - 1, self.fields.size)  # these definitions outlive their block
        self.leave()
