"""`show`: a profile's functions, its totals, and facts about its file."""

from __future__ import annotations

from ferrule.formats.profile.constants import (
    IPVK_INDIRECT_CALL_TARGET,
    IPVK_MEM_OP_SIZE,
    IPVK_VTABLE_TARGET,
    VARIANT_MASK_INSTR_ENTRY,
    VARIANT_MASK_INSTR_LOOP_ENTRIES,
)
from ferrule.formats.profile.contents import RAW
from ferrule.ir.llvm_flags import parse_number
from ferrule.profiles.flags import Flags
from ferrule.profiles.load import load
from ferrule.profiles.reports.listing import Listing, ValueView
from ferrule.profiles.selection import all_rows, in_context, largest_count
from ferrule.profiles.streams import joined_lines, write_stream
from ferrule.profiles.summary import DEFAULT_CUTOFFS, HOT_CUTOFF, SCALE, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.streams import Sink

SWITCHES = """all-functions counts ic-targets memop-sizes show-vtables showcs text covered list-below-cutoff
    hot-func-list detailed-summary binary-ids profile-version temporal-profile-traces"""
CUTOFFS = "detailed-summary-cutoffs"
VALUED = f"function topn value-cutoff show-format {CUTOFFS}"
# By switch, what a ValueView is made of.
VALUE_VIEWS = {
    "ic-targets": (IPVK_INDIRECT_CALL_TARGET, b"Indirect Call Site Count", b"Indirect Target", b"indirect call sites"),
    "show-vtables": (IPVK_VTABLE_TARGET, b"Number of instrumented vtables", b"VTable", b"vtable"),
    "memop-sizes": (
        IPVK_MEM_OP_SIZE,
        b"Number of Memory Intrinsics Calls",
        b"Memory Intrinsic Size",
        b"memory intrinsic calls sizes",
    ),
}


def write_report(arguments: list[str], standard_output: Sink) -> None:
    flags = Flags(arguments, SWITCHES, VALUED)
    flags.choice("show-format", ("text",))
    (path,) = flags.exact_paths(1, "show [flags] FILE")
    write_stream(flags.report_path(), Report(path, flags).write, standard_output)


class Report:
    def __init__(self, path: str, flags: Flags) -> None:
        self.flags = flags
        self.top = flags.number("topn")
        lists = flags.every(CUTOFFS)
        self.cutoffs = [parse_number(CUTOFFS, word, SCALE - 1) for words in lists for word in words.split(",")]
        self.profile, self.contents = load(path)
        self.functions = self.profile.functions
        self.functions.symbols.include(self.functions.vtables, False)
        self.rows = all_rows(self.profile)
        if self.contents.is_ir:
            self.rows = in_context(self.profile, self.rows, "showcs" in flags)
        views = [ValueView(*view) for switch, view in VALUE_VIEWS.items() if switch in flags]
        self.listing = Listing(self.profile, flags, views, is_ir=self.contents.is_ir)
        self.lines: list[bytes] = []

    def write(self, sink: Sink) -> None:
        if "text" in self.flags:
            self.write_as_text(sink)
        elif "covered" in self.flags:
            self.lines += [self.functions.name(row) for row in self.rows.to_list() if largest_count(self.profile, row)]
        else:
            self.listing.write(self.rows, sink)
            self.add_totals(Summary(self.profile, self.rows))
            self.add_file_facts()
        sink(joined_lines(self.lines))

    def write_as_text(self, sink: Sink) -> None:
        from ferrule.formats.profile.text_writer import TextWriter

        sink(b":ir\n" if self.contents.is_ir else b"")
        TextWriter(self.profile, self.functions.symbols).write(self.listing.shown_among(self.rows), sink)

    def add_totals(self, summary: Summary) -> None:
        listing = self.listing
        self.lines.append(b"Instrumentation level: " + self.level())
        if listing.shows_all or listing.name_part:
            self.lines.append(b"Functions shown: %d" % listing.shown)
        self.lines += [
            b"Total functions: %d" % summary.functions,
            b"Maximum function count: %d" % summary.max_function_count,
            b"Maximum internal block count: %d" % summary.max_internal_count,
            b"Total number of blocks: %d" % summary.blocks,
            b"Total count: %d" % summary.total,
        ]
        if listing.cutoff:
            label = b"Number of functions with maximum count (%s %d): %d"
            self.lines.append(label % (b"<", listing.cutoff, listing.below_cutoff))
            self.lines.append(label % (b">=", listing.cutoff, summary.functions - listing.below_cutoff))
        if self.top or "hot-func-list" in self.flags:
            self.add_hottest(summary)
        for view in listing.views if listing.shown else []:
            self.lines += view.statistics()
        if "detailed-summary" in self.flags:
            self.add_cutoffs(summary)

    def level(self) -> bytes:
        if not self.contents.is_ir:
            return b"Front-end"
        variants = (
            bool(self.contents.flags & flag) for flag in (VARIANT_MASK_INSTR_ENTRY, VARIANT_MASK_INSTR_LOOP_ENTRIES)
        )
        return b"IR  entry_first = %d  instrument_loop_entries = %d" % tuple(variants)

    def add_hottest(self, summary: Summary) -> None:
        hottest = [(largest_count(self.profile, row), row) for row in self.listing.above_cutoff.to_list()]
        hottest.sort(key=lambda item: -item[0])
        name_of = self.functions.name
        if top := self.top:
            self.lines.append(b"Top %d functions with the largest internal block counts: " % len(hottest[:top]))
            self.lines += [b"  %s, max count = %d" % (name_of(row), count) for count, row in hottest[:top]]
        if "hot-func-list" in self.flags:
            ((_, threshold, _),) = summary.at_cutoffs([HOT_CUTOFF])
            self.lines.append(b"# Hot count threshold: %d" % threshold)
            self.lines += [name_of(row) for count, row in hottest if count >= threshold]

    def add_cutoffs(self, summary: Summary) -> None:
        self.lines.append(b"Detailed summary:")
        for cutoff, count, blocks in summary.at_cutoffs(self.cutoffs or DEFAULT_CUTOFFS):
            self.lines.append(
                b"%d blocks (%.2f%%) with count >= %d account for %.6g%% of the total counts."
                % (blocks, 100 * blocks / (summary.blocks or 1), count, 100 * cutoff / SCALE)
            )

    def add_file_facts(self) -> None:
        contents = self.contents
        if "binary-ids" in self.flags and contents.binary_ids:
            self.lines += [b"Binary IDs: ", *(binary_id.hex().encode() for binary_id in contents.binary_ids)]
        if "profile-version" in self.flags:
            flags = contents.flags if contents.form == RAW else 0  # LLVM shows a raw file's whole version word
            self.lines.append(b"Profile version: %d" % (contents.version | flags))
        if "temporal-profile-traces" in self.flags:
            traces = contents.traces
            self.lines.append(b"Temporal Profile Traces (samples=%d seen=%d):" % (len(traces), contents.traces_seen))
            for number, trace in enumerate(traces):
                heading = b"  Temporal Profile Trace %d (weight=%d count=%d):"
                self.lines.append(heading % (number, trace.weight, len(trace.functions)))
                self.lines += [b"    " + self.functions.symbols.name(function) for function in trace.functions]
