"""`__eh_frame`: DWARF unwind records, for the functions that compact unwind cannot describe.

    CIE   length, 0, version, augmentation string, alignments, return register, augmentation data, instructions
    FDE   length, distance back to its CIE, function, function's length, augmentation data (the LSDA), instructions

Each letter of the augmentation string announces a field of the data: P the personality routine, L how an FDE encodes
its LSDA, and R how it encodes its function. On Apple's platforms those pointers are relative to themselves.

Specification: the Linux Standard Base, "Exception Frames".
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, damaged, u8
from ferrule.formats.macho.leb128 import Stream

DW_EH_PE_ABSPTR = 0x00
DW_EH_PE_UDATA4 = 0x03
DW_EH_PE_UDATA8 = 0x04
DW_EH_PE_SDATA4 = 0x0B
DW_EH_PE_SDATA8 = 0x0C
DW_EH_PE_PCREL = 0x10
DW_EH_PE_INDIRECT = 0x80
DW_EH_PE_OMIT = 0xFF
PERSONALITY_ENCODING = DW_EH_PE_INDIRECT | DW_EH_PE_PCREL | DW_EH_PE_SDATA4
FORMAT_MASK = 0x0F
RELATION_MASK = 0x70

CIE_POINTER = 4
FDE_FUNCTION = 8


@cython.final
@cython.cclass
class FrameRecord:
    """Where an FDE's pointers lie."""

    stream: Stream
    word_size: int64_t
    pointer_size: int64_t
    function_length: int64_t
    lsda_field: int64_t
    lsda_size: int64_t  # 0 if it has none

    def __init__(self, word_size: int64_t) -> None:
        self.stream = Stream()
        self.word_size = word_size

    @cython.cfunc
    @cython.nogil
    def read(self, cie: Span, fde: Span) -> None:
        self.read_cie(cie)
        self.stream.start(fde, FDE_FUNCTION + self.pointer_size)
        self.function_length = self.stream.fixed(self.pointer_size) & MAX_U32
        if self.lsda_size and self.stream.uleb() == 0:
            self.lsda_size = 0
        self.lsda_field = self.stream.at

    @cython.cfunc
    @cython.nogil
    def read_cie(self, cie: Span) -> None:
        self.stream.start(cie, FDE_FUNCTION)
        if self.stream.byte() not in (1, 3):
            damaged(cie, FDE_FUNCTION, b"a CIE has an unknown version")
        letters = self.stream.text()
        for _ in range(4 if letters.size else 3):  # two alignments, the return register, and the size of the data
            self.stream.uleb()
        self.pointer_size, self.lsda_size = self.word_size, 0
        for position in range(1, letters.size):
            letter = u8(letters, position)
            if letter == ord("P"):
                if u8(cie, self.stream.at) != PERSONALITY_ENCODING:
                    damaged(cie, self.stream.at, b"a CIE's personality routine is not reached through the GOT")
                self.stream.fixed(self.encoded_size())
            elif letter == ord("L"):
                self.lsda_size = self.encoded_size()
            elif letter == ord("R"):
                self.pointer_size = self.encoded_size()

    @cython.cfunc
    @cython.nogil
    def encoded_size(self) -> int64_t:
        encoding = self.stream.byte()
        form = encoding & FORMAT_MASK
        if encoding == DW_EH_PE_OMIT:
            return 0
        if encoding & RELATION_MASK == DW_EH_PE_PCREL:
            if form == DW_EH_PE_ABSPTR:
                return self.word_size
            if form in (DW_EH_PE_UDATA4, DW_EH_PE_SDATA4):
                return 4
            if form in (DW_EH_PE_UDATA8, DW_EH_PE_SDATA8):
                return 8
        damaged(self.stream.data, self.stream.at - 1, b"a CIE has a pointer encoding that is not supported")
        return 0
