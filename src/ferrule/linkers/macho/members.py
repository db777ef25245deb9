"""The members of archives, and scanning all those of one archive on several threads."""

from __future__ import annotations

import os

from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.formats.archive.index import SymbolIndex
from ferrule.formats.archive.reader import Archive, thin_member_path
from ferrule.formats.macho.constants import MH_OBJECT
from ferrule.formats.macho.header import is_bitcode, is_macho
from ferrule.linkers.macho.offers import Offers
from ferrule.linkers.macho.scan import Scanner
from ferrule.linkers.macho.state import InputObject, Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ferrule.ir.lto.bitcode_file import BitcodeFile
    from ferrule.linkers.macho.load import Loader

    Load = Iterator["Load"]

FOR_OBJC = "-ObjC"
OBJC_CLASS_PREFIX = b"_OBJC_CLASS_$_"
DATE_START, DATE_END = 16, 28  # in a member's header


def complete(load: Load) -> None:
    stack = [load]
    while stack:
        if (needed := next(stack[-1], None)) is None:
            stack.pop()
        else:
            stack.append(needed)


class LazyFiles:
    """An archive, or one of the objects between --start-lib and --end-lib. A member's key is its offset."""

    def __init__(self, number: int, source: Source, archive: Archive | None, *, hides: bool) -> None:
        self.number = number
        self.source = source
        self.archive = archive
        self.hides = hides
        self.loaded: set[int] = set()

    def keys(self) -> list[int]:
        with self.source:
            return [member.offset for member in self.archive.members()] if self.archive else [0]

    def member(self, link: Link, key: int) -> Source:
        if not self.archive:
            return self.source
        with self.source:
            member = self.archive.member_at(key)
        data = link.open(thin_member_path(self.source.path, member)).data if self.archive.is_thin else member.data
        return Source(data, self.source.path, os.fsdecode(member.name))

    def take(self, key: int, source: Source, reason: str) -> InputObject:
        self.loaded.add(key)
        file = InputObject(source, reason)
        if self.archive:
            file.member_date = self.source.data[key + DATE_START : key + DATE_END]
        return file


def read_offers(link: Link, source: Source, archive: Archive) -> Offers | None:
    if archive.index is None:
        return None
    index = SymbolIndex(link.arena)
    with source:
        index.read(archive.index, archive.index_kind)
    return Offers(link.arena, index)


class MemberReading:
    """One member of an archive, all of which is being scanned."""

    def __init__(self, loader: Loader, files: LazyFiles, reason: str) -> None:
        self.loader, self.files, self.purpose = loader, files, reason
        self.scanner = loader.new_scanner()

    def prepare(self, key: int) -> None:
        link, self.reason = self.loader.link, self.purpose
        source = self.source = self.files.member(link, key)
        if self.purpose == FOR_OBJC and is_bitcode(source.data):
            source = read_bitcode(link, source)[0]
        self.header = self.loader.scan(source, self.scanner, hides=self.files.hides) if is_macho(source.data) else None
        is_object = self.header and self.header.file_type == MH_OBJECT
        if self.purpose == FOR_OBJC:
            self.reason = (
                objc_reason(self.scanner)
                if is_object and self.header and self.header.cpu == link.architecture.cpu
                else ""
            )
        if not is_object or source is not self.source:
            self.header = None

    def commit(self, key: int) -> None:
        if not self.reason or key in self.files.loaded:
            return
        if self.header:
            complete(self.loader.add_scanned(self.files.take(key, self.source, self.reason), self.header, self.scanner))
        elif is_linkable(self.source):
            complete(self.loader.load_member(self.files, key, self.reason))

    def finish(self, key: int) -> None:
        pass


def objc_reason(scanner: Scanner) -> str:
    has_metadata = any(
        (segment, name) == (b"__DATA", b"__objc_catlist") or (segment == b"__TEXT" and name.startswith(b"__swift"))
        for segment, name in scanner.section_names()
    )
    return printable(scanner.first_defined(OBJC_CLASS_PREFIX)) or FOR_OBJC * has_metadata


def read_bitcode(link: Link, source: Source) -> tuple[Source, BitcodeFile]:
    from ferrule.linkers.macho.stand_in import with_stand_in

    return with_stand_in(source, link.options.lto_library)


def is_linkable(member: Source) -> bool:
    """Archives also hold other things, such as Rust's metadata."""
    return is_macho(member.data) or is_bitcode(member.data)
