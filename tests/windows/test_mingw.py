import os
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    MINGW,
    START,
    Image,
    assemble,
    compile_source,
    exports_of,
    imports_of,
    mingw_link,
    read_object,
    wine,
)

LIBRARY = r"""
    #include <cstdio>
    #include <stdexcept>
    #include <string>
    #include <thread>
    struct Noisy {
        const char *name;
        Noisy(const char *name) : name(name) { std::printf("+%s\n", name); }
        ~Noisy() { std::printf("-%s\n", name); std::fflush(stdout); }
    };
    static Noisy in_library("library");
    thread_local int calls = 100;
    __declspec(dllexport) int count() { return ++calls; }
    __declspec(dllexport) int count_elsewhere() {
        int seen;
        std::thread([&] { seen = count(); }).join();
        return seen;
    }
    __declspec(dllexport) void fail(const std::string &why) { Noisy unwound("frame"); throw std::runtime_error(why); }
"""
PROGRAM = r"""
    #include <cstdio>
    #include <stdexcept>
    #include <string>
    int count(), count_elsewhere();
    void fail(const std::string &);
    static int early = std::printf("+program\n");
    int main() {
        count();
        std::printf("%d %d\n", count(), count_elsewhere());
        try { fail("thrown"); } catch (const std::exception &error) { std::printf("%s\n", error.what()); }
    }
"""


def mingw_object(name, source, *flags):
    return compile_source(name, source, *flags, target=MINGW)


@pytest.mark.parametrize("flags", [[], ["-Wl,--gc-sections,--icf=all"]], ids=["plain", "optimised"])
def test_a_cpp_dll_with_exceptions_tls_and_static_constructors(flags):
    library = mingw_object("library.cpp", LIBRARY, "-ffunction-sections")
    mingw_link("-shared", library, "-o", "library.dll", "-Wl,--out-implib,liblibrary.dll.a", "-pthread", *flags)
    mingw_link(mingw_object("program.cpp", PROGRAM), "-L.", "-llibrary", "-o", "program.exe", *flags)
    assert wine("program.exe").split() == [
        "+library",
        "+program",
        "102",
        "101",
        "+frame",
        "-frame",
        "thrown",
        "-library",
    ]


def test_gcc_drives_it():
    write("ferrule.specs", "*linker:\nld.ferrule\n")
    source = (
        '#include <iostream>\nint main() { try { std::cout << std::stoi("x"); } catch (...) { std::cout << "no"; } }'
    )
    run(f"{MINGW}-g++-posix", "-specs=ferrule.specs", "-O2", "-static", write("a.cpp", source), "-o", "a.exe")
    assert "MajorLinkerVersion: 14" in read_object("--file-headers", "a.exe")
    assert wine("a.exe") == "no"


def test_automatic_export_and_import():
    source = (
        'int table[3] = {1, 2, 3}; int get(int n) { return table[n]; } __attribute__((visibility("hidden"))) int own;'
    )
    mingw_link("-shared", mingw_object("data.c", source), "-o", "data.dll", "-Wl,--out-implib=data.lib", driver="clang")
    assert exports_of("data.dll") == {"get": 1, "table": 2}
    user = "extern int table[]; int get(int); int *last = &table[2]; int main(void) { table[0] = 40; return get(0) + *last; }"
    main = mingw_object("main.c", user)
    mingw_link(main, "data.lib", "-o", "main.exe", driver="clang")
    assert "table" in imports_of("main.exe")
    wine("main.exe", status=43)
    for flag, message in [("auto-import", "undefined symbol: table"), ("runtime-pseudo-reloc", "cannot import table")]:
        command = "clang", f"--target={MINGW}", "-fuse-ld=ferrule", main, "data.lib", f"-Wl,--disable-{flag}"
        assert message in run(*command, status=1).err


def test_constructors_run_in_order_of_priority():
    def constructor(name, priority):
        body = f'__attribute__((constructor{priority})) static void f(void) {{ puts("{name}"); }}'
        return mingw_object(f"{name}.c", f"int puts(const char *); {body}")

    objects = constructor("plain", ""), constructor("late", "(300)"), constructor("early", "(200)")
    mingw_link(*objects, mingw_object("main.c", "int main(void) { return 0; }"), "-o", "a.exe", driver="clang")
    assert wine("a.exe").split() == ["early", "late", "plain"]


def test_the_image_equals_llds_and_its_dwarf_works():
    main = mingw_object("main.c", '#include <stdio.h>\nint main(void) {\n  return printf("%f", 1.0);\n}', "-g")
    flags = main, "-o", "a.exe"
    run("clang", f"--target={MINGW}", "-fuse-ld=lld", *flags)
    expected = Image("a.exe").sections | {".buildid": ANY}
    mingw_link(*flags, driver="clang")
    assert Image("a.exe").sections == expected and ".debug_line" in expected
    (address,) = (line.split()[0] for line in run("llvm-nm", "a.exe").out.splitlines() if line.endswith(" T main"))
    assert "main.c:2" in run("llvm-symbolizer", "--obj=a.exe", f"0x{address}").out


def test_stripping():
    main = mingw_object("main.c", "int main(void) { return 0; }", "-g")
    for flag, has_symbols in (("-S", True), ("-s", False)):
        mingw_link(main, f"-Wl,{flag}", "-o", "a.exe", driver="clang")
        assert ".debug_info" not in Image("a.exe").sections
        assert (" T main" in run("llvm-nm", "a.exe").out) == has_symbols


def test_unwind_data_without_a_section_symbol_is_kept():
    """Debian's libstdc++ is stripped like this, and lld-link drops its `.pdata`."""
    source = write("a.cpp", "void g(); inline void f() { g(); g(); } void g() { f(); }")
    run(f"{MINGW}-g++-posix", "-c", source, "-o", "a.o")
    run(f"{MINGW}-strip", "--strip-unneeded", "a.o")
    run("ld.ferrule", "a.o", "-e", "_Z1gv")
    assert len(Image("a.exe").sections[".pdata"]) == 2 * 12


def test_the_exception_table_of_a_discarded_function_goes_with_it():
    source = "void g(); inline void f() { try { g(); } catch (...) {} } void NAME() { f(); }"
    objects = [mingw_object(f"{name}.cpp", source.replace("NAME", name)) for name in "ab"]
    run("ld.ferrule", *objects, "-e", "_Z1av", "--Xlink=/force:unresolved", "-Map=a.map")
    assert Path("a.map").read_text().count("(.xdata$_Z1fv)") == 1


def test_library_search():
    for name, byte in (("libx.dll.a", 1), ("libx.a", 2), ("other.a", 3)):
        run("llvm-ar", "rc", name, assemble("x", f".data\n.globl x\nx: .long {byte}\n"))
    main = assemble("main", START + "call x\n")
    for flags, byte in (("-lx", 1), ("-Bstatic -l x", 2), ("-l:other.a", 3)):
        run("ld.ferrule", "-m", "i386pep", main, *flags.split(), f"-L{os.curdir}", "--entry=main")
        assert Image("a.exe").sections[".data"] == bytes([byte, 0, 0, 0])
    assert "cannot find -ly" in run("ld.ferrule", main, "-ly", status=1).err


def test_header_flags_and_whole_archives():
    run("llvm-ar", "rc", "lib x.a", assemble("x", ".data\n.long 7\n"))
    flags = "--whole-archive lib\\ x.a --no-whole-archive --subsystem windows:6.1 --major-image-version 5 -o 'b c.exe'"
    run("ld.ferrule", assemble("main", START), "-emain", "@" + write("flags", flags))
    headers = read_object("--file-headers", "b c.exe")
    assert all(text in headers for text in ("WINDOWS_GUI", "MinorSubsystemVersion: 1", "MajorImageVersion: 5"))
    assert Image("b c.exe").sections[".data"] == b"\7\0\0\0"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--defsym=f=1", "not supported"),
        ("--frobnicate", "unknown flag"),
        ("--stack=x", "--stack=x: 'x' is not a number"),
    ],
)
def test_flags_that_cannot_be_honoured(flag, message):
    assert message in run("ld.ferrule", assemble("main", START), "-emain", flag, status=1).err
    assert not Path("a.exe").exists()
