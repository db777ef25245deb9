"""Opening inputs and finding their modules, in current bitcode."""

from __future__ import annotations

import os
import sys

from ferrule.core.arena import Arena
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.formats.archive.reader import Archive, thin_member_path
from ferrule.formats.bitcode.container import ModulePlace, find_modules, is_bitcode
from ferrule.formats.bitcode.cursor import Cursor
from ferrule.formats.bitcode.records import Records
from ferrule.ir.errors import Reading
from ferrule.ir.options import STANDARD_STREAM, Options


class Loader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.files = InputFiles()
        arena = Arena()
        self.cursor = Cursor(arena)
        self.scratch = Records(arena)

    def open(self, path: str) -> Source:
        if path == STANDARD_STREAM:
            return Source(memoryview(sys.stdin.buffer.read()), "standard input")
        return self.files.open(path)

    def modules(self, source: Source) -> list[ModulePlace]:
        places = self.find(source) if is_bitcode(source.data) else []
        if not places or any(place.needs_upgrade() for place in places):
            from ferrule.ir.convert import to_current_bitcode

            places = self.find(to_current_bitcode(source, verify=self.options.verify))
        return places

    def find(self, source: Source) -> list[ModulePlace]:
        with Reading(source):
            return find_modules(source, self.cursor, self.scratch)

    def members(self, source: Source) -> list[ModulePlace]:
        with source:
            archive = Archive(source.data)
            members = list(archive.members())
        places = []
        for member in members:
            data = self.files.open(thin_member_path(source.path, member)).data if archive.is_thin else member.data
            content = Source(data, source.path, os.fsdecode(member.name))
            if is_bitcode(data):
                places += self.modules(content)
            elif not self.options.ignore_non_bitcode:
                raise FerruleError(f"{content}: not bitcode; --ignore-non-bitcode skips such members")
        return places
