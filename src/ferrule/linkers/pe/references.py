"""Finding the relocations that refer to certain symbols."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_DISCARDABLE
from ferrule.formats.coff.object import relocation, relocation_place, relocation_type
from ferrule.linkers.pe.input_object import InputObject, target_index
from ferrule.linkers.pe.state import Link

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
