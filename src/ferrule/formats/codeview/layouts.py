"""What a merged type stream says about the layout of each class, union and enum that has a unique name."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32
from ferrule.core.span import Span, c_string, part, rest, to_bytes, u8, u16, u32
from ferrule.formats.codeview.records import (
    FIRST_TYPE_INDEX,
    LEAF_TAG_SIZE,
    LF_NUMERIC,
    RECORD_BODY,
    after_number,
    record_kind,
    record_size,
)
from ferrule.formats.codeview.types import (
    CLASS_SIZE,
    CV_PROP_FWDREF,
    CV_PROP_HASUNIQUENAME,
    LF_BCLASS,
    LF_ENUM,
    LF_ENUMERATE,
    LF_FIELDLIST,
    LF_INDEX,
    LF_MEMBER,
    LF_PAD0,
    LF_UDT_SRC_LINE,
    LF_UNION,
    MEMBER_AFTER_TYPE,
    MEMBER_TYPE,
    SOURCE_LINE_TYPE,
    TAG_PROPERTIES,
    UNION_SIZE,
    IndexFields,
    tag_name_offset,
)

CLASS_FIELD_LIST = RECORD_BODY + 4
ENUM_FIELD_LIST = RECORD_BODY + 8
SOURCE_LINE_FILE = RECORD_BODY + 4
SOURCE_LINE_NUMBER = RECORD_BODY + 8
STRING_ID_TEXT = RECORD_BODY + 4


@cython.final
@cython.cclass
class RecordStream:
    data: Span
    starts: Column32
    fields: IndexFields

    def __init__(self, arena: Arena, records: bytes) -> None:
        self.data = arena.hold(memoryview(records))
        self.starts = Column32(arena)
        self.fields = IndexFields(arena)
        at: int64_t = 0
        while at < self.data.size:
            self.starts.append(at)
            at += record_size(self.data, at)

    @cython.cfunc
    def record(self, index: int64_t) -> Span:
        """Return an empty span for a built-in type."""
        if not 0 <= index - FIRST_TYPE_INDEX < self.starts.size:
            return part(self.data, 0, 0)
        start = self.starts.get(index - FIRST_TYPE_INDEX)
        return part(self.data, start, record_size(self.data, start))

    def definitions(self) -> dict[tuple[bytes, bytes], list[int]]:
        """Return the indices of the records that define each name and unique name."""
        found: dict[tuple[bytes, bytes], list[int]] = {}
        for index in range(FIRST_TYPE_INDEX, FIRST_TYPE_INDEX + self.starts.size):
            record = self.record(index)
            at = tag_name_offset(record)
            if at and u16(record, TAG_PROPERTIES) & (CV_PROP_FWDREF | CV_PROP_HASUNIQUENAME) == CV_PROP_HASUNIQUENAME:
                name = c_string(record, at)
                found.setdefault((to_bytes(name), to_bytes(c_string(record, at + name.size + 1))), []).append(index)
        return found

    def size_of(self, index: int64_t) -> int:
        """An enum has none."""
        record = self.record(index)
        if record_kind(record) == LF_ENUM:
            return 0
        return number_at(record, UNION_SIZE if record_kind(record) == LF_UNION else CLASS_SIZE)

    def members_of(self, index: int64_t) -> list[tuple[bytes, int, int]]:
        """Return the name, the offset or value, and any built-in type of each base, data member and enumerator."""
        record = self.record(index)
        members: list[tuple[bytes, int, int]] = []
        following = u32(record, ENUM_FIELD_LIST if record_kind(record) == LF_ENUM else CLASS_FIELD_LIST)
        # A merged type names only earlier ones, unless its object named an id in a type's place.
        while FIRST_TYPE_INDEX <= following < index and record_kind(self.record(following)) == LF_FIELDLIST:
            index, following = following, self.read_field_list(self.record(following), members)
        return members

    @cython.cfunc
    def read_field_list(self, record: Span, members: list[tuple[bytes, int, int]]) -> int64_t:
        """Return the list that continues this one, or 0."""
        at: int64_t = RECORD_BODY
        while at < record.size:
            if u8(record, at) >= LF_PAD0:
                at += max(u8(record, at) - LF_PAD0, 1)
                continue
            kind, member = u16(record, at), rest(record, at)
            if kind == LF_INDEX:
                return u32(member, MEMBER_TYPE)
            if kind in (LF_MEMBER, LF_BCLASS, LF_ENUMERATE):
                members.append(describe_member(member, kind))
            at = self.fields.find_in_member(record, at)
        return 0

    def source_lines(self) -> dict[int, tuple[bytes, int]]:
        """In a stream of ids, return the file and line at which each type is defined."""
        lines = {}
        for index in range(FIRST_TYPE_INDEX, FIRST_TYPE_INDEX + self.starts.size):
            record = self.record(index)
            if record_kind(record) == LF_UDT_SRC_LINE:
                file = c_string(self.record(u32(record, SOURCE_LINE_FILE)), STRING_ID_TEXT)
                lines[u32(record, SOURCE_LINE_TYPE)] = to_bytes(file), u32(record, SOURCE_LINE_NUMBER)
        return lines


@cython.cfunc
def describe_member(member: Span, kind: int64_t) -> tuple[bytes, int, int]:
    at: int64_t = MEMBER_TYPE if kind == LF_ENUMERATE else MEMBER_AFTER_TYPE
    name = b"a base class" if kind == LF_BCLASS else to_bytes(c_string(member, after_number(member, at)))
    is_built_in: cython.bint = kind == LF_MEMBER and u32(member, MEMBER_TYPE) < FIRST_TYPE_INDEX
    return name, number_at(member, at), u32(member, MEMBER_TYPE) if is_built_in else 0


@cython.cfunc
def number_at(record: Span, at: int64_t) -> int:
    if u16(record, at) < LF_NUMERIC:
        return u16(record, at)
    start = at + LEAF_TAG_SIZE
    return int.from_bytes(to_bytes(part(record, start, after_number(record, at) - start)), "little")
