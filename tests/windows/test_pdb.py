import re
import struct
from pathlib import Path

import pytest

from tests.support.codeview import record, with_codeview
from tests.support.commands import run, write
from tests.support.pdb import Pdb, differences, kind_of, records
from tests.support.windows import BARE, START, Image, assemble, compile_source, import_library, link, link_error, wine

S_SKIP, S_END, S_GPROC32, S_BLOCK32, S_UDT = 0x7, 0x6, 0x1110, 0x1103, 0x1108
LF_MODIFIER, LF_POINTER = 0x1001, 0x1002


def compare_with_lld(*arguments, **options):
    run("lld-link", *arguments, "/debug", "/out:out.exe")
    Path("out.pdb").rename("lld.pdb")
    link(*arguments, "/debug")
    assert list(differences("out.pdb", "lld.pdb", **options)) == []
    return run("llvm-pdbutil", "dump", "--all", "out.pdb").out


@pytest.mark.parametrize("flag", ["/opt:noref", "/opt:ref"])
def test_a_cpp_program_has_the_same_pdb_as_with_lld(program, flag):
    dump = compare_with_lld(*program, flag)
    kinds = (
        "S_INLINESITE",
        "S_GPROC32 ",
        "S_LTHREAD32",
        "S_CONSTANT",
        "S_PROCREF",
        "S_PUB32",
        "LF_VBCLASS",
        "LF_MFUNC_ID",
    )
    assert all(kind in dump for kind in kinds) and "S_GPROC32_ID" not in dump
    wine("out.exe", status=29)


def test_folding_keeps_every_functions_records(program):
    compare_with_lld(*program, "/opt:ref,icf", addresses=False)
    wine("out.exe", status=29)


def test_objects_for_microsofts_runtime_and_imports():
    source = "int f(int); struct S { int a; } s; static int g(int x) { { int y = x; return f(y); } } int main(void) { return g(s.a); }"
    run("llvm-lib", "/out:x.lib", compile_source("a.c", source, "-g", "-gcodeview", "-ffunction-sections"))
    dump = compare_with_lld("x.lib", import_library("some.dll", "f"), *BARE, "/pdbsourcepath:C:\\src")
    assert all(text in dump for text in ("Import:some.dll", "S_THUNK32", "S_COFFGROUP", "S_SECTION", "C:\\src\\x.lib"))


def test_scopes_know_their_parents_and_ends():
    source = "int main(void) { int a = 1; { int b = a; { int c = b; a = c; } } return a; }"
    link(compile_source("a.c", source, "-g", "-gcodeview"), *BARE, "/debug")
    symbols = next(Pdb("out.pdb").modules())[2]
    offsets = [4 + sum(map(len, symbols[:n])) for n in range(len(symbols))]
    opened = [
        (at, *struct.unpack_from("<II", s, 4))
        for at, s in zip(offsets, symbols, strict=True)
        if kind_of(s) in (S_GPROC32, S_BLOCK32)
    ]
    ends = [at for at, symbol in zip(offsets, symbols, strict=True) if kind_of(symbol) == S_END]
    assert [parent for _, parent, _ in opened] == [0, opened[0][0], opened[1][0]]
    assert [end for _, _, end in opened] == ends[::-1]


def test_an_unknown_symbol_kind_is_skipped_with_one_warning():
    symbols = record(0x7ABC, b"secret") + record(S_END, b"") + record(S_UDT, struct.pack("<I", 0x74) + b"kept\0")
    objects = with_codeview("a", symbols=symbols, code=START), with_codeview("b", symbols=symbols)
    warnings = link(*objects, *BARE, "/debug").err.splitlines()
    assert warnings == ["ferrule-link: warning: a.obj: symbol records of the unknown kind 0x7abc are skipped"]
    pdb = Pdb("out.pdb")
    assert next(pdb.modules())[2] == [record(S_SKIP, bytes(8)), record(S_SKIP, b"")]
    assert [b"kept" in found for found in pdb.globals()[1]] == [True]


def test_forward_references_and_unpadded_records():
    def pointer(to):
        return record(LF_POINTER, struct.pack("<II", to, 0x1000C))

    const_int = record(LF_MODIFIER, struct.pack("<IH", 0x74, 1))
    backward = with_codeview("b", types=const_int + pointer(0x1000) + pointer(0x1001))
    link(with_codeview("a", types=pointer(0x1001) + pointer(0x1002) + const_int, code=START), backward, *BARE, "/debug")
    padded = record(LF_MODIFIER, struct.pack("<IH", 0x74, 1) + b"\xf2\xf1")
    assert list(records(Pdb("out.pdb").types(2)[0])) == [padded, pointer(0x1000), pointer(0x1001)]
    circle = with_codeview("c", types=pointer(0x1001) + pointer(0x1000), code=START)
    assert re.search(
        r"c.obj: at offset 0x\w+: type records name each other in a circle", link_error(circle, *BARE, "/debug")
    )


def test_a_pdb_larger_than_one_free_page_map_interval():
    types = b"".join(record(0x1605, bytes(4) + b"%d" % n + bytes(60000)) for n in range(300))
    write("types.bin", types)
    big = assemble("a", START + '.section .debug$T,"dr"\n.long 4\n.incbin "types.bin"\n')
    for page_size in (4096, 8192):
        link(big, *BARE, "/debug", f"/pdbpagesize:{page_size}")
        assert len(list(records(Pdb("out.pdb").types(4)[0]))) == 300
        assert "Showing 300 records" in run("llvm-pdbutil", "dump", "--ids", "out.pdb").out


def test_the_bytes_do_not_depend_on_threads_or_time(program):
    for flags in ([], ["/opt:ref,icf"]):
        outputs = set()
        for threads in (1, 2, 8, 8):
            link(*program, *flags, "/Brepro", f"/threads:{threads}")
            outputs.add((Path("out.exe").read_bytes(), Path("out.pdb").read_bytes()))
        assert len(outputs) == 1 and Image("out.exe").time_stamp
