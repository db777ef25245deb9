"""Starting and ending the process of `child`. Importing `subprocess` would add a tenth to a small link."""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SCRIPT = os.path.join(os.path.dirname(__file__), "child.py")
UNUSABLE_LIBRARY = 3  # as in the script, which is too slow to import
SIGKILL = 9


class Child:
    """Leaving its `with` block ends the process."""

    def __init__(self, library: str, version: int) -> None:
        its_input, own_output = os.pipe()
        own_input, its_output = os.pipe()
        self.requests, self.replies = open(own_output, "wb"), open(own_input, "rb")  # noqa: SIM115
        streams = [
            (os.POSIX_SPAWN_DUP2, each, number) for number, each in enumerate((its_input, its_output, its_output))
        ]
        command = [sys.executable, "-I", "-S", SCRIPT, library, str(version)]
        try:
            self.process = os.posix_spawn(sys.executable, command, os.environ, file_actions=streams)
        finally:
            os.close(its_input)
            os.close(its_output)

    def run(self, job: dict[str, object], modules: Iterable[bytes | bytearray | memoryview]) -> tuple[int, str]:
        """Return the exit status, and all that it printed."""
        try:
            with self.requests:
                marshal.dump(job, self.requests)
                for module in modules:
                    marshal.dump(module, self.requests)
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
