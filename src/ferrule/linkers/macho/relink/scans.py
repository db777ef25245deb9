"""Saving and recalling the scan of an object: its atoms and its claims."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.span import offset_in
from ferrule.linkers.macho.scan import Claims, Scanner
from ferrule.linkers.macho.tables import Atoms, Files
from ferrule.passes.relink.records import Exchange
from ferrule.passes.relink.state import Memo, State


@cython.final
@cython.cclass
class Scans:
    """Leaves a scanner as its own scan of an object would."""

    scanner: Scanner
    atoms: Atoms
    claims: Claims
    exchange: Exchange
    names_exchange: Exchange

    def __init__(self, scanner: Scanner, state: State) -> None:
        arena = scanner.splitter.arena
        self.scanner, self.atoms, self.claims = scanner, scanner.atoms, scanner.claims
        self.exchange, self.names_exchange = Exchange(arena, state), Exchange(arena, state)

    def scan(self, data: memoryview, hides: bool, memo: Memo) -> None:
        name = "hidden scan" if hides else "scan"
        if self.names_exchange.start_recalling(memo, "names") and self.exchange.start_recalling(memo, name):
            self.recall(data)
            memo.count("scans")
            return
        self.scanner.scan(data, hides)
        if memo.is_saving:
            self.exchange.start_saving()
            with cython.nogil:
                self.exchange_scan()
            self.exchange.save(memo, name)

    def save_symbols(self, files: Files, file: int64_t, memo: Memo) -> None:
        symbols: Column32 = self.claims.mentions.saved
        clear(symbols)
        for claim in range(self.claims.index.size):
            symbols.append(files.entries.get(files.first_entry.get(file) + self.claims.index.get(claim)))
        self.names_exchange.start_saving()
        self.names_exchange.column(symbols)
        self.names_exchange.save(memo, "names")

    def recall(self, data: memoryview) -> None:
        self.scanner.start(data)
        with cython.nogil:
            self.scanner.read_sections()
            self.claims.start()
            self.exchange_scan()
            self.names_exchange.column(self.claims.mentions.saved)

    @cython.cfunc
    @cython.nogil
    def exchange_scan(self) -> None:
        self.exchange.text(self.scanner.unit.name)
        self.scanner.unit.name = self.exchange.latest
        self.exchange.text(self.scanner.unit.folder)
        self.scanner.unit.folder = self.exchange.latest
        self.exchange.column(self.scanner.sections.first_atom)
        self.exchange.column(self.scanner.sections.end_atom)
        self.exchange.column(self.atoms.section)
        self.exchange.column(self.atoms.start)
        self.exchange.column(self.atoms.length)
        self.exchange.column(self.atoms.first_relocation)
        self.exchange.column(self.atoms.end_relocation)
        self.exchange.column(self.atoms.flags)
        self.exchange.column(self.atoms.align)
        self.exchange.column(self.atoms.unwinding)
        self.exchange.column(self.claims.index)
        self.exchange.column(self.claims.kind)
        self.exchange.column(self.claims.flags)
        self.exchange.column(self.claims.atom)
        self.exchange.column(self.claims.value)
        self.exchange.column(self.claims.length)
        self.exchange.column(self.scanner.sections.flags)
        for section in range(self.scanner.reader.section_count):
            self.exchange_relocations(section)

    @cython.cfunc
    @cython.nogil
    def exchange_relocations(self, section: int64_t) -> None:
        """Only those that the scanner has made anew are saved."""
        whole, relocations = self.scanner.reader.data, self.scanner.sections.relocations.get(section)
        if self.exchange.number(not 0 <= offset_in(whole, relocations) <= whole.size - relocations.size):
            self.exchange.text(relocations)
            self.scanner.sections.relocations.set(section, self.exchange.latest)
