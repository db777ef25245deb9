"""The native Linux target."""

from pathlib import Path

from benchmarks.corpus.compiler import Target
from benchmarks.corpus.host import llvm_bin, run


def target() -> Target:
    clang = llvm_bin() / "clang"
    gcc = Path(run(clang, "-print-libgcc-file-name").strip()).parent
    # clang spells the way to libstdc++'s headers from gcc's folder, and prefix maps compare text.
    flags = [f"-ffile-prefix-map={root}=sdk/include" for root in (f"{gcc}/../../../../include", "/usr/include")]
    triple = run(clang, "-dumpmachine").strip()
    return Target(triple, ".o", debug=["-g"], c_flags=flags, cxx_flags=flags, cmake={})
