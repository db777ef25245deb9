"""Looking at, reading and writing many small files in a row, without the GIL.

Python gives the GIL up for each system call, so two threads that make short ones only pass it back and forth.
Nothing here reports an error. A file that fails is left to the caller's ordinary calls, which can say why.
"""

import cython
from cython.cimports.ferrule.store.system_calls import (  # type: ignore[import-untyped]
    AT_SYMLINK_NOFOLLOW,
    O_CLOEXEC,
    O_CREAT,
    O_EXCL,
    O_NONBLOCK,
    O_RDONLY,
    O_WRONLY,
    close,
    fchmod,
    fstat,
    fstatat,
    futimens,
    openat,
    read,
    renameat,
    struct_stat,
    timespec,
    unlinkat,
    write,
)
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column64, clear
from ferrule.core.span import NOT_FOUND, Span, borrow, part, to_bytes
from ferrule.store.manifests import Entry

NANOSECONDS = 1_000_000_000
PRIVATE = 0o600


@cython.final
@cython.cclass
class SmallFiles:
    """One thread's memory. Names are relative to an open folder."""

    names: Buffer
    name_starts: Column64
    modes: Column64
    seconds: Column64
    nanoseconds: Column64
    sizes: Column64
    offsets: Column64  # of each file's bytes
    contents: Buffer
    times: Column64  # two `timespec`s

    def __init__(self) -> None:
        arena = Arena()
        self.names, self.contents = Buffer(arena), Buffer(arena)
        self.name_starts, self.modes, self.sizes = Column64(arena), Column64(arena), Column64(arena)
        self.seconds, self.nanoseconds, self.offsets = Column64(arena), Column64(arena), Column64(arena)
        self.times = Column64(arena, 2 * cython.sizeof(timespec) // cython.sizeof(int64_t))

    def look_at(self, folder: cython.int, names: list[bytes]) -> list[tuple[int, int, int]]:
        """Return each file's mode with its type, its time and its size. The mode is 0 if that fails."""
        self.start(names)
        with cython.nogil:
            for row in range(self.modes.size):
                self.look_at_one(folder, row)
        return [(self.modes.get(each), self.modified(each), self.sizes.get(each)) for each in range(self.modes.size)]

    def read_all(self, folder: cython.int, names: list[bytes], entries: list[Entry]) -> list[bytes | None]:
        """Return the bytes of the files that still have the size and the time of their entries."""
        self.start(names)
        self.describe(entries)
        clear(self.contents)
        with cython.nogil:
            for row in range(self.sizes.size):
                self.offsets.set(row, self.read_one(folder, row))
        return [self.content(each) for each in range(self.sizes.size)]

    def write_all(
        self, folder: cython.int, names: list[bytes], entries: list[Entry], sheaf: memoryview, temporary: bytes
    ) -> int:
        """Make each file under the temporary name, and rename it. Return how many came before the first failure."""
        self.start([*names, temporary])
        self.describe(entries)
        data = borrow(sheaf)
        row: int64_t = 0
        with cython.nogil:
            while row < self.sizes.size - 1 and self.write_one(folder, row, data, self.sizes.size - 1):
                row += 1
        return row

    @cython.cfunc
    def start(self, names: list[bytes]) -> None:
        clear(self.names)
        clear(self.name_starts)
        name: bytes
        for name in names:
            self.name_starts.append(
                self.names.append_c_string(Span(cython.cast(cython.p_const_uchar, name), len(name)))
            )
        column: Column64
        for column in (self.modes, self.seconds, self.nanoseconds, self.sizes, self.offsets):
            clear(column)
            column.resize(len(names))

    @cython.cfunc
    def describe(self, entries: list[Entry]) -> None:
        for row, entry in enumerate(entries):
            self.modes.set(row, entry.mode)
            self.seconds.set(row, entry.modified // NANOSECONDS)
            self.nanoseconds.set(row, entry.modified % NANOSECONDS)
            self.sizes.set(row, entry.size)
            self.offsets.set(row, entry.offset)

    @cython.cfunc
    def modified(self, row: int64_t) -> int:
        """After the year 2262 this does not fit 64 bits."""
        return self.seconds[row] * NANOSECONDS + self.nanoseconds[row]

    @cython.cfunc
    def content(self, row: int64_t) -> bytes | None:
        at = self.offsets.get(row)
        return None if at == NOT_FOUND else to_bytes(self.contents.part(at, self.sizes.get(row)))

    @cython.cfunc
    @cython.nogil
    def look_at_one(self, folder: cython.int, row: int64_t) -> None:
        status = cython.declare(struct_stat)
        name = cython.cast(cython.p_const_char, self.names.data + self.name_starts.get(row))
        if fstatat(folder, name, cython.address(status), AT_SYMLINK_NOFOLLOW) == 0:
            self.modes.set(row, status.st_mode)
            self.seconds.set(row, status.st_mtime)
            self.nanoseconds.set(row, nanoseconds_of(cython.address(status)))
            self.sizes.set(row, status.st_size)

    @cython.cfunc
    @cython.nogil
    def read_one(self, folder: cython.int, row: int64_t) -> int64_t:
        """Return where the bytes are in `contents`, or NOT_FOUND."""
        status = cython.declare(struct_stat)
        name = cython.cast(cython.p_const_char, self.names.data + self.name_starts.get(row))
        at, size = self.contents.size, self.sizes.get(row)
        seconds, nanoseconds = self.seconds.get(row), self.nanoseconds.get(row)
        self.contents.resize(at + size + 1)  # a byte more shows that a file has grown
        file = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
        if file < 0:
            return NOT_FOUND
        is_whole: cython.bint = read(file, self.contents.data + at, size + 1) == size
        is_whole = is_whole and fstat(file, cython.address(status)) == 0
        close(file)
        is_same: cython.bint = is_whole and status.st_mtime == seconds
        return at if is_same and nanoseconds_of(cython.address(status)) == nanoseconds else NOT_FOUND

    @cython.cfunc
    @cython.nogil
    def write_one(self, folder: cython.int, row: int64_t, sheaf: Span, temporary_row: int64_t) -> cython.bint:
        name = cython.cast(cython.p_const_char, self.names.data + self.name_starts.get(row))
        temporary = cython.cast(cython.p_const_char, self.names.data + self.name_starts.get(temporary_row))
        size, mode = self.sizes.get(row), self.modes.get(row)
        data = part(sheaf, self.offsets.get(row), size)
        times = cython.cast(cython.pointer[timespec], self.times.data)
        times[0].tv_sec, times[0].tv_nsec = self.seconds.get(row), self.nanoseconds.get(row)
        times[1] = times[0]
        file = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, cython.cast(cython.int, PRIVATE))
        if file < 0:
            return False
        is_made: cython.bint = write(file, data.data, data.size) == size
        is_made = is_made and fchmod(file, mode) == 0 and futimens(file, times) == 0
        if close(file) == 0 and is_made and renameat(folder, temporary, folder, name) == 0:
            return True
        unlinkat(folder, temporary, 0)
        return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def nanoseconds_of(status: cython.p_void) -> int64_t:
    """Hosts name the time's `timespec` differently, but all have `st_mtime` for its first field."""
    seconds = cython.address(cython.cast(cython.pointer[struct_stat], status)[0].st_mtime)
    nanoseconds: int64_t = cython.cast(cython.pointer[timespec], seconds)[0].tv_nsec
    return nanoseconds
