"""ferrule-profdata show. Scripts parse this output, so its layout is llvm-profdata's."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.profile.constants import (
    IPVK_INDIRECT_CALL_TARGET,
    IPVK_MEM_OP_SIZE,
    IPVK_VTABLE_TARGET,
    PSEUDO_HOT,
    VARIANT_MASK_INSTR_ENTRY,
    VARIANT_MASK_INSTR_LOOP_ENTRIES,
)
from ferrule.formats.profile.contents import RAW
from ferrule.profiles.flags import Flags, parse_number
from ferrule.profiles.load import load
from ferrule.profiles.output import write_stream
from ferrule.profiles.selection import all_rows, in_context, largest_count, with_name
from ferrule.profiles.summary import DEFAULT_CUTOFFS, HOT_CUTOFF, SCALE, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.output import Sink

SWITCHES = """all-functions counts ic-targets memop-sizes show-vtables showcs text covered list-below-cutoff
    hot-func-list detailed-summary binary-ids profile-version temporal-profile-traces"""
VALUED = "function topn value-cutoff detailed-summary-cutoffs show-format"


class ValueView:
    """How one kind of value is shown, and how many sites had each number of values."""

    def __init__(self, kind: int, switch: str, count_label: bytes, heading: bytes, topic: bytes) -> None:
        self.kind = kind
        self.switch = switch
        self.count_label = count_label
        self.heading = heading
        self.topic = topic
        self.histogram: dict[int, int] = {}

    def statistics(self) -> list[bytes]:
        used = sorted(item for item in self.histogram.items() if item[0])
        return [
            b"Statistics for %s profile:" % self.topic,
            b"  Total number of sites: %d" % sum(self.histogram.values()),
            b"  Total number of sites with values: %d" % sum(sites for _, sites in used),
            b"  Total number of profiled values: %d" % sum(values * sites for values, sites in used),
            b"  Value sites histogram:\n\tNumTargets, SiteCount",
            *(b"\t%d, %d" % item for item in used),
        ]


VALUE_VIEWS = [
    (IPVK_INDIRECT_CALL_TARGET, "ic-targets", b"Indirect Call Site Count", b"Indirect Target", b"indirect call sites"),
    (IPVK_VTABLE_TARGET, "show-vtables", b"Number of instrumented vtables", b"VTable", b"vtable"),
    (
        IPVK_MEM_OP_SIZE,
        "memop-sizes",
        b"Number of Memory Intrinsics Calls",
        b"Memory Intrinsic Size",
        b"memory intrinsic calls sizes",
    ),
]


class Report:
    def __init__(self, path: str, flags: Flags) -> None:
        self.flags = flags
        self.profile, self.contents = load(path)
        self.functions = self.profile.functions
        self.functions.symbols.include(self.functions.vtables, False)
        self.rows = all_rows(self.profile)
        if self.contents.is_ir:
            self.rows = in_context(self.profile, self.rows, "showcs" in flags)
        self.name_part = os.fsencode(flags.text("function"))
        self.shows_all = "all-functions" in flags
        self.shows_counts = "counts" in flags
        self.shows_functions = self.shows_all or bool(self.name_part)
        self.cutoff = flags.number("value-cutoff")
        self.views = [ValueView(*view) for view in VALUE_VIEWS if view[1] in flags]
        self.lines: list[bytes] = []
        self.shown = 0
        self.below_cutoff = 0
        self.largest_counts: list[tuple[int, bytes]] = []

    def is_shown(self, name: bytes) -> bool:
        return self.shows_all or bool(self.name_part and self.name_part in name)

    def write(self, sink: Sink) -> None:
        if "text" in self.flags:
            from ferrule.formats.profile.text_writer import TextWriter

            sink(b":ir\n" if self.contents.is_ir else b"")
            TextWriter(self.profile, self.functions.symbols).write(
                with_name(self.profile, self.rows, self.is_shown), sink
            )
            return
        if "covered" in self.flags:
            self.lines += [self.functions.name(row) for row in self.rows.to_list() if largest_count(self.profile, row)]
        else:
            self.add_functions()
            self.add_totals(Summary(self.profile, self.rows))
            self.add_file_facts()
        sink(b"\n".join([*self.lines, b""]))

    def add_functions(self) -> None:
        lists_cold = "list-below-cutoff" in self.flags
        if lists_cold:
            self.lines.append(b"The list of functions with the maximum counter less than %d:" % self.cutoff)
        ranks = self.flags.number("topn") or "hot-func-list" in self.flags
        if not (self.shows_functions or self.cutoff or ranks):
            return
        for row in self.rows.to_list():
            name, largest = self.functions.name(row), largest_count(self.profile, row)
            if self.functions.is_pseudo[row]:
                if self.is_shown(name):
                    is_hot = self.start_function(row, name)[0] == PSEUDO_HOT
                    self.lines[-1] += b"    <PseudoHot>" if is_hot else b"    <PseudoWarm>"
            elif largest < self.cutoff:
                self.below_cutoff += 1
                if lists_cold:
                    self.lines.append(
                        b"  %s: (Max = %d Sum = %d)" % (name, largest, sum(self.profile.counters_of(row)))
                    )
            elif not lists_cold:
                if ranks:
                    self.largest_counts.append((largest, name))
                if self.is_shown(name):
                    self.add_details(row, self.start_function(row, name))

    def start_function(self, row: int, name: bytes) -> list[int]:
        if not self.shown:
            self.lines.append(b"Counters:")
        self.shown += 1
        counters = self.profile.counters_of(row)
        self.lines.append(
            b"  %s:\n    Hash: 0x%016x\n    Counters: %d" % (name, self.functions.hash(row), len(counters))
        )
        return counters

    def add_details(self, row: int, counters: list[int]) -> None:
        if not self.contents.is_ir:
            self.lines.append(b"    Function count: %d" % counters.pop(0))
        kinds = []
        for view in self.views:
            if (sites := self.profile.sites_of(row, view.kind)) or view.kind != IPVK_MEM_OP_SIZE:
                kinds.append((view, sites))
                self.lines.append(b"    %s: %d" % (view.count_label, len(sites)))
        if self.shows_counts:
            self.lines.append(b"    Block counts: %a" % counters)
        for view, sites in kinds:
            self.lines.append(b"    %s Results:" % view.heading)
            for number, site in enumerate(sites):
                self.add_site(view, number, site)

    def add_site(self, view: ValueView, number: int, site: list[tuple[int, int]]) -> None:
        view.histogram[len(site)] = view.histogram.get(len(site), 0) + 1
        total = sum(count for _, count in site) or 1
        for value, count in site:
            shown = b"%4d" % value if view.kind == IPVK_MEM_OP_SIZE else self.functions.symbols.name(value)
            self.lines.append(b"\t[ %2d, %s, %10d ] (%.2f%%)" % (number, shown, count, count * 100.0 / total))

    def add_totals(self, summary: Summary) -> None:
        self.lines.append(b"Instrumentation level: " + self.level())
        if self.shows_functions:
            self.lines.append(b"Functions shown: %d" % self.shown)
        self.lines += [
            b"Total functions: %d" % summary.functions,
            b"Maximum function count: %d" % summary.max_function_count,
            b"Maximum internal block count: %d" % summary.max_internal_count,
            b"Total number of blocks: %d" % summary.blocks,
            b"Total count: %d" % summary.total,
        ]
        if self.cutoff:
            label = b"Number of functions with maximum count (%s %d): %d"
            self.lines.append(label % (b"<", self.cutoff, self.below_cutoff))
            self.lines.append(label % (b">=", self.cutoff, summary.functions - self.below_cutoff))
        self.add_hottest(summary)
        for view in self.views if self.shown else []:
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
        hottest = sorted(self.largest_counts, key=lambda item: -item[0])
        if top := self.flags.number("topn"):
            self.lines.append(b"Top %d functions with the largest internal block counts: " % len(hottest[:top]))
            self.lines += [b"  %s, max count = %d" % (name, count) for count, name in hottest[:top]]
        if "hot-func-list" in self.flags:
            ((_, threshold, _),) = summary.at_cutoffs([HOT_CUTOFF])
            self.lines.append(b"# Hot count threshold: %d" % threshold)
            self.lines += [name for count, name in hottest if count >= threshold]

    def add_cutoffs(self, summary: Summary) -> None:
        flag = "detailed-summary-cutoffs"
        cutoffs = [parse_number(flag, word) for words in self.flags.every(flag) for word in words.split(",")]
        if any(cutoff >= SCALE for cutoff in cutoffs):
            raise FerruleError(f"--{flag}: a cutoff is in millionths, and must be below {SCALE}")
        self.lines.append(b"Detailed summary:")
        for cutoff, count, blocks in summary.at_cutoffs(cutoffs or DEFAULT_CUTOFFS):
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


def run_show(arguments: list[str]) -> None:
    flags = Flags(arguments, SWITCHES, VALUED)
    flags.choice("show-format", ("text",))
    (path,) = flags.exact_paths(1, "show [flags] FILE")
    write_stream(flags.report_path(), Report(path, flags).write)
