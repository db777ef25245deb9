"""64-bit ARM. Relocations keep their addends in an ARM64_RELOC_ADDEND entry, except in data."""

from __future__ import annotations

from ferrule.formats.macho.constants import CPU_TYPE_ARM64
from ferrule.linkers.macho.arch.architecture import (
    ABSOLUTE,
    ADDEND,
    BRANCH,
    BYTE4,
    BYTE8,
    EXTERN,
    GOT,
    LOAD,
    LOCAL,
    PCREL,
    POINTER,
    SUBTRAHEND,
    TLV,
    TO_BIND_OFFSET,
    TO_BINDER,
    TO_CACHE,
    TO_HELPER,
    TO_POINTER,
    TO_SELECTOR,
    TO_TARGET,
    Architecture,
    Template,
    field,
    instructions,
)
from ferrule.passes.patching import FIELD_A64_BRANCH, FIELD_A64_PAGE, FIELD_A64_PAGE_OFFSET, FIELD_DATA, FIELD_RELATIVE

ARM64_RELOC_UNSIGNED = 0
ARM64_RELOC_SUBTRACTOR = 1
ARM64_RELOC_BRANCH26 = 2
ARM64_RELOC_PAGE21 = 3
ARM64_RELOC_PAGEOFF12 = 4
ARM64_RELOC_GOT_LOAD_PAGE21 = 5
ARM64_RELOC_GOT_LOAD_PAGEOFF12 = 6
ARM64_RELOC_POINTER_TO_GOT = 7
ARM64_RELOC_TLVP_LOAD_PAGE21 = 8
ARM64_RELOC_TLVP_LOAD_PAGEOFF12 = 9
ARM64_RELOC_ADDEND = 10

PAGE = PCREL | EXTERN | BYTE4 | field(FIELD_A64_PAGE)
PAGE_OFFSET = ABSOLUTE | EXTERN | BYTE4 | field(FIELD_A64_PAGE_OFFSET)

ADRP_X1 = 0x90000001
ADRP_X16 = 0x90000010
ADRP_X17 = 0x90000011
ADD_X16 = 0x91000210
ADD_X17 = 0x91000231
LDR_X1 = 0xF9400021
LDR_X16 = 0xF9400210
PUSH_X16_X17 = 0xA9BF47F0
LDR_W16_AFTER_NEXT = 0x18000050
B = 0x14000000
BR_X16 = 0xD61F0200
BRK = 0xD4200020
MOV_X0_0 = 0xD2800000
A64_NOP = 0xD503201F


def page_and_offset(at: int, referent: int) -> list[tuple[int, int, int, int]]:
    return [(at, FIELD_A64_PAGE, referent, 0), (at + 4, FIELD_A64_PAGE_OFFSET, referent, 0)]


def stub_templates(load_x16: int) -> tuple[Template, Template]:
    header = instructions(ADRP_X17, ADD_X17, PUSH_X16_X17, ADRP_X16, load_x16, BR_X16)
    return (
        Template(instructions(ADRP_X16, load_x16, BR_X16), *page_and_offset(0, TO_POINTER)),
        Template(header, *page_and_offset(0, TO_CACHE), *page_and_offset(12, TO_BINDER)),
    )


def objc_stub_forms(load_x1: int, load_x16: int) -> dict[str, tuple[bytes, int, tuple[tuple[int, int, int], ...]]]:
    selector = ((0, ARM64_RELOC_PAGE21, TO_SELECTOR), (4, ARM64_RELOC_PAGEOFF12, TO_SELECTOR))
    through_got = ((8, ARM64_RELOC_GOT_LOAD_PAGE21, TO_POINTER), (12, ARM64_RELOC_GOT_LOAD_PAGEOFF12, TO_POINTER))
    return {
        "fast": (instructions(ADRP_X1, load_x1, ADRP_X16, load_x16, BR_X16, BRK, BRK, BRK), 5, selector + through_got),
        "small": (instructions(ADRP_X1, load_x1, B), 2, (*selector, (8, ARM64_RELOC_BRANCH26, TO_TARGET))),
    }


class Arm64(Architecture):
    def __init__(self) -> None:
        self.name, self.cpu, self.subtype = "arm64", CPU_TYPE_ARM64, 0
        self.word_size, self.page_size, self.page_zero_size = 8, 0x4000, 1 << 32
        self.relocations = {
            ARM64_RELOC_UNSIGNED: ("UNSIGNED", ABSOLUTE | EXTERN | LOCAL | POINTER | BYTE4 | BYTE8),
            ARM64_RELOC_SUBTRACTOR: ("SUBTRACTOR", ABSOLUTE | EXTERN | SUBTRAHEND | BYTE4 | BYTE8),
            ARM64_RELOC_BRANCH26: ("BRANCH26", PCREL | EXTERN | BRANCH | BYTE4 | field(FIELD_A64_BRANCH)),
            ARM64_RELOC_PAGE21: ("PAGE21", PAGE),
            ARM64_RELOC_PAGEOFF12: ("PAGEOFF12", PAGE_OFFSET),
            ARM64_RELOC_GOT_LOAD_PAGE21: ("GOT_LOAD_PAGE21", PAGE | GOT),
            ARM64_RELOC_GOT_LOAD_PAGEOFF12: ("GOT_LOAD_PAGEOFF12", PAGE_OFFSET | GOT | LOAD),
            ARM64_RELOC_POINTER_TO_GOT: (
                "POINTER_TO_GOT",
                PCREL | EXTERN | GOT | POINTER | BYTE4 | field(FIELD_RELATIVE),
            ),
            ARM64_RELOC_TLVP_LOAD_PAGE21: ("TLVP_LOAD_PAGE21", PAGE | TLV),
            ARM64_RELOC_TLVP_LOAD_PAGEOFF12: ("TLVP_LOAD_PAGEOFF12", PAGE_OFFSET | TLV | LOAD),
            ARM64_RELOC_ADDEND: ("ADDEND", ABSOLUTE | LOCAL | ADDEND | BYTE4),
        }
        self.stub, self.helper_header = stub_templates(LDR_X16)
        self.helper_entry = Template(
            instructions(LDR_W16_AFTER_NEXT, B, 0),
            (4, FIELD_A64_BRANCH, TO_HELPER, 0),
            (8, FIELD_DATA, TO_BIND_OFFSET, 0),
        )
        self.island = Template(instructions(ADRP_X16, ADD_X16, BR_X16), *page_and_offset(0, TO_TARGET))
        self.branch_reach = 128 << 20
        self.objc_stubs = objc_stub_forms(LDR_X1, LDR_X16)
        self.probe_sites = instructions(A64_NOP), instructions(MOV_X0_0)
        self.dwarf_mode = 0x03000000
        self.can_chain = self.has_hints = True
