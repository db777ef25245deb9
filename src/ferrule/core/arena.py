"""The owner of all memory that one piece of work uses.

Nothing is freed until the arena is, so a span never dangles, not even after the table that it came from has
grown. Every table refers to its arena, and the arena goes when the last of them does.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.host import fresh_memory
from ferrule.core.numbers import align_up
from ferrule.core.span import CACHE_LINE, Span, borrow, rest

BLOCK_SIZE = 64 << 20
SMALLEST_REUSED = 512 << 10  # smaller columns mostly reserve room that they never touch


def fresh_block(size: int) -> memoryview:
    """The fuzzers replace this, so that AddressSanitizer sees the end of each allocation."""
    return fresh_memory(max(BLOCK_SIZE, size))


@cython.final
@cython.cclass
class Arena:
    """Threads may share an arena: its methods hold the GIL."""

    held: list[memoryview]
    block: Span
    used: int64_t
    returned: Span  # backed memory, zeroed again

    def __init__(self) -> None:
        self.held = []

    @cython.cfunc
    def hold(self, view: memoryview) -> Span:
        """Keep someone else's memory alive and unresized, and return its span."""
        own = memoryview(view)
        if getattr(own.obj, "arena", None) is not self:  # its own memory lasts anyway, and would make a cycle
            self.held.append(own)
        return borrow(own)

    @cython.cfunc
    def allocate(self, size: int64_t) -> Span:
        """Return zeroed memory."""
        # An odd number of lines keeps the same row of equally long columns from competing for one cache set.
        size = align_up(size, CACHE_LINE) | CACHE_LINE
        if SMALLEST_REUSED <= size <= self.returned.size:
            start, self.returned = self.returned.data, rest(self.returned, size)
            return Span(start, size)
        if size > self.block.size - self.used:
            # This may let another thread in, so change nothing before.
            block = self.hold(fresh_block(size))
            self.block = block
            self.used = 0
        self.used += size
        return Span(self.block.data + (self.used - size), size)
