"""Apple's accelerator tables, of which only the items are kept. The hashes, and the order they give, are recomputed.

Items are listed in the order of their entries. An item's name is nearly always one that its piece links to, or that a
piece which it links to does, so a small number says which.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.span import NOT_FOUND, Span, damaged, u32
from ferrule.formats.dwarf.accelerators import (
    BUCKET_COUNT,
    EMPTY_BUCKET,
    FIELD_SIZE,
    HASH_COUNT,
    buckets_start,
    data_start,
    djb_hash,
    item_size,
)
from ferrule.store.parts import NOTHING, Parts, Stream
from ferrule.store.split.entries import Entries
from ferrule.store.split.ordering import Order

NEAR_LINKS = 8
NAME_IN_STREAM = NEAR_LINKS * NEAR_LINKS  # the codes below it are 8 * link + the link of that, or 0 for none


@cython.final
@cython.cclass
class Accelerators:
    entries: Entries
    parts: Parts
    targets: Column32  # by item: its entry
    names: Column32
    places: Column32  # of the other atoms, in the table or in their stream
    hashes: Column32
    buckets: Column32
    order: Order
    items: Stream
    atoms: Stream
    name_codes: Stream

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.parts = entries.parts
        self.targets = Column32(self.parts.arena)
        self.names = Column32(self.parts.arena)
        self.places = Column32(self.parts.arena)
        self.hashes = Column32(self.parts.arena)
        self.buckets = Column32(self.parts.arena)
        self.order = Order(self.parts.arena)
        self.items = self.parts.stream("accelerator items")
        self.atoms = self.parts.stream("accelerator atoms")
        self.name_codes = self.parts.stream("accelerator names")

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.targets)
        clear(self.names)
        clear(self.places)
        clear(self.hashes)
        clear(self.buckets)
        self.items.last = 0

    @cython.cfunc
    @cython.nogil
    def split(self, table: Span) -> None:
        self.forget()
        self.atoms.put(buckets_start(table))
        self.atoms.put_bytes(table, 0, buckets_start(table))
        size = item_size(table)
        self.read_items(table, size)
        self.items.put(self.targets.size)
        self.order.start(self.targets)
        for position in range(self.targets.size):
            item = self.order.rows.get(position)
            piece = self.entries.pieces.get(self.targets.get(item))
            self.items.put_step(piece)
            self.put_name(piece, self.targets.get(item) - self.entries.first_entries.get(piece), self.names.get(item))
            self.atoms.put_bytes(table, self.places.get(item), size - FIELD_SIZE)

    @cython.cfunc
    @cython.nogil
    def read_items(self, table: Span, size: int64_t) -> None:
        at = data_start(table)
        while at < table.size:
            if u32(table, at) == 0:
                at += FIELD_SIZE
                continue
            name, count = self.entries.strings.piece_at(u32(table, at)), u32(table, at + FIELD_SIZE)
            at += 2 * FIELD_SIZE
            for _ in range(count):
                entry = self.entries.places.exactly(u32(table, at))
                if entry == NOT_FOUND or name == NOTHING:
                    damaged(table, at, b"an accelerator table names something that does not exist")
                self.targets.append(entry)
                self.names.append(name)
                self.places.append(at + FIELD_SIZE)
                at += size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def link_of(self, piece: int64_t, position: int64_t) -> int64_t:
        link = self.parts.link_starts.get(piece) + position
        return self.parts.links.get(link) if link < self.parts.link_starts.get(piece + 1) else NOTHING

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def near_name(self, piece: int64_t, code: int64_t) -> int64_t:
        first = self.link_of(piece, code % NEAR_LINKS)
        return self.link_of(first, code // NEAR_LINKS) if code >= NEAR_LINKS else first

    @cython.cfunc
    @cython.nogil
    def put_name(self, piece: int64_t, position: int64_t, name: int64_t) -> None:
        code: int64_t = 0
        while code < NAME_IN_STREAM and self.near_name(piece, code) != name:
            code += 1
        self.name_codes.put(position)
        self.name_codes.put(code)
        if code == NAME_IN_STREAM:
            self.name_codes.put_step(name)

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, start: int64_t, size: int64_t) -> None:
        self.forget()
        self.atoms.take_sized(out, start)
        table = out.part(start, size)
        self.take_items(item_size(table) - FIELD_SIZE)
        for item in range(self.hashes.size):
            self.buckets.append(self.hashes.get(item) % u32(table, BUCKET_COUNT))
        self.order.start(self.names)
        self.order.sort_by(self.hashes)
        self.order.sort_by(self.buckets)
        self.write_table(out, start, table, self.order.rows)

    @cython.cfunc
    @cython.nogil
    def take_items(self, atoms_size: int64_t) -> None:
        for _ in range(self.items.take()):
            piece = self.items.take_step()
            self.targets.append(self.entries.first_entries.get(piece) + self.name_codes.take())
            code = self.name_codes.take()
            name = self.name_codes.take_step() if code == NAME_IN_STREAM else self.near_name(piece, code)
            self.names.append(name)
            self.hashes.append(djb_hash(self.parts.texts.get(name)))
            self.places.append(self.atoms.at)
            self.atoms.at += atoms_size

    @cython.cfunc
    @cython.nogil
    def write_table(self, out: Buffer, start: int64_t, table: Span, order: Column32) -> None:
        bucket_count, size = u32(table, BUCKET_COUNT), item_size(table)
        buckets = start + buckets_start(table)
        hashes = buckets + FIELD_SIZE * bucket_count
        offsets = hashes + FIELD_SIZE * u32(table, HASH_COUNT)
        out.fill(buckets, hashes - buckets, 0xFF)
        at = start + data_start(table)
        index: int64_t = 0
        count_at: int64_t = 0
        for position in range(order.size):
            item, before = order.get(position), order.peek(position - 1)
            value = self.hashes.get(item)
            if position == 0 or value != self.hashes.get(before):
                at += FIELD_SIZE if position else 0
                if u32(out.span(), buckets + FIELD_SIZE * self.buckets.get(item)) == EMPTY_BUCKET:
                    out.put32(buckets + FIELD_SIZE * self.buckets.get(item), index)
                out.put32(hashes + FIELD_SIZE * index, value)
                out.put32(offsets + FIELD_SIZE * index, at - start)
                index += 1
            if position == 0 or self.names.get(item) != self.names.get(before):
                out.put32(at, self.entries.strings.offset_of(self.names.get(item)))
                count_at = at + FIELD_SIZE
                at += 2 * FIELD_SIZE
            out.put32(count_at, u32(out.span(), count_at) + 1)
            self.write_item(out, at, item, size)
            at += size

    @cython.cfunc
    @cython.nogil
    def write_item(self, out: Buffer, at: int64_t, item: int64_t, size: int64_t) -> None:
        out.put32(at, self.entries.places.offsets.get(self.targets.get(item)))
        following, self.atoms.at = self.atoms.at, self.places.get(item)
        self.atoms.take_bytes(out, at + FIELD_SIZE, size - FIELD_SIZE)
        self.atoms.at = following
