"""The sum of the inputs so far."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.formats.profile.constants import (
    MAX_COUNT,
    VARIANT_MASK_INSTR_ENTRY,
    VARIANT_MASK_INSTR_LOOP_ENTRIES,
    VARIANT_MASK_IR_PROF,
)
from ferrule.formats.profile.contents import INDEXED, RAW, TEXT, Contents, Trace
from ferrule.formats.profile.profile import Profile
from ferrule.profiles.inputs import Input
from ferrule.profiles.options import MergeOptions
from ferrule.profiles.versions import version_told_by

# Flags that change what a function's nth counter counts, and how to say that a profile has each or lacks it.
MUST_AGREE = {
    VARIANT_MASK_IR_PROF: ("is an IR profile", "is a front-end profile"),
    VARIANT_MASK_INSTR_ENTRY: ("counts function entries first", "does not count function entries first"),
    VARIANT_MASK_INSTR_LOOP_ENTRIES: ("counts loop entries", "does not count loop entries"),
}


class Total:
    def __init__(self, options: MergeOptions, warnings: list[str]) -> None:
        self.options = options
        self.warnings = warnings
        self.profile = Profile(merges=True)
        self.about = Contents(TEXT if options.as_text else INDEXED)
        self.binary_ids: set[bytes] = set()
        self.told_versions: dict[int, str] = {}
        self.first_of_its_level: tuple[str, int] | None = None
        for old, new in options.renamings:
            self.profile.rename(old, new)

    def add(self, item: Input, contents: Contents) -> bool:
        """Add an input, or raise and change nothing. Tell whether all of it went in."""
        self.check_level(item.path, contents)
        self.about.flags |= contents.flags
        self.binary_ids.update(contents.binary_ids)
        if version := version_told_by(contents):
            self.told_versions.setdefault(version, item.path)
        if contents.traces:
            self.add_traces(contents, item.weight if contents.form == RAW else 1)
        had_overflowed = self.profile.overflowed
        is_whole = True
        for functions, counts in contents.parts:
            self.profile.add(functions, counts, item.weight)
            if functions.conflicts:
                is_whole = False
                row, cause = functions.conflicts[0]
                others = f", like {len(functions.conflicts) - 1} others" if len(functions.conflicts) > 1 else ""
                self.warnings.append(f"{item.path}: {printable(functions.name(row))}: {cause}; it is left out{others}")
        if self.profile.overflowed and not had_overflowed:
            self.warnings.append(f"{item.path}: counter overflow; the count stays at the largest value")
        return is_whole

    def check_level(self, path: str, contents: Contents) -> None:
        if not contents.tells_level:
            return
        self.first_of_its_level = self.first_of_its_level or (path, contents.flags)
        first, flags = self.first_of_its_level
        for flag, (has, lacks) in MUST_AGREE.items():
            if (flags ^ contents.flags) & flag:
                ours, theirs = (has, lacks) if contents.flags & flag else (lacks, has)
                raise FerruleError(f"{path} {ours} and {first} {theirs}; they cannot be merged")

    def add_traces(self, contents: Contents, weight: int) -> None:
        """Keep an even sample of all traces, which depends only on the inputs and their order."""
        options, about = self.options, self.about
        traces = [
            Trace(list(map(self.profile.renamed, functions)), trace.weight * weight)
            for trace in contents.traces[: options.max_traces]
            if (functions := trace.functions[: options.max_trace_length])
        ]
        for seen, trace in enumerate(traces, about.traces_seen):
            if len(about.traces) < options.max_traces:
                about.traces.append(trace)
                continue
            import random

            if (place := random.Random(seen).randint(0, seen)) < len(about.traces):
                about.traces[place] = trace
        if traces:
            about.traces_seen = min(about.traces_seen + max(contents.traces_seen, len(traces)), MAX_COUNT)
