"""Finding the scopes in a demangled name.

    void llvm::SmallVector<int, 4>::push_back(int const&)   has the path   llvm, SmallVector<>, push_back

The return type, the parameters and the arguments of templates are left out. What is local to a function counts as the
function. Names come from several demanglers and from PDBs, so this reads brackets and not a grammar, and gives some
path for any text.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import clear
from ferrule.core.span import (
    NOT_FOUND,
    Span,
    before,
    borrow,
    ends_with,
    find,
    literal,
    part,
    rest,
    starts_with,
    to_bytes,
    u8,
)

SEPARATOR = 0  # between the parts of a path; no name has this byte
SPACE = 0x20
AMPERSAND = 0x26
APOSTROPHE = 0x27
OPEN_ROUND = 0x28
CLOSE_ROUND = 0x29
ASTERISK = 0x2A
HYPHEN = 0x2D
LESS = 0x3C
GREATER = 0x3E
OPEN_SQUARE = 0x5B
CLOSE_SQUARE = 0x5D
BACKTICK = 0x60
OPEN_CURLY = 0x7B
CLOSE_CURLY = 0x7D
END = 1 << 40  # an offset past any name


@cython.final
@cython.cclass
class PathFinder:
    path: Buffer

    def __init__(self, arena: Arena) -> None:
        self.path = Buffer(arena)

    def path_of(self, name: str) -> bytes:
        view = memoryview(name.encode(errors="backslashreplace"))
        self.read(borrow(view))
        return to_bytes(self.path.span())

    def scope_of(self, name: str) -> tuple[bytes, bytes]:
        """Return the path without its last part; and the path up to its first template, or nothing."""
        path = self.path_of(name)
        template_at = path.find(b"<>")
        return path[: max(path.rfind(SEPARATOR), 0)], path[: template_at + 2] if template_at >= 0 else b""

    @cython.cfunc
    @cython.nogil
    def read(self, name: Span) -> None:
        clear(self.path)
        if starts_with(name, b"-[") or starts_with(name, b"+["):  # Objective-C
            self.path.append(before(before(rest(name, 2), SPACE), OPEN_ROUND))
            self.path.append8(SEPARATOR)
        elif not starts_with(name, b'"'):  # Microsoft's symbol for a string
            at: int64_t = 0
            while at < name.size:
                at += self.step(rest(name, at))
            if starts_with(name, b"vtable for ") or starts_with(name, b"typeinfo ") or starts_with(name, b"VTT for "):
                self.path.append8(SEPARATOR)  # it is part of its class

    @cython.cfunc
    @cython.nogil
    def step(self, text: Span) -> int64_t:
        """Read what the text starts with, and return how long that is."""
        byte = u8(text, 0)
        if byte == LESS:
            return self.read_angles(text)
        if byte == OPEN_ROUND:
            return self.read_parenthesis(text)
        if byte == OPEN_SQUARE:
            return bracketed_size(text) if starts_with(text, b"[abi:") or not self.path.size else END
        if byte in (BACKTICK, OPEN_CURLY):
            return self.read_quotation(text)
        if byte in (SPACE, ASTERISK, AMPERSAND):
            return self.read_break(text)
        if starts_with(text, b"::"):
            self.path.append8(SEPARATOR)
            return 2
        if starts_with(text, b"'::") or (self.is_at_new_part() and is_operator(text)):
            return END
        self.path.append8(byte)
        return 1

    @cython.cfunc
    @cython.nogil
    def is_at_new_part(self) -> cython.bint:
        return self.path.size == 0 or u8(self.path.span(), self.path.size - 1) == SEPARATOR

    @cython.cfunc
    @cython.nogil
    def read_break(self, text: Span) -> int64_t:
        """What came before was a type or a keyword, unless all that follows is a remark on it."""
        if starts_with(text, b" (.") or starts_with(text, b" `RTTI"):
            return END
        clear(self.path)
        return 1

    @cython.cfunc
    @cython.nogil
    def read_angles(self, text: Span) -> int64_t:
        size = bracketed_size(text)
        if self.path.size == 0 and starts_with(rest(text, size), b"::"):  # Rust's <Type as Trait>::function
            self.read_self_type(part(text, 1, size - 2))
        elif starts_with(text, b"<lambda") or starts_with(text, b"<unnamed"):
            self.path.append(part(text, 0, size))
        else:
            if self.path.size and self.is_at_new_part():  # Rust's function::<T>
                self.path.resize(self.path.size - 1)
            self.path.append(literal(b"<>"))
        return size

    @cython.cfunc
    @cython.nogil
    def read_self_type(self, text: Span) -> None:
        at: int64_t = 0
        while at < text.size and not starts_with(rest(text, at), b" as "):
            at += 1 if u8(text, at) == LESS and self.path.size == 0 else self.step(rest(text, at))

    @cython.cfunc
    @cython.nogil
    def read_parenthesis(self, text: Span) -> int64_t:
        if starts_with(text, b"(anonymous namespace)"):
            self.path.append(literal(b"(anonymous namespace)"))
        elif not ends_with(self.path.span(), b"decltype"):
            return END if self.path.size else 1  # the parameters; or a returned pointer to a function
        return bracketed_size(text)

    @cython.cfunc
    @cython.nogil
    def read_quotation(self, text: Span) -> int64_t:
        size = bracketed_size(text)
        if starts_with(text, b"`anonymous namespace'"):
            self.path.append(literal(b"(anonymous namespace)"))
        elif self.path.size == 0 and starts_with(rest(text, size), b"::"):  # `the function of'::a static variable
            return 1
        else:
            self.path.append(part(text, 0, size))
        return size


@cython.cfunc
@cython.nogil
def is_operator(text: Span) -> cython.bint:
    if not starts_with(text, b"operator") or text.size == literal(b"operator").size:
        return False
    following = u8(text, literal(b"operator").size)
    return find(literal(b' !"%&(*+,-/<=>[^|~'), following) != NOT_FOUND


@cython.cfunc
@cython.nogil
def bracketed_size(text: Span) -> int64_t:
    """Return how far the bracket that a text starts with reaches. Within other brackets, < and > may be operators."""
    angles: int64_t = 0
    others: int64_t = 0
    quotes: int64_t = 0
    previous: int64_t = 0
    for at in range(text.size):
        byte = u8(text, at)
        if byte in (OPEN_ROUND, OPEN_SQUARE, OPEN_CURLY):
            others += 1
        elif byte in (CLOSE_ROUND, CLOSE_SQUARE, CLOSE_CURLY):
            others -= 1
        elif byte == BACKTICK:
            quotes += 1
        elif byte == APOSTROPHE and quotes:
            quotes -= 1
        elif others == 0 and quotes == 0:
            if byte == LESS and not is_comparison(rest(text, at), previous):
                angles += 1
            elif byte == GREATER and previous != HYPHEN and not starts_with(rest(text, at), b">= "):
                angles -= 1
        if angles <= 0 and others <= 0 and quotes == 0:
            return at + 1
        previous = byte
    return text.size


@cython.cfunc
@cython.nogil
def is_comparison(text: Span, previous: int64_t) -> cython.bint:
    """A demangler puts a space after an operator, and none after the bracket that opens a template's arguments."""
    return starts_with(text, b"< ") or starts_with(text, b"<= ") or (previous == SPACE and starts_with(text, b"<< "))
