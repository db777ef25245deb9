"""Decoding linked Mach-O images with LLVM's tools, to compare two of them."""

import hashlib
import re
import struct
from pathlib import Path

from tests.support.commands import run

SECTION = re.compile(r"sectname (\S+)\s+segname (\S+)\s+addr (\S+)\s+size (\S+)\s+offset (\d+)")


def dump(path, *flags):
    return run("llvm-objdump", "--macho", *flags, path).out.partition("\n")[2]


def sections(path):
    """Return the address, size and bytes of each section, by "segment,name"."""
    data = Path(path).read_bytes()
    return {
        f"{segment},{name}": (int(address, 16), int(size, 16), data[int(offset) :][: int(size, 16) * bool(int(offset))])
        for name, segment, address, size, offset in SECTION.findall(dump(path, "--private-headers"))
    }


def symbols(path):
    rows = (line.split(maxsplit=2) for line in run("llvm-nm", "-U", path).out.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def unwind_rows(path):
    """Return the rows that change the encoding, and the LSDAs. Of two rows for one address, the empty one is dropped."""
    text = dump(path, "--unwind-info")
    rows = {}
    for address, encoding in re.findall(r"function offset=(\w+), encoding(?:\[\d+\])?=(\w+)", text):
        rows[address] = max(rows.get(address, ""), encoding)
    pairs = sorted(rows.items())
    changes = [row for row, before in zip(pairs, [("", ""), *pairs], strict=False) if row[1] != before[1]]
    return changes, re.findall(r"function offset=\w+, LSDA offset=\w+|personality\[\d\]: \w+", text)


def decoded(path):
    contents = sections(path)
    contents.pop("__TEXT,__unwind_info", None)
    return {
        **contents,
        "symbols": sorted(run("llvm-nm", "-apm", path).out.splitlines()),
        "stabs": [line for line in run("llvm-nm", "-ap", path).out.splitlines() if " - " in line],
        "fixups": sorted(dump(path, "--dyld-info", "--bind", "--weak-bind", "--lazy-bind", "--rebase").splitlines()),
        "exports": sorted(dump(path, "--exports-trie").splitlines()),
        "function starts": dump(path, "--function-starts", "--data-in-code").splitlines(),
        "libraries": dump(path, "--dylibs-used").splitlines(),
        "header": dump(path, "--private-header"),
        "unwinding": unwind_rows(path),
    }


def differences(path, other):
    ours, theirs = decoded(path), decoded(other)
    return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]


def has_valid_signature(path):
    data = Path(path).read_bytes()
    start = int(re.search(r"LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)", dump(path, "--private-headers"))[1])
    directory = data[start + struct.unpack_from(">I", data, start + 16)[0] :]
    hashes, _, _, count, limit = struct.unpack_from(">5I", directory, 16)
    expected = b"".join(hashlib.sha256(data[at : min(at + 4096, limit)]).digest() for at in range(0, limit, 4096))
    return limit == start and directory[hashes : hashes + 32 * count] == expected
