"""What the flags of all llvm-profdata's commands share."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.ir.llvm_flags import LlvmFlags
from ferrule.profiles.streams import STANDARD_STREAM

ALIASES = {"o": "output", "f": "input-files", "j": "num-threads", "r": "remapping-file"}
NOT_INSTRUMENTATION = {
    "sample": "sample",
    "gcc": "sample",
    "supplement-instr-with-sample": "sample",
    "memory": "memory",
}
CORRELATION = ("debug-info", "binary-file", "debuginfod", "debug-file-directory", "correlate")


class Flags(LlvmFlags):
    """`switches` and `valued` are the names that a command takes, apart from the common ones, between spaces."""

    def __init__(self, arguments: list[str], switches: str, valued: str) -> None:
        super().__init__(arguments, {"instr", *switches.split()}, {"output", *valued.split()})

    def spelled_out(self, flag: str) -> str:
        name, equals, value = ("j", "=", flag[1:]) if flag[:1] == "j" and flag[1:].isdigit() else flag.partition("=")
        return ALIASES.get(name, name) + equals + value

    def refusal_of(self, word: str, name: str) -> str:
        if kind := NOT_INSTRUMENTATION.get(name, "memory" if name.startswith(("memprof", "profiled-binary")) else ""):
            return f"{word} is for {kind} profiles; ferrule handles instrumentation profiles only, so use llvm-profdata"
        if name in CORRELATION:
            return f"{word}: correlating counters with a binary is not supported, so use llvm-profdata"
        return f"unknown flag {word}; see ferrule-profdata --help"

    def exact_paths(self, count: int, usage: str) -> list[str]:
        if len(self.paths) != count:
            raise FerruleError(f"usage: ferrule-profdata {usage}")
        return self.paths

    def report_path(self) -> str:
        """Return where a report goes, which must not be over a profile that it is about."""
        output = self.text("output", STANDARD_STREAM)
        if os.path.isfile(output) and any(
            os.path.isfile(path) and os.path.samefile(path, output) for path in self.paths
        ):
            raise FerruleError(f"{output}: the input cannot also be the output")
        return output
