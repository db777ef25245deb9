"""The modules that no object stands behind: one for the thunks of each imported DLL, and the linker's own."""

from __future__ import annotations

import os

from ferrule import __version__
from ferrule.core.arguments import quote_windows
from ferrule.formats.codeview import linker_symbols as records
from ferrule.formats.codeview.records import CV_SIGNATURE_C13
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_WRITE
from ferrule.formats.pdb.dbi import Module
from ferrule.formats.pdb.msf import MsfWriter, pack_numbers
from ferrule.linkers.pe.debug_directory import absolute_path
from ferrule.linkers.pe.imports import imports_by_dll
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.state import Import, Link

LINKER_MODULE = b"* Linker *"
LINKER_NAME = f"Ferrule {__version__}".encode()
SIGNATURE = pack_numbers([CV_SIGNATURE_C13])


def add_import_modules(link: Link, layout: Layout, msf: MsfWriter, modules: list[Module]) -> dict[int, int]:
    """A debugger steps through a thunk if it has a record for it. Return the module of each thunk's section."""
    thunk_modules: dict[int, int] = {}
    for items in imports_by_dll(link):
        if thunks := [item for item in items if link.sections.output[item.thunk]]:
            dll = thunks[0].entry.dll
            library = os.fsencode(absolute_path(thunks[0].source.path, link.options.pdb_source_path))
            # Microsoft's linker has a module for the library's descriptor before that of its thunks.
            modules += [Module(dll, library), Module(b"Import:" + dll, library)]
            write_symbols(msf, modules[-1], thunk_symbols(link, layout, thunks))
            thunk_modules |= {item.thunk: len(modules) - 1 for item in thunks}
    return thunk_modules


def thunk_symbols(link: Link, layout: Layout, thunks: list[Import]) -> bytes:
    sections = link.sections
    stream = bytearray(SIGNATURE)
    stream += records.module_preamble(thunks[0].entry.dll, link.architecture.codeview_processor, LINKER_NAME)
    for item in thunks:
        number = sections.output[item.thunk]
        offset = sections.rva[item.thunk] - layout.outputs[number - 1].rva
        stream += records.thunk(item.entry.symbol, number, offset, sections.size[item.thunk], len(stream))
    return bytes(stream)


def add_linker_module(
    link: Link, layout: Layout, msf: MsfWriter, modules: list[Module], pdb_path: bytes | None
) -> None:
    """Without a path, as for a stripped PDB, it leaves out how and where the link was run."""
    options = link.options
    settings = {
        b"cwd": os.fsencode(options.pdb_source_path or os.getcwd()),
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


def write_symbols(msf: MsfWriter, module: Module, symbols: bytes) -> None:
    for space, data in module.reserve_stream(msf, memoryview(symbols), memoryview(b"")):
        msf.fill(space, data)
