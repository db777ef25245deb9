"""Splitting text into command-line arguments, and expanding the response files that hold such text."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import read_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

MAX_NESTING = 32
MAX_RESPONSE_FILES = 10_000  # files that each name the next twice would otherwise take for ever
BLANKS = " \t\r\n\0"


def split_on_blanks(text: str) -> list[str]:
    """Unlike str.split(), this leaves a no-break space in a file name alone."""
    for blank in BLANKS[1:]:
        text = text.replace(blank, " ")
    return [word for word in text.split(" ") if word]


def split_windows(text: str) -> list[str]:
    """Split as Microsoft's C library does: double quotes group, and a backslash is special only before one."""
    if '"' not in text:
        return split_on_blanks(text)
    words: list[str] = []
    word: str | None = None
    quoted = just_closed = False
    pieces = text.split('"')
    for number, piece in enumerate(pieces, 1):
        before_quote = number < len(pieces)
        backslashes = len(piece) - len(piece.rstrip("\\")) if before_quote else 0
        is_doubled_quote = just_closed and not piece
        piece = piece[: len(piece) - (backslashes + 1) // 2]
        word = (word or "") + piece if quoted else add_unquoted(words, word, piece)
        just_closed = False
        if before_quote:
            word = (word or "") + ('"' if backslashes % 2 or is_doubled_quote else "")
            if backslashes % 2 == 0:
                just_closed, quoted = quoted, not quoted
    return words if word is None else [*words, word]


def add_unquoted(words: list[str], word: str | None, text: str) -> str | None:
    """Continue a word with text in which blanks separate. Return the word that is still open at its end."""
    if not text:
        return word
    parts = split_on_blanks(text)
    if word is not None:
        parts = [word, *parts] if text[0] in BLANKS else [word + parts[0], *parts[1:]]
    still_open = None if text[-1] in BLANKS else parts.pop()
    words += parts
    return still_open


def quote_windows(argument: str) -> str:
    """Return what `split_windows` reads as this one argument."""
    if argument and not any(special in argument for special in BLANKS + '"'):
        return argument
    pieces = (piece + "\\" * (len(piece) - len(piece.rstrip("\\"))) for piece in argument.split('"'))
    return '"' + '\\"'.join(pieces) + '"'


def split_gnu(text: str) -> list[str]:
    """Split as GCC does: either kind of quote groups, and a backslash always escapes the next character."""
    if not any(special in text for special in "\"'\\"):
        return split_on_blanks(text)
    import re

    def unquote(piece: re.Match[str]) -> str:
        return piece[1] or re.sub(r"\\(.)", r"\1", piece[2] or piece[3] or "", flags=re.DOTALL)

    special = r"""\\(.)|"((?:[^"\\]|\\.)*)"?|'((?:[^'\\]|\\.)*)'?"""
    words = re.finditer(rf"""(?:[^{BLANKS}"'\\]+|{special})+""", text, re.DOTALL)
    return [re.sub(special, unquote, word[0], flags=re.DOTALL) for word in words]


def expand_response_files(arguments: list[str], split: Callable[[str], list[str]]) -> list[str]:
    """Replace each `@FILE` with the arguments in that file."""
    expanded: list[str] = []
    files_read = 0

    def expand(words: list[str], within: tuple[str, ...]) -> None:
        nonlocal files_read
        for word in words:
            if not word.startswith("@"):
                expanded.append(word)
                continue
            path = word[1:]
            if os.path.abspath(path) in within:
                raise FerruleError(f"{path}: the response file includes itself")
            if len(within) == MAX_NESTING:
                raise FerruleError(f"{path}: response files are nested more than {MAX_NESTING} deep")
            if (files_read := files_read + 1) > MAX_RESPONSE_FILES:
                raise FerruleError(f"{path}: more than {MAX_RESPONSE_FILES} response files are included")
            expand(split(read_text(path)), (*within, os.path.abspath(path)))

    expand(arguments, ())
    return expanded


def wants_relinking(flag: bool | None, environment: Mapping[str, str]) -> bool:
    """A no from either wins, so that a user can turn off what a build tool passes by itself."""
    setting = environment.get("FERRULE_INCREMENTAL", "")
    if setting not in ("", "0", "1"):
        raise FerruleError(f"FERRULE_INCREMENTAL: expected 0 or 1, but got '{setting}'")
    return setting != "0" and (setting == "1" if flag is None else flag)
