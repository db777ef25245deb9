"""The load configuration: a structure that the C runtime defines, and whose first field is its own size.

Most of its fields refer to symbols that the linker defines, such as those of the guard tables.
"""

from __future__ import annotations

import struct

SYMBOL = b"_load_config_used"
DEPENDENT_LOAD_FLAGS = {4: 0x36, 8: 0x4E}  # the offset of that 16-bit field, by the size of a pointer

IMAGE_GUARD_CF_INSTRUMENTED = 0x100
IMAGE_GUARD_CF_FUNCTION_TABLE_PRESENT = 0x400
IMAGE_GUARD_CF_LONGJUMP_TABLE_PRESENT = 0x1_0000
IMAGE_GUARD_EH_CONTINUATION_TABLE_PRESENT = 0x40_0000


def rva_table(rvas: list[int]) -> bytes:
    return struct.pack(f"<{len(rvas)}I", *sorted(rva & 0xFFFF_FFFF for rva in rvas))
