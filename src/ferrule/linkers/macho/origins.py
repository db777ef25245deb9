"""Reading the debug map of an object that `-r` made. Its symbols' DWARF is still in the objects that they came from."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import c_string, to_bytes
from ferrule.formats.macho.constants import N_FUN, N_GSYM, N_OSO, N_SO, N_STAB, N_STSYM
from ferrule.formats.macho.object import MachObject
from ferrule.linkers.macho.tables import Tables


def read_origins(
    tables: Tables, file: int64_t, data: memoryview, origins: Column32, first: int64_t
) -> list[tuple[bytes, bytes, int]]:
    """Return each earlier object's source, path and time. Number them from `first`, and record those of symbols."""
    reader: MachObject = MachObject()
    reader.read(tables.arena.hold(data))
    definitions = None
    found: list[tuple[bytes, bytes, int]] = []
    source = b""
    for index in range(reader.symbol_count):
        kind = reader.symbol_type(index)
        if not kind & N_STAB:
            continue
        name = name_at(reader, index)
        if kind == N_SO:  # Apple's linker gives the folder an entry of its own
            source = source + name if source.endswith(b"/") else name
        elif kind == N_OSO:
            found.append((source, name, reader.symbol_value(index) & MAX_U32))
        elif name and found and kind in (N_FUN, N_STSYM, N_GSYM):
            definitions = own_definitions(tables, file, reader) if definitions is None else definitions
            if symbol := definitions.get((name, 0 if kind == N_GSYM else reader.symbol_value(index))):
                origins.set(symbol, first + len(found) - 1)
    return found


@cython.cfunc
def name_at(reader: MachObject, index: int64_t) -> bytes:
    return to_bytes(c_string(reader.strings, reader.symbol_name_offset(index)))


def own_definitions(tables: Tables, file: int64_t, reader: MachObject) -> dict[tuple[bytes, int], int]:
    """A symbol is listed under its address, and under 0, since a global variable's stab need not give one."""
    definitions = {}
    for index in range(reader.symbol_count):
        symbol = tables.files.entries.get(tables.files.first_entry.get(file) + index)
        if tables.symbols.atom.get(symbol) and tables.symbols.file.get(symbol) == file:
            name = name_at(reader, index)
            definitions[name, 0] = definitions[name, reader.symbol_value(index)] = symbol
    return definitions
