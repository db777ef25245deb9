"""Gathering seeds from the tests, and sorting the files that each call reads by format."""

import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from ferrule.store.reading import MISFITS
from ferrule.store.split.workshop import object_format
from tests.fuzz import cache_entries
from tests.fuzz.running import Case
from tests.fuzz.store_parsers import unpacked
from tests.support.commands import ROOT

LARGEST_FILE = 120_000  # the smallest PDB has 18 pages
MOST_USES = 2  # of one content by one program
BY_START = {
    "archives": (b"!<arch>", b"!<thin>", b"\0\0\xff\xff\0\0", b"MZ"),
    "bitcode": (b"BC\xc0\xde", b"\xde\xc0\x17\x0b"),
    "dylibs": (b"\xca\xfe\xba", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"--- !tapi", b"---\n", b"{"),
    "pdb-and-resources": (b"Microsoft C/C++", b"\0\0\0\0\x20\0\0\0", b"<"),
}


def record(folder, *tests):
    """Run these tests as far as their calls of ferrule."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "tests.fuzz.recorder", "-p", "no:cacheprovider"]
    environment = {**os.environ, "FUZZ_SEEDS": str(folder.absolute())}
    subprocess.run([*command, *tests], cwd=ROOT, env=environment, check=False, stdout=subprocess.DEVNULL)


def format_of(call, data):
    program, kind = call[0], object_format(data)
    if program == "ferrule":
        return "images" if call[1] == "size" else "store-files"
    if kind:
        return "codeview" if kind == "coff" and b".debug$" in data else kind
    if program == "ferrule-profdata" or data[1:8] in (b"lprofi\x81", b"rforpl\xff"):
        return "profiles"
    return next((name for name, starts in BY_START.items() if data.startswith(starts)), "text")


def find_cases(folder, sandbox):
    """Run each seed as it is, to see what it reads. Return the cases of each format."""
    cases, uses, objects = defaultdict(list), defaultdict(int), set()
    for seed in sorted(folder.absolute().glob("*/call.json")):
        case = Case(str(seed.parent), json.loads(seed.read_text()), "")
        with sandbox.holding(case, None):
            status, _ = sandbox.run(case.call)
            read = sorted({os.path.relpath(os.fsdecode(path)) for path in sandbox.opened})
        for file in read if status == 0 else []:
            path = Path(case.seed, "files", file)
            if not file.startswith("..") and path.is_file() and 0 < path.stat().st_size <= LARGEST_FILE:
                data = path.read_bytes()
                uses[case.call[0], data] += 1
                if uses[case.call[0], data] <= MOST_USES and not file.endswith(".ll"):
                    cases[format_of(case.call, data)].append(case._replace(file=file))
                objects |= {data} if object_format(data) else set()
    for data in sorted(objects):
        cases["store-splitters"].append(inner_case(folder, "split", data))
        try:
            cases["store-joiners"].append(inner_case(folder, "join", unpacked(data)))
        except MISFITS:
            continue
    cases["cache-entries"] = [inner_case(folder, "entry", data) for data in cache_entries.samples()]
    return dict(cases)


def inner_case(folder, program, data):
    seed = folder.absolute() / f"{program}-{hashlib.sha256(data).hexdigest()[:12]}"
    (seed / "files").mkdir(parents=True, exist_ok=True)
    (seed / "files" / "input").write_bytes(data)
    return Case(str(seed), [program, "input"], "input")


def content_of(case):
    return Path(case.seed, "files", case.file).read_bytes()
