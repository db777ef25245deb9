"""The PDB's list of which module each piece of the image came from."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.formats.pdb.contributions import CONTRIBUTION_SIZE, append_contribution
from ferrule.formats.pdb.dbi import Module
from ferrule.linkers.pe.layout import Layout, OutputSection
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link


@cython.final
@cython.cclass
class Contributions:
    table: Buffer
    sections: Sections
    order: Column32
    checksums: Column32
    module_of_object: Column32
    linker_module: int64_t
    first_of_module: Column32  # the offset in `table` of the first contribution, plus one

    def __init__(self, link: Link, layout: Layout, checksums: Column32, modules: list[Module]) -> None:
        """The objects' modules come first, and the linker's last."""
        self.table = Buffer(link.arena)
        self.table.reserve(CONTRIBUTION_SIZE * len(layout.order))
        self.sections = link.sections
        self.order = layout.order
        self.checksums = checksums
        self.linker_module = len(modules) - 1
        self.module_of_object = Column32(link.arena)
        self.module_of_object.extend([self.linker_module] * len(link.objects))
        for number, file in enumerate(link.input_objects()):
            self.module_of_object[file.number] = number
        self.first_of_module = Column32(link.arena, len(modules))

    def add_output(self, output: OutputSection, thunk_modules: dict[int, int]) -> None:
        number: int64_t = output.number
        start: int64_t = output.rva
        flags: int64_t = output.characteristics
        for group in output.groups:
            if group.members and self.order[group.members[0]] in thunk_modules:
                for position in group.members:
                    self.add(self.order[position], number, start, flags, thunk_modules[self.order[position]])
                continue
            first: int64_t = group.members.start
            end: int64_t = group.members.stop
            with cython.nogil:
                for row in range(first, end):
                    section = self.order.get(row)
                    self.add(section, number, start, flags, self.module_of_object.get(self.sections.file.get(section)))

    @cython.cfunc
    @cython.nogil
    def add(self, section: int64_t, number: int64_t, start: int64_t, output_flags: int64_t, module: int64_t) -> None:
        if not self.first_of_module.get(module):
            self.first_of_module.set(module, self.table.size + 1)
        is_synthetic: cython.bint = self.module_of_object.get(self.sections.file.get(section)) == self.linker_module
        flags = output_flags if is_synthetic else self.sections.characteristics.get(section)
        checksum = 0 if is_synthetic else self.checksums.get(section)
        offset = self.sections.rva.get(section) - start
        append_contribution(self.table, number, offset, self.sections.size.get(section), flags, module, checksum)


def list_contributions(
    link: Link, layout: Layout, checksums: Column32, modules: list[Module], thunk_modules: dict[int, int]
) -> memoryview:
    """`thunk_modules` gives the module for the section of each import thunk."""
    contributions = Contributions(link, layout, checksums, modules)
    for output in layout.outputs:
        contributions.add_output(output, thunk_modules)
    table = contributions.table.view()
    for module, first in zip(modules, contributions.first_of_module.to_list(), strict=True):
        if first:
            module.first_contribution = bytes(table[first - 1 : first - 1 + CONTRIBUTION_SIZE])
    return table
