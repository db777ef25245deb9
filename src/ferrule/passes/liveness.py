"""Finding what a program can reach, so that the rest can be left out."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.passes.graph import Graph


def mark_reachable(graph: Graph, roots: Column32, reached: Column8) -> None:
    """Set the flag of each node that the roots lead to. Nodes that have theirs already are not entered again."""
    queue = Column32(roots.arena)
    with cython.nogil:
        queue.reserve(graph.node_count)
        for position in range(roots.size):
            reach(roots.get(position), reached, queue)
        visited: int64_t = 0
        while visited < queue.size:
            node = queue.get(visited)
            for edge in range(graph.starts.get(node), graph.ends.get(node)):
                reach(graph.targets.get(edge), reached, queue)
            visited += 1


def reachable(graph: Graph, roots: Column32) -> Column8:
    """Return a flag for each node."""
    reached = Column8(roots.arena, graph.node_count)
    mark_reachable(graph, roots, reached)
    return reached


@cython.cfunc
@cython.inline
@cython.nogil
def reach(node: int64_t, reached: Column8, queue: Column32) -> None:
    if not reached.get(node):
        reached.set(node, 1)
        queue.append(node)
