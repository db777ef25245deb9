"""The flags of `llvm-profdata merge`."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.formats.profile.indexed import NEWEST_VERSION
from ferrule.ir.llvm_flags import MOST_THREADS
from ferrule.profiles.flags import Flags
from ferrule.profiles.inputs import Input, expand_folders, read_input_list, read_renamings, weighted_input
from ferrule.profiles.options import FAILURE_MODES, MergeOptions
from ferrule.profiles.streams import STANDARD_STREAM
from ferrule.profiles.versions import OLDEST_WRITTEN, version_for

FORMATS = ("text", "binary", "extbinary")
SWITCHES = f"{' '.join(FORMATS)} sparse keep-vtable-symbols dump-input-file-list delete-inputs write-prev-version"
VALUED = """input-files weighted-input remapping-file failure-mode num-threads function no-function for indexed-version
    temporal-profile-trace-reservoir-size temporal-profile-max-trace-length"""
PREVIOUS_VERSION = 11  # what llvm-profdata 22 means by that


def read_merge_flags(arguments: list[str]) -> Flags:
    return Flags(arguments, SWITCHES, VALUED)


def inputs_of(flags: Flags) -> list[Input]:
    inputs = [*map(Input, flags.paths), *map(weighted_input, flags.every("weighted-input"))]
    return expand_folders(inputs + [item for path in flags.every("input-files") for item in read_input_list(path)])


def version_asked_by(flags: Flags) -> int | None:
    if flags.every("indexed-version"):
        if flags.every("for"):
            raise FerruleError("--for and --indexed-version each choose the version; pass one of them")
        return int(flags.choice("indexed-version", tuple(map(str, range(OLDEST_WRITTEN, NEWEST_VERSION + 1)))))
    if flags.every("for"):
        return version_for(flags.text("for"))
    return PREVIOUS_VERSION if "write-prev-version" in flags else None


def options_of(flags: Flags) -> MergeOptions:
    options = MergeOptions()
    options.inputs = inputs_of(flags)
    options.output = flags.text("output", STANDARD_STREAM)
    options.as_text = [name for name in flags.switches if name in FORMATS and name in flags][-1:] == ["text"]
    options.version = version_asked_by(flags)
    options.sparse = "sparse" in flags
    options.keep_vtable_names = "keep-vtable-symbols" in flags
    options.wanted_pattern = flags.text("function")
    options.unwanted_pattern = flags.text("no-function")
    options.renamings = [pair for path in flags.every("remapping-file") for pair in read_renamings(path)]
    options.failure_mode = flags.choice("failure-mode", FAILURE_MODES)
    options.max_traces = flags.number("temporal-profile-trace-reservoir-size", options.max_traces)
    options.max_trace_length = flags.number("temporal-profile-max-trace-length", options.max_trace_length)
    options.delete_inputs = "delete-inputs" in flags
    options.threads = flags.number("num-threads", most=MOST_THREADS) or None
    return options
