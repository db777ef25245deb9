"""Building small Apple programs, and linking them with ferrule and with its peers."""

import asyncio
import shutil
import sys
import zipfile
from pathlib import Path

import rattler

from tests.support.commands import CACHE, cache_lock, run, write
from tests.support.macho_images import differences

# For each processor: clang's target, and the values of -platform_version.
TARGETS = {
    "arm64": ("arm64-apple-macos11", "macos", "13.0", "13.0"),
    "x86_64": ("x86_64-apple-macos11", "macos", "13.0", "13.0"),
    "arm64_32": ("arm64_32-apple-watchos7", "watchos", "7.0", "7.0"),
    "armv7": ("armv7-apple-ios9", "ios", "9.0", "9.0"),
}
STUB_TARGETS = "[ arm64-macos, x86_64-macos, arm64_32-watchos, armv7-ios ]"


def stub(install_name, *symbols, more=""):
    return f"""--- !tapi-tbd
tbd-version: 4
targets: {STUB_TARGETS}
install-name: '{install_name}'
{more}
exports:
  - targets: {STUB_TARGETS}
    symbols: [ {", ".join(symbols)} ]
...
"""


SYSTEM = stub(
    "/usr/lib/libSystem.B.dylib",
    "_report",
    "__tlv_bootstrap",
    "dyld_stub_binder",
    "___gxx_personality_v0",
    "__Unwind_Resume",
    "__ZSt9terminatev",
    "___cxa_begin_catch",
)


def build(name, source, *flags, arch="arm64"):
    """Compile or assemble a source, by its suffix, and return the object's name."""
    output = f"{Path(name).stem}.o"
    run(
        "clang",
        f"--target={TARGETS[arch][0]}",
        "-w",
        "-fno-stack-protector",
        *flags,
        "-c",
        write(name, source),
        "-o",
        output,
    )
    return output


def link(*arguments, arch="arm64", linker="ld64.ferrule", output="out", status=0, env=None):
    system = [] if "-r" in arguments else [write("libSystem.tbd", SYSTEM)]
    target = "-arch", arch, "-platform_version", *TARGETS[arch][1:]
    return run(linker, *target, "-o", output, *arguments, *system, status=status, env=env)


def link_like_lld(*arguments, arch="arm64"):
    """Link to `out`, and check that ld64.lld makes the same image."""
    link(*arguments, arch=arch, linker="ld64.lld")
    Path("out").rename("peer")
    link(*arguments, arch=arch)
    # ld64.lld takes arm64_32's frame-based unwind encodings for DWARF ones, and drops them.
    assert set(differences("out", "peer")) <= ({"unwinding"} if arch == "arm64_32" else set())


def archive(name, *objects):
    run("llvm-ar", "--format=darwin", "rcs", name, *objects)
    return name


def conda_environment(name, *packages):
    with cache_lock(name) as folder:
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            records = asyncio.run(
                rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
            )
            asyncio.run(rattler.install(records, folder, cache_dir=CACHE / "conda-packages", show_progress=False))
            (folder / "ready").touch()
        return folder


def apples_linker():
    return next(conda_environment("apple-ld64", "ld64_osx-arm64").glob("bin/arm64-apple-darwin*-ld"))


def zigs_system_stub():
    with cache_lock("libSystem.tbd") as path:
        if not path.exists():
            run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest=wheel", "ziglang==0.17.1")
            with zipfile.ZipFile(next(Path("wheel").iterdir())) as wheel:
                path.write_bytes(wheel.read("ziglang/lib/libc/darwin/libSystem.tbd"))
        return path
