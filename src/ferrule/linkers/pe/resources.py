"""Gathering the resources of `.res` files, resource objects and the manifest into the image's one tree."""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.formats.coff import resources as res
from ferrule.linkers.pe.groups import LAST, RESOURCES
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.state import Link

DEFAULT_MANIFEST = (res.RT_MANIFEST, 1, res.LANGUAGE_NEUTRAL)


def build_resources(link: Link) -> None:
    found: list[tuple[res.Path, bytes, str]] = []
    for source in link.resource_files:
        with source:
            found += [(*resource, str(source)) for resource in res.read_res_file(bytes(source.data))]
    for file in link.input_objects():
        with file.source:
            found += [(*resource, str(file)) for resource in read_object(file)]
    if link.options.manifest == "embed":
        from ferrule.linkers.pe.manifest import make_manifest

        name = link.options.manifest_id or (2 if link.options.dll else 1)
        found.append(((res.RT_MANIFEST, name, res.LANGUAGE_US_ENGLISH), make_manifest(link.options), "/MANIFEST:EMBED"))
    if resources := without_duplicates(link, found):
        is_converted = link.resource_files or link.options.manifest == "embed"
        data, fields = res.write_tree(resources, res.CONVERTED_ALIGNMENT if is_converted else res.DATA_ALIGNMENT)
        start = link.symbols.add_unnamed()
        relocations = [(field, link.architecture.rva_relocation, start) for field in fields]
        link.define(start, link.add_section(b".rsrc", data, relocations, alignment=res.DATA_ALIGNMENT, placement=LAST))


def read_object(file: InputObject) -> list[tuple[res.Path, bytes]]:
    """The tree is in `.rsrc` or `.rsrc$01`, and its relocations lead to the data."""
    sections = sorted(file.sections_in_role(RESOURCES), key=file.section_name)
    if not sections or not file.sections.size[sections[0]]:
        return []
    targets = file.relocation_targets(sections[0])
    contents = {section: file.sections.read(section) for section in sections}
    unread = sum(map(len, contents.values()))

    def data_at(field: int, addend: int, size: int) -> bytes:
        nonlocal unread
        section, offset = file.target_of(targets[field]) if field in targets else (0, 0)
        data = contents.get(section, b"")[offset + addend : offset + addend + size]
        if len(data) < size:
            raise FormatError("a resource's data lies outside the object's resource sections")
        if (unread := unread - size) < 0:
            raise FormatError("the resources' data overlap")
        return data

    return res.read_tree(contents[sections[0]], data_at)


def without_duplicates(link: Link, found: list[tuple[res.Path, bytes, str]]) -> dict[res.Path, bytes]:
    """GCC adds a default manifest to every program, which gives way to the program's own."""
    resources: dict[res.Path, bytes] = {}
    origins: dict[res.Path, str] = {}
    for path, data, origin in found:
        if path not in resources:
            resources[path], origins[path] = data, origin
        elif not (link.options.mingw and path == DEFAULT_MANIFEST):
            message = "duplicate resource: type {}, name {}, language {}".format(*path)
            places = f"\n>>> defined in {origins[path]}\n>>> defined in {origin}"
            link.diagnostics.report(message + places, tolerated=link.options.allow_duplicate_resources)
    own = [path for path in resources if path[:2] == DEFAULT_MANIFEST[:2] and path != DEFAULT_MANIFEST]
    if link.options.mingw and own:
        resources.pop(DEFAULT_MANIFEST, None)
    if link.options.mingw and len(own) > 1:  # Windows refuses to start such a program
        places = "".join(f"\n>>> language {path[2]} in {origins[path]}" for path in own)
        link.diagnostics.report(f"more than one manifest{places}", tolerated=link.options.allow_duplicate_resources)
    link.diagnostics.checkpoint()
    return resources
