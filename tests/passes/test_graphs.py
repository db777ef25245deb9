"""The passes that both linkers share, on graphs of plain numbers."""

import random
import struct

import pytest

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.digest import DigestColumn
from ferrule.core.threads import Workers
from ferrule.passes import folding
from ferrule.passes.call_graph import order_by_calls
from ferrule.passes.graph import Graph


class CountingWorkers(Workers):
    rounds = 0

    def for_each(self, *arguments):
        self.rounds += 1
        super().for_each(*arguments)


def fold(edges, contents, workers=None):
    """`contents` has a number for each node that may be folded."""
    arena = Arena()
    graph, candidates, digests = Graph(arena, len(edges)), Column32(arena), DigestColumn(arena, len(contents))
    for node, targets in enumerate(edges):
        graph.starts[node] = len(graph.targets)
        graph.targets.extend(targets)
        graph.ends.extend([len(graph.targets)])
    candidates.extend(list(contents))
    digests.view()[:] = b"".join(struct.pack("<QQ", each, each << 56) for each in contents.values())
    return folding.find_identical(graph, candidates, digests, workers or Workers(1)).to_list()


def fold_by_definition(edges, contents):
    keys, leaders = [contents.get(node, (node,)) for node in range(len(edges))], None
    while True:
        firsts = {}
        before, leaders = leaders, [firsts.setdefault(key, node) for node, key in enumerate(keys)]
        if leaders == before:
            return leaders
        keys = [(leaders[node], *(leaders[target] for target in targets)) for node, targets in enumerate(edges)]


def test_folding_finds_the_largest_consistent_answer():
    generator, refined = random.Random(1), 0
    for _ in range(400):
        size, copies, width = generator.randint(2, 50), generator.randint(1, 3), generator.randint(1, 3)
        steps = [generator.randint(1, 3) for _ in range(width)]
        edges = [
            [(node + step) % size + size * generator.randrange(copies) for step in steps]
            for node in range(size * copies)
        ]
        for _ in range(generator.randrange(3)):
            generator.choice(edges).reverse()
        marked, fixed = generator.randrange(size), generator.randrange(4 * len(edges))
        contents = {node: node % size == marked for node in range(len(edges)) if node != fixed}
        workers = CountingWorkers(1)
        assert fold(edges, contents, workers) == fold_by_definition(edges, contents)
        refined += workers.rounds == folding.MOST_ROUNDS
    assert refined > 100


def test_long_chains_fold_in_a_few_rounds():
    """Two chains are twins, and each has a function that calls all of it."""
    length = 30_000
    edges = [[node + 1] if (node + 1) % length else [] for node in range(2 * length)]
    edges += [list(range(length)), list(range(length, 2 * length))]
    leaders = fold(edges, dict.fromkeys(range(len(edges)), 1), workers := CountingWorkers(1))
    assert leaders == [*range(length), *range(length), 2 * length, 2 * length] and workers.rounds < 20


@pytest.mark.parametrize("slope", [1, -1])
def test_a_long_chain_of_calls_stays_together(slope):
    """With the deepest calls the hottest, each caller in turn takes all that were joined before."""
    length = 200_000
    calls = {(node, node + 1): 2 * length + slope * node for node in range(length - 1)}
    assert order_by_calls(calls, lambda _: 4) == list(range(length))
