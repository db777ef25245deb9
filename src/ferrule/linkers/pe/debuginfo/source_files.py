"""The paths of source files. A PDB holds each twice: in its string table, and in the DBI stream's list of files."""

from __future__ import annotations

import os

from ferrule.formats.pdb.string_table import StringTable


class FullPaths:
    """A PDB's paths are absolute, since a debugger does not know where the compiler ran."""

    def __init__(self, base: str | None) -> None:
        """`base` stands in for the current folder."""
        self.base = base
        self.folder = os.fsencode(base or os.getcwd())

    def of(self, path: bytes) -> bytes:
        """A path that is absolute on either kind of host stays as it is, since the objects may come from the other."""
        if path.startswith((b"/", b"\\\\")) or path[1:3] in (b":\\", b":/"):
            return path
        if self.base is None:
            return os.path.normpath(os.path.join(self.folder, path.replace(b"\\", b"/")))
        import ntpath
        import posixpath

        style = posixpath if self.base.startswith("/") else ntpath
        return bytes(style.normpath(style.join(self.folder, path)))


class SourceFiles:
    def __init__(self, paths: FullPaths) -> None:
        self.paths = paths
        self.strings = StringTable(with_empty=True)
        self.list_offsets: dict[bytes, int] = {}
        self.list_names = bytearray()

    def add(self, name: bytes) -> tuple[int, int]:
        """Return a file's offsets in the string table and in the list."""
        path = self.paths.of(name)
        if path not in self.list_offsets:
            self.list_offsets[path] = len(self.list_names)
            self.list_names += path + b"\0"
        return self.strings.add(path), self.list_offsets[path]
