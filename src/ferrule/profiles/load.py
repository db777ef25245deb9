"""Getting profiles from files."""

from __future__ import annotations

import io
import os

from ferrule.core.errors import FerruleError, file_error
from ferrule.core.host import fresh_memory
from ferrule.core.inputs import Source
from ferrule.core.threads import Workers
from ferrule.formats.profile.contents import Contents
from ferrule.formats.profile.profile import Profile
from ferrule.formats.profile.reader import ProfileReader, Programs
from ferrule.profiles.streams import STANDARD_STREAM

SMALLEST_BUFFER = 1 << 20


class FileBuffer:
    """Reading into memory that is reused is several times cheaper than mapping each file."""

    def __init__(self) -> None:
        self.memory = fresh_memory(SMALLEST_BUFFER)

    def read(self, path: str) -> tuple[Source, os.stat_result]:
        """The bytes last until the next call."""
        try:
            is_stream = path == STANDARD_STREAM
            with io.FileIO(0 if is_stream else path, closefd=not is_stream) as file:
                status = os.fstat(file.fileno())
                if status.st_size >= len(self.memory):
                    self.memory = fresh_memory(2 * status.st_size)
                size = 0
                while size < len(self.memory) and (count := file.readinto(self.memory[size:])):
                    size += count
                if size == len(self.memory):  # a pipe does not tell its size
                    return Source(memoryview(bytes(self.memory) + file.readall()), path), status
        except OSError as error:
            raise file_error("open", path, error) from error
        return Source(self.memory[:size], path), status


def load(path: str, *, merges: bool = False) -> tuple[Profile, Contents]:
    """Read one file. Its records keep their order."""
    source, _ = FileBuffer().read(path)
    if not source.data:
        raise FerruleError(f"{path}: the profile is empty")
    with source:
        contents = ProfileReader(Programs(Workers())).read(source.data)
    profile = Profile(merges=merges)
    for functions, counts in contents.parts:
        profile.add(functions, counts, 1)
    return profile, contents
