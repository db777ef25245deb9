"""The steps of writing the PDB. Each byte goes to the file once, from the thread that made it."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.pdb import info
from ferrule.formats.pdb.dbi import MAX_MODULES, DbiStream, Module
from ferrule.formats.pdb.msf import MsfWriter
from ferrule.formats.pe.debug_directory import AGE
from ferrule.linkers.pe.contents import Contents
from ferrule.linkers.pe.debug_directory import absolute_path
from ferrule.linkers.pe.debuginfo import types
from ferrule.linkers.pe.debuginfo.contributions import Contributions
from ferrule.linkers.pe.debuginfo.linker_modules import add_import_modules, add_linker_module
from ferrule.linkers.pe.debuginfo.modules import ModuleTables, write_modules
from ferrule.linkers.pe.debuginfo.publics import Publics
from ferrule.linkers.pe.debuginfo.source_files import SourceFiles
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.state import Link


class Pdb:
    """Steps that run side by side never both reserve space, so the file's layout does not depend on timing."""

    def __init__(self, link: Link) -> None:
        options = link.options
        assert options.pdb_path, "completed() names the PDB"
        self.link = link
        self.objects = link.input_objects()
        self.path = os.fsencode(absolute_path(options.pdb_path, options.pdb_source_path))
        self.msf = MsfWriter(link.outputs.create(options.pdb_path), options.pdb_page_size)
        self.fixed = [self.msf.new_stream() for _ in range(info.FIXED_STREAM_COUNT)]
        self.named_streams = {b"/LinkInfo": self.msf.new_stream().number}
        self.globals_stream, self.publics_stream, self.records_stream = (self.msf.new_stream() for _ in range(3))
        self.source_files = SourceFiles(options.pdb_source_path)

    def merge_types(self) -> None:
        """This needs no addresses, so it runs while the image is laid out."""
        self.types = types.merge_types(
            self.link, self.objects, self.fixed[info.TPI_STREAM], self.fixed[info.IPI_STREAM]
        )

    def plan_streams(self, layout: Layout, contents: Contents) -> None:
        link = self.link
        self.layout, self.relocator = layout, contents.relocator
        modules = self.object_modules()
        thunk_modules = add_import_modules(link, layout, self.msf, modules)
        add_linker_module(link, layout, self.msf, modules, self.path)
        if len(modules) > MAX_MODULES:
            raise FerruleError(f"{self.msf.file.path}: {len(modules):,} modules; a PDB holds at most {MAX_MODULES:,}")
        self.dbi = DbiStream(self.fixed[info.DBI_STREAM], modules)
        modules[-1].pdb_name = self.dbi.ec_names.add(self.path)
        self.contributions = Contributions(link, layout, contents.checksums, modules, thunk_modules)
        self.contributions.reserve(self.dbi.stream)
        self.publics = Publics(link, self.relocator, self.records_stream)
        self.tables = ModuleTables(link, modules, self.records_stream, self.source_files)

    def object_modules(self) -> list[Module]:
        base = self.link.options.pdb_source_path
        paths = {path: os.fsencode(absolute_path(path, base)) for path in {file.source.path for file in self.objects}}
        sources = (file.source for file in self.objects)
        return [Module(os.fsencode(source.member) or paths[source.path], paths[source.path]) for source in sources]

    def write_modules(self) -> None:
        write_modules(self.link, self.tables, self.types, self.relocator)
        self.globals_stream.append(self.tables.globals.hash_table(self.link.workers))

    def write_publics(self) -> None:
        self.publics.write()

    def write_contributions(self) -> None:
        self.contributions.write()

    def finish_pdb(self) -> bytes:
        """Return the PDB's GUID, which is a hash of its contents."""
        dbi, outputs = self.dbi, self.layout.outputs
        self.publics_stream.append(*self.publics.stream_parts)
        dbi.machine, dbi.age, dbi.sections = self.link.architecture.machine, AGE, list(outputs)
        dbi.globals_stream, dbi.publics_stream = self.globals_stream.number, self.publics_stream.number
        dbi.records_stream = self.records_stream.number
        dbi.section_headers_stream = self.add_stream(b"".join(output.header() for output in outputs))
        dbi.file_names = bytes(self.source_files.list_names)
        dbi.finish()
        self.named_streams[b"/names"] = self.add_stream(self.source_files.strings.pack())
        guid = self.msf.content_hash()
        self.fixed[info.INFO_STREAM].append(info.info_stream(guid, AGE, self.named_streams))
        self.msf.finish()
        return guid

    def add_stream(self, data: bytes) -> int:
        stream = self.msf.new_stream()
        stream.append(data)
        return stream.number
