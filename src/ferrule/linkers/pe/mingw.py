"""What MinGW's runtime expects of a linker.

Automatic import lets code use a DLL's variable without `dllimport`. The linker points each use at the variable's
import slot, and lists those places as pseudo-relocations. At start-up the runtime adds to each the distance from
the slot to the variable.

The runtime also runs constructors and destructors from two lists, which the linker must open and close.
"""

from __future__ import annotations

import struct

from ferrule.formats.coff.constants import WRITABLE_DATA, ZEROED_DATA
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.linkers.pe.arch.architecture import ADDRESS_32, ADDRESS_64, RELATIVE_32
from ferrule.linkers.pe.groups import FIRST, LAST
from ferrule.linkers.pe.references import find_references
from ferrule.linkers.pe.sections import FIRST_SECTION, STRIPPED
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_AUTO_IMPORTED, IS_FROM_LINKER, IS_IMPORT, UNDEFINED

LISTS = {b".ctors": b"__CTOR_LIST__", b".dtors": b"__DTOR_LIST__"}
PSEUDO_RELOCATIONS_START = b"__RUNTIME_PSEUDO_RELOC_LIST__"
PSEUDO_RELOCATIONS_END = b"__RUNTIME_PSEUDO_RELOC_LIST_END__"
# Cygwin's fork() copies what lies between these.
BOUNDS = {
    b"__data_start__": (b".data", WRITABLE_DATA, FIRST),
    b"__data_end__": (b".data", WRITABLE_DATA, LAST),
    b"__bss_start__": (b".bss", ZEROED_DATA, FIRST),
    b"__bss_end__": (b".bss", ZEROED_DATA, LAST),
}
TABLE_SYMBOLS = (*LISTS.values(), PSEUDO_RELOCATIONS_START, PSEUDO_RELOCATIONS_END, *BOUNDS)
RELOCATOR = b"_pei386_runtime_relocator"
# Only `.eh_frame` refers to these, and nothing is kept for its sake.
PERSONALITIES = (b"__gxx_personality_v0", b"__gcc_personality_v0", b"rust_eh_personality")

PSEUDO_RELOCATION = struct.Struct("<III")  # the slot's RVA, the field's RVA, the field's width in bits
PSEUDO_RELOCATION_FIELD = 4
VERSION_2_HEADER = PSEUDO_RELOCATION.pack(0, 0, 1)
FIELD_BITS = {ADDRESS_64: 64, ADDRESS_32: 32, RELATIVE_32: 32}


def request_import_slots(link: Link) -> None:
    symbols = link.symbols
    for symbol in symbols.of_kind(UNDEFINED):
        if not symbols.alias[symbol]:
            symbols.refer_to(symbols.find(IMPORT_PREFIX + symbols.name[symbol]))


def import_automatically(link: Link, symbol: int, slot: int) -> None:
    symbols, sections = link.symbols, link.sections
    link.take_definition(symbol, slot, IS_AUTO_IMPORTED)
    # Compilers reach a variable that might be imported through a pointer, `.refptr.name`. The slot is that pointer.
    pointer = symbols.find_defined(b".refptr." + symbols.name[symbol])
    section = symbols.section[pointer]
    if section >= FIRST_SECTION and not symbols.flags[pointer] & IS_IMPORT:
        file = link.objects[sections.file[section]]
        with file.source:
            targets = {offset: file.symbol_ids[index] for offset, index in file.relocation_targets(section).items()}
        if targets == {0: symbol} and sections.read(section) == bytes(link.architecture.pointer_size):
            sections.state[section] = STRIPPED
            link.take_definition(pointer, slot)


def keep_personalities(link: Link) -> None:
    for symbol in filter(None, map(link.symbols.find_defined, map(link.c_name, PERSONALITIES))):
        link.roots.setdefault(symbol, "exception handling")


def build_runtime_tables(link: Link) -> None:
    if link.options.auto_import:
        build_pseudo_relocations(link)
    if link.options.mingw:
        size = link.architecture.pointer_size
        for name, symbol in LISTS.items():
            head = link.add_section(
                name, b"\xff" * size, characteristics=WRITABLE_DATA, alignment=size, placement=FIRST
            )
            link.add_section(name, bytes(size), characteristics=WRITABLE_DATA, alignment=size, placement=LAST)
            link.define(link.symbols.named(link.c_name(symbol)), head)
        for symbol, (name, characteristics, placement) in BOUNDS.items():
            if link.symbols.flags[link.symbols.named(link.c_name(symbol))] & IS_FROM_LINKER:
                alignment = 4 if placement == FIRST else 1
                bound = link.add_section(
                    name, 0, characteristics=characteristics, alignment=alignment, placement=placement
                )
                link.define(link.symbols.named(link.c_name(symbol)), bound)


def build_pseudo_relocations(link: Link) -> None:
    imported = [symbol for symbol in link.aliases if link.symbols.flags[symbol] & IS_AUTO_IMPORTED]
    rva = link.architecture.rva_relocation
    table, relocations = bytearray(VERSION_2_HEADER), []
    for symbol, section, offset, kind in find_references(link, imported, loaded_only=True):
        bits = FIELD_BITS.get(link.architecture.relocations.get(kind, (0, 0))[0])
        if not bits or not link.options.pseudo_relocations or not link.symbols.find_defined(link.c_name(RELOCATOR)):
            link.diagnostics.errors.append(cannot_import(link, symbol, section, bits))
        relocations += [
            (len(table), rva, symbol),
            (len(table) + PSEUDO_RELOCATION_FIELD, rva, link.label(section, offset)),
        ]
        table += PSEUDO_RELOCATION.pack(0, 0, bits or 0)
    link.diagnostics.checkpoint()
    if link.options.pseudo_relocations:
        data = bytes(table) if relocations else b""
        section = link.add_section(b".rdata", data, relocations, alignment=4, placement=LAST)
        link.define(link.symbols.named(link.c_name(PSEUDO_RELOCATIONS_START)), section)
        link.define(link.symbols.named(link.c_name(PSEUDO_RELOCATIONS_END)), section, len(data))


def cannot_import(link: Link, symbol: int, section: int, bits: int | None) -> str:
    if not bits:
        cause = "this kind of relocation cannot be patched at run time"
    elif link.options.pseudo_relocations:
        cause = f"no input defines {RELOCATOR.decode()}, which patches such uses at run time"
    else:
        cause = "pseudo-relocations are turned off"
    name, file = link.display(link.symbols.name[symbol]), link.objects[link.sections.file[section]]
    return f"{file}: cannot import {name} without dllimport: {cause}"
