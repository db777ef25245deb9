"""The `.drectve` section: linker flags that the compiler left in an object, separated by spaces.

For MinGW, clang writes an `-exclude-symbols:` flag for every hidden symbol. These can be a twentieth of a
program's objects, and matter only to a link that exports everything, so they are dropped before Python sees them.
Nor does it see the usual exports, of which a DLL can have tens of thousands.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.span import NOT_FOUND, Span, before, borrow, find, literal, part, rest, starts_with, u8
from ferrule.formats.coff.export_list import ExportList


@cython.cfunc
@cython.nogil
def append_directives(out: Buffer, text: Span) -> None:
    if starts_with(text, b"\xef\xbb\xbf"):
        text = rest(text, 3)
    has_quotes: cython.bint = find(text, ord('"')) != NOT_FOUND
    while text.size:
        flag = part(text, 0, quoted_flag_size(text)) if has_quotes else before(text, ord(" "))
        if flag.size and not starts_with(flag, b"-exclude-symbols:"):
            out.append(flag)
            out.append8(ord(" "))
        text = rest(text, flag.size + 1)


@cython.cfunc
@cython.nogil
def quoted_flag_size(text: Span) -> int64_t:
    quoted: cython.bint = False
    for at in range(text.size):
        if u8(text, at) == ord('"'):
            quoted = not quoted
        elif u8(text, at) == ord(" ") and not quoted:
            return at
    return text.size


def take_exports(directives: bytes, exports: ExportList, seen: DigestTable, flags: int64_t) -> bytes:
    """Add the exports that have not been seen before to a list, and return the other flags. Raises ValueError."""
    view, others = memoryview(directives), []
    text = borrow(view)
    at: int64_t = 0
    while at < text.size:
        flag = part(text, at, quoted_flag_size(rest(text, at)))
        known = seen.digests.size
        if not is_usual_export(flag):
            others.append(directives[at : at + flag.size])
        elif seen.add(digest_of(flag)) == known:
            exports.add_flag(without_quotes(rest(flag, literal(b"/export:").size), exports.text), flags)
        at += flag.size + 1
    return b" ".join(others)


@cython.cfunc
@cython.nogil
def is_usual_export(flag: Span) -> cython.bint:
    """One with escapes or unusual blanks needs all the rules of a command line."""
    if not starts_with(flag, b"/EXPORT:") and not starts_with(flag, b"-export:"):
        return False
    is_unusual: cython.bint = False
    for at in range(flag.size):
        is_unusual |= u8(flag, at) < ord(" ")
    return not is_unusual and find(flag, ord("\\")) == NOT_FOUND


@cython.cfunc
def without_quotes(text: Span, out: Buffer) -> Span:
    start = out.size
    while text.size:
        piece = before(text, ord('"'))
        out.append(piece)
        text = rest(text, piece.size + 1)
    return out.part(start, out.size - start)
