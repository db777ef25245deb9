"""Tables of records, and looking up their layouts. A record is a code and a list of 64-bit operands."""

import cython
from cython.cimports.ferrule.core.intrinsics import unlikely
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, add_rows, clear
from ferrule.core.digest import Digest, DigestTable, mix_bytes
from ferrule.core.errors import FormatError
from ferrule.core.numbers import MAX_U8
from ferrule.core.span import Span, borrow, find, part, to_bytes, u8
from ferrule.formats.bitcode.layouts import (
    LISTED_ROLES,
    PACKED,
    ROW_COUNT,
    ROW_IS_KNOWN,
    ROW_PERIOD,
    ROW_SIZE,
    UNKNOWN,
    VALUE,
)

MORE = 0x80  # in a byte of a LEB128 number
LONGEST_LEB128 = 10

layouts = cython.declare(Span, borrow(PACKED))


@cython.cfunc
@cython.nogil
def layout_of(family: int64_t, code: int64_t) -> Span:
    return part(layouts, (family + code) * ROW_SIZE, ROW_SIZE)


@cython.cfunc
@cython.inline
@cython.nogil
def role_of(layout: Span, index: int64_t) -> int64_t:
    if unlikely(index >= LISTED_ROLES):
        period = u8(layout, ROW_PERIOD)
        if not period:
            return UNKNOWN
        # A period is one or two.
        index = LISTED_ROLES - period + ((index - LISTED_ROLES) & (period - 1))
    return u8(layout, index)


@cython.cfunc
def first_value_operand(family: int64_t, code: int64_t) -> int64_t:
    return find(layout_of(family, code), VALUE)


@cython.cfunc
@cython.nogil
def check_layout(family: int64_t, code: int64_t, count: int64_t) -> None:
    layout = layout_of(family, code)
    if not u8(layout, ROW_IS_KNOWN) or (count and role_of(layout, count - 1) == UNKNOWN):
        refuse_record(family, code, count)


@cython.cfunc
@cython.nogil
def refuse_record(family: int64_t, code: int64_t, count: int64_t) -> None:
    with cython.gil:
        kind = ("type", "constant", "metadata", "instruction")[family // ROW_COUNT]
        raise FormatError(f"LLVM 22 has no {kind} record with code {code} and {count} operands")


@cython.final
@cython.cclass
class Records:
    """Records as they were read, for quick access to any operand. A row's operands are added, and then it is closed."""

    codes: Column8
    starts: Column32
    operands: Column64
    characters: Buffer

    def __init__(self, arena: Arena) -> None:
        self.characters = Buffer(arena)
        self.codes = Column8(arena)
        self.starts = Column32(arena, 1)
        self.operands = Column64(arena)

    def __len__(self) -> int:
        return self.codes.size

    def __getitem__(self, row: int64_t) -> tuple[int, list[int]]:
        return self.codes.get(row), [self.get(row, index) for index in range(self.count(row))]

    def expect(self, size: int64_t) -> None:
        """Reserve address space for the records of this many bytes of bitcode, which saves moving them."""
        self.operands.reserve(size // 2)
        self.starts.reserve(size // 8)
        self.codes.reserve(size // 8)

    def contents(self) -> tuple[bytes, bytes]:
        """Return something to compare with the operands of another table."""
        return bytes(self.starts.view()), bytes(self.operands.view())

    def operand(self, row: int64_t, index: int64_t) -> int:
        return self.get(row, index)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def close(self, code: int64_t) -> None:
        self.codes.append(code)
        self.starts.append(self.operands.size)

    @cython.cfunc
    @cython.nogil
    def keep(self, rows: int64_t) -> None:
        """Drop all later rows, and any operands of a row that is not closed."""
        self.codes.resize(rows)
        self.starts.resize(rows + 1)
        self.operands.resize(self.starts.get(rows))

    @cython.cfunc
    @cython.nogil
    def add(self, code: int64_t, operands: Column64) -> None:
        for index in range(operands.size):
            self.operands.append(operands.get(index))
        self.close(code)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def count(self, row: int64_t) -> int64_t:
        return self.starts.get(row + 1) - self.starts.get(row)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def get(self, row: int64_t, index: int64_t) -> int64_t:
        at = self.starts.get(row) + index
        return self.operands.get(at if index >= 0 and at < self.starts.get(row + 1) else -1)

    @cython.cfunc
    @cython.nogil
    def load(self, row: int64_t, operands: Column64) -> int64_t:
        """Copy a row's operands, and return its code."""
        clear(operands)
        for at in range(self.starts.get(row), self.starts.get(row + 1)):
            operands.append(self.operands.get(at))
        return self.codes.get(row)

    @cython.ccall
    def text(self, row: int64_t, first: int64_t) -> bytes:
        clear(self.characters)
        for index in range(first, self.count(row)):
            self.characters.append8(self.get(row, index) & MAX_U8)
        return to_bytes(self.characters.span())


@cython.final
@cython.cclass
class Pool:
    """Records that are kept for long, as LEB128 numbers, with one id for all that are equal."""

    table: DigestTable
    starts: Column64  # zero for an id that is only reserved
    data: Buffer  # for each record: code, count, operands
    operands: Column64  # of the record that is being added or was loaded last

    def __init__(self, arena: Arena, expected: int64_t = 0, expected_bytes: int64_t = 0) -> None:
        self.table = DigestTable(arena, expected)
        self.starts = Column64(arena)
        self.starts.reserve(4 * expected)
        self.data = Buffer(arena, 1)
        self.data.reserve(expected_bytes)
        self.operands = Column64(arena)

    def __len__(self) -> int:
        return self.starts.size

    def __getitem__(self, number: int64_t) -> tuple[int, list[int]]:
        return self.load(number), [self.operands.get(index) for index in range(self.operands.size)]

    def make(self, code: int64_t, operands: list[int], *, shared: bool = True) -> int:
        self.take(operands)
        return self.add(code) if shared else self.add_unshared(code)

    def replace(self, number: int64_t, code: int64_t, operands: list[int]) -> None:
        self.take(operands)
        self.fill(number, code)

    def take(self, operands: list[int]) -> None:
        clear(self.operands)
        for operand in operands:
            self.operands.append(operand)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_number(self, at: int64_t, value: uint64_t) -> int64_t:
        while value >= MORE:
            self.data.put8(at, value & MAX_U8 | MORE)
            value >>= 7
            at += 1
        self.data.put8(at, value)
        return at + 1

    @cython.cfunc
    @cython.nogil
    def encode(self, code: int64_t) -> int64_t:
        start = add_rows(self.data, LONGEST_LEB128 * (self.operands.size + 2))
        at = self.put_number(self.put_number(start, code), self.operands.size)
        for index in range(self.operands.size):
            at = self.put_number(at, self.operands.get(index))
        self.data.size = at
        return start

    @cython.cfunc
    @cython.nogil
    def add(self, code: int64_t) -> int64_t:
        return self.add_salted(code, Digest(0, 0))

    @cython.cfunc
    @cython.nogil
    def add_salted(self, code: int64_t, salt: Digest) -> int64_t:
        """Records are equal only if their salts are too."""
        start = self.encode(code)
        number = self.table.add(mix_bytes(salt, self.data.part(start, self.data.size - start)))
        if number == self.starts.size:
            self.starts.append(start)
        else:
            self.data.size = start
        return number

    @cython.cfunc
    @cython.nogil
    def add_keyed(self, code: int64_t, key: Digest) -> int64_t:
        """Records are equal if their keys are, and the first is kept."""
        number = self.table.add(key)
        if number == self.starts.size:
            self.starts.append(self.encode(code))
        return number

    @cython.cfunc
    @cython.nogil
    def add_unshared(self, code: int64_t) -> int64_t:
        self.starts.append(self.encode(code))
        return self.table.skip_number()

    @cython.cfunc
    @cython.nogil
    def reserve(self) -> int64_t:
        """Return an id that no other record will share."""
        self.starts.append(0)
        return self.table.skip_number()

    @cython.cfunc
    @cython.nogil
    def fill(self, number: int64_t, code: int64_t) -> None:
        self.starts.set(number, self.encode(code))

    @cython.cfunc
    @cython.nogil
    def load(self, number: int64_t) -> int64_t:
        """Decode a record into `operands`, and return its code."""
        return self.load_into(number, self.operands)

    @cython.cfunc
    @cython.nogil
    def load_into(self, number: int64_t, operands: Column64) -> int64_t:
        data = self.data.span()
        at = self.starts.get(number)
        code = u8(data, at)
        count: int64_t = -1
        clear(operands)
        while operands.size != count:
            at += 1
            byte: uint64_t = u8(data, at)
            value: uint64_t = byte & (MORE - 1)
            shift: int64_t = 0
            while byte & MORE:
                at += 1
                shift += 7
                byte = u8(data, at)
                value |= (byte & (MORE - 1)) << shift
            if count < 0:
                count = value
            else:
                operands.append(value)
        return code
