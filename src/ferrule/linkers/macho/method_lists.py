"""Relative method lists. With offsets in place of pointers they take half the room, need no fixups and stay clean.

    absolute   entry size, count, and for each method pointers to its name, its types and its code
    relative   the same with a flag, and 32-bit offsets from each field. The name's leads to a selector reference.

A list that is not as clang writes it stays absolute, since the runtime takes each list as it finds it.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32
from ferrule.core.errors import FerruleError
from ferrule.core.span import Span, part, starts_with, u32
from ferrule.formats.macho.object import put_word
from ferrule.linkers.macho.arch.architecture import POINTER
from ferrule.linkers.macho.references import Indirections
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.tables import HAS_INNER_SYMBOLS, LIVE, Tables
from ferrule.passes.patching import FIELD_RELATIVE, PATCHED, patch

HEADER_SIZE = 8
COUNT = 4
FIELDS = 3
RELATIVE_FIELD_SIZE = 4
IS_RELATIVE = 0x8000_0000


@cython.final
@cython.cclass
class MethodLists:
    tables: Tables
    cursor: Relocations
    lists: Column32  # the new atoms
    targets: Column32  # for each of their fields in turn, an atom
    offsets: Column32
    reference_atoms: Column32  # by the atom of a name: where a selector reference to it lies
    reference_offsets: Column32
    new_references: int64_t  # an atom
    new_names: Column32  # what that refers to

    def __init__(self, tables: Tables, references: Column32, new_references: int64_t) -> None:
        """`references` are the atoms of selector references that may be shared."""
        self.tables, self.cursor, self.new_references = tables, Relocations(tables), new_references
        self.lists, self.targets, self.offsets = Column32(tables.arena), Column32(tables.arena), Column32(tables.arena)
        self.reference_atoms = Column32(tables.arena, tables.atoms.section.size)
        self.reference_offsets = Column32(tables.arena, tables.atoms.section.size)
        self.new_names = Column32(tables.arena)
        for position in range(references.size):
            self.cursor.open(references.get(position))
            while self.cursor.advance():
                if self.cursor.target_offset() == 0:
                    self.reference_atoms.set(self.cursor.target_atom(), self.cursor.owner)
                    self.reference_offsets.set(self.cursor.target_atom(), self.cursor.offset)

    def convert(self, candidates: Column32) -> None:
        """Replace those of these atoms whose names say that they are method lists."""
        is_list: Column8 = Column8(self.tables.arena, self.tables.atoms.section.size)
        is_candidate: Column8 = Column8(self.tables.arena, is_list.size)
        for position in range(candidates.size):
            is_candidate.set(candidates.get(position), 1)
        for symbol in range(self.tables.symbols.kind.size):
            atom = self.tables.symbols.atom.get(symbol)
            if is_candidate.get(atom) and names_method_list(self.tables.symbols.name.get(symbol)):
                is_list.set(atom, 1)
        for position in range(candidates.size):
            if is_list.get(candidates.get(position)):
                self.convert_list(candidates.get(position))
        self.tables.atoms.length.set(self.new_references, self.new_names.size * self.tables.word_size)
        if self.new_names.size == 0:
            self.tables.atoms.unmark(self.new_references, LIVE)

    @cython.cfunc
    def convert_list(self, atom: int64_t) -> None:
        first = self.targets.size
        if not self.read_fields(atom):
            self.targets.resize(first)
            self.offsets.resize(first)
            return
        for method in range((self.targets.size - first) // FIELDS):
            self.refer_to_selector(first + method * FIELDS)
        new: int64_t = self.tables.add_atom(HEADER_SIZE + (self.targets.size - first) * RELATIVE_FIELD_SIZE, 2)
        self.tables.atoms.replace(atom, new)
        self.lists.append(new)

    @cython.cfunc
    def read_fields(self, atom: int64_t) -> cython.bint:
        data, word_size, first = self.tables.contents(atom), self.tables.word_size, self.targets.size
        if (
            data.size < HEADER_SIZE
            or u32(data, 0) != FIELDS * word_size
            or self.tables.atoms.has(atom, HAS_INNER_SYMBOLS)
        ):
            return False
        count = FIELDS * u32(data, COUNT)
        if HEADER_SIZE + count * word_size > data.size:
            return False
        self.targets.resize(first + count)
        self.offsets.resize(first + count)
        found: int64_t = 0
        self.cursor.open(atom)
        while self.cursor.advance():
            field, offset = (self.cursor.offset - HEADER_SIZE) // word_size, self.cursor.target_offset()
            is_pointer: cython.bint = self.cursor.attributes & POINTER != 0 and self.cursor.target_atom() != 0
            if not is_pointer or not 0 <= field < count or self.targets.get(first + field):
                return False
            if not 0 <= offset <= (self.tables.atoms.length.get(self.cursor.target_atom()) if field % FIELDS else 0):
                return False
            self.targets.set(first + field, self.cursor.target_atom())
            self.offsets.set(first + field, offset)
            found += 1
        return found == count

    @cython.cfunc
    def refer_to_selector(self, field: int64_t) -> None:
        name = self.targets.get(field)
        if not self.reference_atoms.peek(name):
            self.reference_atoms.resize(max(self.reference_atoms.size, name + 1))
            self.reference_offsets.resize(self.reference_atoms.size)
            self.reference_atoms.set(name, self.new_references)
            self.reference_offsets.set(name, self.new_names.size * self.tables.word_size)
            self.new_names.append(name)
        self.targets.set(field, self.reference_atoms.get(name))
        self.offsets.set(field, self.reference_offsets.get(name))

    def add_fixups(self, indirections: Indirections) -> None:
        for position in range(self.new_names.size):
            indirections.add_fixup(self.new_references, position * self.tables.word_size, 0, 0)

    @cython.cfunc
    def address_of(self, atom: int64_t) -> int64_t:
        return self.tables.atoms.address.get(self.tables.atoms.final(atom))

    def write(self) -> None:
        word_size = self.tables.word_size
        out: Buffer = Buffer(self.tables.arena, self.new_names.size * word_size)
        for position in range(self.new_names.size):
            put_word(out, position * word_size, word_size, self.address_of(self.new_names.get(position)))
        self.tables.fill(self.new_references, out.view())
        out = Buffer(self.tables.arena, HEADER_SIZE * self.lists.size + RELATIVE_FIELD_SIZE * self.targets.size)
        start: int64_t = 0
        for position in range(self.lists.size):
            atom = self.lists.get(position)
            self.write_list(atom, out, start, (start - HEADER_SIZE * position) // RELATIVE_FIELD_SIZE)
            start += self.tables.atoms.length.get(atom)

    @cython.cfunc
    def write_list(self, atom: int64_t, out: Buffer, start: int64_t, first: int64_t) -> None:
        size = self.tables.atoms.length.get(atom)
        count = (size - HEADER_SIZE) // RELATIVE_FIELD_SIZE
        out.put32(start, IS_RELATIVE | FIELDS * RELATIVE_FIELD_SIZE)
        out.put32(start + COUNT, count // FIELDS)
        for field in range(count):
            at = HEADER_SIZE + field * RELATIVE_FIELD_SIZE
            target = self.address_of(self.targets.get(first + field)) + self.offsets.get(first + field)
            if patch(out, start + at, FIELD_RELATIVE, 4, target, self.address_of(atom) + at) != PATCHED:
                raise FerruleError("a method is over 2 GiB from its list; link with -no_objc_relative_method_lists")
        self.tables.sections.data.set(self.tables.atoms.section.get(atom), part(out.span(), start, size))


@cython.cfunc
def names_method_list(name: Span) -> cython.bint:
    return (
        starts_with(name, b"__OBJC_$_INSTANCE_METHODS_")
        or starts_with(name, b"__OBJC_$_CLASS_METHODS_")
        or starts_with(name, b"__OBJC_$_CATEGORY_INSTANCE_METHODS_")
        or starts_with(name, b"__OBJC_$_CATEGORY_CLASS_METHODS_")
    )
