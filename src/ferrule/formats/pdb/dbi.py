"""The DBI stream, which says where everything about the program is. After its header come:

    modules        one for each object: its names, and which stream holds its symbols and lines
    contributions  see contributions.py
    section map    the image's sections again, as OMF segments
    source files   for each module, the files that it was compiled from
    EC names       a string table, for edit and continue
    debug streams  the numbers of some optional streams, such as the copy of the section headers

A module's stream is a signature, its symbol records, its line subsections, and an empty list of global references.

Reference: https://llvm.org/docs/PDB/DbiStream.html
"""

from __future__ import annotations

import struct

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import aligned
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE, IMAGE_SCN_MEM_READ, IMAGE_SCN_MEM_WRITE
from ferrule.formats.pdb.contributions import CONTRIBUTION_SIZE, VERSION_V60
from ferrule.formats.pdb.msf import NO_STREAM, Space, Stream, pack_numbers
from ferrule.formats.pdb.page_sizes import PAGE_SIZES
from ferrule.formats.pdb.string_table import StringTable
from ferrule.formats.pe.headers import ImageSection

# signature, version, age; the globals' stream, build number, the publics' stream, the records' stream;
# sizes of modules, contributions, section map and source files; of debug streams and EC names; flags, machine
HEADER = struct.Struct("<iIIHHH2xH2xIIII8xIIHH4x")
SIGNATURE = -1
VERSION_V70 = 19990903
BUILD_NUMBER = 0x8000 | 14 << 8 | 11  # the new format of this field, and version 14.11

# number, first contribution, stream, size of the symbols, size of the lines, count of files, the PDB's name
MODULE = struct.Struct(f"<I{CONTRIBUTION_SIZE}s2xHI4xIH10xI")
NO_CONTRIBUTION = struct.pack("<H6xi4xH10x", 0xFFFF, -1, 0xFFFF)
MAX_MODULES = 0xFFFF
MAX_FILES_PER_MODULE = 0xFFFF
FILE_OFFSET_SIZE = 4
NO_GLOBAL_REFERENCES_SIZE = 4
ZEROS = memoryview(bytes(NO_GLOBAL_REFERENCES_SIZE + max(PAGE_SIZES)))

SEGMENT = struct.Struct("<H4xHHH4xI")  # flags, frame, name, class name, size
NO_NAME = 0xFFFF
SEGMENT_PERMISSIONS = {IMAGE_SCN_MEM_READ: 0x1, IMAGE_SCN_MEM_WRITE: 0x2, IMAGE_SCN_MEM_EXECUTE: 0x4}
SEGMENT_32_BIT = 0x8
SEGMENT_IS_SELECTOR = 0x100
SEGMENT_IS_ABSOLUTE = 0x200

DEBUG_STREAM_COUNT = 11
OLD_FRAME_DATA_STREAM = 0
SECTION_HEADERS_STREAM = 5
FRAME_DATA_STREAM = 9
IS_STRIPPED = 0x2


@cython.final
@cython.cclass
class Module:
    name: bytes
    object_name: bytes  # the archive, for a member of one
    stream: Stream  # None if it has no symbols
    symbols_size: int64_t  # with the signature
    lines_size: int64_t
    files: bytes  # 32-bit offsets into the names of the source files
    first_contribution: bytes
    pdb_name: int64_t  # in the EC names

    def __init__(self, name: bytes, object_name: bytes) -> None:
        self.name, self.object_name = name, object_name
        self.files, self.first_contribution = b"", NO_CONTRIBUTION

    def reserve_stream(self, symbols: memoryview, lines: memoryview) -> list[tuple[Space, memoryview]]:
        """Return the writes that will fill it. They fill its last page too, so that they can join the next module's."""
        stream = self.stream
        assert stream is not None, "a module with symbols is given its stream first"
        self.symbols_size, self.lines_size = len(symbols), len(lines)
        writes = [(stream.reserve(self.symbols_size), symbols), (stream.reserve(self.lines_size), lines)]
        *earlier, (offset, size) = stream.reserve(NO_GLOBAL_REFERENCES_SIZE)
        slack = -stream.size % stream.msf.page_size
        return [*writes, ([*earlier, (offset, size + slack)], ZEROS[: NO_GLOBAL_REFERENCES_SIZE + slack])]

    def size(self) -> int:
        return aligned(MODULE.size + len(self.name) + len(self.object_name) + 2, 4)

    def pack(self, number: int) -> bytes:
        sizes = self.symbols_size, self.lines_size, len(self.files) // FILE_OFFSET_SIZE
        stream = NO_STREAM if self.stream is None else self.stream.number
        fixed = MODULE.pack(number, self.first_contribution, stream, *sizes, self.pdb_name)
        return padded(fixed + self.name + b"\0" + self.object_name + b"\0")


class DbiStream:
    machine: int
    age: int
    globals_stream: int
    publics_stream: int
    records_stream: int
    sections: list[ImageSection]
    file_names: bytes

    def __init__(self, stream: Stream, modules: list[Module]) -> None:
        """All modules must be there, with their names. The caller then adds the contributions to the stream."""
        self.stream = stream
        self.modules = modules
        self.debug_streams = [NO_STREAM] * DEBUG_STREAM_COUNT
        self.flags = 0
        self.ec_names = StringTable()
        self.modules_size = sum(map(Module.size, modules))
        self.head = stream.reserve(HEADER.size + self.modules_size)
        stream.append(pack_numbers([VERSION_V60]))

    def packed_modules(self) -> bytes:
        return b"".join(map(Module.pack, self.modules, range(len(self.modules))))

    def finish(self) -> None:
        contributions_size = self.stream.size - HEADER.size - self.modules_size
        segments, files, ec_names = self.section_map(), self.source_files(), self.ec_names.pack()
        debug_streams = pack_shorts(self.debug_streams)
        symbols = self.globals_stream, BUILD_NUMBER, self.publics_stream, self.records_stream
        sizes = self.modules_size, contributions_size, len(segments), len(files), len(debug_streams), len(ec_names)
        header = HEADER.pack(SIGNATURE, VERSION_V70, self.age, *symbols, *sizes, self.flags, self.machine)
        self.stream.msf.fill(self.head, header + self.packed_modules())
        self.stream.append(segments + files + ec_names + debug_streams)

    def section_map(self) -> bytes:
        segments = []
        for number, section in enumerate(self.sections, 1):
            flags = sum(flag for bit, flag in SEGMENT_PERMISSIONS.items() if section.characteristics & bit)
            segments.append((flags | SEGMENT_32_BIT | SEGMENT_IS_SELECTOR, number, section.virtual_size))
        segments.append((SEGMENT_32_BIT | SEGMENT_IS_ABSOLUTE, len(segments) + 1, 0xFFFF_FFFF))
        entries = (SEGMENT.pack(flags, frame, NO_NAME, NO_NAME, size) for flags, frame, size in segments)
        return pack_shorts([len(segments)] * 2) + b"".join(entries)

    def source_files(self) -> bytes:
        """The total and the modules' starts overflow in large programs, so readers add up the counts instead."""
        counts = [len(module.files) // FILE_OFFSET_SIZE for module in self.modules]
        table = pack_shorts([len(counts), min(sum(counts), 0xFFFF), *range(len(counts)), *counts])
        return padded(b"".join([table, *(module.files for module in self.modules), self.file_names]))


def pack_shorts(numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}H", *numbers)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
