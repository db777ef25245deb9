"""What the passes of one link share."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.names import demangle, printable
from ferrule.core.outputs import Outputs
from ferrule.core.threads import Workers
from ferrule.formats.coff.constants import (
    IMAGE_FILE_MACHINE_UNKNOWN,
    IMAGE_SCN_LNK_COMDAT,
    MACHINE_NAMES,
    READ_ONLY_DATA,
    alignment_flag,
)
from ferrule.formats.coff.export_list import ExportList
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.formats.pe.headers import DOS_STUB, as_dos_stub
from ferrule.linkers.pe.arch import architecture_for
from ferrule.linkers.pe.arch.architecture import LOW_DLL_BASE, LOW_IMAGE_BASE, Architecture
from ferrule.linkers.pe.arch.x86_64 import Amd64
from ferrule.linkers.pe.groups import BY_NAME, LAST, Groups
from ferrule.linkers.pe.input_object import InputObject, SyntheticObject
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.search import FileSearch
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, Sections
from ferrule.linkers.pe.symbols import IS_FROM_LINKER, NO_SYMBOL, Symbols
from ferrule.linkers.pe.visiting import in_batches, visit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.linkers.pe.decoration import DecoratedFunctions
    from ferrule.linkers.pe.imports import Import
    from ferrule.linkers.pe.relink.steps import Relink


class Link:
    def __init__(self, options: Options, diagnostics: Diagnostics, outputs: Outputs) -> None:
        self.options = options
        self.diagnostics = diagnostics
        self.outputs = outputs
        self.files = InputFiles(keeps_origins=options.relinks)
        self.relink: Relink | None = None
        self.search = FileSearch([])  # until loading starts
        self.workers = Workers(options.threads)
        self.exports = ExportList(Arena()) if options.export_list is None else options.export_list
        self.arena = self.exports.text.arena  # whose spans the link keeps
        self.architecture: Architecture = Amd64()  # until an input says otherwise
        self.machine_origin: object = None
        self.groups = Groups(keep_dwarf=options.keep_dwarf)
        self.sections = Sections(self.arena)
        self.symbols = Symbols(self.arena)
        self.objects: list[InputObject] = []
        self.final_inputs: list[InputObject] | None = None  # `input_objects`, once no more can come
        self.imports: list[Import] = []
        self.roots: dict[int, str] = {}  # symbols that must be defined and kept, and what asks for each
        self.entry = NO_SYMBOL
        self.required_exports = 0  # how many exports have been decorated and asked for
        self.decorated_functions: DecoratedFunctions | None = None
        self.resource_files: list[Source] = []
        self.range_thunks: dict[tuple[int, int], list[int]] = {}  # by the section and offset that they lead to
        self.aliases: list[int] = []  # symbols that have taken another's definition
        self.bitcode_symbols: list[int] = []  # those that compiled bitcode defined or used
        self.string_literals: list[int] = []  # the sections that hold other literals as their tails, in order
        self.dos_stub = DOS_STUB
        if options.dos_stub:
            with self.files.open(options.dos_stub) as source:
                self.dos_stub = as_dos_stub(bytes(source.data))
        self.reports: list[str] = []  # for /SUMMARY, after the counts
        self.warned: set[str] = set()
        self.counts: dict[str, int] = {}  # for /SUMMARY

    def use_machine(self, machine: int, origin: object) -> None:
        """The first input that is for a particular processor decides."""
        if machine == IMAGE_FILE_MACHINE_UNKNOWN or (self.machine_origin and machine == self.architecture.machine):
            return
        name = MACHINE_NAMES.get(machine, f"machine {machine:#x}")
        if (architecture := architecture_for(machine)) is None:
            raise FerruleError(f"{origin}: cannot link for {name}; the supported machines are x64, x86 and arm64")
        if self.machine_origin:
            chosen = MACHINE_NAMES[self.architecture.machine]
            raise FerruleError(f"{origin}: this is for {name}, but {self.machine_origin} is for {chosen}")
        self.architecture, self.machine_origin = architecture, origin

    def c_name(self, name: bytes) -> bytes:
        return self.architecture.symbol_prefix + name

    def input_objects(self) -> list[InputObject]:
        """MinGW's crtend.o closes lists to which archive members add, although they are loaded after it."""
        if self.final_inputs is not None:
            return self.final_inputs
        inputs = [file for file in self.objects if not file.is_synthetic]
        return sorted(inputs, key=lambda file: file.source.path.endswith("crtend.o")) if self.options.mingw else inputs

    def objects_in_order(self) -> list[InputObject]:
        if not self.options.mingw:
            return self.objects
        return self.input_objects() + [file for file in self.objects if file.is_synthetic]

    def for_each_object(self, task: Callable[[InputObject], object]) -> None:
        """Run a task on all threads."""
        self.workers.for_each(in_batches(self.objects), lambda batch: visit(batch, task))

    def require(self, name: bytes, reason: str) -> int:
        symbol = self.symbols.named(name)
        self.symbols.refer_to(symbol)
        self.roots.setdefault(symbol, reason)
        return symbol

    def display(self, name: bytes) -> str:
        if not self.options.demangle:
            return printable(name)
        plain = name.removeprefix(IMPORT_PREFIX)
        return ("__declspec(dllimport) " if plain != name else "") + demangle(plain)

    def warn(self, message: str, code: int = 0) -> None:
        """`code` is the number of link.exe's warning, by which /IGNORE turns it off."""
        if code not in self.options.ignored_warnings:
            self.diagnostics.report(message, tolerated=not self.options.warnings_are_errors)

    def warn_of_flags(self) -> None:
        while self.options.warnings:
            self.warn(self.options.warnings.pop(0))

    def warn_once(self, message: str, first_seen_in: object) -> None:
        if message not in self.warned:
            self.warned.add(message)
            self.warn(f"{first_seen_in}: {message}")

    def add_section(
        self,
        name: bytes,
        data: bytes | int,
        relocations: list[tuple[int, int, int]] | None = None,
        *,
        characteristics: int = READ_ONLY_DATA,
        alignment: int = 1,
        placement: int = BY_NAME,
        strippable: bool = False,
    ) -> int:
        """Add a section of the linker's own. `SyntheticObject.add_section` describes the data and relocations."""
        file = self.synthetic_object()
        flags = characteristics | alignment_flag(alignment) | (IMAGE_SCN_LNK_COMDAT if strippable else 0)
        return file.add_section(self.groups.get(name, characteristics, placement), flags, data, relocations or [])

    def synthetic_object(self) -> SyntheticObject:
        """Return the one that new sections go into."""
        file = self.objects[-1] if self.objects else None
        if not isinstance(file, SyntheticObject):
            file = SyntheticObject(self.sections, self.symbols)
            self.objects.append(file)
        return file

    def add_pointer(self, target: int) -> int:
        size, relocations = self.architecture.pointer_size, [(0, self.architecture.pointer_relocation, target)]
        return self.add_section(b".rdata", bytes(size), relocations, alignment=size, placement=LAST, strippable=True)

    def define(self, symbol: int, section: int, offset: int = 0, flags: int = IS_FROM_LINKER) -> int:
        self.symbols.define(symbol, self.sections.file[section], section, offset, flags)
        return symbol

    def label(self, section: int, offset: int = 0) -> int:
        """Return a new symbol without a name, for a relocation to refer to."""
        return self.define(self.symbols.add_unnamed(), section, offset)

    def take_definition(self, symbol: int, source: int, flags: int = 0) -> None:
        self.symbols.copy_definition(symbol, source, flags)
        self.aliases.append(symbol)

    def refresh_aliases(self) -> None:
        """Call this after moving symbols that others may have taken their definitions from."""
        for symbol in self.aliases:
            self.symbols.copy_definition(symbol, self.symbols.alias[symbol], self.symbols.flags[symbol])

    def rva_of(self, symbol: int) -> int:
        section = self.symbols.section[symbol]
        start = -self.image_base if section == ABSOLUTE_SECTION else self.sections.rva[section]
        return start + self.symbols.value[symbol]

    @property
    def image_base(self) -> int:
        if self.options.image_base is not None:
            return self.options.image_base
        if self.options.large_address_aware is False:  # as with link.exe, so that 32-bit addresses work
            return LOW_DLL_BASE if self.options.dll else LOW_IMAGE_BASE
        return self.architecture.default_dll_base if self.options.dll else self.architecture.default_image_base

    @property
    def output_path(self) -> str:
        assert self.options.output, "completed() names the output"
        return self.options.output
