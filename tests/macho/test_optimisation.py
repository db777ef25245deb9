"""Stripping, folding and ordering."""

import itertools
import random
import re
from pathlib import Path

import xxhash

from tests.support.commands import run, write
from tests.support.macho import build, link, link_like_lld, stub
from tests.support.macho_images import dump, sections, symbols, unwind_rows
from tests.support.macho_machine import execute

CHAIN = """
void missing(void);
int leaf(void) { return 2; }
int middle(void) { return leaf(); }
void dead(void) { missing(); }
__attribute__((used)) static void kept(void) {}
int main(void) { return middle(); }
"""


def test_dead_strip_and_its_reports():
    main = build("main.c", CHAIN)
    link_like_lld(main, "-dead_strip")
    assert {"_leaf", "_kept"} <= symbols("out").keys() and "_dead" not in symbols("out")
    out = link(main, "-dead_strip", "-why_live", "_leaf", "-map", "map").out
    assert out.splitlines() == ["_leaf from main.o", "  _middle from main.o", "    _main from main.o"]
    listing = Path("map").read_text()
    assert re.search(rf"0x{symbols('out')['_leaf']:08X}\t0x00000008\t\[  1\] _leaf", listing) and re.search(
        "<<dead>>.*_dead", listing
    )


def test_dead_strip_dylibs():
    arguments = build("main.c", CHAIN), write("a.tbd", stub("/a.dylib", "_missing")), "-dead_strip_dylibs"
    link(*arguments)
    assert "/a.dylib" in dump("out", "--dylibs-used")
    link(*arguments, "-dead_strip")
    assert "/a.dylib" not in dump("out", "--dylibs-used")


def test_export_patterns():
    library = build("a.c", "int api_one, api_two, inner;")
    for flags in (["-exported_symbol", "_api_*"], ["-unexported_symbols_list", write("list", "_inn?r")]):
        link_like_lld("-dylib", library, *flags)
        assert sorted(re.findall(r"_\w+", dump("out", "--exports-trie"))) == ["_api_one", "_api_two"]


def test_folding():
    source = """
    #define F static __attribute__((noinline)) int
    F a(int x) { return x * 3; } F b(int x) { return x * 3; } F c(int x) { return x * 5; }
    F via_a(int x) { return a(x) + 1; } F via_b(int x) { return b(x) + 1; } F via_c(int x) { return c(x) + 1; }
    F compared(int x) { return x * 3; }
    int (*volatile pointer)(int) = compared;
    volatile int one = 1;
    int main(void) { return via_a(one) + via_b(one) + via_c(one) + pointer(one); }
    """
    main = build("main.c", source, "-O1", "-faddrsig")
    for level in ("all", "safe"):
        link(main, f"--icf={level}")
        at = symbols("out")
        assert at["_a"] == at["_b"] and at["_via_a"] == at["_via_b"] != at["_via_c"] and execute("out") == [17]
        assert (at["_compared"] == at["_a"]) == (level == "all")


def test_functions_that_catch_different_types_stay_apart():
    body = "{ try { work(); } catch (TYPE) { return 1; } return 0; }"
    source = "void work();" + "".join(
        f'extern "C" int {name}() {body.replace("TYPE", kind)}' for name, kind in (("a", "int"), ("b", "long"))
    )
    link("-dylib", build("a.cpp", source, "-O1"), "--icf=all", "-undefined", "dynamic_lookup")
    assert symbols("out")["_a"] != symbols("out")["_b"]


def in_order():
    return [
        name
        for name, _ in sorted(symbols("out").items(), key=lambda item: item[1])
        if name in ("_leaf", "_middle", "_main")
    ]


def test_an_order_file():
    order = write("order", "x86_64:_leaf\nmain.o:_main\nother.o:_leaf\narm64:_middle # hot\n")
    link_like_lld(build("main.c", CHAIN), "-dead_strip", "-order_file", order)
    assert in_order() == ["_main", "_middle", "_leaf"]


def test_a_profile_orders_what_the_order_file_does_not():
    records = "".join(f"{name}\n1\n1\n{count}\n\n" for name, count in (("leaf", 5), ("middle", 900), ("main", 1)))
    run("llvm-profdata", "merge", write("counts.proftext", records), "-o", "counts.profdata")
    link(
        build("main.c", CHAIN),
        "-dead_strip",
        "-profile_order",
        "counts.profdata",
        "-order_file",
        write("order", "_main"),
    )
    assert in_order() == ["_main", "_middle", "_leaf"]


def test_functions_with_equal_exception_tables_fold():
    source = "void work();" + "".join(
        f'extern "C" int {name}() {{ try {{ work(); }} catch (...) {{ return 1; }} return 0; }}' for name in "ab"
    )
    link("-dylib", build("a.cpp", source, "-O1"), "--icf=all", "-undefined", "dynamic_lookup")
    assert symbols("out")["_a"] == symbols("out")["_b"] and "".join(unwind_rows("out")[1]).count("LSDA") == 1


def test_thunks_keep_compared_functions_distinct():
    source = """
    #define F static __attribute__((noinline)) int
    volatile int v = 2;
    F plain(void) { return v * 3; } F a(void) { return v * 3; } F b(void) { return v * 3; }
    F *get_a(void) { return (int *)a; } F *get_b(void) { return (int *)b; }
    int (*volatile pointer)(void) = b;
    int main(void) { return plain() + pointer() + 100 * (pointer == a) + 10 * (get_a() == get_b()); }
    """
    link(build("main.c", source, "-O0", "-faddrsig", "-g"), "--icf=safe_thunks", "--keep-icf-stabs", "-map", "map")
    at = symbols("out")
    assert execute("out") == [12] and at["_a"] != at["_b"] and "\t0x00000004\t[  1] _a\n" in Path("map").read_text()
    assert re.search(r"_a:\n.*\tb\t_(b|plain)\n", dump("out", "-d"))
    assert re.search(rf"{at['_b']:016x} - .* FUN _a\n", run("llvm-nm", "-a", "out").out)


def test_ordering_for_compression_gathers_like_functions():
    chance = random.Random(1)
    families = [[chance.randrange(1 << 32) for _ in range(24)] for _ in range(8)]
    members = [number % 8 for number in range(128)]
    chance.shuffle(members)
    source = ".subsections_via_symbols\n" + "".join(
        f"_f{family}_{number}: .long {', '.join(map(str, chance.sample(families[family], 16)))}\n"
        for number, family in enumerate(members)
    )
    link(
        "-dylib", build("a.s", source), "--bp-compression-sort=both", "-order_file", write("order", f"_f{members[9]}_9")
    )
    order = [name for name in sorted(symbols("out"), key=symbols("out").get) if name.startswith("_f")]
    assert order[0] == f"_f{members[9]}_9" and len(order) == 128
    assert sum(left[:3] != right[:3] for left, right in itertools.pairwise(order)) < 25  # of about 110


def test_ordering_for_start_up():
    text = ":ir\n:temporal_prof_traces\n1\n1\n1\nmain,middle\n\n"
    text += "".join(f"{name}\n1\n1\n1\n\n" for name in ("leaf", "middle", "main"))
    flags = (
        "--irpgo-profile",
        write("traces.proftext", text),
        "--bp-startup-sort=function",
        "--print-symbol-order=order",
    )
    link(build("main.c", CHAIN), "-dead_strip", *flags)
    assert in_order() == ["_main", "_middle", "_leaf"] and Path("order").read_text() == "_main\n_middle\n"


def test_an_order_file_names_strings_by_hash():
    order = write("order", f"CSTR;{xxhash.xxh3_64_intdigest(b'second') & 0x7FFF_FFFF}")
    link_like_lld("-dylib", build("a.c", 'const char *a = "first", *b = "second";'), "-order_file", order)
    assert sections("out")["__TEXT,__cstring"][2] == b"second\0first\0"
