"""ferrule: the toolchain that runs after the compiler."""

__version__ = "0.1.0"
