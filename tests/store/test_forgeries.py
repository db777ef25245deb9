"""Stores whose checksums are good, and whose contents no release would have written."""

import json
import os
import struct
import sys
from pathlib import Path

import pytest
import zstandard
from blake3 import blake3

from ferrule.core.errors import FerruleError
from ferrule.store import snapshots
from ferrule.store.bundles import Bundler
from ferrule.store.capture import add_snapshot
from ferrule.store.collect import collect
from ferrule.store.damage import DamageError
from ferrule.store.packs import Key, PackWriter
from ferrule.store.restore import restore_snapshot
from ferrule.store.statistics import statistics
from ferrule.store.store import Store
from ferrule.store.verify import verify
from tests.support.commands import run, write
from tests.support.store import ferrule_store, tree

PACK = "store/packs/00000001.pack"
# The peak that `getrusage` gives starts from the parent's.
VERIFYING = """
import re, resource
from ferrule.api.store import Store
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
problems = Store("store", threads=1).verify().problems
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], *problems)
"""


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def forge(chosen, bundle=None, streams=None, **fields):
    """Write the first pack again, with changes to its group or to its object of one kind."""
    packs = Store("store").packs
    contents = packs.contents(1)
    with open("forged", "wb") as file:
        pack = PackWriter(file, 1)
        for old, new in ((contents.objects, pack.contents.objects), (contents.groups, pack.contents.groups)):
            for row in old:
                data = packs.read(row.place)
                if getattr(row, "kind", "group") == chosen:
                    if streams:
                        data = Bundler().pack(streams(Bundler().unpack(data, {})), {})
                    row, data = row._replace(**fields), bundle or data
                new.append(row._replace(place=pack.add(data)))
        pack.contents.tip.extend(contents.tip)
        pack.finish()
    os.replace("forged", PACK)
    os.remove("store/index.db")


def with_long_frame():
    frame = b"\x28\xb5\x2f\xfd\xc0\x50" + struct.pack("<Q", 1 << 40) + b"\x09\0\0x"
    return Bundler().assemble({"runs": b"?"}, {}, {"runs": frame})


FORGERIES = {
    "a long run": ("elf", {"streams": lambda old: old | {"runs": number(1) + number(2 * 250_000_000 + 1)}}),
    "many runs": (
        "elf",
        {
            "streams": lambda old: (
                old
                | {"runs": number(1) + number(2 * 100) * 2_000_000, "run tokens": b"\x0f" * 2_000_000}
                | {"run low": b"\1" * 2_000_000, "run high": bytes(2_000_000)}
            )
        },
    ),
    "an object's size": ("elf", {"size": 1 << 30}),
    "a count of names": ("macho", {"streams": lambda old: old | {"name placements": number(1 << 28)}}),
    "a count of symbols": ("coff", {"streams": lambda old: old | {"plan": b"\1\1\1" + number(1 << 27) + b"\x12\0"}}),
    "a frame's size": ("elf", {"bundle": with_long_frame()}),
    "a group's end": ("group", {"end": 1 << 27}),
    "a group's start": ("group", {"first": 1 << 28, "end": (1 << 28) + 10}),
    "a group's memory": ("group", {"memory": 1 << 30, "streams": lambda old: old | {"child texts": b"?"}}),
}


@pytest.mark.parametrize("what", FORGERIES)
def test_a_forged_count_takes_no_memory(builds, what):
    add_snapshot(Store("store", create=True, threads=1), "one", "one")
    forge(FORGERIES[what][0], **FORGERIES[what][1])
    kilobytes, problems = run(sys.executable, "-c", VERIFYING).out.split(maxsplit=1)
    assert int(kilobytes) < 200_000 and (PACK in problems or "is missing" in problems)


@pytest.mark.parametrize("chosen", ["elf", "group"])
@pytest.mark.parametrize("head", [b"no lines", b"runs\n+?\n", b"runs,block sorts\n-1-1\n\xff\xff"])
def test_a_malformed_bundle_is_damage_to_every_command_and_does_not_stop_adding(builds, chosen, head):
    add_snapshot(Store("store", create=True, threads=1), "one", "one")
    frame = zstandard.compress(head)
    forge(chosen, bundle=struct.pack("<I", (1 << 31) + len(frame)) + frame)
    assert verify(Store("store")).snapshots["one"]
    for command in (collect, lambda store: statistics(store, by_stream=True)):
        try:
            command(Store("store"))
        except DamageError as error:
            assert PACK in str(error)
    write("new/obj/elf5.o", Path("three/obj/elf5.o").read_bytes())
    add_snapshot(Store("store"), "new", "new")
    restore_snapshot(Store("store"), "new", "out")
    assert tree("out") == tree("new")


def test_members_of_members_cannot_multiply_the_work():
    store = Store("store", create=True)
    with store.using(), store.batch() as batch:
        id = batch.add(b"x", b"")
        for level in range(40):
            bundle = Bundler().pack({"glue": b"", "members": json.dumps([[0, id.hex()]] * 2).encode()}, {})
            id = blake3(b"%d" % level).digest()
            first = batch.pack.contents.objects[0]
            batch.pack.contents.objects.append(first._replace(id=id, kind="composite", place=batch.pack.add(bundle)))
    assert PACK in run(sys.executable, "-c", VERIFYING).out


def snapshot_of(line, time=0):
    store = Store("store", create=True)
    with store.using(), store.batch() as batch:
        manifest = batch.add(line.replace("ID", batch.add(b"abc", b"").hex()).encode() + b"\n", b"")
    snapshots.write_snapshot(store, snapshots.Snapshot("bad", time, manifest.hex(), 1, 1), replace=False)
    return store


@pytest.mark.parametrize(
    "line",
    [
        '[1,"file",420,0,3,"ID"]',
        '["\\ud800","file",420,0,3,"ID"]',
        '["a","door",420,0,3,"ID"]',
        '["a","file","rw",0,3,"ID"]',
        '["a","file",420,1e99,3,"ID"]',
        '["a","file",420,0,3,"no hash"]',
        '["a","link",420,0,0,"\\u0000"]',
        '["a","file",420,0,1000000,"ID"]',
        '["a","file",420,0,3,"ID","ID",2]',
        '["a","file",420,0,1,"ID","ID",-2]',
    ],
)
def test_a_malformed_manifest_restores_nothing_wrong(line):
    store = snapshot_of(line)
    with pytest.raises(DamageError):
        restore_snapshot(store, "bad", "out")
    assert not os.path.lexists("out/a") and "bad" in verify(store).snapshots


def test_a_snapshot_with_an_impossible_time_is_damaged():
    snapshot_of('["a","file",420,0,3,"ID"]', time=1e300)
    assert "bad.snapshot is malformed" in ferrule_store("list").err


@pytest.mark.parametrize(
    ("keys", "tip"), [([Key("\udc80", b"x", 0, "", 1)], []), ([Key("a", b"x", float("nan"), "", 1)], []), ([], [1])]
)
def test_a_malformed_key_or_tip_is_damage_to_its_pack_alone(builds, keys, tip):
    store = Store("store", create=True)
    with store.new_pack() as pack:
        pack.contents.keys.extend(keys)
        pack.contents.tip.extend(tip)
        pack.finish()
    add_snapshot(store, "one", "one")
    verdict = verify(store)
    assert PACK in verdict.problems[0] and not verdict.snapshots


def test_a_key_that_is_not_unicode_is_refused_before_it_is_written():
    store = Store("store", create=True)
    with pytest.raises(FerruleError, match="not valid Unicode"):
        store.put(os.fsdecode(b"\xff"), b"value")
    store.put("key", b"value")
    assert store.get("key") == b"value" and not verify(store).problems


@pytest.mark.parametrize("name", ["1.pack", "9" * 30 + ".pack"])
def test_other_files_among_the_packs_are_ignored(name):
    Store("store", create=True).put("key", b"value")
    write(f"store/packs/{name}", Path(PACK).read_bytes())
    Store("store").put("other", b"more")
    assert Store("store").get("key") == b"value" and not verify(Store("store")).problems
