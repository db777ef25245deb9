"""Making profiles, by hand and with real compilers, and comparing them with what llvm-profdata makes."""

import hashlib
import os
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.commands import cache_lock, run, write

IR, CONTEXT_SENSITIVE, ENTRY_FIRST, BYTE_COVERAGE, TEMPORAL = (1 << bit for bit in (56, 57, 58, 60, 63))
CALLS, SIZES, VTABLES = range(3)


def profdata(*arguments, **options):
    return run("ferrule-profdata", *arguments, **options)


def peer(*arguments, **options):
    return run("llvm-profdata", *arguments, **options)


def dump(path):
    """All that LLVM finds in a profile: its records, and the summaries that a compiler would read."""
    text = peer("merge", "--text", "--keep-vtable-symbols", path).out
    data = Path(path).read_bytes()
    version = int.from_bytes(data[8:12], "little")
    start = 8 * (5 + sum(version >= since for since in (8, 9, 10, 12)))
    summaries = data[start : start + 448 * (2 if data[15] & 2 else 1)] if data.startswith(b"\xfflprofi") else b""
    return text, summaries, peer("show", "--binary-ids", path).out


def assert_merges_like_peer(*arguments):
    profdata("merge", *arguments, "-o", "ours.profdata")
    peer("merge", "-j=1", *arguments, "-o", "theirs.profdata")
    assert dump("ours.profdata") == dump("theirs.profdata")
    assert profdata("merge", "--text", *arguments).out == peer("merge", "-j=1", "--text", *arguments).out


def version_of(path):
    return int(peer("show", "--profile-version", path).out.split()[-1])


def counts_in(path):
    """Return each function's counters, as LLVM reads them."""
    records = (record.strip().split("\n") for record in peer("merge", "--text", path).out.split("\n\n"))
    lines = ([line for line in record if line[:1] not in "#:"] for record in records)
    return {record[0]: list(map(int, record[3 : 3 + int(record[2])])) for record in lines if len(record) > 3}


def text_profile(path, header=":ir", **functions):
    records = (f"{name}\n7\n{len(counts)}\n" + "".join(f"{n}\n" for n in counts) for name, counts in functions.items())
    return write(path, f"{header}\n" + "\n".join(records))


def name_hash(name):
    return int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")


def padded(data):
    return data + bytes(-len(data) % 8)


def uleb(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + uleb(value >> 7)


def name_list(names):
    joined = "\1".join(names).encode()
    return uleb(len(joined)) + uleb(len(packed := zlib.compress(joined))) + packed if names else b""


def value_data(kinds, order="<"):
    body = b""
    for kind, sites in kinds.items():
        body += padded(struct.pack(f"{order}II", kind, len(sites)) + bytes(map(len, sites)))
        body += b"".join(struct.pack(f"{order}QQ", *pair) for site in sites for pair in site)
    return struct.pack(f"{order}II", 8 + len(body), len(kinds)) + body


@dataclass
class Function:
    name: str
    counters: list
    hash: int = 7
    address: int = 0
    bitmap: bytes = b""
    values: dict = field(default_factory=dict)


def raw_profile(functions, *, version=10, order="<", pointer=8, flags=IR, ids=(), vtables=(), values=None):
    """`vtables` are (name, address, size). `values` replaces the value data."""
    word, mask = "Q" if pointer == 8 else "I", (1 << 8 * pointer) - 1
    kinds = 3 if version >= 10 else 2
    layout = (
        f"{order}QQ{3 + (version >= 9) + (version >= 11)}{word}I{kinds}H{'2x' * (kinds == 3)}{'I' * (version >= 9)}"
    )
    counters_delta, bitmap_delta = -0x4000 & mask, 0x9000
    counter = "B" if flags & BYTE_COVERAGE else "Q"
    records = counters = bitmaps = b""
    for function in functions:
        pointers = [(counters_delta + len(counters) - len(records)) & mask, *[0] * (version >= 11)]
        pointers += [bitmap_delta + len(bitmaps) - len(records) & mask] * (version >= 9) + [function.address, 0]
        sites = [len(function.values.get(kind, ())) for kind in range(kinds)]
        sizes = [len(function.counters), *sites, *[len(function.bitmap)] * (version >= 9)]
        records += padded(struct.pack(layout, name_hash(function.name), function.hash, *pointers, *sizes))
        counters += struct.pack(f"{order}{len(function.counters)}{counter}", *function.counters)
        bitmaps += function.bitmap
    names, vtable_names = name_list([f.name for f in functions]), name_list([name for name, *_ in vtables])
    binary_ids = b"".join(struct.pack(f"{order}Q", len(item)) + padded(item) for item in ids)
    header = [0xFF6C70726F667281 if pointer == 8 else 0xFF6C70726F665281, version | flags, len(binary_ids)]
    header += [len(functions), 0, len(counters) // struct.calcsize(counter), -len(counters) % 8]
    header += [len(bitmaps), -len(bitmaps) % 8] * (version >= 9) + [1, 0, 0] * (version >= 11)
    header += [len(names), counters_delta, *[bitmap_delta] * (version >= 9), 0]
    header += [len(vtables), len(vtable_names)] * (version >= 10) + [kinds - 1]
    tables = b"".join(padded(struct.pack(f"{order}Q{word}I", name_hash(name), *rest)) for name, *rest in vtables)
    if values is None:
        values = b"".join(value_data(function.values, order) for function in functions if function.values)
    sections = [binary_ids, records, counters, bitmaps, b"uniform!" * (version >= 11), names, tables, vtable_names]
    return struct.pack(f"{order}{len(header)}Q", *header) + b"".join(map(padded, sections)) + values


def old_clang(release):
    """Return a function that runs an older clang, which is unpacked from Debian's packages."""
    with cache_lock(f"clang-{release}") as root:
        if not root.exists():
            packages = "clang-{0} libclang-cpp{0} libllvm{0} libclang-rt-{0}-dev libclang-common-{0}-dev"
            os.mkdir("packages")
            run("apt-get", "download", *packages.format(release).split(), cwd="packages")
            for package in Path("packages").iterdir():
                run("dpkg", "-x", package, f"{root}.part")
            os.rename(f"{root}.part", root)
    libraries = os.pathsep.join(map(str, [*root.glob("usr/lib/*-linux-gnu"), root / f"usr/lib/llvm-{release}/lib"]))
    return lambda *arguments, **options: run(
        root / f"usr/lib/llvm-{release}/bin/clang", *arguments, env={"LD_LIBRARY_PATH": libraries}, **options
    )


def record_runs(program, *arguments):
    """Run an instrumented program once for each argument, and return the raw files."""
    paths = [f"{program}-{argument}.profraw" for argument in arguments]
    for argument, path in zip(arguments, paths, strict=True):
        run(f"./{program}", argument, env={"LLVM_PROFILE_FILE": path})
    return paths
