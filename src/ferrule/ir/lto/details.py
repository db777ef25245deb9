"""What a linker needs to know of a module now and then, and can learn only from its IR."""

from __future__ import annotations

import cython

from ferrule.core.span import to_bytes
from ferrule.formats.bitcode.constants import (
    COMDAT_LARGEST,
    COMDAT_SAME_SIZE,
    METADATA_NAME,
    MODULE_CODE_DATALAYOUT,
    MODULE_CODE_GLOBALVAR,
)
from ferrule.formats.bitcode.data_layout import DataLayout
from ferrule.formats.bitcode.global_values import COMDAT, KIND, NAME, NAME_SIZE, VALUE_TYPE
from ferrule.formats.bitcode.metadata import WRAPPED_VALUE, string_at
from ferrule.formats.bitcode.module import COMDAT_KIND, NO_GLOBAL, Module


def named_nodes(module: Module, name: bytes) -> list[list[int]]:
    """Return the operands of each node that a name lists. They count from one."""
    uses, nodes = module.metadata_uses, []
    for row in range(uses.codes.size):
        if uses.codes.get(row) == METADATA_NAME and uses.text(row, 0) == name:
            nodes += [module.nodes[node][1] for node in uses[row + 1][1]]
    return nodes


def text_of(module: Module, operand: int) -> bytes:
    return to_bytes(string_at(module.place.stream, module.nodes, operand - 1))


def linker_options(module: Module) -> list[list[bytes]]:
    """Return the words of each request for a library."""
    return [[text_of(module, word) for word in words] for words in named_nodes(module, b"llvm.linker.options")]


def module_flag(module: Module, name: bytes) -> int | None:
    """Return a flag that is a number, if the module has it."""
    for _, key, value in named_nodes(module, b"llvm.module.flags"):
        if text_of(module, key) == name:
            return module.integer(module.nodes.get(value - 1, WRAPPED_VALUE))
    return None


def comdat_sizes(module: Module) -> dict[bytes, int]:
    """For each name that is in a comdat whose copies are compared by size, return the bytes of its variable."""
    layout = DataLayout(b"".join(module.all_texts(MODULE_CODE_DATALAYOUT)), module.types)
    sizes = {}
    for row in range(module.global_count):
        target = module.aliased_object(row)
        is_variable: cython.bint = target != NO_GLOBAL and module.globals.get(target, KIND) == MODULE_CODE_GLOBALVAR
        comdat = module.globals.get(target, COMDAT) if is_variable else 0
        if comdat and module.comdats.get(comdat - 1, COMDAT_KIND) in (COMDAT_LARGEST, COMDAT_SAME_SIZE):
            name = to_bytes(module.name_at(module.globals.get(row, NAME), module.globals.get(row, NAME_SIZE)))
            sizes[name] = layout.size_of(module.globals.get(target, VALUE_TYPE)) // 8
    return sizes
