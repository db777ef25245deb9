"""The collector, which runs while nobody else uses the store.

It writes what is still needed of the packs that hold garbage into one new pack, which names those that it replaces.
So the moment that pack gets its name is the only one at which anything changes.
"""

import itertools
import time
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8
from ferrule.store.damage import DamageError, parsing
from ferrule.store.index import REPLACED, SOUND, UNREADABLE
from ferrule.store.manifests import by_holder
from ferrule.store.packs import NO_POOL, Group, Key, PackWriter, StoredObject
from ferrule.store.pools import count_marked, write_group
from ferrule.store.snapshots import Progress, Snapshot, no_progress, read_manifest, read_snapshots, remove_snapshots
from ferrule.store.store import Store

SMALL_PACK = 1 << 20  # such packs are merged
EVICTED_TO = 0.85  # of a cache's size limit, so that it need not evict again at once
ROW_SIZE = 200  # about what an object takes in the index and in a list of contents
Root = Snapshot | Key
Needs = dict[bytes, StoredObject]


class Collected(NamedTuple):
    removed: list[str]  # snapshots
    removed_keys: int
    size_before: int
    size_after: int


def collect(
    store: Store, *, max_size: int | None = None, max_age: float | None = None, progress: Progress = no_progress
) -> Collected:
    """Remove what is too old, and then the oldest until the rest fits. The size limit spares the newest."""
    with store.using(alone=True):
        size_before = store.size()
        roots = read_roots(store)
        kept = evict(store, roots, count_older(roots, max_age), progress)
        while max_size is not None and store.size() > max_size and len(kept) > 1:
            kept = evict(store, kept, fewest_to_free(store, kept, store.size() - max_size), progress)
        removed = roots[: len(roots) - len(kept)]
        names = [root.name for root in removed if isinstance(root, Snapshot)]
        return Collected(names, len(removed) - len(names), size_before, store.size())


def evict_keys(store: Store, max_size: int | None, max_age: float | None) -> int:
    """Remove the keys that have gone unused for longest, and return how many. Snapshots stay, whatever their size."""
    with store.using(alone=True):
        roots = sorted(read_roots(store), key=lambda root: isinstance(root, Snapshot))
        keys = left = sum(isinstance(root, Key) for root in roots)
        count = count_older(roots[:keys], max_age)
        # Newer entries still need many of the blocks that old ones brought, so each further round asks for more.
        for attempt in itertools.count():
            if max_size is not None and store.size() > max_size:
                excess = (store.size() - int(EVICTED_TO * max_size)) << attempt
                count = max(count, min(fewest_to_free(store, roots, excess), left), min(left, 1))
            if not count:
                break
            roots, left, count = evict(store, roots, count, no_progress), left - count, 0
        return keys - left


def count_older(roots: list[Root], max_age: float | None) -> int:
    return 0 if max_age is None else sum(root.time < time.time() - max_age for root in roots)


def read_roots(store: Store) -> list[Root]:
    """Finish what an earlier collector left undone, and return the snapshots and keys, the oldest first."""
    store.refresh(anew=True)  # nothing is deleted on the word of a cache
    store.remove_temporary_files()
    delete_replaced(store)
    snapshots, damaged = read_snapshots(store)
    for name, error in damaged.items():
        raise refusal(f"snapshot {name}", error)
    for number in store.index.packs_that_are(UNREADABLE):
        raise DamageError(
            f"{store.packs.path(number)} cannot be read, so nothing was collected; "
            "put back a good copy, or move it out of the store"
        )
    roots: list[Root] = [*snapshots, *store.index.stored_keys()]
    return sorted(roots, key=lambda root: root.time)


def refusal(what: str, error: DamageError) -> DamageError:
    return DamageError(f"{what} is damaged, so nothing was collected; remove it or add it again: {error}")


def needs_of(store: Store, root: Root, known: Needs) -> Needs:
    """Return the objects that a root needs beyond those known. A damaged key needs nothing, and so goes."""
    needs: Needs = {}
    try:
        if isinstance(root, Key):
            wanted = [root.id]
        else:
            wanted = [*by_holder(read_manifest(store, root)), bytes.fromhex(root.manifest)]
        while wanted:
            if (id := wanted.pop()) not in known and id not in needs:
                needs[id] = store.reader.record(id)
                wanted += store.reader.members(needs[id])
    except DamageError as error:
        if isinstance(root, Key):
            return {}
        raise refusal(f"snapshot {root.name}", error) from error
    return needs


def fewest_to_free(store: Store, roots: list[Root], excess: int) -> int:
    """Return how many of the oldest roots must go at the least, supposing that the blocks they brought go too."""
    groups = store.index.groups()
    block_size = sum(group.place.size for group in groups) / max(sum(group.live for group in groups), 1)
    known: Needs = {}
    costs = []
    for root in reversed(roots):
        needs = needs_of(store, root, known)
        known |= needs
        costs.append(
            sum(ROW_SIZE + found.place.size + (found.end - found.first_new) * block_size for found in needs.values())
        )
    count, freed = 0, 0.0
    while freed < excess and count < len(roots) - 1:
        count += 1
        freed += costs[-count]
    return count


def evict(store: Store, roots: list[Root], count: int, progress: Progress) -> list[Root]:
    """Remove so many of the oldest roots, and all that the rest do not need. Return the rest."""
    compaction = plan(store, roots[count:], progress)
    if compaction.damage:
        compaction = plan(store, undamaged(store, roots[count:], compaction.damage), progress)
    remove_snapshots(store, [root.name for root in roots[:count] if isinstance(root, Snapshot)])
    compaction.run()
    return roots[count:]


def plan(store: Store, roots: list[Root], progress: Progress) -> "Compaction":
    live: Needs = {}
    for root in roots:
        live |= needs_of(store, root, live)
    return Compaction(store, live, {root.key for root in roots if isinstance(root, Key)}, progress)


def undamaged(store: Store, roots: list[Root], damage: dict[bytes, DamageError]) -> list[Root]:
    """A damaged key is dropped, or one flipped bit would stop a cache from evicting. A snapshot is not."""
    sound = []
    for root in roots:
        damaged = damage.keys() & needs_of(store, root, {}).keys()
        if not damaged:
            sound.append(root)
        elif isinstance(root, Snapshot):
            raise refusal(f"snapshot {root.name}", damage[damaged.pop()])
    return sound


def delete_replaced(store: Store) -> None:
    store.refresh()
    store.packs.delete(store.index.packs_that_are(REPLACED))
    store.refresh()


class Compaction:
    def __init__(self, store: Store, live: Needs, keys: set[str], progress: Progress) -> None:
        self.store = store
        self.live = live
        self.progress = progress
        self.keys = [key for key in store.index.stored_keys() if key.key in keys and key.id in live]
        self.damage: dict[bytes, DamageError] = {}
        self.marks: dict[int, Column8] = {}
        by_pool = defaultdict(list)
        for record in live.values():
            by_pool[record.pool].append(record)
        self.total = sum(record.size for record in live.values() if record.pool != NO_POOL)
        unsplit = by_pool.pop(NO_POOL, [])
        store.workers.for_each(unsplit if keys else [], self.check)
        for pool in by_pool:
            ends = [group.end for group in store.index.groups_of(pool)] + [record.end for record in by_pool[pool]]
            self.marks[pool] = Column8(Arena(), max(ends))
            store.workers.for_each(by_pool[pool], self.mark)
        self.groups = [group for pool in self.marks for group in store.index.groups_of(pool)]

    def check(self, record: StoredObject) -> None:
        try:
            self.store.reader.check_chain(record)
        except DamageError as error:
            self.damage[record.id] = error

    def mark(self, record: StoredObject) -> None:
        try:
            with self.store.reader.tools() as tools, parsing(self.store.packs.name_of(record.place)):
                tools.workshop.list_blocks(self.store.reader.streams(record, tools))
                tools.workshop.sharer.mark(self.marks[record.pool])
        except DamageError as error:
            self.damage[record.id] = error
        self.progress(record.size, self.total)

    def is_live(self, id: bytes, pool: int) -> bool:
        return id in self.live and self.live[id].pool == pool

    def keeps_base(self, record: StoredObject) -> bool:
        return not record.base or self.is_live(record.base, record.pool)

    def is_intact(self, group: Group) -> bool:
        return count_marked(self.marks[group.pool], group.first, group.end) == group.live

    def packs_to_replace(self) -> set[int]:
        unchanged = Counter(record.place.pack for record in self.live.values() if self.keeps_base(record))
        unchanged.update(group.place.pack for group in self.groups if self.is_intact(group))
        unchanged.update(key.pack for key in self.keys)
        stale, small = set(), set()
        for number in self.store.index.packs_that_are(SOUND):
            contents = self.store.packs.contents(number)
            if unchanged[number] != len(contents.objects) + len(contents.groups) + len(contents.keys):
                stale.add(number)
            elif self.store.packs.size(number) < SMALL_PACK:
                small.add(number)
        return stale | small if stale or len(small) > 1 else stale

    def run(self) -> None:
        replaced = self.packs_to_replace()
        if not replaced:
            return
        tip = self.store.tip()
        with self.store.new_pack() as pack:
            groups = [group for group in self.groups if group.place.pack in replaced]
            self.store.workers.for_each(groups, partial(self.move_group, pack))
            records = sorted((r for r in self.live.values() if r.place.pack in replaced), key=lambda r: r.place)
            self.store.workers.for_each(records, partial(self.move_object, pack))
            age = {record.id: position for position, record in enumerate(records)}
            pack.contents.objects.sort(key=lambda record: age[record.id])  # the last of a name is the next one's base
            pack.contents.keys.extend(key for key in self.keys if key.pack in replaced)
            pack.contents.replaces.extend(sorted(replaced))
            pack.contents.tip.extend(tip)
            pack.finish()
        delete_replaced(self.store)

    def move_group(self, pack: PackWriter, group: Group) -> None:
        if self.is_intact(group):
            pack.contents.groups.append(group._replace(place=pack.add(self.store.packs.read(group.place))))
            return
        pool, marks = self.store.reader.pool(group.pool), self.marks[group.pool]
        with self.store.reader.tools() as tools:
            if count_marked(marks, group.first, group.end):
                self.store.reader.load(pool, group, tools)
            write_group(pack, pool, group.first, group.end, marks, tools)

    def move_object(self, pack: PackWriter, record: StoredObject) -> None:
        """An object whose base goes is coded against the nearest one that stays, if any does."""
        reader = self.store.reader
        if self.keeps_base(record):
            bundle = reader.packs.read(record.place)
        else:
            base = next((link for link in reader.chain(record)[1:] if self.is_live(link.id, link.pool)), None)
            with reader.tools() as tools:
                bundle = tools.bundler.pack(reader.streams(record, tools), reader.streams(base, tools) if base else {})
            record = record._replace(base=base.id if base else b"", chain=base.chain + 1 if base else 0)
        pack.contents.objects.append(record._replace(place=pack.add(bundle)))
