"""Where to cut a COFF section into pieces, and which of its 32-bit fields shift from one object to the next.

Each piece records its fields, so joining knows nothing of CodeView, and these choices may change between releases.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import MULTIPLIER_A, word_at
from ferrule.core.numbers import align_up
from ferrule.core.span import Span, c_string, part, u32
from ferrule.formats.codeview.lines import (
    BLOCK_FILE_ID,
    BLOCK_LINE_COUNT,
    BLOCK_LINES,
    BLOCK_SIZE,
    CHECKSUM_FILE_NAME,
    INLINEE_ID,
    INLINEE_SIZE,
    INLINEES_START,
    LINE_NUMBER,
    LINE_SIZE,
    LINES_BLOCKS,
    after_checksum,
)
from ferrule.formats.codeview.records import (
    DEBUG_S_FILECHKSMS,
    DEBUG_S_INLINEELINES,
    DEBUG_S_LINES,
    DEBUG_S_STRINGTABLE,
    DEBUG_S_SYMBOLS,
    FIRST_TYPE_INDEX,
    RECORD_ALIGNMENT,
    SIGNATURE_SIZE,
    SUBSECTION_BODY,
    SUBSECTION_KIND,
    TYPE_INDEX_SIZE,
    record_kind,
    record_size,
    subsection_size,
)
from ferrule.formats.codeview.symbols import ID_LIST, ID_LIST_START, PROCEDURE, UNKNOWN, SymbolLayouts
from ferrule.formats.codeview.types import LF_UDT_SRC_LINE, SOURCE_LINE_TYPE, IndexFields

CUT = 0  # not a field: a piece ends here
LAST_CUT = 1  # and so does the section
TYPE = 2
LINE = 3
NEXT_LINE = 4  # kept as its distance from the line before
FILE = 5
FILE_NAME = 6
KIND_BITS = 3
FIELD_SIZE = 4

SOURCE_LINE_NUMBER = SOURCE_LINE_TYPE + 8
INLINEE_FILE = INLINEE_ID + 4
INLINEE_LINE = INLINEE_ID + 8
SHORTEST_CHUNK = 512
CHUNK_BITS = 10  # a cut is made at one place in 1024


@cython.final
@cython.cclass
class Fields:
    places: Column32
    kinds: Column8
    type_count: int64_t
    indices: IndexFields
    layouts: SymbolLayouts

    def __init__(self, arena: Arena) -> None:
        self.places = Column32(arena)
        self.kinds = Column8(arena)
        self.indices = IndexFields(arena)
        self.layouts = SymbolLayouts(arena)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def forget(self) -> None:
        clear(self.places)
        clear(self.kinds)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add(self, place: int64_t, kind: int64_t) -> None:
        self.places.append(place)
        self.kinds.append(kind)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_type(self, section: Span, place: int64_t) -> None:
        if 0 <= u32(section, place) - FIRST_TYPE_INDEX < self.type_count:
            self.add(place, TYPE)

    @cython.cfunc
    @cython.nogil
    def find_by_content(self, section: Span) -> None:
        """Cut where the bytes say so. After an insertion the cuts fall in the same places again."""
        at: int64_t = SHORTEST_CHUNK
        while at < section.size - SHORTEST_CHUNK:
            mixed: uint64_t = word_at(section.data + at) * MULTIPLIER_A
            if mixed >> (64 - CHUNK_BITS) == 1:
                self.add(at, CUT)
                at += SHORTEST_CHUNK
            at += 1

    @cython.cfunc
    @cython.nogil
    def find_in_types(self, section: Span) -> None:
        """The signature is one piece, and each record another."""
        self.type_count = 0
        at: int64_t = SIGNATURE_SIZE
        while at < section.size:
            at += record_size(section, at)
            self.type_count += 1
        at = SIGNATURE_SIZE
        while at < section.size:
            record = part(section, at, record_size(section, at))
            self.add(at, CUT)
            clear(self.indices.offsets)
            self.indices.find(record)
            for row in range(self.indices.offsets.size):
                self.add_type(section, at + self.indices.offsets.get(row))
            if record_kind(record) == LF_UDT_SRC_LINE:
                self.add(at + SOURCE_LINE_NUMBER, LINE)
            at += record.size

    @cython.cfunc
    @cython.nogil
    def find_in_symbols(self, section: Span) -> None:
        at: int64_t = SIGNATURE_SIZE
        while at < section.size:
            kind, start = u32(section, at + SUBSECTION_KIND), at + SUBSECTION_BODY
            within = part(section, 0, start + subsection_size(section, at))
            if at > SIGNATURE_SIZE and kind != DEBUG_S_LINES:
                self.add(at, CUT)
            if kind == DEBUG_S_SYMBOLS:
                self.find_in_records(within, start)
            elif kind == DEBUG_S_LINES:
                self.find_in_lines(within, start + LINES_BLOCKS)
            elif kind == DEBUG_S_INLINEELINES and u32(within, start) == 0:
                self.find_in_inlinees(within, start + INLINEES_START)
            elif kind in (DEBUG_S_FILECHKSMS, DEBUG_S_STRINGTABLE):
                self.find_in_files(within, start, kind == DEBUG_S_FILECHKSMS)
            at = align_up(within.size, RECORD_ALIGNMENT)

    @cython.cfunc
    @cython.nogil
    def find_in_records(self, section: Span, at: int64_t) -> None:
        """A function is one piece. Outside functions, each record after the first is."""
        start = at
        in_function: cython.bint = False
        while at < section.size:
            size = record_size(section, at)
            kind = record_kind(part(section, at, size))
            treatment = self.layouts.treatment(kind)
            in_function = in_function or treatment == PROCEDURE
            if at > start and not in_function:
                self.add(at, CUT)
            if treatment == ID_LIST:
                for position in range((size - ID_LIST_START) // TYPE_INDEX_SIZE):
                    self.add_type(section, at + ID_LIST_START + position * TYPE_INDEX_SIZE)
            elif treatment != UNKNOWN and 0 < self.layouts.type_field(kind) <= size - TYPE_INDEX_SIZE:
                self.add_type(section, at + self.layouts.type_field(kind))
            at += size

    @cython.cfunc
    @cython.nogil
    def find_in_lines(self, section: Span, at: int64_t) -> None:
        while at < section.size:
            self.add(at + BLOCK_FILE_ID, FILE)
            for line in range(min(u32(section, at + BLOCK_LINE_COUNT), (section.size - at) // LINE_SIZE)):
                self.add(at + BLOCK_LINES + line * LINE_SIZE + LINE_NUMBER, NEXT_LINE if line else LINE)
            at += max(u32(section, at + BLOCK_SIZE), BLOCK_LINES)

    @cython.cfunc
    @cython.nogil
    def find_in_inlinees(self, section: Span, start: int64_t) -> None:
        for inlinee in range((section.size - start) // INLINEE_SIZE):
            at = start + inlinee * INLINEE_SIZE
            self.add(at, CUT)
            self.add_type(section, at + INLINEE_ID)
            self.add(at + INLINEE_FILE, FILE)
            self.add(at + INLINEE_LINE, LINE)

    @cython.cfunc
    @cython.nogil
    def find_in_files(self, section: Span, at: int64_t, are_checksums: cython.bint) -> None:
        while at < section.size:
            self.add(at, CUT)
            if are_checksums:
                self.add(at + CHECKSUM_FILE_NAME, FILE_NAME)
            at = after_checksum(section, at) if are_checksums else at + c_string(section, at).size + 1
