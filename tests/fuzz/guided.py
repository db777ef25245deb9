"""Fuzzing one format with Atheris: python -m tests.fuzz.guided FOLDER SCRATCH FORMAT SECONDS FLAG...

An input is the number of a case, in two bytes, and then the content of its file.
"""

import gc
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ferrule"]):
    from ferrule.core import arena, host
    from tests.fuzz.damage import MEMORY, limit_this_process
    from tests.fuzz.folder import Folder
    from tests.fuzz.running import Sandbox
    from tests.fuzz.seeds import content_of

NUMBER_SIZE = 2
RUNS_PER_COLLECTION = 256
LARGEST_GUARDED = 1 << 18


def fresh_block(size):
    """Give each small allocation its own memory from malloc, whose end AddressSanitizer watches."""
    if size > MEMORY:
        raise MemoryError
    return memoryview(bytearray(size)) if size <= LARGEST_GUARDED else host.fresh_memory(size)


def fuzz(folder, scratch, name, seconds, flags):
    cases = folder.cases()[name]
    corpus = folder.path / "corpus" / name
    if not corpus.exists():
        corpus.mkdir(parents=True)
        for number, case in enumerate(cases):
            (corpus / f"seed-{number}").write_bytes(number.to_bytes(NUMBER_SIZE, "little") + content_of(case))
    sandbox = Sandbox(tempfile.mkdtemp(dir=scratch), allows_children=False)

    runs = itertools.count()

    def attempt(data):
        number = next(runs)
        if time.process_time() > deadline:  # libFuzzer's own limit would count the time that others have the processor
            print(f"#{number}", file=sys.stderr, flush=True)
            os._exit(0)
        if number % RUNS_PER_COLLECTION == 0:
            gc.collect()  # the commands turn that off, since they soon exit
        case = cases[int.from_bytes(data[:NUMBER_SIZE], "little") % len(cases)]
        with sandbox.holding(case, data[NUMBER_SIZE:]):
            fault = sandbox.fault_of(case)
        if fault:
            folder.keep(fault, case, data[NUMBER_SIZE:])

    arena.fresh_block = fresh_block
    limit_this_process(limits_memory=False)  # AddressSanitizer reserves terabytes
    gc.freeze()
    deadline = time.process_time() + seconds
    atheris.Setup([sys.argv[0], *flags, f"-artifact_prefix={folder.findings}/{name}-", str(corpus)], attempt)
    with atheris.instrument_imports(include=["ferrule"]):
        atheris.Fuzz()


if __name__ == "__main__":
    fuzz(Folder(Path(sys.argv[1])), sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5:])
