"""`ccache-storage-ferrule`, which ccache starts when its remote storage is `ferrule:///some/folder`.

ccache waits only briefly for the socket, so that is made before the store's modules are imported.
"""

from __future__ import annotations

import errno
import os
import socket
import stat
import sys

from ferrule import __version__
from ferrule.cli.report import Reporter
from ferrule.core.errors import FerruleError, file_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from ferrule.store.server.cache import Limits

PROGRAM = "ccache-storage-ferrule"
USAGE = f"""\
{PROGRAM} keeps ccache's entries in a ferrule store. ccache 4.13 and later start it themselves:

    ccache --set-config 'remote_storage=ferrule:///some/folder @max-size=10G'
    ccache --set-config remote_only=true

The attributes are @max-size, @max-age, @max-entry-size and @memory."""
USAGE_ERROR = 2
LISTEN_BACKLOG = 1024
EXPLAINING_SECONDS = 2.0  # a helper that cannot open its store tells its clients why, and then makes way for another


def remove_dead_socket(path: str) -> None:
    """A helper that was killed leaves its socket, and ccache does not remove it."""
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == errno.ECONNREFUSED and stat.S_ISSOCK(os.lstat(path).st_mode):
            os.unlink(path)


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o077)
    try:
        remove_dead_socket(path)
        listener.bind(path)
    except OSError as error:
        raise file_error("listen on", path, error) from error
    finally:
        os.umask(mask)
    listener.listen(LISTEN_BACKLOG)
    return listener


def folder_of(url: str) -> str:
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(url)
    if parts.netloc or parts.query or parts.fragment or not parts.path.startswith("/"):
        raise FerruleError(f"{url} is not like ferrule:///some/folder")
    return unquote(parts.path, errors="surrogateescape")


def read_limits() -> Limits:
    from argparse import ArgumentTypeError

    from ferrule.cli.quantities import parse_age, parse_size
    from ferrule.store.server.cache import Limits

    given = {}
    for number in range(int(os.environ.get("CRSH_NUM_ATTR") or 0)):
        name, value = (os.environ.get(f"CRSH_ATTR_{part}_{number}", "") for part in ("KEY", "VALUE"))
        if name.replace("-", "_") not in Limits._fields:
            raise FerruleError(f"there is no attribute @{name}")
        try:
            given[name.replace("-", "_")] = (parse_age if name == "max-age" else parse_size)(value)
        except ArgumentTypeError as error:
            raise FerruleError(f"@{name}: {error}") from error
    return Limits(**given)


def serve(listener: socket.socket, withdraw: Callable[[], None]) -> None:
    from contextlib import ExitStack

    from ferrule.store.files import describe
    from ferrule.store.server.helper import Helper
    from ferrule.store.server.upkeep import open_cache
    from ferrule.store.store import Store

    def stop() -> None:
        """The protocol wants this at once. Whatever was answered is in the journal."""
        withdraw()
        os._exit(0)

    with ExitStack() as held:
        try:
            limits = read_limits()
            cache = held.enter_context(open_cache(Store(folder_of(os.environ["CRSH_URL"]), create=True), limits))
        except (OSError, FerruleError, ValueError) as error:
            Helper(describe(error), stop).serve(listener, EXPLAINING_SECONDS)
            withdraw()
            raise FerruleError(describe(error)) from error
        Helper(cache, stop).serve(listener, float(os.environ.get("CRSH_IDLE_TIMEOUT") or 0))
        withdraw()


def run() -> None:
    path = os.environ["CRSH_IPC_ENDPOINT"]
    listener = listen(path)

    def withdraw() -> None:
        try:
            os.unlink(path)
        except FileNotFoundError:
            pass

    try:
        serve(listener, withdraw)
    except OSError as error:
        raise file_error("write", error.filename or os.environ["CRSH_URL"], error) from error


def main() -> NoReturn:
    if sys.argv[1:] in (["--version"], ["--help"], ["-h"]):
        print(f"{PROGRAM} {__version__}" if sys.argv[1] == "--version" else USAGE)
        sys.exit(0)
    if not (os.environ.get("CRSH_IPC_ENDPOINT") and os.environ.get("CRSH_URL")):
        print(USAGE, file=sys.stderr)
        sys.exit(USAGE_ERROR)
    Reporter(PROGRAM).run_and_exit(run)
