"""Saving and recalling the scan of an object: its atoms and its claims."""

import cython

from ferrule.core.columns import Column32
from ferrule.linkers.macho.scan import Claims, Scanner
from ferrule.linkers.macho.tables import Atoms
from ferrule.passes.relink.names import SavedNames
from ferrule.passes.relink.records import Exchange, lend_record, offset_in
from ferrule.passes.relink.state import Memo


@cython.final
@cython.cclass
class Scans:
    """Leaves a scanner as its own scan of an object would."""

    scanner: Scanner
    atoms: Atoms
    claims: Claims
    names: SavedNames
    exchange: Exchange
    saved_names: Column32

    def __init__(self, scanner: Scanner, names: SavedNames) -> None:
        self.scanner, self.atoms, self.claims, self.names = scanner, scanner.atoms, scanner.claims, names
        self.exchange, self.saved_names = Exchange(scanner.splitter.arena), Column32(scanner.splitter.arena)

    def scan(self, data: memoryview, hides: bool, memo: Memo) -> None:
        name = "hidden scan" if hides else "scan"
        if "names" in memo.places and (record := memo.read(name)) is not None:
            self.recall(data, record, memo.require("names"))
            memo.count("scans")
            return
        self.scanner.scan(data, hides)
        if memo.is_saving and self.keeps_own_relocations():
            self.exchange.start_saving()
            with cython.nogil:
                self.exchange_scan()
            memo.write(name, self.exchange.take())

    @cython.cfunc
    def keeps_own_relocations(self) -> cython.bint:
        """The scanner makes new ones for an object whose own are out of order."""
        whole = self.scanner.reader.data
        for section in range(self.scanner.reader.section_count):
            relocations = self.scanner.sections.relocations.get(section)
            if relocations.size and not 0 <= offset_in(whole, relocations) < whole.size:
                return False
        return True

    def recall(self, data: memoryview, record: memoryview, names: memoryview) -> None:
        self.scanner.start(data)
        self.exchange.start_recalling(record)
        lend_record(names, self.saved_names)
        with cython.nogil:
            self.scanner.read_sections()
            self.claims.start()
            self.exchange_scan()
            self.claims.name.resize(self.saved_names.size)
            self.claims.digest.resize(self.saved_names.size)
            for index in range(self.saved_names.size):
                number = self.saved_names.get(index)
                self.claims.saved_name.append(number)
                self.claims.name.set(index, self.names.name(number))
                self.claims.digest.set(index, self.names.digests.get(number))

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
        self.exchange.column(self.claims.index)
        self.exchange.column(self.claims.kind)
        self.exchange.column(self.claims.flags)
        self.exchange.column(self.claims.atom)
        self.exchange.column(self.claims.value)
        self.exchange.column(self.claims.length)
