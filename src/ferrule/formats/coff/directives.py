"""The `.drectve` section: linker flags that the compiler left in an object, separated by spaces.

For MinGW, clang writes an `-exclude-symbols:` flag for every hidden symbol. These can be a twentieth of a
program's objects, and matter only to a link that exports everything, so they are dropped before Python sees them.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.span import NOT_FOUND, Span, before, find, part, rest, starts_with, u8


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
