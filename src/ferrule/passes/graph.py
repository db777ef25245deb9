"""Which pieces of a program refer to which. A node is a section or subsection, by its id."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32


@cython.final
@cython.cclass
class Graph:
    """A linker fills it in two rounds: it counts each node's edges, calls `allocate`, and then adds them.

    In each round, threads may work on different nodes at once.
    """

    node_count: int64_t
    starts: Column32
    ends: Column32
    targets: Column32

    def __init__(self, arena: Arena, node_count: int64_t) -> None:
        self.node_count = node_count
        self.starts = Column32(arena, node_count)
        self.ends = Column32(arena)
        self.targets = Column32(arena)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def count_edges(self, node: int64_t, count: int64_t) -> None:
        self.starts.add(node, count)

    def allocate(self) -> None:
        self.targets.resize(self.starts.counts_to_starts())
        self.ends = self.starts.copy()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_edge(self, node: int64_t, target: int64_t) -> None:
        self.targets.set(self.ends.add(node, 1), target)
