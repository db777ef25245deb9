"""Finding each object's type records: in the object, in a compiler's PDB, or partly in another object."""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32
from ferrule.core.digest import DigestColumn
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.core.span import part, u32
from ferrule.formats.codeview.dependencies import Dependency, precompiled_signature, read_dependency
from ferrule.formats.codeview.records import CV_SIGNATURE_C13, SIGNATURE_SIZE
from ferrule.linkers.pe.groups import CODEVIEW_TYPES
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.search import FileSearch
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.visiting import visit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MISSING_TYPES_WARNING = 4099


@cython.final
@cython.cclass
class TypeSource:
    """A run of type records."""

    source: Source
    start: int64_t
    records: memoryview
    first_id: int64_t  # in a type server, the ids follow the types, and are numbered from the start again
    base: TypeSource  # or None; its own records are numbered after the first `base_count` of these
    base_count: int64_t
    is_base: cython.bint
    indices: Column32  # once it is merged, the `merged_index` of each record
    id_indices: Column32  # the same, unless its ids are numbered apart from its types
    digests: DigestColumn  # kept only if it is another's base
    recall_indices: Callable[[], Column32] | None  # a relink works them out only if asked

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source, self.start, self.records = source, start, source.data[start:end]

    def merged_indices(self) -> tuple[Column32, Column32]:
        """Return `indices` and `id_indices`, once all sources are merged."""
        if self.recall_indices:
            self.indices = self.id_indices = self.recall_indices()
        assert self.indices is not None and self.id_indices is not None
        return self.indices, self.id_indices

    def release(self) -> None:
        self.source.release(self.start, len(self.records))


class TypeSources:
    def __init__(self, link: Link, objects: list[InputObject]) -> None:
        self.link = link
        self.objects = objects
        self.by_object: dict[int, TypeSource] = {}
        self.unusable: set[int] = set()  # the objects whose types cannot be had
        self.servers: dict[str, tuple[bytes, TypeSource]] = {}  # by path, since tools give several the same GUID
        self.precompiled: list[tuple[int, int, InputObject]] | None = None
        self.search = FileSearch([])
        self.dependent: list[tuple[InputObject, Dependency]] = []
        visit(objects, self.add_own_records)
        for file, dependency in self.dependent:
            if dependency.guid:
                self.use_type_server(file, dependency)
            else:
                self.use_precompiled_types(file, dependency)
        link.counts["Type servers"] = len(self.servers)
        link.counts["Precompiled headers"] = sum([source.is_base for source in self.by_object.values()])

    def objects_with_symbols(self) -> list[InputObject]:
        return [file for file in self.objects if file.has_codeview and file.number not in self.unusable]

    def in_rounds(self) -> list[list[TypeSource]]:
        """A source can be merged only when its base has been."""
        source: TypeSource
        shared, own = [], []
        for source in dict.fromkeys(self.by_object.values()):
            if source.is_base or source.first_id:
                shared.append(source)
            else:
                own.append(source)
        return [shared, own]

    def add_own_records(self, file: InputObject) -> None:
        if not file.types_size:
            return
        section = part(file.coff.data, file.types_offset, file.types_size)
        start, end = file.types_offset + SIGNATURE_SIZE, file.types_offset + file.types_size
        source = self.by_object[file.number] = TypeSource(file.source, start, end)
        if self.link.relink and self.link.relink.has_types_of(file):
            return
        if section.size < SIGNATURE_SIZE or u32(section, 0) != CV_SIGNATURE_C13:
            self.give_up(file, "its types are in a format older than Visual C++ 7's")
        elif dependency := read_dependency(source.records):
            self.by_object[file.number] = TypeSource(file.source, start + dependency.size, end)
            self.dependent.append((file, dependency))

    def give_up(self, file: InputObject, cause: str) -> None:
        self.by_object.pop(file.number, None)
        self.unusable.add(file.number)
        self.link.warn(f"{file}: {cause}, so its debug information is left out [LNK4099]", MISSING_TYPES_WARNING)

    def use_type_server(self, file: InputObject, dependency: Dependency) -> None:
        recorded = os.fsdecode(dependency.path).replace("\\", "/")
        folders = os.path.dirname(file.source.path), os.path.dirname(self.link.output_path)
        candidates = recorded, *(os.path.join(folder, os.path.basename(recorded)) for folder in folders)
        cause = f"its types are in {os.fsdecode(dependency.path)}, which is neither there nor beside it or the output"
        for path in filter(None, map(self.search.find, candidates)):
            try:
                guid, source = self.open_type_server(os.path.abspath(path))
            except FerruleError as error:
                cause = f"its types cannot be read from {error}"
                continue
            if guid == dependency.guid:
                self.by_object[file.number] = source
                return
            cause = f"its types are in another version of {path}"
        self.give_up(file, cause)

    def open_type_server(self, path: str) -> tuple[bytes, TypeSource]:
        from ferrule.formats.pdb.info import IPI_STREAM, TPI_STREAM
        from ferrule.formats.pdb.reader import PdbReader

        if path not in self.servers:
            with self.link.files.open(path) as file:
                pdb = PdbReader(file.data)
                (types, type_count), (ids, _) = pdb.type_records(TPI_STREAM), pdb.type_records(IPI_STREAM)
                source = TypeSource(Source(memoryview(types + ids), path, "types"), 0, len(types) + len(ids))
                source.first_id = type_count
                self.servers[path] = pdb.guid(), source
        return self.servers[path]

    def use_precompiled_types(self, file: InputObject, dependency: Dependency) -> None:
        """Two headers' objects can have one signature, and then their names tell them apart."""
        name = os.fsdecode(dependency.path).replace("\\", "/").rpartition("/")[2]
        offers = [
            other
            for signature, count, other in self.offers()
            if signature == dependency.signature and count >= dependency.count
        ]
        offers.sort(
            key=lambda other: os.path.basename(other.source.member or other.source.path).lower() != name.lower()
        )
        if not offers:
            self.give_up(file, f"no input is the version of {name} whose precompiled header it uses")
            return
        source = self.by_object[file.number]
        source.base, source.base_count = self.by_object[offers[0].number], dependency.count
        source.base.is_base = True

    def offers(self) -> list[tuple[int, int, InputObject]]:
        """Return the signature and count of each object's precompiled types."""
        if self.precompiled is None:
            self.precompiled = []
            for file in self.objects:
                source = self.by_object.get(file.number)
                names = (file.section_name(section) for section in file.sections_in_role(CODEVIEW_TYPES))
                if source and source.start == file.types_offset + SIGNATURE_SIZE and b".debug$P" in names:
                    with file.source:
                        self.precompiled.append((*precompiled_signature(source.records), file))
        return self.precompiled
