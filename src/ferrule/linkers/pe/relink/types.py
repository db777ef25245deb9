"""Saving and recalling merged type records.

The state has the tables of digests, the merged index that each record of each object got, and the merged records
themselves, in pieces: one for what each object added to each stream. In a relink an unchanged object lists its records
by those indices, so nothing is hashed or looked up, and what it adds is copied from the pieces and renumbered.

Types that come from a type server or a precompiled header depend on another file, and are merged afresh.
"""

from __future__ import annotations

import marshal
from bisect import bisect_right
from typing import NamedTuple

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestTable
from ferrule.core.span import u32
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX, record_size
from ferrule.formats.pdb.hashes import type_hash
from ferrule.formats.pdb.type_stream import BUCKET_COUNT
from ferrule.linkers.pe.debuginfo.merged_types import IS_ID, MergedStream, MergedTypes, NewRecords, merged_index
from ferrule.linkers.pe.debuginfo.type_sources import TypeSource
from ferrule.linkers.pe.debuginfo.types import TypeStages
from ferrule.linkers.pe.state import Link
from ferrule.passes.relink.records import Exchange, lend_record
from ferrule.passes.relink.state import Memo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.inputs import Source


class Run(NamedTuple):
    first: int64_t
    end: int64_t


@cython.final
@cython.cclass
class SavedStream:
    stream: MergedStream
    name: str
    sizes: Column32  # by record
    pieces: dict[int, bytes]  # while saving, the sizes of each piece's records, by its first
    firsts: list[int]  # of the pieces
    checked: dict[int, memoryview]

    def __init__(self, stream: MergedStream, name: str) -> None:
        self.stream, self.name = stream, name
        self.sizes = Column32(stream.index_offsets.arena)
        self.pieces, self.checked = {}, {}

    def save(self, memo: Memo) -> None:
        memo.write(f"{self.name} digests", self.stream.table.digests.view())
        memo.write(f"{self.name} slots", self.stream.table.slots.view())
        memo.write(f"{self.name} sizes", b"".join([self.pieces[first] for first in sorted(self.pieces)]))
        memo.write(f"{self.name} pieces", marshal.dumps(sorted(self.pieces)))

    def load(self, memo: Memo) -> None:
        table: DigestTable = self.stream.saved_table
        lend_record(memo.require(f"{self.name} digests"), table.digests)
        lend_record(memo.require(f"{self.name} slots"), table.slots)
        lend_record(memo.require(f"{self.name} sizes"), self.sizes)
        table.slot_bits = len(table.slots).bit_length() - 1
        self.firsts = marshal.loads(memo.require(f"{self.name} pieces"))
        self.stream.is_relinking = True

    def piece_with(self, number: int, memo: Memo) -> tuple[int, memoryview]:
        """Return the piece that has a record, and the number of its first."""
        first = self.firsts[bisect_right(self.firsts, number) - 1]
        if first not in self.checked:
            self.checked[first] = memo.require(f"{self.name} {first}")
        return first, self.checked[first]


@cython.final
@cython.cclass
class SavedTypes:
    merged: MergedTypes
    memo: Memo
    types: SavedStream
    ids: SavedStream
    function_types: Column32
    indices: Column32  # by saved index: the types' rows, and from `first_id` on the ids'
    first_id: int64_t

    def __init__(self, merged: MergedTypes, memo: Memo) -> None:
        self.merged, self.memo = merged, memo
        self.types, self.ids = SavedStream(merged.types, "types"), SavedStream(merged.ids, "ids")
        self.function_types = Column32(merged.function_types.arena)
        if not memo.state.is_saving:
            self.types.load(memo)
            self.ids.load(memo)
            lend_record(memo.require("function types"), self.function_types)
            self.share_indices()

    def share_indices(self) -> None:
        """One column serves both streams and the built-in types, so that looking an index up takes no branch."""
        self.first_id = self.types.sizes.size
        self.indices = Column32(self.function_types.arena, FIRST_TYPE_INDEX + self.first_id + self.ids.sizes.size)
        for index in range(FIRST_TYPE_INDEX):
            self.indices.set(index, index << 1)
        self.merged.types.saved_indices = self.merged.ids.saved_indices = self.indices
        self.merged.types.first_saved, self.merged.ids.first_saved = FIRST_TYPE_INDEX, FIRST_TYPE_INDEX + self.first_id

    def save(self) -> None:
        self.types.save(self.memo)
        self.ids.save(self.memo)
        self.memo.write("function types", self.merged.function_types.view())

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumbered(self, saved: int64_t) -> int64_t:
        """Return what a saved merged index has become."""
        return self.indices.get((saved >> 1) + (saved & IS_ID) * self.first_id)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber(self, out: Buffer, at: int64_t, tag: int64_t) -> cython.bint:
        """Patch a field, and tell whether that changed it."""
        saved = u32(out.span(), at)
        index = self.renumbered(saved << 1 | tag) >> 1
        out.put32(at, index)
        return index != saved

    def recall_indices(self, record: memoryview) -> Column32:
        saved: Column32 = Column32(self.function_types.arena)
        exchange: Exchange = Exchange(saved.arena)
        exchange.start_recalling(record)
        exchange.in_place(saved)
        indices: Column32 = Column32(saved.arena, saved.size)
        for row in range(saved.size):
            indices.set(row, self.renumbered(saved.get(row)))
        return indices


@cython.final
@cython.cclass
class Piece:
    """What one object added to one stream."""

    starts: Column32  # by record, with one more for the end
    field_starts: Column32  # likewise
    fields: Column32  # offsets in `records`, above the bit IS_ID
    hashes: Column32
    records: Buffer
    exchange: Exchange

    def __init__(self, hashes: Column32, records: Buffer) -> None:
        arena = hashes.arena
        self.starts, self.field_starts, self.fields = Column32(arena), Column32(arena), Column32(arena)
        self.hashes, self.records, self.exchange = hashes, records, Exchange(arena)

    @cython.cfunc
    @cython.nogil
    def exchange_all(self) -> None:
        self.exchange.in_place(self.starts)
        self.exchange.in_place(self.field_starts)
        self.exchange.in_place(self.fields)
        self.exchange.in_place(self.hashes)
        self.exchange.in_place(self.records)


@cython.cfunc
def next_run(exchange: Exchange) -> Run:
    first = exchange.number(0)
    return Run(first, exchange.number(0))


def stands_alone(source: TypeSource) -> bool:
    return not (source.first_id or source.base or source.is_base)


@cython.final
@cython.cclass
class SavingTypeStages:
    stages: TypeStages
    saved: SavedTypes
    memo_of: object
    piece: Piece
    sizes: Column32

    def __init__(self, link: Link, saved: SavedTypes, memo_of: Callable[[Source], Memo]) -> None:
        self.stages, self.saved, self.memo_of = TypeStages(link, saved.merged), saved, memo_of
        self.piece, self.sizes = Piece(self.stages.hashes, self.stages.scratch), Column32(link.arena)

    def prepare(self, source: TypeSource) -> None:
        self.stages.prepare(source)

    def commit(self, source: TypeSource) -> None:
        self.stages.commit(source)

    def finish(self, source: TypeSource) -> None:
        self.save_piece(source, self.stages.new_types, self.saved.types)
        self.save_piece(source, self.stages.new_ids, self.saved.ids)
        memo = self.memo_of(source.source)  # type: ignore[operator]
        if memo.is_saving and stands_alone(source) and not self.stages.has_unknown_kind and self.is_in_order():
            self.save_list(source.indices, memo)
        source.release()

    def save_list(self, indices: Column32, memo: Memo) -> None:
        exchange = self.piece.exchange
        exchange.start_saving()
        exchange.in_place(indices)
        new: NewRecords
        for new in (self.stages.new_types, self.stages.new_ids):
            exchange.number(new.first)
            exchange.number(new.first + new.numbers.size)
        memo.write("types", exchange.take())

    def is_in_order(self) -> bool:
        position: int64_t = 0
        while position < self.stages.order.size and self.stages.order.get(position) == position:
            position += 1
        return position == self.stages.order.size

    def save_piece(self, source: TypeSource, new: NewRecords, stream: SavedStream) -> None:
        self.stages.copy_records(source, new)
        if new.numbers.size == 0:
            return
        self.piece.exchange.start_saving()
        with cython.nogil:
            self.find_fields(new)
            self.piece.exchange_all()
        stream.pieces[new.first] = bytes(self.sizes.view())
        self.saved.memo.write(f"{stream.name} {new.first}", self.piece.exchange.take())

    @cython.cfunc
    @cython.nogil
    def find_fields(self, new: NewRecords) -> None:
        clear(self.piece.starts)
        clear(self.sizes)
        clear(self.piece.field_starts)
        clear(self.piece.fields)
        start: int64_t = 0
        for row in range(new.numbers.size):
            number = new.numbers.get(row)
            self.piece.starts.append(start)
            self.piece.field_starts.append(self.piece.fields.size)
            for field in range(self.stages.field_starts.get(number), self.stages.field_starts.get(number + 1)):
                merged = merged_index(self.stages.indices, self.stages.named.get(field))
                if merged >> 1 >= FIRST_TYPE_INDEX:
                    self.piece.fields.append((start + self.stages.fields.offsets.get(field)) << 1 | merged & IS_ID)
            self.sizes.append(record_size(self.stages.scratch.span(), start))
            start += self.sizes.get(row)
        self.piece.starts.append(start)
        self.piece.field_starts.append(self.piece.fields.size)


@cython.final
@cython.cclass
class RecallingTypeStages:
    stages: TypeStages
    saved: SavedTypes
    memo_of: object
    is_recalled: cython.bint
    listed: Column32  # the saved index of each of the object's records
    own_types: Run  # the records that it was the first to bring
    own_ids: Run
    piece: Piece

    def __init__(self, link: Link, saved: SavedTypes, memo_of: Callable[[Source], Memo]) -> None:
        self.stages, self.saved, self.memo_of = TypeStages(link, saved.merged), saved, memo_of
        self.listed, self.piece = Column32(link.arena), Piece(Column32(link.arena), Buffer(link.arena))

    def prepare(self, source: TypeSource) -> None:
        memo = self.memo_of(source.source)  # type: ignore[operator]
        record = memo.read("types") if stands_alone(source) else None
        self.is_recalled = record is not None
        if record is None:
            self.stages.prepare(source)
        else:
            exchange = self.piece.exchange
            source.recall_indices = lambda: self.saved.recall_indices(record)
            exchange.start_recalling(record)
            exchange.in_place(self.listed)
            self.own_types, self.own_ids = next_run(exchange), next_run(exchange)
            memo.count("types")

    def commit(self, source: TypeSource) -> None:
        if not self.is_recalled:
            self.stages.commit(source)
            return
        self.saved.merged.input_count += self.listed.size
        self.stages.new_types.start()
        self.stages.new_ids.start()
        with cython.nogil:
            if self.lacks_only_own_records():
                for number in range(self.own_types.first, self.own_types.end):
                    self.add_record((FIRST_TYPE_INDEX + number) << 1)
                for number in range(self.own_ids.first, self.own_ids.end):
                    self.add_record((FIRST_TYPE_INDEX + number) << 1 | IS_ID)
            else:
                for row in range(self.listed.size):
                    self.add_record(self.listed.get(row))
        self.stages.new_types.reserve(source.source)
        self.stages.new_ids.reserve(source.source)

    @cython.cfunc
    @cython.nogil
    def lacks_only_own_records(self) -> cython.bint:
        """That is so for most objects. Finding it out is quicker than adding record by record, as nothing branches."""
        lacking: int64_t = 0
        for row in range(self.listed.size):
            saved = self.listed.get(row)
            first = self.own_types.first + (saved & IS_ID) * (self.own_ids.first - self.own_types.first)
            is_anothers: cython.bint = (saved >> 1) - FIRST_TYPE_INDEX < first
            is_unmet: cython.bint = self.saved.renumbered(saved) == 0
            lacking += is_anothers & is_unmet
        return lacking == 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_record(self, saved: int64_t) -> None:
        number = (saved >> 1) - FIRST_TYPE_INDEX
        if number < 0 or self.saved.renumbered(saved):
            return
        if saved & IS_ID:
            add_saved_record(self.stages.new_ids, self.saved.ids, number)
            self.saved.merged.function_types.append(self.saved.renumbered(self.saved.function_types.get(number)))
        else:
            add_saved_record(self.stages.new_types, self.saved.types, number)

    def finish(self, source: TypeSource) -> None:
        if self.is_recalled:
            self.copy_records(self.stages.new_types, self.saved.types)
            self.copy_records(self.stages.new_ids, self.saved.ids)
        else:
            self.stages.finish(source)

    def copy_records(self, new: NewRecords, stream: SavedStream) -> None:
        clear(self.stages.scratch)
        clear(self.stages.hashes)
        row: int64_t = 0
        first: int64_t
        while row < new.numbers.size:
            first, piece = stream.piece_with(new.numbers.get(row), self.saved.memo)
            self.piece.exchange.start_recalling(piece)
            with cython.nogil:
                self.piece.exchange_all()
                while row < new.numbers.size and 0 <= new.numbers.get(row) - first < self.piece.hashes.size:
                    row += self.copy_run(new.numbers, row, new.numbers.get(row) - first)
        new.write(self.stages.scratch, self.stages.hashes, self.stages.link.options.warn_odr)

    @cython.cfunc
    @cython.nogil
    def copy_run(self, numbers: Column32, row: int64_t, first: int64_t) -> int64_t:
        """Copy the records from this row that follow each other in the piece, and return how many did."""
        count: int64_t = 1
        while first + count < self.piece.hashes.size and numbers.peek(row + count) == numbers.get(row) + count:
            count += 1
        start = self.piece.starts.get(first)
        shift = (
            self.stages.scratch.append(self.piece.records.part(start, self.piece.starts.get(first + count) - start))
            - start
        )
        for record in range(first, first + count):
            self.stages.hashes.append(self.renumber_record(record, shift))
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def renumber_record(self, record: int64_t, shift: int64_t) -> int64_t:
        """Return its hash."""
        is_changed: cython.bint = False
        for field in range(self.piece.field_starts.get(record), self.piece.field_starts.get(record + 1)):
            at = self.piece.fields.get(field)
            is_changed |= self.saved.renumber(self.stages.scratch, (at >> 1) + shift, at & IS_ID)
        if not is_changed:
            return self.piece.hashes.get(record)
        start = self.piece.starts.get(record)
        copy = self.stages.scratch.part(start + shift, self.piece.starts.get(record + 1) - start)
        return type_hash(copy, self.saved.merged.crc) % BUCKET_COUNT


@cython.cfunc
@cython.inline
@cython.nogil
def add_saved_record(new: NewRecords, saved: SavedStream, number: int64_t) -> None:
    new.stream.saved_indices.set(new.stream.first_saved + number, new.stream.next_index())
    new.add(number, saved.sizes.get(number))
