"""Finding what a person means by a name: a symbol, as the linker or as the source spells it, or an object."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from typing import get_args

from ferrule.core.arena import Arena
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.report.names import readable
from ferrule.report.scopes import PathFinder
from ferrule.report.why.program import Kind, Program, Symbol

KINDS_IN_ORDER = get_args(Kind)
# How well a name matches. A pattern or a signature that matches ranks as True.
NO_MATCH, END_OF_NAME, WHOLE_NAME, WHOLE_TEXT = 0, 2, 3, 4


class Matcher:
    def __init__(self, program: Program, wanted: str) -> None:
        self.program = program
        self.wanted = wanted
        self.finder = PathFinder(Arena())
        self.is_pattern = "*" in wanted and not re.search(r"[(<]|operator", wanted)

    def symbols(self) -> list[Symbol]:
        """Return those that match best. Only the names that hold the wanted one's last word are demangled."""
        raw = os.fsencode(self.wanted)
        spellings = {start + name for start in (b"", IMPORT_PREFIX) for name in (raw, self.program.prefix + raw)}
        exact = [each for each in self.candidates(raw) if each.name in spellings]
        if any(each.kind != "not loaded" for each in exact):
            return sorted((each for each in exact if each.kind != "not loaded"), key=self.order)
        ranked = [(self.rank(each), each) for each in self.candidates(self.last_word())]
        matches = [(rank, each) for rank, each in ranked if rank]
        matches = [(rank, each) for rank, each in matches if each.kind != "not loaded"] or matches
        best = max((rank for rank, _ in matches), default=0)
        found = [each for rank, each in matches if rank == best] or exact
        return sorted(found, key=self.order)

    def candidates(self, part: bytes) -> list[Symbol]:
        program = self.program
        found = program.symbols_with(part)
        known = {each.name for each in found}
        gone = {name: file for file, names in program.bitcode.items() for name in names - known if part in name}
        return found + [Symbol(name, "optimised away", program.files[file]) for name, file in gone.items()]

    def order(self, symbol: Symbol) -> tuple[int, bool, bytes]:
        is_stripped = bool(symbol.node) and not self.program.is_kept(symbol.node)
        return KINDS_IN_ORDER.index(symbol.kind), is_stripped, symbol.name

    def last_word(self) -> bytes:
        """Mangling abbreviates the names of operators and of some of the standard library."""
        path = self.wanted if self.is_pattern else self.qualified(self.wanted)
        words = [word for word in re.findall(r"\w+", path) if word not in ("std", "anonymous", "namespace")]
        is_abbreviated = path.startswith("std::") and re.search(r"(string|stream|allocator)\W*$", path)
        return os.fsencode(words[-1]) if words and not is_abbreviated else b""

    def qualified(self, text: str) -> str:
        return self.finder.path_of(text).replace(b"<>", b"").replace(b"\0", b"::").decode(errors="replace")

    def rank(self, symbol: Symbol) -> int:
        text, wanted = readable(symbol.name, self.program.prefix), self.wanted
        name = self.qualified(text)
        if self.is_pattern:
            return any(fnmatchcase(each, wanted) for each in (name, text, os.fsdecode(symbol.name)))
        if text == wanted:
            return WHOLE_TEXT
        if "(" in wanted or "<" in wanted or "operator" in wanted:
            is_same = name == self.qualified(wanted) or name.endswith("::" + self.qualified(wanted))
            pattern = re.escape(wanted.replace(" ", "")).replace(r"\(\)", r"\((void)?\)") + r"(?!\w)"
            return is_same and bool(re.search(pattern, text.replace(" ", "")))
        name = "" if text.startswith("pointer to ") else re.sub(r"@\d+$", "", name)  # x86's size of the arguments
        return WHOLE_NAME if name == wanted else END_OF_NAME if name.endswith("::" + wanted) else NO_MATCH

    def files(self) -> list[int]:
        """A member may be named alone, a library stands for its members, and a path may be just its end."""
        wanted = self.wanted

        def matches(file: str) -> bool:
            library, _, member = file.removesuffix(")").rpartition("(")
            return any(each == wanted or each.endswith("/" + wanted) for each in filter(None, (file, library, member)))

        found = [number for number, file in enumerate(self.program.files) if matches(file)]
        return [number for number in found if number in self.program.bitcode] or found
