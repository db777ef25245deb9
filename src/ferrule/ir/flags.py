"""The flags of llvm-link."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.ir.options import STANDARD_STREAM, Options

# Flags that set an option of the link
SWITCHES = {
    "S": "writes_text",
    "only-needed": "only_needed",
    "internalize": "internalize",
    "ignore-non-bitcode": "ignore_non_bitcode",
    "warn-odr": "warn_odr",
    "keep-struct-names": "keep_struct_names",
    "allow-duplicates": "allow_duplicates",
}
NEGATING_SWITCHES = {"disable-debug-info-type-map": "unique_debug_types", "disable-verify": "verify"}
COMMAND_SWITCHES = {"f", "v", "time", "suppress-warnings", "help", "h", "version"}
IGNORED_SWITCHES = {"color", "disable-lazy-loading", "preserve-bc-uselistorder", "preserve-ll-uselistorder"}
WITH_VALUE = {"o", "override", "threads"}
THIN_LTO_TESTING = {"import", "summary-index"}
TRUTH = {"": True, "1": True, "true": True, "0": False, "false": False}


class Command:
    def __init__(self, arguments: list[str]) -> None:
        self.options = Options()
        self.options.unique_debug_types = True
        self.switches: dict[str, bool] = {}
        words = iter(arguments)
        for word in words:
            name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
            if word == "--":
                self.options.inputs += words
            elif word == STANDARD_STREAM or not word.startswith("-"):
                self.options.inputs.append(word)
            elif name in WITH_VALUE:
                self.set_value(name, value if equals else next(words, ""))
            else:
                self.set_switch(word, name, value)

    def set_value(self, name: str, value: str) -> None:
        if not value:
            raise FerruleError(f"-{name} needs a value")
        if name == "o":
            self.options.output = value
        elif name == "override":
            self.options.overriding_inputs.append(value)
        elif value.isdecimal() and int(value) > 0:
            self.options.threads = int(value)
        else:
            raise FerruleError(f"--threads needs a number above zero, not '{value}'")

    def set_switch(self, word: str, name: str, value: str) -> None:
        if name in THIN_LTO_TESTING:
            raise FerruleError(f"--{name} is not supported: importing functions by a ThinLTO summary needs llvm-link")
        if name not in {*SWITCHES, *NEGATING_SWITCHES, *COMMAND_SWITCHES, *IGNORED_SWITCHES}:
            raise FerruleError(f"unknown flag {word}")
        if (is_on := TRUTH.get(value.lower())) is None:
            raise FerruleError(f"{word}: the value must be true or false")
        if name in SWITCHES:
            setattr(self.options, SWITCHES[name], is_on)
        elif name in NEGATING_SWITCHES:
            setattr(self.options, NEGATING_SWITCHES[name], not is_on)
        self.switches[name] = is_on
