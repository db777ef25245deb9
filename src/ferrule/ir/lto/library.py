"""Finding libLTO, LLVM's optimiser and code generator."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.bitcode.container import CURRENT_LLVM
from ferrule.ir.lto.plan import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

LLVM_PROGRAMS = (f"clang-{CURRENT_LLVM}", "clang", "llvm-config")
USUAL_PREFIXES = ("/usr/local", "/usr", "/opt/homebrew/opt/llvm")
APPLE_NAME = "libLTO.dylib"


def find_library(settings: Settings, version: int) -> str:
    """Prefer the LLVM on the PATH. A file whose name shows no version is asked for it once it is loaded."""
    given = settings.library
    # For an Apple target, clang names a dylib in its own folder of libraries on every host.
    if given and (os.path.basename(given) != APPLE_NAME or os.path.exists(given)):
        return os.path.abspath(given)
    for folder in likely_folders(given):
        for path in starting_with(folder, "libLTO."):
            stated = os.path.basename(os.path.realpath(path)).partition(".so.")[2].partition(".")[0]
            if os.path.isfile(path) and (not stated.isdecimal() or int(stated) >= version):
                return path
    raise FerruleError(f"cannot find libLTO; {advice(settings, version)}")


def likely_folders(hint: str | None) -> Iterator[str]:
    if hint:
        yield os.path.dirname(os.path.abspath(hint))
    for prefix in llvm_prefixes():
        yield from (os.path.join(prefix, name) for name in ("lib", "lib64"))


def llvm_prefixes() -> Iterator[str]:
    for name in LLVM_PROGRAMS:
        paths = (os.path.join(folder, name) for folder in os.environ.get("PATH", "").split(os.pathsep))
        if program := next(filter(os.path.isfile, paths), None):
            yield os.path.dirname(os.path.dirname(os.path.realpath(program)))
    yield from starting_with("/usr/lib", "llvm-")
    yield from starting_with("/usr/lib64", "llvm")
    yield from USUAL_PREFIXES


def starting_with(folder: str, start: str) -> list[str]:
    try:
        return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(start))
    except OSError:
        return []


def advice(settings: Settings, version: int) -> str:
    return (
        f"link-time optimisation needs that of LLVM {version} or later: install it (on Debian and Ubuntu, "
        f"llvm-{version}-linker-tools), or give its path with {settings.library_flag}"
    )
