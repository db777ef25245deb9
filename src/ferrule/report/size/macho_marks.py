"""The marks of a Mach-O image: from its symbols, its debug map and its list of function starts.

The debug map is stabs: an N_OSO names an object, and the N_FUN, N_STSYM and N_GSYM after it are its symbols. Apple's
linker gives an N_GSYM no address, so that is found by its name.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column64
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.span import NOT_FOUND, Span, borrow, c_string, starts_with, to_bytes
from ferrule.formats.macho.constants import N_EXT, N_FUN, N_GSYM, N_OSO, N_SECT, N_STAB, N_STSYM, N_TYPE
from ferrule.formats.macho.leb128 import Stream
from ferrule.formats.macho.object import MachObject
from ferrule.report.size.pieces import LOCAL_NAME, NAMELESS, PUBLIC_NAME, UNKNOWN, Marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

N_LCSYM = 0x28


def mark_symbols(marks: Marks, data: memoryview, owner_of: Callable[[bytes], int]) -> None:
    image = MachObject()
    image.read(marks.arena.hold(data))
    unplaced, unplaced_owners = DigestTable(marks.arena), Column64(marks.arena)
    owner: int64_t = UNKNOWN
    for index in range(image.symbol_count):
        kind = image.symbol_type(index)
        if kind == N_OSO:
            owner = owner_of(to_bytes(c_string(image.strings, image.symbol_name_offset(index))))
        elif kind in (N_FUN, N_STSYM, N_LCSYM, N_GSYM) and image.symbol_section(index):
            marks.add_boundary(image.symbol_value(index), owner)
        elif kind == N_GSYM:
            name = c_string(image.strings, image.symbol_name_offset(index))
            if unplaced.add(digest_of(name)) == unplaced_owners.size:
                unplaced_owners.append(owner)
    with cython.nogil:
        for index in range(image.symbol_count):
            kind = image.symbol_type(index)
            if not kind & N_STAB and kind & N_TYPE == N_SECT:
                name = c_string(image.strings, image.symbol_name_offset(index))
                found = unplaced.find(digest_of(name)) if unplaced_owners.size else NOT_FOUND
                owner = UNKNOWN if found == NOT_FOUND else unplaced_owners.get(found)
                marks.add(image.symbol_value(index), owner, PUBLIC_NAME if kind & N_EXT else local_rank(name), name)


@cython.cfunc
@cython.nogil
def local_rank(name: Span) -> int64_t:
    """An assembler's labels start with one of these letters, whereas names from the source start with `_`."""
    return NAMELESS if starts_with(name, b"l") or starts_with(name, b"L") else LOCAL_NAME


def mark_function_starts(marks: Marks, table: memoryview, has_thumb: cython.bint) -> None:
    """In a stripped file, these keep the symbols that are left from taking the functions that follow them."""
    stream = Stream()
    stream.start(borrow(table), 0)
    address = marks.base
    with cython.nogil:
        while stream.at < stream.data.size:
            address += stream.count()
            marks.add_boundary(address & ~1 if has_thumb else address, UNKNOWN)
