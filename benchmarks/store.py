"""The store's size and speed beside zstd's, on a corpus and its edits: python -m benchmarks.store [CORPUS...]"""

import argparse
import filecmp
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.case import ferrule_command
from benchmarks.corpus.driver import DEFAULT_OUT, ensure
from benchmarks.corpus.recipes import RECIPES
from benchmarks.measure import Command, Cost, run_once

CORPORA = ["win-large", "mac-large", "elf-medium"]
SOLID = "tar --sort=name -c . | zstd -q -T0 -10 --long=28 -o"
UNPACK = "zstd -q -d --long=28 -c"
HEADER = """\
| corpus | objects | first build: store, solid | edits: store, patch-from | add: store, zstd | restore: store, zstd \
| peak MiB: add, restore |
|---|--:|--:|--:|--:|--:|--:|"""


def store_command(store: Path, *arguments: str | Path) -> Command:
    return [ferrule_command("ferrule"), "store", "--dir", store, *arguments]


def files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def size_of(folder: Path) -> int:
    return sum((folder / path).stat().st_size for path in files_in(folder))


def patch_size(old: Path, new: Path) -> int:
    command = ["zstd", "-q", "-19", f"--patch-from={old}", "-c", str(new)]
    return len(subprocess.run(command, capture_output=True, check=True).stdout)


def edit_folders(corpus: Path) -> list[Path]:
    return sorted((corpus / "edits").glob("*/obj"))


def patches_size(corpus: Path) -> int:
    """These take minutes, so each size is remembered for as long as its object stays the same."""
    memo = corpus.parent / f"{corpus.name}-patch-sizes.json"
    sizes: dict[str, int] = json.loads(memo.read_text()) if memo.exists() else {}
    total = 0
    for edit in edit_folders(corpus):
        for path in files_in(edit):
            key = f"{edit.parent.name}/{path} {(edit / path).stat().st_mtime_ns}"
            if key not in sizes:
                sizes[key] = patch_size(corpus / "obj" / path, edit / path)
                memo.write_text(json.dumps(sizes))
            total += sizes[key]
    return total


def check_and_remove(restored: Path, original: Path) -> None:
    paths = files_in(original)
    assert files_in(restored) == paths
    assert all(filecmp.cmp(original / path, restored / path, shallow=False) for path in paths)
    shutil.rmtree(restored)


def add_edits(corpus: Path, store: Path, scratch: Path) -> None:
    """Each edit goes in as a whole build folder: the base, with the edit's objects in their places."""
    for edit in edit_folders(corpus):
        build, name = scratch / "build", edit.parent.name
        shutil.copytree(corpus / "obj", build, copy_function=os.link)
        for path in files_in(edit):
            (build / path).unlink()
            os.link(edit / path, build / path)
        subprocess.run(store_command(store, "add", name, build), check=True, stdout=subprocess.DEVNULL)
        subprocess.run(store_command(store, "restore", name, scratch / "out"), check=True, stdout=subprocess.DEVNULL)
        check_and_remove(scratch / "out", build)
        shutil.rmtree(build)


def one_round(objects: Path, store: Path, solid: Path, scratch: Path) -> list[Cost]:
    """Time adding, packing, restoring and unpacking, each into nothing."""
    out = scratch / "out"
    shutil.rmtree(store, ignore_errors=True)
    solid.unlink(missing_ok=True)
    add = run_once(store_command(store, "add", "base", objects), scratch)
    pack = run_once(["sh", "-c", f'{SOLID} "$0"', solid], objects)
    restore = run_once(store_command(store, "restore", "base", out), scratch)
    check_and_remove(out, objects)
    out.mkdir()
    unpack = run_once(["sh", "-c", f'{UNPACK} "$0" | tar -x', solid], out)
    shutil.rmtree(out)
    return [add, pack, restore, unpack]


def measure(corpus: Path, scratch: Path, runs: int) -> str:
    objects, store, solid = corpus / "obj", scratch / "store", scratch / "solid.zst"
    megabytes = sum(len((objects / path).read_bytes()) for path in files_in(objects)) / 1e6  # fills the page cache
    rounds = [one_round(objects, store, solid, scratch) for _ in range(runs)]
    add, pack, restore, unpack = (
        sorted(costs, key=lambda cost: cost.wall)[runs // 2] for costs in zip(*rounds, strict=True)
    )
    first = size_of(store)
    add_edits(corpus, store, scratch)
    edits, patches, archive = size_of(store) - first, patches_size(corpus), solid.stat().st_size
    cells = [
        corpus.name,
        f"{megabytes:.0f} MB",
        f"{first / 1e6:.1f}, {archive / 1e6:.1f} MB ({first / archive:.0%})",
        f"{edits / 1e3:.0f}, {patches / 1e3:.0f} kB ({edits / patches:.0%})",
        f"{megabytes / add.wall:.0f}, {megabytes / pack.wall:.0f} MB/s ({pack.wall / add.wall:.2f}x)",
        f"{megabytes / restore.wall:.0f}, {megabytes / unpack.wall:.0f} MB/s ({unpack.wall / restore.wall:.2f}x)",
        f"{add.memory:.0f}, {restore.memory:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def new_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("--corpora", type=Path, default=DEFAULT_OUT, metavar="DIR", help="default: %(default)s")
    return parser


def corpus_options(module: str, description: str | None, runs: int) -> argparse.Namespace:
    parser = new_parser(module, description)
    parser.add_argument("names", nargs="*", default=CORPORA, metavar="CORPUS", help=f"default: {', '.join(CORPORA)}")
    parser.add_argument("--runs", type=int, default=runs, help="the times are medians; default: %(default)s")
    return parser.parse_args()


def print_table(header: str, options: argparse.Namespace, measure_row: Callable[[Path, Path, int], str]) -> None:
    """`measure_row` is given a corpus, a scratch folder and the count of runs."""
    print(header)
    for name in options.names:
        corpus = ensure(options.corpora.resolve(), name, RECIPES[name])
        with tempfile.TemporaryDirectory(dir=corpus.parent) as scratch:
            print(measure_row(corpus, Path(scratch), options.runs), flush=True)


def main() -> None:
    print_table(HEADER, corpus_options("store", __doc__, runs=5), measure)


if __name__ == "__main__":
    main()
