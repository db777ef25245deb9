"""The command line, and the life of a corpus folder: it appears whole or not at all."""

import argparse
import fcntl
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus.host import READY, BuildError, install

DEFAULT_OUT = Path.home() / ".cache" / "ferrule-corpus"


@dataclass(frozen=True)
class Job:
    """The folders that a recipe works with."""

    corpus: Path  # starts empty and becomes the corpus
    work: Path  # starts empty and is removed afterwards; the compiler runs here
    cache: Path  # downloads, shared by all corpora


Recipe = Callable[[Job], None]


def build(out: Path, name: str, recipe: Recipe) -> None:
    final, staging = out / name, out / ".partial" / name
    if (final / READY).exists():
        print(f"{name}: already complete in {final}", flush=True)
        return
    if final.exists():
        raise BuildError(f"{final} exists but is not a complete corpus; remove it to build it again")
    print(f"{name}: building", flush=True)
    started = time.monotonic()
    if staging.exists():
        shutil.rmtree(staging)
    job = Job(corpus=staging / "corpus", work=staging / "work", cache=out / ".downloads")
    for folder in (job.corpus, job.work, job.cache):
        folder.mkdir(parents=True, exist_ok=True)
    install("clang-22", "lld-22", "llvm-22")
    recipe(job)
    (job.corpus / READY).touch()
    job.corpus.rename(final)
    shutil.rmtree(staging)
    print(f"{name}: built in {(time.monotonic() - started) / 60:.1f} minutes, in {final}", flush=True)


def ensure(out: Path, name: str, recipe: Recipe) -> Path:
    """Return a corpus's folder, building it first if need be."""
    if not (out / name / READY).exists():
        out.mkdir(parents=True, exist_ok=True)
        with (out / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # builds into one folder take turns
            build(out, name, recipe)
    return out / name


def main(recipes: Mapping[str, Recipe], description: str | None) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="default: %(default)s")
    parser.add_argument("names", nargs="+", choices=list(recipes), metavar="NAME", help="any of: %(choices)s")
    args = parser.parse_args()
    out = args.out.resolve()
    try:
        for name in args.names:
            ensure(out, name, recipes[name])
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
