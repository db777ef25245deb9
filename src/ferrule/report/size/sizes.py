"""Adding up a binary's pieces in several ways, and comparing the sums of two."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import InputFiles
from ferrule.formats.macho.fat import is_fat
from ferrule.formats.macho.header import is_macho
from ferrule.formats.pe.image_reader import is_image
from ferrule.report.names import readable
from ferrule.report.scopes import PathFinder
from ferrule.report.size.binary import NOT_A_BINARY, PADDING_NAME, Binary
from ferrule.report.size.macho import read_macho
from ferrule.report.size.pe import read_pe
from ferrule.report.size.pieces import Pieces, numbers_of

View = Literal["section", "library", "object", "namespace", "scope", "template", "symbol"]
VIEWS: tuple[View, ...] = get_args(View)
NO_SYMBOL = "[no symbol]"
GLOBAL_SCOPE = "[global]"
NOT_A_TEMPLATE = "[not a template]"


class Row(NamedTuple):
    name: str
    file_size: int
    memory_size: int
    symbols: int


class Change(NamedTuple):
    name: str
    old: Row  # all zeros, if there was none
    new: Row

    @property
    def file_growth(self) -> int:
        return self.new.file_size - self.old.file_size

    @property
    def memory_growth(self) -> int:
        return self.new.memory_size - self.old.memory_size


class PieceKey(NamedTuple):
    section: str
    library: str
    object: str
    scope: str
    template: str
    symbol: str


class Sizes:
    """Where the bytes of one binary went."""

    def __init__(self, path: str, pdb: str | None = None) -> None:
        self._binary = binary = read_binary(path, pdb)
        self.path = path
        self.format = binary.format
        self.warnings = binary.warnings
        self.file_size = len(binary.data)
        self.memory_size = sum(numbers_of(binary.pieces.memory_sizes))

    def by(self, view: View) -> list[Row]:
        """Return rows, the largest first, whose sizes add up to those of the whole."""
        if view not in VIEWS:
            raise FerruleError(f"there is no view {view}; there are {', '.join(VIEWS)}")
        keys, names = self._grouping(self._binary.pieces, view)
        numbers: dict[str, int] = {}
        groups = [numbers.setdefault(name, len(numbers)) for name in names]
        totals = self._binary.pieces.totals(keys, groups, len(numbers))
        rows = [row for row in map(Row._make, zip(numbers, *totals, strict=True)) if row.file_size or row.memory_size]
        for field in ("memory_size", "file_size"):
            rows.sort(key=attrgetter(field), reverse=True)
        return rows

    def leaves(self) -> dict[PieceKey, tuple[int, int]]:
        """Return the finest breakdown: the size in the file and in memory of each symbol, object and section."""
        pieces = self._binary.pieces.merged()
        groupings = [self._grouping(pieces, view) for view in VIEWS if view in PieceKey._fields]
        keys = map(PieceKey, *(map(names.__getitem__, column.to_list()) for column, names in groupings))
        leaves: dict[PieceKey, tuple[int, int]] = {}
        for key, *sizes in zip(keys, numbers_of(pieces.file_sizes), numbers_of(pieces.memory_sizes), strict=True):
            in_file, in_memory = leaves.get(key, (0, 0))
            leaves[key] = in_file + sizes[0], in_memory + sizes[1]
        return leaves

    def _grouping(self, pieces: Pieces, view: View) -> tuple[Column32, Sequence[str]]:
        """Return each piece's key, and the name of each key's row."""
        binary = self._binary
        if view == "section":
            return pieces.sections, binary.sections
        if view in ("library", "object"):
            return pieces.owners, [names[view == "object"] for names in binary.owner_names()]
        return pieces.symbols, self._names.of_view(view)

    @cached_property
    def _names(self) -> SymbolNames:
        return SymbolNames(self._binary)


class SymbolNames:
    """For each symbol: its name, the path of its scope, and that of its template."""

    def __init__(self, binary: Binary) -> None:
        names, prefix = binary.pieces.names, binary.symbol_prefix
        self.names = [readable(names[symbol], prefix) for symbol in range(len(names))]
        self.paths = list(map(PathFinder(binary.arena).scope_of, self.names))
        for symbol, name in binary.blank_names.items():
            self.names[symbol] = name
            label = (name if name == PADDING_NAME else NO_SYMBOL).encode()
            self.paths[symbol] = label, label

    def of_view(self, view: View) -> list[str]:
        if view == "symbol":
            return self.names
        paths = [pair[view == "template"] for pair in self.paths]
        default = NOT_A_TEMPLATE if view == "template" else GLOBAL_SCOPE
        depth = 1 if view == "namespace" else None
        texts = {path: "::".join(path.decode(errors="replace").split("\0")[:depth]) or default for path in set(paths)}
        return [texts[path] for path in paths]


def read_binary(path: str, pdb: str | None) -> Binary:
    files = InputFiles()
    try:
        with files.open(path) as source:
            if is_image(source.data):
                return read_pe(source, files, pdb)
            if not is_macho(source.data) and not is_fat(source.data):
                raise FormatError(NOT_A_BINARY)
            if pdb is not None:
                raise FormatError("a Mach-O file has no PDB")
            return read_macho(source)
    finally:
        files.check_unchanged()


def compare(old: Sizes, new: Sizes, view: View) -> list[Change]:
    """Return the rows whose size differs, the largest difference first."""
    before, after = ({row.name: row for row in sizes.by(view)} for sizes in (old, new))
    changes = [
        Change(name, before.get(name) or Row(name, 0, 0, 0), after.get(name) or Row(name, 0, 0, 0))
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    changes = [change for change in changes if change.file_growth or change.memory_growth]
    return sorted(changes, key=lambda change: (-abs(change.file_growth), -abs(change.memory_growth), change.name))
