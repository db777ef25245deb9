"""The modules that no object stands behind: one for the thunks of each imported DLL, and the linker's own."""

from __future__ import annotations

import os

from cython.cimports.libc.stdint import int64_t

from ferrule import __version__
from ferrule.core.arguments import quote_windows
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.core.span import borrow
from ferrule.formats.codeview import linker_symbols as records
from ferrule.formats.codeview.linker_symbols import append_thunk
from ferrule.formats.codeview.records import CV_SIGNATURE_C13
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_WRITE
from ferrule.formats.pdb.dbi import Module
from ferrule.formats.pdb.msf import MsfWriter, pack_numbers
from ferrule.linkers.pe.debuginfo.source_files import FullPaths
from ferrule.linkers.pe.imports import Import, imports_by_dll
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link

LINKER_MODULE = b"* Linker *"
LINKER_NAME = f"Ferrule {__version__}".encode()
SIGNATURE = pack_numbers([CV_SIGNATURE_C13])


def add_import_modules(link: Link, layout: Layout, msf: MsfWriter, modules: list[Module], paths: FullPaths) -> Column32:
    """A debugger steps through a thunk if it has a record for it. Return, by section, the module of each thunk."""
    item: Import
    sections: Sections = link.sections
    thunk_modules = Column32(link.arena)
    thunk_modules.add_sparse(len(sections))
    for items in imports_by_dll(link):
        if thunks := [item for item in items if sections.output.get(item.thunk)]:
            dll, library = thunks[0].entry.dll, paths.of(os.fsencode(thunks[0].source.path))
            # Microsoft's linker has a module for the library's descriptor before that of its thunks.
            modules += [Module(dll, library), Module(b"Import:" + dll, library)]
            write_symbols(msf, modules[-1], thunk_symbols(link, layout, thunks))
            for item in thunks:
                thunk_modules.set(item.thunk, len(modules) - 1)
    return thunk_modules


def thunk_symbols(link: Link, layout: Layout, thunks: list[Import]) -> memoryview:
    item: Import
    sections: Sections = link.sections
    stream = Buffer(link.arena)
    stream.extend(SIGNATURE)
    stream.extend(records.module_preamble(thunks[0].entry.dll, link.architecture.codeview_processor, LINKER_NAME))
    for item in thunks:
        name, number = memoryview(item.entry.symbol), sections.output.get(item.thunk)
        offset: int64_t = sections.rva.get(item.thunk) - layout.outputs[number - 1].rva
        append_thunk(stream, borrow(name), number, offset, sections.size.get(item.thunk))
    return stream.view()


def add_linker_module(
    link: Link, layout: Layout, msf: MsfWriter, modules: list[Module], paths: FullPaths, pdb_path: bytes | None
) -> None:
    """Without a path, as for a stripped PDB, it leaves out how and where the link was run."""
    options = link.options
    settings = {
        b"cwd": paths.folder,
        b"exe": b"ferrule-link",
        b"pdb": pdb_path or b"",
        b"cmd": os.fsencode(" ".join(map(quote_windows, options.command_line))),
    }
    stream = [SIGNATURE, records.module_preamble(LINKER_MODULE, link.architecture.codeview_processor, LINKER_NAME)]
    stream += [records.environment(settings)] if pdb_path else []
    for output in layout.outputs:
        stream.append(
            records.section(output.number, output.name, output.rva, output.virtual_size, output.characteristics)
        )
        for group in [] if options.mingw else output.groups:  # MinGW objects can have a group for each function
            rva, size = layout.extent([group])
            flags = group.characteristics | (IMAGE_SCN_MEM_WRITE if group.name.startswith(b".idata") else 0)
            stream.append(records.section_group(group.name, output.number, rva - output.rva, size, flags))
    modules.append(Module(LINKER_MODULE, b""))
    write_symbols(msf, modules[-1], b"".join(stream))


def write_symbols(msf: MsfWriter, module: Module, symbols: bytes | memoryview) -> None:
    module.stream = msf.new_stream()
    for space, data in module.reserve_stream(memoryview(symbols), memoryview(b"")):
        msf.fill(space, data)
