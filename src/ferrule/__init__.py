"""ferrule: the toolchain that runs after the compiler."""

from ferrule import _finder

__version__ = "0.1.0"

_finder.install()
