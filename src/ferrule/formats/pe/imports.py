"""The import tables of an image.

The import directory has a descriptor for each DLL and ends with an empty one. A descriptor points to the DLL's
name and to two parallel tables of pointer-sized slots, each ended by a zero. A slot holds an ordinal, or the address
of a hint and a name. The loader reads the lookup table, and overwrites the address table with the real addresses.

By convention each part lives in a section `.idata$N`, so that sorting sections by name assembles the tables.

A delay-loaded DLL has a descriptor in a directory of its own, which the program's runtime reads instead of the loader.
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

DELAY_DIRECTORY_SECTION = b".didat$2"
DELAY_LOOKUP_SECTION = b".didat$4"
DELAY_HINT_NAME_SECTION = b".didat$6"
DELAY_DLL_NAME_SECTION = b".didat$7"
DELAY_DESCRIPTOR = struct.pack("<I28x", 1)  # its one attribute says that its fields are RVAs
DELAY_DESCRIPTOR_NAME = 4
DELAY_DESCRIPTOR_MODULE_HANDLE = 8
DELAY_DESCRIPTOR_ADDRESS_TABLE = 12
DELAY_DESCRIPTOR_NAME_TABLE = 16
DELAY_DESCRIPTOR_UNLOAD_TABLE = 24


def hint_and_name(hint: int, name: bytes) -> bytes:
    return hint.to_bytes(2, "little") + name + bytes(2 - len(name) % 2)


def ordinal_slot(ordinal: int, pointer_size: int) -> bytes:
    by_ordinal = 1 << (8 * pointer_size - 1)
    return (by_ordinal | ordinal).to_bytes(pointer_size, "little")
