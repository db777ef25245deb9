"""The text form. It has one item a line; blank lines and those that start with # are skipped.

Lines that start with a colon come first, and set flags. Each record is then its name, its function hash, its number
of counters and the counters. `$N` and N bytes give its bitmap. A number of value kinds may follow; each kind is its
id and its number of sites, and each site is its number of values and as many lines of `value:count`.
"""

from __future__ import annotations

import cython
from cython.cimports.ferrule.core.intrinsics import uint128_t
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.errors import FormatError
from ferrule.core.numbers import MAX_U8, MAX_U32
from ferrule.core.span import Span, before, borrow, equal, literal, part, rest, starts_with, to_bytes, u8
from ferrule.formats.profile.constants import (
    IPVK_INDIRECT_CALL_TARGET,
    IPVK_MEM_OP_SIZE,
    PSEUDO_WARM,
    UNKNOWN_TARGET,
    VALUE_KINDS,
    VARIANT_MASK_BYTE_COVERAGE,
    VARIANT_MASK_CSIR_PROF,
    VARIANT_MASK_INSTR_ENTRY,
    VARIANT_MASK_INSTR_LOOP_ENTRIES,
    VARIANT_MASK_IR_PROF,
    VARIANT_MASK_TEMPORAL_PROF,
)
from ferrule.formats.profile.contents import TEXT, Contents, Trace
from ferrule.formats.profile.names import hash_of_name
from ferrule.formats.profile.tables import Counts, Functions

DIRECTIVES = {
    b":fe": 0,
    b":ir": VARIANT_MASK_IR_PROF,
    b":csir": VARIANT_MASK_IR_PROF | VARIANT_MASK_CSIR_PROF,
    b":entry_first": VARIANT_MASK_INSTR_ENTRY,
    b":not_entry_first": 0,
    b":instrument_loop_entries": VARIANT_MASK_INSTR_LOOP_ENTRIES,
    b":single_byte_coverage": VARIANT_MASK_BYTE_COVERAGE,
    b":temporal_prof_traces": VARIANT_MASK_TEMPORAL_PROF,
}
MAX_U64 = (1 << 64) - 1
LONGEST_QUOTED = 60
NEWLINE = 0x0A
SPACE = 0x20
ZERO = 0x30
COLON = 0x3A
LOWER_A = 0x61
LOWER_CASE = 0x20


@cython.cfunc
@cython.inline
@cython.nogil
def external_symbol() -> Span:
    return literal(b"** External Symbol **")


def read_text_profile(text: bytes, counts: Counts) -> Contents:
    return TextReader(text, counts).read()


@cython.cfunc
def trimmed(span: Span) -> Span:
    while span.size and u8(span, span.size - 1) <= SPACE:
        span = part(span, 0, span.size - 1)
    while span.size and (u8(span, 0) == SPACE or starts_with(span, b"\t")):
        span = rest(span, 1)
    return span


@cython.final
@cython.cclass
class TextReader:
    text: memoryview
    remaining: Span
    line: Span  # the next that has an item; empty at the end
    line_number: int64_t
    number: uint64_t  # what `parses` found
    functions: Functions
    counts: Counts

    def __init__(self, text: bytes, counts: Counts) -> None:
        self.text = memoryview(text)
        self.remaining = borrow(self.text)
        self.functions = Functions()
        self.counts = counts
        self.advance()

    def read(self) -> Contents:
        contents = Contents(TEXT)
        while starts_with(self.line, b":"):
            self.read_directive(contents)
        while self.line.size:
            self.read_record()
        contents.parts.append((self.functions, self.counts))
        return contents

    def expected(self, what: str) -> FormatError:
        found = repr(to_bytes(self.line)[:LONGEST_QUOTED].decode(errors="replace"))
        return FormatError(f"line {self.line_number}: expected {what}, found {found if self.line.size else 'the end'}")

    def read_directive(self, contents: Contents) -> None:
        directive = to_bytes(self.line).lower()
        if directive not in DIRECTIVES:
            raise self.expected("a flag such as :ir")
        self.advance()
        contents.flags |= DIRECTIVES[directive]
        if directive == b":not_entry_first":
            contents.flags &= ~VARIANT_MASK_INSTR_ENTRY
        elif directive == b":temporal_prof_traces":
            self.read_traces(contents)

    def read_traces(self, contents: Contents) -> None:
        count = self.take_number("the number of traces", MAX_U32)
        contents.traces_seen = self.take_number("the number of traces seen", MAX_U64)
        for _ in range(count):
            weight = self.take_number("a trace's weight", MAX_U64)
            if self.line.size == 0:
                raise self.expected("a trace")
            names = [name.strip() for name in to_bytes(self.line).split(b",")]
            contents.traces.append(Trace([hash_of_name(name) for name in names if name], weight))
            self.advance()

    @cython.cfunc
    def advance(self) -> None:
        while self.remaining.size:
            whole = before(self.remaining, NEWLINE)
            self.remaining = rest(self.remaining, whole.size + 1)
            self.line_number += 1
            self.line = trimmed(whole)
            if self.line.size and not starts_with(self.line, b"#"):
                return
        self.line = self.remaining

    @cython.cfunc
    def parses(self, digits: Span) -> cython.bint:
        base: int64_t = 10
        if starts_with(digits, b"0x") or starts_with(digits, b"0X"):
            base = 16
            digits = rest(digits, 2)
        value: uint128_t = 0
        for at in range(digits.size):
            byte = u8(digits, at)
            digit = byte - ZERO if byte < COLON else (byte | LOWER_CASE) - LOWER_A + 10
            if digit < 0 or digit >= base or (byte >= COLON and digit < 10):
                return False
            value = value * cython.cast(uint64_t, base) + cython.cast(uint64_t, digit)
            if value > MAX_U64:
                return False
        self.number = cython.cast(uint64_t, value)
        return digits.size > 0

    @cython.cfunc
    def take_number(self, what: str, limit: uint64_t) -> uint64_t:
        if not self.parses(self.line) or self.number > limit:
            raise self.expected(what)
        self.advance()
        return self.number

    @cython.cfunc
    def read_record(self) -> None:
        row = self.functions.size
        name_hash = self.functions.symbols.add(self.line)
        self.advance()
        function_hash = self.take_number("a function hash", MAX_U64)
        if self.parses(self.line) and self.number == 0:
            raise self.expected("at least one counter")
        counters: int64_t = self.take_number("the number of counters", MAX_U32)
        is_pseudo: cython.bint = self.parses(self.line) and self.number >= PSEUDO_WARM
        for index in range(counters):
            count = self.take_number("a count", MAX_U64)
            if count:
                self.counts.counters.add(row, index, count)
        self.functions.add(name_hash, function_hash, counters, self.read_bitmap(row))
        self.functions.is_pseudo.set(row, is_pseudo)
        self.counts.forget_sites()
        if self.parses(self.line):
            for _ in range(self.take_number("at most three kinds of value", VALUE_KINDS)):
                self.read_kind(row)
        for kind in range(VALUE_KINDS):
            self.functions.add_sites(self.counts.sites_read.get(kind))

    @cython.cfunc
    def read_bitmap(self, row: int64_t) -> int64_t:
        """A name may start with $ too, as Swift's do."""
        if not starts_with(self.line, b"$") or not self.parses(part(trimmed(rest(self.line, 1)), 0, 1)):
            return 0
        self.line = trimmed(rest(self.line, 1))
        size: int64_t = self.take_number("the size of a bitmap", MAX_U32)
        for index in range(size):
            self.counts.bitmaps.add(row, index, self.take_number("a byte of a bitmap", MAX_U8))
        return size

    @cython.cfunc
    def read_kind(self, row: int64_t) -> None:
        kind: int64_t = self.take_number("a known kind of value", VALUE_KINDS - 1)
        if self.counts.sites_read.get(kind):
            raise self.expected("each kind of value only once")
        sites: int64_t = self.take_number("the number of sites", MAX_U32)
        self.counts.sites_read.set(kind, sites)
        for site in range(sites):
            for _ in range(self.take_number("a site's number of values", MAX_U32)):
                self.read_value(row, kind, site)

    @cython.cfunc
    def read_value(self, row: int64_t, kind: int64_t, site: int64_t) -> None:
        colon = self.line.size - 1
        while colon > 0 and u8(self.line, colon) != COLON:
            colon -= 1
        spelling = part(self.line, 0, colon)
        if colon <= 0 or (kind == IPVK_MEM_OP_SIZE and not self.parses(spelling)):
            raise self.expected("value:count")
        value: uint64_t = UNKNOWN_TARGET
        if kind == IPVK_MEM_OP_SIZE:
            value = self.number
        elif not equal(spelling, external_symbol()):
            table = self.functions.symbols if kind == IPVK_INDIRECT_CALL_TARGET else self.functions.vtables
            value = table.add(spelling)
        self.line = trimmed(rest(self.line, colon + 1))
        self.counts.add_value(row, kind, site, value, self.take_number("a value's count", MAX_U64))
