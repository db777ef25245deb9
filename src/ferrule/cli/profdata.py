"""ferrule-profdata: merges and inspects instrumentation profiles, with the flags of llvm-profdata."""

from __future__ import annotations

import sys

from ferrule import __version__
from ferrule.cli.report import Reporter
from ferrule.core.arguments import expand_response_files, split_gnu
from ferrule.core.errors import FerruleError
from ferrule.profiles.flags import Flags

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


def order(arguments: list[str]) -> None:
    from ferrule.profiles.function_order import hottest_first, page_fault_area, startup_order
    from ferrule.profiles.load import load
    from ferrule.profiles.output import write_stream

    flags = Flags(arguments, "", "num-test-traces")
    (path,) = flags.exact_paths(1, "order [flags] FILE")
    profile, contents = load(path)
    training = len(contents.traces) - flags.number("num-test-traces")
    if training <= 0 and flags.number("num-test-traces"):
        raise FerruleError(f"--num-test-traces must be smaller than the total number of traces, {len(contents.traces)}")
    functions = startup_order(contents.traces[:training])
    names = [profile.functions.symbols.name(function) for function in functions] or hottest_first(profile)
    names = [name for name in dict.fromkeys(names) if name]
    lines = [b"# Ordered %d functions" % len(names)]
    if tests := contents.traces[training:]:
        lines.append(b"# Total area under the page fault curve: %e" % page_fault_area(functions, tests))
    lines.append(
        b'# Warning: Mach-O may prefix symbols with "_" depending on the linkage and this output does not take that '
        b"into account. Some post-processing may be required before passing to the linker via -order_file."
    )
    for name in names:
        file, _, symbol = name.rpartition(b";")
        lines += [b"# " + file, symbol] if file else [symbol]
    write_stream(flags.report_path(), lambda sink: sink(b"\n".join([*lines, b""])))


def run(arguments: list[str], reporter: Reporter) -> object:
    """Each command imports only what it uses."""
    match expand_response_files(arguments, split_gnu):
        case words if not {"-h", "-help", "--help"}.isdisjoint(words):
            print(HELP)
        case ["--version" | "-version", *_]:
            print(BANNER)
        case ["merge", *rest]:
            from ferrule.cli.profdata_merge import run_merge

            return run_merge(rest, reporter.diagnostics)
        case ["show", *rest]:
            from ferrule.cli.profdata_show import run_show

            run_show(rest)
        case ["overlap", *rest]:
            from ferrule.cli.profdata_overlap import run_overlap

            run_overlap(rest)
        case ["order", *rest]:
            order(rest)
        case _:
            raise FerruleError("expected merge, show, overlap or order; see ferrule-profdata --help")
    return None


def main() -> None:
    reporter = Reporter("ferrule-profdata")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
