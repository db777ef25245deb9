import os
import random
import shutil

import pytest

from ferrule.api import FerruleError
from ferrule.api.store import Store
from tests.support.commands import write
from tests.support.store import ferrule_store, tree


def make_many(builds):
    os.rename("one", "many")
    for number in range(1200):
        write(f"many/{number // 100}/{number}.txt", random.Random(number).randbytes(number % 300))
    os.chmod("many/3/333.txt", 0o751)


def test_many_small_files_share_objects_and_an_edit_costs_little(builds):
    make_many(builds)
    store = Store("store", create=True)
    first = store.add("first", "many")
    objects = store.statistics().objects
    assert objects["plain"] < 20 and objects["coff"] == objects["macho"] == 1
    before = tree("many")
    write("many/5/555.txt", "changed")
    write("many/0/new.txt", "new")
    assert store.add("second", "many").stored < first.stored / 20
    assert {kind: paths for kind, paths in store.diff("first", "second").items() if paths} == {
        "added": ["0/new.txt"],
        "changed": ["5/555.txt"],
        "time": ["0"],
    }
    store.restore("first", "first")
    assert tree("first") == before
    store.remove("first")
    store.collect()
    assert [entry.path for entry in store.restore("second", "part", ["5/556.txt"])] == ["5/556.txt"]
    assert tree("part")["5/556.txt"] == before["5/556.txt"]
    other = Store("other", create=True)
    store.copy_to(other, "second")
    other.restore("second", "second")
    assert tree("second") == tree("many") and not store.verify().problems


def test_damage_to_a_sheaf_names_its_files_and_spares_the_others(builds):
    make_many(builds)
    shutil.rmtree("many/obj")
    ferrule_store("add", "many", "many", "--threads", "1")
    with open("store/packs/00000001.pack", "r+b") as pack:
        pack.seek(100)
        pack.write(b"damage")
    lost = Store("store").verify().snapshots["many"]
    ferrule_store("restore", "many", "out", status=1)
    assert 0 < len(lost) < 1000 and tree("many").keys() - tree("out").keys() == set(lost)


def test_small_files_keep_odd_names_modes_and_times(builds):
    make_many(builds)
    for name, modified in ((os.fsdecode(b'"\\\n\xff'), -1_500_000_001), ("late", 10**19 + 7)):
        os.utime(write(f"many/2/{name}", "odd"), ns=(0, modified))
    os.chmod("many/2/late", 0o4750)
    store = Store("store", create=True)
    store.add("many", "many")
    write("out/2/late", "in the way")
    assert all(entry.sheaf for entry in store.restore("many", "out") if entry.path.startswith("2/"))
    assert tree("out") == tree("many")


def test_a_small_file_that_cannot_be_written_is_named_and_leaves_nothing(builds):
    make_many(builds)
    ferrule_store("add", "many", "many")
    write("out/5/555.txt/inside", "")
    assert "cannot write out/5/555.txt" in ferrule_store("restore", "many", "out", status=1).err
    assert not [path for path in tree("out") if path.endswith(".tmp")]


@pytest.mark.parametrize("change", ["grows", "is rewritten", "becomes a pipe"])
def test_a_file_that_changes_after_the_listing(builds, change):
    make_many(builds)
    path, changed = "many/0/99.txt", []  # in the last folder that is listed

    def change_once(done, total):
        if not changed:
            changed.append(os.stat("many/0").st_mtime_ns)
            os.remove(path)
            os.mkfifo(path) if change == "becomes a pipe" else write(path, "x" * (500 if change == "grows" else 99))
            os.utime("many/0", ns=(0, changed[0]))

    store = Store("store", create=True, threads=1)
    if change == "becomes a pipe":
        with pytest.raises(FerruleError, match="stopped being a file"):
            store.add("many", "many", progress=change_once)
    else:
        store.add("many", "many", progress=change_once)
        store.restore("many", "out")
        assert tree("out") == tree("many")
