"""One object of the link, and the way from the symbol indices in its relocations to sections and offsets."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.core.inputs import Source
from ferrule.core.span import Span, damaged
from ferrule.formats.coff.constants import IMAGE_SYM_ABSOLUTE
from ferrule.formats.coff.object import (
    FILE_HEADER_SIZE,
    CoffObject,
    append_relocation,
    relocation,
    relocation_place,
    relocation_symbol,
    symbol_value,
)
from ferrule.linkers.pe.groups import Group
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, LIVE, NO_SECTION, Sections
from ferrule.linkers.pe.symbols import Symbols


@cython.cclass
class InputObject:
    source: Source
    coff: CoffObject
    number: int64_t
    first_section: int64_t
    end_section: int64_t
    symbol_ids: Column32  # by symbol index; 0 for a local symbol
    comdats: Column32  # its COMDAT sections, in the order in which they are laid out
    sections: Sections
    symbols: Symbols
    is_synthetic: cython.bint
    features: int64_t  # the value of its `@feat.00`
    has_codeview: cython.bint
    types_offset: int64_t  # of its CodeView type records, in the file
    types_size: int64_t

    def __init__(
        self, source: Source, coff: CoffObject, first_section: int, sections: Sections, symbols: Symbols
    ) -> None:
        self.source = source
        self.coff = coff
        self.sections = sections
        self.symbols = symbols
        self.number = sections.file_data.size
        self.first_section = first_section
        self.end_section = first_section + coff.section_count
        self.symbol_ids = Column32(symbols.kind.arena)
        self.symbol_ids.reserve(coff.symbol_count)  # the thread that scans the object adds the rows
        self.comdats = Column32(symbols.kind.arena)
        sections.file_data.append(coff.data)

    def __str__(self) -> str:
        return str(self.source)

    def sections_in_role(self, role: int64_t) -> list[int]:
        return [
            section
            for section in range(self.first_section, self.end_section)
            if self.sections.role.get(section) == role
        ]

    def section_name(self, section: int) -> bytes:
        return self.coff.section_name(section - self.first_section + 1)

    def target_of(self, index: int64_t) -> tuple[int, int]:
        """Return the section and offset that a symbol index stands for."""
        return target_section(self, index), target_offset(self, index)

    def relocation_targets(self, section: int64_t) -> dict[int, int]:
        """Return the symbol index for each relocated offset."""
        records = self.sections.relocations(section)
        return {
            relocation_place(relocation(records, position)): target_index(self, relocation(records, position))
            for position in range(self.sections.relocation_count.get(section))
        }


@cython.cfunc
@cython.inline
@cython.nogil
def target_index(file: InputObject, record: Span) -> int64_t:
    index = relocation_symbol(record)
    if index >= file.symbol_ids.size:
        damaged(record, 0, b"a relocation refers to a symbol that does not exist")
    return index


@cython.cfunc
@cython.inline
@cython.nogil
def own_section(file: InputObject, record: Span) -> int64_t:
    """Return the id of the section that a symbol record of this object names."""
    number = file.coff.section_number(record)
    if number > 0:
        return file.first_section + number - 1
    return ABSOLUTE_SECTION if number == IMAGE_SYM_ABSOLUTE else NO_SECTION


@cython.cfunc
@cython.inline
@cython.nogil
def target_section(file: InputObject, index: int64_t) -> int64_t:
    symbol = file.symbol_ids.get(index)
    return file.symbols.section.get(symbol) if symbol else own_section(file, file.coff.symbol(index))


@cython.cfunc
@cython.inline
@cython.nogil
def target_offset(file: InputObject, index: int64_t) -> int64_t:
    symbol = file.symbol_ids.get(index)
    return file.symbols.value.get(symbol) if symbol else symbol_value(file.coff.symbol(index))


@cython.final
@cython.cclass
class SyntheticObject(InputObject):
    """Sections that the linker makes. They have COFF relocations, so that no later pass treats them differently."""

    data: Buffer

    def __init__(self, sections: Sections, symbols: Symbols) -> None:
        arena = symbols.kind.arena
        empty = Source(memoryview(bytes(FILE_HEADER_SIZE)), "<linker>")
        InputObject.__init__(self, empty, CoffObject(arena, empty.data), len(sections), sections, symbols)
        self.data = Buffer(arena, 1)  # offset 0 would mean that a section has no bytes
        self.is_synthetic = True

    def section_name(self, section: int) -> bytes:
        return b"<linker>"

    def add_section(
        self, group: Group, characteristics: int, data: bytes | int, relocations: list[tuple[int, int, int]]
    ) -> int:
        """`data` may be a count of zeros. A relocation is an offset, a type and a symbol id."""
        sections = self.sections
        section = self.end_section
        if section == sections.state.size:  # a caller that has thousands adds their rows first, all at once
            sections.add(1)
        assert not sections.file.get(section), "an object's sections have consecutive ids"
        self.end_section += 1
        sections.file.set(section, self.number)
        sections.group.set(section, group.number)
        sections.role.set(section, group.role)
        sections.state.set(section, LIVE)
        sections.characteristics.set(section, characteristics)
        sections.size.set(section, data if isinstance(data, int) else len(data))
        sections.data_offset.set(section, 0 if isinstance(data, int) else self.data.extend(data))
        sections.relocation_offset.set(section, self.data.size)
        sections.relocation_count.set(section, len(relocations))
        for offset, kind, symbol in relocations:
            append_relocation(self.data, offset, self.symbol_ids.size, kind)
            self.symbol_ids.append(symbol)
        sections.file_data.set(self.number, self.data.span())
        return section
