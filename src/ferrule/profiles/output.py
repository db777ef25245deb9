"""Writing a merge's result."""

from __future__ import annotations

import os

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError, file_error
from ferrule.core.outputs import OutputFile, Outputs
from ferrule.formats.profile.constants import VARIANT_MASK_CSIR_PROF
from ferrule.formats.profile.indexed_writer import pack_summary, write_indexed
from ferrule.formats.profile.profile import Profile
from ferrule.profiles.options import MergeOptions
from ferrule.profiles.selection import all_rows, in_context, with_name, without_idle_names
from ferrule.profiles.streams import appender, is_standard_output
from ferrule.profiles.summary import DEFAULT_CUTOFFS, Summary
from ferrule.profiles.total import Total
from ferrule.profiles.versions import choose_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.profiles.streams import Sink


def write_result(total: Total, options: MergeOptions) -> None:
    total.profile.rank_values()
    rows = chosen_rows(total.profile, options)
    if options.standard_output and is_standard_output(options.output):
        write_as_text(total, rows, options.standard_output)
        return
    with Outputs() as outputs:
        file = outputs.create(options.output)
        if options.as_text:
            write_as_text(total, rows, appender(file))
        else:
            write_as_indexed(total, rows, file)
        # The old output may hold runs whose files are gone, so the new one is on disk before it takes its place.
        if options.delete_inputs:
            file.close()
            flush_to_disk(file.temporary)
        outputs.commit()
    if options.delete_inputs:
        flush_to_disk(options.output)
        flush_to_disk(os.path.dirname(options.output) or os.curdir)


def flush_to_disk(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise file_error("write", path, error) from error


def chosen_rows(profile: Profile, options: MergeOptions) -> Column32:
    rows = all_rows(profile)
    if options.wanted_pattern:
        rows = with_name(profile, rows, matcher(options.wanted_pattern))
    if options.unwanted_pattern:
        is_unwanted = matcher(options.unwanted_pattern)
        rows = with_name(profile, rows, lambda name: not is_unwanted(name))
    return without_idle_names(profile, rows) if options.sparse else rows


def matcher(pattern: str) -> Callable[[bytes], object]:
    import re

    try:
        return re.compile(os.fsencode(pattern)).search
    except re.error as error:
        raise FerruleError(f"{pattern}: not a regular expression: {error}") from error


def write_as_text(total: Total, rows: Column32, sink: Sink) -> None:
    from ferrule.formats.profile.text_writer import TextWriter, names_of_rows, sorted_by_name, text_header

    profile = total.profile
    targets = names_of_rows(profile, rows)
    if total.options.keep_vtable_names:
        targets.include(profile.functions.vtables, False)
    sink(text_header(total.about, profile.functions.symbols))
    TextWriter(profile, targets).write(sorted_by_name(profile, rows), sink)


def write_as_indexed(total: Total, rows: Column32, file: OutputFile) -> None:
    profile, about = total.profile, total.about
    about.version, warnings = choose_version(total.options.version, total.told_versions, profile, about)
    total.warnings += warnings
    about.binary_ids = sorted(total.binary_ids)
    contexts = (False, True) if about.flags & VARIANT_MASK_CSIR_PROF else (False,)
    summaries = [Summary(profile, in_context(profile, rows, context)) for context in contexts]
    packed = b"".join(pack_summary(summary.fields(), summary.at_cutoffs(DEFAULT_CUTOFFS)) for summary in summaries)
    vtables = sorted(profile.functions.vtables.to_list()) if total.options.keep_vtable_names else []
    write_indexed(file, profile, rows, about, packed, vtables)
