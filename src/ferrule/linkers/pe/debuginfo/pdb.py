"""Writing the PDB, as its list of steps. Each byte goes to the file once, from the thread that made it."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.timing import Timings
from ferrule.formats.pdb import info
from ferrule.formats.pdb.dbi import MAX_MODULES, DbiStream, Module
from ferrule.formats.pdb.msf import MsfWriter, Stream
from ferrule.formats.pe.debug_directory import AGE
from ferrule.linkers.pe.contents import Contents
from ferrule.linkers.pe.debug_directory import absolute_path
from ferrule.linkers.pe.debuginfo.contributions import list_contributions
from ferrule.linkers.pe.debuginfo.linker_modules import add_import_modules, add_linker_module
from ferrule.linkers.pe.debuginfo.modules import ModuleTables, write_modules
from ferrule.linkers.pe.debuginfo.publics import Publics
from ferrule.linkers.pe.debuginfo.source_files import SourceFiles
from ferrule.linkers.pe.debuginfo.types import merge_types
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.state import Link


class Pdb:
    def __init__(self, link: Link, layout: Layout, contents: Contents) -> None:
        options = link.options
        assert options.pdb_path, "completed() names the PDB"
        self.link = link
        self.layout = layout
        self.contents = contents
        self.path = os.fsencode(absolute_path(options.pdb_path, options.pdb_source_path))
        self.msf = MsfWriter(link.outputs.create(options.pdb_path), options.pdb_page_size)
        self.fixed = [self.msf.new_stream() for _ in range(info.FIXED_STREAM_COUNT)]
        self.named_streams = {b"/LinkInfo": self.msf.new_stream().number}
        self.globals_stream, self.publics_stream, self.records_stream = (self.msf.new_stream() for _ in range(3))
        self.source_files = SourceFiles(options.pdb_source_path)
        self.dbi = DbiStream([self.module_of(file) for file in link.input_objects()])
        self.thunk_modules: dict[int, int] = {}

    def module_of(self, file: InputObject) -> Module:
        path = os.fsencode(absolute_path(file.source.path, self.link.options.pdb_source_path))
        return Module(os.fsencode(file.source.member) or path, path)

    def add_stream(self, data: bytes) -> Stream:
        stream = self.msf.new_stream()
        stream.append(data)
        return stream


def write_pdb(link: Link, layout: Layout, contents: Contents, timings: Timings) -> bytes:
    """Return the PDB's GUID, which is a hash of its contents."""
    run = timings.run
    pdb = Pdb(link, layout, contents)
    run(add_linker_modules, pdb)
    tables = ModuleTables(link, pdb.dbi.modules, pdb.records_stream, pdb.source_files)
    publics = run(list_publics, pdb)
    types = run(merge_types, link, pdb.fixed[info.TPI_STREAM], pdb.fixed[info.IPI_STREAM])
    run(write_modules, link, tables, types, contents.relocator)
    run(write_indexes, pdb, tables, publics)
    return run(finish_pdb, pdb)


def add_linker_modules(pdb: Pdb) -> None:
    modules = pdb.dbi.modules
    pdb.thunk_modules = add_import_modules(pdb.link, pdb.layout, pdb.msf, modules)
    add_linker_module(pdb.link, pdb.layout, pdb.msf, modules, pdb.path)
    modules[-1].pdb_name = pdb.dbi.ec_names.add(pdb.path)
    if len(modules) > MAX_MODULES:
        raise FerruleError(f"{pdb.msf.file.path}: a PDB holds at most {MAX_MODULES:,} modules, and there are {len(modules):,}")


def list_publics(pdb: Pdb) -> Publics:
    publics = Publics(pdb.link, pdb.contents.relocator)
    pdb.link.counts["Public symbol records"] = len(publics.rvas)
    return publics


def write_indexes(pdb: Pdb, tables: ModuleTables, publics: Publics) -> None:
    link, dbi = pdb.link, pdb.dbi
    publics_start = pdb.records_stream.size
    pdb.globals_stream.append(tables.globals.hash_table(0))
    pdb.records_stream.append(publics.index.records.view())
    pdb.publics_stream.append(*publics.index.publics_stream(publics_start, publics.rvas))
    dbi.contributions = list_contributions(link, pdb.layout, pdb.contents.checksums, dbi.modules, pdb.thunk_modules)


def finish_pdb(pdb: Pdb) -> bytes:
    dbi, outputs = pdb.dbi, pdb.layout.outputs
    dbi.machine, dbi.age, dbi.sections = pdb.link.architecture.machine, AGE, list(outputs)
    dbi.globals_stream, dbi.publics_stream = pdb.globals_stream.number, pdb.publics_stream.number
    dbi.records_stream = pdb.records_stream.number
    dbi.section_headers_stream = pdb.add_stream(b"".join(output.header() for output in outputs)).number
    dbi.file_names = bytes(pdb.source_files.list_names)
    pdb.fixed[info.DBI_STREAM].append(*dbi.pack())
    pdb.named_streams[b"/names"] = pdb.add_stream(pdb.source_files.strings.pack()).number
    guid = pdb.msf.content_hash()
    pdb.fixed[info.INFO_STREAM].append(info.info_stream(guid, AGE, pdb.named_streams))
    pdb.msf.finish()
    return guid
