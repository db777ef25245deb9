"""The cache over HTTP. A request's path is its key, and is only ever looked up in the index.

ccache sends GET, HEAD, PUT and DELETE; Bazel sends GET and PUT under ac/ and cas/. sccache speaks WebDAV: before a PUT
it asks with PROPFIND whether the folder exists, and makes it with MKCOL if not. Here every folder exists.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http import HTTPStatus
from typing import TypeVar
from xml.sax.saxutils import escape

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ferrule.core.errors import FerruleError
from ferrule.store.envelopes.entries import WrongDigestError
from ferrule.store.envelopes.opened import TooLargeError
from ferrule.store.files import describe
from ferrule.store.server.access import Access, Right
from ferrule.store.server.cache import Cache, log
from ferrule.store.server.metrics import CONTENT_TYPE, Metrics

LONGEST_KEY = 1024
METRICS_KEY = "metrics"
UPLOAD_MEMORY = 1 << 30  # for all the entries that are on their way in, or twice the largest if that is more
STALL_SECONDS = 60
SHUTDOWN_SECONDS = 5
WATCH_SECONDS = 0.5
LISTEN_BACKLOG = 1024
PROPERTIES = """\
<?xml version="1.0" encoding="utf-8"?>
<D:multistatus xmlns:D="DAV:"><D:response><D:href>/{key}</D:href><D:propstat><D:prop>\
<D:getlastmodified>{time}</D:getlastmodified>{facts}</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat>\
</D:response></D:multistatus>
"""
FOLDER_FACTS = "<D:resourcetype><D:collection/></D:resourcetype>"
FILE_FACTS = "<D:resourcetype/><D:getcontentlength>{size}</D:getcontentlength>"

Result = TypeVar("Result")
Method = Callable[[web.BaseRequest, str], Awaitable[web.Response]]


class RefusalError(Exception):
    def __init__(self, status: HTTPStatus, reason: str, headers: dict[str, str] | None = None) -> None:
        self.response = web.Response(status=status, text=reason + "\n", headers=headers)


class Handler:
    def __init__(self, cache: Cache, access: Access) -> None:
        self.cache = cache
        self.access = access
        self.metrics = Metrics(cache)
        # Reads have threads of their own, so that they never queue behind writes.
        self.readers = ThreadPoolExecutor(2 * cache.store.workers.count)
        self.checkers = ThreadPoolExecutor(cache.store.workers.count)
        self.upload_room = max(UPLOAD_MEMORY, 2 * cache.limits.max_entry_size)
        self.last_problem = ""
        self.methods: dict[str, tuple[Right, Method]] = {
            "GET": (Right.READ, self.get),
            "HEAD": (Right.READ, self.get),
            "PROPFIND": (Right.READ, self.describe),
            "PUT": (Right.WRITE, self.put),
            "DELETE": (Right.WRITE, self.delete),
            "MKCOL": (Right.WRITE, self.make_folder),
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        started = time.perf_counter()
        try:
            response = await self.admit(request)(request, key_of(request))
        except RefusalError as refusal:
            response = refusal.response
        except TooLargeError as error:
            response = web.Response(status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE, text=f"{error}\n")
        except WrongDigestError as error:
            response = web.Response(status=HTTPStatus.BAD_REQUEST, text=f"{error}\n")
        except (OSError, FerruleError) as error:
            if describe(error) != self.last_problem:
                self.last_problem = describe(error)
                log.warning("%s", self.last_problem)
            response = web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, text="the store is not available\n")
        method = request.method if request.method in self.methods else "other"
        self.metrics.note(method, int(response.status), time.perf_counter() - started)
        return response

    def admit(self, request: web.BaseRequest) -> Method:
        right = self.access.right_of(request.headers.get("Authorization", ""), host_of(request))
        if right == Right.NONE and not self.access.rights:
            raise RefusalError(HTTPStatus.FORBIDDEN, "without tokens, this server answers only as localhost")
        if right == Right.NONE:
            raise RefusalError(
                HTTPStatus.UNAUTHORIZED, "a token is needed", {"WWW-Authenticate": 'Basic realm="cache"'}
            )
        if request.method not in self.methods:
            raise RefusalError(HTTPStatus.METHOD_NOT_ALLOWED, "no such method", {"Allow": ", ".join(self.methods)})
        needed, method = self.methods[request.method]
        if needed == Right.WRITE and (right < needed or self.cache.backlog is None):
            raise RefusalError(HTTPStatus.FORBIDDEN, f"this {'token' if right < needed else 'server'} is read-only")
        return method

    async def on_reader(self, task: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self.readers.submit(task))

    async def get(self, request: web.BaseRequest, key: str) -> web.Response:
        if key == METRICS_KEY:
            return web.Response(body=await self.on_reader(self.metrics.text), headers={"Content-Type": CONTENT_TYPE})
        value = await self.on_reader(lambda: self.cache.get(key))
        if request.method == "GET":
            self.cache.counts["misses" if value is None else "hits"] += 1
            self.cache.counts["sent bytes"] += len(value or b"")
        if value is None:
            return web.Response(status=HTTPStatus.NOT_FOUND)
        return web.Response(body=value, content_type="application/octet-stream")

    async def describe(self, request: web.BaseRequest, key: str) -> web.Response:
        facts = FOLDER_FACTS
        if not is_folder(key):
            value = await self.on_reader(lambda: self.cache.get(key))
            if value is None:
                return web.Response(status=HTTPStatus.NOT_FOUND)
            facts = FILE_FACTS.format(size=len(value))
        text = PROPERTIES.format(key=escape(key), time=formatdate(usegmt=True), facts=facts)
        return web.Response(status=HTTPStatus.MULTI_STATUS, text=text, content_type="application/xml")

    async def make_folder(self, request: web.BaseRequest, key: str) -> web.Response:
        return web.Response(status=HTTPStatus.CREATED)

    async def delete(self, request: web.BaseRequest, key: str) -> web.Response:
        if not await self.on_reader(lambda: self.cache.has(key)):
            return web.Response(status=HTTPStatus.NOT_FOUND)
        await asyncio.wrap_future(self.cache.remove(key))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def put(self, request: web.BaseRequest, key: str) -> web.Response:
        if is_folder(key) or key == METRICS_KEY:
            raise RefusalError(HTTPStatus.BAD_REQUEST, "an entry cannot have this name")
        if request.headers.get("Content-Encoding", "identity") != "identity" or "Content-Range" in request.headers:
            raise RefusalError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "an entry must come whole, and not encoded")
        if (request.content_length or 0) > self.cache.limits.max_entry_size:
            raise TooLargeError
        body = bytearray()
        try:
            await self.receive(request, body)
            durable = await asyncio.wrap_future(self.checkers.submit(lambda: self.cache.put(key, bytes(body))))
            await asyncio.wrap_future(durable)
        finally:
            self.upload_room += len(body)
        self.cache.counts["received bytes"] += len(body)
        return web.Response(status=HTTPStatus.CREATED)

    async def receive(self, request: web.BaseRequest, body: bytearray) -> None:
        try:
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0  # or aiohttp would take the answer for begun
            while not request.content.at_eof():
                async with asyncio.timeout(STALL_SECONDS):
                    portion = await request.content.readany()
                body += portion
                self.upload_room -= len(portion)
                if len(body) > self.cache.limits.max_entry_size:
                    raise TooLargeError
                if self.upload_room < 0:
                    raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, "too much is being written at once")
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise RefusalError(HTTPStatus.BAD_REQUEST, "the entry was cut short") from None


def key_of(request: web.BaseRequest) -> str:
    key = request.raw_path.partition("?")[0].lstrip("/")
    if len(key) > LONGEST_KEY or not key.isascii() or not key.isprintable():
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"a key is at most {LONGEST_KEY} printable characters of ASCII")
    return key


def host_of(request: web.BaseRequest) -> str:
    host = request.headers.get("Host", "localhost")
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def is_folder(key: str) -> bool:
    return not key or key.endswith("/")


class WithoutRequests(logging.Filter):
    """aiohttp's errors quote the lines that it could not parse, and such a line may hold a token."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[0]:
            record.msg, record.args = "a request failed with %s", (record.exc_info[0].__name__,)
            record.exc_info = None
        return True


def serve(cache: Cache, access: Access, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM, or until the store can no longer be written. `announce` is given the URL."""
    access.check_address(host)
    asyncio.run(run(Handler(cache, access), host, port, announce))


async def run(handler: Handler, host: str, port: int, announce: Callable[[str], None]) -> None:
    logger = log.getChild("http")
    logger.addFilter(WithoutRequests())
    server = web.Server(handler.handle, access_log=None, logger=logger, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=LISTEN_BACKLOG).start()
        except OSError as error:
            raise FerruleError(f"cannot listen on {host} port {port}: {error.strerror}") from error
        address, port, *_ = runner.addresses[0]
        announce(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        stopped = asyncio.ensure_future(stopping.wait())
        while not (await asyncio.wait([stopped], timeout=WATCH_SECONDS))[0]:
            handler.cache.store.check_still_ours()
    finally:
        await runner.cleanup()
        handler.readers.shutdown()
        handler.checkers.shutdown()
