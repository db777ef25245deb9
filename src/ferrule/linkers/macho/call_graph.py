"""Reading the call counts that a compiler recorded in `__LLVM,__cg_profile`, by which functions are ordered."""

from __future__ import annotations

import struct

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import ROLE_CALL_GRAPH

CALL = struct.Struct("<IIQ")  # the caller's and callee's indexes in the symbol table, and a count


def read_calls(link: Link, ordered: Column32) -> dict[tuple[int, int], int]:
    """Return a count for each pair of atoms in one section. Those that already have a priority take no part."""
    sections, files = link.tables.sections, link.tables.files
    calls: dict[tuple[int, int], int] = {}
    for section in link.sections_with(ROLE_CALL_GRAPH):
        data, file = sections.data[section], sections.file[section]
        entries = range(files.first_entry[file], files.end_entry[file])
        for *indexes, count in CALL.iter_unpack(data[: len(data) - len(data) % CALL.size]):
            if max(indexes) >= len(entries):
                raise FerruleError(f"{link.objects[file]}: __cg_profile names a symbol that does not exist")
            caller, callee = (link.symbols.atom[files.entries[entries[index]]] for index in indexes)
            are_free = caller and callee and not ordered[caller] and not ordered[callee]
            if are_free and link.name_of(caller) == link.name_of(callee):
                calls[caller, callee] = calls.get((caller, callee), 0) + count
    return calls
