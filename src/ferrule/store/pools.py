"""Filling pools: adding objects' blocks to the open one, and writing them to a pack in groups."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ferrule.core.columns import Column8
from ferrule.core.threads import Workers
from ferrule.store.bundles import Bundler, Streams, needs_frame
from ferrule.store.damage import DamageError
from ferrule.store.packs import FIRST_BLOCK, NO_POOL, Group, PackWriter
from ferrule.store.reading import Pool, Reader, Tools

POOL_MEMORY = 512 << 20  # a pool that has reached either limit takes no more objects
POOL_BLOCKS = 6_000_000
POOLS_PER_PACK = 1000  # a pool's number is that of the pack that started it, times this, plus a count
GROUP_MEMORY = 16 << 20


class PoolFiller:
    """For one pack. Threads may share one."""

    def __init__(self, reader: Reader, pack: PackWriter, tip: list[int], workers: Workers) -> None:
        self.reader = reader
        self.pack = pack
        self.tip = tip
        self.workers = workers
        self.lock = threading.Lock()
        self.sound_ends: dict[int, int] = {}
        self.pool: Pool | None = None
        self.pools_started = 0
        self.group_first = FIRST_BLOCK
        self.group_heap = 0

    def sound_end(self, pool: int) -> int:
        """Return the first block of a pool that is missing or damaged."""
        if pool not in self.sound_ends:
            end = FIRST_BLOCK
            with suppress(DamageError):
                for group in self.reader.index.groups_of(pool):
                    if group.first != end:
                        break
                    self.reader.packs.read(group.place)
                    end = group.end
            self.sound_ends[pool] = end
        return self.sound_ends[pool]

    def share(self, tools: Tools) -> tuple[Pool, int, int]:
        """Give blocks to the pieces in the workshop. Return their pool, and the first and end of the new ones."""
        with self.lock:
            pool = self.pool = self.pool or self.open_pool()
            with pool.lock:
                first_new = pool.end
                tools.workshop.sharer.share(pool.blocks)
                end = pool.findable = pool.end
            first, heap = self.group_first, len(pool.blocks.heap)
            is_full = not has_room(heap, end)
            ends_group = is_full or heap - self.group_heap >= GROUP_MEMORY
            if ends_group:
                self.group_first, self.group_heap = end, heap
            if is_full:
                self.pool, self.tip = None, []
        if ends_group and first < end:
            write_group(self.pack, pool, first, end, None, tools)
        return pool, first_new, end

    def open_pool(self) -> Pool:
        pool = self.last_pool()
        if pool is None:
            pool = self.reader.pool(self.pack.number * POOLS_PER_PACK + self.pools_started)
            self.pools_started += 1
        with pool.lock:
            pool.blocks.index_from(pool.findable)
        self.group_first, self.group_heap = pool.end, len(pool.blocks.heap)
        return pool

    def last_pool(self) -> Pool | None:
        """Load it, if it has room and all of it is there."""
        number, end = self.tip or (NO_POOL, FIRST_BLOCK)
        groups = self.reader.index.groups_of(number)
        if not groups or not has_room(sum(group.memory for group in groups), end) or self.sound_end(number) != end:
            return None
        pool = self.reader.pool(number)

        def load(group: Group) -> None:
            with self.reader.tools() as tools:
                self.reader.load(pool, group, tools)

        try:
            self.workers.for_each([group for group in groups if not pool.has(group)], load)
        except DamageError:
            self.sound_ends[number] = FIRST_BLOCK
            return None
        return pool

    def finish(self) -> list[int]:
        """Write the last group, and return the pack's tip."""
        if self.pool is None:
            return self.tip
        if self.group_first < self.pool.end:
            with self.reader.tools() as tools:
                write_group(self.pack, self.pool, self.group_first, self.pool.end, None, tools, self.workers)
        return [self.pool.number, self.pool.end]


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
    (idle or Workers(1)).run_all(tasks)
    live = end - first if marks is None else count_marked(marks, first, end)
    place = pack.add(tools.bundler.assemble(streams, {}, frames))
    pack.contents.groups.append(Group(pool.number, first, end, live, memory, place))


def count_marked(marks: Column8, first: int, end: int) -> int:
    return bytes(marks.view()[first:end]).count(1)
