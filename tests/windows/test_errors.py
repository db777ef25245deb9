import os
import random
import re
import stat
import struct
from pathlib import Path

import pytest

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.linkers.pe.link import link as link_in_process
from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    MINGW,
    MSVC,
    START,
    assemble,
    compile_source,
    import_library,
    link,
    link_error,
    options_for,
)

DEBUG_FORMATS = {
    "codeview": (MSVC, "-g", "-gcodeview"),
    "dwarf-4": (MINGW, "-gdwarf-4"),
    "dwarf-5": (MINGW, "-gdwarf-5"),
}


@pytest.mark.parametrize("debug", DEBUG_FORMATS.values(), ids=DEBUG_FORMATS)
def test_an_undefined_symbol(debug):
    source = "namespace io { void log(int); }\ninline void helper() {\n  io::log(1);\n}\nint main() {\n  helper();\n  io::log(2);\n}"
    user = compile_source("user.cpp", source, *debug[1:], target=debug[0])
    near = compile_source("near.cpp", 'namespace io { void log(long) {} } extern "C" void __main() {}', target=debug[0])
    message = link_error(user, near, *BARE, "/lldmingw")
    assert re.search(r"error: undefined symbol: .*io::log\(int\)", message)
    assert re.search(r"referenced by .*user.cpp:3\n>>> +user.obj:\(.*helper\(", message)
    assert re.search(r"referenced by .*user.cpp:7\n>>> +user.obj:\(main\)", message)
    assert re.search(r"did you mean: .*io::log\(long\)\n>>> defined in near.obj", message)


@pytest.mark.parametrize(
    ("wanted", "defined", "suggestion"),
    [
        ("recieve_data", "receive_data", "receive_data"),
        ("createwindow", "CreateWindow", "CreateWindow"),
        ("_Z5parsei", "parse", 'extern "C" parse'),
        ("something", "unrelated", None),
    ],
)
def test_suggestions(wanted, defined, suggestion):
    message = link_error(assemble("a", f"{START}call {wanted}\n.globl {defined}\n{defined}: ret\n"), *BARE)
    assert re.findall("did you mean: (.*)", message) == ([suggestion] if suggestion else [])


@pytest.mark.parametrize("debug", DEBUG_FORMATS.values(), ids=DEBUG_FORMATS)
def test_a_duplicate_symbol(debug):
    one = compile_source("one.cpp", "int twice(int x) { return 2 * x; }", *debug[1:], target=debug[0])
    two = compile_source("two.cpp", "\n\nint twice(int x) { return x + x; }", *debug[1:], target=debug[0])
    message = link_error(one, two, "/dll", "/noentry")
    assert re.search(r"duplicate symbol: .*twice\(int\)\n.*one.cpp:1\n.*one.obj\n.*two.cpp:3\n.*two.obj", message)


def test_the_error_limit():
    main = assemble("a", START + "".join(f"call missing{n}\n" for n in range(30)))
    assert link_error(main, *BARE).count("undefined symbol") == 20
    assert link_error(main, *BARE, "/errorlimit:0").count("undefined symbol") == 30


def test_damage_is_one_line_with_file_member_offset_and_cause():
    data = bytearray(Path(assemble("member", START)).read_bytes())
    run("llvm-ar", "rc", "x.lib", "member.obj")
    archive = bytearray(Path("x.lib").read_bytes())
    struct.pack_into("<I", archive, archive.index(data) + 20 + 20, 0xFFFF)  # where the first section's bytes are
    message = link_error(write("x.lib", archive), *BARE)
    assert (
        message
        == "ferrule-link: error: x.lib(member.obj): at offset 0x28: a section extends past the end of the file\n"
    )


@pytest.mark.parametrize("victim", ["a.obj", "b.lib", "some.lib"])
def test_damaged_inputs_never_crash(victim):
    source = "struct S { virtual int f(); int a; }; int g(), h(); inline int i() { return g() + h(); } int main() { S s; return i(); }"
    compile_source("a.cpp", source + "int S::f() { return a; }", "-g", "-gcodeview", "-fno-rtti", "-O1", "-fno-inline")
    run(
        "llvm-lib",
        "/out:b.lib",
        compile_source("b.cpp", "__declspec(dllexport) int g() { return 1; }", "-g", "-gcodeview"),
    )
    import_library("some.dll", "?h@@YAHXZ")
    options = options_for(
        "a.obj", "b.lib", "some.lib", *BARE, "/debug:full,dwarf", "/opt:ref,icf", "/map", "/out:out.exe"
    )
    link_in_process(options, Diagnostics())
    original, generator, refused = Path(victim).read_bytes(), random.Random(1), 0
    for _ in range(int(os.environ.get("FERRULE_DAMAGED_INPUTS", 400))):
        data = bytearray(original[: generator.randrange(len(original))] if generator.random() < 0.1 else original)
        for _ in range(generator.randint(1, 3) if data else 0):
            data[generator.randrange(len(data))] = generator.choice(
                [0, 1, 0x10, 0x7F, 0x80, 0xFF, generator.randrange(256)]
            )
        write(victim, data)
        try:
            link_in_process(options, Diagnostics())
        except FerruleError:
            refused += 1
    assert refused > 20


def test_a_failed_link_leaves_the_old_outputs():
    good = assemble("good", START), *BARE, "/debug", "/export:main"
    link(*good)
    bad_types = assemble("bad", '.section .debug$T,"dr"\n.long 4, 0xffff\n')
    undefined = assemble("undefined", "call missing\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for extra in (bad_types, undefined, "/map:missing/out.map"):
        link_error(*good, extra)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_output_to_a_device_does_not_replace_it():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    link(assemble("a", START), *BARE, out="pipe")
    assert os.read(reader, 2) == b"MZ" and stat.S_ISFIFO(os.stat("pipe").st_mode)
    os.close(reader)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("/WINMD", "/WINMD: this flag is not supported"),
        ("/opt:lldltocg0=2", "not supported"),
        ("/machine:x86", "a.obj: this is for x64, but /MACHINE is for x86"),
        ("/machine:arm64ec", "cannot link for arm64ec"),
        ("/machine:arm", "cannot link for arm; the supported machines are x64, x86 and arm64"),
        ("/opt:noltoanything", "noltoanything is not supported"),
        ("/debugtype:coff", "expected one of cv, fixup, pdata"),
        ("/stub:a.obj", "a.obj: not a DOS program"),
        ("/vfsoverlay:a.s", "a.s: not an overlay"),
        ("/export:main,NONAME", "/EXPORT:main,NONAME: NONAME needs an ordinal before it"),
        ("/debgu", "unknown flag; did you mean /debug?"),
        ("-frobnicate", "unknown flag"),
        ("/base:12", "a multiple of 64 KiB"),
        ("/missing/a.obj", "cannot open /missing/a.obj: No such file or directory"),
    ],
)
def test_flags_that_cannot_be_honoured(flag, message):
    assert message in link_error(assemble("a", START), *BARE, flag)


def test_harmless_flags_are_accepted():
    assert not link(
        assemble("a", START), *BARE, "/NOLOGO", "/WINMD:NO", "/MANIFEST:NO", "/INCREMENTAL:NO", "/TLBID:1"
    ).err


def test_the_engine_is_a_library(capfd):
    options = options_for(assemble("a", START + '.section .drectve,"yn"\n.ascii "/export:main"\n'), *BARE)
    before = dict(vars(options.copy()))
    assert link_in_process(options, Diagnostics()).counts["Input objects"] == 1
    assert vars(options) == before
    with pytest.raises(FerruleError, match="undefined symbol: other"):
        link_in_process(options_for("a.obj", *BARE, "/include:other"), Diagnostics())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("target", [MSVC, MINGW])
@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        ("struct S { int a; };", "struct S { int a, b; };", "size: 4 and 8 bytes"),
        ("struct S { int a, b; };", "struct S { int b, a; };", "their members, starting at a and b"),
        ("struct S { int a; };", "struct S { float a; };", "their members, starting at a"),
        ("enum S { x, y };", "enum S { x, y = 5 };", "their members, starting at y"),
        ("struct S { int a; };", "struct S { int a; int f(); };", None),
        ("namespace { struct S { int a; }; }", "namespace { struct S { char c; }; }", None),
    ],
)
def test_differing_definitions(target, first, second, difference):
    objects = [
        compile_source(
            f"{name}.cpp", f"{text} void *{name}() {{ static S s; return &s; }}", "-g", "-gcodeview", target=target
        )
        for name, text in (("one", first), ("two", "\n" + second))
    ]
    warnings = link(*objects, "/dll", "/noentry", "/debug", "/warn-odr").err
    pattern = rf".*two definitions of S differ in {difference}\n.*one.cpp:1, in one.obj\n.*two.cpp:2, in two.obj\n"
    assert re.fullmatch(pattern, warnings) if difference else not warnings


def test_an_object_compiled_for_microsofts_ltcg_is_refused():
    anonymous = bytes.fromhex("0000ffff 0100 6486 00000000 38feb30ca5d9ab4dac9bd6b6222653c2") + bytes(32)
    assert "a.obj: only Microsoft's linker can read an object compiled with /GL" in link_error(
        write("a.obj", anonymous)
    )


def test_a_name_cannot_send_commands_to_the_terminal():
    main = assemble("main", START + ".data\n.quad missing_name\n")
    Path(main).write_bytes(Path(main).read_bytes().replace(b"missing_name", b"\x1b[2Jand\rmore"))
    assert r"undefined symbol: \x1b[2Jand\rmore" in link_error(main, *BARE)
