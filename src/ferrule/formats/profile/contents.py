"""What one profile file holds, whatever its form."""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.core.numbers import aligned
from ferrule.core.span import address_of
from ferrule.formats.profile.constants import VARIANT_MASK_IR_PROF, VARIANT_MASK_MEMPROF, VERSION_MASK, WORD
from ferrule.formats.profile.tables import Counts, Functions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    ByteOrder = Literal["little", "big"]

RAW, INDEXED, TEXT = "raw", "indexed", "text"
MEMORY_REFUSAL = "this is a memory profile; ferrule handles instrumentation profiles only, so use llvm-profdata"
SAMPLE_REFUSAL = "this is a sample profile; ferrule handles instrumentation profiles only, so use llvm-profdata"


class Trace:
    """The name hashes of the functions of one run, in the order of their first calls."""

    def __init__(self, functions: list[int], weight: int = 1) -> None:
        self.functions = functions
        self.weight = weight


class Contents:
    def __init__(self, form: str) -> None:
        self.form = form
        self.version = 0
        self.flags = 0
        self.parts: list[tuple[Functions, Counts]] = []  # a raw file has one for each instrumented library
        self.binary_ids: list[bytes] = []
        self.traces: list[Trace] = []
        self.traces_seen = 0  # the traces are a sample of this many

    @property
    def is_ir(self) -> bool:
        return bool(self.flags & VARIANT_MASK_IR_PROF)

    @property
    def tells_level(self) -> bool:
        """No flag stands for the front end, so a profile without flags or functions may be of either level."""
        return self.is_ir or any(functions.size for functions, _ in self.parts)

    def take_version_word(self, word: int) -> None:
        if word & VARIANT_MASK_MEMPROF:
            raise FormatError(MEMORY_REFUSAL)
        self.version = word & VERSION_MASK
        self.flags |= word & ~VERSION_MASK


class Cursor:
    """Reads the parts of a file that come once, in order."""

    def __init__(self, data: memoryview, at: int = 0, order: ByteOrder = "little") -> None:
        self.data = data
        self.at = at
        self.order: ByteOrder = order

    def error(self, cause: str) -> FormatError:
        return FormatError(cause, address=address_of(self.data) + min(self.at, len(self.data)))

    def take(self, size: int, what: str) -> memoryview:
        piece = self.data[self.at : self.at + size]
        if len(piece) < size:
            raise self.error(f"cut short in {what}: {size} bytes are needed and {len(piece)} are left")
        self.at += size
        return piece

    def take_padded(self, size: int, what: str) -> memoryview:
        return self.take(size + -size % WORD, what)[:size]

    def word(self, what: str) -> int:
        return int.from_bytes(self.take(WORD, what), self.order)

    def words(self, count: int, what: str) -> list[int]:
        data = self.take(count * WORD, what)
        return list(struct.unpack(f"{'<' if self.order == 'little' else '>'}{count}Q", data))

    def binary_ids(self, size: int) -> list[bytes]:
        """Each id is a word that gives its length, and then its bytes, padded to a word."""
        if size % WORD:
            raise self.error(f"the binary ids take {size} bytes, which is not a multiple of {WORD}")
        section = Cursor(self.take(size, "the binary ids"), 0, self.order)
        ids = []
        while section.at < size:
            if not (length := section.word("a binary id")):
                raise section.error("a binary id is empty")
            ids.append(bytes(section.take_padded(length, "a binary id")))
        return ids


def pack_words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}Q", *words)


def pack_sized(data: bytes) -> bytes:
    return pack_words(len(data)) + data.ljust(aligned(len(data), WORD), b"\0")
