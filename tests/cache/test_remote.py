"""Buckets, on a real SeaweedFS."""

import http.client
import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from ferrule.core.errors import FerruleError
from ferrule.store.collect import collect
from ferrule.store.remote import head
from ferrule.store.remote.bucket import Bucket, BucketError
from ferrule.store.remote.lease import LeaseLostError
from ferrule.store.remote.store import open_remote
from ferrule.store.store import Store
from ferrule.store.verify import verify
from tests.support.cache import wait_until
from tests.support.commands import run, write
from tests.support.seaweed import BUCKET, Seaweed
from tests.support.store import ask, ferrule_store, tree


def noise(seed, size=20_000):
    return random.Random(seed).randbytes(size)


@pytest.fixture(scope="session")
def running_service(tmp_path_factory):
    service = Seaweed(tmp_path_factory.mktemp("seaweed"))
    yield service
    service.kill()


@pytest.fixture
def service(running_service, monkeypatch, own_settings):
    for name, value in running_service.environment.items():
        monkeypatch.setenv(name, value)
    if running_service.process is None:
        running_service.start()
    return running_service


@pytest.fixture
def url(service, tmp_path):
    return f"s3://{BUCKET}/teams/{tmp_path.name}"


def remote(folder, url, **options):
    return open_remote(Store(folder, create=True), url, **options)


def test_a_writer_is_killed_and_another_machine_takes_over(serve, url, objects):
    writer = serve("--remote", url, "--lease", "2s", folder="writer")
    reader = serve("--remote", url, "--read-only", folder="reader")
    with pytest.raises(FerruleError, match="has a writer on"), remote("second", url, write=True):
        pass
    writer.put("object", objects[0])
    assert wait_until(lambda: reader.get("object")) == objects[0] and reader.ask("PUT", "key", b"")[0] == 403
    answered, tried = [], []

    def client(number):
        with suppress(OSError, http.client.HTTPException):
            for turn in range(10_000):
                tried.append(key := f"{number}/{turn}")
                writer.put(key, noise(key))
                answered.append(key)

    with ThreadPoolExecutor(8) as pool:
        clients = pool.map(client, range(8))
        wait_until(lambda: len(answered) > 40)
        writer.kill()
        list(clients)
    shutil.rmtree("writer")
    assert all(reader.get(key) in (None, noise(key)) for key in tried)
    wait_until(lambda: can_write("second", url))
    serve("--remote", url, folder="second")
    wait_until(lambda: reader.get(answered[-1]))
    assert all(reader.get(key) == noise(key) for key in answered)
    assert all(reader.get(key) in (None, noise(key)) for key in tried)


def can_write(folder, url):
    with suppress(FerruleError), remote(folder, url, write=True):
        return True
    return False


def test_the_service_is_down_for_a_while(serve, service, url):
    writer = serve("--remote", url, "--lease", "1s", folder="writer")
    reader = serve("--remote", url, "--read-only", folder="reader")
    writer.put("seen", noise(1))
    wait_until(lambda: reader.get("seen"))
    writer.put("unpacked", noise(2))
    service.kill()
    try:
        assert writer.ask("PUT", "during", noise(3))[0] == 503
        assert [writer.get("seen"), writer.get("unpacked"), reader.get("seen")] == [noise(1), noise(2), noise(1)]
        assert reader.ask("GET", "unpacked")[0] in (404, 503) or reader.get("unpacked") == noise(2)
    finally:
        service.start()
    wait_until(lambda: writer.ask("PUT", "after", noise(4))[0] == 201)
    wait_until(lambda: reader.ask("GET", "after")[0] == 200)
    writer.stop()
    with remote("new", url) as store:
        assert list(map(store.get, ("seen", "unpacked", "during", "after"))) == [noise(1), noise(2), None, noise(4)]
        assert not verify(store).problems


def test_the_writer_evicts_and_readers_follow(serve, service, url):
    writer = serve("--remote", url, "--max-size", "300k", folder="writer")
    reader = serve("--remote", url, "--read-only", "--memory", "0", folder="reader")
    writer.put("old", noise("old", 200_000))
    wait_until(lambda: reader.get("old"))
    writer.put("new", noise("new", 200_000))
    wait_until(lambda: reader.get("old") is None and reader.get("new") == noise("new", 200_000))
    wait_until(lambda: sum(service.sizes(url).values()) < 300_000)
    wait_until(lambda: sum(map(os.path.getsize, Path("reader").glob("remotes/*/packs/*"))) < 300_000)


def test_a_server_that_lost_its_lease_stops(serve, url):
    writer = serve("--remote", url, "--lease", "1s", folder="writer")
    writer.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: can_write("second", url))
    writer.process.send_signal(signal.SIGCONT)
    assert writer.process.wait(60) == 1 and "the lease has passed" in writer.log()


def test_a_writer_that_lost_its_lease_cannot_damage_the_bucket(service, url):
    with remote("first", url, write=True, lease=1000) as first:
        first.put("key", b"first")
        shutil.copytree("first", "clone")  # which takes the lease at once, as if the first had died
        with remote("clone", url, write=True) as second:
            second.put("other", b"second")
        before = service.sizes(url)
        for action in (
            lambda: collect(first, max_age=0),
            lambda: first.put("key", b"late"),
            lambda: first.packs.delete([1]),
        ):
            first.view.held.lost_to = None  # each time it has yet to find out
            with pytest.raises(LeaseLostError):
                action()
    assert before.items() < service.sizes(url).items()
    with remote("first", url, write=True) as again:
        assert [again.get("key"), again.get("other")] == [b"first", b"second"] and not verify(again).problems
    assert service.sizes(url).keys() == before.keys()  # what it uploaded in vain is gone


def test_a_commit_whose_answer_was_lost_is_undone_by_the_next(url, monkeypatch):
    with remote("writer", url, write=True) as writer, remote("reader", url) as reader:

        def unanswered(*arguments):
            Bucket.swap(writer.view.bucket, *arguments)
            raise BucketError(0, "timed out")

        with monkeypatch.context() as patch, pytest.raises(BucketError):
            patch.setattr(writer.view.bucket, "swap", unanswered)
            writer.put("key", b"one")
        reader.catch_up()
        assert reader.get("key") == b"one"
        writer.put("key", b"two")
        reader.catch_up()
        assert reader.get("key") == b"two" and reader.packs.numbers() == [1]


def test_writing_is_refused_where_it_would_not_be_safe(service, url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "swap", lambda bucket, key, data, tag: bucket.put(key, data))
        with pytest.raises(FerruleError, match="ignores If-Match"), remote("store", url, write=True):
            pass
    with remote("store", url, write=True) as store:
        store.put("key", b"value")
    Bucket(url).delete("head")
    with pytest.raises(FerruleError, match="head is missing"), remote("store", url, write=True):
        pass
    assert "NoSuchBucket" in ferrule_store("list", "--remote", "s3://no-such-bucket", status=1).err


@pytest.mark.parametrize("field", [{"expires": "soon"}, {"epoch": None}, {"snapshots": {"a.snapshot": 1}}])
def test_a_malformed_head_is_damage(field):
    with pytest.raises(FerruleError, match="head is malformed"):
        head.decode_head(head.EMPTY._replace(**field).encode(), "head")


def test_a_reader_rebuilds_its_index_and_its_copies(url):
    with remote("writer", url, write=True) as store:
        store.put("key", noise(1, 700_000))
    for spoilt in ("nothing", "index.db", "packs/*", "head"):
        for path in Path("reader").glob(f"remotes/*/{spoilt}"):
            path.write_bytes(b"spoilt" * 1000)
        with remote("reader", url) as store:
            assert store.get("key") == noise(1, 700_000)


def test_push_and_pull_send_only_what_is_missing(service, url, objects):
    for name, content in zip(("one", "two"), objects, strict=True):
        write(f"{name}/object.o", content)
        write(f"{name}/large", noise("large", 2_000_000) * 9)
        ferrule_store("add", name, name)
    assert ask("push", "one", "--remote", url)[0]["objects"] == 2
    first = sum(service.sizes(url).values())
    assert [copied["objects"] for copied in ask("push", "--remote", url)] == [0, 1]
    assert sum(service.sizes(url).values()) - first < len(objects[1]) / 4

    def other(*arguments, **options):
        return run("ferrule", "store", "--dir", "other", *arguments, **options)

    other("add", "two", "one")
    assert "--replace" in other("pull", "--remote", url, status=1).err
    assert "two: 1 new files" in other("pull", "two", "--replace", "--remote", url).out
    assert sum(map(os.path.getsize, Path("other").glob("remotes/*/packs/*"))) < first / 3
    other("restore", "two", "out")
    assert tree("out") == tree("two")
    ask("remove", "one", "--remote", url)
    ask("gc", "--remote", url)
    assert [found["name"] for found in ask("list", "--remote", url)] == ["two"]
    assert ask("verify", "--remote", url)["problems"] == [] and len(ask("list")) == 2
