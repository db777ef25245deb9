"""ferrule-ir-link: the LLVM IR linker, with the flags of llvm-link."""

from __future__ import annotations

import sys

from ferrule import __version__
from ferrule.cli.report import Reporter, print_times
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import FerruleError, file_error
from ferrule.ir.link import LinkResult, link
from ferrule.ir.options import STANDARD_STREAM, Options

BANNER = f"Ferrule {__version__} (compatible with llvm-link, LLVM version 22.1.8)"
HELP = """\
usage: ferrule-ir-link [flags] modules and archives...

Links LLVM modules into one. It takes the flags of llvm-link, with one dash or two. A file named - is standard
input or output, and @FILE reads more arguments from a file.

  -o FILE                        the output; the default is standard output
  -S                             write IR text
  -f                             write bitcode even to a terminal
  --only-needed                  from each file after the first, link only what is referred to
  --internalize                  make what is linked from each file after the first internal
  --override FILE                link a file last, and let its definitions replace others
  --ignore-non-bitcode           skip archive members that are not bitcode
  --disable-debug-info-type-map  keep each module's copy of a debug type
  --warn-odr                     report types that have two different definitions
  --keep-struct-names            do not merge structs that have equal members and different names
  --allow-duplicates             keep the first of two definitions
  --disable-verify               do not verify what LLVM converts
  --suppress-warnings            print no warnings
  --threads N                    the output does not depend on it
  -v, --time                     list the files that are loaded, or print times

The manual is docs/ir-linker.md."""

# Flags that set an option of the link
SWITCHES = {
    "S": "writes_text",
    "only-needed": "only_needed",
    "internalize": "internalize",
    "ignore-non-bitcode": "ignore_non_bitcode",
    "warn-odr": "warn_odr",
    "keep-struct-names": "keep_struct_names",
    "allow-duplicates": "allow_duplicates",
}
NEGATING_SWITCHES = {"disable-debug-info-type-map": "unique_debug_types", "disable-verify": "verify"}
COMMAND_SWITCHES = {"f", "v", "time", "suppress-warnings", "help", "h", "version"}
IGNORED_SWITCHES = {"color", "disable-lazy-loading", "preserve-bc-uselistorder", "preserve-ll-uselistorder"}
WITH_VALUE = {"o", "override", "threads"}
THIN_LTO_TESTING = {"import", "summary-index"}
TRUTH = {"": True, "1": True, "true": True, "0": False, "false": False}


class Command:
    def __init__(self, arguments: list[str]) -> None:
        self.options = Options()
        self.options.unique_debug_types = True
        self.switches: dict[str, bool] = {}
        words = iter(arguments)
        for word in words:
            name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
            if word == "--":
                self.options.inputs += words
            elif word == STANDARD_STREAM or not word.startswith("-"):
                self.options.inputs.append(word)
            elif name in WITH_VALUE:
                self.set_value(name, value if equals else next(words, ""))
            else:
                self.set_switch(word, name, value)

    def set_value(self, name: str, value: str) -> None:
        if not value:
            raise FerruleError(f"-{name} needs a value")
        if name == "o":
            self.options.output = value
        elif name == "override":
            self.options.overriding_inputs.append(value)
        elif value.isdecimal() and int(value) > 0:
            self.options.threads = int(value)
        else:
            raise FerruleError(f"--threads needs a number above zero, not '{value}'")

    def set_switch(self, word: str, name: str, value: str) -> None:
        if name in THIN_LTO_TESTING:
            raise FerruleError(f"--{name} is not supported: importing functions by a ThinLTO summary needs llvm-link")
        if name not in {*SWITCHES, *NEGATING_SWITCHES, *COMMAND_SWITCHES, *IGNORED_SWITCHES}:
            raise FerruleError(f"unknown flag {word}")
        if (is_on := TRUTH.get(value.lower())) is None:
            raise FerruleError(f"{word}: the value must be true or false")
        if name in SWITCHES:
            setattr(self.options, SWITCHES[name], is_on)
        elif name in NEGATING_SWITCHES:
            setattr(self.options, NEGATING_SWITCHES[name], not is_on)
        self.switches[name] = is_on


def run(arguments: list[str], reporter: Reporter) -> LinkResult | None:
    command = Command(expand_response_files(arguments, split_gnu))
    options, is_on = command.options, command.switches.get
    if is_on("help") or is_on("h") or is_on("version"):
        print(BANNER if is_on("version") else HELP)
        return None
    if not options.inputs:
        raise FerruleError("no input files")
    if options.output == STANDARD_STREAM and not options.writes_text and not is_on("f") and sys.stdout.isatty():
        raise FerruleError("bitcode is not for a terminal: give -o FILE, -S for text, or -f to write it anyway")
    reporter.verbose = bool(is_on("v"))
    try:
        result = link(options, reporter.diagnostics)
    finally:
        if is_on("suppress-warnings"):
            reporter.diagnostics.warnings.clear()
    write_standard_output(result.data)
    if is_on("time"):
        sys.stdout = sys.stderr  # the module may be on standard output
        print_times(result.timings.seconds, result.timings.elapsed())
    return result


def write_standard_output(data: bytes | bytearray) -> None:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error("write", "standard output", error) from error


def main() -> None:
    reporter = Reporter("ferrule-ir-link")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
