"""Until its code is generated, a bitcode file takes part in the link as a COFF object that has only its symbols.

So libraries, COMDAT selection, directives and the messages about duplicates need not know of bitcode.
"""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.formats.coff import constants as coff
from ferrule.formats.coff.object_writer import ObjectWriter
from ferrule.ir.lto.bitcode_file import SELECT_LARGEST, SELECT_SAME_SIZE, BitcodeFile, BitcodeSymbol

MACHINES = {
    b"x86_64": coff.IMAGE_FILE_MACHINE_AMD64,
    b"aarch64": coff.IMAGE_FILE_MACHINE_ARM64,
    b"arm64": coff.IMAGE_FILE_MACHINE_ARM64,
    b"arm64ec": coff.IMAGE_FILE_MACHINE_ARM64EC,
    b"thumbv7": coff.IMAGE_FILE_MACHINE_ARMNT,
    **dict.fromkeys((b"i386", b"i486", b"i586", b"i686"), coff.IMAGE_FILE_MACHINE_I386),
}
SYSTEMS = (b"windows", b"win32", b"mingw", b"cygwin", b"uefi")
BY_SIZE = {SELECT_LARGEST: coff.IMAGE_COMDAT_SELECT_LARGEST, SELECT_SAME_SIZE: coff.IMAGE_COMDAT_SELECT_SAME_SIZE}
LARGEST_COMPARED = 16 << 20  # the stand-in holds that many zeros; these comdats are for tables of virtual functions


def machine_for(file: BitcodeFile) -> int:
    processor, _, system = file.triple.partition(b"-")
    if processor not in MACHINES or not any(name in system for name in SYSTEMS):
        raise FerruleError(f"{file.source}: this bitcode is for {printable(file.triple)}, which is no Windows target")
    return MACHINES[processor]


def stand_in_for(file: BitcodeFile) -> Source:
    writer = ObjectWriter(machine_for(file), big=True)
    writer.add_section(b".drectve", coff.IMAGE_SCN_LNK_INFO | coff.IMAGE_SCN_LNK_REMOVE, file.coff_flags)
    plain = writer.add_section(b".text", coff.CODE, b"")
    leaders = [symbol for symbol in file.symbols if symbol.is_defined and symbol.name == symbol.comdat]
    sizes = file.comdat_sizes() if any(symbol.selection in BY_SIZE for symbol in leaders) else {}
    comdats = {symbol.name: add_comdat(writer, symbol, sizes.get(symbol.ir_name)) for symbol in leaders}
    for symbol in file.symbols:
        if not (symbol.is_defined and symbol.name in comdats):
            add_symbol(writer, symbol, comdats.get(symbol.comdat, plain), in_comdat=symbol.comdat in comdats)
    return Source(memoryview(writer.finish()), file.source.path, file.source.member)


def add_comdat(writer: ObjectWriter, leader: BitcodeSymbol, size: int | None) -> int:
    """Only a variable's size is known before its code is generated."""
    if size is None or not 0 <= size <= LARGEST_COMPARED or leader.selection not in BY_SIZE:
        return writer.add_comdat(b".text", coff.CODE, leader.name)
    return writer.add_comdat(b".text", coff.CODE, leader.name, BY_SIZE[leader.selection], size)


def add_symbol(writer: ObjectWriter, symbol: BitcodeSymbol, section: int, *, in_comdat: bool) -> None:
    if not symbol.is_defined:
        if not symbol.is_weak:  # a weak reference loads nothing, so it can wait for the real object
            writer.add_symbol(symbol.name, coff.IMAGE_SYM_UNDEFINED, coff.IMAGE_SYM_CLASS_EXTERNAL)
    elif symbol.is_common:
        writer.add_symbol(symbol.name, coff.IMAGE_SYM_UNDEFINED, coff.IMAGE_SYM_CLASS_EXTERNAL, symbol.common_size or 1)
    elif symbol.is_weak and (symbol.is_alias or not in_comdat):
        writer.add_weak_symbol(symbol.name, writer.add_symbol(b"default", section, coff.IMAGE_SYM_CLASS_STATIC))
    else:
        writer.add_symbol(symbol.name, section, coff.IMAGE_SYM_CLASS_EXTERNAL)
