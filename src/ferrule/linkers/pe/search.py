"""Finding input files. Windows ignores the case of file names, so builds rely on that, and so does this search."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.linkers.pe.overlay import Overlay
    from ferrule.linkers.pe.state import Link

CLANGS_RUNTIME = "clang_rt."
DEEPEST_FOLDER = 128  # that is sought in another case, which takes a call for each level


class FileSearch:
    def __init__(self, folders: list[str], system_folders: list[str] | None = None) -> None:
        self.folders = ["", *folders]
        self.system_folders = system_folders or []
        self.overlay: Overlay | None = None
        self.identities: dict[str, tuple[int, int] | None] = {}
        self.listings: dict[str, dict[str, str]] = {}

    def folders_for(self, name: str) -> list[str]:
        """Visual C++ has its own copy of clang's runtime, which may not suit the compiler that was used."""
        if not name.startswith(CLANGS_RUNTIME):
            return self.folders + self.system_folders
        from ferrule.linkers.pe.toolchain import clangs_folders

        return self.folders + clangs_folders() + self.system_folders

    def find(self, name: str) -> str | None:
        """A name with a folder in it is looked up in the search path too, unless it is absolute."""
        if not self.overlay and self.identity(name):
            return name
        name = name.replace("\\", os.sep)
        paths = [name] if os.path.isabs(name) else [os.path.join(folder, name) for folder in self.folders_for(name)]
        if self.overlay:
            paths = [self.overlay.real_path(path) for path in paths]
        return next(filter(self.identity, paths), None) or next(filter(None, map(self.in_any_case, paths)), None)

    def identity(self, path: str) -> tuple[int, int] | None:
        """Return what two paths of one file share, or None if there is no such file."""
        if path not in self.identities:
            try:
                status = os.stat(path)
                self.identities[path] = None if stat.S_ISDIR(status.st_mode) else (status.st_dev, status.st_ino)
            except (OSError, ValueError):  # the second for a null, which a name in an object can have
                self.identities[path] = None
        return self.identities[path]

    def in_any_case(self, path: str) -> str | None:
        if path.count(os.sep) > DEEPEST_FOLDER:
            return None
        folder, name = os.path.split(path)
        found = self.listing(folder).get(name.lower())
        return found if found and self.identity(found) else None

    def listing(self, folder: str) -> dict[str, str]:
        """Return the path of each of a folder's entries, by its name in lower case."""
        if folder not in self.listings:
            parent, name = os.path.split(folder.rstrip(os.sep))
            real = self.listing(parent).get(name.lower(), folder) if name and not os.path.isdir(folder) else folder
            try:
                names = sorted(os.listdir(real or os.curdir))
            except (OSError, ValueError):
                names = []
            self.listings[folder] = {entry.lower(): os.path.join(real, entry) for entry in names}
        return self.listings[folder]

    def find_input(self, name: str) -> str | None:
        return self.find(name) or (None if has_extension(name) else self.find(f"{name}.obj"))

    def find_library(self, name: str, *, mingw: bool) -> str | None:
        name = library_file_name(name)
        return self.find(name) or (self.find(f"lib{os.path.splitext(name)[0]}.a") if mingw else None)


def search_for(link: Link) -> FileSearch:
    options = link.options
    search = FileSearch(options.library_paths, options.system_library_paths)
    if options.overlay_file:
        from ferrule.linkers.pe.overlay import Overlay

        search.overlay = Overlay(options.overlay_file)
    if options.toolchain and options.mingw:
        link.warn("Microsoft's libraries are not for MinGW, so /WINSYSROOT and its kin are ignored")
    elif options.toolchain:
        from ferrule.linkers.pe.toolchain import microsofts_folders

        search.system_folders = microsofts_folders(link, search)
    return search


def has_extension(name: str) -> bool:
    return "." in os.path.basename(name)


def library_file_name(name: str) -> str:
    return name if has_extension(name) else f"{name}.lib"
