"""Requests to export things. /EXPORT spells one as `name[=internal][,@ordinal][,attribute]...`"""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, SpanColumn
from ferrule.core.errors import FerruleError
from ferrule.core.span import NOT_FOUND, Span, before, borrow, equal, find, rest, to_bytes
from ferrule.formats.coff.numerals import parse_ordinal

NO_NAME = 0x01
IS_DATA = 0x02
IS_CONSTANT = 0x04
IS_PRIVATE = 0x08  # left out of the import library
IS_FORWARDER = 0x10
HAS_ORDINAL = 0x20  # it was given, and not chosen by the linker
IS_DECORATED = 0x40  # its names are symbols' as they stand, with no underscore to add for x86
ATTRIBUTES = {b"NONAME": NO_NAME, b"DATA": IS_DATA, b"CONSTANT": IS_CONSTANT, b"PRIVATE": IS_PRIVATE}


@cython.final
@cython.cclass
class ExportList:
    name: SpanColumn  # what users of the DLL link against
    exported_name: SpanColumn  # what the DLL's export table says
    target: SpanColumn  # the name of its symbol or, for a forwarder, `dll.function`
    ordinal: Column32
    flags: Column8
    symbol: Column32  # for a linker to fill in
    origin: Column32
    origins: list[str]  # new rows are from the last of these
    text: Buffer  # names that lie nowhere else

    def __init__(self, arena: Arena) -> None:
        self.name, self.exported_name, self.target = SpanColumn(arena), SpanColumn(arena), SpanColumn(arena)
        self.ordinal, self.symbol, self.origin = Column32(arena), Column32(arena), Column32(arena)
        self.flags = Column8(arena)
        self.origins = []
        self.text = Buffer(arena)

    def __len__(self) -> int:
        return self.flags.size

    def origin_of(self, row: int64_t) -> str:
        return self.origins[self.origin.get(row)]

    @cython.cfunc
    def add(self, name: Span, flags: int64_t) -> int64_t:
        self.name.append(name)
        self.exported_name.append(name)
        self.target.append(name)
        self.ordinal.append(0)
        self.symbol.append(0)
        self.origin.append(len(self.origins) - 1)
        self.flags.append(flags)
        return self.flags.size - 1

    @cython.cfunc
    def add_row_of(self, other: ExportList, row: int64_t) -> None:
        """The two lists must have the same origins."""
        self.name.append(other.name.get(row))
        self.exported_name.append(other.exported_name.get(row))
        self.target.append(other.target.get(row))
        self.ordinal.append(other.ordinal.get(row))
        self.symbol.append(other.symbol.get(row))
        self.origin.append(other.origin.get(row))
        self.flags.append(other.flags.get(row))

    @cython.cfunc
    def means_the_same(self, row: int64_t, other: int64_t) -> cython.bint:
        if (self.flags.get(row) ^ self.flags.get(other)) & ~IS_DECORATED:
            return False
        same_name: cython.bint = equal(self.exported_name.get(row), self.exported_name.get(other))
        same_target: cython.bint = equal(self.target.get(row), self.target.get(other))
        return same_name and same_target and self.ordinal.get(row) == self.ordinal.get(other)

    @cython.cfunc
    def set_target(self, row: int64_t, target: Span) -> None:
        self.target.set(row, target)
        if find(target, ord(".")) != NOT_FOUND:
            self.flags.set(row, self.flags.get(row) | IS_FORWARDER)

    @cython.cfunc
    def set_ordinal(self, row: int64_t, digits: Span) -> None:
        self.ordinal.set(row, parse_ordinal(os.fsdecode(to_bytes(digits))))
        self.flags.set(row, self.flags.get(row) | HAS_ORDINAL)

    @cython.cfunc
    def set_attribute(self, row: int64_t, attribute: int64_t) -> None:
        if attribute == NO_NAME and not self.ordinal.get(row):
            raise ValueError("NONAME needs an ordinal before it")
        self.flags.set(row, self.flags.get(row) | attribute)

    def add_flags(self, values: list[str], origin: str, flags: int64_t) -> None:
        self.origins.append(origin)
        for value in values:
            view = memoryview(os.fsencode(value))
            try:
                self.add_flag(self.text.part(self.text.append(borrow(view)), len(view)), flags)
            except ValueError as error:
                raise FerruleError(f"{origin}: /EXPORT:{value}: {error}") from error

    @cython.cfunc
    def add_flag(self, value: Span, flags: int64_t) -> None:
        """The value must outlive the list. Raises ValueError."""
        names = before(value, ord(","))
        name = before(names, ord("="))
        if name.size == 0 or name.size + 1 == names.size:
            raise ValueError("a name is missing")
        row = self.add(name, flags)
        if name.size < names.size:
            self.set_target(row, rest(names, name.size + 1))
        at = names.size + 1
        while at <= value.size:
            at += self.read_attribute(row, rest(value, at)) + 1

    @cython.cfunc
    def read_attribute(self, row: int64_t, text: Span) -> int64_t:
        """Return how much of the text it takes."""
        attribute = before(text, ord(","))
        keyword, after = to_bytes(attribute).upper(), rest(text, attribute.size + 1)
        if keyword.startswith(b"@"):
            self.set_ordinal(row, rest(attribute, 1))
        elif keyword in ATTRIBUTES:
            self.set_attribute(row, ATTRIBUTES[keyword])
        elif keyword == b"EXPORTAS" and after.size and find(after, ord(",")) == NOT_FOUND:
            self.exported_name.set(row, after)
            return text.size
        else:
            raise ValueError(f"unknown attribute '{os.fsdecode(to_bytes(attribute))}'")
        return attribute.size
