"""A binary as its reader builds it up: pieces, and the names of their sections and owners."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ferrule.core.arena import Arena
from ferrule.report.size.pieces import FIRST_OBJECT, LINKER, PADDING, PADDING_SYMBOL, UNKNOWN, Marks, Pieces

PADDING_NAME = "[padding]"
SPECIAL_OWNERS = {PADDING: PADDING_NAME, UNKNOWN: "[unknown]", LINKER: "[linker]"}
NO_LIBRARY = "[no library]"
NOT_A_BINARY = "not a PE or Mach-O program or library"


class Owner(NamedTuple):
    path: str
    member: str = ""  # if the path is a library's


class Region(NamedTuple):
    """A range of the file. Only a section has an address, or takes memory."""

    name: str
    offset: int
    size: int
    owner: int = LINKER
    marks: Marks | None = None
    address: int = 0
    memory_size: int = 0


class Binary:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.format = ""
        self.warnings: list[str] = []
        self.arena = Arena()
        self.pieces = Pieces(self.arena)
        self.sections: list[str] = []
        self.owners: dict[Owner, int] = {}
        self.blank_names = {PADDING_SYMBOL: PADDING_NAME}
        self.symbol_prefix = b""  # what the platform puts before a name from the source

    def owner_number(self, owner: Owner) -> int:
        return self.owners.setdefault(owner, FIRST_OBJECT + len(self.owners))

    def account_for(self, regions: list[Region]) -> None:
        """Count each byte of the file once: for the first region that holds it, or as lying between regions."""
        reached = 0
        for region in sorted(regions, key=lambda region: region.offset):
            end = min(region.offset + region.size, len(self.data))
            if region.size:
                self.add_gap(reached, min(region.offset, end))
            self.add(region, max(end - max(region.offset, reached), 0))
            reached = max(reached, end) if region.size else reached
        self.add_gap(reached, len(self.data))

    def add_gap(self, start: int, end: int) -> None:
        if start < end:
            is_zeros = bytes(self.data[start:end]).count(0) == end - start
            name, owner = (PADDING_NAME, PADDING) if is_zeros else ("[other data]", UNKNOWN)
            self.add(Region(name, start, end - start, owner), end - start)

    def add(self, region: Region, size: int) -> None:
        section, blank = len(self.sections), self.pieces.add_blank_symbol()
        self.sections.append(region.name)
        self.blank_names[blank] = region.name if region.marks is None else f"[unnamed in {region.name}]"
        if region.marks is None:
            self.pieces.add(section, region.owner, blank, size, 0)
        else:
            self.pieces.cut(region.marks, section, region.owner, blank, (region.address, size, region.memory_size))

    def owner_names(self) -> list[tuple[str, str]]:
        """Return each owner's library and its own name, by its number."""
        short = shortest_endings({owner.path for owner in self.owners})
        names = [("", ""), *((name, name) for name in SPECIAL_OWNERS.values())]
        for path, member in self.owners:
            library = short[path]
            names.append((library, f"{library}({last_parts(member, 1)})") if member else (NO_LIBRARY, library))
        return names


def last_parts(path: str, count: int) -> str:
    return "/".join(path.replace("\\", "/").split("/")[-count:])


def shortest_endings(paths: set[str]) -> dict[str, str]:
    """Name each file by as few folders as tell it apart, so that builds in different places can be compared."""
    names: dict[str, str] = {}
    count = 0
    while left := paths - names.keys():
        count += 1
        endings = {path: last_parts(path, count) for path in left}
        uses = Counter(endings.values())
        names |= {path: name for path, name in endings.items() if uses[name] == 1 or len(name) == len(path)}
    return names
