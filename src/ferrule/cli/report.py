"""How every command prints its outcome and exits."""

from __future__ import annotations

import os
import sys

from ferrule.core.errors import Diagnostics, FerruleError, file_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn, TextIO

INTERRUPTED = 130
BOLD, FAINT, RED, GREEN, MAGENTA, CYAN = "1", "2", "31", "32", "35", "36"


class Reporter:
    def __init__(self, program: str) -> None:
        self.program = program
        self.diagnostics = Diagnostics()
        self.error_limit = 0  # none
        self.verbose = False

    def run_and_exit(self, command: Callable[[], object]) -> NoReturn:
        """The process ends without freeing what the command returns: the system does that much faster."""
        status = 1
        errors: tuple[str, ...] = ()
        try:
            _result = command()
            status = 0
        except FerruleError as error:
            errors = error.messages
        except MemoryError:
            errors = ("out of memory",)
        except KeyboardInterrupt:
            status = INTERRUPTED
        except BrokenPipeError:
            pass
        except OSError as error:
            errors = (describe(error),)
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            pass
        except OSError as error:
            status, errors = 1, errors or (describe(error),)
        try:
            self.print_messages(errors)
            sys.stderr.flush()
        except OSError:
            pass
        os._exit(status)

    def print_messages(self, errors: tuple[str, ...]) -> None:
        shown = errors[: self.error_limit or None]
        lines = [f"loaded {source}" for source in self.diagnostics.loaded] if self.verbose else []
        lines += self.diagnostics.remarks if self.verbose else []
        lines = list(map(as_lines, lines))
        warning, error = paint("warning:", MAGENTA, sys.stderr), paint("error:", RED, sys.stderr)
        lines += [f"{warning} {as_lines(message)}" for message in self.diagnostics.warnings]
        lines += [f"{error} {as_lines(message)}" for message in shown]
        if len(shown) < len(errors):
            lines.append(f"{error} {len(errors) - len(shown)} more errors are not shown; an error limit of 0 shows all")
        for line in lines:
            print(f"{self.program}: {line}", file=sys.stderr)


def describe(error: OSError) -> str:
    """Engines name the file in their own errors, so this is nearly always a failure to print."""
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    """Only a terminal gets colour, and not one that has asked for none."""
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\033[{colour}m{text}\033[0m" if is_wanted and (stream or sys.stdout).isatty() else text


def as_text(name: str) -> str:
    """Keep a name from a file from starting a new line, or sending commands to the terminal."""
    return name if name.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)


def as_lines(message: str) -> str:
    """A message quotes names from files, but may have several lines of its own."""
    return "\n".join(map(as_text, message.split("\n")))


def print_bytes(data: bytes | bytearray | memoryview) -> None:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error("write", "to standard output", error) from error


def print_times(seconds: dict[str, float], total: float) -> None:
    for name, taken in [*seconds.items(), ("total", total)]:
        print(f"{name:<26}{taken * 1000:9.1f} ms {taken / total:6.1%}")
