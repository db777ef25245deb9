"""A structural comparison of PDB files. It also runs by itself:

    python -m tests.support.pdb [--no-addresses] OURS.pdb THEIRS.pdb

Two PDBs are alike if they differ only in what a linker is free to choose: the numbers of streams and pages, the
order of the global records, offsets into string tables, and what the linker says about itself.
"""

import struct
import sys
from pathlib import Path

LINKERS_OWN_MODULE = b"* Linker *"
S_THUNK32, S_FILESTATIC, S_ARMSWITCHTABLE = 0x1102, 0x1153, 0x1159
DEBUG_S_LINES, DEBUG_S_FILECHKSMS = 0xF2, 0xF4
# Where each kind of symbol record has its six bytes of offset and section.
ADDRESS_FIELDS = {0x110F: 32, 0x1110: 32, 0x1103: 16, 0x1102: 16, 0x1105: 4, 0x1139: 4, 0x115E: 4}
ADDRESS_FIELDS |= {0x110C: 8, 0x110D: 8, 0x110E: 8, 0x1112: 8, 0x1113: 8, 0x1141: 8, 0x1142: 8, 0x1143: 12, 0x1145: 12}


def numbers(data):
    return memoryview(data).cast("I").tolist()


def records(data, start=0):
    while start < len(data):
        end = start + 2 + struct.unpack_from("<H", data, start)[0]
        yield data[start:end]
        start = end


def kind_of(record):
    return struct.unpack_from("<H", record, 2)[0]


def c_string(data, at):
    return data[at : data.index(b"\0", at)]


class Pdb:
    def __init__(self, path, *, addresses=True):
        self.addresses = addresses
        self.streams = self.read_streams(Path(path).read_bytes())
        self.guid = self.streams[1][12:28]
        self.names = self.streams[self.named_streams()[b"/names"]][12:]
        dbi = self.streams[3]
        self.globals_stream, self.publics_stream, self.records_stream = struct.unpack_from("<12xH2xH2xH", dbi)
        sizes, at, self.substreams = struct.unpack_from("<4I", dbi, 24), 64, []
        for size in sizes:
            self.substreams.append(dbi[at : at + size])
            at += size

    @staticmethod
    def read_streams(data):
        page_size, _, page_count, directory_size, _, map_page = struct.unpack_from("<6I", data, 32)
        assert len(data) == page_count * page_size
        used = set()

        def gather(pages, size):
            assert used.isdisjoint(pages) and all(page % page_size not in (1, 2) for page in pages)
            used.update(pages)
            return b"".join(data[page * page_size : (page + 1) * page_size] for page in pages)[:size]

        directory = numbers(gather(numbers(gather([map_page], 4 * -(-directory_size // page_size))), directory_size))
        streams, at = [], 1 + directory[0]
        for size in directory[1:at]:
            count = -(-size // page_size)
            streams.append(gather(directory[at : at + count], size))
            at += count
        return streams

    def named_streams(self):
        info = self.streams[1]
        size = struct.unpack_from("<I", info, 28)[0]
        table = numbers(info[32 + size :])
        at = 3 + table[2]
        pairs = table[at + 1 + table[at] :][: 2 * table[0]]
        return {c_string(info, 32 + name): stream for name, stream in zip(pairs[::2], pairs[1::2], strict=True)}

    def types(self, number):
        """Return the records, their hashes and the table of offsets."""
        stream = self.streams[number]
        hashes = self.streams[struct.unpack_from("<H", stream, 20)[0]]
        hash_at, hash_size, offsets_at, offsets_size = struct.unpack_from("<4I", stream, 32)
        return stream[56:], hashes[hash_at : hash_at + hash_size], hashes[offsets_at : offsets_at + offsets_size]

    def modules(self):
        """Yield each module's names, symbols, line subsections and files."""
        table, files = self.substreams[0], iter(self.source_files())
        at = 0
        while at < len(table):
            stream, symbols_size, _, lines_size = struct.unpack_from("<HIII", table, at + 34)
            name = c_string(table, at + 64)
            library = c_string(table, at + 65 + len(name))
            at = (at + 66 + len(name) + len(library) + 3) & ~3
            data = self.streams[stream] if stream != 0xFFFF else b""
            symbols = [self.normal_symbol(record) for record in records(data[:symbols_size], 4)]
            if name.lower().endswith(b".dll"):  # lld-link mixes the two kinds of slash in these
                library = library.replace(b"\\", b"/")
            if name.startswith(b"Import:"):  # the linkers' names differ in length, and so do the offsets after them
                symbols = [record[:4] + record[16:] for record in symbols if kind_of(record) == S_THUNK32]
            lines = list(self.subsections(data[symbols_size : symbols_size + lines_size]))
            yield name, library, symbols, lines, next(files)

    def normal_symbol(self, record):
        kind = kind_of(record)
        if kind == S_FILESTATIC:
            return record[:8] + c_string(self.names, numbers(record[8:12])[0]) + record[12:]
        if not self.addresses and kind in ADDRESS_FIELDS:
            return record[: ADDRESS_FIELDS[kind]] + record[ADDRESS_FIELDS[kind] + 6 :]
        return record[:4] if not self.addresses and kind == S_ARMSWITCHTABLE else record

    def subsections(self, data):
        at = 0
        while at < len(data):
            kind, size = struct.unpack_from("<II", data, at)
            body = data[at + 8 : at + 8 + size]
            at += 8 + (size + 3 & ~3)
            if kind == DEBUG_S_FILECHKSMS:
                yield from self.checksums(body)
            else:
                yield kind, body[6:] if kind == DEBUG_S_LINES and not self.addresses else body

    def checksums(self, body):
        at = 0
        while at < len(body):
            name, size = struct.unpack_from("<IB", body, at)
            yield at, c_string(self.names, name), body[at + 5 : at + 6 + size]
            at += 6 + size + 3 & ~3

    def source_files(self):
        table = self.substreams[3]
        count = struct.unpack_from("<H", table)[0]
        counts = struct.unpack_from(f"<{count}H", table, 4 + 2 * count)
        start = 4 + 4 * count
        offsets = iter(numbers(table[start : start + 4 * sum(counts)]))
        names = start + 4 * sum(counts)
        return [[c_string(table, names + next(offsets)) for _ in range(n)] for n in counts]

    def record_at(self, offset):
        return self.normal_symbol(next(records(self.streams[self.records_stream], offset)))

    def hash_table(self, data):
        """Return the buckets' layout, the records in order of search, and what follows the table."""
        entries_size, buckets_size = struct.unpack_from("<II", data, 8)
        found = [self.record_at(offset - 1) for offset in numbers(data[16 : 16 + entries_size])[::2]]
        end = 16 + entries_size + buckets_size
        return data[16 + entries_size : end], found, data[end:]

    def globals(self):
        return self.hash_table(self.streams[self.globals_stream])[:2]

    def publics(self):
        buckets, found, address_map = self.hash_table(self.streams[self.publics_stream][28:])
        return buckets, found, [self.record_at(offset) for offset in numbers(address_map)]

    def contributions(self, module_count):
        """Return those of the objects, by the section and offset at which they lie."""
        rows = struct.iter_unpack("<H2xIIIH2xI4x", self.substreams[1][4:])
        # lld-link's checksum of no bytes is all ones for some sections and zero for others.
        return [(*row[:5], row[5] % 0xFFFF_FFFF) for row in rows if row[4] < module_count]


def differences(our_path, their_path, *, addresses=True):
    """Yield a line for each way in which two PDBs differ."""
    ours, theirs = Pdb(our_path, addresses=addresses), Pdb(their_path, addresses=addresses)

    def compare(what, left, right):
        if left != right:
            pairs = zip(left, right, strict=False)
            first = next((pair for pair in pairs if pair[0] != pair[1]), None)
            yield f"{what}: {len(left)} against {len(right)}; first difference: {first!r:.600}"

    for name, number in (("TPI", 2), ("IPI", 4)):
        for part, left, right in zip(
            ("records", "hashes", "offsets"), ours.types(number), theirs.types(number), strict=True
        ):
            yield from compare(f"{name} {part}", left, right)
    object_count = 0
    for left, right in zip(ours.modules(), theirs.modules(), strict=True):
        object_count += left[0] != LINKERS_OWN_MODULE and not left[0].lower().endswith(b".dll")
        for number, part in enumerate(("name", "library", "symbols", "lines", "files")):
            if left[0] != LINKERS_OWN_MODULE or part != "symbols":
                yield from compare(f"{part} of {left[0].decode()}", left[number], right[number])

    (our_buckets, our_globals), (their_buckets, their_globals) = ours.globals(), theirs.globals()
    yield from compare("buckets of the globals", our_buckets, their_buckets)
    yield from compare("globals", our_globals, their_globals)
    parts = ("buckets of the publics", "publics", "publics by address")
    for part, left, right in zip(parts if addresses else parts[:2], ours.publics(), theirs.publics(), strict=False):
        yield from compare(part, left, right)
    if addresses:
        yield from compare(
            "section contributions", ours.contributions(object_count), theirs.contributions(object_count)
        )


if __name__ == "__main__":
    found = list(differences(*sys.argv[-2:], addresses="--no-addresses" not in sys.argv))
    print(*found[:20] or ["alike"], sep="\n")
    sys.exit(bool(found))
