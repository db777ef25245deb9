"""rustc and Cargo from conda-forge, with the standard libraries for Windows and macOS."""

import asyncio
import os
import shutil
from pathlib import Path

import rattler

from tests.support.commands import CACHE, cache_lock, run, search_path

VERSION = "1.96.0"
WINDOWS = "x86_64-pc-windows-msvc"
MACOS = "aarch64-apple-darwin"
PACKAGES = ("rust", f"rust-std-{WINDOWS}", f"rust-std-{MACOS}")


def toolchain():
    """Return the folder that holds rustc and cargo.

    Their dependencies, GCC and the host's standard library, are left out: only build scripts and macros need them.
    """
    with cache_lock(f"rust-{VERSION}") as folder:
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            wanted = [f"{name} =={VERSION}" for name in PACKAGES]
            solution = rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
            records = [record for record in asyncio.run(solution) if record.name.normalized in PACKAGES]
            asyncio.run(rattler.install(records, folder, cache_dir=CACHE / "conda-packages", show_progress=False))
            (folder / "ready").touch()
    return folder / "bin"


def rust(*command, env=None, **options):
    """Run `cargo` or `rustc`, with ferrule's commands on the path and none of the user's settings."""
    settings = {
        "PATH": os.pathsep.join([str(toolchain()), search_path()]),
        "CARGO_HOME": str(Path("cargo-home").resolve()),
        "CARGO_NET_OFFLINE": "true",
    }
    return run(*command, env={**settings, **(env or {})}, **options)
