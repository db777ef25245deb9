import os
import time
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    ARM64,
    BARE,
    MINGW,
    MSVC,
    X86,
    Image,
    compile_source,
    exports_of,
    link,
    link_error,
    map_symbols,
    mingw_link,
    wine,
)

FULL, THIN, NATIVE = "-flto", "-flto=thin", "-fno-lto"
both_kinds = pytest.mark.parametrize("kind", [FULL, THIN])
HEADER = r"""
    #include <cstdio>
    #include <stdexcept>
    inline int announce() { std::puts("once"); return 5; }
    inline int shared = announce();
    inline int next() { static int count; return ++count; }
    struct Base { virtual ~Base() { std::puts("gone"); } virtual int get() { return 1; } };
    void fail(int);
    int native();
"""
FAIL = r"""
    #include "common.h"
    thread_local int depth = 3;
    void fail(int n) { Base unwound; next(); if (n) throw std::runtime_error(n + depth == 4 ? "four" : "other"); }
"""
MAIN = r"""
    #include "common.h"
    int main(int count, char **) {
        next();
        try { fail(count); } catch (const std::exception &error) { std::puts(error.what()); }
        std::printf("%d %d\n", native(), shared);
    }
"""


def c(name, source, *flags, target=MSVC):
    return compile_source(f"{name}.c", source, "-O2", *flags, target=target)


def assert_exits_with(status, *arguments):
    link(*arguments, *BARE, "/map")
    wine("out.exe", status=status)


@pytest.mark.parametrize(("first", "second"), [(FULL, FULL), (THIN, THIN), (FULL, THIN), (THIN, FULL)])
def test_a_program_with_exceptions_and_debug_information(first, second):
    write("common.h", HEADER)
    flags = ["-O2", "-g", *(["-gcodeview"] if first == second else [])]
    main = compile_source("main.cpp", MAIN, first, *flags, target=MINGW)
    run("llvm-ar", "rc", "libfail.a", compile_source("fail.cpp", FAIL, second, *flags, target=MINGW))
    native = compile_source("native.cpp", '#include "common.h"\nint native() { return next(); }', target=MINGW)
    pdb = ["-Wl,--pdb=out.pdb"] if first == second else []
    assert not mingw_link(first, "-O2", main, native, "libfail.a", *pdb, "-o", "out.exe").err
    assert wine("out.exe") == "once\ngone\nfour\n3 5\n"
    if pdb:
        assert "fail.cpp" in run("llvm-pdbutil", "dump", "-files", "out.pdb").out
    else:
        assert "fail.cpp" in run("llvm-dwarfdump", "--name=fail", "out.exe").out


@both_kinds
@pytest.mark.parametrize("target", [MSVC, X86, ARM64])
def test_only_what_is_seen_from_outside_survives(kind, target):
    names = ["by_native", "exported", "included", "alternate", "unused"]
    source = "".join(f"int {name}(void) {{ return {number}; }}" for number, name in enumerate(names))
    source += "__declspec(dllexport) int marked(void) { return 9; } int main(void) { return 8; }"
    native = c("n", "int by_native(), absent(); int f(void) { return by_native() + absent(); }", target=target)
    start = "_" if target == X86 else ""
    flags = "/export:exported", f"/include:{start}included", f"/alternatename:{start}absent={start}alternate"
    link(c("a", source, kind, target=target), native, *BARE, *flags, "/map", "/opt:noref")
    assert {start + name for name in names} - set(map_symbols()) == {start + "unused"}
    assert set(exports_of("out.exe")) == {"exported", "marked"}


@both_kinds
def test_calls_are_inlined_across_modules_and_libraries(kind):
    main = c("main", "int f(void); int main(void) { return f(); }", kind)
    members = c("f", "int f(void) { return 42; }", kind), c("other", "int main(void) { return 1; }", kind)
    run("ferrule-lib", "/out:f.lib", *members)
    run("llvm-ar", "rcS", "bare.a", *members)
    for library in (["f.lib"], ["bare.a"], ["/start-lib", *members, "/end-lib"]):
        link(main, *library, *BARE)
        assert Image("out.exe").sections[".text"].rstrip(b"\xcc") == b"\xb8\x2a\0\0\0\xc3"


@both_kinds
@pytest.mark.parametrize("strong_kind", [FULL, THIN, NATIVE])
def test_a_strong_definition_overrides_a_weak_one(kind, strong_kind):
    weak = "__attribute__((weak)) int f(void) { return 1; } __attribute__((weak)) int g(void) { return %d; }"
    first = c("first", weak % 10 + "int main(void) { return f() + g(); }", kind)
    assert_exits_with(12, first, c("second", weak % 20, kind), c("strong", "int f(void) { return 2; }", strong_kind))


@both_kinds
def test_wrapped_functions_are_not_inlined(kind):
    main = c("main", "int f(void); int main(void) { return f(); }", kind)
    wrapper = c("wrapper", "int __real_f(void); int __wrap_f(void) { return __real_f() + 10; }", kind)
    assert_exits_with(11, main, wrapper, c("f", "int f(void) { return 1; }", kind), "/wrap:f")


@both_kinds
def test_commons_weak_references_and_inline_assembly(kind):
    source = """
        int block[1], g(void), in_assembly(void);
        __attribute__((weak)) int absent(void);
        __asm__(".text; .globl in_assembly; in_assembly: jmp called");
        int main(void) { block[0] = 1; return g() + in_assembly() + (absent ? 100 : 0); }
    """
    other = "int block[4000]; int called(void) { return 4; } int g(void) { return block[0] + block[3999]; }"
    assert_exits_with(5, c("a", source, kind, "-fcommon"), c("b", other, kind, "-fcommon"))


@both_kinds
@pytest.mark.parametrize("runtime_kind", [FULL, NATIVE])
def test_generated_code_loads_the_runtime_that_it_needs(kind, runtime_kind):
    main = c("main", '#pragma comment(lib, "rt")\nint main(void) { volatile char a[9000]; return a[a[1]]; }', kind)
    run("ferrule-lib", "/out:rt.lib", c("rt", '__asm__(".globl __chkstk; __chkstk: ret");', runtime_kind))
    link(main, *BARE, "/map")
    assert "__chkstk" in map_symbols()


@both_kinds
def test_functions_get_sections_of_their_own(kind):
    source = c("a", "int f(void) { return 1; } int g(void) { return 2; } int main(void) { return 3; }", kind)
    link(source, *BARE, "/include:f", "/include:g", "/order:@" + write("order", "g\nmain\nf\n"), "/map")
    assert sorted(["f", "g", "main"], key=map_symbols().get) == ["g", "main", "f"]


@both_kinds
def test_a_mingw_dll_exports_everything(kind):
    mingw_link("-shared", c("a", "int f(void) { return 1; } int v;", kind, target=MINGW), "-o", "a.dll", driver="clang")
    assert set(exports_of("a.dll")) == {"f", "v"}


@both_kinds
def test_the_level_and_the_processor(kind):
    inputs = c("a", "int f(void); int main(void) { return f(); }", kind), c("f", "int f(void) { return 42; }", kind)
    run("ld.ferrule", *inputs, "-e", "main", "-plugin-opt=O0", "-plugin-opt=mcpu=haswell", "-o", "out.exe")
    assert "jmp" in run("llvm-objdump", "-d", "out.exe").out
    assert "no-such-cpu" in link(*inputs, *BARE, "/mllvm:-mcpu=no-such-cpu", status=None).err
    assert "libLTO failed" in link_error(*inputs, *BARE, "/mllvm:-no-such-flag")


def test_the_cache_is_used_and_follows_changes():
    main = c("main", "int f(void); int main(void) { return f(); }", THIN)

    def entries(value):
        assert_exits_with(value, main, c("f", f"int f(void) {{ return {value}; }}", THIN), "/lldltocache:cache")
        return {path.name: os.stat(path).st_ino for path in Path("cache").glob("llvmcache-*")}

    first = entries(1)
    assert len(first) == 2 and entries(1) == first
    assert len(entries(2)) > 2


@both_kinds
def test_errors_name_the_bitcode(kind):
    main = c("main", "int f(void); int main(void) { return f(); }", kind)
    assert "undefined symbol: f" in link_error(main, *BARE)
    message = link_error(main, c("again", "int main(void) { return 0; }", kind), *BARE)
    assert "duplicate symbol: main" in message and "main.obj" in message and "again.obj" in message
    assert "llvm-22-linker-tools" in link_error(main, *BARE, "/lto-library:absent.so")
    assert "elf.obj: this bitcode is for" in link_error(c("elf", "int x;", kind, target="x86_64-linux"), *BARE)
    assert "cut.obj: " in link_error(write("cut.obj", Path(main).read_bytes()[:900]), *BARE)
    assert not Path("out.exe").exists()


@both_kinds
def test_a_name_that_the_ir_spells_in_two_ways(kind):
    main = c("main", "__declspec(dllimport) int f(void); int main(void) { return f(); }", kind)
    assert_exits_with(6, main, c("slot", "static int g(void) { return 6; } int (*__imp_f)(void) = g;", kind))


def test_the_cache_policy():
    main = c("main", "int main(void) { return 0; }", THIN)
    stale = write("cache/llvmcache-stale", "old")
    os.utime(stale, (time.time() - 7200,) * 2)
    link(main, *BARE, "/lldltocache:cache", "/lldltocachepolicy:prune_after=1h:cache_size_bytes=1g")
    assert not Path(stale).exists() and list(Path("cache").glob("llvmcache-*"))
    assert "wrong unit" in link_error(main, *BARE, "/lldltocachepolicy:prune_after=1")


def test_fat_objects_and_saved_objects():
    main = c("main", "int f(void); int main(void) { return f(); }", THIN)
    fat = c("fat", "int f(void) { return 1; }")
    run("llvm-objcopy", "--add-section=.llvm.lto=" + c("inner", "int f(void) { return 2; }", FULL), fat)
    assert_exits_with(1, main, fat)
    assert_exits_with(2, main, fat, "/fat-lto-objects", "/lldsavetemps")
    assert "T f" in run("llvm-nm", "out.exe.lto.obj").out
    assert "@f" in run("llvm-dis", "out.exe.0.5.precodegen.bc", "-o", "-").out
    assert "T main" in run("llvm-nm", "out.exe.lto.main.obj").out


@pytest.mark.parametrize("kind", [FULL, NATIVE])
def test_lazy_objects_alone_tell_the_machine(kind):
    link("/entry:main", "/start-lib", c("main", "int main(void) { return 0; }", kind, target=X86), "/map")
    assert "_main" in map_symbols()


@pytest.mark.parametrize(("first", "second"), [(FULL, FULL), (THIN, THIN), (NATIVE, THIN), (THIN, NATIVE)])
def test_the_largest_copy_of_a_comdat_wins(first, second):
    table = '$table = comdat largest\n@table = weak_odr constant [%d x i8] c"%s", comdat\n'
    main = "define i32 @main() {\n%v = load volatile i8, ptr @table\n%r = zext i8 %v to i32\nret i32 %r\n}"
    small = compile_source("small.ll", table % (1, r"\01") + main, "-Wno-override-module", first)
    assert_exits_with(2, small, compile_source("large.ll", table % (2, r"\02\02"), "-Wno-override-module", second))


def test_an_inline_function_that_native_code_has_first_is_still_inlined():
    source = "inline int shared() { return 42; } int NAME() { return shared(); }"
    native = compile_source("native.cpp", source, "-DNAME=other", "-O0", "-ffunction-sections")
    main = compile_source("main.cpp", source, "-DNAME=main", "-O2", FULL, "-Xclang", "-disable-llvm-passes")
    link(native, main, *BARE, "/opt:ref")
    assert Image("out.exe").sections[".text"].rstrip(b"\xcc") == b"\xb8\x2a\0\0\0\xc3"


def test_the_code_generator_has_a_level_of_its_own():
    main = c("main", "int main(void) { return 3; }", THIN)
    assert "Greedy Register" in link(main, *BARE, "/opt:lldlto=0", "/mllvm:-debug-pass=Structure").err
    assert "Fast Register" in link(main, *BARE, "/opt:lldltocgo=0", "/mllvm:-debug-pass=Structure").err
