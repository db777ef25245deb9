"""The state that a link leaves beside its output, and the rules for trusting it.

    records   what each step made of each object, and a few tables of the whole link
    index     the settings, the versions of the input files, and each record's place and checksum
    trailer   the index's size and checksum

A link either writes a whole state or reads one. It is renamed into place when complete, and never changed, so neither
a kill nor a second link can leave half of one. A relink thus compares its inputs with those of the last full link, not
with the last relink's. Once too much differs, it starts again as a full link.
"""

from __future__ import annotations

import _thread
import errno
import marshal
import os
import struct
import sys

import xxhash

from ferrule import __version__, _compiled
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.numbers import aligned
from ferrule.core.outputs import Outputs, is_device
from ferrule.passes.relink.identity import Identities, Identity
from ferrule.passes.relink.records import NUMBER_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Result = TypeVar("Result")

SUFFIX = ".relink"
TRAILER = struct.Struct("<QQ")
LONGEST_FILE_NAME = 255
CHANGED_SHARE = 6  # a full link is due when one part in this many has changed,
CHANGED_ALLOWANCE = 1 << 20  # and this many bytes more, since a small program changes by a large share at each edit
# Saving a small object takes much longer than recalling it spares, so a link of many saves only the first few.
SMALL_OBJECT = 96 << 10
MOST_SMALL_OBJECTS = 64
DAMAGED = "is damaged"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

Place = tuple[int, int, int]  # offset, size, checksum


class UnusableStateError(Exception):
    """Its text completes "the state ..."."""


class PointlessStateError(UnusableStateError):
    """A new state would be no better."""


class Memo:
    """The records about one object, or about the whole link, by name."""

    def __init__(self, state: State, places: dict[str, Place], *, is_saving: bool = False) -> None:
        self.state = state
        self.is_saving = is_saving
        self.places = places

    def read(self, name: str) -> memoryview | None:
        place = None if self.state.is_saving else self.places.get(name)
        return self.state.read(place) if place else None

    def require(self, name: str) -> memoryview:
        return self.state.read(self.places[name])

    def count(self, kind: str) -> None:
        """Say that a record has spared some work."""
        with self.state.lock:
            self.state.recalled[kind] = self.state.recalled.get(kind, 0) + 1

    def write(self, name: str, record: bytes | memoryview) -> None:
        self.places[name] = self.state.write(record)


class State:
    """Threads may share one. Unless it `is_saving`, any of its methods may raise UnusableStateError."""

    def __init__(self, path: str, settings: list[str], *, is_saving: bool) -> None:
        self.path = path
        self.is_saving = is_saving
        self.build = __version__, sys.version, *library_version()
        self.settings = settings
        self.lock = _thread.allocate_lock()
        self.objects: list[tuple[Identity, dict[str, Place]]] = []
        self.shared = Memo(self, {})
        self.identities = Identities()
        self.left_out_size = 0
        self.small_count = self.reused = self.changed = self.changed_size = self.changed_limit = 0
        self.recalled: dict[str, int] = {}
        self.own_files = InputFiles()
        self.outputs = Outputs()
        if is_saving:
            self.file = self.outputs.create(path)
        else:
            self.load()

    def load(self) -> None:
        if not os.path.isfile(self.path):
            raise UnusableStateError("does not exist")
        try:
            self.data = self.own_files.open(self.path).data
            size, checksum = TRAILER.unpack_from(self.data, max(len(self.data) - TRAILER.size, 0))
        except (FerruleError, struct.error) as error:
            raise UnusableStateError("cannot be read") from error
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
        self.identities.learn(versions, [identity for identity, _ in self.objects])
        self.changed_limit = self.identities.total_size // CHANGED_SHARE + CHANGED_ALLOWANCE

    def read(self, place: Place) -> memoryview:
        offset, size, checksum = place
        record = self.data[offset : offset + size]
        if xxhash.xxh3_64_intdigest(record) != checksum:
            raise UnusableStateError(DAMAGED)
        return record

    def write(self, record: bytes | memoryview) -> Place:
        with self.lock:
            offset = aligned(self.file.size, NUMBER_SIZE)
            self.file.grow(offset + len(record))
        self.file.write_at(offset, record)
        return offset, len(record), xxhash.xxh3_64_intdigest(record)

    def memo_of(self, source: Source, files: InputFiles) -> Memo:
        """Call this once for each object. The memo is empty unless the state has one of the same bytes."""
        is_small = len(source.data) < SMALL_OBJECT
        if self.is_saving:
            self.small_count += is_small
            if is_small and self.small_count > MOST_SMALL_OBJECTS:
                self.left_out_size += len(source.data)
                return Memo(self, {})
            memo = Memo(self, {}, is_saving=True)
            self.objects.append((self.identities.describe(source, files), memo.places))
            return memo
        number = self.identities.find(source, files)
        with self.lock:
            if number is not None:
                self.reused += 1
                return Memo(self, self.objects[number][1])
            self.changed += 1
            self.changed_size += 0 if is_small and self.left_out_size else len(source.data)
        if self.changed_size > self.changed_limit:
            raise UnusableStateError("is too far out of date")
        return Memo(self, {})

    def describe(self) -> str:
        recalled = "".join(f"; {kind} recalled: {count}" for kind, count in sorted(self.recalled.items()))
        return f"relinked, with {self.reused} of {self.reused + self.changed} objects as they were saved{recalled}"

    def check_unchanged(self) -> None:
        """Call this before the outputs are put in place."""
        try:
            self.own_files.check_unchanged()
        except FerruleError as error:
            raise UnusableStateError("changed while it was being read") from error

    def commit(self) -> None:
        contents = self.identities.versions, self.objects, self.shared.places, self.left_out_size
        if self.left_out_size > sum(size for (_, _, size, _), _ in self.objects):
            contents, self.file.size = ({}, [], {}, self.left_out_size), 0
        index = marshal.dumps((self.build, self.settings, contents))
        self.write(index + TRAILER.pack(len(index), xxhash.xxh3_64_intdigest(index)))
        self.outputs.commit()


def library_version() -> tuple[int, int]:
    """Records have no format but the code's, and that can change without the version number doing so."""
    status = os.stat(_compiled.__file__)
    return status.st_size, status.st_mtime_ns


def with_state(
    output: str, settings: list[str], diagnostics: Diagnostics, link: Callable[[State | None], Result]
) -> Result:
    """Link with the state beside an output if that proves usable, and otherwise in full, saving a new one."""
    path = output + SUFFIX
    if not is_regular(output) or not is_regular(path):
        return link(None)
    mark = diagnostics.mark()
    try:
        state = State(path, settings, is_saving=False)
        result = link(state)
        diagnostics.remarks.append(state.describe())
        return result
    except UnusableStateError as reason:
        diagnostics.rewind(mark)
        diagnostics.remarks.append(f"linking in full, because {path} {reason}")
        if isinstance(reason, PointlessStateError):
            return link(None)
    try:
        state = State(path, settings, is_saving=True)
        with state.outputs:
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
