"""Telling dyld which pointers to slide and which to bind, as chains or as classic opcodes."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, Column64
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.numbers import MAX_U32
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import literal, to_bytes, u64
from ferrule.formats.macho.chained import (
    CHAIN_STRIDE,
    LARGEST_INLINE_ADDEND,
    ChainedImports,
    can_be_chained,
    chained_bind,
    chained_fixups_table,
    chained_rebase,
    segment_starts,
)
from ferrule.formats.macho.constants import BIND_SPECIAL_DYLIB_FLAT_LOOKUP, BIND_SPECIAL_DYLIB_WEAK_LOOKUP
from ferrule.formats.macho.opcodes import (
    BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION,
    BIND_SYMBOL_FLAGS_WEAK_IMPORT,
    IMMEDIATE_MASK,
    NO_ORDINAL,
    OPCODE_DONE,
    BindWriter,
    append_rebases,
)
from ferrule.linkers.macho.references import Fixups, Indirections, is_weak_reference
from ferrule.linkers.macho.relocations import RelocationError
from ferrule.linkers.macho.stubs import LazyBinding
from ferrule.linkers.macho.tables import DEFINED, IMPORTED, OVERRIDES_WEAK, WEAK_DEFINITION, Symbols, Tables


@cython.final
@cython.cclass
class FixupWriter:
    """Addresses here are offsets from the image's header."""

    tables: Tables
    symbols: Symbols
    fixups: Fixups
    ordinals: Column64  # by library
    segment_starts: Column64
    base: int64_t
    page_size: int64_t
    places: Column32  # by fixup
    order: Column32  # the fixups, by place
    imports: ChainedImports
    import_numbers: Column32  # by fixup

    def __init__(
        self,
        indirections: Indirections,
        ordinals: Column64,
        segment_starts: Column64,
        base: int64_t,
        page_size: int64_t,
    ) -> None:
        self.tables, self.symbols, self.fixups = indirections.tables, indirections.symbols, indirections.fixups
        self.ordinals, self.segment_starts, self.base, self.page_size = ordinals, segment_starts, base, page_size
        self.places = Column32(self.tables.arena, self.fixups.atom.size)
        for row in range(self.places.size):
            place = self.tables.atoms.address.get(self.fixups.atom.get(row)) + self.fixups.offset.get(row) - base
            if place > MAX_U32:
                self.refuse(row, b"lies more than 4 GiB into the image, which is not supported")
            self.places.set(row, place)
        self.order = sorted_rows(self.places)
        self.imports = ChainedImports(self.tables.arena)
        self.import_numbers = Column32(self.tables.arena, self.places.size)

    def has_weak_bindings(self) -> bool:
        for row in range(self.places.size):  # noqa: SIM110 (a generator would not be compiled to a loop)
            if self.symbols.has(self.fixups.symbol.get(row), WEAK_DEFINITION):
                return True
        return False

    @cython.cfunc
    @cython.nogil
    def segment_of(self, place: int64_t) -> int64_t:
        segment = self.segment_starts.size - 1
        while self.segment_starts.get(segment) > place:
            segment -= 1
        return segment

    @cython.cfunc
    @cython.nogil
    def ordinal_of(self, symbol: int64_t) -> int64_t:
        if self.symbols.kind.get(symbol) == IMPORTED:
            return self.ordinals.get(self.symbols.file.get(symbol))
        return BIND_SPECIAL_DYLIB_FLAT_LOOKUP

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_weak_import(self, symbol: int64_t) -> cython.bint:
        return self.symbols.kind.get(symbol) == IMPORTED and is_weak_reference(self.symbols.flags.get(symbol))

    @cython.cfunc
    def offsets_in(self, segment: int64_t, only_slid: cython.bint) -> Column64:
        offsets: Column64 = Column64(self.tables.arena)
        for position in range(self.first_at(self.segment_starts.get(segment)), self.order.size):
            row = self.order.get(position)
            if self.segment_of(self.places.get(row)) != segment:
                break
            if not only_slid or self.symbols.kind.get(self.fixups.symbol.get(row)) != IMPORTED:
                offsets.append(self.places.get(row) - self.segment_starts.get(segment))
        return offsets

    @cython.cfunc
    @cython.nogil
    def first_at(self, place: int64_t) -> int64_t:
        low: int64_t = 0
        high = self.order.size
        while low < high:
            middle = (low + high) >> 1
            if self.places.get(self.order.get(middle)) < place:
                low = middle + 1
            else:
                high = middle
        return low

    def chained_table(self) -> Buffer:
        table: DigestTable = DigestTable(self.tables.arena)
        with cython.nogil:
            for row in range(self.places.size):
                if self.fixups.symbol.get(row):
                    self.add_import(table, row)
        starts = []
        for segment in range(self.segment_starts.size):
            offsets = self.offsets_in(segment, False)
            starts.append(segment_starts(offsets, self.segment_starts.get(segment), self.page_size) if offsets else b"")
        return chained_fixups_table(starts, self.imports)

    @cython.cfunc
    @cython.nogil
    def add_import(self, table: DigestTable, row: int64_t) -> None:
        symbol, addend = self.fixups.symbol.get(row), self.fixups.addend.get(row) - self.inline_addend(row)
        number = table.add(mix(Digest(0, 0), symbol, addend))
        self.import_numbers.set(row, number)
        if number == self.imports.ordinals.size:
            is_weak = self.symbols.has(symbol, WEAK_DEFINITION)
            ordinal = BIND_SPECIAL_DYLIB_WEAK_LOOKUP if is_weak else self.ordinal_of(symbol)
            self.imports.add(self.symbols.name.get(symbol), ordinal, self.is_weak_import(symbol), addend)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def inline_addend(self, row: int64_t) -> int64_t:
        addend = self.fixups.addend.get(row)
        return addend if 0 <= addend <= LARGEST_INLINE_ADDEND else 0

    @cython.cfunc
    @cython.nogil
    def chain(self, out: Buffer, address: int64_t) -> None:
        """Turn the pointers in a piece of the image into links of their chains."""
        start = address - self.base
        for position in range(self.first_at(start), self.first_at(start + out.size)):
            row = self.order.get(position)
            place = self.places.get(row)
            following = self.places.get(self.order.get(position + 1)) if position + 1 < self.order.size else place
            distance = following - place if following ^ place < self.page_size else 0
            if distance % CHAIN_STRIDE:
                odd = self.order.get(position + 1) if place % CHAIN_STRIDE == 0 else row
                self.refuse(odd, b"is not aligned to 4 bytes, as chained fixups need; link with -no_fixup_chains")
            if self.fixups.symbol.get(row):
                out.put64(place - start, chained_bind(self.import_numbers.get(row), self.inline_addend(row), distance))
            elif can_be_chained(u64(out.span(), place - start)):
                out.put64(place - start, chained_rebase(u64(out.span(), place - start), distance))
            else:
                self.refuse(row, b"points past the 64 GiB that chained fixups reach; link with -no_fixup_chains")

    @cython.cfunc
    @cython.nogil
    def refuse(self, row: int64_t, cause: cython.p_const_char) -> None:
        with cython.gil:
            atom, offset = self.fixups.atom.get(row), self.fixups.offset.get(row)
            raise RelocationError(to_bytes(literal(cause)).decode(), atom, offset, 0, self.fixups.symbol.get(row))

    def rebase_opcodes(self) -> Buffer:
        if self.order.size:
            last = self.order.get(self.order.size - 1)
            if self.segment_of(self.places.get(last)) > IMMEDIATE_MASK:
                self.refuse(last, b"is past the 16 segments that classic fixups can name; link with -fixup_chains")
        out: Buffer = Buffer(self.tables.arena)
        for segment in range(self.segment_starts.size):
            append_rebases(out, segment, self.offsets_in(segment, True), self.tables.word_size)
        return finished(out)

    @cython.cfunc
    def grouped_by_symbol(self, is_weak: cython.bint) -> Column32:
        """Return the bindings of one kind. A symbol's are together, and symbols come in order of their first place."""
        rows: Column32 = Column32(self.tables.arena)
        keys: Column32 = Column32(self.tables.arena)
        table: DigestTable = DigestTable(self.tables.arena)
        for position in range(self.order.size):
            symbol = self.fixups.symbol.get(self.order.get(position))
            is_weak_definition = self.symbols.has(symbol, WEAK_DEFINITION)
            is_looked_up: cython.bint = self.symbols.kind.get(symbol) == IMPORTED or not is_weak_definition
            if symbol and (is_weak_definition if is_weak else is_looked_up):
                rows.append(self.order.get(position))
                keys.append(table.add(mix(Digest(0, 0), symbol, 0)))
        order: Column32 = sorted_rows(keys)
        for position in range(order.size):
            order.set(position, rows.get(order.get(position)))
        return order

    def bind_opcodes(self, is_weak: cython.bint, shortens: cython.bint) -> Buffer:
        writer: BindWriter = BindWriter(self.tables.arena, self.tables.word_size)
        writer.shortens = shortens
        rows: Column32 = self.grouped_by_symbol(is_weak)
        if is_weak:
            for overriding in self.symbols.select(DEFINED, OVERRIDES_WEAK):
                writer.set_name(self.symbols.name.get(overriding), BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION)
        previous: int64_t = 0
        for position in range(rows.size):
            row = rows.get(position)
            symbol, place = self.fixups.symbol.get(row), self.places.get(row)
            if symbol != previous:
                flags = BIND_SYMBOL_FLAGS_WEAK_IMPORT if self.is_weak_import(symbol) and not is_weak else 0
                writer.set_symbol(
                    self.symbols.name.get(symbol), flags, NO_ORDINAL if is_weak else self.ordinal_of(symbol)
                )
            segment = self.segment_of(place)
            writer.bind(segment, place - self.segment_starts.get(segment), self.fixups.addend.get(row))
            previous = symbol
        writer.flush()
        return finished(writer.out)

    def lazy_bind_opcodes(self, lazy: LazyBinding) -> Buffer:
        writer: BindWriter = BindWriter(self.tables.arena, self.tables.word_size)
        pointers = self.tables.atoms.address.get(lazy.indirections.lazy_pointers_atom) - self.base
        for position in range(lazy.stubs.size):
            stub = lazy.stubs.get(position)
            symbol, segment = lazy.indirections.stubs.get(stub), self.segment_of(pointers)
            offset = pointers + stub * self.tables.word_size - self.segment_starts.get(segment)
            flags = BIND_SYMBOL_FLAGS_WEAK_IMPORT if self.is_weak_import(symbol) else 0
            lazy.programs.append(
                writer.bind_lazily(segment, offset, self.ordinal_of(symbol), self.symbols.name.get(symbol), flags)
            )
        return writer.out


@cython.cfunc
def finished(opcodes: Buffer) -> Buffer:
    if opcodes.size:
        opcodes.append8(OPCODE_DONE)
    return opcodes
