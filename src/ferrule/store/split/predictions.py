"""Fields of ELF objects that follow from others. Each is replaced by its distance from what was expected, in place.

The result is nearly always zero, and is then stored like any other field.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.numbers import MAX_U32, sign_extend
from ferrule.core.span import u32
from ferrule.formats.elf.object import (
    FRAME_CIE_POINTER,
    FRAME_LENGTH_SIZE,
    SECTION_HEADER_SIZE,
    SH64_ADDRALIGN,
    SH64_INFO,
    SH64_OFFSET,
    SH64_SIZE,
    SH_TYPE,
    SHT_GROUP,
    SHT_RELA,
)


@cython.cfunc
@cython.inline
@cython.nogil
def exchange(file: Buffer, at: int64_t, expected: int64_t, joining: cython.bint) -> int64_t:
    """Return the field's true value."""
    found = u32(file.span(), at)
    if joining:
        other = (expected + ((found >> 1) ^ -(found & 1))) & MAX_U32
    else:
        distance = sign_extend((found - expected) & MAX_U32, 32)
        other = 2 * distance if distance >= 0 else -2 * distance - 1
    file.put32(at, other)
    return other if joining else found


@cython.cfunc
@cython.nogil
def predict_sections(file: Buffer, start: int64_t, size: int64_t, joining: cython.bint) -> None:
    """Relocations, groups and the other sections lie apart, each after the one before. So do what they are for."""
    contents_end: int64_t = 0
    relocations_end: int64_t = 0
    groups_end: int64_t = 0
    signature: int64_t = 0
    for section in range(size // SECTION_HEADER_SIZE):
        header = start + section * SECTION_HEADER_SIZE
        type = u32(file.span(), header + SH_TYPE)
        if type == SHT_RELA:
            relocations_end = predict_offset(file, header, relocations_end, joining)
            exchange(file, header + SH64_INFO, section - 1, joining)
        elif type == SHT_GROUP:
            groups_end = predict_offset(file, header, groups_end, joining)
            signature = exchange(file, header + SH64_INFO, signature, joining)
        else:
            contents_end = predict_offset(file, header, contents_end, joining)


@cython.cfunc
@cython.nogil
def predict_offset(file: Buffer, header: int64_t, last_end: int64_t, joining: cython.bint) -> int64_t:
    """Return where the section ends."""
    slack = max(u32(file.span(), header + SH64_ADDRALIGN), 1) - 1
    offset = exchange(file, header + SH64_OFFSET, (last_end + slack) & ~slack, joining)
    return offset + u32(file.span(), header + SH64_SIZE)


@cython.cfunc
@cython.nogil
def predict_frames(file: Buffer, start: int64_t, size: int64_t, joining: cython.bint) -> None:
    """A record of `.eh_frame` tells how far back its common part is, which is mostly that of the record before."""
    at, common = start, start
    while at + FRAME_CIE_POINTER + FRAME_LENGTH_SIZE <= start + size:
        pointer = at + FRAME_CIE_POINTER
        distance = exchange(file, pointer, pointer - common, joining)
        common = pointer - distance if distance else at
        at += FRAME_LENGTH_SIZE + u32(file.span(), at)
