"""What a librarian needs to know of an archive's member."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import SpanColumn
from ferrule.core.inputs import Source
from ferrule.formats.coff import identify
from ferrule.formats.coff.constants import (
    IMAGE_FILE_MACHINE_UNKNOWN,
    IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_WEAK_EXTERNAL,
    IMAGE_SYM_UNDEFINED,
)
from ferrule.formats.coff.object import CoffObject, aux_count, storage_class, symbol_value
from ferrule.formats.coff.short_import import ShortImport


def add_defined_names(member: Source, names: SpanColumn) -> int:
    """Add the names that an archive's index lists for a member, and return the machine that it is for."""
    kind = identify.identify(member.data)
    with member:
        if kind == identify.SHORT_IMPORT:
            entry = ShortImport(member.data)
            for name in entry.defined_names():
                names.append(names.arena.hold(memoryview(name)))
            return entry.machine
        if kind == identify.OBJECT:
            coff = CoffObject(names.arena, member.data)
            add_names_in_object(coff, names)
            return coff.machine
    return IMAGE_FILE_MACHINE_UNKNOWN


@cython.cfunc
@cython.nogil
def add_names_in_object(coff: CoffObject, names: SpanColumn) -> None:
    index: int64_t = 0
    while index < coff.symbol_count:
        symbol = coff.symbol(index)
        is_defined: cython.bint = coff.section_number(symbol) != IMAGE_SYM_UNDEFINED or symbol_value(symbol) != 0
        kind = storage_class(symbol)
        if kind == IMAGE_SYM_CLASS_WEAK_EXTERNAL or (kind == IMAGE_SYM_CLASS_EXTERNAL and is_defined):
            names.append(coff.name(symbol, coff.symbol_name_offset(symbol)))
        index += 1 + aux_count(symbol)


def defined_names(arena: Arena, member: Source) -> list[bytes]:
    names = SpanColumn(arena)
    add_defined_names(member, names)
    return [names[row] for row in range(names.size)]


def machine_of(arena: Arena, member: Source) -> int:
    return add_defined_names(member, SpanColumn(arena))
