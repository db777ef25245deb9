"""Decompressing a zstd frame. Its header states a size, which nothing has checked."""

import zstandard

LARGEST_BELIEVED = 32 << 20  # a frame that claims more is measured before it gets its memory
MEASURING_STEP = 256 << 10
NO_LIMIT = 1 << 62


class TooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__("its size is not plausible")


def decompress(frame: bytes | memoryview, decompressor: zstandard.ZstdDecompressor, limit: int = NO_LIMIT) -> bytes:
    """Raise ZstdError unless these bytes are one whole frame."""
    size = stated = zstandard.frame_content_size(frame)
    if stated <= limit and not 0 < stated <= LARGEST_BELIEVED:
        size = measure(frame, decompressor, limit)
    if size > limit:
        raise TooLongError
    if stated >= 0 and stated != size:
        raise zstandard.ZstdError("a frame does not have the size that it states")
    data = decompressor.decompress(frame, max_output_size=max(size, 1), allow_extra_data=False)
    if len(data) != size:
        raise zstandard.ZstdError("there is more than one frame")
    return data


def measure(frames: bytes | memoryview, decompressor: zstandard.ZstdDecompressor, limit: int) -> int:
    size = 0
    with decompressor.stream_reader(frames, read_across_frames=True) as reader:
        while size <= limit and (portion := reader.read(MEASURING_STEP)):
            size += len(portion)
    return size
