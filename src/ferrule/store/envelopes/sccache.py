"""sccache's entries: a ZIP file whose members are stored, and each hold a zstd frame.

Opened, an entry is a line of JSON with each member's name, attributes and size, and then their plain bytes.
"""

import io
import json
import re
import zipfile

import zstandard

from ferrule.store.envelopes.opened import LEVEL, NotAnEnvelopeError, Opened, inflate

NAME = "sccache"
SIGNATURE = b"PK\x03\x04"
MOST_MEMBERS = 1000
DIRECTORY_SIGNATURE = b"PK\x01\x02"
UNIX = 3


def open_entry(entry: bytes, limit: int) -> Opened:
    if not entry.startswith(SIGNATURE) or entry.count(DIRECTORY_SIGNATURE) > MOST_MEMBERS:
        raise NotAnEnvelopeError
    listed, contents = [], []
    for member, frame in members_of(entry):
        contents.append(inflate(frame, limit))
        limit -= len(contents[-1])
        listed.append((member.filename, member.external_attr, len(contents[-1])))
    line = json.dumps(listed, separators=(",", ":")).encode() + b"\n"
    files, at = [], len(line)
    for content in contents:
        files.append((at, at + len(content)))
        at += len(content)
    return Opened(NAME, b"".join([line, *contents]), files)


def members_of(entry: bytes) -> list[tuple[zipfile.ZipInfo, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(entry)) as archive:
            members = archive.infolist()
            overlap = sum(member.compress_size for member in members) > len(entry)
            repeat = len(set(archive.namelist())) < len(members)
            if not members or overlap or repeat or archive.comment or not all(map(is_plain, members)):
                raise NotAnEnvelopeError
            return [(member, archive.read(member)) for member in members]
    except (zipfile.BadZipFile, ValueError, EOFError, OverflowError, RuntimeError) as error:
        raise NotAnEnvelopeError from error


def is_plain(member: zipfile.ZipInfo) -> bool:
    is_named = member.filename != "" and member.filename == member.orig_filename
    has_mode = member.create_system == UNIX and member.external_attr != 0
    return is_named and has_mode and member.compress_type == zipfile.ZIP_STORED


def close_entry(data: memoryview) -> bytes:
    line = next(re.finditer(b".*", data))[0]
    at = len(line) + 1
    entry = io.BytesIO()
    with zipfile.ZipFile(entry, "w") as archive:
        for name, attributes, size in json.loads(line):
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = UNIX, attributes
            archive.writestr(member, zstandard.compress(data[at : at + size], LEVEL))
            at += size
    return entry.getvalue()
