"""Universal ("fat") files: one file for each of several processors, behind a big-endian table.

    magic, count, then for each slice: cputype, cpusubtype, offset, size, log2 of its alignment

The 64-bit form has 8-byte offsets and sizes, and a spare word.
"""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.core.numbers import MAX_U32
from ferrule.formats.macho.constants import CPU_SUBTYPE_MASK

FAT_MAGIC = b"\xca\xfe\xba\xbe"
FAT_MAGIC_64 = b"\xca\xfe\xba\xbf"
FAT_HEADER_SIZE = 8
SLICE_FORMATS = {FAT_MAGIC: ">IIIII", FAT_MAGIC_64: ">IIQQII"}
SLICE_ALIGN = 14


def is_fat(data: memoryview) -> bool:
    return bytes(data[:4]) in SLICE_FORMATS


def read_slices(data: memoryview) -> dict[tuple[int, int], memoryview]:
    """Return the slices by CPU type and subtype."""
    layout = SLICE_FORMATS[bytes(data[:4])]
    end = FAT_HEADER_SIZE + int.from_bytes(data[4:FAT_HEADER_SIZE], "big") * struct.calcsize(layout)
    if end > len(data):
        raise FormatError("the table of slices extends past the end of the file", offset=4)
    slices = {}
    for cpu, subtype, offset, size, *_ in struct.iter_unpack(layout, data[FAT_HEADER_SIZE:end]):
        if offset + size > len(data):
            raise FormatError("a slice extends past the end of the file")
        slices[cpu, subtype & ~CPU_SUBTYPE_MASK] = data[offset : offset + size]
    return slices


def fat_header(slices: list[tuple[int, int, int, int]]) -> bytes:
    """Each slice is a CPU type, a subtype, an offset and a size."""
    magic = FAT_MAGIC if all(offset + size <= MAX_U32 for *_, offset, size in slices) else FAT_MAGIC_64
    spare = (0,) if magic == FAT_MAGIC_64 else ()
    rows = [struct.pack(SLICE_FORMATS[magic], *fields, SLICE_ALIGN, *spare) for fields in slices]
    return magic + struct.pack(">I", len(slices)) + b"".join(rows)
