"""For /SUMMARY: the type records that the objects repeat at the greatest cost."""

import heapq
import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.span import Span, borrow, part
from ferrule.formats.codeview.records import FIRST_TYPE_INDEX, record_size
from ferrule.linkers.pe.debuginfo.merged_types import IS_ID, MergedTypes
from ferrule.linkers.pe.debuginfo.type_sources import TypeSources
from ferrule.linkers.pe.state import Link

SHOWN = 10


@cython.final
@cython.cclass
class Usage:
    counts: Column32  # by merged record
    sizes: Column32

    def __init__(self, link: Link, count: int) -> None:
        self.counts = Column32(link.arena, count)
        self.sizes = Column32(link.arena, count)

    @cython.cfunc
    @cython.nogil
    def add(self, index: int64_t, record: Span) -> None:
        if index >= FIRST_TYPE_INDEX:
            self.counts.add(index - FIRST_TYPE_INDEX, 1)
            self.sizes.set(index - FIRST_TYPE_INDEX, record.size)

    def table(self, stream: str, dump_flags: str, pdb: str) -> list[str]:
        counts, sizes = self.counts.to_list(), self.sizes.to_list()
        costliest = heapq.nlargest(SHOWN, zip(map(int.__mul__, counts, sizes), range(len(counts)), strict=True))
        if not costliest:
            return []
        rows = [f"{index_text(n):>12}: {total:>14,} = {counts[n]:>5,} * {sizes[n]:>6,}" for total, n in costliest]
        return [
            f"\nTop {SHOWN} types responsible for the most {stream} input:",
            "       index     total bytes   count     size",
            *rows,
            "Run llvm-pdbutil to print details about a particular record:",
            f"llvm-pdbutil dump {dump_flags} {index_text(costliest[0][1])} {pdb}",
        ]


def index_text(number: int) -> str:
    return f"0x{FIRST_TYPE_INDEX + number:X}"


def report_type_usage(link: Link, sources: TypeSources, merged: MergedTypes) -> None:
    types, ids = Usage(link, merged.types.count), Usage(link, merged.ids.count)
    for source in dict.fromkeys(sources.by_object.values()):
        count_records(source.records, source.merged_indices()[0], source.base_count, types, ids)
    pdb = os.path.relpath(link.options.pdb_path or "")
    link.reports += types.table("TPI", "-types -type-index", pdb) + ids.table("IPI", "-ids -id-index", pdb)


def count_records(view: memoryview, indices: Column32, number: int64_t, types: Usage, ids: Usage) -> None:
    records = borrow(view)
    at: int64_t = 0
    while at < records.size:
        record = part(records, at, record_size(records, at))
        merged = indices.peek(number)
        if merged & IS_ID:
            ids.add(merged >> 1, record)
        else:
            types.add(merged >> 1, record)
        at += record.size
        number += 1
