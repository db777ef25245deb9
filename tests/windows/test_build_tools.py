"""The settings that docs/build-tools.md gives, with the real tools."""

import shutil
from contextlib import chdir

import pytest

from tests.support.commands import FERRULE_BIN, run, write
from tests.support.pdb import Pdb
from tests.support.windows import MINGW, MSVC, compile_source, import_library, read_object, wine

RUNTIME = {
    "start.c": "int main(void); void exit(int); void mainCRTStartup(void) { exit(main()); }",
    "dll.c": "int _DllMainCRTStartup(void *module, unsigned reason, void *unused) { return 1; }",
}
SYSTEM_LIBRARIES = "kernel32 user32 gdi32 winspool shell32 ole32 oleaut32 uuid comdlg32 advapi32".split()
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


@pytest.fixture(scope="session")
def msvc_environment(tmp_path_factory):
    """Stands in for Microsoft's libraries, which cannot be had here."""
    folder = tmp_path_factory.mktemp("msvc")
    with chdir(folder):
        for name in SYSTEM_LIBRARIES:
            shutil.copy(f"/usr/{MINGW}/lib/lib{name}.a", f"{name}.lib")
        objects = [compile_source(name, source) for name, source in RUNTIME.items()]
        imports = import_library("msvcrt.dll", "exit", "puts")
        for name in ("libcmt", "msvcrtd", "msvcrt"):
            run("ferrule-lib", f"/out:{name}.lib", *objects, imports)
        run("ferrule-lib", "/llvmlibempty", "/out:oldnames.lib")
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
