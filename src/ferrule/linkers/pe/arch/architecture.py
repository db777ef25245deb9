"""What the linker needs to know about a processor."""

from __future__ import annotations

# What a relocation computes. S is the target's address, P the field's, and A what the field already holds.
UNSUPPORTED = 0
NOTHING = 1
ADDRESS_64 = 2  # S + A
ADDRESS_32 = 3  # S + A
RVA_32 = 4  # S + A - image base
RELATIVE_32 = 5  # S + A - (P + bias)
SECTION_INDEX = 6  # the number of the target's section
SECTION_OFFSET = 7  # S + A - the address of the target's section
FIRST_INSTRUCTION = 8  # from here on the field is part of an ARM64 instruction
BRANCH = 8  # S - P, in as many bits as the bias says
PAGE = 9  # the distance from P's 4 KiB page to that of S + A
NEAR_ADDRESS = 10  # S + A - P
ADD_LOW_12 = 11  # the offset of S + A in its page
LOAD_LOW_12 = 12  # the same, in units of what is loaded
ADD_SECTION_LOW_12 = 13  # these three take S from the start of its section, for thread-local variables
ADD_SECTION_HIGH_12 = 14
LOAD_SECTION_LOW_12 = 15

LOW_IMAGE_BASE = 0x40_0000
LOW_DLL_BASE = 0x1000_0000


class Code:
    """A piece of code that the linker writes. A relocation is an offset, a type, and the name of its target's role."""

    def __init__(self, text: str, *relocations: tuple[int, int, str]) -> None:
        self.data = bytes.fromhex(text)
        self.relocations = relocations

    def bound_to(self, **symbols: int) -> list[tuple[int, int, int]]:
        return [(offset, kind, symbols[role]) for offset, kind, role in self.relocations]


class Architecture:
    machine: int
    codeview_processor: int
    pointer_size: int
    symbol_prefix = b""  # what compilers put before a C name
    default_image_base = 0x1_4000_0000
    default_dll_base = 0x1_8000_0000
    code_padding: int
    exception_entry_size: int
    relocations: dict[int, tuple[int, int]]  # for each type, what it computes, and its bias
    pointer_relocation: int
    rva_relocation: int
    instruction_alignment = 1
    import_thunk: Code  # jumps through `slot`
    import_thunk_alignment: int
    delay_helper = b"__delayLoadHelper2"
    delay_thunk: Code  # takes the address of `slot` to `loader`
    delay_loader: Code  # saves the arguments, calls `helper` with `descriptor` and the slot, and jumps to the result
    delay_loader_unwind = b""
    range_thunk: Code | None = None  # reaches `target` from anywhere
