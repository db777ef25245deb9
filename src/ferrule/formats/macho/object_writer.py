"""Writing a small Mach-O object. A linker can feed itself one, and so treat its own code like any other."""

from __future__ import annotations

import struct

from ferrule.core.numbers import aligned
from ferrule.formats.macho.commands import LoadCommands, SectionHeader, SegmentHeader
from ferrule.formats.macho.constants import (
    INDIRECT_SYMBOL_ABS,
    INDIRECT_SYMBOL_LOCAL,
    LC_SYMTAB,
    MH_OBJECT,
    MH_SUBSECTIONS_VIA_SYMBOLS,
    N_EXT,
    N_PEXT,
    N_SECT,
    N_UNDF,
    R_SCATTERED,
)
from ferrule.formats.macho.object import R_EXTERN_SHIFT, R_FIELD_MASK, R_LENGTH_SHIFT, R_PCREL_SHIFT, R_TYPE_SHIFT


class NewSection(SectionHeader):
    def __init__(self, segment: bytes, name: bytes, flags: int = 0, align: int = 0) -> None:
        super().__init__(segment, name, flags, align)
        self.data = bytearray()
        self.relocations: list[bytes] = []


def as_indirect_symbols(relocations: memoryview, count: int) -> bytes:
    """Restate the relocations of a table of 32-bit pointers as its indirect symbols."""
    entries = [INDIRECT_SYMBOL_LOCAL | INDIRECT_SYMBOL_ABS] * count
    for address, bits in struct.iter_unpack("<II", relocations):
        entries[(address & R_FIELD_MASK) // 4] = INDIRECT_SYMBOL_LOCAL if address & R_SCATTERED else bits & R_FIELD_MASK
    return struct.pack(f"<{count}I", *entries)


class ObjectWriter:
    """Every symbol is external. Those that it defines are private, unless they are described otherwise."""

    def __init__(self, cpu: int, subtype: int, word_size: int) -> None:
        self.cpu, self.subtype, self.word_size = cpu, subtype, word_size
        self.sections: list[NewSection] = []
        self.indexes: dict[bytes, int] = {}
        self.definitions: dict[bytes, tuple[NewSection, int]] = {}
        self.details: dict[bytes, tuple[int, int, int]] = {}

    def add_section(self, segment: bytes, name: bytes, flags: int = 0, align: int = 0) -> NewSection:
        self.sections.append(NewSection(segment, name, flags, align))
        return self.sections[-1]

    def define(self, name: bytes, section: NewSection, data: bytes) -> int:
        """Add bytes under a name, and return their offset."""
        self.indexes.setdefault(name, len(self.indexes))
        self.definitions[name] = section, len(section.data)
        section.data += data
        return len(section.data) - len(data)

    def describe(self, name: bytes, *, is_private: bool, description: int, common_size: int = 0) -> None:
        self.indexes.setdefault(name, len(self.indexes))
        self.details[name] = N_PEXT * is_private, description, common_size

    def relocate(
        self, section: NewSection, offset: int, name: bytes, kind: int, size: int, *, is_relative: bool
    ) -> None:
        bits = self.indexes.setdefault(name, len(self.indexes)) | is_relative << R_PCREL_SHIFT | 1 << R_EXTERN_SHIFT
        bits |= (size.bit_length() - 1) << R_LENGTH_SHIFT | kind << R_TYPE_SHIFT
        section.relocations.append(struct.pack("<II", offset, bits))

    def add_pointer(self, section: NewSection, offset: int, name: bytes) -> None:
        self.relocate(section, offset, name, 0, self.word_size, is_relative=False)

    def header(self, *symbol_table: int) -> bytes:
        commands = LoadCommands(self.word_size)
        commands.add_segment(SegmentHeader(b"", 0, 0), list(self.sections))
        commands.add(LC_SYMTAB, *symbol_table)
        return commands.with_header(self.cpu, self.subtype, MH_OBJECT, MH_SUBSECTIONS_VIA_SYMBOLS)

    def to_bytes(self) -> bytes:
        out = bytearray(self.header(0, 0, 0, 0))
        address = 0
        for section in self.sections:
            section.address, section.size, section.offset = (
                aligned(address, 1 << section.align),
                len(section.data),
                len(out),
            )
            address = section.address + section.size
            section.relocations_offset, section.relocation_count = len(out) + section.size, len(section.relocations)
            out += section.data + b"".join(reversed(section.relocations))
        symbols_offset, names = len(out), bytearray(1)
        pack = struct.Struct("<IBBHQ" if self.word_size == 8 else "<IBBHI").pack
        for name in self.indexes:
            scope, description, size = self.details.get(name) or (N_PEXT * (name in self.definitions), 0, 0)
            if name in self.definitions:
                section, offset = self.definitions[name]
                ordinal = self.sections.index(section) + 1
                out += pack(len(names), N_SECT | N_EXT | scope, ordinal, description, section.address + offset)
            else:
                out += pack(len(names), N_UNDF | N_EXT | scope, 0, description, size)
            names += name + b"\0"
        header = self.header(symbols_offset, len(self.indexes), len(out), len(names))
        return header + out[len(header) :] + names
