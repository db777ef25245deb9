"""Inputs at the limits of their formats, and those whose counts promise far more than they hold."""

import re
import struct
from pathlib import Path

import pytest

from ferrule.formats.coff import constants as coff
from ferrule.formats.coff.object_writer import ObjectWriter
from ferrule.linkers.pe.debuginfo.source_files import FullPaths
from tests.support.commands import run, write
from tests.support.windows import BARE, START, Image, assemble, compile_source, imports_of, link, link_error

SUBDIRECTORY = NAMED = 0x8000_0000


def object_with(name, data, relocations=(), characteristics=coff.READ_ONLY_DATA):
    writer = ObjectWriter(coff.IMAGE_FILE_MACHINE_AMD64)
    writer.add_symbol(name, writer.add_section(name, characteristics, data, relocations), coff.IMAGE_SYM_CLASS_STATIC)
    return write("odd.obj", writer.finish())


def test_bitcode_with_more_comdats_than_a_plain_object_has_sections():
    comdats = (f"$v{n} = comdat any\n@v{n} = linkonce_odr global i8 7, comdat\n" for n in range(66_000))
    run("opt", "--mtriple=x86_64-pc-windows-msvc", write("many.ll", "".join(comdats)), "-o", "many.bc")
    run("ferrule-lib", "/out:many.lib", "many.bc")
    assert "v65999 in many.bc" in run("llvm-nm", "--print-armap", "many.lib").out
    link("many.lib", "/dll", "/noentry", "/machine:x64", "/export:v65999,DATA")
    assert b"\7" in Image("out.exe").sections[".data"]


def test_a_chain_of_associated_sections_is_limited_in_either_order():
    writer, count = ObjectWriter(coff.IMAGE_FILE_MACHINE_AMD64), 1000
    for number in range(1, count):
        writer.add_section(b".text", coff.CODE | coff.IMAGE_SCN_LNK_COMDAT, b"")
        record = struct.pack("<12xHB3x", number + 1, coff.IMAGE_COMDAT_SELECT_ASSOCIATIVE)
        writer.add_symbol(b".text", number, coff.IMAGE_SYM_CLASS_STATIC, aux=record)
    writer.add_comdat(b".text", coff.CODE, b"main", size=1)
    assert re.search("a.obj: .* associated too deeply", link_error(write("a.obj", writer.finish()), *BARE))


def directory(*entries):
    return struct.pack("<14xH", len(entries)) + b"".join(struct.pack("<II", *entry) for entry in entries)


@pytest.mark.parametrize(
    "tree",
    [
        directory(*[(1, SUBDIRECTORY)] * 30_000),
        directory(*[(NAMED | 0x10000 + 2 * n, SUBDIRECTORY | 0x8000) for n in range(1000)]).ljust(0x10000, b"\0")
        + b"\xff" * 0x21000,
    ],
    ids=["directories", "names"],
)
def test_resource_directories_that_overlap(tree):
    assert "odd.obj: the resource directories overlap" in link_error(
        assemble("a", START), object_with(b".rsrc", tree), *BARE
    )


def test_resources_whose_data_overlap():
    tree = directory((1, SUBDIRECTORY | 24)) + directory((1, SUBDIRECTORY | 48)) + directory((1, 80), (2, 80))
    tree += struct.pack("<II8x", 96, 1000) + bytes(1000)
    odd = object_with(b".rsrc", tree, [(80, 0, coff.IMAGE_REL_AMD64_ADDR32NB)])
    assert "odd.obj: the resources' data overlap" in link_error(assemble("a", START), odd, *BARE)


def res_file(*names):
    def entry(kind, name):
        key = struct.pack("<hH", -1, name) if isinstance(name, int) else f"{name}\0".encode("utf-16-le")
        return struct.pack("<IIhH", 0, 28 + len(key), -1, kind) + key + bytes(16)

    return write("a.res", entry(0, 0) + b"".join(entry(10, name) for name in names))


def test_resources_that_an_image_cannot_hold():
    main = assemble("a", START)
    assert re.search("a.res: .* longer than 65,535", link_error(main, res_file("n" * 65_537), *BARE))
    assert "too many resources" in link_error(main, res_file(*range(65_536)), *BARE)


def test_a_dll_whose_export_table_is_damaged():
    link(assemble("f", ".globl f\nf: ret\n"), "/dll", "/noentry", "/export:f", out="f.dll")
    arguments = assemble("a", START + "call f\n"), "f.dll", *BARE, "/lldmingw"
    image = Image("f.dll")
    header, data = image.data.index(b"PE\0\0"), bytearray(image.data)
    struct.pack_into("<II", data, header + 12, 0xFFFF_FF00, 5)  # Windows does not mind a symbol table that is gone
    write("f.dll", data)
    link(*arguments)
    assert imports_of("out.exe") == ["f"]
    struct.pack_into("<I", data, data.index(b".rdata\0\0") + 8, 0x7000_0000)  # the section's size in memory
    struct.pack_into("<I", data, data.index(b"f.dll\0") - 16, 0x1000_0000)  # the count of names
    write("f.dll", data)
    assert "f.dll: the export table extends past the end of its section" in link_error(*arguments)


def test_a_library_named_by_an_object_may_have_any_name():
    for name in (b"a/" * 1500 + b"b", b"a\0b"):
        odd = object_with(b".drectve", b'/defaultlib:"%s"' % name, characteristics=coff.IMAGE_SCN_LNK_INFO)
        assert "which odd.obj asks for" in link_error(assemble("a", START), odd, *BARE)


def test_a_call_count_that_is_too_large():
    calls = write("calls.txt", f"main main {'9' * 5000}\n")
    assert "calls.txt:1: expected" in link_error(assemble("a", START), *BARE, f"/call-graph-ordering-file:{calls}")


def test_definitions_whose_members_are_not_types_are_compared():
    def record(kind, body):
        return struct.pack("<HH", len(body) + 2, kind) + body

    ids = [record(0x1605, struct.pack("<I4s", 0, b"s%d" % n)) for n in range(5)]
    structures = [record(0x1505, struct.pack("<HHI8xH", n, 0x200, 0x1004, 4) + b"S\0.?AUS@@\0") for n in (1, 2)]
    odd = object_with(b".debug$T", struct.pack("<I", 4) + b"".join(ids + structures))
    assert not link(assemble("a", START), odd, *BARE, "/debug", "/warn-odr").err


def test_a_library_larger_than_one_write():
    sizes = 1, 700_001, 3, 2_000, 1_500_000
    members = [assemble(f"m{size}", f".globl s{size}\ns{size}: .fill {size}, 1, {size % 251}\n") for size in sizes]
    run("ferrule-lib", "/out:ours.lib", *members)
    for size, member in zip(sizes, members, strict=True):
        expected = Path(member).read_bytes()
        Path(member).unlink()
        run("llvm-ar", "x", "ours.lib", member)
        assert Path(member).read_bytes() == expected
        assert f"s{size} in {member}" in run("llvm-nm", "--print-armap", "ours.lib").out


def test_global_symbols_of_small_and_large_modules_are_all_found():
    counts = [300, 300, 300, 300, 300, 2000, 1, 300]
    sources = ["".join(f"int variable_{m}_{n} = 1;" for n in range(count)) for m, count in enumerate(counts)]
    objects = [compile_source(f"m{m}.c", source, "-g", "-gcodeview") for m, source in enumerate(sources)]
    link(*objects, "/dll", "/noentry", "/debug")
    found = re.findall(r"S_GDATA32 .*`(\w+)`", run("llvm-pdbutil", "dump", "-globals", "out.pdb").out)
    assert sorted(found) == sorted(re.findall(r"variable\w+", "".join(sources)))


def test_a_path_from_the_root_of_a_drive_is_not_taken_to_be_relative():
    assert FullPaths(None).of(b"\\sdk\\a.c") == b"/sdk/a.c"


def test_a_huge_common_block_is_blamed_on_its_object():
    huge = assemble("huge", ".comm block, 0xc0000000")
    assert "is from huge.obj" in link_error(assemble("main", START), huge, *BARE)


@pytest.mark.parametrize("odd", ['"dw"\n.zero 12', '"dr"\n.p2align 4\n.zero 12', '"dr"\n.zero 5'])
def test_a_broken_exception_table_is_blamed_on_its_object(odd):
    sound = assemble("sound", f'{START}.section .pdata,"dr"\n.zero 12\n')
    assert "odd.obj: the .pdata" in link_error(sound, assemble("odd", f".section .pdata$odd,{odd}\n"), *BARE)


@pytest.mark.parametrize("use", ["/export:gone", "user.obj"])
def test_a_definition_that_is_not_in_the_image_is_blamed_on_its_object(use):
    assemble("user", ".data\n.quad gone\n")
    definer = assemble("definer", '.section .removed,"drn"\n.globl gone\ngone: .byte 1\n')
    message = link_error(assemble("main", START), definer, use, *BARE)
    assert "gone, whose section was discarded" in message and "defined in definer.obj" in message


def test_a_thin_member_whose_name_has_a_null():
    header = b"%-16s%-32s%-10d`\n"
    Path("thin.lib").write_bytes(b"!<thin>\n" + header % (b"a\0b.obj/", b"0", 100))
    assert "cannot open" in link_error(assemble("main", START), "/wholearchive:thin.lib", *BARE)
