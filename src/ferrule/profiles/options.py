"""What a merge can be asked to do."""

from __future__ import annotations

from ferrule.profiles.inputs import Input
from ferrule.profiles.streams import STANDARD_STREAM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.streams import Sink

FAIL_IF_ANY, FAIL_IF_ALL, ONLY_WARN = FAILURE_MODES = ("any", "all", "warn")


class MergeOptions:
    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.output = STANDARD_STREAM
        self.standard_output: Sink | None = None  # without one, the output must be a file
        self.as_text = False
        self.version: int | None = None
        self.sparse = False
        self.keep_vtable_names = False
        self.wanted_pattern = ""
        self.unwanted_pattern = ""
        self.renamings: list[tuple[bytes, bytes]] = []
        self.failure_mode = FAIL_IF_ANY
        self.max_traces = 100
        self.max_trace_length = 10_000
        self.delete_inputs = False
        self.threads: int | None = None
