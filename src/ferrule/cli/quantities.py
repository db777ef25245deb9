"""Sizes, ages and counts as users write them."""

import argparse
import re
from collections.abc import Callable

SIZE_UNITS = {"": 1, "b": 1} | {
    letter + suffix: base ** (power + 1)
    for power, letter in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
AGE_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def quantity(units: dict[str, int], example: str, least: int = 0, most: int = 1 << 62) -> Callable[[str], int]:
    def parse(text: str) -> int:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
        if not found or found[2] not in units or not least <= float(found[1]) * units[found[2]] <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
        return int(float(found[1]) * units[found[2]])

    return parse


parse_size = quantity(SIZE_UNITS, "10G or 512MiB")
parse_age = quantity(AGE_UNITS, "30d or 12h")
