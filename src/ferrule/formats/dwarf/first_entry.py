"""The first entry of `.debug_info`, which names the source file. A Mach-O debug map needs no more of DWARF than that.

    unit header    length, version, and then (to version 4) abbreviations' offset, address size
                   or (version 5) unit type, address size, abbreviations' offset
    entry          the number of its abbreviation, and a value for each attribute that this lists
    abbreviation   number, tag, whether it has children, and pairs of attribute and form, ended by zeros

Specification: DWARF versions 2 to 5, section 7.5, https://dwarfstd.org/
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.numbers import MAX_U32
from ferrule.core.span import Span, c_string, part, u32
from ferrule.formats.dwarf.abbreviations import (
    DW_AT_NAME,
    DW_FORM_ADDRX,
    DW_FORM_IMPLICIT_CONST,
    DW_FORM_LINE_STRP,
    DW_FORM_RNGLISTX,
    DW_FORM_SDATA,
    DW_FORM_STRING,
    DW_FORM_STRP,
    DW_FORM_STRX,
    DW_FORM_STRX1,
    DW_FORM_STRX4,
    DW_FORM_UDATA,
    DW_UT_SKELETON,
    STRING_OFFSETS_HEADER_SIZE,
    UNIT_VERSION,
    VARIABLE,
    fixed_size,
)
from ferrule.formats.macho.leb128 import Stream

DW_AT_COMP_DIR = 0x1B
DW_UT_COMPILE = 1


@cython.final
@cython.cclass
class FirstEntry:
    """Set the sections, and `read` finds the name and the folder."""

    info: Span
    abbreviations: Span
    strings: Span
    string_offsets: Span
    line_strings: Span
    name: Span
    folder: Span
    values: Stream
    forms: Stream
    address_size: int64_t

    def __init__(self) -> None:
        self.values = Stream()
        self.forms = Stream()

    @cython.cfunc
    @cython.nogil
    def read(self) -> None:
        self.name = self.folder = part(self.info, 0, 0)
        if not self.read_unit_header() or not self.find_abbreviation(self.values.uleb()):
            return
        while True:
            attribute, form = self.forms.uleb(), self.forms.uleb()
            start = self.values.at
            value = self.read_value(form)
            if value < 0:
                return
            if form == DW_FORM_STRX or DW_FORM_STRX1 <= form <= DW_FORM_STRX4:
                form, value = DW_FORM_STRP, u32(self.string_offsets, STRING_OFFSETS_HEADER_SIZE + 4 * value)
            if attribute == DW_AT_NAME:
                self.name = self.text(form, start if form == DW_FORM_STRING else value)
            elif attribute == DW_AT_COMP_DIR:
                self.folder = self.text(form, start if form == DW_FORM_STRING else value)

    @cython.cfunc
    @cython.nogil
    def read_unit_header(self) -> cython.bint:
        if u32(self.info, 0) == MAX_U32:  # 64-bit DWARF, which Apple's tools do not read
            return False
        self.values.start(self.info, UNIT_VERSION)
        if self.values.fixed(2) < 5:
            self.forms.start(self.abbreviations, self.values.fixed(4))
            self.address_size = self.values.byte()
            return True
        unit_type = self.values.byte()
        self.address_size = self.values.byte()
        self.forms.start(self.abbreviations, self.values.fixed(4))
        if unit_type == DW_UT_SKELETON:
            self.values.fixed(8)
        return unit_type in (DW_UT_COMPILE, DW_UT_SKELETON)

    @cython.cfunc
    @cython.nogil
    def find_abbreviation(self, wanted: int64_t) -> cython.bint:
        while self.forms.at < self.abbreviations.size:
            number = self.forms.uleb()
            if number == 0:
                break
            self.forms.uleb()
            self.forms.byte()
            if number == wanted:
                return True
            while self.forms.uleb():
                if self.forms.uleb() == DW_FORM_IMPLICIT_CONST:
                    self.forms.uleb()
            self.forms.uleb()
        return False

    @cython.cfunc
    @cython.nogil
    def read_value(self, form: int64_t) -> int64_t:
        """Return the low bits of a value, or -1 at the end of the list and for a form that no compiler uses here."""
        if form in (DW_FORM_UDATA, DW_FORM_SDATA, DW_FORM_STRX, DW_FORM_ADDRX, DW_FORM_RNGLISTX):
            return self.values.uleb() & MAX_U32
        if form == DW_FORM_IMPLICIT_CONST:
            return self.forms.uleb() & MAX_U32
        if form == DW_FORM_STRING:
            return self.values.text().size
        size = fixed_size(form, self.address_size)
        return self.values.fixed(size) & MAX_U32 if size != VARIABLE else -1

    @cython.cfunc
    @cython.nogil
    def text(self, form: int64_t, offset: int64_t) -> Span:
        if form == DW_FORM_STRING:
            return c_string(self.info, offset)
        return c_string(self.line_strings if form == DW_FORM_LINE_STRP else self.strings, offset)
