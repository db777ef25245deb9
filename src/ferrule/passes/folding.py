"""Identical code folding: finding the nodes that can stand in for each other.

Two nodes are identical if their contents are, and their edges lead to identical nodes. That is circular, since
functions can call each other. So start by assuming that all nodes of equal content are identical, and keep splitting
the classes whose members' edges lead to different classes. What is left when nothing splits is the largest answer
that is consistent, and it includes recursive functions.

A class is named after its first member. Most are down to that one member after a round or two, and then drop out. But a
round carries a difference only one edge further, so what a few rounds do not settle is left to `refinement`.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import PREFETCH_DISTANCE, Digest, DigestColumn, DigestTable, mix
from ferrule.core.threads import Workers
from ferrule.passes.graph import Graph
from ferrule.passes.refinement import Refinement

NODES_PER_TASK = 16384
MOST_ROUNDS = 4


def find_identical(graph: Graph, candidates: Column32, contents: DigestColumn, workers: Workers) -> Column32:
    """Return for each node the first one that is identical to it.

    `candidates` are the nodes that may be folded, in order, and `contents` are their digests. Both are used up.
    """
    classes = Classes(graph, candidates, contents)
    for turn in range(MOST_ROUNDS):
        if not classes.split() and turn:
            return classes.leaders
        workers.for_each(range(0, candidates.size, NODES_PER_TASK), classes.digest_edges)
    Refinement(graph, candidates, contents).set_leaders(classes.leaders)
    return classes.leaders


@cython.final
@cython.cclass
class Classes:
    graph: Graph
    leaders: Column32  # by node
    active: Column32  # the nodes whose class has other members
    digests: DigestColumn  # by position in `active`
    table: DigestTable
    first_members: Column32  # by number in `table`
    has_company: Column8  # by node

    def __init__(self, graph: Graph, candidates: Column32, contents: DigestColumn) -> None:
        arena = candidates.arena
        self.graph = graph
        self.active = candidates
        self.digests = contents
        self.table = DigestTable(arena)
        self.first_members = Column32(arena)
        self.has_company = Column8(arena, graph.node_count)
        self.leaders = Column32(arena, graph.node_count)
        for node in range(graph.node_count):
            self.leaders.set(node, node)

    def digest_edges(self, start: int64_t) -> None:
        with cython.nogil:
            for position in range(start, min(start + NODES_PER_TASK, self.active.size)):
                node = self.active.get(position)
                digest = mix(Digest(0, 0), self.leaders.get(node), 0)
                for edge in range(self.graph.starts.get(node), self.graph.ends.get(node)):
                    digest = mix(digest, self.leaders.get(self.graph.targets.get(edge)), 0)
                self.digests.set(position, mix(digest, 0, 0))

    def split(self) -> bool:
        """Make a class for each distinct digest, and tell whether that changed anything."""
        with cython.nogil:
            changed = self.assign_leaders()
            self.drop_lone_members()
        return changed

    @cython.cfunc
    @cython.nogil
    def assign_leaders(self) -> cython.bint:
        changed: cython.bint = False
        self.table.reset(self.active.size)
        clear(self.first_members)
        for position in range(self.active.size):
            self.table.expect(self.digests.get(position + PREFETCH_DISTANCE))
            node = self.active.get(position)
            number = self.table.add(self.digests.get(position))
            if number == self.first_members.size:
                self.first_members.append(node)
            leader = self.first_members.get(number)
            self.has_company.set(leader, leader != node)
            changed = changed or leader != self.leaders.get(node)
            self.leaders.set(node, leader)
        return changed

    @cython.cfunc
    @cython.nogil
    def drop_lone_members(self) -> None:
        kept: int64_t = 0
        for position in range(self.active.size):
            node = self.active.get(position)
            if self.has_company.get(self.leaders.get(node)):
                self.active.set(kept, node)
                kept += 1
        self.active.resize(kept)
