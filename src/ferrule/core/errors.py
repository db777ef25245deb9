"""What can go wrong, and where a tool's warnings collect. Nothing here prints."""

from __future__ import annotations


class FerruleError(Exception):
    """A failure that the user can act on. Each message stands on its own."""

    def __init__(self, *messages: str) -> None:
        super().__init__(*messages)
        self.messages = messages

    def __str__(self) -> str:
        return "\n".join(self.messages)


class TooLargeError(FerruleError):
    """A number that does not fit its field. If it comes from an input, `Source` adds which."""


class FormatError(Exception):
    """Bytes that break their format's rules.

    A reader sees a span and does not know its file. It gives the place as an offset into the bytes that it
    was handed or, in compiled code, as a memory address. `Source.explain` turns either into a message.
    """

    def __init__(self, cause: str, *, offset: int | None = None, address: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.offset = offset
        self.address = address


class Diagnostics:
    """Gathers problems, so that one run reports as many as it can."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self.loaded: list[object] = []  # the inputs, in order, for a verbose run to show
        self.remarks: list[str] = []  # also for a verbose run

    def mark(self) -> tuple[int, int, int]:
        return len(self.warnings), len(self.errors), len(self.loaded)

    def rewind(self, mark: tuple[int, int, int]) -> None:
        """Forget what was found since a `mark`, because the work is starting again."""
        del self.warnings[mark[0] :], self.errors[mark[1] :], self.loaded[mark[2] :]

    def report(self, message: str, *, tolerated: bool) -> None:
        (self.warnings if tolerated else self.errors).append(message)

    def checkpoint(self) -> None:
        """Stop here if there have been errors."""
        if self.errors:
            raise FerruleError(*self.errors)


def file_error(action: str, path: str, error: OSError) -> FerruleError:
    return FerruleError(f"cannot {action} {path}: {error.strerror}")
