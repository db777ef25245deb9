"""Writes the text form, which `text` describes, with the comments that llvm-profdata writes."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.sorting import TieBreak, sorted_rows
from ferrule.core.span import compare, literal
from ferrule.formats.profile.constants import (
    IPVK_MEM_OP_SIZE,
    VALUE_KINDS,
    VARIANT_MASK_BYTE_COVERAGE,
    VARIANT_MASK_CSIR_PROF,
    VARIANT_MASK_INSTR_ENTRY,
    VARIANT_MASK_INSTR_LOOP_ENTRIES,
    VARIANT_MASK_TEMPORAL_PROF,
)
from ferrule.formats.profile.contents import Contents
from ferrule.formats.profile.digits import append_decimal, append_line
from ferrule.formats.profile.names import NameTable
from ferrule.formats.profile.profile import NO_VALUE, Profile
from ferrule.formats.profile.tables import Functions
from ferrule.formats.profile.text import NEWLINE, external_symbol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PIECE_SIZE = 256 << 10
KIND_NAMES = (b"IPVK_IndirectCallTarget", b"IPVK_MemOPSize", b"IPVK_VTableTarget")
FLAG_LINES = {
    VARIANT_MASK_INSTR_ENTRY: b"# Always instrument the function entry block\n:entry_first\n",
    VARIANT_MASK_INSTR_LOOP_ENTRIES: b"# Always instrument the loop entry blocks\n:instrument_loop_entries\n",
    VARIANT_MASK_BYTE_COVERAGE: b"# Instrument block coverage\n:single_byte_coverage\n",
}


def text_header(about: Contents, names: NameTable) -> bytes:
    lines = []
    if about.flags & VARIANT_MASK_CSIR_PROF:
        lines.append(b"# CSIR level Instrumentation Flag\n:csir\n")
    elif about.is_ir:
        lines.append(b"# IR level Instrumentation Flag\n:ir\n")
    lines += [text for flag, text in FLAG_LINES.items() if about.flags & flag]
    if about.flags & VARIANT_MASK_TEMPORAL_PROF:
        lines.append(b":temporal_prof_traces\n# Num Temporal Profile Traces:\n%d\n" % len(about.traces))
        lines.append(b"# Temporal Profile Trace Stream Size:\n%d\n" % about.traces_seen)
        for trace in about.traces:
            functions = b"".join([names.name(function) + b"," for function in trace.functions])
            lines.append(b"# Weight:\n%d\n%s\n" % (trace.weight, functions))
        lines.append(b"\n")
    return b"".join(lines)


def names_of_rows(profile: Profile, rows: Column32) -> NameTable:
    table = NameTable(profile.functions.arena, rows.size)
    for number in range(rows.size):
        table.learn(profile.functions.name_hashes.get(rows.get(number)), profile.name_of(rows.get(number)), False)
    return table


@cython.cclass
class ByNameAndHash(TieBreak):
    functions: Functions
    rows: Column32
    names: SpanColumn

    def __init__(self, profile: Profile, rows: Column32) -> None:
        self.functions = profile.functions
        self.rows = rows
        self.names = SpanColumn(rows.arena)
        for number in range(rows.size):
            self.names.append(profile.name_of(rows.get(number)))

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        order = compare(self.names.get(left), self.names.get(right))
        left_hash: uint64_t = self.functions.hashes.get(self.rows.get(left))
        right_hash: uint64_t = self.functions.hashes.get(self.rows.get(right))
        return order < 0 if order else left_hash < right_hash


def sorted_by_name(profile: Profile, rows: Column32) -> Column32:
    order: Column32 = sorted_rows(Column32(rows.arena, rows.size), ByNameAndHash(profile, rows))
    for number in range(rows.size):
        order.set(number, rows.get(order.get(number)))
    return order


@cython.final
@cython.cclass
class TextWriter:
    profile: Profile
    functions: Functions
    targets: NameTable  # any other target is written as an external symbol
    out: Buffer

    def __init__(self, profile: Profile, targets: NameTable) -> None:
        self.profile = profile
        self.functions = profile.functions
        self.targets = targets
        self.out = Buffer(self.functions.arena)

    def write(self, rows: Column32, sink: Callable[[memoryview], object]) -> None:
        for number in range(rows.size):
            self.append_record(rows.get(number))
            if self.out.size >= PIECE_SIZE or number == rows.size - 1:
                sink(self.out.view())
                clear(self.out)

    @cython.cfunc
    def append_record(self, row: int64_t) -> None:
        self.out.append(self.profile.name_of(row))
        append_line(self.out, b"\n# Func Hash:\n", self.functions.hashes.get(row))
        append_line(self.out, b"# Num Counters:\n", self.functions.counter_count(row))
        self.out.append(literal(b"# Counter Values:\n"))
        for at in range(self.functions.counter_starts.get(row), self.functions.counter_starts.get(row + 1)):
            append_line(self.out, b"", self.profile.counters.get(at))
        if self.functions.bitmap_size(row):
            append_line(self.out, b"# Num Bitmap Bytes:\n$", self.functions.bitmap_size(row))
            self.out.append(literal(b"# Bitmap Byte Values:\n"))
            for at in range(self.functions.bitmap_starts.get(row), self.functions.bitmap_starts.get(row + 1)):
                self.out.extend(b"0x%x\n" % self.profile.bitmaps[at])
            self.out.append8(NEWLINE)
        self.append_values(row)
        self.out.append8(NEWLINE)

    @cython.cfunc
    def append_values(self, row: int64_t) -> None:
        kinds: int64_t = 0
        for kind in range(VALUE_KINDS):
            kinds += self.functions.site_count(row, kind) > 0
        if kinds:
            append_line(self.out, b"# Num Value Kinds:\n", kinds)
        for kind in range(VALUE_KINDS):
            if self.functions.site_count(row, kind):
                self.out.extend(b"# ValueKind = %s:\n%d\n" % (KIND_NAMES[kind], kind))
                append_line(self.out, b"# NumValueSites:\n", self.functions.site_count(row, kind))
                for site in range(self.functions.first_site(row, kind), self.functions.first_site(row, kind + 1)):
                    self.append_site(site, kind)

    @cython.cfunc
    def append_site(self, site: int64_t, kind: int64_t) -> None:
        append_line(self.out, b"", self.profile.site_size(site))
        node = self.profile.first_values.get(site)
        while node != NO_VALUE:
            if kind == IPVK_MEM_OP_SIZE:
                append_decimal(self.out, self.profile.values.get(node))
            else:
                name = self.targets.names.get(self.targets.number_of(self.profile.values.get(node)))
                self.out.append(name if name.size else external_symbol())
            append_line(self.out, b":", self.profile.value_counts.get(node))
            node = self.profile.next_values.get(node)
