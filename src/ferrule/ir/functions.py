"""Writing function bodies. Each is a whole number of words, so threads encode batches that are then simply joined."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.threads import Workers
from ferrule.formats.bitcode.bodies import Body, BodyRewriter
from ferrule.formats.bitcode.constants import MODULE_CODE_FUNCTION
from ferrule.formats.bitcode.global_values import IS_DEFINED, KIND
from ferrule.formats.bitcode.renumbering import Renumbering
from ferrule.formats.bitcode.writer import BitWriter
from ferrule.ir.errors import Reading
from ferrule.ir.numbering import Numbering
from ferrule.ir.symbols import Symbols

BATCH_SIZE = 512


@cython.final
@cython.cclass
class Batch:
    """Works on a range of the symbol order, in which all bodies come from one module."""

    out: BitWriter
    symbols: Symbols
    order: Column32
    renumberings: list[Renumbering]
    rewriter: BodyRewriter

    def __init__(self, out: BitWriter, numbering: Numbering) -> None:
        self.out = out
        self.symbols = numbering.symbols
        self.order = numbering.symbol_order
        self.renumberings = numbering.program.state.renumberings
        self.rewriter = BodyRewriter(self.symbols.arena)

    def prepare(self, places: range) -> None:
        start: int64_t = places.start
        stop: int64_t = places.stop
        ids: Renumbering = self.renumberings[self.symbols.origins.get(self.order.get(start))]
        clear(self.rewriter.writer.buffer)
        with Reading(ids.place.source):
            self.rewriter.use(ids)
            with cython.nogil:
                for index in range(start, stop):
                    self.rewrite(self.order.get(index))

    @cython.cfunc
    @cython.nogil
    def rewrite(self, symbol: int64_t) -> None:
        if has_body(self.symbols, symbol):
            position = self.symbols.body_positions.get(symbol)
            arguments = self.symbols.body_arguments.get(symbol)
            metadata_start = self.symbols.body_metadata.get(symbol)
            self.rewriter.rewrite(Body(position, arguments, metadata_start))

    def commit(self, places: range) -> None:
        self.out.flush(self.rewriter.writer.buffer.view())

    def finish(self, places: range) -> None:
        self.rewriter.ids.place.release()


@cython.cfunc
@cython.nogil
def has_body(symbols: Symbols, symbol: int64_t) -> cython.bint:
    return symbols.rows.get(symbol, KIND) == MODULE_CODE_FUNCTION and symbols.rows.get(symbol, IS_DEFINED) != 0


def write_bodies(out: BitWriter, numbering: Numbering, workers: Workers) -> None:
    symbols, order = numbering.symbols, numbering.symbol_order
    starts: list[int] = []
    start: int64_t = -BATCH_SIZE
    origin: int64_t = -1
    for index in range(order.size):
        symbol = order.get(index)
        if has_body(symbols, symbol) and (index - start >= BATCH_SIZE or symbols.origins.get(symbol) != origin):
            start, origin = index, symbols.origins.get(symbol)
            starts.append(index)
    workers.pipeline(list(map(range, starts, [*starts[1:], order.size])), lambda: Batch(out, numbering))
