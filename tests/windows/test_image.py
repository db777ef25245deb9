import struct
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.windows import (
    BARE,
    START,
    Image,
    assemble,
    compile_source,
    exports_of,
    import_library,
    imports_of,
    link,
    link_error,
    link_like_lld,
    map_symbols,
    read_object,
    wine,
)


def test_grouped_sections_sort_by_their_suffix():
    def pieces(name, *suffixes):
        return assemble(name, "".join(f'.section .list${s},"dr"\n.ascii "{s}{name}"\n' for s in suffixes))

    image = link_like_lld(assemble("main", START), pieces("1", "z", "m"), pieces("2", "m", "a"), *BARE)
    assert image.sections[".list"] == b"a2m1m2z1"


def test_initialiser_lists_stay_whole_whatever_their_permissions():
    pieces = (
        f'.section .CRT$X{name},"{flags}"\n.ascii "{name}"\n'
        for name, flags in zip("AUZ", ("dr", "dw", "dr"), strict=True)
    )
    assert link_like_lld(assemble("main", START + "".join(pieces)), *BARE).sections[".CRT"] == b"AUZ"


def test_zeros_that_are_merged_into_code_stay_zeros():
    link(assemble("main", START + '.section .zeros,"b"\n.zero 9000\n'), *BARE, "/merge:.zeros=.text")
    assert Image("out.exe").sections[".text"] == b"\xc3" + bytes(9000)


def test_merged_sections_and_attributes():
    main = assemble("main", START + '.section .one,"dr"\n.byte 1\n.section .two,"dr"\n.byte 2\n.bss\n.zero 9000\n')
    image = link_like_lld(main, *BARE, "/merge:.two=.one", "/merge:.one=.three", "/section:.three,RWS")
    assert image.sections[".three"] == b"\1\2" and image.flags[".three"] == 0xD000_0040
    assert len(image.sections[".data"]) == 9000 and len(image.data) < 4096
    assert "merged into itself" in link_error(main, *BARE, "/merge:.one=.two", "/merge:.two=.one")


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("/base:0x7ff00000000 /stack:0x200000,0x2000 /heap:65536", ["0x7FF00000000", "StackCommit: 8192"]),
        ("/subsystem:windows,6.2 /version:3.4", ["WINDOWS_GUI", "MinorSubsystemVersion: 2", "MajorImageVersion: 3"]),
        (
            "/fixed /nxcompat:no /highentropyva:no /tsaware:no /largeaddressaware:no /base:0x400000",
            ["RELOCS_STRIPPED", "[ (0x0)"],
        ),
        ("/align:8192 /filealign:4096", ["SectionAlignment: 8192", "FileAlignment: 4096"]),
        ("/integritycheck /allowbind:no /allowisolation:no /appcontainer /swaprun:cd,net", ["NO_BIND", "NET_RUN"]),
        ("/cetcompat", ["CET_COMPAT"]),
    ],
)
def test_header_flags(flags, shown):
    link_like_lld(assemble("main", START + ".data\n.quad main\n"), *BARE, *flags.split())
    headers = read_object("--file-headers", "--coff-debug-directory", "out.exe")
    assert all(text in headers for text in shown)


def test_every_relocation():
    fields = ".quad x+1\n.long x+2\n.rva x+3\n.secrel32 x+4\n.secidx x\n.quad fixed\n.secidx fixed\n.rva __ImageBase\n"
    code = "movl x(%rip), %eax\nmovb $1, x(%rip)\nmovl $1, x(%rip)\n"
    target = assemble("x", '.section .zzz,"dr"\n.zero 16\n.globl x\nx: .byte 0\n.globl fixed\nfixed = 0x1234\n')
    image = link_like_lld(assemble("main", f"{START}{code}.data\n{fields}"), target, *BARE, "/base:0x400000", "/fixed")
    x = image.rvas[".zzz"] + 16
    assert struct.unpack("<QIIIHQHI", image.sections[".data"]) == (
        x + 0x400001,
        x + 0x400002,
        x + 3,
        20,
        3,
        0x1234,
        4,
        0,
    )


def test_an_address_that_does_not_fit_is_an_error():
    assert "needs the address of main in 32 bits" in link_error(assemble("main", START + ".data\n.long main\n"), *BARE)


def test_base_relocations():
    link_like_lld(assemble("main", START + ".data\n.quad main, 0, __ImageBase\n.zero 5000\n.quad main\n"), *BARE)
    listed = read_object("--coff-basereloc", "out.exe")
    assert listed.count("DIR64") == 3 and "0x2010" in listed and "0x33A0" in listed


def test_the_exception_table_is_sorted():
    def function(name):
        return f'.section .text${name},"xr"\n.seh_proc {name}\n{name}: .seh_endprologue\nret\n.seh_endproc\n'

    image = link_like_lld(assemble("main", START), *(assemble(name, function(name)) for name in "cab"), *BARE)
    starts = [start for start, _, _ in struct.iter_unpack("<III", image.sections[".pdata"])]
    assert len(starts) == 3 and starts == sorted(starts)
    assert image.directories[3] == (image.rvas[".pdata"], 36)


def test_thread_local_storage():
    source = """
        #pragma section(".tls", read, write)
        #pragma section(".tls$ZZZ", read, write)
        __declspec(allocate(".tls")) char start; __declspec(allocate(".tls$ZZZ")) char end;
        unsigned _tls_index;
        const struct { void *start, *end, *index, *callbacks; int zeros, flags; } _tls_used = {&start, &end, &_tls_index};
        __declspec(thread) __declspec(align(64)) int counter = 41;
        int main(void) { return ++counter; }"""
    image = link_like_lld(
        compile_source("a.c", source), import_library("kernel32.dll", "Sleep"), "/include:Sleep", *BARE
    )
    assert image.read(*image.directories[9])[36:] == struct.pack("<I", 0x70_0000)
    wine("out.exe", status=42)


def test_a_dll_and_its_import_library():
    source = "__declspec(dllexport) int twice(int x) { return 2 * x; } int value = 20; int one(void) { return 1; }"
    flags = "/dll", "/noentry", "/export:value,DATA", "/export:uno=one,@7,NONAME", "/export:length=msvcrt.strlen"
    library = compile_source("library.c", source)
    link_like_lld(library, *flags, out="library.dll")
    assert exports_of("library.dll") == {"length": 8, "twice": 9, "value": 10}
    ours = read_object("library.lib")

    user = "__declspec(dllimport) int value; int twice(int), uno(void), length(char *);"
    main = compile_source("main.c", user + 'int main(void) { return twice(value) + uno() + length("abc"); }')
    for linker in ("ferrule-link", "lld-link"):
        run(linker, main, "library.lib", *BARE)
        wine("main.exe", status=44)
    run("x86_64-w64-mingw32-ld", main, "library.lib", "-e", "main", "-o", "gnu.exe")
    assert {"twice", "value", "length"} <= set(imports_of("gnu.exe"))
    run("lld-link", library, *flags, "/out:library.dll")
    assert ours == read_object("library.lib")


def test_a_cpp_function_is_exported_by_its_plain_name():
    link(compile_source("a.cpp", "int f(int x) { return x; }"), "/dll", "/noentry", "/export:f", out="a.dll")
    assert exports_of("a.dll") == {"f": 1} and "Symbol: __imp_?f@@YAHH@Z" in read_object("a.lib")


def test_too_many_exports():
    names = [f"f{n}" for n in range(65536)]
    source = "".join(f".globl {n}\n{n}:\n" for n in names) + '.section .drectve,"yn"\n'
    many = assemble("many", source + "".join(f'.ascii " /EXPORT:{name}"\n' for name in names))
    message = link_error(many, "/dll", "/noentry")
    assert "too many exports: 65,536" in message and "65,535" in message and "65,536 from many.obj" in message


def test_the_debug_directory_names_the_pdb():
    main = assemble("main", START)
    link(main, *BARE, "/debug")
    entry = read_object("--coff-debug-directory", "out.exe")
    guid = run("llvm-pdbutil", "dump", "--summary", "out.pdb").out.split("GUID: ")[1].split()[0]
    assert f"PDBGUID: {guid}" in entry and f"PDBFileName: {Path.cwd()}/out.pdb" in entry
    link(main, *BARE, "/debug", "/pdbaltpath:%_PDB%.%_EXT%")
    assert "PDBFileName: out.pdb.exe" in read_object("--coff-debug-directory", "out.exe")


def test_time_stamps():
    main = assemble("main", START)
    link(main, *BARE, env={"SOURCE_DATE_EPOCH": "1234"})
    assert Image("out.exe").time_stamp == 1234
    stamps = set()
    for source in (START, START + "nop\n"):
        link(assemble("main", source), *BARE, "/Brepro")
        stamps.add(Image("out.exe").time_stamp)
    assert len(stamps) == 2 and "Repro" in read_object("--coff-debug-directory", "out.exe")


def test_map_files():
    main = assemble("main", START + "helper: call f\n.data\n.globl x\nx: .long 1\n")
    inputs = main, import_library("some.dll", "f"), *BARE
    run("lld-link", *inputs, "/map:theirs.map")
    link(*inputs, "/map", "/lldmap:sections.map")
    wanted = ("main", "helper", "x", "f", "__imp_f")
    assert {name: map_symbols()[name] for name in wanted} == {name: map_symbols("theirs.map")[name] for name in wanted}
    assert (
        " 0001:00000000       main                       0000000140001000     main.obj" in Path("out.map").read_text()
    )
    assert (
        "00001000 00000006     4         main.obj:(.text)\n00001000 00000000     0                 main"
        in Path("sections.map").read_text()
    )


def test_a_map_can_go_to_standard_output():
    assert "main.obj:(.text)" in link(assemble("main", START), *BARE, "/lldmap:-").out


def test_time_and_summary():
    out = link(assemble("main", START), *BARE, "/debug", "/time", "/summary").out
    assert all(text in out for text in ("load inputs", "merge types", "total", "1 Input OBJ files", "1 Public symbol"))
