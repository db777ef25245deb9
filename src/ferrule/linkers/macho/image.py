"""The image as a file: its load commands, its sections, and the tables of __LINKEDIT."""

from __future__ import annotations

import os

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import MAX_U32, aligned
from ferrule.core.outputs import OutputFile
from ferrule.core.threads import later, with_scratch
from ferrule.formats.macho.commands import LoadCommands
from ferrule.formats.macho.constants import (
    CPU_SUBTYPE_LIB64,
    LC_CODE_SIGNATURE,
    LC_DATA_IN_CODE,
    LC_DYLD_CHAINED_FIXUPS,
    LC_DYLD_ENVIRONMENT,
    LC_DYLD_EXPORTS_TRIE,
    LC_DYLD_INFO_ONLY,
    LC_ENCRYPTION_INFO,
    LC_ENCRYPTION_INFO_64,
    LC_FUNCTION_STARTS,
    LC_ID_DYLIB,
    LC_LOAD_DYLINKER,
    LC_RPATH,
    LC_SUB_CLIENT,
    LC_SUB_FRAMEWORK,
    LC_SYMTAB,
    LC_UUID,
    MH_APP_EXTENSION_SAFE,
    MH_BINDS_TO_WEAK,
    MH_DEAD_STRIPPABLE_DYLIB,
    MH_DYLDLINK,
    MH_DYLIB,
    MH_EXECUTE,
    MH_HAS_TLV_DESCRIPTORS,
    MH_NO_REEXPORTED_DYLIBS,
    MH_NOUNDEFS,
    MH_PIE,
    MH_TWOLEVEL,
    MH_WEAK_DEFINES,
    PLATFORM_MACOS,
    S_THREAD_LOCAL_VARIABLES,
    SECTION_TYPE,
)
from ferrule.formats.macho.object import NLIST_VALUE, takes_no_file_space
from ferrule.formats.macho.platforms import SIMULATED, VERSION_MIN_COMMANDS, packed_version
from ferrule.formats.macho.signature import SIGNATURE_ALIGNMENT, signature_header, signature_size
from ferrule.linkers.macho.contents import ContentWriter
from ferrule.linkers.macho.debug_map import add_debug_map
from ferrule.linkers.macho.defaults import BUILD_VERSION_SINCE, has_feature
from ferrule.linkers.macho.dylibs import choose_libraries
from ferrule.linkers.macho.exports import Exports
from ferrule.linkers.macho.fixups import FixupWriter
from ferrule.linkers.macho.functions import data_in_code, function_starts
from ferrule.linkers.macho.hints import Hints
from ferrule.linkers.macho.layout import THREAD_DATA, OutputSection, Segment
from ferrule.linkers.macho.options import Options
from ferrule.linkers.macho.pages import UUID_SIZE, PageWriter
from ferrule.linkers.macho.placement import cut_into_runs
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.symbol_table import SymbolTable
from ferrule.linkers.macho.synthesis import Synthesis
from ferrule.linkers.macho.tables import OVERRIDES_WEAK, WEAK_DEFINITION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PIECE_SIZE = 256 << 10
ROWS_PER_PIECE = 16384
NAMES_PER_PIECE = 4096
LONGEST_PATH = 1024
DYLD = "/usr/lib/dyld"
# The tables of __LINKEDIT, in order.
TABLES = ("chained", "rebase", "bind", "weak", "lazy", "exports", "starts", "data", "symbols", "indirect", "strings")


class Image:
    def __init__(self, link: Link, made: Synthesis, exports: Exports, file: OutputFile, start: int) -> None:
        self.link = link
        self.made = made
        self.layout = made.layout
        self.pages = PageWriter(link.arena, file, start, signs=bool(link.options.signs))
        self.ordinals = choose_libraries(link)
        self.symbol_table, self.exports = self.new_symbol_table(), exports
        self.tables: dict[str, Buffer] = {}
        self.extents = dict.fromkeys((*TABLES, "signature"), (0, 0))
        self.name = os.fsencode(os.path.basename(link.options.final_output))
        self.binds_to_weak = False
        self.size = 0

    def reserve_header(self) -> None:
        options = self.link.options
        paths = sum(bool(library.command) for library in self.link.libraries)
        paths += options.file_type == MH_DYLIB
        padding = max(options.header_padding, paths * LONGEST_PATH * options.pads_for_install_names)
        alignment = self.link.architecture.page_size if options.encryptable else 1
        self.layout.header_size = aligned(len(self.header(bytes(UUID_SIZE))) + padding, alignment)

    def new_symbol_table(self) -> SymbolTable:
        options = self.link.options
        table = SymbolTable(self.link.tables, self.ordinals, options.lists_locals, options.keeps_folded_stabs)
        table.thunk_bodies = self.link.thunk_bodies
        return table

    def list_symbols(self) -> None:
        """This needs no addresses, so it runs while they are settled."""
        self.symbol_table = self.new_symbol_table()
        self.symbol_table.choose_symbols(self.link.order, self.made.own_locals)
        if self.link.options.debug_map:
            add_debug_map(self.link, self.symbol_table)
        self.symbol_table.place_names()
        self.tables["indirect"] = self.symbol_table.indirect_symbols(self.made.indirect_tables)

    def encode_fixups(self) -> FixupWriter:
        link, starts = self.link, Column64(self.link.arena, len(self.layout.segments))
        for number, segment in enumerate(self.layout.segments):
            starts[number] = segment.address - self.layout.base
        fixups = FixupWriter(
            self.made.indirections, self.ordinals, starts, self.layout.base, link.architecture.page_size
        )
        self.binds_to_weak = fixups.has_weak_bindings()
        if link.options.chained_fixups:
            self.tables["chained"] = fixups.chained_table()
        else:
            self.tables["rebase"], self.tables["lazy"] = (
                fixups.rebase_opcodes(),
                fixups.lazy_bind_opcodes(self.made.lazy),
            )
            for name in ("bind", "weak"):
                self.tables[name] = fixups.bind_opcodes(name == "weak", link.options.shortens_binds)
        return fixups

    def encode_exports(self) -> None:
        self.tables["exports"] = self.exports.encode(self.layout.base)

    def encode_functions(self) -> None:
        link, base = self.link, self.layout.base
        if link.options.function_starts:
            code = [section.atoms for section in self.made.code_sections()]
            self.tables["starts"] = function_starts(link.tables, self.made.unwinding.frames, code, base)
        if link.options.data_in_code:
            self.tables["data"] = data_in_code(link.tables, base)

    def write_sections(self, fixups: FixupWriter, hints: Hints) -> None:
        """The tables of __LINKEDIT are worked out meanwhile."""
        link, sections = self.link, self.layout.sections
        thread_data = next((section.address for section in sections if section.flags & SECTION_TYPE in THREAD_DATA), 0)

        def new_writer() -> ContentWriter:
            writer = ContentWriter(self.made.relays, self.made.unwinding.pointers, hints, fixups, link.architecture)
            writer.thread_data, writer.is_chained = thread_data, bool(link.options.chained_fixups)
            return writer

        def write_run(writer: ContentWriter, section: OutputSection, first: int, end: int) -> None:
            data = writer.write(section.atoms, first, end)
            self.pages.write(section.offset + writer.address - section.address, data)

        write = with_scratch(new_writer, write_run)
        tasks = [later(self.list_symbols)] if self.made.relays.offsets else []  # they were named since
        tasks += [later(self.encode_exports), later(self.encode_functions)]
        for section in sections:
            if not takes_no_file_space(section.flags):
                tasks += [later(write, section, *run) for run in cut_into_runs(link.tables, section.atoms, PIECE_SIZE)]
        self.pages.grow(self.layout.segments[-1].offset)
        link.workers.run_all(tasks, worthwhile=link.is_large)

    def place_tables(self) -> None:
        segment, word_size = self.layout.segments[-1], self.link.architecture.word_size
        sizes = {name: len(table) for name, table in self.tables.items()}
        sizes["symbols"] = len(self.symbol_table) * (NLIST_VALUE + word_size)
        sizes["strings"] = self.symbol_table.strings_size
        self.size = segment.offset
        for name in TABLES:
            self.extents[name] = self.size, aligned(sizes.get(name, 0), word_size)
            self.size += self.extents[name][1]
        if self.link.options.signs:
            start = aligned(self.size, SIGNATURE_ALIGNMENT)
            self.extents["signature"] = start, signature_size(self.name, start)
            self.size = sum(self.extents["signature"])
        if self.size > MAX_U32:
            raise FerruleError(f"the image would take {self.size} bytes, but Mach-O's offsets end at 4 GiB")
        segment.size = segment.file_size = self.size - segment.offset
        self.pages.grow(self.size)

    def write_tables(self) -> None:
        self.place_tables()
        write_symbol_table(
            self.link,
            self.symbol_table,
            self.pages.write,
            self.extents["symbols"][0],
            self.extents["strings"][0],
            [later(self.pages.write, self.extents[name][0], table.view()) for name, table in self.tables.items()],
        )

    def sign(self) -> None:
        options = self.link.options
        signed_size = self.extents["signature"][0] or self.size
        self.pages.write(0, self.header(bytes(UUID_SIZE)))
        self.pages.write(0, self.header(self.pages.uuid(signed_size, self.name)))
        if options.signs:
            head = signature_header(
                self.name, signed_size, self.text().file_size, is_executable=options.file_type == MH_EXECUTE
            )
            self.pages.file.write_at(self.pages.start + signed_size, head + self.pages.all_hashes(signed_size))

    def text(self) -> Segment:
        return next(segment for segment in self.layout.segments if segment.name == self.layout.text_name)

    def header(self, uuid: bytes) -> bytes:
        options, architecture = self.link.options, self.link.architecture
        commands = LoadCommands(architecture.word_size)
        for segment in self.layout.segments:
            commands.add_segment(segment, list(segment.sections))
        self.add_table_commands(commands)
        self.add_identity_commands(commands, uuid)
        self.add_library_commands(commands)
        for kind, name, is_wanted in (
            (LC_FUNCTION_STARTS, "starts", options.function_starts),
            (LC_DATA_IN_CODE, "data", options.data_in_code),
            (LC_CODE_SIGNATURE, "signature", options.signs),
        ):
            if is_wanted:
                commands.add(kind, *self.extents[name])
        return commands.with_header(architecture.cpu, self.subtype(), options.file_type, self.flags())

    def subtype(self) -> int:
        options, architecture = self.link.options, self.link.architecture
        is_modern_mac = options.platform == PLATFORM_MACOS and options.oldest_version >= packed_version(10, 5)
        is_marked = options.file_type == MH_EXECUTE and architecture.name == "x86_64" and is_modern_mac
        return architecture.subtype | CPU_SUBTYPE_LIB64 * is_marked

    def flags(self) -> int:
        options = self.link.options
        is_dylib = options.file_type == MH_DYLIB
        wanted = {
            MH_DYLDLINK: True,
            MH_NOUNDEFS | MH_TWOLEVEL: not options.flat_namespace,
            MH_NO_REEXPORTED_DYLIBS: is_dylib and not any("reexport" in each.modes for each in self.link.libraries),
            MH_DEAD_STRIPPABLE_DYLIB: is_dylib and options.dead_strippable,
            MH_APP_EXTENSION_SAFE: is_dylib and options.extension_safe,
            MH_PIE: options.file_type == MH_EXECUTE and options.pie,
            MH_WEAK_DEFINES: self.exports.flags & (WEAK_DEFINITION | OVERRIDES_WEAK),
            MH_BINDS_TO_WEAK: self.binds_to_weak or self.exports.flags & WEAK_DEFINITION,
            MH_HAS_TLV_DESCRIPTORS: any(
                each.flags & SECTION_TYPE == S_THREAD_LOCAL_VARIABLES for each in self.layout.sections
            ),
        }
        return sum(flag for flag, is_set in wanted.items() if is_set)

    def add_table_commands(self, commands: LoadCommands) -> None:
        extents, table, options = self.extents, self.symbol_table, self.link.options
        if options.chained_fixups:
            commands.add(LC_DYLD_CHAINED_FIXUPS, *extents["chained"])
            commands.add(LC_DYLD_EXPORTS_TRIE, *(extents["exports"] if extents["exports"][1] else (0, 0)))
        else:
            parts = [extents[name] for name in ("rebase", "bind", "weak", "lazy", "exports")]
            commands.add(LC_DYLD_INFO_ONLY, *(value if part[1] else 0 for part in parts for value in part))
        commands.add(LC_SYMTAB, extents["symbols"][0], len(table), *extents["strings"])
        local_count, indirect_count = len(table.stabs) + table.local_count, sum(map(len, self.made.indirect_tables))
        counts = local_count, table.export_count, len(table) - local_count - table.export_count
        commands.add_symbol_ranges(counts, extents["indirect"][0] if indirect_count else 0, indirect_count)
        if options.encryptable:
            kind = LC_ENCRYPTION_INFO_64 if commands.word_size == 8 else LC_ENCRYPTION_INFO
            commands.add(kind, self.layout.header_size, max(self.text().file_size - self.layout.header_size, 0), 0)

    def add_identity_commands(self, commands: LoadCommands, uuid: bytes) -> None:
        options = self.link.options
        for path in options.rpaths:
            commands.add_text(LC_RPATH, path)
        if options.file_type == MH_EXECUTE:
            commands.add_text(LC_LOAD_DYLINKER, DYLD)
        elif options.file_type == MH_DYLIB:
            commands.add_dylib(
                LC_ID_DYLIB, options.install_name or "", options.current_version, options.compatibility_version
            )
            for client in options.clients:
                commands.add_text(LC_SUB_CLIENT, client)
        if options.umbrella:
            commands.add_text(LC_SUB_FRAMEWORK, options.umbrella)
        if options.uuid:
            commands.add(LC_UUID, tail=uuid)
        add_version_commands(commands, options)
        if options.file_type == MH_EXECUTE:
            entry = self.made.indirections.locate(self.link.symbols.find(options.entry))
            commands.add_main(max(entry - self.layout.base, 0), options.stack_size)

    def add_library_commands(self, commands: LoadCommands) -> None:
        for library in self.link.libraries:
            dylib = library.interface
            if library.command:
                commands.add_dylib(
                    library.command, dylib.install_name, dylib.current_version, dylib.compatibility_version
                )
        for setting in self.link.options.dyld_environment:
            commands.add_text(LC_DYLD_ENVIRONMENT, setting)


def add_version_commands(commands: LoadCommands, options: Options) -> None:
    for platform, (oldest, sdk) in {
        options.platform: (options.oldest_version, options.sdk_version),
        **options.other_platforms,
    }.items():
        if has_feature(BUILD_VERSION_SINCE, platform, oldest):
            commands.add_build_version(platform, oldest, sdk)
        else:
            commands.add(VERSION_MIN_COMMANDS[SIMULATED.get(platform, platform)], oldest, sdk)


def write_symbol_table(
    link: Link,
    table: SymbolTable,
    write: Callable[[int, memoryview], None],
    rows: int,
    names: int,
    tasks: list[Callable[[], object]],
) -> None:
    """Write the rows and names at these offsets, along with some other tasks."""

    def write_through(out: Buffer, first: int, end: int, is_names: bool) -> None:
        if is_names:
            write(names + table.write_names(first, end, out), out.view())
        else:
            table.write_rows(first, end, out)
            write(rows + first * (NLIST_VALUE + link.architecture.word_size), out.view())

    write_piece = with_scratch(lambda: Buffer(link.arena), write_through)
    tasks.append(later(write, names, table.fixed_names.view()))
    for count, step, is_names in ((len(table.listed), NAMES_PER_PIECE, True), (len(table), ROWS_PER_PIECE, False)):
        tasks += [later(write_piece, first, min(first + step, count), is_names) for first in range(0, count, step)]
    link.workers.run_all(tasks, worthwhile=link.is_large)
