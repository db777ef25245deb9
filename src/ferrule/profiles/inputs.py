"""The files that a merge is asked for: weights, folders, lists of files and lists of new names."""

from __future__ import annotations

import os
import stat

from ferrule.core.errors import FerruleError, file_error
from ferrule.core.inputs import read_text
from ferrule.profiles.streams import STANDARD_STREAM

MAX_WEIGHT = (1 << 64) - 1


class Input:
    def __init__(self, path: str, weight: int = 1) -> None:
        self.path = path
        self.weight = weight


def weighted_input(text: str) -> Input:
    """Parse `WEIGHT,FILE`."""
    weight, comma, path = (piece.strip() for piece in text.partition(","))
    weight = weight.lstrip("0")
    is_number = weight.isascii() and weight.isdigit() and len(weight) <= len(str(MAX_WEIGHT))
    if not (comma and is_number and int(weight) <= MAX_WEIGHT):
        raise FerruleError(f"{text}: expected WEIGHT,FILE, where the weight is a positive integer")
    return Input(path, int(weight))


def significant_lines(path: str) -> list[tuple[int, str]]:
    text = read_text("/dev/stdin" if path == STANDARD_STREAM else path)
    lines = enumerate((line.strip() for line in text.replace("\r\n", "\n").replace("\r", "\n").split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_input_list(path: str) -> list[Input]:
    """Each line is `FILE` or `WEIGHT,FILE`."""
    inputs = []
    for number, line in significant_lines(path):
        try:
            inputs.append(weighted_input(line) if "," in line and not os.path.exists(line) else Input(line))
        except FerruleError as error:
            raise FerruleError(f"{path}:{number}: {error}") from error
    return inputs


def read_renamings(path: str) -> list[tuple[bytes, bytes]]:
    """Each line is an old name and a new one."""
    renamings = []
    for number, line in significant_lines(path):
        names = os.fsencode(line).split()
        if len(names) != 2:
            raise FerruleError(f"{path}:{number}: expected an old name and a new name")
        renamings.append((names[0], names[1]))
    return renamings


def expand_folders(inputs: list[Input]) -> list[Input]:
    """Replace each folder with all files below it. A path that does not exist is an error in any failure mode."""
    files = []
    for item in inputs:
        try:
            is_folder = item.path != STANDARD_STREAM and stat.S_ISDIR(os.stat(item.path).st_mode)
            paths = files_below(item.path) if is_folder else [item.path]
        except OSError as error:
            raise file_error("open", error.filename, error) from error
        files += [Input(path, item.weight) for path in paths]
    return files


def files_below(folder: str) -> list[str]:
    paths = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            paths += files_below(entry.path)
        elif entry.is_file():
            paths.append(entry.path)
    return paths
