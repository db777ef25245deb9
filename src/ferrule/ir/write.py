"""Writing the linked module as bitcode, block by block."""

from __future__ import annotations

from ferrule import __version__
from ferrule.core.threads import Workers
from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode.container import CURRENT_LLVM, MAGIC
from ferrule.formats.bitcode.writer import BitWriter
from ferrule.ir.functions import write_bodies
from ferrule.ir.numbering import Numbering
from ferrule.ir.program import Program
from ferrule.ir.tables import TableWriter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    Record = tuple[int, list[int] | bytes]

PRODUCER = f"LLVM{CURRENT_LLVM}.1.0-ferrule-{__version__}".encode()
EPOCH = 0
MODULE_NAME = "llvm-link"  # as the peer names its output, which shows in generated code


def write_module(out: BitWriter, numbering: Numbering, workers: Workers) -> None:
    program, tables = numbering.program, TableWriter(out, numbering)
    out.extend(MAGIC)
    identification: list[Record] = [
        (codes.IDENTIFICATION_CODE_STRING, PRODUCER),
        (codes.IDENTIFICATION_CODE_EPOCH, [EPOCH]),
    ]
    write_block(out, codes.IDENTIFICATION_BLOCK, identification)
    out.begin_block(codes.MODULE_BLOCK)
    out.write(codes.MODULE_CODE_VERSION, [codes.MODULE_VERSION])
    out.write_block_info()
    write_block(out, codes.TYPE_BLOCK, type_records(program))
    write_attributes(out, program)
    for code, text in text_records(program):
        if text:
            out.write(code, text)
    tables.write_globals()
    tables.write_constants()
    write_vocabulary(out, program)
    tables.write_metadata()
    write_bodies(out, numbering, workers)
    out.end_block()
    tables.write_string_table()
    out.flush()


def write_block(out: BitWriter, block: int, records: Iterable[Record]) -> None:
    out.begin_block(block)
    for code, operands in records:
        out.write(code, operands)
    out.end_block()


def type_records(program: Program) -> Iterator[Record]:
    types = program.types
    yield codes.TYPE_CODE_NUMENTRY, [len(types.pool)]
    for number in range(len(types.pool)):
        if name := types.names.get(number):
            yield codes.TYPE_CODE_STRUCT_NAME, name
        yield types.pool[number]


def write_attributes(out: BitWriter, program: Program) -> None:
    groups, lists = program.attributes.groups, program.attributes.lists
    numbered = ((groups[index][0], [index + 1, *groups[index][1]]) for index in range(len(groups)))
    write_block(out, codes.PARAMATTR_GROUP_BLOCK, numbered)
    write_block(out, codes.PARAMATTR_BLOCK, (lists[index] for index in range(len(lists))))


def text_records(program: Program) -> list[Record]:
    return [
        (codes.MODULE_CODE_TRIPLE, program.target.triple.text),
        (codes.MODULE_CODE_DATALAYOUT, program.target.layout),
        (codes.MODULE_CODE_ASM, b"".join(program.target.assembly)),
        *[(codes.MODULE_CODE_SECTIONNAME, name) for name in program.vocabulary.sections],
        *[(codes.MODULE_CODE_GCNAME, name) for name in program.vocabulary.collectors],
        (codes.MODULE_CODE_SOURCE_FILENAME, MODULE_NAME.encode()),
    ]


def write_vocabulary(out: BitWriter, program: Program) -> None:
    names = program.vocabulary
    kinds = ((codes.METADATA_KIND, [number, *name]) for name, number in names.metadata_kinds.items())
    write_block(out, codes.METADATA_KIND_BLOCK, kinds)
    write_block(out, codes.OPERAND_BUNDLE_TAGS_BLOCK, ((codes.OPERAND_BUNDLE_TAG, tag) for tag in names.bundle_tags))
    write_block(out, codes.SYNC_SCOPE_NAMES_BLOCK, ((codes.SYNC_SCOPE_NAME, scope) for scope in names.sync_scopes))
