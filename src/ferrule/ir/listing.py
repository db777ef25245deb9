"""The symbols of a module, for a native linker to resolve. Its answer is a `Resolution`."""

from __future__ import annotations

import cython

from ferrule.core.arena import Arena
from ferrule.core.span import to_bytes
from ferrule.formats.bitcode.constants import COMMON, MODULE_CODE_FUNCTION
from ferrule.formats.bitcode.container import ModulePlace
from ferrule.formats.bitcode.global_values import COMDAT, DLL_STORAGE, KIND, LINKAGE, NAME, NAME_SIZE, VISIBILITY
from ferrule.formats.bitcode.module import COMDAT_NAME, COMDAT_NAME_SIZE, NO_GLOBAL, Module
from ferrule.ir.errors import Reading


@cython.final
@cython.cclass
class Symbol:
    name: bytes  # as in the IR, without the target's prefix
    comdat: bytes
    is_defined: cython.bint
    is_weak: cython.bint
    is_common: cython.bint
    is_function: cython.bint
    visibility: int
    dll_storage: int


def list_symbols(place: ModulePlace) -> list[Symbol]:
    """Local symbols and LLVM's own are left out."""
    module = Module(Arena())
    with Reading(place.source):
        module.read(place)
        symbols = [symbol_at(module, row) for row in range(module.global_count) if not module.globals.is_local(row)]
    return [symbol for symbol in symbols if symbol.name and not symbol.name.startswith(b"llvm.")]


def symbol_at(module: Module, row: int) -> Symbol:
    rows, comdats = module.globals, module.comdats
    target = module.aliased_object(row)
    comdat = rows.get(target, COMDAT) - 1 if target != NO_GLOBAL else -1
    symbol = Symbol()
    symbol.name = to_bytes(module.name_at(rows.get(row, NAME), rows.get(row, NAME_SIZE)))
    symbol.comdat = b""
    if comdat >= 0:
        symbol.comdat = to_bytes(
            module.name_at(comdats.get(comdat, COMDAT_NAME), comdats.get(comdat, COMDAT_NAME_SIZE))
        )
    symbol.is_defined = rows.is_emitted(row)
    symbol.is_weak = rows.is_replaceable(row)
    symbol.is_common = rows.get(row, LINKAGE) == COMMON
    symbol.is_function = target != NO_GLOBAL and rows.get(target, KIND) == MODULE_CODE_FUNCTION
    symbol.visibility = rows.get(row, VISIBILITY)
    symbol.dll_storage = rows.get(row, DLL_STORAGE)
    return symbol
