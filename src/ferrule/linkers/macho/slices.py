"""Choosing the processors to link for.

ld64.lld takes the last `-arch`, and build tools rely on that when they add one to a line that has another. So an
earlier one gets a slice only if there is code for it, and otherwise a warning. Since ld64.lld accepts such a line even
with `-fatal_warnings`, that warning is never fatal.
"""

from __future__ import annotations

import os

from ferrule.core.inputs import Source
from ferrule.formats.archive.reader import Archive, is_archive
from ferrule.formats.macho.constants import MH_OBJECT
from ferrule.formats.macho.fat import is_fat, read_slices
from ferrule.formats.macho.header import Header, is_bitcode
from ferrule.linkers.macho.members import LazyFiles, is_linkable, read_bitcode
from ferrule.linkers.macho.search import Search
from ferrule.linkers.macho.state import Link


def processors_of(link: Link, source: Source) -> set[tuple[int, bool]]:
    """Return the CPU type of each object or archive in a file, and whether it is an archive."""
    found = set()
    with source:
        for data in read_slices(source.data).values() if is_fat(source.data) else [source.data]:
            files = LazyFiles(0, Source(data, source.path), Archive(data) if is_archive(data) else None, hides=False)
            first = next(filter(is_linkable, (files.member(link, key) for key in files.keys())), None)  # noqa: SIM118
            if first is not None:
                header = Header((read_bitcode(link, first)[0] if is_bitcode(first.data) else first).data)
                if header.file_type == MH_OBJECT:
                    found.add((header.cpu, files.archive is not None))
    return found


def links_with_code(links: list[Link]) -> list[Link]:
    last = links[-1]
    search = Search(last)
    paths = [path for wanted in last.options.inputs for path in wanted.members or [search.find(wanted) or ""]]
    found = {each for path in paths if os.path.isfile(path) for each in processors_of(last, last.files.open(path))}
    with_code = {cpu for cpu, in_archive in found if not in_archive} or {cpu for cpu, _ in found}
    chosen = [link for link in links if link is last or link.architecture.cpu in with_code]
    for link in chosen:
        link.options.architectures = [each.architecture.name for each in chosen]
    return chosen
