"""Starting and ending the process of `child`. Importing `subprocess` would add a tenth to a small link."""

from __future__ import annotations

import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SCRIPT = "import sys; sys.path.append(sys.argv[1]); import child; child.serve(sys.argv[2], int(sys.argv[3]))"
UNUSABLE_LIBRARY = 3  # as in `child`, which is too slow to import
SIGKILL = 9


def fork(library: str, version: int, streams: tuple[int, ...], unwanted: tuple[int, ...]) -> int:
    """This saves starting Python, but is safe only with no other thread."""
    if process := os.fork():
        return process
    try:
        for descriptor in unwanted:
            os.close(descriptor)
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        from ferrule.ir.lto.child import serve

        serve(library, version)
    finally:
        os._exit(1)


def spawn(library: str, version: int, streams: tuple[int, ...], unwanted: tuple[int, ...]) -> int:
    command = [sys.executable, "-I", "-S", "-c", SCRIPT, os.path.dirname(__file__), library, str(version)]
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=actions)


class Child:
    """Leaving its `with` block ends the process."""

    def __init__(self, library: str, version: int) -> None:
        its_input, own_output = os.pipe()
        own_input, its_output = os.pipe()
        self.requests, self.replies = open(own_output, "wb"), open(own_input, "rb")  # noqa: SIM115
        try:
            start = spawn if _thread._count() else fork
            self.process = start(library, version, (its_input, its_output, its_output), (own_input, own_output))
        finally:
            os.close(its_input)
            os.close(its_output)

    def run(self, job: dict[str, object], modules: Iterable[bytes | bytearray | memoryview]) -> tuple[int, str]:
        """Return the exit status, and all that it printed."""
        try:
            with self.requests:
                marshal.dump(job, self.requests)
                for module in modules:
                    marshal.dump(len(module), self.requests)  # which could not take 2 GiB of bytes
                    self.requests.write(module)
        except BrokenPipeError:
            pass  # it has failed already, and says why
        message = self.replies.read().decode(errors="replace").strip()
        status, self.process = os.waitpid(self.process, 0)[1], 0
        return os.waitstatus_to_exitcode(status), message

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process:
            os.kill(self.process, SIGKILL)
            os.waitpid(self.process, 0)
        self.requests.close()
        self.replies.close()
