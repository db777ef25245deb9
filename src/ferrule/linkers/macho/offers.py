"""What an archive offers. Any thread can get this ready, so that resolution has only to look the digests up."""

import cython

from ferrule.core.arena import Arena
from ferrule.core.digest import DigestColumn, digest_of
from ferrule.formats.archive.index import SymbolIndex


@cython.final
@cython.cclass
class Offers:
    index: SymbolIndex
    digests: DigestColumn

    def __init__(self, arena: Arena, index: SymbolIndex) -> None:
        self.index, self.digests = index, DigestColumn(arena, index.names.size)
        with cython.nogil:
            for row in range(index.names.size):
                self.digests.set(row, digest_of(index.names.get(row)))
