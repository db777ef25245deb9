"""What all the parts of a link share: the options, and the module that is being linked."""

from __future__ import annotations

import cython

from ferrule.core.arena import Arena
from ferrule.core.errors import Diagnostics
from ferrule.formats.bitcode.module import Module
from ferrule.formats.bitcode.renumbering import Renumbering
from ferrule.ir.options import Input, Options, Resolution

MAX_NESTING = 10_000  # of types or constants, which are mapped by recursion


@cython.final
@cython.cclass
class LinkState:
    arena: Arena
    options: Options
    resolution: Resolution | None
    diagnostics: Diagnostics
    renumberings: list[Renumbering]  # of each module so far
    input: Input
    module: Module
    ids: Renumbering
    is_sealed: cython.bint  # the module's definitions are chosen, and a reference no longer brings in another

    def __init__(self, options: Options, diagnostics: Diagnostics, resolution: Resolution | None) -> None:
        self.arena = Arena()
        self.options = options
        self.resolution = resolution
        self.diagnostics = diagnostics
        self.renumberings = []

    def begin_module(self, current: Input, module: Module) -> None:
        self.input = current
        self.module = module
        self.ids = Renumbering(self.arena, module)
        self.renumberings.append(self.ids)
        self.is_sealed = False

    def file_name(self, number: int = -1) -> str:
        return str(self.renumberings[number].place.source)
