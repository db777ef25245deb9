"""Balanced partitioning: ordering nodes so that those with features in common lie together.

The nodes are cut into halves, and swapped between them while that gathers each feature on one side. Then the same is
done to each half. The method is from Dhulipala et al., "Compressing Graphs and Indexes with Recursive Graph Bisection",
KDD 2016. As in Mackenzie et al., "Faster Index Reordering with Bipartite Graph Partitioning", SIGIR 2021, a round finds
the median of the gains and does not sort them.
"""

import math

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, Column64
from ferrule.core.digest import Digest, mix
from ferrule.core.numbers import MAX_U32

UNIT = 256  # gains count in such fractions of a bit
LARGEST_GAIN = 1 << 29
MOST_ROUNDS = 12
RESTING_SHARE = 8  # one node in so many sits a round out, or else twins on opposite sides would swap for ever
SMALLEST_CUT = 3


@cython.final
@cython.cclass
class Partitioner:
    """Node N has the distinct features `features[starts[N]:starts[N + 1]]`."""

    starts: Column32
    ends: Column32  # of the features that still tell apart the nodes of its part
    features: Column32
    order: Column32
    spare: Column32
    is_right: Column8  # by node
    counts: Column32  # for each feature: on the left, and on the right
    steps: Column32  # by count: what one more node on a side is worth
    ranks: Column64  # each is a wish to go right, above a node

    def __init__(self, starts: Column32, features: Column32, feature_count: int64_t) -> None:
        arena, count = starts.arena, starts.size - 1
        self.starts, self.features, self.ends = starts, features, Column32(arena)
        self.ends.add_rows_of(starts, 1, count)
        self.order, self.spare, self.is_right = Column32(arena), Column32(arena, count), Column8(arena, count)
        self.order.extend(list(range(count)))
        self.counts, self.steps = Column32(arena, 2 * feature_count), Column32(arena)
        self.steps.extend([round(UNIT * (worth(each + 1) - worth(each))) for each in range(count + 1)])
        self.ranks = Column64(arena, count)

    def ordered(self) -> Column32:
        with cython.nogil:
            self.bisect(0, self.order.size)
        return self.order

    @cython.cfunc
    @cython.nogil
    def bisect(self, first: int64_t, end: int64_t) -> None:
        if end - first < SMALLEST_CUT:
            return
        middle = (first + end) >> 1
        for position in range(first, end):
            self.is_right.set(self.order.get(position), position >= middle)
            self.count_features(self.order.get(position), 1)
        for position in range(first, end):
            self.drop_useless_features(self.order.get(position), end - first)
        for turn in range(MOST_ROUNDS):
            if not self.swap_nodes(first, middle, end, turn):
                break
        self.gather_sides(first, middle, end)
        self.bisect(first, middle)
        self.bisect(middle, end)

    @cython.cfunc
    @cython.nogil
    def count_features(self, node: int64_t, change: int64_t) -> None:
        side = self.is_right.get(node)
        for edge in range(self.starts.get(node), self.ends.get(node)):
            self.counts.add(2 * self.features.get(edge) + side, change)

    @cython.cfunc
    @cython.nogil
    def drop_useless_features(self, node: int64_t, node_count: int64_t) -> None:
        """Those are the ones that one node has, or all. Clearing their counts tells the later nodes the same."""
        kept = self.starts.get(node)
        for edge in range(self.starts.get(node), self.ends.get(node)):
            feature = self.features.get(edge)
            if 1 < self.counts.get(2 * feature) + self.counts.get(2 * feature + 1) < node_count:
                self.features.set(kept, feature)
                kept += 1
            else:
                self.counts.set(2 * feature, 0)
                self.counts.set(2 * feature + 1, 0)
        self.ends.set(node, kept)

    @cython.cfunc
    @cython.nogil
    def gain_of_moving(self, node: int64_t) -> int64_t:
        side = self.is_right.get(node)
        gain: int64_t = 0
        for edge in range(self.starts.get(node), self.ends.get(node)):
            own = 2 * self.features.get(edge) + side
            gain += self.steps.get(self.counts.get(own ^ 1)) - self.steps.get(self.counts.get(own) - 1)
        return gain

    @cython.cfunc
    @cython.nogil
    def swap_nodes(self, first: int64_t, middle: int64_t, end: int64_t, turn: int64_t) -> cython.bint:
        """Send right the half that most wishes to go. Tell whether any node moved."""
        for position in range(first, end):
            node = self.order.get(position)
            rests: cython.bint = mix(Digest(0, 0), node, turn).low % RESTING_SHARE == 0
            gain = -LARGEST_GAIN if rests else self.gain_of_moving(node) - (turn + 1) * (UNIT >> 3)
            gain = min(max(gain, -LARGEST_GAIN), LARGEST_GAIN)
            self.ranks.set(position, (LARGEST_GAIN + (-gain if self.is_right.get(node) else gain)) << 32 | node)
        select(self.ranks, first, middle, end)
        has_moved: cython.bint = False
        for position in range(first, end):
            node = self.ranks.get(position) & MAX_U32
            if self.is_right.get(node) != (position >= middle):
                self.count_features(node, -1)
                self.is_right.set(node, position >= middle)
                self.count_features(node, 1)
                has_moved = True
        return has_moved

    @cython.cfunc
    @cython.nogil
    def gather_sides(self, first: int64_t, middle: int64_t, end: int64_t) -> None:
        """Within a side, nodes keep their order."""
        left, right = first, middle
        for position in range(first, end):
            node = self.order.get(position)
            self.count_features(node, -1)
            self.spare.set(right if self.is_right.get(node) else left, node)
            right += self.is_right.get(node)
            left += 1 - self.is_right.get(node)
        for position in range(first, end):
            self.order.set(position, self.spare.get(position))


def worth(count: int) -> float:
    return count * math.log2(count + 1)


@cython.cfunc
@cython.nogil
def select(values: Column64, first: int64_t, middle: int64_t, end: int64_t) -> None:
    """Rearrange distinct values so that those before the middle are the least."""
    while end - first > 1:
        chance: int64_t = mix(Digest(0, 0), first, end).low & MAX_U32
        pivot_at = first + chance % (end - first)
        pivot = values.get(pivot_at)
        values.set(pivot_at, values.get(end - 1))
        boundary = first
        for position in range(first, end - 1):
            value = values.get(position)
            if value < pivot:
                values.set(position, values.get(boundary))
                values.set(boundary, value)
                boundary += 1
        values.set(end - 1, values.get(boundary))
        values.set(boundary, pivot)
        if boundary < middle:
            first = boundary + 1
        else:
            end = boundary
