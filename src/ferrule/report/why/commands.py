"""Telling which linker a command line is for. Nothing that it names is run, but for a compiler driver with -###."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from ferrule.core.arguments import split_gnu
from ferrule.core.errors import FerruleError, file_error

LINK, MINGW, MACHO = "link", "gnu", "darwin"  # as lld's -flavor names them
DRIVER = re.compile(r"(.+-)?(clang|clang\+\+|clang-cl|gcc|g\+\+|cc|c\+\+)(-[\d.]+)?(-posix|-win32)?")
NAMES = {
    LINK: re.compile(r"(ferrule-|lld-)?link(-\d+)?"),
    MACHO: re.compile(r"(.+-)?ld64(\..+)?"),
    MINGW: re.compile(r"(.+-)?(ld(\..+)?|collect2)"),
}
APPLE_FLAGS = {"-arch", "-platform_version"}
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".s")


def linker_line(command: list[str], environment: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the linker's flavour, and its arguments."""
    if not command:
        raise FerruleError("the link command is missing")
    if DRIVER.fullmatch(program_name(command[0])):
        command = ask_driver(command, environment)
    name, arguments = program_name(command[0]), command[1:]
    if arguments[:1] == ["-flavor"] and arguments[1:2] in ([LINK], [MINGW], [MACHO]):
        return arguments[1], arguments[2:]
    for flavour, pattern in NAMES.items():
        if pattern.fullmatch(name):
            return MACHO if flavour == MINGW and not APPLE_FLAGS.isdisjoint(arguments) else flavour, arguments
    raise FerruleError(
        f"{command[0]} is not a linker that ferrule stands in for, nor clang or GCC; "
        "start the command with ferrule-link, ld.ferrule or ld64.ferrule"
    )


def program_name(path: str) -> str:
    return os.path.basename(path).lower().removesuffix(".exe")


def ask_driver(command: list[str], environment: Mapping[str, str]) -> list[str]:
    """With -###, a driver prints its jobs, each after a space, and runs none."""
    if sources := [word for word in command[1:] if word.lower().endswith(SOURCES) and os.path.isfile(word)]:
        raise FerruleError(f"{sources[0]} would have to be compiled first; give a command that only links")
    try:
        asked = subprocess.run(
            [command[0], "-###", *command[1:]], env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise file_error("run", command[0], error) from error
    lines = os.fsdecode(asked.stderr).splitlines()
    jobs = [words for line in lines if line.startswith(" ") and (words := split_gnu(line))]
    links = [job for job in jobs if any(name.fullmatch(program_name(job[0])) for name in NAMES.values())]
    if asked.returncode or not links:
        complaints = [line for line in lines if "error" in line]
        raise FerruleError(f"{command[0]} gave no linker's command line", *complaints)
    return links[-1]
