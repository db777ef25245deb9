"""/OPT:LLDTAILMERGE: a string literal that is the end of another shares its bytes.

Compilers for Microsoft's ABI put each literal into a COMDAT of its own, whose name starts with `??_C@`.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32, SpanColumn
from ferrule.core.span import starts_with
from ferrule.core.tails import find_hosts
from ferrule.formats.coff.constants import READ_ONLY_DATA
from ferrule.formats.coff.object import alignment_of
from ferrule.linkers.pe.groups import LITERALS
from ferrule.linkers.pe.sections import FOLDED, LIVE, Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_COMDAT, Symbols


def merge_literals(link: Link, leaders: Column32 | None) -> Column32 | None:
    """Return, for each section, the one that stands in for it."""
    sections: Sections = link.sections
    literals: Column32 = find_literals(link.symbols, sections, link.groups.get(b".rdata", READ_ONLY_DATA).number)
    if not literals.size:
        return leaders
    strings, alignments = SpanColumn(link.arena), Column8(link.arena)
    for row in range(literals.size):
        strings.append(sections.contents(literals.get(row)))
        alignments.append(logarithm(alignment_of(sections.characteristics.get(literals.get(row)))))
    stored, hosts = find_hosts(strings, alignments)
    link.string_literals = [literals.get(number) for number in stored.to_list()]
    group = link.groups.get(b".rdata", READ_ONLY_DATA, LITERALS).number
    return fold_tails(sections, literals, hosts, group, leaders or each_its_own(sections))


def find_literals(symbols: Symbols, sections: Sections, group: int64_t) -> Column32:
    found = Column32(symbols.kind.arena)
    with cython.nogil:
        for symbol in range(symbols.kind.size):
            section = symbols.section.get(symbol)
            if symbols.flags.get(symbol) & IS_COMDAT and not symbols.alias.get(symbol):
                if is_plain_data(sections, section, group) and starts_with(symbols.name.get(symbol), b"??_C@"):
                    found.append(section)
    return found


@cython.cfunc
@cython.inline
@cython.nogil
def is_plain_data(sections: Sections, section: int64_t, group: int64_t) -> cython.bint:
    if sections.group.get(section) != group or sections.state.get(section) != LIVE:
        return False
    return sections.contents(section).size > 0 and not sections.relocation_count.get(section)


@cython.cfunc
@cython.nogil
def logarithm(power_of_two: int64_t) -> int64_t:
    bits: int64_t = 0
    while power_of_two >> bits > 1:
        bits += 1
    return bits


def each_its_own(sections: Sections) -> Column32:
    leaders = Column32(sections.state.arena)
    for section in range(sections.state.size):
        leaders.append(section)
    return leaders


def fold_tails(sections: Sections, literals: Column32, hosts: Column32, group: int64_t, leaders: Column32) -> Column32:
    for row in range(literals.size):
        section, host = literals.get(row), literals.get(hosts.get(row))
        sections.group.set(section, group)
        if host != section:
            sections.state.set(section, FOLDED)
            leaders.set(section, host)
    for section in range(leaders.size):  # an identical section may have been folded into a tail
        leaders.set(section, leaders.get(leaders.get(section)))
    return leaders
