"""Thunks for the ARM64 branches that cannot reach their targets.

A thunk goes right after the section that needs it, and later branches to the same target share it if they can. Thunks
move what follows them, so the layout is repeated until no branch lacks one.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column64
from ferrule.formats.coff.object import relocation, relocation_place, relocation_type
from ferrule.linkers.pe.arch.architecture import BRANCH
from ferrule.linkers.pe.input_object import InputObject, target_index, target_offset, target_section
from ferrule.linkers.pe.relocate import RelocationTypes, operation_of
from ferrule.linkers.pe.state import Link
from ferrule.passes.arm64_fields import branch_reaches

FIELDS = 5


def add_range_thunks(link: Link, anchors: dict[int, int]) -> bool:
    """Tell whether any were added. `anchors` has, for each thunk, the section that it follows."""
    types = RelocationTypes(link)
    found: dict[int, Column64] = {}
    link.for_each_object(lambda file: found.setdefault(file.number, far_branches(file, types)))
    numbers = [column[row] for _, column in sorted(found.items()) for row in range(len(column))]
    count = len(anchors)
    for section, rva, bits, target, offset in zip(*[iter(numbers)] * FIELDS, strict=True):
        thunks = link.range_thunks.setdefault((target, offset), [])
        if not has_usable_thunk(link, thunks, anchors, section, rva, bits):
            thunks.append(add_thunk(link, section, target, offset))
            anchors[thunks[-1]] = section
    return len(anchors) > count


def has_usable_thunk(link: Link, thunks: list[int], anchors: dict[int, int], section: int, rva: int, bits: int) -> bool:
    """If the one that follows the branch's own section is too far, another would be no nearer."""
    usable = [
        thunk for thunk in thunks if anchors[thunk] == section or branch_reaches(link.sections.rva[thunk] - rva, bits)
    ]
    return bool(usable)


def add_thunk(link: Link, section: int, target: int, offset: int) -> int:
    code, sections = link.architecture.range_thunk, link.sections
    assert code, "only a processor with short branches gets here"
    group = link.groups.all[sections.group[section]]
    thunk = link.add_section(
        group.name,
        code.data,
        code.bound_to(target=link.label(target, offset)),
        characteristics=group.characteristics,
        alignment=link.architecture.instruction_alignment,
        placement=group.placement,
    )
    sections.rva[thunk] = sections.rva[section] + sections.size[section]  # near enough, until the next layout
    return thunk


def far_branches(file: InputObject, types: RelocationTypes) -> Column64:
    """Return the section, RVA and width of each, and its target's section and offset."""
    found = Column64(types.operations.arena)
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if file.sections.is_in_image(section):
                add_far_branches(file, section, types, found)
    return found


@cython.cfunc
@cython.nogil
def add_far_branches(file: InputObject, section: int64_t, types: RelocationTypes, found: Column64) -> None:
    records = file.sections.relocations(section)
    for position in range(file.sections.relocation_count.get(section)):
        record = relocation(records, position)
        if operation_of(types, record) != BRANCH:
            continue
        target, offset = (
            target_section(file, target_index(file, record)),
            target_offset(file, target_index(file, record)),
        )
        rva, bits = file.sections.rva.get(section) + relocation_place(record), types.biases.get(relocation_type(record))
        if file.sections.rva.get(target) and not branch_reaches(file.sections.rva.get(target) + offset - rva, bits):
            found.append(section)
            found.append(rva)
            found.append(bits)
            found.append(target)
            found.append(offset)
