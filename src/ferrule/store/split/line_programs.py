"""Line programs, as rows. Where a row is in the source goes to one stream, and how far the address moves to another.

Inlining makes the same places come again and again, from different places before. So a row in another file gives its
line outright, and a row in the same file its distance from that file's last line, passing over rows without a line.
Joining writes a row as assemblers do. Opcodes that would not come back the same are kept as they are.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, equal, part, u8
from ferrule.formats.dwarf.abbreviations import leb128_size, unsigned_leb128
from ferrule.formats.dwarf.line_programs import (
    CONST_ADVANCE,
    DW_LNE_END_SEQUENCE,
    DW_LNE_SET_DISCRIMINATOR,
    DW_LNS_ADVANCE_LINE,
    DW_LNS_ADVANCE_PC,
    DW_LNS_CONST_ADD_PC,
    DW_LNS_COPY,
    DW_LNS_EXTENDED_OP,
    DW_LNS_FIXED_ADVANCE_PC,
    DW_LNS_NEGATE_STMT,
    DW_LNS_SET_COLUMN,
    DW_LNS_SET_EPILOGUE_BEGIN,
    DW_LNS_SET_FILE,
    DW_LNS_SET_ISA,
    DW_LNS_SET_PROLOGUE_END,
    LAST_OPCODE,
    LINE_BASE,
    LINE_RANGE,
    OPCODE_BASE,
    signed_leb128,
)
from ferrule.store.cursors import next_byte
from ferrule.store.parts import DIGIT_BITS, MORE, Parts, Stream, refill
from ferrule.store.split.places import put_leb128

# A row starts with a byte of these.
IS_STMT = 0x01
PROLOGUE_END = 0x02
EPILOGUE_BEGIN = 0x04
HAS_DISCRIMINATOR = 0x08
HAS_FILE = 0x10
HAS_COLUMN = 0x20
NO_LINE = 0x40
SAME_LINE = 0x80
AS_IT_IS = NO_LINE | SAME_LINE
ENDS_SEQUENCE = 0x100  # never written

FILE_SLOTS = 1024
LONGEST_ROW = 64


@cython.final
@cython.cclass
class LineCoder:
    places: Stream
    advances: Stream
    last_lines: Column32  # by file
    scratch: Buffer
    # The row at hand,
    flags: int64_t
    file: int64_t
    line: int64_t
    column: int64_t
    discriminator: int64_t
    advance: int64_t
    # and the one before.
    old_flags: int64_t
    old_file: int64_t
    old_line: int64_t
    old_column: int64_t

    def __init__(self, parts: Parts) -> None:
        self.places = parts.stream("line places")
        self.advances = parts.stream("line advances")
        self.last_lines = Column32(parts.arena)
        self.scratch = Buffer(parts.arena)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.last_lines)
        self.last_lines.resize(FILE_SLOTS)
        self.start_sequence()

    @cython.cfunc
    @cython.nogil
    def start_sequence(self) -> None:
        self.old_flags, self.old_file, self.old_line, self.old_column = IS_STMT, 1, 1, 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def end_row(self) -> None:
        self.old_flags, self.old_file, self.old_line, self.old_column = self.flags, self.file, self.line, self.column
        if self.line:
            self.last_lines.set(self.file & (FILE_SLOTS - 1), self.line)

    @cython.cfunc
    @cython.nogil
    def split(self, program: Span) -> None:
        self.start()
        refill(self.scratch, LONGEST_ROW)
        at: int64_t = 0
        while at < program.size:
            opcodes = part(program, at, self.read_row(program, at) - at)
            if self.flags < AS_IT_IS and equal(opcodes, self.scratch.part(0, self.write_row(self.scratch, 0))):
                self.put_row()
            else:
                self.places.written.append8(AS_IT_IS)
                self.places.put_sized(opcodes)
                self.pass_over(opcodes)
            at += opcodes.size

    @cython.cfunc
    @cython.nogil
    def pass_over(self, opcodes: Span) -> None:
        """Follow what kept opcodes do to the registers, so that the rows after them make sense."""
        self.read_row(opcodes, 0)
        if self.flags & ENDS_SEQUENCE:
            self.start_sequence()
        elif 0 <= self.line <= MAX_U32:
            self.end_row()

    @cython.cfunc
    @cython.nogil
    def read_row(self, program: Span, at: int64_t) -> int64_t:
        """Return where the row ends, or else the first opcode that has no place in one."""
        self.flags, self.advance = self.old_flags & IS_STMT, 0
        self.file, self.line, self.column = self.old_file, self.old_line, self.old_column
        while at < program.size and self.flags < AS_IT_IS:
            opcode = u8(program, at)
            if opcode >= OPCODE_BASE or opcode == DW_LNS_COPY:
                if opcode != DW_LNS_COPY:
                    self.advance += (opcode - OPCODE_BASE) // LINE_RANGE
                    self.line += LINE_BASE + (opcode - OPCODE_BASE) % LINE_RANGE
                if not 0 <= self.line <= MAX_U32:
                    self.flags |= AS_IT_IS
                return at + 1
            at = self.read_opcode(opcode, program, at + 1)
        self.flags |= AS_IT_IS
        return min(at, program.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def read_opcode(self, opcode: int64_t, program: Span, at: int64_t) -> int64_t:
        if opcode == DW_LNS_SET_COLUMN:
            self.column = unsigned_leb128(program, at)
        elif opcode == DW_LNS_ADVANCE_LINE:
            self.line += signed_leb128(program, at)
        elif opcode == DW_LNS_SET_FILE:
            self.file = unsigned_leb128(program, at)
        elif opcode == DW_LNS_ADVANCE_PC:
            self.advance += unsigned_leb128(program, at)
        elif opcode == DW_LNS_EXTENDED_OP:
            return self.read_extended(program, at + leb128_size(program, at), unsigned_leb128(program, at))
        elif opcode == DW_LNS_FIXED_ADVANCE_PC:
            return at + 2
        elif opcode != DW_LNS_SET_ISA:
            self.read_plain(opcode)
            return at
        return at + leb128_size(program, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def read_plain(self, opcode: int64_t) -> None:
        if opcode == DW_LNS_NEGATE_STMT:
            self.flags ^= IS_STMT
        elif opcode == DW_LNS_CONST_ADD_PC:
            self.advance += CONST_ADVANCE
        elif opcode == DW_LNS_SET_PROLOGUE_END:
            self.flags |= PROLOGUE_END
        elif opcode == DW_LNS_SET_EPILOGUE_BEGIN:
            self.flags |= EPILOGUE_BEGIN

    @cython.cfunc
    @cython.nogil
    def read_extended(self, program: Span, at: int64_t, size: int64_t) -> int64_t:
        if u8(program, at) == DW_LNE_SET_DISCRIMINATOR:
            self.flags |= HAS_DISCRIMINATOR
            self.discriminator = unsigned_leb128(program, at + 1)
        else:
            self.flags |= ENDS_SEQUENCE if u8(program, at) == DW_LNE_END_SEQUENCE else AS_IT_IS
        return at + size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_row(self) -> None:
        last = self.last_lines.get(self.file & (FILE_SLOTS - 1))
        head = self.flags | (HAS_COLUMN if self.column != self.old_column else 0)
        if self.file != self.old_file:
            head |= HAS_FILE | HAS_COLUMN
        elif self.line and self.line == last:
            head |= SAME_LINE
        self.places.written.append8(head if self.line else head | NO_LINE)
        if head & HAS_FILE:
            self.places.put(self.file)
        if self.line and head & HAS_FILE:
            self.places.put(self.line)
        elif self.line and not head & SAME_LINE:
            self.places.put_signed(self.line - last)
        if head & HAS_COLUMN:
            self.places.put(self.column)
        if head & HAS_DISCRIMINATOR:
            self.places.put(self.discriminator)
        self.advances.put(self.advance)
        self.end_row()

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, at: int64_t, size: int64_t) -> None:
        self.start()
        end = at + size
        while at < end:
            self.flags = next_byte(self.places)
            if self.flags < AS_IT_IS:
                self.take_row()
                at = self.write_row(out, at)
                self.end_row()
            else:
                start = at
                at = self.places.take_sized(out, at)
                self.pass_over(out.part(start, at - start))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_row(self) -> None:
        self.file = self.places.take() if self.flags & HAS_FILE else self.old_file
        if self.flags & NO_LINE:
            self.line = 0
        elif self.flags & HAS_FILE:
            self.line = self.places.take()
        else:
            self.line = self.last_lines.get(self.file & (FILE_SLOTS - 1))
            self.line += 0 if self.flags & SAME_LINE else self.places.take_signed()
        self.column = self.places.take() if self.flags & HAS_COLUMN else self.old_column
        if self.flags & HAS_DISCRIMINATOR:
            self.discriminator = self.places.take()
        self.advance = self.advances.take()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def write_row(self, out: Buffer, at: int64_t) -> int64_t:
        if self.file != self.old_file:
            at = put_leb128(out, put_opcode(out, at, DW_LNS_SET_FILE), self.file)
        if self.column != self.old_column:
            at = put_leb128(out, put_opcode(out, at, DW_LNS_SET_COLUMN), self.column)
        if self.flags & HAS_DISCRIMINATOR:
            size_at = put_opcode(out, at, DW_LNS_EXTENDED_OP)
            at = put_leb128(out, put_opcode(out, size_at + 1, DW_LNE_SET_DISCRIMINATOR), self.discriminator)
            out.put8(size_at, at - size_at - 1)
        if (self.flags ^ self.old_flags) & IS_STMT:
            at = put_opcode(out, at, DW_LNS_NEGATE_STMT)
        if self.flags & PROLOGUE_END:
            at = put_opcode(out, at, DW_LNS_SET_PROLOGUE_END)
        if self.flags & EPILOGUE_BEGIN:
            at = put_opcode(out, at, DW_LNS_SET_EPILOGUE_BEGIN)
        return write_move(out, at, self.line - self.old_line, self.advance)


@cython.cfunc
@cython.inline
@cython.nogil
def write_move(out: Buffer, at: int64_t, lines: int64_t, advance: int64_t) -> int64_t:
    """End a row in the fewest bytes."""
    is_far: cython.bint = not LINE_BASE <= lines < LINE_BASE + LINE_RANGE
    if is_far:
        at = put_signed_leb128(out, put_opcode(out, at, DW_LNS_ADVANCE_LINE), lines)
        lines = 0
    special = OPCODE_BASE + lines - LINE_BASE
    if lines == 0 and advance == 0:
        return put_opcode(out, at, DW_LNS_COPY)
    if special + advance * LINE_RANGE <= LAST_OPCODE:
        return put_opcode(out, at, special + advance * LINE_RANGE)
    if special + (advance - CONST_ADVANCE) * LINE_RANGE <= LAST_OPCODE:
        at = put_opcode(out, at, DW_LNS_CONST_ADD_PC)
        return put_opcode(out, at, special + (advance - CONST_ADVANCE) * LINE_RANGE)
    at = put_leb128(out, put_opcode(out, at, DW_LNS_ADVANCE_PC), advance)
    return put_opcode(out, at, DW_LNS_COPY if is_far else special)


@cython.cfunc
@cython.inline
@cython.nogil
def put_opcode(out: Buffer, at: int64_t, opcode: int64_t) -> int64_t:
    out.put8(at, opcode)
    return at + 1


@cython.cfunc
@cython.inline
@cython.nogil
def put_signed_leb128(out: Buffer, at: int64_t, value: int64_t) -> int64_t:
    while not -(MORE >> 1) <= value < MORE >> 1:
        at = put_opcode(out, at, value & (MORE - 1) | MORE)
        value >>= DIGIT_BITS
    return put_opcode(out, at, value & (MORE - 1))
