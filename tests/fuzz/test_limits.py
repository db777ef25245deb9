"""Small inputs that ask for endless work get a quick answer."""

import os
import zlib

import pytest

from tests.support import macho, windows
from tests.support.commands import peak_memory, run, write
from tests.support.profiles import Function, name_list, raw_profile, uleb
from tests.support.store import make_build

LIMITS = "prlimit", f"--as={2 << 30}", "--cpu=10"
DEEP = 20_000
MACOS = "ld64.ferrule", "-arch", "arm64", "-platform_version", "macos", "13", "13", "-dylib"


def refusal(*command):
    return run(*LIMITS, *command, status=1).err


@pytest.mark.parametrize("program", ["ferrule-link", "ld64.ferrule", "ferrule-profdata"])
def test_response_files_that_double_at_each_level(program):
    for level in range(30):
        write(f"{level}.rsp", f"@{level + 1}.rsp @{level + 1}.rsp")
    write("30.rsp", "")
    assert ".rsp: more than 10000 response files" in refusal(program, "@0.rsp")


def test_names_that_inflate_beyond_their_stated_size():
    bomb = zlib.compress(bytes(20 << 20), 5)
    for stated, copies, cause in ((10, 1, "stated size"), (1 << 40, 1, "names"), (20 << 20, 60, "more than 1 GiB")):
        names = (uleb(stated) + uleb(len(bomb)) + bomb) * copies
        sound = raw_profile([Function("f", [1])])
        listed = name_list(["f"])
        size = len(listed).to_bytes(8, "little")
        data = sound[:56] + sound[56:].replace(size, len(names).to_bytes(8, "little"), 1).replace(listed, names)
        error = refusal("ferrule-profdata", "show", write("bomb.profraw", data + bytes(-len(data) % 8)))
        assert "bomb.profraw" in error and cause in error


def test_the_store_fits_a_limit_on_address_space():
    for sort in ("elf5", "mac4"):
        make_build(sort, [sort, "mingw"])
        run(*LIMITS, "ferrule", "store", "--dir", "store", "--threads", "2", "add", sort, sort)
    run(*LIMITS, "ferrule", "store", "--dir", "store", "--threads", "2", "restore", "mac4", "out")


def test_a_huge_common_symbol():
    assert "huge.o" in refusal(*MACOS, macho.build("huge.s", ".comm _huge, 0x100000000"))


def laughs():
    levels = "".join(f"l{n}: &l{n} [*l{n - 1}, *l{n - 1}, *l{n - 1}]\n" for n in range(1, 40))
    return f"l0: &l0 [a]\n{levels}"


@pytest.mark.parametrize(
    "text",
    [
        macho.stub("/a", more="x: " + "[" * DEEP + "]" * DEEP + "\n"),
        macho.stub("/a", more=laughs() + "reexported-libraries:\n  - targets: *l39\n    libraries: *l39\n"),
        macho.stub("/a", more="x: " + "[" * 500_000),
        macho.stub("/a", more="x:\n" + "- " * 500_000),
        '{"tapi_tbd_version": 5, "main_library": ' + "[" * DEEP + "]" * DEEP + "}",
    ],
    ids=["nested", "aliases", "brackets", "dashes", "nested json"],
)
def test_stubs_that_nest_without_end(text):
    result = run(*LIMITS, *MACOS, write("a.tbd", text), status=None)
    assert result.status == 0 or (result.status == 1 and "a.tbd" in result.err)


def test_a_long_chain_of_reexports():
    def more(number):
        return f"reexported-libraries:\n  - targets: {macho.STUB_TARGETS}\n    libraries: [ /l{number + 1} ]\n"

    chain = [macho.stub(f"/l{number}", more=more(number)) for number in range(1500)]
    assert "/l" in refusal(*MACOS, write("a.tbd", "".join(chain)), "-u", "_missing")


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("/manifestinput:", "<a>" * DEEP + "</a>" * DEEP),
        ("/manifestinput:", "<!DOCTYPE a [<!ENTITY l0 'ha'>" + "".join(f"<!ENTITY l{n} '&l{n - 1};&l{n - 1};'>" for n in range(1, 40)) + "]><a>&l39;</a>"),
        ("/vfsoverlay:", "{'version': 0, 'roots': " + "[" * DEEP + "]" * DEEP + "}"),
        ("/vfsoverlay:", "roots: &all [{name: a, type: directory, contents: *all}]"),
    ],
    ids=["nested manifest", "entities", "nested overlay", "overlay in itself"],
)  # fmt: skip
def test_manifests_and_overlays_that_nest_without_end(flag, text):
    command = "ferrule-link", "/dll", "/noentry", "/manifest:embed", windows.assemble("a", "nop")
    assert "endless" in refusal(*command, flag + write("endless", text))


def test_a_thin_archive_that_holds_itself():
    run("llvm-ar", "rcT", "a.a", write("b.a", "text"))
    with open("a.a", "rb") as file:
        write("b.a", file.read())
    assert "b.a" in refusal("ferrule-link", "/dll", "/noentry", "/machine:x64", "/wholearchive:b.a")
    assert "b.a" in refusal("ferrule-lib", "b.a", "/out:c.lib")
    assert "b.a" in refusal("ferrule-ir-link", "b.a", "-o", "out.bc")
    assert run(*LIMITS, *MACOS, "-force_load", "b.a", status=None).status in (0, 1)


def link_of_stored_zeros(size):
    """The zeros come before other data in their section, so the image must hold them."""
    source = f'.section .big$a,"bw"; .zero {size}; .section .big$b,"dw"; .byte 1'
    return "ferrule-link", "/dll", "/noentry", "/out:out.dll", "/merge:.big=.data", windows.assemble("zeros", source)


def test_zeros_that_the_image_must_hold_take_little_memory():
    size = 800 << 20
    baseline = peak_memory(*link_of_stored_zeros(1))
    assert peak_memory(*link_of_stored_zeros(size)) < baseline + size // 2
    assert os.path.getsize("out.dll") > size
    os.remove("out.dll")


def test_an_image_that_does_not_fit_in_memory_names_its_largest_part():
    error = refusal(*link_of_stored_zeros(2_100_000_000))
    assert "out of memory for an image" in error and "2100000000 bytes, is from zeros.obj" in error
