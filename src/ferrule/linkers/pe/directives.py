"""The flags that objects carry in their `.drectve` sections."""

from __future__ import annotations

import os

from ferrule.core.arguments import split_windows
from ferrule.core.digest import DigestTable
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.formats.coff.directives import take_exports
from ferrule.formats.coff.export_list import IS_DECORATED
from ferrule.linkers.pe.flags import FlagReader, split_flag
from ferrule.linkers.pe.state import Link

ALLOWED = """
    aligncomm alternatename defaultlib disallowlib editandcontinue entry exclude-symbols export failifmismatch guardsym
    heap include includeoptional inferasanlibs manifestdependency merge nodefaultlib release section stack subsystem
    throwingnew
""".split()


class Directives:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.seen: set[str] = set()  # most objects repeat the same few flags
        self.seen_texts: set[bytes] = set()
        self.seen_exports = DigestTable(link.arena)

    def apply(self, text: bytes, source: Source) -> list[str]:
        """Apply an object's flags to the link, and return the default libraries that they newly ask for."""
        if text in self.seen_texts:
            return []
        self.seen_texts.add(text)
        options = self.link.options
        reader = FlagReader(options, origin=str(source))
        libraries, required = len(options.default_libraries), len(options.required_symbols)
        export_flags = 0 if options.mingw else IS_DECORATED
        if b"/EXPORT:" in text or b"-export:" in text:
            self.link.exports.origins.append(str(source))
            try:
                text = take_exports(text, self.link.exports, self.seen_exports, export_flags)
            except ValueError as error:
                raise FerruleError(f"{source}: /EXPORT: {error}") from error
        for argument in split_windows(os.fsdecode(text)):
            if argument in self.seen:
                continue
            self.seen.add(argument)
            if split_flag(argument)[0] not in ALLOWED:
                raise FerruleError(f"{source}: {argument} is not allowed in an object's directives")
            try:
                reader.apply(argument)
            except FerruleError as error:
                raise FerruleError(f"{source}: {error}") from error
        if options.exports:
            self.link.exports.add_flags(options.exports, str(source), export_flags)
            options.exports = []
        for name in options.required_symbols[required:]:
            self.link.require(name, f"/INCLUDE in {source}")
        return options.default_libraries[libraries:]
