import json
import os
import random
import re
import struct
from contextlib import suppress
from pathlib import Path

import lief
import pytest

from ferrule.api import FerruleError, report
from ferrule.core.arena import Arena
from ferrule.report.names import readable
from ferrule.report.scopes import PathFinder
from ferrule.report.size.sizes import VIEWS
from tests.support import macho, windows
from tests.support.commands import run, write

MAIN = """
namespace app { extern const char table[]; int lookup(int); template <int N> struct Box { static const char bytes[N]; }; }
template <int N> const char app::Box<N>::bytes[N] = {1};
static int helper(int x) { return app::lookup(x); }
char zeros[5000];
int main(int n, char **) { return helper(n) + app::Box<320>::bytes[n] + app::Box<480>::bytes[n] + zeros[n]; }
"""
LIBRARY = "namespace app { extern const char table[SIZE] = {1}; int lookup(int x) { return table[x]; } }"


def pe_program(out="app.exe", linker="ferrule-link", size=1024, target=windows.MSVC):
    flags = "-g", "-gcodeview", f"-DSIZE={size}"
    folder = Path(out).parent
    main, member = (
        windows.compile_source(str(folder / name), source, *flags, target=target)
        for name, source in (("main.cpp", MAIN), ("table.cpp", LIBRARY))
    )
    run("llvm-lib", f"/out:{folder}/data.lib", member)
    run(linker, main, folder / "data.lib", *windows.BARE, "/debug", f"/out:{out}")
    return out


def macho_program(linker="ld64.ferrule", arch="arm64", *flags):
    main, member = (
        macho.build(name, source, "-g", "-DSIZE=1024", arch=arch)
        for name, source in (("main.cpp", MAIN), ("table.cpp", LIBRARY))
    )
    macho.link(main, macho.archive(f"lib{arch}.a", member), *flags, linker=linker, arch=arch, output=f"app-{arch}")
    return f"app-{arch}"


def measured(path):
    """Return the sizes in the file, by view and name, having checked that each view accounts for every byte."""
    sizes = report.size(path)
    for view in VIEWS:
        assert sum(row.file_size for row in sizes.by(view)) == os.path.getsize(path) == sizes.file_size
        assert sum(row.memory_size for row in sizes.by(view)) == sizes.memory_size
    return {view: {row.name: row.file_size for row in sizes.by(view)} for view in VIEWS}


def named(sizes, part):
    (size,) = (size for name, size in sizes.items() if part in name)
    return size


@pytest.mark.parametrize(
    ("linker", "target"), [("ferrule-link", windows.MSVC), ("lld-link", windows.MSVC), ("ferrule-link", windows.X86)]
)
def test_a_pe_image(linker, target):
    by = measured(path := pe_program(linker=linker, target=target))
    image = lief.PE.parse(path)
    for section in image.sections:
        assert by["section"].get(section.name, 0) == section.sizeof_raw_data
    assert (
        named(by["symbol"], "app::table") == 1024 and by["template"]["app::Box<>"] == 800 == by["scope"]["app::Box<>"]
    )
    code = dict(
        re.findall(
            r"_[GL]PROC32 \[size = \d+\] `(.*)`\n.*code size = (\d+)",
            run("llvm-pdbutil", "dump", "-symbols", "app.pdb").out,
        )
    )
    assert named(by["symbol"], "app::lookup") == int(code["app::lookup"])
    assert int(code["helper"]) <= by["symbol"]["helper"] < int(code["helper"]) + 16 and "main" in by["symbol"]
    assert by["namespace"]["app"] == 1024 + 800 + int(code["app::lookup"])
    contributions = re.findall(
        r"mod = (\d+), .*size = (\d+)", run("llvm-pdbutil", "dump", "-section-contribs", "app.pdb").out
    )
    assert (
        by["library"]["data.lib"]
        == by["object"]["data.lib(table.obj)"]
        == sum(int(size) for module, size in contributions if module == "1")
    )
    assert [row[1:3] for row in report.size(path).by("symbol") if "zeros" in row.name] == [(0, 5000)]


@pytest.mark.parametrize(
    ("linker", "arch"),
    [("ld64.ferrule", "arm64"), ("ld64.lld", "x86_64"), ("ld64.ferrule", "armv7"), ("apple", "arm64")],
)
def test_a_mach_o_image(linker, arch):
    by = measured(path := macho_program(macho.apples_linker() if linker == "apple" else linker, arch))
    image = lief.parse(path)
    for section in image.sections:
        assert by["section"][f"{section.segment_name},{section.name}"] == (section.size if section.offset else 0)
    assert by["section"]["[symbol names]"] == image.symbol_command.strings_size and "[other data]" not in by["section"]
    assert by["symbol"]["app::table"] == 1024 and by["template"]["app::Box<>"] == 800 and by["symbol"]["helper(int)"]
    assert (
        by["library"][f"lib{arch}.a"]
        == by["object"][f"lib{arch}.a(table.o)"]
        == 1024 + by["symbol"]["app::lookup(int)"]
    )


def test_a_universal_file_counts_each_slice():
    run("llvm-lipo", "-create", macho_program(), macho_program("ld64.ferrule", "x86_64"), "-output", "both")
    by = measured("both")
    assert by["symbol"]["app::table"] == 2048 and {"__TEXT,__text (arm64)", "__TEXT,__text (x86_64)"} <= set(
        by["section"]
    )


def test_a_stripped_symbol_is_not_added_to_the_one_before():
    whole = measured(macho_program())["symbol"]
    path = macho_program("ld64.ferrule", "arm64", "-x", "-S")
    stripped = measured(path)["symbol"]
    assert stripped["main"] == whole["main"] and stripped["[unnamed in __TEXT,__text]"] == whole["helper(int)"]
    assert "no debug map" in run("ferrule", "size", path).err


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "i686-pc-windows-msvc", "arm64", "x86_64"])
def test_the_command_on_a_tiny_program(triple):
    """These are also the fuzzers' seeds, so their files are small and lie in the test's own folder."""
    source = "namespace app { int table[9] = {1}; } int main() { return app::table[3]; }"
    if "windows" in triple:
        main = windows.compile_source("main.cpp", source, "-g", "-gcodeview", target=triple)
        windows.link(main, *windows.BARE, "/debug", "/pdbaltpath:%_PDB%", out="tiny.exe")
    else:
        macho.link(macho.build("main.cpp", source, "-g", arch=triple), arch=triple, output="tiny.exe")
    assert "app::table" in run("ferrule", "size", "tiny.exe").out


def test_finding_the_pdb():
    pe_program()
    Path("moved").mkdir()
    for name in ("app.exe", "app.pdb"):
        Path(name).rename(f"moved/{name}")
    assert report.size("moved/app.exe").warnings == []
    Path("moved/app.pdb").rename("kept.pdb")
    assert (
        "was not found" in run("ferrule", "size", "moved/app.exe").err
        and "data.lib" not in measured("moved/app.exe")["library"]
    )
    pe_program(size=64)  # its PDB is where the first image says that its own is
    assert "is from another link" in report.size("moved/app.exe").warnings[0]
    assert (
        "app.pdb is not the PDB of moved/app.exe"
        in run("ferrule", "size", "moved/app.exe", "--pdb", "app.pdb", status=1).err
    )
    assert "data.lib" in run("ferrule", "size", "moved/app.exe", "--pdb", "kept.pdb").out


def test_without_a_pdb_the_symbol_table_and_appended_data_are_found():
    source = ".text\n.globl main\nmain: ret\n.space 99\n.globl second\nsecond: .space 40\n"
    windows.link(windows.assemble("main", source), *windows.BARE, "/debug:symtab")
    with open("out.exe", "ab") as file:
        file.write(b"installer" * 10)
    by = measured("out.exe")
    assert (by["symbol"]["main"], by["symbol"]["second"]) == (100, 40) and by["section"]["[other data]"] >= 90


def test_what_grew_between_builds_in_different_folders():
    old, new = pe_program("old/app.exe"), pe_program("new/app.exe", size=1024 + 4096)
    document = json.loads(run("ferrule", "size", old, new, "--json").out)
    for view, name in (
        ("section", ".rdata"),
        ("library", "data.lib"),
        ("object", "data.lib(table.obj)"),
        ("namespace", "app"),
    ):
        assert [(row["name"], row["file_growth"]) for row in document["by"][view]] == [(name, 4096)]
    assert re.search(r"\+4,096 +1,024 +5,120 +\+4,096  .*app::table", run("ferrule", "size", old, new).out)
    assert re.search(r"-4,096 .*data.lib", run("ferrule", "size", new, old, "--by", "library").out)
    assert "No size differs" in run("ferrule", "size", old, old).out


def test_tables_and_json_add_up_however_few_rows_they_have():
    size = os.path.getsize(pe_program())
    table = run("ferrule", "size", "app.exe", "--by", "symbol", "-n", "2").out.splitlines()[3:]
    assert (
        len(table) == 3
        and "more]" in table[-1]
        and sum(int(line.split()[0].replace(",", "")) for line in table) == size
    )
    document = json.loads(run("ferrule", "size", "--json", "app.exe").out)
    assert set(document["by"]) == set(VIEWS) - {"scope"} and document["format"] == "PE x64"
    assert {sum(row["file_size"] for row in rows) for rows in document["by"].values()} == {size}


def test_a_name_cannot_command_the_terminal():
    Path(name := windows.assemble("main", windows.START + ".globl aXXXXXXXXz\naXXXXXXXXz: ret\n"))
    write(name, Path(name).read_bytes().replace(b"aXXXXXXXXz", b"a\x1b[2J\n\xff\xc3\xa9z"))
    windows.link(name, *windows.BARE, "/debug")
    assert r"a\x1b[2J\n\xfféz" in run("ferrule", "size", "out.exe").out
    assert r"\xff\xe9z" in run("ferrule", "size", "out.exe", env={"PYTHONIOENCODING": "ascii"}).out


def test_a_section_without_a_name():
    write("app.exe", Path(pe_program()).read_bytes().replace(b".text\0", bytes(6), 1))
    assert "" in measured("app.exe")["section"] and ".rdata" in run("ferrule", "size", "app.exe").out


def test_bad_input():
    pe_program()
    write("short.exe", Path("app.exe").read_bytes()[:1500])
    for arguments, message in (
        (["missing"], "cannot open missing"),
        (["main.cpp"], "main.cpp: not a PE or Mach-O"),
        ([write("empty", "")], "empty: not a PE or Mach-O"),
        ([write("A.class", struct.pack(">II", 0xCAFEBABE, 1) + bytes(40))], "A.class: not a PE or Mach-O"),
        ([macho.build("a.c", "int a;")], "a.o: an object, not a linked"),
        (["short.exe"], "a section extends past the end"),
        (["app.exe", "--pdb", "main.cpp"], "main.cpp: at offset 0x0: not a PDB"),
        (["--html", "app.pdb", "app.exe"], "app.pdb is a binary file"),
    ):
        assert message in run("ferrule", "size", *arguments, status=1).err


@pytest.mark.parametrize("damaged", ["app.exe", "app.pdb", "app-arm64"])
def test_damage_gives_an_error_or_sums_that_still_add_up(damaged):
    binary = macho_program() if damaged == "app-arm64" else pe_program()
    data, chance = Path(damaged).read_bytes(), random.Random(1)
    places = [at for at in range(1, len(data)) if data[at] or data[at - 1]]
    for _ in range(int(os.environ.get("DAMAGE_ROUNDS", 200))):
        changed = bytearray(data)
        for at in chance.sample(places, 3):
            changed[at] = chance.choice([0, 0xFF, 0x7F, chance.randrange(256)])
        write(damaged, changed)
        with suppress(FerruleError):
            measured(binary)


@pytest.mark.parametrize(
    ("name", "scope", "template"),
    [
        ("main", "", ""),
        ("void a::B<int, c::D<x>>::f<int>(e::F) const", "a B<>", "a B<>"),
        ("std::enable_if<(a > b) && c < d, x::Y*>::type a::f<int>(int)", "a", "a f<>"),
        ("decltype(x.y()) a::f<int>()", "a", "a f<>"),
        ("void (*a::f<int>(int))(char)", "a", "a f<>"),
        ("bool a::operator< <int>(b::C)", "a", ""),
        ("a::B::operator c::D const*() const", "a B", ""),
        ("a::operators::f()", "a operators", ""),
        ("a::f[abi:cxx11](int)::$_0::operator()() const", "a", ""),
        ("vtable for a::B<int>", "a B<>", "a B<>"),
        ("non-virtual thunk to a::B::f()", "a B", ""),
        ("a::x (.llvm.12)", "a", ""),
        ("public: virtual char const * __cdecl a::`anonymous namespace'::B::f(void)", "a (anonymous namespace) B", ""),
        ("const a::B::`vftable'{for `c::D'}", "a B", ""),
        ("int `void __cdecl a::f(void)'::`2'::x", "a", ""),
        ("`a::f'::`1'::filt$0", "a", ""),
        ('"a::b<c>"', "", ""),
        ("<alloc::vec::Vec<u8> as core::ops::Drop>::drop", "alloc vec Vec<>", "alloc vec Vec<>"),
        ("core::ptr::drop_in_place::<a::B>", "core ptr", "core ptr drop_in_place<>"),
        ("-[Window(Extras) close:]", "Window", ""),
    ],
)
def test_scopes(name, scope, template):
    assert [path.replace(b"\0", b" ").decode() for path in PathFinder(Arena()).scope_of(name)] == [scope, template]


def test_rusts_older_names_lose_their_escapes_and_hash():
    assert (
        readable(b"__ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", b"_") == "core::ptr::drop_in_place<u8>"
    )
