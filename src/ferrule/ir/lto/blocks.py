"""Finding the two blocks of a bitcode file that tell a linker about it, without reading its IR."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column64, clear
from ferrule.core.span import part, to_bytes
from ferrule.formats.bitcode.constants import ENTER_SUBBLOCK, GLOBALVAL_SUMMARY_BLOCK, MODULE_BLOCK, TOP_LEVEL_WIDTH
from ferrule.formats.bitcode.container import SMALLEST_BLOCK_BITS, ModulePlace
from ferrule.formats.bitcode.cursor import END, SUBBLOCK, Cursor

SYMTAB_BLOCK = 25


@cython.cfunc
def cursor_at(module: ModulePlace) -> Cursor:
    cursor = Cursor(Arena())
    cursor.start(module.stream, module.position)
    cursor.block = MODULE_BLOCK
    return cursor


def read_tables(last_module: ModulePlace) -> tuple[bytes, bytes]:
    """Return the symbol table, which is empty if the file has none, and the string table."""
    cursor: Cursor = cursor_at(last_module)
    operands = Column64(cursor.fields.arena)
    cursor.blob = part(cursor.data, 0, 0)
    cursor.skip()
    while cursor.at + SMALLEST_BLOCK_BITS <= 8 * cursor.data.size and cursor.fixed(TOP_LEVEL_WIDTH) == ENTER_SUBBLOCK:
        cursor.block = cursor.vbr(8)
        if cursor.block == SYMTAB_BLOCK:
            cursor.enter()
            cursor.next_record(operands)
            break
        cursor.skip()
    return to_bytes(cursor.blob), to_bytes(last_module.string_table)


def has_thin_summary(module: ModulePlace) -> bool:
    cursor: Cursor = cursor_at(module)
    operands = Column64(cursor.fields.arena)
    cursor.enter()
    code: int64_t
    while (code := cursor.next(operands)) != END:
        clear(operands)
        if code == SUBBLOCK:
            if cursor.block == GLOBALVAL_SUMMARY_BLOCK:
                return True
            cursor.skip()
    return False
