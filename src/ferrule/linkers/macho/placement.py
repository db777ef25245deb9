"""The loops of layout, which run once for each atom or symbol."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column8, Column32
from ferrule.core.digest import DigestTable, digest_of
from ferrule.core.numbers import MAX_U32, align_up
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import NOT_FOUND, borrow, find, to_bytes
from ferrule.linkers.macho.references import Indirections
from ferrule.linkers.macho.tables import DEFINED, IMPORTED, LIVE, ROLE_STRINGS, ROLE_WORDS, UNLISTED, Tables

ATOMS_PER_BATCH = 8192


def gather_atoms(tables: Tables, files: Column32, lists: list[Column32 | None]) -> None:
    """Add each live atom, in input order, to the list that its group has."""
    atoms: Column32
    for position in range(files.size):
        file = files.get(position)
        for section in range(tables.files.first_section.get(file), tables.files.end_section.get(file)):
            if (wanted := lists[tables.sections.group.get(section)]) is not None:
                atoms = wanted
                for atom in range(tables.sections.first_atom.get(section), tables.sections.end_atom.get(section)):
                    if tables.atoms.has(atom, LIVE):
                        atoms.append(atom)


def groups_in_order(tables: Tables, files: Column32, count: int64_t) -> list[int]:
    """Return the groups in the order in which they first have a live atom, or any literal."""
    seen: Column8 = Column8(tables.arena, count)
    found = []
    for position in range(files.size):
        file = files.get(position)
        for section in range(tables.files.first_section.get(file), tables.files.end_section.get(file)):
            group = tables.sections.group.get(section)
            for atom in range(tables.sections.first_atom.get(section), tables.sections.end_atom.get(section)):
                if seen.get(group):
                    break
                if tables.atoms.has(atom, LIVE) or tables.role_of(atom) in (ROLE_STRINGS, ROLE_WORDS):
                    seen.set(group, 1)
                    found.append(group)
    return found


def sorted_atoms(atoms: Column32, keys: Column32, is_descending: cython.bint) -> Column32:
    """Order atoms by a column of the atom table, and leave those that tie as they are."""
    own_keys: Column32 = Column32(atoms.arena, atoms.size)
    for position in range(atoms.size):
        key = keys.peek(atoms.get(position))
        own_keys.set(position, MAX_U32 - key if is_descending else key)
    order: Column32 = sorted_rows(own_keys)
    for position in range(atoms.size):
        order.set(position, atoms.get(order.get(position)))
    return order


def strictest_alignment(tables: Tables, atoms: Column32) -> int:
    align: int64_t = 0
    for position in range(atoms.size):
        align = max(align, tables.atoms.align.get(atoms.get(position)))
    return align


def place_atoms(tables: Tables, atoms: Column32, address: int64_t, ordinal: int64_t) -> int:
    """Give the atoms of an output section their addresses, and return its end."""
    with cython.nogil:
        for position in range(atoms.size):
            atom = atoms.get(position)
            address = align_up(address, cython.cast(int64_t, 1) << tables.atoms.align.get(atom))
            tables.atoms.address.set(atom, address)
            tables.sections.ordinal.set(tables.atoms.section.get(atom), ordinal)
            address += tables.atoms.length.get(atom)
    return address


def locate_symbols(indirections: Indirections) -> None:
    """An import's address is that of its stub, if it has one."""
    tables: Tables = indirections.tables
    with cython.nogil:
        for symbol in range(tables.symbols.kind.size):
            kind = tables.symbols.kind.get(symbol)
            if kind == DEFINED:
                start = tables.atoms.address.get(tables.symbols.atom.get(symbol))
                tables.symbols.address.set(symbol, start + tables.symbols.value.get(symbol))
            elif kind == IMPORTED and tables.symbols.stub.get(symbol):
                tables.symbols.address.set(symbol, indirections.stub_address(symbol))


def cut_into_runs(tables: Tables, atoms: Column32, size: int64_t) -> list[tuple[int, int]]:
    """Return ranges of positions, each of about this many bytes."""
    runs = []
    first: int64_t = 0
    while first < atoms.size:
        limit = tables.atoms.address.get(atoms.get(first)) + size
        low, high = first + 1, atoms.size
        while low < high:
            middle = (low + high) >> 1
            if tables.atoms.address.get(atoms.get(middle)) < limit:
                low = middle + 1
            else:
                high = middle
        runs.append((first, low))
        first = low
    return runs


def symbols_named(tables: Tables, names: list[bytes]) -> list[tuple[int, int]]:
    """Find the definitions, local ones too, of distinct names. Return pairs of a name's position and a symbol.

    A name also matches with the suffixes that compilers add to keep local names apart.
    """
    table: DigestTable = DigestTable(tables.arena, len(names))
    for name in names:
        table.add(digest_of(borrow(memoryview(name))))
    found = []
    for symbol in range(tables.symbols.kind.size):
        if tables.symbols.atom.get(symbol):
            text = tables.symbols.name.get(symbol)
            number = table.find(digest_of(text))
            if number == NOT_FOUND and find(text, ord(".")) != NOT_FOUND:
                root = memoryview(root_name(to_bytes(text)))  # must outlive the span
                number = table.find(digest_of(borrow(root)))
            if number != NOT_FOUND:
                found.append((number, symbol))
    return found


def root_name(name: bytes) -> bytes:
    for marker in (b".Tgm", b".content.", b".llvm.", b".__uniq."):
        head, found, tail = name.rpartition(marker)
        if found and marker == b".content.":
            return tail
        name = head if found else name
    return name


def symbol_covering(tables: Tables, atom: int64_t, offset: int64_t) -> int:
    """Return the last symbol that is at or before an offset of an atom, or 0. This is for messages."""
    file = tables.sections.file.get(tables.atoms.section.get(atom))
    best: int64_t = 0
    for entry in range(tables.files.first_entry.get(file), tables.files.end_entry.get(file)):
        symbol = tables.files.entries.get(entry)
        if (
            tables.symbols.atom.get(symbol) == atom
            and tables.symbols.value.get(best) <= tables.symbols.value.get(symbol) <= offset
        ):
            if not best or not tables.symbols.has(symbol, UNLISTED):
                best = symbol
    return best


def leading_symbols(tables: Tables) -> Column32:
    """Return what `symbol_covering` gives for the start of each atom, all in one walk."""
    found: Column32 = Column32(tables.arena, tables.atoms.section.size)
    for file in range(tables.files.first_entry.size):
        for entry in range(tables.files.first_entry.get(file), tables.files.end_entry.get(file)):
            symbol = tables.files.entries.get(entry)
            atom = tables.symbols.atom.get(symbol)
            is_own: cython.bint = tables.sections.file.get(tables.atoms.section.get(atom)) == file
            if is_own and tables.symbols.value.get(symbol) == 0:
                if not found.get(atom) or not tables.symbols.has(symbol, UNLISTED):
                    found.set(atom, symbol)
    return found


def batches_of_objects(tables: Tables, files: Column32) -> list[list[int]]:
    """Group objects, in order, into tasks that are long enough to repay handing the GIL to another thread."""
    batches: list[list[int]] = []
    atom_count: int64_t = ATOMS_PER_BATCH
    for position in range(files.size):
        file = files.get(position)
        if atom_count >= ATOMS_PER_BATCH:
            batches.append([])
            atom_count = 0
        batches[-1].append(file)
        atom_count += tables.files.end_atom.get(file) - tables.files.first_atom.get(file)
    return batches
