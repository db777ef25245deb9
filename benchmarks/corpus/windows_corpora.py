"""Windows corpora of other shapes than win-small and win-large. Each builds in well under a minute."""

import shutil
import struct
import tarfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from benchmarks.corpus import windows
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import llvm_bin, run
from benchmarks.corpus.layout import CHECKS, add_check, add_library, list_objects, write_lines
from benchmarks.corpus.lua_corpora import add_lua
from ferrule.formats.coff.constants import IMAGE_SYM_CLASS_EXTERNAL
from ferrule.formats.coff.object_writer import LONG_SYMBOL_NAME, SYMBOL
from ferrule.formats.pe.headers import FILE_HEADER

COPIES = 100
EXPORTS = 50_000
EXPORTS_PER_OBJECT = 500
RUST_PROGRAM = """
use std::collections::{BTreeMap, VecDeque};
fn main() {
    let squares: VecDeque<(u32, String)> = (1..=9).map(|n| (n, format!("{}", n * n))).collect();
    let sorted: BTreeMap<_, _> = std::thread::spawn(move || squares.into_iter().collect()).join().unwrap();
    println!("{}", sorted.into_values().collect::<Vec<_>>().join(" "));
}
"""
CPP_PROGRAM = """
#include <filesystem>
#include <iostream>
#include <regex>
int main() {
    auto stem = std::filesystem::path("a/b.c").stem().string();
    std::cout << std::regex_replace(stem, std::regex("b"), "1 4") << std::endl;
}
"""
CHECK_OUTPUT = """\
#!/bin/sh
[ "$(WINEDEBUG=-all wine "$1" | tr -d '\\r')" = "{}" ]
"""


def x86(job: Job) -> None:
    add_lua_program(job, "i686-w64-mingw32")


def ghash(job: Job) -> None:
    add_lua_program(job, windows.TRIPLE, "-gcodeview-ghash")
    write_lines(job.corpus / "objects.rsp", list_objects(job.corpus))


def archives(job: Job) -> None:
    """Each copy of Lua is a library, whose members load one another."""
    add_lua_program(job, windows.TRIPLE)
    arguments = (job.corpus / "link.rsp").read_text().splitlines()
    first = next(position for position, argument in enumerate(arguments) if argument.startswith("obj/"))
    libraries = []
    for folder in sorted((job.corpus / "obj").iterdir()):
        run(
            llvm_bin() / "llvm-lib",
            f"/out:../../lib/lua{folder.name}.lib",
            *sorted(p.name for p in folder.iterdir()),
            cwd=folder,
        )
        libraries += [f"lib/lua{folder.name}.lib", f"-include:main{suffix(int(folder.name))}"]
    shutil.rmtree(job.corpus / "obj")
    rest = [argument for argument in arguments[first:] if not argument.startswith("obj/")]
    write_lines(job.corpus / "link.rsp", [*arguments[:first], *libraries, *rest])


def arm64(job: Job) -> None:
    """Debian has no C library for it, so whatever is undefined is imported, and the result is not run."""
    add_lua(job, windows.target("aarch64-w64-mingw32"))
    undefined = external_names(job, "--undefined-only") - external_names(job, "--defined-only")
    write_lines(
        job.work / "c.def", ["LIBRARY c.dll", "EXPORTS", *sorted({n.removeprefix("__imp_") for n in undefined})]
    )
    run(llvm_bin() / "llvm-lib", "/machine:arm64", "/def:c.def", f"/out:{job.corpus}/c.lib", cwd=job.work)
    multiply_objects(job)
    flags = "-lldmingw", "-debug", "-entry:main", "-subsystem:console"
    write_lines(job.corpus / "link.rsp", [*flags, *list_objects(job.corpus), "c.lib"])


def add_lua_program(job: Job, triple: str, *flags: str) -> None:
    target = windows.target(triple)
    add_lua(job, target, *flags)
    multiply_objects(job)
    windows.add_link_rsp(job, target.c())
    shutil.copy(CHECKS / "t.lua", add_check(job, (CHECKS / "win-small.sh").read_text()))


def external_names(job: Job, which: str) -> set[str]:
    return set(run(llvm_bin() / "llvm-nm", "-g", "-j", which, *list_objects(job.corpus), cwd=job.corpus).split()) - {
        f"{name}:" for name in list_objects(job.corpus)
    }


def suffix(copy: int) -> str:
    return f"_{copy}" if copy else ""


def multiply_objects(job: Job) -> None:
    """Make a large program of a small one: many copies, each with names of its own."""
    names = {name.encode() for name in external_names(job, "--defined-only")}
    for file in sorted((job.corpus / "obj").iterdir()):
        for copy in range(COPIES):
            (file.parent / str(copy)).mkdir(exist_ok=True)
            (file.parent / str(copy) / file.name).write_bytes(renamed(file.read_bytes(), names, suffix(copy).encode()))
        file.unlink()


def renamed(original: bytes, names: set[bytes], ending: bytes) -> bytes:
    data = bytearray(original)
    _, _, _, at, count, _, _ = FILE_HEADER.unpack_from(data)
    strings = at + count * SYMBOL.size
    while at < strings:
        name, *_, storage_class, aux_count = SYMBOL.unpack_from(data, at)
        text = name if any(name[:4]) else original[strings + LONG_SYMBOL_NAME.unpack(name)[0] :]
        if storage_class == IMAGE_SYM_CLASS_EXTERNAL and (text := text.partition(b"\0")[0]) in names:
            LONG_SYMBOL_NAME.pack_into(data, at, len(data) - strings)
            data += text + ending + b"\0"
        at += SYMBOL.size * (1 + aux_count)
    struct.pack_into("<I", data, strings, len(data) - strings)
    return bytes(data)


def optimised(job: Job) -> None:
    """A C++ program at -O2, with all of GCC's standard library, to be stripped and folded."""
    compiler = windows.target().cxx()
    (job.corpus / "obj").mkdir()
    (job.work / "main.cpp").write_text(CPP_PROGRAM)
    sections = "-O2", "-g", "-gcodeview", "-ffunction-sections", "-fdata-sections"
    run(*compiler, *sections, "-c", "main.cpp", "-o", job.corpus / "obj/main.obj", cwd=job.work)
    windows.add_link_rsp(job, compiler, ["-pthread", "-Wl,--gc-sections,--icf=all"])
    with (job.corpus / "link.rsp").open("a") as response:
        response.write("-wholearchive:lib/libstdc++.a\n")
    add_check(job, CHECK_OUTPUT.format("1 4"))


def rust_program(job: Job) -> None:
    """What rustc asks of the linker for a debug build."""
    rust, support = import_module("tests.support.rust"), import_module("tests.support.windows")  # which have no types
    support.make_msvc_libraries(job.work)
    (job.work / "main.rs").write_text(RUST_PROGRAM)
    with chdir(job.work):
        settings = "-Clinker=ferrule-link", "-Clink-arg=/reproduce:repro.tar", "-Lnative=."
        rust.rust("rustc", "--edition=2024", "-g", "--target", rust.WINDOWS, *settings, "main.rs")
    with tarfile.open(job.work / "repro.tar") as archive:
        archive.extractall(job.work)
    arguments = []
    for line in (job.work / "repro/response.txt").read_text().splitlines():
        flag, colon, path = line.rpartition(":")
        if (job.work / "repro" / path).is_file():
            arguments.append(flag + colon + add_library(job, job.work / "repro" / path))
        elif flag.lower() not in ("/libpath", "/out"):
            arguments.append(line)
    add_library(job, job.work / "msvcrt.lib")
    write_lines(job.corpus / "link.rsp", [*arguments, "/libpath:lib"])
    add_check(job, CHECK_OUTPUT.format("1 4 9 16 25 36 49 64 81"))


def exports(job: Job) -> None:
    """A DLL whose objects mark C++ functions for export, a .def file that lists them, and a program that calls them."""
    names = [f"?method{number % 50}@Class{number // 50}@library@@QEAAHH@Z" for number in range(EXPORTS)]
    (job.corpus / "obj").mkdir()
    for first in range(0, EXPORTS, EXPORTS_PER_OBJECT):
        source = [
            f'.section .text,"xr",one_only,"{name}"\n.globl "{name}"\n"{name}": lea {number}(%rdx), %eax\nret\n'
            f'.section .drectve,"yni"\n.ascii " /EXPORT:\\"{name}\\""'
            for number, name in enumerate(names[first : first + EXPORTS_PER_OBJECT], first)
        ]
        assemble(job, Path("obj", f"{first}.obj"), source)
    write_lines(job.corpus / "link.rsp", ["/dll", "/noentry", "/debug", *list_objects(job.corpus)])
    write_lines(job.corpus / "library.def", ["LIBRARY library.dll", "EXPORTS", *names])
    run(llvm_bin() / "llvm-lib", "/machine:x64", "/def:library.def", "/out:library.lib", cwd=job.corpus)
    assemble(job, Path("user.obj"), [".globl main", "main:", *(f'call *"__imp_{name}"(%rip)' for name in names[::5])])
    write_lines(job.corpus / "user.rsp", ["/entry:main", "/debug", "user.obj", "library.lib"])


def assemble(job: Job, output: Path, lines: list[str]) -> None:
    write_lines(job.work / "source.s", lines)
    flags = "--triple=x86_64-pc-windows-msvc", "--filetype=obj"
    run(llvm_bin() / "llvm-mc", *flags, job.work / "source.s", "-o", job.corpus / output)
