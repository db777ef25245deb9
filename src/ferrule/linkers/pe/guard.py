"""The tables that tell Windows which indirect transfers of control are legitimate.

SafeSEH lists an x86 image's exception handlers. Control flow guard lists the functions whose addresses are taken, the
places that `longjmp` returns to, and those where an exception resumes. Compilers name them by symbol index, in sections
of their own. Each table is a sorted list of RVAs, which the load configuration finds through a pair of symbols.
"""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import FormatError
from ferrule.formats.coff import constants as coff
from ferrule.formats.pe import load_configuration as config
from ferrule.formats.pe.headers import IMAGE_DLLCHARACTERISTICS_GUARD_CF, IMAGE_DLLCHARACTERISTICS_NO_SEH
from ferrule.linkers.pe.groups import LAST, SYMBOL_LIST
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.references import referenced_functions
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, FIRST_SECTION, FOLDED, LIVE
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_FUNCTION

Place = tuple[int, int]  # a section and an offset

ENTRY_SIZE = 4
GUARDED_ALIGNMENT = 16  # Windows marks valid targets in a bitmap of this granularity


class GuardTables:
    def __init__(self, link: Link, leaders: Column32 | None) -> None:
        self.link = link
        self.leaders = leaders
        self.tables: dict[int, set[Place]] = {}  # by the section that each will fill

    def add_safe_handlers(self) -> None:
        link = self.link
        objects = link.input_objects()
        if unsafe := [file for file in objects if not file.features & coff.FEATURE_SAFE_SEH]:
            if link.options.safe_handlers:  # by default, such an image just has no table
                link.diagnostics.errors += [f"/SAFESEH: {file} was not built for it" for file in unsafe]
            return
        handlers = self.listed(objects, b".sxdata")
        if not handlers or not link.symbols.find_defined(link.c_name(config.SYMBOL)):
            link.options.dll_characteristics |= IMAGE_DLLCHARACTERISTICS_NO_SEH
        self.add_table(b"__safe_se_handler", handlers)

    def add_control_flow_guard(self) -> None:
        link, options = self.link, self.link.options
        objects = link.input_objects()
        guarded = [file for file in objects if file.features & coff.FEATURE_GUARD_CF]
        functions = self.listed(guarded, b".gfids") | self.kept(self.entry_points())
        for file in objects:
            if not file.features & coff.FEATURE_GUARD_CF:  # so any function that it mentions may have its address taken
                with file.source:
                    functions |= self.kept(referenced_functions(file, link.architecture.pointer_size == 4))
        for section, _ in functions:
            link.sections.raise_alignment(section, GUARDED_ALIGNMENT)
        self.add_table(b"__guard_fids", functions)
        self.add_table(b"__guard_iat", self.listed(guarded, b".giats"))
        flags = config.IMAGE_GUARD_CF_INSTRUMENTED | config.IMAGE_GUARD_CF_FUNCTION_TABLE_PRESENT
        if "longjmp" in options.guard:
            flags |= config.IMAGE_GUARD_CF_LONGJUMP_TABLE_PRESENT
            self.add_table(b"__guard_longjmp", self.listed(guarded, b".gljmp"))
        if "ehcont" in options.guard:
            flags |= config.IMAGE_GUARD_EH_CONTINUATION_TABLE_PRESENT
            self.add_table(b"__guard_eh_cont", self.listed(objects, b".gehcont"))
        self.define_constant(b"__guard_flags", flags)
        options.dll_characteristics |= IMAGE_DLLCHARACTERISTICS_GUARD_CF
        if not link.symbols.find_defined(link.c_name(config.SYMBOL)):
            link.warn("control flow guard has no effect, since no input defines the load configuration")

    def entry_points(self) -> list[Place]:
        """Other images call these, and a delay-loaded import's slot starts out pointing at its thunk."""
        link, symbols = self.link, self.link.symbols
        exported = link.exports.symbol.to_list()
        callable_ones = [symbol for symbol in (link.entry, *exported) if symbols.flags[symbol] & IS_FUNCTION]
        places = [(symbols.section[symbol], symbols.value[symbol]) for symbol in callable_ones]
        return places + [(item.delay_thunk, 0) for item in link.imports if item.delay_thunk]

    def listed(self, objects: list[InputObject], name: bytes) -> set[Place]:
        sections, groups = self.link.sections, self.link.groups.all
        places = []
        for file in objects:
            for section in file.sections_in_role(SYMBOL_LIST):
                if groups[sections.group[section]].output_name == name and sections.state[section] == LIVE:
                    with file.source:
                        places += [file.target_of(index) for index in symbol_indices(file, section)]
        return self.kept(places)

    def kept(self, places: list[Place]) -> set[Place]:
        states = self.link.sections.state
        alive = (
            (section, offset)
            for section, offset in places
            if section >= FIRST_SECTION and states[section] in (LIVE, FOLDED)
        )
        leaders = self.leaders
        return {
            (leaders[section] if leaders and section < len(leaders) else section, offset) for section, offset in alive
        }

    def add_table(self, name: bytes, places: set[Place]) -> None:
        if places:
            link = self.link
            section = link.add_section(b".rdata", bytes(ENTRY_SIZE * len(places)), placement=LAST)
            self.tables[section] = places
            link.define(link.symbols.named(link.c_name(name + b"_table")), section)
            self.define_constant(name + b"_count", len(places))

    def define_constant(self, name: bytes, value: int) -> None:
        self.link.define(self.link.symbols.named(self.link.c_name(name)), ABSOLUTE_SECTION, value)

    def contents(self) -> dict[int, bytes]:
        """Return each table's bytes, once there are addresses."""
        rvas = self.link.sections.rva
        return {
            table: config.rva_table([rvas[section] + offset for section, offset in places])
            for table, places in self.tables.items()
        }


def symbol_indices(file: InputObject, section: int) -> list[int]:
    data = file.sections.read(section)
    indices = memoryview(data[: len(data) - len(data) % ENTRY_SIZE]).cast("I").tolist()
    if len(data) % ENTRY_SIZE or any(index >= len(file.symbol_ids) for index in indices):
        raise FormatError("a list of guarded symbols is damaged", offset=file.sections.data_offset[section])
    return indices
