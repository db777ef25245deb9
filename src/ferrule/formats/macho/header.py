"""What a Mach-O file of any kind says about itself in its header and load commands."""

from __future__ import annotations

import os
import struct

from ferrule.core.errors import FormatError
from ferrule.formats.macho.constants import CPU_SUBTYPE_MASK, LC_BUILD_VERSION, LC_LINKER_OPTION, MH_MAGIC, MH_MAGIC_64
from ferrule.formats.macho.object import COMMAND_BODY, CPUTYPE, HEADER_SIZE_32, HEADER_SIZE_64
from ferrule.formats.macho.platforms import VERSION_MIN_COMMANDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MAGICS = {MH_MAGIC.to_bytes(4, "little"): HEADER_SIZE_32, MH_MAGIC_64.to_bytes(4, "little"): HEADER_SIZE_64}
BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
FIELDS = [struct.Struct(f"<{count}I").unpack_from for count in range(7)]
PLATFORMS_BY_COMMAND = {command: platform for platform, command in VERSION_MIN_COMMANDS.items()}


def is_macho(data: memoryview) -> bool:
    return bytes(data[:4]) in MAGICS


def is_bitcode(data: memoryview) -> bool:
    return bytes(data[:4]) in BITCODE_MAGICS


def fields(data: memoryview, at: int, count: int) -> tuple[int, ...]:
    """Read 32-bit fields."""
    try:
        return FIELDS[count](data, at)
    except struct.error:
        raise FormatError("a header or load command is cut short") from None


class Header:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.cpu, subtype, self.file_type, self.command_count, _, self.flags = fields(data, CPUTYPE, 6)
        self.subtype = subtype & ~CPU_SUBTYPE_MASK

    @property
    def commands(self) -> Iterator[tuple[int, memoryview]]:
        data = self.data
        at = MAGICS[bytes(data[:4])]
        for _ in range(self.command_count):
            kind, size = fields(data, at, 2)
            if size < COMMAND_BODY or at + size > len(data):
                raise FormatError("a load command has an impossible size", offset=at)
            yield kind, data[at : at + size]
            at += size

    def runs_on(self, platform: int, version: int) -> bool:
        """A quick answer for most files. For the others, see `platforms`."""
        for kind, command in self.commands:
            if kind == LC_BUILD_VERSION:
                own, oldest = fields(command, COMMAND_BODY, 2)
                return own == platform and oldest <= version
        return False

    def platforms(self) -> dict[int, int]:
        """Return the oldest version of each platform that the file was built for."""
        found = {}
        for kind, command in self.commands:
            if kind == LC_BUILD_VERSION:
                platform, found[platform] = fields(command, COMMAND_BODY, 2)
            elif kind in PLATFORMS_BY_COMMAND:
                (found[PLATFORMS_BY_COMMAND[kind]],) = fields(command, COMMAND_BODY, 1)
        return found

    def linker_options(self) -> list[list[str]]:
        options = []
        for kind, command in self.commands:
            if kind == LC_LINKER_OPTION:
                (count,) = fields(command, COMMAND_BODY, 1)
                options.append([os.fsdecode(text) for text in bytes(command[COMMAND_BODY + 4 :]).split(b"\0")[:count]])
        return options


def command_text(command: memoryview) -> str:
    """Return the path or name that a command's first field points to."""
    (offset,) = fields(command, COMMAND_BODY, 1)
    return os.fsdecode(bytes(command[offset:]).partition(b"\0")[0])
