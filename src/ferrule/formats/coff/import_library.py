"""Writing import libraries.

An import library is an archive with a short import for each export, after three small objects. Those are for
linkers that build the import table by gathering `.idata$N` sections: the DLL's entry in the import directory, the
empty entry that ends the directory, and the empty slots that end the DLL's lookup and address tables.
"""

from __future__ import annotations

from ferrule.core.numbers import MAX_U16
from ferrule.formats.archive.writer import NewMember, write_archive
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
from ferrule.formats.coff.object_writer import ObjectWriter
from ferrule.formats.coff.short_import import IMPORT_NAME_EXPORTAS, ShortImport, name_type_for, write_short_import
from ferrule.formats.pe import imports

NULL_DESCRIPTOR = b"__NULL_IMPORT_DESCRIPTOR"


def write_import_library(
    dll: bytes, entries: list[ShortImport], machine: int, pointer_size: int, rva_relocation: int
) -> bytes:
    stem = dll.rpartition(b".")[0] or dll
    descriptor, null_thunk = b"__IMPORT_DESCRIPTOR_" + stem, b"\x7f" + stem + b"_NULL_THUNK_DATA"
    return write_archive(
        [
            NewMember(dll, descriptor_object(machine, rva_relocation, dll, descriptor, null_thunk), [descriptor]),
            NewMember(dll, null_descriptor_object(machine), [NULL_DESCRIPTOR]),
            NewMember(dll, null_thunk_object(machine, pointer_size, null_thunk), [null_thunk]),
            *export_members(dll, entries),
        ]
    )


def export_members(dll: bytes, entries: list[ShortImport]) -> list[NewMember]:
    """Older linkers cannot read an import that states its exported name, so a second name is an alias if it can be."""
    renamed = {entry for entry in entries if name_type_for(entry) == IMPORT_NAME_EXPORTAS}
    plain = {(entry.exported_name, entry.kind): entry for entry in entries if entry not in renamed} if renamed else {}
    members, aliases = [], []
    for entry in entries:
        if entry in renamed and (target := plain.get((entry.exported_name, entry.kind))):
            names = zip(entry.defined_names()[::-1], target.defined_names()[::-1], strict=True)
            aliases += [NewMember(dll, alias_object(entry.machine, name, default), [name]) for name, default in names]
        else:
            members.append(NewMember(dll, write_short_import(entry), entry.defined_names()))
    return members + aliases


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
