"""What an object is once it has been taken apart: pieces, which others may share, and streams, which are its own.

A piece has a text, links to other pieces of the same object, and line numbers. Two pieces are the same if their texts
are and their links lead to the same pieces. Lines do not count, since an edit shifts all those below it.

A stream is a series of bytes and LEB128 numbers. Values of one sort go to one stream, where they compress best.
"""

import cython
from cython.cimports.ferrule.core.intrinsics import prefetch
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.numbers import MAX_ALIGNABLE, narrow
from ferrule.core.span import Span, damaged, part, require, u8

MORE = 0x80
DIGIT_BITS = 7
MOST_DIGITS = 8
TEXTS_AHEAD = 12
NOTHING = 0  # the first piece of every object is empty, so that a link can lead nowhere


@cython.final
@cython.cclass
class Stream:
    """`put` appends to `written`, and `take` reads on in `data`. A step is the difference from the step before."""

    written: Buffer
    source: object  # keeps `data` alive
    data: Span
    at: int64_t
    last: int64_t

    def __init__(self, arena: Arena) -> None:
        self.written = Buffer(arena)

    @cython.cfunc
    def reset(self, source: bytes) -> None:
        clear(self.written)
        self.source = source
        self.data = Span(cython.cast(cython.p_const_uchar, source), len(source))
        self.at = self.last = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put(self, value: int64_t) -> None:
        left = narrow(value, MAX_ALIGNABLE)
        while left >= MORE:
            self.written.append8(left & (MORE - 1) | MORE)
            left >>= DIGIT_BITS
        self.written.append8(left)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take(self) -> int64_t:
        first = u8(self.data, self.at)
        self.at += 1
        return first if first < MORE else self.take_rest(first - MORE)

    @cython.cfunc
    @cython.nogil
    def take_rest(self, value: int64_t) -> int64_t:
        for digit in range(1, MOST_DIGITS):
            byte = u8(self.data, self.at)
            self.at += 1
            value |= (byte & (MORE - 1)) << digit * DIGIT_BITS
            if byte < MORE:
                return value
        damaged(self.data, self.at, b"a number is too long")
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_signed(self, value: int64_t) -> None:
        self.put(2 * value if value >= 0 else -2 * value - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_signed(self) -> int64_t:
        value = self.take()
        return (value >> 1) ^ -(value & 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_step(self, value: int64_t) -> None:
        self.put_signed(value - self.last)
        self.last = value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_step(self) -> int64_t:
        self.last += self.take_signed()
        return self.last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_bytes(self, data: Span, at: int64_t, size: int64_t) -> None:
        require(data, at, size, b"a range lies past the end of its section")
        self.written.append(part(data, at, size))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_bytes(self, out: Buffer, at: int64_t, size: int64_t) -> None:
        require(self.data, self.at, size, b"a stream ends too soon")
        out.put(at, part(self.data, self.at, size))
        self.at += size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_sized(self, data: Span) -> None:
        self.put(data.size)
        self.written.append(data)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_sized(self, out: Buffer, at: int64_t) -> int64_t:
        """Return where the bytes end."""
        size = self.take()
        self.take_bytes(out, at, size)
        return at + size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has_more(self) -> cython.bint:
        return self.at < self.data.size


@cython.final
@cython.cclass
class Parts:
    """Pieces are written one after another, and read back in the same order."""

    arena: Arena
    streams: dict[str, Stream]
    texts: SpanColumn
    links: Column32
    link_starts: Column32  # has a row more than there are pieces, as has `line_starts`
    lines: Column32
    line_starts: Column32
    text: Stream  # of the piece that is being written or read
    text_start: int64_t
    next_piece: int64_t
    next_link: int64_t
    next_line: int64_t

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.streams = {}
        self.texts = SpanColumn(arena)
        self.links = Column32(arena)
        self.link_starts = Column32(arena)
        self.lines = Column32(arena)
        self.line_starts = Column32(arena)
        self.text = Stream(arena)

    def stream(self, name: str) -> Stream:
        if name not in self.streams:
            self.streams[name] = Stream(self.arena)
        return self.streams[name]

    def start_splitting(self) -> None:
        self.start_joining({})
        self.end_piece()

    def start_joining(self, streams: dict[str, bytes]) -> None:
        stream: Stream
        for name, stream in self.streams.items():
            stream.reset(streams.get(name, b""))
        self.text.reset(b"")
        for column in (self.texts, self.links, self.link_starts, self.lines, self.line_starts):
            clear(column)
        self.link_starts.append(0)
        self.line_starts.append(0)
        self.text_start = 0
        self.next_piece = NOTHING + 1

    def written_streams(self) -> dict[str, bytes]:
        return {name: bytes(stream.written.view()) for name, stream in self.streams.items() if len(stream.written)}

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_piece(self, text: Span) -> int64_t:
        """Make a piece of this text and of the links and lines appended since the last one. Return its number."""
        self.texts.append(text)
        self.link_starts.append(self.links.size)
        self.line_starts.append(self.lines.size)
        return self.texts.size - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def end_piece(self) -> int64_t:
        """`add_piece`, with what has been put to `text`."""
        start = self.text_start
        self.text_start = self.text.written.size
        return self.add_piece(self.text.written.part(start, self.text_start - start))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def open_piece(self) -> int64_t:
        """Go on to the next piece, and return its number."""
        piece = self.next_piece
        self.next_piece += 1
        if piece + TEXTS_AHEAD < self.texts.size:
            prefetch(self.texts.get(piece + TEXTS_AHEAD).data)
        self.next_link = self.link_starts.get(piece)
        self.next_line = self.line_starts.get(piece)
        self.text.data = self.texts.get(piece)
        self.text.at = 0
        return piece

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_link(self) -> int64_t:
        self.next_link += 1
        return self.links.get(self.next_link - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_line(self) -> int64_t:
        self.next_line += 1
        return self.lines.get(self.next_line - 1)


@cython.cfunc
@cython.inline
@cython.nogil
def refill(buffer: Buffer, size: int64_t) -> None:
    """Give a buffer a new size without clearing it, for a caller that will write every byte."""
    clear(buffer)
    if size > buffer.capacity:
        buffer.reserve(2 * size)
    buffer.size = size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def magnitude(value: int64_t) -> uint64_t:
    return value if value >= 0 else -value
