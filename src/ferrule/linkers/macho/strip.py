"""The graph of what refers to what, and dropping the atoms that it does not reach."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.core.threads import Workers
from ferrule.formats.macho.constants import (
    S_ATTR_LIVE_SUPPORT,
    S_ATTR_NO_DEAD_STRIP,
    S_MOD_INIT_FUNC_POINTERS,
    S_MOD_TERM_FUNC_POINTERS,
    SECTION_TYPE,
)
from ferrule.linkers.macho.frames import FROM_FDE, Frames, Pointers
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import (
    EXTERNAL,
    IS_FDE,
    KEPT_FOR_DYLD,
    LIVE,
    NO_DEAD_STRIP,
    ONLY_IF_USED,
    PRIVATE_EXTERN,
    ROLE_EH_FRAME,
    Atoms,
    Tables,
)
from ferrule.passes.graph import Graph
from ferrule.passes.liveness import reachable

ATOMS_PER_TASK = 16384


@cython.final
@cython.cclass
class GraphBuilder:
    """Only live atoms have edges. An edge may lead to atom 0, which stands for imports and absolute symbols."""

    tables: Tables
    atoms: Atoms
    frames: Frames
    pointers: Pointers
    graph: Graph

    def __init__(self, tables: Tables, frames: Frames, pointers: Pointers) -> None:
        self.tables, self.atoms, self.frames, self.pointers = tables, tables.atoms, frames, pointers
        self.graph = Graph(tables.arena, tables.atoms.section.size)

    def build(self, workers: Workers) -> Graph:
        tasks = range(0, self.graph.node_count, ATOMS_PER_TASK)
        workers.for_each(tasks, self.count_edges)
        self.graph.allocate()
        workers.for_each(tasks, self.add_edges)
        return self.graph

    def count_edges(self, first: int64_t) -> None:
        """A relocation takes at least as many entries as it has edges."""
        with cython.nogil:
            for atom in range(first, min(first + ATOMS_PER_TASK, self.graph.node_count)):
                if self.atoms.has(atom, LIVE):
                    count = max(self.atoms.end_relocation.get(atom) - self.atoms.first_relocation.get(atom), 0)
                    self.graph.count_edges(atom, count + self.unwind_edges(atom, False))

    def add_edges(self, first: int64_t) -> None:
        cursor: Relocations = Relocations(self.tables)
        with cython.nogil:
            for atom in range(first, min(first + ATOMS_PER_TASK, self.graph.node_count)):
                if self.atoms.has(atom, LIVE):
                    cursor.open(atom)
                    while cursor.advance():
                        self.graph.add_edge(atom, cursor.target_atom())
                        if cursor.minus_symbol or cursor.minus_atom:
                            self.graph.add_edge(atom, cursor.subtrahend_atom())
                    self.unwind_edges(atom, True)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def unwind_edges(self, atom: int64_t, adds: cython.bint) -> int64_t:
        """Count the edges that unwinding needs, and perhaps add them."""
        row = self.atoms.frame.get(atom)
        if self.atoms.has(atom, IS_FDE):
            return self.edge(atom, self.pointers.target.get(row), adds)
        count: int64_t = 0
        while self.frames.belongs(row, atom):
            count += self.edge(atom, self.frames.lsda.get(row), adds)
            count += self.edge(atom, self.tables.symbols.atom.get(self.frames.personality.get(row)), adds)
            if self.frames.origin.get(row) == FROM_FDE:
                count += self.edge(atom, self.frames.encoding.get(row), adds)
            row += 1
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def edge(self, atom: int64_t, target: int64_t, adds: cython.bint) -> int64_t:
        if target and adds:
            self.graph.add_edge(atom, self.atoms.final(target))
        return target != 0


def find_roots(tables: Tables, required: list[int], keeps_exports: cython.bint) -> Column32:
    roots: Column32 = Column32(tables.arena)
    roots.extend([tables.symbols.atom[each] for each in required])
    with cython.nogil:
        for symbol in range(tables.symbols.kind.size):
            flags, atom = tables.symbols.flags.get(symbol), tables.symbols.atom.get(symbol)
            if flags & (NO_DEAD_STRIP | KEPT_FOR_DYLD) or (
                keeps_exports and flags & (EXTERNAL | PRIVATE_EXTERN) == EXTERNAL
            ):
                roots.append(tables.atoms.final(atom))
            elif atom == 0:
                tables.symbols.mark(symbol, ONLY_IF_USED)
        for section in range(tables.sections.file.size):
            flags = tables.sections.flags.get(section)
            if flags & S_ATTR_NO_DEAD_STRIP or flags & SECTION_TYPE in (
                S_MOD_INIT_FUNC_POINTERS,
                S_MOD_TERM_FUNC_POINTERS,
            ):
                if tables.sections.role.get(section) != ROLE_EH_FRAME:
                    for atom in range(tables.sections.first_atom.get(section), tables.sections.end_atom.get(section)):
                        roots.append(atom)
    return roots


def strip_unreachable(tables: Tables, graph: Graph, roots: Column32) -> None:
    reached: Column8 = reachable(graph, roots)
    while add_supporters(tables, graph, reached, roots):
        reached = reachable(graph, roots)
    with cython.nogil:
        for atom in range(graph.node_count):
            if not reached.get(atom):
                tables.atoms.unmark(atom, LIVE)


@cython.cfunc
@cython.nogil
def add_supporters(tables: Tables, graph: Graph, reached: Column8, roots: Column32) -> cython.bint:
    """An atom of a live-support section lives if it refers to one that does. Tell whether there were any new ones."""
    count = roots.size
    for section in range(tables.sections.file.size):
        if (
            tables.sections.flags.get(section) & S_ATTR_LIVE_SUPPORT
            and tables.sections.role.get(section) != ROLE_EH_FRAME
        ):
            for atom in range(tables.sections.first_atom.get(section), tables.sections.end_atom.get(section)):
                for edge in range(graph.starts.get(atom), graph.ends.get(atom)):
                    if not reached.get(atom) and graph.targets.get(edge) and reached.get(graph.targets.get(edge)):
                        roots.append(atom)
    return roots.size > count
