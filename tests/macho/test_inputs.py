"""Finding and reading inputs, and choosing among their symbols."""

import json
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.macho import STUB_TARGETS, archive, build, link, link_like_lld, stub, zigs_system_stub
from tests.support.macho_images import dump, symbols
from tests.support.macho_machine import execute

CALLER = "int f(void); int main(void) { return f(); }"
STUBS = {
    3: "--- !tapi-tbd-v3\narchs: [ arm64 ]\nplatform: macosx\ninstall-name: /top.dylib\nexports:\n  - archs: [ arm64 ]\n    re-exports: [ /sub.dylib ]\n"
    "--- !tapi-tbd-v3\narchs: [ arm64 ]\nplatform: macosx\ninstall-name: /sub.dylib\nexports:\n  - archs: [ arm64 ]\n    symbols: [ _f ]\n...\n",
    4: stub("/top.dylib", more=f"reexported-libraries:\n  - targets: {STUB_TARGETS}\n    libraries: [ /sub.dylib ]")
    + stub("/sub.dylib", "_f"),
    5: json.dumps(
        {
            "tapi_tbd_version": 5,
            "main_library": {
                "target_info": [{"target": "arm64-macos"}],
                "install_names": [{"name": "/top.dylib"}],
                "reexported_libraries": [{"names": ["/sub.dylib"]}],
            },
            "libraries": [
                {
                    "target_info": [{"target": "arm64-macos"}],
                    "install_names": [{"name": "/sub.dylib"}],
                    "exported_symbols": [{"text": {"global": ["_f"]}}],
                }
            ],
        }
    ),
}


def returning(name, value, attribute=""):
    return build(f"{name}{value}.c", f"{attribute} int {name}(void) {{ return {value}; }}")


@pytest.mark.parametrize("version", STUBS)
def test_text_stubs_with_reexports(version):
    link_like_lld(build("main.c", CALLER), write("top.tbd", STUBS[version]))
    assert "_f (from top)" in run("llvm-nm", "-m", "out").out


def test_zigs_libsystem_works_unedited_and_a_damaged_cache_is_made_again():
    main = build("main.c", 'int puts(const char *); int main(void) { return puts(""); }')
    link(main, zigs_system_stub())
    first = Path("out").read_bytes()
    entries = list(Path("cache/ferrule/tbd").iterdir())
    assert entries and "_puts (from libSystem)" in run("llvm-nm", "-m", "out").out
    for entry in entries:
        entry.write_bytes(entry.read_bytes().replace(b"_puts", b"_putz"))
    link(main, zigs_system_stub())
    assert Path("out").read_bytes() == first


def test_archives_give_only_what_is_needed():
    library = archive("liba.a", returning("f", 1), returning("spare", 2))
    main = build("main.c", CALLER)
    link_like_lld("-L.", "-la", main)
    assert execute("out") == [1] and "_spare" not in symbols("out")
    assert "_f forced load of liba.a(f1.o)" in link(main, library, "-why_load").out
    for flags in (["-force_load", library], ["-all_load", library], [library, "-u", "_spare"]):
        link_like_lld(main, *flags)
        assert "_spare" in symbols("out")


def test_a_long_chain_of_members():
    template = Path(build("one.s", ".globl _a0000\n_a0000: b _b0000")).read_bytes()
    members = [
        write(f"{n}.o", template.replace(b"_a0000", b"_c%04d" % n).replace(b"_b0000", b"_c%04d" % (n + 1)))
        for n in range(1500)
    ]
    link("-e", "_c0000", archive("chain.a", *members), returning("c1500", 4))
    assert execute("out") == [4]


def test_objc_loads_categories():
    category = build("category.m", "@interface A @end\n@implementation A (B) - (void)b {} @end")
    arguments = "-dylib", archive("liba.a", category, returning("spare", 2)), "-undefined", "dynamic_lookup"
    link(*arguments, "-ObjC")
    assert "-[A(B) b]" in (names := run("llvm-nm", "out").out) and "_spare" not in names


def test_a_strong_definition_beats_a_weak_one():
    link_like_lld(build("main.c", CALLER), returning("f", 1, "__attribute__((weak))"), returning("f", 2))
    assert execute("out") == [2]


def test_frameworks_and_linker_options_under_a_root():
    write("sdk/System/Library/Frameworks/Kit.framework/Kit.tbd", stub("/Kit.framework/Kit", "_f"))
    main = build("main.s", '.linker_option "-framework", "Kit"\n.linker_option "-lmissing"\n.globl _main\n_main: b _f')
    link_like_lld(main, "-syslibroot", "sdk")
    assert "/Kit.framework/Kit" in dump("out", "--dylibs-used")
    assert "undefined symbol" in link(main, "-syslibroot", "sdk", "-ignore_auto_link", status=1).err


def test_binary_dylibs_reexport():
    link("-dylib", returning("f", 3), "-install_name", "@loader_path/libinner.dylib", output="libinner.dylib")
    link("-dylib", "-reexport_library", "libinner.dylib", output="libouter.dylib")
    link_like_lld(build("main.c", CALLER), "libouter.dylib")
    assert "_f (from libouter)" in run("llvm-nm", "-m", "out").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lists_as_people_save_them(encoding):
    Path(returning("f", 5)).rename("f é.o")
    for name, text in (
        ("files", f"{build('main.c', CALLER)}\n\nf é.o \n"),
        ("order", "# first\n_f\n"),
        ("exports", " _f # only\n"),
        ("line", "-filelist files\n"),
    ):
        write(name, text.replace("\n", "\r\n").encode(encoding))
    link("@line", "-order_file", "order", "-exported_symbols_list", "exports")
    assert execute("out") == [5] and symbols("out")["_f"] < symbols("out")["_main"]
    assert "_main" not in (exports := dump("out", "--exports-trie")) and "_f" in exports


def test_undefined_names_can_be_left_to_dyld():
    main = build("main.c", CALLER)
    for flags in (["-undefined", "dynamic_lookup"], ["-U", "_f"]):
        link_like_lld(main, *flags)
        assert "_f (dynamically looked up)" in run("llvm-nm", "-m", "out").out


def test_dependency_info():
    link(build("main.c", CALLER), "-L.", f"-l{archive('liba.a', returning('f', 1))[3]}", "-dependency_info", "info")
    entries = Path("info").read_bytes().split(b"\0")
    assert {b"\x10main.o", b"\x10./liba.a", b"\x11./liba.tbd", b"\x40out"} <= set(entries)


def test_a_reproduction_links_the_same():
    link(build("main.c", CALLER), archive("liba.a", returning("f", 1)), "--reproduce", "copy.tar")
    run("tar", "xf", "copy.tar")
    run("ld64.ferrule", "@response.txt", cwd="copy")
    assert Path("copy/out").read_bytes() == Path("out").read_bytes()


def test_reexports_are_found_through_the_links_rpath_and_may_form_a_cycle():
    def reexporting(own, other, *names):
        more = f"reexported-libraries:\n  - targets: {STUB_TARGETS}\n    libraries: [ '@rpath/lib{other}.dylib' ]"
        return write(f"deep/lib{own}.tbd", stub(f"@rpath/lib{own}.dylib", *names, more=more))

    first, _ = reexporting("a", "b"), reexporting("b", "a", "_f")
    link(build("main.c", CALLER), first, "-rpath", "deep")
    assert "_f (from liba)" in run("llvm-nm", "-m", "out").out


def test_what_a_weak_library_brings_in_is_weak_and_a_closed_one_stays_behind_it():
    more = f"reexported-libraries:\n  - targets: {STUB_TARGETS}\n    libraries: [ /usr/lib/libopen.dylib, /usr/lib/libclosed.dylib ]"
    closed = f"allowable-clients:\n  - targets: {STUB_TARGETS}\n    clients: [ top ]"
    text = (
        stub("/top.dylib", more=more)
        + stub("/usr/lib/libopen.dylib", "_f")
        + stub("/usr/lib/libclosed.dylib", "_g", more=closed)
    )
    link(build("main.c", "int f(), g(); int main() { return f() + g(); }"), "-weak_library", write("top.tbd", text))
    assert "weak external _f (from libopen)" in (names := run("llvm-nm", "-m", "out").out) and "_g (from top)" in names


def test_the_search_can_be_traced_and_a_framework_of_one_object_named_twice():
    write("Kit.framework/Kit", Path(returning("f", 3)).read_bytes())
    out = link(build("main.c", CALLER), "-F.", *["-framework", "Kit"] * 2, "--print-dylib-search").out
    assert out.startswith("searched ./Kit.framework/Kit.tbd, not found\nsearched ./Kit.framework/Kit, found\n")
    assert execute("out") == [3]


def test_exact_subtypes_can_be_demanded():
    arguments = build("main.c", "int main(void) { return 0; }", arch="x86_64"), write("a.tbd", stub("/a"))
    command = "ld64.ferrule", "-arch", "x86_64h", "-macos_version_min", "13.0", *arguments
    run(*command)
    assert "has nothing for x86_64h" in run(*command, env={"LD_DYLIB_CPU_SUBTYPES_MUST_MATCH": "1"}, status=1).err


def test_a_long_ring_of_reexports():
    more = f"reexported-libraries:\n  - targets: {STUB_TARGETS}\n    libraries: [ /l%d ]"
    ring = "".join(stub(f"/l{n}", *["_f"] * (n == 1199), more=more % ((n + 1) % 1200)) for n in range(1200))
    link(build("main.c", CALLER), write("ring.tbd", ring))
    assert "_f (from /l0)" in run("llvm-nm", "-m", "out").out


def test_more_inputs_than_can_be_open():
    small, mapped = build("small.s", ".data\n.byte 1"), build("mapped.s", ".data\n.space 17000")
    files = write("files", f"{small}\n" * 68_000 + f"{mapped}\n" * 2000)
    flags = "-arch", "arm64", "-macos_version_min", "13.0", "-dylib", "-filelist", files, "-o", "out"
    run("prlimit", "--nofile=1024", "ld64.ferrule", *flags)
    assert "%08x" % (68_000 + 2000 * 17_000) in dump("out", "--section-headers")


def test_whole_archives_do_not_depend_on_threads():
    source = "@interface A @end\n@implementation A (NAME) - (void)m {} @end\nchar NAME[1 << 20] = {1};"
    template = Path(build("one.m", source, "-DNAME=n0000")).read_bytes()
    library = archive("a.a", *(write(f"{n}.o", template.replace(b"n0000", b"n%04d" % n)) for n in range(9)))
    images = set()
    for flags in (["-all_load", "--threads=1"], ["-all_load", "--threads=3"], ["-ObjC", "--threads=3"]):
        link("-dylib", library, "-undefined", "dynamic_lookup", *flags)
        images.add(Path("out").read_bytes())
    assert len(images) == 1 and "_n0008" in symbols("out")
