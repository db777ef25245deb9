"""Reading and writing a range of a file without the GIL."""

import os

import cython
from cython.cimports.libc.errno import EINTR, errno
from cython.cimports.libc.stdint import int64_t
from cython.cimports.posix.unistd import pread, pwrite

from ferrule.core.buffer import Buffer
from ferrule.core.columns import add_rows
from ferrule.core.errors import file_error
from ferrule.core.outputs import OutputFile
from ferrule.core.span import Span, rest


@cython.final
@cython.cclass
class RangeWriter:
    """Threads may share one. It must not be used once its file is closed."""

    file: OutputFile
    descriptor: cython.int

    def __init__(self, file: OutputFile) -> None:
        self.file, self.descriptor = file, file.descriptor

    @cython.cfunc
    @cython.nogil
    def write(self, offset: int64_t, data: Span) -> None:
        while data.size:
            written: int64_t = pwrite(self.descriptor, data.data, data.size, offset)
            if written >= 0:
                data, offset = rest(data, written), offset + written
            elif errno != EINTR:
                self.fail(errno)

    @cython.cfunc
    @cython.nogil
    def fail(self, number: int64_t) -> None:
        with cython.gil:
            self.raise_error(number)

    def raise_error(self, number: int) -> None:
        error = OSError(number, os.strerror(number))
        raise file_error("write", self.file.path, error) from error


@cython.cfunc
@cython.nogil
def append_range(out: Buffer, descriptor: cython.int, offset: int64_t, size: int64_t) -> cython.bint:
    """Return False if it cannot all be read."""
    at = add_rows(out, size)
    while at < out.size:
        count: int64_t = pread(descriptor, out.data + at, out.size - at, offset)
        if count <= 0:
            return False
        at, offset = at + count, offset + count
    return True
