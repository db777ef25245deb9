"""What all envelopes have in common."""

from typing import NamedTuple

import zstandard

from ferrule.core.errors import FerruleError

LEVEL = 1  # an entry is compressed again for each hit, while a client waits
MEASURING_STEP = 256 << 10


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
    """Decompress one whole frame. No more than `limit` is allocated, whatever the frame claims."""
    try:
        size = zstandard.frame_content_size(frame)
        if size <= 0:
            size = measure(frame, limit)
        if size > limit:
            raise TooLargeError
        data = zstandard.ZstdDecompressor().decompress(frame, max_output_size=size + (not size), allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise NotAnEnvelopeError from error
    if len(data) != size:
        raise NotAnEnvelopeError
    return data


def measure(frames: bytes | memoryview, limit: int) -> int:
    size = 0
    with zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True) as reader:
        while size <= limit and (portion := reader.read(MEASURING_STEP)):
            size += len(portion)
    return size
