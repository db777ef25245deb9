"""Letting whatever indexes an archive treat a bitcode member as an object."""

from __future__ import annotations

from ferrule.core.inputs import Source
from ferrule.formats.coff import identify


def as_native(member: Source) -> Source:
    if identify.identify(member.data) != identify.BITCODE:
        return member
    from ferrule.ir.lto.bitcode_file import BitcodeFile
    from ferrule.linkers.pe.stand_in import stand_in_for

    return stand_in_for(BitcodeFile(member))
