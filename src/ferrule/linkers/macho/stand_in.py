"""Until its code is generated, a bitcode file takes part in the link as a Mach-O object that has only its symbols.

So archives, weak definitions, `-ObjC` and the messages about duplicates need not know of bitcode.
"""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.core.numbers import MAX_U32
from ferrule.formats.macho import constants as macho
from ferrule.formats.macho.object_writer import ObjectWriter
from ferrule.ir.lto.bitcode_file import FB_HIDDEN, FB_MAY_OMIT, FB_PROTECTED, BitcodeFile, BitcodeSymbol

# The CPU type, subtype and size of a word, by the first part of a triple.
PROCESSORS = {
    **dict.fromkeys((b"arm64", b"aarch64"), (macho.CPU_TYPE_ARM64, 0, 8)),
    b"arm64e": (macho.CPU_TYPE_ARM64, macho.CPU_SUBTYPE_ARM64E, 8),
    **dict.fromkeys((b"arm64_32", b"aarch64_32"), (macho.CPU_TYPE_ARM64_32, 0, 4)),
    **dict.fromkeys((b"x86_64", b"x86_64h"), (macho.CPU_TYPE_X86_64, macho.CPU_SUBTYPE_X86_64_ALL, 8)),
    **dict.fromkeys((b"armv7", b"armv7s", b"thumbv7", b"thumbv7s"), (macho.CPU_TYPE_ARM, 0, 4)),
}
SYSTEMS = (b"apple", b"darwin", b"macos", b"macho")
LOADED_FOR_OBJC = ((b"__DATA", b"__objc_catlist"), (b"__TEXT", b"__swift"))


def processor_of(file: BitcodeFile) -> tuple[int, int, int]:
    processor, _, system = file.triple.partition(b"-")
    if processor not in PROCESSORS or not any(name in system for name in SYSTEMS):
        raise FerruleError(f"{file.source}: this bitcode is for {printable(file.triple)}, which is not supported here")
    return PROCESSORS[processor]


def with_stand_in(source: Source, library: str) -> tuple[Source, BitcodeFile]:
    file = BitcodeFile(source, library)
    writer = ObjectWriter(*processor_of(file))
    text = writer.add_section(b"__TEXT", b"__text")
    for segment, name in LOADED_FOR_OBJC:
        if any(each.replace(b" ", b"").startswith(segment + b"," + name) for each in file.sections):
            writer.add_section(segment, name)
    for symbol in file.symbols:
        if symbol.flags & FB_PROTECTED and symbol.is_defined:
            raise FerruleError(f"{source}: {printable(symbol.name)} has protected visibility, which Mach-O lacks")
        if symbol.common_size > MAX_U32:
            raise FerruleError(f"{source}: the common block {printable(symbol.name)} is larger than 4 GiB")
        if symbol.is_defined and not symbol.is_common:
            writer.define(symbol.name, text, b"\0")
        if symbol.is_defined or symbol.name not in writer.indexes:  # the IR may declare what its assembly defines
            writer.describe(
                symbol.name,
                is_private=symbol.is_defined and bool(symbol.flags & FB_HIDDEN),
                description=description_of(symbol),
                common_size=max(symbol.common_size, symbol.is_common),
            )
    return Source(memoryview(writer.to_bytes()), source.path, source.member), file


def description_of(symbol: BitcodeSymbol) -> int:
    if symbol.is_common:
        align = max(symbol.common_alignment.bit_length() - 1, 0)
        return min(align, macho.LARGEST_COMMON_ALIGN) << macho.COMMON_ALIGN_SHIFT
    if not symbol.is_weak:
        return 0
    if not symbol.is_defined:
        return macho.N_WEAK_REF
    return macho.N_WEAK_DEF | (macho.N_WEAK_REF if symbol.flags & FB_MAY_OMIT else 0)
