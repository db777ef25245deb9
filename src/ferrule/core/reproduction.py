"""A tar file with which someone else can repeat a run: every file that it read, and its arguments."""

from __future__ import annotations

import io
import os
import tarfile

from ferrule.core.errors import file_error


def relocated(path: str) -> str:
    """Return where a file lies within the tar file's folder."""
    return os.path.abspath(path).lstrip(os.sep)


def write_reproduction(archive: str, paths: list[str], response: str, *, leading: int = 0) -> None:
    """This is written even if the run fails, since that is when it is wanted. `leading` paths precede the response."""
    folder = os.path.splitext(os.path.basename(archive))[0]
    places = [os.path.abspath(path) for path in paths]
    try:
        with tarfile.open(archive, "w", dereference=True) as tar:
            for path in dict.fromkeys([*places[:leading], None, *places[leading:]]):
                if path is None:
                    entry, data = tarfile.TarInfo(f"{folder}/response.txt"), os.fsencode(response)
                    entry.size = len(data)
                    tar.addfile(entry, io.BytesIO(data))
                elif os.path.isfile(path):
                    tar.add(path, f"{folder}/{relocated(path)}", filter=anonymous)
    except OSError as error:
        raise file_error("write", archive, error) from error


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry
