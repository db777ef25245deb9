"""/WARN-ODR: finding the types that two objects define differently, against C++'s one-definition rule.

Two definitions of one type often have different records, since a compiler describes only the member functions that it
needed. So only the size and the data are compared.
"""

from __future__ import annotations

import re
from bisect import bisect_right

from ferrule.core.names import printable
from ferrule.formats.codeview.layouts import RecordStream
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX
from ferrule.linkers.pe.debuginfo.merged_types import MergedTypes
from ferrule.linkers.pe.state import Link

# Unnamed, in an anonymous namespace, or within a function: in Microsoft's mangling, and in the one that MinGW uses.
PRIVATE_NAME = (
    rb"<unnamed-|<lambda_|\?A0x|\?A@|@\?[0-9A-P]+@?\?\?|^\?\?@" rb"|\$_[0-9]|_GLOBAL__N_|^_ZTSZ|ZN?[0-9a-z_]*L[0-9]"
)


def report_differing_definitions(link: Link, merged: MergedTypes) -> None:
    types = RecordStream(link.arena, b"".join(merged.types.kept_records))
    lines = RecordStream(link.arena, b"".join(merged.ids.kept_records)).source_lines()

    def place(index: int) -> str:
        firsts = merged.types.first_numbers
        origin = merged.types.origins[bisect_right(firsts, index - FIRST_TYPE_INDEX) - 1]
        return f"at {printable(lines[index][0])}:{lines[index][1]}, in {origin}" if index in lines else f"in {origin}"

    for (name, unique_name), (first, *others) in types.definitions().items():
        for other in others if others and not is_private(unique_name) else ():
            if difference := difference_between(types, first, other):
                places = f"\n>>> defined {place(first)}\n>>> defined {place(other)}"
                link.warn(f"two definitions of {printable(name)} differ in {difference}{places}")
                break


def is_private(unique_name: bytes) -> bool:
    """Tell whether a type is, or is made from, one that has no linkage. Compilers do not always make those unique."""
    return re.search(PRIVATE_NAME, unique_name) is not None


def difference_between(types: RecordStream, first: int, second: int) -> str | None:
    sizes = types.size_of(first), types.size_of(second)
    if sizes[0] != sizes[1]:
        return f"size: {sizes[0]} and {sizes[1]} bytes"
    members = types.members_of(first), types.members_of(second)
    for left, right in zip(*members, strict=False):
        if left != right:
            names = dict.fromkeys(printable(member[0]) for member in (left, right))
            return f"their members, starting at {' and '.join(names)}"
    return "their number of members" if len(members[0]) != len(members[1]) else None
