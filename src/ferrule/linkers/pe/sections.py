"""The table of all input sections.

A section's id is its row. Each object owns a run of ids, in the order of its section table. The runs ascend, and any
rows between them are zero. Three ids stand for places that are not sections, so that every symbol can be described as a
section and an offset.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset

from ferrule.core.arena import Arena
from ferrule.core.columns import Column, Column8, Column32, SpanColumn, rows_of
from ferrule.core.span import Span, equal, part, rest, to_bytes, u8
from ferrule.formats.coff.constants import IMAGE_SCN_ALIGN_MASK, IMAGE_SCN_TYPE_NO_PAD, alignment_flag
from ferrule.formats.coff.object import RELOCATION_SIZE, alignment_of
from ferrule.linkers.pe.groups import LAST_IMAGE_ROLE

NO_SECTION = 0
ABSOLUTE_SECTION = 1  # the offset is the whole address
HEADERS_SECTION = 2  # the offset is an RVA
FIRST_SECTION = 3
ALIGNMENT_FLAGS = IMAGE_SCN_ALIGN_MASK | IMAGE_SCN_TYPE_NO_PAD

# What has become of a section.
DISCARDED = 0  # a COMDAT that lost, or one that goes with such a section
UNDECIDED = 1
LIVE = 2
STRIPPED = 3  # nothing refers to it
FOLDED = 4  # an identical section stands in for it, and lends it its address


@cython.final
@cython.cclass
class Sections:
    file_data: SpanColumn  # by object number

    file: Column32
    size: Column32
    data_offset: Column32  # 0 for a section of zeros
    relocation_offset: Column32
    relocation_count: Column32
    characteristics: Column32
    group: Column32
    role: Column8
    state: Column8
    selection: Column8
    parent: Column32  # the section whose fate this one shares, or NO_SECTION
    rva: Column32
    output: Column32  # the number of its section in the image, or 0
    inherited_end: int64_t  # in a relink, new rows below this start with the `fixed_columns` of the last full link

    def __init__(self, arena: Arena) -> None:
        self.file_data = SpanColumn(arena)
        self.file = Column32(arena)
        self.size = Column32(arena)
        self.data_offset = Column32(arena)
        self.relocation_offset = Column32(arena)
        self.relocation_count = Column32(arena)
        self.characteristics = Column32(arena)
        self.group = Column32(arena)
        self.role = Column8(arena)
        self.state = Column8(arena)
        self.selection = Column8(arena)
        self.parent = Column32(arena)
        self.rva = Column32(arena)
        self.output = Column32(arena)
        self.add(FIRST_SECTION)

    def __len__(self) -> int:
        return self.state.size

    def fixed_columns(self) -> list[Column]:
        """Return those that depend on nothing but the section's own object, until the inputs are all loaded."""
        places = [self.file, self.size, self.data_offset, self.relocation_offset, self.relocation_count]
        return [*places, self.characteristics, self.group, self.parent, self.role, self.selection]

    def columns(self) -> list[Column]:
        return [*self.fixed_columns(), self.rva, self.output, self.state]

    def add(self, count: int64_t) -> int:
        """Add rows, and return the id of the first."""
        column: Column
        first = self.state.size
        for column in self.columns():
            column.resize(first + count)
        self.blank(first, first + count)
        return first

    @cython.ccall
    def blank(self, first: int64_t, end: int64_t) -> None:
        """Make sure that some new rows are zero. Memory that is already is not written to, and so is not copied."""
        column: Column
        if first < min(end, self.inherited_end):
            for column in self.fixed_columns():
                rows = rows_of(column, first, min(end, self.inherited_end) - first)
                if not is_zero(rows):
                    memset(cython.cast(cython.p_uchar, rows.data), 0, rows.size)

    @cython.ccall
    def raise_alignment(self, section: int64_t, alignment: int64_t) -> None:
        flags = self.characteristics.get(section)
        if alignment > alignment_of(flags):
            self.characteristics.set(section, flags & ~ALIGNMENT_FLAGS | alignment_flag(alignment))

    def read(self, section: int64_t) -> bytes:
        return to_bytes(self.contents(section))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def contents(self, section: int64_t) -> Span:
        """Return a section's bytes in its file: none, if it is all zeros."""
        offset = self.data_offset.peek(section)
        return part(self.file_data.get(self.file.peek(section)), offset, self.size.peek(section) if offset else 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def relocations(self, section: int64_t) -> Span:
        size = self.relocation_count.peek(section) * RELOCATION_SIZE
        return part(self.file_data.get(self.file.peek(section)), self.relocation_offset.peek(section), size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def root(self, section: int64_t) -> int64_t:
        """Return the section that decides this one's fate."""
        while self.parent.get(section):
            section = self.parent.get(section)
        return section

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_in_image(self, section: int64_t) -> cython.bint:
        return self.state.get(section) == LIVE and self.role.get(section) <= LAST_IMAGE_ROLE

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def moves_with_image(self, section: int64_t) -> cython.bint:
        return section == HEADERS_SECTION or self.is_in_image(section) or self.state.get(section) == FOLDED

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has_address(self, section: int64_t) -> cython.bint:
        return self.rva.get(section) != 0 or section in (ABSOLUTE_SECTION, HEADERS_SECTION)


@cython.cfunc
def is_zero(rows: Span) -> cython.bint:
    return rows.size == 0 or (u8(rows, 0) == 0 and equal(rest(rows, 1), part(rows, 0, rows.size - 1)))
