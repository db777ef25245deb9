"""The state that a link leaves beside its output, and the rules for trusting it.

    records   what each step made of each object, and a few tables of the whole link
    index     the settings, the versions of the input files, and each record's place and checksum
    trailer   the index's size and checksum

A link may also keep one of its outputs, under a second name, so that records need not repeat its bytes.

A link either writes a whole state or reads one. It is renamed into place when complete, and never changed, so neither
a kill nor a second link can leave half of one. A relink thus compares its inputs with those of the last full link, not
with the last relink's. Once too much differs, it starts again as a full link.
"""

from __future__ import annotations

import _thread
import errno
import marshal
import mmap
import os
import struct
import sys

import xxhash

from ferrule import __version__, _compiled
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.hashing import CHECKSUM_MASK, Xxh3, checksum_of
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.mapping import Mapping
from ferrule.core.numbers import aligned
from ferrule.core.outputs import Outputs, is_device
from ferrule.passes.relink.identity import Identities, Identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    Result = TypeVar("Result")

SUFFIX = ".relink"
NUMBER_SIZE = 8  # every record and part of one starts at a multiple of this, so that a column can be read in place
TRAILER = struct.Struct("<QQ")
LONGEST_FILE_NAME = 255
CHANGED_SHARE = 6  # a full link is due when one part in this many has changed,
CHANGED_ALLOWANCE = 1 << 20  # and this many bytes more, since a small program changes by a large share at each edit
# Saving a small object takes much longer than recalling it spares, so a link of many saves only the first few.
SMALL_OBJECT = 96 << 10
MOST_SMALL_OBJECTS = 64
PIECE_SIZE = 8 << 20
DAMAGED = "is damaged"
UNREADABLE = "cannot be read"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

Place = tuple[int, int, int]  # offset, size, checksum
Notes = dict[str, tuple[int, ...]]


class UnusableStateError(Exception):
    """Its text completes "the state ..."."""


class PointlessStateError(UnusableStateError):
    """A new state would be no better."""


class Memo:
    """The records about one object, or about the whole link, by name. Notes are small enough to be in the index."""

    def __init__(self, state: State, places: dict[str, Place], notes: Notes, *, is_saving: bool = False) -> None:
        self.state = state
        self.is_saving = is_saving
        self.places = places
        self.notes = notes

    def require(self, name: str) -> memoryview:
        return self.state.read(self.places[name])

    def require_writable(self, name: str, room: int) -> memoryview:
        """Return a `mappable` record, at the start of more memory. Only the pages that change are copied."""
        offset, size, checksum = self.places[name]
        try:
            with open(self.state.path, "rb", buffering=0) as file:
                memory = memoryview(Mapping(file.fileno(), size, offset, room))  # type: ignore[arg-type]
        except OSError as error:
            raise UnusableStateError(UNREADABLE) from error
        checked(memory[:size], checksum)
        return memory

    def peek(self, name: str) -> memoryview:
        """Return a record as it was saved, once `require_writable` has checked it."""
        offset, size, _ = self.places[name]
        return self.state.data[offset : offset + size]

    def count(self, kind: str) -> None:
        """Say that a record has spared some work."""
        self.state.recalled.append(kind)

    def write(self, name: str, record: bytes | memoryview, *, mappable: bool = False) -> None:
        self.write_pieces(name, len(record), [record], mappable=mappable)

    def write_pieces(
        self, name: str, size: int, pieces: Iterable[bytes | memoryview], *, mappable: bool = False
    ) -> None:
        """Each piece is written before the next is asked for, so they can all lie in one buffer."""
        self.places[name] = self.state.write(size, pieces, mmap.ALLOCATIONGRANULARITY if mappable else NUMBER_SIZE)


def checked(record: memoryview, checksum: int) -> memoryview:
    if checksum_of(record) != checksum:
        raise UnusableStateError(DAMAGED)
    return record


class State:
    """Threads may share one. Unless it `is_saving`, any of its methods may raise UnusableStateError."""

    def __init__(self, output: str, kept_output: str | None, settings: list[str], *, is_saving: bool) -> None:
        self.path = output + SUFFIX
        self.kept_output = kept_output
        self.kept_descriptor = -1
        self.is_saving = is_saving
        self.build = __version__, sys.version, *library_version()
        self.settings = settings
        self.lock = _thread.allocate_lock()
        self.hash = Xxh3()
        self.data = memoryview(b"")
        self.objects: list[tuple[Identity, dict[str, Place], Notes]] = []
        self.shared, self.nothing = Memo(self, {}, {}), Memo(self, {}, {})
        self.found: dict[Source, Memo] = {}
        self.identities = Identities()
        self.left_out_size = 0
        self.small_count = self.reused = self.changed = self.changed_size = self.changed_limit = 0
        self.recalled: list[str] = []
        self.own_files = InputFiles()
        self.outputs = Outputs()

    def __enter__(self) -> State:
        if self.is_saving:
            self.file = self.outputs.create(self.path)
        else:
            self.load()
        return self

    def __exit__(self, *exception: object) -> None:
        self.outputs.__exit__()
        if self.kept_descriptor >= 0:
            os.close(self.kept_descriptor)

    def load(self) -> None:
        if not os.path.isfile(self.path):
            raise UnusableStateError("does not exist")
        try:
            self.data = self.own_files.open(self.path).data
            size, checksum = TRAILER.unpack_from(self.data, max(len(self.data) - TRAILER.size, 0))
        except (FerruleError, struct.error) as error:
            raise UnusableStateError(UNREADABLE) from error
        try:
            build, settings, contents = marshal.loads(self.read((len(self.data) - TRAILER.size - size, size, checksum)))
        except (ValueError, TypeError, EOFError) as error:
            raise UnusableStateError(DAMAGED) from error
        if build != self.build:
            raise UnusableStateError("is from another version of ferrule")
        if settings != self.settings:
            raise UnusableStateError("is from a link with other flags")
        versions, self.objects, self.shared.places, self.left_out_size = contents
        if self.left_out_size and not self.objects:
            raise PointlessStateError("says that most objects are too small to gain from relinking")
        self.identities.learn(versions, [identity for identity, _, _ in self.objects])
        self.changed_limit = self.identities.total_size // CHANGED_SHARE + CHANGED_ALLOWANCE
        try:
            self.kept_descriptor = os.open(self.kept_output + SUFFIX, os.O_RDONLY) if self.kept_output else -1
        except OSError as error:
            raise UnusableStateError(f"is of no use without {error.filename}") from error

    def read(self, place: Place) -> memoryview:
        offset, size, checksum = place
        return checked(self.data[offset : offset + size], checksum)

    def reserve(self, size: int, alignment: int = NUMBER_SIZE) -> int:
        with self.lock:
            offset = aligned(self.file.size, alignment)
            self.file.grow(offset + size)
        return offset

    def write(self, size: int, pieces: Iterable[bytes | memoryview], alignment: int) -> Place:
        start = offset = self.reserve(size, alignment)
        digest = xxhash.xxh3_128()
        for piece in pieces:
            self.file.write_at(offset, piece)
            digest.update(piece)
            offset += len(piece)
        return start, size, digest.intdigest() & CHECKSUM_MASK

    def find(self, source: Source, files: InputFiles) -> Memo:
        """Return the memo of a saved object that had these bytes, or an empty one."""
        if source not in self.found:
            number = self.identities.find(source, files)
            self.found[source] = self.nothing if number is None else Memo(self, *self.objects[number][1:])
        return self.found[source]

    def memo_of(self, source: Source, files: InputFiles) -> Memo:
        """Call this once for each object that is scanned."""
        is_small = len(source.data) < SMALL_OBJECT
        if self.is_saving:
            self.small_count += is_small
            if is_small and self.small_count > MOST_SMALL_OBJECTS:
                self.left_out_size += len(source.data)
                return self.nothing
            memo = Memo(self, {}, {}, is_saving=True)
            self.objects.append((self.identities.describe(source, files), memo.places, memo.notes))
            return memo
        memo = self.find(source, files)
        with self.lock:
            if memo is not self.nothing:
                self.reused += 1
                return memo
            self.changed += 1
            self.changed_size += 0 if is_small and self.left_out_size else len(source.data)
        if self.changed_size > self.changed_limit:
            raise UnusableStateError("is too far out of date")
        return memo

    def in_pieces(self) -> list[Source]:
        """Return its bytes, for `releasing`."""
        return [Source(self.data[at : at + PIECE_SIZE], self.path) for at in range(0, len(self.data), PIECE_SIZE)]

    def describe(self) -> str:
        recalled = "".join(f"; {kind} recalled: {self.recalled.count(kind)}" for kind in sorted(set(self.recalled)))
        return f"relinked, with {self.reused} of {self.reused + self.changed} objects as they were saved{recalled}"

    def check_unchanged(self) -> None:
        """Call this before the outputs are put in place."""
        try:
            self.own_files.check_unchanged()
        except FerruleError as error:
            raise UnusableStateError("changed while it was being read") from error

    def commit(self) -> None:
        contents = self.identities.versions, self.objects, self.shared.places, self.left_out_size
        is_pointless = self.left_out_size > sum(size for (_, _, size, _), _, _ in self.objects)
        if is_pointless:
            contents, self.file.size = ({}, [], {}, self.left_out_size), 0
        index = marshal.dumps((self.build, self.settings, contents))
        self.write(len(index) + TRAILER.size, [index, TRAILER.pack(len(index), checksum_of(index))], NUMBER_SIZE)
        if self.kept_output:
            keep(self.kept_output, is_wanted=not is_pointless)
        self.outputs.commit()


def keep(output: str, *, is_wanted: bool) -> None:
    """Give an output a second name, or else a copy. What is read from either is checked, so it may be anything."""
    path = output + SUFFIX
    try:
        if os.path.lexists(path):
            os.unlink(path)
        if is_wanted:
            os.link(output, path)
    except (FileExistsError, FileNotFoundError):  # another link is doing the same
        pass
    except OSError:
        with Outputs() as outputs:
            outputs.write(path, InputFiles().open(output).data if is_wanted else b"")
            outputs.commit()


def library_version() -> tuple[int, int]:
    """Records have no format but the code's, and that can change without the version number doing so."""
    status = os.stat(_compiled.__file__)
    return status.st_size, status.st_mtime_ns


def with_state(
    output: str,
    kept_output: str | None,
    settings: list[str],
    diagnostics: Diagnostics,
    link: Callable[[State | None], Result],
) -> Result:
    """Link with the state beside an output if that proves usable, and otherwise in full, saving a new one."""
    if not all(is_regular(path) and is_regular(path + SUFFIX) for path in (output, kept_output) if path):
        return link(None)
    mark = diagnostics.mark()
    try:
        with State(output, kept_output, settings, is_saving=False) as state:
            result = link(state)
        diagnostics.remarks.append(state.describe())
        return result
    except UnusableStateError as reason:
        diagnostics.rewind(mark)
        diagnostics.remarks.append(f"linking in full, because {output}{SUFFIX} {reason}")
        if isinstance(reason, PointlessStateError):
            return link(None)
    try:
        with State(output, kept_output, settings, is_saving=True) as state:
            result = link(state)
            state.commit()
        return result
    except FerruleError as error:
        if not isinstance(error.__cause__, OSError) or error.__cause__.errno not in NO_ROOM:
            raise
        diagnostics.rewind(mark)
        diagnostics.remarks.append(f"linking again without saving a state: {error}")
    return link(None)


def is_regular(path: str) -> bool:
    """Tell whether a path is a plain file's, or free to become one. If not, the link itself says what is wrong."""
    try:
        return len(os.fsencode(os.path.basename(path))) <= LONGEST_FILE_NAME and not is_device(path)
    except OSError:
        return False
