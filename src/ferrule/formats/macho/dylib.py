"""What a linker needs to know about a dynamic library, and reading that from a binary one."""

from __future__ import annotations

import os

from ferrule.core.arena import Arena
from ferrule.core.errors import FormatError
from ferrule.formats.macho.constants import (
    LC_DYLD_EXPORTS_TRIE,
    LC_DYLD_INFO,
    LC_DYLD_INFO_ONLY,
    LC_ID_DYLIB,
    LC_LOAD_DYLIB,
    LC_REEXPORT_DYLIB,
    LC_RPATH,
    LC_SUB_CLIENT,
    LC_SUB_FRAMEWORK,
    MH_APP_EXTENSION_SAFE,
    MH_DEAD_STRIPPABLE_DYLIB,
    MH_EXECUTE,
    MH_NO_REEXPORTED_DYLIBS,
)
from ferrule.formats.macho.header import Header, command_text, fields
from ferrule.formats.macho.object import COMMAND_BODY
from ferrule.formats.macho.trie import read_exports

DYLIB_VERSIONS = 16
DYLD_INFO_EXPORTS = 40
DIRECTIVE_PREFIX = b"$ld$"


class Interface:
    """Every field is a plain value, so that `vars` of it can be cached."""

    def __init__(self) -> None:
        self.install_name = ""
        self.current_version = 0
        self.compatibility_version = 0
        self.platforms: dict[int, int] = {}  # to the oldest version, or 0
        self.exports = b""  # an export list, as `trie` describes it
        self.reexports: list[str] = []
        self.dependencies: list[str] = []
        self.rpaths: list[str] = []
        self.clients: list[str] = []  # if there are any, only they may link it
        self.umbrella = ""
        self.is_extension_safe = True
        self.is_dead_strippable = False
        self.has_architecture = True
        self.has_subtype = True  # and not just a relative of it

    def directives(self) -> list[str]:
        """Return the exports that are instructions to the linker, less their prefix."""
        pieces = self.exports.split(b"\0" + DIRECTIVE_PREFIX)[1:]
        return [os.fsdecode(piece.partition(b"\0")[0]) for piece in pieces]


def read_dylib(arena: Arena, data: memoryview, header: Header) -> Interface:
    """This also reads the executable that a bundle is linked against."""
    dylib = Interface()
    dylib.platforms = header.platforms()
    dylib.is_extension_safe = bool(header.flags & MH_APP_EXTENSION_SAFE)
    dylib.is_dead_strippable = bool(header.flags & MH_DEAD_STRIPPABLE_DYLIB)
    trie = data[:0]
    for kind, command in header.commands():
        if kind == LC_ID_DYLIB:
            dylib.install_name = command_text(command)
            dylib.current_version, dylib.compatibility_version = fields(command, DYLIB_VERSIONS, 2)
        elif kind == LC_REEXPORT_DYLIB and not header.flags & MH_NO_REEXPORTED_DYLIBS:
            dylib.reexports.append(command_text(command))
        elif kind == LC_LOAD_DYLIB:
            dylib.dependencies.append(command_text(command))
        elif kind == LC_RPATH:
            dylib.rpaths.append(command_text(command))
        elif kind == LC_SUB_CLIENT:
            dylib.clients.append(command_text(command))
        elif kind == LC_SUB_FRAMEWORK:
            dylib.umbrella = command_text(command)
        elif kind in (LC_DYLD_INFO, LC_DYLD_INFO_ONLY, LC_DYLD_EXPORTS_TRIE):
            offset, size = fields(command, COMMAND_BODY if kind == LC_DYLD_EXPORTS_TRIE else DYLD_INFO_EXPORTS, 2)
            if size and offset + size > len(data):
                raise FormatError("the export trie extends past the end of the file")
            trie = data[offset : offset + size] or trie
    dylib.exports = read_exports(arena, trie)
    if not dylib.install_name and header.file_type != MH_EXECUTE:
        raise FormatError("the dylib has no LC_ID_DYLIB command")
    return dylib
