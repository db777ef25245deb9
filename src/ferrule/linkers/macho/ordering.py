"""Putting first what an order file or a profile asks for."""

from __future__ import annotations

import os

from ferrule.core.columns import Column32
from ferrule.core.numbers import MAX_U32
from ferrule.linkers.macho.call_graph import order_by_calls
from ferrule.linkers.macho.flags import lines_of
from ferrule.linkers.macho.placement import root_name, symbols_named
from ferrule.linkers.macho.state import Link

CPU_PREFIXES = ("arm", "arm64", "arm64_32", "armv7", "i386", "x86_64", "ppc", "ppc64")
OBJECT_ENDS = (".o:", ".o):")


def read_order_file(link: Link, path: str) -> list[tuple[bytes, str]]:
    """A line is `[CPU:][OBJECT:]SYMBOL`. Return each symbol that applies, with its object or nothing."""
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
        wanted.append((root_name(os.fsencode(line[cut:].strip())), line[:cut].removesuffix(":").strip()))
    return wanted


def find_priorities(link: Link) -> Column32:
    """Return a number for each atom. The higher it is, the earlier the atom goes."""
    options = link.options
    wanted = read_order_file(link, options.order_file) if options.order_file else []
    if options.profile_order:
        from ferrule.profiles.function_order import hot_functions

        link.opened.append(options.profile_order)
        wanted += [(root_name(b"_" + name), "") for name in hot_functions(options.profile_order)]
    ranks: dict[bytes, dict[str, int]] = {}
    for position, (name, file) in enumerate(wanted):
        ranks.setdefault(name, {}).setdefault(file, MAX_U32 - position)
    by_number = list(ranks.values())
    priorities = Column32(link.arena, len(link.atoms.section))
    for number, symbol in symbols_named(link.tables, list(ranks)):
        source, atom = link.objects[link.symbols.file[symbol]].source, link.symbols.atom[symbol]
        file = os.path.basename(source.path) + (f"({os.path.basename(source.member)})" if source.member else "")
        priorities[atom] = max(priorities[atom], by_number[number].get("", 0), by_number[number].get(file, 0))
    for position, atom in enumerate(order_by_calls(link, priorities) if options.sorts_by_calls else (), len(wanted)):
        priorities[atom] = MAX_U32 - position
    return priorities
