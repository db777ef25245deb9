"""Finding the strings that are the ends of other strings, and so need no bytes of their own."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, SpanColumn
from ferrule.core.numbers import MAX_U8
from ferrule.core.sorting import ByName, sorted_rows
from ferrule.core.span import Span, equal, rest, u8

BYTES_IN_KEY = 3
MOST_SORTED = 1 << 14  # sorting a longer table takes more time than its few shared bytes are worth


@cython.cclass
class Backwards(ByName):
    """Descending, and read from the end. So a string comes soon after those that end with it."""

    @cython.cfunc
    @cython.nogil
    def precedes(self, left: int64_t, right: int64_t) -> cython.bint:
        first, second = self.names.get(left), self.names.get(right)
        for back in range(1, min(first.size, second.size) + 1):
            if u8(first, first.size - back) != u8(second, second.size - back):
                return u8(first, first.size - back) > u8(second, second.size - back)
        return first.size > second.size


def find_hosts(strings: SpanColumn, alignments: Column8) -> tuple[Column32, Column32]:
    """Return the rows that must be stored, in order, and for each row the one that it lies at the end of.

    An alignment is a logarithm. Only strings of the same alignment share bytes.
    """
    keys, stored, hosts = Column32(strings.arena), Column32(strings.arena), Column32(strings.arena, strings.size)
    for row in range(strings.size):
        keys.append(sort_key(strings.get(row), alignments.get(row)))
    order: Column32 = sorted_rows(keys, Backwards(strings))
    for position in range(order.size):
        row, host = order.get(position), stored.peek(stored.size - 1)
        is_alike: cython.bint = stored.size > 0 and alignments.get(host) == alignments.get(row)
        if not is_alike or not is_tail(strings.get(row), strings.get(host), alignments.get(row)):
            host = row
            stored.append(row)
        hosts.set(row, host)
    return stored, hosts


def append_strings(table: Buffer, strings: SpanColumn) -> Column32:
    """Add strings to a table, each with a zero after it, and return their offsets."""
    stored: Column32
    hosts: Column32
    offsets = Column32(table.arena, strings.size)
    if strings.size > MOST_SORTED:
        for row in range(strings.size):
            offsets.set(row, table.append_c_string(strings.get(row)))
        return offsets
    stored, hosts = find_hosts(strings, Column8(table.arena, strings.size))
    for position in range(stored.size):
        offsets.set(stored.get(position), table.append_c_string(strings.get(stored.get(position))))
    for row in range(strings.size):
        offsets.set(row, offsets.get(hosts.get(row)) + strings.get(hosts.get(row)).size - strings.get(row).size)
    return offsets


@cython.cfunc
@cython.nogil
def sort_key(string: Span, alignment: int64_t) -> int64_t:
    key = alignment
    for back in range(1, BYTES_IN_KEY + 1):
        key = key << 8 | MAX_U8 - (u8(string, string.size - back) if back <= string.size else 0)
    return key


@cython.cfunc
@cython.nogil
def is_tail(string: Span, host: Span, alignment: int64_t) -> cython.bint:
    offset = host.size - string.size
    return offset >= 0 and offset >> alignment << alignment == offset and equal(rest(host, offset), string)
