"""What splitting and joining `.debug_info` have in common: how entries map to pieces, and the streams.

A scope (a unit, namespace, class or union) is a piece without its children. Each child of a scope starts a piece, which
also takes that child's own children, so a function is one piece with its parameters. The null entry that closes a scope
is a piece too. All these are listed flat, as siblings, and each has a link to its parent. An inlined call starts a
piece with no parent, since the same calls are inlined into many functions.

After a scope with a name comes its label: a piece with no text, which links to the parent and the name. Children and
references link to the label. So they stay the same when the scope's size changes, or when it is only declared.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.store.parts import Parts, Stream
from ferrule.store.split.debug_strings import DebugStrings
from ferrule.store.split.places import Places
from ferrule.store.split.shapes import Shapes
from ferrule.store.split.source_files import SourceFiles

# A reference's code in the text. From INNER on, it is 2 * (the entry's position in its piece) + INNER or OUTER.
UNKNOWN_TARGET = 0  # the offset is in a stream
INNER = 1  # in this piece
OUTER = 2  # in the piece of the next link

IN_STREAM = 0  # in place of an expression's size
ONLY_AN_INDEX = 0  # in place of its size in that stream: it is `DW_OP_addrx` and no more


@cython.final
@cython.cclass
class Entries:
    parts: Parts
    strings: DebugStrings
    shapes: Shapes
    files: SourceFiles
    places: Places  # of the entries of all units, null ones included
    pieces: Column32  # by entry: the piece that a reference to it links to
    first_entries: Column32  # by piece
    last_address: int64_t
    headers: Stream
    escapes: Stream
    addresses: Stream
    expressions: Stream
    offsets: Stream
    siblings: Stream
    inner_sizes: Stream
    address_indexes: Stream
    location_indexes: Stream
    range_indexes: Stream

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.strings = DebugStrings(parts)
        self.shapes = Shapes(parts.arena)
        self.places = Places(parts.arena)
        self.pieces = Column32(parts.arena)
        self.first_entries = Column32(parts.arena)
        self.headers = parts.stream("unit headers")
        self.escapes = parts.stream("escapes")
        self.files = SourceFiles(parts)
        self.addresses = parts.stream("addresses")
        self.expressions = parts.stream("expressions")
        self.offsets = parts.stream("section offsets")
        self.inner_sizes = parts.stream("inner sizes")
        self.siblings = parts.stream("siblings")
        self.address_indexes = parts.stream("address indexes")
        self.location_indexes = parts.stream("location indexes")
        self.range_indexes = parts.stream("range indexes")

    @cython.cfunc
    @cython.nogil
    def start(self, first_piece: int64_t) -> None:
        self.places.forget()
        clear(self.pieces)
        clear(self.first_entries)
        self.first_entries.resize(first_piece)
        self.files.start()
        self.last_address = 0
