"""Adding objects. A batch is one new pack, which one process at a time may be writing."""

import json
import mmap
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import xxhash
from blake3 import blake3

from ferrule.core.columns import Column8
from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.threads import Workers
from ferrule.formats.archive.reader import HEADER_SIZE, SIGNATURE, SIZE_FIELD, Archive
from ferrule.store.bundles import Bundler, Streams, needs_frame
from ferrule.store.files import DamageError
from ferrule.store.packs import NO_POOL, Group, PackWriter, StoredObject
from ferrule.store.reading import COMPOSITE, FIRST_BLOCK, MISFITS, PLAIN, Pool, Reader, Tools
from ferrule.store.split.plans import EVERYTHING, WITHOUT_DEBUG_INFO
from ferrule.store.split.workshop import object_format

POOL_MEMORY = 512 << 20  # a pool that has reached either limit takes no more objects
POOL_BLOCKS = 6_000_000
POOLS_PER_PACK = 1000  # a pool's number is that of the pack that started it, times this, plus a count
GROUP_MEMORY = 16 << 20
LARGEST_SPLIT = 256 << 20
SLICE_SIZE = 16 << 20  # of a large file that is not split
SMALLEST_MEMBER = 1024  # a smaller one stays in its archive's glue
HEAD_SIZE = 64
LONGEST_CHAIN = 12
WORTHWHILE_DELTA = 0.7
WORTHWHILE_IN_FAMILY = 0.5
BRINGERS_SEARCHED = 2000
NO_NAME = 0
Member = tuple[int, int, bytes]  # its start, end and name


class Batch:
    """Threads may add at once."""

    def __init__(self, reader: Reader, pack: PackWriter, tip: list[int], workers: Workers) -> None:
        self.reader = reader
        self.index = reader.index
        self.pack = pack
        self.tip = tip
        self.workers = workers
        self.lock = threading.Lock()
        self.seen: set[bytes] = set()
        self.family_heads: dict[int, tuple[StoredObject, Streams]] = {}
        self.bringers: list[tuple[StoredObject, bytes]] = []
        self.sound_ends: dict[int, int] = {}
        self.pool: Pool | None = None
        self.pools_started = 0
        self.group_first = FIRST_BLOCK
        self.group_heap = 0

    def add_file(self, file: BinaryIO, size: int, name: bytes) -> tuple[bytes, int]:
        """Return the id, and the size that the file had when it was read."""
        head = file.read(HEAD_SIZE)
        file.seek(0)
        if size <= SLICE_SIZE or (size <= LARGEST_SPLIT and object_format(head)):
            data = file.read()
            return self.add(data, name), len(data)
        members = []
        if head.startswith(SIGNATURE):
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped, memoryview(mapped) as view:
                members = archive_members(view)
        return self.add_composite(file.read, size, members or slices(size), name), size

    def add(self, data: bytes, name: bytes, members: Sequence[Member] = ()) -> bytes:
        """The members, which are found here if it is an archive, are stored by themselves."""
        if not members and data.startswith(SIGNATURE):
            members = archive_members(memoryview(data))
        if not members:
            return self.add_whole(data, name)
        at = 0

        def read(size: int) -> bytes:
            nonlocal at
            at += size
            return data[at - size : at]

        return self.add_composite(read, len(data), members, name)

    def add_composite(self, read: Callable[[int], bytes], size: int, members: Sequence[Member], name: bytes) -> bytes:
        digest = blake3()

        def take(count: int) -> bytes:
            data = read(count)
            if len(data) < count:
                raise FerruleError(f"{name.decode(errors='replace')} shrank while it was being read")
            digest.update(data)
            return data

        glue, listed, at = [], [], 0
        for start, end, member_name in members:
            glue.append(take(start - at))
            id = self.add_member(take(end - start), name, member_name)
            listed.append((start - at, id.hex()))
            at = end
        glue.append(take(size - at))
        if self.is_new(digest.digest()):
            streams = {"glue": b"".join(glue), "members": json.dumps(listed).encode()}
            with self.reader.tools() as tools:
                self.write(Draft(digest.digest(), COMPOSITE, size, name), streams, tools)
        return digest.digest()

    def add_member(self, data: bytes, owner: bytes, name: bytes) -> bytes:
        """One without a name is a file in a cache's entry, and may be an archive in its turn."""
        if not name:
            return self.add(data, b"")
        return self.add_whole(data, b"%s(%s)" % (owner, name) if owner else b"")

    def add_whole(self, data: bytes, name: bytes, *, may_split: bool = True) -> bytes:
        id = blake3(data).digest()
        if self.is_new(id):
            with self.reader.tools() as tools:
                kind = object_format(data) if may_split and len(data) <= LARGEST_SPLIT else None
                depths = range(EVERYTHING, WITHOUT_DEBUG_INFO - 1, -1)
                if not (kind and any(self.try_split(Draft(id, kind, len(data), name), data, n, tools) for n in depths)):
                    self.write(Draft(id, PLAIN, len(data), name), {"bytes": data}, tools)
        return id

    def add_to_family(self, data: bytes, family: bytes) -> bytes:
        """Many plain objects that are much alike are coded against one of them, so that none has a long chain."""
        draft, streams = Draft(blake3(data).digest(), PLAIN, len(data), family), {"bytes": data}
        if self.is_new(draft.id):
            with self.reader.tools() as tools:
                bundle = tools.bundler.pack(streams, {})
                if head := self.family_heads.get(draft.name) or self.stored_head(draft, tools):
                    delta = tools.bundler.pack(streams, head[1])
                    if len(delta) <= WORTHWHILE_IN_FAMILY * len(bundle):
                        self.enter(draft, head[0], delta)
                        return draft.id
                self.family_heads[draft.name] = self.enter(draft, None, bundle), streams
        return draft.id

    def stored_head(self, draft: "Draft", tools: Tools) -> tuple[StoredObject, Streams] | None:
        with suppress(DamageError):
            latest = self.index.latest_named(draft.name, draft.pool)
            if latest and (head := self.reader.chain(latest)[-1]).id != draft.id:
                return self.family_heads.setdefault(draft.name, (head, self.reader.streams(head, tools)))
        return None

    def is_new(self, id: bytes) -> bool:
        """A stored copy counts only if what it needs is undamaged. So adding an object again repairs it."""
        with self.lock:
            if id in self.seen:
                return False
            self.seen.add(id)
        record = self.index.find(id)
        if record is None:
            return True
        try:
            for link in self.reader.chain(record):
                self.reader.packs.read(link.place)
        except DamageError:
            return True
        return record.pool != NO_POOL and self.sound_end(record.pool) < record.end

    def sound_end(self, pool: int) -> int:
        """Return the first block of a pool that is missing or damaged."""
        if pool not in self.sound_ends:
            end = FIRST_BLOCK
            with suppress(DamageError):
                for group in self.index.groups_of(pool):
                    if group.first != end:
                        break
                    self.reader.packs.read(group.place)
                    end = group.end
            self.sound_ends[pool] = end
        return self.sound_ends[pool]

    def try_split(self, draft: "Draft", data: bytes, depth: int, tools: Tools) -> bool:
        """Store an object in pieces, if it comes back the same from them."""
        workshop = tools.workshop
        try:
            workshop.split(draft.kind, data, depth)
        except MISFITS:
            return False
        pool = self.share(draft, tools)
        streams = workshop.parts.written_streams()
        try:
            self.reader.rebuild(draft.kind, len(data), streams, pool, tools)
        except MISFITS:
            return False
        if not workshop.holds(data):
            return False
        self.write(draft, streams, tools)
        return True

    def share(self, draft: "Draft", tools: Tools) -> Pool:
        sharer = tools.workshop.sharer
        with self.lock:
            pool = self.pool = self.pool or self.open_pool()
            with pool.lock:
                draft.pool, draft.first_new = pool.number, pool.end
                sharer.share(pool.blocks)
                draft.end = pool.findable = pool.end
            first, heap = self.group_first, len(pool.blocks.heap)
            is_full = not has_room(heap, pool.end)
            ends_group = is_full or heap - self.group_heap >= GROUP_MEMORY
            if ends_group:
                self.group_first, self.group_heap = pool.end, heap
            if is_full:
                self.pool, self.tip = None, []
        if ends_group and first < draft.end:
            write_group(self.pack, pool, first, draft.end, None, tools)
        sharer.describe(pool.blocks, draft.first_new)
        if 4 * (draft.end - draft.first_new) < len(sharer.numbers):
            draft.telling_block = sharer.latest_shared
        return pool

    def open_pool(self) -> Pool:
        """Go on with the last pool if it has room and all of it is there, or else start one."""
        number, end = self.tip or (NO_POOL, FIRST_BLOCK)
        groups = self.index.groups_of(number)
        if not groups or not has_room(sum(group.memory for group in groups), end) or self.sound_end(number) != end:
            number, groups = self.pack.number * POOLS_PER_PACK + self.pools_started, []
            self.pools_started += 1
        pool = self.reader.pool(number)

        def load(group: Group) -> None:
            with self.reader.tools() as tools:
                self.reader.load(pool, group, tools)

        self.workers.for_each([group for group in groups if not pool.has(group)], load)
        with pool.lock:
            pool.blocks.index_from(pool.findable)
        self.group_first, self.group_heap = pool.end, len(pool.blocks.heap)
        return pool

    def write(self, draft: "Draft", streams: Streams, tools: Tools) -> None:
        """Code the streams against the last object of the same name, or else against one with the same blocks."""
        namesake = self.index.latest_named(draft.name, draft.pool) if draft.name != NO_NAME else None
        base, base_bundle = namesake, None
        if base is None and draft.telling_block:
            base, base_bundle = self.bringer_of(draft.pool, draft.telling_block)
        bundle = None
        if base and base.id != draft.id and base.chain < LONGEST_CHAIN:
            with suppress(DamageError):
                known = tools.bundler.unpack(base_bundle, {}) if base_bundle else self.reader.streams(base, tools)
                bundle = tools.bundler.pack(streams, known)
        if bundle is None or namesake is None:
            alone = tools.bundler.pack(streams, {})
            if bundle is None or len(bundle) > WORTHWHILE_DELTA * len(alone):
                bundle, base = alone, None
        record = self.enter(draft, base, bundle)
        if draft.name == NO_NAME and base is None and draft.first_new < draft.end:
            self.bringers.append((record, bundle))

    def bringer_of(self, pool: int, block: int) -> tuple[StoredObject | None, bytes | None]:
        """A cache may get a build and its edit in one batch. The bundle is given if it is not yet in a pack."""
        for record, bundle in self.bringers[-BRINGERS_SEARCHED:]:
            if record.first_new <= block < record.end and record.pool == pool:
                return record, bundle
        return self.index.bringer_of(pool, block), None

    def enter(self, draft: "Draft", base: StoredObject | None, bundle: bytes) -> StoredObject:
        base_id, chain = (base.id, base.chain + 1) if base else (b"", 0)
        facts = (draft.id, draft.pool, draft.kind, draft.size, draft.first_new, draft.end)
        record = StoredObject(*facts, base_id, chain, draft.name, self.pack.add(bundle))
        self.pack.contents.objects.append(record)
        return record

    def finish(self) -> None:
        if self.pool:
            if self.group_first < self.pool.end:
                with self.reader.tools() as tools:
                    write_group(self.pack, self.pool, self.group_first, self.pool.end, None, tools, self.workers)
            self.tip = [self.pool.number, self.pool.end]
        self.pack.contents.tip.extend(self.tip)
        self.pack.finish()


class Draft:
    """What is known of an object on its way in."""

    def __init__(self, id: bytes, kind: str, size: int, name: bytes) -> None:
        self.id = id
        self.kind = kind
        self.size = size
        self.name = xxhash.xxh32_intdigest(name) if name else NO_NAME
        self.pool = NO_POOL
        self.first_new = self.end = self.telling_block = 0


def may_be_split(data: bytes) -> bool:
    """Every object has a zero near its start, so most text is ruled out at once."""
    return data.startswith(SIGNATURE) or (data.find(0, 0, HEAD_SIZE) >= 0 and object_format(data) is not None)


def has_room(memory: int, blocks: int) -> bool:
    return memory < POOL_MEMORY and blocks < POOL_BLOCKS


def write_group(
    pack: PackWriter, pool: Pool, first: int, end: int, marks: Column8 | None, tools: Tools, idle: Workers | None = None
) -> None:
    """Threads that are `idle` help to compress."""
    streams = tools.workshop.groups.encode(pool.blocks, first, end, marks)
    frames: Streams = {}
    memory = 0

    def check() -> None:
        nonlocal memory
        memory = tools.workshop.groups.check(pool.blocks, first, end, streams)

    def compress(name: str) -> None:
        frames[name] = Bundler().compress(streams[name], b"")

    long = sorted((name for name, data in streams.items() if needs_frame(data, b"")), key=lambda n: -len(streams[n]))
    tasks: list[Callable[[], None]] = [check, *(partial(compress, name) for name in long)]
    (idle or Workers(1)).for_each(tasks, lambda task: task())
    live = end - first if marks is None else count_marked(marks, first, end)
    place = pack.add(tools.bundler.assemble(streams, {}, frames))
    pack.contents.groups.append(Group(pool.number, first, end, live, memory, place))


def count_marked(marks: Column8, first: int, end: int) -> int:
    return bytes(marks.view()[first:end]).count(1)


def slices(size: int) -> list[Member]:
    return [(at, min(at + SLICE_SIZE, size), b"%d" % at) for at in range(0, size, SLICE_SIZE)]


def archive_members(data: memoryview) -> list[Member]:
    """Return each member that is worth storing by itself. A damaged archive has none."""
    found = []
    try:
        for member in Archive(data).members():
            header = data[member.offset : member.offset + HEADER_SIZE]
            end = member.offset + HEADER_SIZE + int(bytes(header[SIZE_FIELD]))
            if len(member.data) >= SMALLEST_MEMBER:
                found.append((end - len(member.data), end, member.name or b"?"))
    except FormatError:
        return []
    return found
