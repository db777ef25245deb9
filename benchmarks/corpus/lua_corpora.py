"""The small corpora: the Lua interpreter."""

import shutil
from pathlib import Path

from benchmarks.corpus import macos, windows
from benchmarks.corpus.compiler import Target, Unit
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import source_package, unpack_upstream
from benchmarks.corpus.layout import CHECKS, add_check, add_objects


def add_lua(job: Job, target: Target, *defines: str) -> None:
    unpack_upstream(source_package(job.cache, "lua5.4"), job.work, ["src"])
    command = [*target.c(), "-O2", *target.debug, "-DLUA_COMPAT_5_3", *defines]
    add_objects(
        job,
        (
            Unit(command, source.relative_to(job.work), Path("obj", source.stem + target.suffix))
            for source in job.work.glob("src/*.c")
            if source.name != "luac.c"
        ),
    )


def win_small(job: Job) -> None:
    target = windows.target()
    add_lua(job, target)
    windows.add_link_rsp(job, target.c())
    shutil.copy(CHECKS / "t.lua", add_check(job, (CHECKS / "win-small.sh").read_text()))


def mac_small(job: Job, arch: str) -> None:
    add_lua(job, macos.target(job, arch, cxx=False), "-DLUA_USE_MACOSX")
    macos.add_link_rsp(job, arch, cxx=False)
