"""Decorated names.

People write a function's plain name in /ENTRY, /EXPORT and .def files. In an object it may be a C++ name and, on x86,
it also shows its calling convention:

    _f  cdecl        _f@8  stdcall        @f@8  fastcall        f@@8  vectorcall        ?f@@Y...  C++
"""

from __future__ import annotations

from ferrule.formats.coff.export_request import ExportRequest
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import NO_SYMBOL, UNDEFINED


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
    return next(filter(None, map(link.symbols.find_by_prefix, [*starts, b"?" + plain + b"@@Y"])), NO_SYMBOL)


def decorated(link: Link, name: bytes) -> bytes:
    """MinGW's .def files write a stdcall function as `f@8`, and Microsoft's as `_f@8`."""
    is_decorated = name.startswith((b"@", b"?")) or b"@@" in name or (b"@" in name and not link.options.mingw)
    return name if is_decorated or not name else link.c_name(name)


def undecorated(link: Link, name: bytes) -> bytes:
    """Return the name under which a symbol is exported."""
    if b"@" in name and not name.startswith(b"?"):
        if link.options.kill_at:
            return name.removeprefix(b"@" if name.startswith(b"@") else b"_").partition(b"@")[0]
        if not link.options.mingw:
            return name
    return name.removeprefix(b"_")


def decorate_export(link: Link, request: ExportRequest) -> ExportRequest:
    """Return a copy whose names are as the processor needs them."""
    export = request.copy()
    if link.architecture.symbol_prefix:
        if not export.is_decorated:
            export.name, export.symbol = decorated(link, export.name), decorated(link, export.symbol)
        if request.exported_name == request.name:
            export.exported_name = undecorated(link, export.name)
    return export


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
