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

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.span import NOT_FOUND, Span, borrow, c_string, ends_with, part, rest, starts_with, to_bytes, u8
from ferrule.formats.archive.index import BSD, BSD64, GNU, GNU64, MICROSOFT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SIGNATURE = b"!<arch>\n"
THIN_SIGNATURE = b"!<thin>\n"
HEADER_SIZE = 60
NAME_LENGTH = 16
SIZE_OFFSET = 48
SIZE_LENGTH = 10
SIZE_FIELD = slice(SIZE_OFFSET, SIZE_OFFSET + SIZE_LENGTH)
HEADER_END = b"`\n"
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


@cython.final
@cython.cclass
class Member:
    """`data` is empty for a member of a thin archive."""

    name: bytes
    data: memoryview
    offset: int64_t
    next_offset: int64_t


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

    def member_at(self, offset: int64_t) -> Member:
        archive = borrow(self.data)
        header = part(archive, offset, HEADER_SIZE)
        if header.size < HEADER_SIZE:
            raise FormatError("a member's header lies past the end of the archive", offset=min(offset, archive.size))
        name, size = unpadded(part(header, 0, NAME_LENGTH)), decimal(unpadded(part(header, SIZE_OFFSET, SIZE_LENGTH)))
        if not ends_with(header, b"`\n") or size == NOT_FOUND:
            raise FormatError("not a member's header", offset=offset)
        member = Member()
        member.name, member.offset = to_bytes(name), offset
        if self.is_thin and member.name not in RESERVED_NAMES:
            size = 0
        start = offset + HEADER_SIZE
        end = start + size
        if end > archive.size:
            raise FormatError("a member extends past the end of the archive", offset=offset)
        if starts_with(name, b"#1/") and decimal(rest(name, 3)) != NOT_FOUND:
            name = part(archive, start, min(decimal(rest(name, 3)), size))
            member.name, start = to_bytes(c_string(name, 0)), start + name.size
        elif starts_with(name, b"/") and decimal(rest(name, 1)) != NOT_FOUND:
            member.name = long_name(self.long_names, decimal(rest(name, 1)), offset)
        elif ends_with(name, b"/") and member.name not in RESERVED_NAMES:
            member.name = member.name[:-1]
        member.data, member.next_offset = self.data[start:end], end + (size & 1)
        return member


@cython.cfunc
def long_name(names: bytes, position: int64_t, header_offset: int64_t) -> bytes:
    if position >= len(names):
        raise FormatError("a member's name lies past the end of the name table", offset=header_offset)
    end = names.find(b"\0", position)
    return names[position : end if end >= 0 else len(names)].removesuffix(b"/")


@cython.cfunc
def unpadded(field: Span) -> Span:
    while field.size and u8(field, field.size - 1) == ord(" "):
        field = part(field, 0, field.size - 1)
    return field


@cython.cfunc
@cython.nogil
def decimal(digits: Span) -> int64_t:
    """Return NOT_FOUND if this is no number."""
    number: int64_t = 0 if digits.size else NOT_FOUND
    for at in range(digits.size):
        if not ord("0") <= u8(digits, at) <= ord("9"):
            return NOT_FOUND
        number = number * 10 + u8(digits, at) - ord("0")
    return number


def thin_member_path(archive_path: str, member: Member) -> str:
    return os.path.join(os.path.dirname(archive_path), os.fsdecode(member.name.partition(b"\0")[0]))
