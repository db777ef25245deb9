"""Merging the objects' type records into one of each.

A record's digest covers its own bytes and, in place of each type index, the digest of the record that it names. So
equal types have equal digests in every object, and duplicates are known before any index is rewritten. An object
then goes through three stages:

    prepare  digest its records
    commit   look the digests up; a new one gets the next index, in the order of the inputs
    finish   copy the new records only, with their indices rewritten, straight to the file
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column, Column8, Column32, clear
from ferrule.core.digest import Digest, DigestColumn, digest_of, mix
from ferrule.core.hashing import Xxh3
from ferrule.core.numbers import MAX_U32, align_up
from ferrule.core.span import Span, borrow, damaged, part, u32
from ferrule.formats.codeview.records import (
    FIRST_TYPE_INDEX,
    RECORD_ALIGNMENT,
    T_NOTTRANS,
    record_kind,
    record_size,
)
from ferrule.formats.codeview.types import (
    FUNC_ID_TYPE,
    LF_ENDPRECOMP,
    LF_FUNC_ID,
    LF_MFUNC_ID,
    IndexFields,
    append_type_record,
    is_id,
    names_an_id,
)
from ferrule.formats.pdb.hashes import type_hash
from ferrule.formats.pdb.msf import Stream
from ferrule.formats.pdb.type_stream import BUCKET_COUNT
from ferrule.linkers.pe.debuginfo.merged_types import MergedTypes, NewRecords, merged_index
from ferrule.linkers.pe.debuginfo.type_sources import TypeSource
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.linkers.pe.relink.steps import Relink

LONG_RECORD = 96  # from about this size, xxhash is quicker than the inline digest
MANY_RECORDS = 128  # fewer take less time to look up than getting the GIL back does

# The progress of a record.
UNSEEN = 0
WAITING = 1  # for the digests of records that come after it
DIGESTED_TYPE = 2
DIGESTED_ID = 3
END_MARKER = 4  # of precompiled types: it has an index, but is not copied


def merge_types(
    link: Link, rounds: list[list[TypeSource]], types: Stream, ids: Stream, relink: Relink | None
) -> MergedTypes:
    """This reads nothing that later passes change, so it can run beside them."""
    input_size = sum([len(source.records) for sources in rounds for source in sources])
    is_recalled = relink is not None and not relink.state.is_saving
    merged = MergedTypes(link.arena, types, ids, 0 if is_recalled else input_size)
    make_stages = relink.type_stages(merged) if relink else lambda: TypeStages(link, merged)
    for sources in rounds:
        link.workers.pipeline(sources, make_stages)
    merged.types.finish()
    merged.ids.finish()
    link.counts["Input type records"] = merged.input_count
    link.counts["Bytes of input type records"] = input_size
    link.counts["Merged TPI records"] = merged.types.count
    link.counts["Merged IPI records"] = merged.ids.count
    return merged


@cython.final
@cython.cclass
class TypeStages:
    link: Link
    merged: MergedTypes
    data: Span
    first_id: int64_t
    base_count: int64_t
    starts: Column32  # by record, with one more for the end
    progress: Column8
    digests: DigestColumn
    order: Column32  # the records as they were digested, so each comes after those that it names
    fields: IndexFields
    named: Column32  # by field: the type index that it holds
    field_starts: Column32  # by record, with one more for the end
    stack: Column32
    indices: Column32
    new_types: NewRecords
    new_ids: NewRecords
    scratch: Buffer
    hashes: Column32
    has_unknown_kind: cython.bint
    long_hash: Xxh3

    def __init__(self, link: Link, merged: MergedTypes) -> None:
        arena = link.arena
        self.link = link
        self.merged = merged
        self.starts = Column32(arena)
        self.progress = Column8(arena)
        self.digests = DigestColumn(arena)
        self.order = Column32(arena)
        self.fields = IndexFields(arena)
        self.named = Column32(arena)
        self.field_starts = Column32(arena)
        self.stack = Column32(arena)
        self.new_types = NewRecords(arena, merged.types)
        self.new_ids = NewRecords(arena, merged.ids)
        self.scratch = Buffer(arena)
        self.hashes = Column32(arena)
        self.long_hash = Xxh3()

    def prepare(self, source: TypeSource) -> None:
        self.data = borrow(source.records)
        self.first_id, self.base_count = source.first_id, source.base_count
        column: Column
        for column in (
            self.starts,
            self.field_starts,
            self.progress,
            self.digests,
            self.order,
            self.fields.offsets,
            self.named,
            self.new_types.digests,
            self.new_ids.digests,
        ):
            clear(column)
        if source.base:  # its records count as digested, and as having no bytes here
            self.digests.add_rows_of(source.base.digests, 0, self.base_count)
            for column in (self.starts, self.field_starts, self.progress):
                column.resize(self.base_count)
            self.progress.view()[:] = bytes([DIGESTED_TYPE]) * self.base_count
        with source.source, cython.nogil:
            self.find_records()
            self.digest_records()

    @cython.cfunc
    @cython.nogil
    def find_records(self) -> None:
        """Find the records and their type indices, and blank those out in a copy."""
        clear(self.scratch)
        self.scratch.append(self.data)
        at: int64_t = 0
        while at < self.data.size:
            record = part(self.data, at, record_size(self.data, at))
            self.starts.append(at)
            self.field_starts.append(self.fields.offsets.size)
            self.fields.find(record)
            for field in range(self.named.size, self.fields.offsets.size):
                self.named.append(self.index_at(record, self.fields.offsets.get(field)))
                self.scratch.put32(at + self.fields.offsets.get(field), min(self.named.get(field), FIRST_TYPE_INDEX))
            at += record.size
        self.starts.append(at)
        self.field_starts.append(self.fields.offsets.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def record_in(self, data: Span, number: int64_t) -> Span:
        return part(data, self.starts.peek(number), self.starts.peek(number + 1) - self.starts.peek(number))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def index_at(self, record: Span, offset: int64_t) -> int64_t:
        index = u32(record, offset)
        if self.first_id and index >= FIRST_TYPE_INDEX and names_an_id(record_kind(record), offset):
            return min(index + self.first_id, MAX_U32)
        return index

    @cython.cfunc
    @cython.nogil
    def digest_records(self) -> None:
        """The bytes go first, in a loop of their own, since there no record has to wait for the one before."""
        count = self.starts.size - 1
        self.progress.resize(count)
        for number in range(self.base_count, count):
            record, digest = self.record_in(self.scratch.span(), number), Digest(0, 0)
            if record.size < LONG_RECORD:
                digest = digest_of(record)
            else:
                self.long_hash.store(record, cython.cast(cython.p_uchar, cython.address(digest)))
            self.digests.append(digest)
        for number in range(self.base_count, count):
            if self.progress.get(number) == UNSEEN and not self.complete_digest(number):
                self.digest_out_of_order(number)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def complete_digest(self, number: int64_t) -> cython.bint:
        """Return False if the record names one whose digest is not yet complete."""
        digest = self.digests.get(number)
        for field in range(self.field_starts.get(number), self.field_starts.get(number + 1)):
            named = self.named.get(field) - FIRST_TYPE_INDEX
            if named >= 0:
                if named >= self.progress.size or self.progress.get(named) < DIGESTED_TYPE:
                    return False
                digest = mix(digest, self.digests.get(named).high, self.digests.get(named).low)
        self.digests.set(number, digest)
        kind = record_kind(self.record_in(self.data, number))
        if is_id(kind):
            self.progress.set(number, DIGESTED_ID)
            self.new_ids.digests.append(digest)
        elif kind == LF_ENDPRECOMP:
            self.progress.set(number, END_MARKER)
        else:
            self.progress.set(number, DIGESTED_TYPE)
            self.new_types.digests.append(digest)
        self.order.append(number)
        return True

    @cython.cfunc
    @cython.nogil
    def digest_out_of_order(self, first: int64_t) -> None:
        """MASM writes records that name later ones, so digest those first."""
        clear(self.stack)
        self.stack.append(first)
        while self.stack.size:
            number = self.stack.get(self.stack.size - 1)
            if self.progress.get(number) >= DIGESTED_TYPE or self.complete_digest(number):
                self.stack.resize(self.stack.size - 1)
            else:
                self.push_awaited(number)

    @cython.cfunc
    @cython.nogil
    def push_awaited(self, number: int64_t) -> None:
        self.progress.set(number, WAITING)
        for field in range(self.field_starts.get(number), self.field_starts.get(number + 1)):
            named, at = (
                self.named.get(field) - FIRST_TYPE_INDEX,
                self.starts.get(number) + self.fields.offsets.get(field),
            )
            if named >= self.progress.size:
                damaged(self.data, at, b"a type record names a type that does not exist")
            if named >= 0 and self.progress.get(named) == WAITING:
                damaged(self.data, at, b"type records name each other in a circle")
            if named >= 0 and self.progress.get(named) == UNSEEN:
                self.stack.append(named)

    def commit(self, source: TypeSource) -> None:
        self.indices = Column32(self.link.arena)
        self.indices.reserve(self.progress.size)
        if source.base:
            self.indices.add_rows_of(source.base.indices, 0, self.base_count)
        self.indices.resize(self.progress.size)
        self.merged.input_count += self.order.size
        self.has_unknown_kind = self.fields.unknown_kind != 0
        if self.has_unknown_kind:
            kind, self.fields.unknown_kind = self.fields.unknown_kind, 0
            self.link.warn_once(f"type records of the unknown kind {kind:#06x} are copied as they are", source.source)
        self.new_types.start()
        self.new_ids.start()
        if self.order.size < MANY_RECORDS:
            self.assign_indices()
        else:
            with cython.nogil:
                self.assign_indices()
        self.new_types.reserve(source.source)
        self.new_ids.reserve(source.source)
        self.publish(source)

    @cython.cfunc
    @cython.nogil
    def assign_indices(self) -> None:
        self.new_types.look_up()
        self.new_ids.look_up()
        for position in range(self.order.size):
            self.assign_index(self.order.get(position))

    def publish(self, source: TypeSource) -> None:
        source.indices = source.id_indices = self.indices
        if self.first_id:
            source.id_indices = Column32(self.link.arena)
            first = min(self.first_id, self.indices.size)
            source.id_indices.add_rows_of(self.indices, first, self.indices.size - first)
        if source.is_base:
            source.digests = DigestColumn(self.link.arena)
            source.digests.add_rows_of(self.digests, 0, self.digests.size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def assign_index(self, number: int64_t) -> None:
        if self.progress.get(number) == END_MARKER:
            return
        if self.progress.get(number) == DIGESTED_TYPE:
            self.take_index(self.new_types, number)
        elif self.take_index(self.new_ids, number):
            record = self.record_in(self.data, number)
            is_function: cython.bint = record_kind(record) in (LF_FUNC_ID, LF_MFUNC_ID)
            self.merged.function_types.append(
                merged_index(self.indices, u32(record, FUNC_ID_TYPE)) if is_function else T_NOTTRANS << 1
            )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_index(self, new: NewRecords, number: int64_t) -> cython.bint:
        """Tell whether the record is new."""
        self.indices.set(number, new.next_index())
        if self.indices.get(number) >> 1 != FIRST_TYPE_INDEX + new.stream.count:
            return False
        new.add(number, align_up(self.record_in(self.data, number).size, RECORD_ALIGNMENT))
        return True

    def finish(self, source: TypeSource) -> None:
        new: NewRecords
        for new in (self.new_types, self.new_ids):
            if new.numbers.size:
                self.copy_records(source, new)
        source.release()

    def copy_records(self, source: TypeSource, new: NewRecords) -> None:
        with source.source, cython.nogil:
            clear(self.scratch)
            clear(self.hashes)
            for row in range(new.numbers.size):
                self.copy_record(new.numbers.get(row))
        new.write(self.scratch, self.hashes, self.link.options.warn_odr)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def copy_record(self, number: int64_t) -> None:
        start = append_type_record(self.scratch, self.record_in(self.data, number))
        for field in range(self.field_starts.get(number), self.field_starts.get(number + 1)):
            self.scratch.put32(
                start + self.fields.offsets.get(field), merged_index(self.indices, self.named.get(field)) >> 1
            )
        self.hashes.append(
            type_hash(self.scratch.part(start, self.scratch.size - start), self.merged.crc) % BUCKET_COUNT
        )
