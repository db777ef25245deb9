"""Section contributions: for every piece of the image, in order of address, the module that it came from."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import add_rows

VERSION_V60 = 0xEFFE0000 + 19970605

CONTRIBUTION_SECTION = 0
CONTRIBUTION_OFFSET = 4
CONTRIBUTION_LENGTH = 8
CONTRIBUTION_CHARACTERISTICS = 12
CONTRIBUTION_MODULE = 16
CONTRIBUTION_DATA_CRC = 20
CONTRIBUTION_SIZE = 28


@cython.cfunc
@cython.inline
@cython.nogil
def append_contribution(
    out: Buffer, section: int64_t, offset: int64_t, size: int64_t, flags: int64_t, module: int64_t, crc: int64_t
) -> None:
    at = add_rows(out, CONTRIBUTION_SIZE)
    out.fill(at, CONTRIBUTION_SIZE, 0)
    out.put16(at + CONTRIBUTION_SECTION, section)
    out.put32(at + CONTRIBUTION_OFFSET, offset)
    out.put32(at + CONTRIBUTION_LENGTH, size)
    out.put32(at + CONTRIBUTION_CHARACTERISTICS, flags)
    out.put16(at + CONTRIBUTION_MODULE, module)
    out.put32(at + CONTRIBUTION_DATA_CRC, crc)
