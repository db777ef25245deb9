"""`--icf=safe_thunks`: a function that is identical to another, but needs an address of its own, becomes a branch."""

from __future__ import annotations

from ferrule.formats.macho.object_writer import NewSection
from ferrule.linkers.macho.arch.architecture import instructions
from ferrule.linkers.macho.arch.arm64 import ARM64_RELOC_BRANCH26, B
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.objc import add_hidden_object, new_object
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import EXTERNAL, IS_FOLDED, LIVE, PRIVATE_EXTERN, UNLISTED


def add_thunks(link: Link, loader: Loader, twins: list[tuple[int, int]]) -> None:
    """Each pair is a function, and the one whose body it will use. Real relocations give the branches islands."""
    symbols, atoms, writer = link.symbols, link.atoms, new_object(link)
    sections: dict[int, NewSection] = {}
    for function, body in twins:
        group = link.tables.sections.group[atoms.section[function]]
        if group not in sections:
            sections[group] = writer.add_section(*link.resolver.groups[group][:3], align=2)
        symbols.define(symbols.named(b"l_body$%d" % body), EXTERNAL | PRIVATE_EXTERN | UNLISTED, body)
        start = writer.define(b"l_thunk$%d" % function, sections[group], instructions(B))
        writer.relocate(sections[group], start, b"l_body$%d" % body, ARM64_RELOC_BRANCH26, 4, is_relative=True)
    add_hidden_object(link, loader, "thunks", writer)
    link.tables.extend_late_columns()
    link.thunk_bodies.add_zeros(len(atoms.section))
    for function, body in twins:
        thunk = symbols.atom[symbols.find(b"l_thunk$%d" % function)]
        atoms.leader[function], atoms.align[thunk] = thunk, max(atoms.align[function], atoms.align[thunk])
        atoms.flags[function] = atoms.flags[function] & ~LIVE | IS_FOLDED
        link.thunk_bodies[thunk] = body
