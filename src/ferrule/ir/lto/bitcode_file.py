"""What a linker needs to know of a bitcode file, from the symbol table that the compiler stores beside the IR.

Unlike the IR, the table has each name as the object file will spell it, the symbols of inline assembly, and the
flags for the linker. It is made of 32-bit words. A string is an offset and a size in the file's string table, and a
list is an offset and a count in the symbol table itself.

    header    version  producer  modules[]  comdats[]  symbols[]  extras[]  triple  source  COFF flags  libraries[]
    module    first symbol  end of its symbols  first extra
    comdat    name  kind of selection
    symbol    name  name in the IR  comdat, or -1  flags
    extra     size and alignment of a common block  default of a weak symbol  section
"""

from __future__ import annotations

import struct

from ferrule.core.arena import Arena
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.formats.bitcode.constants import OPERAND_WIDTH
from ferrule.formats.bitcode.container import find_modules
from ferrule.formats.bitcode.cursor import Cursor
from ferrule.formats.bitcode.records import Records
from ferrule.ir.errors import Reading
from ferrule.ir.lto.blocks import mentions, read_tables, stream_of, survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ferrule.formats.bitcode.module import Module

    Row = tuple[Any, ...]

HEADER = struct.Struct("<I" + "8s" * 9)
PAIR = struct.Struct("<II")
MODULE = struct.Struct("<II4x")
COMDAT = struct.Struct("<8sI")
SYMBOL = struct.Struct("<IIIIiI")
EXTRA = struct.Struct("<II8x8s")
OLDEST_VERSION = 3
SELECT_LARGEST = 2
SELECT_NO_DUPLICATES = 3
SELECT_SAME_SIZE = 4
CHUNK_GOES_ON = 1 << OPERAND_WIDTH - 1
MAX_NAME_SHARING = 16  # how often, on average, rows may name a byte of the string table; LLVM's need about 4
CODE_MODEL_FLAG = b"Code Model"
CODE_MODELS = ("tiny", "small", "kernel", "medium", "large")
USUAL_CODE_MODEL = CODE_MODELS.index("small")

FB_HIDDEN = 1 << 0
FB_PROTECTED = 1 << 1
FB_HAS_UNCOMMON = 1 << 2
FB_UNDEFINED = 1 << 3
FB_WEAK = 1 << 4
FB_COMMON = 1 << 5
FB_INDIRECT = 1 << 6
FB_USED = 1 << 7
FB_MAY_OMIT = 1 << 9
FB_GLOBAL = 1 << 10
FB_FORMAT_SPECIFIC = 1 << 11


class BitcodeSymbol:
    # Few symbols differ from these.
    comdat = b""  # only one of which several copies may meet
    selection = 0  # how to choose among those
    common_size = common_alignment = 0

    def __init__(self, name: bytes, ir_name: bytes, flags: int, module: int) -> None:
        self.name = name
        self.ir_name = ir_name  # empty for a symbol of inline assembly
        self.module = module  # its number within the file
        self.is_defined = not flags & FB_UNDEFINED
        self.is_weak = flags & FB_WEAK != 0
        self.is_common = flags & FB_COMMON != 0
        self.is_alias = flags & FB_INDIRECT != 0
        self.is_used = flags & FB_USED != 0 or not ir_name  # in a way that the optimiser cannot see
        self.flags = flags


class BitcodeFile:
    """`symbols` has only the global ones."""

    def __init__(self, source: Source, library: str | None = None) -> None:
        with Reading(source):
            is_usable = self.open(source)
            if not is_usable and not self.is_split:
                from ferrule.ir.lto.generate import with_symbol_table

                is_usable = self.open(with_symbol_table(source, library))
            if not is_usable:
                raise FerruleError(
                    "the bitcode has no symbol table; for one to be made it needs a target and a data layout"
                )
            try:
                self.read_table()
            except (struct.error, StopIteration, ValueError, IndexError) as error:
                raise FerruleError("the bitcode's symbol table is damaged") from error

    def open(self, source: Source) -> bool:
        """Tell whether it has a symbol table."""
        self.source, arena = source, Arena()  # an arena takes too much address space to keep one for each file
        cursor = Cursor(arena)
        self.modules = find_modules(source, cursor, Records(arena))
        self.is_split = len(self.modules) > 1  # for control flow integrity or devirtualisation
        has_summary, self.hash_chunks = survey(cursor, self.modules[0])
        self.is_thin = has_summary and not self.is_split
        self.table, self.strings = read_tables(cursor, self.modules[-1])
        return int.from_bytes(self.table[:4], "little") >= OLDEST_VERSION

    def read_table(self) -> None:
        _, producer, modules, comdats, symbols, extras, triple, _, flags, _ = HEADER.unpack_from(self.table)
        self.producer, self.triple, self.coff_flags = map(self.string, (producer, triple, flags))
        rows, group_rows = list(self.rows(symbols, SYMBOL)), list(self.rows(comdats, COMDAT))
        sections = {section for _, _, section in self.rows(extras, EXTRA)}
        sizes = [size + ir_size for _, size, _, ir_size, _, _ in rows]
        sizes += [PAIR.unpack(name)[1] for name in (*sections, *(name for name, _ in group_rows))]
        if sum(sizes) > MAX_NAME_SHARING * len(self.strings):
            raise ValueError
        self.sections = set(map(self.string, sections))  # that any symbol, even a local one, asks for by name
        groups = [(b"" if kind == SELECT_NO_DUPLICATES else self.string(name), kind) for name, kind in group_rows]
        self.symbols = self.global_symbols(self.rows_by_module(rows, modules), groups, self.rows(extras, EXTRA))

    def global_symbols(
        self, modules: Iterator[list[Row]], groups: list[tuple[bytes, int]], extras: Iterator[Row]
    ) -> list[BitcodeSymbol]:
        symbols, strings = [], self.strings
        for module, rows in enumerate(modules):
            for at, size, ir_at, ir_size, comdat, bits in rows:
                extra = next(extras) if bits & FB_HAS_UNCOMMON else None
                if bits & FB_GLOBAL and not bits & FB_FORMAT_SPECIFIC:
                    symbol = BitcodeSymbol(strings[at : at + size], strings[ir_at : ir_at + ir_size], bits, module)
                    if comdat >= 0:
                        symbol.comdat, symbol.selection = groups[comdat]
                    if extra:
                        symbol.common_size, symbol.common_alignment, _ = extra
                    symbols.append(symbol)
        return symbols

    def string(self, field: bytes) -> bytes:
        offset, size = PAIR.unpack(field)
        return self.strings[offset : offset + size]

    def rows(self, field: bytes, row: struct.Struct) -> Iterator[Row]:
        offset, count = PAIR.unpack(field)
        if offset + count * row.size > len(self.table):
            raise ValueError
        return row.iter_unpack(self.table[offset : offset + count * row.size])

    def rows_by_module(self, rows: list[Row], modules: bytes) -> Iterator[list[Row]]:
        taken = 0
        for _, (first, end) in zip(self.modules, self.rows(modules, MODULE), strict=True):
            if not taken == first <= end <= len(rows):
                raise ValueError
            taken = end
            yield rows[first:end]

    def with_salted_hash(self, salt: int) -> bytearray:
        """Return the module with another hash. The last chunk of each number stays, so all keep their lengths."""
        data, chunks = bytearray(stream_of(self.modules[0])), self.hash_chunks
        place = slice(chunks.start // 8, -(-chunks.stop // 8))
        bits = int.from_bytes(data[place], "little")
        for at in (each - 8 * place.start for each in chunks):
            if bits >> at & CHUNK_GOES_ON:
                salt, piece = divmod(salt, CHUNK_GOES_ON)
                bits ^= piece << at
        data[place] = bits.to_bytes(place.stop - place.start, "little")
        return data

    def read_modules(self) -> Iterator[Module]:
        """Each lasts until the next. Those of an older LLVM are left out, since they would have to be converted."""
        from ferrule.formats.bitcode.module import Module

        module = Module(Arena())
        for place in self.modules:
            if not place.needs_upgrade():
                module.read(place)
                yield module

    def linker_options(self) -> list[list[bytes]]:
        from ferrule.ir.lto.details import linker_options

        with Reading(self.source):
            return [words for module in self.read_modules() for words in linker_options(module)]

    def has_own_code_model(self) -> bool:
        """Few files get past the search for the flag's name, so few have their IR read."""
        if not mentions(self.modules[0], CODE_MODEL_FLAG):
            return False
        from ferrule.ir.lto.details import module_flag

        with Reading(self.source):
            models = [module_flag(module, CODE_MODEL_FLAG) for module in self.read_modules()]
        return not models or models[0] not in (None, USUAL_CODE_MODEL)

    def comdat_sizes(self) -> dict[bytes, int]:
        """By name in the IR."""
        from ferrule.ir.lto.details import comdat_sizes

        with Reading(self.source):
            return {name: size for module in self.read_modules() for name, size in comdat_sizes(module).items()}
