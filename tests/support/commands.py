"""Running tools. One that is missing fails the test."""

import fcntl
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ferrule-tests")
FERRULE_BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Result:
    status: int
    out: str
    err: str


@cache
def search_path():
    llvm = subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip()
    return os.pathsep.join([str(FERRULE_BIN), llvm, os.environ["PATH"]])


def run(*command, status=0, env=None, cwd=None):
    """Run a command from ferrule, LLVM 22 or the system. A status of None accepts any."""
    environment = {**os.environ, "PATH": search_path(), **(env or {})}
    # Files, because a background process that Wine starts would hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.run(
            list(map(str, command)),
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            timeout=300,
        )
        result = Result(process.returncode, *(read_back(file) for file in (out, err)))
    assert "Traceback (most recent" not in result.err, result.err
    assert status in (None, result.status), f"{command} exited with {result.status}\n{result.out}{result.err}"
    return result


def peak_memory(program, *arguments):
    """Run one of ferrule's commands, and return its largest resident size in bytes."""
    process = subprocess.Popen([FERRULE_BIN / program, *arguments])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_maxrss << 10


def read_back(file):
    file.seek(0)
    return file.read().decode(errors="replace").replace("\r\n", "\n")


@contextmanager
def cache_lock(name):
    """Let one test process at a time fill a part of the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / name


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name
