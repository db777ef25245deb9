"""macOS corpora of other shapes than mac-small and mac-large."""

import shlex
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from benchmarks.corpus import llvm_corpora, macos
from benchmarks.corpus.driver import Job, Recipe, build
from benchmarks.corpus.host import llvm_bin, run
from benchmarks.corpus.layout import add_library, list_objects, write_lines
from benchmarks.corpus.lua_corpora import add_lua

COPIES = 100
RUST_PROGRAM = """
use std::collections::HashMap;
fn main() {
    let squares: HashMap<u32, String> = (1..=9).map(|n| (n, format!("{}", n * n))).collect();
    println!("{:?}", std::thread::spawn(move || squares.len()).join());
}
"""


def settings(corpus: Path) -> list[str]:
    return [line for line in (corpus / "link.rsp").read_text().splitlines() if not line.startswith("obj/")]


def archives(job: Job) -> None:
    """mac-large as its own build links it: the tool's object, and an archive for each library."""
    build(job.cache.parent, "mac-large", llvm_corpora.mac_large)
    large = job.cache.parent / "mac-large"
    shutil.copytree(large / "lib", job.corpus / "lib")
    shutil.copytree(large / "obj/llvm-as", job.corpus / "obj")
    libraries = [folder for folder in sorted((large / "obj").iterdir()) if folder.name != "llvm-as"]
    for folder in libraries:
        archive(job.corpus / f"lib/lib{folder.name}.a", folder)
    names = [f"lib/lib{folder.name}.a" for folder in libraries]
    write_lines(job.corpus / "link.rsp", [*list_objects(job.corpus), *names, *settings(large)])


def archive(path: Path, folder: Path) -> None:
    run(llvm_bin() / "llvm-ar", "--format=darwin", "rcs", path, *sorted(folder.iterdir()))


def many_luas(job: Job) -> None:
    """An optimised x86-64 program: copies of Lua, each with names of its own, both loose and in archives."""
    add_lua(job, macos.target(job, "x86_64", cxx=False), "-DLUA_USE_MACOSX")
    archive(job.work / "lua.a", job.corpus / "obj")
    listing = run(llvm_bin() / "llvm-nm", "-gUj", job.work / "lua.a").split()
    shutil.rmtree(job.corpus / "obj")
    (job.corpus / "lib").mkdir()
    libraries = []
    for copy in range(COPIES):
        ending, library = f"_{copy}" if copy else "", job.corpus / f"lib/lua{copy}.a"
        write_lines(job.work / "names", (f"{name} {name}{ending}" for name in listing if name.startswith("_")))
        run(llvm_bin() / "llvm-objcopy", "--redefine-syms=names", "lua.a", library, cwd=job.work)
        (folder := job.corpus / f"obj/{copy}").mkdir(parents=True)
        run(llvm_bin() / "llvm-ar", "x", library, cwd=folder)
        libraries += [f"lib/{library.name}", f"-u _main{ending}"]
    macos.add_link_rsp(job, "x86_64", cxx=False)
    write_lines(job.corpus / "archives.rsp", [*libraries, *settings(job.corpus)])


def thin_lto(job: Job) -> None:
    add_lua(job, macos.target(job, "arm64", cxx=False), "-DLUA_USE_MACOSX", "-flto=thin")
    macos.add_link_rsp(job, "arm64", cxx=False)
    (job.work / "main.c").write_text('int puts(const char *); int main(void) { return puts("hello") < 0; }')
    run(*macos.target(job, "arm64", cxx=False).c(), "-O2", "-flto", "-c", job.work / "main.c", cwd=job.corpus)
    write_lines(job.corpus / "hello.rsp", ["main.o", *settings(job.corpus)])


def rust_program(job: Job) -> None:
    """What rustc asks of the linker for a debug build."""
    rust = import_module("tests.support.rust")  # which has no types
    (libraries := job.work / "MacOSX.sdk/usr/lib").mkdir(parents=True)
    for name in ("System", "c", "m"):
        shutil.copy(macos.system_library(job), libraries / f"lib{name}.tbd")
    (job.work / "main.rs").write_text(RUST_PROGRAM)
    with chdir(job.work):
        flags = "-Clinker=ld64.ferrule", "-Clinker-flavor=ld64.lld", "-Clink-arg=--reproduce=repro.tar"
        rust.rust(
            "rustc", "-g", "--target", rust.MACOS, *flags, "main.rs", env={"SDKROOT": str(job.work / "MacOSX.sdk")}
        )
        run("tar", "xf", "repro.tar")
    words = shlex.split((job.work / "repro/response.txt").read_text())
    inputs = [add_library(job, job.work / "repro" / word) for word in words if word.endswith((".o", ".rlib"))]
    flags = "-arch arm64", "-platform_version macos 11.0 11.0", "-dead_strip"
    write_lines(job.corpus / "link.rsp", [*flags, *inputs, add_library(job, macos.system_library(job))])


RECIPES: dict[str, Recipe] = {
    "mac-archives": archives,
    "mac-x86_64": many_luas,
    "mac-thinlto": thin_lto,
    "mac-rust": rust_program,
}
