"""Finding input files. Windows ignores the case of file names, so builds rely on that, and so does this search."""

from __future__ import annotations

import os
import stat


class FileSearch:
    def __init__(self, folders: list[str]) -> None:
        self.folders = ["", *folders]
        self.listings: dict[str, dict[str, str]] = {}

    def find(self, name: str) -> str | None:
        """A name with a folder in it is looked up in the search path too, unless it is absolute."""
        paths = [name] if os.path.isabs(name) else [os.path.join(folder, name) for folder in self.folders]
        for path in paths:
            if exists(path):
                return path
        return next(filter(None, map(self.in_any_case, paths)), None)

    def in_any_case(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        if folder not in self.listings:
            try:
                names = sorted(os.listdir(folder or os.curdir))
            except OSError:
                names = []
            self.listings[folder] = {entry.lower(): entry for entry in names}
        found = self.listings[folder].get(name.lower())
        return os.path.join(folder, found) if found and exists(os.path.join(folder, found)) else None

    def find_input(self, name: str) -> str | None:
        return self.find(name) or (None if has_extension(name) else self.find(f"{name}.obj"))

    def find_library(self, name: str, *, mingw: bool) -> str | None:
        name = library_file_name(name)
        return self.find(name) or (self.find(f"lib{os.path.splitext(name)[0]}.a") if mingw else None)


def exists(path: str) -> bool:
    try:
        return not stat.S_ISDIR(os.stat(path).st_mode)
    except OSError:
        return False


def has_extension(name: str) -> bool:
    return "." in os.path.basename(name)


def library_file_name(name: str) -> str:
    return name if has_extension(name) else f"{name}.lib"
