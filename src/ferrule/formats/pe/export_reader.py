"""Reading the names that a DLL exports. exports.py describes the layout."""

from __future__ import annotations

import struct
from bisect import bisect_right

from ferrule.core.errors import FormatError
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.pe.exports import DIRECTORY
from ferrule.formats.pe.headers import IMAGE_DIRECTORY_ENTRY_EXPORT, ImageSection
from ferrule.formats.pe.image_reader import ImageReader

USUAL_LONGEST_NAME = 256


def read_exports(dll: ImageReader) -> tuple[bytes, dict[bytes, bool]]:
    """Return the DLL's own name and, for each name that it exports, whether that is code."""
    table, table_size = dll.directories[IMAGE_DIRECTORY_ENTRY_EXPORT]
    if not table_size:
        return b"", {}
    memory = LoadedImage(dll)
    *_, name, _, address_count, count, address_table, names, ordinals = memory.unpack(DIRECTORY.format, table)
    addresses = memory.unpack(f"<{address_count}I", address_table)
    found = {}
    for text, index in zip(memory.unpack(f"<{count}I", names), memory.unpack(f"<{count}H", ordinals), strict=True):
        if index >= address_count:
            raise FormatError("an export's ordinal lies outside the export table")
        is_forwarder = table <= addresses[index] < table + table_size
        found[memory.string(text)] = is_forwarder or memory.is_code(addresses[index])
    return memory.string(name), found


class LoadedImage:
    """Reads an image by RVA."""

    def __init__(self, image: ImageReader) -> None:
        self.data = image.data
        self.sections = sorted(image.sections, key=lambda section: section.rva)
        self.starts = [section.rva for section in self.sections]
        self.text_left = len(image.data)  # names that overlap could add up to far more than the file

    def section_at(self, rva: int) -> ImageSection | None:
        position = bisect_right(self.starts, rva)
        section = self.sections[position - 1] if position else None
        return section if section and rva < section.rva + section.virtual_size else None

    def is_code(self, rva: int) -> bool:
        section = self.section_at(rva)
        return bool(section and section.characteristics & IMAGE_SCN_MEM_EXECUTE)

    def bytes_from(self, rva: int) -> memoryview:
        if (section := self.section_at(rva)) is None:
            raise FormatError(f"the export table has an address, {rva:#x}, that is in no section")
        return self.data[section.file_offset + rva - section.rva : section.file_offset + section.raw_size]

    def unpack(self, layout: str, rva: int) -> tuple[int, ...]:
        if not (size := struct.calcsize(layout)):
            return ()
        if size > len(data := self.bytes_from(rva)):
            raise FormatError("the export table extends past the end of its section")
        return struct.unpack_from(layout, data)

    def string(self, rva: int) -> bytes:
        data, size = self.bytes_from(rva), USUAL_LONGEST_NAME
        while b"\0" not in (text := bytes(data[:size])) and size < len(data):
            size *= 2
        text = text.partition(b"\0")[0]
        self.text_left -= len(text)
        if self.text_left < 0:
            raise FormatError("the exported names overlap")
        return text
