import hashlib
import itertools
import json
import os
import shutil
import sqlite3
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from ferrule.core.errors import FerruleError
from ferrule.store import manifests, snapshots
from ferrule.store.capture import add_snapshot
from ferrule.store.collect import collect
from ferrule.store.damage import checksum_of, with_checksum
from ferrule.store.envelopes.entries import open_entry
from ferrule.store.restore import restore_snapshot
from ferrule.store.server.cache import Limits
from ferrule.store.server.upkeep import open_cache
from ferrule.store.store import Store
from ferrule.store.verify import verify
from tests.support.commands import run, write
from tests.support.store import ask, ferrule_store, tree

KILLED = 99
# Runs a command, and ends the process without any clean-up just before its Nth change to the disk.
DYING = f"""
import os, sys
from ferrule.cli.store import main
from ferrule.store.index import Index
from ferrule.store.packs import PackWriter
left = int(sys.argv[1])
def dying(function):
    def call(*arguments, **options):
        global left
        left -= 1
        if left < 0:
            os._exit({KILLED})
        return function(*arguments, **options)
    return call
os.fsync, os.replace, os.unlink = map(dying, (os.fsync, os.replace, os.unlink))
PackWriter.finish, Index.enter_packs = dying(PackWriter.finish), dying(Index.enter_packs)
main(["--dir", "store", *sys.argv[2:]])
"""


def fill(names):
    store = Store("store", create=True)
    for name in names:
        add_snapshot(store, name, name)
    store.index.close()


def assert_restores(*names):
    for name in names:
        shutil.rmtree("out", ignore_errors=True)
        restore_snapshot(Store("store"), name, "out")
        assert tree("out") == tree(name)


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 0x10
    Path(path).write_bytes(data)


@pytest.mark.parametrize("command", [["add", "three", "three"], ["gc"]], ids=["add", "gc"])
def test_a_kill_at_any_point_loses_nothing(builds, command):
    fill(["one", "two"])
    snapshots.remove_snapshots(Store("store"), ["one"])
    os.rename("store", "start")
    for step in itertools.count():
        shutil.rmtree("store", ignore_errors=True)
        shutil.copytree("start", "store")
        status = run(sys.executable, "-c", DYING, step, *command, status=None).status
        assert_restores("two")
        for name in ("one", "three"):
            add_snapshot(Store("store"), name, name, replace=True)
        collect(Store("store"))
        assert_restores(*builds)
        assert not verify(Store("store")).problems and not list(Path("store").rglob("*.tmp"))
        if status != KILLED:
            break
    assert status == 0 and step > 6


def test_a_kill_while_the_store_is_being_made(builds):
    for step in range(4):
        shutil.rmtree("store", ignore_errors=True)
        run(sys.executable, "-c", DYING, step, "add", "one", "one", status=KILLED)
        fill(["one"])
        assert_restores("one")


@pytest.mark.parametrize("limit", [0, 2000, 12_000])
def test_writes_that_fail_as_on_a_full_disk(builds, limit):
    fill(["one", "two"])
    ferrule_store("remove", "one")
    write("three/noise", os.urandom(20_000))
    os.remove("store/index.db")
    limited = f"import resource, sys; from ferrule.cli.store import main; import io; sys.stdout = sys.stderr = io.StringIO(); resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit})); main(['--dir', 'store', *sys.argv[1:]])"
    for command, status in ((["add", "three", "three"], 1), (["gc"], 1), (["verify"], 0)):
        run(sys.executable, "-c", limited, *command, status=status)
    assert [snapshot["name"] for snapshot in ask("list")] == ["two"] and not list(Path("store").rglob("*.tmp"))
    fill(["three"])
    assert_restores("two", "three")


def test_processes_add_restore_and_collect_at_once(builds):
    def user(name):
        for turn in range(3):
            ferrule_store("add", f"{name} {turn}", name)
            if turn:
                ferrule_store("remove", f"{name} {turn - 1}")
            ferrule_store("gc")
            ferrule_store("restore", f"{name} {turn}", f"out/{name} {turn}")
            assert tree(f"out/{name} {turn}") == tree(name)
            write(f"{name}/notes.txt", f"{name} {turn}")
            os.remove(sorted(Path(name, "obj").iterdir())[0])

    with ThreadPoolExecutor(len(builds)) as pool:
        list(pool.map(user, builds))
    assert len(ask("list")) == 3 and ask("verify")["problems"] == []


def test_verify_finds_a_flipped_bit_anywhere_and_knows_what_it_affects(builds):
    fill(["one", "two"])
    for path in [*Path("store/packs").iterdir(), *Path("store/snapshots").iterdir()]:
        size = path.stat().st_size
        for offset in {*range(0, size, size // 7), size - 1, size - 12, size - 30}:
            flip(path, offset)
            verdict = verify(Store("store"))
            assert any(path.name in problem for problem in verdict.problems), (path, offset)
            for name in ("one", "two"):
                if name in verdict.snapshots:
                    with pytest.raises(FerruleError):
                        restore_snapshot(Store("store"), name, "partly")
                else:
                    assert_restores(name)
            flip(path, offset)
    assert not verify(Store("store")).problems


@pytest.mark.parametrize("part", ["objects", "groups"])
def test_damage_is_named_spares_the_rest_and_is_repaired_by_adding_again(builds, part):
    fill(["one", "two"])
    store = Store("store")
    victim = next(item for item in getattr(store.packs.contents(2), part) if item.pool)
    flip(store.packs.path(2), victim.place.offset + 5)
    result = ferrule_store("verify", status=1)
    assert "snapshot two cannot restore obj/" in result.out and "snapshot one" not in result.out
    assert "cannot restore obj/" in ferrule_store("restore", "two", "partly", status=1).err
    assert tree("partly").items() > {(path, facts) for path, facts in tree("two").items() if path == "notes.txt"}
    assert tree("partly").items() < tree("two").items()
    ferrule_store("add", "again", "two")
    assert_restores("one", "two")
    ferrule_store("gc")
    if part == "objects":
        assert ask("verify")["problems"] == []
    assert_restores("one", "two")


def test_an_object_is_checked_against_its_hash(builds, monkeypatch):
    fill(["one"])
    store = Store("store")
    monkeypatch.setattr(store.reader, "rebuild", lambda *_: b"wrong")
    with pytest.raises(FerruleError, match="does not match its hash"):
        restore_snapshot(store, "one", "out")
    assert os.listdir("out/obj") == []


@pytest.mark.parametrize(
    "listing", [b"[]", b"{", b'{"objects":[],"groups":[[1,2,3,4,1e99,[0,0,0]]],"keys":[]}', bytes(9 << 20)], ids=len
)
def test_a_malformed_list_with_a_good_checksum_is_damage(listing):
    Store("store", create=True)
    frame = zstandard.compress(listing)
    write("store/packs/00000001.pack", b"FRLPACK1" + frame + struct.pack("<QQ", len(frame), checksum_of(frame)))
    write("store/snapshots/bad.snapshot", with_checksum(listing[:100]))
    assert [problem.count("is malformed") for problem in verify(Store("store")).problems] == [1, 1]


def test_gc_deletes_nothing_while_it_cannot_tell_what_is_needed(builds):
    fill(["one", "two"])
    flip("store/snapshots/one.snapshot", 20)
    assert "snapshot one is damaged, so nothing was collected" in ferrule_store("gc", status=1).err
    flip("store/snapshots/one.snapshot", 20)
    assert_restores("one", "two")


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_the_index_is_rebuilt_from_the_packs(builds, content):
    fill(builds)
    os.remove("store/index.db")
    if content is not None:
        write("store/index.db", content)
    assert_restores(*builds)
    assert os.path.getsize("store/index.db") > 2000


def test_restoring_does_not_write_through_links_that_were_there(builds):
    fill(["one"])
    write("outside/file", "mine")
    os.mkdir("out")
    os.symlink("../outside", "out/obj")
    os.link("outside/file", "out/notes.txt")
    before = tree("outside")
    ferrule_store("restore", "one", "out")
    assert tree("outside") == before and tree("out") == tree("one")


@pytest.mark.parametrize("path", ["../outside/file", "{}/outside/file", "link/file", "a/../../outside/file"])
def test_a_manifest_cannot_lead_outside(path):
    store = Store("store", create=True)
    os.mkdir("outside")
    with store.using(), store.batch() as batch:
        link = manifests.Entry("link", manifests.LINK, 0o777, 0, 0, "../outside")
        file = manifests.Entry(path.format(os.getcwd()), manifests.FILE, 0o644, 0, 1, batch.add(b"x", b"").hex())
        manifest = batch.add(manifests.line_of(link) + manifests.line_of(file), b"")
    snapshots.write_snapshot(store, snapshots.Snapshot("bad", 0, manifest.hex(), 1, 1), replace=False)
    os.mkdir("out")
    os.symlink("../outside", "out/link")
    ferrule_store("restore", "bad", "out", status=1)
    assert os.listdir("outside") == []


def test_version_1_is_raised_by_the_first_write_and_not_by_reading(builds):
    shutil.copytree(Path(__file__).parent / "version1/store", "store")
    with closing(sqlite3.connect("store/index.db")) as index:  # as version 1 left it
        index.execute("CREATE TABLE IF NOT EXISTS keys (key PRIMARY KEY, id, time, pack)")
    before = {path: path.read_bytes() for path in Path("store").rglob("*") if path.is_file()}
    ferrule_store("restore", ask("list")[0]["name"], "out")
    assert ask("verify")["problems"] == [] and all(path.read_bytes() == data for path, data in before.items())
    ferrule_store("add", "one", "one")
    assert Path("store/format").read_text() == "ferrule store 2\n" and Store("store").get("a key") == b"a value"
    assert {path.name for path, data in before.items() if path.read_bytes() != data} == {"format", "index.db"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_version_opens_and_takes_more(builds, version):
    """Never make these stores again: they stand for those that users have."""
    kept = Path(__file__).parent / f"version{version}"
    shutil.copytree(kept / "store", "store")
    ferrule_store("add", "one", "one")
    for _ in range(2):
        for name, sums in json.loads((kept / "sha256.json").read_text()).items():
            ferrule_store("restore", name, name)
            files = (path for path in Path(name).rglob("*") if path.is_file() and path.parent.name != "small")
            assert {str(p.relative_to(name)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files} == sums
        ferrule_store("gc")
    assert Store("store").get("a key") == b"a value" and ask("verify")["problems"] == []


def test_the_sheaves_envelopes_and_journal_of_version_2_are_read():
    shutil.copytree(Path(__file__).parent / "version2/store", "store")
    ferrule_store("restore", "first", "first")
    ferrule_store("restore", "second", "second")
    assert [Path(f"second/small/{n}").read_text() for n in range(1000)] == [f"{n % 3}\n" for n in range(1000)]
    inside = Path("first/obj/elf5.o").read_bytes()
    with open_cache(Store("store"), Limits()) as cache:
        assert [cache.get("in the journal"), cache.get("removed")] == [b"not yet packed", None]
        for key, files in (("12/3", [inside, b"a warning"]), ("a/b/c/abc0", [inside])):
            opened = open_entry(key, cache.get(key), 1 << 20)
            assert [opened.data[start:end] for start, end in opened.files] == files


def test_a_record_is_read_whole_though_the_system_gives_it_in_portions(monkeypatch):
    """As Linux does from 2 GiB on."""
    value, pread = os.urandom(5000), os.pread
    Store("store", create=True).put("key", value)
    monkeypatch.setattr(os, "pread", lambda file, size, offset: pread(file, min(size, 1000), offset))
    assert Store("store").get("key") == value
