import struct
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    START,
    Image,
    assemble,
    comdat,
    compile_source,
    exports_of,
    import_library,
    imports_of,
    link,
    link_error,
    link_like_lld,
    wine,
)

CALLS_F = ".globl main\nmain: jmp f\n"
DEFINES_F = ".globl f\nf: movl $7, %eax\nret\n"


def test_bigobj():
    functions = "".join(comdat(f"f{n}", f"movl ${n}, %eax\nret") for n in range(66000))
    unwind = '.section .xdata,"dr",associative,f65999\n.long 0x600dcafe\n'
    big = assemble("big", f".globl main\nmain: jmp f65999\n{functions}{unwind}")
    assert Path(big).read_bytes()[:4] == b"\0\0\xff\xff"
    image = link_like_lld(big, *BARE, "/opt:ref,noicf")
    assert image.sections[".text"].endswith(b"\xb8" + struct.pack("<I", 65999) + b"\xc3")
    assert image.sections[".rdata"] == struct.pack("<I", 0x600DCAFE)


def test_more_relocations_than_fit_in_the_header():
    image = link_like_lld(assemble("a", START + ".data\n.rept 70000\n.quad main\n.endr\n"), *BARE)
    assert image.sections[".data"] == struct.pack("<Q", image.base + 0x1000) * 70000


@pytest.mark.parametrize(
    "archiver",
    [
        ["llvm-ar", "--format=gnu", "rc", "x.lib"],
        ["llvm-ar", "--format=bsd", "rc", "x.lib"],
        ["llvm-ar", "--thin", "rc", "x.lib"],
        ["llvm-ar", "rcS", "x.lib"],
        ["env", "SYM64_THRESHOLD=0", "llvm-ar", "--format=gnu", "rc", "x.lib"],
        ["llvm-lib", "/out:x.lib"],
        ["x86_64-w64-mingw32-ar", "rc", "x.lib"],
    ],
    ids=["gnu", "bsd", "thin", "no-index", "gnu64", "microsoft", "binutils"],
)
def test_archive_forms(archiver):
    unused = assemble("unused", ".globl g\ng: .byte 0xee\n")
    run(*archiver, unused, assemble("a_member_with_a_long_name", DEFINES_F))
    link(assemble("main", CALLS_F), "x.lib", *BARE, "/map")
    text = Image("out.exe").sections[".text"]
    assert b"\xb8\x07" in text and b"\xee" not in text
    assert "x:a_member_with_a_long_name.obj" in Path("out.map").read_text()


def test_members_of_a_thin_archive_are_relative_to_it():
    Path("libs/objects").mkdir(parents=True)
    run("llvm-ar", "--thin", "rc", "libs/x.lib", assemble("libs/objects/f", DEFINES_F))
    assert b"\xb8\x07" in link_like_lld(assemble("main", CALLS_F), "libs/x.lib", *BARE).sections[".text"]


def test_short_imports():
    library = import_library("some.dll", "zeta", "alpha", "by_number @9 NONAME", "variable DATA", "unused")
    other = import_library("other.dll", "beta")
    calls = "call zeta\ncall *__imp_alpha(%rip)\ncall beta\ncall by_number\nmovq __imp_variable(%rip), %rax\n"
    link_like_lld(assemble("main", f".globl main\nmain:\n{calls}"), library, other, *BARE)
    assert imports_of("out.exe") == ["alpha", "", "variable", "zeta", "beta"]


def test_long_and_short_imports_run_together():
    source = 'int puts(const char *); void ExitProcess(int); void main(void) { puts("both"); ExitProcess(3); }'
    main = compile_source("main.c", source, "-w")
    short = import_library("kernel32.dll", "ExitProcess")
    link_like_lld(main, short, "/usr/x86_64-w64-mingw32/lib/libmsvcrt.a", *BARE)
    assert wine("out.exe", status=3) == "both\n"


def test_directives():
    run("llvm-lib", "/out:the lib.lib", assemble("f", DEFINES_F))
    flags = r"/DEFAULTLIB:\"the lib\" -include:f /EXPORT:main /merge:.mine=.data /STACK:0x20000"
    main = assemble("main", f'{START}.section .mine,"dw"\n.long 5\n.section .drectve,"yn"\n.ascii "{flags}"\n')
    image = link_like_lld(main, *BARE)
    assert b"\xb8\x07" in image.sections[".text"] and image.sections[".data"] == b"\5\0\0\0"
    assert exports_of("out.exe") == {"main": 1}


def test_directives_may_start_with_a_byte_order_mark():
    link(assemble("main", START + '.section .drectve,"yn"\n.byte 0xef, 0xbb, 0xbf\n.ascii "/export:main"\n'), *BARE)
    assert exports_of("out.exe") == {"main": 1}


def test_a_directive_cannot_redirect_the_output():
    main = assemble("main", f'{START}.section .drectve,"yn"\n.ascii "/out:elsewhere.exe"\n')
    assert "main.obj: /out:elsewhere.exe is not allowed" in link_error(main, *BARE)


def test_mismatched_objects():
    one, two = (assemble(name, f'.section .drectve,"yn"\n.ascii "/FAILIFMISMATCH:crt={name}"\n') for name in "ab")
    message = link_error(one, two, "/dll", "/noentry")
    assert "b.obj" in message and "a.obj was built with crt=a" in message


DEFINITION = """\
; a comment
LIBRARY "my library" BASE=268435456
VERSION 3.14
HEAPSIZE 8192,4096

EXPORTS
    f @5
    renamed=f
    hidden=f @2 NONAME
    value DATA ; another comment
    secret=f PRIVATE
    sleep=kernel32.Sleep
"""
SAVED_AS = {
    "plain": str.encode,
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_definition_file(encode):
    objects = assemble("f", DEFINES_F + ".data\n.globl value\nvalue: .long 1\n")
    run("lld-link", "/dll", "/noentry", objects, f"/def:{write('clean.def', DEFINITION)}", "/timestamp:0")
    expected = Path("my library.dll").read_bytes()
    run("ferrule-link", "/dll", "/noentry", objects, f"/def:{write('x.def', encode(DEFINITION))}", "/timestamp:0")
    assert Path("my library.dll").read_bytes() == expected
    assert exports_of("my library.dll") == {"f": 5, "renamed": 6, "secret": 7, "sleep": 8, "value": 9}


def test_a_mistake_in_a_definition_file_has_its_line():
    write("x.def", "EXPORTS\n  f\n  g @70000\n")
    assert "x.def:3: 70000 does not fit in 16 bits" in link_error("/dll", assemble("f", DEFINES_F), "/def:x.def")


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_response_file(encode):
    assemble("a folder/café", START)
    write("inner.rsp", encode("/entry:main\n\n/subsystem:console\n"))
    write("outer.rsp", encode('"a folder/café.obj"\t@inner.rsp\n/out:"my program.exe"\n'))
    run("ferrule-link", "@outer.rsp", env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"})
    assert Image("my program.exe").sections[".text"] == b"\xc3"


def test_a_response_file_that_includes_itself():
    assert "a.rsp: the response file includes itself" in link_error("@" + write("a.rsp", "@a.rsp"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"BC\xc0\xde" + bytes(40), "holds no module"), (b"MZ" + bytes(90), "import library"), (b"", "not a COFF")],
)
def test_other_kinds_of_file_are_refused(content, cause):
    message = link_error(write("odd.obj", content), *BARE)
    assert "odd.obj: " in message and cause in message


def test_another_machine_is_refused():
    assert "a.obj: cannot link for arm;" in link_error(assemble("a", "nop", "thumbv7-windows-msvc"), *BARE)
