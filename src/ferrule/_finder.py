"""Imports the compiled modules from the one shared library that holds them all.

Loading a library for each would take an eighth of a small link's time.
"""

from __future__ import annotations

import sys

from ferrule import _compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType
else:
    Loader, ModuleSpec = object, type(__spec__)  # importing importlib for them would use up the saving


class CompiledModules(Loader):
    def __init__(self, library: ModuleSpec) -> None:
        assert library.loader
        self.path = library.origin
        self.loader = library.loader

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self.path) if name in _compiled.MODULES else None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module = self.loader.create_module(ModuleSpec(_compiled.MODULES[spec.name], self, origin=self.path))
        if module is not None:
            module.__name__ = spec.name
        return module

    def exec_module(self, module: ModuleType) -> None:
        self.loader.exec_module(module)


def install() -> None:
    assert _compiled.__spec__
    sys.meta_path.insert(0, CompiledModules(_compiled.__spec__))
