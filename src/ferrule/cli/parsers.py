"""What the subcommands of `ferrule` that read their arguments with argparse share."""

import argparse
import io
import sys

from ferrule import __version__

VERSION = f"ferrule {__version__}"


def new_parser(command: str, description: str, examples: str, usage: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"ferrule {command}", usage, description, examples, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=VERSION)
    return parser


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def print_any_name() -> None:
    """A symbol's name may have characters that the locale lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
