"""ferrule aliases: links to ferrule's commands, under the names that some compiler drivers insist on."""

from __future__ import annotations

import argparse
import os
import shutil
import sys

from ferrule.cli.parsers import new_parser
from ferrule.cli.report import Reporter
from ferrule.core.errors import FerruleError, file_error

ALIASES = {"lld-link": "ferrule-link", "ld64.lld": "ld64.ferrule", "collect2": "ld.ferrule"}
DESCRIPTION = f"Make {', '.join(ALIASES)} in a folder, as links to ferrule's linkers."
EXAMPLES = "Give the folder to clang or MinGW GCC with -B. The manual is docs/build-tools.md."


def make_parser() -> argparse.ArgumentParser:
    parser = new_parser("aliases", DESCRIPTION, EXAMPLES)
    parser.add_argument("folder", metavar="FOLDER")
    return parser


def run(folder: str) -> None:
    search_path = os.pathsep.join([os.path.dirname(os.path.abspath(sys.argv[0])), *os.get_exec_path()])
    for alias, command in ALIASES.items():
        if (target := shutil.which(command, path=search_path)) is None:
            raise FerruleError(f"cannot find {command}")
        make_link(os.path.join(folder, alias), target)


def make_link(path: str, target: str) -> None:
    """Only an alias from before is replaced, never the real tool of that name."""
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.islink(path) and os.path.basename(os.readlink(path)) == os.path.basename(target):
            os.unlink(path)
        os.symlink(target, path)
    except OSError as error:
        raise file_error("make", path, error) from error


def main(arguments: list[str]) -> None:
    folder = make_parser().parse_args(arguments).folder
    Reporter("ferrule aliases").run_and_exit(lambda: run(folder))
