"""Build the corpora that are missing, run ferrule and its peer in turn, and print medians and their ratios."""

import argparse
import importlib
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import cases
from benchmarks.case import Case
from benchmarks.corpus.driver import DEFAULT_OUT, ensure
from benchmarks.corpus.host import BuildError, run
from benchmarks.corpus.recipes import RECIPES
from benchmarks.measure import Cost, median_costs

HEADER = """\
| case | wall: ferrule, peer | speed-up | CPU: ferrule, peer | CPU ratio | MiB: ferrule, peer | memory ratio |
|---|--:|--:|--:|--:|--:|--:|"""


def all_cases() -> dict[str, Case]:
    modules = (
        importlib.import_module(f"{cases.__name__}.{info.name}") for info in pkgutil.iter_modules(cases.__path__)
    )
    return {case.name: case for module in modules for case in module.CASES}


def measure(case: Case, corpus: Path, runs: int, *, keep_outputs: bool) -> list[Cost]:
    with tempfile.TemporaryDirectory(dir=corpus.parent) as scratch:
        folders = [Path(scratch, "ferrule"), Path(scratch, "peer")]

        def prepare(number: int) -> None:
            if not keep_outputs:
                shutil.rmtree(folders[number], ignore_errors=True)
            folders[number].mkdir(exist_ok=True)

        costs = median_costs([case.ferrule(folders[0]), case.peer(folders[1])], corpus, runs, prepare)
        if case.check:
            run(*case.check(folders[0]), cwd=corpus)
        return costs


def row(name: str, ours: Cost, peer: Cost) -> str:
    cells = [
        name,
        f"{ours.wall:.3f} s, {peer.wall:.3f} s",
        f"{peer.wall / ours.wall:.2f}x",
        f"{ours.cpu:.3f} s, {peer.cpu:.3f} s",
        f"{ours.cpu / peer.cpu:.0%}",
        f"{ours.memory:.0f}, {peer.memory:.0f}",
        f"{ours.memory / peer.memory:.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    known = all_cases()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--corpora", type=Path, default=DEFAULT_OUT, metavar="DIR", help="default: %(default)s")
    parser.add_argument("--runs", type=int, help="how many times to run each command; default: set for each case")
    parser.add_argument("--overwrite", action="store_true", help="leave each run's outputs for the next to replace")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"no such case: {', '.join(unknown)}")
    chosen = [known[name] for name in args.names or known]
    try:
        corpora = {case.corpus: ensure(args.corpora.resolve(), case.corpus, RECIPES[case.corpus]) for case in chosen}
        print(HEADER)
        for case in chosen:
            costs = measure(case, corpora[case.corpus], args.runs or case.runs, keep_outputs=args.overwrite)
            print(row(case.name, *costs), flush=True)
    except BuildError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


sys.exit(main())
