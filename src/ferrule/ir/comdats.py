"""Deciding whose copy of each comdat is kept.

A comdat is a group of globals that stand or fall together. Its kind says how to choose between copies. The kinds
that compare them look at the variable that has the comdat's name.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.formats.bitcode.constants import (
    AVAILABLE_EXTERNALLY,
    COMDAT_ANY,
    COMDAT_EXACT_MATCH,
    COMDAT_LARGEST,
    COMDAT_NO_DUPLICATES,
    COMDAT_SAME_SIZE,
    MODULE_CODE_ALIAS,
    MODULE_CODE_GLOBALVAR,
    PRIVATE,
)
from ferrule.formats.bitcode.global_values import COMDAT, CONTENT, KIND, LINKAGE, NAME
from ferrule.formats.bitcode.module import COMDAT_KIND, NO_GLOBAL
from ferrule.ir.errors import LinkError
from ferrule.ir.selection import BOTH_COPIES, NEW_COPY, OLD_COPY, Selection
from ferrule.ir.values import Values


def choose_comdats(values: Values) -> None:
    selection = values.selection
    if selection.state.resolution is not None:
        return
    rows_by_name: dict[int, int] = {}
    for comdat in range(1, selection.comdat_names.size):
        name = selection.comdat_names.get(comdat)
        if old_kind := values.symbols.comdat_kinds.get(name):
            kind = common_kind(selection, name, old_kind, selection.state.module.comdats.get(comdat - 1, COMDAT_KIND))
            kept: int64_t = BOTH_COPIES if kind == COMDAT_NO_DUPLICATES else OLD_COPY
            if kind not in (COMDAT_ANY, COMDAT_NO_DUPLICATES):
                rows_by_name = rows_by_name or {
                    selection.rows.get(row, NAME): row for row in range(selection.rows.size)
                }
                kept = compare_copies(values, name, kind, rows_by_name.get(name, NO_GLOBAL))
            selection.kept_copies.set(comdat, kept)
            if kept == NEW_COPY:
                drop_members(values, name)
    demote_private_members(selection)


@cython.cfunc
def common_kind(selection: Selection, name: int64_t, old: int64_t, new: int64_t) -> int64_t:
    if old == new:
        return old
    if old in (COMDAT_ANY, COMDAT_LARGEST) and new in (COMDAT_ANY, COMDAT_LARGEST):
        return COMDAT_LARGEST
    raise comdat_error(selection, name, "has another selection kind")


def comdat_error(selection: Selection, name: int64_t, problem: str) -> LinkError:
    symbols, state = selection.symbols, selection.state
    members = symbols.members_of(name)
    earlier = state.file_name(symbols.origins.get(members[0])) if members else "an earlier module"
    return LinkError(f"{state.file_name()}: comdat {symbols.quoted(name)} {problem} than in {earlier}")


@cython.cfunc
def compare_copies(values: Values, name: int64_t, kind: int64_t, row: int64_t) -> int64_t:
    selection = values.selection
    row = values.state.module.aliased_object(row)
    symbol = max(0, values.aliased_symbol(2 * values.symbols.owners.get(name)))
    is_variable: cython.bint = row != NO_GLOBAL and selection.rows.get(row, KIND) == MODULE_CODE_GLOBALVAR
    if not is_variable or values.symbols.rows.get(symbol, KIND) != MODULE_CODE_GLOBALVAR:
        comdat = values.symbols.quoted(name)
        raise LinkError(f"{values.state.file_name()}: comdat {comdat} has no variable of that name to compare")
    if kind == COMDAT_EXACT_MATCH:
        values.state.is_sealed = True
        content = values.map(selection.rows.get(row, CONTENT) - 1)
        values.state.is_sealed = False
        if content != values.symbols.rows.get(symbol, CONTENT):
            raise comdat_error(selection, name, "has other contents")
    elif kind == COMDAT_SAME_SIZE and selection.size_difference(row, symbol):
        raise comdat_error(selection, name, "has another size")
    return NEW_COPY if kind == COMDAT_LARGEST and selection.size_difference(row, symbol) > 0 else OLD_COPY


def drop_members(values: Values, name: int64_t) -> None:
    for symbol in values.symbols.members_of(name):
        values.make_declaration(symbol)
        if not values.symbols.is_referenced.get(symbol):
            values.symbols.erase(symbol)


def demote_private_members(selection: Selection) -> None:
    """The private members of a copy that lost must not be emitted, unless an alias needs them."""
    module, rows = selection.state.module, selection.rows
    aliased = {module.aliased_object(row) for row in range(rows.size) if rows.get(row, KIND) == MODULE_CODE_ALIAS}
    for row in range(rows.size):
        if rows.get(row, LINKAGE) == PRIVATE and selection.kept_copies.get(rows.get(row, COMDAT)) == OLD_COPY:
            if rows.get(row, KIND) != MODULE_CODE_ALIAS and row not in aliased:
                rows.set(row, LINKAGE, AVAILABLE_EXTERNALLY)
                rows.set(row, COMDAT, 0)
