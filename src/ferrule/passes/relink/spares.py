"""Writing a large output over the file that the link before replaced.

Filling a new file and freeing an old one take twice as long as overwriting one that is in memory. So a replaced output
is not freed, but renamed to be the spare. The next link overwrites that, and renames it into place when it is complete.
The output itself is thus never written to, and no byte of a spare is ever read.

A spare is used only if nothing else can see the change: it has no other name, and no other process has it open. A link
keeps it open while it writes, so two cannot take the same one. Only Linux can tell that, so other hosts have no spares.
"""

from __future__ import annotations

import os
import sys

from ferrule.core.outputs import OutputFile, Outputs, is_large_and_only_name, recycling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SPARE_SUFFIX = ".spare.relink"
SAMPLE_COUNT = 16
SIGURG = 23  # ignored by default; importing `signal` would take longer than all else here


class SparingOutputs(Outputs):
    def create_main(self, path: str, *, executable: bool = False) -> OutputFile:
        return self.add(SparingFile(path, executable=executable))

    def recycling(self, *paths: str | None) -> Callable[[], object] | None:
        return recycling(*(path for path in paths if path and not would_make_spare(path)))

    def has_lost_a_spare(self) -> bool:
        """A file that has been deleted cannot be given a name again."""
        return any(file.has_old_bytes and not os.fstat(file.descriptor).st_nlink for file in self.files)


class SparingFile(OutputFile):
    def __init__(self, path: str, *, executable: bool) -> None:
        super().__init__(path, executable=executable)
        self.spare_path = path + SPARE_SUFFIX
        if not self.has_name and (spare := take_spare(self.spare_path, self.descriptor)) is not None:
            os.close(self.descriptor)
            self.descriptor, self.reserved, self.has_old_bytes = spare, os.fstat(spare).st_size, True

    def publish(self) -> None:
        try:
            if self.has_old_bytes:
                os.unlink(self.spare_path)
            if not self.has_name and would_make_spare(self.path):
                os.link(self.path, self.spare_path)
        except OSError:  # another link has a spare there, or has removed this one
            pass
        super().publish()


def would_make_spare(path: str) -> bool:
    return sys.platform == "linux" and is_large_and_only_name(path) and is_in_memory(path)


def take_spare(path: str, new: int) -> int | None:
    """Open a spare that can stand in for a new file. Remove one that cannot, unless it is in use."""
    try:
        spare = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        # In this order, since the link that had it last may have renamed it and gone since it was opened.
        if is_only_user(spare) and os.path.samestat(os.lstat(path), os.fstat(spare)):
            if would_make_spare(path) and attributes_of(spare) == attributes_of(new):
                return spare
            os.unlink(path)
    except OSError:
        pass
    os.close(spare)
    return None


def is_only_user(descriptor: int) -> bool:
    """Linux leases a file only to its one user. A lease that is broken sends a signal, which must not be a fatal one."""
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except (OSError, AttributeError):
        return False
    return True


def is_in_memory(path: str) -> bool:
    """If not, writing part of a page would first read it. A network's file system, or a virtual machine's, cannot say."""
    try:
        with open(path, "rb", buffering=0) as file:
            size, byte = os.fstat(file.fileno()).st_size, [bytearray(1)]
            offsets = [(size - 1) * number // SAMPLE_COUNT for number in range(SAMPLE_COUNT + 1)]
            return all(os.preadv(file.fileno(), byte, offset, os.RWF_NOWAIT) for offset in offsets)
    except OSError:
        return False


def attributes_of(descriptor: int) -> tuple[int, int, int, dict[str, bytes]]:
    status, names = os.fstat(descriptor), os.listxattr(descriptor)
    return status.st_mode, status.st_uid, status.st_gid, {name: os.getxattr(descriptor, name) for name in names}
