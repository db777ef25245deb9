"""Loading inputs, in the order that decides which definition wins.

There is one queue. It starts with the command line, and archive members and default libraries join its end when they
are asked for. So every named object is loaded before any member, and an archive can serve an object that comes
after it. That is lld-link's order.

The queue is taken a wave at a time. Threads open and scan a wave's files, while their symbols are resolved in order.
"""

from __future__ import annotations

import os

from ferrule.core.digest import DigestColumn
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.core.threads import SMALLEST_THREADED
from ferrule.formats.archive.index import SymbolIndex
from ferrule.formats.archive.reader import Archive, Member, is_archive, thin_member_path
from ferrule.formats.coff import identify
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_UNKNOWN, MACHINE_NAMES
from ferrule.formats.coff.object import CoffObject
from ferrule.formats.coff.short_import import read_short_import
from ferrule.linkers.pe.directives import Directives
from ferrule.linkers.pe.imports import add_import_sections, define_import_symbols
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.resolve import Resolver, digest_names
from ferrule.linkers.pe.scan import Scanner
from ferrule.linkers.pe.search import FileSearch, library_file_name
from ferrule.linkers.pe.state import Import, Link

SMALLEST_SHARED = 128 << 10
MANY_SECTIONS = 50_000
REFUSALS = {
    identify.BITCODE: "link-time optimisation is not supported; compile without -flto",
    identify.WHOLE_PROGRAM_OBJECT: "only Microsoft's linker can read an object compiled with /GL; compile without it",
    identify.RESOURCES: "resource files are not supported; convert it with llvm-cvtres or windres",
    identify.IMAGE: "this is a DLL or an executable; link against its import library instead",
    identify.ARCHIVE: "an archive cannot be a member of another archive",
    identify.UNKNOWN: "not a COFF object, an archive or an import library",
}


class Library:
    def __init__(self, source: Source, number: int) -> None:
        self.source = source
        self.number = number
        self.archive = Archive(source.data)
        self.loaded: set[int] = set()
        self.index: SymbolIndex
        self.digests: DigestColumn


class Request:
    """A file on the queue: one that is named, or a member of a library."""

    def __init__(self, path: str, *, whole: bool = False, library: Library | None = None, offset: int = 0) -> None:
        self.path = path
        self.whole = whole
        self.library = library
        self.offset = offset
        self.source: Source


class Loader:
    def __init__(self, link: Link) -> None:
        self.link = link
        options = link.options
        self.search = FileSearch(options.library_paths)
        self.resolver = Resolver(link.sections, link.symbols, options.mingw, bool(options.allow_duplicate_weak))
        self.directives = Directives(link)
        self.queue: list[Request] = []
        self.libraries: list[Library] = []
        self.seen_files: set[tuple[int, int]] = set()
        self.seen_library_names: set[str] = set()
        if options.machine is not None:
            self.check_machine(options.machine, "/MACHINE")

    def add_named_inputs(self) -> None:
        options = self.link.options
        whole = {identity(self.find(name)) for name in options.whole_archives}
        for file in options.inputs:
            path = self.find(file.path)
            is_named_whole = bool(whole) and identity(path) in whole
            self.enqueue(path, whole=file.whole_archive or options.all_archives_whole or is_named_whole)

    def find(self, name: str) -> str:
        return self.search.find_input(name) or name

    def enqueue(self, path: str, *, whole: bool = False) -> None:
        file = identity(path)
        if file is None or file not in self.seen_files:
            self.queue.append(Request(path, whole=whole))
        if file is not None:
            self.seen_files.add(file)

    def add_default_library(self, name: str, origin: str) -> None:
        options = self.link.options
        key = library_file_name(name).lower()
        if key in self.seen_library_names or not options.use_default_libraries:
            return
        self.seen_library_names.add(key)
        if os.path.basename(key) in (
            os.path.basename(library_file_name(n)).lower() for n in options.excluded_libraries
        ):
            return
        if path := self.search.find_library(name, mingw=options.mingw):
            self.enqueue(path)
        else:
            self.link.diagnostics.errors.append(f"cannot find {library_file_name(name)}, which {origin} asks for")

    def load_queue(self) -> bool:
        """Load until nothing more is asked for, and tell whether there was anything."""
        self.enqueue_wanted_members()
        had_work = bool(self.queue)
        while self.queue:
            wave, self.queue = self.queue, []
            self.load_wave(wave)
        self.link.diagnostics.checkpoint()
        return had_work

    def enqueue_wanted_members(self) -> None:
        for number, offset in self.link.symbols.take_wanted():
            library = self.libraries[number]
            if offset not in library.loaded:
                library.loaded.add(offset)
                self.queue.append(Request(library.source.path, library=library, offset=offset))

    def load_wave(self, wave: list[Request]) -> None:
        inputs: list[Library | Import | tuple[Source, CoffObject]] = []
        for request in wave:
            self.open(request)
            inputs += self.recognise(request)
        size = sum(len(item[0].data) for item in inputs if isinstance(item, tuple))
        batches = self.batches(self.register(inputs))
        self.link.workers.pipeline(batches, lambda: LoadStages(self), worthwhile=size >= SMALLEST_THREADED)

    def open(self, request: Request) -> None:
        if request.library is None:
            request.source = self.link.files.open(request.path)
        else:
            with request.library.source:
                request.source = self.member_source(request.library, request.library.archive.member_at(request.offset))

    def member_source(self, library: Library, member: Member) -> Source:
        path = library.source.path
        data = self.link.files.open(thin_member_path(path, member)).data if library.archive.is_thin else member.data
        return Source(data, path, os.fsdecode(member.name))

    def recognise(self, request: Request) -> list[Library | Import | tuple[Source, CoffObject]]:
        source = request.source
        if request.library is not None or not is_archive(source.data):
            return [self.read_header(source)]
        with source:
            library = Library(source, len(self.libraries))
            self.libraries.append(library)
            if not request.whole:
                return [library]
            members = [self.member_source(library, member) for member in library.archive.members()]
        return [self.read_header(member) for member in members if is_linkable(member)]

    def read_header(self, source: Source) -> Import | tuple[Source, CoffObject]:
        kind = identify.identify(source.data)
        if kind in REFUSALS:
            raise FerruleError(f"{source}: {REFUSALS[kind]}")
        with source:
            if kind == identify.SHORT_IMPORT:
                entry = read_short_import(source.data)
                self.check_machine(entry.machine, source)
                return Import(source, entry)
            coff = CoffObject(self.link.arena, source.data)
        self.check_machine(coff.machine, source)
        return source, coff

    def check_machine(self, machine: int, origin: Source | str) -> None:
        if machine not in (IMAGE_FILE_MACHINE_UNKNOWN, self.link.architecture.machine):
            name = MACHINE_NAMES.get(machine, f"machine {machine:#x}")
            raise FerruleError(f"{origin}: cannot link for {name}; only x64 is supported")

    def register(
        self, inputs: list[Library | Import | tuple[Source, CoffObject]]
    ) -> list[Library | Import | InputObject]:
        """Give the objects and imports their sections, because that table cannot grow while threads fill it."""
        link = self.link
        section, count = len(link.sections), sum(item[1].section_count for item in inputs if isinstance(item, tuple))
        link.workers.for_each(
            link.sections.columns(), lambda column: column.add_zeros(count), worthwhile=count > MANY_SECTIONS
        )
        registered: list[Library | Import | InputObject] = []
        for item in inputs:
            if isinstance(item, tuple):
                link.objects.append(InputObject(*item, section, link.sections, link.symbols))
                section = link.objects[-1].end_section
            registered.append(link.objects[-1] if isinstance(item, tuple) else item)
        for item in inputs:
            if isinstance(item, Import):
                add_import_sections(link, item)
        return registered

    def batches(self, inputs: list[Library | Import | InputObject]) -> list[list[Library | Import | InputObject]]:
        """Only a large object is worth another thread's while, so each batch is one of those and then small ones."""
        batches: list[list[Library | Import | InputObject]] = []
        for item in inputs:
            if not batches or len(item.source.data) >= SMALLEST_SHARED:
                batches.append([])
            batches[-1].append(item)
        return batches

    def read_index(self, library: Library) -> None:
        archive = library.archive
        library.index = SymbolIndex(self.link.arena)
        if archive.index is not None:
            library.index.read(archive.index, archive.index_kind)
        else:
            for member in archive.members():
                for name in self.defined_names(self.member_source(library, member)):
                    library.index.add(name, member.offset)
        library.digests = digest_names(library.index)

    def defined_names(self, source: Source) -> list[bytes]:
        if not is_linkable(source):
            return []
        item = self.read_header(source)
        with source:
            return item.entry.defined_names() if isinstance(item, Import) else item[1].defined_names()


class LoadStages:
    """The first input of a batch is prepared on any thread. The small ones after it are left for its turn."""

    def __init__(self, loader: Loader) -> None:
        link = loader.link
        self.loader = loader
        self.scanner = Scanner(link.arena, link.sections, link.groups, link.options.mingw)

    def prepare(self, batch: list[Library | Import | InputObject]) -> None:
        self.read(batch[0])

    def commit(self, batch: list[Library | Import | InputObject]) -> None:
        self.resolve(batch[0])
        for item in batch[1:]:
            self.read(item)
            self.resolve(item)

    def finish(self, batch: list[Library | Import | InputObject]) -> None:
        pass

    def read(self, item: Library | Import | InputObject) -> None:
        with item.source:
            if isinstance(item, InputObject):
                self.scanner.scan(item)
            elif isinstance(item, Library):
                self.loader.read_index(item)

    def resolve(self, item: Library | Import | InputObject) -> None:
        loader = self.loader
        loader.link.diagnostics.loaded.append(item.source)
        if isinstance(item, Library):
            loader.resolver.add_archive(item.number, item.index, item.digests)
        elif isinstance(item, Import):
            define_import_symbols(loader.link, item)
        else:
            with item.source:
                loader.resolver.add_object(item, self.scanner.claims)
            if self.scanner.directives:
                loader.enqueue_wanted_members()
                for name in loader.directives.apply(bytes(self.scanner.directives.view()), item.source):
                    loader.add_default_library(name, str(item))
        loader.enqueue_wanted_members()


def identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_linkable(member: Source) -> bool:
    """When all members are taken, leave out Rust's metadata, and the tables that the linker builds for itself."""
    if member.member.lower().endswith(".dll"):
        return identify.identify(member.data) == identify.SHORT_IMPORT
    return not member.member.endswith(".rmeta")
