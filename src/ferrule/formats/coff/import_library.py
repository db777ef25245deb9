"""Writing import libraries.

An import library is an archive with a short import for each export, after three small objects. Those are for
linkers that build the import table by gathering `.idata$N` sections: the DLL's entry in the import directory, the
empty entry that ends the directory, and the empty slots that end the DLL's lookup and address tables.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn
from ferrule.core.numbers import MAX_U16
from ferrule.core.span import NOT_FOUND, Span, equal, literal
from ferrule.formats.archive.pieces import Pieces
from ferrule.formats.archive.writer import ArchiveWriter
from ferrule.formats.coff.constants import (
    FEATURE_SAFE_SEH,
    IMAGE_FILE_MACHINE_I386,
    IMAGE_SYM_ABSOLUTE,
    IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_SECTION,
    IMAGE_SYM_CLASS_STATIC,
    IMAGE_SYM_UNDEFINED,
    WRITABLE_DATA,
    alignment_flag,
)
from ferrule.formats.coff.export_list import HAS_ORDINAL, IS_CONSTANT, IS_DATA, IS_PRIVATE, NO_NAME, ExportList
from ferrule.formats.coff.object_writer import ObjectWriter
from ferrule.formats.coff.short_import import (
    HEADER_SIZE,
    IMPORT_CODE,
    IMPORT_CONST,
    IMPORT_DATA,
    IMPORT_NAME_EXPORTAS,
    IMPORT_PREFIX,
    append_short_import,
    name_type_for,
    strings_size,
)
from ferrule.formats.pe import imports

NULL_DESCRIPTOR = b"__NULL_IMPORT_DESCRIPTOR"
NEIGHBOURS = 16


def write_import_library(
    dll: bytes, exports: ExportList, symbols: SpanColumn, machine: int, pointer_size: int, rva_relocation: int
) -> Pieces:
    """`symbols` has the name by which callers refer to each export."""
    stem = dll.rpartition(b".")[0] or dll
    descriptor, null_thunk = b"__IMPORT_DESCRIPTOR_" + stem, b"\x7f" + stem + b"_NULL_THUNK_DATA"
    tables = {
        descriptor: descriptor_object(machine, rva_relocation, dll, descriptor, null_thunk),
        NULL_DESCRIPTOR: null_descriptor_object(machine),
        null_thunk: null_thunk_object(machine, pointer_size, null_thunk),
    }
    rows, aliases = rows_and_aliases(exports, symbols)
    archive = ArchiveWriter(symbols.arena, len(tables) + len(rows) + len(aliases))
    for name, data in tables.items():
        add_object(archive, dll, data, name)
    add_short_imports(archive, dll, exports, symbols, rows, machine)
    for name, default in aliases:
        add_object(archive, dll, alias_object(machine, name, default), name)
    return archive.finish()


def add_object(archive: ArchiveWriter, dll: bytes, data: bytes, symbol: bytes) -> None:
    archive.symbols.append(archive.arena.hold(memoryview(symbol)))
    archive.add_member(dll, memoryview(data))


def rows_and_aliases(exports: ExportList, symbols: SpanColumn) -> tuple[Column32, list[tuple[bytes, bytes]]]:
    """Older linkers cannot read an import that states its exported name, so a second name is an alias if it can be."""
    rows, aliases = Column32(symbols.arena), []
    for row in range(exports.flags.size):
        if exports.flags.get(row) & IS_PRIVATE:
            continue
        other = plain_twin(exports, symbols, row) if states_its_name(exports, symbols, row) else NOT_FOUND
        if other == NOT_FOUND:
            rows.append(row)
            continue
        prefixes = [IMPORT_PREFIX] if kind_of(exports, row) == IMPORT_DATA else [b"", IMPORT_PREFIX]
        aliases += [(prefix + symbols[row], prefix + symbols[other]) for prefix in prefixes]
    return rows, aliases


@cython.cfunc
def plain_twin(exports: ExportList, symbols: SpanColumn, row: int64_t) -> int64_t:
    """Exports are sorted by exported name, so only the nearest few can have the same one."""
    for other in range(max(row - NEIGHBOURS, 0), min(row + NEIGHBOURS + 1, exports.flags.size)):
        if exports.flags.get(other) & IS_PRIVATE or kind_of(exports, other) != kind_of(exports, row):
            continue
        is_twin: cython.bint = equal(imported_name(exports, other), imported_name(exports, row))
        if is_twin and not states_its_name(exports, symbols, other):
            return other
    return NOT_FOUND


@cython.cfunc
def states_its_name(exports: ExportList, symbols: SpanColumn, row: int64_t) -> cython.bint:
    return name_type_for(symbols.get(row), imported_name(exports, row)) == IMPORT_NAME_EXPORTAS


@cython.cfunc
def imported_name(exports: ExportList, row: int64_t) -> Span:
    return literal(b"") if exports.flags.get(row) & NO_NAME else exports.exported_name.get(row)


@cython.cfunc
@cython.nogil
def kind_of(exports: ExportList, row: int64_t) -> int64_t:
    flags = exports.flags.get(row)
    return IMPORT_CONST if flags & IS_CONSTANT else IMPORT_DATA if flags & IS_DATA else IMPORT_CODE


def add_short_imports(
    archive: ArchiveWriter, name: bytes, exports: ExportList, symbols: SpanColumn, rows: Column32, machine: int64_t
) -> None:
    arena: Arena = symbols.arena
    dll, header = arena.hold(memoryview(name)), arena.hold(memoryview(archive.header_for(name)))
    slot_names = Buffer(arena)
    for position in range(rows.size):
        row = rows.get(position)
        symbol, exported, kind = symbols.get(row), imported_name(exports, row), kind_of(exports, row)
        start = slot_names.append(literal(b"__imp_"))
        slot_names.append(symbol)
        archive.symbols.append(slot_names.part(start, slot_names.size - start))
        if kind != IMPORT_DATA:
            archive.symbols.append(symbol)
        archive.start_member(header, HEADER_SIZE + strings_size(symbol, dll, exported, name_type_for(symbol, exported)))
        hint = exports.ordinal.get(row) if exports.flags.get(row) & HAS_ORDINAL else 0
        append_short_import(archive.members, machine, symbol, dll, kind, exported, hint)


def alias_object(machine: int, name: bytes, default: bytes) -> bytes:
    writer = ObjectWriter(machine)
    safe_seh = FEATURE_SAFE_SEH if machine == IMAGE_FILE_MACHINE_I386 else 0
    writer.add_symbol(b"@comp.id", IMAGE_SYM_ABSOLUTE & MAX_U16, IMAGE_SYM_CLASS_STATIC)
    writer.add_symbol(b"@feat.00", IMAGE_SYM_ABSOLUTE & MAX_U16, IMAGE_SYM_CLASS_STATIC, safe_seh)
    writer.add_weak_symbol(name, writer.add_symbol(default, IMAGE_SYM_UNDEFINED, IMAGE_SYM_CLASS_EXTERNAL))
    return writer.finish()


def descriptor_object(machine: int, rva_relocation: int, dll: bytes, name: bytes, null_thunk: bytes) -> bytes:
    directory_section, name_section = 1, 2
    writer = ObjectWriter(machine)
    writer.add_symbol(name, directory_section, IMAGE_SYM_CLASS_EXTERNAL)
    writer.add_symbol(imports.DIRECTORY_SECTION, directory_section, IMAGE_SYM_CLASS_SECTION)
    targets = {
        imports.DESCRIPTOR_NAME: (imports.HINT_NAME_SECTION, name_section, IMAGE_SYM_CLASS_STATIC),
        imports.DESCRIPTOR_LOOKUP_TABLE: (imports.LOOKUP_SECTION, IMAGE_SYM_UNDEFINED, IMAGE_SYM_CLASS_SECTION),
        imports.DESCRIPTOR_ADDRESS_TABLE: (imports.ADDRESS_SECTION, IMAGE_SYM_UNDEFINED, IMAGE_SYM_CLASS_SECTION),
    }
    relocations = [(field, writer.add_symbol(*target), rva_relocation) for field, target in targets.items()]
    writer.add_symbol(NULL_DESCRIPTOR, IMAGE_SYM_UNDEFINED, IMAGE_SYM_CLASS_EXTERNAL)
    writer.add_symbol(null_thunk, IMAGE_SYM_UNDEFINED, IMAGE_SYM_CLASS_EXTERNAL)
    entry = bytes(imports.DESCRIPTOR_SIZE)
    writer.add_section(imports.DIRECTORY_SECTION, WRITABLE_DATA | alignment_flag(4), entry, relocations)
    writer.add_section(imports.HINT_NAME_SECTION, WRITABLE_DATA | alignment_flag(2), dll + b"\0")
    return writer.finish()


def null_descriptor_object(machine: int) -> bytes:
    writer = ObjectWriter(machine)
    entry = bytes(imports.DESCRIPTOR_SIZE)
    section = writer.add_section(imports.DIRECTORY_END_SECTION, WRITABLE_DATA | alignment_flag(4), entry)
    writer.add_symbol(NULL_DESCRIPTOR, section, IMAGE_SYM_CLASS_EXTERNAL)
    return writer.finish()


def null_thunk_object(machine: int, pointer_size: int, name: bytes) -> bytes:
    writer = ObjectWriter(machine)
    characteristics = WRITABLE_DATA | alignment_flag(pointer_size)
    section = writer.add_section(imports.ADDRESS_SECTION, characteristics, bytes(pointer_size))
    writer.add_section(imports.LOOKUP_SECTION, characteristics, bytes(pointer_size))
    writer.add_symbol(name, section, IMAGE_SYM_CLASS_EXTERNAL)
    return writer.finish()
