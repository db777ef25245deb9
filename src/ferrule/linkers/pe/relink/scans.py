"""Saving and recalling the scan of an object: its rows of the section table, and its claims."""

from __future__ import annotations

import marshal

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import digest_of
from ferrule.linkers.pe.groups import Groups
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.scan import Claims, Scanner
from ferrule.linkers.pe.sections import FIRST_SECTION, Sections
from ferrule.passes.relink.names import SavedNames
from ferrule.passes.relink.records import Exchange, lend_record
from ferrule.passes.relink.state import Memo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.inputs import Source


@cython.final
@cython.cclass
class SavedGroups:
    """Groups are numbered as threads meet them, so the numbers differ from link to link."""

    groups: Groups
    keys: list[tuple[bytes, int, int]]
    numbers: Column32  # by saved number: one more than the group's number now, once it has been needed

    def __init__(self, arena: Arena, groups: Groups) -> None:
        self.groups, self.numbers = groups, Column32(arena)

    def save(self, memo: Memo) -> None:
        memo.write(
            "groups", marshal.dumps([(each.name, each.characteristics, each.placement) for each in self.groups.all])
        )

    def load(self, memo: Memo) -> None:
        self.keys = marshal.loads(memo.require("groups"))
        self.numbers.resize(len(self.keys))

    @cython.cfunc
    @cython.nogil
    def learn(self, saved: int64_t) -> None:
        with cython.gil:
            self.numbers.set(saved, self.groups.get(*self.keys[saved]).number + 1)


@cython.final
@cython.cclass
class Scans:
    """Leaves a scanner as its own scan of an object would."""

    scanner: Scanner
    sections: Sections
    claims: Claims
    names: SavedNames
    groups: SavedGroups
    recognise: object
    memo: Memo
    exchange: Exchange
    saved_numbers: Column32

    def __init__(
        self, scanner: Scanner, names: SavedNames, groups: SavedGroups, recognise: Callable[[Source], Memo]
    ) -> None:
        sections, claims, arena = scanner.sections, scanner.claims, scanner.directives.arena
        self.scanner, self.sections, self.claims = scanner, sections, claims
        self.names, self.groups, self.recognise = names, groups, recognise
        self.exchange = Exchange(arena)
        self.saved_numbers = Column32(arena)

    def scan(self, file: InputObject) -> None:
        self.memo = self.recognise(file.source)  # type: ignore[operator]
        if (record := self.memo.read("sections")) is not None:
            self.recall(file, record)
            self.memo.count("scans")
            return
        self.scanner.scan(file)
        if self.memo.is_saving:
            self.exchange.start_saving()
            with cython.nogil:
                self.exchange_scan(file)
            self.memo.write("sections", self.exchange.take())

    def note_symbols(self, file: InputObject) -> None:
        """Call this as soon as the object's claims have been weighed."""
        if self.memo.is_saving:
            clear(self.saved_numbers)
            for claim in range(self.claims.index.size):
                self.saved_numbers.append(file.symbol_ids.get(self.claims.index.get(claim)))
            self.memo.write("names", self.saved_numbers.view())

    @cython.cfunc
    @cython.nogil
    def exchange_scan(self, file: InputObject) -> int64_t:
        """Return the id that the object's first section had."""
        first, count = file.first_section, file.coff.section_count
        file.features = self.exchange.number(file.features)
        file.has_codeview = self.exchange.number(file.has_codeview) != 0
        file.types_offset = self.exchange.number(file.types_offset)
        file.types_size = self.exchange.number(file.types_size)
        self.exchange.column(self.scanner.directives)
        self.exchange.column(file.comdats)
        self.exchange.rows(self.sections.group, first, count)
        self.exchange.rows(self.sections.size, first, count)
        self.exchange.rows(self.sections.data_offset, first, count)
        self.exchange.rows(self.sections.relocation_offset, first, count)
        self.exchange.rows(self.sections.relocation_count, first, count)
        self.exchange.rows(self.sections.characteristics, first, count)
        self.exchange.rows(self.sections.role, first, count)
        self.exchange.rows(self.sections.state, first, count)
        self.exchange.rows(self.sections.selection, first, count)
        self.exchange.rows(self.sections.parent, first, count)
        self.exchange.column(self.claims.kind)
        self.exchange.column(self.claims.index)
        self.exchange.column(self.claims.section)
        self.exchange.column(self.claims.value)
        self.exchange.column(self.claims.is_function)
        self.exchange.column(self.claims.comdat_size)
        return self.exchange.number(first)

    def recall(self, file: InputObject, record: memoryview) -> None:
        self.exchange.start_recalling(record)
        lend_record(self.memo.require("names"), self.saved_numbers)
        with cython.nogil:
            self.claims.forget()
            shift = file.first_section - self.exchange_scan(file)
            self.recall_groups(file)
            self.recall_names(file)
            if shift:
                shift_sections(self.sections.parent, file.first_section, file.end_section, shift)
                shift_sections(self.claims.section, 0, self.claims.section.size, shift)
                shift_sections(file.comdats, 0, file.comdats.size, shift)

    @cython.cfunc
    @cython.nogil
    def recall_groups(self, file: InputObject) -> None:
        for section in range(file.first_section, file.end_section):
            saved = self.sections.group.get(section)
            if not self.groups.numbers.get(saved):
                self.groups.learn(saved)
            self.sections.group.set(section, self.groups.numbers.get(saved) - 1)
            self.sections.file.set(section, file.number)

    @cython.cfunc
    @cython.nogil
    def recall_names(self, file: InputObject) -> None:
        for claim in range(self.saved_numbers.size):
            number = self.saved_numbers.get(claim)
            self.claims.saved_name.append(number)
            if number:
                self.claims.name.append(self.names.name(number))
                self.claims.digest.append(self.names.digests.get(number))
            else:  # the claim was passed over, so its name was never given a symbol
                symbol = file.coff.symbol(self.claims.index.get(claim))
                self.claims.name.append(file.coff.name(symbol, file.coff.symbol_name_offset(symbol)))
                self.claims.digest.append(digest_of(self.claims.name.get(claim)))


@cython.cfunc
@cython.nogil
def shift_sections(ids: Column32, first: int64_t, end: int64_t, shift: int64_t) -> None:
    for row in range(first, end):
        section = ids.get(row)
        ids.set(row, section + shift if section >= FIRST_SECTION else section)
