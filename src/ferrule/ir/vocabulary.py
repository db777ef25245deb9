"""The short lists of names that each module numbers in its own way."""

from __future__ import annotations

from ferrule.formats.bitcode.constants import MODULE_CODE_GCNAME, MODULE_CODE_SECTIONNAME
from ferrule.formats.bitcode.module import Module
from ferrule.formats.bitcode.records import Records
from ferrule.formats.bitcode.renumbering import Renumbering

FIXED_SYNC_SCOPES = [b"singlethread", b""]
MAX_METADATA_KIND = 1 << 20


class Names(dict[bytes, int]):
    """Numbers names from zero as they are looked up."""

    def __missing__(self, name: bytes) -> int:
        return self.setdefault(name, len(self))

    def numbers_of(self, records: Records) -> list[int]:
        return [self[records.text(row, 0)] for row in range(len(records))]


class Vocabulary:
    def __init__(self) -> None:
        self.metadata_kinds = Names()
        self.bundle_tags = Names()
        self.sync_scopes = Names({name: number for number, name in enumerate(FIXED_SYNC_SCOPES)})
        self.sections = Names()
        self.collectors = Names()
        self.first_with_lists: dict[tuple[object, ...], Renumbering] = {}
        # For the current module. A global numbers these from one.
        self.section_numbers = [0]
        self.collector_numbers = [0]

    def begin_module(self, module: Module, ids: Renumbering) -> None:
        # Modules from one compiler nearly always have the same lists.
        lists = module.metadata_kinds.contents(), module.bundle_tags.contents(), module.sync_scopes.contents()
        first = self.first_with_lists.setdefault(lists, ids)
        if first is ids:
            self.number_lists(module, ids)
        ids.metadata_kinds, ids.bundle_tags, ids.sync_scopes = (
            first.metadata_kinds,
            first.bundle_tags,
            first.sync_scopes,
        )
        self.section_numbers[1:] = [self.sections[name] + 1 for name in module.all_texts(MODULE_CODE_SECTIONNAME)]
        self.collector_numbers[1:] = [self.collectors[name] + 1 for name in module.all_texts(MODULE_CODE_GCNAME)]

    def number_lists(self, module: Module, ids: Renumbering) -> None:
        for row in range(len(module.metadata_kinds)):
            kind = module.metadata_kinds.operand(row, 0)
            if len(ids.metadata_kinds) <= kind < MAX_METADATA_KIND:
                ids.metadata_kinds.add_zeros(kind + 1 - len(ids.metadata_kinds))
            ids.metadata_kinds[kind] = self.metadata_kinds[module.metadata_kinds.text(row, 1)]
        ids.bundle_tags.extend(self.bundle_tags.numbers_of(module.bundle_tags))
        ids.sync_scopes.extend(self.sync_scopes.numbers_of(module.sync_scopes) or list(range(len(FIXED_SYNC_SCOPES))))
