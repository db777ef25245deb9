"""Splitting and joining ELF and Mach-O objects, which differ only in where things are.

A format's planner sorts the ranges of the file into kinds. The ranges are stored, so joining needs no planner.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import clear
from ferrule.core.span import Span, c_string, part, u32
from ferrule.formats.elf.object import R_ADDEND, R_OFFSET, RELA_SIZE
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.accelerators import Accelerators
from ferrule.store.split.declarations import Declarations
from ferrule.store.split.entries import Entries
from ferrule.store.split.join_entries import EntryJoiner
from ferrule.store.split.line_programs import LineCoder
from ferrule.store.split.lists import ListCoder
from ferrule.store.split.names import Names
from ferrule.store.split.places import Leftovers, Ranges
from ferrule.store.split.predictions import predict_frames, predict_sections
from ferrule.store.split.relocations import RelocationCoder
from ferrule.store.split.split_entries import EntrySplitter
from ferrule.store.split.tables import ROW_SIZES, TABLES, TableColumn, columns_of

# Kinds whose bytes go to the stream of that name.
VERBATIM = ("code", "data", "line tables", "lists", "abbreviations")
# Kinds of which an object has one range at most, and then the others.
SPECIAL = ("strings", "string offsets", "entries", "names", "locations", "ranges")
KINDS = (*VERBATIM, *TABLES, *SPECIAL, "accelerators", "bodies", "texts", "patched", "addends")
# The kinds that came with format 2 are listed in a stream of their own.
LATER_KINDS = ("line programs", "declarations", "relocations", "frames", "predicted sections")
UNCLAIMED = ("patched", "addends", "predicted sections")  # these lie within ranges of other kinds
WORD = 4


@cython.final
@cython.cclass
class ImageCoder:
    """Both directions work in `file`. Splitting changes it, so it gets a copy."""

    parts: Parts
    file: Buffer
    ranges: dict[str, Ranges]
    plan: Stream
    later_plan: Stream
    leftovers: Leftovers
    names: Names
    entries: Entries
    splitter: EntrySplitter
    joiner: EntryJoiner
    accelerators: Accelerators
    locations: ListCoder
    address_ranges: ListCoder
    lines: LineCoder
    declarations: Declarations
    relocations: RelocationCoder
    columns: dict[str, list[TableColumn]]

    def __init__(self, parts: Parts, file: Buffer) -> None:
        self.parts = parts
        self.file = file
        self.ranges = {kind: Ranges(parts.arena) for kind in (*KINDS, *LATER_KINDS)}
        self.plan = parts.stream("plan")
        self.later_plan = parts.stream("later plan")
        self.leftovers = Leftovers(parts)
        self.names = Names(parts)
        self.entries = Entries(parts)
        self.splitter = EntrySplitter(self.entries)
        self.joiner = EntryJoiner(self.entries, file)
        self.accelerators = Accelerators(self.entries)
        self.locations = ListCoder(parts, "location", True)
        self.address_ranges = ListCoder(parts, "range", False)
        self.lines = LineCoder(parts)
        self.declarations = Declarations(parts)
        self.relocations = RelocationCoder(parts)
        self.columns = {kind: columns_of(parts, kind) for kind in TABLES}
        for kind in (*VERBATIM, "frames"):
            parts.stream(kind)

    def forget_plan(self) -> None:
        for ranges in self.ranges.values():
            ranges.forget()

    @cython.cfunc
    def only(self, kind: str) -> Span:
        ranges: Ranges = self.ranges[kind]
        return self.file.part(ranges.starts.peek(0), ranges.sizes.peek(0))

    @cython.cfunc
    def start_of(self, kind: str) -> int64_t:
        ranges: Ranges = self.ranges[kind]
        return ranges.starts.peek(0)

    def split(self) -> None:
        self.leftovers.forget()
        for kind, ranges in self.ranges.items():
            self.put_ranges(self.plan if kind in KINDS else self.later_plan, ranges, kind not in UNCLAIMED)
        self.swap_addends(self.ranges["addends"], self.ranges["patched"], False)
        self.split_debug_info()
        self.split_names()
        self.split_bodies(self.ranges["bodies"])
        self.split_texts(self.ranges["texts"])
        self.predict(False)
        self.code_own_streams(False)
        self.leftovers.split(self.file.span())

    def join(self) -> None:
        self.forget_plan()
        for kind in KINDS:
            self.take_ranges(self.plan, self.ranges[kind])
        for kind in LATER_KINDS:
            if self.later_plan.has_more():
                self.take_ranges(self.later_plan, self.ranges[kind])
        self.leftovers.join(self.file)
        self.code_own_streams(True)
        self.predict(True)
        self.join_debug_info()
        self.join_names()
        self.join_bodies(self.ranges["bodies"])
        self.join_texts(self.ranges["texts"])
        self.swap_addends(self.ranges["addends"], self.ranges["patched"], True)

    @cython.cfunc
    def put_ranges(self, plan: Stream, ranges: Ranges, claim: cython.bint) -> None:
        plan.put(ranges.starts.size)
        for row in range(ranges.starts.size):
            plan.put_step(ranges.starts.get(row))
            plan.put(ranges.sizes.get(row))
            plan.last += ranges.sizes.get(row)
            if claim:
                self.leftovers.claim(self.file.span(), ranges.starts.get(row), ranges.sizes.get(row))

    @cython.cfunc
    def take_ranges(self, plan: Stream, ranges: Ranges) -> None:
        for _ in range(plan.take()):
            start = plan.take_step()
            size = plan.take()
            ranges.add(start, size)
            plan.last += size

    @cython.cfunc
    def predict(self, joining: cython.bint) -> None:
        predict_sections(self.file, self.start_of("predicted sections"), self.only("predicted sections").size, joining)
        predict_frames(self.file, self.start_of("frames"), self.only("frames").size, joining)

    @cython.cfunc
    def code_own_streams(self, joining: cython.bint) -> None:
        """Do the ranges that make no pieces."""
        for kind in (*VERBATIM, "frames"):
            self.copy(self.ranges[kind], self.parts.stream(kind), joining)
        self.code_tables(joining)
        programs: Ranges = self.ranges["line programs"]
        relocations: Ranges = self.ranges["relocations"]
        with cython.nogil:
            self.relocations.code(self.file, relocations, joining)
            for row in range(programs.starts.size):
                if joining:
                    self.lines.join(self.file, programs.starts.get(row), programs.sizes.get(row))
                else:
                    self.lines.split(self.file.part(programs.starts.get(row), programs.sizes.get(row)))

    @cython.cfunc
    def swap_addends(self, tables: Ranges, sections: Ranges, backwards: cython.bint) -> None:
        """ELF keeps the offsets that DWARF is full of in the addends of relocations. This puts them in their places."""
        for step in range(tables.starts.size):
            row = tables.starts.size - 1 - step if backwards else step
            count = tables.sizes.get(row) // RELA_SIZE
            for position in range(count):
                record = tables.starts.get(row) + RELA_SIZE * (count - 1 - position if backwards else position)
                offset = u32(self.file.span(), record + R_OFFSET)
                if offset + WORD <= sections.sizes.get(row):
                    place = sections.starts.get(row) + offset
                    addend = u32(self.file.span(), record + R_ADDEND)
                    self.file.put32(record + R_ADDEND, u32(self.file.span(), place))
                    self.file.put32(place, addend)

    @cython.cfunc
    def abbreviations(self) -> Span:
        return self.only("declarations" if self.only("declarations").size else "abbreviations")

    @cython.cfunc
    def split_debug_info(self) -> None:
        strings, offsets = self.only("strings"), self.only("string offsets")
        entries, abbreviations, declarations = self.only("entries"), self.abbreviations(), self.only("declarations")
        locations, address_ranges = self.only("locations"), self.only("ranges")
        tables: Ranges = self.ranges["accelerators"]
        with cython.nogil:
            self.locations.split(locations)
            self.address_ranges.split(address_ranges)
            self.entries.strings.split(strings, offsets)
            self.declarations.split(declarations)
            self.splitter.split(entries, abbreviations)
            for row in range(tables.starts.size):
                self.accelerators.split(self.file.part(tables.starts.get(row), tables.sizes.get(row)))

    @cython.cfunc
    def join_debug_info(self) -> None:
        strings, strings_size = self.start_of("strings"), self.only("strings").size
        offsets, offsets_size = self.start_of("string offsets"), self.only("string offsets").size
        entries, entries_size = self.start_of("entries"), self.only("entries").size
        locations, locations_size = self.start_of("locations"), self.only("locations").size
        address_ranges, address_ranges_size = self.start_of("ranges"), self.only("ranges").size
        declarations, declarations_size = self.start_of("declarations"), self.only("declarations").size
        abbreviations = self.abbreviations()
        tables: Ranges = self.ranges["accelerators"]
        with cython.nogil:
            self.locations.join(self.file, locations, locations_size)
            self.address_ranges.join(self.file, address_ranges, address_ranges_size)
            self.entries.strings.join(self.file, strings, strings_size, offsets, offsets_size)
            self.declarations.join(self.file, declarations, declarations_size)
            self.joiner.join(entries, entries_size, abbreviations)
            for row in range(tables.starts.size):
                self.accelerators.join(self.file, tables.starts.get(row), tables.sizes.get(row))

    @cython.cfunc
    def symbols_kind(self) -> str:
        return "mach symbols" if self.only("mach symbols").size else "elf symbols"

    @cython.cfunc
    def split_names(self) -> None:
        kind = self.symbols_kind()
        symbols, sections, table = self.only(kind), self.only("elf sections"), self.only("names")
        is_mach: cython.bint = kind == "mach symbols"
        clear(self.names.offsets)
        stride = row_size(kind)
        for row in range(symbols.size // stride):
            self.names.offsets.append(u32(symbols, row * stride))
        with cython.nogil:
            self.names.split(table, is_mach)
        stride = row_size("elf sections")
        for row in range(sections.size // stride):
            self.names.put_reference(u32(sections, row * stride))

    @cython.cfunc
    def join_names(self) -> None:
        start, size = self.start_of("names"), self.only("names").size
        with cython.nogil:
            self.names.join(self.file, start, size)
        symbols, stride = self.start_of(self.symbols_kind()), row_size(self.symbols_kind())
        for row in range(self.names.offsets.size):
            self.file.put32(symbols + row * stride, self.names.offsets.get(row))
        sections, stride = self.start_of("elf sections"), row_size("elf sections")
        for row in range(self.only("elf sections").size // stride):
            self.file.put32(sections + row * stride, self.names.take_reference())

    @cython.cfunc
    def split_bodies(self, ranges: Ranges) -> None:
        for row in range(ranges.starts.size):
            self.parts.add_piece(part(self.file.span(), ranges.starts.get(row), ranges.sizes.get(row)))

    @cython.cfunc
    def join_bodies(self, ranges: Ranges) -> None:
        for row in range(ranges.starts.size):
            self.file.put(ranges.starts.get(row), self.parts.texts.get(self.parts.open_piece()))

    @cython.cfunc
    def split_texts(self, ranges: Ranges) -> None:
        """Each string that ends in a zero is a piece."""
        for row in range(ranges.starts.size):
            section = self.file.part(ranges.starts.get(row), ranges.sizes.get(row))
            at: int64_t = 0
            while at < section.size:
                at += self.parts.texts.get(self.parts.add_piece(c_string(section, at))).size + 1

    @cython.cfunc
    def join_texts(self, ranges: Ranges) -> None:
        for row in range(ranges.starts.size):
            at = ranges.starts.get(row)
            while at < ranges.starts.get(row) + ranges.sizes.get(row):
                text = self.parts.texts.get(self.parts.open_piece())
                self.file.put(at, text)
                at += text.size + 1

    @cython.cfunc
    def copy(self, ranges: Ranges, stream: Stream, joining: cython.bint) -> None:
        for row in range(ranges.starts.size):
            if joining:
                stream.take_bytes(self.file, ranges.starts.get(row), ranges.sizes.get(row))
            else:
                stream.put_bytes(self.file.span(), ranges.starts.get(row), ranges.sizes.get(row))

    @cython.cfunc
    def code_tables(self, joining: cython.bint) -> None:
        ranges: Ranges
        column: TableColumn
        for kind, columns in self.columns.items():
            ranges = self.ranges[kind]
            for column in columns if ranges.starts.size else ():
                column.code(self.file, ranges, joining)


@cython.cfunc
def row_size(kind: str) -> int64_t:
    return ROW_SIZES[kind]
