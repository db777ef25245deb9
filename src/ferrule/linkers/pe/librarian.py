"""Making static libraries, and import libraries from .def files alone."""

from __future__ import annotations

import os

from ferrule.core.arena import Arena
from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.outputs import Outputs
from ferrule.formats.archive.reader import Archive, is_archive, thin_member_path
from ferrule.formats.archive.writer import NewMember, write_archive
from ferrule.formats.coff import identify
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_UNKNOWN, MACHINE_NAMES
from ferrule.formats.coff.symbol_names import defined_names, machine_of
from ferrule.linkers.pe.members import as_native
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.search import FileSearch

STORABLE = (identify.OBJECT, identify.BITCODE, identify.SHORT_IMPORT, identify.RESOURCES)


def read_members(options: Options, files: InputFiles) -> list[Source]:
    """An archive among the inputs stands for its members. An object replaces a member of its name."""
    search = FileSearch(options.library_paths, options.system_library_paths)
    sources = [
        files.open(path) for path in dict.fromkeys(search.find(file.path) or file.path for file in options.inputs)
    ]
    loose = [source for source in sources if not is_archive(source.data)]
    replaced = {source.path for source in loose}
    members = []
    for source in sources:
        if source in loose:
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


def static_library(members: list[Source], machine: int | None, path: str, *, indexed: bool, thin: bool) -> bytes:
    arena, origin = Arena(), "/MACHINE"
    objects = [as_native(member) for member in members]
    for member in objects:
        if (kind := identify.identify(member.data)) not in STORABLE and not member.member:
            raise FerruleError(
                f"{member}: cannot index {kind if kind != identify.UNKNOWN else 'a file of unknown kind'}"
            )
        own = machine_of(arena, member)
        if own != IMAGE_FILE_MACHINE_UNKNOWN and machine is None:
            machine, origin = own, str(member)
        elif own not in (IMAGE_FILE_MACHINE_UNKNOWN, machine):
            ours, theirs = MACHINE_NAMES.get(own, hex(own)), MACHINE_NAMES.get(machine or 0, "another machine")
            raise FerruleError(f"{member}: this is for {ours}, but {origin} is for {theirs}")
    entries = [
        NewMember(
            os.fsencode(path_from(path, member) if thin else member_name(member)),
            bytes(member.data),
            defined_names(arena, native) if indexed else [],
        )
        for member, native in zip(members, objects, strict=True)
    ]
    return write_archive(entries, indexed=indexed, thin=thin)


def path_from(archive: str, member: Source) -> str:
    if member.member:
        raise FerruleError(f"{member}: a thin archive can only name files, and this is not one")
    return member.path if os.path.isabs(member.path) else os.path.relpath(member.path, os.path.dirname(archive) or None)


def import_library(given: Options, diagnostics: Diagnostics) -> bytes:
    """The DLL is the one that the .def file names, or else has the name of the output."""
    from ferrule.linkers.pe import exports
    from ferrule.linkers.pe.decoration import decorate_export
    from ferrule.linkers.pe.defaults import apply_definition_file
    from ferrule.linkers.pe.state import Link

    options = given.copy()
    if options.machine is None:
        raise FerruleError("an import library needs /MACHINE")
    if options.definition_file:
        apply_definition_file(options, options.definition_file)
    stem = os.path.splitext(os.path.basename(given.output or options.definition_file or ""))[0]
    options.import_name = given.import_name or options.import_name or f"{stem}.dll"
    link = Link(options, diagnostics, Outputs())
    link.use_machine(options.machine, "/MACHINE")
    link.exports = [decorate_export(link, request) for request in options.exports]
    return exports.import_library(link, exports.choose_exports(link))


def write_file(path: str, data: bytes | memoryview, files: InputFiles) -> None:
    with Outputs() as outputs:
        outputs.write(path, data)
        files.check_unchanged()
        outputs.commit()
