"""Output files that appear whole or not at all.

Each is written beside its final place, under a temporary name or, so that a kill leaves nothing behind, none. Only
when all are complete are they renamed, so a failure leaves the old files as they were.
"""

from __future__ import annotations

import errno
import os
import stat

from ferrule.core.errors import FerruleError, file_error
from ferrule.core.host import create_unnamed, forget_cached, give_name, reserve_space, write_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

RESERVE_AHEAD = 32 << 20
SMALLEST_RECYCLED = 16 << 20
NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL
DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")  # links, which may lead to a regular file


class OutputFile:
    """Threads may write different ranges at once."""

    def __init__(self, path: str, *, executable: bool) -> None:
        self.path = path
        self.size = 0
        self.reserved = 0
        try:
            self.is_device = is_device(path)
            folder = os.environ.get("TMPDIR", "/tmp") if self.is_device else os.path.dirname(path)
            self.temporary = os.path.join(folder, f".ferrule-{os.urandom(8).hex()}.tmp")
            mode = 0o777 if executable else 0o666
            unnamed = create_unnamed(folder or os.curdir, mode)
            self.has_name = unnamed is None
            self.descriptor = os.open(self.temporary, NEW_FILE, mode) if unnamed is None else unnamed
        except OSError as error:
            raise file_error("write", path, error) from error

    def grow(self, size: int) -> None:
        """Set the file's size. One thread at a time may call this."""
        self.size = size
        if size > self.reserved:
            ahead = min(self.reserved, RESERVE_AHEAD)
            try:
                reserve_space(self.descriptor, self.reserved, size + ahead - self.reserved)
            except OSError as error:
                raise file_error("write", self.path, error) from error
            self.reserved = size + ahead

    def write_at(self, offset: int, data: bytes | memoryview) -> None:
        view = memoryview(data)
        assert offset + len(view) <= self.size, "a write must lie in space that was reserved for it"
        try:
            write_at(self.descriptor, offset, view)
        except OSError as error:
            raise file_error("write", self.path, error) from error

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor < 0:
            return
        try:
            os.ftruncate(descriptor, self.size)
            if not self.has_name:
                give_name(descriptor, self.temporary)
        except OSError as error:
            raise file_error("write", self.path, error) from error
        finally:
            os.close(descriptor)

    def publish(self) -> None:
        if self.is_device:
            import shutil

            with open(self.temporary, "rb") as source, open(self.path, "wb") as target:
                shutil.copyfileobj(source, target)
        else:
            os.replace(self.temporary, self.path)

    def discard(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
        try:
            os.unlink(self.temporary)
        except FileNotFoundError:
            pass


def is_device(path: str) -> bool:
    """Tell whether a path is something like /dev/null or a pipe, which a rename would destroy."""
    if os.path.abspath(path).startswith(DESCRIPTOR_PATHS):
        return True
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    return not stat.S_ISREG(mode)


def recycling(*paths: str | None) -> Callable[[], object] | None:
    """Return a task, if one is worthwhile, that frees the memory of the old files that outputs will replace.

    The rename would free it anyway, but with nothing else to do meanwhile. And the new outputs can then have that
    memory, which in a virtual machine is much quicker to fill than what has long been free.
    """
    large = [path for path in paths if path and is_large_and_only_name(path)]
    return (lambda: list(map(forget_cached, large))) if large else None


def is_large_and_only_name(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_size >= SMALLEST_RECYCLED


class Outputs:
    """The outputs of one piece of work. Leaving its `with` block removes whatever was not committed."""

    def __init__(self) -> None:
        self.files: list[OutputFile] = []
        self.paths: set[str] = set()

    def create(self, path: str, *, executable: bool = False) -> OutputFile:
        if os.path.abspath(path) in self.paths:
            raise FerruleError(f"cannot write {path}: two outputs have that name")
        self.files.append(OutputFile(path, executable=executable))
        if not self.files[-1].is_device:
            self.paths.add(os.path.abspath(path))
        return self.files[-1]

    def write(self, path: str, data: bytes | memoryview) -> None:
        file = self.create(path)
        file.grow(len(data))
        file.write_at(0, data)
        file.close()  # there may be more such files than a process can keep open

    def commit(self) -> None:
        """Put the files in place. The first, which a build tool takes as the sign of success, goes last."""
        for step in (OutputFile.close, OutputFile.publish):
            for file in reversed(self.files):
                try:
                    step(file)
                except OSError as error:
                    raise file_error("write", file.path, error) from error

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, *exception: object) -> None:
        for file in self.files:
            file.discard()
