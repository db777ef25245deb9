"""Classic fixups: little programs that tell dyld which pointers to slide (rebase) and which to look up (bind).

An instruction is one byte: an opcode in its high half, and a small operand in the low one. Larger operands follow as
LEB128. The machine has a current segment and offset, and for binding a library, a name and an addend. Each fixup
advances the offset by a pointer.

Specification: the REBASE_OPCODE and BIND_OPCODE parts of Apple's <mach-o/loader.h>.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64
from ferrule.core.numbers import narrow
from ferrule.core.span import Span
from ferrule.formats.macho.leb128 import append_sleb, append_uleb

IMMEDIATE_MASK = 0xF
TYPE_POINTER = 1
OPCODE_DONE = 0x00

REBASE_OPCODE_SET_TYPE_IMM = 0x10
REBASE_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB = 0x20
REBASE_OPCODE_ADD_ADDR_ULEB = 0x30
REBASE_OPCODE_ADD_ADDR_IMM_SCALED = 0x40
REBASE_OPCODE_DO_REBASE_IMM_TIMES = 0x50
REBASE_OPCODE_DO_REBASE_ULEB_TIMES = 0x60
REBASE_OPCODE_DO_REBASE_ADD_ADDR_ULEB = 0x70
REBASE_OPCODE_DO_REBASE_ULEB_TIMES_SKIPPING_ULEB = 0x80

BIND_OPCODE_SET_DYLIB_ORDINAL_IMM = 0x10
BIND_OPCODE_SET_DYLIB_ORDINAL_ULEB = 0x20
BIND_OPCODE_SET_DYLIB_SPECIAL_IMM = 0x30
BIND_OPCODE_SET_SYMBOL_TRAILING_FLAGS_IMM = 0x40
BIND_OPCODE_SET_TYPE_IMM = 0x50
BIND_OPCODE_SET_ADDEND_SLEB = 0x60
BIND_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB = 0x70
BIND_OPCODE_ADD_ADDR_ULEB = 0x80
BIND_OPCODE_DO_BIND = 0x90
BIND_OPCODE_DO_BIND_ADD_ADDR_ULEB = 0xA0
BIND_OPCODE_DO_BIND_ADD_ADDR_IMM_SCALED = 0xB0
BIND_OPCODE_DO_BIND_ULEB_TIMES_SKIPPING_ULEB = 0xC0
BIND_SYMBOL_FLAGS_WEAK_IMPORT = 0x1
BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION = 0x8

NO_ORDINAL = -100


@cython.cfunc
@cython.nogil
def append_rebases(out: Buffer, segment: int64_t, offsets: Column64, word_size: int64_t) -> None:
    """Add one segment's rebases, whose offsets ascend. Evenly spaced ones make a run."""
    if offsets.size == 0:
        return
    if out.size == 0:
        out.append8(REBASE_OPCODE_SET_TYPE_IMM | TYPE_POINTER)
    out.append8(REBASE_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB | narrow(segment, IMMEDIATE_MASK))
    position = offsets.get(0)
    append_uleb(out, position)
    first: int64_t = 0
    while first < offsets.size:
        append_gap(out, offsets.get(first) - position, word_size)
        stride = offsets.get(first + 1) - offsets.get(first) if first + 1 < offsets.size else word_size
        end = first + 1
        while end < offsets.size and offsets.get(end) - offsets.get(end - 1) == stride:
            end += 1
        if stride != word_size and end < offsets.size and offsets.get(end) - offsets.get(end - 1) < stride:
            end -= 1  # the machine would end up past the next pointer
        append_run(out, end - first, stride - word_size)
        position = offsets.get(end - 1) + stride
        first = end


@cython.cfunc
@cython.nogil
def append_gap(out: Buffer, gap: int64_t, word_size: int64_t) -> None:
    if gap % word_size == 0 and 0 < gap // word_size <= IMMEDIATE_MASK:
        out.append8(REBASE_OPCODE_ADD_ADDR_IMM_SCALED | gap // word_size)
    elif gap:
        out.append8(REBASE_OPCODE_ADD_ADDR_ULEB)
        append_uleb(out, gap)


@cython.cfunc
@cython.nogil
def append_run(out: Buffer, count: int64_t, skip: int64_t) -> None:
    if skip == 0 and count <= IMMEDIATE_MASK:
        out.append8(REBASE_OPCODE_DO_REBASE_IMM_TIMES | count)
    elif skip == 0:
        out.append8(REBASE_OPCODE_DO_REBASE_ULEB_TIMES)
        append_uleb(out, count)
    elif count == 1:
        out.append8(REBASE_OPCODE_DO_REBASE_ADD_ADDR_ULEB)
        append_uleb(out, skip)
    else:
        out.append8(REBASE_OPCODE_DO_REBASE_ULEB_TIMES_SKIPPING_ULEB)
        append_uleb(out, count)
        append_uleb(out, skip)


@cython.final
@cython.cclass
class BindWriter:
    """Says only what differs from the machine's state."""

    out: Buffer
    word_size: int64_t
    ordinal: int64_t
    segment: int64_t
    offset: int64_t
    addend: int64_t
    shortens: cython.bint  # use the opcodes that bind and skip in one
    # What is not yet written: so many binds that each have a gap after them, and then perhaps a plain one.
    run: int64_t
    gap: int64_t
    owes_bind: cython.bint

    def __init__(self, arena: Arena, word_size: int64_t) -> None:
        self.out = Buffer(arena)
        self.word_size = word_size
        self.ordinal = NO_ORDINAL
        self.segment = -1

    @cython.cfunc
    @cython.nogil
    def flush_run(self) -> None:
        words = self.gap // self.word_size
        if self.run > 1:
            self.out.append8(BIND_OPCODE_DO_BIND_ULEB_TIMES_SKIPPING_ULEB)
            append_uleb(self.out, self.run)
            append_uleb(self.out, self.gap)
        elif self.run and self.gap == words * self.word_size and 0 <= words < IMMEDIATE_MASK:
            self.out.append8(BIND_OPCODE_DO_BIND_ADD_ADDR_IMM_SCALED | words)
        elif self.run:
            self.out.append8(BIND_OPCODE_DO_BIND_ADD_ADDR_ULEB)
            append_uleb(self.out, self.gap)
        self.run = 0

    @cython.cfunc
    @cython.nogil
    def flush(self) -> None:
        self.flush_run()
        if self.owes_bind:
            self.out.append8(BIND_OPCODE_DO_BIND)
        self.owes_bind = False

    @cython.cfunc
    @cython.nogil
    def skip(self, gap: int64_t) -> None:
        if self.shortens and self.owes_bind:
            if gap != self.gap:
                self.flush_run()
            self.run, self.gap, self.owes_bind = self.run + 1, gap, False
        else:
            self.flush()
            self.out.append8(BIND_OPCODE_ADD_ADDR_ULEB)
            append_uleb(self.out, gap)

    @cython.cfunc
    @cython.nogil
    def set_name(self, name: Span, flags: int64_t) -> None:
        self.flush()
        self.out.append8(BIND_OPCODE_SET_SYMBOL_TRAILING_FLAGS_IMM | flags)
        self.out.append_c_string(name)

    @cython.cfunc
    @cython.nogil
    def set_symbol(self, name: Span, flags: int64_t, ordinal: int64_t) -> None:
        self.set_name(name, flags)
        self.out.append8(BIND_OPCODE_SET_TYPE_IMM | TYPE_POINTER)
        if ordinal != self.ordinal:
            self.set_ordinal(ordinal)

    @cython.cfunc
    @cython.nogil
    def set_ordinal(self, ordinal: int64_t) -> None:
        self.ordinal = ordinal
        if ordinal <= 0:
            self.out.append8(BIND_OPCODE_SET_DYLIB_SPECIAL_IMM | ordinal & IMMEDIATE_MASK)
        elif ordinal <= IMMEDIATE_MASK:
            self.out.append8(BIND_OPCODE_SET_DYLIB_ORDINAL_IMM | ordinal)
        else:
            self.out.append8(BIND_OPCODE_SET_DYLIB_ORDINAL_ULEB)
            append_uleb(self.out, ordinal)

    @cython.cfunc
    @cython.nogil
    def set_place(self, segment: int64_t, offset: int64_t) -> None:
        self.out.append8(BIND_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB | narrow(segment, IMMEDIATE_MASK))
        append_uleb(self.out, offset)

    @cython.cfunc
    @cython.nogil
    def bind(self, segment: int64_t, offset: int64_t, addend: int64_t) -> None:
        if segment != self.segment:
            self.flush()
            self.set_place(segment, offset)
        elif offset != self.offset:
            self.skip(offset - self.offset)
        if addend != self.addend or self.owes_bind:
            self.flush()
        if addend != self.addend:
            self.out.append8(BIND_OPCODE_SET_ADDEND_SLEB)
            append_sleb(self.out, addend)
        self.owes_bind = True
        self.segment, self.offset, self.addend = segment, offset + self.word_size, addend

    @cython.cfunc
    @cython.nogil
    def bind_lazily(self, segment: int64_t, offset: int64_t, ordinal: int64_t, name: Span, flags: int64_t) -> int64_t:
        """Add a program of its own for one pointer, and return where it starts."""
        start = self.out.size
        self.set_place(segment, offset)
        self.set_ordinal(ordinal)
        self.set_name(name, flags)
        self.out.append8(BIND_OPCODE_DO_BIND)
        self.out.append8(OPCODE_DONE)
        return start
