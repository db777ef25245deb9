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


class Architecture:
    machine: int
    codeview_processor: int
    pointer_size: int
    default_image_base: int
    default_dll_base: int
    code_padding: int
    exception_entry_size: int
    relocations: dict[int, tuple[int, int]]  # for each type, what it computes, and its bias
    pointer_relocation: int
    rva_relocation: int
    import_thunk: bytes
    import_thunk_alignment: int
    import_thunk_relocations: tuple[tuple[int, int], ...]  # offset and type, against the import's slot
