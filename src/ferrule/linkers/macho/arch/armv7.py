"""32-bit ARM, with its two instruction sets. The address of a Thumb function is odd.

A field holds the address that its target had in the object. If that may lie outside the target, the relocation is
scattered, and also gives an address inside it. MOVW and MOVT hold half an address, and a PAIR entry has the other half.
"""

from __future__ import annotations

from ferrule.formats.macho.constants import CPU_TYPE_ARM
from ferrule.linkers.macho.arch.architecture import (
    ABSOLUTE,
    ANCHORED,
    BRANCH,
    BYTE1,
    BYTE2,
    BYTE4,
    BYTE8,
    DIFFERENCE,
    EXTERN,
    LOCAL,
    PAIRED,
    PCREL,
    POINTER,
    TO_POINTER,
    TO_TARGET,
    Architecture,
    Template,
    field,
    instructions,
)
from ferrule.passes.patching import FIELD_ARM_BRANCH, FIELD_ARM_LOW, FIELD_DATA, FIELD_THUMB_BRANCH

ARM_RELOC_VANILLA = 0
ARM_RELOC_SECTDIFF = 2
ARM_RELOC_LOCAL_SECTDIFF = 3
ARM_RELOC_BR24 = 5
ARM_THUMB_RELOC_BR22 = 6
ARM_RELOC_HALF = 8
ARM_RELOC_HALF_SECTDIFF = 9
ARM_SUBTYPES = {"armv7": 9, "armv7s": 11}

CALL = PCREL | EXTERN | LOCAL | BRANCH | BYTE4
SUBTRACTION = ABSOLUTE | LOCAL | PAIRED | DIFFERENCE
HALF = ABSOLUTE | PAIRED | BYTE1 | BYTE2 | BYTE4 | BYTE8 | field(FIELD_ARM_LOW)  # r_length says which half and set

LDR_IP_AFTER_TWO = 0xE59FC004
ADD_IP_PC = 0xE08FC00C
LDR_PC_IP = 0xE59CF000
BX_IP = 0xE12FFF1C
THUMB_LDR_IP_AFTER_TWO = 0xC004F8DF
THUMB_ADD_IP_PC_BX_IP = 0x476044FC
ARM_NOP = 0xE1A00000
ARM_CLEAR_R0 = 0xE0200000
THUMB_NOPS = 0x46C046C0
THUMB_CLEAR_R0 = 0x46C04040


class Armv7(Architecture):
    def __init__(self, name: str = "armv7") -> None:
        self.name, self.cpu, self.subtype = name, CPU_TYPE_ARM, ARM_SUBTYPES[name]
        self.word_size, self.page_size, self.page_zero_size = 4, 0x4000, 0x4000
        self.relocations = {
            ARM_RELOC_VANILLA: ("VANILLA", ABSOLUTE | EXTERN | LOCAL | POINTER | BYTE4),
            ARM_RELOC_SECTDIFF: ("SECTDIFF", SUBTRACTION | BYTE4),
            ARM_RELOC_LOCAL_SECTDIFF: ("LOCAL_SECTDIFF", SUBTRACTION | BYTE4),
            ARM_RELOC_BR24: ("BR24", CALL | field(FIELD_ARM_BRANCH)),
            ARM_THUMB_RELOC_BR22: ("THUMB_BR22", CALL | field(FIELD_THUMB_BRANCH)),
            ARM_RELOC_HALF: ("HALF", HALF | EXTERN | LOCAL),
            ARM_RELOC_HALF_SECTDIFF: ("HALF_SECTDIFF", HALF | SUBTRACTION),
        }
        self.stub = Template(
            instructions(LDR_IP_AFTER_TWO, ADD_IP_PC, LDR_PC_IP, 0), (12, FIELD_DATA, TO_POINTER + ANCHORED, 12)
        )
        self.island = Template(
            instructions(LDR_IP_AFTER_TWO, ADD_IP_PC, BX_IP, 0), (12, FIELD_DATA, TO_TARGET + ANCHORED, 12)
        )
        self.thumb_island = Template(
            instructions(THUMB_LDR_IP_AFTER_TWO, THUMB_ADD_IP_PC_BX_IP, 0), (8, FIELD_DATA, TO_TARGET + ANCHORED, 8)
        )
        self.branch_reach = 16 << 20
        self.objc_stubs = {}
        self.probe_sites = instructions(ARM_NOP), instructions(ARM_CLEAR_R0)
        self.thumb_probe_sites = instructions(THUMB_NOPS), instructions(THUMB_CLEAR_R0)
