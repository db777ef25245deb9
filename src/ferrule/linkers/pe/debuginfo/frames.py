"""Frame data: how to unwind x86 functions, which have no `.pdata`.

The newer kind is a CodeView subsection: an address, and then 32-byte records whose addresses count from it. Each record
names a little program, in the string table. The older kind is a `.debug$F` section of 16-byte records.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, borrow, c_string, part, to_bytes, u32
from ferrule.formats.codeview.records import FRAME_DATA_PROGRAM, FRAME_DATA_SIZE, FRAME_DATA_START, OLD_FRAME_DATA_SIZE
from ferrule.formats.pdb.string_table import StringTable
from ferrule.formats.pe.tables import sort_by_address


@cython.cfunc
@cython.nogil
def append_frames(out: Buffer, subsection: Span) -> None:
    at: int64_t = FRAME_DATA_START
    while at + FRAME_DATA_SIZE <= subsection.size:
        start = out.append(part(subsection, at, FRAME_DATA_SIZE))
        out.put32(start, (u32(subsection, 0) + u32(subsection, at)) & MAX_U32)
        at += FRAME_DATA_SIZE


@cython.final
@cython.cclass
class FrameTables:
    new: Buffer
    old: Buffer
    strings: StringTable
    known_programs: DigestTable
    program_offsets: Column32
    new_offsets: Column32  # by offset in the present object's strings, since its records repeat a few programs

    def __init__(self, arena: Arena, strings: StringTable) -> None:
        self.new = Buffer(arena)
        self.old = Buffer(arena)
        self.strings = strings
        self.known_programs = DigestTable(arena)
        self.program_offsets = Column32(arena)
        self.new_offsets = Column32(arena)

    @cython.cfunc
    def add(self, new: Span, old: Span, object_strings: Span) -> None:
        self.old.append(part(old, 0, old.size - old.size % OLD_FRAME_DATA_SIZE))
        if not new.size:
            return
        clear(self.new_offsets)
        self.new_offsets.resize(object_strings.size + 1)
        field = self.new.append(new) + FRAME_DATA_PROGRAM
        while field < self.new.size:
            offset = min(u32(self.new.span(), field), object_strings.size)
            if not self.new_offsets.get(offset):
                self.new_offsets.set(offset, self.add_program(c_string(object_strings, offset)))
            self.new.put32(field, self.new_offsets.get(offset))
            field += FRAME_DATA_SIZE

    @cython.cfunc
    def add_program(self, program: Span) -> int64_t:
        number = self.known_programs.add(digest_of(program))
        if number == self.program_offsets.size:
            self.program_offsets.append(self.strings.add(to_bytes(program)))
        return self.program_offsets.get(number)

    def add_all_of(self, other: FrameTables) -> None:
        strings = memoryview(other.strings.data)
        self.add(other.new.span(), other.old.span(), borrow(strings))

    def sort(self) -> None:
        sort_by_address(self.new, 0, self.new.size, FRAME_DATA_SIZE)
        sort_by_address(self.old, 0, self.old.size, OLD_FRAME_DATA_SIZE)
