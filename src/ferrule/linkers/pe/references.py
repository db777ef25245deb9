"""Searches through all the objects' symbols and relocations."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.span import NOT_FOUND, borrow
from ferrule.formats.coff.constants import (
    FUNCTION_TYPE,
    IMAGE_REL_I386_REL32,
    IMAGE_SCN_MEM_DISCARDABLE,
    IMAGE_SCN_MEM_EXECUTE,
    IMAGE_SYM_CLASS_STATIC,
)
from ferrule.formats.coff.object import (
    aux_count,
    defines_section,
    relocation,
    relocation_place,
    relocation_type,
    storage_class,
    symbol_type,
)
from ferrule.linkers.pe.input_object import InputObject, target_index, target_section
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_FUNCTION

FIELDS = 4


def find_references(link: Link, symbols: list[int], *, loaded_only: bool) -> list[tuple[int, ...]]:
    """Return the symbol, section, offset and type of each, from the sections that go into the image."""
    if not symbols:
        return []
    wanted: Column8 = flags_for(link, symbols)
    found: dict[int, list[int]] = {}
    ignored = IMAGE_SCN_MEM_DISCARDABLE if loaded_only else 0
    link.for_each_object(lambda file: found.setdefault(file.number, search(file, wanted, ignored)))
    rows = [number for _, numbers in sorted(found.items()) for number in numbers]
    return [tuple(rows[start : start + FIELDS]) for start in range(0, len(rows), FIELDS)]


def objects_that_name(link: Link, symbols: list[int]) -> dict[int, list[InputObject]]:
    objects: dict[int, list[InputObject]] = {symbol: [] for symbol in symbols}
    wanted: Column8 = flags_for(link, symbols)
    file: InputObject
    for file in link.input_objects():
        for index in range(file.symbol_ids.size):
            if wanted.get(file.symbol_ids.get(index)):
                objects[file.symbol_ids.get(index)].append(file)
    return objects


def flags_of_named(link: Link, objects: list[InputObject]) -> Column8:
    """Return, by symbol, whether any of the objects defines or uses it."""
    flags = Column8(link.arena, len(link.symbols))
    file: InputObject
    for file in objects:
        for index in range(file.symbol_ids.size):
            flags.set(file.symbol_ids.get(index), 1)
    return flags


def flags_for(link: Link, symbols: list[int]) -> Column8:
    flags = Column8(link.arena, len(link.symbols))
    for symbol in symbols:
        flags[symbol] = 1
    return flags


def search(file: InputObject, wanted: Column8, ignored: int64_t) -> list[int]:
    found = Column32(wanted.arena)
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if file.sections.is_in_image(section) and not file.sections.characteristics.get(section) & ignored:
                search_section(file, section, wanted, found)
    return found.to_list()


@cython.cfunc
@cython.nogil
def search_section(file: InputObject, section: int64_t, wanted: Column8, found: Column32) -> None:
    records = file.sections.relocations(section)
    for position in range(file.sections.relocation_count.get(section)):
        record = relocation(records, position)
        symbol = file.symbol_ids.get(target_index(file, record))
        if wanted.get(symbol):
            found.append(symbol)
            found.append(section)
            found.append(relocation_place(record))
            found.append(relocation_type(record))


def redirect_references(link: Link, redirections: dict[int, int], objects: list[InputObject]) -> None:
    replacements = Column32(link.arena, len(link.symbols))
    for symbol, replacement in redirections.items():
        replacements[symbol] = replacement
    file: InputObject
    for file in objects:
        for index in range(file.symbol_ids.size):
            if replacements.get(file.symbol_ids.get(index)):
                file.symbol_ids.set(index, replacements.get(file.symbol_ids.get(index)))


def referenced_functions(file: InputObject, skip_calls: cython.bint) -> list[tuple[int, int]]:
    """Return the section and offset of each function that an object's relocations name. Only x86 marks its calls."""
    found = set()
    for section in range(file.first_section, file.end_section):
        records = file.sections.relocations(section)
        for position in range(file.sections.relocation_count.get(section) if file.sections.is_in_image(section) else 0):
            record = relocation(records, position)
            index = target_index(file, record)
            if is_function(file, index) and not (skip_calls and relocation_type(record) == IMAGE_REL_I386_REL32):
                found.add(file.target_of(index))
    return list(found)


@cython.cfunc
@cython.nogil
def is_function(file: InputObject, index: int64_t) -> cython.bint:
    if not file.sections.characteristics.get(target_section(file, index)) & IMAGE_SCN_MEM_EXECUTE:
        return False
    if file.symbol_ids.get(index):
        return file.symbols.flags.get(file.symbol_ids.get(index)) & IS_FUNCTION != 0
    return symbol_type(file.coff.symbol(index)) == FUNCTION_TYPE


def find_local_sections(link: Link, names: list[bytes]) -> dict[bytes, list[int]]:
    """Return the sections in which static functions or variables of these names lie."""
    wanted = DigestTable(link.arena, len(names))
    for name in names:
        view = memoryview(name)
        wanted.add(digest_of(borrow(view)))
    found: dict[bytes, list[int]] = {}
    file: InputObject
    for file in link.input_objects():
        with file.source:
            index: int64_t = 0
            while index < file.coff.symbol_count:
                if is_wanted_local(file, index, wanted):
                    found.setdefault(file.coff.symbol_name(index), []).append(target_section(file, index))
                index += 1 + aux_count(file.coff.symbol(index))
    return found


@cython.cfunc
@cython.nogil
def is_wanted_local(file: InputObject, index: int64_t, wanted: DigestTable) -> cython.bint:
    record = file.coff.symbol(index)
    if storage_class(record) != IMAGE_SYM_CLASS_STATIC or defines_section(record):
        return False
    return wanted.find(digest_of(file.coff.name(record, file.coff.symbol_name_offset(record)))) != NOT_FOUND
