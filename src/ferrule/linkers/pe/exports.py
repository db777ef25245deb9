"""Exports: the image's export table, and the import library and .def file that describe it to others."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.formats.coff.export_request import ExportRequest
from ferrule.formats.coff.short_import import IMPORT_CODE, IMPORT_CONST, IMPORT_DATA, ShortImport
from ferrule.formats.pe.exports import MAX_ORDINAL, ExportTable
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.state import Link

LARGEST_EXPORTERS_SHOWN = 5


def choose_exports(link: Link) -> list[ExportRequest]:
    """Return the exports, each once, sorted by exported name and with their ordinals."""
    requests = link.exports
    if exports_everything(link):
        from ferrule.linkers.pe.auto_export import export_everything

        requests += export_everything(link)
    if link.options.add_stdcall_aliases:
        from ferrule.linkers.pe.auto_export import stdcall_aliases

        requests += stdcall_aliases(requests)
    by_name: dict[bytes, ExportRequest] = {}
    for request in requests:
        first = by_name.setdefault(request.name, request)
        if first.origin == request.origin and first.meaning() != request.meaning():
            link.warn(
                f"{request.origin}: {printable(request.name)} is exported twice, in different ways; the first counts"
            )
    exports = sorted(by_name.values(), key=lambda export: export.exported_name)
    assign_ordinals(exports)
    return exports


def exports_everything(link: Link) -> bool:
    options = link.options
    return options.mingw and (options.dll and not link.exports if options.export_all is None else options.export_all)


def assign_ordinals(exports: list[ExportRequest]) -> None:
    taken: dict[int, ExportRequest] = {}
    for export in exports:
        if export.ordinal and (other := taken.setdefault(export.ordinal, export)) is not export:
            raise FerruleError(
                f"{printable(other.name)} and {printable(export.name)} both have ordinal {export.ordinal}"
            )
    if len(exports) > MAX_ORDINAL:
        raise too_many(exports)
    after_highest = max(taken, default=0) + 1
    ordinals = (
        (*range(after_highest, MAX_ORDINAL + 1), *range(1, after_highest)) if taken else range(1, MAX_ORDINAL + 1)
    )
    free = (ordinal for ordinal in ordinals if ordinal not in taken)
    for export in exports:
        export.ordinal = export.ordinal or next(free)


def too_many(exports: list[ExportRequest]) -> FerruleError:
    from collections import Counter

    largest = Counter(export.origin for export in exports).most_common(LARGEST_EXPORTERS_SHOWN)
    sources = "".join(f"\n>>> {count:,} from {origin}" for origin, count in largest)
    return FerruleError(f"too many exports: {len(exports):,}, and an image can have at most {MAX_ORDINAL:,}{sources}")


def build_export_table(link: Link, exports: list[ExportRequest]) -> None:
    if not exports:
        return
    if any(group.name.startswith(b".edata") for group in link.groups.all):
        link.warn("an input has an export table of its own, in .edata, which is used instead of the exports asked for")
        return
    table = ExportTable(os.fsencode(os.path.basename(link.output_path)), exports)
    rva, start = link.architecture.rva_relocation, link.symbols.add_unnamed()
    relocations = [(field, rva, start) for field in table.own_fields]
    relocations += [(field, rva, link.symbols.find(name)) for field, name in table.symbol_fields.items()]
    link.define(start, link.add_section(b".edata", table.data, relocations, placement=LAST))


def write_export_files(link: Link, exports: list[ExportRequest]) -> None:
    options = link.options
    if options.write_import_library and options.import_library and (exports or options.dll):
        library = import_library(link, exports)
        # Leaving an equal library alone spares a build tool from relinking all that uses it.
        if not (options.keep_unchanged_import_library and holds(options.import_library, library)):
            link.outputs.write(options.import_library, library)
    if options.output_definition_file:
        from ferrule.formats.coff.module_definition import write_module_definition

        link.outputs.write(options.output_definition_file, write_module_definition(exports))


def import_library(link: Link, exports: list[ExportRequest]) -> bytes:
    from ferrule.formats.coff.import_library import write_import_library

    arch = link.architecture
    dll = os.fsencode(link.options.import_name or os.path.basename(link.output_path))
    public = [export for export in exports if not export.is_private]
    entries = [short_import(link, export, dll) for export in public]
    return write_import_library(dll, entries, arch.machine, arch.pointer_size, arch.rva_relocation)


def short_import(link: Link, export: ExportRequest, dll: bytes) -> ShortImport:
    kind = IMPORT_CONST if export.is_constant else IMPORT_DATA if export.is_data else IMPORT_CODE
    symbols, name = link.symbols, export.name
    found = symbols.name[symbols.alias[symbols.find(export.symbol)]] if export.symbol else b""
    plain, plain_name = (part.removeprefix(link.architecture.symbol_prefix) for part in (export.symbol, name))
    if plain + b"@" in found[: len(plain) + 2]:  # callers refer to it with the decoration that it turned out to have
        name = found.replace(plain, plain_name, 1)
    exported_name = b"" if export.no_name else export.exported_name
    return ShortImport(link.architecture.machine, name, dll, kind, exported_name, export.hint)


def holds(path: str, data: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(data) + 1) == data
    except OSError:
        return False
