"""64-bit ARM instructions with 32-bit pointers, as on watchOS."""

from __future__ import annotations

from ferrule.formats.macho.constants import CPU_TYPE_ARM64_32
from ferrule.linkers.macho.arch.architecture import ABSOLUTE, BYTE4, EXTERN, LOCAL, POINTER
from ferrule.linkers.macho.arch.arm64 import ARM64_RELOC_UNSIGNED, Arm64, objc_stub_forms, stub_templates

LDR_W1 = 0xB9400021
LDR_W16 = 0xB9400210
CPU_SUBTYPE_ARM64_32_V8 = 1


class Arm64With32BitPointers(Arm64):
    def __init__(self) -> None:
        super().__init__()
        self.name, self.cpu, self.subtype = "arm64_32", CPU_TYPE_ARM64_32, CPU_SUBTYPE_ARM64_32_V8
        self.word_size, self.page_zero_size = 4, 0x4000
        self.relocations[ARM64_RELOC_UNSIGNED] = ("UNSIGNED", ABSOLUTE | EXTERN | LOCAL | POINTER | BYTE4)
        self.stub, self.helper_header = stub_templates(LDR_W16)
        self.objc_stubs = objc_stub_forms(LDR_W1, LDR_W16)
        self.can_chain = False
