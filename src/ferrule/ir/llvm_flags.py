"""Flags as LLVM's tools take them: with one dash or two, and a value after `=` or in the next argument."""

from __future__ import annotations

from ferrule.core.errors import FerruleError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}
LARGEST_NUMBER = (1 << 64) - 1
MOST_THREADS = 1 << 16


class LlvmFlags:
    """`switches` and `valued` are the names that a command takes. `name in flags` tells whether a switch is on."""

    def __init__(self, arguments: list[str], switches: Container[str], valued: Container[str]) -> None:
        self.switches: dict[str, bool] = {}  # the one that was given last comes last
        self.values: dict[str, list[str]] = {}
        self.paths: list[str] = []
        words = iter(arguments)
        for word in words:
            name, equals, value = self.spelled_out(word.removeprefix("-").removeprefix("-")).partition("=")
            if word == "--":
                self.paths += words
            elif word == "-" or not word.startswith("-"):
                self.paths.append(word)
            elif name in valued:
                if (given := value if equals else next(words, None)) is None:
                    raise FerruleError(f"{word} needs a value")
                self.values.setdefault(name, []).append(given)
            elif name not in switches:
                raise FerruleError(self.refusal_of(word, name))
            elif value.lower() in TRUTH:
                self.switches.pop(name, None)
                self.switches[name] = TRUTH[value.lower()]
            else:
                raise FerruleError(f"{word}: expected true or false")

    def spelled_out(self, flag: str) -> str:
        """Return the usual form of a flag, which has lost its dashes."""
        return flag

    def refusal_of(self, word: str, name: str) -> str:
        return f"unknown flag {word}"

    def __contains__(self, switch: str) -> bool:
        return self.switches.get(switch, False)

    def every(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def number(self, name: str, default: int = 0, most: int = LARGEST_NUMBER) -> int:
        return parse_number(name, self.text(name, str(default)), most)

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """The first choice is the default."""
        if (chosen := self.text(name, choices[0])) not in choices:
            raise FerruleError(f"--{name}={chosen}: expected {' or '.join(choices)}")
        return chosen


def parse_number(name: str, text: str, most: int = LARGEST_NUMBER) -> int:
    try:
        if 0 <= (number := int(text, 16 if text.startswith("0x") else 10)) <= most:
            return number
    except ValueError:
        pass
    raise FerruleError(f"--{name}={text}: expected a whole number of at most {most}")
