"""The public symbols: the linker's own view of the program, by mangled name and address."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, starts_with
from ferrule.formats.codeview.symbols import CV_PUBSYMFLAGS_FUNCTION, S_PUB32, append_reference
from ferrule.formats.pdb.symbol_index import SymbolIndex
from ferrule.linkers.pe.relocate import Relocator
from ferrule.linkers.pe.sections import Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_FUNCTION, Symbols

LARGEST_RECORD_OVERHEAD = 18


@cython.final
@cython.cclass
class Publics:
    index: SymbolIndex
    rvas: Column32
    symbols: Symbols
    sections: Sections
    output_rvas: Column32

    def __init__(self, link: Link, relocator: Relocator) -> None:
        self.symbols = link.symbols
        self.sections = link.sections
        self.output_rvas = relocator.output_rvas
        self.rvas = Column32(link.arena)
        size: int64_t = 0
        for symbol in range(self.symbols.kind.size):
            size += LARGEST_RECORD_OVERHEAD + self.symbols.name.get(symbol).size
        self.index = SymbolIndex(link.arena, size)
        with cython.nogil:
            for symbol in range(self.symbols.kind.size):
                if self.symbols.kind.get(symbol) == DEFINED and self.sections.output.get(self.symbols.section.get(symbol)):
                    self.add(symbol)

    @cython.cfunc
    @cython.nogil
    def add(self, symbol: int64_t) -> None:
        name, section = self.symbols.name.get(symbol), self.symbols.section.get(symbol)
        if name.size == 0 or is_instrumentation(name):
            return
        rva = (self.sections.rva.get(section) + self.symbols.value.get(symbol)) & MAX_U32
        number = self.sections.output.get(section)
        flags = CV_PUBSYMFLAGS_FUNCTION if self.symbols.flags.get(symbol) & IS_FUNCTION else 0
        start = self.index.records.size
        append_reference(self.index.records, S_PUB32, flags, (rva - self.output_rvas.get(number)) & MAX_U32, number, name)
        self.index.index_last_record(start, 0)
        self.rvas.append(rva)


@cython.cfunc
@cython.inline
@cython.nogil
def is_instrumentation(name: Span) -> cython.bint:
    """Profiling and coverage give every function such symbols, which would double the size of the publics."""
    return starts_with(name, b"__profd_") or starts_with(name, b"__profc_") or starts_with(name, b"__covrec_")
