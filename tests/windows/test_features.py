import os
import re
import struct
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    MINGW,
    START,
    Image,
    assemble,
    comdat,
    compile_source,
    link,
    link_like_lld,
    map_symbols,
    mingw_link,
    read_object,
    wine,
)

FOUR_FUNCTIONS = (
    START
    + "".join(comdat(name, f".byte {n}") for n, name in enumerate("abc"))
    + comdat("own", ".byte 9").replace(".globl own\n", "")
)


def order_of(*names):
    at = map_symbols()
    return sorted(names, key=at.__getitem__)


@pytest.mark.parametrize("compiler", [MINGW, "i686-w64-mingw32"])
def test_delay_loading(compiler):
    def build(*arguments):
        run("clang", f"--target={compiler}", "-fuse-ld=ferrule", *arguments)

    library = (
        '#include <stdio.h>\n__attribute__((constructor)) static void f(void) { puts("loaded"); fflush(stdout); }\n'
    )
    library += "__declspec(dllexport) double mix(int a, double b, int c, double d, int e) { return a + b + c + d + e; }"
    build("-shared", write("library.c", library), "-o", "library.dll", "-Wl,--out-implib=library.lib")
    user = "#include <stdio.h>\ndouble mix(int, double, int, double, int);\n"
    user += 'int main(void) { puts("started"); fflush(stdout); printf("%g ", mix(1, 2.5, 3, 4, 5)); printf("%g", mix(1, 1, 1, 1, 1)); }'
    build(write("main.c", user), "library.lib", "-o", "main.exe", "-Wl,--delayload=LIBRARY.dll")
    assert wine("main.exe") == "started\nloaded\n15.5 5"


def test_control_flow_guard():
    source = """
        extern char __guard_fids_table[], __guard_fids_count[], __guard_flags[], __guard_longjmp_table[], __guard_longjmp_count[];
        __declspec(align(8)) const struct { unsigned size; char unused[124]; void *fields[8]; } _load_config_used = {
            192, {0}, {__guard_fids_table, __guard_fids_count, __guard_flags, 0, 0, __guard_longjmp_table, __guard_longjmp_count}};
        void (*__guard_dispatch_icall_fptr)(void); int _setjmp(void *) __attribute__((returns_twice));
        static void taken(void) {} void only_called(void) {} void (*volatile pointer)(void) = taken;
        int main(void) { pointer(); only_called(); return _setjmp(0); }"""
    guarded = compile_source("main.c", source, "-w", "-Xclang", "-cfguard", "-ffunction-sections")
    unguarded = assemble(
        "old", ".def _setjmp; .scl 2; .type 32; .endef\n.globl _setjmp\n_setjmp: ret\n.data\n.quad _setjmp\n"
    )
    link_like_lld(guarded, unguarded, *BARE, "/guard:cf", "/opt:noicf", "/dependentloadflag:0x800", "/map")
    shown, at = read_object("--coff-load-config", "out.exe"), map_symbols()
    listed = re.search(r"GuardFidTable \[(.*?)\]", shown, re.DOTALL)[1].split()
    assert sorted(int(address, 16) for address in listed) == sorted(at[name] for name in ("taken", "main", "_setjmp"))
    assert "CF_LONGJUMP_TABLE_PRESENT" in shown and "DependentLoadFlags: 0x800" in shown


def test_an_order_file():
    write("clean.txt", "c\nown\na\n")
    main = assemble("main", FOUR_FUNCTIONS)
    expected = link_like_lld(main, *BARE, "/opt:noref", "/order:@clean.txt").sections[".text"]
    write("saved.txt", "; hot first\r\n  c\r\n\r\nown \r\nmissing\r\na".encode("utf-16"))
    assert "no input defines missing [LNK4037]" in link(main, *BARE, "/opt:noref", "/order:@saved.txt", "/map").err
    assert order_of("a", "b", "c", "own", "main") == ["c", "own", "a", "main", "b"]
    assert Image("out.exe").sections[".text"] == expected


def test_the_call_graph_orders_functions():
    main = assemble("main", FOUR_FUNCTIONS + ".cg_profile c, a, 100\n.cg_profile b, a, 5\n.cg_profile main, b, 1\n")
    link_like_lld(main, *BARE, "/opt:noref", "/map")
    assert order_of("a", "b", "c") == ["c", "a", "b"]
    link_like_lld(main, *BARE, "/opt:noref", "/map", "/call-graph-ordering-file:" + write("graph", "b c 10\n"))
    assert order_of("a", "b", "c") == ["b", "c", "a"]


def test_a_profile_puts_hot_functions_together():
    cold = "".join(
        f'int cold{n}(int x) {{ __asm__(".skip 5000, 0x90"); return x; }} int hot{n}(int x) {{ return x + {n}; }}\n'
        for n in range(20)
    )
    calls = "".join(f"n = n < 0 ? cold{n}(n) : hot{n}(n); " for n in range(20))
    source = write("a.c", f"{cold}int main(int n, char **words) {{ {calls} return 0; }}")
    run("clang", "-fprofile-instr-generate", source, "-o", "instrumented")
    run("./instrumented", env={"LLVM_PROFILE_FILE": "a.profraw"})
    main = compile_source("a.c", Path(source).read_text(), "-ffunction-sections")

    def hot_pages(*flags):
        link(main, *BARE, "/map", "/opt:noicf", *flags)
        return len({address >> 12 for name, address in map_symbols().items() if name.startswith("hot")})

    assert hot_pages() == 20 and hot_pages("/profile-order:a.profraw") == 1


def test_the_checksum():
    image = link_like_lld(assemble("main", START + ".data\n.long 0xfffefdfc\n"), *BARE, "/release")
    assert struct.unpack_from("<I", image.data, 0x78 + 24 + 64)[0]


def test_objects_can_stand_for_a_library():
    used, unused = assemble("used", ".globl f\nf: .byte 1\n"), assemble("unused", ".globl g\ng: .byte 2\n")
    image = link_like_lld(assemble("main", START + "call f\n"), "/start-lib", unused, used, "/end-lib", *BARE)
    assert image.sections[".text"].endswith(b"\1")


def test_the_link_variables():
    link(
        assemble("main", START),
        "/stack:8192",
        env={"LINK": "/entry:main /stack:4096 /heap:8192", "_LINK_": "/heap:12288"},
    )
    headers = read_object("--file-headers", "out.exe")
    assert "SizeOfStackReserve: 8192" in headers and "SizeOfHeapReserve: 12288" in headers


def test_wrapping():
    source = "int __real_abs(int); int __wrap_abs(int x) { return __real_abs(x) + 40; } int abs(int); int main(void) { return abs(-2); }"
    mingw_link(
        compile_source("a.c", source, "-fno-builtin", target=MINGW), "-Wl,--wrap=abs", "-o", "a.exe", driver="clang"
    )
    wine("a.exe", status=42)


def test_mingw_links_against_a_dll_itself():
    mingw_link("-shared", write("x.c", "int value = 40; int two(void) { return 2; }"), "-o", "libx.dll", driver="clang")
    user = write("main.c", "extern int value; int two(void); int main(void) { return value + two(); }")
    mingw_link(user, "-L.", "-lx", "-o", "main.exe", driver="clang")
    wine("main.exe", status=42)


def test_a_link_can_be_reproduced_elsewhere():
    run("llvm-lib", f"/out:{write('my libs/x.lib', '')}", assemble("f", ".globl f\nf: ret\n"))
    inputs = assemble("main", START + "call f\n"), f"/libpath:{Path('my libs').resolve()}", "/defaultlib:x"
    link(*inputs, *BARE, "/def:" + write("x.def", "EXPORTS f"), "/timestamp:0", "/reproduce:case.tar")
    with tarfile.open("case.tar") as archive:
        archive.extractall("elsewhere")
    for name in ("main.obj", "x.def", "my libs/x.lib"):
        os.remove(name)
    run("ferrule-link", "@response.txt", cwd="elsewhere/case")
    assert Path("elsewhere/case/out.exe").read_bytes() == Path("out.exe").read_bytes()


def test_static_libraries():
    one, two = assemble("one", ".globl f\nf: .byte 1\n"), assemble("dir/a_long_name_for_two", ".globl g\ng: .byte 2\n")
    run("ferrule-lib", "/nologo", "/out:inner.lib", one)
    run("ferrule-link", "/lib", "/out:x.lib", "inner.lib", two)
    assert run("ferrule-lib", "/list", "x.lib").out.split() == [one, two]
    assert link_like_lld(assemble("main", START + "call g\n"), "x.lib", *BARE).sections[".text"].endswith(b"\2")
    run("ferrule-lib", "x.lib", f"/remove:{two}")
    run("ferrule-lib", "x.lib", "/extract:one.obj", "/out:copy.obj")
    assert run("llvm-ar", "t", "x.lib").out.split() == [one] and Path("copy.obj").read_bytes() == Path(one).read_bytes()
    other = assemble("other", "nop", "i686-windows-msvc")
    assert "other.obj: this is for x86, but one.obj is for x64" in run("ferrule-lib", one, other, status=1).err


@pytest.mark.parametrize("machine", ["x64", "x86", "arm64"])
def test_an_import_library_from_a_definition_file(machine):
    write("x.def", "LIBRARY some\nEXPORTS\nf\nvalue DATA\nnumbered @3 NONAME\nhidden PRIVATE\n")
    listings = []
    for tool in ("llvm-lib", "ferrule-lib", "ferrule-link"):
        run(tool, "/def:x.def", f"/machine:{machine}", "/out:x.lib")
        listings.append(sorted(read_object("x.lib").strip().split("\n\n")))
    assert listings[0] == listings[1] == listings[2] and "value" in str(listings[0])
