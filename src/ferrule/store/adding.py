"""Adding objects. A batch is one new pack, which one process at a time may be writing."""

import io
import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import BinaryIO

import xxhash
from blake3 import blake3

from ferrule.core.errors import FerruleError
from ferrule.core.host import map_file
from ferrule.core.threads import Workers
from ferrule.formats.archive.reader import SIGNATURE
from ferrule.store.bundles import LEVEL, Streams
from ferrule.store.damage import DamageError
from ferrule.store.members import HEAD_SIZE, SLICE_SIZE, Member, archive_members, slices
from ferrule.store.packs import NO_POOL, PackWriter, StoredObject
from ferrule.store.pools import PoolFiller
from ferrule.store.reading import COMPOSITE, LARGEST_SPLIT, MISFITS, PLAIN, Pool, Reader, Tools
from ferrule.store.split.plans import EVERYTHING, WITHOUT_DEBUG_INFO
from ferrule.store.split.workshop import object_format

MOSTLY_SHARED = 4  # an object with fewer new blocks than one in so many probably has a close relative
LONGEST_CHAIN = 12
WORTHWHILE_DELTA = 0.7
WORTHWHILE_IN_FAMILY = 0.5
BRINGERS_SEARCHED = 2000
NO_NAME = 0


class Batch:
    """Threads may add at once."""

    def __init__(self, reader: Reader, pack: PackWriter, tip: list[int], workers: Workers) -> None:
        self.reader = reader
        self.index = reader.index
        self.pack = pack
        self.filler = PoolFiller(reader, pack, tip, workers)
        self.lock = threading.Lock()
        self.seen: set[bytes] = set()
        self.family_heads: dict[int, tuple[StoredObject, Streams]] = {}
        self.bringers: list[tuple[StoredObject, bytes]] = []

    def add_file(self, file: BinaryIO, size: int, name: bytes) -> tuple[bytes, int]:
        """Return the id, and the size that the file had when it was read."""
        head = file.read(HEAD_SIZE)
        file.seek(0)
        if size <= SLICE_SIZE or (size <= LARGEST_SPLIT and object_format(head)):
            data = file.read()
            return self.add(data, name), len(data)
        members = []
        if head.startswith(SIGNATURE) and (mapping := map_file(file.fileno(), size)):
            members = archive_members(memoryview(mapping))  # type: ignore[arg-type]
        return self.add_composite(file.read, size, members or slices(size), name), size

    def add(self, data: bytes, name: bytes, members: Sequence[Member] = ()) -> bytes:
        """The members, which are found here if it is an archive, are stored by themselves."""
        if not members and data.startswith(SIGNATURE):
            members = archive_members(memoryview(data))
        if not members:
            return self.add_whole(data, name)
        return self.add_composite(io.BytesIO(data).read, len(data), members, name)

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

    def add_whole(self, data: bytes, name: bytes) -> bytes:
        id = blake3(data).digest()
        if self.is_new(id):
            with self.reader.tools() as tools:
                kind = object_format(data) if len(data) <= LARGEST_SPLIT else None
                depths = range(EVERYTHING, WITHOUT_DEBUG_INFO - 1, -1)
                if not (kind and any(self.try_split(Draft(id, kind, len(data), name), data, n, tools) for n in depths)):
                    self.write(Draft(id, PLAIN, len(data), name), {"bytes": data}, tools)
        return id

    def add_plain(self, data: bytes, name: bytes, level: int = LEVEL) -> bytes:
        id = blake3(data).digest()
        if self.is_new(id):
            with self.reader.tools() as tools:
                self.write(Draft(id, PLAIN, len(data), name), {"bytes": data}, tools, level)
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
            self.reader.check_chain(record)
        except DamageError:
            return True
        return record.pool != NO_POOL and self.filler.sound_end(record.pool) < record.end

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
        pool, draft.first_new, draft.end = self.filler.share(tools)
        draft.pool = pool.number
        sharer.describe(pool.blocks, draft.first_new)
        if MOSTLY_SHARED * (draft.end - draft.first_new) < len(sharer.numbers):
            draft.telling_block = sharer.latest_shared
        return pool

    def write(self, draft: "Draft", streams: Streams, tools: Tools, level: int = LEVEL) -> None:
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
            alone = tools.bundler.pack(streams, {}, level)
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
        self.pack.contents.tip.extend(self.filler.finish())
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
