"""Imports the compiled modules from the one shared library that holds them all, and the others without a search.

Loading a library for each would take an eighth of a small link's time, and Python's own search a twentieth.
"""

from __future__ import annotations

import os
import sys

from ferrule import _compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec, SourceFileLoader
    from types import ModuleType
else:
    # Importing importlib for them would use up the saving.
    Loader, ModuleSpec, SourceFileLoader = object, type(__spec__), type(__spec__.loader)


class CompiledModules(Loader):
    def __init__(self, library: ModuleSpec) -> None:
        assert library.loader
        self.path = library.origin
        self.loader = library.loader

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _compiled.MODULES:
            return ModuleSpec(name, self, origin=self.path)
        return find_source(name, path[0]) if path and name.startswith("ferrule.") else None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module = self.loader.create_module(ModuleSpec(_compiled.MODULES[spec.name], self, origin=self.path))
        if module is not None:
            module.__name__ = spec.name
        return module

    def exec_module(self, module: ModuleType) -> None:
        self.loader.exec_module(module)


def find_source(name: str, folder: str) -> ModuleSpec | None:
    stem = f"{folder}/{name.rpartition('.')[2]}"
    for path, subfolders in ((f"{stem}.py", None), (f"{stem}/__init__.py", [stem])):
        if os.access(path, os.F_OK):
            spec = ModuleSpec(name, SourceFileLoader(name, path), origin=path)
            spec.has_location, spec.submodule_search_locations = True, subfolders
            return spec
    return None


def install() -> None:
    assert _compiled.__spec__
    sys.meta_path.insert(0, CompiledModules(_compiled.__spec__))
