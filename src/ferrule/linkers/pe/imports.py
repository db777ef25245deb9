"""Imports from short import libraries.

A call to an imported function goes through its slot in the import address table, which is `__imp_name`. Code that
did not know that the function is imported calls `name`, a thunk that jumps through the slot.

GNU import libraries need nothing from here: their members are ordinary objects with `.idata$N` sections.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.formats.coff.constants import CODE, IMAGE_SCN_LNK_COMDAT, READ_ONLY_DATA, alignment_flag
from ferrule.formats.coff.short_import import IMPORT_CODE, IMPORT_CONST, IMPORT_PREFIX, ShortImport
from ferrule.formats.pe import imports as tables
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.input_object import SyntheticObject
from ferrule.linkers.pe.sections import DISCARDED, LIVE, Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_FROM_LINKER, IS_FUNCTION, IS_IMPORT, LAZY, UNDEFINED, Symbols
from ferrule.linkers.pe.synthetic import add_relocation

UNUSED_DELAY_WARNING = 4199
NO_RELOCATIONS: list[tuple[int, int, int]] = []


@cython.final
@cython.cclass
class Import:
    """A short import that was loaded. Its slot is a section of its own until the import tables are built."""

    source: Source
    entry: ShortImport
    slot: int64_t
    thunk: int64_t  # like the next, NO_SECTION if it has none
    delay_thunk: int64_t
    is_used: cython.bint
    symbols: list[int]  # all that stand for the slot

    def __init__(self, source: Source) -> None:
        self.source, self.entry, self.symbols = source, ShortImport(source.data), []


def add_import_sections(link: Link, items: list[Import]) -> None:
    if not items:
        return
    item: Import
    file: SyntheticObject = link.synthetic_object()
    file.sections.add(sum([2 if item.entry.kind == IMPORT_CODE else 1 for item in items]))
    arch = link.architecture
    slots, thunks = link.groups.get(tables.ADDRESS_SECTION, READ_ONLY_DATA), link.groups.get(b".text", CODE, LAST)
    slot = slots, READ_ONLY_DATA | IMAGE_SCN_LNK_COMDAT | alignment_flag(1), arch.pointer_size, NO_RELOCATIONS
    thunk_flags = CODE | IMAGE_SCN_LNK_COMDAT | alignment_flag(arch.import_thunk_alignment)
    thunk, to_slot = (thunks, thunk_flags, arch.import_thunk.data, NO_RELOCATIONS), arch.import_thunk.relocations
    for item in items:
        item.slot = file.add_section(*slot)
        label = file.symbols.add_unnamed()
        file.symbols.define(label, file.number, item.slot, 0, IS_FROM_LINKER)
        item.symbols.append(label)
        if item.entry.kind == IMPORT_CODE:
            item.thunk = file.add_section(*thunk)
            for offset, kind, _ in to_slot:
                add_relocation(file, offset, kind, label)
    link.imports += items


@cython.cfunc
def define_import_symbols(link: Link, item: Import) -> None:
    define(link, item, IMPORT_PREFIX + item.entry.symbol, item.slot)
    if item.entry.kind == IMPORT_CONST or item.thunk:
        define(link, item, item.entry.symbol, item.thunk or item.slot)


@cython.cfunc
def define(link: Link, item: Import, name: bytes, section: int64_t) -> None:
    symbols: Symbols = link.symbols
    sections: Sections = link.sections
    symbol: int64_t = symbols.named(name)
    if symbols.kind.get(symbol) in (UNDEFINED, LAZY):
        flags: int64_t = IS_IMPORT if section == item.slot else IS_IMPORT | IS_FUNCTION
        symbols.define(symbol, sections.file.get(section), section, 0, flags)
        if section == item.slot:
            item.symbols.append(symbol)
    elif not symbols.flags.get(symbol) & IS_IMPORT:  # of two libraries that offer one import, the first wins
        places = f"\n>>> defined in {link.objects[symbols.file[symbol]]}\n>>> imported by {item.source}"
        message = f"duplicate symbol: {link.display(name)}{places}"
        link.diagnostics.report(message, tolerated=link.options.allow_duplicates)


def imports_by_dll(link: Link) -> list[list[Import]]:
    item: Import
    dlls: dict[bytes, list[Import]] = {}
    for item in link.imports:
        dlls.setdefault(item.entry.dll.lower(), []).append(item)
    used = [[item for item in items if item.is_used] for items in dlls.values()]
    return [items for items in used if items]


def build_import_tables(link: Link) -> None:
    item: Import
    sections: Sections = link.sections
    for item in link.imports:
        item.is_used = sections.state.get(item.slot) == LIVE
        sections.state.set(item.slot, DISCARDED)
    dlls: list[list[Import]] = []
    delayed: list[list[Import]] = []
    for items in imports_by_dll(link):
        (delayed if items[0].entry.dll.lower() in link.options.delay_loaded else dlls).append(items)
        items.sort(key=symbol_of)
    for items in dlls:
        add_dll(link, items)
    if dlls or tables.DIRECTORY_SECTION in link.groups.names:
        link.add_section(tables.DIRECTORY_SECTION, bytes(tables.DESCRIPTOR_SIZE), alignment=4)
    for name in sorted(set(link.options.delay_loaded) - {items[0].entry.dll.lower() for items in delayed}):
        link.warn(
            f"/DELAYLOAD:{printable(name)}: nothing is imported from it through a short import library",
            UNUSED_DELAY_WARNING,
        )
    if delayed:
        from ferrule.linkers.pe.delay_imports import build_delay_import_tables

        build_delay_import_tables(link, delayed)
    link.refresh_aliases()


def symbol_of(item: Import) -> bytes:
    return item.entry.symbol


def add_dll(link: Link, items: list[Import]) -> None:
    lookup, addresses = add_lookup_table(
        link, items, tables.HINT_NAME_SECTION, tables.LOOKUP_SECTION, tables.ADDRESS_SECTION
    )
    parts = {
        tables.DESCRIPTOR_LOOKUP_TABLE: lookup,
        tables.DESCRIPTOR_NAME: link.add_section(tables.DLL_NAME_SECTION, items[0].entry.dll + b"\0"),
        tables.DESCRIPTOR_ADDRESS_TABLE: addresses,
    }
    to_parts = [(field, link.architecture.rva_relocation, link.label(section)) for field, section in parts.items()]
    link.add_section(tables.DIRECTORY_SECTION, bytes(tables.DESCRIPTOR_SIZE), to_parts, alignment=4)
    move_slots(link, items, addresses)


def add_lookup_table(link: Link, items: list[Import], hints_name: bytes, *table_names: bytes) -> list[int]:
    """Add the imports' names, and a copy of the table that points to them in each of some sections."""
    item: Import
    size, rva = link.architecture.pointer_size, link.architecture.rva_relocation
    is_delayed = hints_name == tables.DELAY_HINT_NAME_SECTION  # and GetProcAddress takes no hint
    slots, hints, named = bytearray(), bytearray(), []
    for item in items:
        if item.entry.exported_name:
            named.append(len(slots))
            slots += len(hints).to_bytes(size, "little")
            hints += tables.hint_and_name(0 if is_delayed else item.entry.ordinal, item.entry.exported_name)
        else:
            slots += tables.ordinal_slot(item.entry.ordinal, size)
    hints_start = link.label(link.add_section(hints_name, bytes(hints), alignment=2))
    to_hints = [(offset, rva, hints_start) for offset in named]
    return [link.add_section(name, bytes(slots + bytes(size)), to_hints, alignment=size) for name in table_names]


def move_slots(link: Link, items: list[Import], table: int64_t) -> None:
    symbols: Symbols = link.symbols
    item: Import
    file, size = link.sections.file[table], link.architecture.pointer_size
    for position, item in enumerate(items):
        for symbol in item.symbols:
            if symbols.section.get(symbol) == item.slot:  # unless an object has defined it since
                symbols.define(symbol, file, table, position * size, IS_IMPORT)
