"""Reading the names that a DLL exports. headers.py and exports.py describe the layout."""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.pe import headers
from ferrule.formats.pe.exports import ADDRESS_SIZE, DIRECTORY, ORDINAL_SIZE

LONGEST_NAME = 65536


class Dll:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        start = self.unpack(headers.DOS_HEADER, 0)[-1] + len(headers.SIGNATURE)
        self.machine, count, *_, optional_size, _ = self.unpack(headers.FILE_HEADER, start)
        sections = start + headers.FILE_HEADER.size + optional_size
        directories = sections - headers.IMAGE_NUMBEROF_DIRECTORY_ENTRIES * headers.DATA_DIRECTORY.size
        self.table, self.table_size = self.unpack(headers.DATA_DIRECTORY, directories)
        self.sections = [
            self.unpack(headers.SECTION_HEADER, sections + n * headers.SECTION_HEADER.size) for n in range(count)
        ]

    def unpack(self, layout: struct.Struct, at: int) -> tuple[int, ...]:
        if not 0 <= at <= len(self.data) - layout.size:
            raise FormatError("the image is cut short", offset=at)
        return layout.unpack_from(self.data, at)

    def locate(self, rva: int) -> tuple[int, int]:
        """Return an address's offset in the file, and the characteristics of its section."""
        for _, size, start, _, offset, *_, characteristics in self.sections:
            if start <= rva < start + size:
                return offset + rva - start, characteristics
        raise FormatError(f"the export table has an address, {rva:#x}, that is in no section")

    def number(self, rva: int, size: int) -> int:
        at = self.locate(rva)[0]
        return int.from_bytes(self.data[at : at + size], "little")

    def string(self, rva: int) -> bytes:
        at = self.locate(rva)[0]
        short = bytes(self.data[at : at + 256])
        return (short if b"\0" in short else bytes(self.data[at : at + LONGEST_NAME])).partition(b"\0")[0]

    def exports(self) -> tuple[bytes, dict[bytes, bool]]:
        """Return the DLL's own name and, for each name that it exports, whether that is code."""
        if not self.table_size:
            return b"", {}
        *_, name, _, _, count, addresses, names, ordinals = self.unpack(DIRECTORY, self.locate(self.table)[0])
        found = {}
        for position in range(count):
            index = self.number(ordinals + position * ORDINAL_SIZE, ORDINAL_SIZE)
            rva = self.number(addresses + index * ADDRESS_SIZE, ADDRESS_SIZE)
            is_forwarder = self.table <= rva < self.table + self.table_size
            is_code = is_forwarder or bool(self.locate(rva)[1] & IMAGE_SCN_MEM_EXECUTE)
            found[self.string(self.number(names + position * ADDRESS_SIZE, ADDRESS_SIZE))] = is_code
        return self.string(name), found
