"""What a linker tells LTO: its settings, and how it resolved the symbols. Names are spelled as in object files."""

from __future__ import annotations

from ferrule.ir.lto.bitcode_file import BitcodeFile, BitcodeSymbol

ONLY_IN_FULL_LTO = ("cs-profile-", "mattr", "code-model")  # LLVM's flags that libLTO's ThinLTO would ignore


class Settings:
    def __init__(self) -> None:
        self.library: str | None = None  # the path of libLTO
        self.library_flag = ""  # how the user gives that path
        self.level = 2
        self.code_level: int | None = None  # by default, the same but at least 2
        self.jobs: int | None = None
        self.cache_folder: str | None = None
        self.cache_policy: dict[str, int] = {}  # from `parse_cache_policy`
        self.llvm_flags: list[str] = []
        self.position_independent = True
        self.merged_name = "lto.o"  # what messages and debug information call the object of full LTO
        self.keeps_stages = False
        self.notes: list[str] | None = None  # for what LLVM prints on request; without it, that is a warning

    def value_of(self, name: str) -> str:
        """Return the last value of one of LLVM's flags, which follows `=` or is the next word."""
        value = ""
        for flag, following in zip(self.llvm_flags, [*self.llvm_flags[1:], ""], strict=False):
            given, equals, rest = flag.partition("=")
            if given in (f"-{name}", f"--{name}"):
                value = rest if equals else following
        return value

    def needs_full_lto(self) -> bool:
        return any(flag.lstrip("-").startswith(ONLY_IN_FULL_LTO) for flag in self.llvm_flags)


class Plan:
    def __init__(self, files: list[BitcodeFile]) -> None:
        self.files = files
        self.prevailing: dict[bytes, BitcodeFile] = {}
        self.preserved: set[bytes] = set()  # named by something other than these files
        self.interposed: set[bytes] = set()  # the linker will send their uses elsewhere, so none may be inlined
        self.harmless: set[BitcodeSymbol] = set()  # definitions that lost, but only to another copy of themselves
        self.final: set[bytes] = set()  # no other image can replace these, so code may reach them directly

    def needs_full_lto(self, file: BitcodeFile) -> bool:
        """ThinLTO cannot be told a resolution. It would inline, or keep, a definition that has lost.

        It also ignores a module's code model.
        """
        for symbol in file.symbols:
            if not symbol.is_defined:
                continue
            has_lost = self.prevailing.get(symbol.name) is not file
            if symbol.name in self.interposed or (has_lost and symbol not in self.harmless):
                return True
        return not file.is_thin or file.has_own_code_model()

    def partition(self, *, all_full: bool) -> tuple[list[BitcodeFile], list[BitcodeFile]]:
        """Return the files for full LTO and those for ThinLTO."""
        full: list[BitcodeFile] = []
        thin: list[BitcodeFile] = []
        needs_whole_program = all_full or any(file.is_split for file in self.files)
        for file in self.files:
            (full if needs_whole_program or self.needs_full_lto(file) else thin).append(file)
        return full, thin

    def divide_names(self, units: list[list[BitcodeFile]]) -> tuple[set[bytes], set[bytes]]:
        """Return what must stay global and what need not, given the groups of files that each become one object."""
        visible = self.preserved | self.interposed
        seen: set[bytes] = set()
        for unit in units:
            names = {symbol.name for file in unit for symbol in file.symbols}
            visible |= names & seen
            visible.update(symbol.name for file in unit for symbol in file.symbols if symbol.is_used)
            seen |= names
        visible |= self.ambiguous_names()
        return seen & visible, seen - visible

    def ambiguous_names(self) -> set[bytes]:
        """The IR can spell a name in two ways, as `__imp_f` and a dllimport `f`. The optimiser sees no link between."""
        spellings: dict[bytes, bytes] = {}
        symbols = (symbol for file in self.files for symbol in file.symbols)
        return {
            symbol.name for symbol in symbols if spellings.setdefault(symbol.name, symbol.ir_name) != symbol.ir_name
        }
