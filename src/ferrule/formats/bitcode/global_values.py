"""The records of variables, functions, aliases and ifuncs, as rows of one table.

The four kinds order their fields differently and each has a few of its own. A row has all the fields, with zero for
those that its kind lacks. Names are ranges of the string table. Sections, comdats, collectors and attribute lists
are numbered from one, and so are the values in VALUE_FIELDS; zero means none.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64, clear
from ferrule.core.errors import FormatError
from ferrule.core.span import Span, borrow, c_string, u8
from ferrule.formats.bitcode.constants import (
    APPENDING,
    AVAILABLE_EXTERNALLY,
    COMMON,
    EXTERNAL_WEAK,
    INTERNAL,
    LINK_ONCE_ANY,
    LINK_ONCE_ODR,
    MODULE_CODE_ALIAS,
    MODULE_CODE_FUNCTION,
    MODULE_CODE_GLOBALVAR,
    MODULE_CODE_IFUNC,
    PRIVATE,
    WEAK_ANY,
    WEAK_ODR,
)

KIND = 0  # the record's code
NAME = 1
NAME_SIZE = 2
VALUE_TYPE = 3
IS_DEFINED = 4
LINKAGE = 5
VISIBILITY = 6
UNNAMED_ADDR = 7
DLL_STORAGE = 8
THREAD_LOCAL = 9
DSO_LOCAL = 10
ALIGNMENT = 11
SECTION = 12
COMDAT = 13
ATTRIBUTES = 14
ADDRESS_SPACE = 15
IS_CONSTANT = 16
CALLING_CONVENTION = 17
COLLECTOR = 18
EXTERNALLY_INITIALIZED = 19
SANITIZER = 20
CODE_MODEL = 21
PARTITION = 22
PARTITION_SIZE = 23
CONTENT = 24  # the initialiser, aliasee or resolver
PERSONALITY = 25
PREFIX = 26
PROLOGUE = 27
FIELD_COUNT = 28
VALUE_FIELDS = CONTENT  # and all after it

# A variable has one operand for three things.
CONSTANT_FLAG = 1
EXPLICIT_TYPE_FLAG = 2
ADDRESS_SPACE_SHIFT = 2

ORDER_SIZE = 32
ORDERS = {
    MODULE_CODE_GLOBALVAR: [
        IS_CONSTANT,
        CONTENT,
        LINKAGE,
        ALIGNMENT,
        SECTION,
        VISIBILITY,
        THREAD_LOCAL,
        UNNAMED_ADDR,
        EXTERNALLY_INITIALIZED,
        DLL_STORAGE,
        COMDAT,
        ATTRIBUTES,
        DSO_LOCAL,
        PARTITION,
        PARTITION_SIZE,
        SANITIZER,
        CODE_MODEL,
    ],
    MODULE_CODE_FUNCTION: [
        CALLING_CONVENTION,
        IS_DEFINED,
        LINKAGE,
        ATTRIBUTES,
        ALIGNMENT,
        SECTION,
        VISIBILITY,
        COLLECTOR,
        UNNAMED_ADDR,
        PROLOGUE,
        DLL_STORAGE,
        COMDAT,
        PREFIX,
        PERSONALITY,
        DSO_LOCAL,
        ADDRESS_SPACE,
        PARTITION,
        PARTITION_SIZE,
    ],
    MODULE_CODE_ALIAS: [
        ADDRESS_SPACE,
        CONTENT,
        LINKAGE,
        VISIBILITY,
        DLL_STORAGE,
        THREAD_LOCAL,
        UNNAMED_ADDR,
        DSO_LOCAL,
        PARTITION,
        PARTITION_SIZE,
    ],
    MODULE_CODE_IFUNC: [ADDRESS_SPACE, CONTENT, LINKAGE, VISIBILITY, DSO_LOCAL, PARTITION, PARTITION_SIZE],
}
PACKED_ORDERS = memoryview(
    b"".join(
        [
            bytes([NAME, NAME_SIZE, VALUE_TYPE, *ORDERS.get(kind, [])]).ljust(ORDER_SIZE, b"\0")
            for kind in range(max(ORDERS) + 1)
        ]
    )
)

orders = cython.declare(Span, borrow(PACKED_ORDERS))


@cython.final
@cython.cclass
class GlobalValues:
    cells: Column32
    size: int64_t

    def __init__(self, arena: Arena) -> None:
        self.cells = Column32(arena)

    def __getitem__(self, place: tuple[int, int]) -> int:
        return self.get(place[0], place[1])

    def __setitem__(self, place: tuple[int, int], value: int) -> None:
        self.set(place[0], place[1], value)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def get(self, row: int64_t, field: int64_t) -> int64_t:
        return self.cells.get(row * FIELD_COUNT + field)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def set(self, row: int64_t, field: int64_t, value: int64_t) -> None:
        self.cells.set(row * FIELD_COUNT + field, value)

    @cython.cfunc
    @cython.nogil
    def resize(self, size: int64_t) -> None:
        self.size = size
        self.cells.resize(size * FIELD_COUNT)

    @cython.cfunc
    @cython.nogil
    def copy(self, row: int64_t, source: GlobalValues, source_row: int64_t) -> None:
        for field in range(FIELD_COUNT):
            self.set(row, field, source.get(source_row, field))

    @cython.cfunc
    @cython.nogil
    def decode(self, kind: int64_t, operands: Column64) -> None:
        order = c_string(orders, kind * ORDER_SIZE)
        if operands.size > order.size:
            too_many_fields()
        row = self.size
        self.resize(row + 1)
        self.set(row, KIND, kind)
        for index in range(operands.size):
            self.set(row, u8(order, index), operands.get(index))
        if kind == MODULE_CODE_GLOBALVAR:
            flags = self.get(row, IS_CONSTANT)
            self.set(row, IS_CONSTANT, flags & CONSTANT_FLAG)
            self.set(row, ADDRESS_SPACE, flags >> ADDRESS_SPACE_SHIFT)
            self.set(row, IS_DEFINED, self.get(row, CONTENT) != 0)
        elif kind == MODULE_CODE_FUNCTION:
            self.set(row, IS_DEFINED, self.get(row, IS_DEFINED) == 0)  # the record says "is a prototype"
        else:
            self.set(row, CONTENT, self.get(row, CONTENT) + 1)
            self.set(row, IS_DEFINED, 1)

    @cython.cfunc
    @cython.nogil
    def encode(self, row: int64_t, operands: Column64) -> int64_t:
        kind = self.get(row, KIND)
        order = c_string(orders, kind * ORDER_SIZE)
        clear(operands)
        for index in range(order.size):
            field = u8(order, index)
            value = self.get(row, field)
            if field == IS_CONSTANT:
                value |= EXPLICIT_TYPE_FLAG | self.get(row, ADDRESS_SPACE) << ADDRESS_SPACE_SHIFT
            elif field == IS_DEFINED:
                value ^= 1
            elif field == CONTENT and kind != MODULE_CODE_GLOBALVAR:
                value -= 1
            operands.append(value)
        return kind

    @cython.ccall
    @cython.nogil
    def is_local(self, row: int64_t) -> cython.bint:
        return self.get(row, LINKAGE) in (INTERNAL, PRIVATE)

    @cython.ccall
    @cython.nogil
    def is_link_once(self, row: int64_t) -> cython.bint:
        return self.get(row, LINKAGE) in (LINK_ONCE_ANY, LINK_ONCE_ODR)

    @cython.ccall
    @cython.nogil
    def is_weak(self, row: int64_t) -> cython.bint:
        return self.get(row, LINKAGE) in (WEAK_ANY, WEAK_ODR)

    @cython.ccall
    @cython.nogil
    def is_appending(self, row: int64_t) -> cython.bint:
        return self.get(row, LINKAGE) == APPENDING

    @cython.ccall
    @cython.nogil
    def is_replaceable(self, row: int64_t) -> cython.bint:
        return self.is_link_once(row) or self.is_weak(row) or self.get(row, LINKAGE) in (COMMON, EXTERNAL_WEAK)

    @cython.ccall
    @cython.nogil
    def is_emitted(self, row: int64_t) -> cython.bint:
        """Tell whether code generation would define the symbol."""
        return self.get(row, IS_DEFINED) != 0 and self.get(row, LINKAGE) != AVAILABLE_EXTERNALLY


@cython.cfunc
@cython.nogil
def too_many_fields() -> None:
    with cython.gil:
        raise FormatError("a global has more fields than LLVM 22 gives it")
