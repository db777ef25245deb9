"""Link-time optimisation."""

import os
import re
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ferrule.api import macho
from ferrule.core.inputs import InputFiles
from ferrule.ir.lto import process
from ferrule.ir.lto.bitcode_file import BitcodeFile
from ferrule.ir.lto.process import Child
from tests.macho.test_running import EXPECTED, LIBRARY, MAIN, OTHER
from tests.support.commands import run, write
from tests.support.macho import SYSTEM, TARGETS, archive, build, link, stub
from tests.support.macho_images import differences, dump, sections, symbols, unwind_rows
from tests.support.macho_machine import execute

FULL, THIN, NATIVE = "-flto", "-flto=thin", "-fno-lto"
both_kinds = pytest.mark.parametrize("kind", [FULL, THIN])
CALLER = "int f(void); int main(void) { return f(); }"
HEADER = """
    extern "C" void report(int);
    struct Guard { int n; ~Guard() { report(n); } };
    inline __attribute__((noinline)) int next() { static int count; Guard guard{++count}; report(0); return count; }
    int work(), native();
"""
CPP_RUNTIME = 'extern "C" { void __gxx_personality_v0() {} void _Unwind_Resume() {} void __cxa_begin_catch() {} void __cxa_end_catch() {} void _ZSt9terminatev() {} }'


def c(name, source, *flags, arch="arm64"):
    return build(f"{name}.c", source, "-O2", *flags, arch=arch)


def exports():
    return set(re.findall(r"0x\w+\s+(\S+)", dump("out", "--exports-trie"))) - {"__mh_execute_header"}


@pytest.mark.parametrize(("arch", "kind"), list(zip(TARGETS, [THIN, FULL, FULL, THIN], strict=True)))
def test_a_program_with_a_dylib(arch, kind):
    link("-dylib", c("library", LIBRARY, kind, arch=arch), output="library.dylib", arch=arch)
    link(c("main", MAIN, kind, arch=arch), c("other", OTHER, kind, "-fcommon", arch=arch), "library.dylib", arch=arch)
    assert execute("out", "library.dylib", arch=arch) == EXPECTED and "_unused" not in symbols("out")


@pytest.mark.parametrize(
    ("arch", "first", "second"),
    [("arm64", FULL, FULL), ("arm64", THIN, THIN), ("x86_64", FULL, THIN), ("x86_64", THIN, FULL)],
)
def test_exceptions_and_debug_information(arch, first, second):
    def cpp(name, source, *flags):
        return build(f"{name}.cpp", HEADER + source, "-O2", "-g", *flags, arch=arch)

    main = cpp("main", "int main() { try { next(); return work() + native(); } catch (...) { return 0; } }", first)
    work = cpp("work", "__attribute__((noinline)) int work() {\n Guard guard{9}; return next();\n}", second)
    natives = cpp("native", "int native() { return next(); }"), build("runtime.cpp", CPP_RUNTIME, arch=arch)
    link(main, archive("work.a", work), *natives, "-object_path_lto", "kept", arch=arch)
    assert execute("out", arch=arch) == [0, 1, 0, 2, 9, 0, 3, 5]
    with_handlers = {int(at, 16) for at in re.findall(r"function offset=(\w+), LSDA", "".join(unwind_rows("out")[1]))}
    assert with_handlers == {symbols("out")[name] & 0xFFFF_FFFF for name in ("_main", "__Z4workv", "__Z4nextv")}
    assert run("dsymutil", "out").err == "" and "No errors" in run("llvm-dwarfdump", "--verify", "out.dSYM").out
    assert "work.cpp" in run("llvm-symbolizer", "--obj=out", hex(symbols("out")["__Z4workv"])).out
    kept = sorted(Path("kept").iterdir())
    assert len(kept) == (1 if first == second == FULL else 2)
    for linker, output in (("ld64.ferrule", "again"), ("ld64.lld", "peer")):
        link(*kept, *natives, linker=linker, output=output, arch=arch)
    assert "unwinding" not in differences("again", "peer")
    assert sections("out")["__TEXT,__text"][1] in range(
        sections("peer")["__TEXT,__text"][1] - 32, 1 + 32 + sections("peer")["__TEXT,__text"][1]
    )


@both_kinds
def test_calls_are_inlined_across_modules_and_archives(kind):
    main, members = c("main", CALLER, kind), (c("f", "int f(void) { return 42; }", kind), c("spare", CALLER, kind))
    run("llvm-ar", "rcS", "bare.a", *members)
    for library in ([archive("f.a", *members)], ["bare.a"], ["--start-lib", *members, "--end-lib"]):
        link(main, *library, "-dead_strip")
        assert sections("out")["__TEXT,__text"][1] == 8 and execute("out") == [42]


@both_kinds
def test_only_what_is_seen_from_outside_survives(kind):
    names = {"_by_native", "_required", "_aliased", "_used", "_public", "_hidden"}
    marks = {"_used": "__attribute__((used))", "_hidden": '__attribute__((visibility("hidden")))'}
    source = "".join(f"{marks.get(name, '')} int {name[1:]}(void) {{ return {len(name)}; }}" for name in sorted(names))
    inputs = c("a", source, kind), c("main", CALLER.replace("f(", "by_native(")), "-u", "_required"
    for flags, gone in (
        ([], {"_public", "_hidden"}),
        (["-export_dynamic"], {"_hidden"}),
        (["-dylib"], {"_hidden"}),
        (["-dylib", "-unexported_symbol", "_pub*"], {"_public", "_hidden"}),
        (["-exported_symbol", "_pub*"], {"_hidden"}),
        (["-r"], set()),
    ):
        link(*inputs, "-alias", "_aliased", "_other", *flags)
        assert names - symbols("out").keys() == gone, flags


@both_kinds
def test_visibility_is_as_without_lto(kind):
    source = "inline __attribute__((noinline)) int shared() { return 1; } inline int counter; int NAME() { return shared() + counter++; }"
    first, second = (build(f"{name}.cpp", source, f"-DNAME={name}", "-O0", kind) for name in "ab")
    link("-dylib", first, "-load_hidden", archive("b.a", second), "-u", "__Z1bv")
    assert exports() >= {"__Z1av", "_counter"} and "__Z1bv" in symbols("out").keys() - exports()
    first, second = (build(f"{n}.cpp", source, f"-DNAME={n}", "-O1", k) for n, k in (("a", kind), ("b", NATIVE)))
    for inputs in ((first, second), (second, first)):
        link("-dylib", *inputs, "-fatal_warnings")
        assert exports() == {"__Z1av", "__Z1bv", "_counter"}


@pytest.mark.parametrize(("kind", "strong_kind"), [(FULL, THIN), (THIN, THIN), (THIN, NATIVE)])
def test_a_strong_definition_overrides_a_weak_one(kind, strong_kind):
    weak = "__attribute__((weak)) int f(void) { return 1; } __attribute__((weak)) int g(void) { return %d; }"
    first = c("first", weak % 10 + "int main(void) { return f() + g(); }", kind)
    link(
        first,
        c("second", weak % 20, kind),
        c("third", weak % 30),
        c("strong", "int f(void) { return 2; }", strong_kind),
    )
    assert execute("out") == [12]


@both_kinds
def test_commons_weak_references_and_inline_assembly(kind):
    source = """
        int block[1], g(void), in_assembly(void);
        __attribute__((weak_import)) int absent(void);
        __asm__(".text\\n.globl _in_assembly\\n.p2align 2\\n_in_assembly: b _called");
        int main(void) { block[0] = 1; return g() + in_assembly() + (absent ? 100 : 0); }
    """
    other = "int block[4000]; int called(void) { return 4; } int g(void) { return block[0] + block[3999]; }"
    link(c("a", source, kind, "-fcommon"), c("b", other, kind, "-fcommon"), write("x.tbd", stub("/x", "_absent")))
    assert execute("out") == [5]


@both_kinds
def test_what_is_optimised_away_needs_no_definition_and_no_dylib(kind):
    main = c("main", "void missing(), far(); void dead(void) { missing(), far(); } int main(void) { return 3; }", kind)
    link(main, write("x.tbd", stub("/x.dylib", "_far")), "-dead_strip_dylibs")
    assert execute("out") == [3] and "/x.dylib" not in dump("out", "--dylibs-used")


def test_generated_code_loads_the_runtime_that_it_needs():
    main = c("main", "volatile __int128 a = 20, b = 4; int main(void) { return a / b; }", FULL)
    link(main, archive("rt.a", c("rt", "int __divti3(void) { return 77; }", FULL)))
    assert execute("out") == [77]


def test_an_auto_linked_archive_may_call_back():
    main = c("main", CALLER + "int back(void) { return 6; }", THIN, "-Xclang", "--linker-option=-lf")
    archive("libf.a", c("f", "int back(void); int f(void) { return back(); }"))
    link(main, "-L.")
    assert execute("out") == [6]


def test_objc_loads_categories():
    category = build("category.m", "@interface A @end\n@implementation A (B) - (void)b {} @end", THIN)
    link("-dylib", archive("a.a", category, c("spare", "int spare;", THIN)), "-ObjC", "-undefined", "dynamic_lookup")
    assert "-[A(B) b]" in (names := run("llvm-nm", "out").out) and "_spare" not in names


def test_functions_can_be_ordered_and_folded():
    source = c("a", "int f(void) { return 1; } int g(void) { return 2; } int h(void) { return 2; }", FULL)
    link("-dylib", source, "-order_file", write("order", "_g\n_f\n"), "--icf=all")
    assert symbols("out")["_h"] == symbols("out")["_g"] < symbols("out")["_f"]


@both_kinds
def test_levels_and_the_processor(kind):
    inputs = c("main", CALLER, kind, arch="x86_64"), c("f", "int f(void) { return 42; }", kind, arch="x86_64")

    def printed(*flags):
        return link(*inputs, "-mllvm", "-debug-pass=Structure", "-fatal_warnings", *flags, arch="x86_64").out

    assert "Greedy Register" in printed("-plugin-opt=O0") and "jmp" in dump("out", "-d")
    assert "Fast Register" in printed("--lto-CGO0") and "jmp" not in dump("out", "-d")
    assert execute("out", arch="x86_64") == [42]
    for flags in (["-mcpu", "no-such-cpu"], ["-plugin-opt=mcpu=no-such-cpu"]):
        assert "no-such-cpu" in "".join(
            vars(link(*inputs, *flags, arch="x86_64", status=None))[s] for s in ("out", "err")
        )
    assert "libLTO failed" in link(*inputs, "-mllvm", "-no-such-flag", arch="x86_64", status=1).err


@pytest.mark.parametrize("level", ["--lto-O2", "--lto-O1"])
def test_the_cache_is_used_and_follows_changes(level):
    main = c("main", CALLER, THIN)

    def entries(value, *flags):
        link(main, c("f", f"int f(void) {{ return {value}; }}", THIN), "-cache_path_lto", "cache/lto", level, *flags)
        assert execute("out") == [value] and not list(Path("cache/lto").glob(".ferrule-lto-*"))
        return {path.name: os.stat(path).st_ino for path in Path("cache/lto").glob("llvmcache-*")}

    first = entries(1)
    assert first and entries(1) == first
    assert len(entries(1, "-mllvm", "-inline-threshold=1")) == 2 * len(first) < len(entries(2))


def test_a_link_that_is_all_in_the_cache_does_not_start_liblto(monkeypatch):
    started = []
    monkeypatch.setattr(process, "Child", lambda *arguments: started.append(arguments) or Child(*arguments))
    inputs = c("main", CALLER, THIN), c("f", "int f(void) { return 5; } int g;", THIN), write("libSystem.tbd", SYSTEM)

    def starts(*flags):
        started.clear()
        arguments = [*inputs, "-cache_path_lto", "lto", *flags]
        macho.link(arguments, output="out", architectures=["arm64"], platform=("macos", "13", "13"))
        return bool(started)

    assert starts()
    first = Path("out").read_bytes()
    assert not starts("-object_path_lto", "kept") and os.stat("kept/1.arm64.lto.o").st_nlink == 2
    assert not starts() and Path("out").read_bytes() == first
    for flags in (["-u", "_g"], ["--lto-O3"], ["-mcpu", "apple-m2"], ["-mllvm", "-inline-threshold=1"]):
        assert starts(*flags) and not starts(*flags) and starts()
    (receipt,) = Path("lto").glob(".ferrule-receipt-*")
    whole = receipt.read_bytes()
    for damaged in (b"", whole[:-1], whole[:40], whole[:-1] + b"\0"):
        receipt.write_bytes(damaged)
        assert starts() and Path("out").read_bytes() == first
    Path("lto", whole.split()[-1].decode()).unlink()
    assert starts() and Path("out").read_bytes() == first
    c("f", "int f(void) { return 6; }", THIN)
    assert starts() and execute("out") == [6]


def test_pruning_removes_what_a_killed_link_left():
    for name in ("lto/.ferrule-lto-killed/1.o", "lto/.ferrule-lto-running/1.o", "elsewhere/1.o"):
        write(name, "object")
    os.symlink("../elsewhere", "lto/.ferrule-lto-link")
    for old in ("lto/.ferrule-lto-killed", "elsewhere"):
        os.utime(old, (0, 0))
    link(c("main", "int main(void) { return 0; }", THIN), "-cache_path_lto", "lto")
    assert {path.name for path in Path("lto").glob(".ferrule-lto-*")} == {".ferrule-lto-running", ".ferrule-lto-link"}
    assert Path("elsewhere/1.o").exists()


@both_kinds
def test_the_code_model_of_a_module_or_a_flag(kind):
    def is_large(compiler_flag, *flags):
        source = 'extern int v; int *f(void) { return &v; } __attribute__((annotate("Code Model"))) int w;'
        inputs = c("f", source, kind, compiler_flag, arch="x86_64"), c("v", "int v;", arch="x86_64")
        link("-dylib", *inputs, *flags, arch="x86_64")
        return "movabsq" in dump("out", "-d")

    assert is_large("-mcmodel=large") and not is_large("-mcmodel=small") and not is_large("-g")
    assert is_large("-g", "-mllvm", "-code-model=large") and is_large("-g", "-mllvm", "--code-model", "-mllvm", "large")
    assert not is_large("-mcmodel=large", "-mllvm", "-code-model=small")
    assert "vast" in link("-dylib", "f.o", "v.o", "-mllvm", "-code-model=vast", arch="x86_64", status=1).err


def test_only_a_code_model_takes_a_thin_module_to_full_lto():
    def kept(*flags):
        inputs = [
            c(f"m{n}", f"int f{n}(void) {{ return 1; }}", THIN, flag, arch="x86_64") for n, flag in enumerate(flags)
        ]
        link("-dylib", *inputs, "-object_path_lto", folder := "kept" + "".join(flags), arch="x86_64")
        return sorted(name[0] for name in os.listdir(folder))

    assert kept("-mcmodel=small", "-O1") == ["1", "2"] and kept("-mcmodel=medium", "-mcmodel=large", "-O1") == [
        "0",
        "1",
    ]


@pytest.mark.parametrize("summary", [[], ["--module-summary"]], ids=["full", "thin"])
def test_features_for_functions_that_name_none(summary):
    text = """
        target triple = "x86_64-apple-macosx11"
        target datalayout = "e-m:o-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
        define float @f(float %a, float %b) { %c = fadd float %a, %b ret float %c }
    """
    run("opt", *summary, write("f.ll", text), "-o", "f.o")
    for flags in ([], ["-mllvm", "-mattr=+avx"]):
        link("-dylib", "f.o", *flags, arch="x86_64")
        assert ("vaddss" in dump("out", "-d")) == bool(flags)


def test_an_open_bitcode_file_holds_no_arena():
    def address_space():
        return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    source, before = InputFiles().open(c("main", CALLER, THIN)), address_space()
    files = [BitcodeFile(source) for _ in range(100)]
    assert address_space() - before < 1 << 30 and files[0].linker_options() == []


def test_a_symbol_table_whose_sizes_are_wrong():
    path = c("main", "int main(void) { return 0; }", FULL)
    whole, table = Path(path).read_bytes(), BitcodeFile(InputFiles().open(path)).table
    modules, _, _, _, symbols, _ = struct.unpack_from("<6I", table, 12)
    for field in (32, modules + 4, symbols + 4):  # the count of symbols, a module's last, and the size of a name
        data = bytearray(whole)
        struct.pack_into("<I", data, whole.index(table) + field, 1 << 30)
        assert "bad.o: the bitcode's symbol table is damaged" in link(write("bad.o", bytes(data)), status=1).err


def test_pruning_the_cache():
    arguments = c("main", "int main(void) { return 0; }", THIN), "-cache_path_lto", "lto"

    def survives(*flags):
        os.utime(stale := write("lto/llvmcache-stale", "old" * 10_000), (time.time() - 7200,) * 2)
        link(*arguments, *flags)
        assert len(list(Path("lto").glob("llvmcache-*"))) == 1 + Path(stale).exists()
        return Path(stale).exists()

    assert survives() and survives("-prune_after_lto", "3600"), "it was pruned a moment ago"
    assert survives("-prune_interval_lto", "0", "-prune_after_lto", "9000", "-max_relative_cache_size_lto", "50")
    assert not survives("-prune_interval_lto", "0", "-prune_after_lto", "3600")
    for limit in ("cache_size_bytes=20k", "cache_size_files=1"):
        assert not survives(f"--thinlto-cache-policy=prune_interval=0s:{limit}")


@both_kinds
def test_clang_drives_it_and_runs_dsymutil(kind):
    write("libSystem.tbd", SYSTEM)
    sources = write("main.c", CALLER), write("f.c", "volatile int v = 4;\nint f(void) { return v; }")
    flags = "--target=arm64-apple-macos13", "-fuse-ld=ferrule", "-mlinker-version=900", "-L.", "-g", "-O2", kind
    assert "unable to open" not in run("clang", *flags, *sources, "-o", "out").err
    assert execute("out") == [4] and "f.c" in run("llvm-dwarfdump", "--name=f", "out.dSYM").out


def test_kept_objects_have_the_times_in_the_debug_map_and_share_the_caches_bytes():
    main = c("main", "int main(void) { return 0; }", THIN, "-g")
    link(main, "-object_path_lto", "kept", "-cache_path_lto", "lto", env={"ZERO_AR_DATE": "0"})
    status = os.stat("kept/1.arm64.lto.o")
    assert status.st_nlink == 2 and f"{int(status.st_mtime):016x} - 00 0001   OSO" in run("llvm-nm", "-a", "out").out


def test_saved_temporaries():
    link(c("main", CALLER, THIN), c("f", "int f(void) { return 1; } int g;", FULL), "-save-temps")
    assert "T _f" in run("llvm-nm", "out.lto.o").out and "T _main" in run("llvm-nm", "out1.lto.o").out
    assert "@g = internal" in run("llvm-dis", "out.0.2.internalize.bc", "-o", "-").out
    assert "@main" in run("llvm-dis", "main.o.4.opt.bc", "-o", "-").out


def test_a_universal_file():
    objects = [c(arch, "int main(void) { return 7; }", FULL, arch=arch) for arch in ("x86_64", "arm64")]
    link("-arch", "x86_64", *objects, "-object_path_lto", "kept")
    for arch in ("x86_64", "arm64"):
        run("llvm-lipo", "out", "-thin", arch, "-output", "slice")
        assert execute("slice", arch=arch) == [7] and Path(f"kept/0.{arch}.lto.o").exists()


@both_kinds
def test_errors_name_the_bitcode_and_change_no_file(kind):
    def error(*arguments):
        return link(*arguments, "-object_path_lto", write("kept.o", "old"), status=1).err

    main = c("main", CALLER, kind)
    assert "undefined symbol for arm64: _f" in error(main) and Path("kept.o").read_text() == "old"
    assert re.search("duplicate symbol: _main.*main.o.*again.o", error(main, c("again", CALLER, kind)), re.DOTALL)
    assert "llvm-22-linker-tools" in error(main, "-lto_library", "absent.so")
    assert "elf.o: this bitcode is for" in error(c("elf", "int x;", kind, "--target=aarch64-linux"))
    assert "is for ios" in error(c("ios", "int main() {}", kind, "--target=arm64-apple-ios15"))
    assert "cut.o: " in error(write("cut.o", Path(main).read_bytes()[:900]))
    assert "bogus" in error(c("asm", 'int main(void) { __asm__("bogus"); }', kind))
    assert "unsupported flag" in error(main, "--thinlto-index-only") and not Path("out").exists()


def test_the_ir_linkers_output_needs_no_symbol_table():
    run("ferrule-ir-link", c("main", CALLER, FULL), c("f", "int f(void) { return 8; }", FULL), "-o", "all.bc")
    link("all.bc")
    assert execute("out") == [8]


def test_a_program_with_threads_can_link_bitcode():
    inputs = c("main", "int main(void) { return 4; }", THIN), write("libSystem.tbd", SYSTEM)
    with ThreadPoolExecutor() as pool:
        pool.submit(macho.link, inputs, output="out", architectures=["arm64"], platform=("macos", "13", "13")).result()
    assert execute("out") == [4]


def test_a_library_that_is_too_old_is_refused():
    run(
        "clang",
        "-shared",
        write("old.c", 'const char *lto_get_version(void) { return "LLVM version 15.0.7"; }'),
        "-o",
        "old.so",
    )
    err = link(c("main", "int main(void) { return 0; }", FULL), "-lto_library", "old.so", status=1).err
    assert "is from LLVM version 15.0.7" in err and "llvm-22-linker-tools" in err
