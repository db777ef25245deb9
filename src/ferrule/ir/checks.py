"""Mending or refusing what linking itself can break in modules that were valid.

Both cases come from a definition that gave way to another while something still depended on it.
"""

import cython

from ferrule.formats.bitcode.constants import (
    AVAILABLE_EXTERNALLY,
    CAST_INTTOPTR,
    CST_CODE_CE_CAST,
    CST_CODE_INTEGER,
    MODULE_CODE_ALIAS,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_IFUNC,
    TYPE_CODE_INTEGER,
)
from ferrule.formats.bitcode.global_values import CONTENT, IS_DEFINED, KIND, LINKAGE, NAME
from ferrule.formats.bitcode.module import signed_operand
from ferrule.ir.errors import LinkError
from ferrule.ir.values import CYCLE, Values


@cython.ccall
def check_aliases(values: Values) -> None:
    symbols, rows = values.symbols, values.symbols.rows
    for symbol in range(rows.size):
        kind = rows.get(symbol, KIND)
        if kind not in (MODULE_CODE_ALIAS, MODULE_CODE_IFUNC) or rows.get(symbol, LINKAGE) == AVAILABLE_EXTERNALLY:
            continue
        target = values.aliased_symbol(rows.get(symbol, CONTENT))
        if target == CYCLE:
            problem = "leads into a cycle of aliases"
        elif target and (
            not rows.is_emitted(target)
            or (kind == MODULE_CODE_IFUNC and rows.get(target, KIND) != MODULE_CODE_FUNCTION)
        ):
            other = values.state.file_name(symbols.origins.get(target))
            problem = f"cannot stand for {symbols.quoted(rows.get(target, NAME))} as it is in {other}"
        else:
            continue
        file = values.state.file_name(symbols.origins.get(symbol))
        raise LinkError(f"{file}: {symbols.quoted(rows.get(symbol, NAME))} {problem}")


def void_lost_block_addresses(values: Values) -> None:
    """As in LLVM, the address of a block whose function was replaced becomes the number one."""
    symbols = values.symbols
    for constant, origins in values.block_addresses.items():
        _, function, _, pointer_type = values.constants[constant][1]
        if not symbols.rows[function >> 1, IS_DEFINED] or symbols.origins[function >> 1] not in origins:
            integer_type = values.types.pool.make(TYPE_CODE_INTEGER, [32])
            one = values.make_constant(CST_CODE_INTEGER, [signed_operand(1)], integer_type)
            values.constants.replace(constant, CST_CODE_CE_CAST, [CAST_INTTOPTR, integer_type, one, pointer_type])
