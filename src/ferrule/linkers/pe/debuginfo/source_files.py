"""The paths of source files. A PDB holds each twice: in its string table, and in the DBI stream's list of files."""

from __future__ import annotations

import os

from ferrule.formats.pdb.string_table import StringTable
from ferrule.linkers.pe.debug_directory import absolute_path


class SourceFiles:
    """Paths are made absolute, since a debugger does not know where the compiler ran."""

    def __init__(self, base: str | None) -> None:
        self.base = base
        self.strings = StringTable(with_empty=True)
        self.list_offsets: dict[bytes, int] = {}
        self.list_names = bytearray()

    def add(self, name: bytes) -> tuple[int, int]:
        """Return a file's offsets in the string table and in the list."""
        path = os.fsencode(absolute_path(os.fsdecode(name), self.base))
        if path not in self.list_offsets:
            self.list_offsets[path] = len(self.list_names)
            self.list_names += path + b"\0"
        return self.strings.add(path), self.list_offsets[path]
