"""Files that are stored inside a PDB, such as the debugger's natvis descriptions.

Each is a named stream, `/src/files/` and then its path in lower case. The stream `/src/headerblock` lists them, in a
hash table whose keys are the offsets of those paths in the string table.
"""

from __future__ import annotations

import struct
import zlib

from ferrule.formats.pdb.info import hash_table
from ferrule.formats.pdb.string_table import StringTable

HEADER = struct.Struct("<II56x")  # version, size of the stream
ENTRY = struct.Struct("<7I12x")  # its size, version, checksum, the file's size, its name, an object's name, its key
VERSION = 19980827
LIST_STREAM = b"/src/headerblock"
KEY_MASK = 0xFFFF


def injected_streams(files: dict[bytes, bytes], strings: StringTable) -> dict[bytes, bytes]:
    """Given each file's path and contents, return each new stream's name and contents."""
    streams, entries = {}, {}
    for path, data in files.items():
        virtual_path = path.lower().replace(b"/", b"\\")
        name, key = strings.add(path), strings.add(virtual_path)
        checksum = zlib.crc32(data, 0xFFFF_FFFF) ^ 0xFFFF_FFFF  # without zlib's inversions
        entries[key] = key & KEY_MASK, ENTRY.pack(ENTRY.size, VERSION, checksum, len(data), name, 1, key)
        streams[b"/src/files/" + virtual_path] = data
    table = hash_table(entries)
    return {LIST_STREAM: HEADER.pack(VERSION, HEADER.size + len(table)) + table, **streams}
