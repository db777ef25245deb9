"""The import tables of an image.

The import directory has a descriptor for each DLL and ends with an empty one. A descriptor points to the DLL's
name and to two parallel tables of pointer-sized slots, each ended by a zero. A slot holds an ordinal, or the address
of a hint and a name. The loader reads the lookup table, and overwrites the address table with the real addresses.

By convention each part lives in a section `.idata$N`, so that sorting sections by name assembles the tables.
"""

from __future__ import annotations

import struct

DIRECTORY_SECTION = b".idata$2"
DIRECTORY_END_SECTION = b".idata$3"
LOOKUP_SECTION = b".idata$4"
ADDRESS_SECTION = b".idata$5"
HINT_NAME_SECTION = b".idata$6"
DLL_NAME_SECTION = b".idata$7"

DESCRIPTOR_LOOKUP_TABLE = 0
DESCRIPTOR_NAME = 12
DESCRIPTOR_ADDRESS_TABLE = 16
DESCRIPTOR_SIZE = 20


def hint_and_name(hint: int, name: bytes) -> bytes:
    return struct.pack("<H", hint) + name + bytes(2 - len(name) % 2)


def ordinal_slot(ordinal: int, pointer_size: int) -> bytes:
    by_ordinal = 1 << (8 * pointer_size - 1)
    return (by_ordinal | ordinal).to_bytes(pointer_size, "little")
