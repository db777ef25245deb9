"""Imports from short import libraries.

A call to an imported function goes through its slot in the import address table, which is `__imp_name`. Code that
did not know that the function is imported calls `name`, a thunk that jumps through the slot.

GNU import libraries need nothing from here: their members are ordinary objects with `.idata$N` sections.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.names import printable
from ferrule.formats.coff.constants import CODE, IMAGE_SCN_LNK_COMDAT, READ_ONLY_DATA, alignment_flag
from ferrule.formats.coff.short_import import IMPORT_CODE, IMPORT_CONST, IMPORT_PREFIX, ShortImport
from ferrule.formats.pe import imports as tables
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.sections import DISCARDED, LIVE, Sections
from ferrule.linkers.pe.state import Import, Link
from ferrule.linkers.pe.symbols import IS_FROM_LINKER, IS_FUNCTION, IS_IMPORT, LAZY, UNDEFINED, Symbols

UNUSED_DELAY_WARNING = 4199


def add_import_sections(link: Link, items: list[Import]) -> None:
    if not items:
        return
    symbols: Symbols = link.symbols
    arch, file = link.architecture, link.synthetic_object()
    slots, thunks = link.groups.get(tables.ADDRESS_SECTION, READ_ONLY_DATA), link.groups.get(b".text", CODE, LAST)
    slot_flags = READ_ONLY_DATA | IMAGE_SCN_LNK_COMDAT | alignment_flag(1)
    thunk_flags = CODE | IMAGE_SCN_LNK_COMDAT | alignment_flag(arch.import_thunk_alignment)
    for item in items:
        item.slot = file.add_section(slots, slot_flags, arch.pointer_size, [])
        label = symbols.add_unnamed()
        symbols.define(label, file.number, item.slot, 0, IS_FROM_LINKER)
        item.symbols.append(label)
        if item.entry.kind == IMPORT_CODE:
            to_slot = [(offset, kind, label) for offset, kind, _ in arch.import_thunk.relocations]
            item.thunk = file.add_section(thunks, thunk_flags, arch.import_thunk.data, to_slot)
    link.imports += items


def define_import_symbols(link: Link, item: Import) -> None:
    entry: ShortImport = item.entry
    define(link, item, IMPORT_PREFIX + entry.symbol, item.slot, IS_IMPORT)
    if entry.kind == IMPORT_CONST:
        define(link, item, entry.symbol, item.slot, IS_IMPORT)
    elif item.thunk:
        define(link, item, entry.symbol, item.thunk, IS_IMPORT | IS_FUNCTION)


@cython.cfunc
def define(link: Link, item: Import, name: bytes, section: int64_t, flags: int64_t) -> None:
    symbols: Symbols = link.symbols
    sections: Sections = link.sections
    symbol: int64_t = symbols.named(name)
    if symbols.kind.get(symbol) in (UNDEFINED, LAZY):
        symbols.define(symbol, sections.file.get(section), section, 0, flags)
        if section == item.slot:
            item.symbols.append(symbol)
    elif not symbols.flags.get(symbol) & IS_IMPORT:  # of two libraries that offer one import, the first wins
        places = f"\n>>> defined in {link.objects[symbols.file[symbol]]}\n>>> imported by {item.source}"
        link.diagnostics.report(
            f"duplicate symbol: {link.display(name)}{places}", tolerated=link.options.allow_duplicates
        )


def imports_by_dll(link: Link) -> list[list[Import]]:
    dlls: dict[bytes, list[Import]] = {}
    for item in link.imports:
        dlls.setdefault(item.entry.dll.lower(), []).append(item)
    used = ([item for item in items if item.is_used] for items in dlls.values())
    return [items for items in used if items]


def build_import_tables(link: Link) -> None:
    for item in link.imports:
        item.is_used = link.sections.state[item.slot] == LIVE
        link.sections.state[item.slot] = DISCARDED
    dlls: list[list[Import]] = []
    delayed: list[list[Import]] = []
    for items in imports_by_dll(link):
        (delayed if items[0].entry.dll.lower() in link.options.delay_loaded else dlls).append(items)
    for items in dlls:
        add_dll(link, sorted(items, key=lambda item: item.entry.symbol))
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
    size = link.architecture.pointer_size
    slots, hints, named = bytearray(), bytearray(), []
    for entry in (item.entry for item in items):
        if entry.exported_name:
            named.append(len(slots))
            slots += len(hints).to_bytes(size, "little")
            is_delayed = hints_name == tables.DELAY_HINT_NAME_SECTION  # and GetProcAddress takes no hint
            hints += tables.hint_and_name(0 if is_delayed else entry.ordinal, entry.exported_name)
        else:
            slots += tables.ordinal_slot(entry.ordinal, size)
    hints_start = link.label(link.add_section(hints_name, bytes(hints), alignment=2))
    to_hints = [(offset, link.architecture.rva_relocation, hints_start) for offset in named]
    return [link.add_section(name, bytes(slots + bytes(size)), to_hints, alignment=size) for name in table_names]


def move_slots(link: Link, items: list[Import], table: int64_t) -> None:
    symbols: Symbols = link.symbols
    file, size = link.sections.file[table], link.architecture.pointer_size
    for position, item in enumerate(items):
        for symbol in item.symbols:
            if symbols.section.get(symbol) == item.slot:  # unless an object has defined it since
                symbols.define(symbol, file, table, position * size, IS_IMPORT)
