"""The export table of an image.

directory      the DLL's name, the lowest ordinal, and where the three tables are
address table  an address for each ordinal; one that points into the export table is a forwarder's text
name table     the addresses of the names, sorted by name for the loader's binary search
ordinal table  for each name, its 16-bit index into the address table
"""

from __future__ import annotations

import struct

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.formats.coff.export_list import IS_FORWARDER, NO_NAME, ExportList

# flags, time stamp, major and minor version, name, ordinal base, address count, name count, the three tables
DIRECTORY = struct.Struct("<IIHHIIIIIII")
DIRECTORY_ADDRESS_FIELDS = (12, 28, 32, 36)
ADDRESS_SIZE = 4
ORDINAL_SIZE = 2
MAX_ORDINAL = 0xFFFF


@cython.final
@cython.cclass
class ExportTable:
    """The table as if it lay at address 0, and the fields that need an address added."""

    data: Buffer
    own_fields: Column32  # these need the table's own
    address_fields: Column32  # by export

    def __init__(self, dll: bytes, exports: ExportList) -> None:
        """The exports have their ordinals, and are sorted by exported name."""
        arena, ordinals = exports.text.arena, exports.ordinal.to_list()
        named = Column32(arena)
        for row in range(exports.flags.size):
            if not exports.flags.get(row) & NO_NAME:
                named.append(row)
        base, count = min(ordinals), max(ordinals) + 1 - min(ordinals)
        address_table = DIRECTORY.size + len(dll) + 1
        name_table = address_table + ADDRESS_SIZE * count
        ordinal_table = name_table + ADDRESS_SIZE * len(named)
        self.data, self.own_fields, self.address_fields = Buffer(arena), Column32(arena), Column32(arena)
        tables = address_table, name_table, ordinal_table
        self.data.extend(DIRECTORY.pack(0, 0, 0, 0, DIRECTORY.size, base, count, len(named), *tables) + dll)
        self.data.resize(ordinal_table + ORDINAL_SIZE * len(named))
        self.own_fields.extend(list(DIRECTORY_ADDRESS_FIELDS))
        self.add_names(exports, named, base, name_table, ordinal_table)
        self.add_addresses(exports, base, address_table)

    @cython.cfunc
    def add_names(self, exports: ExportList, named: Column32, base: int64_t, names: int64_t, ordinals: int64_t) -> None:
        for position in range(named.size):
            row, field = named.get(position), names + ADDRESS_SIZE * position
            self.data.put32(field, self.data.append_c_string(exports.exported_name.get(row)))
            self.data.put16(ordinals + ORDINAL_SIZE * position, exports.ordinal.get(row) - base)
            self.own_fields.append(field)

    @cython.cfunc
    def add_addresses(self, exports: ExportList, base: int64_t, addresses: int64_t) -> None:
        for row in range(exports.flags.size):
            field = addresses + ADDRESS_SIZE * (exports.ordinal.get(row) - base)
            self.address_fields.append(field)
            if exports.flags.get(row) & IS_FORWARDER:
                self.data.put32(field, self.data.append_c_string(exports.target.get(row)))
                self.own_fields.append(field)
