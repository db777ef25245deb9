"""Ordering atoms so that those with like bytes lie together, which makes the image compress better."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.digest import Digest, DigestTable, mix
from ferrule.core.span import u32
from ferrule.linkers.macho.tables import IS_CODE, Tables
from ferrule.passes.partitioning import Partitioner

WINDOW = 4  # a feature is this many bytes in a row


def order_by_likeness(tables: Tables, atoms: list[int], code_stride: int64_t) -> list[int]:
    nodes: Column32 = Column32(tables.arena)
    starts: Column32 = Column32(tables.arena, 1)
    features: Column32 = Column32(tables.arena)
    last_holders: Column32 = Column32(tables.arena)  # by feature
    table: DigestTable = DigestTable(tables.arena)
    nodes.extend(atoms)
    with cython.nogil:
        for node in range(nodes.size):
            stride = code_stride if tables.atoms.has(nodes.get(node), IS_CODE) else WINDOW
            add_features(tables, nodes.get(node), stride, table, last_holders, features)
            starts.append(features.size)
    return [atoms[each] for each in Partitioner(starts, features, last_holders.size).ordered().to_list()]


@cython.cfunc
@cython.nogil
def add_features(
    tables: Tables, atom: int64_t, stride: int64_t, table: DigestTable, last_holders: Column32, features: Column32
) -> None:
    data = tables.contents(atom)
    at: int64_t = 0
    while at + WINDOW <= data.size:
        feature = table.add(mix(Digest(0, 0), u32(data, at), 0))
        if feature == last_holders.size:
            last_holders.append(0)
        if last_holders.get(feature) != atom:
            last_holders.set(feature, atom)
            features.append(feature)
        at += stride
