"""Telling the user about undefined and duplicate symbols, in terms of their source."""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.core.names import nearest_name, printable
from ferrule.formats.codeview.lines import LineFinder
from ferrule.formats.dwarf.lines import find_line
from ferrule.linkers.pe.groups import CODEVIEW_SYMBOLS
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.references import find_references, objects_that_name
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, FIRST_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, LAZY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.formats.dwarf.lines import Targets

REFERENCES_SHOWN = 3
MOST_EXPLAINED = 20  # finding lines and near names is slow, and nobody reads more


def report_duplicates(link: Link, duplicates: list[tuple[int, int, int, int]]) -> None:
    symbols = link.symbols
    for count, (symbol, *later) in enumerate(duplicates):
        lines = [f"duplicate symbol: {link.display(symbols.name[symbol])}"]
        for number, section, offset in ((symbols.file[symbol], symbols.section[symbol], symbols.value[symbol]), later):
            file = link.objects[number]
            line = source_line(file, section, offset) if count < MOST_EXPLAINED else None
            lines.append(f">>> defined at {line}\n>>>            {file}" if line else f">>> defined in {file}")
        link.diagnostics.report("\n".join(lines), tolerated=link.options.allow_duplicates)


def report_undefined(link: Link, undefined: list[int]) -> None:
    symbols = link.symbols
    uses: dict[int, list[tuple[int, int]]] = {symbol: [] for symbol in undefined}
    for symbol, section, offset, _ in find_references(link, undefined, loaded_only=True):
        uses[symbol].append((section, offset))
    naming = objects_that_name(link, undefined)
    available = {symbols.name[symbol]: symbol for kind in (LAZY, DEFINED) for symbol in symbols.of_kind(kind)}
    for count, symbol in enumerate(undefined):
        if symbol not in link.roots and not naming[symbol]:
            continue  # only an alternate name, and the symbol that it stands in for is reported
        lines = [f"undefined symbol: {link.display(symbols.name[symbol])}"]
        if symbol in link.roots:
            lines.append(f">>> needed as {link.roots[symbol]}")
        if uses[symbol] and count < MOST_EXPLAINED:
            lines += describe_uses(link, uses[symbol])
        else:
            lines += [f">>> referenced by {file}" for file in naming[symbol][:REFERENCES_SHOWN]]
        if count < MOST_EXPLAINED:
            lines += suggest(link, symbols.name[symbol], available)
        link.diagnostics.report("\n".join(lines), tolerated=link.options.allow_undefined)
    for symbol in undefined:
        link.define(symbol, ABSOLUTE_SECTION)


def describe_uses(link: Link, uses: list[tuple[int, int]]) -> list[str]:
    lines = []
    for section, offset in uses[:REFERENCES_SHOWN]:
        file = link.objects[link.sections.file[section]]
        with file.source:
            user = None if file.is_synthetic else file.coff.enclosing_symbol(section - file.first_section + 1, offset)
        place = f"{file}:({link.display(user)})" if user else str(file)
        line = source_line(file, section, offset)
        lines.append(f">>> referenced by {line}\n>>>               {place}" if line else f">>> referenced by {place}")
    if len(uses) > REFERENCES_SHOWN:
        lines.append(f">>> referenced {len(uses) - REFERENCES_SHOWN} more times")
    return lines


def suggest(link: Link, name: bytes, available: dict[bytes, int]) -> list[str]:
    near = nearest_name(name, [other for other in available if other])
    if near is None:
        return []
    symbol = available[near]
    is_c_function = name.startswith((b"?", b"_Z")) and not near.startswith((b"?", b"_Z"))
    lines = [">>> did you mean: " + ('extern "C" ' if is_c_function else "") + link.display(near)]
    if link.symbols.kind[symbol] == DEFINED and link.symbols.section[symbol] >= FIRST_SECTION:
        file = link.objects[link.symbols.file[symbol]]
        lines += [] if file.is_synthetic else [f">>> defined in {file}"]
    return lines


def source_line(file: InputObject, section: int, offset: int) -> str | None:
    if file.is_synthetic or not file.first_section <= section < file.end_section:
        return None
    place = section - file.first_section + 1, offset
    try:
        found = codeview_line(file, section, place) or dwarf_line(file, place)
    except FormatError:  # the error that is being reported matters more
        return None
    return f"{printable(found[0])}:{found[1]}" if found else None


def targets_in(file: InputObject, section: int) -> Targets:
    indices = file.relocation_targets(section)
    return lambda offset: file.coff.symbol_place(indices[offset]) if offset in indices else None


def codeview_line(file: InputObject, section: int, place: tuple[int, int]) -> tuple[bytes, int] | None:
    finder = LineFinder(*place)
    for debug in file.sections_in_role(CODEVIEW_SYMBOLS):
        if file.sections.parent[debug] in (0, section):
            finder.search(memoryview(file.sections.read(debug)), targets_in(file, debug))
    return finder.result()


def dwarf_line(file: InputObject, place: tuple[int, int]) -> tuple[bytes, int] | None:
    by_name = {file.section_name(section): section for section in range(file.first_section, file.end_section)}
    if b".debug_line" not in by_name:
        return None
    table, strings = by_name[b".debug_line"], by_name.get(b".debug_line_str", 0)
    return find_line(file.sections.read(table), file.sections.read(strings), targets_in(file, table), place)
