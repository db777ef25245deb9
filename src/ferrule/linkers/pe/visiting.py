"""Running a task for each of thousands of objects."""

from __future__ import annotations

from cython.cimports.libc.stdint import int64_t

from ferrule.linkers.pe.input_object import InputObject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SECTIONS_PER_BATCH = 2000


def visit(objects: list[InputObject], task: Callable[[InputObject], object]) -> None:
    """Any damage that the task finds is blamed on the object that it was given."""
    for file in objects:
        try:
            task(file)
        except Exception:
            with file.source:  # only now, since entering it takes longer than many tasks do
                raise


def in_batches(objects: list[InputObject]) -> list[list[InputObject]]:
    """Small objects go together, since handing the GIL to another thread takes longer than they do."""
    batches: list[list[InputObject]] = []
    room: int64_t = 0
    file: InputObject
    for file in objects:
        if room <= 0:
            batches.append([])
            room = SECTIONS_PER_BATCH
        batches[-1].append(file)
        room -= file.end_section - file.first_section
    return batches
