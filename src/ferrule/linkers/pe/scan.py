"""Reading one object's section and symbol tables. This is all that can be done without knowing any other object.

It fills the object's rows of the section table, and lists the object's claims: what it says about each global name.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import Digest, DigestTable, mix_bytes
from ferrule.core.span import (
    Span,
    damaged,
    literal,
    load_into_cache,
    part,
    preload,
    require,
    rest,
    starts_with,
    to_bytes,
)
from ferrule.formats.coff.constants import (
    CONTENT_MASK,
    IMAGE_COMDAT_SELECT_ASSOCIATIVE,
    IMAGE_COMDAT_SELECT_LARGEST,
    IMAGE_COMDAT_SELECT_NODUPLICATES,
    IMAGE_SCN_LNK_COMDAT,
    IMAGE_SCN_LNK_INFO,
    IMAGE_SCN_LNK_REMOVE,
    IMAGE_SYM_ABSOLUTE,
    IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_LABEL,
    IMAGE_SYM_CLASS_WEAK_EXTERNAL,
    IMAGE_SYM_DEBUG,
    IMAGE_SYM_UNDEFINED,
    PERMISSION_MASK,
)
from ferrule.formats.coff.directives import append_directives
from ferrule.formats.coff.object import (
    SHORT_NAME_SIZE,
    aux_count,
    comdat_selection,
    defined_length,
    defines_section,
    is_function,
    section_characteristics,
    section_size,
    storage_class,
    symbol_value,
)
from ferrule.linkers.pe.groups import (
    CODEVIEW_SYMBOLS,
    CODEVIEW_TYPES,
    DIRECTIVES,
    EH_FRAME,
    EXCEPTION_TABLE,
    FRAME_DATA,
    LAST_IMAGE_ROLE,
    UNWIND_DATA,
    Groups,
)
from ferrule.linkers.pe.input_object import InputObject, own_section
from ferrule.linkers.pe.sections import DISCARDED, FIRST_SECTION, LIVE, UNDECIDED, Sections
from ferrule.linkers.pe.unwind_names import FunctionFinder
from ferrule.passes.names import Mentions, Names

# What an object can say about a name.
REFERENCE = 0
WEAK_REFERENCE = 1
COMMON_BLOCK = 2
DEFINITION = 3
COMDAT_DEFINITION = 4

GROUP_FLAGS = CONTENT_MASK | PERMISSION_MASK | IMAGE_SCN_LNK_REMOVE | IMAGE_SCN_LNK_INFO
MAX_ASSOCIATION_DEPTH = 256
HEADERS_AHEAD = 48
SYMBOLS_AHEAD = 96
HAS_LEADER = 0xFFFF_FFFF


@cython.final
@cython.cclass
class Claims:
    kind: Column8
    index: Column32
    mentions: Mentions
    section: Column32
    value: Column32
    is_function: Column8
    comdat_size: Column32

    def __init__(self, names: Names) -> None:
        arena = names.text.arena
        self.kind = Column8(arena)
        self.index = Column32(arena)
        self.mentions = Mentions(names)
        self.section = Column32(arena)
        self.value = Column32(arena)
        self.is_function = Column8(arena)
        self.comdat_size = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.kind)
        clear(self.index)
        self.mentions.forget()
        clear(self.section)
        clear(self.value)
        clear(self.is_function)
        clear(self.comdat_size)


@cython.final
@cython.cclass
class Scanner:
    """One thread's scratch memory. It holds the results of the last scan until the next."""

    claims: Claims
    directives: Buffer

    sections: Sections
    groups: Groups
    mingw: cython.bint
    known_groups: DigestTable  # spares asking `groups`, which needs the GIL
    group_numbers: Column32
    group_roles: Column8
    definitions: Column32  # by section number: the index of its COMDAT record, or HAS_LEADER once that is found
    has_label: Column8  # by section number
    comdats: Column32  # in the order of their leaders; the associated ones are added last
    described: Column32  # the COMDAT sections, in the order of their own symbols
    functions: FunctionFinder

    def __init__(self, names: Names, sections: Sections, groups: Groups, mingw: bool) -> None:
        arena = names.text.arena
        self.claims = Claims(names)
        self.directives = Buffer(arena)
        self.sections = sections
        self.groups = groups
        self.mingw = mingw
        self.known_groups = DigestTable(arena)
        self.group_numbers = Column32(arena)
        self.group_roles = Column8(arena)
        self.definitions = Column32(arena)
        self.has_label = Column8(arena)
        self.described = Column32(arena)
        self.comdats = Column32(arena)
        self.functions = FunctionFinder(arena)

    def scan(self, file: InputObject) -> None:
        with cython.nogil:
            self.forget(file.coff.section_count)
            file.symbol_ids.resize(file.coff.symbol_count)
            load_into_cache(file.coff.strings)  # names are in no order
            for number in range(1, file.coff.section_count + 1):
                self.read_section(file, number)
            index: int64_t = 0
            while index < file.coff.symbol_count:
                index += self.read_symbol(file, index)
            if self.mingw:
                self.associate_unwind_data(file)
            self.settle_leaderless(file)
            self.list_associated(file)
        file.comdats = self.comdats.copy()

    @cython.cfunc
    @cython.nogil
    def forget(self, section_count: int64_t) -> None:
        self.claims.forget()
        clear(self.directives)
        clear(self.comdats)
        clear(self.described)
        clear(self.definitions)
        clear(self.has_label)
        self.definitions.resize(section_count + 1)
        self.has_label.resize(section_count + 1)

    @cython.cfunc
    @cython.nogil
    def read_section(self, file: InputObject, number: int64_t) -> None:
        header = file.coff.section_header(number)
        preload(file.coff.section_header(number + HEADERS_AHEAD))
        section = file.first_section + number - 1
        characteristics = section_characteristics(header)
        known = self.group_of(file, header)
        self.sections.file.set(section, file.number)
        self.sections.size.set(section, section_size(header))
        self.sections.data_offset.set(section, file.coff.data_offset(header))
        self.sections.relocation_count.set(section, file.coff.relocation_count(header))
        self.sections.relocation_offset.set(section, file.coff.relocation_offset(header))
        self.sections.characteristics.set(section, characteristics)
        self.sections.group.set(section, self.group_numbers.get(known))
        self.sections.role.set(section, self.group_roles.get(known))
        self.sections.state.set(section, UNDECIDED if characteristics & IMAGE_SCN_LNK_COMDAT else LIVE)
        if self.group_roles.get(known) == DIRECTIVES:
            append_directives(self.directives, self.sections.contents(section))
        elif self.group_roles.get(known) in (CODEVIEW_SYMBOLS, FRAME_DATA):
            file.has_codeview = True
        elif self.group_roles.get(known) == CODEVIEW_TYPES and not file.types_size:
            file.types_offset = self.sections.data_offset.get(section)
            file.types_size = self.sections.contents(section).size
            load_into_cache(part(self.sections.contents(section), 0, 1))  # or one thread would wait for all these pages

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def group_name_size(self, header: Span, text: Span) -> int64_t:
        """Return the size of the part of a name that counts, or 0 if all does.

        MinGW compilers put the symbol's name after the dollar sign of a COMDAT section. That does not ask for order.
        """
        if not self.mingw or not section_characteristics(header) & IMAGE_SCN_LNK_COMDAT:
            return 0
        if starts_with(text, b".text$") or starts_with(text, b".data$"):
            return literal(b".text").size
        if starts_with(text, b".pdata$") or starts_with(text, b".xdata$") or starts_with(text, b".rdata$"):
            return literal(b".pdata").size
        return literal(b".eh_frame").size if starts_with(text, b".eh_frame$") else 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def group_of(self, file: InputObject, header: Span) -> int64_t:
        """Return the number of a section's group among the known ones."""
        offset = file.coff.section_name_offset(header)
        text = rest(file.coff.strings, offset) if offset else part(header, 0, SHORT_NAME_SIZE)
        size = self.group_name_size(header, text)
        name = part(text, 0, size) if size else file.coff.name(header, offset)
        flags = section_characteristics(header) & GROUP_FLAGS
        known = self.known_groups.add(mix_bytes(Digest(flags, 0), name))
        if known == self.group_numbers.size:
            self.learn_group(name, flags)
        return known

    @cython.cfunc
    @cython.nogil
    def learn_group(self, name: Span, flags: int64_t) -> None:
        with cython.gil:
            self.ask_for_group(to_bytes(name), flags)

    def ask_for_group(self, name: bytes, flags: int) -> None:
        group = self.groups.get(name, flags)
        self.group_numbers.append(group.number)
        self.group_roles.append(group.role)

    @cython.cfunc
    @cython.nogil
    def read_symbol(self, file: InputObject, index: int64_t) -> int64_t:
        """Return how many records the symbol takes."""
        symbol = file.coff.symbol(index)
        preload(file.coff.symbol(index + SYMBOLS_AHEAD))
        number = file.coff.section_number(symbol)
        count = 1 + aux_count(symbol)
        require(file.coff.symbols, index * symbol.size, count * symbol.size, b"the symbol table ends within a symbol")
        is_external: cython.bint = storage_class(symbol) == IMAGE_SYM_CLASS_EXTERNAL
        if storage_class(symbol) == IMAGE_SYM_CLASS_WEAK_EXTERNAL:
            if count == 1:
                damaged(symbol, 0, b"a weak symbol has no default")
            self.claim(file, WEAK_REFERENCE, index, 0)
        elif number == IMAGE_SYM_UNDEFINED and is_external:
            self.claim(file, COMMON_BLOCK if symbol_value(symbol) else REFERENCE, index, 0)
        elif number > 0 and self.is_open_comdat(own_section(file, symbol), number):
            self.read_comdat_symbol(file, index, number)
        elif is_external and number != IMAGE_SYM_DEBUG:
            self.claim(file, DEFINITION, index, 0)
        elif number == IMAGE_SYM_ABSOLUTE and starts_with(symbol, b"@feat.00"):
            file.features = symbol_value(symbol)
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_open_comdat(self, section: int64_t, number: int64_t) -> cython.bint:
        if self.sections.state.get(section) != UNDECIDED or self.sections.parent.get(section):
            return False
        return self.definitions.get(number) != HAS_LEADER

    @cython.cfunc
    @cython.nogil
    def read_comdat_symbol(self, file: InputObject, index: int64_t, number: int64_t) -> None:
        """The first symbol in a COMDAT section says how it is chosen. The second, its leader, gives it a name."""
        symbol = file.coff.symbol(index)
        section = file.first_section + number - 1
        is_external: cython.bint = storage_class(symbol) == IMAGE_SYM_CLASS_EXTERNAL
        is_label: cython.bint = storage_class(symbol) == IMAGE_SYM_CLASS_LABEL or self.is_tied_by_name(section)
        if self.definitions.get(number) and not is_external and is_label:
            self.has_label.set(number, 1)  # MSVC's `$LN7`, or that of an exception table: neither names the section
        elif self.definitions.get(number):
            if is_external:
                definition = file.coff.symbol(self.definitions.get(number))
                self.claim(file, COMDAT_DEFINITION, index, defined_length(definition))
            else:
                self.sections.state.set(section, LIVE)  # no other object can have this name
            self.definitions.set(number, HAS_LEADER)
            self.comdats.append(section)
        elif defines_section(symbol):
            self.read_comdat_record(file, index + 1, number)
        elif is_external:
            self.claim(file, DEFINITION, index, 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def read_comdat_record(self, file: InputObject, index: int64_t, number: int64_t) -> None:
        record = file.coff.symbol(index)
        section = file.first_section + number - 1
        selection = comdat_selection(record)
        if not IMAGE_COMDAT_SELECT_NODUPLICATES <= selection <= IMAGE_COMDAT_SELECT_LARGEST:
            damaged(record, 0, b"a COMDAT section has an unknown kind of selection")
        self.sections.selection.set(section, selection)
        self.described.append(section)
        if selection != IMAGE_COMDAT_SELECT_ASSOCIATIVE:
            self.definitions.set(number, index)
        elif not self.associate(section, file.first_section + file.coff.associated_section(record) - 1):
            damaged(record, 0, b"sections are associated with each other in a circle, or too deeply")

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def associate(self, section: int64_t, parent: int64_t) -> cython.bint:
        """Return False if that would close a circle."""
        ancestor = parent
        for _ in range(MAX_ASSOCIATION_DEPTH):
            if ancestor == section:
                break
            ancestor = self.sections.parent.get(ancestor)
            if ancestor < FIRST_SECTION:
                self.sections.parent.set(section, parent)
                return True
        return False

    @cython.cfunc
    @cython.nogil
    def claim(self, file: InputObject, kind: int64_t, index: int64_t, comdat_size: int64_t) -> None:
        symbol = file.coff.symbol(index)
        name = file.coff.name(symbol, file.coff.symbol_name_offset(symbol))
        self.claims.kind.append(kind)
        self.claims.index.append(index)
        self.claims.mentions.add(name, False)
        self.claims.section.append(own_section(file, symbol))
        self.claims.value.append(symbol_value(symbol))
        self.claims.is_function.append(is_function(symbol))
        self.claims.comdat_size.append(comdat_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_tied_by_name(self, section: int64_t) -> cython.bint:
        return self.mingw and self.sections.role.get(section) in (UNWIND_DATA, EXCEPTION_TABLE, EH_FRAME)

    @cython.cfunc
    @cython.nogil
    def associate_unwind_data(self, file: InputObject) -> None:
        self.functions.start(file, self.comdats)
        for section in range(file.first_section, file.end_section):
            if self.is_tied_by_name(section) and self.is_leaderless(file, section):
                function = self.functions.find(file, section, self.sections.role.get(section))
                if function and self.associate(section, function) and not self.sections.selection.get(section):
                    self.described.append(section)  # `strip` has removed its symbol

    @cython.cfunc
    @cython.nogil
    def list_associated(self, file: InputObject) -> None:
        for position in range(self.described.size):
            section = self.described.get(position)
            parent = self.sections.parent.get(section)
            if parent and not self.associate(section, parent):  # its ancestors may have got their own parents since
                header = file.coff.section_header(section - file.first_section + 1)
                damaged(header, 0, b"sections are associated too deeply")
            if parent and self.sections.role.get(section) <= LAST_IMAGE_ROLE:
                self.comdats.append(section)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_leaderless(self, file: InputObject, section: int64_t) -> cython.bint:
        return self.is_open_comdat(section, section - file.first_section + 1)

    @cython.cfunc
    @cython.nogil
    def settle_leaderless(self, file: InputObject) -> None:
        """Nothing can choose a COMDAT that has neither a name nor a parent."""
        for section in range(file.first_section, file.end_section):
            if not self.is_leaderless(file, section):
                continue
            if self.has_label.get(section - file.first_section + 1):
                self.sections.state.set(section, LIVE)
                self.comdats.append(section)
            else:
                self.sections.state.set(section, DISCARDED)
