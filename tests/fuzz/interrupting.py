"""Run a command again and again, and make something go wrong at each of its calls to the system in turn.

    python -m tests.fuzz.interrupting MISHAP INPUT PROGRAM ARGUMENT...

The command's outputs start with `out`. Each must end up as it was before, or complete.
"""

import errno
import importlib
import itertools
import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.fuzz.running import PROGRAMS, Exit, leaving_by_exception

WRITES = ("pwrite", "write", "ftruncate", "posix_fallocate", "link", "replace", "rename", "copy_file_range")
OTHERS = ("open", "close", "fstat", "unlink")
OLD = b"the old output"


def full_disk(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


MISHAPS = {
    "full disk": (WRITES, full_disk),
    "ctrl-c": (WRITES + OTHERS, lambda _: signal.raise_signal(signal.SIGINT)),
    "kill": (WRITES + OTHERS, lambda _: signal.raise_signal(signal.SIGKILL)),
    "cut input": (WRITES + OTHERS, lambda path: os.truncate(path, 100)),
}


def start(call, mishap, path, step, report):
    names, strike = MISHAPS[mishap]
    steps = itertools.count()

    def watched(function):
        def call_it(*arguments, **keywords):
            if next(steps) == step:
                report.write(b"struck\n")
                strike(path)
            return function(*arguments, **keywords)

        return call_it

    for name in names:
        setattr(os, name, watched(getattr(os, name)))
    os.dup2(report.fileno(), sys.stderr.fileno())
    sys.argv = call
    importlib.import_module(PROGRAMS[call[0]]).main()


def attempt(*arguments):
    """Return the exit status, and what was printed."""
    with tempfile.TemporaryFile(buffering=0) as report:
        if (child := os.fork()) == 0:
            start(*arguments, report)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report.seek(0)
        return status, report.read().decode()


def outputs():
    return {path.name: path.read_bytes() for path in Path().glob("out*")}


def main(mishap, path, *call):
    sys.argv = list(call)
    with leaving_by_exception(), suppress(Exit):
        importlib.import_module(PROGRAMS[call[0]]).main()  # so that the children have nothing to import
    source, status = Path(path).read_bytes(), attempt(list(call), mishap, path, -1)
    complete, files = outputs(), set(os.listdir())
    assert status == (0, "") and complete, status
    for step in itertools.count():
        Path(path).write_bytes(source)
        for name in complete:
            Path(name).write_bytes(OLD)
        status, messages = attempt(list(call), mishap, path, step)
        if "struck" not in messages:
            break
        assert "Traceback" not in messages, messages
        assert all(data in (OLD, complete[name]) for name, data in outputs().items()), (step, messages)
        assert outputs() == complete if status == 0 else outputs().keys() == complete.keys(), (step, messages)
        if status and mishap in ("full disk", "cut input"):
            assert ("No space left" if mishap == "full disk" else path) in messages, (step, messages)
            assert set(os.listdir()) == files, (step, messages)
    print(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
