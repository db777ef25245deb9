"""Writing a Mach-O header and its load commands. `object` describes the layout."""

from __future__ import annotations

import os
import struct

from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.core.numbers import MAX_U32, aligned
from ferrule.formats.macho.constants import (
    LC_BUILD_VERSION,
    LC_DYSYMTAB,
    LC_LINKER_OPTION,
    LC_MAIN,
    LC_SEGMENT,
    LC_SEGMENT_64,
    MH_MAGIC,
    MH_MAGIC_64,
)
from ferrule.formats.macho.object import COMMAND_BODY

TOOL_LLD = 4
LLD_VERSION = 22 << 16 | 1 << 8 | 8  # the linker whose layout this follows


class SectionHeader:
    def __init__(self, segment: bytes, name: bytes, flags: int = 0, align: int = 0) -> None:
        self.segment = segment
        self.name = name
        self.flags = flags
        self.align = align  # log2
        self.address = 0
        self.size = 0
        self.offset = 0
        self.relocations_offset = 0
        self.relocation_count = 0
        self.reserved1 = 0
        self.reserved2 = 0


class SegmentHeader:
    def __init__(self, name: bytes, max_protection: int, protection: int, flags: int = 0) -> None:
        self.name = name
        self.max_protection = max_protection
        self.protection = protection
        self.flags = flags
        self.address = 0
        self.size = 0
        self.offset = 0
        self.file_size = 0


class LoadCommands:
    def __init__(self, word_size: int) -> None:
        self.word_size = word_size
        self.commands: list[bytes] = []

    def add(self, kind: int, *numbers: int, tail: bytes = b"") -> None:
        """The numbers are 32-bit fields."""
        size = aligned(COMMAND_BODY + 4 * len(numbers) + len(tail), self.word_size)
        self.commands.append((struct.pack(f"<{2 + len(numbers)}I", kind, size, *numbers) + tail).ljust(size, b"\0"))

    def add_text(self, kind: int, text: str, *numbers: int) -> None:
        """Add a command whose first field is the offset of a string, which follows the other fields."""
        self.add(kind, COMMAND_BODY + 4 + 4 * len(numbers), *numbers, tail=os.fsencode(text) + b"\0")

    def add_dylib(self, kind: int, path: str, current_version: int = 0, compatibility_version: int = 0) -> None:
        self.add_text(kind, path, 0, current_version, compatibility_version)

    def add_linker_option(self, words: list[str]) -> None:
        self.add(LC_LINKER_OPTION, len(words), tail=b"".join(os.fsencode(text) + b"\0" for text in words))

    def add_build_version(self, platform: int, oldest: int, sdk: int) -> None:
        self.add(LC_BUILD_VERSION, platform, oldest, sdk, 1, TOOL_LLD, LLD_VERSION)

    def add_main(self, entry_offset: int, stack_size: int) -> None:
        self.add(LC_MAIN, tail=struct.pack("<QQ", entry_offset, stack_size))

    def add_symbol_ranges(self, counts: tuple[int, int, int], indirect_offset: int, indirect_count: int) -> None:
        local, defined, undefined = counts
        ranges = (0, local, local, defined, local + defined, undefined)
        self.add(LC_DYSYMTAB, *ranges, *[0] * 6, indirect_offset, indirect_count, *[0] * 4)

    def add_segment(self, segment: SegmentHeader, sections: list[SectionHeader]) -> None:
        is_wide = self.word_size == 8
        extent = (segment.address, segment.size, segment.offset, segment.file_size)
        if not is_wide and segment.address + segment.size > MAX_U32:
            raise FerruleError(f"segment {printable(segment.name)} does not fit in a 32-bit address space")
        details = (segment.max_protection, segment.protection, len(sections), segment.flags)
        parts = [struct.pack("<16s4Q4I" if is_wide else "<16s8I", segment.name, *extent, *details)]
        for each in sections:
            if each.offset > MAX_U32:
                raise FerruleError(f"section {printable(each.name)} starts past 4 GiB, which Mach-O cannot express")
            place = (each.address, each.size, each.offset, each.align, each.relocations_offset, each.relocation_count)
            details_of_section = (each.flags, each.reserved1, each.reserved2)
            layout = "<16s16s2Q7I4x" if is_wide else "<16s16s9I"
            parts.append(struct.pack(layout, each.name, each.segment, *place, *details_of_section))
        self.add(LC_SEGMENT_64 if is_wide else LC_SEGMENT, tail=b"".join(parts))

    def with_header(self, cpu: int, subtype: int, file_type: int, flags: int) -> bytes:
        body = b"".join(self.commands)
        magic, layout = (MH_MAGIC_64, "<7I4x") if self.word_size == 8 else (MH_MAGIC, "<7I")
        return struct.pack(layout, magic, cpu, subtype, file_type, len(self.commands), len(body), flags) + body
