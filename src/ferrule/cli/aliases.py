"""ferrule aliases: links to ferrule's commands, under the names that some compiler drivers insist on."""

from __future__ import annotations

import os
import shutil
import sys

from ferrule.cli.report import Reporter
from ferrule.core.errors import FerruleError, file_error

ALIASES = {"lld-link": "ferrule-link", "ld64.lld": "ld64.ferrule", "collect2": "ld.ferrule"}
HELP = f"""\
usage: ferrule aliases FOLDER

Makes {", ".join(ALIASES)} in a folder, as links to ferrule's linkers.
Give the folder to clang or MinGW GCC with -B."""


def run(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP)
        return
    if len(arguments) != 1:
        raise FerruleError(HELP.splitlines()[0])
    search_path = os.pathsep.join([os.path.dirname(os.path.abspath(sys.argv[0])), *os.get_exec_path()])
    for alias, command in ALIASES.items():
        if (target := shutil.which(command, path=search_path)) is None:
            raise FerruleError(f"cannot find {command}")
        make_link(os.path.join(arguments[0], alias), target)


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
    Reporter("ferrule aliases").run_and_exit(lambda: run(arguments))
