"""Text that is written piece by piece, to a file or to whatever stands for standard output."""

from __future__ import annotations

from ferrule.core.outputs import OutputFile, Outputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Sink = Callable[[bytes | memoryview], object]  # a view lasts only for the call

STANDARD_STREAM = "-"


def is_standard_output(path: str) -> bool:
    return path in (STANDARD_STREAM, "")


def write_stream(path: str, produce: Callable[[Sink], object], standard_output: Sink) -> None:
    """A file appears whole or not at all."""
    if is_standard_output(path):
        produce(standard_output)
        return
    with Outputs() as outputs:
        produce(appender(outputs.create(path)))
        outputs.commit()


def appender(file: OutputFile) -> Sink:
    def append(data: bytes | memoryview) -> None:
        file.grow(file.size + len(data))
        file.write_at(file.size - len(data), data)

    return append


def joined_lines(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])
