"""ferrule-profdata: merges and inspects instrumentation profiles, with the flags of llvm-profdata."""

from __future__ import annotations

import sys

from ferrule import __version__
from ferrule.api import profiles
from ferrule.cli.report import Reporter, print_bytes
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import FerruleError

BANNER = f"Ferrule {__version__} (compatible with LLVM version 22.1.8)"
HELP = """\
usage: ferrule-profdata merge [flags] -o OUTPUT files and folders...
       ferrule-profdata show [flags] FILE
       ferrule-profdata overlap [flags] BASE TEST
       ferrule-profdata order [flags] FILE

Works on raw, indexed and text instrumentation profiles from LLVM 14 to 23, with the flags of llvm-profdata.
@FILE reads more arguments from a file.

merge  --for COMPILER         write what clang-19 or rustc-1.95 reads   --text           write the text form
       --weighted-input=N,F   count a file N times                      --sparse         drop functions that never ran
       --failure-mode=MODE    fail if any or all are bad, or only warn  -f LIST          read inputs from a list
       --delete-inputs        remove raw files once they are merged     -j N             threads
show   --all-functions, --function=PART, --counts, --ic-targets, --memop-sizes, --detailed-summary, --topn=N

The manual lists them all, in docs/profiles.md."""


def run(arguments: list[str], reporter: Reporter) -> object:
    """Each command imports only what it uses."""
    match expand_response_files(arguments, split_gnu):
        case words if not {"-h", "-help", "--help"}.isdisjoint(words):
            print(HELP)
        case ["--version" | "-version", *_]:
            print(BANNER)
        case ["merge", *rest]:
            from ferrule.cli.profdata_merge import run_merge

            return run_merge(rest, reporter.diagnostics, print_bytes)
        case ["show" | "overlap" | "order" as command, *rest]:
            profiles.run_report(command, rest, print_bytes)
        case _:
            raise FerruleError("expected merge, show, overlap or order; see ferrule-profdata --help")
    return None


def main() -> None:
    reporter = Reporter("ferrule-profdata")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
