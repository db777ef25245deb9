"""`.debug_abbrev`. Objects declare the same few hundred abbreviations under different codes, so each is a piece."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.span import Span
from ferrule.formats.dwarf.abbreviations import Abbreviations, leb128_size, unsigned_leb128
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.places import put_leb128

END_OF_TABLE = 0
END_OF_ATTRIBUTES_SIZE = 2  # zeros


@cython.final
@cython.cclass
class Declarations:
    parts: Parts
    table: Abbreviations
    codes: Stream

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.table = Abbreviations(parts.arena)
        self.codes = parts.stream("abbreviation codes")

    @cython.cfunc
    @cython.nogil
    def split(self, section: Span) -> None:
        at: int64_t = 0
        while at < section.size:
            code = unsigned_leb128(section, at)
            self.codes.put_step(code)
            at += leb128_size(section, at)
            if code != END_OF_TABLE:
                self.table.forget()
                at = self.table.read_declaration(section, at)
                self.parts.add_piece(self.table.declarations.get(0))

    @cython.cfunc
    @cython.nogil
    def join(self, out: Buffer, at: int64_t, size: int64_t) -> None:
        end = at + size
        while at < end:
            code = self.codes.take_step()
            at = put_leb128(out, at, code)
            if code != END_OF_TABLE:
                text = self.parts.texts.get(self.parts.open_piece())
                out.put(at, text)
                at += text.size + END_OF_ATTRIBUTES_SIZE
