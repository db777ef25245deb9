"""A bundle is a set of named streams, compressed each on its own, and perhaps against those of an earlier bundle.

    size   of the head, 4 bytes, plus 2^31
    head   a zstd frame, against `VOCABULARY`: a line with the streams' names, one with their stored sizes, and then
           the streams that are in the head, the shortest first
    frames one for each of the other streams

A stored size is negative for a stream in the head, and zero for one that equals the base's. In format 1 the size has no
2^31, and the head no dictionary. It has one line, a JSON object from names to sizes, and its streams are in that order.
"""

import json
from functools import cache

import zstandard

from ferrule.store.frames import decompress
from ferrule.store.vocabulary import VOCABULARY

Streams = dict[str, bytes]

HEAD_SIZE_BYTES = 4
HAS_VOCABULARY = 1 << 31
LONGEST_TINY = 200  # a longer stream is worth a code table of its own, and so a zstd block
LONGEST_IN_HEAD = 4000  # for a stream without a base; a longer one is worth a frame
SMALLEST_BASE = 8  # zstd ignores a shorter dictionary
SAME_AS_BASE = 0
LEVEL = 7
DELTA_LEVEL = 9
LONG_STREAM = 1 << 20  # its repeats are longer, and lie further apart than the level looks
LARGEST_TABLE_LOG = 24
LARGEST_WINDOW_LOG = 27  # that a decompressor takes without being told


def dictionary(base: bytes) -> zstandard.ZstdCompressionDict | None:
    if len(base) < SMALLEST_BASE:
        return None
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def needs_frame(data: bytes, base: bytes) -> bool:
    return data != base and not 0 < len(data) <= (LONGEST_TINY if base else LONGEST_IN_HEAD)


class Bundler:
    """For one thread."""

    def __init__(self) -> None:
        self.compressors = cache(zstandard.ZstdCompressor)  # by level
        self.decompressor = zstandard.ZstdDecompressor()
        settings = zstandard.ZstdCompressionParameters.from_level(LEVEL, window_log=24, hash_log=20, min_match=6)
        self.long_compressor = zstandard.ZstdCompressor(compression_params=settings)
        settings = zstandard.ZstdCompressionParameters.from_level(LEVEL, window_log=18, hash_log=15, min_match=5)
        self.head_compressor = zstandard.ZstdCompressor(compression_params=settings, dict_data=dictionary(VOCABULARY))
        self.head_decompressor = zstandard.ZstdDecompressor(dict_data=dictionary(VOCABULARY))

    def compress(self, data: bytes, base: bytes, level: int = LEVEL) -> bytes:
        """The level is for a stream that has no base."""
        if len(base) < SMALLEST_BASE:
            is_long = level == LEVEL and len(data) > LONG_STREAM
            return (self.long_compressor if is_long else self.compressors(level)).compress(data)
        # The level's own window and tables would reach only the end of a long base.
        reach = max((len(base) + len(data)).bit_length(), zstandard.WINDOWLOG_MIN)
        table = min(reach, LARGEST_TABLE_LOG)
        settings = zstandard.ZstdCompressionParameters.from_level(
            DELTA_LEVEL,
            window_log=min(reach, LARGEST_WINDOW_LOG),
            hash_log=table,
            chain_log=table,
            write_content_size=True,
        )
        return zstandard.ZstdCompressor(compression_params=settings, dict_data=dictionary(base)).compress(data)

    def pack(self, streams: Streams, base: Streams, level: int = LEVEL) -> bytes:
        long = [name for name, data in streams.items() if needs_frame(data, base.get(name, b""))]
        frames = {name: self.compress(streams[name], base.get(name, b""), level) for name in long}
        return self.assemble(streams, base, frames)

    def assemble(self, streams: Streams, base: Streams, frames: Streams) -> bytes:
        """`pack`, for a caller that has compressed each stream that `needs_frame`."""
        sizes, short = [], []
        for name, data in streams.items():
            if name in frames:
                sizes.append(len(frames[name]))
            elif data == base.get(name, b""):
                sizes.append(SAME_AS_BASE)
            else:
                sizes.append(-len(data))
                short.append(data)
        short.sort(key=len)
        listing = f"{','.join(streams)}\n{''.join(f'{size:+x}' for size in sizes)}\n".encode()
        tiny = b"".join(data for data in short if len(data) <= LONGEST_TINY)
        head = self.compress_head([listing, tiny, *(data for data in short if len(data) > LONGEST_TINY)])
        return b"".join(
            [
                (HAS_VOCABULARY + len(head)).to_bytes(HEAD_SIZE_BYTES, "little"),
                head,
                *(frames[name] for name in streams if name in frames),
            ]
        )

    def compress_head(self, portions: list[bytes]) -> bytes:
        writer = self.head_compressor.compressobj(size=sum(map(len, portions)))
        blocks = [writer.compress(data) + writer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for data in portions[:-1]]
        return b"".join([*blocks, writer.compress(portions[-1]), writer.flush()])

    def read_head(self, bundle: bytes) -> tuple[dict[str, int], Streams, int]:
        """Return the stored sizes, the streams in the head, and where the frames start."""
        size = int.from_bytes(bundle[:HEAD_SIZE_BYTES], "little")
        end = HEAD_SIZE_BYTES + size % HAS_VOCABULARY
        if size >= HAS_VOCABULARY:
            names, numbers, data = decompress(bundle[HEAD_SIZE_BYTES:end], self.head_decompressor).split(b"\n", 2)
            signed = numbers.replace(b"+", b" ").replace(b"-", b" -").split()
            sizes = {name: int(number, 16) for name, number in zip(names.decode().split(","), signed, strict=False)}
            order = sorted(sizes, key=sizes.__getitem__, reverse=True)
        else:
            line, _, data = decompress(bundle[HEAD_SIZE_BYTES:end], self.decompressor).partition(b"\n")
            sizes = json.loads(line)
            order = list(sizes)
        short, at = {}, 0
        for name in order:
            if sizes[name] < 0:
                short[name] = data[at : at - sizes[name]]
                at -= sizes[name]
        return sizes, short, end

    def stream_sizes(self, bundle: bytes) -> tuple[dict[str, int], int]:
        """For statistics: what each stream takes but the tiny ones, and what else there is.

        The head is shared out by what each of its streams would take alone."""
        sizes, short, end = self.read_head(bundle)
        alone = {name: len(self.compress(data, b"")) for name, data in short.items()}
        shares = {name: size * end // (sum(alone.values()) + len(sizes)) for name, size in alone.items()}
        shares = {name: share for name, share in shares.items() if len(short[name]) > LONGEST_TINY}
        return sizes | shares, end - sum(shares.values())

    def unpack(self, bundle: bytes, base: Streams) -> Streams:
        sizes, short, at = self.read_head(bundle)
        streams = {}
        for name, size in sizes.items():
            if size == SAME_AS_BASE:
                streams[name] = base.get(name, b"")
            elif size < 0:
                streams[name] = short[name]
            else:
                known = dictionary(base.get(name, b""))
                decompressor = zstandard.ZstdDecompressor(dict_data=known) if known else self.decompressor
                streams[name] = decompress(memoryview(bundle)[at : at + size], decompressor)
                at += size
        return streams
