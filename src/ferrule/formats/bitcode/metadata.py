"""Metadata blocks.

Each string and each node takes the next metadata id. A module's block numbers from zero, and the block of each
function goes on from where the module's ended. All the strings of a block share one record, whose blob is their
lengths, as VBR6, and then their bytes.

A node is uniqued, which makes it the same as any other with equal operands, or distinct. A VALUE record wraps a value
as metadata. Those that wrap an argument or instruction, and the ARG_LIST records that group them, are local: they can
stand only in a function's block.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.span import Span, part, require
from ferrule.formats.bitcode.constants import (
    METADATA_ARG_LIST,
    METADATA_DISTINCT_NODE,
    METADATA_GLOBAL_DECL_ATTACHMENT,
    METADATA_INDEX,
    METADATA_INDEX_OFFSET,
    METADATA_NAME,
    METADATA_NAMED_NODE,
    METADATA_NODE,
    METADATA_STRINGS,
    METADATA_VALUE,
    OPERAND_WIDTH,
)
from ferrule.formats.bitcode.cursor import END, WORD_BITS, Cursor
from ferrule.formats.bitcode.layouts import NODE_LAYOUTS
from ferrule.formats.bitcode.records import Records, check_layout

DISTINCT_FLAG = 1  # in the first operand of a debug node
WRAPPED_VALUE = 1  # the operand of a VALUE record that follows its type


@cython.cfunc
@cython.nogil
def read_metadata(cursor: Cursor, nodes: Records, others: Records) -> None:
    """Give `nodes` a row for each id. Names and attachments, which take none, go to `others`."""
    cursor.enter()
    first = nodes.operands.size
    while (code := cursor.next_record(nodes.operands)) != END:
        if code == METADATA_STRINGS:
            count = nodes.operands.get(first)
            lengths_size = nodes.operands.get(first + 1)
            nodes.keep(nodes.codes.size)
            read_strings(cursor, nodes, count, lengths_size)
        elif code in (METADATA_NAME, METADATA_NAMED_NODE, METADATA_GLOBAL_DECL_ATTACHMENT):
            for at in range(first, nodes.operands.size):
                others.operands.append(nodes.operands.get(at))
            others.close(code)
            nodes.keep(nodes.codes.size)
        elif code in (METADATA_INDEX, METADATA_INDEX_OFFSET):
            nodes.keep(nodes.codes.size)
        else:
            check_layout(NODE_LAYOUTS, code, nodes.operands.size - first)
            nodes.close(code)
        first = nodes.operands.size


@cython.cfunc
@cython.nogil
def read_strings(cursor: Cursor, nodes: Records, count: int64_t, lengths_size: int64_t) -> None:
    """A string's row holds its offset in the stream and its size. The cursor has just passed the blob."""
    require(cursor.blob, 0, lengths_size, b"the lengths of metadata strings lie outside their record")
    after = cursor.at
    start = (after - ((8 * cursor.blob.size + WORD_BITS - 1) & -WORD_BITS)) >> 3
    cursor.at = 8 * start
    offset = lengths_size
    for _ in range(count):
        size = cursor.vbr(OPERAND_WIDTH)
        require(cursor.blob, offset, size, b"a metadata string lies outside its record")
        if cursor.at > 8 * (start + lengths_size):
            cursor.refuse(b"there are fewer metadata strings than their record says")
        nodes.operands.append(start + offset)
        nodes.operands.append(size)
        nodes.close(METADATA_STRINGS)
        offset += size
    cursor.at = after


@cython.cfunc
def string_at(stream: Span, nodes: Records, row: int64_t) -> Span:
    require(stream, 0, 0 if nodes.codes.get(row) == METADATA_STRINGS else -1, b"a node stands where a string belongs")
    return part(stream, nodes.get(row, 0), nodes.get(row, 1))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_flags(code: int64_t) -> cython.bint:
    """Tell whether a record's first operand holds DISTINCT_FLAG."""
    return code not in (METADATA_NODE, METADATA_DISTINCT_NODE, METADATA_VALUE, METADATA_ARG_LIST, METADATA_STRINGS)


@cython.cfunc
@cython.inline
@cython.nogil
def is_distinct(nodes: Records, row: int64_t) -> cython.bint:
    code = nodes.codes.get(row)
    return nodes.get(row, 0) & DISTINCT_FLAG != 0 if has_flags(code) else code == METADATA_DISTINCT_NODE


@cython.cfunc
@cython.inline
@cython.nogil
def is_function_local(nodes: Records, row: int64_t, module_values: int64_t) -> cython.bint:
    code = nodes.codes.get(row)
    return code == METADATA_ARG_LIST or (code == METADATA_VALUE and nodes.get(row, WRAPPED_VALUE) >= module_values)
