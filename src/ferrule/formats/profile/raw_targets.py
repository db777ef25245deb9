"""Turns the addresses that a run saw into name hashes. Addresses change from run to run, so each file maps its own."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.digest import DigestTable
from ferrule.core.sorting import TieBreak, merge_sort
from ferrule.core.span import NOT_FOUND, Span, borrow
from ferrule.formats.profile.constants import IPVK_INDIRECT_CALL_TARGET, IPVK_VTABLE_TARGET, UNKNOWN_TARGET
from ferrule.formats.profile.fields import field32, field64
from ferrule.formats.profile.names import key_for
from ferrule.formats.profile.raw_header import RawSections
from ferrule.formats.profile.raw_layout import NAME_HASH, VTABLE_POINTER, RawLayout
from ferrule.formats.profile.tables import Counts

SPARSE_TABLE = 2048  # nearly all lookups miss, and a miss is cheapest in a table that is nearly empty


@cython.cclass
class ByAddress(TieBreak):
    addresses: Column64

    def __init__(self, arena: Arena) -> None:
        self.addresses = Column64(arena)

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        return self.addresses.get(left) < self.addresses.get(right)


@cython.final
@cython.cclass
class TargetNamer:
    """Scratch memory for one thread."""

    layout: RawLayout
    called: DigestTable
    called_names: Column64
    vtables: ByAddress
    order: Column32
    scratch: Column32

    def __init__(self, arena: Arena) -> None:
        self.called = DigestTable(arena)
        self.called_names = Column64(arena)
        self.vtables = ByAddress(arena)
        self.order = Column32(arena)
        self.scratch = Column32(arena)

    def name_targets(self, sections: RawSections, counts: Counts) -> None:
        if counts.values.size == 0:
            return
        self.layout = sections.layout
        records, vtables = borrow(sections.records), borrow(sections.vtables)
        with cython.nogil:
            self.find_called(records, counts)
            self.sort_vtables(vtables)
            for entry in range(counts.values.size):
                address = counts.values.get(entry)
                if counts.value_kinds.get(entry) == IPVK_INDIRECT_CALL_TARGET:
                    counts.values.set(entry, self.called_names.get(self.called.find(key_for(address))))
                elif counts.value_kinds.get(entry) == IPVK_VTABLE_TARGET:
                    counts.values.set(entry, self.vtable_at(vtables, address))

    @cython.cfunc
    @cython.nogil
    def find_called(self, records: Span, counts: Counts) -> None:
        """Few functions are called indirectly, so the table holds those, and the records are looked up in it."""
        self.called.reset(min(SPARSE_TABLE, records.size // self.layout.record_size))
        for entry in range(counts.values.size):
            if counts.value_kinds.get(entry) == IPVK_INDIRECT_CALL_TARGET:
                self.called.add(key_for(counts.values.get(entry)))
        clear(self.called_names)
        self.called_names.resize(self.called.digests.size)
        for row in range(records.size // self.layout.record_size):
            at = row * self.layout.record_size
            address = self.layout.pointer(records, at + self.layout.function_pointer)
            number = self.called.find(key_for(address)) if address else NOT_FOUND
            if number != NOT_FOUND:
                # Folded functions share an address. As in LLVM, the lowest hash stands for them.
                known: uint64_t = self.called_names.get(number)
                name_hash = field64(records, at + NAME_HASH, self.layout.big_endian)
                self.called_names.set(number, name_hash if known == UNKNOWN_TARGET else min(known, name_hash))

    @cython.cfunc
    @cython.nogil
    def sort_vtables(self, vtables: Span) -> None:
        clear(self.order)
        clear(self.vtables.addresses)
        for row in range(vtables.size // self.layout.vtable_size):
            self.order.append(row)
            self.vtables.addresses.append(self.layout.pointer(vtables, row * self.layout.vtable_size + VTABLE_POINTER))
        merge_sort(self.order, 0, self.order.size, self.scratch, self.vtables)

    @cython.cfunc
    @cython.nogil
    def vtable_at(self, vtables: Span, address: int64_t) -> uint64_t:
        """An object points into the middle of its vtable."""
        low: int64_t = 0
        high = self.order.size
        while low < high:
            middle = (low + high) >> 1
            if self.vtables.addresses.get(self.order.get(middle)) <= address:
                low = middle + 1
            else:
                high = middle
        if low == 0:
            return UNKNOWN_TARGET
        row = self.order.get(low - 1)
        at = row * self.layout.vtable_size
        distance: uint64_t = cython.cast(uint64_t, address) - cython.cast(uint64_t, self.vtables.addresses.get(row))
        if distance >= cython.cast(uint64_t, field32(vtables, at + self.layout.vtable_extent, self.layout.big_endian)):
            return UNKNOWN_TARGET
        return field64(vtables, at + NAME_HASH, self.layout.big_endian)
