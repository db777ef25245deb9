"""The PDB's list of which module each piece of the image came from."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear, expect_row
from ferrule.core.span import to_bytes
from ferrule.formats.pdb.contributions import CONTRIBUTION_SIZE, append_contribution
from ferrule.formats.pdb.dbi import Module
from ferrule.formats.pdb.msf import MsfWriter, Space, Stream
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link

SECTIONS_PER_PIECE = 8192
SECTIONS_AHEAD = 32


@cython.final
@cython.cclass
class Contributions:
    sections: Sections
    order: Column32  # of the sections that contribute
    checksums: Column32
    output_rvas: Column32
    output_flags: Column32
    modules: list[Module]
    module_of_object: Column32
    linker_module: int64_t
    thunk_modules: Column32
    first_rows: Column32  # by module: the row of its first contribution, plus one
    spaces: list[Space]
    msf: MsfWriter

    def __init__(
        self, link: Link, layout: Layout, checksums: Column32, modules: list[Module], thunk_modules: Column32
    ) -> None:
        """The objects' modules come first, and the linker's last. `thunk_modules` has that of each import thunk."""
        self.sections = link.sections
        self.order = layout.members_of(layout.outputs)
        self.checksums = checksums
        self.output_rvas, self.output_flags = Column32(link.arena, 1), Column32(link.arena, 1)
        self.output_rvas.extend([output.rva for output in layout.outputs])
        self.output_flags.extend([output.characteristics for output in layout.outputs])
        self.modules = modules
        self.linker_module = len(modules) - 1
        self.thunk_modules = thunk_modules
        self.module_of_object = Column32(link.arena)
        self.module_of_object.extend([self.linker_module] * len(link.objects))
        for number, file in enumerate(link.input_objects()):
            self.module_of_object[file.number] = number
        self.first_rows = Column32(link.arena, len(modules))

    def reserve(self, stream: Stream) -> None:
        counts = [
            min(SECTIONS_PER_PIECE, self.order.size - first) for first in range(0, self.order.size, SECTIONS_PER_PIECE)
        ]
        self.spaces = [stream.reserve(count * CONTRIBUTION_SIZE) for count in counts]
        self.msf = stream.msf

    def write(self) -> None:
        piece = Buffer(self.order.arena)
        first: int64_t = 0
        for space in self.spaces:
            with cython.nogil:
                clear(piece)
                for row in range(first, min(first + SECTIONS_PER_PIECE, self.order.size)):
                    self.expect(self.order.peek(row + SECTIONS_AHEAD))
                    self.add(row, piece)
            self.msf.fill(space, piece.view())
            first += SECTIONS_PER_PIECE
        module: Module
        for module, first_row in zip(self.modules, self.first_rows.to_list(), strict=True):
            if first_row:
                clear(piece)
                self.add(first_row - 1, piece)
                module.first_contribution = to_bytes(piece.span())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def expect(self, section: int64_t) -> None:
        expect_row(self.sections.output, section)
        expect_row(self.sections.file, section)
        expect_row(self.sections.characteristics, section)
        expect_row(self.sections.rva, section)
        expect_row(self.sections.size, section)
        expect_row(self.checksums, section)

    @cython.cfunc
    @cython.nogil
    def add(self, row: int64_t, out: Buffer) -> None:
        section = self.order.get(row)
        number = self.sections.output.get(section)
        module = self.module_of_object.get(self.sections.file.get(section))
        flags, checksum = self.sections.characteristics.get(section), self.checksums.get(section)
        if module == self.linker_module:
            module, flags, checksum = self.thunk_modules.get(section) or module, self.output_flags.get(number), 0
        if module != self.linker_module and not self.first_rows.get(module):
            self.first_rows.set(module, row + 1)
        offset = self.sections.rva.get(section) - self.output_rvas.get(number)
        append_contribution(out, number, offset, self.sections.size.get(section), flags, module, checksum)
