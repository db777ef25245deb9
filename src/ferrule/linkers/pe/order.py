"""Placing chosen functions first in their groups: by a list of names, by a profile, or by the call graph."""

from __future__ import annotations

import os
import struct

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import read_text
from ferrule.core.names import printable
from ferrule.formats.coff.constants import IMAGE_SCN_LNK_COMDAT
from ferrule.linkers.pe.decoration import decorated
from ferrule.linkers.pe.groups import CALL_GRAPH
from ferrule.linkers.pe.layout import BASE_RELOCATIONS, OutputSection
from ferrule.linkers.pe.references import find_local_sections
from ferrule.linkers.pe.sections import FIRST_SECTION, FOLDED, LIVE
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_COMDAT
from ferrule.passes.call_graph import order_by_calls

CALL = struct.Struct("<IIQ")  # the caller's symbol index, the callee's, and the count
MISSING_FUNCTION_WARNING = 4037
LONGEST_COUNT = 20  # digits, as many as 64 bits can need


def choose_order(link: Link, leaders: Column32 | None) -> list[int]:
    """Return the sections that go first. Those of /ORDER come before the hot ones."""
    options = link.options
    chosen: list[int] = []
    if options.order_file:
        names = [decorated(link, name) for (name,) in read_lines(options.order_file, "a name")]
        chosen += sections_named(link, names, missing_from=options.order_file)
    if options.profile_order:
        from ferrule.profiles.function_order import hot_functions

        chosen += sections_named(link, [decorated(link, name) for name in hot_functions(options.profile_order)])
    elif not options.order_file and options.sort_by_call_graph:
        calls = listed_calls(link, options.call_graph_file) if options.call_graph_file else recorded_calls(link)
        counts: dict[tuple[int, int], int] = {}
        for *ends, count in calls:
            if len(kept := standing_in(link, leaders, ends)) == 2:
                counts[kept[0], kept[1]] = counts.get((kept[0], kept[1]), 0) + count
        chosen += order_by_calls(counts, link.sections.size.__getitem__)
    # Only a COMDAT is sure not to depend on its neighbours.
    movable = (s for s in standing_in(link, leaders, chosen) if link.sections.characteristics[s] & IMAGE_SCN_LNK_COMDAT)
    ordered = list(dict.fromkeys(movable))
    if options.symbol_order_output:
        link.outputs.write(options.symbol_order_output, names_in_order(link, ordered))
    return ordered


def names_in_order(link: Link, sections: list[int]) -> bytes:
    """Return an order file that names these sections."""
    symbols = link.symbols
    names = {symbols.section[s]: symbols.name[s] for s in symbols.of_kind(DEFINED) if symbols.flags[s] & IS_COMDAT}
    for number in sorted({link.sections.file[section] for section in sections if section not in names}):
        file = link.objects[number]
        with file.source:
            for own, name in file.coff.leading_names().items():
                if own > 0:
                    names.setdefault(file.first_section + own - 1, name)
    prefix = link.architecture.symbol_prefix
    spelled = (names[section] for section in sections if names.get(section))
    return b"".join((name if b"@" in name else name.removeprefix(prefix)) + b"\n" for name in spelled)


def put_listed_first(outputs: list[OutputSection], path: str) -> None:
    """/SECTIONLAYOUT: each line starts with the name of one of the image's sections."""
    lines = (os.fsencode(line.partition(";")[0]).split() for line in read_text(path).splitlines())
    listed = list(dict.fromkeys(words[0] for words in lines if words))
    # Base relocations are made when all that they describe has its address.
    ranks = {name: rank - len(listed) for rank, name in enumerate(listed) if name != BASE_RELOCATIONS}
    outputs.sort(key=lambda output: ranks.get(output.name, 0))


def standing_in(link: Link, leaders: Column32 | None, sections: list[int]) -> list[int]:
    states = link.sections.state
    kept = (leaders[section] if leaders and states[section] == FOLDED else section for section in sections)
    return [section for section in kept if section >= FIRST_SECTION and states[section] == LIVE]


def read_lines(path: str, *fields: str) -> list[list[bytes]]:
    """Blank lines do not count, nor what follows a semicolon or a `#` at the start of a line."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (words := os.fsencode(line.partition(";")[0]).split()) and not words[0].startswith(b"#"):
            if len(words) != len(fields) or ("a count" in fields and not is_count(words[-1])):
                raise FerruleError(f"{path}:{number}: expected {', '.join(fields)}")
            rows.append(words)
    return rows


def is_count(word: bytes) -> bool:
    return word.isdigit() and len(word) <= LONGEST_COUNT


def sections_by_name(link: Link, names: list[bytes]) -> dict[bytes, list[int]]:
    """Several objects may each have a static function of one name."""
    found = find_local_sections(link, names)
    for name in names:
        if symbol := link.symbols.find_defined(name):
            found[name] = [link.symbols.section[symbol]]
    return found


def sections_named(link: Link, names: list[bytes], missing_from: str | None = None) -> list[int]:
    found = sections_by_name(link, names)
    for name in names:
        if missing_from and name not in found:
            link.warn(f"{missing_from}: no input defines {printable(name)} [LNK4037]", MISSING_FUNCTION_WARNING)
    return [section for name in names for section in found.get(name, ())]


def listed_calls(link: Link, path: str) -> list[tuple[int, int, int]]:
    rows = read_lines(path, "a caller", "a callee", "a count")
    found = sections_by_name(link, [name for row in rows for name in row[:2]])
    known = (row for row in rows if row[0] in found and row[1] in found)
    return [(found[caller][0], found[callee][0], int(count)) for caller, callee, count in known]


def recorded_calls(link: Link) -> list[tuple[int, int, int]]:
    """Clang writes these when it compiles with a profile."""
    calls = []
    for file in link.input_objects():
        for section in file.sections_in_role(CALL_GRAPH):
            data = link.sections.read(section)
            with file.source:
                rows = list(CALL.iter_unpack(data[: len(data) - len(data) % CALL.size]))
                if len(data) % CALL.size or any(max(row[:2]) >= len(file.symbol_ids) for row in rows):
                    raise FormatError("the call graph is damaged", offset=link.sections.data_offset[section])
                calls += [
                    (file.target_of(caller)[0], file.target_of(callee)[0], count) for caller, callee, count in rows
                ]
    return calls
