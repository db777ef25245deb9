"""The linked module's attributes.

`nocallback` promises that a function does not call back into the caller's module, which linking can make false. So it
is dropped everywhere but from the declarations of intrinsics.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.errors import FormatError
from ferrule.formats.bitcode.attributes import (
    ATTR_KIND_NO_CALLBACK,
    ENUM,
    FIRST_ATTRIBUTE,
    GROUP_ID,
    GROUP_PLACE,
    WITH_TYPE,
    attribute_end,
)
from ferrule.formats.bitcode.constants import PARAMATTR_CODE_ENTRY, PARAMATTR_GRP_CODE_ENTRY
from ferrule.formats.bitcode.records import Pool
from ferrule.ir.state import LinkState
from ferrule.ir.types import Types


@cython.final
@cython.cclass
class Attributes:
    """Groups and lists are numbered from one. A group is kept without its id."""

    state: LinkState
    types: Types
    groups: Pool
    lists: Pool
    group_rows: dict[int, int]  # of the current module, by id
    mapped_groups: Column32  # by row: the new number plus one

    def __init__(self, state: LinkState, types: Types) -> None:
        self.state = state
        self.types = types
        self.groups = Pool(state.arena)
        self.lists = Pool(state.arena)
        self.mapped_groups = Column32(state.arena)

    def begin_module(self) -> None:
        groups = self.state.module.attribute_groups
        self.group_rows = {groups.get(row, GROUP_ID): row for row in range(groups.codes.size)}
        clear(self.mapped_groups)
        self.mapped_groups.resize(groups.codes.size)

    @cython.cfunc
    def map(self, number: int64_t) -> int64_t:
        numbers = self.state.ids.attributes
        if not numbers.get(number):
            numbers.set(number, self.add_list(number, False) + 1)
        return numbers.get(number) - 1

    @cython.cfunc
    def add_list(self, number: int64_t, is_intrinsic: cython.bint) -> int64_t:
        if not number:
            return 0
        lists = self.state.module.attribute_lists
        clear(self.lists.operands)
        for index in range(lists.count(number - 1)):
            row: int64_t = self.group_rows.get(lists.get(number - 1, index), -1)
            if row < 0:
                raise FormatError("a list of attributes names a group that is not there")
            if not self.mapped_groups.get(row):
                self.mapped_groups.set(row, self.add_group(row, False) + 1)
            if group := (self.add_group(row, True) if is_intrinsic else self.mapped_groups.get(row) - 1):
                self.lists.operands.append(group)
        return self.lists.add(PARAMATTR_CODE_ENTRY) + 1 if self.lists.operands.size else 0

    @cython.cfunc
    def add_group(self, row: int64_t, is_intrinsic: cython.bint) -> int64_t:
        """Return zero if no attribute is left."""
        groups = self.state.module.attribute_groups
        kept = self.groups.operands
        clear(kept)
        kept.append(groups.get(row, GROUP_PLACE))
        at: int64_t = FIRST_ATTRIBUTE
        while at < groups.count(row):
            form = groups.get(row, at)
            end = attribute_end(groups, row, at)
            if is_intrinsic or form != ENUM or groups.get(row, at + 1) != ATTR_KIND_NO_CALLBACK:
                for index in range(at, end):
                    kept.append(groups.get(row, index))
            if form == WITH_TYPE:
                kept.set(kept.size - 1, self.types.map(groups.get(row, end - 1)))
            at = end
        return self.groups.add(PARAMATTR_GRP_CODE_ENTRY) + 1 if kept.size > 1 else 0
