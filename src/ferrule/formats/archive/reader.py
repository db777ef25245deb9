"""Reading archives.

An archive is an 8-byte signature and then members, each a 60-byte text header followed by its bytes, padded to
an even length:

    name[16]  date[12]  owner[6]  group[6]  mode[8]  size[10]  "`\\n"

A few members have reserved names and come first:

    /           the symbol index. Microsoft's tools write a second `/`, which is sorted by name.
    /SYM64/     the index with 64-bit offsets
    __.SYMDEF   the index of a BSD archive
    //          names that do not fit the header, which then reads `/123`, an offset into this member

BSD archives put a long name at the start of the member's bytes instead, and write `#1/` and its length.
A thin archive holds only the reserved members. Its other headers name files, relative to the archive.
"""

from __future__ import annotations

import os

from ferrule.core.errors import FormatError
from ferrule.formats.archive.index import BSD, BSD64, GNU, GNU64, MICROSOFT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SIGNATURE = b"!<arch>\n"
THIN_SIGNATURE = b"!<thin>\n"
HEADER_SIZE = 60
NAME_FIELD = slice(0, 16)
SIZE_FIELD = slice(48, 58)
HEADER_END = b"`\n"
BSD_LONG_NAME = b"#1/"
LONG_NAMES = b"//"
INDEX_KINDS = {
    b"/": GNU,
    b"/SYM64/": GNU64,
    b"__.SYMDEF": BSD,
    b"__.SYMDEF SORTED": BSD,
    b"__.SYMDEF_64": BSD64,
    b"__.SYMDEF_64 SORTED": BSD64,
}
RESERVED_NAMES = {*INDEX_KINDS, LONG_NAMES, b"/<ECSYMBOLS>/", b"/<XFGHASHMAP>/", b"/<HYBRIDMAP>/"}


def is_archive(data: memoryview) -> bool:
    return data[: len(SIGNATURE)] in (SIGNATURE, THIN_SIGNATURE)


class Member:
    """`data` is empty for a member of a thin archive."""

    def __init__(self, name: bytes, data: memoryview, offset: int, next_offset: int) -> None:
        self.name = name
        self.data = data
        self.offset = offset
        self.next_offset = next_offset


class Archive:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.is_thin = data[: len(THIN_SIGNATURE)] == THIN_SIGNATURE
        self.index: memoryview | None = None
        self.index_kind = GNU
        self.long_names = b""
        self.first_member = len(SIGNATURE)
        while self.first_member < len(data) and (member := self.member_at(self.first_member)).name in RESERVED_NAMES:
            if member.name == LONG_NAMES:
                self.long_names = bytes(member.data).replace(b"\n", b"\0")
            elif member.name in INDEX_KINDS:
                self.index_kind = INDEX_KINDS[member.name] if self.index is None else MICROSOFT
                self.index = member.data
            self.first_member = member.next_offset

    def members(self) -> Iterator[Member]:
        offset = self.first_member
        while offset < len(self.data):
            member = self.member_at(offset)
            yield member
            offset = member.next_offset

    def member_at(self, offset: int) -> Member:
        header = bytes(self.data[offset : offset + HEADER_SIZE])
        if len(header) < HEADER_SIZE:
            raise FormatError("a member's header lies past the end of the archive", offset=min(offset, len(self.data)))
        if not header.endswith(HEADER_END) or not (digits := header[SIZE_FIELD].rstrip()).isdigit():
            raise FormatError("not a member's header", offset=offset)
        name, size = header[NAME_FIELD].rstrip(), int(digits)
        if self.is_thin and name not in RESERVED_NAMES:
            size = 0
        start = offset + HEADER_SIZE
        data = self.data[start : start + size]
        if len(data) < size:
            raise FormatError("a member extends past the end of the archive", offset=offset)
        if name.startswith(BSD_LONG_NAME) and (length := name.removeprefix(BSD_LONG_NAME)).isdigit():
            name, data = bytes(data[: int(length)]).rstrip(b"\0"), data[int(length) :]
        elif name.startswith(b"/") and name[1:].isdigit():
            name = self.long_name(int(name[1:]), offset)
        elif name not in RESERVED_NAMES:
            name = name.removesuffix(b"/")
        return Member(name, data, offset, start + size + size % 2)

    def long_name(self, position: int, header_offset: int) -> bytes:
        if position >= len(self.long_names):
            raise FormatError("a member's name lies past the end of the name table", offset=header_offset)
        end = self.long_names.find(b"\0", position)
        return self.long_names[position : end if end >= 0 else None].removesuffix(b"/")


def thin_member_path(archive_path: str, member: Member) -> str:
    return os.path.join(os.path.dirname(archive_path), os.fsdecode(member.name.partition(b"\0")[0]))
