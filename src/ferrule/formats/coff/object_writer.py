"""Writing the small COFF objects of an import library. object.py describes the layout."""

from __future__ import annotations

import struct

from ferrule.formats.coff.object import SHORT_NAME_SIZE, STRING_TABLE_SIZE_FIELD
from ferrule.formats.pe.headers import FILE_HEADER, SECTION_HEADER

RELOCATION = struct.Struct("<IIH")
SYMBOL = struct.Struct("<8sIhHBB")
LONG_SYMBOL_NAME = struct.Struct("<4xI")


class ObjectWriter:
    def __init__(self, machine: int) -> None:
        self.machine = machine
        self.sections: list[tuple[bytes, int, bytes, bytes]] = []
        self.symbols: list[bytes] = []
        self.strings = b""

    def add_section(
        self, name: bytes, characteristics: int, data: bytes, relocations: list[tuple[int, int, int]] | None = None
    ) -> int:
        """Return the section's number. A relocation is an offset, a symbol index and a type."""
        packed = b"".join(RELOCATION.pack(*relocation) for relocation in relocations or [])
        self.sections.append((name, characteristics, data, packed))
        return len(self.sections)

    def add_symbol(self, name: bytes, section: int, storage_class: int) -> int:
        """Return the symbol's index."""
        if len(name) > SHORT_NAME_SIZE:
            offset = STRING_TABLE_SIZE_FIELD + len(self.strings)
            self.strings += name + b"\0"
            name = LONG_SYMBOL_NAME.pack(offset)
        self.symbols.append(SYMBOL.pack(name, 0, section, 0, storage_class, 0))
        return len(self.symbols) - 1

    def finish(self) -> bytes:
        offset = FILE_HEADER.size + SECTION_HEADER.size * len(self.sections)
        headers = contents = b""
        for name, characteristics, data, relocations in self.sections:
            start, count = offset + len(contents), len(relocations) // RELOCATION.size
            places = (start if data else 0, start + len(data) if count else 0)
            headers += SECTION_HEADER.pack(name, 0, 0, len(data), *places, 0, count, 0, characteristics)
            contents += data + relocations
        header = FILE_HEADER.pack(self.machine, len(self.sections), 0, offset + len(contents), len(self.symbols), 0, 0)
        strings = struct.pack("<I", STRING_TABLE_SIZE_FIELD + len(self.strings)) + self.strings
        return b"".join([header, headers, contents, *self.symbols, strings])
