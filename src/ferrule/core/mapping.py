"""Maps of memory: the part of `host` that has to be compiled.

Python's mmap will not do for input files. It keeps a descriptor open for each map. And if a mapped file is cut
short, the next read past its new end raises SIGBUS, which kills the process.

So a handler for that signal puts a page of zeros in place of the lost one. The readers treat those like any other
damage, and `InputFiles.check_unchanged` then reports the true cause. A signal belongs to the whole process, as does
the cost of a huge page, so this module has global state.
"""

import os
import sys

import cython
from cython.cimports.cpython.buffer import PyBuffer_FillInfo
from cython.cimports.libc.errno import errno
from cython.cimports.libc.signal import SIGBUS
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc
from cython.cimports.posix.mman import (
    MADV_DONTNEED,
    MAP_ANON,
    MAP_FAILED,
    MAP_FIXED,
    MAP_PRIVATE,
    PROT_READ,
    PROT_WRITE,
    madvise,
    mmap,
    munmap,
)
from cython.cimports.posix.signal import SA_SIGINFO, sigaction, sigaction_t, siginfo_t

from ferrule.core.clock import microseconds

MAX_MAPS = 32768  # Linux allows a process about twice as many, and memory and libraries need some
RESERVED = -1  # in the table, for a map that is being made; a free slot ends at zero
SMALLEST_POPULATED = 32 << 10
LARGEST_POPULATED = 256 << 20  # a tiny input can ask for gigabytes of zeros, which are never written
POPULATED_AT_ONCE = 512 << 10  # a thread that maps memory has to wait for each call, perhaps with the GIL held
MADV_POPULATE_WRITE = 23  # from Linux 5.14; an older one refuses it, which does no harm
MADV_HUGEPAGE = 14
MADV_NOHUGEPAGE = 15
HUGE_PAGE_SIZE = 2 << 20
HUGE_PAGES_PASSED_OVER = 6  # the first chances of a single one, since one slow page would be a tenth of a small link
SLOW_HUGE_PAGE = 1500  # microseconds; about twice what as many small pages take
PAUSE_FACTOR = 50  # so slow pages take no more than a fiftieth of the time

is_linux = cython.declare(cython.bint, sys.platform == "linux")
page_size = cython.declare(int64_t, os.sysconf("SC_PAGE_SIZE"))
map_starts = cython.declare(cython.p_longlong, cython.cast(cython.p_longlong, calloc(MAX_MAPS, 8)))
map_ends = cython.declare(cython.p_longlong, cython.cast(cython.p_longlong, calloc(MAX_MAPS, 8)))
slots_used = cython.declare(int64_t, 0)
first_free = cython.declare(int64_t, 0)  # no slot below this one is free
other_handler = cython.declare(sigaction_t)
huge_pages_are_slow_until = cython.declare(int64_t, 0)
huge_pages_passed_over = cython.declare(int64_t, 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def map_zeros(place: cython.p_void, size: int64_t, flags: cython.int) -> cython.p_void:
    return mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | flags, -1, 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def on_bus_error(signal: cython.int, cause: cython.p_void, context: cython.p_void) -> None:
    address = cython.cast(int64_t, cython.cast(cython.pointer[siginfo_t], cause)[0].si_addr)
    for slot in range(slots_used):
        if map_starts[slot] <= address < map_ends[slot]:
            # Zero all the rest at once, since a map for each page could exhaust the process's maps.
            page = address & -page_size
            if map_zeros(cython.cast(cython.p_void, page), map_ends[slot] - page, MAP_FIXED) != MAP_FAILED:
                return
    # The fault is not ours. It will happen again on return, and go to whoever had the signal before.
    sigaction(signal, cython.address(other_handler), cython.NULL)


@cython.cfunc
def handle_bus_errors() -> None:
    action = cython.declare(sigaction_t)
    sigaction(SIGBUS, cython.NULL, cython.address(action))
    action.sa_flags = SA_SIGINFO
    action.sa_sigaction = cython.cast(cython.typeof(action.sa_sigaction), on_bus_error)
    sigaction(SIGBUS, cython.address(action), cython.address(other_handler))


@cython.cfunc
def take_slot() -> int64_t:
    global first_free, slots_used
    if not map_starts or not map_ends:
        raise MemoryError
    if slots_used == 0:
        handle_bus_errors()
    while first_free < slots_used and map_ends[first_free]:
        first_free += 1
    if first_free == MAX_MAPS:
        raise OSError("too many mapped files")
    slots_used = max(slots_used, first_free + 1)
    map_starts[first_free] = map_ends[first_free] = RESERVED
    return first_free


@cython.cfunc
@cython.exceptval(check=False)
def free_slot(slot: int64_t) -> None:
    global first_free
    map_ends[slot] = 0
    first_free = min(first_free, slot)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_huge_pages(start: int64_t, end: int64_t) -> None:
    """A huge page costs a tenth of its small pages, unless a virtual machine has given its memory back to its host.

    Then it costs several times as much. Only the clock can tell which, so one slow page ends the attempt for a while.
    """
    global huge_pages_are_slow_until, huge_pages_passed_over
    before = microseconds()
    if start >= end or before < huge_pages_are_slow_until:
        return
    if end - start == HUGE_PAGE_SIZE and huge_pages_passed_over < HUGE_PAGES_PASSED_OVER:
        huge_pages_passed_over += 1
        return
    madvise(cython.cast(cython.p_void, start), end - start, MADV_HUGEPAGE)  # once, since it holds up the other threads
    while start < end and before >= huge_pages_are_slow_until:
        madvise(cython.cast(cython.p_void, start), HUGE_PAGE_SIZE, MADV_POPULATE_WRITE)
        after = microseconds()
        if after - before > SLOW_HUGE_PAGE:
            huge_pages_are_slow_until = after + PAUSE_FACTOR * (after - before)
        start, before = start + HUGE_PAGE_SIZE, after
    if start < end:
        madvise(cython.cast(cython.p_void, start), end - start, MADV_NOHUGEPAGE)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def populate(data: cython.p_uchar, size: int64_t) -> None:
    """Have an arena's fresh memory backed now, if the host can. Up to a huge page after it may be too.

    That is cheaper than a fault for each page. It also avoids two for a page that is read before it is written, the
    second of which interrupts every other thread.
    """
    size = min(size, LARGEST_POPULATED)
    start, end = cython.cast(int64_t, data) & -page_size, cython.cast(int64_t, data) + size
    if is_linux and size >= SMALLEST_POPULATED:
        take_huge_pages((start + HUGE_PAGE_SIZE - 1) & -HUGE_PAGE_SIZE, (end + HUGE_PAGE_SIZE - 1) & -HUGE_PAGE_SIZE)
        while start < end:
            madvise(cython.cast(cython.p_void, start), min(end - start, POPULATED_AT_ONCE), MADV_POPULATE_WRITE)
            start += POPULATED_AT_ONCE


@cython.final
@cython.cclass
class Mapping:
    """Some of a file, as an object that `memoryview` accepts. Raises OSError if it cannot be mapped.

    With `room`, it is that long, and ends in zeros. Compiled code can then write to it, which does not change the file.
    """

    data: cython.p_void
    size: int64_t
    slot: int64_t

    def __init__(self, descriptor: cython.int, size: int64_t, offset: int64_t = 0, room: int64_t = 0) -> None:
        assert not room or size <= room
        self.slot = take_slot()
        with cython.nogil:
            if room:
                data = map_zeros(cython.NULL, room, 0)
            else:
                data = mmap(cython.NULL, size, PROT_READ, MAP_PRIVATE, descriptor, offset)
            failure = errno
        if data == MAP_FAILED:
            free_slot(self.slot)
            raise OSError(failure, os.strerror(failure))
        self.data = data
        self.size = room or size
        map_starts[self.slot] = cython.cast(int64_t, data)
        map_ends[self.slot] = map_starts[self.slot] + size
        if room and mmap(data, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, descriptor, offset) == MAP_FAILED:
            failure = errno
            raise OSError(failure, os.strerror(failure))

    def __dealloc__(self) -> None:
        if self.size:
            free_slot(self.slot)
            munmap(self.data, self.size)

    def __getbuffer__(self, buffer: cython.pointer[cython.Py_buffer], flags: cython.int) -> None:
        PyBuffer_FillInfo(buffer, self, self.data, self.size, 1, flags)

    def touch(self) -> int:
        """Have the first pages mapped, while other threads go on. The result means nothing."""
        with cython.nogil:
            first: int64_t = cython.cast(cython.p_uchar, self.data)[0]
        return first

    def release(self, address: int64_t, size: int64_t) -> None:
        """Give back the whole pages in a range. They are read again if they are needed again."""
        start = (max(address, map_starts[self.slot]) + page_size - 1) & -page_size
        end = min(address + size, map_ends[self.slot]) & -page_size
        if start < end:
            with cython.nogil:
                madvise(cython.cast(cython.p_void, start), end - start, MADV_DONTNEED)
