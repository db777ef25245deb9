"""The settings that docs/build-tools.md gives, with the real tools."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import FERRULE_BIN, cache_lock, run, write
from tests.support.pdb import Pdb
from tests.support.rust import rust
from tests.support.windows import (
    MINGW,
    MSVC,
    compile_source,
    exports_of,
    import_library,
    link,
    make_msvc_libraries,
    read_object,
    wine,
)

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(example C RC)
add_library(one STATIC one.c)
add_library(two SHARED two.c)
add_executable(main main.c main.rc)
target_link_libraries(main one two)
"""
MESON_PROJECT = """
project('example', 'c')
executable('main', 'main.c', link_with: [static_library('one', 'one.c'), shared_library('two', 'two.c')])
"""
MESON_MACHINE = """
[host_machine]
system = 'windows'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
[binaries]
"""
CARGO_PACKAGE = """
[package]
name = "example"
edition = "2024"
[lib]
name = "library"
crate-type = ["cdylib"]
"""
RUST_PROGRAM = """
use std::cell::Cell;
thread_local!(static NUMBER: Cell<u32> = Cell::new(1));
struct Noisy;
impl Drop for Noisy { fn drop(&mut self) { println!("dropped") } }
#[link(name = "library", kind = "raw-dylib")]
unsafe extern "C" { safe fn twice(number: u32) -> u32; }
fn main() {
    NUMBER.set(5);
    let elsewhere = std::thread::spawn(|| NUMBER.get()).join().unwrap();
    let outcome = std::panic::catch_unwind(|| { let _noisy = Noisy; panic!() });
    println!("{elsewhere} {} {}", twice(NUMBER.get()), outcome.is_err());
}
"""
NUMPY_USER = """
int printf(const char *, ...);
unsigned short npy_float_to_half(float);
double npy_logaddexp(double, double);
int main(void) { printf("%x %.4f\\n", npy_float_to_half(1.5f), npy_logaddexp(1, 2)); }
"""


@pytest.fixture(scope="session")
def msvc_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("msvc")
    make_msvc_libraries(folder)
    return {"LIB": str(folder), "CFLAGS": "/GS-"}


@pytest.fixture(autouse=True)
def sources():
    write("one.c", "int one(void) { return 1; }")
    write("two.c", "__declspec(dllexport) int two(void) { return 2; }")
    write(
        "main.c",
        'int one(void), two(void), puts(const char *);\nint main(void) { puts("built"); return one() + two(); }',
    )
    write("main.rc", '7 RCDATA { "a resource" }')


def check_result(*, has_pdb=True):
    assert wine("build/main.exe", status=3) == "built\n"
    if has_pdb:
        assert b"Ferrule" in b"".join(list(Pdb("build/main.pdb").modules())[-1][2])


def cmake(*settings, env=None):
    write("CMakeLists.txt", CMAKE_PROJECT)
    run(
        "cmake",
        "-G",
        "Ninja",
        "-B",
        "build",
        "-DCMAKE_SYSTEM_NAME=Windows",
        *(f"-DCMAKE_{item}" for item in settings),
        env=env,
    )
    run("ninja", "-C", "build", env=env)


def meson(binaries, env=None):
    write("meson.build", MESON_PROJECT)
    run("meson", "setup", "build", "--cross-file", write("cross.ini", MESON_MACHINE + binaries), env=env)
    run("ninja", "-C", "build", env=env)


@pytest.mark.parametrize(
    "driver", [("clang-cl", "/Z7", "/GS-", "/Femain.exe"), ("clang", f"--target={MSVC}", "-g", "-omain.exe")]
)
def test_clang_for_microsofts_abi(driver, msvc_environment):
    run(*driver, "-fuse-ld=ferrule-link", "main.c", "one.c", "two.c", env=msvc_environment)
    assert wine("main.exe", status=3) == "built\n"


def test_cmake_with_clang_cl(msvc_environment):
    tools = (
        f"LINKER={FERRULE_BIN}/ferrule-link",
        f"AR={FERRULE_BIN}/ferrule-lib",
        "C_COMPILER=clang-cl",
        "RC_COMPILER=llvm-rc",
    )
    cmake(
        *tools,
        "BUILD_TYPE=Debug",
        "C_FLAGS_DEBUG=/Z7",
        "MT=llvm-mt",
        env=msvc_environment,
    )
    check_result()
    assert "a resource" in read_object("--coff-resources", "build/main.exe")


def test_cmake_with_clang_for_mingw():
    compiler = "C_COMPILER=clang", f"C_COMPILER_TARGET={MINGW}", f"RC_COMPILER={MINGW}-windres"
    cmake(*compiler, env={"LDFLAGS": "-fuse-ld=ferrule -Wl,--pdb="})
    check_result()


def test_meson_with_clang_cl(msvc_environment):
    meson("c = ['clang-cl', '/GS-']\nc_ld = 'ferrule-link'\nar = 'llvm-lib'\n", env={"LIB": msvc_environment["LIB"]})
    check_result()


def test_meson_with_clang_for_mingw():
    meson(f"c = ['clang', '--target={MINGW}']\nc_ld = '{FERRULE_BIN}/ld.ferrule'\nar = 'llvm-ar'\n")
    check_result(has_pdb=False)


@pytest.mark.parametrize("driver", [(f"{MINGW}-gcc-posix",), ("clang-cl", "/GS-", "-flto", "-fuse-ld=lld")])
def test_aliases_for_drivers_that_insist_on_a_name(driver, msvc_environment):
    for _ in range(2):
        run("ferrule", "aliases", "names")
    flags = ("/clang:-Bnames/", "/Femain.exe") if driver[0] == "clang-cl" else ("-Bnames/", "-omain.exe")
    wrapper = "/link /verbose" if driver[0] == "clang-cl" else "-Wl,--verbose"
    assert ": loaded " in run(*driver, *flags, "main.c", "one.c", "two.c", *wrapper.split(), env=msvc_environment).err
    assert wine("main.exe", status=3) == "built\n"


def test_an_alias_never_replaces_a_real_tool():
    write("names/lld-link", "the real one")
    assert "cannot make names/lld-link: File exists" in run("ferrule", "aliases", "names", status=1).err


@pytest.mark.parametrize("profile", ["debug", "release"])
def test_cargo(profile, msvc_environment):
    write("Cargo.toml", CARGO_PACKAGE)
    write("src/main.rs", RUST_PROGRAM)
    write("src/lib.rs", '#[unsafe(no_mangle)] pub extern "C" fn twice(number: u32) -> u32 { number * 2 }')
    settings = {**msvc_environment, "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER": "ferrule-link"}
    rust("cargo", "build", "--target", MSVC, *["--release"] * (profile == "release"), env=settings)
    folder = Path("target", MSVC, profile)
    assert wine(folder / "example.exe") == "dropped\n1 10 true\n"
    assert "twice" in exports_of(folder / "library.dll")
    assert b"Ferrule" in b"".join(list(Pdb(folder / "example.pdb").modules())[-1][2])


def numpys_math_library():
    """Microsoft's compiler built it."""
    with cache_lock("npymath.lib") as library:
        if not library.exists():
            wheel = "--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:", "numpy==2.4.6"
            run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest=wheel", *wheel)
            with zipfile.ZipFile(next(Path("wheel").iterdir())) as archive:
                library.write_bytes(archive.read("numpy/_core/lib/npymath.lib"))
    return library


def test_a_library_that_msvc_built(msvc_environment):
    """It asks for MSVCRT and OLDNAMES, whose files are in lower case."""
    inputs = compile_source("user.c", NUMPY_USER), numpys_math_library()
    flags = "/debug", "/nodefaultlib:python311", "/nodefaultlib:msvcprt"
    refusal = link(*inputs, *flags, "/errorlimit:0", "/demangle:no", env=msvc_environment, status=1).err
    functions = {name.removeprefix("__imp_") for name in re.findall(r"undefined symbol: (\S+)", refusal)}
    assert not link(*inputs, *flags, import_library("ucrtbase.dll", *functions), env=msvc_environment).err
    assert wine("out.exe") == "3e00 2.3133\n"
