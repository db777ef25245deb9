import random
import sys
from pathlib import Path

import pytest

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.formats.bitcode.writer import MemoryFile
from ferrule.ir.link import link as link_as_library
from ferrule.ir.link import link_modules
from ferrule.ir.listing import list_symbols
from ferrule.ir.load import Loader
from ferrule.ir.options import Input, Options, Resolution
from tests.support.commands import run, write
from tests.support.ir import compile_bitcode, disassemble, link, link_error, link_like_peer, modules

WITHOUT_LLVMLITE = "import sys; sys.modules['llvmlite'] = None; from ferrule.cli.ir_link import main; main()"


@pytest.mark.parametrize("mode", ["rc", "rcT"])
def test_an_archive_links_as_one_module(mode):
    main, *members = modules(
        "@p = global ptr @x\n@x = external global ptr",
        "@x = global ptr @y\n@y = external global i8",
        "@y = global i8 1",
        "@z = global i8 2",
    )
    run("llvm-ar", mode, "lib.a", *reversed(members))
    text = link("--only-needed", main, "lib.a")
    assert "@y = global i8 1" in text and "@z" not in text


def test_an_archive_member_that_is_not_bitcode():
    run("llvm-ar", "rc", "lib.a", *modules("@x = global i8 1"), write("notes.txt", "hello"))
    assert "lib.a(notes.txt): not bitcode" in link_error("lib.a")
    assert "@x" in link_like_peer("--ignore-non-bitcode", "lib.a")


def test_text_and_standard_streams():
    modules("@x = global i8 1", "@y = global i8 2")
    text = run("sh", "-c", "ferrule-ir-link - b.bc < a.ll | ferrule-ir-link -S -").out
    assert "@x = global i8 1\n@y = global i8 2" in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_files_as_editors_save_them(encoding):
    write("é x.ll", '; é\r\n@x = global [2 x i8] c"é"\r\n'.encode(encoding))
    write("args", '"é x.ll"\r\n-S\r\n-o=out.ll\r\n'.encode(encoding))
    run("ferrule-ir-link", "@args")
    assert r'c"\C3\A9"' in Path("out.ll").read_text()


def test_a_string_keeps_bytes_that_are_not_utf8():
    assert r'c"\E9"' in link(write("a.ll", b'@x = global [1 x i8] c"\xe9"'))


def test_empty_inputs():
    assert "@" not in link(write("empty.ll", ""), write("empty.a", "!<arch>\n"))


def test_a_file_of_several_modules():
    run("llvm-cat", "-b", *modules("@x = global i8 1", "@y = global i8 2"), "-o", "both.bc")
    assert "@x = global i8 1\n@y = global i8 2" in link("both.bc")


def test_only_text_and_old_bitcode_need_llvmlite():
    (current,) = modules("@x = global i8 1")
    file = MemoryFile()
    options = Options()
    loader = Loader(options)
    link_modules([Input(place) for place in loader.modules(loader.open(current))], file, options, Diagnostics())
    # The producer's name is a run of VBR6 characters, so the version is easiest to change as bits.
    bits = "".join(f"{byte:08b}"[::-1] for byte in file.data)
    two, one = ("".join(f"{chunk:06b}"[::-1] for chunk in (ord(digit) & 31 | 32, 1)) for digit in "21")
    bits = bits.replace(two + two, two + one, 1)
    write("old.bc", bytes(int(bits[at : at + 8][::-1], 2) for at in range(0, len(bits), 8)))
    run(sys.executable, "-c", WITHOUT_LLVMLITE, current, "-o", "out.bc")
    for arguments in (["old.bc", "-o", "out.bc"], ["a.ll", "-o", "out.bc"], [current, "-S"]):
        assert "pip install 'ferrule[ir]'" in run(sys.executable, "-c", WITHOUT_LLVMLITE, *arguments, status=1).err
    assert "@x = global i8 1" in link("old.bc")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n@x = globul i8 1", "bad:2:6:"),
        ("define i8 @f() {\n%a = add i8 %b, 1\n%b = add i8 1, 1\nret i8 %a }", "does not dominate"),
        (
            'define void @f() {\n%a = add i8 %a, 1\nret void }\n!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}',
            "bad: ",
        ),
        (b"\x7fELF\0\0\0", "bad: neither bitcode"),
        (b"BC\xc0\xde", "bad: the bitcode holds no module"),
    ],
)
def test_bad_input(content, message):
    assert message in link_error(write("bad", content))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no input files"),
        (["none.bc"], "cannot open none.bc"),
        (["--frob"], "unknown flag --frob"),
        (["--import=f:a.bc"], "not supported"),
    ],
)
def test_bad_arguments(arguments, message):
    assert message in link_error(*arguments)


def test_damaged_bitcode_is_refused_by_name_or_linked():
    source = "struct S { int a; virtual int f() { return a; } }; int g(int n) { try { return S().f(); } catch (...) { return n; } }"
    whole = Path(compile_bitcode("s.cpp", source, "-g")).read_bytes()
    options = Options()
    options.inputs, options.output = ["bad.bc"], "out.bc"
    options.unique_debug_types = options.warn_odr = True
    generator = random.Random(1)
    refused = 0
    for attempt in range(600):
        data = bytearray(whole)
        at = generator.randrange(64, len(data))  # past the producer's name, which would send the file to LLVM
        data[at] ^= 1 << generator.randrange(8)
        write("bad.bc", data[:at] if attempt % 10 == 0 else data)
        try:
            link_as_library(options, Diagnostics())
        except FerruleError as error:
            assert "bad.bc" in str(error)
            refused += 1
    assert refused > 100


def test_a_native_linker_hands_in_its_resolution():
    options = Options()
    loader = Loader(options)
    texts = (
        "@x = global i8 1\n@native = weak global i8 1\n@p = global [3 x ptr] [ptr @x, ptr @native, ptr @old]\n@old = external global i8",
        "$x = comdat any\n@x = linkonce_odr global i8 2, comdat\n@new = global i8 3\n@own = internal global i8 4",
    )
    first, second = (loader.modules(loader.open(path))[0] for path in modules(*texts))
    listed = [(symbol.name, symbol.is_defined, symbol.is_weak, symbol.comdat) for symbol in list_symbols(second)]
    assert listed == [(b"x", True, True, b"x"), (b"new", True, False, b"")]
    resolution = Resolution()
    resolution.prevailing = {b"p": first, b"x": second, b"new": second}
    resolution.internal = {b"new"}
    resolution.renamed = {b"old": b"new"}
    file = MemoryFile()
    link_modules([Input(first), Input(second)], file, options, Diagnostics(), resolution=resolution)
    text = disassemble(write("out.bc", file.data))
    for line in (
        "@x = weak_odr global i8 2",
        "@native = external global i8",
        "@new = internal global i8 3",
        "ptr @native, ptr @new]",
    ):
        assert line in text
