"""The programs of `.debug_line`, a row at a time.

A program sets the registers that differ from the row before (file, column, flags), and ends each row with an opcode
that moves the address and the line. A special opcode does both in one byte, if the distances are short. What they mean
depends on three numbers in the header, for which LLVM and the GNU assembler both use those below.

Specification: DWARF versions 2 to 5, section 6.2.5, https://dwarfstd.org/
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import sign_extend
from ferrule.core.span import Span, u16, u32
from ferrule.formats.dwarf.abbreviations import UNIT_LENGTH_SIZE, UNIT_VERSION, leb128_size, unsigned_leb128

DW_LNS_EXTENDED_OP = 0
DW_LNS_COPY = 1
DW_LNS_ADVANCE_PC = 2
DW_LNS_ADVANCE_LINE = 3
DW_LNS_SET_FILE = 4
DW_LNS_SET_COLUMN = 5
DW_LNS_NEGATE_STMT = 6
DW_LNS_CONST_ADD_PC = 8
DW_LNS_FIXED_ADVANCE_PC = 9
DW_LNS_SET_PROLOGUE_END = 10
DW_LNS_SET_EPILOGUE_BEGIN = 11
DW_LNS_SET_ISA = 12
DW_LNE_END_SEQUENCE = 1
DW_LNE_SET_ADDRESS = 2
DW_LNE_SET_DISCRIMINATOR = 4

LINE_BASE = -5
LINE_RANGE = 14
OPCODE_BASE = 13
LAST_OPCODE = 255
CONST_ADVANCE = (LAST_OPCODE - OPCODE_BASE) // LINE_RANGE

V4_HEADER_LENGTH = 6
V5_HEADER_LENGTH = 8


@cython.cfunc
@cython.nogil
def program_start(unit: Span) -> int64_t:
    field: int64_t = V5_HEADER_LENGTH if u16(unit, UNIT_VERSION) >= 5 else V4_HEADER_LENGTH
    return field + UNIT_LENGTH_SIZE + u32(unit, field)


@cython.cfunc
@cython.nogil
def signed_leb128(data: Span, at: int64_t) -> int64_t:
    return sign_extend(unsigned_leb128(data, at), 7 * leb128_size(data, at))
