"""Putting first what an order file or a profile asks for, and ordering the rest by calls or for compression."""

from __future__ import annotations

import os

import xxhash

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import MAX_U32
from ferrule.formats.macho.constants import CPU_TYPE_X86_64, S_ATTR_PURE_INSTRUCTIONS
from ferrule.formats.macho.object import takes_no_file_space
from ferrule.linkers.macho.call_graph import read_calls
from ferrule.linkers.macho.flags import lines_of
from ferrule.linkers.macho.placement import root_name, symbols_named
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import DEFINED, ROLE_PLAIN, ROLE_STRINGS, UNLISTED
from ferrule.passes.call_graph import order_by_calls

CPU_PREFIXES = ("arm", "arm64", "arm64_32", "armv7", "i386", "x86_64", "ppc", "ppc64")
OBJECT_ENDS = (".o:", ".o):")
STRING_PREFIX = b"CSTR;"  # and the low 31 bits of the XXH3 of a literal
STRING_HASH_MASK = MAX_U32 >> 1
SORTED_DATA = (
    b"__data",
    b"__const",
    b"__gcc_except_tab",
    b"__objc_const",
    b"__objc_data",
    b"__objc_ivar",
    b"__ustring",
)

Wanted = list[tuple[bytes, str]]  # symbols, each with its object or nothing


def read_order_file(link: Link, path: str) -> Wanted:
    """A line is `[CPU:][OBJECT:]SYMBOL`."""
    link.opened.append(path)
    own = {link.architecture.name, *["arm"] * link.tables.is_arm32}
    wanted = []
    for line in lines_of(path):
        cpu, colon, rest = line.partition(":")
        if colon and cpu in CPU_PREFIXES:
            if cpu not in own:
                continue
            line = rest
        cut = next((line.index(end) + len(end) for end in OBJECT_ENDS if end in line), 0)
        name = root_name(os.fsencode(line[cut:].strip()))
        if name.startswith(STRING_PREFIX):
            try:
                name = b"%b%d" % (STRING_PREFIX, int(name.removeprefix(STRING_PREFIX), 0))
            except ValueError as error:
                raise FerruleError(f"{path}: '{line}' should end with a string's hash") from error
        wanted.append((name, line[:cut].removesuffix(":").strip()))
    return wanted


def atoms_named(link: Link, wanted: Wanted) -> list[int]:
    ranks: dict[bytes, dict[str, int]] = {}
    for position, (name, file) in enumerate(wanted):
        ranks.setdefault(name, {}).setdefault(file, position)
    by_number, found = list(ranks.values()), []
    for number, symbol in symbols_named(link.tables, list(ranks)):
        source = link.objects[link.symbols.file[symbol]].source
        file = os.path.basename(source.path) + (f"({os.path.basename(source.member)})" if source.member else "")
        found += [(by_number[number][key], link.symbols.atom[symbol]) for key in ("", file) if key in by_number[number]]
    if any(name.startswith(STRING_PREFIX) for name in ranks):
        groups = {number for number, group in enumerate(link.resolver.groups) if group[3] == ROLE_STRINGS}
        for atom in link.atoms_of(groups).to_list():
            name = b"%b%d" % (
                STRING_PREFIX,
                xxhash.xxh3_64_intdigest(link.tables.bytes_of(atom)[:-1]) & STRING_HASH_MASK,
            )
            found += [(position, atom) for position in ranks.get(name, {}).values()]
    return [atom for _, atom in sorted(found, key=lambda pair: pair[0])]


def functions_named(link: Link, names: list[bytes]) -> list[int]:
    """A profile's names lack the underscore, unless they are of Objective-C methods or come from assembly."""
    return atoms_named(link, [(root_name(start + name), "") for name in names for start in (b"_", b"", b"l_")])


class Priorities:
    """The higher an atom's number is, the earlier it goes."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.numbers = Column32(link.arena, len(link.atoms.section))
        self.next = MAX_U32

    def add(self, atoms: list[int]) -> None:
        for atom in atoms:
            if not self.numbers[atom]:
                self.numbers[atom], self.next = self.next, self.next - 1

    def add_by_likeness(self, atoms: list[int], kind: str) -> None:
        from ferrule.linkers.macho.likeness import order_by_likeness

        link, stride = self.link, 1 if self.link.architecture.cpu == CPU_TYPE_X86_64 else 4
        atoms = [atom for atom in dict.fromkeys(atoms) if not self.numbers[atom]]
        self.add(order_by_likeness(link.tables, atoms, stride))
        if link.options.explains_ordering:
            size = sum(link.atoms.length[atom] for atom in atoms)
            link.notes.append(f"ordered {len(atoms)} {kind} ({size} bytes) for compression")

    def add_startup_functions(self) -> None:
        from ferrule.profiles.function_order import startup_order, symbol_of
        from ferrule.profiles.load import load

        link = self.link
        link.opened.append(link.options.startup_profile)
        profile, contents = load(link.options.startup_profile)
        names = [profile.functions.symbols.name(function) for function in startup_order(contents.traces)]
        atoms = functions_named(link, [symbol_of(name) for name in names if name])
        if link.options.explains_ordering:
            link.notes.append(f"ordered {len(set(atoms))} functions for start-up")
        if link.options.compresses_startup:
            self.add_by_likeness(atoms, "start-up functions")
        self.add(atoms)


def sortable_atoms(link: Link, *, code: bool) -> list[int]:
    """A section with a name of its own may be an array that the program walks, so only the usual data is sorted."""
    groups = {
        number
        for number, (_, name, flags, role) in enumerate(link.resolver.groups)
        if role == ROLE_PLAIN and not takes_no_file_space(flags)
        if (flags & S_ATTR_PURE_INSTRUCTIONS if code else name in SORTED_DATA)
    }
    return link.atoms_of(groups).to_list()


def find_priorities(link: Link) -> Column32:
    options, priorities = link.options, Priorities(link)
    if options.order_file:
        priorities.add(atoms_named(link, read_order_file(link, options.order_file)))
    if options.profile_order:
        from ferrule.profiles.function_order import hot_functions

        link.opened.append(options.profile_order)
        priorities.add(functions_named(link, hot_functions(options.profile_order)))
    if options.startup_sort != "none":
        priorities.add_startup_functions()
    if options.compression_sort in ("function", "both"):
        priorities.add_by_likeness(sortable_atoms(link, code=True), "functions")
    if options.compression_sort in ("data", "both"):
        priorities.add_by_likeness(sortable_atoms(link, code=False), "variables")
    if options.sorts_by_calls is not False and options.startup_sort == options.compression_sort == "none":
        priorities.add(order_by_calls(read_calls(link, priorities.numbers), link.atoms.length.__getitem__))
    return priorities.numbers


def symbol_order(link: Link, numbers: Column32) -> bytes:
    """For --print-symbol-order: an order file that asks for the same."""
    symbols = link.symbols
    ordered = [
        each for each in symbols.select(DEFINED) if numbers[symbols.atom[each]] and not symbols.flags[each] & UNLISTED
    ]
    return b"".join(
        symbols.name[each] + b"\n" for each in sorted(ordered, key=lambda each: -numbers[symbols.atom[each]])
    )
