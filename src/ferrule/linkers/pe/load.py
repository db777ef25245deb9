"""Loading inputs, in the order that decides which definition wins.

There is one queue. It starts with the command line, and archive members and default libraries join its end when they
are asked for. So every named object is loaded before any member, and an archive can serve an object that comes
after it. That is lld-link's order.

The queue is taken a wave at a time. Threads scan a wave's objects, while their symbols are resolved in order.
"""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import Source
from ferrule.core.threads import SMALLEST_THREADED
from ferrule.formats.coff import identify
from ferrule.formats.coff.object import CoffObject
from ferrule.formats.coff.symbol_names import machine_of
from ferrule.linkers.pe.directives import Directives
from ferrule.linkers.pe.imports import Import, add_import_sections, define_import_symbols
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.libraries import ArchiveLibrary, DllLibrary, Library, is_linkable
from ferrule.linkers.pe.options import Input
from ferrule.linkers.pe.resolve import Resolver
from ferrule.linkers.pe.scan import Scanner
from ferrule.linkers.pe.search import FileSearch, library_file_name, search_for
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.ir.lto.bitcode_file import BitcodeFile
    from ferrule.linkers.pe.relink.scans import Scans
    from ferrule.linkers.pe.relink.steps import Relink

SMALLEST_SHARED = 24 << 10
MANY_SECTIONS = 50_000
REFUSALS = {
    identify.WHOLE_PROGRAM_OBJECT: "only Microsoft's linker can read an object compiled with /GL; compile without it",
    identify.IMAGE: "a DLL or an executable cannot be a member of an archive",
    identify.ARCHIVE: "an archive cannot be a member of another archive",
    identify.UNKNOWN: "not a COFF object, an archive, an import library or a resource file",
}
LIBRARY_KINDS = {identify.ARCHIVE: ArchiveLibrary, identify.IMAGE: DllLibrary}

Request = Input | Source | tuple[Library, int]  # a file, a generated object or a member
Opened = Library | Import | tuple[Source, CoffObject]
Registered = Library | Import | InputObject


@cython.final
@cython.cclass
class Loader:
    link: Link
    relink: Relink | None
    search: FileSearch
    resolver: Resolver
    directives: Directives
    queue: list[Request]
    bitcode: dict[Source, BitcodeFile]  # still to be compiled, by its stand-in
    libraries: list[Library]
    stages: list[LoadStages]
    seen_files: set[tuple[int, int]]
    seen_library_names: set[str]
    loaded: list[object]
    prefers_bitcode: cython.bint
    last_machine: int64_t  # which the link is known to accept

    def __init__(self, link: Link) -> None:
        options = link.options
        self.link, self.relink, self.loaded = link, link.relink, link.diagnostics.loaded
        self.search = link.search = search_for(link)
        self.resolver = Resolver(link.sections, link.symbols, options.mingw, bool(options.allow_duplicate_weak))
        self.directives = Directives(link)
        self.queue, self.bitcode, self.libraries, self.stages = [], {}, [], []
        self.seen_files, self.seen_library_names = set(), set()
        self.prefers_bitcode = options.use_embedded_bitcode

    def add_named_inputs(self) -> None:
        options = self.link.options
        named_whole = {self.search.identity(self.search.find_input(name) or name) for name in options.whole_archives}
        for file in options.inputs:
            path = self.search.find_input(file.path) or file.path
            whole = options.all_archives_whole or (bool(named_whole) and self.search.identity(path) in named_whole)
            is_as_given = path == file.path and not whole
            self.enqueue(
                file if is_as_given else Input(path, whole_archive=whole or file.whole_archive, lazy=file.lazy)
            )

    @cython.cfunc
    def enqueue(self, file: Input) -> None:
        key = self.search.identity(file.path)
        if key not in self.seen_files:
            self.queue.append(file)
        if key is not None:
            self.seen_files.add(key)

    def add_default_library(self, name: str, origin: str) -> None:
        options = self.link.options
        key = library_file_name(name).lower()
        excluded = (os.path.basename(library_file_name(other)).lower() for other in options.excluded_libraries)
        if key in self.seen_library_names or not options.use_default_libraries or os.path.basename(key) in excluded:
            return
        self.seen_library_names.add(key)
        if path := self.search.find_library(name, mingw=options.mingw):
            self.enqueue(Input(path))
        else:
            self.link.diagnostics.errors.append(f"cannot find {library_file_name(name)}, which {origin} asks for")

    def load_queue(self) -> bool:
        """Load until nothing more is asked for, and tell whether there was anything."""
        self.enqueue_wanted_members()
        had_work = bool(self.queue)
        while self.queue:
            self.load_wave(self.open_wave())
        self.link.diagnostics.checkpoint()
        return had_work

    def take_machine_from_lazy_objects(self) -> None:
        """If nothing is loaded yet, only these can tell how the entry point's name is spelled."""
        from ferrule.linkers.pe.members import as_native

        for library in self.libraries:
            if type(library) is Library and not self.link.machine_origin:
                self.link.use_machine(machine_of(self.link.arena, as_native(library.source)), library.source)

    @cython.cfunc
    def enqueue_wanted_members(self) -> None:
        if not self.resolver.symbols.wanted_members.size:
            return
        for number, member in self.resolver.symbols.take_wanted():
            library = self.libraries[number]
            if member not in library.loaded:
                library.loaded.add(member)
                self.queue.append((library, member))

    def open_wave(self) -> list[Opened]:
        """This touches neither the symbols nor the sections."""
        wave, self.queue = self.queue, []
        paths = [request.path for request in wave if isinstance(request, Input)]
        files = self.link.files
        is_recalling = self.relink is not None and not self.relink.state.is_saving
        sources = iter(map(files.open, paths) if is_recalling else files.open_all(paths, self.link.workers))
        inputs: list[Opened] = []
        for request in wave:
            if isinstance(request, tuple):
                inputs += self.read_header(request[0].member(request[1]), None)
            elif isinstance(request, Input):
                inputs += self.open(request, next(sources))
            else:
                inputs += self.read_header(request, None)
        return inputs

    def load_wave(self, inputs: list[Opened]) -> None:
        size = sum([len(item[0].data) for item in inputs if isinstance(item, tuple)])
        batches = in_batches(self.register(inputs))
        unused = list(self.stages)  # members can ask for one another in thousands of waves
        self.link.workers.pipeline(batches, lambda: self.next_stages(unused), worthwhile=size >= SMALLEST_THREADED)

    def next_stages(self, unused: list[LoadStages]) -> LoadStages:
        try:
            return unused.pop()
        except IndexError:
            stages = LoadStages(self)
            self.stages.append(stages)
            return stages

    @cython.cfunc
    def open(self, file: Input, source: Source) -> list[Opened]:
        kind = identify.OBJECT if self.outline_of(source) else identify.identify(source.data)
        if kind not in LIBRARY_KINDS and not (file.lazy and kind in (identify.OBJECT, identify.BITCODE)):
            return self.read_header(source, kind)
        with source:
            library = LIBRARY_KINDS.get(kind, Library)(self.link, source, len(self.libraries))
            self.libraries.append(library)
            if not file.whole_archive or kind != identify.ARCHIVE:
                return [library]
            members = library.members().values()
        return [item for member in members if is_linkable(member) for item in self.read_header(member, None)]

    @cython.cfunc
    def outline_of(self, source: Source) -> tuple[int, ...] | None:
        """A relink need not touch an object that it knows."""
        return self.relink.outline_of(source) if self.relink else None

    @cython.cfunc
    def read_header(self, source: Source, kind: str | None) -> list[Opened]:
        if self.prefers_bitcode:
            from ferrule.linkers.pe.members import as_bitcode

            source, kind = as_bitcode(self.link.arena, source), None
        kind = kind or identify.identify(source.data)
        if kind in REFUSALS:
            raise FerruleError(f"{source}: {REFUSALS[kind]}")
        try:  # for each of tens of thousands of imports, this is quicker than `with`
            if kind == identify.SHORT_IMPORT:
                item = Import(source)
                self.use_machine(item.entry.machine, source)
                return [item]
            if kind == identify.RESOURCES:
                self.link.resource_files.append(source)
                return []
            if kind == identify.BITCODE:
                source = self.add_bitcode(source)
            coff = CoffObject(self.link.arena, source.data, self.outline_of(source))
        except FormatError as error:
            raise source.explain(error) from error
        self.use_machine(coff.machine, source)
        return [(source, coff)]

    @cython.cfunc
    def use_machine(self, machine: int64_t, source: Source) -> None:
        if machine != self.last_machine:
            self.link.use_machine(machine, source)
            self.last_machine = machine

    def add_bitcode(self, source: Source) -> Source:
        from ferrule.ir.lto.bitcode_file import BitcodeFile
        from ferrule.linkers.pe.stand_in import stand_in_for

        file = BitcodeFile(source)
        stand_in = stand_in_for(file)
        self.bitcode[stand_in] = file
        return stand_in

    def register(self, inputs: list[Opened]) -> list[Registered]:
        """Give the objects and imports their sections, because that table cannot grow while threads fill it."""
        link = self.link
        first = section = len(link.sections)
        registered: list[Registered] = []
        for item in inputs:
            if isinstance(item, tuple):
                section = self.relink.first_section_of(item[0], section) if self.relink else section
                file = InputObject(*item, section, self.resolver.sections, self.resolver.symbols)
                link.objects.append(file)
                registered.append(file)
                section = file.end_section
            else:
                registered.append(item)
        count, columns = section - first, link.sections.columns()
        link.workers.for_each(columns, lambda column: column.add_zeros(count), worthwhile=count > MANY_SECTIONS)
        if self.relink:
            self.relink.blank_unclaimed(first, [item for item in registered if isinstance(item, InputObject)])
        add_import_sections(link, [item for item in inputs if isinstance(item, Import)])
        return registered


def in_batches(inputs: list[Registered]) -> list[list[Registered]]:
    """Only a large object is worth another thread's while, so each batch is one of those and then small ones."""
    batches: list[list[Registered]] = []
    for item in inputs:
        if not batches or (not isinstance(item, Import) and len(item.source.data) >= SMALLEST_SHARED):
            batches.append([])
        batches[-1].append(item)
    return batches


@cython.final
@cython.cclass
class LoadStages:
    """The first input of a batch is prepared on any thread. The small ones after it are left for its turn."""

    loader: Loader
    scanner: Scanner
    scans: Scans | None

    def __init__(self, loader: Loader) -> None:
        link = loader.link
        self.loader = loader
        self.scanner = Scanner(link.symbols.names, link.sections, link.groups, link.options.mingw)
        self.scans = link.relink.scans(self.scanner) if link.relink else None

    def prepare(self, batch: list[Registered]) -> None:
        with batch[0].source:
            self.read(batch[0])

    def commit(self, batch: list[Registered]) -> None:
        for position, item in enumerate(batch):
            if isinstance(item, Import):
                self.define_import(item)
                continue
            with item.source:
                if position:
                    self.read(item)
                self.resolve(item)

    def finish(self, batch: list[Registered]) -> None:
        pass

    @cython.cfunc
    def read(self, item: Registered) -> None:
        if isinstance(item, InputObject):
            (self.scans or self.scanner).scan(item)
        elif isinstance(item, Library):
            item.read_index()

    @cython.cfunc
    def define_import(self, item: Import) -> None:
        self.loader.loaded.append(item.source)
        define_import_symbols(self.loader.link, item)

    @cython.cfunc
    def resolve(self, item: Library | InputObject) -> None:
        loader = self.loader
        loader.loaded.append(item.source)
        if isinstance(item, InputObject):
            loader.resolver.add_object(item, self.scanner.claims)
            if self.scans:
                self.scans.note_symbols(item)
            if self.scanner.directives.size:
                loader.enqueue_wanted_members()
                for name in loader.directives.apply(bytes(self.scanner.directives.view()), item.source):
                    loader.add_default_library(name, str(item))
        else:
            loader.resolver.add_archive(item.number, item.index, item.digests)
        loader.enqueue_wanted_members()
