"""The places that one object's saved bytes refer to, and how far each has moved since.

An anchor is a global symbol, or one of the object's own sections. Saved bytes are relocated already, so a relink only
adds to each field the distance that its anchor has moved.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, Column64, clear, rows_of
from ferrule.core.span import load_into_cache
from ferrule.linkers.pe.input_object import InputObject, own_section
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, FIRST_SECTION, Sections
from ferrule.linkers.pe.symbols import Symbols
from ferrule.passes.relink.records import Exchange

IS_GLOBAL = 1  # a target is a symbol's index above this bit, or else a section, counted as if the object were the first

# An anchor's standing decides how it is relocated, so a relink cannot patch an anchor whose standing has changed.
NOWHERE = 0
ABSOLUTE = 1
IN_IMAGE = 2  # plus the number of its section there
STANDING_BITS = 17  # a position is an address above a standing
STANDING_MASK = (1 << STANDING_BITS) - 1
ADDRESS_MASK = (1 << 40) - 1  # an object gives an absolute symbol 32 bits


def positions_of_symbols(symbols: Symbols, sections: Sections) -> Column64:
    positions = Column64(symbols.kind.arena, symbols.kind.size)
    with cython.nogil:
        for symbol in range(positions.size):
            offset = symbols.value.get(symbol) & ADDRESS_MASK
            positions.set(symbol, position_of(sections, symbols.section.get(symbol)) + (offset << STANDING_BITS))
    return positions


@cython.cfunc
@cython.inline
@cython.nogil
def position_of(sections: Sections, section: int64_t) -> int64_t:
    if not sections.has_address(section):
        return NOWHERE
    if section == ABSOLUTE_SECTION:
        return ABSOLUTE
    return sections.rva.get(section) << STANDING_BITS | IN_IMAGE + sections.output.get(section)


@cython.final
@cython.cclass
class Anchors:
    """One thread's."""

    output_rvas: Column32
    saved_output_rvas: Column32
    symbol_positions: Column64
    targets: Column32
    positions: Column64  # as they were saved
    by_index: Column32  # one more than the anchor of each of the object's symbols
    moves: Column64  # by anchor

    def __init__(self, output_rvas: Column32, saved_output_rvas: Column32, symbol_positions: Column64) -> None:
        arena = output_rvas.arena
        self.output_rvas, self.saved_output_rvas = output_rvas, saved_output_rvas
        self.symbol_positions = symbol_positions
        self.targets, self.positions = Column32(arena), Column64(arena)
        self.by_index, self.moves = Column32(arena), Column64(arena)

    @cython.cfunc
    @cython.nogil
    def start(self, file: InputObject) -> None:
        clear(self.targets)
        clear(self.positions)
        clear(self.by_index)
        self.by_index.resize(file.symbol_ids.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def anchor_of(self, file: InputObject, index: int64_t) -> int64_t:
        if not self.by_index.get(index):
            target = target_of(file, index)
            self.targets.append(target)
            self.positions.append(self.position_now(file, target))
            self.by_index.set(index, self.targets.size)
        return self.by_index.get(index) - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def position_now(self, file: InputObject, target: int64_t) -> int64_t:
        if target & IS_GLOBAL:
            return self.symbol_positions.get(file.symbol_ids.get(target >> 1))
        return position_of(file.sections, section_of(file, target))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def standing_of(self, anchor: int64_t) -> int64_t:
        return self.positions.get(anchor) & STANDING_MASK

    @cython.cfunc
    @cython.nogil
    def exchange_with(self, file: InputObject, exchange: Exchange) -> cython.bint:
        """Return False if the same sections are not kept as when the record was saved."""
        fates = fates_of(file, exchange)
        exchange.in_place(self.targets)
        exchange.in_place(self.positions)
        return exchange.number(fates) == fates

    @cython.cfunc
    @cython.nogil
    def recall(self, file: InputObject, exchange: Exchange) -> cython.bint:
        """Work out the moves, or return False if the saved bytes cannot be patched."""
        if not self.exchange_with(file, exchange) or self.saved_output_rvas.size != self.output_rvas.size:
            return False
        clear(self.moves)
        load_into_cache(rows_of(file.symbol_ids, 0, file.symbol_ids.size))
        for anchor in range(self.targets.size):
            change = self.position_now(file, self.targets.get(anchor)) - self.positions.get(anchor)
            if change & STANDING_MASK or (self.standing_of(anchor) == ABSOLUTE and change):
                return False
            self.moves.append(change >> STANDING_BITS)
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def move_within_section(self, anchor: int64_t) -> int64_t:
        """Return how much an anchor's offset in its section of the image has changed."""
        number = self.standing_of(anchor) - IN_IMAGE
        if number < 0:
            return 0
        return self.moves.get(anchor) - self.output_rvas.get(number) + self.saved_output_rvas.get(number)


@cython.cfunc
@cython.inline
@cython.nogil
def target_of(file: InputObject, index: int64_t) -> int64_t:
    if file.symbol_ids.get(index):
        return index << 1 | IS_GLOBAL
    section = own_section(file, file.coff.symbol(index))
    return (section if section < FIRST_SECTION else section - file.first_section + FIRST_SECTION) << 1


@cython.cfunc
@cython.inline
@cython.nogil
def section_of(file: InputObject, target: int64_t) -> int64_t:
    if target & IS_GLOBAL:
        return file.symbols.section.get(file.symbol_ids.get(target >> 1))
    return target >> 1 if target >> 1 < FIRST_SECTION else (target >> 1) - FIRST_SECTION + file.first_section


@cython.cfunc
@cython.nogil
def fates_of(file: InputObject, exchange: Exchange) -> int64_t:
    """Return a hash of which of an object's sections were kept."""
    return exchange.hash.checksum(
        rows_of(file.sections.state, file.first_section, file.end_section - file.first_section)
    )
