"""Telling the user about undefined and duplicate symbols and bad relocations, in terms of their source."""

from __future__ import annotations

from ferrule.core.columns import Column8, Column32
from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.names import nearest_name, printable
from ferrule.core.span import address_of
from ferrule.formats.dwarf.lines import find_line
from ferrule.linkers.macho.complete import matching
from ferrule.linkers.macho.placement import symbol_covering
from ferrule.linkers.macho.relocations import RelocationError, Relocations
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import DEFINED, EXTERNAL, IMPORTED, LIVE
from ferrule.passes.chains import Chains
from ferrule.passes.graph import Graph

REFERENCES_SHOWN = 3
MOST_EXPLAINED = 20  # finding lines and near names is slow, and nobody reads more


def place_of(link: Link, atom: int, offset: int) -> str:
    if symbol := symbol_covering(link.tables, atom, offset):
        return f"{link.object_of(atom)}:({link.display(symbol)}+{offset - link.symbols.value[symbol]:#x})"
    return f"{link.object_of(atom)}:({printable(link.name_of(atom)[1])}+{link.atoms.start[atom] + offset:#x})"


def source_line(link: Link, atom: int, offset: int) -> str | None:
    sections, files = link.tables.sections, link.tables.files
    own = link.atoms.section[atom]
    numbers = range(files.first_section[sections.file[own]], files.end_section[sections.file[own]])
    by_name = {link.resolver.groups[sections.group[number]][1]: number for number in numbers}
    if b"__debug_line" not in by_name:
        return None
    table, strings = (sections.data[by_name.get(name, 0)] for name in (b"__debug_line", b"__debug_line_str"))
    try:  # addresses in an object's DWARF are already those of the object
        found = find_line(table, strings, lambda _: None, (0, sections.address[own] + link.atoms.start[atom] + offset))
    except FormatError:
        return None
    return f"{printable(found[0])}:{found[1]}" if found else None


def with_line(link: Link, verb: str, atom: int, offset: int, place: str) -> str:
    line = source_line(link, atom, offset)
    return f">>> {verb} {line}\n>>> {' ' * len(verb)} {place}" if line else f">>> {verb} {place}"


def report_duplicates(link: Link) -> None:
    symbols = link.symbols
    for count, (symbol, *later) in enumerate(link.resolver.duplicates):
        if link.options.dead_strip_duplicates and not link.atoms.flags[symbols.atom[symbol]] & LIVE:
            continue
        lines = [f"duplicate symbol: {link.display(symbol)}"]
        for file, atom, offset in ((symbols.file[symbol], symbols.atom[symbol], symbols.value[symbol]), later):
            lines.append(
                with_line(link, "defined in", atom if count < MOST_EXPLAINED else 0, offset, str(link.objects[file]))
            )
        link.diagnostics.errors.append("\n".join(lines))


def report_undefined(link: Link, undefined: list[int]) -> None:
    symbols = link.symbols
    wanted = Column8(link.arena, len(symbols))
    uses: dict[int, list[tuple[int, int]]] = {}
    for symbol in undefined:
        wanted[symbol], uses[symbol] = 1, []
    for symbol, atom, offset in Relocations(link.tables).uses_of(wanted):
        uses[symbol].append((atom, offset))
    available = {
        symbols.name[each]: each
        for kind in (IMPORTED, DEFINED)
        for each in symbols.select(kind, EXTERNAL)
        if not wanted[each]
    }
    link.diagnostics.warnings += link.missing_auto_links
    for count, symbol in enumerate(undefined):
        lines = [f"undefined symbol for {link.architecture.name}: {link.display(symbol)}"]
        if symbol in link.required:
            lines.append(f">>> needed as {link.required[symbol]}")
        elif not uses[symbol] or count >= MOST_EXPLAINED:
            lines.append(f">>> referenced by {link.objects[symbols.file[symbol]]}")
        if count < MOST_EXPLAINED:
            shown = sorted(uses[symbol])[:REFERENCES_SHOWN]
            lines += [with_line(link, "referenced by", *use, place_of(link, *use)) for use in shown]
            if len(uses[symbol]) > len(shown):
                lines.append(f">>> referenced {len(uses[symbol]) - len(shown)} more times")
            lines += suggest(link, symbols.name[symbol], available)
        link.diagnostics.report("\n".join(lines), tolerated=link.options.undefined == "warning")


def suggest(link: Link, name: bytes, available: dict[bytes, int]) -> list[str]:
    plain = {each.removeprefix(b"_"): symbol for each, symbol in available.items()}
    if (near := nearest_name(name.removeprefix(b"_"), list(plain))) is None:
        return []
    symbol = plain[near]
    file = link.symbols.file[symbol]
    owner = link.libraries[file].path if link.symbols.kind[symbol] == IMPORTED else link.objects[file]
    return [f">>> did you mean: {link.display(symbol)}", f">>> defined in: {owner}"]


def explain_relocation(link: Link, error: RelocationError) -> FerruleError:
    kind = link.architecture.relocations.get(error.kind, (f"type {error.kind}",))[0]
    target = f" to {link.display(error.symbol)}" if error.symbol else ""
    return FerruleError(f"{place_of(link, error.atom, error.offset)}: a {kind} relocation{target} {error.cause}")


def explain_damage(link: Link, error: FormatError) -> FerruleError:
    for file in link.objects:
        if 0 <= (error.address or 0) - address_of(file.source.data) <= len(file.source.data):
            return file.source.explain(error)
    return FerruleError(f"an input is damaged: {error.cause}")


def explain_liveness(link: Link, graph: Graph, roots: Column32) -> None:
    """For -why_live: a shortest chain of references from a root to each symbol."""
    chains = Chains(graph, roots)
    for symbol in sorted(matching(link, link.options.why_live, link.symbols.select(DEFINED))):
        for depth, atom in enumerate(chains.to(link.symbols.atom[symbol])):
            user = symbol_covering(link.tables, atom, 0) if depth else symbol
            name = link.display(user) if user else printable(link.name_of(atom)[1])
            link.notes.append(f"{'  ' * depth}{name} from {link.object_of(atom)}")
