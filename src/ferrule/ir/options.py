"""What a link is asked to do."""

from __future__ import annotations

from ferrule.formats.bitcode.container import ModulePlace

STANDARD_STREAM = "-"


class Options:
    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.overriding_inputs: list[str] = []
        self.output = STANDARD_STREAM
        self.writes_text = False
        self.only_needed = False
        self.internalize = False
        self.unique_debug_types = False  # the command turns it on
        self.warn_odr = False
        self.keep_struct_names = False
        self.allow_duplicates = False
        self.ignore_non_bitcode = False
        self.verify = True  # what passes through LLVM for conversion
        self.threads: int | None = None


class Resolution:
    """A native linker's decisions, which replace the rules of linkage and comdats. Names are those of the IR."""

    def __init__(self) -> None:
        self.prevailing: dict[bytes, ModulePlace] = {}  # no other definition is emitted
        self.opaque: set[bytes] = set()  # these may not even be inlined from a definition that lost
        self.internal: set[bytes] = set()
        self.renamed: dict[bytes, bytes] = {}  # applies first, so the others hold the new names


class Input:
    """A module, and how to link it."""

    def __init__(
        self, place: ModulePlace, *, only_needed: bool = False, overrides: bool = False, internalize: bool = False
    ) -> None:
        self.place = place
        self.only_needed = only_needed
        self.overrides = overrides
        self.internalize = internalize
