"""Short imports: the archive members that each say "this symbol comes from that DLL".

A 20-byte header is followed by the symbol's name and the DLL's, each ended by a zero. The header says whether the
symbol is code or data, and how the name that the DLL exports follows from the symbol's: as it is, without its
decoration, given as a third string, or not at all, for an import by ordinal.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.errors import FormatError
from ferrule.core.span import Span, before, borrow, c_string, equal, part, rest, starts_with, to_bytes, u16, u32

SIGNATURE = 0xFFFF_0000
HEADER_MACHINE = 6
HEADER_STRINGS_SIZE = 12
HEADER_ORDINAL = 16
HEADER_TYPES = 18
HEADER_SIZE = 20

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


@cython.final
@cython.cclass
class ShortImport:
    machine: int64_t
    symbol: bytes
    dll: bytes
    kind: int64_t
    exported_name: bytes  # empty for an import by ordinal
    ordinal: int64_t  # only a hint for the loader, if there is a name

    def __init__(self, view: memoryview) -> None:
        data = borrow(view)
        if data.size < HEADER_SIZE:
            raise FormatError("the import is shorter than its header", offset=0)
        self.machine, self.ordinal = u16(data, HEADER_MACHINE), u16(data, HEADER_ORDINAL)
        self.kind, name_type = (
            u16(data, HEADER_TYPES) & TYPE_MASK,
            u16(data, HEADER_TYPES) >> NAME_TYPE_SHIFT & NAME_TYPE_MASK,
        )
        if name_type > IMPORT_NAME_EXPORTAS or self.kind > IMPORT_CONST:
            raise FormatError("the import is of an unknown type", offset=0)
        size = u32(data, HEADER_STRINGS_SIZE)
        strings = part(data, HEADER_SIZE, size)
        symbol = c_string(strings, 0)
        dll = c_string(strings, symbol.size + 1)
        stated = c_string(strings, symbol.size + dll.size + 2)
        if HEADER_SIZE + size > data.size or strings_size(symbol, dll, stated, name_type) > size:
            raise FormatError("the import's names are cut short", offset=HEADER_SIZE)
        self.symbol, self.dll = to_bytes(symbol), to_bytes(dll)
        self.exported_name = to_bytes(stated if name_type == IMPORT_NAME_EXPORTAS else derive_name(symbol, name_type))

    def defined_names(self) -> list[bytes]:
        return [IMPORT_PREFIX + self.symbol] + ([] if self.kind == IMPORT_DATA else [self.symbol])


@cython.cfunc
@cython.nogil
def derive_name(symbol: Span, name_type: int64_t) -> Span:
    if name_type in (IMPORT_ORDINAL, IMPORT_NAME):
        return part(symbol, 0, symbol.size if name_type == IMPORT_NAME else 0)
    has_prefix: cython.bint = starts_with(symbol, b"?") or starts_with(symbol, b"@") or starts_with(symbol, b"_")
    name = rest(symbol, 1) if has_prefix else symbol
    return before(name, ord("@")) if name_type == IMPORT_NAME_UNDECORATE else name


@cython.cfunc
@cython.nogil
def name_type_for(symbol: Span, exported_name: Span) -> int64_t:
    for name_type in range(IMPORT_NAME_EXPORTAS):
        if equal(derive_name(symbol, name_type), exported_name):
            return name_type
    return IMPORT_NAME_EXPORTAS


@cython.cfunc
@cython.nogil
def strings_size(symbol: Span, dll: Span, exported_name: Span, name_type: int64_t) -> int64_t:
    return symbol.size + dll.size + 2 + (exported_name.size + 1 if name_type == IMPORT_NAME_EXPORTAS else 0)


@cython.cfunc
@cython.nogil
def append_short_import(
    out: Buffer, machine: int64_t, symbol: Span, dll: Span, kind: int64_t, exported_name: Span, ordinal: int64_t
) -> None:
    name_type = name_type_for(symbol, exported_name)
    start = out.size
    out.resize(start + HEADER_SIZE)
    out.put32(start, SIGNATURE)
    out.put16(start + HEADER_MACHINE, machine)
    out.put32(start + HEADER_STRINGS_SIZE, strings_size(symbol, dll, exported_name, name_type))
    out.put16(start + HEADER_ORDINAL, ordinal)
    out.put16(start + HEADER_TYPES, name_type << NAME_TYPE_SHIFT | kind)
    out.append_c_string(symbol)
    out.append_c_string(dll)
    if name_type == IMPORT_NAME_EXPORTAS:
        out.append_c_string(exported_name)


def write_short_import(
    out: Buffer, machine: int, symbol: bytes, dll: bytes, kind: int, exported_name: bytes
) -> memoryview:
    """Add one with no hint to a buffer, and return its bytes."""
    start = out.size
    views = memoryview(symbol), memoryview(dll), memoryview(exported_name)
    append_short_import(out, machine, borrow(views[0]), borrow(views[1]), kind, borrow(views[2]), 0)
    return out.view()[start:]
