"""Exports: the image's export table, and the import library and .def file that describe it to others."""

from __future__ import annotations

import os

from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, SpanColumn
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.errors import FerruleError
from ferrule.core.name_order import in_order_of_name
from ferrule.core.names import printable
from ferrule.formats.coff.export_list import IS_FORWARDER, ExportList
from ferrule.formats.pe.exports import MAX_ORDINAL, ExportTable
from ferrule.linkers.pe.decoration import decorate_exports
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.input_object import SyntheticObject
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import UNDEFINED, Symbols
from ferrule.linkers.pe.synthetic import add_relocation

LARGEST_EXPORTERS_SHOWN = 5


def require_exports(link: Link) -> list[int]:
    """Ask for the symbols of the new exports. Return the rows of those that no input offers by that very name."""
    exports: ExportList = link.exports
    symbols: Symbols = link.symbols
    first: int64_t = link.required_exports
    decorate_exports(link, first)
    link.required_exports = len(exports)
    reasons, roots, missing = [f"an export in {origin}" for origin in exports.origins], link.roots, []
    for row in range(first, exports.flags.size):
        if exports.flags.get(row) & IS_FORWARDER:
            continue
        symbol = symbols.intern(exports.target.get(row), digest_of(exports.target.get(row)))
        exports.symbol.set(row, symbol)
        if symbols.kind.get(symbol) == UNDEFINED:
            missing.append(row)
        else:
            symbols.refer_to(symbol)
            roots.setdefault(symbol, reasons[exports.origin.get(row)])
    return missing


def choose_exports(link: Link) -> ExportList:
    """Return the exports, each once, sorted by exported name and with their ordinals."""
    if exports_everything(link):
        from ferrule.linkers.pe.auto_export import export_everything

        export_everything(link)
    if link.options.add_stdcall_aliases:
        from ferrule.linkers.pe.auto_export import add_stdcall_aliases

        add_stdcall_aliases(link.exports)
    requests: ExportList = link.exports
    if not requests:
        return requests
    rows: Column32 = distinct_rows(link, requests)
    names, exports = SpanColumn(link.arena), ExportList(link.arena)
    for position in range(rows.size):
        names.append(requests.exported_name.get(rows.get(position)))
    order: Column32 = in_order_of_name(names)
    exports.origins = requests.origins
    for position in range(order.size):
        exports.add_row_of(requests, rows.get(order.get(position)))
    assign_ordinals(exports)
    return exports


def exports_everything(link: Link) -> bool:
    options = link.options
    return options.mingw and (options.dll and not link.exports if options.export_all is None else options.export_all)


def distinct_rows(link: Link, requests: ExportList) -> Column32:
    names, rows = DigestTable(link.arena, len(requests)), Column32(link.arena)
    for row in range(requests.flags.size):
        number = names.add(digest_of(requests.name.get(row)))
        if number == rows.size:
            rows.append(row)
            continue
        first = rows.get(number)
        if not requests.means_the_same(first, row) and requests.origin_of(first) == requests.origin_of(row):
            name = printable(requests.name[row])
            link.warn(f"{requests.origin_of(row)}: {name} is exported twice, in different ways; the first counts")
    return rows


def assign_ordinals(exports: ExportList) -> None:
    """New ones follow the highest that was given, and then fill the gaps."""
    if len(exports) > MAX_ORDINAL:
        raise too_many(exports)
    is_taken = Column8(exports.text.arena, MAX_ORDINAL + 1)
    ordinal: int64_t = 0
    for row in range(exports.flags.size):
        if exports.ordinal.get(row) and is_taken.get(exports.ordinal.get(row)):
            raise shared_ordinal(exports, row)
        is_taken.set(exports.ordinal.get(row), 1)
        ordinal = max(ordinal, exports.ordinal.get(row))
    for row in range(exports.flags.size):
        while not exports.ordinal.get(row):
            ordinal = ordinal % MAX_ORDINAL + 1
            exports.ordinal.set(row, 0 if is_taken.get(ordinal) else ordinal)


def shared_ordinal(exports: ExportList, row: int) -> FerruleError:
    ordinal = exports.ordinal[row]
    names = (printable(exports.name[each]) for each in (exports.ordinal.to_list().index(ordinal), row))
    return FerruleError(f"{' and '.join(names)} both have ordinal {ordinal}, in {exports.origin_of(row)}")


def too_many(exports: ExportList) -> FerruleError:
    from collections import Counter

    largest = Counter(map(exports.origin_of, range(len(exports)))).most_common(LARGEST_EXPORTERS_SHOWN)
    sources = "".join([f"\n>>> {count:,} from {origin}" for origin, count in largest])
    return FerruleError(f"too many exports: {len(exports):,}, and an image can have at most {MAX_ORDINAL:,}{sources}")


def build_export_table(link: Link, exports: ExportList) -> None:
    if not exports:
        return
    if any(name.startswith(b".edata") for name in link.groups.names):
        link.warn("an input has an export table of its own, in .edata, which is used instead of the exports asked for")
        return
    table = ExportTable(os.fsencode(os.path.basename(link.output_path)), exports)
    start: int64_t = link.label(link.add_section(b".edata", bytes(table.data.view()), placement=LAST))
    rva: int64_t = link.architecture.rva_relocation
    file: SyntheticObject = link.synthetic_object()
    for position in range(table.own_fields.size):
        add_relocation(file, table.own_fields.get(position), rva, start)
    for row in range(exports.flags.size):
        if exports.symbol.get(row):
            add_relocation(file, table.address_fields.get(row), rva, exports.symbol.get(row))


def write_export_files(link: Link, exports: ExportList) -> None:
    options = link.options
    if options.write_import_library and options.import_library and (exports or options.dll):
        from ferrule.linkers.pe.librarian import import_library_for

        library = import_library_for(link, exports)
        # Leaving an equal library alone spares a build tool from relinking all that uses it.
        if not (options.keep_unchanged_import_library and library.are_in(options.import_library)):
            library.write(link.outputs.create(options.import_library), link.workers)
    if options.output_definition_file:
        from ferrule.formats.coff.module_definition import write_module_definition

        link.outputs.write(options.output_definition_file, write_module_definition(exports))


def import_names(link: Link, exports: ExportList) -> SpanColumn:
    symbols: Symbols = link.symbols
    names = SpanColumn(link.arena)
    for row in range(exports.flags.size):
        names.append(exports.name.get(row))
        if default := symbols.alias.get(exports.symbol.get(row)):
            name = name_for_callers(link, exports.name[row], exports.target[row], symbols.name[default])
            names.set(row, names.arena.hold(memoryview(name)))
    return names


def name_for_callers(link: Link, name: bytes, target: bytes, found: bytes) -> bytes:
    """They refer to a function with the decoration that it turned out to have."""
    prefix = link.architecture.symbol_prefix
    plain = target.removeprefix(prefix)
    return found.replace(plain, name.removeprefix(prefix), 1) if plain + b"@" in found[: len(plain) + 2] else name
