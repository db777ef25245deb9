"""Inputs that compilers seldom write: each links rightly, or is refused by name."""

import json
import struct
from pathlib import Path

import pytest

from ferrule.core.errors import FormatError
from ferrule.formats.dwarf.line_programs import DW_LNS_ADVANCE_LINE
from ferrule.formats.dwarf.lines import find_line
from ferrule.formats.macho.commands import LoadCommands
from ferrule.formats.macho.constants import (
    CPU_TYPE_ARM64,
    LC_DATA_IN_CODE,
    LC_DYLD_EXPORTS_TRIE,
    LC_ID_DYLIB,
    LC_LINKER_OPTIMIZATION_HINT,
    MH_DYLIB,
    MH_OBJECT,
)
from tests.support.commands import run, write
from tests.support.macho import build, link, link_like_lld, stub
from tests.support.macho_images import dump, has_valid_signature, sections, symbols

MAIN = ".globl _main\n.p2align 2\n_main: ret\n"


def link_within(memory, *arguments, status=0):
    target = "-arch", "arm64", "-macos_version_min", "13.0"
    return run("prlimit", f"--as={memory}", "ld64.ferrule", "--threads=1", *target, *arguments, status=status)


def refusal(*arguments, **options):
    err = link(*arguments, status=1, **options).err
    assert "Traceback" not in err
    return err


def table_offset(data, kind):
    return struct.unpack_from("<I", data, data.index(struct.pack("<II", kind, 16)) + 8)[0]


@pytest.mark.parametrize("mode", ["-execute", "-r"])
def test_data_in_code_that_is_nowhere(mode):
    data = bytearray(Path(build("a.s", f"{MAIN}.data_region\n.long 1\n.end_data_region")).read_bytes())
    struct.pack_into("<I", data, at := table_offset(data, LC_DATA_IN_CODE), 0x1000)
    assert f"a.o: at offset {at:#x}: a hint or an entry for data in code" in refusal(write("a.o", bytes(data)), mode)


@pytest.mark.parametrize(
    ("kind", "table"), [(LC_DATA_IN_CODE, bytes(8)), (LC_LINKER_OPTIMIZATION_HINT, b"\7\2\0\4\0\0\0\0")]
)
def test_tables_of_an_object_without_sections(kind, table):
    commands = LoadCommands(8)
    commands.add(kind, 48, len(table))
    empty = write("empty.o", commands.with_header(CPU_TYPE_ARM64, 0, MH_OBJECT, 0) + table)
    assert "empty.o: at offset" in refusal(empty, build("a.s", MAIN))


INITIALIZERS = ".section __DATA,__mod_init_func,mod_init_funcs\n"
MANY_SEGMENTS = "".join(f".section __S{number},__s\n.p2align 3\n.quad _main\n" for number in range(16))
LONG_FUNCTION = ".section __LD,__compact_unwind,regular,debug\n.quad _main\n.long -1, 0x02000000\n.quad 0, 0"
FAR_POINTER = ".zerofill __DATA,__a,_a,0xf0000000\n.zerofill __DATA,__b,_b,0xf0000000\n.section __Z,__z\n.quad _main"


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (INITIALIZERS + ".long _main", [], "list of initializers"),
        (INITIALIZERS + ".quad _main - 0x10000", [], "list of initializers"),
        (".data\n.quad _main + 0x1000000000", [], "past the 64 GiB"),
        (FAR_POINTER, [], "more than 4 GiB into the image"),
        (MANY_SEGMENTS, ["-no_fixup_chains"], "past the 16 segments"),
        (LONG_FUNCTION, [], "past the 4 GiB that can be unwound"),
        (".section __LINKEDIT,__mine\n.quad 1", [], "cannot go in __LINKEDIT"),
        (".section __PAGEZERO,__mine\n.quad 1", [], "cannot go in __PAGEZERO"),
        (".globl _alias\n_alias = _nothing", ["-U", "_nothing"], "cannot make _alias an alias of _nothing"),
    ],
    ids=["narrow", "outside", "target", "place", "segments", "function", "linkedit", "page zero", "alias"],
)
def test_what_an_image_cannot_hold_is_blamed_on_its_object(source, flags, cause):
    err = refusal(build("odd.s", MAIN + source), *flags)
    assert "odd.o" in err and cause in err


def test_a_huge_alignment_takes_no_memory():
    first = build("a.s", f"{MAIN}.data\n.quad 1")
    data = bytearray(Path(build("b.s", ".data\n.globl _far\n_far: .quad 2")).read_bytes())
    struct.pack_into("<I", data, data.index(b"__data\0") + 52, 29)
    link_within(1 << 29, "-no_adhoc_codesign", first, write("b.o", bytes(data)), "-o", "out")
    with open("out", "rb") as image:
        image.seek(symbols("out")["_far"] - (1 << 32))
        assert image.read(8) == struct.pack("<Q", 2)


def test_a_gap_that_is_left_as_a_hole_is_signed():
    link_like_lld(build("a.s", f"{MAIN}.data\n.quad 1"), build("b.s", ".data\n.p2align 21\n.quad 2"))
    assert has_valid_signature("out")


@pytest.mark.parametrize("order", [1, -1])
def test_a_common_block_keeps_the_strictest_alignment(order):
    objects = [build("strict.s", ".comm _x, 8, 6"), build("large.s", ".comm _x, 16, 2")][::order]
    link(build("main.s", f"{MAIN}.comm _first, 4, 2"), *objects)
    assert symbols("out")["_x"] % 64 == 0


def test_strings_that_are_renamed_into_code_leave_it_its_unwinding():
    main = build("main.c", 'void report(const char *); int main(void) { report("text"); return 0; }')
    link(main, "-rename_section", "__TEXT", "__cstring", "__TEXT", "__text")
    assert "__TEXT,__unwind_info" in sections("out")
    assert f"{symbols('out')['_main']:016x}" in dump("out", "--function-starts")


@pytest.mark.parametrize(
    "first", [".zerofill __DATA,__x,_a,8", '.section __DATA,__x,cstring_literals\n.asciz "abc"', ".section __DATA,__x"]
)
def test_merged_sections_of_different_kinds_lose_nothing(first):
    second = '.section __DATA,__x,regular,no_dead_strip\n_b: .ascii "kept"\n.subsections_via_symbols'
    link("-r", build("a.s", first), build("b.s", second), output="merged.o")
    link(build("main.s", MAIN), "merged.o", "-dead_strip")
    assert sections("out")["__DATA,__x"][2].endswith(b"kept")


def test_a_renamed_segments_boundaries_follow_it():
    source = f"{MAIN}.section __A,__a\n.quad segment$start$__A, segment$end$__A"
    link_like_lld(build("main.s", source), "-rename_segment", "__A", "__B")


def test_thin_archives_make_a_universal_file():
    for arch in ("x86_64", "arm64"):
        run("llvm-ar", "rcsT", f"{arch}.a", build(f"{arch}.s", MAIN, arch=arch))
    link("-arch", "x86_64", "x86_64.a", "arm64.a")
    assert run("llvm-lipo", "-archs", "out").out.split() == ["arm64", "x86_64"]


def test_a_trie_that_stands_for_gigabytes():
    def offset(value):
        return bytes([value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80, value >> 14])

    edge, count = b"a" * (1 << 20), 4000
    trie = b"\0\1" + edge + b"\0" + offset(len(edge) + 6)
    trie += b"".join(b"\2\0\0\1a\0" + offset(len(trie) + 9 * (number + 1)) for number in range(count)) + b"\0\0"
    commands = LoadCommands(8)
    commands.add_dylib(LC_ID_DYLIB, "/big.dylib")
    commands.add(LC_DYLD_EXPORTS_TRIE, 256, len(trie))
    write("big.dylib", commands.with_header(CPU_TYPE_ARM64, 0, MH_DYLIB, 0).ljust(256, b"\0") + trie)
    err = link_within(1 << 31, "big.dylib", status=1).err
    assert "big.dylib" in err and "far longer than the trie" in err


def version_5(install_name):
    library = {"target_info": [{"target": "arm64-macos"}], "install_names": [{"name": install_name}]}
    return json.dumps({"tapi_tbd_version": 5, "main_library": library})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"---\n# {']' * 100_000}\na: {'[' * 100_000}{']' * 100_000}", "nest"),
        (stub("/a", "*a", more="x: &a _f"), "alias"),
        (stub("/a", "[ _f ]"), "holds something else"),
        (stub("/a", "_f").replace("[ _f ]", "_f"), "holds something else"),
        (stub("/a", '"_f\\0_g"'), "null character"),
        (version_5("/a\ud800"), "surrogates"),
    ],
    ids=["deep", "alias", "inner list", "no list", "null", "surrogate"],
)
def test_malformed_stubs(text, cause):
    err = refusal(build("main.s", MAIN), write("a.tbd", text))
    assert "a.tbd: malformed text stub" in err and cause in err


@pytest.mark.parametrize(("tag", "underscore"), [("!tapi-tbd-v1", "_"), ("!tapi-tbd-v2", "_"), ("!tapi-tbd-v3", "")])
def test_classes_in_early_stubs(tag, underscore):
    text = (
        f"--- {tag}\narchs: [ arm64 ]\nplatform: macosx\ninstall-name: /a.dylib\nexports:\n  - archs: [ arm64 ]\n"
        f"    objc-classes: [ {underscore}A ]\n    objc-ivars: [ {underscore}A._x ]\n...\n"
    )
    link_like_lld(build("main.s", f"{MAIN}.data\n.quad _OBJC_CLASS_$_A, _OBJC_IVAR_$_A._x"), write("a.tbd", text))


def test_a_line_tables_unit_is_not_read_past_its_end():
    def unit(program):
        header = bytes([1, 1, 1, 0, 1, 13]) + bytes(12) + bytes(4)  # with no directories or files
        body = struct.pack("<HHI", 5, 8, len(header)) + header + program
        return struct.pack("<I", len(body)) + body

    with pytest.raises(FormatError):
        find_line(unit(bytes([DW_LNS_ADVANCE_LINE])) + unit(b""), b"", lambda _: None, (0, 0))


def test_counts_of_one_call_in_several_objects_add_up():
    functions = "".join(f".globl _{name}\n.p2align 2\n_{name}: ret\n" for name in "abc")
    calls = ".cg_profile _a, _c, 50\n.cg_profile _b, _c, 40\n.subsections_via_symbols"
    link_like_lld(build("a.s", MAIN + functions + calls), build("b.s", "_d: bl _b\nbl _c\n.cg_profile _b, _c, 40"))
    assert symbols("out")["_c"] == symbols("out")["_b"] + 4


def test_the_end_of_the_linkers_tables_has_no_address():
    message = link(build("main.s", f"{MAIN}.data\n.quad segment$end$__LINKEDIT"), status=1).err
    assert "main.o: segment$end$__LINKEDIT has no address" in message
