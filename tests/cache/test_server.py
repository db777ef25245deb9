import base64
import hashlib
import http.client
import os
import random
import socket
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import pytest
import zstandard

from ferrule.store.server.cache import Limits
from ferrule.store.server.upkeep import open_cache
from ferrule.store.store import Store
from tests.support.cache import ccache_entry, sccache_entry, wait_until, without_size
from tests.support.commands import run, write
from tests.support.store import ask, ferrule_store

SCCACHE_KEY = "a/b/c/abc" + "0" * 61


def noise(seed, size=20_000):
    return random.Random(seed).randbytes(size)


def patched(code):
    """Return the command `ferrule store`, with some Python run first."""
    return sys.executable, "-c", f"import os, sys\n{code}\nfrom ferrule.cli.store import main\nmain(sys.argv[1:])"


def test_objects_are_shared_between_the_three_caches(serve, objects):
    content = f"cas/{hashlib.sha256(objects[0]).hexdigest()}"
    server = serve()
    server.put("12/3", ccache_entry(objects[0], b"a warning"))
    server.put("12/4", ccache_entry(objects[1]))
    server.put(SCCACHE_KEY, sccache_entry(obj=objects[0], stderr=b""))
    server.put(content, objects[0])
    server.stop()
    assert ask("stats")["objects"] == {"elf": 2, "composite": 3}
    server = serve()
    assert server.get("12/4") == ccache_entry(objects[1], compress=lambda data: zstandard.compress(data, 1))
    assert server.get(content) == objects[0] and Store("store").get("12/4") == server.get("12/4")
    with zipfile.ZipFile(BytesIO(server.get(SCCACHE_KEY))) as entry:
        found = [(m.filename, m.external_attr >> 16, zstandard.decompress(entry.read(m))) for m in entry.infolist()]
    assert found == [("obj", 0o100751, objects[0]), ("stderr", 0o100751, b"")]


def test_a_library_in_an_entry_shares_its_members(serve, objects):
    run("llvm-ar", "rc", "lib.rlib", write("one.o", objects[0]), write("two.o", objects[1]))
    server = serve()
    server.put(SCCACHE_KEY, sccache_entry(rlib=Path("lib.rlib").read_bytes()))
    server.stop()
    with zipfile.ZipFile(BytesIO(Store("store").get(SCCACHE_KEY))) as entry:
        assert zstandard.decompress(entry.read("rlib")) == Path("lib.rlib").read_bytes()
    assert ask("stats")["objects"]["elf"] == 2


def test_manifests_are_coded_against_one_another():
    manifests = {f"{number}": ccache_entry(noise("headers") + noise(number, 100), kind=1) for number in range(30)}
    for keys in (list(manifests)[:15], list(manifests)[15:]):
        with open_cache(Store("store", create=True, threads=1), Limits()) as cache:
            for key in keys:
                cache.put(key, manifests[key]).result()
    store = Store("store")
    assert store.get("29")[30:-16] == manifests["29"][30:-16] and sum(map(store.packs.size, (1, 2))) < 40_000


def test_anything_else_is_kept_as_it_came(serve, objects):
    entry = ccache_entry(objects[0])
    entries = {
        "empty": b"",
        "wrong/checksum": entry[:-1] + bytes([entry[-1] ^ 1]),
        "wrong/size": ccache_entry(objects[0], declared=99),
        "cut": ccache_entry(objects[0], compress=lambda data: zstandard.compress(data)[:-9]),
        f"cas/{hashlib.sha256(entry).hexdigest()}": entry,
        "not/from/sccache.zip": sccache_entry(obj=objects[0]),
        SCCACHE_KEY + "1": sccache_entry(lambda data: without_size(data)[:-9], obj=objects[0]),
        SCCACHE_KEY + "2": sccache_entry(lambda data: without_size(data) * 2, obj=objects[0]),
        SCCACHE_KEY + "3": sccache_entry(lambda data: zstandard.compress(data) * 2, obj=objects[0]),
        SCCACHE_KEY + "4": sccache_entry(bytes, obj=objects[0]),
        SCCACHE_KEY + "5": sccache_entry(obj=objects[0])[:-5],
        SCCACHE_KEY + "6": b"PK\x03\x04 bytes that no member has" + sccache_entry(),
    }
    server = serve()
    for key, value in entries.items():
        server.put(key, value)
    server.stop()
    server = serve()
    assert {key: server.get(key) for key in entries} == entries


def test_the_methods_and_their_metrics(serve):
    server = serve()
    server.put("a&b", b"old")
    server.wait_for_packing()
    assert server.ask("PUT", "a&b", iter([b"new", b"er"]))[0] == 201 and server.get("a&b?query") == b"newer"
    assert server.ask("HEAD", "a&b") == (200, b"") and server.ask("HEAD", "other")[0] == 404
    status, text = server.ask("PROPFIND", "a&b")
    properties = {element.tag: element.text for element in ElementTree.fromstring(text).iter()}
    assert (status, properties["{DAV:}href"], properties["{DAV:}getcontentlength"]) == (207, "/a&b", "5")
    assert [server.ask(method, "a&b")[0] for method in ("POST", "DELETE", "DELETE", "GET")] == [405, 204, 404, 404]
    assert server.ask("PUT", f"cas/{'0' * 64}", b"something else")[0] == 400
    assert server.ask("PUT", "key", b"x", Content_Encoding="gzip")[0] == 415
    assert server.send(
        b"PUT /k HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
    ).startswith(b"HTTP/1.1 100")
    assert [server.metric(f"{name}_total") for name in ("hits", "misses", "received_bytes")] == [1, 1, 8]
    assert server.metric('request_seconds_count{code="201",method="PUT"}') == 2 and server.metric("stored_bytes")
    server.stop()
    assert ask("stats")["keys"] == 0 and ask("gc") and Store("store").get("a&b") is None


def test_keys_never_become_paths(serve):
    server = serve(folder="deep/store")
    keys = [
        "../../outside",
        "%2e%2e/outside",
        "format",
        "packs/00000001.pack",
        "a'; DROP TABLE keys; --".replace(" ", "+"),
    ]
    assert [server.get(key) for key in keys] == [None] * len(keys)
    for key in keys:
        server.put(key, key.encode())
    assert server.ask("PUT", "k" * 2000, b"")[0] == server.ask("PUT", "metrics", b"")[0] == 400
    assert b" 400 " in server.send(b"GET /\xff HTTP/1.1\r\nHost: localhost\r\n\r\n")
    server.stop()
    assert [Store("deep/store").get(key).decode() for key in keys] == keys and not list(Path().rglob("outside"))


def test_entries_are_limited_before_and_after_decompression(serve):
    server = serve("--max-entry-size", "100k")
    large = bytes(200_000)
    refused = [
        ("plain", large),
        ("chunked", iter([large])),
        ("honest", ccache_entry(large)),
        ("lying", ccache_entry(large, declared=99)),
        ("sizeless", ccache_entry(large, declared=99, compress=without_size)),
        (SCCACHE_KEY, sccache_entry(one=bytes(60_000), two=bytes(60_000))),
    ]
    for key, value in refused:
        assert server.ask("PUT", key, value)[0] == 413 and server.get(key) is None
    server.put("fits", bytes(100_000))
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"PUT /cut HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n12345")
    wait_until(lambda: b'code="400"' in server.get("metrics"))
    assert server.get("cut") is None


def test_tokens(serve):
    write("writers", "\ufeff# the build farm\r\nwrite-one \r\n\r\nwrite-two".encode("utf-16-le"))
    server = serve("--token-file", "writers", "--read-token-file", write("readers", "read-one\n"))
    basic = "Basic " + base64.b64encode(b"user:write-two").decode()
    expected = {
        "Bearer write-one": [201, 200, 200],
        basic: [201, 200, 200],
        "Bearer read-one": [403, 200, 200],
        **{wrong: [401] * 3 for wrong in ("", "Bearer ", "Bearer write-on", "Basic ?", "write-one", "Bearer é")},
    }
    for given, statuses in expected.items():
        requests = [("PUT", "key", b"x"), ("GET", "key"), ("GET", "metrics")]
        assert [server.ask(*request, Authorization=given)[0] for request in requests] == statuses
    assert server.ask("DELETE", "key", Authorization="Bearer read-one")[0] == 403
    assert b" 400 " in server.send(b"GET /key HTTP/1.1\r\nAuthorization: Bearer write-one\x00\r\n\r\n")
    server.stop()
    assert "write-one" not in server.log()
    assert "has no token" in ferrule_store("serve", "--token-file", write("empty", "\n"), status=1).err


def test_without_tokens_only_this_machine_is_served(serve):
    for host in ("0.0.0.0", "::", ""):
        assert "needs a token" in ferrule_store("serve", "--host", host, status=1).err
    assert not os.path.exists("store")
    server = serve()
    assert server.url.startswith("http://127.0.0.1:")
    assert [server.ask("PUT", "k", b"", Host=host)[0] for host in ("example.com", "[::1]:80", "localhost")] == [
        403,
        201,
        201,
    ]


def test_one_server_writes_and_others_read(serve):
    writer = serve()
    assert "another cache server is writing" in ferrule_store("serve", "--port", "0", status=1).err
    assert "cannot listen" in ferrule_store("serve", "--read-only", "--port", writer.port, status=1).err
    reader = serve("--read-only")
    writer.put("key", b"value")
    assert wait_until(lambda: reader.get("key")) == b"value" and reader.ask("PUT", "key", b"")[0] == 403


def test_a_kill_among_32_writers_loses_nothing_that_was_answered(serve):
    server = serve()
    answered = []

    def client(number):
        with suppress(OSError, http.client.HTTPException):
            for turn in range(10_000):
                server.put(key := f"{number}/{turn}", noise(key, 2000))
                answered.append(key)

    with ThreadPoolExecutor(32) as pool:
        clients = pool.map(client, range(32))
        wait_until(lambda: len(answered) > 300)
        server.kill()
        list(clients)
    with open(max(Path("store/journal").iterdir()), "ab") as log:
        log.write(noise("half a change", 100))
    serve().stop()
    store = Store("store")
    assert all(store.get(key) == noise(key, 2000) for key in answered)
    assert len(os.listdir("store/packs")) < 5 and not os.listdir("store/journal")


def test_a_write_is_not_answered_until_it_is_synced(serve):
    failing = "sync = os.fsync\ndef fsync(file):\n  if os.path.exists('full'): raise OSError(28, 'No space')\n  sync(file)\nos.fsync = fsync"
    server = serve(program=patched(failing))
    server.put("before", b"1")
    write("full", "")
    assert server.ask("PUT", "during", b"2")[0] == 503 and server.get("before") == b"1"
    wait_until(lambda: server.metric("upkeep_failures_total"))
    os.remove("full")
    server.put("after", b"3")
    server.kill()
    assert "No space" in server.log()
    assert list(map(serve().get, ("before", "during", "after"))) == [b"1", None, b"3"]


def test_eviction_by_size_spares_what_is_used_and_all_snapshots(serve):
    write("folder/file", noise("snapshot"))
    ferrule_store("add", "kept", "folder")
    server = serve("--max-size", "1M", "--memory", "0")
    for number in range(40):
        server.put(f"{number}", noise(number))
    server.wait_for_packing()
    assert server.metric("evicted_total") == 0 and server.get("0") == noise(0)
    for number in range(40, 60):
        server.put(f"{number}", noise(number))
    wait_until(lambda: server.get("0") == noise(0) and server.metric("evicted_total"))
    kept = [number for number in range(60) if server.get(f"{number}") == noise(number)]
    assert kept == [0, *range(kept[1], 60)] and 30 < len(kept) < 50 and server.metric("stored_bytes") <= 1e6
    assert [snapshot["name"] for snapshot in ask("list")] == ["kept"] and ask("verify")["problems"] == []


def test_eviction_by_age_counts_from_the_last_use(serve):
    clock = "import time\nnow = time.time\ntime.time = lambda: now() + 3600 * os.path.getsize('hours')"
    write("hours", "")
    server = serve("--max-age", "10h", program=patched(clock))
    server.put("used", b"1")
    server.put("unused", b"2")
    server.wait_for_packing()
    os.truncate("hours", 8)
    assert server.get("used") == b"1"
    os.truncate("hours", 16)
    assert server.get("unused") is None and wait_until(lambda: server.metric("evicted_total")) == 1
    assert [Store("store").get(key) for key in ("used", "unused")] == [b"1", None]


def test_damage_is_a_miss_and_a_write_repairs_it(serve, objects):
    server = serve()
    server.put("key", objects[0])
    server.stop()
    record = Store("store").packs.contents(1).objects[0]
    with open("store/packs/00000001.pack", "r+b") as pack:
        pack.seek(record.place.offset + 9)
        pack.write(b"damage")
    server = serve("--memory", "0")
    assert server.get("key") is None and server.metric("damaged_total") == 1
    server.put("key", objects[0])
    server.wait_for_packing()
    assert server.get("key") == objects[0] and server.metric("rebuilt_total") == 1


@pytest.mark.parametrize(("library", "extra", "command"), [("aiohttp", "server", "serve"), ("boto3", "s3", "pull")])
def test_a_missing_extra_is_named_and_plain_commands_need_none(library, extra, command):
    without = patched("sys.modules.update(aiohttp=None, boto3=None, botocore=None, prometheus_client=None)")
    write("folder/file", "text")
    run(*without, "--dir", "store", "add", "name", "folder")
    result = run(*without, "--dir", "store", command, "--remote", "s3://bucket", status=1)
    assert f"needs {library}" in result.err and f"pip install 'ferrule[{extra}]'" in result.err
