"""Cargo, CMake and Meson, with the settings that the manual gives."""

import re
import shutil
from pathlib import Path

from tests.support.commands import run, search_path, write
from tests.support.macho import SYSTEM, zigs_system_stub
from tests.support.macho_images import differences, dump, has_valid_signature, sections, symbols
from tests.support.macho_machine import execute
from tests.support.rust import MACOS, rust

TARGET = "arm64-apple-macos13"


def sdk(text):
    for name in ("System", "c", "m"):
        write(f"MacOSX.sdk/usr/lib/lib{name}.tbd", text)
    return str(Path("MacOSX.sdk").resolve())


def test_cargo():
    write("Cargo.toml", '[package]\nname = "app"\nedition = "2021"\n[lib]\nname = "answer"\ncrate-type = ["cdylib"]')
    write("src/main.rs", 'fn main() { std::thread::spawn(|| println!("{:?}", std::env::args())).join().unwrap(); }')
    write("src/lib.rs", '#[no_mangle] pub extern "C" fn answer() -> i32 { 42 }')

    def cargo(linker, stub, *arguments):
        write(".cargo/config.toml", f'[target.{MACOS}]\nlinker = "{linker}"\nrustflags = ["-Clinker-flavor=ld64.lld"]')
        rust("cargo", "build", "--release", "--target", MACOS, *arguments, env={"SDKROOT": sdk(stub)})

    built, stub = Path("target", MACOS, "release"), zigs_system_stub().read_text()
    cargo("ld64.ferrule", stub)
    assert re.findall(r"0x\w+\s+(\S+)", dump(built / "libanswer.dylib", "--exports-trie")) == ["_answer"]
    shutil.copy(built / "app", "out")
    assert has_valid_signature("out") and "__TEXT,__eh_frame" in sections("out") and "_main" in symbols("out")
    cargo("ld64.lld", re.sub(r",\s*arm64e\.x1-\w+", "", stub), "--bin", "app")
    assert differences("out", built / "app") == []


def write_sources():
    write("main.c", "int twice(int), half(int); int main(void) { return twice(half(42)); }")
    write("shared.c", "int twice(int x) { return 2 * x; }")
    write("static.c", "int half(int x) { return x / 2; }")


def test_cmake():
    write_sources()
    write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_library(shared SHARED shared.c)\n"
        "add_library(static STATIC static.c)\nadd_executable(app main.c)\ntarget_link_libraries(app shared static)",
    )
    settings = ["SYSTEM_NAME=Darwin", "C_COMPILER=clang", f"C_COMPILER_TARGET={TARGET}", f"OSX_SYSROOT={sdk(SYSTEM)}"]
    settings += ["INSTALL_NAME_TOOL=llvm-install-name-tool", "C_FLAGS=-fno-stack-protector"]
    run("cmake", "-GNinja", "-Bbuild", *(f"-DCMAKE_{each}" for each in settings), env={"LDFLAGS": "-fuse-ld=ferrule"})
    assert "-fuse-ld=ferrule" in run("ninja", "-v", "-Cbuild").out
    assert execute("build/app", "build/libshared.dylib") == [42]
    assert "libshared.dylib" in dump("build/app", "--dylibs-used")


def test_meson():
    write_sources()
    write(
        "meson.build",
        "project('app', 'c', default_options: ['b_lto=true'])\nexecutable('app', 'main.c', link_with: "
        "[shared_library('shared', 'shared.c', version: '1.2.3'), static_library('static', 'static.c')])",
    )
    cross = f"""
        [binaries]
        c = ['clang', '--target={TARGET}', '-isysroot', '{sdk(SYSTEM)}', '-fno-stack-protector']
        c_ld = '{shutil.which("ld64.ferrule", path=search_path())}'
        ar = 'llvm-ar'
        [host_machine]
        system = 'darwin'
        cpu_family = 'aarch64'
        cpu = 'aarch64'
        endian = 'little'
    """
    assert (
        "ld64.lld"
        in run("meson", "setup", "build", "--cross-file", write("cross.ini", re.sub(r"(?m)^ +", "", cross))).out
    )
    assert "ld64.ferrule" in run("ninja", "-v", "-Cbuild").out
    assert execute("build/app", "build/libshared.1.dylib") == [42]
