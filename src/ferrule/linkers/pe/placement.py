"""The loops of layout.py that run once for each section."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.numbers import MAX_U32, align_up
from ferrule.core.sorting import sorted_rows
from ferrule.formats.coff.constants import IMAGE_SCN_CNT_UNINITIALIZED_DATA, IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.coff.object import alignment_of
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.sections import Sections

MAX_IMAGE_SIZE = 0x8000_0000  # relative addresses within an image must fit in 32 signed bits
MANY_SECTIONS = 256  # fewer take less time than getting the GIL back


def count_by_group(sections: Sections, group_count: int64_t) -> list[int]:
    counts = Column32(sections.state.arena, group_count)
    with cython.nogil:
        for section in range(sections.state.size):
            if sections.is_in_image(section):
                counts.add(sections.group.get(section), 1)
    return counts.to_list()


def distribute(objects: list[InputObject], next_positions: Column32, order: Column32) -> None:
    """Put each section at the next position of its group."""
    file: InputObject
    for file in objects:
        if file.end_section - file.first_section < MANY_SECTIONS:
            distribute_object(file, next_positions, order)
        else:
            with cython.nogil:
                distribute_object(file, next_positions, order)


@cython.cfunc
@cython.nogil
def distribute_object(file: InputObject, next_positions: Column32, order: Column32) -> None:
    """As in lld-link, plain sections come first, then COMDATs, then what is associated with either."""
    for section in range(file.first_section, file.end_section):
        if file.is_synthetic or not file.sections.characteristics.get(section) & IMAGE_SCN_LNK_COMDAT:
            append_to_group(file.sections, section, next_positions, order)
    for position in range(file.comdats.size):
        append_to_group(file.sections, file.comdats.get(position), next_positions, order)


@cython.cfunc
@cython.inline
@cython.nogil
def append_to_group(sections: Sections, section: int64_t, next_positions: Column32, order: Column32) -> None:
    if sections.is_in_image(section):
        order.set(next_positions.add(sections.group.get(section), 1), section)


def place(
    sections: Sections, order: Column32, members: range, rva: int64_t, output: int64_t, padding: Column32
) -> tuple[int, int]:
    """Give sections consecutive addresses. Return where they end, and where the last that is not all zeros does."""
    data_end: int64_t = 0
    first: int64_t = members.start
    end: int64_t = members.stop
    with cython.nogil:
        for position in range(first, end):
            section = order.get(position)
            characteristics = sections.characteristics.get(section)
            if padding.size and characteristics & IMAGE_SCN_MEM_EXECUTE and sections.size.get(section):
                rva += padding.peek(sections.file.get(section))  # room for a hot patch
            rva = align_up(rva, alignment_of(characteristics))
            if rva > MAX_IMAGE_SIZE:
                break
            sections.rva.set(section, rva)
            sections.output.set(section, output)
            rva += sections.size.get(section)
            if not characteristics & IMAGE_SCN_CNT_UNINITIALIZED_DATA:
                data_end = rva
    return rva, data_end


def put_first(order: Column32, members: range, ranks: Column32) -> None:
    """Sort a group's sections by rank, from 1. Those without one keep their order, after the others."""
    start: int64_t = members.start
    keys, before = Column32(order.arena), Column32(order.arena)
    before.add_rows_of(order, start, len(members))
    for position in range(before.size):
        keys.append(ranks.peek(before.get(position)) or MAX_U32)
    rows: Column32 = sorted_rows(keys)
    for position in range(rows.size):
        order.set(start + position, before.get(rows.get(position)))


def has_bytes(sections: Sections, order: Column32, members: range) -> bool:
    for position in range(cython.cast(int64_t, members.start), cython.cast(int64_t, members.stop)):
        if sections.size.get(order.get(position)):
            return True
    return False


def largest_alignment(sections: Sections, order: Column32, members: range) -> int:
    return max([alignment_of(sections.characteristics.get(order.get(position))) for position in members])


def share_addresses(sections: Sections, leaders: Column32) -> None:
    """Give each folded section its address, at the end of the one that stands in for it."""
    for section in range(leaders.size):
        leader = leaders.get(section)
        if leader != section:
            sections.rva.set(section, sections.rva.get(leader) + sections.size.get(leader) - sections.size.get(section))
            sections.output.set(section, sections.output.get(leader))
