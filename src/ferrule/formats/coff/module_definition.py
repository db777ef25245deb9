"""Module-definition (.def) files.

    LIBRARY name BASE=0x10000000      or NAME, for an executable; both parts are optional
    EXPORTS
        name=internal @7 NONAME DATA PRIVATE == exported
        name=otherdll.function        a forwarder
    STACKSIZE reserve,commit          HEAPSIZE likewise
    VERSION 1.2
    SECTIONS
        .shared READ WRITE SHARED

Line ends count as blanks, a semicolon starts a comment, and double quotes make a name of anything.

Reference: https://learn.microsoft.com/cpp/build/reference/module-definition-dot-def-files
"""

from __future__ import annotations

import re

from ferrule.core.errors import FerruleError
from ferrule.formats.coff.export_request import ExportRequest, parse_number, parse_ordinal

TOKEN = re.compile(r'(;[^\r\n]*)|"([^"]*)"?|(==|[=,]|[^\s=,;]+)')
STATEMENTS = {"LIBRARY", "NAME", "EXPORTS", "STACKSIZE", "HEAPSIZE", "VERSION", "SECTIONS", "SEGMENTS", "DESCRIPTION"}
SECTION_ATTRIBUTES = {"READ": "R", "WRITE": "W", "EXECUTE": "E", "SHARED": "S"}
KEYWORDS = {*STATEMENTS, "BASE", "NONAME", "DATA", "PRIVATE", "CONSTANT", "EXPORTAS", "=", "==", ","}


class ModuleDefinition:
    def __init__(self) -> None:
        self.name = ""  # with its extension
        self.has_extension = False  # in the file
        self.image_base: int | None = None
        self.exports: list[ExportRequest] = []
        self.stack: list[int] = []  # the reserve and perhaps the commit
        self.heap: list[int] = []
        self.version: tuple[int, int] | None = None
        self.sections: dict[str, str] = {}  # attributes, in the letters of /SECTION


class Parser:
    def __init__(self, text: str, path: str) -> None:
        self.text = text
        self.path = path
        self.tokens = [token for token in TOKEN.finditer(text) if not token[1]]
        self.position = 0
        self.module = ModuleDefinition()

    def parse(self) -> ModuleDefinition:
        try:
            while self.position < len(self.tokens):
                self.statement()
        except ValueError as error:
            offset = self.tokens[min(max(self.position - 1, 0), len(self.tokens) - 1)].start()
            line = len(self.text[: offset + 1].splitlines())
            raise FerruleError(f"{self.path}:{line}: {error}") from error
        return self.module

    def peek(self) -> str:
        """Return the next token as it is written, so that a quoted one never looks like a keyword."""
        return self.tokens[self.position][0] if self.position < len(self.tokens) else ""

    def accept(self, keyword: str) -> bool:
        found = self.peek() == keyword
        self.position += found
        return found

    def at_word(self) -> bool:
        return bool(self.peek()) and self.peek() not in KEYWORDS

    def word(self, meaning: str) -> str:
        found, token = self.at_word(), self.peek()
        self.position += 1
        if not found:
            raise ValueError(f"expected {meaning}, but found {token or 'the end of the file'}")
        return token.strip('"') if token.startswith('"') else token

    def statement(self) -> None:
        keyword = self.peek()
        self.position += 1
        match keyword:
            case "LIBRARY" | "NAME":
                self.name_and_base(".dll" if keyword == "LIBRARY" else ".exe")
            case "EXPORTS":
                while self.at_word():
                    self.module.exports.append(self.export())
            case "STACKSIZE":
                self.module.stack = self.sizes()
            case "HEAPSIZE":
                self.module.heap = self.sizes()
            case "VERSION":
                major, _, minor = self.word("a version").partition(".")
                self.module.version = parse_number(major, 16, base=10), parse_number(minor or "0", 16, base=10)
            case "SECTIONS" | "SEGMENTS":
                while self.at_word():
                    self.section()
            case "DESCRIPTION":  # only ever used by 16-bit drivers
                self.word("a description")
            case _:
                raise ValueError(f"unknown statement {keyword}")

    def name_and_base(self, extension: str) -> None:
        if self.at_word():
            name = self.word("a name")
            self.module.has_extension = "." in name
            self.module.name = name if "." in name or not name else name + extension
        if self.accept("BASE"):
            self.accept("=")
            self.module.image_base = parse_number(self.word("an address"), 64)

    def sizes(self) -> list[int]:
        reserve = parse_number(self.word("a size"), 64)
        return [reserve, parse_number(self.word("a size"), 64)] if self.accept(",") else [reserve]

    def section(self) -> None:
        name, letters = self.word("a section's name"), ""
        while self.peek() in SECTION_ATTRIBUTES:
            letters += SECTION_ATTRIBUTES[self.word("an attribute")]
        self.module.sections[name] = letters

    def export(self) -> ExportRequest:
        name = self.word("a name")
        export = ExportRequest(name, self.word("the internal name") if self.accept("=") else "", self.path)
        while True:
            if self.accept("@"):
                export.ordinal = parse_ordinal(self.word("an ordinal"))
            elif self.peek().startswith("@") and self.peek()[1:].isdigit():  # otherwise it is a fastcall name
                export.ordinal = parse_ordinal(self.word("an ordinal")[1:])
            elif self.accept("==") or self.accept("EXPORTAS"):
                export.export_as(self.word("the exported name"))
            elif self.peek() in KEYWORDS and export.set_attribute(self.peek()):
                self.position += 1
            else:
                return export


def parse_module_definition(text: str, path: str) -> ModuleDefinition:
    return Parser(text, path).parse()


def write_module_definition(exports: list[ExportRequest]) -> bytes:
    def quoted(name: bytes) -> bytes:
        text = name.decode("latin-1")
        return b'"%s"' % name if text in KEYWORDS or re.search(r"[\s=,;]", text, re.ASCII) else name

    lines = [
        b"    %s @%d%s%s\n"
        % (quoted(export.name), export.ordinal, b" NONAME" * export.no_name, b" DATA" * export.is_data)
        for export in exports
    ]
    return b"".join([b"EXPORTS\n", *lines])
