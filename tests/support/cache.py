"""Cache servers on loopback, and the entries that their clients write."""

import http.client
import io
import json
import os
import socket
import struct
import subprocess
import tempfile
import time
import zipfile

import xxhash
import zstandard

from tests.support.commands import FERRULE_BIN, read_back

PATIENCE = 60  # seconds; only a test that fails waits so long


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "what was awaited did not happen"
        time.sleep(0.05)
    return result


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Server:
    def __init__(self, *arguments, folder="store", env=None, program=(FERRULE_BIN / "ferrule", "store")):
        self.errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        command = [*program, "--dir", folder, "--json", "serve", "--port", "0", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.errors, env={**os.environ, **(env or {})}
        )
        lines = [self.process.stdout.readline() for _ in range(3)]
        assert b"url" in lines[1], (self.process.wait(), self.log())
        self.url = json.loads(b"".join(lines))["url"]
        self.port = int(self.url.rpartition(":")[2])

    def log(self):
        return read_back(self.errors)

    def ask(self, method, key, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, f"/{key}", body, {k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def send(self, raw):
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as connection:
            connection.sendall(raw)
            return connection.recv(1 << 16)

    def put(self, key, value):
        assert self.ask("PUT", key, value)[0] == 201

    def get(self, key):
        status, body = self.ask("GET", key)
        assert status in (200, 404)
        return body if status == 200 else None

    def metric(self, name):
        lines = (line.rpartition(" ") for line in self.ask("GET", "metrics")[1].decode().splitlines())
        return next(float(value) for found, _, value in lines if found == f"ferrule_cache_{name}")

    def wait_for_packing(self):
        wait_until(lambda: self.metric("backlog_bytes") == 0)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()


def ccache_entry(*files, kind=0, declared=None, compress=zstandard.compress):
    payload = bytes([0, len(files)]) + b"".join(struct.pack(">BBQ", 0, n, len(f)) + f for n, f in enumerate(files))
    header = b"\xcc\xac\x01" + bytes([kind, 1, 1, 1]) + bytes(8) + b"\x034.7\x00"
    entry = header + struct.pack(">Q", declared or len(header) + 8 + len(payload) + 16) + compress(payload)
    return entry + xxhash.xxh3_128_digest(entry)


def without_size(data):
    return zstandard.ZstdCompressor(write_content_size=False).compress(data)


def sccache_entry(compress=without_size, **files):
    entry = io.BytesIO()
    with zipfile.ZipFile(entry, "w") as archive:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100751 << 16
            archive.writestr(member, compress(data))
    return entry.getvalue()
