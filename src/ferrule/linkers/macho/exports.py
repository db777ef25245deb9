"""The symbols that an image exports, and their trie."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.formats.macho.constants import (
    EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE,
    EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL,
    EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION,
)
from ferrule.formats.macho.trie import TrieWriter
from ferrule.linkers.macho.tables import EXTERNAL, PRIVATE_EXTERN, THREAD_LOCAL, THUMB, WEAK_DEFINITION, Symbols, Tables


@cython.final
@cython.cclass
class Exports:
    tables: Tables
    symbols: Symbols
    chosen: Column32
    trie: TrieWriter
    flags: int64_t  # all that any export has

    def __init__(self, tables: Tables) -> None:
        self.tables, self.symbols = tables, tables.symbols
        self.chosen, self.trie = Column32(tables.arena), TrieWriter(tables.arena)

    def choose_live_exports(self) -> None:
        with cython.nogil:
            for symbol in range(self.symbols.kind.size):
                flags = self.symbols.flags.get(symbol)
                if flags & (EXTERNAL | PRIVATE_EXTERN) == EXTERNAL and self.tables.is_live(symbol):
                    bits = EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION if flags & WEAK_DEFINITION else 0
                    bits |= EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL if flags & THREAD_LOCAL else 0
                    bits |= 0 if self.symbols.atom.get(symbol) else EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE
                    self.trie.add(self.symbols.name.get(symbol), bits)
                    self.chosen.append(symbol)
                    self.flags |= flags

    def sort_exports(self) -> None:
        """This reads none of the link's tables, so it can run beside any pass."""
        self.trie.sort()

    def encode(self, base: int64_t) -> Buffer:
        with cython.nogil:
            for position in range(self.chosen.size):
                symbol = self.chosen.get(position)
                address: int64_t = self.symbols.address.get(symbol) | self.symbols.has(symbol, THUMB)
                self.trie.offsets.append(address - base if self.symbols.atom.get(symbol) else address)
        return self.trie.encode()
