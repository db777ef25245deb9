"""Which envelope an entry has, going by its key and its bytes."""

import hashlib
import re
from contextlib import suppress

from blake3 import blake3

from ferrule.core.errors import FerruleError
from ferrule.store.envelopes import ccache, sccache
from ferrule.store.envelopes.opened import NotAnEnvelopeError, Opened, TooLargeError

BAZEL_CONTENT = re.compile(r"(?:^|/)cas/([0-9a-f]+)$")
SCCACHE_KEY = re.compile(r"(?:^|/)(.)/(.)/(.)/\1\2\3[0-9a-f]+$")
BAZEL_HASHES = (hashlib.sha256, blake3, hashlib.sha1, hashlib.sha384, hashlib.sha512)
CLOSERS = {ccache.NAME: ccache.close_entry, sccache.NAME: sccache.close_entry}


class WrongDigestError(FerruleError):
    def __init__(self) -> None:
        super().__init__("the entry does not have the hash that its key gives")


def open_entry(key: str, entry: bytes, limit: int) -> Opened:
    """What Bazel names by its hash must come back byte for byte, whatever it looks like."""
    if len(entry) > limit:
        raise TooLargeError
    if not BAZEL_CONTENT.search(key):
        with suppress(NotAnEnvelopeError):
            is_sccache = SCCACHE_KEY.search(key) is not None
            return (sccache.open_entry if is_sccache else ccache.open_entry)(entry, limit)
    return Opened("", entry, [])


def check_entry(key: str, entry: bytes, limit: int) -> None:
    open_entry(key, entry, limit)
    if (named := BAZEL_CONTENT.search(key)) and all(hash(entry).hexdigest() != named[1] for hash in BAZEL_HASHES):
        raise WrongDigestError


def close_entry(envelope: str, data: memoryview) -> bytes:
    if envelope not in CLOSERS:
        raise FerruleError(f"an entry has the envelope {envelope!r}, which this ferrule does not know")
    return CLOSERS[envelope](data)
