"""The subsections that tie code to source files.

DEBUG_S_STRINGTABLE   the names of the files
DEBUG_S_FILECHKSMS    for each file: its name's offset, and a checksum. A file's id is the offset of its entry.
DEBUG_S_LINES         a range of code, then a block for each file, of (code offset, line number) pairs
DEBUG_S_INLINEELINES  for each function that was inlined: its id, its file and its first line
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import align_up
from ferrule.core.span import Span, borrow, c_string, require, to_bytes, u8, u32
from ferrule.formats.codeview.records import (
    DEBUG_S_FILECHKSMS,
    DEBUG_S_LINES,
    DEBUG_S_STRINGTABLE,
    RECORD_ALIGNMENT,
    SIGNATURE_SIZE,
    SUBSECTION_BODY,
    SUBSECTION_KIND,
    subsection_body,
    subsection_size,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

CHECKSUM_FILE_NAME = 0
CHECKSUM_SIZE = 4
CHECKSUM_BYTES = 6

LINES_CODE_OFFSET = 0
LINES_CODE_SIZE = 8
LINES_BLOCKS = 12
BLOCK_FILE_ID = 0
BLOCK_LINE_COUNT = 4
BLOCK_SIZE = 8
BLOCK_LINES = 12
LINE_CODE_OFFSET = 0
LINE_NUMBER = 4
LINE_SIZE = 8
LINE_NUMBER_MASK = 0xFF_FFFF

CV_INLINEE_SOURCE_LINE_SIGNATURE_EX = 1  # each entry ends with a list of further files
INLINEES_START = 4
INLINEE_ID = 0
INLINEE_SIZE = 12


@cython.cfunc
@cython.inline
@cython.nogil
def after_checksum(checksums: Span, at: int64_t) -> int64_t:
    size = CHECKSUM_BYTES + u8(checksums, at + CHECKSUM_SIZE)
    require(checksums, at, size, b"a file checksum extends past the end of its subsection")
    return align_up(at + size, RECORD_ALIGNMENT)


@cython.cfunc
@cython.inline
@cython.nogil
def after_inlinee(inlinees: Span, at: int64_t) -> int64_t:
    at += INLINEE_SIZE
    if u32(inlinees, 0) == CV_INLINEE_SOURCE_LINE_SIGNATURE_EX:
        at += 4 + 4 * u32(inlinees, at)
    return at


class LineFinder:
    """Looks for the source line of one place in an object's code."""

    def __init__(self, section_number: int, offset: int) -> None:
        self.section_number = section_number
        self.offset = offset
        self.strings = self.checksums = memoryview(b"")
        self.found: tuple[int, int] | None = None  # file id and line

    def search(self, data: memoryview, target_of: Callable[[int], tuple[int, int] | None]) -> None:
        """Search one `.debug$S`. `target_of` gives the section and offset that a field's relocation refers to."""
        section = borrow(data)
        at: int64_t = SIGNATURE_SIZE
        while at < section.size:
            kind, size = u32(section, at + SUBSECTION_KIND), subsection_size(section, at)
            start = at + SUBSECTION_BODY
            if kind == DEBUG_S_STRINGTABLE:
                self.strings = data[start : start + size]
            elif kind == DEBUG_S_FILECHKSMS:
                self.checksums = data[start : start + size]
            elif kind == DEBUG_S_LINES:
                target = target_of(start + LINES_CODE_OFFSET)
                if target is not None and target[0] == self.section_number:
                    self.found = line_at(subsection_body(section, at, size), self.offset - target[1]) or self.found
            at = align_up(start + size, RECORD_ALIGNMENT)

    def result(self) -> tuple[bytes, int] | None:
        if self.found is None:
            return None
        name_offset = u32(borrow(self.checksums), self.found[0] + CHECKSUM_FILE_NAME)
        return to_bytes(c_string(borrow(self.strings), name_offset)), self.found[1]


@cython.cfunc
def line_at(lines: Span, offset: int64_t) -> tuple[int, int] | None:
    offset -= u32(lines, LINES_CODE_OFFSET)
    if not 0 <= offset < u32(lines, LINES_CODE_SIZE):
        return None
    found = None
    nearest: int64_t = 0
    block: int64_t = LINES_BLOCKS
    while block < lines.size:
        for position in range(u32(lines, block + BLOCK_LINE_COUNT)):
            entry = block + BLOCK_LINES + position * LINE_SIZE
            if nearest <= u32(lines, entry + LINE_CODE_OFFSET) <= offset:
                nearest = u32(lines, entry + LINE_CODE_OFFSET)
                found = u32(lines, block + BLOCK_FILE_ID), u32(lines, entry + LINE_NUMBER) & LINE_NUMBER_MASK
        block += max(u32(lines, block + BLOCK_SIZE), BLOCK_LINES)
    return found
