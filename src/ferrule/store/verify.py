"""Checking every byte of a store, and telling which snapshots the damage affects."""

from contextlib import suppress
from typing import NamedTuple

from ferrule.store.damage import DamageError
from ferrule.store.index import REPLACED
from ferrule.store.manifests import by_holder
from ferrule.store.packs import StoredObject
from ferrule.store.snapshots import Progress, no_progress, read_manifest, read_snapshots
from ferrule.store.store import Store


class Verdict(NamedTuple):
    objects: int
    problems: list[str]
    snapshots: dict[str, list[str]]  # each that is affected, with the paths that it cannot restore
    keys: list[str]


def verify(store: Store, progress: Progress = no_progress) -> Verdict:
    """This also rebuilds the index from the packs."""
    with store.using():
        snapshots, damaged = read_snapshots(store)
        store.refresh(anew=True)
        problems = {*map(str, damaged.values())}
        for number, state in store.index.states.items():
            if state != REPLACED:
                problems |= pack_problems(store, number)
        records = store.index.objects("ORDER BY pool, rowid")
        keys = store.index.stored_keys()
        sound = sound_objects(store, records, problems, progress)
        affected = {name: ["."] for name in damaged}
        for snapshot in snapshots:
            lost = ["."]
            with suppress(DamageError):
                held = by_holder(read_manifest(store, snapshot))
                lost = sorted(e.path for id in held for e in held[id] if id not in sound or not e.fits(sound[id]))
            if lost:
                affected[snapshot.name] = lost
        lost_keys = [key.key for key in keys if key.id not in sound]
    if (affected or lost_keys) and not problems:
        problems.add("objects are missing; a pack may have been deleted")
    return Verdict(len(records), sorted(problems), affected, lost_keys)


def pack_problems(store: Store, number: int) -> set[str]:
    problems = set() if store.packs.has_magic(number) else {f"{store.packs.path(number)}: its signature is wrong"}
    try:
        contents = store.packs.contents(number)
    except DamageError as error:
        return {*problems, str(error)}
    for place in [record.place for record in contents.objects] + [group.place for group in contents.groups]:
        try:
            store.packs.read(place)
        except DamageError as error:
            problems.add(str(error))
    return problems


def sound_objects(
    store: Store, records: list[StoredObject], problems: set[str], progress: Progress
) -> dict[bytes, int]:
    """Return their sizes, by id."""
    sound = {}
    total = sum(record.size for record in records)

    def check(record: StoredObject) -> None:
        try:
            with store.reader.tools() as tools:
                sound[record.id] = sum(map(len, store.reader.read(store.reader.record(record.id), tools)))
        except DamageError as error:
            problems.add(str(error))
        progress(record.size, total)

    store.workers.for_each(records, check)
    return sound
