"""Saving the tables of digests and names, so that an object's record needs only numbers in those."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column32, clear
from ferrule.core.digest import DigestTable
from ferrule.core.span import preload
from ferrule.passes.names import Names
from ferrule.passes.numbering import Numbering
from ferrule.passes.relink.records import lend_record
from ferrule.passes.relink.state import Memo

NAMES_AHEAD = 16
NAMES_PER_PIECE = 4096


def save_numbering(memo: Memo, label: str, numbering: Numbering) -> None:
    memo.write(f"{label} digests", numbering.table.digests.view())
    memo.write(f"{label} slots", numbering.table.slots.view())


def load_numbering(memo: Memo, label: str, numbering: Numbering) -> None:
    """The caller makes room for the saved labels."""
    assert numbering.next == numbering.first, "nothing may have a label yet"
    table: DigestTable = numbering.saved_table
    lend_record(memo.require(f"{label} digests"), table.digests)
    lend_record(memo.require(f"{label} slots"), table.slots)
    table.slot_bits = len(table.slots).bit_length() - 1
    numbering.is_relinking = True


def save_names(memo: Memo, label: str, names: Names) -> None:
    text: Buffer = Buffer(names.text.arena)
    starts: Column32 = Column32(names.text.arena, names.text.size + 1)
    with cython.nogil:
        for symbol in range(names.text.size):
            starts.set(symbol, names.text.get(symbol).size)
        size = starts.counts_to_starts()
    pieces = (joined(names, first, text) for first in range(0, names.text.size, NAMES_PER_PIECE))
    memo.write_pieces(f"{label} text", size, pieces)
    memo.write(f"{label} starts", starts.view())
    save_numbering(memo, label, names.numbering)


def joined(names: Names, first: int64_t, text: Buffer) -> memoryview:
    with cython.nogil:
        clear(text)
        for symbol in range(first, min(first + NAMES_PER_PIECE, names.text.size)):
            preload(names.text.get(symbol + NAMES_AHEAD))
            text.append(names.text.get(symbol))
    return text.view()


def load_names(memo: Memo, label: str, names: Names) -> None:
    lend_record(memo.require(f"{label} text"), names.saved_text)
    lend_record(memo.require(f"{label} starts"), names.saved_starts)
    load_numbering(memo, label, names.numbering)
    names.numbering.saved_labels.add_zeros(names.saved_starts.size)
