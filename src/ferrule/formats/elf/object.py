"""Reading little-endian ELF files in place.

    file header      class (32 or 64 bits), byte order, type, and where the section headers are
    section bytes    in any order. Symbols, their names and relocations are sections like the others.
    section headers  name, type, flags, address, offset, size, link, info, alignment, entry size

Addresses, offsets and sizes are words: 8 bytes in a 64-bit file, and otherwise 4. A relocation section's `info` is the
section that it patches, and a symbol table's `link` is its string table. Section 0 is empty. When the number of
sections, or that of the one with their names, does not fit the file header, it stands in section 0's size or link.

Specification: https://gabi.xinuos.com/
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, damaged, part, require, u8, u16, u32, u64

ELF_MAGIC = b"\x7fELF"
EI_CLASS = 4
EI_DATA = 5
ELFCLASS64 = 2
ELFDATA2LSB = 1
E_TYPE = 16
ET_REL = 1
E_ENTRY = 24  # the first of three words, of which the last is e_shoff
E_SHNUM_AFTER_WORDS = 12
E_SHSTRNDX_AFTER_WORDS = 14
SHN_XINDEX = 0xFFFF

SH_NAME = 0
SH_TYPE = 4
SH_FLAGS = 8  # the first of four words: flags, address, offset and size. Link and info follow.
SHT_SYMTAB = 2
SHT_RELA = 4
SHT_NOBITS = 8
SHT_GROUP = 17
SHF_EXECINSTR = 0x4
SHF_STRINGS = 0x20
SHF_GROUP = 0x200
SHF_COMPRESSED = 0x800

# The 64-bit records. A symbol starts with its name.
SYMBOL_SIZE = 24
SH64_OFFSET = 24
SH64_SIZE = 32
SH64_INFO = 44
SH64_ADDRALIGN = 48
SECTION_HEADER_SIZE = 64
R_OFFSET = 0
R_TYPE = 8
R_SYMBOL = 12
R_ADDEND = 16
RELA_SIZE = 24

# A record of `.eh_frame` starts with the length of the rest. In a common part (CIE) the next field is zero.
FRAME_LENGTH_SIZE = 4
FRAME_CIE_POINTER = 4


@cython.final
@cython.cclass
class ElfObject:
    """A view of one file at a time."""

    data: Span
    headers: Span
    section_names: Span
    headers_offset: int64_t
    header_size: int64_t
    word_size: int64_t
    section_count: int64_t
    names_section: int64_t
    is_relocatable: cython.bint

    @cython.cfunc
    @cython.nogil
    def read(self, data: Span) -> None:
        if u8(data, EI_DATA) != ELFDATA2LSB:
            damaged(data, EI_DATA, b"the file is big-endian")
        self.data = data
        self.is_relocatable = u16(data, E_TYPE) == ET_REL
        self.word_size = 8 if u8(data, EI_CLASS) == ELFCLASS64 else 4
        self.header_size = 16 + 6 * self.word_size
        self.headers_offset = self.word(data, E_ENTRY + 2 * self.word_size)
        after_words = E_ENTRY + 3 * self.word_size
        self.headers = part(data, self.headers_offset, self.header_size)
        self.section_count = u16(data, after_words + E_SHNUM_AFTER_WORDS)
        if self.section_count == 0:
            self.section_count = self.size(0)
        self.names_section = u16(data, after_words + E_SHSTRNDX_AFTER_WORDS)
        if self.names_section == SHN_XINDEX:
            self.names_section = self.link(0)
        size = self.section_count * self.header_size
        require(data, self.headers_offset, size, b"the section headers extend past the end of the file")
        self.headers = part(data, self.headers_offset, size)
        self.section_names = part(data, self.offset(self.names_section), self.size(self.names_section))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def word(self, span: Span, at: int64_t) -> int64_t:
        if self.word_size == 8 and u64(span, at) > MAX_U32:
            damaged(span, at, b"an offset or size is 4 GiB or more")
        return u32(span, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def field(self, section: int64_t, at: int64_t) -> int64_t:
        return u32(self.headers, section * self.header_size + at)

    @cython.cfunc
    @cython.nogil
    def offset(self, section: int64_t) -> int64_t:
        return self.word(self.headers, section * self.header_size + SH_FLAGS + 2 * self.word_size)

    @cython.cfunc
    @cython.nogil
    def size(self, section: int64_t) -> int64_t:
        """Return how many bytes of the file a section takes."""
        if self.field(section, SH_TYPE) == SHT_NOBITS:
            return 0
        return self.word(self.headers, section * self.header_size + SH_FLAGS + 3 * self.word_size)

    @cython.cfunc
    @cython.nogil
    def link(self, section: int64_t) -> int64_t:
        return self.field(section, SH_FLAGS + 4 * self.word_size)

    @cython.cfunc
    @cython.nogil
    def info(self, section: int64_t) -> int64_t:
        return self.field(section, SH_FLAGS + 4 * self.word_size + 4)
