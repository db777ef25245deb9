import struct
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    MINGW,
    START,
    Image,
    assemble,
    comdat,
    link,
    link_error,
    link_like_lld,
    map_symbols,
)

USES_X = START + ".data\n.quad x\n"


def data_comdat(name, selection, contents):
    return assemble(name, comdat("x", f".byte {contents}", selection, ".rdata", "dr"))


def defining(name, symbol, byte, more=""):
    return assemble(name, f'.section .rdata,"dr"\n.globl {symbol}\n{symbol}: .byte {byte}\n{more}')


def library(name, *members):
    Path(name).parent.mkdir(exist_ok=True)
    run("llvm-ar", "rc", name, *members)
    return name


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (("discard", "1"), ("discard", "2, 2"), b"\1"),
        (("same_size", "1"), ("same_size", "2"), b"\1"),
        (("same_contents", "1"), ("same_contents", "1"), b"\1"),
        (("largest", "1"), ("largest", "2, 2"), b"\2\2"),
        (("largest", "1, 1"), ("largest", "2"), b"\1\1"),
        (("discard", "1"), ("largest", "2, 2"), b"\2\2"),
        (("one_only", "1"), ("one_only", "1"), None),
        (("same_size", "1"), ("same_size", "2, 2"), None),
        (("same_contents", "1"), ("same_contents", "2"), None),
        (("discard", "1"), ("same_contents", "1"), None),
    ],
)
def test_comdat_selection(first, second, kept):
    inputs = assemble("main", USES_X), data_comdat("a", *first), data_comdat("b", *second), *BARE
    if kept is None:
        run("lld-link", *inputs, status=1)
        assert "duplicate symbol: x" in link_error(*inputs)
    else:
        assert link_like_lld(*inputs).sections[".rdata"] == kept
        link(*inputs, "/opt:noref")
        assert Image("out.exe").sections[".rdata"] == kept


def test_associated_sections_share_their_parents_fate():
    def with_child(name, byte):
        child = f'.section .child,"dr",associative,x\nlabel: .byte {byte}\n.section .grand,"dr",associative,label\n.byte {byte}\n'
        return assemble(name, comdat("x", "ret") + child)

    image = link_like_lld(assemble("main", USES_X), with_child("a", 1), with_child("b", 2), *BARE)
    assert image.sections[".child"] == image.sections[".grand"] == b"\1"


def test_a_reference_into_a_discarded_section_is_an_error():
    loser = assemble("b", comdat("x", "inside: ret") + ".data\n.quad inside\n")
    message = link_error(assemble("main", USES_X), assemble("a", comdat("x", "ret")), loser, *BARE)
    assert "b.obj: the relocation at .data+0x0 refers to inside, whose section was discarded" in message


def test_weak_externals():
    weak = assemble("weak", '.section .rdata,"dr"\n.weak x\nx: .byte 1\n')
    main = assemble("main", USES_X)

    def chosen(*inputs):
        image = link_like_lld(main, *inputs, *BARE)
        return image.read(struct.unpack("<Q", image.sections[".data"])[0] - image.base, 1)

    assert chosen(weak) == b"\1"
    assert chosen(weak, defining("strong", "x", 2)) == b"\2"
    assert chosen(weak, library("x.lib", "strong.obj")) == b"\1"


def test_an_undefined_weak_symbol_is_null():
    image = link_like_lld(assemble("main", ".weak x\n" + USES_X + ".text\ncall x\n"), *BARE)
    assert image.sections[".data"] == bytes(8) and ".reloc" not in image.sections


def test_commons():
    small, large = assemble("a", ".comm x, 4\n.comm y, 1\n"), assemble("b", ".comm x, 100, 7\n.comm z, 4\n", MINGW)
    link(assemble("main", USES_X), small, large, defining("c", "z", 9), *BARE, "/map")
    symbols, image = map_symbols(), Image("out.exe")
    assert symbols["x"] % 128 == 0 and symbols["y"] == symbols["x"] + 100
    assert image.read(symbols["z"] - image.base, 1) == b"\x09"


def test_alternate_names():
    main, fallback = assemble("main", USES_X), library("x.lib", defining("fallback", "fallback", 1))
    names = "/alternatename:x=middle", "/alternatename:middle=fallback"
    assert link_like_lld(main, fallback, "/alternatename:x=fallback", *BARE).sections[".rdata"] == b"\1"
    link(main, fallback, *names, *BARE)
    assert Image("out.exe").sections[".rdata"] == b"\1"
    assert link_like_lld(main, fallback, defining("real", "x", 2), *names, *BARE).sections[".rdata"] == b"\2"


@pytest.mark.parametrize("step", [1, -1])
def test_a_very_long_chain_of_alternate_names(step):
    names = ["x", *(f"n{number}" for number in range(50_000)), "fallback"]
    flags = [f"/alternatename:{name}={default}" for name, default in pairwise(names)][::step]
    arguments = assemble("main", USES_X), f"@{write('names.rsp', ' '.join(flags))}", *BARE
    link(*arguments, defining("fallback", "fallback", 1))
    assert Image("out.exe").sections[".rdata"] == b"\1"
    assert "undefined symbol: x" in link_error(*arguments, "/alternatename:fallback=x")


def test_members_load_in_llds_order():
    first = library("first.lib", defining("y1", "y", 1), defining("x1", "x", 2, ".quad z, y\n"))
    second = library("second.lib", defining("x2", "x", 3), defining("z2", "z", 4, ".quad w\n"), defining("y2", "y", 5))
    link_like_lld(first, assemble("main", USES_X), second, defining("w", "w", 6), *BARE)
    loaded = link(first, "main.obj", second, "w.obj", *BARE, "/verbose").err.split()[2::3]
    assert [name for name in loaded if name.endswith((".obj", ")"))] == [
        *("main.obj", "w.obj"),
        *("first.lib(x1.obj)", "second.lib(z2.obj)", "first.lib(y1.obj)"),
    ]


def test_default_libraries():
    library("libs/mixedcase.lib", defining("x", "x", 1))
    main = assemble("main", USES_X + '.section .drectve,"yn"\n.ascii "/DEFAULTLIB:MixedCase"\n')
    link(main, "/libpath:libs", *BARE)
    link(main, *BARE, env={"LIB": "nowhere;libs"})
    assert Image("out.exe").sections[".rdata"] == b"\1"
    assert "cannot find MixedCase.lib, which main.obj asks for" in link_error(main, *BARE)
    for flag in ("/nodefaultlib", "/nodefaultlib:MIXEDCASE.lib"):
        assert "undefined symbol: x" in link_error(main, "/libpath:libs", flag, *BARE)


@pytest.mark.parametrize(
    "flags", [["/wholearchive:x.lib"], ["x.lib", "/wholearchive"], ["x.lib", "/wholearchive:x.lib"]]
)
def test_whole_archives(flags):
    library("x.lib", defining("a", "a", 1), defining("b", "b", 2))
    assert link_like_lld(assemble("main", START), *flags, *BARE).sections[".rdata"] == b"\1\2"


@pytest.mark.parametrize("function", ["main", "wmain", "WinMain", "wWinMain"])
def test_the_entry_point_and_subsystem_follow_from_the_program(function):
    starts = [f"{name}CRTStartup" for name in ("main", "wmain", "WinMain", "wWinMain")]
    runtime = library("crt.lib", *(assemble(name, f'.globl {name}\n{name}: .asciz " {name}"\n') for name in starts))
    image = link_like_lld(assemble("program", f".globl {function}\n{function}: ret\n"), runtime)
    assert image.sections[".text"].endswith(f" {function}CRTStartup\0".encode())


def test_dllimport_of_a_local_function():
    inputs = assemble("main", ".globl main\nmain: call *__imp_x(%rip)\n"), defining("x", "x", 1), *BARE
    image = link_like_lld(*inputs)
    assert image.sections[".rdata"][8:] == struct.pack("<Q", image.base + image.rvas[".rdata"])
    assert "LNK4217" in link(*inputs).err and not link(*inputs, "/ignore:4217").err
    assert "LNK4217" in link_error(*inputs, "/wx")


def test_force():
    result = link(assemble("main", USES_X), defining("a", "y", 1), defining("b", "y", 2), *BARE, "/force")
    assert "warning: undefined symbol: x" in result.err and "warning: duplicate symbol: y" in result.err
    assert Image("out.exe").sections[".data"] == bytes(8)


def test_msvcs_labels_in_a_discarded_comdat():
    """The label comes before the function's own symbol, and a handler that was not tied to it refers to it."""
    source = '.section .text,"xr",discard,x\n.def "$LN7"; .scl 6; .endef\n.globl x\nx: nop\n"$LN7": ret\n'
    source += '.section .text$x,"xr"\nlea "$LN7"(%rip), %rax\n'
    data = bytearray(Path(assemble("a", source)).read_bytes())
    (table,) = struct.unpack_from("<I", data, 8)
    leader, label = data.index(b"x\0\0\0\0\0\0\0", table), data.index(b"$LN7", table)
    data[leader : leader + 18], data[label : label + 18] = data[label : label + 18], data[leader : leader + 18]
    relocation = struct.Struct("<IIH").pack
    data = data.replace(relocation(3, (label - table) // 18, 4), relocation(3, (leader - table) // 18, 4))
    assert not link(assemble("main", USES_X), write("a.obj", data), write("b.obj", data), *BARE).err
    assert Image("out.exe").sections[".text"].count(b"\x90\xc3") == 1


def test_the_build_id_replaces_the_profiling_runtimes_placeholder():
    placeholder = comdat("__buildid", ".zero 16", section=".bss", flags="bw")
    link(assemble("main", START + placeholder + ".data\n.quad __buildid\n"), *BARE, "/build-id")
    image = Image("out.exe")
    rva = struct.unpack_from("<Q", image.sections[".data"])[0] - image.base
    assert image.read(rva - 4, 4) == b"RSDS" and any(image.read(rva, 16))
