"""Getting objects back. An object needs its own record, those of its bases, and the groups that hold its blocks."""

import io
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import zstandard
from blake3 import blake3

from ferrule.core.errors import FerruleError, FormatError
from ferrule.store.blocks import Blocks
from ferrule.store.bundles import Bundler, Streams
from ferrule.store.files import DamageError, parsing
from ferrule.store.index import Index
from ferrule.store.packs import Group, Packs, StoredObject
from ferrule.store.split.workshop import Workshop

# The kinds of object that are not split into pieces.
PLAIN = "plain"  # one stream, "bytes"
COMPOSITE = "composite"  # other objects, listed in "members", with the bytes of "glue" around them

FIRST_BLOCK = 1
GROUPS_AHEAD = 2
# What the compiled coders raise when bytes are not what they expect.
MISFITS = (FerruleError, FormatError, IndexError, ZeroDivisionError)


class Tools:
    """What one thread works with."""

    def __init__(self) -> None:
        self.workshop = Workshop()
        self.bundler = Bundler()
        self.whole = io.BytesIO()


class Pool:
    """A series of blocks that objects share. Groups of them are loaded as they are needed."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.blocks = Blocks()
        self.lock = threading.Lock()
        self.group_locks: dict[int, threading.Lock] = {}
        self.findable = FIRST_BLOCK  # the blocks before this one can be found by their content

    @property
    def end(self) -> int:
        return len(self.blocks.starts)

    def lock_for(self, group: Group) -> threading.Lock:
        """Held while the group is being loaded."""
        return self.group_locks.setdefault(group.first, threading.Lock())

    def has(self, group: Group) -> bool:
        return group.end <= self.end and self.blocks.starts[group.end - 1] != 0


class Reader:
    """Threads may share one. It keeps the pools that were used last in memory."""

    def __init__(self, packs: Packs, index: Index) -> None:
        self.packs = packs
        self.index = index
        self.lock = threading.Lock()
        self.pools: dict[int, Pool] = {}
        self.pools_kept = 1
        self.idle: list[Tools] = []

    @contextmanager
    def tools(self) -> Iterator[Tools]:
        with self.lock:
            tools = self.idle.pop() if self.idle else Tools()
        try:
            yield tools
        finally:
            self.idle.append(tools)

    def pool(self, number: int) -> Pool:
        with self.lock:
            pool = self.pools[number] = self.pools.pop(number) if number in self.pools else Pool(number)
            if len(self.pools) > self.pools_kept:
                del self.pools[next(iter(self.pools))]
            return pool

    def forget_pools(self) -> None:
        with self.lock:
            self.pools.clear()

    def load(self, pool: Pool, group: Group, tools: Tools) -> None:
        """A thread that finds another at work on its group loads the next ones, which are likely to be needed soon."""
        if pool.has(group):
            return
        lock = pool.lock_for(group)
        if lock.locked():
            with suppress(DamageError):
                self.load_ahead(pool, group, tools)
        with lock:
            self.decode(pool, group, tools)

    def load_ahead(self, pool: Pool, group: Group, tools: Tools) -> None:
        groups = self.index.groups_of(pool.number)
        unloaded = [later for later in groups if later.first > group.first and not pool.has(later)]
        for later in unloaded[:GROUPS_AHEAD]:
            if pool.lock_for(later).acquire(blocking=False):
                try:
                    self.decode(pool, later, tools)
                finally:
                    pool.lock_for(later).release()

    def decode(self, pool: Pool, group: Group, tools: Tools) -> None:
        if not pool.has(group):
            streams = tools.bundler.unpack(self.packs.read(group.place), {})
            with pool.lock:
                at = pool.blocks.set_aside(group.end, group.memory)
            tools.workshop.groups.decode(pool.blocks, group.first, group.end, streams, at)

    def record(self, id: bytes) -> StoredObject:
        record = self.index.find(id)
        if record is None:
            raise DamageError(f"object {id.hex()} is missing")
        return record

    def chain(self, record: StoredObject) -> list[StoredObject]:
        """Return a record and its bases, the nearest first."""
        chain = [record]
        while chain[-1].base:
            base = self.index.find_in_pool(chain[-1].base, record.pool)
            if base is None or base in chain:
                raise DamageError(f"the base of object {record.id.hex()} is missing")
            chain.append(base)
        return chain

    def streams(self, record: StoredObject, tools: Tools) -> Streams:
        streams: Streams = {}
        for link in reversed(self.chain(record)):
            try:
                streams = tools.bundler.unpack(self.packs.read(link.place), streams)
            except zstandard.ZstdError as error:
                raise DamageError(f"object {link.id.hex()} does not fit its base: {error}") from error
        return streams

    def rebuild(self, kind: str, size: int, streams: Streams, pool: Pool, tools: Tools) -> memoryview:
        tools.workshop.list_blocks(streams)
        sharer = tools.workshop.sharer
        piece = 0
        while (piece := sharer.next_unloaded(pool.blocks, piece)) < len(sharer.numbers):
            group = self.index.group_holding(pool.number, sharer.numbers[piece])
            if group is None:
                raise DamageError(f"block {sharer.numbers[piece]} of pool {pool.number} is missing")
            self.load(pool, group, tools)
        return tools.workshop.join(kind, size, pool.blocks)

    def read(self, id: bytes, tools: Tools) -> Iterator[bytes | memoryview]:
        """Yield an object's bytes in portions, each of which lasts until the next. The hash is checked at the end."""
        digest = blake3()
        with parsing(f"object {id.hex()}"):
            for portion in self.portions(self.record(id), tools):
                digest.update(portion)  # type: ignore[arg-type,unused-ignore]
                yield portion
        if digest.digest() != id:
            raise DamageError(f"object {id.hex()} does not match its hash")

    def portions(self, record: StoredObject, tools: Tools) -> Iterator[bytes | memoryview]:
        streams = self.streams(record, tools)
        if record.kind == PLAIN:
            yield streams["bytes"]
        elif record.kind == COMPOSITE:
            at = 0
            for glue_size, member in members_of(streams):
                yield streams["glue"][at : at + glue_size]
                yield from self.portions(self.record(member), tools)
                at += glue_size
            yield streams["glue"][at:]
        else:
            try:
                yield self.rebuild(record.kind, record.size, streams, self.pool(record.pool), tools)
            except DamageError:
                raise
            except MISFITS as error:
                raise DamageError(f"object {record.id.hex()} cannot be rebuilt: {error}") from error

    def read_whole(self, id: bytes) -> bytes:
        with self.tools() as tools:
            return b"".join(map(bytes, self.read(id, tools)))

    @contextmanager
    def viewing(self, id: bytes) -> Iterator[memoryview]:
        """Like `read_whole`, in memory that is used again."""
        with self.tools() as tools:
            tools.whole.seek(0)
            tools.whole.writelines(self.read(id, tools))
            with tools.whole.getbuffer() as buffer, buffer[: tools.whole.tell()] as view:
                yield view

    def members(self, record: StoredObject) -> list[bytes]:
        if record.kind != COMPOSITE:
            return []
        with self.tools() as tools, parsing(f"object {record.id.hex()}"):
            return [member for _, member in members_of(self.streams(record, tools))]


def members_of(streams: Streams) -> list[tuple[int, bytes]]:
    """Return how much glue comes before each member, and its id."""
    return [(glue_size, bytes.fromhex(id)) for glue_size, id in json.loads(streams["members"])]
