"""Fuzz ferrule's parsers. docs/fuzzing.md describes the steps."""

import argparse
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.damage import MEMORY, WALL_SECONDS, damage
from tests.fuzz.folder import Folder
from tests.fuzz.running import Sandbox
from tests.fuzz.seeds import LARGEST_FILE, find_cases, record
from tests.fuzz.store_parsers import workshop
from tests.support.commands import ROOT

TESTS = [
    "tests/windows",
    "tests/macho",
    "tests/ir",
    "tests/profiles",
    "tests/store/test_commands.py",
    "tests/report/test_size.py",
]


def seed(folder, options):
    record(folder.seeds, *options.tests or TESTS)


def sort(folder, _options):
    cases = find_cases(folder.seeds, Sandbox(tempfile.mkdtemp(dir=folder.scratch), allows_children=False))
    folder.keep_cases(cases)
    print(*(f"{name}: {len(found)} cases" for name, found in sorted(cases.items())), sep="\n")


def damage_inputs(folder, options):
    sandbox, cases = Sandbox(tempfile.mkdtemp(dir=folder.scratch), allows_children=True), folder.cases()
    warm_up(sandbox, cases)
    faults = list(damage(sandbox, cases, range(options.first, options.first + options.count)))
    for fault in faults:
        folder.keep(*fault)
    print(f"{options.count} inputs, {len(faults)} faults")


def warm_up(sandbox, cases):
    """Import most of what the children will need."""
    for case in (case for found in cases.values() for case in found[:: len(found) // 3 + 1]):
        with sandbox.holding(case, None):
            sandbox.run(case.call)
    workshop.cache_clear()
    gc.collect()  # or the address space that those reserved would count against the children


def guide(folder, options):
    import atheris

    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(options.build.absolute()), os.environ.get("PYTHONPATH", "")]),
        "PYTHONMALLOC": "malloc",
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16",
    }
    flags = [f"-timeout={WALL_SECONDS}", f"-rss_limit_mb={MEMORY >> 20}"]
    flags += [f"-max_len={LARGEST_FILE}", "-reload=0", "-len_control=0", "-handle_xfsz=0"]
    for name in options.formats or sorted(folder.cases()):
        command = [sys.executable, "-m", "tests.fuzz.guided", folder.path, folder.scratch, name]
        command += [str(options.seconds), *flags]
        before = sum(os.times()[2:4])
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=False)
        log = result.stderr.decode(errors="replace")
        if result.returncode:
            (folder.findings / f"{name}.log").write_text(log)
        runs = ["?", *re.findall(r"^#(\d+)", log, re.MULTILINE)][-1]
        edges = ["?", *re.findall(r"cov: (\d+)", log)][-1]
        print(
            f"{name}: {runs} runs, {edges} edges, {sum(os.times()[2:4]) - before:.0f} s of processor time", flush=True
        )


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "fuzzing", help="default: %(default)s")
    steps = parser.add_subparsers(required=True)

    def step(name, function, summary):
        added = steps.add_parser(name, help=summary)
        added.set_defaults(step=function)
        return added

    step("seed", seed, "record the calls that tests make").add_argument("tests", nargs="*")
    step("sort", sort, "sort the files that those calls read by format")
    damaging = step("damage", damage_inputs, "run damaged inputs, each in a limited process")
    damaging.add_argument("--count", type=int, default=10_000)
    damaging.add_argument("--first", type=int, default=0, help="the number of the first input")
    guided = step("guide", guide, "fuzz with Atheris and AddressSanitizer")
    guided.add_argument("formats", nargs="*")
    guided.add_argument(
        "--seconds", type=int, default=300, help="of processor time for each format; default: %(default)s"
    )
    guided.add_argument("--build", type=Path, default=ROOT / "build" / "fuzz", help="default: %(default)s")
    options = parser.parse_args()
    folder = Folder(options.folder)
    folder.scratch = Path(tempfile.mkdtemp(dir=folder.scratch))
    try:
        options.step(folder, options)
    finally:
        shutil.rmtree(folder.scratch, ignore_errors=True)
    findings = sorted(folder.findings.iterdir())
    sys.exit("\n".join(["findings:", *map(str, findings)]) if findings else 0)


main()
