"""Where a store's bytes are, and what it has saved."""

from collections import Counter
from typing import NamedTuple

from ferrule.store.bundles import Bundler
from ferrule.store.damage import parsing
from ferrule.store.reading import COMPOSITE, PLAIN
from ferrule.store.snapshots import read_snapshots
from ferrule.store.store import Store

KIND_NAMES = {PLAIN: "other files and manifests", COMPOSITE: "archives' own bytes"}


class Statistics(NamedTuple):
    snapshots: int
    keys: int
    objects: dict[str, int]  # how many of each kind
    blocks: int
    original: int  # the bytes of all snapshots and keys
    distinct: int  # of those, the bytes of distinct objects
    stored: int
    where: dict[str, int]  # adds up to `stored`
    streams: dict[str, int]  # what each stream takes, if that was asked for


def statistics(store: Store, *, by_stream: bool = False) -> Statistics:
    with store.using():
        snapshots, _ = read_snapshots(store)
        records, groups, keys = store.index.objects(), store.index.groups(), store.index.stored_keys()
        sizes = store.sizes()
        where = Counter({"shared blocks": sum(group.place.size for group in groups)})
        for record in records:
            label = KIND_NAMES.get(record.kind, f"{record.kind} objects' own streams")
            where[label + (", as deltas" if record.base else "")] += record.place.size
        where["index"] = sizes.get("index.db", 0)
        where["lists of contents and snapshots"] = sum(sizes.values()) - where.total()
        streams: Counter[str] = Counter()
        if by_stream:
            bundler = Bundler()
            for owner, place in [(r.kind, r.place) for r in records] + [("blocks", g.place) for g in groups]:
                with parsing(store.packs.name_of(place)):
                    stored, head_size = bundler.stream_sizes(store.packs.read(place))
                streams.update({f"{owner}: {name}": size for name, size in stored.items() if size > 0})
                streams["short streams and their names"] += head_size
    object_sizes = {record.id: record.size for record in records}
    return Statistics(
        snapshots=len(snapshots),
        keys=len(keys),
        objects=dict(Counter(record.kind for record in records)),
        blocks=sum(group.live for group in groups),
        original=sum(snapshot.size for snapshot in snapshots) + sum(object_sizes.get(key.id, 0) for key in keys),
        distinct=sum(record.size for record in records if record.kind != COMPOSITE),
        stored=sum(sizes.values()),
        where=dict(where.most_common()),
        streams=dict(streams.most_common()),
    )
