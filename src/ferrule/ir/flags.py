"""The flags of llvm-link."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.ir.llvm_flags import MOST_THREADS, LlvmFlags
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


class Command(LlvmFlags):
    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments, {*SWITCHES, *NEGATING_SWITCHES, *COMMAND_SWITCHES, *IGNORED_SWITCHES}, WITH_VALUE)
        for name, values in self.values.items():
            if not all(values):
                raise FerruleError(f"-{name} needs a value")
        options = self.options = Options()
        options.inputs, options.overriding_inputs = self.paths, self.every("override")
        options.output = self.text("o", STANDARD_STREAM)
        options.threads = self.number("threads", most=MOST_THREADS) or None
        if self.every("threads") and not options.threads:
            raise FerruleError("--threads needs a number above zero")
        for name, option in SWITCHES.items():
            setattr(options, option, name in self)
        for name, option in NEGATING_SWITCHES.items():
            setattr(options, option, name not in self)

    def refusal_of(self, word: str, name: str) -> str:
        if name in THIN_LTO_TESTING:
            return f"--{name} is not supported: importing functions by a ThinLTO summary needs llvm-link"
        return super().refusal_of(word, name)
