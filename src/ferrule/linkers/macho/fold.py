"""Keeping one copy of equal literals, and of identical code and data."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import Digest, DigestColumn, DigestTable, mix, mix_bytes
from ferrule.core.threads import Workers
from ferrule.linkers.macho.frames import FROM_FDE, Frames
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.splitting import alignment_at
from ferrule.linkers.macho.strip import ATOMS_PER_TASK
from ferrule.linkers.macho.tables import (
    BOUND,
    EXTERNAL,
    HAS_INNER_SYMBOLS,
    IS_FOLDED,
    KEEPS_ADDRESS,
    LIVE,
    PLAIN_ENCODING_MASK,
    PRIVATE_EXTERN,
    ROLE_ADDRESS_SIGNIFICANCE,
    Atoms,
    Files,
    Tables,
)
from ferrule.passes.folding import find_identical
from ferrule.passes.graph import Graph
from ferrule.passes.patching import FIELD_X86_RELATIVE

# How a group of sections may be folded.
NEVER_FOLDED = 0
FOLDED_IF_UNCOMPARED = 1
ALWAYS_FOLDED = 2

THUNK_SIZE = 4


def merge_literals(tables: Tables, files: Column32, pools: Column32) -> None:
    """`pools` has a number for each group of sections. Literals merge within a pool, and never in pool 0."""
    table: DigestTable = DigestTable(tables.arena, tables.atoms.section.size // 16)
    firsts: Column32 = Column32(tables.arena)
    with cython.nogil:
        for position in range(files.size):
            file = files.get(position)
            for section in range(tables.files.first_section.get(file), tables.files.end_section.get(file)):
                pool = pools.get(tables.sections.group.get(section))
                if pool:
                    merge_section(tables, section, pool, table, firsts)


@cython.cfunc
@cython.nogil
def merge_section(tables: Tables, section: int64_t, pool: int64_t, table: DigestTable, firsts: Column32) -> None:
    for atom in range(tables.sections.first_atom.get(section), tables.sections.end_atom.get(section)):
        if tables.atoms.has(atom, LIVE):
            number = table.add(mix_bytes(Digest(pool, 0), tables.contents(atom)))
            if number == firsts.size:
                firsts.append(atom)
            else:
                replace_aligned(tables.atoms, atom, firsts.get(number))


@cython.cfunc
@cython.inline
@cython.nogil
def replace_aligned(atoms: Atoms, atom: int64_t, leader: int64_t) -> None:
    atoms.align.set(leader, max(atoms.align.get(leader), atoms.align.get(atom)))
    atoms.replace(atom, leader)


def merge_string_tails(tables: Tables, strings: Column32) -> list[tuple[int, int, int]]:
    """Find the strings that end another. Return each with the longer one and its offset there."""
    tails = []
    host, host_text = 0, b""
    backwards = [(tables.bytes_of(each)[::-1], each) for each in strings.to_list()]
    for text, atom in sorted(backwards, key=lambda pair: pair[0] + b"\xff"):  # a string comes before its tails
        offset = len(host_text) - len(text)
        if host_text.startswith(text) and alignment_at(offset, tables.atoms.align[host]) >= tables.atoms.align[atom]:
            tails.append((atom, host, offset))
        else:
            host, host_text = atom, text
    return tails


@cython.final
@cython.cclass
class Folder:
    tables: Tables
    atoms: Atoms
    frames: Frames
    policies: Column8  # by group
    outputs: Column32  # by group: atoms fold only within one output section
    candidates: Column32
    contents: DigestColumn
    graph: Graph
    makes_thunks: cython.bint
    twins: list[tuple[int, int]]  # functions that are to become thunks, each with the one that keeps its body

    def __init__(self, tables: Tables, frames: Frames, policies: Column8, outputs: Column32) -> None:
        self.tables, self.atoms, self.frames = tables, tables.atoms, frames
        self.policies, self.outputs = policies, outputs
        self.candidates, self.contents = Column32(tables.arena), DigestColumn(tables.arena)
        self.graph = Graph(tables.arena, tables.atoms.section.size)
        self.twins = []

    def keep_significant_addresses(self) -> None:
        """Mark what is exported, what an object's table calls significant, and all of an object that has no table."""
        cursor: Relocations = Relocations(self.tables)
        files: Files = self.tables.files
        for symbol in range(self.tables.symbols.kind.size):
            if self.tables.symbols.flags.get(symbol) & (EXTERNAL | PRIVATE_EXTERN) == EXTERNAL:
                self.atoms.mark(self.tables.symbols.atom.get(symbol), KEEPS_ADDRESS)
        for file in range(1, files.first_atom.size):
            has_table: cython.bint = False
            for section in range(files.first_section.get(file), files.end_section.get(file)):
                if self.tables.sections.role.get(section) == ROLE_ADDRESS_SIGNIFICANCE:
                    has_table = True
                    cursor.open(self.tables.sections.first_atom.get(section))
                    while cursor.advance():
                        self.atoms.mark(cursor.target_atom(), KEEPS_ADDRESS)
            for entry in range(files.first_entry.get(file), files.end_entry.get(file) * (not has_table)):
                self.atoms.mark(self.tables.symbols.atom.get(files.entries.get(entry)), KEEPS_ADDRESS)

    def fold(self, files: Column32, workers: Workers) -> None:
        leaders: Column32
        with cython.nogil:
            for position in range(files.size):
                self.choose_candidates(files.get(position))
        self.graph.allocate()
        self.contents.resize(self.candidates.size)
        workers.for_each(range(0, self.candidates.size, ATOMS_PER_TASK), self.digest_candidates)
        leaders = find_identical(self.graph, self.candidates, self.contents, workers)
        if self.makes_thunks:
            self.set_twins_apart(leaders)
        with cython.nogil:
            for atom in range(leaders.size):
                if leaders.get(atom) != atom:
                    replace_aligned(self.atoms, atom, leaders.get(atom))
                    self.atoms.mark(atom, IS_FOLDED)

    @cython.cfunc
    @cython.nogil
    def needs_own_address(self, atom: int64_t) -> cython.bint:
        policy = self.policies.get(self.tables.sections.group.get(self.atoms.section.get(atom)))
        return policy == FOLDED_IF_UNCOMPARED and self.atoms.has(atom, KEEPS_ADDRESS)

    @cython.cfunc
    def set_twins_apart(self, leaders: Column32) -> None:
        """Of the members of a class that need their own addresses, the first keeps its body, and none is replaced."""
        bodies: Column32 = Column32(self.tables.arena, leaders.size)
        for atom in range(leaders.size):
            if self.needs_own_address(atom) and not bodies.get(leaders.get(atom)):
                bodies.set(leaders.get(atom), atom)
        for atom in range(leaders.size):
            body = bodies.get(leaders.get(atom)) or leaders.get(atom)
            leaders.set(atom, atom if self.needs_own_address(atom) else body)
            if body != atom and self.needs_own_address(atom) and self.atoms.length.get(atom) > THUNK_SIZE:
                self.twins.append((atom, body))

    @cython.cfunc
    @cython.nogil
    def choose_candidates(self, file: int64_t) -> None:
        for atom in range(self.tables.files.first_atom.get(file), self.tables.files.end_atom.get(file)):
            policy = self.policies.get(self.tables.sections.group.get(self.atoms.section.get(atom)))
            if policy == NEVER_FOLDED or not self.atoms.has(atom, LIVE) or self.atoms.has(atom, HAS_INNER_SYMBOLS):
                continue
            if self.needs_own_address(atom) and not self.makes_thunks:
                continue
            if self.frames.origin.get(self.atoms.frame.get(atom)) != FROM_FDE:  # each FDE describes one function
                self.candidates.append(atom)
                self.graph.count_edges(
                    atom, self.atoms.end_relocation.get(atom) - self.atoms.first_relocation.get(atom) + 1
                )

    def digest_candidates(self, first: int64_t) -> None:
        cursor: Relocations = Relocations(self.tables)
        scratch: Buffer = Buffer(self.tables.arena)
        with cython.nogil:
            for position in range(first, min(first + ATOMS_PER_TASK, self.candidates.size)):
                self.digest_candidate(position, cursor, scratch)

    @cython.cfunc
    @cython.nogil
    def digest_candidate(self, position: int64_t, cursor: Relocations, scratch: Buffer) -> None:
        """Digest all that does not depend on which other atoms fold, and add an edge for each thing that does."""
        atom = self.candidates.get(position)
        section, row = self.atoms.section.get(atom), self.atoms.frame.get(atom)
        digest = mix(
            Digest(0, 0), self.outputs.get(self.tables.sections.group.get(section)), self.atoms.length.get(atom)
        )
        plain = self.atoms.unwinding.get(atom) & PLAIN_ENCODING_MASK
        length = self.atoms.unwound_length(atom) if plain else self.frames.length.get(row)
        digest = mix(digest, plain or self.frames.encoding.get(row), self.frames.personality.get(row))
        digest = mix(digest, self.frames.lsda_offset.get(row), length)
        self.graph.add_edge(atom, self.atoms.final(self.frames.lsda.get(row)))
        clear(scratch)
        scratch.append(self.tables.contents(atom))
        cursor.open(atom)
        while cursor.advance():
            is_named: cython.bint = cursor.target_atom() == 0 or self.tables.symbols.has(cursor.symbol, BOUND)
            digest = mix(digest, cursor.offset, cursor.kind << 8 | cursor.field << 4 | cursor.size)
            digest = mix(digest, cursor.symbol if is_named else 0, cursor.target_offset())
            self.graph.add_edge(atom, cursor.target_atom())
            if self.makes_thunks and self.needs_own_address(cursor.target_atom()):
                digest = mix(digest, cursor.target_atom(), 2)
            if cursor.minus_symbol or cursor.minus_atom:
                digest = mix(digest, self.tables.symbols.value.get(cursor.minus_symbol), 1)
                self.graph.add_edge(atom, cursor.subtrahend_atom())
                if self.makes_thunks and self.needs_own_address(cursor.subtrahend_atom()):
                    digest = mix(digest, cursor.subtrahend_atom(), 3)
            if cursor.field <= FIELD_X86_RELATIVE:  # it may hold an address in the object
                scratch.fill(cursor.offset, cursor.size, 0)
        self.contents.set(position, mix_bytes(digest, scratch.span()))
