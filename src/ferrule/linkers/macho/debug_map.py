"""The stabs that name each object and its source file."""

from __future__ import annotations

import os

from ferrule.core.columns import Column32
from ferrule.formats.macho.constants import N_AST, N_OSO, N_SO
from ferrule.linkers.macho.origins import read_origins
from ferrule.linkers.macho.state import InputObject, Link
from ferrule.linkers.macho.symbol_table import SymbolTable


def object_path(file: InputObject, folder: str, prefix: str) -> bytes:
    path, member = (file.debug_path, "") if file.debug_path else (file.source.path, file.source.member)
    path = (path if path.startswith("/") else folder + path).removeprefix(prefix)
    return os.fsencode(f"{path}({member})" if member else path)


def modification_time(link: Link, file: InputObject) -> int:
    """Zero tells a debugger not to check, and keeps the output the same from one build to the next."""
    if not link.options.records_times:
        return 0
    if file.debug_path:
        return link.kept_objects.get(file.debug_path, 0)
    if file.source.member:
        return int(date) if (date := bytes(file.member_date).strip()).isdigit() else 0
    return int(os.path.getmtime(file.source.path))


def find_origins(link: Link) -> tuple[Column32, list[tuple[bytes, bytes, int]]]:
    """Return each symbol's object, and each object's source, path and time. One with no DWARF has no source."""
    files, folder, origins = link.tables.files, os.path.join(os.getcwd(), ""), link.symbols.file.copy()
    prefix = folder if link.options.oso_prefix == "." else os.path.expanduser(link.options.oso_prefix)
    objects = [(b"", b"", 0)] * len(link.objects)
    for number, file in enumerate(link.objects):
        if name := files.source_name[number]:
            source = name if name.startswith(b"/") else files.source_folder[number].rstrip(b"/") + b"/" + name
            objects[number] = source, object_path(file, folder, prefix), modification_time(link, file)
        elif number:
            objects += read_origins(link.tables, number, file.source.data, origins, len(objects))
    return origins, objects


def add_debug_map(link: Link, table: SymbolTable) -> None:
    table.stabs.extend([table.add_stab(N_AST, os.fsencode(module)) for module in link.options.ast_paths])
    origins, objects = find_origins(link)
    openings = Column32(link.arena, 2 * len(objects))
    for number, (source, path, time) in enumerate(objects):
        if source:
            openings[2 * number] = table.add_stab(N_SO, source)
            openings[2 * number + 1] = table.add_stab(N_OSO, path, link.architecture.subtype, 1, time)
    if any(openings.view()):
        table.add_debug_map(origins, openings)
