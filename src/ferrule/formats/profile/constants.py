"""What the three forms of a profile share.

A profile has a record for each function: its name, a hash of its control flow, its counters, its MC/DC bitmap, and
for each kind of value a list of sites. A site is one instruction, and holds the values seen there with their counts.
Binary forms keep their version in the low half of a word, and flags that say how the code was instrumented above it.
"""

VERSION_MASK = 0xFFFF_FFFF
VARIANT_MASK_INSTR_LOOP_ENTRIES = 1 << 55
VARIANT_MASK_IR_PROF = 1 << 56
VARIANT_MASK_CSIR_PROF = 1 << 57
VARIANT_MASK_INSTR_ENTRY = 1 << 58
VARIANT_MASK_DBG_CORRELATE = 1 << 59
VARIANT_MASK_BYTE_COVERAGE = 1 << 60
VARIANT_MASK_MEMPROF = 1 << 62
VARIANT_MASK_TEMPORAL_PROF = 1 << 63

IPVK_INDIRECT_CALL_TARGET = 0
IPVK_MEM_OP_SIZE = 1
IPVK_VTABLE_TARGET = 2
VALUE_KINDS = 3
MAX_VALUES_PER_SITE = 255
UNKNOWN_TARGET = 0

CS_FLAG_IN_FUNC_HASH = 1 << 60  # the record counts a function after inlining

# A first counter of one of these marks a function as hot or warm, without measurements. Real counts stay below.
PSEUDO_HOT = (1 << 64) - 1
PSEUDO_WARM = (1 << 64) - 2
MAX_COUNT = (1 << 64) - 3

WORD = 8
