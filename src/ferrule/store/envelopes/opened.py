"""What all envelopes have in common."""

from typing import NamedTuple

import zstandard

from ferrule.core.errors import FerruleError
from ferrule.store.frames import TooLongError, decompress

LEVEL = 1  # an entry is compressed again for each hit, while a client waits


class Opened(NamedTuple):
    """An entry with nothing compressed. It is stored as one object."""

    envelope: str  # empty for an entry that is kept as it came
    data: bytes
    files: list[tuple[int, int]]  # where each starts and ends in `data`
    family: bytes = b""  # names the entries that are much like it, if it holds no files


class NotAnEnvelopeError(Exception):
    """The bytes are not exactly what this cache writes, so closing them again might change their meaning."""


class TooLargeError(FerruleError):
    def __init__(self) -> None:
        super().__init__("the entry is larger than --max-entry-size allows")


def inflate(frame: bytes | memoryview, limit: int) -> bytes:
    try:
        return decompress(frame, zstandard.ZstdDecompressor(), limit)
    except TooLongError:
        raise TooLargeError from None
    except zstandard.ZstdError as error:
        raise NotAnEnvelopeError from error
