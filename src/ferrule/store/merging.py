"""Merging the small packs that a cache server leaves. Unlike the collector, this need not know what is in use."""

from ferrule.store.collect import delete_replaced
from ferrule.store.index import SOUND
from ferrule.store.packs import Contents, PackWriter, Place
from ferrule.store.store import Store

SMALL_PACK = 8 << 20
MOST_SMALL_PACKS = 32


def trailing_small_packs(store: Store) -> list[int]:
    """Only the last packs can be merged without changing which of two rows is the later."""
    found: list[int] = []
    for number, state in sorted(store.index.states.items(), reverse=True):
        if state != SOUND or store.packs.size(number) >= SMALL_PACK:
            break
        found.append(number)
    return found[::-1]


def merge_small_packs(store: Store) -> None:
    if len(trailing_small_packs(store)) <= MOST_SMALL_PACKS:
        return
    with store.using(alone=True):
        delete_replaced(store)
        numbers = trailing_small_packs(store)
        if len(numbers) > 1:
            with store.new_pack() as pack:
                merge(store, [store.packs.contents(number) for number in numbers], pack)
                pack.contents.replaces.extend(numbers)
                pack.finish()
            delete_replaced(store)


def merge(store: Store, parts: list[Contents], pack: PackWriter) -> None:
    def moved(place: Place) -> Place:
        """Damage is carried along with the old checksum, for `verify` to find."""
        return pack.add(store.packs.read_range(place.pack, place.offset, place.size))._replace(checksum=place.checksum)

    for part in parts:
        pack.contents.objects.extend(record._replace(place=moved(record.place)) for record in part.objects)
        pack.contents.groups.extend(group._replace(place=moved(group.place)) for group in part.groups)
    pack.contents.keys.extend({key.key: key for part in parts for key in part.keys}.values())
    pack.contents.tip.extend(parts[-1].tip)
