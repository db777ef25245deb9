"""Sizes of types under a data layout string.

The string is a list of specifications such as `i64:64` or `p1:32:32`: a kind, a size in bits and an alignment in
bits. For pointers, an address space comes first.
"""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode.records import Pool, Records

DEFAULTS = "i1:8-i8:8-i16:16-i32:32-i64:32-p:64:64-a:8"
FLOAT_BITS = {
    codes.TYPE_CODE_HALF: 16,
    codes.TYPE_CODE_BFLOAT: 16,
    codes.TYPE_CODE_FLOAT: 32,
    codes.TYPE_CODE_DOUBLE: 64,
    codes.TYPE_CODE_X86_FP80: 80,
    codes.TYPE_CODE_FP128: 128,
    codes.TYPE_CODE_PPC_FP128: 128,
}


def rounded_up(value: int, alignment: int) -> int:
    return value + -value % alignment


class DataLayout:
    def __init__(self, text: bytes, types: Pool | Records) -> None:
        self.types = types
        self.alignments: dict[tuple[str, int], int] = {}
        self.pointers: dict[int, tuple[int, int]] = {}
        self.measured: dict[int, tuple[int, int]] = {}
        for specification in f"{DEFAULTS}-{text.decode('latin-1')}".split("-"):
            head, *fields = specification.split(":")
            numbers = [int(field) for field in fields if field.isdecimal()]
            subject = int("".join(filter(str.isdecimal, head)) or 0)
            if head.startswith("p") and len(numbers) > 1:
                self.pointers[subject] = numbers[0], max(numbers[1], 8)
            elif head.startswith(("i", "f", "v", "a")) and numbers:
                self.alignments[head[0], subject] = max(numbers[0], 8)

    def size_of(self, number: int) -> int:
        """Return the bits that a variable of a type takes, with its padding."""
        return rounded_up(*self.measure(number))

    def measure(self, number: int) -> tuple[int, int]:
        """Return a type's size and alignment, in bits."""
        if number not in self.measured:
            self.measured[number] = self.measure_record(*self.types[number])
        return self.measured[number]

    def measure_record(self, code: int, operands: list[int]) -> tuple[int, int]:
        if code == codes.TYPE_CODE_INTEGER:
            widths = sorted(width for kind, width in self.alignments if kind == "i")
            return operands[0], self.alignments["i", next((w for w in widths if w >= operands[0]), widths[-1])]
        if code in FLOAT_BITS:
            return self.with_alignment("f", FLOAT_BITS[code])
        if code == codes.TYPE_CODE_OPAQUE_POINTER:
            return self.pointers.get(operands[0], self.pointers[0])
        if code == codes.TYPE_CODE_ARRAY:
            return operands[0] * self.size_of(operands[1]), self.measure(operands[1])[1]
        if code == codes.TYPE_CODE_VECTOR:
            return self.with_alignment("v", operands[0] * self.measure(operands[1])[0])
        if code in (codes.TYPE_CODE_STRUCT_ANON, codes.TYPE_CODE_STRUCT_NAMED):
            return self.measure_struct(operands[1:], is_packed=bool(operands[0]))
        raise FormatError("a variable has a type without a size")

    def with_alignment(self, kind: str, bits: int) -> tuple[int, int]:
        return bits, self.alignments.get((kind, bits), max(8, 1 << (bits - 1).bit_length()))

    def measure_struct(self, members: list[int], *, is_packed: bool) -> tuple[int, int]:
        size, alignment = 0, 8 if is_packed else self.alignments["a", 0]
        for member in members:
            needed = 8 if is_packed else self.measure(member)[1]
            size = rounded_up(size, needed) + self.size_of(member)
            alignment = max(alignment, needed)
        return size, alignment
