"""Finding the parts of a bitcode file that tell a linker about it, without reading its IR."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column64, clear
from ferrule.core.span import NOT_FOUND, find, part, rest, starts_with, to_bytes
from ferrule.formats.bitcode.constants import (
    GLOBALVAL_SUMMARY_BLOCK,
    MODULE_BLOCK,
    MODULE_CODE_HASH,
    OPERAND_WIDTH,
    SYMTAB_BLOCK,
    UNABBREV_RECORD,
)
from ferrule.formats.bitcode.container import ModulePlace
from ferrule.formats.bitcode.cursor import END, SUBBLOCK, Cursor


@cython.cfunc
def go_to(cursor: Cursor, module: ModulePlace) -> None:
    cursor.start(module.stream, module.position)
    cursor.block = MODULE_BLOCK


def read_tables(cursor: Cursor, last_module: ModulePlace) -> tuple[bytes, bytes]:
    """Return the symbol table, which is empty if the file has none, and the string table."""
    go_to(cursor, last_module)
    operands = Column64(cursor.fields.arena)
    cursor.blob = part(cursor.data, 0, 0)
    cursor.skip()
    while cursor.next_outer_block():
        if cursor.block == SYMTAB_BLOCK:
            cursor.enter()
            cursor.next_record(operands)
            break
        cursor.skip()
    return to_bytes(cursor.blob), to_bytes(last_module.string_table)


def survey(cursor: Cursor, module: ModulePlace) -> tuple[bool, range]:
    """Tell whether a module has a summary for ThinLTO, and return the bit at which each chunk of its hash lies."""
    go_to(cursor, module)
    operands = Column64(cursor.fields.arena)
    cursor.enter()
    has_summary, chunks = False, range(0)
    code: int64_t
    start = cursor.at
    while (code := cursor.next(operands)) != END:
        clear(operands)
        if code == SUBBLOCK:
            has_summary = has_summary or cursor.block == GLOBALVAL_SUMMARY_BLOCK
            cursor.skip()
        elif code == MODULE_CODE_HASH:
            end, cursor.at = cursor.at, start
            if cursor.fixed(cursor.width) != UNABBREV_RECORD:
                cursor.refuse(b"the module's hash is abbreviated")
            chunks = range(cursor.at + 2 * OPERAND_WIDTH, end, OPERAND_WIDTH)  # after the code and the count
            cursor.at = end
        start = cursor.at
    return has_summary, chunks


def mentions(module: ModulePlace, text: bytes) -> bool:
    """Tell whether some bytes are in the file. The strings of its metadata are stored as they are."""
    remaining = module.stream
    first: int64_t = text[0]
    while (at := find(remaining, first)) != NOT_FOUND:
        if starts_with(rest(remaining, at), text):
            return True
        remaining = rest(remaining, at + 1)
    return False


def stream_of(module: ModulePlace) -> bytes:
    return to_bytes(module.stream)
