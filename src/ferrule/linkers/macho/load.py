"""Loading the inputs. Threads open and scan objects, and resolution follows in command-line order.

Loading a member can need another, without limit. So each load is a generator, which yields the loads that must finish
before it goes on.
"""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.core.threads import SMALLEST_THREADED
from ferrule.formats.archive.index import SymbolIndex
from ferrule.formats.archive.reader import Archive, is_archive, thin_member_path
from ferrule.formats.macho.constants import MH_DYLIB, MH_DYLIB_STUB, MH_EXECUTE, MH_OBJECT
from ferrule.formats.macho.header import Header, is_bitcode, is_macho
from ferrule.formats.macho.object import FILETYPE
from ferrule.formats.macho.object_writer import ObjectWriter
from ferrule.linkers.macho.dylibs import Dylibs, is_stub
from ferrule.linkers.macho.members import FOR_OBJC, LazyFiles, MemberReading, complete, read_bitcode, read_offers
from ferrule.linkers.macho.offers import Offers
from ferrule.linkers.macho.options import Input
from ferrule.linkers.macho.resolve import FINISHED
from ferrule.linkers.macho.scan import Scanner
from ferrule.linkers.macho.search import Search
from ferrule.linkers.macho.state import InputObject, Link
from ferrule.linkers.macho.tables import STRONG_REFERENCE
from ferrule.linkers.macho.targets import check_platform, is_for_target, slice_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ferrule.ir.lto.bitcode_file import BitcodeFile
    from ferrule.linkers.macho.members import Load

SAMPLED_INPUTS = 32
USUAL_OBJECT = 1 << 20
SMALLEST_THREADED_OBJECT = 32 << 10  # on average; threads spend longer handing smaller ones over than they save


def repays_threads(size: int, count: int) -> bool:
    return size >= max(SMALLEST_THREADED, SMALLEST_THREADED_OBJECT * count)


class Reading:
    """One input on its way through the pipeline."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.scanner = loader.new_scanner()
        self.source: Source | None = None
        self.header: Header | None = None

    def prepare(self, item: tuple[Input, str]) -> None:
        wanted, path = item
        self.source = self.header = None
        if wanted.kind != "group":
            self.source = self.loader.link.files.open(path).touch()
            if is_macho(self.source.data) and wanted.kind != "framework":
                self.header = self.loader.scan(self.source, self.scanner, hides=False)
            elif is_archive(self.source.data) and self.loader.will_offer(wanted, path):
                with self.source:
                    archive = Archive(self.source.data)
                self.loader.ready_offers[self.source] = read_offers(self.loader.link, self.source, archive)

    def commit(self, item: tuple[Input, str]) -> None:
        wanted, path = item
        if self.source is None:
            complete(self.loader.add_group(wanted.members))
            return
        self.loader.link.opened.append(path)
        if self.header and self.header.file_type == MH_OBJECT:
            complete(self.loader.add_scanned(InputObject(self.source), self.header, self.scanner))
        else:
            complete(self.loader.add_file(self.source, wanted))

    def finish(self, item: tuple[Input, str]) -> None:
        pass


class Loader:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.search = Search(link)
        self.dylibs = Dylibs(link, self.search)
        self.archives: list[LazyFiles] = []
        self.archives_by_path: dict[str, LazyFiles] = {}
        self.object_frameworks: set[str] = set()  # like other frameworks, these may be named twice
        self.ready_offers: dict[Source, Offers | None] = {}  # of archives that are waiting for their turn
        self.idle_scanners: list[Scanner] = []
        self.auto_links: list[tuple[InputObject, list[str]]] = []
        self.heard_auto_links: set[tuple[str, str]] = set()
        self.bitcode: dict[InputObject, BitcodeFile] = {}  # by stand-in: what is yet to be compiled

    def new_scanner(self) -> Scanner:
        try:
            return self.idle_scanners.pop()
        except IndexError:
            return Scanner(self.link.tables, self.link.options, self.link.architecture)

    def load_command_line(self) -> None:
        link = self.link
        items = []
        for wanted in link.options.inputs:
            if path := wanted.name if wanted.kind == "group" else self.search.find(wanted):
                items.append((wanted, path))
            else:
                link.diagnostics.errors.append(
                    f"{wanted.kind} not found: {'-l' * (wanted.kind == 'library')}{wanted.name}"
                )
        link.diagnostics.checkpoint()
        sample = [path for _, path in items[:: len(items) // SAMPLED_INPUTS + 1] if os.path.isfile(path)]
        size = sum(map(os.path.getsize, sample)) * len(items) // max(len(sample), 1)
        link.tables.make_room(size // USUAL_OBJECT)
        link.workers.pipeline(items, lambda: Reading(self), worthwhile=repays_threads(size, len(items)))
        self.load_auto_links()

    def will_offer(self, wanted: Input, path: str) -> bool:
        return not (self.link.options.all_load or "force" in wanted.modes or path in self.archives_by_path)

    def require(self, name: bytes, why: str = "") -> int:
        """Refer to a symbol on behalf of the command line. With a reason, it must end up defined."""
        symbol = self.link.symbols.named(name)
        if why:
            self.link.required.setdefault(symbol, why)
        if self.link.resolver.refer(symbol, STRONG_REFERENCE, 0):
            complete(self.load_wanted())
            self.load_auto_links()
        return symbol

    def scan(self, source: Source, scanner: Scanner, *, hides: bool) -> Header:
        with source:
            header = Header(source.data)
            if header.file_type == MH_OBJECT and header.cpu == self.link.architecture.cpu:
                if self.link.relink:
                    self.link.relink.scan(source, scanner, hides=hides)
                else:
                    scanner.scan(source.data, hides)
                if scanner.reader.word_size != self.link.architecture.word_size:
                    raise FormatError("the header's width is not that of its processor", offset=0)
        return header

    def add_file(self, whole: Source, wanted: Input) -> Load:
        if (source := slice_of(self.link, whole)) is None:
            return
        if is_archive(source.data):
            yield self.add_archive(source, wanted)
            return
        with source:
            file_type = Header(source.data).file_type if is_macho(source.data) else 0
        if (
            file_type in (MH_DYLIB, MH_DYLIB_STUB)
            or is_stub(source.data)
            or (file_type == MH_EXECUTE and "loader" in wanted.modes)
        ):
            self.dylibs.add(source, wanted.modes)
        elif wanted.kind != "framework" or source.path not in self.object_frameworks:
            self.object_frameworks.add(source.path)
            yield self.add_object(InputObject(source), hides=False)

    def add_object(self, file: InputObject, *, hides: bool) -> Load:
        if is_bitcode(file.source.data):
            file.source, self.bitcode[file] = read_bitcode(self.link, file.source)
        scanner = self.new_scanner()
        header = self.scan(file.source, scanner, hides=hides) if is_macho(file.source.data) else None
        if header is None or header.file_type != MH_OBJECT:
            raise FerruleError(f"{file}: not an object, archive, dylib or text stub")
        yield from self.add_scanned(file, header, scanner)
        self.idle_scanners.append(scanner)

    def add_scanned(self, file: InputObject, header: Header, scanner: Scanner) -> Load:
        link = self.link
        if not is_for_target(link, file.source, header):
            return
        with file.source:
            if not header.runs_on(link.options.platform, link.options.oldest_version):
                check_platform(link, file, header.platforms())
            if scanner.reader.has_linker_options and link.options.auto_links:
                self.auto_links += [(file, words) for words in header.linker_options()]
        if link.options.traces_files:
            link.notes.append(str(file))
        if file.reason and link.options.explains_loads:
            link.notes.append(f"{file.reason} forced load of {file}")
        link.input_size += len(file.source.data)
        link.objects.append(file)
        number, position = link.resolver.add_object(scanner), 0
        while (position := link.resolver.hear_claims(scanner, number, position)) != FINISHED:
            yield self.load_wanted()
        link.order.extend([number])
        if link.relink:
            link.relink.note_symbols(file.source, scanner, number)

    def add_own_object(self, name: str, writer: ObjectWriter) -> InputObject:
        file = InputObject(Source(memoryview(writer.to_bytes()), f"<{name}>"))
        complete(self.add_object(file, hides=False))
        return file

    def load_wanted(self) -> Load:
        resolver = self.link.resolver
        reason = printable(self.link.symbols.name[resolver.wanted]) if self.link.options.explains_loads else ""
        return self.load_member(self.archives[resolver.wanted_archive], resolver.wanted_member, reason)

    def load_member(self, files: LazyFiles, key: int, reason: str) -> Load:
        if key in files.loaded:
            return iter(())
        return self.add_object(files.take(key, files.member(self.link, key), reason), hides=files.hides)

    def add_archive(self, source: Source, wanted: Input) -> Load:
        options, modes = self.link.options, wanted.modes
        files = self.archives_by_path.get(source.path)
        is_new = files is None
        if files is None:
            with source:
                files = LazyFiles(len(self.archives), source, Archive(source.data), hides="hidden" in modes)
            self.archives.append(files)
            self.archives_by_path[source.path] = files
        if options.reproduce and files.archive and files.archive.is_thin:
            paths = (thin_member_path(source.path, member) for member in files.archive.members())
            self.link.opened += filter(os.path.isfile, paths)
        is_automatic = "automatic" in modes
        is_swift = (
            is_new and is_automatic and options.loads_swift and os.path.basename(source.path).startswith("libswift")
        )
        if "force" in modes or is_swift or (options.all_load and not is_automatic):
            reason = "-force_load" if "force" in modes else "LC_LINKER_OPTION" if is_swift else "-all_load"
            self.load_members(files, reason)
            return
        if options.loads_objc and not is_automatic:
            self.load_members(files, FOR_OBJC)
        if is_new and self.is_archive_for_target(files):
            yield self.offer(files)

    def is_archive_for_target(self, files: LazyFiles) -> bool:
        if not files.archive or files.archive.is_thin or files.archive.first_member >= len(files.source.data):
            return True
        first = files.member(self.link, files.archive.first_member)
        with first:
            return not is_macho(first.data) or is_for_target(self.link, first, Header(first.data))

    def scanned_members(self, files: LazyFiles) -> Iterator[tuple[int, Scanner]]:
        scanner = self.new_scanner()
        for key in files.keys():  # noqa: SIM118
            source = files.member(self.link, key)
            source = read_bitcode(self.link, source)[0] if is_bitcode(source.data) else source
            if is_macho(source.data):
                header = self.scan(source, scanner, hides=False)
                if header.file_type == MH_OBJECT and header.cpu == self.link.architecture.cpu:
                    yield key, scanner
        self.idle_scanners.append(scanner)

    def load_members(self, files: LazyFiles, reason: str) -> None:
        """Load all that can be linked or, for -ObjC, all that have classes or categories."""
        keys, size = files.keys(), len(files.source.data)
        readers: list[MemberReading] = []

        def new_reader() -> MemberReading:
            readers.append(MemberReading(self, files, reason))
            return readers[-1]

        self.link.workers.pipeline(keys, new_reader, worthwhile=repays_threads(size, len(keys)))
        self.idle_scanners += [reader.scanner for reader in readers]

    def offer(self, files: LazyFiles) -> Load:
        offers = self.ready_offers.pop(files.source, None)
        if offers is None and files.archive:
            offers = read_offers(self.link, files.source, files.archive)
        if offers is None:
            index = SymbolIndex(self.link.arena)
            for key, scanner in self.scanned_members(files):
                for name in scanner.defined_names():
                    index.add(name, key)
            offers = Offers(self.link.arena, index)
        position = 0
        while (position := self.link.resolver.hear_index(offers, files.number, position)) != FINISHED:
            yield self.load_wanted()

    def add_group(self, paths: list[str]) -> Load:
        for path in paths:
            if (source := slice_of(self.link, self.link.open(path))) is None:
                continue
            is_object = is_macho(source.data) and source.data[FILETYPE : FILETYPE + 1] == bytes([MH_OBJECT])
            if not is_object and not is_bitcode(source.data):
                yield self.add_file(source, Input("file", path))
                continue
            files = LazyFiles(len(self.archives), source, None, hides=False)
            self.archives.append(files)
            if self.link.options.all_load:
                yield self.load_member(files, 0, "-all_load")
            if self.link.options.loads_objc:
                self.load_members(files, FOR_OBJC)
            yield self.offer(files)

    def load_auto_links(self) -> None:
        """Load the libraries that objects ask for, frameworks first. One that is missing may well not be needed."""
        link = self.link
        while self.auto_links and link.options.file_type != MH_OBJECT:
            requests = [(file, parse_auto_link(file, words)) for file, words in self.auto_links]
            self.auto_links = []
            for file, wanted in sorted(requests, key=lambda request: request[1].kind):
                if (
                    wanted.name in link.options.ignored_auto_links
                    or (wanted.kind, wanted.name) in self.heard_auto_links
                ):
                    continue
                self.heard_auto_links.add((wanted.kind, wanted.name))
                if path := self.search.find(wanted):
                    complete(self.add_file(link.open(path), wanted))
                else:
                    problems = link.diagnostics.warnings if link.options.strict_auto_link else link.missing_auto_links
                    problems.append(f"{file}: the auto-linked {wanted.kind} {wanted.name} was not found")


def parse_auto_link(file: InputObject, words: list[str]) -> Input:
    if len(words) == 1 and words[0].startswith("-l"):
        return Input("library", words[0].removeprefix("-l"), "automatic")
    if len(words) == 2 and words[0] == "-framework":
        return Input("framework", words[1], "automatic")
    raise FerruleError(f"{file}: '{' '.join(words)}' is not allowed in LC_LINKER_OPTION")
