"""What a link that saves or reads a state does in place of a full link's steps.

Resolution, stripping, folding, layout and the tables of the whole program run as ever, and see the same tables. Only
the work on one object's bytes is saved: its scan, its types, its relocated sections and its module stream. A relink
recalls those, and patches the addresses and type indices that have moved. Whatever it cannot patch it does afresh.
"""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import Source
from ferrule.core.threads import with_scratch
from ferrule.linkers.pe.contents import Contents
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.relink.anchors import Anchors, positions_of_symbols
from ferrule.linkers.pe.relink.contents import SavedContents, recalled_address_fields
from ferrule.linkers.pe.relink.scans import Scans
from ferrule.linkers.pe.relink.sections import SavedSections, spare_ids
from ferrule.linkers.pe.relocate import RelocationTypes, Relocator, address_fields
from ferrule.linkers.pe.scan import Scanner
from ferrule.linkers.pe.state import Link
from ferrule.passes.relink.names import load_names, save_names
from ferrule.passes.relink.state import SMALL_OBJECT, Memo, State, with_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from ferrule.core.threads import Stages
    from ferrule.linkers.pe.debuginfo.merged_types import MergedTypes
    from ferrule.linkers.pe.debuginfo.modules import ModuleStages
    from ferrule.linkers.pe.debuginfo.type_sources import TypeSource
    from ferrule.linkers.pe.relink.types import SavedTypes

    Result = TypeVar("Result")


def link_incrementally(options: Options, diagnostics: Diagnostics, link: Callable[[State | None], Result]) -> Result:
    assert options.output, "completed() names the output"
    # A caller of the library can set options without flags, and these are the ones that records depend on.
    settings = [*options.command_line, repr((options.mingw, options.keep_dwarf, options.write_pdb, options.image_base))]
    return with_state(options.output, options.pdb_path if options.write_pdb else None, settings, diagnostics, link)


class Relink:
    def __init__(self, link: Link, state: State) -> None:
        self.link = link
        self.state = state
        self.memos: dict[Source, Memo] = {}
        self.ids: dict[Source, tuple[int, int]] = {}  # the first free id before each object, and its own first
        self.sections = SavedSections(link.sections, link.groups, state.shared)
        self.output_rvas = Column32(link.arena)  # as they were
        self.types: SavedTypes | None = None

    def load_tables(self) -> None:
        """Call this before there are any sections or symbols."""
        if not self.state.is_saving:
            load_names(self.state.shared, "names", self.link.symbols.names)
            self.sections.load()
            self.output_rvas.extend(self.state.shared.require("output rvas").cast("I").tolist())

    def note_on(self, source: Source, name: str) -> tuple[int, ...] | None:
        return None if self.state.is_saving else self.state.find(source, self.link.files).notes.get(name)

    def outline_of(self, source: Source) -> tuple[int, ...] | None:
        return self.note_on(source, "outline")

    def first_section_of(self, source: Source, first_free: int) -> int:
        if not self.state.is_saving:
            return max(first_free, *self.note_on(source, "ids") or (0,))
        previous = self.link.objects[-1] if self.link.objects else None
        spare = spare_ids(previous) if previous and len(previous.source.data) >= SMALL_OBJECT else 0
        self.ids[source] = first_free, first_free + spare
        return first_free + spare

    def blank_unclaimed(self, first: int, objects: list[InputObject]) -> None:
        """Clear the section table's new rows, from `first`, but for those of objects that have their old ids."""
        for file in objects:
            if (ids := self.note_on(file.source, "ids")) and ids[1] == file.first_section:
                self.link.sections.blank(first, ids[0])
                first = file.end_section
        self.link.sections.blank(first, len(self.link.sections))

    def save_tables(self) -> None:
        """Call this once all inputs are loaded, before any pass changes a section."""
        if self.state.is_saving:
            self.sections.save()
            save_names(self.state.shared, "names", self.link.symbols.names)

    def save_types(self) -> None:
        if self.state.is_saving and self.types:
            self.types.save()

    def recognise(self, source: Source) -> Memo:
        memo = self.memos[source] = self.state.memo_of(source, self.link.files)
        if memo.is_saving:
            memo.notes["ids"] = self.ids[source]
        return memo

    def memo_of(self, source: Source) -> Memo:
        return self.memos.get(source, self.state.nothing)

    def has_types_of(self, file: InputObject) -> bool:
        return not self.state.is_saving and "types" in self.memo_of(file.source).places

    def touched_sources(self) -> list[Source]:
        return [file.source for file in self.link.objects] if self.state.is_saving else self.state.in_pieces()

    def scans(self, scanner: Scanner) -> Scans:
        return Scans(scanner, self.sections, self.recognise)

    def address_fields(self, file: InputObject, types: RelocationTypes) -> Column32:
        fields = recalled_address_fields(file, self.memo_of(file.source))
        return address_fields(file, types) if fields is None else fields

    def copier(self, contents: Contents) -> Callable[[InputObject], None]:
        self.symbol_positions = positions_of_symbols(self.link.symbols, self.link.sections)
        if self.state.is_saving:
            self.state.shared.write("output rvas", contents.relocator.output_rvas.view())

        def copy(saved: SavedContents, file: InputObject) -> None:
            saved.copy_object(file, self.memo_of(file.source))

        return with_scratch(lambda: SavedContents(contents, self.new_anchors(contents.relocator), self.state), copy)

    def new_anchors(self, relocator: Relocator) -> Anchors:
        return Anchors(relocator.output_rvas, self.output_rvas, self.symbol_positions)

    def type_stages(self, merged: MergedTypes) -> Callable[[], Stages[TypeSource]]:
        from ferrule.linkers.pe.relink.types import RecallingTypeStages, SavedTypes, SavingTypeStages

        types = self.types = SavedTypes(merged, self.state.shared)
        stages = SavingTypeStages if self.state.is_saving else RecallingTypeStages
        return lambda: stages(self.link, types, self.memo_of)

    def module_stages(self, stages: ModuleStages) -> Stages[InputObject]:
        from ferrule.linkers.pe.relink.modules import SavedModuleStages

        assert self.types, "the types are merged first"
        return SavedModuleStages(stages, self.types, self.new_anchors(stages.relocator), self.memo_of)

    def finish(self) -> None:
        self.state.check_unchanged()
