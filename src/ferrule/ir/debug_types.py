"""The map from a composite type's identifier to its one node.

C++ and Rust give each composite type an identifier, and every module that uses the type describes it again. The first
definition wins, and takes the place of an earlier declaration. A type with the same identifier and another tag, such
as a union beside a struct, stays separate.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column8, Column32, Column64
from ferrule.core.digest import Digest, mix
from ferrule.formats.bitcode.constants import (
    DI_FLAG_FWD_DECL,
    DI_SP_FLAG_DEFINITION,
    DI_SUBPROGRAM_FLAGS,
    DI_SUBPROGRAM_LINKAGE_NAME,
    DI_SUBPROGRAM_SCOPE,
    DI_SUBPROGRAM_TEMPLATE_PARAMS,
    DI_TYPE_FLAGS,
    DI_TYPE_IDENTIFIER,
    DI_TYPE_NAME,
    DI_TYPE_SCOPE,
    DI_TYPE_TAG,
    DW_TAG_MEMBER,
    METADATA_COMPOSITE_TYPE,
    METADATA_DERIVED_TYPE,
    METADATA_SUBPROGRAM,
)
from ferrule.formats.bitcode.records import Pool, Records

# What becomes of a description that is offered to the map
SEPARATE = 0
FIRST = 1
COMPLETES = 2
REPEATS = 3


@cython.final
@cython.cclass
class DebugTypeMap:
    """Rows are the numbers of metadata strings."""

    pool: Pool
    nodes: Column32  # the type's number in the pool, plus one
    tags: Column32
    is_defined: Column8

    def __init__(self, arena: Arena, pool: Pool) -> None:
        self.pool = pool
        self.nodes = Column32(arena)
        self.tags = Column32(arena)
        self.is_defined = Column8(arena)

    @cython.cfunc
    def offer(self, identifier: int64_t, tag: int64_t, is_definition: cython.bint) -> int64_t:
        if identifier >= self.nodes.size:
            self.nodes.resize(identifier + 1)
            self.tags.resize(identifier + 1)
            self.is_defined.resize(identifier + 1)
        if not self.nodes.get(identifier):
            self.nodes.set(identifier, self.pool.reserve() + 1)
            self.tags.set(identifier, tag)
            self.is_defined.set(identifier, is_definition)
            return FIRST
        if self.tags.get(identifier) != tag:
            return SEPARATE
        if self.is_defined.get(identifier) or not is_definition:
            return REPEATS
        self.is_defined.set(identifier, 1)
        return COMPLETES


@cython.cfunc
@cython.inline
def is_identified(nodes: Records, row: int64_t) -> cython.bint:
    return nodes.codes.get(row) == METADATA_COMPOSITE_TYPE and nodes.get(row, DI_TYPE_IDENTIFIER) != 0


@cython.cfunc
@cython.inline
def is_definition(nodes: Records, row: int64_t) -> cython.bint:
    return nodes.get(row, DI_TYPE_FLAGS) & DI_FLAG_FWD_DECL == 0


@cython.cfunc
def is_named_member(nodes: Records, row: int64_t) -> cython.bint:
    """Tell whether a node declares a field or method of an identified type, in which its name is enough to know it."""
    code = nodes.codes.get(row)
    if code == METADATA_DERIVED_TYPE and nodes.get(row, DI_TYPE_TAG) == DW_TAG_MEMBER:
        name, scope = nodes.get(row, DI_TYPE_NAME), nodes.get(row, DI_TYPE_SCOPE)
    elif code == METADATA_SUBPROGRAM and not nodes.get(row, DI_SUBPROGRAM_FLAGS) & DI_SP_FLAG_DEFINITION:
        name, scope = nodes.get(row, DI_SUBPROGRAM_LINKAGE_NAME), nodes.get(row, DI_SUBPROGRAM_SCOPE)
    else:
        return False
    return name != 0 and scope != 0 and is_identified(nodes, scope - 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def member_key(code: int64_t, scope: int64_t, name: int64_t, template_parameters: int64_t) -> Digest:
    return mix(mix(mix(Digest(0, 0), code, scope), name, template_parameters), 0, 0)


@cython.cfunc
def add_member(pool: Pool, code: int64_t) -> int64_t:
    """Add the pool's operands as a named member."""
    operands: Column64 = pool.operands
    if code == METADATA_DERIVED_TYPE:
        return pool.add_keyed(code, member_key(code, operands.get(DI_TYPE_SCOPE), operands.get(DI_TYPE_NAME), 0))
    scope, name = operands.get(DI_SUBPROGRAM_SCOPE), operands.get(DI_SUBPROGRAM_LINKAGE_NAME)
    return pool.add_keyed(code, member_key(code, scope, name, operands.get(DI_SUBPROGRAM_TEMPLATE_PARAMS)))
