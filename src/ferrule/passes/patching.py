"""Putting an address into an instruction or a datum, and reading back the addend that an assembler left there.

A field is a way of encoding an address. Linkers map their formats' relocation types to these.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.numbers import MAX_U8, MAX_U16, MAX_U32, fits, sign_extend
from ferrule.core.span import u8, u32
from ferrule.passes.arm64_fields import (
    ADDRESS_BITS,
    PAGE_SHIFT,
    UNCONDITIONAL_BRANCH_BITS,
    access_scale,
    with_address,
    with_branch,
    with_low_12,
)

FIELD_DATA = 0
FIELD_RELATIVE = 1  # a datum that counts from its own address
FIELD_X86_RELATIVE = 2  # a datum that counts from its own end
FIELD_A64_BRANCH = 3
FIELD_A64_PAGE = 4  # ADRP
FIELD_A64_PAGE_OFFSET = 5  # ADD, LDR or STR
FIELD_ARM_BRANCH = 6
FIELD_THUMB_BRANCH = 7
FIELD_ARM_LOW = 8  # MOVW. The next three follow from it: add 1 for MOVT, and 2 for Thumb.
FIELD_ARM_HIGH = 9
FIELD_THUMB_LOW = 10
FIELD_THUMB_HIGH = 11

PATCHED = 0
OUT_OF_RANGE = 1
MISALIGNED = 2
WRONG_INSTRUCTION = 3

A64_LDR_WORD_MASK = 0xBFC0_0000
A64_LDR_WORD = 0xB940_0000
A64_ADD = 0x9100_0000
A64_OPERANDS_MASK = 0x001F_FFFF
X86_MOV = 0x8B
X86_LEA = 0x8D

ARM_BL = 0xEB00_0000
ARM_BLX = 0xFA00_0000
ARM_BLX_MASK = 0xFE00_0000
ARM_OPCODE_MASK = 0xFF00_0000
ARM_OFFSET_MASK = 0x00FF_FFFF
ARM_IMM16_MASK = 0x000F_0FFF
# A Thumb instruction's first half is the low half of the word.
THUMB_LINKS = 0x4000_0000
THUMB_STAYS = 0x1000_0000  # clear in BLX
THUMB_BRANCH_BITS = 0x8000_F000
THUMB_IMM16_MASK = 0x70FF_040F


@cython.cfunc
@cython.inline
@cython.nogil
def patch(out: Buffer, at: int64_t, field: int64_t, size: int64_t, target: int64_t, place: int64_t) -> int64_t:
    """Make the field at `at`, whose address is `place`, refer to `target`. Return PATCHED, or what prevents that."""
    if field == FIELD_A64_BRANCH:
        out.put32(at, with_branch(u32(out.span(), at), target - place, UNCONDITIONAL_BRANCH_BITS))
        return OUT_OF_RANGE if not fits(target - place, 28) else MISALIGNED if (target - place) & 3 else PATCHED
    return patch_other(out, at, field, size, target, place)


@cython.cfunc
@cython.nogil
def patch_other(out: Buffer, at: int64_t, field: int64_t, size: int64_t, target: int64_t, place: int64_t) -> int64_t:
    if field == FIELD_A64_PAGE:
        pages = (target >> PAGE_SHIFT) - (place >> PAGE_SHIFT)
        out.put32(at, with_address(u32(out.span(), at), pages))
        return PATCHED if fits(pages, ADDRESS_BITS) else OUT_OF_RANGE
    if field == FIELD_A64_PAGE_OFFSET:
        scale = access_scale(u32(out.span(), at))
        out.put32(at, with_low_12(u32(out.span(), at), target, scale))
        return MISALIGNED if target & ((1 << scale) - 1) else PATCHED
    if field == FIELD_ARM_BRANCH:
        return patch_arm_branch(out, at, target, place)
    if field == FIELD_THUMB_BRANCH:
        return patch_thumb_branch(out, at, target, place)
    if field >= FIELD_ARM_LOW:
        patch_half(out, at, field, target)
        return PATCHED
    value = target if field == FIELD_DATA else target - place - (size if field == FIELD_X86_RELATIVE else 0)
    if size == 8:
        out.put64(at, value)
    elif size == 4:
        out.put32(at, value & MAX_U32)
    else:
        out.put8(at, value & MAX_U8)
    is_unsigned: cython.bint = field == FIELD_DATA and 0 <= value <= MAX_U32
    return PATCHED if size == 8 or is_unsigned or fits(value, 8 * size) else OUT_OF_RANGE


@cython.cfunc
@cython.inline
@cython.nogil
def replace_bits(out: Buffer, at: int64_t, mask: int64_t, bits: int64_t) -> None:
    out.put32(at, u32(out.span(), at) & ~mask | bits & mask)


@cython.cfunc
@cython.nogil
def relax_load(out: Buffer, at: int64_t, field: int64_t) -> int64_t:
    """Turn an instruction that loads a pointer from a table into one that computes the address itself."""
    if field == FIELD_X86_RELATIVE:
        if at < 2 or u8(out.span(), at - 2) != X86_MOV:
            return WRONG_INSTRUCTION
        out.put8(at - 2, X86_LEA)
        return PATCHED
    instruction = u32(out.span(), at)
    out.put32(at, instruction & A64_OPERANDS_MASK | A64_ADD)
    return PATCHED if instruction & A64_LDR_WORD_MASK == A64_LDR_WORD else WRONG_INSTRUCTION


@cython.cfunc
@cython.nogil
def reaches(instruction: int64_t, field: int64_t, target: int64_t, place: int64_t) -> cython.bint:
    """Tell whether a branch can get there by itself. On 32-bit ARM, only a call can change instruction sets."""
    if field == FIELD_A64_BRANCH:
        return fits(target - place, 28)
    if field == FIELD_ARM_BRANCH:
        return fits(target - place - 8, 26) and (not target & 1 or is_arm_call(instruction))
    if field == FIELD_THUMB_BRANCH:
        return fits(thumb_distance(target, place), 25) and (target & 1 != 0 or instruction & THUMB_LINKS != 0)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_arm_call(instruction: int64_t) -> cython.bint:
    return instruction & ARM_OPCODE_MASK == ARM_BL or instruction & ARM_BLX_MASK == ARM_BLX


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def thumb_distance(target: int64_t, place: int64_t) -> int64_t:
    return target - 1 - (place + 4) if target & 1 else target - ((place + 4) & ~3)


@cython.cfunc
@cython.nogil
def patch_arm_branch(out: Buffer, at: int64_t, target: int64_t, place: int64_t) -> int64_t:
    """An odd target is Thumb code."""
    instruction = u32(out.span(), at)
    if not reaches(instruction, FIELD_ARM_BRANCH, target, place):
        return OUT_OF_RANGE
    distance = target - place - 8
    opcode = instruction & ARM_OPCODE_MASK
    if is_arm_call(instruction):
        opcode = ARM_BLX | (distance & 2) << 23 if target & 1 else ARM_BL
    out.put32(at, opcode | distance >> 2 & ARM_OFFSET_MASK)
    return PATCHED


@cython.cfunc
@cython.nogil
def patch_thumb_branch(out: Buffer, at: int64_t, target: int64_t, place: int64_t) -> int64_t:
    instruction = u32(out.span(), at)
    if not reaches(instruction, FIELD_THUMB_BRANCH, target, place):
        return OUT_OF_RANGE
    distance = thumb_distance(target, place)
    sign = distance >> 24 & 1
    first = sign << 10 | distance >> 12 & 0x3FF
    second = (~distance >> 23 & 1 ^ sign) << 13 | (~distance >> 22 & 1 ^ sign) << 11 | distance >> 1 & 0x7FF
    kind = instruction & THUMB_LINKS | (THUMB_STAYS if target & 1 else 0)
    out.put32(at, THUMB_BRANCH_BITS | kind | second << 16 | first)
    return PATCHED


@cython.cfunc
@cython.nogil
def patch_half(out: Buffer, at: int64_t, field: int64_t, target: int64_t) -> None:
    half = (target >> 16 if field in (FIELD_ARM_HIGH, FIELD_THUMB_HIGH) else target) & MAX_U16
    if field < FIELD_THUMB_LOW:
        replace_bits(out, at, ARM_IMM16_MASK, half >> 12 << 16 | half & 0xFFF)
    else:
        bits = half >> 12 | (half >> 11 & 1) << 10 | (half >> 8 & 7) << 28 | (half & 0xFF) << 16
        replace_bits(out, at, THUMB_IMM16_MASK, bits)


@cython.cfunc
@cython.nogil
def arm_half(instruction: int64_t, field: int64_t) -> int64_t:
    """Return the operand of a MOVW or MOVT."""
    if field < FIELD_THUMB_LOW:
        return (instruction >> 16 & 0xF) << 12 | instruction & 0xFFF
    high = (instruction & 0xF) << 4 | (instruction >> 10 & 1) << 3 | instruction >> 28 & 7
    return high << 8 | instruction >> 16 & 0xFF


@cython.cfunc
@cython.nogil
def arm_branch_target(instruction: int64_t, field: int64_t, place: int64_t) -> int64_t:
    """Return where an ARM or Thumb branch goes, as an odd address if it arrives in Thumb state."""
    if field == FIELD_ARM_BRANCH:
        target = place + 8 + sign_extend((instruction & ARM_OFFSET_MASK) << 2, 26)
        return target + (instruction >> 23 & 2) + 1 if instruction & ARM_BLX_MASK == ARM_BLX else target
    sign = instruction >> 10 & 1
    top = sign << 2 | (~instruction >> 29 & 1 ^ sign) << 1 | (~instruction >> 27 & 1 ^ sign)
    target = place + 4 + sign_extend(top << 22 | (instruction & 0x3FF) << 12 | (instruction >> 16 & 0x7FF) << 1, 25)
    return target + 1 if instruction & THUMB_STAYS else target & ~3
