"""Who may read and write."""

import binascii
import hashlib
import hmac
import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import read_text


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


def read_tokens(path: str) -> list[str]:
    lines = (line.strip() for line in read_text(path).splitlines())
    tokens = [line for line in lines if line and not line.startswith("#")]
    if not tokens:
        raise FerruleError(f"{path} has no token in it")
    return tokens


def fingerprint(token: bytes) -> bytes:
    """Hashes are compared, so that not even a token's length shows in the time."""
    return hashlib.sha256(token).digest()


class Access:
    def __init__(self, write_tokens: Iterable[str] = (), read_tokens: Iterable[str] = ()) -> None:
        self.rights = [
            (fingerprint(token.encode(errors="surrogateescape")), right)
            for tokens, right in ((write_tokens, Right.WRITE), (read_tokens, Right.READ))
            for token in tokens
        ]

    def check_address(self, host: str) -> None:
        if not self.rights and not all(map(is_loopback, addresses_of(host))):
            raise FerruleError(
                f"other machines could reach {host!r}, so it needs a token: give --token-file or --read-token-file"
            )

    def right_of(self, authorization: str, host: str | None) -> Right:
        """Without tokens the name matters: a web page can point its own name at 127.0.0.1, and then send anything."""
        if not self.rights:
            return Right.WRITE if host is not None and is_loopback(host) else Right.NONE
        offered = fingerprint(token_in(authorization))
        return max(right if hmac.compare_digest(offered, known) else Right.NONE for known, right in self.rights)


def token_in(authorization: str) -> bytes:
    """A token is a bearer's, or the password of any user."""
    scheme, _, credentials = authorization.encode(errors="surrogateescape").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    with suppress(binascii.Error):
        if scheme.lower() == b"basic":
            return binascii.a2b_base64(credentials).partition(b":")[2]
    return b""


def addresses_of(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)]
    except (OSError, UnicodeError) as error:
        raise FerruleError(f"cannot listen on {host!r}: {error}") from error


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
