"""Looking inside a link: where a binary's bytes went, and why a symbol is in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ferrule.api import StrPath, attempt, words
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import Diagnostics
from ferrule.report.size.sizes import Change, Row, Sizes, View, compare
from ferrule.report.why.commands import LINK, MINGW, linker_line
from ferrule.report.why.explain import Answer, Chain, Explanation, Step, explain
from ferrule.report.why.program import Program

__all__ = [
    "Answer",
    "Chain",
    "Change",
    "Explanation",
    "Row",
    "Sizes",
    "Step",
    "View",
    "compare",
    "size",
    "treemap",
    "why",
]


def size(binary: StrPath, *, pdb: StrPath | None = None) -> Sizes:
    """Read a PE image, with its PDB if that can be found, or a Mach-O file."""
    return Sizes(os.fspath(binary), None if pdb is None else os.fspath(pdb))


def treemap(sizes: Sizes, *, since: Sizes | None = None) -> str:
    """Return a self-contained web page of a binary, or of what has changed since an older one."""
    from ferrule.report.size.page import page_of

    return page_of(sizes, since)


def why(
    name: str, command: Iterable[StrPath], *, limit: int | None = 10, environment: Mapping[str, str] = os.environ
) -> Answer:
    """Explain each symbol or archive member that a name stands for. The link is only resolved, and writes nothing.

    The command starts with the name of a linker, or of a compiler driver, which is asked for its linker's line.
    """
    flavour, arguments = linker_line(words(command), environment)
    return attempt(lambda diagnostics: explain(resolve(flavour, arguments, environment, diagnostics), name, limit))[0]


def resolve(flavour: str, arguments: list[str], environment: Mapping[str, str], diagnostics: Diagnostics) -> Program:
    if flavour in (LINK, MINGW):
        from ferrule.linkers.pe.command_line import expand_link_arguments, read_link_flags
        from ferrule.linkers.pe.mingw_flags import read_mingw_flags
        from ferrule.report.why.pe import PeProgram

        if flavour == LINK:
            command = read_link_flags(expand_link_arguments(arguments, environment), environment)
        else:
            command = read_mingw_flags(expand_response_files(arguments, split_gnu), environment)
        return PeProgram(command.options, diagnostics)
    from ferrule.api import macho
    from ferrule.report.why.macho import MachProgram

    return MachProgram(macho.read_flags(macho.expand(arguments), environment), diagnostics)
