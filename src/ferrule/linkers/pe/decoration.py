"""Decorated names.

People write a function's plain name in /ENTRY, /EXPORT and .def files. In an object it may be a C++ name and, on x86,
it also shows its calling convention:

    _f  cdecl        _f@8  stdcall        @f@8  fastcall        f@@8  vectorcall        ?f@@Y...  C++
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.span import NOT_FOUND, Span, before, borrow, equal, find, part, rest, starts_with
from ferrule.formats.coff.export_list import IS_DECORATED, IS_FORWARDER, ExportList
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import NO_SYMBOL, UNDEFINED, Symbols


def find_function(link: Link, name: bytes) -> int:
    """Find a function that is defined or could be, given its name as a cdecl C function."""
    symbol = link.symbols.find(name)
    if symbol and link.symbols.kind[symbol] != UNDEFINED:
        return symbol
    prefix = link.architecture.symbol_prefix
    if not name.startswith(prefix):
        return NO_SYMBOL
    plain = name.removeprefix(prefix)
    starts = [name + b"@", b"@" + plain + b"@", plain + b"@@"] if prefix else []
    functions = link.decorated_functions = link.decorated_functions or DecoratedFunctions(link.symbols)
    return next(filter(None, map(functions.starting, [*starts, b"?" + plain + b"@@Y"])), NO_SYMBOL)


@cython.final
@cython.cclass
class DecoratedFunctions:
    """The symbols whose names are decorated, by the part before their parameters."""

    symbols: Symbols
    starts: DigestTable
    last: Column32  # by start
    previous: Column32  # by symbol: another with the same start

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.starts = DigestTable(symbols.kind.arena)
        self.last = Column32(symbols.kind.arena)
        self.previous = Column32(symbols.kind.arena)

    def starting(self, start: bytes) -> int:
        """Return the first that is not undefined."""
        for new in range(self.previous.size, self.symbols.kind.size):
            self.add(new, decorated_start(self.symbols.name.get(new)))
        view = memoryview(start)
        symbol = self.last.peek(self.starts.find(digest_of(borrow(view))))
        found: int64_t = NO_SYMBOL
        while symbol:
            found = found if self.symbols.kind.get(symbol) == UNDEFINED else symbol
            symbol = self.previous.get(symbol)
        return found

    @cython.cfunc
    @cython.nogil
    def add(self, symbol: int64_t, start: Span) -> None:
        self.previous.append(NO_SYMBOL)
        if start.size:
            number = self.starts.add(digest_of(start))
            if number == self.last.size:
                self.last.append(NO_SYMBOL)
            self.previous.set(symbol, self.last.get(number))
            self.last.set(number, symbol)


@cython.cfunc
@cython.nogil
def decorated_start(name: Span) -> Span:
    """Return `_f@`, `@f@`, `f@@` or `?f@@Y`, or nothing for any other kind of name."""
    at = 1 + before(rest(name, 1), ord("@")).size
    if starts_with(name, b"?"):
        return part(name, 0, at + 3 if starts_with(rest(name, at), b"@@Y") else 0)
    return part(name, 0, 0 if at >= name.size else at + 2 if starts_with(rest(name, at), b"@@") else at + 1)


def decorated(link: Link, name: bytes) -> bytes:
    view = memoryview(name)
    return link.c_name(name) if lacks_prefix(borrow(view), link.options.mingw) else name


@cython.cfunc
@cython.nogil
def lacks_prefix(name: Span, mingw: cython.bint) -> cython.bint:
    """MinGW's .def files write a stdcall function as `f@8`, and Microsoft's as `_f@8`."""
    at = find(name, ord("@"))
    if name.size == 0 or at == 0 or starts_with(name, b"?"):
        return False
    return at == NOT_FOUND or (mingw and not starts_with(rest(name, at), b"@@"))


@cython.cfunc
def with_prefix(name: Span, mingw: cython.bint, text: Buffer) -> Span:
    if not lacks_prefix(name, mingw):
        return name
    text.append8(ord("_"))
    return text.part(text.append(name) - 1, name.size + 1)


@cython.cfunc
@cython.nogil
def undecorated(name: Span, mingw: cython.bint, kill_at: cython.bint) -> Span:
    """Return the name under which a symbol is exported."""
    plain = rest(name, 1) if starts_with(name, b"_") else name
    if find(name, ord("@")) == NOT_FOUND or starts_with(name, b"?"):
        return plain
    if kill_at:
        return before(rest(name, 1) if starts_with(name, b"@") else plain, ord("@"))
    return plain if mingw else name


def decorate_exports(link: Link, first: int64_t) -> None:
    """Make the names of the exports from this one on as the processor needs them."""
    exports: ExportList = link.exports
    mingw: cython.bint = link.options.mingw
    kill_at: cython.bint = link.options.kill_at
    for row in range(first, exports.flags.size if link.architecture.symbol_prefix else 0):
        is_renamed: cython.bint = not equal(exports.exported_name.get(row), exports.name.get(row))
        if not exports.flags.get(row) & IS_DECORATED:
            exports.name.set(row, with_prefix(exports.name.get(row), mingw, exports.text))
            if not exports.flags.get(row) & IS_FORWARDER:
                exports.target.set(row, with_prefix(exports.target.get(row), mingw, exports.text))
        if not is_renamed:
            exports.exported_name.set(row, undecorated(exports.name.get(row), mingw, kill_at))


def match_stdcall_names(link: Link) -> None:
    """GNU ld lets a call to `_f@8` reach a plain `_f`, as from a .def file that left out the decoration."""
    symbols = link.symbols
    for symbol in symbols.of_kind(UNDEFINED):
        name = symbols.name[symbol]
        if b"@" in name[1:] and not name.startswith(b"?") and not symbols.alias[symbol] and not symbols.flags[symbol]:
            other = symbols.find(b"_" + name.removeprefix(b"@" if name.startswith(b"@") else b"_").partition(b"@")[0])
            if other and symbols.kind[other] != UNDEFINED:
                symbols.alias[symbol] = other
                symbols.refer_to(other)
