"""The libraries that only the server and buckets need."""

from collections.abc import Iterator
from contextlib import contextmanager

from ferrule.core.errors import FerruleError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise FerruleError(f"this needs {error.name}, which is missing: pip install 'ferrule[{extra}]'") from error
