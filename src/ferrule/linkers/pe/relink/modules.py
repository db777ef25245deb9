"""Saving and recalling what `ModuleStages.prepare` makes of an object: its symbol records, globals and lines.

Four things in those depend on other objects: type indices, addresses, the module's number, and offsets in the PDB's
string table. A relink patches the first three, and the last are filled in afterwards anyway. The
symbols and lines are read back from the kept PDB.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import digest_of
from ferrule.core.numbers import MAX_U16, MAX_U32
from ferrule.core.span import Span, offset_in, part, u32
from ferrule.formats.codeview.records import record_kind
from ferrule.formats.codeview.symbols import REFERENCE_MODULE, REFERENCE_NAME, S_LPROCREF, S_PROCREF, global_name_offset
from ferrule.formats.coff.object import relocation, relocation_place, relocation_symbol
from ferrule.linkers.pe.arch.architecture import NOTHING, SECTION_INDEX, SECTION_OFFSET
from ferrule.linkers.pe.debuginfo.merged_types import IS_ID
from ferrule.linkers.pe.debuginfo.modules import ModuleStages
from ferrule.linkers.pe.debuginfo.symbol_records import (
    DESTINATION_BITS,
    TO_GLOBALS,
    TO_SYMBOLS,
    GlobalRecords,
    SymbolRewriter,
    Trail,
)
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.relink.anchors import IN_IMAGE, Anchors
from ferrule.linkers.pe.relink.types import SavedTypes
from ferrule.linkers.pe.relocate import operation_of
from ferrule.passes.relink.records import Exchange
from ferrule.passes.relink.state import Memo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.inputs import Source

DESTINATION_MASK = (1 << DESTINATION_BITS) - 1
LARGEST_SAVED = 1 << 28  # bytes of an object; a place in anything that it gives must fit in a column
OFFSET_SIZE = 4


@cython.final
@cython.cclass
class SavedModuleStages:
    stages: ModuleStages
    rewriter: SymbolRewriter
    offered: GlobalRecords
    trail: Trail
    types: SavedTypes
    anchors: Anchors
    memo_of: object
    exchange: Exchange
    is_saving: cython.bint  # the present object
    lines_size: int64_t  # before the checksums were added
    indices: Column32
    places: Column32  # of the fields that hold an offset in a section of the image,
    targets: Column32  # and their anchors

    def __init__(
        self, stages: ModuleStages, types: SavedTypes, anchors: Anchors, memo_of: Callable[[Source], Memo]
    ) -> None:
        arena = stages.link.arena
        self.stages, self.rewriter, self.offered = stages, stages.rewriter, stages.rewriter.offered
        self.trail, self.types, self.anchors, self.memo_of = stages.rewriter.trail, types, anchors, memo_of
        self.exchange = Exchange(arena, types.memo.state)
        self.indices, self.places, self.targets = Column32(arena), Column32(arena), Column32(arena)

    def prepare(self, file: InputObject) -> None:
        memo = self.memo_of(file.source)  # type: ignore[operator]
        if self.exchange.start_recalling(memo, "module") and self.recall(file):
            memo.count("modules")
            return
        source = self.stages.sources.by_object.get(file.number)
        has_own_types = not source or (source.source is file.source and not source.base)
        self.trail.is_kept = memo.is_saving and has_own_types and len(file.source.data) <= LARGEST_SAVED
        self.stages.prepare(file)
        self.is_saving = self.trail.is_kept and self.is_plain() and self.start_saving(file)

    def commit(self, file: InputObject) -> None:
        self.stages.commit(file)

    def finish(self, file: InputObject) -> None:
        if self.is_saving:
            (symbols_space, _), (lines_space, _), _ = self.stages.writes
            self.exchange.note_output(self.rewriter.stream, symbols_space)
            self.exchange.note_output(self.stages.lines, lines_space)
            self.exchange.save(self.memo_of(file.source), "module")  # type: ignore[operator]
        self.stages.finish(file)

    def is_plain(self) -> bool:
        """Tell whether the module has nothing to warn of, and no frame data."""
        stages = self.stages
        warns = self.rewriter.unknown_kinds.size or stages.unknown_subsection or stages.has_old_format
        return not (warns or stages.frames.size or stages.old_frames.size)

    def start_saving(self, file: InputObject) -> bool:
        self.exchange.start_saving()
        self.indices = self.trail.indices
        with cython.nogil:
            can_be_patched = self.find_addresses(file)
            if can_be_patched:
                self.anchors.exchange_with(file, self.exchange)
                self.exchange_module()
        return can_be_patched

    @cython.cfunc
    @cython.nogil
    def find_addresses(self, file: InputObject) -> cython.bint:
        """Follow each relocation to the copies of its field, and tell whether a relink could patch them all."""
        self.anchors.start(file)
        clear(self.places)
        clear(self.targets)
        first: int64_t = 0
        previous_end: int64_t = 0
        for position in range(self.stages.kept.size):
            section = self.stages.kept.get(position)
            contents, end = file.sections.contents(section), first
            if contents.size == 0:
                continue
            while (
                end < self.trail.copies.size and 0 <= offset_in(contents, self.trail.originals.get(end)) < contents.size
            ):
                end += 1
            if file.sections.data_offset.get(section) < previous_end or not self.follow(file, section, first, end):
                return False
            first, previous_end = end, file.sections.data_offset.get(section) + contents.size
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def follow(self, file: InputObject, section: int64_t, first: int64_t, end: int64_t) -> cython.bint:
        """`first` and `end` bound the section's rows of the trail, which are in the order of their originals."""
        records, contents = file.sections.relocations(section), file.sections.contents(section)
        row = first
        previous: int64_t = 0
        for position in range(file.sections.relocation_count.get(section)):
            record = relocation(records, position)
            operation, place = operation_of(self.stages.relocator.types, record), relocation_place(record)
            if operation == NOTHING:
                continue
            if operation not in (SECTION_INDEX, SECTION_OFFSET):
                return False
            anchor = self.anchors.anchor_of(file, relocation_symbol(record))
            if operation == SECTION_OFFSET and self.anchors.standing_of(anchor) >= IN_IMAGE:
                row = self.note_field(contents, place, anchor, first if place < previous else row, end)
                previous = place
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note_field(self, contents: Span, place: int64_t, anchor: int64_t, row: int64_t, end: int64_t) -> int64_t:
        """Return the first row that a later field can lie in."""
        while row < end and end_in(contents, self.trail.originals.get(row)) < place + OFFSET_SIZE:
            row += 1
        for copy in range(row, end):  # a static variable's record is copied twice
            offset = place - offset_in(contents, self.trail.originals.get(copy))
            if offset < 0:
                break
            self.places.append(self.trail.copies.get(copy) + (offset << DESTINATION_BITS))
            self.targets.append(anchor)
        return row

    @cython.cfunc
    @cython.nogil
    def exchange_module(self) -> None:
        self.rewriter.count = self.exchange.number(self.rewriter.count)
        self.exchange.text(self.stages.strings)
        self.stages.strings = self.exchange.latest
        self.exchange.text(self.stages.checksums)
        self.stages.checksums = self.exchange.latest
        self.exchange.in_place(self.indices)
        self.exchange.in_place(self.places)
        self.exchange.in_place(self.targets)
        self.exchange.column(self.rewriter.string_fields)
        self.exchange.column(self.rewriter.string_offsets)
        self.lines_size = self.exchange.number(self.stages.lines.size)
        self.exchange.column(self.offered.ends)
        self.exchange.column(self.offered.keys)
        self.exchange.column(self.offered.is_declaration)
        self.exchange.column(self.offered.records)

    def recall(self, file: InputObject) -> bool:
        self.stages.start(file)
        with cython.nogil:
            can_be_patched = self.anchors.recall(file, self.exchange)
            if can_be_patched:
                self.exchange_module()
                self.exchange.recall_output(self.rewriter.stream)
                self.exchange.recall_output(self.stages.lines)
                self.stages.lines.resize(self.lines_size)
                self.patch_indices()
                self.patch_addresses()
                self.complete_globals(self.exchange.latest)
        return can_be_patched

    @cython.cfunc
    @cython.nogil
    def patch_indices(self) -> None:
        for row in range(self.indices.size):
            place, tag = self.indices.get(row) >> 1, self.indices.get(row) & IS_ID
            if place & DESTINATION_MASK == TO_SYMBOLS:
                self.types.renumber(self.rewriter.stream, place >> DESTINATION_BITS, tag)
            elif place & DESTINATION_MASK == TO_GLOBALS:
                self.types.renumber(self.offered.records, place >> DESTINATION_BITS, tag)
            else:
                self.types.renumber(self.stages.lines, place >> DESTINATION_BITS, tag)

    @cython.cfunc
    @cython.nogil
    def patch_addresses(self) -> None:
        for row in range(self.places.size):
            place, move = self.places.get(row), self.anchors.move_within_section(self.targets.get(row))
            if place & DESTINATION_MASK == TO_SYMBOLS:
                add_to_field(self.rewriter.stream, place >> DESTINATION_BITS, move)
            elif place & DESTINATION_MASK == TO_GLOBALS:
                add_to_field(self.offered.records, place >> DESTINATION_BITS, move)
            else:
                add_to_field(self.stages.lines, place >> DESTINATION_BITS, move)

    @cython.cfunc
    @cython.nogil
    def complete_globals(self, saved: Span) -> None:
        """Names must outlast this object's turn, so they are taken from the saved records."""
        start: int64_t = 0
        for row in range(self.offered.ends.size):
            record = self.offered.records.part(start, self.offered.ends.get(row) - start)
            is_reference: cython.bint = record_kind(record) in (S_PROCREF, S_LPROCREF)
            name_offset = REFERENCE_NAME if is_reference else global_name_offset(record)
            self.offered.names.append(part(saved, start + name_offset, self.offered.keys.get(row) & MAX_U16))
            if is_reference:
                self.offered.records.put16(start + REFERENCE_MODULE, self.rewriter.module_number + 1)
            elif self.offered.is_declaration.get(row):
                self.offered.digests.append(digest_of(record))
            start += record.size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_in(whole: Span, piece: Span) -> int64_t:
    return offset_in(whole, piece) + piece.size


@cython.cfunc
@cython.inline
@cython.nogil
def add_to_field(out: Buffer, at: int64_t, amount: int64_t) -> None:
    out.put32(at, (u32(out.span(), at) + amount) & MAX_U32)
