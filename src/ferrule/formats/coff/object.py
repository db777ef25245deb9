"""Reading COFF objects in place.

    file header      machine, number of sections, where the symbol table is
    section headers  40 bytes each: name, size, where the bytes and relocations are, characteristics
    raw data and relocations, which are 10 bytes each: offset, symbol index, type
    symbol table     18 bytes each: name, value, section number, type, storage class, count of auxiliary records
    string table     its own size, then the names that are longer than eight bytes

Sections are numbered from 1. An auxiliary record takes the place of a symbol, and so has a symbol index too. The
one after a section's own symbol says how a COMDAT section is chosen, and the one after a weak external names its
default. A "bigobj" file differs only in its header and in 32-bit section numbers, which make a symbol 20 bytes.

Specification: https://learn.microsoft.com/windows/win32/debug/pe-format
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.numbers import MAX_U16, sign_extend
from ferrule.core.span import (
    Span,
    before,
    c_string,
    damaged,
    find,
    literal,
    offset_in,
    part,
    require,
    to_bytes,
    u8,
    u16,
    u32,
)
from ferrule.formats.coff.constants import (
    ALIGN_SHIFT,
    DEFAULT_ALIGNMENT,
    DERIVED_TYPE_MASK,
    FUNCTION_TYPE,
    IMAGE_SCN_ALIGN_MASK,
    IMAGE_SCN_LNK_NRELOC_OVFL,
    IMAGE_SCN_TYPE_NO_PAD,
    IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_STATIC,
    IMAGE_SYM_DEBUG,
)

FILE_MACHINE = 0
FILE_NUMBER_OF_SECTIONS = 2
FILE_POINTER_TO_SYMBOL_TABLE = 8
FILE_NUMBER_OF_SYMBOLS = 12
FILE_SIZE_OF_OPTIONAL_HEADER = 16
FILE_HEADER_SIZE = 20

BIGOBJ_SIGNATURE = 0xFFFF_0000
BIGOBJ_MACHINE = 6
BIGOBJ_NUMBER_OF_SECTIONS = 44
BIGOBJ_POINTER_TO_SYMBOL_TABLE = 48
BIGOBJ_NUMBER_OF_SYMBOLS = 52
BIGOBJ_HEADER_SIZE = 56

SHORT_NAME_SIZE = 8
SECTION_SIZE_OF_RAW_DATA = 16
SECTION_POINTER_TO_RAW_DATA = 20
SECTION_POINTER_TO_RELOCATIONS = 24
SECTION_NUMBER_OF_RELOCATIONS = 32
SECTION_CHARACTERISTICS = 36
SECTION_HEADER_SIZE = 40
MAX_SHORT_SECTION_NUMBER = 0xFEFF  # above this, a 16-bit section number is negative

SYMBOL_NAME_OFFSET = 4  # when the four bytes before it are zero
SYMBOL_VALUE = 8
SYMBOL_SECTION_NUMBER = 12
SYMBOL_TYPE_FROM_END = 4
SYMBOL_STORAGE_CLASS_FROM_END = 2
SYMBOL_AUX_COUNT_FROM_END = 1
SYMBOL_SIZE = 18
BIGOBJ_SYMBOL_SIZE = 20
STRING_TABLE_SIZE_FIELD = 4

AUX_SECTION_LENGTH = 0
AUX_SECTION_NUMBER = 12
AUX_SECTION_SELECTION = 14
AUX_SECTION_HIGH_NUMBER = 16
AUX_WEAK_TAG_INDEX = 0
AUX_WEAK_CHARACTERISTICS = 4

RELOCATION_VIRTUAL_ADDRESS = 0
RELOCATION_SYMBOL_TABLE_INDEX = 4
RELOCATION_TYPE = 8
RELOCATION_SIZE = 10


@cython.final
@cython.cclass
class CoffObject:
    """Making one checks that the tables lie inside the file. The records are checked as they are read."""

    data: Span
    section_headers: Span
    symbols: Span
    strings: Span
    machine: int64_t
    section_count: int64_t
    symbol_count: int64_t
    symbol_size: int64_t

    def __init__(self, arena: Arena, view: memoryview, outline: tuple[int, ...] | None = None) -> None:
        """With the `outline` of an object of the same bytes, none of those is read."""
        self.data = arena.hold(view)
        if outline is None:
            self.read_header()
            return
        self.machine, self.symbol_size, headers, section_count, symbols, self.symbol_count, strings_size = outline
        self.find_sections(headers, section_count)
        self.symbols = part(self.data, symbols, self.symbol_count * self.symbol_size)
        self.strings = part(self.data, symbols + self.symbols.size, strings_size)

    def outline(self) -> tuple[int, ...]:
        headers, symbols = offset_in(self.data, self.section_headers), offset_in(self.data, self.symbols)
        return (
            self.machine,
            self.symbol_size,
            headers,
            self.section_count,
            symbols,
            self.symbol_count,
            self.strings.size,
        )

    @cython.cfunc
    def read_header(self) -> None:
        data = self.data
        require(data, 0, FILE_HEADER_SIZE, b"the file is shorter than its header")
        if u32(data, 0) == BIGOBJ_SIGNATURE:
            require(data, 0, BIGOBJ_HEADER_SIZE, b"the file is shorter than its header")
            self.machine = u16(data, BIGOBJ_MACHINE)
            self.symbol_size = BIGOBJ_SYMBOL_SIZE
            self.find_sections(BIGOBJ_HEADER_SIZE, u32(data, BIGOBJ_NUMBER_OF_SECTIONS))
            self.find_symbols(u32(data, BIGOBJ_POINTER_TO_SYMBOL_TABLE), u32(data, BIGOBJ_NUMBER_OF_SYMBOLS))
        else:
            self.machine = u16(data, FILE_MACHINE)
            self.symbol_size = SYMBOL_SIZE
            headers_end = FILE_HEADER_SIZE + u16(data, FILE_SIZE_OF_OPTIONAL_HEADER)
            self.find_sections(headers_end, u16(data, FILE_NUMBER_OF_SECTIONS))
            self.find_symbols(u32(data, FILE_POINTER_TO_SYMBOL_TABLE), u32(data, FILE_NUMBER_OF_SYMBOLS))

    @cython.cfunc
    def find_sections(self, at: int64_t, count: int64_t) -> None:
        require(self.data, at, count * SECTION_HEADER_SIZE, b"the section table extends past the end of the file")
        self.section_headers = part(self.data, at, count * SECTION_HEADER_SIZE)
        self.section_count = count

    @cython.cfunc
    def find_symbols(self, at: int64_t, count: int64_t) -> None:
        self.symbols = self.strings = part(self.data, 0, 0)
        if at == 0:
            return
        end = at + count * self.symbol_size
        require(self.data, at, end - at, b"the symbol table extends past the end of the file")
        require(self.data, end, STRING_TABLE_SIZE_FIELD, b"the string table is missing")
        require(self.data, end, u32(self.data, end), b"the string table extends past the end of the file")
        self.symbols = part(self.data, at, end - at)
        self.strings = part(self.data, end, u32(self.data, end))
        self.symbol_count = count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_header(self, number: int64_t) -> Span:
        return part(self.section_headers, (number - 1) * SECTION_HEADER_SIZE, SECTION_HEADER_SIZE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_name_offset(self, header: Span) -> int64_t:
        """Return where in the string table a section's name is, or 0 if the header holds it.

        The header then says `/` and a decimal offset or, for one above seven digits, `//` and six in base 64.
        """
        if u8(header, 0) != ord("/"):
            return 0
        offset: int64_t = 0
        if u8(header, 1) == ord("/"):
            digits = literal(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
            for at in range(2, SHORT_NAME_SIZE):
                offset = offset * 64 + find(digits, u8(header, at))
        else:
            for at in range(1, SHORT_NAME_SIZE):
                if not ord("0") <= u8(header, at) <= ord("9"):
                    break
                offset = offset * 10 + u8(header, at) - ord("0")
        if not STRING_TABLE_SIZE_FIELD <= offset < self.strings.size:
            damaged(header, 0, b"a section's name lies outside the string table")
        return offset

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_name_offset(self, symbol: Span) -> int64_t:
        """Return where in the string table a symbol's name is, or 0 if the record holds it."""
        if u32(symbol, 0):
            return 0
        if u32(symbol, SYMBOL_NAME_OFFSET) >= max(self.strings.size, 1):
            damaged(symbol, 0, b"a symbol's name lies outside the string table")
        return u32(symbol, SYMBOL_NAME_OFFSET)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def name(self, record: Span, offset: int64_t) -> Span:
        """Return the name of a section or symbol, given its `..._name_offset`."""
        return c_string(self.strings, offset) if offset else before(part(record, 0, SHORT_NAME_SIZE), 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def data_offset(self, header: Span) -> int64_t:
        """Return where a section's bytes are in the file, or 0 if it has none there and is all zeros."""
        offset = u32(header, SECTION_POINTER_TO_RAW_DATA)
        if offset and section_size(header) > self.data.size - offset:
            damaged(header, SECTION_POINTER_TO_RAW_DATA, b"a section extends past the end of the file")
        return offset

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def relocation_offset(self, header: Span) -> int64_t:
        return u32(header, SECTION_POINTER_TO_RELOCATIONS) + (RELOCATION_SIZE if has_many_relocations(header) else 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def relocation_count(self, header: Span) -> int64_t:
        count = u16(header, SECTION_NUMBER_OF_RELOCATIONS)
        if has_many_relocations(header):
            count = max(u32(self.data, u32(header, SECTION_POINTER_TO_RELOCATIONS)) - 1, 0)
        if count and count * RELOCATION_SIZE > self.data.size - self.relocation_offset(header):
            damaged(header, SECTION_POINTER_TO_RELOCATIONS, b"a section's relocations extend past the end of the file")
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol(self, index: int64_t) -> Span:
        return part(self.symbols, index * self.symbol_size, self.symbol_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_number(self, symbol: Span) -> int64_t:
        """Return the number of a symbol's section, or IMAGE_SYM_UNDEFINED, _ABSOLUTE or _DEBUG."""
        if self.symbol_size == BIGOBJ_SYMBOL_SIZE:
            number = sign_extend(u32(symbol, SYMBOL_SECTION_NUMBER), 32)
        else:
            number = u16(symbol, SYMBOL_SECTION_NUMBER)
            if number > MAX_SHORT_SECTION_NUMBER:
                number = sign_extend(number, 16)
        if not IMAGE_SYM_DEBUG <= number <= self.section_count:
            damaged(symbol, SYMBOL_SECTION_NUMBER, b"a symbol is in a section that does not exist")
        return number

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def associated_section(self, definition: Span) -> int64_t:
        number = u16(definition, AUX_SECTION_NUMBER)
        if self.symbol_size == BIGOBJ_SYMBOL_SIZE:
            number |= u16(definition, AUX_SECTION_HIGH_NUMBER) << 16
        if not 1 <= number <= self.section_count:
            damaged(definition, AUX_SECTION_NUMBER, b"a section is associated with one that does not exist")
        return number

    def section_name(self, number: int64_t) -> bytes:
        header = self.section_header(number)
        return to_bytes(self.name(header, self.section_name_offset(header)))

    def symbol_name(self, index: int64_t) -> bytes:
        symbol = self.symbol(index)
        return to_bytes(self.name(symbol, self.symbol_name_offset(symbol)))

    def symbol_place(self, index: int64_t) -> tuple[int, int]:
        """Return a symbol's section number and value."""
        return self.section_number(self.symbol(index)), symbol_value(self.symbol(index))

    def find_section(self, name: bytes) -> bytes:
        """Return the contents of the first section of a name, or nothing."""
        for number in range(1, self.section_count + 1):
            header = self.section_header(number)
            if self.section_name(number) == name and self.data_offset(header):
                return to_bytes(part(self.data, self.data_offset(header), section_size(header)))
        return b""

    def enclosing_symbol(self, number: int64_t, offset: int64_t) -> bytes | None:
        """Return the name of the last function or variable that starts at or before a place in a section."""
        best: int64_t = -1
        index: int64_t = 0
        while index < self.symbol_count:
            symbol = self.symbol(index)
            if names_a_place(symbol) and self.section_number(symbol) == number:
                value = symbol_value(symbol)
                if value <= offset and (best < 0 or value > symbol_value(self.symbol(best))):
                    best = index
            index += 1 + aux_count(symbol)
        return self.symbol_name(best) if best >= 0 else None

    def leading_names(self) -> dict[int, bytes]:
        """Return what `enclosing_symbol` gives for the start of each section, all in one walk."""
        names: dict[int, bytes] = {}
        index: int64_t = 0
        while index < self.symbol_count:
            symbol = self.symbol(index)
            if names_a_place(symbol) and symbol_value(symbol) == 0:
                names.setdefault(self.section_number(symbol), self.symbol_name(index))
            index += 1 + aux_count(symbol)
        return names


@cython.cfunc
def names_a_place(symbol: Span) -> cython.bint:
    return storage_class(symbol) in (IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_STATIC) and not defines_section(symbol)


@cython.cfunc
@cython.inline
@cython.nogil
def section_size(header: Span) -> int64_t:
    return u32(header, SECTION_SIZE_OF_RAW_DATA)


@cython.cfunc
@cython.inline
@cython.nogil
def section_characteristics(header: Span) -> int64_t:
    return u32(header, SECTION_CHARACTERISTICS)


@cython.cfunc
@cython.inline
@cython.nogil
def has_many_relocations(header: Span) -> cython.bint:
    """Tell whether the count overflowed its 16 bits, and so stands in an extra first relocation."""
    overflowed = section_characteristics(header) & IMAGE_SCN_LNK_NRELOC_OVFL
    return overflowed != 0 and u16(header, SECTION_NUMBER_OF_RELOCATIONS) == MAX_U16


@cython.cfunc
@cython.inline
@cython.nogil
def alignment_of(characteristics: int64_t) -> int64_t:
    if characteristics & IMAGE_SCN_TYPE_NO_PAD:
        return 1
    field = (characteristics & IMAGE_SCN_ALIGN_MASK) >> ALIGN_SHIFT
    return cython.cast(int64_t, 1) << (field - 1) if field else DEFAULT_ALIGNMENT


@cython.cfunc
@cython.inline
@cython.nogil
def symbol_value(symbol: Span) -> int64_t:
    return u32(symbol, SYMBOL_VALUE)


@cython.cfunc
@cython.inline
@cython.nogil
def is_function(symbol: Span) -> cython.bint:
    return symbol_type(symbol) & DERIVED_TYPE_MASK == FUNCTION_TYPE


@cython.cfunc
@cython.inline
@cython.nogil
def symbol_type(symbol: Span) -> int64_t:
    return u16(symbol, symbol.size - SYMBOL_TYPE_FROM_END)


@cython.cfunc
@cython.inline
@cython.nogil
def storage_class(symbol: Span) -> int64_t:
    return u8(symbol, symbol.size - SYMBOL_STORAGE_CLASS_FROM_END)


@cython.cfunc
@cython.inline
@cython.nogil
def aux_count(symbol: Span) -> int64_t:
    return u8(symbol, symbol.size - SYMBOL_AUX_COUNT_FROM_END)


@cython.cfunc
@cython.inline
@cython.nogil
def defines_section(symbol: Span) -> cython.bint:
    """Tell whether a symbol stands for its section. GCC gives static functions an auxiliary record too."""
    is_static: cython.bint = storage_class(symbol) == IMAGE_SYM_CLASS_STATIC
    return is_static and aux_count(symbol) > 0 and symbol_value(symbol) == 0 and symbol_type(symbol) == 0


@cython.cfunc
@cython.inline
@cython.nogil
def defined_length(definition: Span) -> int64_t:
    return u32(definition, AUX_SECTION_LENGTH)


@cython.cfunc
@cython.inline
@cython.nogil
def comdat_selection(definition: Span) -> int64_t:
    return u8(definition, AUX_SECTION_SELECTION)


@cython.cfunc
@cython.inline
@cython.nogil
def weak_default(auxiliary: Span) -> int64_t:
    return u32(auxiliary, AUX_WEAK_TAG_INDEX)


@cython.cfunc
@cython.inline
@cython.nogil
def weak_search(auxiliary: Span) -> int64_t:
    return u32(auxiliary, AUX_WEAK_CHARACTERISTICS)


@cython.cfunc
@cython.inline
@cython.nogil
def relocation(relocations: Span, index: int64_t) -> Span:
    return part(relocations, index * RELOCATION_SIZE, RELOCATION_SIZE)


@cython.cfunc
@cython.inline
@cython.nogil
def relocation_place(record: Span) -> int64_t:
    return u32(record, RELOCATION_VIRTUAL_ADDRESS)


@cython.cfunc
@cython.inline
@cython.nogil
def relocation_symbol(record: Span) -> int64_t:
    return u32(record, RELOCATION_SYMBOL_TABLE_INDEX)


@cython.cfunc
@cython.inline
@cython.nogil
def relocation_type(record: Span) -> int64_t:
    return u16(record, RELOCATION_TYPE)


@cython.cfunc
@cython.nogil
def append_relocation(out: Buffer, place: int64_t, symbol: int64_t, kind: int64_t) -> None:
    out.append32(place)
    out.append32(symbol)
    out.append16(kind)


@cython.cfunc
@cython.nogil
def append_symbol(
    table: Buffer, name: Span, name_offset: int64_t, value: int64_t, section: int64_t, kind: int64_t, storage: int64_t
) -> None:
    """Add to a symbol table. The offset in the string table counts only for a long name."""
    at = table.size
    table.resize(at + SHORT_NAME_SIZE)
    if name.size <= SHORT_NAME_SIZE:
        table.put(at, name)
    else:
        table.put32(at + SYMBOL_NAME_OFFSET, name_offset)
    table.append32(value)
    table.append16(section & MAX_U16)
    table.append16(kind)
    table.append8(storage)
    table.append8(0)


def section_alignment(characteristics: int) -> int:
    """`alignment_of`, for plain Python."""
    return alignment_of(characteristics)
