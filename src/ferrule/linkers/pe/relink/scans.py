"""Saving and recalling the scan of an object: its claims, and what `sections` does not have."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.relink.sections import SavedSections, shift_sections
from ferrule.linkers.pe.scan import Claims, Scanner
from ferrule.passes.relink.records import Exchange
from ferrule.passes.relink.state import Memo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.inputs import Source


@cython.final
@cython.cclass
class Scans:
    """Leaves a scanner as its own scan of an object would."""

    scanner: Scanner
    claims: Claims
    saved: SavedSections
    recognise: object
    memo: Memo
    exchange: Exchange

    def __init__(self, scanner: Scanner, saved: SavedSections, recognise: Callable[[Source], Memo]) -> None:
        self.scanner, self.claims, self.saved, self.recognise = scanner, scanner.claims, saved, recognise
        self.exchange = Exchange(scanner.directives.arena, saved.memo.state)

    def scan(self, file: InputObject) -> None:
        self.memo = self.recognise(file.source)  # type: ignore[operator]
        if self.exchange.start_recalling(self.memo, "scan"):
            self.recall(file, self.memo.notes["ids"][1])
            self.memo.count("scans")
            return
        self.scanner.scan(file)
        if self.memo.is_saving:
            self.memo.notes["outline"] = file.coff.outline()
            self.exchange.start_saving()
            with cython.nogil:
                self.exchange_scan(file)

    def note_symbols(self, file: InputObject) -> None:
        """Call this as soon as the object's claims have been weighed."""
        if self.memo.is_saving:
            symbols: Column32 = self.claims.mentions.saved
            clear(symbols)
            for claim in range(self.claims.index.size):
                symbols.append(file.symbol_ids.get(self.claims.index.get(claim)))
            self.exchange.column(symbols)
            self.exchange.save(self.memo, "scan")

    @cython.cfunc
    @cython.nogil
    def exchange_scan(self, file: InputObject) -> None:
        file.features = self.exchange.number(file.features)
        file.has_codeview = self.exchange.number(file.has_codeview) != 0
        file.types_offset = self.exchange.number(file.types_offset)
        file.types_size = self.exchange.number(file.types_size)
        self.exchange.column(self.scanner.directives)
        self.exchange.in_place(file.comdats)
        self.exchange.rows(file.sections.state, file.first_section, file.coff.section_count)
        self.exchange.column(self.claims.kind)
        self.exchange.column(self.claims.index)
        self.exchange.column(self.claims.section)
        self.exchange.column(self.claims.value)
        self.exchange.column(self.claims.is_function)
        self.exchange.column(self.claims.comdat_size)

    def recall(self, file: InputObject, saved_first: int64_t) -> None:
        shift = file.first_section - saved_first
        if shift:
            self.saved.copy_rows(file, saved_first)
        with cython.nogil:
            self.claims.forget()
            self.exchange_scan(file)
            self.exchange.column(self.claims.mentions.saved)
            self.read_unsaved_names(file)
            self.saved.claim_rows(file)
            file.symbol_ids.resize(file.coff.symbol_count)
        if shift:
            file.comdats = file.comdats.copy()
            shift_sections(file.comdats, 0, file.comdats.size, shift)
            shift_sections(self.claims.section, 0, self.claims.section.size, shift)

    @cython.cfunc
    @cython.nogil
    def read_unsaved_names(self, file: InputObject) -> None:
        """The name of a claim that was passed over was never given a symbol."""
        for claim in range(self.claims.index.size):
            if not self.claims.mentions.saved.get(claim):
                symbol = file.coff.symbol(self.claims.index.get(claim))
                self.claims.mentions.text.resize(claim)
                self.claims.mentions.digests.resize(claim)
                self.claims.mentions.add(file.coff.name(symbol, file.coff.symbol_name_offset(symbol)), False)
