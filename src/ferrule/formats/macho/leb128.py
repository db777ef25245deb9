"""LEB128: an integer in groups of seven bits, lowest first. Every byte but the last has its top bit set."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.numbers import MAX_U32, sign_extend
from ferrule.core.span import Span, borrow, c_string, damaged, u8

MORE = 0x80
GROUP = 0x7F
GROUP_SIGN = 0x40


@cython.final
@cython.cclass
class Stream:
    """Reads fields one after another."""

    data: Span
    at: int64_t

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def start(self, data: Span, at: int64_t) -> None:
        self.data = data
        self.at = at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def byte(self) -> int64_t:
        self.at += 1
        return u8(self.data, self.at - 1)

    @cython.cfunc
    @cython.nogil
    def fixed(self, size: int64_t) -> int64_t:
        value: uint64_t = 0
        for position in range(size):
            value |= cython.cast(uint64_t, self.byte()) << (8 * position & 63)
        return cython.cast(int64_t, value)

    @cython.cfunc
    @cython.nogil
    def uleb(self) -> int64_t:
        """This also skips a signed number."""
        value: uint64_t = 0
        shift: int64_t = 0
        while True:
            byte = self.byte()
            if shift < 64:
                value |= cython.cast(uint64_t, byte & GROUP) << shift
            shift += 7
            if not byte & MORE:
                return cython.cast(int64_t, value)

    @cython.cfunc
    @cython.nogil
    def count(self) -> int64_t:
        """Read a size or offset, which is safe to add to."""
        value = self.uleb()
        if not 0 <= value <= MAX_U32:
            damaged(self.data, self.at - 1, b"a size or offset is too large")
        return value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def text(self) -> Span:
        text = c_string(self.data, self.at)
        self.at += text.size + 1
        return text


def read_leb128(data: memoryview, at: int64_t, is_signed: cython.bint) -> tuple[int, int]:
    """For plain Python: return a number, and where it ends."""
    stream: Stream = Stream()
    stream.start(borrow(data), at)
    value, bits = stream.uleb(), 7 * (stream.at - at)
    return sign_extend(value, bits) if is_signed and bits < 64 else value, stream.at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def uleb_size(value: uint64_t) -> int64_t:
    size: int64_t = 1
    while value >> 7:
        value >>= 7
        size += 1
    return size


@cython.cfunc
@cython.inline
@cython.nogil
def append_uleb(out: Buffer, value: uint64_t) -> None:
    while value >> 7:
        out.append8(value & GROUP | MORE)
        value >>= 7
    out.append8(value)


@cython.cfunc
@cython.nogil
def append_sleb(out: Buffer, value: int64_t) -> None:
    while not -GROUP_SIGN <= value < GROUP_SIGN:
        out.append8(value & GROUP | MORE)
        value >>= 7
    out.append8(value & GROUP)
