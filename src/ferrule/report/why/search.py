"""The loops over symbols and relocations that `ferrule why` needs, for both linkers."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, SpanColumn
from ferrule.core.digest import digest_of
from ferrule.core.span import NOT_FOUND, Span, borrow, c_string, equal, find, part, rest, to_bytes, u8
from ferrule.formats.coff.constants import IMAGE_SYM_CLASS_STATIC, IMAGE_SYM_UNDEFINED
from ferrule.formats.coff.object import aux_count, defines_section, storage_class
from ferrule.formats.macho.object import MachObject
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import Tables
from ferrule.linkers.pe.input_object import InputObject


@cython.cfunc
@cython.nogil
def contains(name: Span, wanted: Span) -> cython.bint:
    while wanted.size:
        at = find(name, u8(wanted, 0))
        if at == NOT_FOUND:
            return False
        if equal(part(name, at, wanted.size), wanted):
            return True
        name = rest(name, at + 1)
    return name.size > 0


def rows_with(names: SpanColumn, text: bytes) -> list[int]:
    view = memoryview(text)
    wanted = borrow(view)
    return [row for row in range(names.size) if contains(names.get(row), wanted)]


def coff_statics_with(file: InputObject, text: bytes) -> list[int]:
    """Return indices into the object's symbol table."""
    view = memoryview(text)
    wanted = borrow(view)
    found = []
    index: int64_t = 0
    while index < file.coff.symbol_count:
        symbol = file.coff.symbol(index)
        if storage_class(symbol) == IMAGE_SYM_CLASS_STATIC and not defines_section(symbol):
            name = file.coff.name(symbol, file.coff.symbol_name_offset(symbol))
            if file.coff.section_number(symbol) > 0 and contains(name, wanted):
                found.append(index)
        index += 1 + aux_count(symbol)
    return found


def coff_first_need(file: InputObject, offered: Column32) -> int:
    """Return the first symbol that an object uses without defining it, among those whose rows are not zero.

    It goes by names, since an object that stood in for bitcode has lost its ids.
    """
    index: int64_t = 0
    while index < file.coff.symbol_count:
        record = file.coff.symbol(index)
        if file.coff.section_number(record) == IMAGE_SYM_UNDEFINED:
            symbol = file.symbols.names.numbering.find(
                digest_of(file.coff.name(record, file.coff.symbol_name_offset(record)))
            )
            if symbol != NOT_FOUND and offered.get(symbol):
                return symbol
        index += 1 + aux_count(record)
    return 0


def macho_references(tables: Tables, atom: int64_t) -> list[tuple[int, int, int]]:
    """Return the offset, the target atom and the symbol, if there is one, of each relocation."""
    cursor: Relocations = Relocations(tables)
    found = []
    cursor.open(atom)
    while cursor.advance():
        found.append((cursor.offset, cursor.target_atom(), cursor.symbol))
        if cursor.minus_symbol or cursor.minus_atom:
            found.append((cursor.offset, cursor.subtrahend_atom(), cursor.minus_symbol))
    return found


def macho_has_name(data: memoryview, name: bytes) -> bool:
    file: MachObject = MachObject()
    file.read(borrow(data))
    view = memoryview(name)
    wanted = borrow(view)
    for index in range(file.symbol_count):
        if equal(c_string(file.strings, file.symbol_name_offset(index)), wanted):
            return True
    return False


def macho_defined_names(data: memoryview) -> list[bytes]:
    file: MachObject = MachObject()
    file.read(borrow(data))
    return [
        to_bytes(c_string(file.strings, file.symbol_name_offset(index)))
        for index in range(file.symbol_count)
        if file.symbol_section(index)
    ]


def macho_uses(tables: Tables, symbol: int64_t, first: int64_t, end: int64_t) -> list[tuple[int, int]]:
    """Return the atom and offset of each reference to a symbol from a range of atoms, stripped or not."""
    cursor: Relocations = Relocations(tables)
    found = []
    for atom in range(first, end):
        cursor.open(atom)
        while cursor.advance():
            if cursor.symbol == symbol:
                found.append((atom, cursor.offset))
    return found
