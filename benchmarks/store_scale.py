"""The store with very many files beside tar and zstd, and with very many snapshots: python -m benchmarks.store_scale

Each case runs at two sizes, one ten times the other. The files are runs of lines from Python's own library.
"""

import random
import shutil
import sysconfig
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks.corpus.host import once
from benchmarks.measure import Cost, run_once
from benchmarks.store import files_in, new_parser, one_round, size_of, store_command
from ferrule.api.store import Store

FILE_COUNTS = [10_000, 100_000]
SNAPSHOT_COUNTS = [100, 1000]
FILES_PER_FOLDER = 100
FILES_PER_SNAPSHOT = 300
CHANGES_PER_SNAPSHOT = 5
MOST_LINES = 80
FILES_HEADER = """\
| files | bytes | stored: store, solid | add: store, zstd | add again | restore: store, zstd | gc \
| peak MiB: add, restore |
|--:|--:|--:|--:|--:|--:|--:|--:|"""
SNAPSHOTS_HEADER = """\
| snapshots | stored | add | restore | list | stats | verify | gc of the older half |
|--:|--:|--:|--:|--:|--:|--:|--:|"""


Result = TypeVar("Result")


def apart(task: Callable[..., Result], *arguments: object) -> Result:
    """A command's peak memory is never less than that of the process that starts it, so this one must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(task, *arguments).result()


def write_files(count: int, folder: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    lines = [line for path in sources for line in path.read_bytes().splitlines(keepends=True)]
    chance = random.Random(0)
    for number in range(count):
        path = folder / "files" / f"part{number // FILES_PER_FOLDER**2}" / f"{number // FILES_PER_FOLDER}"
        path.mkdir(parents=True, exist_ok=True)
        first = chance.randrange(len(lines))
        (path / f"file{number}.py").write_bytes(b"".join(lines[first : first + chance.randrange(MOST_LINES)]))


def files(home: Path, count: int) -> Path:
    return once(home / f"small-files-{count}", partial(apart, write_files, count)) / "files"


def read_all(folder: Path) -> int:
    """Fill the page cache, or the store would pay for that and tar would not. Return the bytes."""
    return sum(len((folder / path).read_bytes()) for path in files_in(folder))


def measure_files(home: Path, count: int, scratch: Path) -> list[str]:
    folder, store, solid = files(home, count), scratch / "store", scratch / "solid.zst"
    size = apart(read_all, folder)
    add, pack, restore, unpack = one_round(folder, store, solid, scratch)
    stored = size_of(store)
    again = run_once(store_command(store, "add", "again", folder), scratch)
    collect = run_once(store_command(store, "gc"), scratch)
    return [
        f"{count:,}",
        f"{size / 1e6:.0f} MB",
        f"{stored / 1e6:.1f}, {solid.stat().st_size / 1e6:.1f} MB",
        f"{add.wall:.2f}, {pack.wall:.2f} s",
        f"{again.wall:.2f} s",
        f"{restore.wall:.2f}, {unpack.wall:.2f} s",
        f"{collect.wall:.2f} s",
        f"{add.memory:.0f}, {restore.memory:.0f}",
    ]


def add_snapshots(store_folder: Path, folder: Path, count: int) -> None:
    paths, chance = sorted(folder.rglob("*.py")), random.Random(0)
    store = Store(store_folder, create=True, threads=1)
    for number in range(count):
        store.add(f"{number}", folder)
        for path in chance.sample(paths, CHANGES_PER_SNAPSHOT):
            path.write_bytes(path.read_bytes() + b"change = %d\n" % number)


def measure_snapshots(home: Path, count: int, scratch: Path) -> list[str]:
    folder = shutil.copytree(files(home, FILES_PER_SNAPSHOT), scratch / "files")
    apart(add_snapshots, scratch / "store", folder, count)

    def timed(*arguments: str | Path) -> Cost:
        return run_once(store_command(scratch / "store", *arguments), scratch)

    stored = size_of(scratch / "store")
    costs = [timed("add", "last", folder), timed("restore", "last", "out"), *map(timed, ("list", "stats", "verify"))]
    timed("remove", *map(str, range(count // 2)))
    costs.append(timed("gc"))
    return [f"{count:,}", f"{stored / 1e6:.1f} MB", *(f"{cost.wall:.2f} s, {cost.memory:.0f} MiB" for cost in costs)]


CASES = {
    "snapshots": (SNAPSHOTS_HEADER, SNAPSHOT_COUNTS, measure_snapshots),
    "files": (FILES_HEADER, FILE_COUNTS, measure_files),  # last, since checking them makes this process large
}


def main() -> None:
    parser = new_parser("store_scale", __doc__)
    parser.add_argument("--only", choices=CASES)
    args = parser.parse_args()
    for name in [args.only] if args.only else CASES:
        header, counts, measure = CASES[name]
        print(header)
        for count in counts:
            args.corpora.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=args.corpora) as scratch:
                cells = measure(args.corpora.resolve(), count, Path(scratch).resolve())
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
