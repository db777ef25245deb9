"""What the passes of one link share. A universal file takes one link for each processor."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.names import demangle, printable
from ferrule.core.outputs import Outputs
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.formats.macho.constants import S_ATTR_NO_DEAD_STRIP
from ferrule.formats.macho.dylib import Interface
from ferrule.linkers.macho.arch.architecture import Architecture
from ferrule.linkers.macho.options import Options, SectionName
from ferrule.linkers.macho.placement import gather_atoms
from ferrule.linkers.macho.resolve import Resolver
from ferrule.linkers.macho.tables import ROLE_PLAIN, Tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.linkers.macho.method_lists import MethodLists
    from ferrule.linkers.macho.relink.steps import Relink
    from ferrule.passes.relink.state import State


class InputObject:
    def __init__(self, source: Source, reason: str = "") -> None:
        self.source = source
        self.member_date: bytes | memoryview = b""  # in digits, as its archive records it
        self.reason = reason  # why it was loaded from its archive
        self.is_own = False  # the linker wrote it
        self.debug_path = ""  # of one that LTO made

    def __str__(self) -> str:
        return str(self.source)


class Library:
    """A dylib, or the executable that a bundle is for."""

    def __init__(self, path: str, interface: Interface) -> None:
        self.path = path
        self.interface = interface
        self.modes: set[str] = set()  # those of `Input`, and explicit
        self.number = 0
        self.stands_in_for = 0  # the library that has its symbols on newer systems
        self.reexporters: list[Library] = []  # those through which it is linked implicitly
        self.position = 0  # how many objects came before it
        self.command = 0  # the load command that names it, if the image has one


class Link:
    def __init__(
        self,
        options: Options,
        architecture: Architecture,
        diagnostics: Diagnostics,
        files: InputFiles,
        notes: list[str],
    ) -> None:
        self.options = options
        self.architecture = architecture
        self.diagnostics = diagnostics
        self.files = files
        self.workers = Workers(options.threads)
        self.arena = Arena()
        self.tables = Tables(self.arena, architecture, len(options.inputs))
        self.symbols = self.tables.symbols
        self.atoms = self.tables.atoms
        self.resolver = Resolver(self.tables)
        self.objects = [InputObject(Source(memoryview(b""), "<linker>"))]
        self.order = Column32(self.arena)  # the objects, in the order of their contents in the image
        self.libraries = [Library("<any library>", Interface())]
        self.required: dict[int, str] = {}  # symbols that the command line needs, and why
        self.own_atoms: list[int] = []  # made by the linker, but laid out like input; they come first in their sections
        self.late_atoms: list[int] = []  # and these come last
        self.boundaries: list[tuple[int, bytes, bytes | None, bool]] = []  # atom, segment, section, whether at the end
        self.header_atom = self.tables.add_atom(flags=S_ATTR_NO_DEAD_STRIP)
        self.slotted: list[int] = []  # symbols that get a slot in the GOT even if their address is known
        self.opened: list[str] = []
        self.not_found: set[str] = set()
        self.missing_auto_links: list[str] = []
        self.notes = notes
        self.input_size = 0
        self.outputs = Outputs()  # which all slices share
        self.kept_objects: dict[str, int] = {}  # the files of LTO, and their times in the debug map
        self.symbol_order = b""
        self.thunk_bodies = Column32(self.arena)  # by atom, if there are any
        self.method_lists: MethodLists | None = None
        self.relink: Relink | None = None

    def start_relinking(self, state: State | None) -> None:
        if state:
            from ferrule.linkers.macho.relink.steps import Relink

            self.relink = Relink(self, state)

    @property
    def is_large(self) -> bool:
        return self.input_size >= SMALLEST_THREADED

    def open(self, path: str) -> Source:
        self.opened.append(path)
        return self.files.open(path)

    def warn(self, message: str) -> None:
        self.diagnostics.warnings.append(message)

    def display(self, symbol: int) -> str:
        name = self.symbols.name[symbol]
        if self.options.demangles and (text := demangle(name.removeprefix(b"_"))) != printable(name.removeprefix(b"_")):
            return text
        return printable(name)

    def add_own_atom(self, name: SectionName, flags: int, length: int, align: int) -> int:
        return self.tables.add_atom(length, align, flags, self.resolver.group_of(*name, flags, ROLE_PLAIN))

    def name_of(self, atom: int) -> SectionName:
        return self.resolver.groups[self.tables.sections.group[self.atoms.section[atom]]][:2]

    def object_of(self, atom: int) -> InputObject:
        return self.objects[self.tables.sections.file[self.atoms.section[atom]]]

    def atoms_of(self, wanted: set[int]) -> Column32:
        """Return the live atoms of some groups, in input order."""
        found = Column32(self.arena)
        if wanted:
            gather_atoms(
                self.tables,
                self.order,
                [found if group in wanted else None for group in range(len(self.resolver.groups))],
            )
        return found

    def groups_named(self, name: bytes) -> set[int]:
        return {number for number, group in enumerate(self.resolver.groups) if group[1] == name}

    def sections_with(self, role: int) -> list[int]:
        roles = bytes(self.tables.sections.role.view())
        return [section for section, each in enumerate(roles) if each == role] if role in roles else []
