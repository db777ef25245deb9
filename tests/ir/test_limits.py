"""Small modules that would cost a reader any amount of memory or time, or that have absurd numbers."""

import pytest

from ferrule.core.arena import Arena
from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode.container import MAGIC
from ferrule.formats.bitcode.writer import BitWriter, MemoryFile
from ferrule.ir.write import write_block
from tests.support.commands import run, write
from tests.support.ir import link, link_error, modules

BYTE, NOTHING, LIST = (codes.FIXED, 8), (codes.LITERAL, 0), (codes.ARRAY, 0)


def by_hand(fill, producer=b"LLVM22.1.0"):
    out = BitWriter(Arena(), file := MemoryFile())
    out.extend(MAGIC)
    write_block(out, codes.IDENTIFICATION_BLOCK, [(codes.IDENTIFICATION_CODE_STRING, producer)])
    out.begin_block(codes.MODULE_BLOCK)
    out.write(codes.MODULE_CODE_VERSION, [codes.MODULE_VERSION])
    fill(out)
    out.end_block()
    out.begin_block(codes.STRTAB_BLOCK)
    out.begin_blob(codes.STRTAB_BLOB, [], 4)
    out.extend(b"abcd")
    out.end_block()
    out.flush()
    return write("bad.bc", bytes(file.data))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "has no fields"),
        ([BYTE, LIST], "array does not come last"),
        ([BYTE, LIST, NOTHING], "items take no space"),
        ([BYTE, LIST, (codes.FIXED, 0)], "items take no space"),
        ([NOTHING] * 1000, "too many fields that take no space"),
    ],
)
def test_abbreviations(fields, message):
    error = link_error(by_hand(lambda out: out.define_abbreviation(fields)))
    assert "bad.bc: at offset" in error and message in error


def test_each_block_inherits_few_abbreviations():
    def fill(out):
        out.begin_block(codes.BLOCKINFO_BLOCK)
        for _ in range(1000):
            out.define_abbreviation([BYTE])
        out.end_block()

    assert "too many abbreviations" in link_error(by_hand(fill))


def test_an_array_that_only_its_type_counts():
    assert "[3 x ptr]" in link(*modules("@a = appending global [3 x ptr] zeroinitializer"))
    error = link_error(*modules("@a = appending global [4000000000000 x ptr] zeroinitializer"))
    assert "a.bc: appending variables may have at most" in error


def test_an_array_type_without_its_operands():
    def fill(out):
        write_block(out, codes.TYPE_BLOCK, [(codes.TYPE_CODE_ARRAY, [1])])
        out.write(codes.MODULE_CODE_GLOBALVAR, [0, 1, 0, 2, 2, codes.APPENDING])
        write_block(out, codes.CONSTANTS_BLOCK, [(codes.CST_CODE_SETTYPE, [0]), (codes.CST_CODE_NULL, [])])

    assert "bad.bc: a record is too short" in link_error(by_hand(fill))


def test_an_aliasee_that_shares_its_parts_is_visited_once():
    def fill(out):
        write_block(out, codes.TYPE_BLOCK, [(codes.TYPE_CODE_INTEGER, [64])])
        out.write(codes.MODULE_CODE_ALIAS, [0, 1, 0, 0, 101, codes.EXTERNAL])
        sums = [(codes.CST_CODE_CE_BINOP, [0, value, value]) for value in range(1, 101)]
        write_block(out, codes.CONSTANTS_BLOCK, [(codes.CST_CODE_SETTYPE, [0]), (codes.CST_CODE_NULL, []), *sums])

    run("ferrule-ir-link", by_hand(fill), "-o", "out.bc")
    assert run("llvm-bcanalyzer", "--dump", "out.bc").out.count("<CE_BINOP") == 100


def test_numbers_of_thousands_of_digits():
    digits = "9" * 5000
    for text in (f"x86_64-apple-macosx{digits}", f"i{digits}:8"):
        code = codes.MODULE_CODE_TRIPLE if "apple" in text else codes.MODULE_CODE_DATALAYOUT
        assert "bad.bc: " in link_error(by_hand(lambda out, code=code, text=text: out.write(code, text.encode())))
    run("ferrule-ir-link", by_hand(lambda _: None, f"LLVM{digits}".encode()), "-o", "out.bc", status=None)
    assert "expected a whole number" in link_error("bad.bc", f"--threads={digits}")
