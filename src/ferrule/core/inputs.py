"""Input files: getting their bytes, naming them in errors, and noticing when they change under the work."""

from __future__ import annotations

import _thread
import io
import os

from ferrule.core.errors import FerruleError, FormatError, TooLargeError, file_error
from ferrule.core.host import map_file
from ferrule.core.mapping import Mapping
from ferrule.core.span import address_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.threads import Workers

SMALLEST_MAPPED = 16 << 10  # reading a smaller file is cheaper than mapping it
OPENED_AT_ONCE = 64
SMALLEST_RELEASED = 64 << 10
SMALLEST_SHARED_RELEASE = 64 << 20


class Source:
    """The bytes of a file, or of one member of an archive."""

    def __init__(self, data: memoryview, path: str, member: str = "") -> None:
        self.data = data
        self.path = path
        self.member = member

    def __str__(self) -> str:
        return f"{self.path}({self.member})" if self.member else self.path

    def explain(self, error: FormatError) -> FerruleError:
        """Turn a reader's complaint about these bytes into one line for the user."""
        offset = error.offset if error.address is None else error.address - address_of(self.data)
        place = f" at offset {offset:#x}:" if offset is not None and 0 <= offset <= len(self.data) else ""
        return FerruleError(f"{self}:{place} {error.cause}")

    def __enter__(self) -> Source:
        """Within `with source:`, a FormatError is taken to be about this source."""
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FormatError):
            raise self.explain(error) from error
        if isinstance(error, TooLargeError):
            raise FerruleError(f"{self}: {error}") from error

    def touch(self) -> Source:
        """Say that the start of the file is about to be read."""
        if isinstance(owner := self.data.obj, Mapping):
            owner.touch()
        return self

    def release(self, offset: int, size: int) -> None:
        """Say that a range will probably not be read again, so that it stops counting as the process's memory."""
        if size >= SMALLEST_RELEASED and isinstance(owner := self.data.obj, Mapping):
            owner.release(address_of(self.data) + offset, size)


def releasing(sources: list[Source]) -> Callable[[], None] | None:
    """Return a task, if one is worthwhile, that releases all of some sources. Several threads may run it at once.

    Left to the end of the process, that work would be one thread's.
    """
    large = [source for source in sources if len(source.data) >= SMALLEST_RELEASED]
    remaining = iter(large)

    def release() -> None:
        for source in remaining:
            source.release(0, len(source.data))

    return release if sum(len(source.data) for source in large) >= SMALLEST_SHARED_RELEASE else None


def version_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


class InputFiles:
    """Opens the inputs of one piece of work, from any thread. No descriptor stays open."""

    def __init__(self, *, keeps_origins: bool = False) -> None:
        self.keeps_origins = keeps_origins  # which also keeps every file's bytes
        self.paths: list[str] = []
        self.mapped: list[tuple[str, os.stat_result]] = []
        self.opened: dict[int, tuple[Source, os.stat_result]] = {}  # by the id of what owns the bytes

    def open(self, path: str) -> Source:
        self.paths.append(path)
        return self.read(path)

    def open_all(self, paths: list[str], workers: Workers) -> list[Source]:
        """Open and touch many files. One thread at a time makes the system calls, between which it needs the GIL."""
        self.paths += paths
        turn = _thread.allocate_lock()
        batches: dict[int, list[Source]] = {}

        def open_batch(first: int) -> None:
            with turn:
                batches[first] = list(map(self.read, paths[first : first + OPENED_AT_ONCE]))
            for source in batches[first]:
                source.touch()

        workers.for_each(range(0, len(paths), OPENED_AT_ONCE), open_batch, worthwhile=len(paths) > 4 * OPENED_AT_ONCE)
        return [source for first in sorted(batches) for source in batches[first]]

    def read(self, path: str) -> Source:
        if "\0" in path:  # it came from inside another file
            raise FerruleError(f"cannot open {path!r}: a file's name cannot have a null")
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                status = os.fstat(descriptor)
                mapping = map_file(descriptor, status.st_size) if status.st_size >= SMALLEST_MAPPED else None
                owner = io.FileIO(descriptor, closefd=False).readall() if mapping is None else mapping
            finally:
                os.close(descriptor)
        except OSError as error:
            raise file_error("open", path, error) from error
        if mapping is not None:
            self.mapped.append((path, status))
        source = Source(memoryview(owner), path)  # type: ignore[arg-type]
        if self.keeps_origins and len(source.data) == status.st_size:
            self.opened[id(owner)] = source, status
        return source

    def origin_of(self, source: Source) -> tuple[str, os.stat_result | None, int]:
        """Return the file that some bytes lie in, as it was when it was opened, and their offset there."""
        whole, status = self.opened.get(id(source.data.obj), (source, None))
        return whole.path, status, address_of(source.data) - address_of(whole.data)

    def check_unchanged(self) -> None:
        """Raise if a mapped file was rewritten. One that was removed or replaced still has its old bytes here."""
        for path, before in self.mapped:
            try:
                now = os.stat(path)
            except OSError:
                continue
            if os.path.samestat(before, now) and version_of(before) != version_of(now):
                raise FerruleError(f"{path}: the file changed while it was being read")


def read_text(path: str) -> str:
    """Read a file that a person or a build tool wrote: UTF-8, or UTF-16 if it starts with a byte order mark."""
    import webencodings

    try:
        with open(path, "rb") as file:
            text: str = webencodings.decode(file.read(), webencodings.UTF8, errors="surrogateescape")[0]
    except OSError as error:
        raise file_error("open", path, error) from error
    except UnicodeError as error:
        raise FerruleError(f"{path}: {error}") from error
    if "\0" in text:
        raise FerruleError(f"{path}: not text in UTF-8, nor in UTF-16 with a byte order mark")
    return os.fsdecode(text.encode(errors="surrogateescape"))  # like an argument, whatever the locale
