"""Ordering functions so that callers lie near their hottest callees.

This is the C3 heuristic of Ottoni and Maher, "Optimizing Function Placement for Large-Scale Data-Center Applications"
(CGO 2017). From the densest function down, each one's cluster is appended to that of its most frequent caller. The
clusters are then sorted by density, which is calls for each byte.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

LARGEST_CLUSTER = 1 << 20
LARGEST_LOSS_OF_DENSITY = 8  # as a factor, for the caller's cluster
LEAST_SHARE_OF_CALLS = 10  # a caller that makes no more than one in this many is not worth following


class Cluster:
    """Each starts as one node. Appending it to another only notes where it went, which keeps a long chain cheap."""

    def __init__(self, node: int, size: int) -> None:
        self.node = node
        self.size = size
        self.calls = 0
        self.head = self  # or a cluster that it is now part of
        self.last = self
        self.next: Cluster | None = None

    def density(self) -> float:
        return self.calls / self.size if self.size else 0

    def whole(self) -> Cluster:
        cluster = self
        while cluster.head is not cluster:
            cluster.head = cluster.head.head  # which halves the way for the next search
            cluster = cluster.head
        return cluster

    def append(self, other: Cluster) -> None:
        other.head = self
        self.last.next, self.last = other, other.last
        self.size += other.size
        self.calls += other.calls

    def nodes(self) -> Iterator[int]:
        cluster: Cluster | None = self
        while cluster:
            yield cluster.node
            cluster = cluster.next


def order_by_calls(calls: dict[tuple[int, int], int], size_of: Callable[[int], int]) -> list[int]:
    """`calls` has a count for each caller and callee. Return the nodes that it mentions, in their new order."""
    clusters = {node: Cluster(node, size_of(node)) for node in dict.fromkeys(node for edge in calls for node in edge)}
    best_callers: dict[int, tuple[int, int]] = {}
    for (caller, callee), count in calls.items():
        clusters[callee].calls += count
        if caller != callee and count > best_callers.get(callee, (0, -1))[1]:
            best_callers[callee] = caller, count
    own_calls = {node: cluster.calls for node, cluster in clusters.items()}
    for node in sorted(clusters, key=lambda node: -clusters[node].density()):
        caller, count = best_callers.get(node, (node, 0))
        own, other = clusters[node], clusters[caller].whole()
        if count * LEAST_SHARE_OF_CALLS > own_calls[node] and is_worth_joining(other, own):
            other.append(own)
    heads = [cluster for cluster in clusters.values() if cluster.head is cluster]
    return [node for cluster in sorted(heads, key=lambda cluster: -cluster.density()) for node in cluster.nodes()]


def is_worth_joining(callers: Cluster, callees: Cluster) -> bool:
    size = callers.size + callees.size
    if callers is callees or size > LARGEST_CLUSTER:
        return False
    return (callers.calls + callees.calls) * LARGEST_LOSS_OF_DENSITY >= callers.density() * size
