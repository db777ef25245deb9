"""Writing small COFF objects, such as those of an import library. object.py describes the layout."""

from __future__ import annotations

import struct

from ferrule.formats.coff import constants
from ferrule.formats.coff.identify import ANONYMOUS_SIGNATURE, BIGOBJ_CLASS_ID
from ferrule.formats.coff.object import SHORT_NAME_SIZE, STRING_TABLE_SIZE_FIELD
from ferrule.formats.pe.headers import FILE_HEADER, SECTION_HEADER

RELOCATION = struct.Struct("<IIH")
SYMBOL = struct.Struct("<8sIHHBB")
BIGOBJ_SYMBOL = struct.Struct("<8sIiHBB")
# signature, version, machine, class id, number of sections, where the symbols are, number of symbols
BIGOBJ_HEADER = struct.Struct("<4sHH4x16s16xIII")
BIGOBJ_VERSION = 2
COMDAT_RECORD = struct.Struct("<14xB3x")
WEAK_RECORD = struct.Struct("<II10x")
LONG_SYMBOL_NAME = struct.Struct("<4xI")


class ObjectWriter:
    def __init__(self, machine: int, *, big: bool = False) -> None:
        """Only a `big` object can have more sections than 16 bits can number."""
        self.machine = machine
        self.big = big
        self.symbol_layout = BIGOBJ_SYMBOL if big else SYMBOL
        self.sections: list[tuple[bytes, int, bytes, bytes]] = []
        self.symbols: list[bytes] = []
        self.strings = bytearray()

    def add_section(
        self, name: bytes, characteristics: int, data: bytes, relocations: list[tuple[int, int, int]] | None = None
    ) -> int:
        """Return the section's number. A relocation is an offset, a symbol index and a type."""
        packed = b"".join(RELOCATION.pack(*relocation) for relocation in relocations or [])
        self.sections.append((name, characteristics, data, packed))
        return len(self.sections)

    def add_symbol(self, name: bytes, section: int, storage_class: int, value: int = 0, aux: bytes = b"") -> int:
        """Return the symbol's index."""
        if len(name) > SHORT_NAME_SIZE:
            offset = STRING_TABLE_SIZE_FIELD + len(self.strings)
            self.strings += name + b"\0"
            name = LONG_SYMBOL_NAME.pack(offset)
        index = len(self.symbols)
        self.symbols.append(self.symbol_layout.pack(name, value, section, 0, storage_class, bool(aux)))
        self.symbols += [aux.ljust(self.symbol_layout.size, b"\0")] if aux else []
        return index

    def add_weak_symbol(self, name: bytes, default: int) -> None:
        record = WEAK_RECORD.pack(default, constants.IMAGE_WEAK_EXTERN_SEARCH_ALIAS)
        self.add_symbol(name, constants.IMAGE_SYM_UNDEFINED, constants.IMAGE_SYM_CLASS_WEAK_EXTERNAL, aux=record)

    def add_comdat(
        self,
        name: bytes,
        characteristics: int,
        leader: bytes,
        selection: int = constants.IMAGE_COMDAT_SELECT_ANY,
        size: int = 0,
    ) -> int:
        """Add a section of zeros, and return its number."""
        section = self.add_section(name, characteristics | constants.IMAGE_SCN_LNK_COMDAT, bytes(size))
        record = COMDAT_RECORD.pack(selection)
        self.add_symbol(name, section, constants.IMAGE_SYM_CLASS_STATIC, aux=record)
        self.add_symbol(leader, section, constants.IMAGE_SYM_CLASS_EXTERNAL)
        return section

    def finish(self) -> bytes:
        offset = (BIGOBJ_HEADER if self.big else FILE_HEADER).size + SECTION_HEADER.size * len(self.sections)
        headers, contents = bytearray(), bytearray()
        for name, characteristics, data, relocations in self.sections:
            start, count = offset + len(contents), len(relocations) // RELOCATION.size
            places = (start if data else 0, start + len(data) if count else 0)
            headers += SECTION_HEADER.pack(name, 0, 0, len(data), *places, 0, count, 0, characteristics)
            contents += data + relocations
        strings = struct.pack("<I", STRING_TABLE_SIZE_FIELD + len(self.strings)) + self.strings
        return b"".join([self.header(offset + len(contents)), headers, contents, *self.symbols, strings])

    def header(self, symbols_offset: int) -> bytes:
        if not self.big:
            return FILE_HEADER.pack(self.machine, len(self.sections), 0, symbols_offset, len(self.symbols), 0, 0)
        tables = len(self.sections), symbols_offset, len(self.symbols)
        return BIGOBJ_HEADER.pack(ANONYMOUS_SIGNATURE, BIGOBJ_VERSION, self.machine, BIGOBJ_CLASS_ID, *tables)
