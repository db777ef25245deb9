"""Shortest chains of references from a program's roots, which say why each piece of it is kept."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.passes.graph import Graph


@cython.final
@cython.cclass
class Chains:
    """Node 0 stands for what is not in the program, and is in no chain."""

    referrers: Column32  # the node through which each is reached; a root has itself

    def __init__(self, graph: Graph, roots: Column32) -> None:
        self.referrers = Column32(roots.arena, graph.node_count)
        queue: Column32 = Column32(roots.arena)
        with cython.nogil:
            for position in range(roots.size):
                self.reach(roots.get(position), roots.get(position), queue)
            visited: int64_t = 0
            while visited < queue.size:
                node = queue.get(visited)
                for edge in range(graph.starts.get(node), graph.ends.get(node)):
                    self.reach(graph.targets.get(edge), node, queue)
                visited += 1

    @cython.cfunc
    @cython.nogil
    def reach(self, node: int64_t, referrer: int64_t, queue: Column32) -> None:
        if node and not self.referrers.get(node):
            self.referrers.set(node, referrer)
            queue.append(node)

    def to(self, node: int64_t) -> list[int]:
        """Return the node, the one that refers to it, and so on up to a root; or nothing, if it is not reached."""
        chain = [node] if self.referrers.get(node) else []
        while self.referrers.get(node) not in (0, node):
            node = self.referrers.get(node)
            chain.append(node)
        return chain
