"""`order`: the functions in the order for a linker, and how good that order is."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.formats.profile.contents import Trace
from ferrule.profiles.flags import Flags
from ferrule.profiles.function_order import hottest_first, startup_order
from ferrule.profiles.load import load
from ferrule.profiles.streams import joined_lines, write_stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.profiles.streams import Sink

FUNCTIONS_PER_PAGE = 32  # llvm-profdata's assumption
MACH_O_WARNING = (
    b'# Warning: Mach-O may prefix symbols with "_" depending on the linkage and this output does not take that '
    b"into account. Some post-processing may be required before passing to the linker via -order_file."
)


def write_report(arguments: list[str], standard_output: Sink) -> None:
    flags = Flags(arguments, "", "num-test-traces")
    (path,) = flags.exact_paths(1, "order [flags] FILE")
    text = joined_lines(report(path, flags.number("num-test-traces")))
    write_stream(flags.report_path(), lambda sink: sink(text), standard_output)


def report(path: str, test_count: int) -> list[bytes]:
    profile, contents = load(path)
    training = len(contents.traces) - test_count
    if training <= 0 and test_count:
        raise FerruleError(f"--num-test-traces must be smaller than the total number of traces, {len(contents.traces)}")
    functions = startup_order(contents.traces[:training])
    names = [profile.functions.symbols.name(function) for function in functions] or hottest_first(profile)
    names = [name for name in dict.fromkeys(names) if name]
    lines = [b"# Ordered %d functions" % len(names)]
    if tests := contents.traces[training:]:
        lines.append(b"# Total area under the page fault curve: %e" % page_fault_area(functions, tests))
    lines.append(MACH_O_WARNING)
    for name in names:
        file, _, symbol = name.rpartition(b";")
        lines += [b"# " + file, symbol] if file else [symbol]
    return lines


def page_fault_area(order: list[int], traces: list[Trace]) -> int:
    """Sum the number of pages touched so far over every step of every trace. Lower is better."""
    pages = {function: place // FUNCTIONS_PER_PAGE for place, function in enumerate(order)}
    area = 0
    for trace in traces:
        touched = set()
        for function in trace.functions:
            if function in pages:
                touched.add(pages[function])
                area += len(touched)
    return area
