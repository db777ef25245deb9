"""The immediate fields of the ARM64 instructions that relocations patch."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import fits, sign_extend

INSTRUCTION_SHIFT = 2  # a branch counts instructions
UNCONDITIONAL_BRANCH_BITS = 26  # that field starts at bit 0; those of conditional branches start at bit 5
CONDITIONAL_BRANCH_SHIFT = 5
ADDRESS_BITS = 21  # of ADR and ADRP, which keep the low two apart from the rest
ADDRESS_LOW_SHIFT = 29
ADDRESS_HIGH_SHIFT = 5
PAGE_SHIFT = 12
IMMEDIATE_BITS = 12  # of ADD and of loads and stores
IMMEDIATE_SHIFT = 10
IMMEDIATE_MASK = 0xFFF
LOAD_SIZE_SHIFT = 30
LOADS_128_BITS = 0x0480_0000
LOAD_OR_STORE_MASK = 0x3B00_0000
LOAD_OR_STORE = 0x3900_0000


@cython.cfunc
@cython.inline
@cython.nogil
def field_of(instruction: int64_t, shift: int64_t, bits: int64_t) -> int64_t:
    return instruction >> shift & ((cython.cast(int64_t, 1) << bits) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
def with_field(instruction: int64_t, shift: int64_t, bits: int64_t, value: int64_t) -> int64_t:
    return instruction ^ (field_of(instruction, shift, bits) ^ field_of(value, 0, bits)) << shift


@cython.cfunc
@cython.inline
@cython.nogil
def branch_reaches(distance: int64_t, bits: int64_t) -> cython.bint:
    return fits(distance, bits + INSTRUCTION_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
def branch_shift(bits: int64_t) -> int64_t:
    return 0 if bits == UNCONDITIONAL_BRANCH_BITS else CONDITIONAL_BRANCH_SHIFT


@cython.cfunc
@cython.inline
@cython.nogil
def branch_addend(instruction: int64_t, bits: int64_t) -> int64_t:
    return sign_extend(field_of(instruction, branch_shift(bits), bits) << INSTRUCTION_SHIFT, bits + INSTRUCTION_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
def with_branch(instruction: int64_t, distance: int64_t, bits: int64_t) -> int64_t:
    return with_field(instruction, branch_shift(bits), bits, distance >> INSTRUCTION_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
def address_addend(instruction: int64_t) -> int64_t:
    high = field_of(instruction, ADDRESS_HIGH_SHIFT, ADDRESS_BITS - 2)
    return sign_extend(high << 2 | field_of(instruction, ADDRESS_LOW_SHIFT, 2), ADDRESS_BITS)


@cython.cfunc
@cython.inline
@cython.nogil
def with_address(instruction: int64_t, value: int64_t) -> int64_t:
    instruction = with_field(instruction, ADDRESS_LOW_SHIFT, 2, value)
    return with_field(instruction, ADDRESS_HIGH_SHIFT, ADDRESS_BITS - 2, value >> 2)


@cython.cfunc
@cython.inline
@cython.nogil
def access_scale(instruction: int64_t) -> int64_t:
    """Return the logarithm of the unit of a 12-bit offset, which for a load or store is the size of what it moves."""
    if instruction & LOAD_OR_STORE_MASK != LOAD_OR_STORE:
        return 0
    return 4 if instruction & LOADS_128_BITS == LOADS_128_BITS else instruction >> LOAD_SIZE_SHIFT


@cython.cfunc
@cython.inline
@cython.nogil
def immediate_of(instruction: int64_t) -> int64_t:
    return field_of(instruction, IMMEDIATE_SHIFT, IMMEDIATE_BITS)


@cython.cfunc
@cython.inline
@cython.nogil
def with_low_12(instruction: int64_t, address: int64_t, scale: int64_t) -> int64_t:
    return with_field(instruction, IMMEDIATE_SHIFT, IMMEDIATE_BITS, (address & IMMEDIATE_MASK) >> scale)
