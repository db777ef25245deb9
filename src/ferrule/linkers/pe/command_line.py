"""A whole command line in link.exe's form: response files, the environment, and the flags that ask for reports."""

from __future__ import annotations

from ferrule.core.arguments import expand_response_files, split_gnu, split_windows, wants_relinking
from ferrule.core.errors import FerruleError
from ferrule.formats.coff.numerals import parse_number
from ferrule.linkers.pe.flags import FlagReader, split_flag
from ferrule.linkers.pe.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

REPORTS = ("print-search-paths", "summary", "time", "verbose")


class LinkCommand:
    """What the two Windows command lines share: flags in link.exe's form go in, and options come out."""

    def __init__(self) -> None:
        self.options = Options()
        self.reader = FlagReader(self.options)
        self.reports: set[str] = set()

    def apply(self, argument: str) -> None:
        name = split_flag(argument)[0] if argument.startswith(("/", "-")) else ""
        if not argument.startswith("-") and (not name or "/" in name):  # most arguments
            self.reader.add_file(argument, lazy=self.reader.within_library)
            return
        if name in REPORTS:
            self.reports.add(name)
            return
        if argument.startswith(("--time-trace", "-time-trace")):
            flag, _, path = argument.partition("=")
            if flag.endswith("trace"):  # every pass is recorded, whatever the granularity
                self.options.time_trace = "/dev/stdout" if path == "-" else path
            return
        input_count = len(self.options.inputs)
        self.reader.apply(argument)
        # The PDB records the flags, but must not differ with those that only concern this run.
        if name != "threads" and (name == "wholearchive" or len(self.options.inputs) == input_count):
            self.options.command_line.append(argument)

    def read_environment(self, environment: Mapping[str, str]) -> None:
        self.options.relinks = wants_relinking(self.options.incremental, environment)
        self.options.reproduction = self.options.reproduction or environment.get("LLD_REPRODUCE")
        if self.options.time_stamp is None and (epoch := environment.get("SOURCE_DATE_EPOCH")):
            try:
                self.options.time_stamp = parse_number(epoch, 32, base=10)
            except ValueError as error:
                raise FerruleError(f"SOURCE_DATE_EPOCH: {error}") from error


def has_flag(arguments: list[str], *names: str) -> bool:
    """Look for flags that have no value."""
    return not {lead + name for lead in "/-" for name in names}.isdisjoint(map(str.lower, arguments))


def expand_link_arguments(arguments: list[str], environment: Mapping[str, str]) -> list[str]:
    split = split_gnu if "--rsp-quoting=posix" in arguments else split_windows
    if not has_flag(arguments, "lldignoreenv"):
        arguments = [
            *split_windows(environment.get("LINK", "")),
            *arguments,
            *split_windows(environment.get("_LINK_", "")),
        ]
    return [word for word in expand_response_files(arguments, split) if word and not word.startswith("--rsp-quoting=")]


def read_link_flags(arguments: list[str], environment: Mapping[str, str]) -> LinkCommand:
    """The arguments have been expanded."""
    command = LinkCommand()
    for argument in arguments:
        command.apply(argument[1:] if argument.startswith("--") and "color-diagnostics" in argument else argument)
    if not command.options.mingw and not has_flag(arguments, "lldignoreenv"):
        command.options.system_library_paths += filter(None, environment.get("LIB", "").split(";"))
    command.read_environment(environment)
    return command
