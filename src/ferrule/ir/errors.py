"""Saying which bitcode is at fault."""

from __future__ import annotations

from ferrule.core.errors import FerruleError, FormatError
from ferrule.core.inputs import Source


class LinkError(FerruleError):
    """Modules that cannot be linked together. The message names them."""


class Reading:
    """Within `with Reading(source):`, whatever is wrong with ids and sizes is taken to be about that source."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FormatError):
            raise self.source.explain(error) from error
        if isinstance(error, (IndexError, OverflowError, ValueError)):
            cause = "a record is too short, has an impossible number, or names something that is not there"
            raise FerruleError(f"{self.source}: {cause}") from error
        if isinstance(error, RecursionError):
            raise FerruleError(f"{self.source}: a type is nested too deeply to measure") from error
        if isinstance(error, FerruleError) and not isinstance(error, LinkError):
            raise FerruleError(f"{self.source}: {error}") from error
