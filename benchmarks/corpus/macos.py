"""The macOS targets: headers, libSystem.tbd and libc++ from the ziglang wheel."""

import re
import shlex
import shutil
from pathlib import Path

from benchmarks.corpus.compiler import Target, resource_dir
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import llvm_bin, once, run, zig_folder
from benchmarks.corpus.layout import add_library, list_objects, write_lines

CXX_LIBRARIES = ["libc++.a", "libc++abi.a"]

# Zig's libc++ has no __config_site. `zig c++ -v` prints these.
LIBCXX_DEFINES = [
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    "-D_LIBCPP_HAS_THREADS=1",
    "-D_LIBCPP_HAS_FILESYSTEM=1",
    "-D_LIBCPP_HAS_MUSL_LIBC=0",
    "-D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "-D_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS",
    "-D_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS",
    "-D_LIBCPP_HAS_MONOTONIC_CLOCK",
    "-D_LIBCPP_HAS_TERMINAL",
    "-D_LIBCPP_HAS_RANDOM_DEVICE",
    "-D_LIBCPP_HAS_LOCALIZATION",
    "-D_LIBCPP_HAS_UNICODE",
    "-D_LIBCPP_HAS_WIDE_CHARACTERS",
    "-D_LIBCPP_HAS_NO_STD_MODULES",
    "-D_LIBCPP_PSTL_BACKEND_SERIAL",
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
]


def system_library(job: Job) -> Path:
    """Return zig's libSystem.tbd, less an architecture that ld64.lld 22 rejects."""

    def fill(folder: Path) -> None:
        text = (zig_folder(job.cache) / "lib/libc/darwin/libSystem.tbd").read_text()
        (folder / "libSystem.tbd").write_text(re.sub(r",\s*arm64e\.x1-\w+", "", text))

    return once(job.cache / "macos-libsystem", fill) / "libSystem.tbd"


def cxx_libraries(job: Job, arch: str) -> list[Path]:
    """Return libc++.a and libc++abi.a, which zig builds in its cache when it links any C++ program."""

    def fill(folder: Path) -> None:
        scratch = job.work / "zig"
        scratch.mkdir()
        (scratch / "main.cpp").write_text("int main() {}\n")
        run(
            zig_folder(job.cache) / "zig",
            "c++",
            "-target",
            f"{arch.replace('arm64', 'aarch64')}-macos.13.0",
            "-O1",
            "main.cpp",
            cwd=scratch,
            env={"ZIG_GLOBAL_CACHE_DIR": str(scratch), "ZIG_LOCAL_CACHE_DIR": str(scratch)},
        )
        for name in CXX_LIBRARIES:
            shutil.copyfile(next(scratch.rglob(name)), folder / name)
            run(llvm_bin() / "llvm-strip", "-S", folder / name)  # their DWARF has absolute paths

    folder = once(job.cache / f"macos-libcxx-{arch}", fill)
    return [folder / name for name in CXX_LIBRARIES]


def libraries(job: Job, arch: str, *, cxx: bool) -> list[Path]:
    return [*(cxx_libraries(job, arch) if cxx else []), system_library(job)]


def target(job: Job, arch: str, *, cxx: bool) -> Target:
    zig = zig_folder(job.cache) / "lib"
    c_flags = [
        "-nostdinc",
        "-isystem",
        f"{resource_dir()}/include",
        "-isystem",
        f"{zig}/libc/include/any-darwin-any",
        f"-ffile-prefix-map={zig}=sdk/zig",
    ]
    cxx_flags = [
        "-nostdinc++",
        "-isystem",
        f"{zig}/libcxx/include",
        "-isystem",
        f"{zig}/libcxxabi/include",
        *LIBCXX_DEFINES,
        *c_flags,
    ]
    search = sorted({f"-L{library.parent}" for library in libraries(job, arch, cxx=cxx)})
    return Target(
        f"{arch}-apple-macos13",
        ".o",
        debug=["-g"],
        c_flags=c_flags,
        cxx_flags=cxx_flags,
        cmake={
            "CMAKE_SYSTEM_NAME": "Darwin",
            "CMAKE_SYSTEM_VERSION": "22",
            "CMAKE_SYSTEM_PROCESSOR": arch,
            "CMAKE_OSX_SYSROOT": "",
            "CMAKE_INSTALL_NAME_TOOL": llvm_bin() / "llvm-install-name-tool",
            "CMAKE_LIBTOOL": llvm_bin() / "llvm-libtool-darwin",
            "CMAKE_EXE_LINKER_FLAGS": shlex.join(["-fuse-ld=lld", *search, "-lc++abi"]),
            "LLVM_HOST_TRIPLE": f"{arch}-apple-darwin22",
        },
    )


def add_link_rsp(job: Job, arch: str, *, cxx: bool) -> None:
    """Write the arguments for ld64.lld, less the output, and copy the libraries to lib/."""
    write_lines(
        job.corpus / "link.rsp",
        [
            f"-arch {arch}",
            "-platform_version macos 13.0 13.0",
            "-oso_prefix .",
            *list_objects(job.corpus),
            *(add_library(job, library) for library in libraries(job, arch, cxx=cxx)),
        ],
    )
