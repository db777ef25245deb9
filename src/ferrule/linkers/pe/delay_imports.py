"""/DELAYLOAD: imports whose DLL is loaded only when one of them is first called.

Such an import's slot starts out pointing at a thunk, which hands the slot's address to the DLL's loader stub. That
calls the runtime's helper, which loads the DLL and overwrites the slot, and then goes on to the function.
"""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.formats.coff.constants import CODE, WRITABLE_DATA
from ferrule.formats.coff.short_import import IMPORT_CODE
from ferrule.formats.pe import imports as tables
from ferrule.linkers.pe.arch.architecture import Code
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.imports import Import, add_lookup_table, move_slots
from ferrule.linkers.pe.state import Link

RUNTIME_FUNCTION_SIZE = 12
HANDLE_SIZE = 8


def build_delay_import_tables(link: Link, dlls: list[list[Import]]) -> None:
    """Each DLL's imports are sorted by name."""
    directory, fields, descriptors = b"", [], {}
    for items in dlls:
        descriptor = link.symbols.add_unnamed()
        descriptors[descriptor] = len(directory)
        for field, part in add_dll(link, items, descriptor).items():
            fields.append((len(directory) + field, link.architecture.rva_relocation, link.label(part)))
        directory += tables.DELAY_DESCRIPTOR
    directory += bytes(len(tables.DELAY_DESCRIPTOR))
    section = link.add_section(tables.DELAY_DIRECTORY_SECTION, directory, fields, alignment=4)
    for descriptor, offset in descriptors.items():
        link.define(descriptor, section, offset)


def add_dll(link: Link, items: list[Import], descriptor: int) -> dict[int, int]:
    """Return the section that each field of the DLL's descriptor points to."""
    arch, size = link.architecture, link.architecture.pointer_size
    loader = link.symbols.add_unnamed()
    for item in items:
        if item.entry.kind != IMPORT_CODE:
            raise FerruleError(
                f"{item.source}: {link.display(item.entry.symbol)} is data, so its DLL cannot be delay-loaded"
            )
        item.delay_thunk = add_code(link, arch.delay_thunk, slot=item.symbols[0], loader=loader)
    helper = link.symbols.find(arch.delay_helper)
    link.define(loader, add_code(link, arch.delay_loader, descriptor=descriptor, helper=helper))
    if arch.delay_loader_unwind:
        add_unwind_data(link, loader)

    def add_data(length: int, relocations: list[tuple[int, int, int]]) -> int:
        return link.add_section(
            b".data", bytes(length), relocations, characteristics=WRITABLE_DATA, alignment=HANDLE_SIZE, placement=LAST
        )

    handle = add_data(HANDLE_SIZE, [])
    to_thunks = [(size * n, arch.pointer_relocation, link.label(item.delay_thunk)) for n, item in enumerate(items)]
    slots = add_data(size * (len(items) + 1), to_thunks)
    move_slots(link, items, slots)
    parts = {
        tables.DELAY_DESCRIPTOR_NAME: link.add_section(tables.DELAY_DLL_NAME_SECTION, items[0].entry.dll + b"\0"),
        tables.DELAY_DESCRIPTOR_MODULE_HANDLE: handle,
        tables.DELAY_DESCRIPTOR_ADDRESS_TABLE: slots,
        tables.DELAY_DESCRIPTOR_NAME_TABLE: add_lookup_table(
            link, items, tables.DELAY_HINT_NAME_SECTION, tables.DELAY_LOOKUP_SECTION
        )[0],
    }
    if link.options.can_unload_delayed:  # unloading copies this over the slots
        parts[tables.DELAY_DESCRIPTOR_UNLOAD_TABLE] = add_data(size * (len(items) + 1), to_thunks)
    return parts


def add_code(link: Link, code: Code, **symbols: int) -> int:
    alignment = link.architecture.instruction_alignment
    return link.add_section(
        b".text", code.data, code.bound_to(**symbols), characteristics=CODE, alignment=alignment, placement=LAST
    )


def add_unwind_data(link: Link, loader: int) -> None:
    """The helper raises an exception if the DLL is missing, and that must be able to pass the stub."""
    arch = link.architecture
    codes = link.label(link.add_section(b".xdata", arch.delay_loader_unwind, alignment=4, placement=LAST))
    end = link.label(link.symbols.section[loader], len(arch.delay_loader.data))
    fields = [(4 * position, arch.rva_relocation, symbol) for position, symbol in enumerate((loader, end, codes))]
    link.add_section(b".pdata", bytes(RUNTIME_FUNCTION_SIZE), fields, alignment=4, placement=LAST)
