"""Ordering functions by the call counts that a compiler recorded in `__LLVM,__cg_profile`.

Each function, from the hottest for its size down, joins the end of the cluster of its most frequent caller. Clusters
then go in order of heat. The method is from Ottoni and Maher, "Optimizing Function Placement for Large-Scale
Data-Center Applications", CGO 2017.
"""

from __future__ import annotations

import struct

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import ROLE_CALL_GRAPH

CALL = struct.Struct("<IIQ")  # the caller's and callee's indexes in the symbol table, and a count
LARGEST_CLUSTER = 1 << 20
MOST_COOLING = 8  # a cluster does not take a function that would make it this many times colder
LEAST_SHARE = 10  # a caller must make more than one in this many of a function's calls


class Cluster:
    def __init__(self, atom: int, size: int) -> None:
        self.atoms = [atom]
        self.size = size
        self.calls = 0

    def heat(self) -> float:
        return self.calls / self.size if self.size else 0


def read_calls(link: Link, ordered: Column32) -> list[tuple[int, int, int]]:
    sections, files = link.tables.sections, link.tables.files
    calls = []
    for section in link.sections_with(ROLE_CALL_GRAPH):
        data, file = sections.data[section], sections.file[section]
        entries = range(files.first_entry[file], files.end_entry[file])
        for *indexes, count in CALL.iter_unpack(data[: len(data) - len(data) % CALL.size]):
            if max(indexes) >= len(entries):
                raise FerruleError(f"{link.objects[file]}: __cg_profile names a symbol that does not exist")
            caller, callee = (link.symbols.atom[files.entries[entries[index]]] for index in indexes)
            if (
                caller
                and callee
                and not (ordered[caller] or ordered[callee])
                and link.name_of(caller) == link.name_of(callee)
            ):
                calls.append((caller, callee, count))
    return calls


def order_by_calls(link: Link, ordered: Column32) -> list[int]:
    """Return atoms, hottest first. Those that already have a priority take no part."""
    clusters: dict[int, Cluster] = {}
    best_callers: dict[int, tuple[int, int]] = {}
    for caller, callee, count in read_calls(link, ordered):
        for atom in (caller, callee):
            clusters.setdefault(atom, Cluster(atom, link.atoms.length[atom]))
        clusters[callee].calls += count
        if caller != callee and count > best_callers.get(callee, (0, -1))[1]:
            best_callers[callee] = caller, count
    own_calls = {atom: cluster.calls for atom, cluster in clusters.items()}
    firsts = list(clusters.values())
    for atom in sorted(clusters, key=lambda each: -clusters[each].heat()):
        caller, count = best_callers.get(atom, (atom, 0))
        own, host = clusters[atom], clusters[caller]
        size = own.size + host.size
        is_worthwhile = count * LEAST_SHARE > own_calls[atom] and 0 < size <= LARGEST_CLUSTER
        if own is not host and is_worthwhile and (own.calls + host.calls) / size >= host.heat() / MOST_COOLING:
            host.atoms, host.size, host.calls = host.atoms + own.atoms, size, host.calls + own.calls
            clusters |= dict.fromkeys(own.atoms, host)
            own.atoms = []
    return [atom for cluster in sorted(firsts, key=lambda each: -each.heat()) for atom in cluster.atoms]
