"""What a librarian needs to know of an archive's member."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.inputs import Source
from ferrule.formats.coff import identify
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_UNKNOWN
from ferrule.formats.coff.object import CoffObject
from ferrule.formats.coff.short_import import ShortImport


def defined_names(arena: Arena, member: Source) -> list[bytes]:
    kind = identify.identify(member.data)
    with member:
        if kind == identify.SHORT_IMPORT:
            return ShortImport(member.data).defined_names()
        return CoffObject(arena, member.data).defined_names() if kind == identify.OBJECT else []


def machine_of(arena: Arena, member: Source) -> int:
    kind = identify.identify(member.data)
    with member:
        if kind == identify.SHORT_IMPORT:
            return ShortImport(member.data).machine
        return CoffObject(arena, member.data).machine if kind == identify.OBJECT else IMAGE_FILE_MACHINE_UNKNOWN
