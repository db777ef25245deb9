"""A pytest plugin that keeps the tests' calls of ferrule, with their files, as seeds in the folder $FUZZ_SEEDS.

A test is left as soon as it has made a few such calls, or when it starts anything slow.
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.fuzz.running import PROGRAMS

CALLS_PER_TEST = 3
LARGEST_FOLDER = 400_000
MOST_FILES = 60
QUICK_TOOLS = ("clang", "llvm-", "yaml2obj", "lld", "ld64.lld", "ld.lld", "opt", "gcc", "x86_64-", "i686-")


class Recorder:
    def __init__(self):
        self.folder = None  # of the test that is running
        self.calls = 0

    def audit(self, event, details):
        if event != "subprocess.Popen" or self.folder is None:
            return
        program, *arguments = map(str, details[1])
        if program in PROGRAMS and not details[2]:
            self.record(program, arguments)
        elif not program.startswith((*QUICK_TOOLS, "./")):
            pytest.skip("slow")

    def record(self, program, arguments):
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        if len(files) <= MOST_FILES and sum(path.stat().st_size for path in files) <= LARGEST_FOLDER:
            arguments = [argument.replace(str(self.folder), ".") for argument in arguments]
            call = json.dumps([program, *arguments])
            name = hashlib.sha256(f"{self.folder.name}{call}".encode()).hexdigest()[:12]
            seed = Path(os.environ["FUZZ_SEEDS"], name)
            shutil.rmtree(seed, ignore_errors=True)
            shutil.copytree(self.folder, seed / "files", symlinks=True, ignore=special_files)
            (seed / "call.json").write_text(call)
        self.calls += 1
        if self.calls == CALLS_PER_TEST:
            pytest.skip("recorded")


def special_files(folder, names):
    return [name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir())]


RECORDER = Recorder()
sys.addaudithook(RECORDER.audit)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    RECORDER.folder, RECORDER.calls = Path.cwd(), 0
    try:
        return (yield)
    finally:
        RECORDER.folder = None
