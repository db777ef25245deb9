"""The image's debug directory, which ties it to its PDB."""

from __future__ import annotations

import os
import struct

from ferrule.formats.pe import debug_directory as debug
from ferrule.linkers.pe.complete import BUILD_ID
from ferrule.linkers.pe.groups import LAST
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.sections import NO_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_FROM_LINKER


class DebugDirectory:
    def __init__(self) -> None:
        self.section = NO_SECTION
        self.records: dict[int, int] = {}  # for each type of entry, the section of its record

    def contents(self, link: Link, layout: Layout, time_stamp: int, guid: bytes) -> list[tuple[int, bytes]]:
        """Return what to write, and at which offsets of the file."""
        rvas = link.sections.rva
        writes = []
        for position, (kind, section) in enumerate(self.records.items()):
            size, offset = (link.sections.size[section], layout.file_offset(rvas[section])) if section else (0, 0)
            entry = layout.file_offset(rvas[self.section]) + position * debug.ENTRY.size
            writes.append((entry, debug.ENTRY.pack(time_stamp, kind, size, rvas[section], offset)))
            if kind == debug.IMAGE_DEBUG_TYPE_CODEVIEW:
                writes.append((offset + debug.CODEVIEW_GUID, guid))
        return writes


def add_debug_directory(link: Link) -> DebugDirectory:
    options = link.options
    records = {}
    if options.write_pdb or options.build_id:
        path = os.fsencode(recorded_pdb_path(link)) if options.write_pdb else b""
        records[debug.IMAGE_DEBUG_TYPE_CODEVIEW] = debug.codeview_record(bytes(debug.GUID_SIZE), path)
    if options.extended_characteristics:
        records[debug.IMAGE_DEBUG_TYPE_EX_DLLCHARACTERISTICS] = struct.pack("<I", options.extended_characteristics)
    if options.reproducible:
        records[debug.IMAGE_DEBUG_TYPE_REPRO] = b""
    directory = DebugDirectory()
    if records:
        name = b".cvinfo" if options.separate_debug_directory else b".buildid" if options.mingw else b".rdata"
        directory.section = link.add_section(name, bytes(debug.ENTRY.size * len(records)), alignment=4, placement=LAST)
        for kind, data in records.items():
            directory.records[kind] = link.add_section(name, data, alignment=4, placement=LAST) if data else NO_SECTION
    symbol = link.symbols.find(link.c_name(BUILD_ID))
    if symbol and link.symbols.flags[symbol] & IS_FROM_LINKER and debug.IMAGE_DEBUG_TYPE_CODEVIEW in records:
        link.define(symbol, directory.records[debug.IMAGE_DEBUG_TYPE_CODEVIEW], debug.CODEVIEW_GUID)
    return directory


def recorded_pdb_path(link: Link) -> str:
    options = link.options
    path = options.pdb_path or ""
    if options.pdb_alternate_path is None:
        return os.path.abspath(path)
    variables = {"_pdb": os.path.basename(path), "_ext": os.path.splitext(link.output_path)[1].lstrip(".")}
    parts = options.pdb_alternate_path.split("%")
    for position in range(1, len(parts), 2):
        is_closed = position + 1 < len(parts)
        literal = f"%{parts[position]}{'%' * is_closed}"
        parts[position] = variables.get(parts[position].lower(), literal) if is_closed else literal
    return "".join(parts)
