"""Reading a PDB's modules, contributions and symbols. dbi.py describes the layout."""

from __future__ import annotations

from typing import NamedTuple

from ferrule.core.errors import FormatError
from ferrule.core.numbers import aligned
from ferrule.formats.codeview.records import RECORD_BODY, SIGNATURE_SIZE
from ferrule.formats.pdb import dbi
from ferrule.formats.pdb.contributions import CONTRIBUTION_SIZE, VERSION_V60
from ferrule.formats.pdb.info import DBI_STREAM
from ferrule.formats.pdb.reader import PdbReader

VERSION_V2 = 0xEFFE0000 + 20140516  # each contribution also has the number of its section in its object
CONTRIBUTION_SIZES = {VERSION_V60: CONTRIBUTION_SIZE, VERSION_V2: CONTRIBUTION_SIZE + 4}
VERSION_SIZE = 4

# Where a symbol record says its symbol is: an offset, and then the 16-bit number of the image's section.
DATA_PLACE = RECORD_BODY + 4  # in S_PUB32 too
PROCEDURE_PLACE = RECORD_BODY + 28
PLACE_SECTION = 4


class ModuleEntry(NamedTuple):
    name: bytes
    object_name: bytes  # the archive, for a member of one
    stream: int
    symbols_size: int


class DbiReader:
    def __init__(self, pdb: PdbReader) -> None:
        self.pdb = pdb
        stream = pdb.stream(DBI_STREAM)
        if len(stream) < dbi.HEADER.size:
            raise FormatError("the PDB has only types, and says nothing about an image")
        *_, self.records_stream, modules_size, contributions_size = dbi.HEADER.unpack_from(stream)[:9]
        end = dbi.HEADER.size + modules_size
        self.modules = read_modules(stream[dbi.HEADER.size : end])
        table = memoryview(stream)[end : end + contributions_size]
        version = int.from_bytes(table[:VERSION_SIZE], "little") if table else VERSION_V60
        if version not in CONTRIBUTION_SIZES:
            raise FormatError("the PDB's section contributions are of an unknown version")
        self.contributions = table[VERSION_SIZE:]
        self.contribution_size = CONTRIBUTION_SIZES[version]

    def global_symbols(self) -> memoryview:
        """Return the records of the public and the global symbols."""
        return memoryview(self.pdb.stream(self.records_stream))

    def symbols_of(self, module: ModuleEntry) -> memoryview:
        return memoryview(self.pdb.stream(module.stream))[SIGNATURE_SIZE : module.symbols_size]


def read_modules(table: bytes) -> list[ModuleEntry]:
    modules = []
    at = 0
    while at < len(table):
        name_at = at + dbi.MODULE.size
        name_end = table.find(b"\0", name_at)
        end = table.find(b"\0", name_end + 1)
        if name_end < 0 or end < 0:
            raise FormatError("the PDB's list of modules is cut short")
        _, _, stream, symbols_size, *_ = dbi.MODULE.unpack_from(table, at)
        modules.append(ModuleEntry(table[name_at:name_end], table[name_end + 1 : end], stream, symbols_size))
        at = aligned(end + 1, 4)
    return modules
