"""/OPT:REF: leaving out the COMDAT sections that nothing needs.

Sections that are not COMDATs are always kept. A section keeps what its relocations refer to, and the sections that
are associated with it. DWARF keeps nothing. A function's own CodeView does keep its static constants, which
the code may not use but a debugger can show.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.formats.coff.constants import IMAGE_SCN_LNK_COMDAT
from ferrule.formats.coff.object import relocation
from ferrule.linkers.pe.groups import CODEVIEW_SYMBOLS, DWARF, EH_FRAME, LAST_IMAGE_ROLE
from ferrule.linkers.pe.input_object import InputObject, target_index, target_section
from ferrule.linkers.pe.sections import LIVE, STRIPPED, Sections
from ferrule.linkers.pe.state import Link
from ferrule.passes.graph import Graph
from ferrule.passes.liveness import mark_reachable, reachable


def build_graph(link: Link) -> Graph:
    """A section's edges are the targets of its relocations, in order, and its associated sections."""
    graph = Graph(link.arena, len(link.sections))
    link.for_each_object(lambda file: count_edges(file, graph))
    graph.allocate()
    link.for_each_object(lambda file: add_edges(file, graph))
    return graph


def count_edges(file: InputObject, graph: Graph) -> None:
    sections = file.sections
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if sections.is_in_image(section):
                graph.count_edges(section, followed_relocations(sections, section))
                if sections.parent.get(section):
                    graph.count_edges(sections.parent.get(section), 1)


def add_edges(file: InputObject, graph: Graph) -> None:
    sections = file.sections
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if sections.is_in_image(section):
                records = sections.relocations(section)
                for position in range(followed_relocations(sections, section)):
                    graph.add_edge(section, target_section(file, target_index(file, relocation(records, position))))
        for section in range(file.first_section, file.end_section):
            if sections.is_in_image(section) and sections.parent.get(section):
                graph.add_edge(sections.parent.get(section), section)


@cython.cfunc
@cython.inline
@cython.nogil
def followed_relocations(sections: Sections, section: int64_t) -> int64_t:
    """An `.eh_frame` for a whole object refers to all of its functions."""
    role = sections.role.get(section)
    if role == DWARF or (role == EH_FRAME and not sections.parent.get(section)):
        return 0
    return sections.relocation_count.get(section)


def find_roots(link: Link) -> Column32:
    sections: Sections = link.sections
    roots = Column32(link.arena)
    roots.extend([link.symbols.section[symbol] for symbol in link.roots])
    with cython.nogil:
        for section in range(sections.state.size):
            if sections.is_in_image(section) and not sections.characteristics.get(section) & IMAGE_SCN_LNK_COMDAT:
                roots.append(section)
    return roots


def strip_unreferenced(link: Link, graph: Graph) -> None:
    reached: Column8 = reachable(graph, find_roots(link))
    while more := named_by_debug_information(link, reached):
        mark_reachable(graph, more, reached)
    link.for_each_object(lambda file: sweep(file, reached))


def named_by_debug_information(link: Link, reached: Column8) -> Column32:
    found = Column32(link.arena)

    def search(file: InputObject) -> None:
        if file.has_codeview and (targets := unreached_targets(file, reached)):
            found.extend(targets.to_list())

    link.for_each_object(search)
    return found


def unreached_targets(file: InputObject, reached: Column8) -> Column32:
    """Look into the CodeView of the functions that have been reached since the last time."""
    sections = file.sections
    targets = Column32(reached.arena)
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if sections.role.get(section) == CODEVIEW_SYMBOLS and reached.get(sections.parent.get(section)):
                if sections.parent.get(section) and not reached.get(section):
                    reached.set(section, 1)
                    add_unreached_targets(file, section, reached, targets)
    return targets


@cython.cfunc
@cython.inline
@cython.nogil
def add_unreached_targets(file: InputObject, section: int64_t, reached: Column8, targets: Column32) -> None:
    records = file.sections.relocations(section)
    for position in range(file.sections.relocation_count.get(section)):
        target = target_section(file, target_index(file, relocation(records, position)))
        if not reached.get(target) and file.sections.is_in_image(target):
            targets.append(target)


def sweep(file: InputObject, reached: Column8) -> None:
    sections = file.sections
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            # What is not part of the image, such as a function's CodeView, follows its parent.
            decider = section if sections.role.get(section) <= LAST_IMAGE_ROLE else sections.root(section)
            is_unneeded: cython.bint = sections.role.get(decider) <= LAST_IMAGE_ROLE and not reached.get(decider)
            if is_unneeded and sections.state.get(section) == LIVE:
                sections.state.set(section, STRIPPED)
