"""The debug directory: a list of typed entries, each of which may point to a record elsewhere in the image.

The CodeView record holds the GUID and age that the PDB must repeat, and the PDB's path. Without a PDB it serves as
a build id. A REPRO entry has no record: it says that the time stamps are a hash of the image.
"""

from __future__ import annotations

import struct

IMAGE_DEBUG_TYPE_CODEVIEW = 2
IMAGE_DEBUG_TYPE_REPRO = 16
IMAGE_DEBUG_TYPE_EX_DLLCHARACTERISTICS = 20
IMAGE_DLLCHARACTERISTICS_EX_CET_COMPAT = 0x1
IMAGE_DLLCHARACTERISTICS_EX_CET_COMPAT_STRICT_MODE = 0x2
IMAGE_DLLCHARACTERISTICS_EX_CET_SET_CONTEXT_IP_VALIDATION_RELAXED_MODE = 0x4
IMAGE_DLLCHARACTERISTICS_EX_CET_DYNAMIC_APIS_ALLOW_IN_PROC_ONLY = 0x8
IMAGE_DLLCHARACTERISTICS_EX_HOTPATCH_COMPATIBLE = 0x80

# time stamp, type, and the record's size, RVA and file offset
ENTRY = struct.Struct("<4xI4xIIII")
CODEVIEW_HEADER = struct.Struct("<4s16sI")
CODEVIEW_GUID = 4
GUID_SIZE = 16
AGE = 1


def codeview_record(guid: bytes, pdb_path: bytes) -> bytes:
    return CODEVIEW_HEADER.pack(b"RSDS", guid, AGE) + pdb_path + b"\0"
