"""Completing the symbol table: the linker's own symbols, aliases, common blocks, exports and what is left undefined."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.formats.macho.constants import MH_BUNDLE, MH_DYLIB, MH_EXECUTE, S_ATTR_NO_DEAD_STRIP, S_REGULAR, S_ZEROFILL
from ferrule.linkers.macho.dylibs import mark_sub_libraries, weaken_imports
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import (
    CAN_BE_HIDDEN,
    COMMON,
    DEFINED,
    EXTERNAL,
    IMPORTED,
    KEPT_FOR_DYLD,
    NO_DEAD_STRIP,
    ONLY_IF_USED,
    PRIVATE_EXTERN,
    PROBE,
    THREAD_LOCAL,
    THUMB,
    UNDEFINED,
    UNLISTED,
    USED,
    WEAK_DEFINITION,
)

HEADER_NAMES = {MH_EXECUTE: b"__mh_execute_header", MH_DYLIB: b"__mh_dylib_header", MH_BUNDLE: b"__mh_bundle_header"}
HIDDEN = EXTERNAL | PRIVATE_EXTERN | UNLISTED
BINDER = b"dyld_stub_binder"
BOUNDARY_KINDS = (b"section$start$", b"section$end$", b"segment$start$", b"segment$end$")
END_OF_TABLES = b"segment$end$__LINKEDIT"
WILDCARDS = frozenset("*?[")


def load_inputs(link: Link) -> Loader:
    options, loader = link.options, Loader(link)
    if options.file_type == MH_EXECUTE:
        loader.require(options.entry, "the entry point")
    for name in options.required:
        loader.require(os.fsencode(name), "-u")
    loader.load_command_line()
    for name in options.exported or ():
        if WILDCARDS.isdisjoint(name):
            loader.require(os.fsencode(name), "an exported symbol")
    for target in [name for name, _ in options.aliases] + [name for _, name, _, _ in link.resolver.aliases]:
        loader.require(target)
    mark_sub_libraries(link)
    link.diagnostics.checkpoint()
    return loader


def compile_bitcode(link: Link, loader: Loader) -> None:
    while loader.bitcode:  # generated code can call runtime functions that are bitcode themselves
        from ferrule.linkers.macho.lto import replace_stand_ins

        replace_stand_ins(link, loader)


def add_linker_symbols(link: Link, loader: Loader) -> None:
    symbols, file_type = link.symbols, link.options.file_type
    for name in (HEADER_NAMES[file_type], b"___dso_handle"):
        symbol = symbols.named(name)
        if symbols.kind[symbol] == DEFINED:
            raise FerruleError(
                f"{link.objects[symbols.file[symbol]]} defines {printable(name)}, which is the linker's to define"
            )
        symbols.define(
            symbol, EXTERNAL | KEPT_FOR_DYLD if name == HEADER_NAMES[MH_EXECUTE] else HIDDEN, link.header_atom
        )
    if symbols.kind[symbols.find(BINDER)] == IMPORTED:
        symbols.flags[loader.require(BINDER)] |= USED
    if symbols.select(UNDEFINED, 0, b"_objc_msgSend$"):
        from ferrule.linkers.macho.objc import add_message_stubs

        add_message_stubs(link, loader)
        compile_bitcode(link, loader)
    for section_name, path in link.options.created_sections:
        link.late_atoms.append(link.add_own_atom(section_name, S_REGULAR, 0, 0))
        link.tables.sections.flags[link.atoms.section[link.late_atoms[-1]]] = S_ATTR_NO_DEAD_STRIP
        if path is not None:
            link.tables.fill(link.late_atoms[-1], link.open(path).data)


def merge_objc_categories(link: Link, loader: Loader) -> None:
    if link.options.checks_categories:
        from ferrule.linkers.macho.category_conflicts import check_categories

        check_categories(link)
    if link.options.merges_categories:
        from ferrule.linkers.macho.categories import CategoryMerger

        CategoryMerger(link).merge(loader)


def allocate_commons(link: Link) -> None:
    symbols = link.symbols
    for symbol in symbols.select(COMMON):
        size = symbols.value[symbol]
        link.own_atoms.append(link.add_own_atom((b"__DATA", b"__common"), S_ZEROFILL, size, symbols.length[symbol]))
        symbols.kind[symbol], symbols.atom[symbol] = DEFINED, link.own_atoms[-1]
        symbols.value[symbol], symbols.length[symbol] = 0, size


def define_aliases(link: Link) -> None:
    symbols = link.symbols
    given = [(symbols.named(new), old, EXTERNAL, 0) for old, new in link.options.aliases]
    for symbol, name, flags, file in given + link.resolver.aliases:
        target = symbols.find(name)
        if symbols.kind[target] != DEFINED:
            link.diagnostics.errors.append(
                f"{link.objects[file] if file else '-alias'}: "
                f"cannot make {link.display(symbol)} an alias of {printable(name)}, which no object defines"
            )
        elif symbols.kind[symbol] == DEFINED and not symbols.flags[symbol] & WEAK_DEFINITION:
            if not symbols.flags[target] & WEAK_DEFINITION:
                link.resolver.duplicates.append(
                    (symbol, symbols.file[target], symbols.atom[target], symbols.value[target])
                )
        else:
            inherited = symbols.flags[target] & (WEAK_DEFINITION | THUMB | THREAD_LOCAL | NO_DEAD_STRIP)
            symbols.define(symbol, flags | inherited, symbols.atom[target], symbols.value[target])
            symbols.file[symbol], symbols.length[symbol] = symbols.file[target], symbols.length[target]
            if not file:
                symbols.flags[symbol] |= NO_DEAD_STRIP


def matching(link: Link, patterns: list[str], candidates: list[int]) -> set[int]:
    """Return the symbols whose names are listed, or match a pattern of the shell's kind."""
    names = set(map(os.fsencode, patterns))
    found = {symbol for symbol in candidates if link.symbols.name[symbol] in names} if names else set()
    if globs := [pattern for pattern in patterns if not WILDCARDS.isdisjoint(pattern)]:
        import fnmatch
        import re

        matches = re.compile(os.fsencode("|".join(fnmatch.translate(glob.replace("[^", "[!")) for glob in globs))).match
        found.update(symbol for symbol in candidates if matches(link.symbols.name[symbol]))
    return found


def choose_exports(link: Link) -> None:
    options, symbols = link.options, link.symbols
    if options.exported is not None:
        externals = symbols.select(DEFINED, EXTERNAL)
        exported = matching(link, options.exported, externals)
        for symbol in externals:
            flags = symbols.flags[symbol]
            if symbol not in exported:
                symbols.flags[symbol] = (
                    flags if flags & KEPT_FOR_DYLD and symbols.file[symbol] else flags | PRIVATE_EXTERN
                )
            elif flags & CAN_BE_HIDDEN:
                symbols.flags[symbol] = flags & ~PRIVATE_EXTERN
            elif flags & (PRIVATE_EXTERN | UNLISTED) == PRIVATE_EXTERN:
                link.warn(
                    f"{link.objects[symbols.file[symbol]]}: cannot export the hidden symbol {link.display(symbol)}"
                )
    elif options.unexported:
        for symbol in matching(link, options.unexported, symbols.select(DEFINED, EXTERNAL)):
            symbols.flags[symbol] |= PRIVATE_EXTERN
    if options.kept_locals is not None or options.stripped_locals:
        local = [
            each for each in symbols.select(DEFINED) if symbols.flags[each] & (EXTERNAL | PRIVATE_EXTERN) != EXTERNAL
        ]
        listed = matching(link, options.kept_locals or options.stripped_locals, local)
        for symbol in listed if options.kept_locals is None else set(local) - listed:
            symbols.flags[symbol] |= UNLISTED


def settle_undefined(link: Link) -> list[int]:
    """Give a meaning to the undefined names that have one. Return those that are reported if live code uses them."""
    options, symbols = link.options, link.symbols
    allowed = set(map(os.fsencode, options.may_be_undefined))
    remaining = []
    for symbol in symbols.select(UNDEFINED):
        name = symbols.name[symbol]
        if name.startswith(BOUNDARY_KINDS):
            define_boundary(link, symbol, name)
        elif name.startswith(b"___dtrace_"):
            symbols.kind[symbol] = PROBE
        else:
            if name in allowed or options.undefined != "error":
                symbols.define(symbol, EXTERNAL, 0, kind=IMPORTED)
            if name not in allowed and options.undefined in ("error", "warning"):
                remaining.append(symbol)
            symbols.flags[symbol] |= ONLY_IF_USED
    for symbol in link.required:
        symbols.flags[symbol] |= USED
    weaken_imports(link)
    return remaining


def define_boundary(link: Link, symbol: int, name: bytes) -> None:
    kind, end, place = name.split(b"$", 2)
    segment, _, section = place.partition(b"$")
    if name == END_OF_TABLES:
        raise FerruleError(
            f"{link.objects[link.symbols.file[symbol]]}: {printable(name)} has no address, "
            "because that segment's size depends on the addresses of all symbols"
        )
    atom = link.tables.add_atom(flags=S_ATTR_NO_DEAD_STRIP)
    if kind == b"segment":
        link.boundaries.append((atom, link.options.segment_names.get(place, place), None, end == b"end"))
    else:
        link.boundaries.append((atom, segment, section, end == b"end"))
    link.symbols.define(symbol, HIDDEN, atom)
