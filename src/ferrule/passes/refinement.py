"""Splitting classes of nodes until the members of each have edges to the same classes, in O(edges * log nodes).

This is Hopcroft's method for minimising automata. Each new class is visited once, and the nodes with edges into it are
set apart from their classmates by which of their edges those are. When a class splits, the smaller part is the new
one, so no node is visited more than log2(nodes) times.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.digest import Digest, DigestColumn, DigestTable, mix
from ferrule.passes.graph import Graph


@cython.final
@cython.cclass
class Refinement:
    """A member is a position in `nodes`. Their digests must already cover which edges lead to what other nodes."""

    graph: Graph
    nodes: Column32
    incoming: Graph  # for each member, the edges that lead to it from members
    sources: Column32  # by edge
    order: Column32  # the members, of which each class has a range
    places: Column32  # by member: where it is in `order`
    classes: Column32  # by member
    starts: Column32  # by class
    ends: Column32
    touched: Column32  # the members that are to be set apart by their digests
    digests: DigestColumn  # by member; zero for one that is not touched
    groups: DigestTable
    last_in_group: Column32  # these two are chains of members, each plus one
    earlier_in_group: Column32

    def __init__(self, graph: Graph, nodes: Column32, digests: DigestColumn) -> None:
        arena, count = nodes.arena, nodes.size
        self.graph, self.nodes, self.digests = graph, nodes, digests
        self.incoming, self.sources = Graph(arena, count), Column32(arena, graph.targets.size)
        self.order, self.classes = Column32(arena, count), Column32(arena, count)
        for member in range(count):
            self.order.set(member, member)
        self.places, self.touched = self.order.copy(), self.order.copy()
        self.starts, self.ends = Column32(arena, 1), Column32(arena)
        self.ends.append(count)
        self.groups = DigestTable(arena)
        self.last_in_group, self.earlier_in_group = Column32(arena), Column32(arena, count)

    def set_leaders(self, leaders: Column32) -> None:
        """Give each node the first that ends up in its class."""
        self.reverse_edges()
        with cython.nogil:
            self.split_touched()
            visited: int64_t = 1  # the first class needs no visit: its edges are those that lead to no other
            while visited < self.starts.size:
                self.touch_referrers(visited)
                self.split_touched()
                visited += 1
        first_nodes: Column32 = Column32(leaders.arena, self.starts.size)
        for member in range(self.nodes.size - 1, -1, -1):
            first_nodes.set(self.classes.get(member), self.nodes.get(member))
        for member in range(self.nodes.size):
            leaders.set(self.nodes.get(member), first_nodes.get(self.classes.get(member)))

    def reverse_edges(self) -> None:
        members: Column32 = Column32(self.nodes.arena, self.graph.node_count)  # by node, plus one
        for member in range(self.nodes.size):
            members.set(self.nodes.get(member), member + 1)
        self.gather_edges(members, False)
        self.incoming.allocate()
        self.gather_edges(members, True)

    @cython.cfunc
    @cython.nogil
    def gather_edges(self, members: Column32, is_allocated: cython.bint) -> None:
        for member in range(self.nodes.size):
            node = self.nodes.get(member)
            for edge in range(self.graph.starts.get(node), self.graph.ends.get(node)):
                target = members.get(self.graph.targets.get(edge)) - 1
                if target >= 0 and is_allocated:
                    self.incoming.add_edge(target, edge)
                    self.sources.set(edge, member)
                elif target >= 0:
                    self.incoming.count_edges(target, 1)

    @cython.cfunc
    @cython.nogil
    def touch_referrers(self, visited: int64_t) -> None:
        """A digest is a sum, since a member's edges are met in no particular order."""
        for place in range(self.starts.get(visited), self.ends.get(visited)):
            target = self.order.get(place)
            for at in range(self.incoming.starts.get(target), self.incoming.ends.get(target)):
                edge = self.incoming.targets.get(at)
                member = self.sources.get(edge)
                term = mix(mix(Digest(0, 0), edge - self.graph.starts.get(self.nodes.get(member)), 0), 0, 0)
                total = self.digests.get(member)
                if total.low == 0 and total.high == 0:
                    self.touched.append(member)
                self.digests.set(member, Digest(total.low + term.low, total.high + term.high))

    @cython.cfunc
    @cython.nogil
    def split_touched(self) -> None:
        self.groups.reset(self.touched.size)
        clear(self.last_in_group)
        for position in range(self.touched.size):
            member = self.touched.get(position)
            group = self.groups.add(mix(self.digests.get(member), self.classes.get(member), 0))
            if group == self.last_in_group.size:
                self.last_in_group.append(0)
            self.earlier_in_group.set(member, self.last_in_group.get(group))
            self.last_in_group.set(group, member + 1)
            self.digests.set(member, Digest(0, 0))
        clear(self.touched)
        for group in range(self.last_in_group.size):
            self.set_apart(self.last_in_group.get(group) - 1)

    @cython.cfunc
    @cython.nogil
    def set_apart(self, member: int64_t) -> None:
        """Move a chain of members to the start of their class, and cut it there."""
        old = self.classes.get(member)
        start, end = self.starts.get(old), self.ends.get(old)
        cut = start
        while member >= 0:
            self.put(self.order.get(cut), self.places.get(member))
            self.put(member, cut)
            cut += 1
            member = self.earlier_in_group.get(member) - 1
        if cut - start <= end - cut:
            self.starts.set(old, cut)
            self.add_class(start, cut)
        elif cut < end:
            self.ends.set(old, cut)
            self.add_class(cut, end)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put(self, member: int64_t, place: int64_t) -> None:
        self.order.set(place, member)
        self.places.set(member, place)

    @cython.cfunc
    @cython.nogil
    def add_class(self, start: int64_t, end: int64_t) -> None:
        for place in range(start, end):
            self.classes.set(self.order.get(place), self.starts.size)
        self.starts.append(start)
        self.ends.append(end)
