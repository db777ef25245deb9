"""A list of the symbols in the image, local ones included, for its COFF symbol table and for map files."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, SpanColumn
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span
from ferrule.core.tails import append_strings
from ferrule.formats.coff.constants import (
    FUNCTION_TYPE,
    IMAGE_SYM_ABSOLUTE,
    IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_STATIC,
)
from ferrule.formats.coff.object import (
    SHORT_NAME_SIZE,
    append_symbol,
    aux_count,
    defines_section,
    storage_class,
    symbol_type,
    symbol_value,
)
from ferrule.linkers.pe.input_object import InputObject, own_section
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, FIRST_SECTION, Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_AUTO_IMPORTED, IS_FUNCTION, IS_IMPORT, Symbols

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ferrule.formats.pe.headers import ImageSection


@cython.final
@cython.cclass
class Listing:
    """Symbols come in the order in which the objects first mention them."""

    name: SpanColumn
    section: Column32
    offset: Column64
    symbol: Column32  # 0 for a local one
    is_function: Column8
    named_by_objects: int64_t  # how many rows come before the symbols that only the linker knows of

    sections: Sections
    symbols: Symbols
    is_listed: Column8

    def __init__(self, link: Link) -> None:
        self.name = SpanColumn(link.arena)
        self.section = Column32(link.arena)
        self.offset = Column64(link.arena)
        self.symbol = Column32(link.arena)
        self.is_function = Column8(link.arena)
        self.sections = link.sections
        self.symbols = link.symbols
        self.is_listed = Column8(link.arena, len(link.symbols))
        for file in link.input_objects():
            with file.source:
                self.add_object(file)
        self.named_by_objects = self.name.size
        for symbol in range(1, self.symbols.kind.size):
            self.add_global(symbol)

    def __len__(self) -> int:
        return self.name.size

    def add_object(self, file: InputObject) -> None:
        index: int64_t = 0
        with cython.nogil:
            while index < file.coff.symbol_count:
                record = file.coff.symbol(index)
                if file.symbol_ids.get(index):
                    self.add_global(file.symbol_ids.get(index))
                elif storage_class(record) == IMAGE_SYM_CLASS_STATIC and not defines_section(record):
                    self.add_local(file, record)
                index += 1 + aux_count(record)

    @cython.cfunc
    @cython.nogil
    def add_global(self, symbol: int64_t) -> None:
        if self.is_listed.get(symbol):
            return
        self.is_listed.set(symbol, 1)
        name, section, flags = (
            self.symbols.name.get(symbol),
            self.symbols.section.get(symbol),
            self.symbols.flags.get(symbol),
        )
        # An automatically imported variable is not at its symbol's address, and a debugger would show the wrong bytes.
        if name.size and self.symbols.kind.get(symbol) == DEFINED and not flags & IS_AUTO_IMPORTED:
            if self.sections.has_address(section):
                self.add(name, section, self.symbols.value.get(symbol), symbol, flags & IS_FUNCTION != 0)

    @cython.cfunc
    @cython.nogil
    def add_local(self, file: InputObject, record: Span) -> None:
        section = own_section(file, record)
        if section >= FIRST_SECTION and self.sections.has_address(section):
            name = file.coff.name(record, file.coff.symbol_name_offset(record))
            self.add(name, section, symbol_value(record), 0, symbol_type(record) == FUNCTION_TYPE)

    @cython.cfunc
    @cython.nogil
    def add(self, name: Span, section: int64_t, offset: int64_t, symbol: int64_t, is_function: cython.bint) -> None:
        self.name.append(name)
        self.section.append(section)
        self.offset.append(offset)
        self.symbol.append(symbol)
        self.is_function.append(is_function)

    def write_symbol_table(self, outputs: Sequence[ImageSection], table: Buffer, strings: Buffer) -> int:
        """Return the count of symbols."""
        starts, rows = Column32(table.arena, 1), Column32(table.arena)
        starts.extend([output.rva for output in outputs])
        for row in range(self.name.size):
            is_import: cython.bint = self.symbols.flags.get(self.symbol.get(row)) & IS_IMPORT != 0
            if self.section_number(row) and (row < self.named_by_objects or is_import):
                rows.append(row)
        name_offsets: Column32 = self.write_long_names(rows, strings)
        for position in range(rows.size):
            row = rows.get(position)
            number = self.section_number(row)
            value = self.sections.rva.get(self.section.get(row)) + self.offset.get(row) - starts.get(max(number, 0))
            kind = FUNCTION_TYPE if self.is_function.get(row) else 0
            storage = IMAGE_SYM_CLASS_EXTERNAL if self.symbol.get(row) else IMAGE_SYM_CLASS_STATIC
            append_symbol(table, self.name.get(row), name_offsets.get(row), value & MAX_U32, number, kind, storage)
        return rows.size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_number(self, row: int64_t) -> int64_t:
        section = self.section.get(row)
        return IMAGE_SYM_ABSOLUTE if section == ABSOLUTE_SECTION else self.sections.output.get(section)

    def write_long_names(self, rows: Column32, strings: Buffer) -> Column32:
        """Return the offset of each row's name."""
        long_rows, names = Column32(rows.arena), SpanColumn(rows.arena)
        for position in range(rows.size):
            if self.name.get(rows.get(position)).size > SHORT_NAME_SIZE:
                long_rows.append(rows.get(position))
                names.append(self.name.get(rows.get(position)))
        offsets: Column32 = append_strings(strings, names)
        by_row = Column32(rows.arena, self.name.size)
        for position in range(long_rows.size):
            by_row.set(long_rows.get(position), offsets.get(position))
        return by_row
