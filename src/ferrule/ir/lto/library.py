"""Finding libLTO, LLVM's optimiser and code generator."""

from __future__ import annotations

import glob
import os
import re
import shutil

from ferrule.core.errors import FerruleError
from ferrule.formats.bitcode.container import CURRENT_LLVM
from ferrule.ir.lto.plan import Settings

LLVM_PROGRAMS = (f"clang-{CURRENT_LLVM}", "clang", "llvm-config")
USUAL_PREFIXES = ("/usr/lib/llvm-*", "/usr/lib64/llvm*", "/usr/local", "/usr", "/opt/homebrew/opt/llvm")


def find_library(settings: Settings, version: int) -> str:
    """Prefer the LLVM on the PATH. A file whose name shows no version is asked for it once it is loaded."""
    if settings.library:
        return os.path.abspath(settings.library)
    programs = filter(None, map(shutil.which, LLVM_PROGRAMS))
    prefixes = [glob.escape(os.path.dirname(os.path.dirname(os.path.realpath(path)))) for path in programs]
    for prefix in (*prefixes, *USUAL_PREFIXES):
        for path in sorted(glob.glob(f"{prefix}/lib*/libLTO.*")):
            stated = re.search(r"\.so\.(\d+)", os.path.realpath(path))
            if os.path.isfile(path) and (not stated or int(stated[1]) >= version):
                return path
    raise FerruleError(f"cannot find libLTO; {advice(settings, version)}")


def advice(settings: Settings, version: int) -> str:
    return (
        f"link-time optimisation needs that of LLVM {version} or later: install it (on Debian and Ubuntu, "
        f"llvm-{version}-linker-tools), or give its path with {settings.library_flag}"
    )
