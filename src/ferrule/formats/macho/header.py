"""What a Mach-O file of any kind says about itself in its header and load commands. `object` describes the layout.

It is compiled because a link asks these questions of every object, with the GIL held.
"""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.span import Span, borrow, is_outside, part, u32
from ferrule.formats.macho.constants import CPU_SUBTYPE_MASK, LC_BUILD_VERSION, LC_LINKER_OPTION, MH_MAGIC, MH_MAGIC_64
from ferrule.formats.macho.object import (
    CMDSIZE,
    COMMAND_BODY,
    CPUSUBTYPE,
    CPUTYPE,
    FILETYPE,
    HEADER_FLAGS,
    HEADER_SIZE_32,
    HEADER_SIZE_64,
    NCMDS,
)
from ferrule.formats.macho.platforms import VERSION_MIN_COMMANDS

BITCODE_MAGIC = 0xDEC0_4342
BITCODE_WRAPPER_MAGIC = 0x0B17_C0DE
FIELD_SIZE = 4
PLATFORMS_BY_COMMAND = {command: platform for platform, command in VERSION_MIN_COMMANDS.items()}


@cython.cfunc
def magic_of(data: memoryview) -> int64_t:
    return u32(borrow(data), 0) if len(data) >= FIELD_SIZE else 0


def is_macho(data: memoryview) -> bool:
    magic = magic_of(data)
    return magic in (MH_MAGIC, MH_MAGIC_64)


def is_bitcode(data: memoryview) -> bool:
    magic = magic_of(data)
    return magic in (BITCODE_MAGIC, BITCODE_WRAPPER_MAGIC)


@cython.cfunc
def field_at(data: Span, at: int64_t) -> int64_t:
    if is_outside(at, FIELD_SIZE, data.size):
        raise FormatError("a header or load command is cut short")
    return u32(data, at)


def fields(data: memoryview, at: int64_t, count: int64_t) -> list[int]:
    """Read 32-bit fields."""
    return [field_at(borrow(data), at + FIELD_SIZE * number) for number in range(count)]


@cython.final
@cython.cclass
class Header:
    data: memoryview
    size: int64_t
    cpu: int64_t
    subtype: int64_t
    file_type: int64_t
    command_count: int64_t
    flags: int64_t

    def __init__(self, data: memoryview) -> None:
        span = borrow(data)
        self.data = data
        self.size = HEADER_SIZE_64 if field_at(span, 0) == MH_MAGIC_64 else HEADER_SIZE_32
        self.cpu, self.subtype = field_at(span, CPUTYPE), field_at(span, CPUSUBTYPE) & ~CPU_SUBTYPE_MASK
        self.file_type, self.command_count = field_at(span, FILETYPE), field_at(span, NCMDS)
        self.flags = field_at(span, HEADER_FLAGS)

    @cython.cfunc
    def end_of_command(self, span: Span, at: int64_t) -> int64_t:
        size = field_at(span, at + CMDSIZE)
        if size < COMMAND_BODY or is_outside(at, size, span.size):
            raise FormatError("a load command has an impossible size", offset=at)
        return at + size

    def commands(self) -> list[tuple[int, memoryview]]:
        """Return the kind and the bytes of each."""
        span, at = borrow(self.data), self.size
        found = []
        for _ in range(self.command_count):
            end = self.end_of_command(span, at)
            found.append((u32(span, at), self.data[at:end]))
            at = end
        return found

    def runs_on(self, platform: int64_t, version: int64_t) -> bool:
        """A quick answer for most files. For the others, see `platforms`."""
        span, at = borrow(self.data), self.size
        for _ in range(self.command_count):
            end = self.end_of_command(span, at)
            if u32(span, at) == LC_BUILD_VERSION:
                body = part(span, at + COMMAND_BODY, end - at - COMMAND_BODY)
                return field_at(body, 0) == platform and field_at(body, FIELD_SIZE) <= version
            at = end
        return False

    def platforms(self) -> dict[int, int]:
        """Return the oldest version of each platform that the file was built for."""
        found = {}
        for kind, command in self.commands():
            if kind == LC_BUILD_VERSION:
                platform, oldest = fields(command, COMMAND_BODY, 2)
                found[platform] = oldest
            elif kind in PLATFORMS_BY_COMMAND:
                found[PLATFORMS_BY_COMMAND[kind]] = field_at(borrow(command), COMMAND_BODY)
        return found

    def linker_options(self) -> list[list[str]]:
        options = []
        for kind, command in self.commands():
            if kind == LC_LINKER_OPTION:
                words = bytes(command[COMMAND_BODY + FIELD_SIZE :]).split(b"\0")
                options.append([os.fsdecode(text) for text in words[: field_at(borrow(command), COMMAND_BODY)]])
        return options


def command_text(command: memoryview) -> str:
    """Return the path or name that a command's first field points to."""
    return os.fsdecode(bytes(command[field_at(borrow(command), COMMAND_BODY) :]).partition(b"\0")[0])
