"""Writing a bitstream, whose form `cursor` describes.

Most records are written without an abbreviation. The exceptions are text, and the commonest instructions, for
which an abbreviation stands for the code and the number of operands.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column64, clear
from ferrule.core.numbers import MAX_U8, MAX_U32
from ferrule.core.outputs import OutputFile
from ferrule.core.span import Span, borrow
from ferrule.formats.bitcode.constants import (
    ABBREV_OP_WIDTH,
    ARRAY,
    BLOB,
    BLOCK_ID_WIDTH,
    BLOCKINFO_BLOCK,
    BLOCKINFO_CODE_SETBID,
    CODE_LEN_WIDTH,
    CONSTANTS_BLOCK,
    DEFINE_ABBREV,
    ENCODING_WIDTH,
    END_BLOCK,
    ENTER_SUBBLOCK,
    FIRST_APPLICATION_ABBREV,
    FIXED,
    FUNCTION_BLOCK,
    LITERAL,
    LITERAL_WIDTH,
    OPERAND_WIDTH,
    TOP_LEVEL_WIDTH,
    UNABBREV_RECORD,
    VALUE_SYMTAB_BLOCK,
    VBR,
)
from ferrule.formats.bitcode.cursor import MAX_CODE, WORD_BITS
from ferrule.formats.bitcode.layouts import COMMON_INSTRUCTIONS

WIDTH = 4  # of abbreviation ids, in every block
PIECE_SIZE = 256 << 10
SHORTEST_TEXT = 4
SHAPES_PER_CODE = 16
SHORT_VBR6_LIMIT = 1 << 25  # five chunks
VBR6_CONTINUATIONS = 0x820820


class MemoryFile:
    """Stands in for an OutputFile."""

    def __init__(self) -> None:
        self.data = bytearray()

    def grow(self, size: int) -> None:
        """Writes come in order, so each makes its own room."""

    def write_at(self, offset: int, data: bytes | memoryview) -> None:
        self.data[offset : offset + len(data)] = data


@cython.final
@cython.cclass
class BitWriter:
    """Writes to a file in pieces. Without a file, the words collect in `buffer`."""

    file: OutputFile | MemoryFile | None
    buffer: Buffer
    flushed: int64_t
    pending: uint64_t
    pending_bits: int64_t
    width: int64_t
    outer_width: int64_t
    open_blocks: Column64  # the offset of each one's contents
    shapes: Column8  # by instruction code and number of operands: an abbreviation id, or zero

    def __init__(self, arena: Arena, file: OutputFile | MemoryFile | None = None) -> None:
        self.file = file
        self.buffer = Buffer(arena)
        self.width = self.outer_width = WIDTH if file is None else TOP_LEVEL_WIDTH
        self.open_blocks = Column64(arena)
        self.shapes = Column8(arena, (MAX_CODE + 1) * SHAPES_PER_CODE)
        for number, (code, count) in enumerate(COMMON_INSTRUCTIONS):
            self.shapes.set(code * SHAPES_PER_CODE + count, FIRST_APPLICATION_ABBREV + number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def fixed(self, value: uint64_t, width: int64_t) -> None:
        self.pending |= value << self.pending_bits
        self.pending_bits += width
        if self.pending_bits >= WORD_BITS:
            self.buffer.append32(self.pending & MAX_U32)
            self.pending >>= WORD_BITS
            self.pending_bits -= WORD_BITS

    @cython.cfunc
    @cython.nogil
    def vbr(self, value: uint64_t, width: int64_t) -> None:
        more: uint64_t = cython.cast(uint64_t, 1) << (width - 1)
        while value >= more:
            self.fixed(value & (more - 1) | more, width)
            value >>= width - 1
        self.fixed(value, width)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def vbr6(self, value: int64_t) -> None:
        """Lengths are hard to predict, so a short number has its chunks spread without a branch."""
        if value < 0 or value >= SHORT_VBR6_LIMIT:
            self.vbr(value, OPERAND_WIDTH)
            return
        extra: int64_t = 6 * ((value > 0x1F) + (value > 0x3FF) + (value > 0x7FFF) + (value > 0xFFFFF))
        chunks: int64_t = value & 0x1F | (value & 0x3E0) << 1 | (value & 0x7C00) << 2
        chunks |= (value & 0xF8000) << 3 | (value & 0x1F00000) << 4
        self.fixed(chunks | VBR6_CONTINUATIONS & ((1 << extra) - 1), extra + 6)

    @cython.ccall
    @cython.nogil
    def align(self) -> None:
        if self.pending_bits:
            self.fixed(0, WORD_BITS - self.pending_bits)

    @cython.ccall
    @cython.nogil
    def begin_block(self, block: int64_t) -> None:
        self.fixed(ENTER_SUBBLOCK, self.width)
        self.vbr(block, BLOCK_ID_WIDTH)
        self.vbr(WIDTH, CODE_LEN_WIDTH)
        self.align()
        self.buffer.append32(0)
        self.open_blocks.append(self.flushed + self.buffer.size)
        self.width = WIDTH

    @cython.ccall
    @cython.nogil
    def end_block(self) -> None:
        self.fixed(END_BLOCK, self.width)
        self.align()
        start = self.open_blocks.get(self.open_blocks.size - 1)
        self.open_blocks.resize(self.open_blocks.size - 1)
        self.width = WIDTH if self.open_blocks.size else self.outer_width
        words = (self.flushed + self.buffer.size - start) >> 2
        if start > self.flushed:
            self.buffer.put32(start - 4 - self.flushed, words)
        else:
            self.patch_file(start - 4, words)

    @cython.cfunc
    @cython.nogil
    def patch_file(self, offset: int64_t, word: int64_t) -> None:
        with cython.gil:
            assert self.file is not None
            self.file.write_at(offset, int(word).to_bytes(4, "little"))

    def flush(self, *pieces: memoryview) -> None:
        """Write out the buffer, and then whole words that were encoded elsewhere."""
        assert self.file is not None
        for piece in (self.buffer.view(), *pieces):
            self.file.grow(self.flushed + len(piece))
            self.file.write_at(self.flushed, piece)
            self.flushed += len(piece)
        clear(self.buffer)

    @cython.cfunc
    @cython.nogil
    def flush_if_full(self) -> None:
        if self.buffer.size >= PIECE_SIZE:
            self.flush_piece()

    @cython.cfunc
    @cython.nogil
    def flush_piece(self) -> None:
        with cython.gil:
            self.flush()

    @cython.cfunc
    @cython.nogil
    def record(self, code: int64_t, operands: Column64) -> None:
        self.fixed(UNABBREV_RECORD, WIDTH)
        self.vbr6(code)
        self.vbr6(operands.size)
        for index in range(operands.size):
            self.vbr6(operands.get(index))

    @cython.cfunc
    @cython.nogil
    def instruction(self, code: int64_t, operands: Column64) -> None:
        shape = self.shapes.get(code * SHAPES_PER_CODE + operands.size) if operands.size < SHAPES_PER_CODE else 0
        if not shape:
            self.record(code, operands)
            return
        self.fixed(shape, WIDTH)
        for index in range(operands.size):
            self.vbr6(operands.get(index))

    @cython.cfunc
    @cython.nogil
    def maybe_text(self, code: int64_t, operands: Column64) -> None:
        """Write a constant or a local name, with eight bits for each operand after the first if they all fit."""
        bits: uint64_t = 0
        for index in range(1, operands.size):
            bits |= operands.get(index)
        if operands.size < SHORTEST_TEXT or bits > MAX_U8:
            self.record(code, operands)
            return
        self.fixed(FIRST_APPLICATION_ABBREV, WIDTH)
        self.vbr6(code)
        self.vbr6(operands.get(0))
        self.vbr6(operands.size - 1)
        for index in range(1, operands.size):
            self.fixed(operands.get(index), 8)

    def write(self, code: int64_t, operands: list[int] | bytes) -> None:
        """`record`, for plain Python."""
        self.fixed(UNABBREV_RECORD, WIDTH)
        for value in (code, len(operands), *operands):
            self.vbr6(value)

    def define_abbreviation(self, fields: list[tuple[int, int]]) -> None:
        self.fixed(DEFINE_ABBREV, WIDTH)
        self.vbr(len(fields), ABBREV_OP_WIDTH)
        for encoding, value in fields:
            self.fixed(encoding == LITERAL, 1)
            if encoding == LITERAL:
                self.vbr(value, LITERAL_WIDTH)
                continue
            self.fixed(encoding, ENCODING_WIDTH)
            if encoding in (FIXED, VBR):
                self.vbr(value, ABBREV_OP_WIDTH)

    def write_block_info(self) -> None:
        self.begin_block(BLOCKINFO_BLOCK)
        for block in (CONSTANTS_BLOCK, VALUE_SYMTAB_BLOCK):
            self.write(BLOCKINFO_CODE_SETBID, [block])
            self.define_abbreviation([(VBR, OPERAND_WIDTH), (VBR, OPERAND_WIDTH), (ARRAY, 0), (FIXED, 8)])
        self.write(BLOCKINFO_CODE_SETBID, [FUNCTION_BLOCK])
        for code, count in COMMON_INSTRUCTIONS:
            self.define_abbreviation([(LITERAL, code)] + [(VBR, OPERAND_WIDTH)] * count)
        self.end_block()

    def begin_blob(self, code: int, operands: list[int], size: int) -> None:
        """Start the only record of a block that has a blob. Its bytes follow through `add_bytes`, then `end_blob`."""
        self.define_abbreviation([(LITERAL, code), *[(VBR, OPERAND_WIDTH)] * len(operands), (BLOB, 0)])
        self.fixed(FIRST_APPLICATION_ABBREV, WIDTH)
        for value in (*operands, size):
            self.vbr6(value)
        self.align()

    @cython.cfunc
    @cython.nogil
    def add_bytes(self, data: Span) -> None:
        self.buffer.append(data)
        self.flush_if_full()

    def extend(self, data: bytes) -> None:
        view = memoryview(data)
        self.add_bytes(borrow(view))

    def end_blob(self) -> None:
        self.extend(bytes(-(self.flushed + self.buffer.size) % 4))
