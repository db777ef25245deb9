"""ferrule-ir-link: the LLVM IR linker, with the flags of llvm-link."""

from __future__ import annotations

import sys

from ferrule import __version__
from ferrule.api import ir
from ferrule.cli.report import Reporter, print_bytes, print_times
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import FerruleError
from ferrule.ir.flags import Command
from ferrule.ir.link import LinkResult
from ferrule.ir.options import STANDARD_STREAM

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


def run(arguments: list[str], reporter: Reporter) -> LinkResult | None:
    command = Command(expand_response_files(arguments, split_gnu))
    options = command.options
    if "help" in command or "h" in command or "version" in command:
        print(BANNER if "version" in command else HELP)
        return None
    prints_bitcode = options.inputs and options.output == STANDARD_STREAM and not options.writes_text
    if prints_bitcode and "f" not in command and sys.stdout.isatty():
        raise FerruleError("bitcode is not for a terminal: give -o FILE, -S for text, or -f to write it anyway")
    reporter.verbose = "v" in command
    result = ir.run(command, reporter.diagnostics)
    print_bytes(result.data)
    if "time" in command:
        sys.stdout = sys.stderr  # the module may be on standard output
        print_times(result.timings.seconds, result.timings.elapsed())
    return result


def main() -> None:
    reporter = Reporter("ferrule-ir-link")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
