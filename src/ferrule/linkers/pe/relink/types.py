"""Saving and recalling merged type records.

The state has the tables of digests, the merged index that each record of each object got, and a description of the
merged records in the kept PDB, in pieces: one for what each object added to each stream. In a relink an unchanged
object lists its records by those indices, so nothing is looked up, and what it adds is read back and renumbered.

Types that come from a type server or a precompiled header depend on another file, and are merged afresh.
"""

from __future__ import annotations

import marshal
from bisect import bisect_right
from typing import NamedTuple

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.span import equal, u32
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX, record_size
from ferrule.formats.pdb.hashes import type_hash
from ferrule.formats.pdb.type_stream import BUCKET_COUNT
from ferrule.linkers.pe.debuginfo.merged_types import IS_ID, MergedStream, MergedTypes, NewRecords, merged_index
from ferrule.linkers.pe.debuginfo.type_sources import TypeSource
from ferrule.linkers.pe.debuginfo.types import TypeStages
from ferrule.linkers.pe.state import Link
from ferrule.passes.relink.names import load_numbering, save_numbering
from ferrule.passes.relink.records import Exchange, lend_record
from ferrule.passes.relink.state import Memo, State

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
    end: int64_t  # of the records that the objects so far brought in the last full link

    def __init__(self, stream: MergedStream, name: str) -> None:
        self.stream, self.name = stream, name
        self.sizes = Column32(stream.index_offsets.arena)
        self.pieces = {}

    def save(self, memo: Memo) -> None:
        save_numbering(memo, self.name, self.stream.numbering)
        memo.write(f"{self.name} sizes", b"".join([self.pieces[first] for first in sorted(self.pieces)]))
        memo.write(f"{self.name} pieces", marshal.dumps(sorted(self.pieces)))

    def load(self, memo: Memo) -> None:
        load_numbering(memo, self.name, self.stream.numbering)
        lend_record(memo.require(f"{self.name} sizes"), self.sizes)
        self.firsts = marshal.loads(memo.require(f"{self.name} pieces"))

    def start_of_piece_with(self, number: int) -> int:
        return self.firsts[bisect_right(self.firsts, number) - 1]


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
    strays: Column8  # a bit for each saved index: the object that brought it has had its turn, and did not bring it
    stray_count: int64_t
    foreign_pieces: dict[str, Piece]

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
        types, ids = self.merged.types.numbering, self.merged.ids.numbering
        types.saved_labels = ids.saved_labels = self.indices
        types.first_saved, ids.first_saved = FIRST_TYPE_INDEX, FIRST_TYPE_INDEX + self.first_id
        self.strays, self.foreign_pieces = Column8(self.indices.arena, self.indices.size // 4 + 1), {}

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
    def renumber(self, out: Buffer, at: int64_t, tag: int64_t) -> None:
        out.put32(at, self.renumbered(u32(out.span(), at) << 1 | tag) >> 1)

    @cython.cfunc
    @cython.nogil
    def pass_over(self, stream: SavedStream, tag: int64_t, own: Run) -> None:
        """At the turn of the object that brought some records, note those before them that are still unmet."""
        for number in range(stream.end, own.first):
            saved = (FIRST_TYPE_INDEX + number) << 1 | tag
            if not self.renumbered(saved):
                self.strays.set(saved >> 3, self.strays.get(saved >> 3) | 1 << (saved & 7))
                self.stray_count += 1
        stream.end = max(stream.end, own.end)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_stray(self, saved: int64_t) -> int64_t:
        return self.strays.get(saved >> 3) >> (saved & 7) & 1

    def foreign_piece(self, name: str) -> Piece:
        """Many objects may each take a few records from a piece, so it is kept."""
        if name not in self.foreign_pieces:
            piece = Piece(self.indices.arena, self.memo.state)
            piece.recall(self.memo, name)
            self.foreign_pieces[name] = piece
        return self.foreign_pieces[name]

    def recall_indices(self, memo: Memo) -> Column32:
        saved: Column32 = Column32(self.function_types.arena)
        exchange: Exchange = Exchange(saved.arena, memo.state)
        exchange.start_recalling(memo, "types")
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

    def __init__(self, arena: Arena, state: State) -> None:
        self.starts, self.field_starts, self.fields = Column32(arena), Column32(arena), Column32(arena)
        self.hashes, self.records, self.exchange = Column32(arena), Buffer(arena), Exchange(arena, state)

    @cython.cfunc
    @cython.nogil
    def exchange_all(self) -> None:
        self.exchange.in_place(self.starts)
        self.exchange.in_place(self.field_starts)
        self.exchange.in_place(self.fields)
        self.exchange.in_place(self.hashes)

    def recall(self, memo: Memo, name: str) -> None:
        self.exchange.start_recalling(memo, name)
        with cython.nogil:
            self.exchange_all()
            self.exchange.recall_output(self.records)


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
        self.piece, self.sizes = Piece(link.arena, saved.memo.state), Column32(link.arena)
        self.piece.hashes = self.stages.hashes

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
        exchange.save(memo, "types")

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
        self.piece.exchange.note_output(self.stages.scratch, new.space)
        self.piece.exchange.save(self.saved.memo, f"{stream.name} {new.first}")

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
        self.listed, self.piece = Column32(link.arena), Piece(link.arena, saved.memo.state)

    def prepare(self, source: TypeSource) -> None:
        memo = self.memo_of(source.source)  # type: ignore[operator]
        self.is_recalled = stands_alone(source) and self.piece.exchange.start_recalling(memo, "types")
        if not self.is_recalled:
            self.stages.prepare(source)
            return
        source.recall_indices = lambda: self.saved.recall_indices(memo)
        with cython.nogil:
            self.piece.exchange.in_place(self.listed)
        self.own_types, self.own_ids = next_run(self.piece.exchange), next_run(self.piece.exchange)
        memo.count("types")

    def commit(self, source: TypeSource) -> None:
        if not self.is_recalled:
            self.stages.commit(source)
            return
        self.saved.merged.input_count += self.listed.size
        self.stages.new_types.start()
        self.stages.new_ids.start()
        with cython.nogil:
            self.saved.pass_over(self.saved.types, 0, self.own_types)
            self.saved.pass_over(self.saved.ids, IS_ID, self.own_ids)
            if not self.lists_a_stray():
                for number in range(self.own_types.first, self.own_types.end):
                    self.add_record((FIRST_TYPE_INDEX + number) << 1)
                for number in range(self.own_ids.first, self.own_ids.end):
                    self.add_record((FIRST_TYPE_INDEX + number) << 1 | IS_ID)
            else:
                for row in range(self.listed.size):
                    self.adopt(self.listed.get(row))
        self.stages.new_types.reserve(source.source)
        self.stages.new_ids.reserve(source.source)

    @cython.cfunc
    @cython.nogil
    def lists_a_stray(self) -> cython.bint:
        """Few objects do. Finding that out is quicker than adding record by record, as nothing branches."""
        found: int64_t = 0
        for row in range(self.listed.size if self.saved.stray_count else 0):
            found |= self.saved.is_stray(self.listed.get(row))
        return found != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def adopt(self, saved: int64_t) -> None:
        if self.saved.is_stray(saved):
            self.saved.strays.set(saved >> 3, self.saved.strays.get(saved >> 3) ^ 1 << (saved & 7))
            self.saved.stray_count -= 1
        self.add_record(saved)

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
            self.copy_records(self.stages.new_types, self.saved.types, self.own_types)
            self.copy_records(self.stages.new_ids, self.saved.ids, self.own_ids)
        else:
            self.stages.finish(source)

    @cython.cfunc
    def copy_records(self, new: NewRecords, stream: SavedStream, own: Run) -> None:
        clear(self.stages.scratch)
        clear(self.stages.hashes)
        if own.first < own.end:
            self.piece.recall(self.saved.memo, f"{stream.name} {own.first}")
        row: int64_t = 0
        while row < new.numbers.size:
            first: int64_t = stream.start_of_piece_with(new.numbers.get(row))
            is_own: cython.bint = own.first <= first < own.end
            piece: Piece = self.piece if is_own else self.saved.foreign_piece(f"{stream.name} {first}")
            with cython.nogil:
                while row < new.numbers.size and 0 <= new.numbers.get(row) - first < piece.hashes.size:
                    row += self.copy_run(piece, new.numbers, row, new.numbers.get(row) - first)
        new.write(self.stages.scratch, self.stages.hashes, self.stages.link.options.warn_odr)

    @cython.cfunc
    @cython.nogil
    def copy_run(self, piece: Piece, numbers: Column32, row: int64_t, first: int64_t) -> int64_t:
        """Copy the records from this row that follow each other in a piece, and return how many did."""
        count: int64_t = 1
        while first + count < piece.hashes.size and numbers.peek(row + count) == numbers.get(row) + count:
            count += 1
        start, end = piece.starts.get(first), piece.starts.get(first + count)
        shift = self.stages.scratch.append(piece.records.part(start, end - start)) - start
        for field in range(piece.field_starts.get(first), piece.field_starts.get(first + count)):
            at = piece.fields.get(field)
            self.saved.renumber(self.stages.scratch, (at >> 1) + shift, at & IS_ID)
        is_same: cython.bint = equal(
            self.stages.scratch.part(start + shift, end - start), piece.records.part(start, end - start)
        )
        for record in range(first, first + count):
            self.stages.hashes.append(piece.hashes.get(record) if is_same else self.hash_of(piece, record, shift))
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def hash_of(self, piece: Piece, record: int64_t, shift: int64_t) -> int64_t:
        if piece.field_starts.get(record) == piece.field_starts.get(record + 1):
            return piece.hashes.get(record)
        start = piece.starts.get(record)
        copy = self.stages.scratch.part(start + shift, piece.starts.get(record + 1) - start)
        return type_hash(copy, self.saved.merged.crc) % BUCKET_COUNT


@cython.cfunc
@cython.inline
@cython.nogil
def add_saved_record(new: NewRecords, saved: SavedStream, number: int64_t) -> None:
    new.stream.numbering.add_saved(number)
    new.add(number, saved.sizes.get(number))
