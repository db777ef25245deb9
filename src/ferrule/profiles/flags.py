"""Flags as LLVM's tools take them: with one dash or two, and a value after `=` or in the next argument."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError

ALIASES = {"o": "output", "f": "input-files", "j": "num-threads", "r": "remapping-file"}
TRUTH = {"true": True, "1": True, "false": False, "0": False}
NOT_INSTRUMENTATION = {
    "sample": "sample",
    "gcc": "sample",
    "supplement-instr-with-sample": "sample",
    "memory": "memory",
}
CORRELATION = ("debug-info", "binary-file", "debuginfod", "debug-file-directory", "correlate")


class Flags:
    """`switches` and `valued` are the names that a command takes, apart from the common ones, between spaces."""

    def __init__(self, arguments: list[str], switches: str, valued: str) -> None:
        self.switches = {"instr", *switches.split()}
        self.valued = {"output", *valued.split()}
        self.enabled: list[str] = []
        self.values: dict[str, list[str]] = {}
        self.paths: list[str] = []
        remaining = arguments[::-1]
        while remaining:
            argument = remaining.pop()
            if argument == "--":
                self.paths += reversed(remaining)
                break
            if argument.startswith("-") and argument != "-":
                self.apply(argument, remaining)
            else:
                self.paths.append(argument)

    def apply(self, argument: str, remaining: list[str]) -> None:
        name, has_value, value = argument.removeprefix("-").removeprefix("-").partition("=")
        if name[:1] == "j" and name[1:].isdigit():
            name, has_value, value = "j", "=", name[1:]
        name = ALIASES.get(name, name)
        if name in self.valued:
            if not has_value and not remaining:
                raise FerruleError(f"{argument} needs a value")
            self.values.setdefault(name, []).append(value if has_value else remaining.pop())
        elif name in self.switches:
            if has_value and value.lower() not in TRUTH:
                raise FerruleError(f"{argument}: expected true or false")
            self.enabled = [other for other in self.enabled if other != name]
            self.enabled += [name] if not has_value or TRUTH[value.lower()] else []
        else:
            raise FerruleError(refusal_of(argument, name))

    def __contains__(self, switch: str) -> bool:
        return switch in self.enabled

    def every(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def number(self, name: str, default: int = 0) -> int:
        return parse_number(name, self.text(name, str(default)))

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """The first choice is the default."""
        if (chosen := self.text(name, choices[0])) not in choices:
            raise FerruleError(f"--{name}={chosen}: expected {' or '.join(choices)}")
        return chosen

    def exact_paths(self, count: int, usage: str) -> list[str]:
        if len(self.paths) != count:
            raise FerruleError(f"usage: ferrule-profdata {usage}")
        return self.paths

    def report_path(self) -> str:
        """Return where a report goes, which must not be over a profile that it is about."""
        output = self.text("output", "-")
        if os.path.isfile(output) and any(
            os.path.isfile(path) and os.path.samefile(path, output) for path in self.paths
        ):
            raise FerruleError(f"{output}: the input cannot also be the output")
        return output


def parse_number(name: str, text: str) -> int:
    try:
        if (number := int(text, 16 if text.startswith("0x") else 10)) >= 0:
            return number
    except ValueError:
        pass
    raise FerruleError(f"--{name}={text}: expected a whole number")


def refusal_of(argument: str, name: str) -> str:
    if kind := NOT_INSTRUMENTATION.get(name, "memory" if name.startswith(("memprof", "profiled-binary")) else ""):
        return f"{argument} is for {kind} profiles; ferrule handles instrumentation profiles only, so use llvm-profdata"
    if name in CORRELATION:
        return f"{argument}: correlating counters with a binary is not supported, so use llvm-profdata"
    return f"unknown flag {argument}; see ferrule-profdata --help"
