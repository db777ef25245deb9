"""The public symbols: the linker's own view of the program, by mangled name and address."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, part, preload, starts_with
from ferrule.formats.codeview.symbols import (
    CV_PUBSYMFLAGS_FUNCTION,
    S_PUB32,
    append_reference,
    fitting_name,
    reference_size,
)
from ferrule.formats.pdb.msf import MsfWriter, Space, Stream
from ferrule.formats.pdb.symbol_index import SymbolIndex, sort_key
from ferrule.linkers.pe.relocate import Relocator
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_FUNCTION, Symbols

SYMBOLS_PER_PIECE = 2048
NAMES_AHEAD = 8


@cython.final
@cython.cclass
class Publics:
    """Their records come first in the record stream, so their space can be reserved before any other is written."""

    symbols: Symbols
    sections: Sections
    output_rvas: Column32
    chosen: Column32
    sizes: list[int]
    spaces: list[Space]
    msf: MsfWriter
    index: SymbolIndex
    rvas: Column32
    stream_parts: list[bytes | memoryview]

    def __init__(self, link: Link, relocator: Relocator) -> None:
        self.symbols = link.symbols
        self.sections = link.sections
        self.output_rvas = relocator.output_rvas
        self.chosen = Column32(link.arena)
        self.chosen.reserve(self.symbols.kind.size)
        self.rvas = Column32(link.arena)
        self.rvas.reserve(self.symbols.kind.size)
        self.index = SymbolIndex(link.arena, self.symbols.kind.size)
        self.sizes = self.choose()
        link.counts["Public symbol records"] = self.chosen.size

    def reserve(self, records_stream: Stream) -> None:
        self.msf = records_stream.msf
        self.spaces = [records_stream.reserve(size) for size in self.sizes]

    def choose(self) -> list[int]:
        """Return the size of each piece's records."""
        sizes = Column32(self.chosen.arena)
        with cython.nogil:
            for symbol in range(self.symbols.kind.size):
                if self.is_public(symbol):
                    if self.chosen.size % SYMBOLS_PER_PIECE == 0:
                        sizes.append(0)
                    sizes.add(sizes.size - 1, reference_size(fitting_name(self.symbols.name.get(symbol))))
                    self.chosen.append(symbol)
        if sizes.size == 1:  # a dump is easier to read and compare by name, but many names take long to sort
            chosen = sorted(self.chosen.to_list(), key=self.symbols.name.__getitem__)
            clear(self.chosen)
            self.chosen.extend(chosen)
        return sizes.to_list()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_public(self, symbol: int64_t) -> cython.bint:
        if self.symbols.kind.get(symbol) != DEFINED or not self.sections.rva.get(self.symbols.section.get(symbol)):
            return False
        preload(part(self.symbols.name.get(symbol + NAMES_AHEAD), 0, 1))
        return self.symbols.name.get(symbol).size > 0 and not is_instrumentation(self.symbols.name.get(symbol))

    def write(self) -> None:
        """Write the records, and make the stream that indexes them."""
        records = Buffer(self.chosen.arena)
        first: int64_t = 0
        offset: int64_t = 0
        for space in self.spaces:
            with cython.nogil:
                clear(records)
                for position in range(first, min(first + SYMBOLS_PER_PIECE, self.chosen.size)):
                    preload(self.symbols.name.get(self.chosen.peek(position + NAMES_AHEAD)))
                    self.add(self.chosen.get(position), records, offset + records.size)
            self.msf.fill(space, records.view())
            first += SYMBOLS_PER_PIECE
            offset += records.size
        self.stream_parts = self.index.publics_stream(self.rvas)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, symbol: int64_t, records: Buffer, offset: int64_t) -> None:
        name, section = fitting_name(self.symbols.name.get(symbol)), self.symbols.section.get(symbol)
        rva = (self.sections.rva.get(section) + self.symbols.value.get(symbol)) & MAX_U32
        number = self.sections.output.get(section)
        flags = CV_PUBSYMFLAGS_FUNCTION if self.symbols.flags.get(symbol) & IS_FUNCTION else 0
        place = (rva - self.output_rvas.get(number)) & MAX_U32 if number else 0  # an empty section has no number
        append_reference(records, S_PUB32, flags, place, number, name)
        self.index.add(offset, name, sort_key(name))
        self.rvas.append(rva if number else 0)


@cython.cfunc
@cython.inline
@cython.nogil
def is_instrumentation(name: Span) -> cython.bint:
    """Profiling and coverage give every function such symbols, which would double the size of the publics."""
    return starts_with(name, b"__profd_") or starts_with(name, b"__profc_") or starts_with(name, b"__covrec_")
