"""`ferrule store serve`."""

import argparse
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack

from ferrule.store.extras import needing
from ferrule.store.server.access import Access, read_tokens
from ferrule.store.server.cache import Limits
from ferrule.store.server.upkeep import open_cache
from ferrule.store.store import Store


def tokens(path: str | None, variable: str) -> list[str]:
    """They are never arguments, which every user of the machine can see."""
    given = os.environ.get(variable, "").strip()
    return (read_tokens(path) if path is not None else []) + ([given] if given else [])


def run_server(options: argparse.Namespace, announce: Callable[[str], None]) -> None:
    with needing("server"):
        from ferrule.store.server.http import serve
    logging.basicConfig(format="ferrule store: warning: %(message)s")
    access = Access(
        tokens(options.token_file, "FERRULE_STORE_TOKEN"), tokens(options.read_token_file, "FERRULE_STORE_READ_TOKEN")
    )
    access.check_address(options.host)
    limits = Limits(**{name: value for name in Limits._fields if (value := getattr(options, name)) is not None})
    store = Store(options.dir, create=bool(options.remote) or not options.read_only, threads=options.threads)
    with ExitStack() as held:
        journal = None
        if options.remote:
            with needing("s3"):
                from ferrule.store.remote.store import open_remote
            store = held.enter_context(
                open_remote(store, options.remote, options.endpoint, write=not options.read_only, lease=options.lease)
            )
            journal = store.journal()
        cache = held.enter_context(open_cache(store, limits, read_only=options.read_only, journal=journal))
        serve(cache, access, options.host, options.port, announce)
