"""Finding the modules in a bitcode file.

After the magic number, each module is an IDENTIFICATION block, which names its producer, and a MODULE block. A
STRTAB block holds the symbol names of all the modules before it. For Apple's targets a wrapper comes first:

    magic[4]  version[4]  offset[4]  size[4]  cpu type[4]
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.inputs import Source
from ferrule.core.span import Span, part, require, starts_with, u32
from ferrule.formats.bitcode.constants import (
    IDENTIFICATION_BLOCK,
    IDENTIFICATION_CODE_STRING,
    MODULE_BLOCK,
    STRTAB_BLOCK,
)
from ferrule.formats.bitcode.cursor import END, WORD_BITS, Cursor
from ferrule.formats.bitcode.records import Records

MAGIC = b"BC\xc0\xde"
WRAPPER_MAGIC = b"\xde\xc0\x17\x0b"
WRAPPER_OFFSET = 8
WRAPPER_SIZE = 12
CURRENT_LLVM = 22
LONGEST_VERSION = 4  # digits


def is_bitcode(data: memoryview) -> bool:
    return bytes(data[: len(MAGIC)]) in (MAGIC, WRAPPER_MAGIC)


def major_version(producer: bytes) -> int:
    """Return 22 for `LLVM22.1.8` or `22.1.8`, and zero for a name that is not LLVM's."""
    major = producer.removeprefix(b"LLVM").partition(b".")[0]
    return int(major) if major.isdigit() and len(major) <= LONGEST_VERSION else 0


@cython.final
@cython.cclass
class ModulePlace:
    """Its spans lie in its source's bytes, so they last as long as it does."""

    source: Source
    producer: bytes
    stream: Span
    position: int64_t  # of the block, just after its id
    string_table: Span

    def release(self) -> None:
        """Stop the file's pages from counting as the process's memory, until they are read again."""
        self.source.release(0, len(self.source.data))

    def needs_upgrade(self) -> bool:
        """An older LLVM means other things by some records. A newer one is refused only where it writes new ones."""
        return major_version(self.producer) < CURRENT_LLVM


@cython.cfunc
def unwrapped(data: Span) -> Span:
    magic, wrapper_magic = MAGIC, WRAPPER_MAGIC  # C may point only into bytes that a local variable holds
    if starts_with(data, wrapper_magic):
        require(data, u32(data, WRAPPER_OFFSET), u32(data, WRAPPER_SIZE), b"the wrapped bitcode is cut short")
        data = part(data, u32(data, WRAPPER_OFFSET), u32(data, WRAPPER_SIZE))
    if not starts_with(data, magic):
        raise FormatError("not bitcode", offset=0)
    return data


@cython.cfunc
@cython.nogil
def read_records(cursor: Cursor, records: Records) -> None:
    """Add all the records of the announced block."""
    cursor.enter()
    while (code := cursor.next_record(records.operands)) != END:
        records.close(code)


def find_modules(source: Source, cursor: Cursor, scratch: Records) -> list[ModulePlace]:
    place: ModulePlace
    places: list[ModulePlace] = []
    named = 0
    producer = b""
    cursor.start(unwrapped(cursor.fields.arena.hold(source.data)), WORD_BITS)
    while cursor.next_outer_block():
        scratch.keep(0)
        if cursor.block == IDENTIFICATION_BLOCK:
            read_records(cursor, scratch)
            producer = scratch.text(0, 0) if scratch.codes.get(0) == IDENTIFICATION_CODE_STRING else b""
        elif cursor.block == STRTAB_BLOCK:
            cursor.blob = part(cursor.data, 0, 0)
            read_records(cursor, scratch)
            for place in places[named:]:
                place.string_table = cursor.blob
            named = len(places)
        else:
            if cursor.block == MODULE_BLOCK:
                place = ModulePlace()
                place.source, place.producer = source, producer
                place.stream = cursor.data
                place.position = cursor.at
                places.append(place)
            cursor.skip()
    if not places:
        raise FormatError("the bitcode holds no module")
    if named < len(places) and not place.needs_upgrade():
        raise FormatError("the bitcode is cut short before its string table")
    return places
