"""Making definitions local to the linked module."""

from __future__ import annotations

from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode import global_values as fields
from ferrule.ir.symbols import Symbols

# Code generation adds references to these.
ALWAYS_VISIBLE = {b"__stack_chk_fail", b"__stack_chk_guard", b"__ssp_canary_word", b"__llvm_rpc_client"}


def internalize(symbols: Symbols, wanted: set[int], definitions: list[int], *, triple: bytes) -> None:
    """`definitions` must include the wanted symbols and all that share a comdat with them."""
    rows = symbols.rows
    groups: dict[int, list[int]] = {}
    for symbol in definitions:
        groups.setdefault(rows[symbol, fields.COMDAT] or -symbol, []).append(symbol)
    for comdat, members in groups.items():
        if not all(rows.is_local(symbol) or (symbol in wanted and may_hide(symbols, symbol)) for symbol in members):
            continue
        for symbol in members:
            if not rows.is_local(symbol):
                rows[symbol, fields.LINKAGE] = codes.INTERNAL
                rows[symbol, fields.VISIBILITY] = codes.DEFAULT_VISIBILITY
        # The comdat still keeps its members together, but must no longer give way to another object's copy.
        if len(members) == 1:
            rows[members[0], fields.COMDAT] = 0
        elif not triple.startswith(b"wasm"):
            symbols.comdat_kinds[comdat] = codes.COMDAT_NO_DUPLICATES


def may_hide(symbols: Symbols, symbol: int) -> bool:
    rows, name = symbols.rows, symbols.name_of(symbol)
    if not rows.is_emitted(symbol) or symbols.is_pinned[symbol] or name in ALWAYS_VISIBLE or name.startswith(b"llvm."):
        return False
    return rows[symbol, fields.DLL_STORAGE] != codes.DLL_EXPORT and not rows[symbol, fields.EXTERNALLY_INITIALIZED]
