"""MinGW compilers tie `.pdata$f`, `.xdata$f` and `.eh_frame$f` to the function in `.text$f` by name alone.

These sections nearly always come in the same order as their functions. So the next few functions are tried first,
and the names are hashed only if that fails.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, SpanColumn, clear
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.span import NOT_FOUND, Span, equal, literal, part, rest, u8
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.linkers.pe.groups import EH_FRAME, LAST_IMAGE_ROLE
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.sections import NO_SECTION

GUESSES = 8


@cython.final
@cython.cclass
class FunctionFinder:
    sections: Column32
    suffixes: SpanColumn  # what follows `.text` in each of their names
    next_guess: Column32  # by role
    table: DigestTable  # empty until it is needed
    positions: Column32  # by number in `table`

    def __init__(self, arena: Arena) -> None:
        self.sections = Column32(arena)
        self.suffixes = SpanColumn(arena)
        self.next_guess = Column32(arena)
        self.table = DigestTable(arena)
        self.positions = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def start(self, file: InputObject, comdats: Column32) -> None:
        clear(self.sections)
        clear(self.suffixes)
        clear(self.positions)
        clear(self.next_guess)
        self.next_guess.resize(LAST_IMAGE_ROLE + 1)
        for position in range(comdats.size):
            section = comdats.get(position)
            if file.sections.characteristics.get(section) & IMAGE_SCN_MEM_EXECUTE:
                header = file.coff.section_header(section - file.first_section + 1)
                name = file.coff.name(header, file.coff.section_name_offset(header))
                self.sections.append(section)
                self.suffixes.append(rest(name, literal(b".text").size))

    @cython.cfunc
    @cython.nogil
    def find(self, file: InputObject, section: int64_t, role: int64_t) -> int64_t:
        """Return the section of the function that some unwind data belongs to, or NO_SECTION."""
        header = file.coff.section_header(section - file.first_section + 1)
        offset = file.coff.section_name_offset(header)
        prefix = literal(b".eh_frame").size if role == EH_FRAME else literal(b".pdata").size
        position = self.next_guess.get(role)
        if not (offset and self.is_suffix_of(position, rest(file.coff.strings, offset + prefix))):
            position = self.position_of(rest(file.coff.name(header, offset), prefix), position)
        if position == NOT_FOUND:
            return NO_SECTION
        self.next_guess.set(role, position + 1)
        return self.sections.get(position)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_suffix_of(self, position: int64_t, text: Span) -> cython.bint:
        """Tell whether a text starts with a function's suffix and a null. That spares looking for the null."""
        suffix = self.suffixes.get(position)
        return 0 < suffix.size < text.size and u8(text, suffix.size) == 0 and equal(suffix, part(text, 0, suffix.size))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def position_of(self, suffix: Span, guess: int64_t) -> int64_t:
        for position in range(guess, min(guess + GUESSES, self.suffixes.size)):
            if equal(suffix, self.suffixes.get(position)):
                return position
        if self.positions.size == 0:
            self.fill_table()
        number = self.table.find(digest_of(suffix))
        return NOT_FOUND if number == NOT_FOUND else self.positions.get(number)

    @cython.cfunc
    @cython.nogil
    def fill_table(self) -> None:
        self.table.reset(self.suffixes.size)
        for position in range(self.suffixes.size):
            if self.table.add(digest_of(self.suffixes.get(position))) == self.positions.size:
                self.positions.append(position)
