"""Packing, merging and evicting, step by step in this process."""

import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule.store import adding, merging
from ferrule.store.collect import collect, evict_keys
from ferrule.store.server import backlog
from ferrule.store.server.cache import Limits
from ferrule.store.server.helper import Helper
from ferrule.store.server.journal import Change, FolderJournal, decode, encode
from ferrule.store.server.upkeep import open_cache
from ferrule.store.store import Store
from ferrule.store.verify import verify


def fill(entries):
    with open_cache(Store("store", create=True), Limits()) as cache:
        for key, value in entries.items():
            (cache.remove(key) if value is None else cache.put(key, value)).result()


def test_small_packs_are_merged_and_removed_keys_stay_removed(objects, monkeypatch):
    fill({"large": os.urandom(60_000), "removed": b"1", "changed": b"2"})
    for entries in ({"removed": None}, {"changed": objects[0]}, {"changed": objects[1]}):
        fill(entries)
    monkeypatch.setattr(merging, "SMALL_PACK", 50_000)
    monkeypatch.setattr(merging, "MOST_SMALL_PACKS", 2)
    store = Store("store")
    store.refresh()
    merging.merge_small_packs(store)
    assert store.packs.numbers() == [1, 5]
    for _ in ("the index as it was kept up", "as it is rebuilt"):
        assert [store.get("removed"), store.get("changed")] == [None, objects[1]] and not verify(store).problems


def test_hits_go_on_and_are_right_while_packs_are_replaced(objects):
    fill({"gone": objects[0], "kept": objects[1]})
    done = threading.Event()
    with open_cache(Store("store"), Limits(memory=0), read_only=True) as cache, ThreadPoolExecutor() as pool:

        def read():
            while not done.is_set():
                assert cache.get("kept") == objects[1]

        readers = [pool.submit(read) for _ in range(2)]
        try:
            for turn in range(5):
                fill({"gone": None})
                collect(Store("store"))
                assert not os.path.exists(cache.store.packs.path(3 * turn + 1))
                fill({"gone": objects[0]})
        finally:
            done.set()
        for reader in readers:
            reader.result()


def test_an_edit_in_the_same_pack_is_coded_against_the_original(objects):
    with open_cache(store := Store("store", create=True, threads=1), Limits()) as cache:
        for number, data in enumerate(objects):
            cache.put(f"{number}", data)
    original, edit = store.index.objects("ORDER BY rowid")
    assert edit.base == original.id and store.get("1") == objects[1]


def test_a_damaged_entry_does_not_stop_eviction(objects):
    fill({"old": os.urandom(90_000)})
    fill({"damaged": objects[0], "sound": b"value"})
    store = Store("store")
    record = next(record for record in store.packs.contents(2).objects if record.pool)
    with open(store.packs.path(2), "r+b") as pack:
        pack.seek(record.place.offset + 9)
        pack.write(b"damage")
    evict_keys(store, 80_000, None)
    assert list(map(store.get, ("old", "damaged", "sound"))) == [None, None, b"value"] and not verify(store).problems


def test_an_entry_that_breaks_a_splitter_is_kept_unsplit(objects, monkeypatch):
    monkeypatch.setattr(adding.Batch, "try_split", lambda *_: {}["a fault"])
    fill({"key": objects[0]})
    assert Store("store").get("key") == objects[0]


def test_a_log_cut_anywhere_gives_its_whole_changes():
    changes = [Change("a", b"value", 1.5), Change("b", None, 2.5), Change("c", b"", 3.5)]
    log = encode(changes)
    for size in range(len(log) + 1):
        assert list(decode(log[:size])) == [c for n, c in enumerate(changes, 1) if len(encode(changes[:n])) <= size]
    assert list(decode(log.replace(b"value", b"wrong"))) == changes[1:]


def test_writes_that_arrive_together_share_a_commit():
    waiting = backlog.Backlog(FolderJournal("./journal"))
    with waiting.state:  # as if a sync were under way
        writes = [waiting.submit(f"{number}", b"value") for number in range(32)]
        assert not any(write.done() for write in writes)
    waiting.close()
    assert all(write.done() for write in writes) and waiting.commits <= 2


def test_a_full_backlog_refuses_writes_until_it_is_packed(monkeypatch):
    monkeypatch.setattr(backlog, "LARGEST_BACKLOG", 100)
    monkeypatch.setattr(backlog, "LONGEST_WAIT", 0)
    waiting = backlog.Backlog(FolderJournal("./journal"))
    waiting.submit("first", bytes(100)).result()
    with pytest.raises(OSError, match="too many writes"):
        waiting.submit("second", b"").result()
    with waiting.taken() as changes:
        assert [change.key for change in changes] == ["first"]
    waiting.submit("third", b"").result()
    waiting.close()


def test_the_helpers_requests_that_a_build_does_not_make():
    def put(flags, value):
        return b"\1\2ke" + struct.pack("=BQ", flags, len(value)) + value

    ours, theirs = socket.socketpair()
    with open_cache(Store("store", create=True), Limits(max_entry_size=10)) as cache, ours:
        ours.sendall(put(0, b"one") + put(0, b"two") + put(1, bytes(11)) + b"\0\2ke" + b"\2\2ke" * 2 + b"\0\2ke\x09")
        helper = Helper(cache, None)
        helper.connections.add(theirs)
        helper.converse(theirs)
        answers = ours.recv(1000)
    assert answers.startswith(b"\1\1\0" + b"\0\1\2") and b"--max-entry-size" in answers
    assert answers.endswith(b"\0" + struct.pack("=Q", 3) + b"one\0\1\1" + b"\2\x15there is no request 9")
