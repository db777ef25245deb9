"""The export table of an image.

directory      the DLL's name, the lowest ordinal, and where the three tables are
address table  an address for each ordinal; one that points into the export table is a forwarder's text
name table     the addresses of the names, sorted by name for the loader's binary search
ordinal table  for each name, its 16-bit index into the address table
"""

from __future__ import annotations

import struct

from ferrule.formats.coff.export_request import ExportRequest

# flags, time stamp, major and minor version, name, ordinal base, address count, name count, the three tables
DIRECTORY = struct.Struct("<IIHHIIIIIII")
DIRECTORY_ADDRESS_FIELDS = (12, 28, 32, 36)
ADDRESS_SIZE = 4
ORDINAL_SIZE = 2
MAX_ORDINAL = 0xFFFF


class ExportTable:
    """The table as if it lay at address 0, and the fields that need an address added."""

    def __init__(self, dll: bytes, exports: list[ExportRequest]) -> None:
        """The exports have their ordinals, and are sorted by exported name."""
        named = [export for export in exports if not export.no_name]
        base = min((export.ordinal for export in exports), default=1)
        count = max((export.ordinal for export in exports), default=0) + 1 - base
        address_table = DIRECTORY.size + len(dll) + 1
        name_table = address_table + ADDRESS_SIZE * count
        ordinal_table = name_table + ADDRESS_SIZE * len(named)
        self.strings_start = ordinal_table + ORDINAL_SIZE * len(named)
        self.strings = bytearray()
        self.own_fields = [*DIRECTORY_ADDRESS_FIELDS, *range(name_table, ordinal_table, ADDRESS_SIZE)]
        self.symbol_fields: dict[int, bytes] = {}

        names = [self.add_string(export.exported_name) for export in named]
        addresses = [0] * count
        for export in exports:
            field = address_table + ADDRESS_SIZE * (export.ordinal - base)
            if export.forwarded_to:
                addresses[export.ordinal - base] = self.add_string(export.forwarded_to)
                self.own_fields.append(field)
            else:
                self.symbol_fields[field] = export.symbol
        tables = address_table, name_table, ordinal_table
        self.data = b"".join(
            [
                DIRECTORY.pack(0, 0, 0, 0, DIRECTORY.size, base, count, len(named), *tables),
                dll + b"\0",
                struct.pack(f"<{count + len(named)}I", *addresses, *names),
                struct.pack(f"<{len(named)}H", *(export.ordinal - base for export in named)),
                self.strings,
            ]
        )

    def add_string(self, text: bytes) -> int:
        offset = self.strings_start + len(self.strings)
        self.strings += text + b"\0"
        return offset
