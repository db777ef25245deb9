import os
import random
import time
from pathlib import Path

import pytest

from ferrule.store import adding, pools
from ferrule.store.capture import add_snapshot
from ferrule.store.collect import collect
from ferrule.store.restore import restore_snapshot
from ferrule.store.store import Store
from tests.support.commands import run, write
from tests.support.store import ask, ferrule_store, tree


def test_a_snapshot_keeps_names_modes_links_and_times(builds):
    write("one/empty", "")
    write("one/new\nline é.txt", "x")
    write(os.fsdecode(b"one/latin-\xe9"), "y")
    os.makedirs("one/hollow/inside")
    os.symlink("obj", "one/to-folder")
    os.symlink("../nowhere", "one/dangling")
    os.chmod("one/notes.txt", 0o751)
    os.utime("one/empty", ns=(0, 123_456_789_123))
    os.chmod("one/obj", 0o555)
    assert "7 files" in ferrule_store("add", "feature/x 1", "one").out
    for _ in range(2):  # the second time over the first
        ferrule_store("restore", "feature/x 1", "out")
        assert tree("out") == tree("one")


def test_list_diff_and_stats(builds):
    ferrule_store("add", "one", "one")
    write("two/added", "new")
    os.remove("two/notes.txt")
    ferrule_store("add", "two", "two")
    assert ask("add", "again", "one")["stored"] == 0
    assert [snapshot["name"] for snapshot in ask("list")] == ["one", "two", "again"]
    assert ferrule_store("list").out.splitlines()[1].endswith("  two")
    assert ferrule_store("diff", "one", "two").out.splitlines()[:3] == ["+ added", "- notes.txt", "M obj/elf5.o"]
    assert not any(ask("diff", "one", "again").values())
    stats = ask("stats", "--streams")
    assert (
        stats["stored"]
        == sum(stats["where"].values())
        == sum(p.stat().st_size for p in Path("store").rglob("*") if p.is_file())
    )
    assert stats["original"] > stats["distinct"] > 3 * stats["stored"] and stats["streams"]["blocks: names"] > 0
    assert stats["objects"]["macho"] == 2 and "coff objects' own streams, as deltas" in stats["where"]
    assert "shared blocks" in ferrule_store("stats").out


def test_long_commands_show_progress(builds):
    for command in (["add", "one", "one"], ["restore", "one", "out"], ["verify"], ["gc"]):
        assert f"{command[0]}:   0%" in ferrule_store("--progress", *command).err
    assert ferrule_store("verify").err == ""


def test_mistakes_get_clear_errors(builds):
    assert "there is no store in store" in ferrule_store("list", status=1).err
    assert "absent: No such file" in ferrule_store("add", "x", "absent", status=1).err and not os.path.exists("store")
    assert (
        "is not a store, and is not empty" in run("ferrule", "store", "--dir", "two", "add", "x", "one", status=1).err
    )
    ferrule_store("add", "one", "one")
    assert "already has a snapshot named one" in ask("add", "one", "two", status=1)["errors"][0]
    assert "no snapshot named other" in ferrule_store("remove", "one", "other", status=1).err
    assert "has no obj/x.o" in ferrule_store("restore", "one", "out", "obj/x.o", status=1).err
    assert "is not like 10G" in ferrule_store("gc", "--max-size", "ten", status=2).err
    assert "there is no command stor" in run("ferrule", "stor", status=2).err
    ferrule_store("add", "one", "two", "--replace")
    ferrule_store("restore", "one", "out")
    assert tree("out") == tree("two")
    write("store/format", "ferrule store 3\n")
    assert "reads up to version 2" in ferrule_store("list", status=1).err


def test_the_store_and_pipes_are_left_out_of_a_snapshot():
    write("file", "x")
    os.mkfifo("pipe")
    assert "skipped pipe" in ferrule_store("add", "here", ".").err
    assert ask("list")[0]["files"] == 1


def test_one_object_restores_without_reading_the_others(builds, monkeypatch):
    monkeypatch.setattr(pools, "GROUP_MEMORY", 1)
    add_snapshot(Store("store", create=True, threads=1), "one", "one")
    store, read = Store("store"), []
    original = store.packs.read
    monkeypatch.setattr(store.packs, "read", lambda place: read.append(place) or original(place))
    restore_snapshot(store, "one", "out", ["obj/elf5.o"])
    assert sorted(tree("out")) == [".", "obj", "obj/elf5.o"]
    assert tree("out")["obj/elf5.o"] == tree("one")["obj/elf5.o"]
    assert len(read) == 3 and len(store.index.groups()) == 3  # the manifest, the object and one group


def test_gc_frees_blocks_and_keeps_deltas_whose_bases_go(builds):
    for name in builds:
        ferrule_store("add", name, name)
    before = ask("stats")
    assert ask("remove", "one", "two") == {"removed": ["one", "two"]}
    ferrule_store("gc")
    after = ask("stats")
    assert (
        after["blocks"] < before["blocks"]
        and after["stored"] < before["stored"]
        and len(os.listdir("store/packs")) == 1
    )
    ferrule_store("add", "one", "one")
    for name in ("one", "three"):
        ferrule_store("restore", name, f"out/{name}")
        assert tree(f"out/{name}") == tree(name)
    ferrule_store("remove", "one", "three")
    ferrule_store("gc")
    assert ask("stats")["objects"] == {} and ask("verify")["problems"] == []


def test_gc_by_size_and_by_age(monkeypatch):
    now = time.time()
    for days in range(5, 0, -1):
        write("build/noise", random.Random(days).randbytes(100_000))
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now - days * 86400)
            add_snapshot(Store("store", create=True), f"{days} days", "build")
    assert ask("gc", "--max-age", "4.5d")["removed"] == ["5 days"]
    done = ask("gc", "--max-size", "250k")
    assert done["removed"] == ["4 days", "3 days"] and done["size_after"] <= 250_000
    assert "the newest snapshot is kept" in ferrule_store("gc", "--max-size", "1").err
    ferrule_store("restore", "1 days", "out")
    assert tree("out") == tree("build")


@pytest.mark.parametrize("name", ["", "same"])
def test_objects_under_keys_in_any_order(builds, name):
    objects = {str(path): path.read_bytes() for path in Path().rglob("*.o")}
    store = Store("store", create=True)
    for key in random.Random(name).sample(sorted(objects), len(objects)):
        store.put(key, objects[key], name=name)
    for number in range(30):  # more versions than one chain of deltas may have
        objects["log"] = b"line\n" * 100 + b"%d" % number
        store.put("log", objects["log"], name="log")
    assert max(record.chain for record in store.index.objects()) <= adding.LONGEST_CHAIN
    collect(Store("store"))
    assert {key: store.get(key) for key in objects} == objects and store.get("other") is None
    assert collect(store, max_age=0).removed_keys == len(objects) and store.get("log") is None
