"""Rewriting one object's symbol records for the PDB, and sorting them into its module's and the global ones."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, SpanColumn, clear
from ferrule.core.digest import DigestColumn, digest_of
from ferrule.core.span import Span, c_string, part, require, u32
from ferrule.formats.codeview.records import (
    CV_SIGNATURE_C13,
    FIRST_TYPE_INDEX,
    RECORD_ALIGNMENT,
    RECORD_BODY,
    RECORD_KIND,
    T_NOTTRANS,
    TYPE_INDEX_SIZE,
    record_kind,
    record_size,
)
from ferrule.formats.codeview.symbols import (
    CLOSES_SCOPE,
    DECLARATION,
    FILE_STATIC,
    FILESTATIC_FILE_NAME,
    GLOBAL_DATA,
    ID_LIST,
    ID_LIST_COUNT,
    ID_LIST_START,
    OPENS_SCOPE,
    PLAIN,
    PROCEDURE,
    PROCEDURE_NAME,
    S_END,
    S_GPROC32,
    S_GPROC32_ID,
    S_LPROC32,
    S_LPROC32_ID,
    S_LPROCREF,
    S_PROC_ID_END,
    S_PROCREF,
    S_SKIP,
    SCOPE_END,
    SCOPE_PARENT,
    STATIC_DATA,
    UNKNOWN,
    SymbolLayouts,
    append_reference,
    end_symbol_record,
    fitting_name,
    global_name_offset,
    names_an_id,
)
from ferrule.formats.pdb.symbol_index import sort_key
from ferrule.linkers.pe.debuginfo.merged_types import IS_ID, merged_index

# Where a module's bytes go.
TO_SYMBOLS = 0
TO_GLOBALS = 1
TO_LINES = 2
DESTINATION_BITS = 2


@cython.final
@cython.cclass
class Trail:
    """Where the type indices and the relocated bytes went. It is kept only for a relink, which has to patch those.

    A place is an offset above a destination.
    """

    is_kept: cython.bint
    indices: Column32  # places, above the bit IS_ID
    originals: SpanColumn  # what was copied, in the input,
    copies: Column32  # and the place of each copy

    def __init__(self, arena: Arena) -> None:
        self.indices, self.originals, self.copies = Column32(arena), SpanColumn(arena), Column32(arena)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_index(self, out: Buffer, destination: int64_t, at: int64_t, merged: int64_t) -> None:
        out.put32(at, merged >> 1)
        if self.is_kept and merged >> 1 >= FIRST_TYPE_INDEX:
            self.indices.append((at << DESTINATION_BITS | destination) << 1 | merged & IS_ID)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note_copy(self, original: Span, destination: int64_t, at: int64_t) -> None:
        if self.is_kept:
            self.originals.append(original)
            self.copies.append(at << DESTINATION_BITS | destination)


@cython.final
@cython.cclass
class GlobalRecords:
    """One module's offers to the global symbols."""

    records: Buffer
    ends: Column32
    names: SpanColumn
    is_declaration: Column8  # many modules repeat these, so each has a row in `digests`
    is_accepted: Column8
    keys: Column32
    digests: DigestColumn

    def __init__(self, arena: Arena) -> None:
        self.records = Buffer(arena)
        self.ends = Column32(arena)
        self.names = SpanColumn(arena)
        self.is_accepted = Column8(arena)
        self.keys = Column32(arena)
        self.is_declaration = Column8(arena)
        self.digests = DigestColumn(arena)

    @cython.cfunc
    @cython.nogil
    def forget(self) -> None:
        clear(self.records)
        clear(self.ends)
        clear(self.names)
        clear(self.is_accepted)
        clear(self.keys)
        clear(self.is_declaration)
        clear(self.digests)

    @cython.cfunc
    @cython.nogil
    def end_record(self, start: int64_t, name: Span, is_declaration: cython.bint) -> None:
        self.ends.append(self.records.size)
        self.names.append(name)
        self.keys.append(sort_key(name))
        self.is_declaration.append(is_declaration)
        if is_declaration:
            self.digests.append(digest_of(self.records.part(start, self.records.size - start)))

    @cython.cfunc
    @cython.nogil
    def drop_rejected(self) -> None:
        start: int64_t = 0
        kept: int64_t = 0
        for row in range(self.ends.size):
            if self.is_accepted.get(row):
                self.records.put(kept, self.records.part(start, self.ends.get(row) - start))
                kept += self.ends.get(row) - start
            start = self.ends.get(row)
        self.records.resize(kept)


@cython.final
@cython.cclass
class SymbolRewriter:
    stream: Buffer  # the start of the module's stream
    offered: GlobalRecords
    string_fields: Column32  # the places in `stream` that hold an offset into the object's string table,
    string_offsets: Column32  # and those offsets
    count: int64_t
    unknown_kinds: Column32
    trail: Trail

    layouts: SymbolLayouts
    function_types: Column32
    indices: Column32
    id_indices: Column32
    module_number: int64_t
    scopes: Column32

    def __init__(self, arena: Arena, function_types: Column32) -> None:
        self.stream = Buffer(arena)
        self.offered = GlobalRecords(arena)
        self.string_fields = Column32(arena)
        self.string_offsets = Column32(arena)
        self.unknown_kinds = Column32(arena)
        self.trail = Trail(arena)
        self.layouts = SymbolLayouts(arena)
        self.function_types = function_types
        self.scopes = Column32(arena)

    def start_module(self, number: int64_t) -> None:
        self.module_number = number
        self.count = 0
        self.offered.forget()
        clear(self.string_fields)
        clear(self.string_offsets)
        clear(self.unknown_kinds)
        clear(self.trail.indices)
        clear(self.trail.originals)
        clear(self.trail.copies)
        clear(self.stream)
        self.stream.append32(CV_SIGNATURE_C13)

    @cython.cfunc
    @cython.nogil
    def add_subsection(self, original: Span, relocated: Span) -> None:
        """Records are read from the original, so that an error has an offset in the file, and copied from the other."""
        clear(self.scopes)
        at: int64_t = 0
        while at < original.size:
            size = record_size(original, at)
            self.add_record(part(original, at, size), part(relocated, at, size))
            at += size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_record(self, record: Span, relocated: Span) -> None:
        treatment = self.layouts.treatment(record_kind(record))
        is_outermost: cython.bint = self.scopes.size == 0
        if treatment == GLOBAL_DATA or (is_outermost and treatment in (STATIC_DATA, DECLARATION)):
            require(record, global_name_offset(record), 0, b"a symbol record is too short for its kind")
            name = c_string(record, global_name_offset(record))
            start = self.copy(record, relocated, self.offered.records, TO_GLOBALS)
            self.offered.end_record(start, name, treatment == DECLARATION)
            if treatment != STATIC_DATA:
                return
        self.count += 1
        if treatment == UNKNOWN or (is_outermost and treatment == CLOSES_SCOPE):  # which an unknown record opened
            self.skip(record, treatment)
            return
        start = self.copy(record, relocated, self.stream, TO_SYMBOLS)
        if treatment != PLAIN:
            self.treat(record, treatment, start)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def copy(self, record: Span, relocated: Span, out: Buffer, destination: int64_t) -> int64_t:
        start = out.append(relocated)
        self.trail.note_copy(record, destination, start)
        if record.size & (RECORD_ALIGNMENT - 1):
            end_symbol_record(out, start)
        field = self.layouts.type_field(record_kind(record))
        if field:
            self.trail.put_index(out, destination, start + field, self.merged_field(record, u32(record, field)))
        return start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def merged_field(self, record: Span, index: int64_t) -> int64_t:
        """In a PDB a procedure names its type, where in an object it names its id."""
        if not names_an_id(record_kind(record)):
            return merged_index(self.indices, index)
        merged = merged_index(self.id_indices, index)
        if record_kind(record) not in (S_GPROC32_ID, S_LPROC32_ID) or merged >> 1 < FIRST_TYPE_INDEX:
            return merged
        return self.function_types.get((merged >> 1) - FIRST_TYPE_INDEX) if merged & IS_ID else T_NOTTRANS << 1

    @cython.cfunc
    @cython.nogil
    def skip(self, record: Span, treatment: int64_t) -> None:
        """Its type indices cannot be found, so it must not reach a debugger."""
        start = self.stream.append(record)
        self.stream.fill(start + RECORD_BODY, record.size - RECORD_BODY, 0)
        self.stream.put16(start + RECORD_KIND, S_SKIP)
        end_symbol_record(self.stream, start)
        if treatment == UNKNOWN:
            self.unknown_kinds.append(record_kind(record))

    @cython.cfunc
    @cython.nogil
    def treat(self, record: Span, treatment: int64_t, start: int64_t) -> None:
        if treatment in (PROCEDURE, OPENS_SCOPE):
            require(record, SCOPE_END, 4, b"a symbol record is too short for its kind")
            self.stream.put32(start + SCOPE_PARENT, self.scopes.peek(self.scopes.size - 1))
            self.scopes.append(start)
            if treatment == PROCEDURE:
                self.add_procedure(record, start)
        elif treatment == CLOSES_SCOPE:
            self.stream.put32(self.scopes.get(self.scopes.size - 1) + SCOPE_END, start)
            self.scopes.resize(self.scopes.size - 1)
            if record_kind(record) == S_PROC_ID_END:
                self.stream.put16(start + RECORD_KIND, S_END)
        elif treatment == ID_LIST:
            for position in range(u32(record, ID_LIST_COUNT)):
                field = ID_LIST_START + position * TYPE_INDEX_SIZE
                merged = merged_index(self.id_indices, u32(record, field))
                self.trail.put_index(self.stream, TO_SYMBOLS, start + field, merged)
        elif treatment == FILE_STATIC:
            require(record, FILESTATIC_FILE_NAME, 4, b"a symbol record is too short for its kind")
            self.string_fields.append(start + FILESTATIC_FILE_NAME)
            self.string_offsets.append(u32(self.stream.span(), start + FILESTATIC_FILE_NAME))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_procedure(self, record: Span, start: int64_t) -> None:
        kind = record_kind(record)
        is_global: cython.bint = kind in (S_GPROC32, S_GPROC32_ID)
        if kind in (S_GPROC32_ID, S_LPROC32_ID):
            self.stream.put16(start + RECORD_KIND, S_GPROC32 if is_global else S_LPROC32)
        reference = self.offered.records.size
        name = fitting_name(c_string(record, PROCEDURE_NAME))
        append_reference(
            self.offered.records, S_PROCREF if is_global else S_LPROCREF, 0, start, self.module_number + 1, name
        )
        self.offered.end_record(reference, name, False)
