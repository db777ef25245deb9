"""Cutting a PE image into pieces."""

from __future__ import annotations

import ntpath
import os

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.names import printable
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_I386, MACHINE_NAMES
from ferrule.formats.pdb.dbi_reader import DbiReader, ModuleEntry
from ferrule.formats.pdb.reader import PdbReader
from ferrule.formats.pe.image_reader import IMAGE_DIRECTORY_ENTRY_SECURITY, ImageReader
from ferrule.report.size.binary import Binary, Owner, Region
from ferrule.report.size.pe_marks import PeMarker
from ferrule.report.size.pieces import LINKER, UNKNOWN, Marks

LINKERS_MODULES = b"* Linker"


def read_pe(source: Source, files: InputFiles, pdb_path: str | None) -> Binary:
    binary = Binary(source.data)
    image = ImageReader(binary.arena, source.data)
    binary.format = f"PE {MACHINE_NAMES.get(image.machine, hex(image.machine))}"
    binary.symbol_prefix = b"_" if image.machine == IMAGE_FILE_MACHINE_I386 else b""
    marks = Marks(binary.arena)
    marker = PeMarker(marks, [each.rva for each in image.sections], [each.virtual_size for each in image.sections])
    if pdb := find_pdb(source.path, image, files, pdb_path, binary.warnings):
        with pdb:
            mark_from_pdb(DbiReader(PdbReader(pdb.data)), marker, binary)
    else:
        marker.mark_symbol_table(image.tables)
    marks.sort()
    sections = [
        Region(printable(each.name), each.file_offset, each.raw_size, UNKNOWN, marks, each.rva, each.virtual_size)
        for each in image.sections
    ]
    signature_at, signature_size = image.directories[IMAGE_DIRECTORY_ENTRY_SECURITY]
    tables = [Region("[symbol table]", *image.symbols_range), Region("[signature]", signature_at, signature_size)]
    binary.account_for([Region("[headers]", 0, image.headers_size), *sections, *tables])
    return binary


def find_pdb(path: str, image: ImageReader, files: InputFiles, given: str | None, warnings: list[str]) -> Source | None:
    """A PDB of another build would give figures that look right and are not, so its GUID must be the image's."""
    guid, recorded = image.pdb_reference() or (b"", b"")
    if given is not None:
        if guid_of(pdb := files.open(given)) != guid:
            raise FerruleError(f"{given} is not the PDB of {path}: they come from different links")
        return pdb
    name, problem = os.fsdecode(recorded), "it has no PDB"
    if name:
        beside = [os.path.join(os.path.dirname(path), ntpath.basename(name)), os.path.splitext(path)[0] + ".pdb"]
        problem = f"its PDB, {name}, was not found"
        for candidate in filter(os.path.isfile, [*beside, name]):
            if guid_of(pdb := files.open(candidate)) == guid:
                return pdb
            problem = f"{candidate} is from another link"
    lost = "libraries and objects" if image.symbols_range[1] else "libraries, objects and symbols"
    warnings.append(f"{path}: {problem}, so {lost} are unknown")
    return None


def guid_of(pdb: Source) -> bytes:
    with pdb:
        return PdbReader(pdb.data).guid()


def mark_from_pdb(dbi: DbiReader, marker: PeMarker, binary: Binary) -> None:
    owners = [owner_of(module, binary) for module in dbi.modules]
    marker.mark_contributions(dbi.contributions, dbi.contribution_size, owners)
    marker.mark_globals(dbi.global_symbols())
    for module in dbi.modules:
        marker.mark_statics(dbi.symbols_of(module))


def owner_of(module: ModuleEntry, binary: Binary) -> int:
    if module.name.startswith(LINKERS_MODULES):
        return LINKER
    name, file = printable(module.name), printable(module.object_name)
    return binary.owner_number(Owner(name) if file in ("", name) else Owner(file, name.removeprefix("Import:")))
