"""Inputs that can be seen either as bitcode or as objects."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.inputs import Source
from ferrule.formats.coff import identify
from ferrule.formats.coff.object import CoffObject


def as_bitcode(arena: Arena, source: Source) -> Source:
    """Return the bitcode that a fat object carries, or else the input itself."""
    if identify.identify(source.data) != identify.OBJECT:
        return source
    with source:
        bitcode = CoffObject(arena, source.data).find_section(b".llvm.lto")
    return Source(memoryview(bitcode), source.path, source.member) if bitcode else source


def as_native(member: Source) -> Source:
    """Let whatever indexes an archive treat a bitcode member as an object."""
    if identify.identify(member.data) != identify.BITCODE:
        return member
    from ferrule.ir.lto.bitcode_file import BitcodeFile
    from ferrule.linkers.pe.stand_in import stand_in_for

    return stand_in_for(BitcodeFile(member))
