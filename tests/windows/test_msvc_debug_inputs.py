"""No MSVC is at hand, so these objects are put together from records, and lld-link says what they mean."""

import struct
from pathlib import Path

import pytest

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.formats.pdb import page_sizes
from ferrule.linkers.pe.link import link as link_in_process
from tests.support.codeview import record, with_codeview
from tests.support.commands import run, write
from tests.support.pdb import Pdb, kind_of, records
from tests.support.windows import BARE, START, assemble, compile_source, link, options_for

LF_MODIFIER, LF_POINTER, LF_ARGLIST, LF_PROCEDURE, LF_FUNC_ID, LF_STRING_ID = (
    0x1001,
    0x1002,
    0x1201,
    0x1008,
    0x1601,
    0x1605,
)
LF_TYPESERVER2, LF_PRECOMP, LF_ENDPRECOMP = 0x1515, 0x1509, 0x14
S_UDT, S_GPROC32_ID, S_PROC_ID_END, S_OBJNAME = 0x1108, 0x1147, 0x114F, 0x1101


def constant(of):
    return record(LF_MODIFIER, struct.pack("<IH", of, 1) + b"\xf2\xf1")


def pointer(to):
    return record(LF_POINTER, struct.pack("<II", to, 0x1000C))


def named_type(name, index):
    return record(S_UDT, struct.pack("<I", index) + name + b"\0")


def meaning(path):
    return run("llvm-pdbutil", "dump", "--types", path).out


@pytest.fixture
def client():
    """An object whose types are in `server.pdb`, which it expects on a Windows drive."""
    function = record(LF_ARGLIST, bytes(4)) + record(LF_PROCEDURE, struct.pack("<IBBHI", 0x1001, 0, 0, 0, 0x1002))
    ids = record(LF_STRING_ID, bytes(4) + b"ns\0\xf1") + record(
        LF_FUNC_ID, struct.pack("<II", 0x1004, 0x1003) + b"fun\0"
    )
    link(
        with_codeview("all", types=constant(0x74) + pointer(0x1000) + function + ids, code=START),
        *BARE,
        "/debug",
        "/pdb:server.pdb",
    )
    server = record(LF_TYPESERVER2, Pdb("server.pdb").guid + struct.pack("<I", 1) + b"C:\\build\\server.pdb\0")
    procedure = record(S_GPROC32_ID, bytes(24) + struct.pack("<I7x", 0x1001) + b"fun\0\0") + record(S_PROC_ID_END, b"")
    Path("objects").mkdir()
    return with_codeview("objects/client", types=server, symbols=named_type(b"P", 0x1001) + procedure)


@pytest.mark.parametrize("folder", ["objects", "out"])
def test_a_type_server_beside_the_object_or_the_output(client, folder):
    Path("out").mkdir()
    Path("server.pdb").rename(f"{folder}/server.pdb")
    first = with_codeview("first", types=constant(0x70), code=START)
    assert not link(first, client, *BARE, "/debug", out="out/a.exe").err
    pdb = Pdb("out/a.pdb")
    types, ids = (list(records(pdb.types(stream)[0])) for stream in (2, 4))
    (procedure, _) = list(pdb.modules())[1][2]
    assert kind_of(types[struct.unpack_from("<I", procedure, 28)[0] - 0x1000]) == LF_PROCEDURE
    assert struct.unpack_from("<I", ids[1], 4)[0] == 0x1000 and len(types) == 5
    assert any(
        types[struct.unpack_from("<I", found, 4)[0] - 0x1000] == pointer(0x1000)
        for found in pdb.globals()[1]
        if kind_of(found) == S_UDT
    )


def test_a_missing_or_stale_type_server_only_warns(client):
    main = assemble("main", START)
    Path("server.pdb").unlink()
    assert (
        "client.obj: its types are in C:\\build\\server.pdb, which is neither"
        in link(main, client, *BARE, "/debug").err
    )
    Path("out.pdb").rename("server.pdb")
    assert "another version of" in link(main, client, *BARE, "/debug").err


def test_precompiled_types():
    def signed(signature):
        return record(S_OBJNAME, struct.pack("<I", signature) + b"x\0\0\0")

    header = with_codeview(
        "header",
        types=constant(0x74) + pointer(0x1000) + record(LF_ENDPRECOMP, struct.pack("<I", 77)),
        symbols=signed(77),
    )
    write("header.obj", Path(header).read_bytes().replace(b".debug$T", b".debug$P"))
    precompiled = record(LF_PRECOMP, struct.pack("<III", 0x1000, 2, 77) + b"C:\\b\\header.obj\0")
    user = with_codeview(
        "user", types=precompiled + pointer(0x1001), symbols=signed(77) + named_type(b"PP", 0x1002), code=START
    )
    run("lld-link", user, header, *BARE, "/debug", "/pdb:lld.pdb")
    assert not link(user, header, *BARE, "/debug").err
    assert list(records(Pdb("out.pdb").types(2)[0])) == [constant(0x74), pointer(0x1000), pointer(0x1001)]
    assert meaning("out.pdb") == meaning("lld.pdb")
    assert "no input is the version of header.obj" in link(user, *BARE, "/debug").err


def test_attached_files():
    flags = (
        "/natvis:" + write("Types.natvis", "<AutoVisualizer/>"),
        "/sourcelink:" + write("link.json", '{"documents": {}}'),
    )
    link(assemble("main", START), *BARE, "/debug", *flags)
    pdb = Pdb("out.pdb")
    assert pdb.streams[pdb.named_streams()[b"sourcelink$1"]] == b'{"documents": {}}'
    shown = run("llvm-pdbutil", "pretty", "-native", "-injected-sources", "-injected-source-content", "out.pdb").out
    assert "Types.natvis (17 bytes)" in shown and "<AutoVisualizer/>" in shown


def test_a_stripped_pdb():
    main = compile_source(
        "a.c", "struct Secret { int x; } hidden; int main(void) { int local = 1; return local; }", "-g", "-gcodeview"
    )
    link(main, *BARE, "/debug", "/pdbstripped:public.pdb")
    full, stripped = Pdb("out.pdb"), Pdb("public.pdb")
    assert stripped.guid == full.guid and stripped.publics() == full.publics()
    assert "Is stripped: true" in run("llvm-pdbutil", "dump", "--all", "public.pdb").out
    assert not any(text in Path("public.pdb").read_bytes() for text in (b"Secret", b"local", b"a.c\0"))


def test_the_page_size_grows_with_the_pdb(monkeypatch):
    monkeypatch.setattr(page_sizes, "MAX_PAGES", 100)
    write("types.bin", b"".join(record(LF_STRING_ID, bytes(4) + b"%d" % n + bytes(60000)) for n in range(15)))
    big = assemble("a", START + '.section .debug$T,"dr"\n.long 4\n.incbin "types.bin"\n')
    link_in_process(options_for(big, *BARE, "/debug"), Diagnostics())
    assert "Block Size: 16384" in run("llvm-pdbutil", "dump", "--summary", "a.pdb").out


def test_type_servers_that_share_a_guid_are_told_apart_by_path():
    clients = []
    for name, base in ("a", 0x74), ("b", 0x70):
        link(with_codeview("all", types=constant(base), code=START), *BARE, "/debug", f"/pdb:{name}.pdb")
        write(f"{name}.pdb", Path(f"{name}.pdb").read_bytes().replace(Pdb(f"{name}.pdb").guid, bytes(range(16))))
        server = record(LF_TYPESERVER2, bytes(range(16)) + struct.pack("<I", 1) + f"{name}.pdb\0\0\0".encode())
        clients.append(with_codeview(name, types=server, symbols=named_type(name.encode(), 0x1000)))
    assert not link(assemble("main", START), *clients, *BARE, "/debug").err
    pdb = Pdb("out.pdb")
    assert list(records(pdb.types(2)[0])) == [constant(0x74), constant(0x70)]
    assert {found[4:9] for found in pdb.globals()[1] if kind_of(found) == S_UDT} == {b"\0\x10\0\0a", b"\1\x10\0\0b"}


def test_too_many_modules_are_refused(monkeypatch):
    monkeypatch.setattr("ferrule.linkers.pe.debuginfo.pdb.MAX_MODULES", 2)
    inputs = assemble("a", START), assemble("b", "")
    with pytest.raises(FerruleError, match=r"a\.pdb: 3 modules; a PDB holds at most 2"):
        link_in_process(options_for(*inputs, *BARE, "/debug"), Diagnostics())
    assert not Path("a.exe").exists()
