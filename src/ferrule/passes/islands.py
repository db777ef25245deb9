"""Branch islands: relays for the branches that cannot reach their targets.

Code is cut into stretches that are well within a branch's reach, and each is followed by an island. A branch that
falls short goes to a relay on its own stretch's island, which can jump anywhere. Relays move the code after them, so a
linker places and checks again until no branch falls short. Relays are only ever added, so that ends.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.span import NOT_FOUND

STRETCHES_PER_REACH = 2  # the rest of the reach is room for the island


@cython.final
@cython.cclass
class Islands:
    """A branch is named by its node and offset, and a target by any two integers."""

    branches: DigestTable
    relay_of_branch: Column32
    relays: DigestTable
    island: Column32  # by relay
    first_branch_node: Column32  # by relay: a branch that knows its target
    first_branch_offset: Column32

    def __init__(self, arena: Arena) -> None:
        self.branches, self.relays = DigestTable(arena), DigestTable(arena)
        self.relay_of_branch, self.island = Column32(arena), Column32(arena)
        self.first_branch_node, self.first_branch_offset = Column32(arena), Column32(arena)

    @cython.cfunc
    @cython.nogil
    def relay_for(self, node: int64_t, offset: int64_t) -> int64_t:
        """Return a branch's relay, or NOT_FOUND."""
        number = self.branches.find(mix(Digest(0, 0), node, offset))
        return NOT_FOUND if number == NOT_FOUND else self.relay_of_branch.get(number)

    @cython.cfunc
    @cython.nogil
    def redirect(
        self, node: int64_t, offset: int64_t, island: int64_t, target: int64_t, target_offset: int64_t
    ) -> None:
        if self.branches.add(mix(Digest(0, 0), node, offset)) < self.relay_of_branch.size:
            return
        relay = self.relays.add(mix(mix(Digest(0, 0), island, target), target_offset, 0))
        self.relay_of_branch.append(relay)
        if relay == self.island.size:
            self.island.append(island)
            self.first_branch_node.append(node)
            self.first_branch_offset.append(offset)
