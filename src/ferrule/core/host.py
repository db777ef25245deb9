"""Calls to the operating system that differ between hosts. Each has a portable form for a host without the fast one."""

from __future__ import annotations

import errno
import mmap
import os

from ferrule.core.mapping import HUGE_PAGE_SIZE, Mapping

OWN_DESCRIPTORS = "/proc/self/fd"


def processor_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def fresh_memory(size: int) -> memoryview:
    """Return zeroed memory that costs nothing until it is touched. It has the margin that `populate` needs."""
    try:
        return memoryview(mmap.mmap(-1, size + HUGE_PAGE_SIZE, flags=mmap.MAP_PRIVATE))[:size]
    except OSError as error:
        raise MemoryError from error


def map_file(descriptor: int, size: int) -> Mapping | None:
    """Map a file, if the host can."""
    try:
        return Mapping(descriptor, size)
    except OSError:
        return None


def reserve_space(descriptor: int, offset: int, size: int) -> None:
    """Allocate a file's blocks ahead of writing them, which about halves the time that the writing takes."""
    if size and hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(descriptor, offset, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSPC):  # a write tells if space is short
                raise


def forget_cached(path: str) -> None:
    """Free the memory that caches a file, unless much of the file may have to be written out first."""
    try:
        with open("/proc/meminfo", "rb") as report, open(path, "rb") as file:
            unwritten_kib = int(report.read().partition(b"\nDirty:")[2].partition(b"kB")[0])
            if unwritten_kib << 10 < os.fstat(file.fileno()).st_size // 2:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except (OSError, ValueError):
        pass


def create_unnamed(folder: str, mode: int) -> int | None:
    """Open a file that vanishes with the process unless it is given a name, if the host and file system can."""
    try:
        return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode) if os.path.isdir(OWN_DESCRIPTORS) else None
    except (OSError, AttributeError):
        return None


def give_name(descriptor: int, path: str) -> None:
    descriptors = os.open(OWN_DESCRIPTORS, os.O_RDONLY)
    try:
        os.link(str(descriptor), path, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)


def write_at(descriptor: int, offset: int, data: memoryview) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data = data[written:]
        offset += written
