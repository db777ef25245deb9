"""The description of a processor.

Its table of relocation attributes is all that validation, scanning, applying and messages know about relocation types.
A row is an `|` of the bits below, with the type's field (see `passes.patching`) and bias above them.
"""

PCREL = 1 << 0
ABSOLUTE = 1 << 1
EXTERN = 1 << 2  # may name a symbol
LOCAL = 1 << 3  # may name a section
BYTE1 = 1 << 4  # widths, in the order of r_length
BYTE2 = 1 << 5
BYTE4 = 1 << 6
BYTE8 = 1 << 7
BRANCH = 1 << 8
GOT = 1 << 9
TLV = 1 << 10
LOAD = 1 << 11  # can be rewritten so that it needs no slot
POINTER = 1 << 12  # an address that dyld must fix or, with GOT, the address of the slot itself
SUBTRAHEND = 1 << 13  # the next relocation's target, less this one's
ADDEND = 1 << 14  # holds the next relocation's addend
PAIRED = 1 << 15  # the next entry holds more of this relocation
DIFFERENCE = 1 << 16  # and that is an address to subtract
FIELD_SHIFT = 20
FIELD_MASK = 0xF
BIAS_SHIFT = 24  # how many bytes of the instruction follow the field
RELOCATION_TYPES = 16

# What a field of a code template refers to.
TO_POINTER = 0
TO_HELPER = 1
TO_CACHE = 2
TO_BINDER = 3
TO_BIND_OFFSET = 4
TO_TARGET = 5
TO_SELECTOR = 6
ANCHORED = 8  # added to one of those: count from the address of the template, plus the bias


def field(kind: int, bias: int = 0) -> int:
    return kind << FIELD_SHIFT | bias << BIAS_SHIFT


def instructions(*words: int) -> bytes:
    return b"".join(each.to_bytes(4, "little") for each in words)


class Template:
    """Code that the linker writes. Each hole is an offset, a field, what it refers to, and a bias to subtract."""

    def __init__(self, code: bytes = b"", *holes: tuple[int, int, int, int], align: int = 2) -> None:
        self.code = code
        self.holes = holes
        self.align = align


class Architecture:
    name: str
    cpu: int
    subtype: int
    word_size: int
    page_size: int
    page_zero_size: int
    relocations: dict[int, tuple[str, int]]
    stub: Template
    helper_header: Template | None = None  # without one, stubs are bound at load time
    helper_entry = Template()
    island: Template | None = None
    thumb_island: Template | None = None
    branch_reach = 0
    # Objective-C stubs: code, and for each relocation its offset, its type and what it refers to.
    objc_stubs: dict[str, tuple[bytes, int, tuple[tuple[int, int, int], ...]]]
    # What a DTrace call becomes: at a probe, and where the program asks if one is enabled.
    probe_sites: tuple[bytes, bytes]
    thumb_probe_sites = (b"", b"")
    dwarf_mode = 0
    stack_indirect_mode = -1  # encodings of this mode read the function's code, so rows that have it cannot merge
    can_chain = False
    has_hints = False
