"""Getting objects back. An object needs its own record, those of its bases, and the groups that hold its blocks."""

import io
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from blake3 import blake3

from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.span import NOT_FOUND
from ferrule.store.blocks import Blocks
from ferrule.store.bundles import Bundler, Streams
from ferrule.store.damage import DamageError, check_integers, parsing
from ferrule.store.groups import block_count
from ferrule.store.index import Index
from ferrule.store.packs import FIRST_BLOCK, NO_POOL, Group, Packs, StoredObject
from ferrule.store.split.workshop import Workshop

# The kinds of object that are not split into pieces.
PLAIN = "plain"  # one stream, "bytes"
COMPOSITE = "composite"  # other objects, listed in "members", with the bytes of "glue" around them

LARGEST_SPLIT = 256 << 20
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
        self.malformed: dict[int, str] = {}  # why, for the groups that must not be given room again
        self.findable = FIRST_BLOCK  # the blocks before this one can be found by their content

    @property
    def end(self) -> int:
        return len(self.blocks.starts)

    def lock_for(self, group: Group) -> threading.Lock:
        """Held while the group is being loaded."""
        return self.group_locks.setdefault(group.first, threading.Lock())

    def has(self, group: Group) -> bool:
        return group.end <= self.end and self.blocks.starts[group.end - 1] != 0

    def fill(self, group: Group, streams: Streams, tools: Tools) -> None:
        if block_count(streams) != group.end - group.first:
            raise FormatError("a group does not have the blocks that are listed for it")
        with self.lock:
            at = self.blocks.set_aside(group.end, group.memory)
        tools.workshop.groups.decode(self.blocks, group.first, group.end, streams, at)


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
            if group.first in pool.malformed:
                raise DamageError(pool.malformed[group.first])
            bundle = self.packs.read(group.place)
            try:
                with parsing(self.packs.name_of(group.place)):
                    pool.fill(group, tools.bundler.unpack(bundle, {}), tools)
            except DamageError as error:
                pool.malformed[group.first] = str(error)
                raise

    def record(self, id: bytes) -> StoredObject:
        record = self.index.find(id)
        if record is None:
            raise DamageError(f"object {id.hex()} is missing")
        return record

    def pool_of(self, id: bytes) -> int:
        """Objects are best read in the order of their pools."""
        record = self.index.find(id)
        return record.pool if record else NO_POOL

    def chain(self, record: StoredObject) -> list[StoredObject]:
        """Return a record and its bases, the nearest first."""
        chain = {record.id: record}
        link = record
        while link.base:
            base = self.index.find_in_pool(link.base, record.pool)
            if base is None or base.id in chain:
                raise DamageError(f"the base of object {record.id.hex()} is missing")
            link = chain[base.id] = base
        return list(chain.values())

    def check_chain(self, record: StoredObject) -> None:
        for link in self.chain(record):
            self.packs.read(link.place)

    def streams(self, record: StoredObject, tools: Tools) -> Streams:
        streams: Streams = {}
        with parsing(self.packs.name_of(record.place)):
            for link in reversed(self.chain(record)):
                streams = tools.bundler.unpack(self.packs.read(link.place), streams)
        return streams

    def rebuild(self, kind: str, size: int, streams: Streams, pool: Pool, tools: Tools) -> memoryview:
        if size > LARGEST_SPLIT:
            raise FormatError("it is larger than any object that is split")
        tools.workshop.list_blocks(streams)
        sought = NOT_FOUND
        while (block := tools.workshop.sharer.next_unloaded(pool.blocks)) != NOT_FOUND:
            group = self.index.group_holding(pool.number, block)
            if group is None or block == sought:
                raise DamageError(f"block {block} of pool {pool.number} is missing")
            self.load(pool, group, tools)
            sought = block
        return tools.workshop.join(kind, size, pool.blocks)

    def read(self, record: StoredObject, tools: Tools) -> Iterator[bytes | memoryview]:
        """Yield an object's bytes in portions, each of which lasts until the next. The hash is checked at the end."""
        digest = blake3()
        for portion in self.portions(record, tools):
            digest.update(portion)  # type: ignore[arg-type,unused-ignore]
            yield portion
        if digest.digest() != record.id:
            raise DamageError(f"object {record.id.hex()} does not match its hash")

    def portions(self, record: StoredObject, tools: Tools) -> Iterator[bytes | memoryview]:
        streams = self.streams(record, tools)
        with parsing(self.packs.name_of(record.place)):
            if record.kind == PLAIN:
                check_size(record, len(streams["bytes"]))
                yield streams["bytes"]
            elif record.kind == COMPOSITE:
                yield from self.composed(record, streams, tools)
            else:
                yield self.rebuild(record.kind, record.size, streams, self.pool(record.pool), tools)

    def composed(self, record: StoredObject, streams: Streams, tools: Tools) -> Iterator[bytes | memoryview]:
        """The sizes must add up, so members that have members cannot multiply the work."""
        glue, members = streams["glue"], [(size, self.record(id)) for size, id in members_of(streams)]
        check_integers([member.size for _, member in members], 1, record.size - 1)
        check_size(record, len(glue) + sum(member.size for _, member in members))
        at = 0
        for glue_size, member in members:
            yield glue[at : at + glue_size]
            yield from self.portions(member, tools)
            at += glue_size
        yield glue[at:]

    def read_whole(self, id: bytes) -> bytes:
        with self.tools() as tools:
            return b"".join(map(bytes, self.read(self.record(id), tools)))

    @contextmanager
    def viewing(self, id: bytes) -> Iterator[memoryview]:
        """Like `read_whole`, in memory that is used again."""
        with self.tools() as tools:
            tools.whole.seek(0)
            tools.whole.writelines(self.read(self.record(id), tools))
            with tools.whole.getbuffer() as buffer, buffer[: tools.whole.tell()] as view:
                yield view

    def members(self, record: StoredObject) -> list[bytes]:
        if record.kind != COMPOSITE:
            return []
        with self.tools() as tools, parsing(self.packs.name_of(record.place)):
            return [member for _, member in members_of(self.streams(record, tools))]


def check_size(record: StoredObject, size: int) -> None:
    if size != record.size:
        raise ValueError(f"it has {size} bytes, and not {record.size}")


def members_of(streams: Streams) -> list[tuple[int, bytes]]:
    """Return how much glue comes before each member, and its id."""
    return [(glue_size, bytes.fromhex(id)) for glue_size, id in json.loads(streams["members"])]
