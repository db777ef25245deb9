"""Where to cut an archive or a large file into members, each of which is stored as an object of its own."""

from ferrule.core.errors import FormatError
from ferrule.formats.archive.reader import HEADER_SIZE, SIGNATURE, SIZE_FIELD, Archive
from ferrule.store.split.workshop import object_format

SLICE_SIZE = 16 << 20  # of a large file that is not split
SMALLEST_MEMBER = 1024  # a smaller one stays in its archive's glue
HEAD_SIZE = 64  # tells what a file is
Member = tuple[int, int, bytes]  # its start, end and name


def may_be_split(data: bytes) -> bool:
    """Every object has a zero near its start, so most text is ruled out at once."""
    return data.startswith(SIGNATURE) or (data.find(0, 0, HEAD_SIZE) >= 0 and object_format(data) is not None)


def slices(size: int) -> list[Member]:
    return [(at, min(at + SLICE_SIZE, size), b"%d" % at) for at in range(0, size, SLICE_SIZE)]


def archive_members(data: memoryview) -> list[Member]:
    """Return each member that is worth storing by itself. A damaged archive has none."""
    found = []
    try:
        for member in Archive(data).members():
            header = data[member.offset : member.offset + HEADER_SIZE]
            end = member.offset + HEADER_SIZE + int(bytes(header[SIZE_FIELD]))
            if len(member.data) >= SMALLEST_MEMBER:
                found.append((end - len(member.data), end, member.name or b"?"))
    except FormatError:
        return []
    return found
