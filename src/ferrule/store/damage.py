"""Noticing that what is stored is not what was written: checksums, and checks of what they cover."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import xxhash
import zstandard

from ferrule.core.errors import FerruleError, FormatError, TooLargeError

LARGEST_INTEGER = (1 << 63) - 1  # in SQLite
LATEST_TIME = 1 << 37  # seconds, which every calendar function can show
MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
    *(zstandard.ZstdError, FormatError, TooLargeError),
)


class DamageError(FerruleError):
    """Something in the store is missing, or is not what was written."""


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """A checksum shows only that bytes are as they were written, and something else may have written them."""
    try:
        yield
    except MALFORMED as error:
        raise DamageError(f"{what} is malformed: {error}") from error


def check_integers(values: Collection[int], least: int = 0, most: int = LARGEST_INTEGER) -> None:
    if values and not ({*map(type, values)} == {int} and least <= min(values) and max(values) <= most):
        raise ValueError("a number is out of range")


def checked_time(seconds: float) -> float:
    if not abs(seconds) <= LATEST_TIME:
        raise ValueError("a time is out of range")
    return float(seconds)


def checked_text(text: str) -> str:
    """JSON can spell half of a surrogate pair, which neither SQLite nor a terminal takes."""
    return text.encode().decode()


def checksum_of(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) >> 1  # SQLite's integers are signed


def with_checksum(line: bytes) -> bytes:
    return b"%s\n%016x\n" % (line, checksum_of(line))


def without_checksum(data: bytes, path: str) -> bytes:
    line = data.partition(b"\n")[0]
    if data != with_checksum(line):
        raise DamageError(f"{path} fails its checksum")
    return line
