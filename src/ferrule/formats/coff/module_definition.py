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

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FerruleError
from ferrule.core.span import Span, before, equal, literal, part, rest, starts_with, to_bytes, u8
from ferrule.formats.coff.export_list import ATTRIBUTES, IS_DATA, NO_NAME, ExportList
from ferrule.formats.coff.numerals import parse_number, parse_version

STATEMENTS = b"LIBRARY NAME EXPORTS STACKSIZE HEAPSIZE VERSION SECTIONS SEGMENTS DESCRIPTION".split()
SECTION_ATTRIBUTES = {b"READ": "R", b"WRITE": "W", b"EXECUTE": "E", b"SHARED": "S"}
KEYWORDS = {*STATEMENTS, *ATTRIBUTES, b"BASE", b"EXPORTAS", b"=", b"==", b","}
LONGEST_KEYWORD = 11


class ModuleDefinition:
    def __init__(self) -> None:
        self.name = ""  # with its extension
        self.has_extension = False  # in the file
        self.image_base: int | None = None
        self.stack: list[int] = []  # the reserve and perhaps the commit
        self.heap: list[int] = []
        self.version: tuple[int, int] | None = None
        self.sections: dict[str, str] = {}  # attributes, in the letters of /SECTION


@cython.final
@cython.cclass
class Tokens:
    text: Span
    current: Span  # as it is written, so that a quoted one never looks like a keyword; empty at the end
    start: int64_t
    previous_start: int64_t

    def __init__(self, text: bytes, exports: ExportList) -> None:
        self.text = exports.text.arena.hold(memoryview(text))
        self.advance()

    @cython.cfunc
    def advance(self) -> None:
        at = self.start + self.current.size
        in_comment: cython.bint = False
        while at < self.text.size:
            byte = u8(self.text, at)
            in_comment = byte == ord(";") or (in_comment and byte not in (ord("\r"), ord("\n")))
            if byte > ord(" ") and not in_comment:
                break
            at += 1
        self.previous_start, self.start = self.start if self.current.size else self.previous_start, at
        self.current = part(self.text, at, token_size(rest(self.text, at)))

    @cython.cfunc
    def accept(self, keyword: cython.p_const_char) -> cython.bint:
        found: cython.bint = equal(self.current, literal(keyword))
        if found:
            self.advance()
        return found

    @cython.cfunc
    def at_word(self) -> cython.bint:
        return self.current.size > LONGEST_KEYWORD or (self.current.size > 0 and to_bytes(self.current) not in KEYWORDS)

    @cython.cfunc
    def word(self, meaning: str) -> Span:
        found, token = self.at_word(), self.current
        self.advance()
        if not found:
            raise ValueError(f"expected {meaning}, but found {os.fsdecode(to_bytes(token)) or 'the end of the file'}")
        return before(rest(token, 1), ord('"')) if starts_with(token, b'"') else token

    def string(self, meaning: str) -> str:
        return os.fsdecode(to_bytes(self.word(meaning)))

    def line(self) -> int:
        """Return that of the last token that was taken."""
        return len(to_bytes(part(self.text, 0, self.previous_start + 1)).splitlines())


@cython.cfunc
@cython.nogil
def token_size(text: Span) -> int64_t:
    if starts_with(text, b'"'):
        return min(before(rest(text, 1), ord('"')).size + 2, text.size)
    for at in range(text.size):
        if is_separator(u8(text, at)):
            return at or (2 if starts_with(text, b"==") else 1)
    return text.size


@cython.cfunc
@cython.inline
@cython.nogil
def is_separator(byte: int64_t) -> cython.bint:
    return byte <= ord(" ") or byte in (ord("="), ord(","), ord(";"))


def parse_module_definition(text: str, path: str, exports: ExportList) -> ModuleDefinition:
    """Its exports are added to the list."""
    tokens, module = Tokens(os.fsencode(text), exports), ModuleDefinition()
    exports.origins.append(path)
    try:
        while read_statement(tokens, module, exports):
            pass
    except ValueError as error:
        raise FerruleError(f"{path}:{tokens.line()}: {error}") from error
    return module


def read_statement(tokens: Tokens, module: ModuleDefinition, exports: ExportList) -> bool:
    """Return False at the end."""
    keyword = to_bytes(tokens.current)
    tokens.advance()
    if keyword in (b"LIBRARY", b"NAME"):
        read_name_and_base(tokens, module, ".dll" if keyword == b"LIBRARY" else ".exe")
    elif keyword == b"EXPORTS":
        while tokens.at_word():
            read_export(tokens, exports)
    elif keyword == b"STACKSIZE":
        module.stack = read_sizes(tokens)
    elif keyword == b"HEAPSIZE":
        module.heap = read_sizes(tokens)
    elif keyword == b"VERSION":
        module.version = parse_version(tokens.string("a version"))
    elif keyword in (b"SECTIONS", b"SEGMENTS"):
        while tokens.at_word():
            read_section(tokens, module)
    elif keyword == b"DESCRIPTION":  # only ever used by 16-bit drivers
        tokens.word("a description")
    elif keyword:
        raise ValueError(f"unknown statement {os.fsdecode(keyword)}")
    return bool(keyword)


def read_name_and_base(tokens: Tokens, module: ModuleDefinition, extension: str) -> None:
    if tokens.at_word():
        name = tokens.string("a name")
        module.has_extension = "." in name
        module.name = name if module.has_extension or not name else name + extension
    if tokens.accept(b"BASE"):
        tokens.accept(b"=")
        module.image_base = parse_number(tokens.string("an address"), 64)


def read_sizes(tokens: Tokens) -> list[int]:
    reserve = parse_number(tokens.string("a size"), 64)
    return [reserve, parse_number(tokens.string("a size"), 64)] if tokens.accept(b",") else [reserve]


def read_section(tokens: Tokens, module: ModuleDefinition) -> None:
    name, letters = tokens.string("a section's name"), ""
    while to_bytes(tokens.current) in SECTION_ATTRIBUTES:
        letters += SECTION_ATTRIBUTES[to_bytes(tokens.word("an attribute"))]
    module.sections[name] = letters


@cython.cfunc
def read_export(tokens: Tokens, exports: ExportList) -> None:
    row = exports.add(tokens.word("a name"), 0)
    if not exports.name.get(row).size:
        raise ValueError("a name is missing")
    if tokens.accept(b"="):
        exports.set_target(row, tokens.word("the internal name"))
    while tokens.current.size <= LONGEST_KEYWORD:
        token = to_bytes(tokens.current)
        if tokens.accept(b"@"):
            exports.set_ordinal(row, tokens.word("an ordinal"))
        elif token.startswith(b"@") and token[1:].isdigit():  # otherwise it is a fastcall name
            exports.set_ordinal(row, rest(tokens.word("an ordinal"), 1))
        elif tokens.accept(b"==") or tokens.accept(b"EXPORTAS"):
            exports.exported_name.set(row, tokens.word("the exported name"))
        elif token in ATTRIBUTES:
            tokens.advance()
            exports.set_attribute(row, ATTRIBUTES[token])
        else:
            return


def write_module_definition(exports: ExportList) -> bytes:
    lines = [b"EXPORTS\n"]
    for row in range(len(exports)):
        name, flags = to_bytes(exports.name.get(row)), exports.flags.get(row)
        if name in KEYWORDS or token_size(exports.name.get(row)) < len(name):
            name = b'"' + name + b'"'
        attributes = (b" NONAME" if flags & NO_NAME else b"") + (b" DATA" if flags & IS_DATA else b"")
        lines.append(b"    %s @%d%s\n" % (name, exports.ordinal.get(row), attributes))
    return b"".join(lines)
