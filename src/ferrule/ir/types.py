"""The linked module's types.

Equal types are one type. As in LLVM, so are named structs with equal members, under the first name that is used,
unless the options keep names. An opaque struct equals no other.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.digest import Digest, digest_of
from ferrule.core.errors import FormatError
from ferrule.core.span import borrow
from ferrule.formats.bitcode.constants import TYPE_CODE_OPAQUE, TYPE_CODE_STRUCT_NAMED, TYPE_CODE_TARGET_TYPE
from ferrule.formats.bitcode.data_layout import DataLayout
from ferrule.formats.bitcode.layouts import TYPE, TYPE_LAYOUTS
from ferrule.formats.bitcode.records import Pool, Records, layout_of, role_of
from ferrule.ir.state import MAX_NESTING, LinkState


@cython.final
@cython.cclass
class Types:
    state: LinkState
    pool: Pool
    names: dict[int, bytes]
    taken: set[bytes]
    last_suffix: int64_t
    offered: dict[int, bytes]  # the names that the current module's structs get if they are new
    layout: DataLayout

    def __init__(self, state: LinkState) -> None:
        self.state = state
        self.pool = Pool(state.arena)
        self.names = {}
        self.taken = set()
        self.offered = {}

    def begin_module(self) -> None:
        """A name that is taken gets a number, counted as LLVM counts it."""
        module = self.state.module
        if self.state.options.keep_struct_names:  # otherwise a struct that was never used keeps its claim
            self.taken.difference_update(self.offered.values())
        self.offered = {}
        for row in range(module.types.codes.size):
            if module.type_names.count(row) and module.types.codes.get(row) != TYPE_CODE_TARGET_TYPE:
                name = wanted = module.type_names.text(row, 0)
                while name in self.taken:
                    name = b"%b.%d" % (wanted, self.last_suffix)
                    self.last_suffix += 1
                self.taken.add(name)
                self.offered[row] = name

    @cython.ccall
    def map(self, row: int64_t) -> int64_t:
        entry = self.state.ids.types.get(row)
        return entry - 1 if entry else self.add(row, 0)

    @cython.cfunc
    def add(self, row: int64_t, depth: int64_t) -> int64_t:
        types = self.state.module.types
        numbers = self.state.ids.types
        if depth > MAX_NESTING:
            raise FormatError("a type contains itself, or is nested too deeply")
        for index in range(types.count(row)):
            if holds_type(types, row, index) and not numbers.get(types.get(row, index)):
                self.add(types.get(row, index), depth + 1)
        code = types.load(row, self.pool.operands)
        for index in range(types.count(row)):
            if holds_type(types, row, index):
                self.pool.operands.set(index, numbers.get(types.get(row, index)) - 1)
        if code in (TYPE_CODE_STRUCT_NAMED, TYPE_CODE_OPAQUE, TYPE_CODE_TARGET_TYPE):
            number = self.add_named(row, code)
        else:
            number = self.pool.add(code)
        numbers.set(row, number + 1)
        return number

    @cython.cfunc
    def add_named(self, row: int64_t, code: int64_t) -> int64_t:
        next_number = self.pool.starts.size
        name = self.offered.pop(row, b"")
        if code == TYPE_CODE_TARGET_TYPE:
            name = self.state.module.type_names.text(row, 0)
            number = self.pool.add_salted(code, salt_of(name))
        elif name and self.state.options.keep_struct_names:
            number = self.pool.add_salted(code, salt_of(without_numbers(name)))
        elif code == TYPE_CODE_OPAQUE:
            number = self.pool.add_unshared(code)
        else:
            number = self.pool.add(code)
        if number == next_number:
            self.names[number] = name
        elif code != TYPE_CODE_TARGET_TYPE:
            self.taken.discard(name)
        return number


@cython.cfunc
def holds_type(types: Records, row: int64_t, index: int64_t) -> cython.bint:
    code = types.codes.get(row)
    if code == TYPE_CODE_TARGET_TYPE and index > types.get(row, 0):
        return False
    return role_of(layout_of(TYPE_LAYOUTS, code), index) == TYPE


@cython.cfunc
def salt_of(name: bytes) -> Digest:
    view = memoryview(name)
    return digest_of(borrow(view))


def without_numbers(name: bytes) -> bytes:
    """Compilers and linkers number the structs that share a name, differently in each module."""
    parts = name.split(b".")
    while len(parts) > 1 and parts[-1].isdigit():
        parts.pop()
    return b".".join(parts)
