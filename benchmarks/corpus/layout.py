"""The parts that corpus folders have in common: obj/, response files, check.sh and check/."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from benchmarks.corpus.compiler import Unit, compile_all
from benchmarks.corpus.driver import Job

CHECKS = Path(__file__).resolve().parent / "checks"


def add_objects(job: Job, units: Iterable[Unit], folder: Path | None = None) -> None:
    """Compile units whose outputs are under obj/, and move obj/ to the corpus or to a folder in it."""
    compile_all(job.work, units)
    (job.work / "obj").rename((folder or job.corpus) / "obj")


def list_objects(folder: Path) -> list[str]:
    """List the files under a folder's obj/, relative to the folder and in C-locale order."""
    return sorted(str(file.relative_to(folder)) for file in (folder / "obj").rglob("*") if file.is_file())


def add_library(job: Job, library: Path) -> str:
    """Copy a file to lib/ and return its name for link.rsp."""
    (job.corpus / "lib").mkdir(exist_ok=True)
    shutil.copyfile(library, job.corpus / "lib" / library.name)
    return f"lib/{library.name}"


def add_check(job: Job, script: str) -> Path:
    """Write check.sh and return the empty check/ folder for its data."""
    (job.corpus / "check.sh").write_text(script)
    (job.corpus / "check.sh").chmod(0o755)
    (job.corpus / "check").mkdir()
    return job.corpus / "check"


def write_lines(file: Path, lines: Iterable[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines))
