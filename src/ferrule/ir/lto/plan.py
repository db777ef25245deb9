"""What a linker tells LTO: its settings, and how it resolved the symbols. Names are spelled as in object files."""

from __future__ import annotations

from ferrule.ir.lto.bitcode_file import BitcodeFile


class Settings:
    def __init__(self) -> None:
        self.library: str | None = None  # the path of libLTO
        self.library_flag = ""  # how the user gives that path
        self.level = 2
        self.cpu = ""
        self.jobs: int | None = None
        self.cache_folder: str | None = None
        self.cache_policy: dict[str, int] = {}  # from `parse_cache_policy`
        self.llvm_flags: list[str] = []
        self.position_independent = True
        self.merged_name = "lto.o"  # what messages and debug information call the object of full LTO


class Plan:
    def __init__(self, files: list[BitcodeFile]) -> None:
        self.files = files
        self.prevailing: dict[bytes, BitcodeFile] = {}
        self.preserved: set[bytes] = set()  # named by something other than these files
        self.interposed: set[bytes] = set()  # the linker will send their uses elsewhere, so none may be inlined
        self.interchangeable: set[bytes] = set()  # the definition that won is a comdat, so any other copy may stay

    def needs_full_lto(self, file: BitcodeFile) -> bool:
        """ThinLTO cannot be told a resolution. It would inline, or keep, a definition that has lost."""
        for symbol in file.symbols:
            if not symbol.is_defined:
                continue
            has_lost = self.prevailing.get(symbol.name) is not file
            if symbol.name in self.interposed or (
                has_lost and not (symbol.comdat and symbol.name in self.interchangeable)
            ):
                return True
        return not file.is_thin

    def partition(self) -> tuple[list[BitcodeFile], list[BitcodeFile]]:
        """Return the files for full LTO and those for ThinLTO."""
        full: list[BitcodeFile] = []
        thin: list[BitcodeFile] = []
        needs_whole_program = any(file.is_split for file in self.files)
        for file in self.files:
            (full if needs_whole_program or self.needs_full_lto(file) else thin).append(file)
        return full, thin

    def visible_names(self, units: list[list[BitcodeFile]]) -> set[bytes]:
        """Return what must stay global, given the groups of files that each become one object."""
        visible = self.preserved | self.interposed
        seen: set[bytes] = set()
        for unit in units:
            names = {symbol.name for file in unit for symbol in file.symbols}
            visible |= names & seen
            visible.update(symbol.name for file in unit for symbol in file.symbols if symbol.is_used)
            seen |= names
        return (visible | self.ambiguous_names()) & seen

    def ambiguous_names(self) -> set[bytes]:
        """The IR can spell a name in two ways, as `__imp_f` and a dllimport `f`. The optimiser sees no link between."""
        spellings: dict[bytes, bytes] = {}
        symbols = (symbol for file in self.files for symbol in file.symbols)
        return {
            symbol.name for symbol in symbols if spellings.setdefault(symbol.name, symbol.ir_name) != symbol.ir_name
        }
