"""Saving and recalling an object's relocated sections.

ARM64 instructions do not hold their targets in a form that can be added to, so an object with any is not saved.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, u32, u64
from ferrule.formats.coff.constants import IMAGE_SCN_CNT_UNINITIALIZED_DATA, IMAGE_SCN_MEM_DISCARDABLE
from ferrule.formats.coff.object import relocation, relocation_place, relocation_symbol
from ferrule.linkers.pe.arch.architecture import (
    ADDRESS_32,
    ADDRESS_64,
    FIRST_INSTRUCTION,
    NOTHING,
    RELATIVE_32,
    SECTION_INDEX,
    SECTION_OFFSET,
)
from ferrule.linkers.pe.contents import Contents
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.placement import MAX_IMAGE_SIZE
from ferrule.linkers.pe.relink.anchors import NOWHERE, Anchors, fates_of, section_of
from ferrule.linkers.pe.relocate import add_address_field, operation_of
from ferrule.linkers.pe.sections import Sections
from ferrule.passes.relink.records import Exchange
from ferrule.passes.relink.state import Memo, State

OPERATION_BITS = 3  # enough for those below FIRST_INSTRUCTION
OPERATION_MASK = (1 << OPERATION_BITS) - 1
NO_BYTES = MAX_U32  # in place of the old address of a section that has none to save


@cython.final
@cython.cclass
class SavedContents:
    """One thread's."""

    contents: Contents
    sections: Sections
    anchors: Anchors
    exchange: Exchange
    data: Buffer
    # For each section in the image:
    numbers: Column32  # from the object's first
    rvas: Column32
    checksums: Column32
    field_ends: Column32
    # For each field:
    places: Column32  # in its section
    uses: Column32  # its anchor, above its operation
    address_fields: Column32  # a section's number, place, operation and target for each that the loader may patch

    def __init__(self, contents: Contents, anchors: Anchors, state: State) -> None:
        arena = contents.image.arena
        self.contents, self.sections, self.anchors = contents, contents.sections, anchors
        self.exchange, self.data = Exchange(arena, state), Buffer(arena)
        self.numbers, self.rvas, self.checksums = Column32(arena), Column32(arena), Column32(arena)
        self.field_ends, self.places, self.uses = Column32(arena), Column32(arena), Column32(arena)
        self.address_fields = Column32(arena)

    def copy_object(self, file: InputObject, memo: Memo) -> None:
        is_done: cython.bint = False
        if self.exchange.start_recalling(memo, "contents"):
            with cython.nogil:
                is_done = self.recall(file)
        if is_done:
            memo.count("contents")
        else:
            self.contents.copy_object(file)
        if memo.is_saving and not file.is_synthetic:
            self.save(file, memo)

    def save(self, file: InputObject, memo: Memo) -> None:
        self.exchange.start_saving()
        with cython.nogil:
            can_be_patched = self.gather(file)
            self.exchange.number(fates_of(file, self.exchange))
            self.exchange.in_place(self.address_fields)
        self.exchange.save(memo, "address fields")
        if can_be_patched:
            self.exchange.start_saving()
            with cython.nogil:
                self.anchors.exchange_with(file, self.exchange)
                self.exchange_sections()
            self.exchange.save(memo, "contents")

    @cython.cfunc
    @cython.nogil
    def exchange_sections(self) -> None:
        self.exchange.in_place(self.numbers)
        self.exchange.in_place(self.rvas)
        self.exchange.in_place(self.checksums)
        self.exchange.in_place(self.field_ends)
        self.exchange.in_place(self.places)
        self.exchange.in_place(self.uses)
        self.exchange.in_place(self.data)

    @cython.cfunc
    @cython.nogil
    def gather(self, file: InputObject) -> cython.bint:
        """Tell whether a relink could patch all of the fields."""
        self.anchors.start(file)
        clear(self.numbers)
        clear(self.rvas)
        clear(self.checksums)
        clear(self.field_ends)
        clear(self.places)
        clear(self.uses)
        clear(self.data)
        clear(self.address_fields)
        can_be_patched: cython.bint = True
        for section in range(file.first_section, file.end_section):
            if self.sections.is_in_image(section):
                can_be_patched &= self.gather_fields(file, section)
                self.gather_bytes(file, section)
        return can_be_patched

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather_bytes(self, file: InputObject, section: int64_t) -> None:
        size = self.sections.contents(section).size
        has_bytes: cython.bint = (
            size > 0 and not self.sections.characteristics.get(section) & IMAGE_SCN_CNT_UNINITIALIZED_DATA
        )
        self.numbers.append(section - file.first_section)
        self.rvas.append(self.sections.rva.get(section) if has_bytes else NO_BYTES)
        self.checksums.append(self.contents.checksums.peek(section))
        self.field_ends.append(self.places.size)
        if has_bytes:
            self.data.append(self.contents.image.part(self.contents.start_of(section), size))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather_fields(self, file: InputObject, section: int64_t) -> cython.bint:
        records = self.sections.relocations(section)
        is_loaded: cython.bint = not self.sections.characteristics.get(section) & IMAGE_SCN_MEM_DISCARDABLE
        can_be_patched: cython.bint = True
        for position in range(self.sections.relocation_count.get(section)):
            record = relocation(records, position)
            operation = operation_of(self.contents.relocator.types, record)
            if operation <= NOTHING or relocation_symbol(record) >= file.symbol_ids.size:
                continue
            anchor = self.anchors.anchor_of(file, relocation_symbol(record))
            if is_loaded and operation in (ADDRESS_32, ADDRESS_64):
                self.address_fields.append(section - file.first_section)
                self.address_fields.append(relocation_place(record))
                self.address_fields.append(operation)
                self.address_fields.append(self.anchors.targets.get(anchor))
            if operation >= FIRST_INSTRUCTION or (is_loaded and self.might_overflow(operation)):
                can_be_patched = False
            elif operation != SECTION_INDEX and self.anchors.standing_of(anchor) != NOWHERE:
                self.places.append(relocation_place(record))
                self.uses.append(anchor << OPERATION_BITS | operation)
        return can_be_patched

    @cython.cfunc
    @cython.nogil
    def might_overflow(self, operation: int64_t) -> cython.bint:
        return operation == ADDRESS_32 and self.contents.relocator.image_base >= MAX_IMAGE_SIZE

    @cython.cfunc
    @cython.nogil
    def recall(self, file: InputObject) -> cython.bint:
        if not self.anchors.recall(file, self.exchange):
            return False
        self.exchange_sections()
        at: int64_t = 0
        for row in range(self.numbers.size):
            section = file.first_section + self.numbers.get(row)
            if self.rvas.get(row) != NO_BYTES:
                self.recall_section(row, section, self.data.part(at, self.sections.size.get(section)))
                at += self.sections.size.get(section)
            elif self.sections.size.get(section):
                self.contents.copy_section(file, section)
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def recall_section(self, row: int64_t, section: int64_t, data: Span) -> None:
        start, own_move = self.contents.start_of(section), self.sections.rva.get(section) - self.rvas.get(row)
        self.contents.image.put(start, data)
        if self.contents.checksums.size:
            self.contents.checksums.set(section, self.checksums.get(row))
        for field in range(self.field_ends.peek(row - 1), self.field_ends.get(row)):
            anchor, operation = self.uses.get(field) >> OPERATION_BITS, self.uses.get(field) & OPERATION_MASK
            move: int64_t = self.anchors.moves.get(anchor) - (own_move if operation == RELATIVE_32 else 0)
            at = start + self.places.get(field)
            if operation == ADDRESS_64:
                self.contents.image.put64(at, u64(self.contents.image.span(), at) + cython.cast(uint64_t, move))
            else:
                move = self.anchors.move_within_section(anchor) if operation == SECTION_OFFSET else move
                self.contents.image.put32(at, (u32(self.contents.image.span(), at) + move) & MAX_U32)


def recalled_address_fields(file: InputObject, memo: Memo) -> Column32 | None:
    """Return what `address_fields` would, unless other sections were kept then."""
    exchange: Exchange = Exchange(file.comdats.arena, memo.state)
    if not exchange.start_recalling(memo, "address fields") or exchange.number(0) != fates_of(file, exchange):
        return None
    saved: Column32 = Column32(file.comdats.arena)
    fields: Column32 = Column32(file.comdats.arena)
    exchange.in_place(saved)
    for row in range(0, saved.size, 4):
        if file.sections.moves_with_image(section_of(file, saved.get(row + 3))):
            section = file.first_section + saved.get(row)
            add_address_field(file.sections, section, saved.get(row + 1), saved.get(row + 2), fields)
    return fields
