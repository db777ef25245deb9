"""Tables of fixed-size rows in ELF and Mach-O objects. Each column goes to a stream of its own."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.places import Ranges, get_field, put_field

NAME = 0  # an offset into the string table, which is coded with that table
NAME_SIZE = 4
# The width of each column in bytes, negative if it is coded as steps. A 64-bit field is two columns.
TABLES = {
    "elf relocations": (-4, 4, 4, -4, -4, 4),
    "elf debug relocations": (-4, 4, 4, 4, -4, 4),
    "elf symbols": (NAME, 2, -2, 4, 4, 4, 4),
    "elf sections": (NAME, 4, 4, 4, 4, 4, -4, 4, 4, 4, 4, -4, 4, 4, 4, 4),
    "elf groups": (-4,),
    "mach relocations": (-4, 3, 1),
    "mach symbols": (NAME, 4, 4, 4),
    "mach unwind": (-4, 4, 4, 4, 4, 4, -4, 4),
}
ROW_SIZES = {kind: sum([abs(width) or NAME_SIZE for width in widths]) for kind, widths in TABLES.items()}


@cython.final
@cython.cclass
class TableColumn:
    stream: Stream
    stride: int64_t
    offset: int64_t
    size: int64_t
    as_steps: cython.bint

    def __init__(self, stream: Stream, stride: int64_t, offset: int64_t, width: int64_t) -> None:
        self.stream = stream
        self.stride = stride
        self.offset = offset
        self.size = abs(width)
        self.as_steps = width < 0

    @cython.cfunc
    def code(self, file: Buffer, ranges: Ranges, joining: cython.bint) -> None:
        for row in range(ranges.starts.size):
            first = ranges.starts.get(row) + self.offset
            for position in range(ranges.sizes.get(row) // self.stride):
                at = first + position * self.stride
                if joining:
                    put_field(file, at, self.size, self.stream.take_step() if self.as_steps else self.stream.take())
                elif self.as_steps:
                    self.stream.put_step(get_field(file.span(), at, self.size))
                else:
                    self.stream.put(get_field(file.span(), at, self.size))


def columns_of(parts: Parts, kind: str) -> list[TableColumn]:
    columns = []
    offset = 0
    for number, width in enumerate(TABLES[kind]):
        if width != NAME:
            columns.append(TableColumn(parts.stream(f"{kind} {number}"), ROW_SIZES[kind], offset, width))
        offset += abs(width) or NAME_SIZE
    return columns
