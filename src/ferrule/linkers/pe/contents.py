"""Copying the sections into the image and relocating them, an object at a time."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64
from ferrule.core.crc import Crc32
from ferrule.core.errors import FerruleError
from ferrule.formats.coff.constants import IMAGE_SCN_CNT_CODE, IMAGE_SCN_CNT_UNINITIALIZED_DATA
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.layout import Layout, largest_part
from ferrule.linkers.pe.relocate import Relocator
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link

BYTES_PER_TASK = 4 << 20


@cython.final
@cython.cclass
class Contents:
    image: Buffer
    checksums: Column32  # by section, for the PDB. They are cheapest now, while the bytes are in the cache.
    relocator: Relocator
    sections: Sections
    crc: Crc32
    rva_to_offset: Column64  # by section number: what to add
    padding_ends: Column64  # by section number: its end in the file if it is code, or else 0

    def __init__(self, link: Link, layout: Layout) -> None:
        self.image = blank_image(link, layout)
        self.checksums = Column32(link.arena, len(link.sections) if link.options.write_pdb else 0)
        self.relocator = Relocator(link, layout.outputs)
        self.sections = link.sections
        self.crc = Crc32(link.arena)
        self.rva_to_offset = Column64(link.arena, 1)
        self.padding_ends = Column64(link.arena, 1)
        for output in layout.outputs:
            is_code = output.characteristics & IMAGE_SCN_CNT_CODE
            self.padding_ends.append(output.file_offset + output.raw_size if is_code else 0)
            self.rva_to_offset.append(output.file_offset - output.rva)

    def fill(self, start: int64_t, size: int64_t, byte: int64_t) -> None:
        with cython.nogil:
            self.image.fill(start, size, byte)

    def copy_object(self, file: InputObject) -> None:
        with cython.nogil:
            for section in range(file.first_section, file.end_section):
                if self.sections.is_in_image(section) and self.sections.size.get(section):
                    self.copy_section(file, section)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def start_of(self, section: int64_t) -> int64_t:
        return self.sections.rva.get(section) + self.rva_to_offset.get(self.sections.output.get(section))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def copy_section(self, file: InputObject, section: int64_t) -> None:
        number = self.sections.output.get(section)
        start = self.start_of(section)
        contents = self.sections.contents(section)
        is_zeroed: cython.bint = self.sections.characteristics.get(section) & IMAGE_SCN_CNT_UNINITIALIZED_DATA != 0
        if is_zeroed or contents.size == 0:  # only code's padding needs zeroing; zeros left untouched take no memory
            size = min(self.sections.size.get(section), self.padding_ends.get(number) - start)
            if size > 0:
                self.image.fill(start, size, 0)
            if is_zeroed:
                return
        self.image.put(start, contents)
        if self.checksums.size:
            self.checksums.set(section, self.crc.of(contents))
        self.relocator.relocate(file, section, self.image, start)


def blank_image(link: Link, layout: Layout) -> Buffer:
    try:
        return Buffer(link.arena, layout.file_size)
    except MemoryError:
        output = max(layout.outputs, key=lambda output: output.raw_size)
        raise FerruleError(
            f"out of memory for an image of {layout.file_size} bytes; " + largest_part(link, layout, output)
        ) from None


def copy_sections(link: Link, layout: Layout) -> Contents:
    contents = Contents(link, layout)
    padding = link.architecture.code_padding
    pieces = [
        (start, min(BYTES_PER_TASK, output.file_offset + output.raw_size - start))
        for output in layout.outputs
        if output.characteristics & IMAGE_SCN_CNT_CODE
        for start in range(output.file_offset, output.file_offset + output.raw_size, BYTES_PER_TASK)
    ]
    link.workers.for_each(pieces, lambda piece: contents.fill(piece[0], piece[1], padding))
    link.for_each_object(link.relink.copier(contents) if link.relink else contents.copy_object)
    return contents
