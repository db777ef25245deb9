"""What `explain` needs to know about a link whose symbols have been resolved."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from ferrule.core.columns import Column32
from ferrule.passes.graph import Graph

Kind = Literal["defined", "imported", "undefined", "optimised away", "not loaded"]


class Symbol(NamedTuple):
    """A node is a section or an atom. What is not in the graph has none, and is found by its number instead."""

    name: bytes
    kind: Kind
    source: str = ""  # the file that defines or offers it
    node: int = 0
    offset: int = 0
    number: int = 0


class Reference(NamedTuple):
    offset: int
    target: int  # a node
    name: bytes  # by which it is referred to


class Load(NamedTuple):
    """Why an object is in the link: for a symbol that an earlier object needs, or else for a reason in words."""

    symbol: Symbol | None = None
    referrer: int | None = None
    reason: str = ""


class Program(ABC):
    prefix: bytes  # before names from the source
    graph: Graph
    required: list[tuple[Symbol, str]]  # what the command line asks for, and as what
    roots: Column32  # those, and all that is kept without being asked for
    not_stripping: str  # why everything is kept, if it is
    files: list[str]  # the objects, in the order of their loading
    bitcode: dict[int, set[bytes]]  # those that stood in for bitcode, and the names that each defined

    @abstractmethod
    def symbols_with(self, part: bytes) -> list[Symbol]:
        """Return those whose names hold some bytes."""

    @abstractmethod
    def is_kept(self, node: int) -> bool: ...

    @abstractmethod
    def root_reason(self, node: int) -> str:
        """Say why a node is kept though nothing may refer to it."""

    @abstractmethod
    def file_of(self, node: int) -> int: ...

    @abstractmethod
    def name_at(self, node: int, offset: int) -> bytes:
        """Return the name of the symbol that holds a place, or else that of its section."""

    @abstractmethod
    def line_at(self, node: int, offset: int) -> str | None: ...

    @abstractmethod
    def references_of(self, node: int) -> list[Reference]: ...

    @abstractmethod
    def uses_of(self, symbol: Symbol, file: int | None) -> list[tuple[int, int]]:
        """Return the node and offset of each reference to a global symbol, from one object or from all."""

    @abstractmethod
    def load_of(self, file: int) -> Load | None:
        """Return nothing for an object that is simply named on the command line."""

    def origin_of(self, symbol: Symbol) -> int | None:
        """Return the input that defines a symbol. ThinLTO names an object after its module, whereas full LTO merges."""
        file = self.file_of(symbol.node) if symbol.node else None
        is_merged = file is None or ".lto." in self.files[file]
        for stand_in, names in self.bitcode.items():
            if symbol.name in names if is_merged else self.files[stand_in] == symbol.source:
                return stand_in
        return file

    def code_of(self, file: int) -> int:
        """Return the object that has an input's code, as far as one has."""
        namesakes = (number for number, name in enumerate(self.files) if name == self.files[file])
        return max(namesakes) if file in self.bitcode else file

    def source_of(self, node: int) -> str:
        return self.files[self.file_of(node)]
