"""Writing each object's module stream: its symbol records and its line tables.

prepare  relocate the `.debug$S` sections that were kept, and rewrite their subsections
commit   add the module's source files and global symbols to the PDB's tables, and reserve its stream
finish   write the stream
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import align_up
from ferrule.core.span import Span, c_string, damaged, load_into_cache, part, preload, to_bytes, u32
from ferrule.formats.codeview.lines import CHECKSUM_FILE_NAME, INLINEE_ID, INLINEES_START, after_checksum, after_inlinee
from ferrule.formats.codeview.records import (
    CV_SIGNATURE_C13,
    DEBUG_S_FILECHKSMS,
    DEBUG_S_FRAMEDATA,
    DEBUG_S_IGNORE,
    DEBUG_S_INLINEELINES,
    DEBUG_S_LAST_KNOWN,
    DEBUG_S_LINES,
    DEBUG_S_STRINGTABLE,
    DEBUG_S_SYMBOLS,
    RECORD_ALIGNMENT,
    SIGNATURE_SIZE,
    SUBSECTION_BODY,
    SUBSECTION_KIND,
    subsection_body,
    subsection_size,
)
from ferrule.formats.pdb.dbi import MAX_FILES_PER_MODULE, Module
from ferrule.formats.pdb.msf import Space, Stream
from ferrule.formats.pdb.symbol_index import SymbolIndex
from ferrule.linkers.pe.debuginfo.frames import FrameTables, append_frames
from ferrule.linkers.pe.debuginfo.merged_types import MergedTypes, merged_index
from ferrule.linkers.pe.debuginfo.source_files import SourceFiles
from ferrule.linkers.pe.debuginfo.symbol_records import TO_LINES, GlobalRecords, SymbolRewriter
from ferrule.linkers.pe.debuginfo.type_sources import TypeSources
from ferrule.linkers.pe.groups import CODEVIEW_SYMBOLS, FRAME_DATA
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.relocate import Relocator
from ferrule.linkers.pe.sections import LIVE
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.core.threads import Stages

SECTIONS_AHEAD = 4
MANY_GLOBALS = 64  # fewer take less time than getting the GIL back
LARGEST_GATHERED = 16 << 10  # of a module's global records; writing so few by themselves costs more than copying them
GATHERED_AT_ONCE = 32 << 10
LARGEST_PRELOADED = 64 << 10  # of a symbol table; most of a larger one is about COMDATs that were discarded


@cython.final
@cython.cclass
class ModuleTables:
    """What the modules add to, in turn."""

    modules: list[Module]
    module_numbers: dict[int, int]  # by object
    records_stream: Stream
    gathered: Buffer  # records that come next in that stream
    globals: SymbolIndex
    declarations: DigestTable
    symbol_count: int64_t
    offered_count: int64_t
    frames: FrameTables
    source_files: SourceFiles
    known_files: DigestTable  # by their names in the objects, which spares asking `source_files`
    name_offsets: Column32
    list_offsets: Column32

    def __init__(self, link: Link, modules: list[Module], records_stream: Stream, source_files: SourceFiles) -> None:
        self.modules = modules
        self.module_numbers = {file.number: number for number, file in enumerate(link.input_objects())}
        self.records_stream = records_stream
        self.gathered = Buffer(link.arena)
        self.globals = SymbolIndex(link.arena, len(link.sections))
        self.declarations = DigestTable(link.arena)
        self.source_files = source_files
        self.frames = FrameTables(link.arena, source_files.strings)
        self.known_files = DigestTable(link.arena)
        self.name_offsets = Column32(link.arena)
        self.list_offsets = Column32(link.arena)

    @cython.cfunc
    @cython.nogil
    def add_globals(self, offered: GlobalRecords, offset: int64_t, gathers: cython.bint) -> int64_t:
        """Accept records, to lie from this offset of their stream. Return where they end."""
        start: int64_t = 0
        declaration: int64_t = 0
        for row in range(offered.digests.size):
            self.declarations.expect(offered.digests.get(row))
        for row in range(offered.ends.size):
            is_new: cython.bint = True
            if offered.is_declaration.get(row):
                known = self.declarations.digests.size
                is_new = self.declarations.add(offered.digests.get(declaration)) == known
                declaration += 1
            offered.is_accepted.append(is_new)
            if is_new:
                self.globals.add(offset, offered.names.get(row), offered.keys.get(row))
                offset += offered.ends.get(row) - start
            if is_new and gathers:
                self.gathered.append(offered.records.part(start, offered.ends.get(row) - start))
            start = offered.ends.get(row)
        return offset

    def write_gathered(self) -> None:
        self.records_stream.append(self.gathered.view())
        clear(self.gathered)

    @cython.cfunc
    @cython.nogil
    def add_file(self, name: Span) -> int64_t:
        number = self.known_files.add(digest_of(name))
        if number == self.name_offsets.size:
            self.learn_file(name)
        return number

    @cython.cfunc
    @cython.nogil
    def learn_file(self, name: Span) -> None:
        with cython.gil:
            self.add_path(to_bytes(name))

    def add_path(self, name: bytes) -> None:
        name_offset, list_offset = self.source_files.add(name)
        self.name_offsets.append(name_offset)
        self.list_offsets.append(list_offset)


def write_modules(
    link: Link, tables: ModuleTables, sources: TypeSources, types: MergedTypes, relocator: Relocator
) -> None:

    def make_stages() -> Stages[InputObject]:
        stages = ModuleStages(link, tables, sources, types, relocator)
        return link.relink.module_stages(stages) if link.relink else stages

    link.workers.pipeline(sources.objects_with_symbols(), make_stages)
    tables.write_gathered()
    tables.frames.sort()
    link.counts["Source files"] = len(tables.source_files.list_offsets)
    link.counts["Module symbol records"] = tables.symbol_count
    link.counts["Input global symbol records"] = tables.offered_count
    link.counts["Global symbol records"] = tables.globals.offsets.size


@cython.final
@cython.cclass
class ModuleStages:
    link: Link
    tables: ModuleTables
    sources: TypeSources
    frames: Buffer
    old_frames: Buffer
    relocator: Relocator
    rewriter: SymbolRewriter
    kept: Column32
    relocated: Buffer
    lines: Buffer
    strings: Span
    checksums: Span
    files: Column32
    no_indices: Column32
    unknown_subsection: int64_t
    has_old_format: cython.bint
    gathers_globals: cython.bint
    globals_space: Space  # unless it does
    writes: list[tuple[Space, memoryview]]

    def __init__(
        self, link: Link, tables: ModuleTables, sources: TypeSources, types: MergedTypes, relocator: Relocator
    ) -> None:
        self.link = link
        self.tables = tables
        self.sources = sources
        self.frames = Buffer(link.arena)
        self.old_frames = Buffer(link.arena)
        self.relocator = relocator
        self.rewriter = SymbolRewriter(link.arena, types.function_types)
        self.kept = Column32(link.arena)
        self.relocated = Buffer(link.arena)
        self.lines = Buffer(link.arena)
        self.files = Column32(link.arena)
        self.no_indices = Column32(link.arena)

    def start(self, file: InputObject) -> None:
        self.rewriter.start_module(self.tables.module_numbers[file.number])
        self.strings = self.checksums = part(file.coff.data, 0, 0)
        self.unknown_subsection = 0
        self.has_old_format = False
        clear(self.lines)
        clear(self.frames)
        clear(self.old_frames)

    def prepare(self, file: InputObject) -> None:
        self.start(file)
        source, nothing = self.sources.by_object.get(file.number), self.no_indices
        self.rewriter.indices, self.rewriter.id_indices = source.merged_indices() if source else (nothing, nothing)
        with file.source, cython.nogil:
            self.find_sections(file)
            if file.coff.symbols.size <= LARGEST_PRELOADED:
                load_into_cache(file.coff.symbols)
            for position in range(self.kept.size):
                ahead = self.kept.peek(position + SECTIONS_AHEAD)
                preload(file.sections.contents(ahead))
                preload(file.sections.relocations(ahead))
                self.add_section(file, self.kept.get(position))

    @cython.cfunc
    @cython.nogil
    def find_sections(self, file: InputObject) -> None:
        clear(self.kept)
        for section in range(file.first_section, file.end_section):
            role = file.sections.role.get(section)
            if role == CODEVIEW_SYMBOLS and file.sections.state.get(section) == LIVE:
                self.kept.append(section)
            elif role == FRAME_DATA and file.sections.state.get(section) == LIVE:
                self.add_old_frames(file, section)

    @cython.cfunc
    @cython.nogil
    def add_old_frames(self, file: InputObject, section: int64_t) -> None:
        if file.sections.data_offset.get(section):
            start = self.old_frames.append(file.sections.contents(section))
            self.relocator.relocate(file, section, self.old_frames, start)

    @cython.cfunc
    @cython.nogil
    def add_section(self, file: InputObject, section: int64_t) -> None:
        original = file.sections.contents(section)
        if original.size == 0:
            return
        if u32(original, 0) != CV_SIGNATURE_C13:
            self.has_old_format = True
            return
        clear(self.relocated)
        self.relocated.append(original)
        self.relocator.relocate(file, section, self.relocated, 0)
        at: int64_t = SIGNATURE_SIZE
        while at < original.size:
            size = subsection_size(original, at)
            body, relocated = subsection_body(original, at, size), subsection_body(self.relocated.span(), at, size)
            self.add_subsection(u32(original, at + SUBSECTION_KIND), body, relocated)
            at = align_up(at + SUBSECTION_BODY + size, RECORD_ALIGNMENT)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_subsection(self, kind: int64_t, body: Span, relocated: Span) -> None:
        if kind == DEBUG_S_SYMBOLS:
            self.rewriter.add_subsection(body, relocated)
        elif kind == DEBUG_S_LINES:
            self.rewriter.trail.note_copy(body, TO_LINES, self.copy_subsection(kind, relocated))
        elif kind == DEBUG_S_INLINEELINES:
            self.remap_inlinees(body, self.copy_subsection(kind, relocated))
        elif kind == DEBUG_S_FRAMEDATA:
            append_frames(self.frames, relocated)
        elif kind == DEBUG_S_STRINGTABLE:
            self.strings = body
        elif kind == DEBUG_S_FILECHKSMS:
            self.checksums = body
        elif not DEBUG_S_SYMBOLS <= kind <= DEBUG_S_LAST_KNOWN and not kind & DEBUG_S_IGNORE:
            self.unknown_subsection = kind

    @cython.cfunc
    @cython.nogil
    def copy_subsection(self, kind: int64_t, body: Span) -> int64_t:
        """Return where its body now is."""
        self.lines.append32(kind)
        self.lines.append32(align_up(body.size, RECORD_ALIGNMENT))
        start = self.lines.append(body)
        self.lines.pad_to(RECORD_ALIGNMENT)
        return start

    @cython.cfunc
    @cython.nogil
    def remap_inlinees(self, inlinees: Span, start: int64_t) -> None:
        self.rewriter.trail.note_copy(inlinees, TO_LINES, start)
        at: int64_t = INLINEES_START
        while at < inlinees.size:
            merged = merged_index(self.rewriter.id_indices, u32(inlinees, at + INLINEE_ID))
            self.rewriter.trail.put_index(self.lines, TO_LINES, start + at + INLINEE_ID, merged)
            at = after_inlinee(inlinees, at)

    def commit(self, file: InputObject) -> None:
        tables, stream = self.tables, self.rewriter.stream
        self.warn_of_unknowns(file)
        self.gathers_globals = self.rewriter.offered.records.size <= LARGEST_GATHERED
        if tables.gathered.size > (GATHERED_AT_ONCE if self.gathers_globals else 0):
            tables.write_gathered()
        globals_start = tables.records_stream.size + tables.gathered.size
        with file.source:
            for row in range(self.rewriter.string_fields.size):
                name = to_bytes(c_string(self.strings, self.rewriter.string_offsets.get(row)))
                stream.put32(self.rewriter.string_fields.get(row), tables.source_files.strings.add(name))
            if self.rewriter.offered.ends.size < MANY_GLOBALS:
                globals_end = self.add_to_tables(globals_start)
            else:
                with cython.nogil:
                    globals_end = self.add_to_tables(globals_start)
        if self.files.size > MAX_FILES_PER_MODULE:
            raise FerruleError(f"{file}: a PDB can list at most {MAX_FILES_PER_MODULE:,} source files for one object")
        tables.frames.add(self.frames.span(), self.old_frames.span(), self.strings)
        tables.symbol_count += self.rewriter.count
        tables.offered_count += self.rewriter.offered.ends.size

        module: Module = tables.modules[tables.module_numbers[file.number]]
        module.files = bytes(self.files.view())
        self.globals_space = [] if self.gathers_globals else tables.records_stream.reserve(globals_end - globals_start)
        self.writes = module.reserve_stream(stream.view(), self.lines.view())

    @cython.cfunc
    @cython.nogil
    def add_to_tables(self, globals_start: int64_t) -> int64_t:
        """Return where the module's global records end."""
        self.add_checksums()
        return self.tables.add_globals(self.rewriter.offered, globals_start, self.gathers_globals)

    @cython.cfunc
    @cython.nogil
    def add_checksums(self) -> None:
        """Entries keep their offsets, by which the line tables name them. Only their names' offsets change."""
        clear(self.files)
        if self.checksums.size == 0:
            return
        start = self.copy_subsection(DEBUG_S_FILECHKSMS, self.checksums)
        at: int64_t = 0
        while at < self.checksums.size:
            name_offset = u32(self.checksums, at + CHECKSUM_FILE_NAME)
            if name_offset >= self.strings.size:
                damaged(self.checksums, at, b"a source file's name lies outside the CodeView string table")
            number = self.tables.add_file(c_string(self.strings, name_offset))
            self.lines.put32(start + at + CHECKSUM_FILE_NAME, self.tables.name_offsets.get(number))
            self.files.append(self.tables.list_offsets.get(number))
            at = after_checksum(self.checksums, at)

    @cython.cfunc
    def warn_of_unknowns(self, file: InputObject) -> None:
        for kind in sorted(set(self.rewriter.unknown_kinds.to_list())) if self.rewriter.unknown_kinds.size else ():
            self.link.warn_once(f"symbol records of the unknown kind {kind:#06x} are skipped", file)
        if self.unknown_subsection:
            self.link.warn_once(
                f"CodeView subsections of the unknown kind {self.unknown_subsection:#x} are skipped", file
            )
        if self.has_old_format:
            self.link.warn_once("symbols in a format older than Visual C++ 7's are skipped", file)

    def finish(self, file: InputObject) -> None:
        msf = self.tables.records_stream.msf
        if not self.gathers_globals:
            with cython.nogil:
                self.rewriter.offered.drop_rejected()
            msf.fill(self.globals_space, self.rewriter.offered.records.view())
        for space, data in self.writes:
            msf.fill(space, data)
        self.writes = []
