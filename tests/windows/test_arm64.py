"""Nothing here can run ARM64 Windows code, so the output is compared with lld-link's, or decoded."""

import re
import struct
from pathlib import Path

from tests.support.commands import run, write
from tests.support.windows import (
    ARM64,
    BARE,
    START,
    Image,
    assemble,
    compile_source,
    import_library,
    link,
    link_error,
    link_like_lld,
    map_symbols,
)

PROGRAM = """
    unsigned _tls_index;
    __declspec(thread) int counter, big[3000], after;
    __declspec(dllimport) int direct(int); int through_thunk(double);
    long long wide[4] = {1}; char narrow[9]; float __attribute__((vector_size(16))) vector;
    int (*pointer)(double) = through_thunk;
    int helper(int x) { switch (x) { case 1: return wide[1]; case 2: return narrow[3]; case 3: vector += vector; } return direct(x) + 1; }
    int main(int n) { return helper(n) + through_thunk(1) + counter++ + big[n] + after++; }"""


def test_a_program_equals_llds():
    main = compile_source("main.c", PROGRAM, "-w", "-O1", "-ffunction-sections", target=ARM64)
    image = link_like_lld(main, import_library("some.dll", "direct", "through_thunk", machine="arm64"), *BARE)
    assert {".text", ".pdata", ".tls", ".reloc"} <= image.sections.keys()


def test_short_branches_equal_llds():
    main = assemble("main", ".globl main\nmain: cbz x0, far\ntbz x0, #1, far\nadr x0, far\nb far\n", ARM64)
    link_like_lld(main, assemble("far", ".zero 400\n.globl far\nfar: ret\n", ARM64), *BARE)


def signed(value, bits):
    return (value & (1 << bits) - 1) - (value & 1 << bits - 1) * 2


def test_branches_that_are_out_of_range_go_through_thunks():
    main = assemble("main", ".globl main\nmain: tbz x0, #1, far\ntbz x0, #2, far\n", ARM64)
    link(main, assemble("far", ".zero 40000\n.globl far\nfar: ret\n", ARM64), *BARE, "/map")
    image = Image("out.exe")
    first, second = struct.unpack("<II", image.read(0x1000, 8))
    thunk = 0x1000 + 4 * signed(first >> 5, 14)
    assert thunk == 0x1004 + 4 * signed(second >> 5, 14)
    adrp, add, branch = struct.unpack("<III", image.read(thunk, 12))
    page = (thunk & ~0xFFF) + (signed(adrp >> 5 << 2 | adrp >> 29 & 3, 21) << 12)
    assert image.base + page + (add >> 10 & 0xFFF) == map_symbols()["far"] and branch == 0xD61F0200


def test_a_branch_that_no_thunk_can_help():
    main = assemble("main", ".globl main\nmain: tbz x0, #1, far\n.zero 40000\n", ARM64)
    message = link_error(main, assemble("far", ".globl far\nfar: ret\n", ARM64), *BARE)
    assert "main.obj: the relocation at .text+0x0 cannot reach far, 40,016 bytes away" in message


def test_the_delay_loader_saves_what_llds_does():
    main = assemble("main", ".globl main, __delayLoadHelper2\nmain: bl f\n__delayLoadHelper2: ret\n", ARM64)
    arguments = main, import_library("some.dll", "f", machine="arm64"), "/delayload:some.dll", *BARE
    run("lld-link", *arguments, "/out:lld.exe")
    link(*arguments)
    ours, theirs = (
        run("llvm-objdump", "-d", "--no-leading-addr", "--no-show-raw-insn", name).out
        for name in ("out.exe", "lld.exe")
    )
    assert re.findall(r"\t(?:st|ld)[pr]\t.*sp.*", ours) == re.findall(r"\t(?:st|ld)[pr]\t.*sp.*", theirs) != []


def test_the_high_half_of_a_section_offset_has_its_addend_in_bytes():
    source = START + 'add x0, x0, :secrel_hi12:far\n.section .tls$,"dw"\n.zero 5000\nfar: .byte 1\n'
    data = Path(assemble("a", source, ARM64)).read_bytes()
    link_like_lld(write("a.obj", data.replace(bytes.fromhex("00004091"), bytes.fromhex("00007c91"))), *BARE)
    assert Image("out.exe").sections[".text"][4:] == bytes.fromhex("00084091")  # (5000 + 3840) >> 12
