"""Reading a Mach-O object in place.

    header          magic, cputype, cpusubtype, filetype, ncmds, sizeofcmds, flags, and in 64-bit files a spare word
    load commands   each starts with its kind and size
      LC_SEGMENT    one nameless segment, followed by the headers of all sections
      LC_SYMTAB     where the symbols and their names lie
    section bytes, relocations, symbols, names

Sections have addresses even in an object, and a symbol's value is such an address. Symbols and relocations name a
section by its position, counted from 1. Addresses and sizes are words: 8 bytes in a 64-bit file, and otherwise 4.

    section     sectname[16] segname[16] addr size offset align reloff nreloc flags reserved1 reserved2
    symbol      n_strx n_type:1 n_sect:1 n_desc:2 n_value
    relocation  r_address, then the bits r_symbolnum:24 r_pcrel:1 r_length:2 r_extern:1 r_type:4
    scattered   the bits r_address:24 r_type:4 r_length:2 r_pcrel:1 r_scattered:1, then r_value (32-bit ARM only)

Specification: Apple's <mach-o/loader.h>, <mach-o/nlist.h> and <mach-o/reloc.h>.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import add_rows
from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, before, damaged, is_outside, part, require, u8, u16, u32, u64
from ferrule.formats.macho.constants import (
    LC_DATA_IN_CODE,
    LC_DYSYMTAB,
    LC_LINKER_OPTIMIZATION_HINT,
    LC_LINKER_OPTION,
    LC_SEGMENT,
    LC_SEGMENT_64,
    LC_SYMTAB,
    MH_MAGIC,
    MH_MAGIC_64,
    S_GB_ZEROFILL,
    S_THREAD_LOCAL_ZEROFILL,
    S_ZEROFILL,
    SECTION_TYPE,
)

CPUTYPE = 4
CPUSUBTYPE = 8
FILETYPE = 12
NCMDS = 16
SIZEOFCMDS = 20
HEADER_FLAGS = 24
HEADER_SIZE_32 = 28
HEADER_SIZE_64 = 32

CMDSIZE = 4
COMMAND_BODY = 8
SEGMENT_WORDS = 24  # where a segment's four words start
SYMTAB_STRINGS = 16
DYSYMTAB_INDIRECT = 56

NAME_SIZE = 16
SECTION_NAMES_SIZE = 2 * NAME_SIZE
# The 32-bit fields that follow a section's two words.
SECTION_OFFSET = 0
SECTION_ALIGN = 4
SECTION_RELOFF = 8
SECTION_NRELOC = 12
SECTION_FLAGS = 16
SECTION_RESERVED1 = 20

NLIST_TYPE = 4
NLIST_SECT = 5
NLIST_DESC = 6
NLIST_VALUE = 8

RELOCATION_SIZE = 8
R_FIELD_MASK = 0xFF_FFFF
R_PCREL_SHIFT = 24
R_LENGTH_SHIFT = 25
R_EXTERN_SHIFT = 27
R_TYPE_SHIFT = 28
SCATTERED_TYPE_SHIFT = 24
SCATTERED_LENGTH_SHIFT = 28
SCATTERED_PCREL_SHIFT = 30

DATA_IN_CODE_SIZE = 8
LARGEST_ADDRESS = 1 << 48
LARGEST_ALIGN = 31


@cython.final
@cython.cclass
class MachObject:
    """A view of one object at a time. Sections are counted from 0 here."""

    data: Span
    commands: Span
    section_headers: Span
    symbols: Span
    strings: Span
    indirect_symbols: Span
    data_in_code: Span
    hints: Span
    table: Span
    contents: Span
    word_size: int64_t
    section_header_size: int64_t
    symbol_size: int64_t
    section_count: int64_t
    symbol_count: int64_t
    flags: int64_t
    has_linker_options: cython.bint

    @cython.cfunc
    @cython.nogil
    def read(self, data: Span) -> None:
        is_wide: cython.bint = u32(data, 0) == MH_MAGIC_64
        if not is_wide and u32(data, 0) != MH_MAGIC:
            damaged(data, 0, b"not a Mach-O file")
        self.data = data
        self.word_size = 8 if is_wide else 4
        self.section_header_size = 80 if is_wide else 68
        self.symbol_size = NLIST_VALUE + self.word_size
        self.flags = u32(data, HEADER_FLAGS)
        self.section_count = self.symbol_count = 0
        self.has_linker_options = False
        self.section_headers = self.symbols = self.strings = self.indirect_symbols = part(data, 0, 0)
        self.data_in_code = self.hints = part(data, 0, 0)
        start = HEADER_SIZE_64 if is_wide else HEADER_SIZE_32
        require(data, start, u32(data, SIZEOFCMDS), b"the load commands extend past the end of the file")
        self.commands = part(data, start, u32(data, SIZEOFCMDS))
        at: int64_t = 0
        for _ in range(u32(data, NCMDS)):
            size = u32(self.commands, at + CMDSIZE)
            require(self.commands, at, size if size >= COMMAND_BODY else -1, b"a load command has an impossible size")
            self.read_command(part(self.commands, at, size))
            at += size

    @cython.cfunc
    @cython.nogil
    def read_command(self, command: Span) -> None:
        kind = u32(command, 0)
        if kind in (LC_SEGMENT, LC_SEGMENT_64):
            count_at = SEGMENT_WORDS + 4 * self.word_size + 8
            self.section_count = u32(command, count_at)
            size = self.section_count * self.section_header_size
            require(command, count_at + 8, size, b"a segment has more sections than fit in its command")
            self.section_headers = part(command, count_at + 8, size)
        elif kind == LC_SYMTAB:
            self.read_table(command, COMMAND_BODY, self.symbol_size)
            self.symbols = self.table
            self.read_table(command, SYMTAB_STRINGS, 1)
            self.strings = self.table
            self.symbol_count = self.symbols.size // self.symbol_size
        elif kind == LC_DYSYMTAB:
            self.read_table(command, DYSYMTAB_INDIRECT, 4)
            self.indirect_symbols = self.table
        elif kind == LC_DATA_IN_CODE:
            self.read_table(command, COMMAND_BODY, 1)
            self.data_in_code = self.table
        elif kind == LC_LINKER_OPTIMIZATION_HINT:
            self.read_table(command, COMMAND_BODY, 1)
            self.hints = self.table
        elif kind == LC_LINKER_OPTION:
            self.has_linker_options = True

    @cython.cfunc
    @cython.nogil
    def read_table(self, command: Span, at: int64_t, row_size: int64_t) -> None:
        """Follow a command's offset and count, and set `table`."""
        offset, size = u32(command, at), u32(command, at + 4) * row_size
        if size and is_outside(offset, size, self.data.size):
            damaged(command, at, b"a table extends past the end of the file")
        self.table = part(self.data, offset, size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_header(self, section: int64_t) -> Span:
        return part(self.section_headers, section * self.section_header_size, self.section_header_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_name(self, section: int64_t) -> Span:
        return before(part(self.section_header(section), 0, NAME_SIZE), 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def segment_name(self, section: int64_t) -> Span:
        return before(part(self.section_header(section), NAME_SIZE, NAME_SIZE), 0)

    @cython.cfunc
    @cython.nogil
    def section_word(self, section: int64_t, at: int64_t) -> int64_t:
        value = word(self.section_header(section), at, self.word_size)
        if not 0 <= value < LARGEST_ADDRESS:
            damaged(self.section_header(section), at, b"a section's address or size is too large")
        return value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_address(self, section: int64_t) -> int64_t:
        return self.section_word(section, SECTION_NAMES_SIZE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_size(self, section: int64_t) -> int64_t:
        return self.section_word(section, SECTION_NAMES_SIZE + self.word_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def section_field(self, section: int64_t, field: int64_t) -> int64_t:
        return u32(self.section_header(section), SECTION_NAMES_SIZE + 2 * self.word_size + field)

    @cython.cfunc
    @cython.nogil
    def read_section(self, section: int64_t) -> None:
        """Set `contents`, which are empty for a section of zeros, and set `table` to its relocations."""
        header = self.section_header(section)
        offset = self.section_field(section, SECTION_OFFSET)
        size = 0 if is_zero_fill(self.section_field(section, SECTION_FLAGS)) else self.section_size(section)
        if size and is_outside(offset, size, self.data.size):
            damaged(header, 0, b"a section extends past the end of the file")
        if self.section_field(section, SECTION_ALIGN) > LARGEST_ALIGN:
            damaged(header, 0, b"a section's alignment is too large")
        self.contents = part(self.data, offset, size)
        self.read_table(header, SECTION_NAMES_SIZE + 2 * self.word_size + SECTION_RELOFF, RELOCATION_SIZE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_type(self, index: int64_t) -> int64_t:
        return u8(self.symbols, index * self.symbol_size + NLIST_TYPE)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_section(self, index: int64_t) -> int64_t:
        """Counted from 1, as in the file."""
        return u8(self.symbols, index * self.symbol_size + NLIST_SECT)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_description(self, index: int64_t) -> int64_t:
        return u16(self.symbols, index * self.symbol_size + NLIST_DESC)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_value(self, index: int64_t) -> int64_t:
        return word(self.symbols, index * self.symbol_size + NLIST_VALUE, self.word_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def symbol_name_offset(self, index: int64_t) -> int64_t:
        offset = u32(self.symbols, index * self.symbol_size)
        if offset > self.strings.size:
            damaged(self.symbols, index * self.symbol_size, b"a symbol's name lies outside the string table")
        return offset


@cython.cfunc
@cython.inline
@cython.nogil
def word(span: Span, at: int64_t, size: int64_t) -> int64_t:
    return cython.cast(int64_t, u64(span, at)) if size == 8 else u32(span, at)


@cython.cfunc
@cython.inline
@cython.nogil
def put_word(out: Buffer, at: int64_t, size: int64_t, value: int64_t) -> None:
    """A 32-bit word takes the low bits."""
    if size == 8:
        out.put64(at, value)
    else:
        out.put32(at, value & MAX_U32)


@cython.cfunc
@cython.inline
@cython.nogil
def append_symbol(
    out: Buffer,
    word_size: int64_t,
    name: int64_t,
    kind: int64_t,
    section: int64_t,
    description: int64_t,
    value: int64_t,
) -> None:
    at = add_rows(out, NLIST_VALUE + word_size)
    out.put32(at, name)
    out.put8(at + NLIST_TYPE, kind)
    out.put8(at + NLIST_SECT, section)
    out.put16(at + NLIST_DESC, description)
    put_word(out, at + NLIST_VALUE, word_size, value)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_zero_fill(flags: int64_t) -> cython.bint:
    return flags & SECTION_TYPE in (S_ZEROFILL, S_GB_ZEROFILL, S_THREAD_LOCAL_ZEROFILL)


def takes_no_file_space(flags: int) -> bool:
    """`is_zero_fill`, for plain Python."""
    return is_zero_fill(flags)
