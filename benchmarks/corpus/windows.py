"""The Windows target: MinGW headers and libraries from Debian, and CodeView."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus.compiler import Target
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import install, llvm_bin, run
from benchmarks.corpus.layout import add_library, list_objects, write_lines

TRIPLE = "x86_64-w64-mingw32"

# Debian's libstdc++ uses emulated TLS and clang native TLS, which leaves std::__once_call undefined.
# Only the files that reach std::call_once get this flag.
EMULATED_TLS = "-femulated-tls"


def target(triple: str = TRIPLE) -> Target:
    install("g++-mingw-w64-x86-64-posix", "mingw-w64-x86-64-dev", "wine", "wine64")  # wine is for check.sh
    gcc = Path(run(f"{TRIPLE}-g++-posix", "-print-libgcc-file-name").strip()).parent
    flags = [f"-ffile-prefix-map={gcc}=sdk/gcc", f"-ffile-prefix-map=/usr/{TRIPLE}=sdk/mingw"]
    if triple != TRIPLE:  # the headers serve every processor
        install("g++-mingw-w64-i686-posix")
        flags += ["-isystem", "/usr/share/mingw-w64/include"]
    return Target(
        triple,
        ".obj",
        debug=["-g", "-gcodeview"],
        c_flags=flags,
        cxx_flags=flags,
        cmake={
            "CMAKE_SYSTEM_NAME": "Windows",
            "CMAKE_SYSTEM_PROCESSOR": "x86_64",
            "CMAKE_RC_COMPILER": llvm_bin() / "llvm-windres",
            "CMAKE_EXE_LINKER_FLAGS": "-fuse-ld=lld -static -pthread",
            "LLVM_HOST_TRIPLE": "x86_64-w64-windows-gnu",
        },
    )


def add_link_rsp(job: Job, compiler: Sequence[str], flags: Sequence[str] = ()) -> None:
    """Write what this compiler would pass to lld-link, less the outputs, and copy the libraries to lib/."""
    printed = run(
        *compiler,
        "-fuse-ld=lld",
        "-static",
        *list_objects(job.corpus),
        *flags,
        "-o",
        "x.exe",
        "-Wl,--pdb=x.pdb",
        "-Wl,-###",
        cwd=job.corpus,
    )
    _, *arguments = shlex.split(printed.splitlines()[-1])
    write_lines(
        job.corpus / "link.rsp",
        (
            add_library(job, Path(argument)) if argument.startswith("/") else argument
            for argument in arguments
            if not argument.startswith(("-out:", "-pdb:", "-libpath:"))
        ),
    )
