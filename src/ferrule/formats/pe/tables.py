"""The two tables of an image that have an entry for each of many addresses.

Base relocations tell the loader which fields to adjust when the image is not at its preferred address. They come in
blocks, one for each 4 KiB page: the page's RVA, the block's size, then 16 bits for each field, which are a type
above an offset within the page. A block is padded to a multiple of four bytes.

The exception table, `.pdata`, has an entry for each function that can be unwound, which begins with the function's
RVA. Windows finds an entry by binary search, so the table must be sorted.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import u32

IMAGE_REL_BASED_HIGHLOW = 3
IMAGE_REL_BASED_DIR64 = 10
BASE_TYPE_SHIFT = 12
PAGE_OFFSET_MASK = 0xFFF
BLOCK_SIZE_FIELD = 4


def base_relocation_table(rvas: Column32, types: Column32) -> Buffer:
    table = Buffer(rvas.arena)
    order: Column32 = sorted_rows(rvas)
    block: int64_t = 0
    for position in range(order.size):
        rva = rvas.get(order.get(position))
        page = rva & ~PAGE_OFFSET_MASK
        if position == 0 or page != u32(table.span(), block):
            end_block(table, block)
            block = table.size
            table.append32(page)
            table.append32(0)
        table.append16(types.get(order.get(position)) << BASE_TYPE_SHIFT | rva & PAGE_OFFSET_MASK)
    end_block(table, block)
    return table


@cython.cfunc
@cython.nogil
def end_block(table: Buffer, block: int64_t) -> None:
    if table.size:
        table.pad_to(4)
        table.put32(block + BLOCK_SIZE_FIELD, table.size - block)


def sort_by_address(image: Buffer, start: int64_t, size: int64_t, entry_size: int64_t) -> None:
    """Sort a table whose entries each begin with an RVA."""
    count = size // entry_size
    functions = Column32(image.arena, count)
    in_order: cython.bint = True
    with cython.nogil:
        for entry in range(count):
            functions.set(entry, u32(image.span(), start + entry * entry_size))
            in_order = in_order and (entry == 0 or functions.get(entry - 1) <= functions.get(entry))
    if in_order:
        return
    order: Column32 = sorted_rows(functions)
    unsorted = Buffer(image.arena)
    with cython.nogil:
        unsorted.append(image.part(start, size))
        for entry in range(count):
            image.put(start + entry * entry_size, unsorted.part(order.get(entry) * entry_size, entry_size))
