"""`overlap`: how alike two profiles are, as wholes and by function."""

from __future__ import annotations

import os

from ferrule.ir.llvm_flags import LARGEST_NUMBER
from ferrule.profiles.flags import Flags
from ferrule.profiles.load import load
from ferrule.profiles.overlap import Overlap, compare, sums_of
from ferrule.profiles.streams import write_stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.streams import Sink

MEASURE_NAMES = ("Edge", "IndirectCall", "MemOP", "VTable")


def describe(overlap: Overlap, entries: str) -> list[str]:
    lines = [f"  # of {entries} overlap: {overlap.common.entries}"]
    if overlap.mismatched.entries:
        lines.append(f"  # of {entries} mismatch: {overlap.mismatched.entries}")
    if overlap.only_in_test.entries:
        lines.append(f"  # of {entries} only in test_profile: {overlap.only_in_test.entries}")
    for measure, name in enumerate(MEASURE_NAMES):
        if measure and not overlap.base_sums[measure] and not overlap.test_sums[measure]:
            continue
        lines.append(f"  {name} profile overlap: {overlap.common.parts[measure]:.3%}")
        if overlap.mismatched.entries:
            lines.append(f"  Mismatched count percentage ({name}): {overlap.mismatched.parts[measure]:.3%}")
        if overlap.only_in_test.entries:
            lines.append(
                f"  Percentage of {name} profile only in test_profile: {overlap.only_in_test.parts[measure]:.3%}"
            )
        lines.append(f"  {name} profile base count sum: {overlap.base_sums[measure]}")
        lines.append(f"  {name} profile test count sum: {overlap.test_sums[measure]}")
    return lines


def report(base_path: str, test_path: str, flags: Flags) -> list[str]:
    profiles, sums = [], []
    for path, merges in ((base_path, True), (test_path, False)):
        profile, contents = load(path, merges=merges)
        profiles.append(profile)
        sums.append(sums_of(profile, contents, "cs" in flags))
        if not sums[-1][0]:
            return [f"Sum of edge counts for profile {path} is 0."]
    program = Overlap(sums[0], sums[1])
    name_part, cutoff = os.fsencode(flags.text("function")), flags.number("value-cutoff", LARGEST_NUMBER)
    lines = []
    for record, overlap in compare(program, profiles[0], profiles[1], name_part, cutoff):
        lines += ["Function level:", f"  Function: {os.fsdecode(record.name)} (Hash={record.hash})"]
        lines += describe(overlap, "edge counters")
    lines.append(f"Profile overlap information for base_profile: {base_path} and test_profile: {test_path}")
    return [*lines, "Program level:", *describe(program, "functions")]


def write_report(arguments: list[str], standard_output: Sink) -> None:
    flags = Flags(arguments, "cs", "function value-cutoff")
    base_path, test_path = flags.exact_paths(2, "overlap [flags] BASE TEST")
    text = os.fsencode("\n".join([*report(base_path, test_path, flags), ""]))
    write_stream(flags.report_path(), lambda sink: sink(text), standard_output)
