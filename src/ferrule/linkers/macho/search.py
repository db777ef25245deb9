"""Finding libraries and frameworks."""

from __future__ import annotations

import os

from ferrule.formats.macho.constants import MH_EXECUTE
from ferrule.linkers.macho.options import Input
from ferrule.linkers.macho.state import Library, Link

LIBRARY_FOLDERS = ("/usr/lib", "/usr/local/lib")
FRAMEWORK_FOLDERS = ("/Library/Frameworks", "/System/Library/Frameworks")
DYLIB_SUFFIXES = (".tbd", ".dylib", ".so")


class Search:
    def __init__(self, link: Link) -> None:
        self.link = link
        options = link.options
        self.roots = [] if options.system_roots[-1:] == ["/"] else options.system_roots
        self.library_folders = self.folders("-L", options.library_paths, LIBRARY_FOLDERS)
        self.framework_folders = self.folders("-F", options.framework_paths, FRAMEWORK_FOLDERS)

    def under_roots(self, path: str) -> list[str]:
        return [root.rstrip("/") + path for root in self.roots] if path.startswith("/") else []

    def folders(self, flag: str, given: list[str], standard: tuple[str, ...]) -> list[str]:
        found = []
        for path in given:
            choices = list(filter(os.path.isdir, self.under_roots(path))) or list(filter(os.path.isdir, [path]))
            if not choices:
                self.link.warn(f"directory not found for option {flag}{path}")
            found += choices
        for path in standard if self.link.options.searches_system else ():
            found += filter(os.path.isdir, self.under_roots(path) or [path])
        return found

    def first_file(self, paths: list[str]) -> str | None:
        for path in paths:
            exists = os.path.isfile(path)
            if self.link.options.traces_search:
                self.link.notes.append(f"searched {path}, {'found' if exists else 'not found'}")
            if exists:
                return path
            self.link.not_found.add(path)
        return None

    def find(self, wanted: Input) -> str | None:
        if wanted.kind == "library":
            return self.library(wanted.name)
        if wanted.kind == "framework":
            return self.framework(wanted.name)
        if wanted.name.endswith(".o") or "loader" in wanted.modes:
            return wanted.name
        return self.first_file(self.under_roots(wanted.name)) or wanted.name

    def library(self, name: str) -> str | None:
        if name.endswith(".o"):
            return self.first_file([os.path.join(folder, name) for folder in self.library_folders])
        rounds = [DYLIB_SUFFIXES, (".a",)] if self.link.options.searches_dylibs_first else [(*DYLIB_SUFFIXES, ".a")]
        stems = [os.path.join(folder, f"lib{name}") for folder in self.library_folders]
        return self.first_file([stem + suffix for suffixes in rounds for stem in stems for suffix in suffixes])

    def framework(self, text: str) -> str | None:
        name, _, suffix = text.partition(",")
        for folder in self.framework_folders:
            path = os.path.join(folder, f"{name}.framework", name)
            if found := (suffix and self.first_file([os.path.realpath(path) + suffix])) or self.dylib_at([path]):
                return found
        return None

    def dylib_at(self, paths: list[str]) -> str | None:
        """A text stub stands in for the dylib beside it."""
        return self.first_file([choice for path in paths for choice in (os.path.splitext(path)[0] + ".tbd", path)])

    def by_name(self, install_name: str) -> str | None:
        """Look for the last part of an install name in the search paths."""
        stem = os.path.splitext(os.path.basename(install_name))[0]
        tail = install_name.rfind(f"/{stem}.framework/")
        if tail >= 0:
            return self.dylib_at([folder + install_name[tail:] for folder in self.framework_folders])
        stems = [os.path.join(folder, stem) for folder in self.library_folders]
        return self.first_file([each + suffix for each in stems for suffix in DYLIB_SUFFIXES])

    def by_install_name(self, install_name: str, user: Library, rpaths: list[str]) -> str | None:
        """Look where dyld would."""
        prefix, _, tail = install_name.partition("/")
        folders = {"@loader_path": os.path.dirname(os.path.realpath(user.path))}
        if self.link.options.file_type == MH_EXECUTE:
            folders["@executable_path"] = os.path.dirname(self.link.options.output)
        paths = [f"{rpath}/{tail}" for rpath in rpaths] if prefix == "@rpath" else [install_name]
        parts = (path.partition("/") for path in paths)
        return self.dylib_at(
            [
                os.path.join(folders[first], rest) if first in folders else first + slash + rest
                for first, slash, rest in parts
            ]
        )
