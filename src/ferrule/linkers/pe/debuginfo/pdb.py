"""The steps of writing the PDB. Each byte goes to the file once, from the thread that made it."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.pdb import dbi, info
from ferrule.formats.pdb.dbi import MAX_MODULES, DbiStream, Module
from ferrule.formats.pdb.msf import MsfWriter
from ferrule.formats.pe.debug_directory import AGE
from ferrule.linkers.pe.contents import Contents
from ferrule.linkers.pe.debuginfo import types
from ferrule.linkers.pe.debuginfo.contributions import Contributions
from ferrule.linkers.pe.debuginfo.linker_modules import add_import_modules, add_linker_module
from ferrule.linkers.pe.debuginfo.modules import ModuleTables, write_modules
from ferrule.linkers.pe.debuginfo.publics import Publics
from ferrule.linkers.pe.debuginfo.source_files import FullPaths, SourceFiles
from ferrule.linkers.pe.debuginfo.type_sources import TypeSources
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.state import Link


class Pdb:
    """Steps that run side by side never both reserve space, so the file's layout does not depend on timing."""

    def __init__(self, link: Link, path: str, *, stripped: bool = False) -> None:
        options = link.options
        self.link = link
        self.stripped = stripped
        self.objects = link.input_objects()
        self.type_sources = TypeSources(link, [] if stripped else self.objects)
        self.paths = FullPaths(options.pdb_source_path)
        self.path = self.paths.of(os.fsencode(path))
        self.msf = MsfWriter(link.outputs.create(path), options.pdb_page_size, link.arena)
        self.fixed = [self.msf.new_stream() for _ in range(info.FIXED_STREAM_COUNT)]
        self.named_streams = {b"/LinkInfo": self.msf.new_stream().number}
        self.globals_stream, self.publics_stream, self.records_stream = (self.msf.new_stream() for _ in range(3))
        self.source_files = SourceFiles(self.paths)

    def merge_types(self) -> None:
        """This needs no addresses, so it runs while the image is laid out."""
        streams = self.fixed[info.TPI_STREAM], self.fixed[info.IPI_STREAM]
        relink = None if self.stripped else self.link.relink
        self.types = types.merge_types(self.link, self.type_sources.in_rounds(), *streams, relink)

    def check_definitions(self) -> None:
        if self.link.options.warn_odr:
            from ferrule.linkers.pe.debuginfo.odr import report_differing_definitions

            report_differing_definitions(self.link, self.types)
        if self.link.options.count_type_usage:
            from ferrule.linkers.pe.debuginfo.type_usage import report_type_usage

            report_type_usage(self.link, self.type_sources, self.types)

    def list_contents(self, layout: Layout, contents: Contents) -> None:
        """This reserves no space, so it can run beside `merge_types`."""
        self.layout, self.contents, self.relocator = layout, contents, contents.relocator
        self.modules = self.object_modules()
        self.publics = Publics(self.link, self.relocator)

    def plan_streams(self) -> None:
        link, layout, modules = self.link, self.layout, self.modules
        with_symbols = set(self.type_sources.objects_with_symbols())
        for file, module in zip(self.objects, modules, strict=True):
            if file in with_symbols:
                module.stream = self.msf.new_stream()
        thunk_modules = add_import_modules(link, layout, self.msf, modules, self.paths)
        add_linker_module(link, layout, self.msf, modules, self.paths, None if self.stripped else self.path)
        if len(modules) > MAX_MODULES:
            raise FerruleError(f"{self.msf.file.path}: {len(modules):,} modules; a PDB holds at most {MAX_MODULES:,}")
        self.dbi = DbiStream(self.fixed[info.DBI_STREAM], modules)
        modules[-1].pdb_name = self.dbi.ec_names.add(self.path)
        self.contributions = Contributions(link, layout, self.contents.checksums, modules, thunk_modules)
        self.contributions.reserve(self.dbi.stream)
        self.publics.reserve(self.records_stream)
        self.tables = ModuleTables(link, modules, self.records_stream, self.source_files)

    def object_modules(self) -> list[Module]:
        sources = [file.source for file in self.objects]
        paths = {path: self.paths.of(os.fsencode(path)) for path in {source.path for source in sources}}
        return [Module(os.fsencode(each.member) or paths[each.path], paths[each.path]) for each in sources]

    def write_modules(self) -> None:
        write_modules(self.link, self.tables, self.type_sources, self.types, self.relocator)

    def index_globals(self) -> None:
        self.globals_index = self.tables.globals.hash_table(self.link.workers)

    def write_publics(self) -> None:
        self.publics.write()

    def write_contributions(self) -> None:
        self.contributions.write()

    def finish_pdb(self, guid: bytes | None = None) -> bytes:
        """Return the PDB's GUID, which is a hash of its contents unless it is given."""
        self.globals_stream.append(self.globals_index)
        for name, data in ({} if self.stripped else self.attachments()).items():
            self.named_streams[name] = self.add_stream(data)
        self.named_streams[b"/names"] = self.add_stream(self.source_files.strings.pack())
        self.link.counts["Output PDB strings"] = len(self.source_files.strings.offsets)
        guid = guid or self.msf.content_hash()
        self.fixed[info.INFO_STREAM].append(info.info_stream(guid, AGE, self.named_streams))
        self.msf.finish()
        if self.link.options.stripped_pdb_path and not self.stripped:
            self.write_stripped_copy(self.link.options.stripped_pdb_path, guid)
        return guid

    def finish_dbi(self) -> None:
        self.publics_stream.append(*self.publics.stream_parts)
        stream, outputs, frames = self.dbi, self.layout.outputs, self.tables.frames
        stream.machine, stream.age, stream.sections = self.link.architecture.machine, AGE, list(outputs)
        stream.globals_stream, stream.publics_stream = self.globals_stream.number, self.publics_stream.number
        stream.records_stream = self.records_stream.number
        stream.flags = dbi.IS_STRIPPED if self.stripped else 0
        stream.file_names = bytes(self.source_files.list_names)
        optional: dict[int, bytes | memoryview] = {
            dbi.OLD_FRAME_DATA_STREAM: frames.old.view(),
            dbi.SECTION_HEADERS_STREAM: b"".join(output.header() for output in outputs),
            dbi.FRAME_DATA_STREAM: frames.new.view(),
        }
        for position, data in optional.items():
            if data:
                stream.debug_streams[position] = self.add_stream(data)
        stream.finish()

    def attachments(self) -> dict[bytes, bytes]:
        options, files = self.link.options, self.link.files
        streams = {name: bytes(files.open(path).data) for name, path in options.pdb_streams.items()}
        if options.natvis_files:
            from ferrule.formats.pdb.injected_sources import injected_streams

            contents = {os.fsencode(path): bytes(files.open(path).data) for path in options.natvis_files}
            streams |= injected_streams(contents, self.source_files.strings)
        return streams

    def write_stripped_copy(self, path: str, guid: bytes) -> None:
        """It has what a stack trace needs, and no types, private symbols or lines."""
        copy = Pdb(self.link, path, stripped=True)
        counts = dict(self.link.counts)
        copy.merge_types()
        copy.list_contents(self.layout, self.contents)
        copy.plan_streams()
        copy.tables.frames.add_all_of(self.tables.frames)
        copy.index_globals()
        copy.write_publics()
        copy.write_contributions()
        copy.finish_dbi()
        copy.finish_pdb(guid)
        self.link.counts.update(counts)

    def add_stream(self, data: bytes | memoryview) -> int:
        stream = self.msf.new_stream()
        stream.append(data)
        return stream.number
