"""Libraries: inputs whose members are loaded only if something asks for a name that they define."""

from __future__ import annotations

import os

from ferrule.core.buffer import Buffer
from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import Source
from ferrule.formats.archive.index import SymbolIndex
from ferrule.formats.archive.reader import Archive, Member, thin_member_path
from ferrule.formats.coff import identify
from ferrule.formats.coff.symbol_names import defined_names
from ferrule.linkers.pe.resolve import digest_names
from ferrule.linkers.pe.state import Link


class Library:
    """This one has a single member: an object between /START-LIB and /END-LIB. A member is known by a number."""

    def __init__(self, link: Link, source: Source, number: int) -> None:
        self.link = link
        self.source = source
        self.number = number
        self.loaded: set[int] = set()
        self.index = SymbolIndex(link.arena)

    def members(self) -> dict[int, Source]:
        return {0: self.source}

    def member(self, number: int) -> Source:
        return self.source

    def fill_index(self) -> None:
        from ferrule.linkers.pe.members import as_native

        for number, member in self.members().items():
            for name in defined_names(self.link.arena, as_native(member)):
                self.index.add(name, number)

    def read_index(self) -> None:
        self.fill_index()
        self.digests = digest_names(self.index)


class ArchiveLibrary(Library):
    """A member's number is its offset."""

    def __init__(self, link: Link, source: Source, number: int) -> None:
        super().__init__(link, source, number)
        self.archive = Archive(source.data)
        self.names: dict[bytes, str] = {}  # an import library's members all have one

    def members(self) -> dict[int, Source]:
        return {member.offset: self.source_of(member) for member in self.archive.members()}

    def member(self, number: int) -> Source:
        try:  # for each of tens of thousands of imports, this is quicker than `with`
            return self.source_of(self.archive.member_at(number))
        except FormatError as error:
            raise self.source.explain(error) from error

    def source_of(self, member: Member) -> Source:
        path = self.source.path
        data = self.link.files.open(thin_member_path(path, member)).data if self.archive.is_thin else member.data
        if (name := self.names.get(member.name)) is None:
            name = self.names[member.name] = os.fsdecode(member.name)
        return Source(data, path, name)

    def fill_index(self) -> None:
        if self.archive.index is None:
            super().fill_index()
        else:
            self.index.read(self.archive.index, self.archive.index_kind)


class DllLibrary(Library):
    """MinGW links against a DLL itself, as if against its import library."""

    def __init__(self, link: Link, source: Source, number: int) -> None:
        from ferrule.formats.coff import short_import
        from ferrule.formats.pe.export_reader import read_exports
        from ferrule.formats.pe.image_reader import ImageReader

        if not link.options.mingw:
            raise FerruleError(f"{source}: this is a DLL or an executable; link against its import library instead")
        super().__init__(link, source, number)
        dll = ImageReader(link.arena, source.data, reads_symbols=False)
        link.use_machine(dll.machine, source)
        name, exports = read_exports(dll)
        self.imports, written = [], Buffer(link.arena)
        for exported, is_code in exports.items():
            symbol = exported if exported.startswith((b"?", b"@")) else link.c_name(exported)
            kind = short_import.IMPORT_CODE if is_code else short_import.IMPORT_DATA
            data = short_import.write_short_import(written, dll.machine, symbol, name, kind, exported)
            self.imports.append(Source(data, source.path, os.fsdecode(name)))

    def members(self) -> dict[int, Source]:
        return dict(enumerate(self.imports))

    def member(self, number: int) -> Source:
        return self.imports[number]


def is_linkable(member: Source) -> bool:
    """When all members are taken, leave out Rust's metadata, and the tables that the linker builds for itself."""
    if member.member.lower().endswith(".dll"):
        return identify.identify(member.data) == identify.SHORT_IMPORT
    return not member.member.endswith(".rmeta")
