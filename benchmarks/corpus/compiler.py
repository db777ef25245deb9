"""Compile source files with clang, so that the objects record no path of the build machine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.corpus.host import in_parallel, llvm_bin, run


@dataclass(frozen=True)
class Target:
    """What the compiler and CMake must be told to build for one platform."""

    triple: str
    suffix: str  # of an object file
    debug: Sequence[str]  # the flags that turn on debug information
    c_flags: Sequence[str]
    cxx_flags: Sequence[str]
    cmake: Mapping[str, str | Path]

    def c(self) -> list[str]:
        return [str(llvm_bin() / "clang"), f"--target={self.triple}", *self.c_flags]

    def cxx(self) -> list[str]:
        return [str(llvm_bin() / "clang++"), f"--target={self.triple}", *self.cxx_flags]


@dataclass(frozen=True)
class Unit:
    """One run of the compiler.

    Both paths are relative to the work folder, because prefix maps reach neither CodeView's object
    name, nor bitcode's source_filename, nor the profile names of static functions.
    """

    command: Sequence[str]
    source: Path
    output: Path


@cache
def resource_dir() -> Path:
    return Path(run(llvm_bin() / "clang", "-print-resource-dir").strip())


def depfile(work: Path, unit: Unit) -> Path:
    return work / "deps" / unit.output.with_suffix(".d")


def compile_all(work: Path, units: Iterable[Unit]) -> None:
    portable = [
        "-fdebug-compilation-dir=.",
        "-gno-record-command-line",
        "-gno-codeview-command-line",
        f"-ffile-prefix-map={work}/=",
        f"-ffile-prefix-map={resource_dir()}=sdk/clang",
    ]

    def compile_one(unit: Unit) -> None:
        deps = depfile(work, unit)
        for file in (work / unit.output, deps):
            file.parent.mkdir(parents=True, exist_ok=True)
        run(*unit.command, *portable, "-MMD", "-MF", deps, "-c", unit.source, "-o", unit.output, cwd=work)

    # Largest first, so that no core is left alone with a long file at the end.
    in_parallel(compile_one, sorted(units, key=lambda unit: -(work / unit.source).stat().st_size))


def has_read(work: Path, unit: Unit, file: str) -> bool:
    """Tell whether a unit that has been compiled read this file, given relative to the work folder."""
    return any(word == file or word.endswith(f"/{file}") for word in depfile(work, unit).read_text().split())
