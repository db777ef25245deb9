"""Writing archives in Microsoft's form, which GNU tools read too. reader.py and index.py describe the layout."""

from __future__ import annotations

import struct

from ferrule.formats.archive.reader import HEADER_END, HEADER_SIZE, LONG_NAMES, NAME_FIELD, SIGNATURE, THIN_SIGNATURE

MAX_MICROSOFT_MEMBERS = 0xFFFE  # its index numbers members in 16 bits; a larger archive has the GNU index only


class NewMember:
    def __init__(self, name: bytes, data: bytes, symbols: list[bytes]) -> None:
        self.name = name
        self.data = data
        self.symbols = symbols


def write_archive(members: list[NewMember], *, indexed: bool = True, thin: bool = False) -> bytes:
    microsoft = indexed and not thin and len(members) <= MAX_MICROSOFT_MEMBERS
    header_names, long_names = shorten_names(members, b"\0" if microsoft else b"/\n", thin)
    bodies = [with_header(header_names[member.name], member.data, b"644") for member in members]
    if thin:
        bodies = [body[:HEADER_SIZE] for body in bodies]
    symbols = [(name, number) for number, member in enumerate(members) for name in member.symbols]
    by_name = sorted(symbols) if microsoft else []

    def reserved_members(offsets: list[int]) -> bytes:
        first = struct.pack(f">{1 + len(symbols)}I", len(symbols), *(offsets[number] for _, number in symbols))
        parts = [with_header(b"/", first + joined_names(symbols), b"0")] if indexed else []
        if microsoft:
            second = struct.pack(f"<{len(offsets) + 2}I", len(offsets), *offsets, len(by_name))
            second += struct.pack(f"<{len(by_name)}H", *(number + 1 for _, number in by_name))
            parts.append(with_header(b"/", second + joined_names(by_name), b"0"))
        if long_names:
            parts.append(with_header(LONG_NAMES, long_names, b"0"))
        return b"".join(parts)

    offsets = [len(SIGNATURE) + len(reserved_members([0] * len(members)))]
    for body in bodies:
        offsets.append(offsets[-1] + len(body))
    return b"".join([THIN_SIGNATURE if thin else SIGNATURE, reserved_members(offsets[:-1]), *bodies])


def shorten_names(members: list[NewMember], terminator: bytes, all_long: bool) -> tuple[dict[bytes, bytes], bytes]:
    """Return what each name's header says, and the table of the long ones."""
    header_names, long_names = {}, bytearray()
    for name in dict.fromkeys(member.name for member in members):
        if len(name) < NAME_FIELD.stop and b"/" not in name and not all_long:
            header_names[name] = name + b"/"
        else:
            header_names[name] = b"/%d" % len(long_names)
            long_names += name + terminator
    return header_names, bytes(long_names)


def joined_names(symbols: list[tuple[bytes, int]]) -> bytes:
    return b"".join(name + b"\0" for name, _ in symbols)


def with_header(name: bytes, data: bytes, mode: bytes) -> bytes:
    header = b"%-16s%-12d%-6d%-6d%-8s%-10d%s" % (name, 0, 0, 0, mode, len(data), HEADER_END)
    assert len(header) == HEADER_SIZE
    return header + data + b"\n" * (len(data) % 2)
