"""A bundle is a set of named streams, compressed each on its own, and perhaps against those of an earlier bundle.

    size   of the head, 4 bytes
    head   a zstd frame: a line of JSON that gives each stream's name and stored size, then the short streams
    frames one for each of the other streams

A stored size is negative for a stream in the head, and zero for one that equals the base's.
"""

import json

import zstandard

Streams = dict[str, bytes]

HEAD_SIZE_BYTES = 4
LONGEST_IN_HEAD = 200
SMALLEST_BASE = 8  # zstd ignores a shorter dictionary
SAME_AS_BASE = 0
LEVEL = 7
LARGEST_TABLE_LOG = 24


def dictionary(base: bytes) -> zstandard.ZstdCompressionDict | None:
    if len(base) < SMALLEST_BASE:
        return None
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


class Bundler:
    """For one thread."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()

    def compress(self, data: bytes, base: bytes) -> bytes:
        if len(base) < SMALLEST_BASE:
            return self.compressor.compress(data)
        # The level's own window and tables would reach only the end of a long base.
        reach = max((len(base) + len(data)).bit_length(), zstandard.WINDOWLOG_MIN)
        table = min(reach, LARGEST_TABLE_LOG)
        settings = zstandard.ZstdCompressionParameters.from_level(
            LEVEL + 2, window_log=min(reach, 27), hash_log=table, chain_log=table, write_content_size=True
        )
        return zstandard.ZstdCompressor(compression_params=settings, dict_data=dictionary(base)).compress(data)

    def pack(self, streams: Streams, base: Streams) -> bytes:
        sizes: dict[str, int] = {}
        short, frames = [], []
        for name, data in streams.items():
            if data == base.get(name, b""):
                sizes[name] = SAME_AS_BASE
            elif 0 < len(data) <= LONGEST_IN_HEAD:
                sizes[name] = -len(data)
                short.append(data)
            else:
                frames.append(self.compress(data, base.get(name, b"")))
                sizes[name] = len(frames[-1])
        head = self.compressor.compress(b"".join([json.dumps(sizes, separators=(",", ":")).encode(), b"\n", *short]))
        return b"".join([len(head).to_bytes(HEAD_SIZE_BYTES, "little"), head, *frames])

    def head(self, bundle: bytes) -> tuple[dict[str, int], bytes, int]:
        """Return the stored sizes, the short streams, and where the frames start."""
        end = HEAD_SIZE_BYTES + int.from_bytes(bundle[:HEAD_SIZE_BYTES], "little")
        line, _, short = self.decompressor.decompress(bundle[HEAD_SIZE_BYTES:end]).partition(b"\n")
        return json.loads(line), short, end

    def unpack(self, bundle: bytes, base: Streams) -> Streams:
        sizes, short, at = self.head(bundle)
        streams = {}
        for name, size in sizes.items():
            if size == SAME_AS_BASE:
                streams[name] = base.get(name, b"")
            elif size < 0:
                streams[name], short = short[:-size], short[-size:]
            else:
                known = dictionary(base.get(name, b""))
                decompressor = zstandard.ZstdDecompressor(dict_data=known) if known else self.decompressor
                streams[name] = decompressor.decompress(memoryview(bundle)[at : at + size])
                at += size
        return streams
