"""Saving the section table, and taking it over in a relink.

Most of the table is the same from one link to the next, as long as each object gets the ids that it had. A relink then
maps the saved columns and writes only to the rows that differ. So a full link leaves some ids free after each large
object, for it to grow into. Nothing but their order depends on the ids.
"""

from __future__ import annotations

import marshal
import mmap

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column, Column8, Column32
from ferrule.core.span import borrow
from ferrule.linkers.pe.groups import Groups
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.sections import FIRST_SECTION, Sections
from ferrule.passes.relink.records import inherit, put_rows
from ferrule.passes.relink.state import Memo

SPARE_SHARE = 16  # one free id for this many sections,
FEWEST_SPARE = 16  # and these as well
SPARE_ROWS = 1 << 22  # untouched rows cost nothing


def spare_ids(file: InputObject) -> int:
    return (file.end_section - file.first_section) // SPARE_SHARE + FEWEST_SPARE


@cython.final
@cython.cclass
class SavedSections:
    sections: Sections
    groups: Groups
    memo: Memo
    is_group_used: Column8

    def __init__(self, sections: Sections, groups: Groups, memo: Memo) -> None:
        self.sections, self.groups, self.memo = sections, groups, memo
        self.is_group_used = Column8(sections.state.arena)

    def save(self) -> None:
        for number, column in enumerate(self.sections.fixed_columns()):
            self.memo.write(f"sections {number}", column.view(), mappable=True)
        keys = [(each.name, each.characteristics, each.placement) for each in self.groups.all]
        self.memo.write("groups", marshal.dumps((len(self.sections), keys)))

    def load(self) -> None:
        """Call this while there are no sections and no groups."""
        column: Column
        count, keys = marshal.loads(self.memo.require("groups"))
        for key in keys:
            self.groups.expect(*key)
        self.is_group_used.resize(len(keys))
        for number, column in enumerate(self.sections.fixed_columns()):
            room = (2 * count + SPARE_ROWS) * column.row_size
            inherit(self.memo.require_writable(f"sections {number}", room), column)
        self.sections.inherited_end = count + mmap.ALLOCATIONGRANULARITY  # the last page has more of the file

    def copy_rows(self, file: InputObject, saved_first: int64_t) -> None:
        """Fill the rows of an object that does not have the ids that it had."""
        column: Column
        count = file.end_section - file.first_section
        for number, column in enumerate(self.sections.fixed_columns()):
            rows = self.memo.peek(f"sections {number}")[saved_first * column.row_size :][: count * column.row_size]
            put_rows(column, file.first_section, borrow(rows))
        shift_sections(self.sections.parent, file.first_section, file.end_section, file.first_section - saved_first)

    @cython.cfunc
    @cython.nogil
    def claim_rows(self, file: InputObject) -> None:
        for section in range(file.first_section, file.end_section):
            if not self.is_group_used.get(self.sections.group.get(section)):
                self.use_group(self.sections.group.get(section))
        if file.first_section < file.end_section and self.sections.file.get(file.first_section) != file.number:
            for section in range(file.first_section, file.end_section):
                self.sections.file.set(section, file.number)

    @cython.cfunc
    @cython.nogil
    def use_group(self, number: int64_t) -> None:
        with cython.gil:
            self.groups.use(self.groups.all[number])
        self.is_group_used.set(number, 1)


@cython.cfunc
@cython.nogil
def shift_sections(ids: Column32, first: int64_t, end: int64_t, shift: int64_t) -> None:
    for row in range(first, end):
        section = ids.get(row)
        ids.set(row, section + shift if section >= FIRST_SECTION else section)
