"""Bad input gets a message that names the file and the cause, and loses nothing."""

import random
from pathlib import Path

import pytest

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.linkers.macho.flags import FlagReader
from ferrule.linkers.macho.link import link as link_in_process
from ferrule.linkers.macho.options import Options
from tests.support.commands import write
from tests.support.macho import TARGETS, build, link

MAIN = "int main(void) { return 0; }"


def test_an_undefined_symbol_and_the_old_output():
    write("out", "old")
    main = build(
        "main.c", "int helpr(void);\nint helper(void) { return 1; }\nint main(void) {\n return helpr();\n}", "-g"
    )
    err = link(main, status=1).err
    assert "_helpr" in err and "main.c:4" in err and "main.o:(_main+" in err and "did you mean: _helper" in err
    assert Path("out").read_text() == "old" and not list(Path().glob(".ferrule*"))


def test_an_unwind_entry_far_outside_its_function():
    source = ".globl _main\n_main: ret\n.section __LD,__compact_unwind,regular,debug\n.quad _main + 0x200000000\n.long 4, 0\n.quad 0, 0"
    err = link(build("main.s", source), status=1).err
    assert "main.o" in err and "points far outside its target" in err


def test_a_duplicate_symbol():
    err = link(build("a.c", MAIN, "-g"), build("b.c", MAIN), status=1).err
    assert "duplicate symbol: _main" in err and "a.c:1" in err and "b.o" in err


def test_a_reference_that_is_out_of_range():
    source = ".globl _main\n_main: lea _far(%rip), %rax\n.zerofill __DATA,__bss,_gap,0x90000000\n.globl _far\n.zerofill __DATA,__bss,_far,4"
    err = link(build("main.s", source, arch="x86_64"), arch="x86_64", status=1).err
    assert "main.o:(_main+0x3): a SIGNED relocation to _far is out of range: its target is 24159" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-arch", "arm64e"], "arm64e is not supported"),
        (["-lnothing"], "library not found: -lnothing"),
        (["-bogus"], "unknown or unsupported flag: -bogus"),
        (["-headerpad", "lots"], "-headerpad: expected a hexadecimal number"),
        (["--lto-O4"], "expected a level from 0 to 3"),
        (["--lto-newpm-passes=dce"], "unknown or unsupported flag"),
        (["-plugin-opt=sample-profile=x"], "sample-profile=x is not supported"),
        (["-objc_abi_version", "1"], "only version 2"),
        (["-r", "--icf=all"], "-r cannot be used with --icf"),
        (["main.c"], "main.c: not an object"),
        (["bad.tbd"], "bad.tbd: malformed text stub"),
    ],
)
def test_refusals(flags, message):
    write("bad.tbd", "--- !tapi-tbd\ntargets: [")
    assert message in link(build("main.c", MAIN), *flags, status=1).err


def test_inputs_that_are_for_something_else():
    assert (
        "main.o is for ios, but the target is macos"
        in link(build("main.c", MAIN, "--target=arm64-apple-ios15"), status=1).err
    )
    assert "main.o is for arm64e" in link(build("main.c", MAIN, "--target=arm64e-apple-macos11"), status=1).err


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("mode", ["-dylib", "-r"])
def test_damaged_objects_never_crash(arch, mode):
    source = 'struct G { ~G(); }; void g(const char *); thread_local int t; int (*p)(); int f() { G x; g("text"); return t; }'
    good = Path(build("a.cpp", source, "-O1", arch=arch)).read_bytes()
    chance, refused = random.Random(1), 0
    for _ in range(300):
        data = bytearray(good)
        for _ in range(2):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        options = Options()
        flags = [
            "-arch",
            arch,
            "-platform_version",
            *TARGETS[arch][1:],
            mode,
            "-undefined",
            "dynamic_lookup",
            "-o",
            "out",
        ]
        FlagReader(options).read(
            [*flags, write("bad.o", bytes(data)), *["-dead_strip", "--icf=all"] * (mode == "-dylib")]
        )
        try:
            link_in_process(options, Diagnostics(), [])
        except FerruleError:
            refused += 1
    assert 0 < refused < 300
