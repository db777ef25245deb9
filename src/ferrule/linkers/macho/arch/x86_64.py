"""x86-64. Addends lie in the fields themselves, and every branch reaches."""

from __future__ import annotations

from ferrule.formats.macho.constants import CPU_SUBTYPE_X86_64_ALL, CPU_TYPE_X86_64
from ferrule.linkers.macho.arch.architecture import (
    ABSOLUTE,
    BRANCH,
    BYTE1,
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
    Architecture,
    Template,
    field,
)
from ferrule.passes.patching import FIELD_DATA, FIELD_X86_RELATIVE

X86_64_RELOC_UNSIGNED = 0
X86_64_RELOC_SIGNED = 1
X86_64_RELOC_BRANCH = 2
X86_64_RELOC_GOT_LOAD = 3
X86_64_RELOC_GOT = 4
X86_64_RELOC_SUBTRACTOR = 5
X86_64_RELOC_SIGNED_1 = 6
X86_64_RELOC_SIGNED_2 = 7
X86_64_RELOC_SIGNED_4 = 8
X86_64_RELOC_TLV = 9
CPU_SUBTYPE_X86_64_H = 8

DISPLACEMENT = PCREL | EXTERN | BYTE4 | field(FIELD_X86_RELATIVE)
JUMP_THROUGH = b"\xff\x25\0\0\0\0"
LEA_R11_AND_PUSH = b"\x4c\x8d\x1d\0\0\0\0\x41\x53"
PUSH_AND_JUMP = b"\x68\0\0\0\0\xe9\0\0\0\0"
LOAD_RSI = b"\x48\x8b\x35\0\0\0\0"


class X86With64Bits(Architecture):
    def __init__(self, name: str = "x86_64") -> None:
        self.name, self.cpu = name, CPU_TYPE_X86_64
        self.subtype = CPU_SUBTYPE_X86_64_H if name == "x86_64h" else CPU_SUBTYPE_X86_64_ALL
        self.word_size, self.page_size, self.page_zero_size = 8, 0x1000, 1 << 32
        self.relocations = {
            X86_64_RELOC_UNSIGNED: ("UNSIGNED", ABSOLUTE | EXTERN | LOCAL | POINTER | BYTE4 | BYTE8),
            X86_64_RELOC_SIGNED: ("SIGNED", DISPLACEMENT | LOCAL),
            X86_64_RELOC_BRANCH: ("BRANCH", DISPLACEMENT | LOCAL | BRANCH | BYTE1),
            X86_64_RELOC_GOT_LOAD: ("GOT_LOAD", DISPLACEMENT | GOT | LOAD),
            X86_64_RELOC_GOT: ("GOT", DISPLACEMENT | GOT | POINTER),
            X86_64_RELOC_SUBTRACTOR: ("SUBTRACTOR", ABSOLUTE | EXTERN | SUBTRAHEND | BYTE4 | BYTE8),
            X86_64_RELOC_SIGNED_1: ("SIGNED_1", DISPLACEMENT | LOCAL | field(0, bias=1)),
            X86_64_RELOC_SIGNED_2: ("SIGNED_2", DISPLACEMENT | LOCAL | field(0, bias=2)),
            X86_64_RELOC_SIGNED_4: ("SIGNED_4", DISPLACEMENT | LOCAL | field(0, bias=4)),
            X86_64_RELOC_TLV: ("TLV", DISPLACEMENT | TLV | LOAD),
        }
        self.stub = Template(JUMP_THROUGH, (2, FIELD_X86_RELATIVE, TO_POINTER, 0))
        self.helper_header = Template(
            LEA_R11_AND_PUSH + JUMP_THROUGH + b"\x90",
            (3, FIELD_X86_RELATIVE, TO_CACHE, 0),
            (11, FIELD_X86_RELATIVE, TO_BINDER, 0),
        )
        self.helper_entry = Template(
            PUSH_AND_JUMP, (1, FIELD_DATA, TO_BIND_OFFSET, 0), (6, FIELD_X86_RELATIVE, TO_HELPER, 0)
        )
        holes = ((3, X86_64_RELOC_SIGNED, TO_SELECTOR), (9, X86_64_RELOC_GOT, TO_POINTER))
        self.objc_stubs = {"fast": (LOAD_RSI + JUMP_THROUGH, 0, holes)}
        self.probe_sites = b"\x90\x0f\x1f\x40\x00", b"\x33\xc0\x90\x90\x90"  # two NOPs; XOR EAX, EAX and three
        self.dwarf_mode = 0x04000000
        self.stack_indirect_mode = 0x03000000
        self.can_chain = True
