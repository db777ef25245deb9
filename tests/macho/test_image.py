"""The tables of an image, compared with ld64.lld's where it has them."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.macho import SYSTEM, build, link, link_like_lld
from tests.support.macho_images import dump, has_valid_signature, sections, symbols, unwind_rows
from tests.support.macho_machine import execute

MAIN = "int main(void) { return 7; }"
THROWING = """
extern "C" void report(int);
struct Guard { int n; ~Guard() { report(n); } };
inline __attribute__((noinline)) void shared(int n) { Guard guard{n}; report(0); }
void NAME() { Guard guard{1}; shared(2); }
"""
NEEDS_DWARF = """
.globl _odd
.p2align 2
_odd: .cfi_startproc
.cfi_escape 0x2e, 0x10
ret
.cfi_endproc
.subsections_via_symbols
"""


def unwinding_objects(arch):
    objects = [build(f"{name}.cpp", THROWING, f"-DNAME={name}", "-O1", arch=arch) for name in ("first", "second")]
    return [*objects, build("odd.s", NEEDS_DWARF, arch=arch)]


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
@pytest.mark.parametrize("flags", [[], ["-dead_strip", "-exported_symbol", "__Z6secondv", "-exported_symbol", "_odd"]])
def test_unwind_tables(arch, flags):
    link_like_lld("-dylib", *unwinding_objects(arch), *flags, arch=arch)
    assert "__TEXT,__eh_frame" in sections("out") and len(unwind_rows("out")[1]) >= 3


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_merged_objects_keep_their_unwind_tables(arch):
    objects = unwinding_objects(arch)
    link("-r", *objects, output="merged.o", arch=arch)
    link("-dylib", "-dead_strip", *objects, output="direct", arch=arch)
    link("-dylib", "-dead_strip", "merged.o", arch=arch)
    for path in ("out", "direct"):
        starts = re.findall(r"FDE .* pc=(\w+)", run("llvm-dwarfdump", "--eh-frame", path).out)
        assert [int(start, 16) for start in starts] == [symbols(path)["_odd"]]
    assert [row[1] for row in unwind_rows("out")[0]] == [row[1] for row in unwind_rows("direct")[0]]
    assert len(unwind_rows("out")[1]) == len(unwind_rows("direct")[1])


def test_an_empty_sections_label_does_not_hide_unwind_information():
    link("-dylib", build("empty.s", ".text\n.globl _label\n_label:"), build("main.cpp", THROWING, "-O1"))
    assert "0x00000000" not in [encoding for _, encoding in unwind_rows("out")[0]]


def test_hints_shorten_address_computations():
    main = build("main.c", "static volatile int a = 3; int main(void) { return a; }", "-O2")
    link_like_lld(main)
    assert "nop" in dump("out", "-d") and execute("out") == [3]
    link(main, "-ignore_optimization_hints")
    assert "nop" not in dump("out", "-d")


def test_literals_are_merged():
    source = 'const char *NAME(double *d) { *d *= 1.2345; return "once"; }'
    link_like_lld(
        "-dylib", *(build(f"{name}.c", source, f"-DNAME={name}", arch="x86_64") for name in "ab"), arch="x86_64"
    )
    assert sections("out")["__TEXT,__cstring"][2] == b"once\0" and sections("out")["__TEXT,__literals"][1] == 8


def test_data_in_code_and_function_starts():
    source = ".globl _main\n_main: ret\n_table:\n.data_region jt32\n.long 1\n.end_data_region\n.subsections_via_symbols"
    link_like_lld(build("main.s", source))
    assert "JUMP_TABLE32" in dump("out", "--data-in-code") and len(dump("out", "--function-starts").split()) == 2


def test_debuggers_follow_the_debug_map():
    link_like_lld(build("main.c", "struct Point { int x; } origin;\nint main(void) {\n return origin.x;\n}", "-g"))
    assert "main.c:3" in run("lldb", "-b", "-o", "b main.c:3", "out").out
    assert run("dsymutil", "out").err == ""
    assert "No errors" in run("llvm-dwarfdump", "--verify", "out.dSYM").out
    link("main.o", "-S")
    assert "OSO" not in run("llvm-nm", "-a", "out").out


def test_the_debug_map_survives_merging():
    sources = {
        "a": "static int f(void) { return 1; }\nint main(void) {\n return f();\n}",
        "b": "static int f(void) {\n return 2;\n}\nint (*p)(void) = f;",
    }
    link("-r", *(build(f"{name}.c", source, "-g") for name, source in sources.items()), output="once.o")
    link("-r", "once.o", output="twice.o")
    link("twice.o")
    found = run("lldb", "-b", "-o", "b a.c:3", "-o", "b b.c:2", "out").out
    assert "out`main" in found and "out`f at b.c:2" in found and run("dsymutil", "out").err == ""


def test_the_signature_and_uuid_follow_the_contents():
    uuids = set()
    for value in (1, 1, 2):
        link(build("main.c", f"char big[600000] = {{[500000] = {value}}}; {MAIN}"))
        assert has_valid_signature("out")
        uuids.add(re.search(r"uuid (\S+)", dump("out", "--private-headers"))[1])
    assert len(uuids) == 2


def test_the_output_does_not_depend_on_threads():
    source = "void report(int); char NAME[1 << 20] = {1}; __attribute__((weak)) void f(void) { report(NAME[0]); }"
    objects = [build(f"n{number}.c", source, f"-DNAME=n{number}", "-g") for number in range(10)]
    images = set()
    for threads in (1, 2, 5):
        link("-dylib", *objects, f"--threads={threads}")
        images.add(Path("out").read_bytes())
    assert len(images) == 1


@pytest.mark.parametrize(
    ("target", "flags", "expected"),
    [
        ("arm64-apple-ios15", ["-platform_version", "ios", "15.0", "16.0"], "platform ios"),
        ("arm64-apple-ios11", ["-iphoneos_version_min", "11.0"], "LC_VERSION_MIN_IPHONEOS"),
        ("arm64-apple-tvos15", ["-platform_version", "tvos", "15.0", "16.0"], "LC_ENCRYPTION_INFO_64"),
        (
            "arm64-apple-watchos8-simulator",
            ["-platform_version", "watchos-simulator", "8.0", "8.0"],
            "platform watchossimulator",
        ),
        ("arm64-apple-ios15-macabi", ["-platform_version", "mac-catalyst", "15.0", "15.0"], "platform macCatalyst"),
        ("arm64-apple-macos11", ["-macosx_version_min", "11.0", "-bundle"], "BUNDLE"),
    ],
)
def test_platforms(target, flags, expected):
    run("ld64.ferrule", "-arch", "arm64", *flags, build("main.c", MAIN, f"--target={target}"), "-o", "out")
    assert expected in dump("out", "--private-headers")


def test_a_universal_file_holds_each_thin_image():
    objects = {arch: build(f"{arch}.c", MAIN, arch=arch) for arch in ("x86_64", "arm64")}
    run("llvm-lipo", "-create", *objects.values(), "-output", "fat.o")
    link("-arch", "x86_64", "fat.o", output="fat", arch="arm64")
    for arch, thin in objects.items():
        run("llvm-lipo", "fat", "-thin", arch, "-output", "slice")
        link(thin, "-final_output", "fat", arch=arch)
        assert Path("slice").read_bytes() == Path("out").read_bytes() and execute("slice", arch=arch) == [7]


def test_a_processor_without_code_is_left_out_with_a_warning():
    err = link("-arch", "x86_64", build("main.c", MAIN, arch="x86_64"), "-fatal_warnings").err
    assert "warning: no object is for -arch arm64" in err and execute("out", arch="x86_64") == [7]


def test_clang_drives_it():
    write("libSystem.tbd", SYSTEM)
    run(
        "clang",
        "--target=arm64-apple-macos13",
        "-fuse-ld=ferrule",
        "-L.",
        "-Wl,-rpath,@loader_path/",
        write("main.c", MAIN),
        "-o",
        "out",
    )
    assert execute("out") == [7] and "@loader_path/" in dump("out", "--rpaths")
    assert "ld64.lld" in run("ld64.ferrule", "-v").err and "LLD" in run("ld64.ferrule", "--version").out


def test_a_link_imports_no_slow_module():
    script = "import sys, ferrule.cli.ld64, ferrule.linkers.macho.arch.arm64; print(*sys.modules)"
    assert {"re", "typing", "yaml", "json", "threading"}.isdisjoint(run(sys.executable, "-c", script).out.split())


def test_short_bind_opcodes_bind_the_same():
    source = ".data\n" + ".quad _report, 0\n" * 5 + ".quad _report + 1\n.space 4096\n.quad _report, _report, 0, _report"
    sizes = []
    for level in ("-O1", "-O2"):
        link_like_lld("-dylib", build("a.s", source), "-no_fixup_chains", level)
        sizes += re.findall(r" bind_size (\d+)", dump("out", "--private-headers"))
    assert int(sizes[1]) < int(sizes[0])


def test_merging_adds_sections_and_strips_local_names():
    source = "static volatile int secret = 7; int main(void) { return secret; }"
    flags = "-x", "-sectcreate", "__DATA", "__note", write("note", "hello"), "-sectalign", "__DATA", "__note", "0x40"
    link("-r", build("main.c", source, "-g"), *flags, output="merged.o")
    assert b"secret" not in Path("merged.o").read_bytes()
    link("merged.o", "-dead_strip")
    address, _, data = sections("out")["__DATA,__note"]
    assert execute("out") == [7] and (address % 0x40, data) == (0, b"hello")


def test_a_dash_is_standard_output():
    assert "_main" in link(build("main.c", MAIN), "-map", "-").out and not Path("-").exists()
    assert "load inputs" in link("main.o", "--time-trace=-").out
