"""Short imports: the archive members that each say "this symbol comes from that DLL".

A 20-byte header is followed by the symbol's name and the DLL's, each ended by a zero. The header says whether the
symbol is code or data, and how the name that the DLL exports follows from the symbol's: as it is, without its
decoration, given as a third string, or not at all, for an import by ordinal.
"""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.formats.coff.identify import ANONYMOUS_SIGNATURE

# signature, version, machine, time stamp, size of the strings, ordinal or hint, type and name type
HEADER = struct.Struct("<4sHHIIHH")

IMPORT_CODE = 0
IMPORT_DATA = 1
IMPORT_CONST = 2
TYPE_MASK = 0x3

IMPORT_ORDINAL = 0
IMPORT_NAME = 1
IMPORT_NAME_NOPREFIX = 2
IMPORT_NAME_UNDECORATE = 3
IMPORT_NAME_EXPORTAS = 4
NAME_TYPE_SHIFT = 2
NAME_TYPE_MASK = 0x7

IMPORT_PREFIX = b"__imp_"


class ShortImport:
    """`exported_name` is empty for an import by ordinal. Otherwise `ordinal` is only a hint for the loader."""

    def __init__(self, machine: int, symbol: bytes, dll: bytes, kind: int, exported_name: bytes, ordinal: int) -> None:
        self.machine = machine
        self.symbol = symbol
        self.dll = dll
        self.kind = kind
        self.exported_name = exported_name
        self.ordinal = ordinal

    def defined_names(self) -> list[bytes]:
        return [IMPORT_PREFIX + self.symbol] + [self.symbol] * (self.kind != IMPORT_DATA)


def read_short_import(data: memoryview) -> ShortImport:
    if len(data) < HEADER.size:
        raise FormatError("the import is shorter than its header", offset=0)
    _, _, machine, _, size, ordinal, types = HEADER.unpack_from(data)
    name_type = types >> NAME_TYPE_SHIFT & NAME_TYPE_MASK
    if name_type > IMPORT_NAME_EXPORTAS or types & TYPE_MASK > IMPORT_CONST:
        raise FormatError("the import is of an unknown type", offset=0)
    *strings, _ = bytes(data[HEADER.size : HEADER.size + size]).split(b"\0")
    if HEADER.size + size > len(data) or len(strings) < (3 if name_type == IMPORT_NAME_EXPORTAS else 2):
        raise FormatError("the import's names are cut short", offset=HEADER.size)
    exported_name = strings[2] if name_type == IMPORT_NAME_EXPORTAS else derive_name(strings[0], name_type)
    return ShortImport(machine, strings[0], strings[1], types & TYPE_MASK, exported_name, ordinal)


def derive_name(symbol: bytes, name_type: int) -> bytes:
    if name_type == IMPORT_ORDINAL:
        return b""
    if name_type == IMPORT_NAME:
        return symbol
    name = symbol[1:] if symbol.startswith((b"?", b"@", b"_")) else symbol
    return name.partition(b"@")[0] if name_type == IMPORT_NAME_UNDECORATE else name


def name_type_for(entry: ShortImport) -> int:
    for name_type in (IMPORT_NAME, IMPORT_ORDINAL, IMPORT_NAME_NOPREFIX, IMPORT_NAME_UNDECORATE):
        if derive_name(entry.symbol, name_type) == entry.exported_name:
            return name_type
    return IMPORT_NAME_EXPORTAS


def write_short_import(entry: ShortImport) -> bytes:
    name_type, strings = name_type_for(entry), entry.symbol + b"\0" + entry.dll + b"\0"
    if name_type == IMPORT_NAME_EXPORTAS:
        strings += entry.exported_name + b"\0"
    types = name_type << NAME_TYPE_SHIFT | entry.kind
    return HEADER.pack(ANONYMOUS_SIGNATURE, 0, entry.machine, 0, len(strings), entry.ordinal, types) + strings
