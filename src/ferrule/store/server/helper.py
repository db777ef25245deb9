"""ccache's storage helper protocol, version 1, on a Unix socket. Sizes are in the host's byte order.

    greeting   version, a count of capabilities, and those
    get        0, key                 ok and a value, or nothing done
    put        1, key, flags, value   ok, or nothing done
    remove     2, key                 ok, or nothing done
    stop       3                      ok

A key or a message follows a byte of length, and a value follows 8. Any request may be answered with an error.
"""

import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader

from ferrule.core.errors import FerruleError
from ferrule.store.envelopes.opened import TooLargeError
from ferrule.store.files import describe
from ferrule.store.server.cache import Cache

GREETING = bytes([1, 1, 0])  # version 1, with the one capability that covers these four requests
GET, PUT, REMOVE, STOP = range(4)
OK, NOTHING_DONE, ERROR = b"\0", b"\1", b"\2"
OVERWRITE = 1
VALUE_SIZE = struct.Struct("=Q")
LONGEST_MESSAGE = 255
SKIPPING_STEP = 1 << 20
TICK = 0.2


class Helper:
    """If the cache could not be opened it is given the reason instead, which is the one way to show that to a user."""

    def __init__(self, cache: Cache | str, stop: Callable[[], None]) -> None:
        self.opened = cache
        self.stop = stop
        self.connections: set[socket.socket] = set()
        self.last_use = time.monotonic()

    @property
    def cache(self) -> Cache:
        if isinstance(self.opened, str):
            raise FerruleError(self.opened)
        return self.opened

    def serve(self, listener: socket.socket, idle_seconds: float) -> None:
        """Return when no client has come for so long, or never if that is 0."""
        listener.settimeout(TICK)
        while not idle_seconds or self.connections or time.monotonic() - self.last_use < idle_seconds:
            with suppress(TimeoutError):
                connection, _ = listener.accept()
                self.connections.add(connection)
                threading.Thread(target=self.converse, args=[connection], daemon=True).start()

    def converse(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError, EOFError), connection, connection.makefile("rb") as requests:
                connection.sendall(GREETING)
                while (request := take(requests, 1)[0]) in (GET, PUT, REMOVE):
                    connection.sendall(self.answer(request, requests))
                if request == STOP:
                    connection.sendall(OK)
                    self.stop()
                else:
                    connection.sendall(error_answer(f"there is no request {request}"))
        finally:
            if not isinstance(self.opened, str):
                self.last_use = time.monotonic()
            self.connections.remove(connection)

    def answer(self, request: int, requests: BufferedReader) -> bytes:
        digits = take(requests, take(requests, 1)[0]).hex()
        key = f"{digits[:2]}/{digits[2:]}"  # as ccache names it over HTTP
        try:
            if request == PUT:
                return self.put(key, requests)
            if request == GET:
                value = self.cache.get(key)
                return NOTHING_DONE if value is None else b"".join([OK, VALUE_SIZE.pack(len(value)), value])
            if not self.cache.has(key):
                return NOTHING_DONE
            self.cache.remove(key).result()
            return OK
        except (OSError, FerruleError) as error:
            return error_answer(describe(error))

    def put(self, key: str, requests: BufferedReader) -> bytes:
        flags, (size,) = take(requests, 1)[0], VALUE_SIZE.unpack(take(requests, VALUE_SIZE.size))
        if isinstance(self.opened, str) or size > self.opened.limits.max_entry_size:
            for at in range(0, size, SKIPPING_STEP):
                take(requests, min(SKIPPING_STEP, size - at))
            raise FerruleError(self.opened) if isinstance(self.opened, str) else TooLargeError()
        value = take(requests, size)
        if not flags & OVERWRITE and self.cache.get(key) is not None:
            return NOTHING_DONE
        self.cache.put(key, value).result()
        return OK


def take(requests: BufferedReader, size: int) -> bytes:
    data = requests.read(size)
    if len(data) < size:
        raise EOFError
    return data


def error_answer(message: str) -> bytes:
    text = message.encode(errors="replace")[:LONGEST_MESSAGE].decode(errors="ignore").encode()
    return ERROR + bytes([len(text)]) + text
