"""Making static libraries, and import libraries from .def files alone."""

from __future__ import annotations

import os

from ferrule.core.arena import Arena
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.outputs import Outputs
from ferrule.core.threads import Workers
from ferrule.formats.archive.pieces import Pieces
from ferrule.formats.archive.reader import Archive, is_archive, thin_member_path
from ferrule.formats.archive.writer import ArchiveWriter
from ferrule.formats.coff import identify
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_UNKNOWN, MACHINE_NAMES
from ferrule.formats.coff.symbol_names import add_defined_names
from ferrule.linkers.pe.defaults import read_exports
from ferrule.linkers.pe.members import as_native
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.search import FileSearch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.formats.coff.export_list import ExportList
    from ferrule.linkers.pe.state import Link

STORABLE = (identify.OBJECT, identify.BITCODE, identify.SHORT_IMPORT, identify.RESOURCES)


def read_members(options: Options, files: InputFiles) -> list[Source]:
    """An archive among the inputs stands for its members. An object replaces a member of its name."""
    search = FileSearch(options.library_paths, options.system_library_paths)
    paths = dict.fromkeys(search.find(file.path) or file.path for file in options.inputs)
    sources = files.open_all(list(paths), Workers(options.threads))
    replaced = {source.path for source in sources if not is_archive(source.data)}
    members = []
    for source in sources:
        if source.path in replaced:
            members.append(source)
            continue
        with source:
            archive = Archive(source.data)
            for member in archive.members():
                if archive.is_thin:
                    found = files.open(os.path.normpath(thin_member_path(source.path, member)))
                else:
                    found = Source(member.data, source.path, os.fsdecode(member.name))
                if member_name(found) not in replaced:
                    members.append(found)
    return members


def member_name(source: Source) -> str:
    return source.member or source.path


def static_library(members: list[Source], machine: int | None, path: str, *, indexed: bool, thin: bool) -> Pieces:
    origin = "/MACHINE"
    archive = ArchiveWriter(Arena(), len(members), indexed=indexed, thin=thin)
    for member in members:
        kind = identify.identify(member.data)
        if kind not in STORABLE and not member.member:
            what = "a file of unknown kind" if kind == identify.UNKNOWN else kind
            raise FerruleError(f"{member}: cannot index {what}")
        own = add_defined_names(as_native(member) if kind == identify.BITCODE else member, archive.symbols)
        if own != IMAGE_FILE_MACHINE_UNKNOWN and machine is None:
            machine, origin = own, str(member)
        elif own not in (IMAGE_FILE_MACHINE_UNKNOWN, machine):
            ours, theirs = MACHINE_NAMES.get(own, hex(own)), MACHINE_NAMES.get(machine or 0, "another machine")
            raise FerruleError(f"{member}: this is for {ours}, but {origin} is for {theirs}")
        archive.add_member(os.fsencode(path_from(path, member) if thin else member_name(member)), member.data)
    return archive.finish()


def path_from(archive: str, member: Source) -> str:
    if member.member:
        raise FerruleError(f"{member}: a thin archive can only name files, and this is not one")
    return member.path if os.path.isabs(member.path) else os.path.relpath(member.path, os.path.dirname(archive) or None)


def import_library(given: Options, diagnostics: Diagnostics) -> Pieces:
    """The DLL is the one that the .def file names, or else has the name of the output."""
    from ferrule.linkers.pe.decoration import decorate_exports
    from ferrule.linkers.pe.exports import choose_exports
    from ferrule.linkers.pe.state import Link

    options = given.copy()
    if options.machine is None:
        raise FerruleError("an import library needs /MACHINE")
    read_exports(options)
    stem = os.path.splitext(os.path.basename(given.output or options.definition_file or ""))[0]
    options.import_name = given.import_name or options.import_name or f"{stem}.dll"
    link = Link(options, diagnostics, Outputs())
    link.use_machine(options.machine, "/MACHINE")
    decorate_exports(link, 0)
    return import_library_for(link, choose_exports(link))


def import_library_for(link: Link, exports: ExportList) -> Pieces:
    from ferrule.formats.coff.import_library import write_import_library
    from ferrule.linkers.pe.exports import import_names

    arch, names = link.architecture, import_names(link, exports)
    dll = os.fsencode(link.options.import_name or os.path.basename(link.output_path))
    return write_import_library(dll, exports, names, arch.machine, arch.pointer_size, arch.rva_relocation)


def write_file(path: str, contents: Pieces | memoryview, files: InputFiles) -> None:
    with Outputs() as outputs:
        try:
            if isinstance(contents, Pieces):
                contents.write(outputs.create(path), Workers())
            else:
                outputs.write(path, contents)
        finally:
            files.check_unchanged()  # an input that was cut short is the cause of whatever else failed
        outputs.commit()
