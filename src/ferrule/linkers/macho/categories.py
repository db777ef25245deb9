"""Merging Objective-C categories, which saves the runtime from attaching them at each launch.

The categories of a class that the image defines go into the class. Those of any other class become one.

    category     name, class, instance methods, class methods, protocols, instance properties, class properties
    class        metaclass, superclass, cache, vtable, read-only part
    read-only    flags and sizes, ivar layout, name, methods, protocols, ivars, weak ivar layout, properties
    list         the size of an entry and a count, and the entries. One of protocols has a count, pointers and a null.

A class is left alone if it has a category with `+load`, or metadata that the compilers do not write.
"""

from __future__ import annotations

from ferrule.core.numbers import aligned
from ferrule.formats.macho.constants import S_ATTR_NO_DEAD_STRIP, S_CSTRING_LITERALS, S_REGULAR
from ferrule.formats.macho.object_writer import NewSection
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.members import OBJC_CLASS_PREFIX
from ferrule.linkers.macho.objc import add_hidden_object, new_object
from ferrule.linkers.macho.placement import leading_symbols
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import EXTERNAL, HAS_INNER_SYMBOLS, LIVE, PRIVATE_EXTERN, THUMB, UNLISTED

CATEGORY_PREFIX = b"__OBJC_$_CATEGORY_"
KNOWN_CATEGORIES = (CATEGORY_PREFIX, b"__CATEGORY_")  # as clang and Swift name them
CATEGORY_NAME = 0
CATEGORY_CLASS = 1
CLASS_READ_ONLY = 4
READ_ONLY_HEADER_SIZE = 12
LIST_HEADER_SIZE = 8
# For each list: its name, its word in a category, the words in an entry (0 for protocols), and the words that hold it
# in the read-only parts of the class and the metaclass, counted from the ivar layout.
LISTS_OF_CATEGORY = (
    (b"INSTANCE_METHODS_", 2, 3, (2, None)),
    (b"CLASS_METHODS_", 3, 3, (None, 2)),
    (b"PROTOCOLS_", 4, 0, (3, 3)),
    (b"PROP_LIST_", 5, 2, (6, None)),
    (b"CLASS_PROP_LIST_", 6, 2, (None, 6)),
)

Target = tuple[int, int, int]  # a symbol or 0, an atom, and an offset in the atom


class UnusualMetadataError(Exception):
    pass


class Metadata:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.word = link.architecture.word_size
        self.cursor = Relocations(link.tables)

    def pointers(self, atom: int) -> dict[int, Target]:
        return {offset: (symbol, target, start) for offset, symbol, target, start in self.cursor.listed(atom)}

    def whole(self, target: Target | None) -> int:
        if not target or not target[1] or target[2] or self.link.atoms.flags[target[1]] & HAS_INNER_SYMBOLS:
            raise UnusualMetadataError
        return target[1]

    def text(self, target: Target | None) -> bytes:
        return self.link.tables.bytes_of(target[1])[target[2] :].partition(b"\0")[0] if target else b""

    def listed_in(self, section: bytes) -> tuple[list[int], list[Target]]:
        atoms = self.link.atoms_of(self.link.groups_named(section)).to_list()
        return atoms, [target for atom in atoms for _, target in sorted(self.pointers(atom).items())]

    def by_class(self, categories: list[Target]) -> dict[Target | None, list[Target]]:
        groups: dict[Target | None, list[Target]] = {}
        for category in categories:
            owner = self.pointers(category[1]).get(category[2] + CATEGORY_CLASS * self.word)
            groups.setdefault(owner, []).append(category)
        return groups

    def read_only_field(self, index: int) -> int:
        return aligned(READ_ONLY_HEADER_SIZE, self.word) + index * self.word

    def read_only_parts(self, owner: Target) -> list[int]:
        """Return those of the class and its metaclass, or nothing for a class that is elsewhere or is Swift's."""
        try:
            own = self.pointers(self.whole(owner))
            meta = self.pointers(self.whole(own.get(0)))
            return [self.whole(each.get(CLASS_READ_ONLY * self.word)) for each in (own, meta)]
        except UnusualMetadataError:
            return []


class CategoryMerger(Metadata):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.writer = new_object(link)
        self.data = self.writer.add_section(b"__DATA", b"__objc_const", S_REGULAR, self.word.bit_length() - 1)
        self.names = self.writer.add_section(b"__TEXT", b"__objc_classname", S_CSTRING_LITERALS)
        self.replaced: dict[int, bytes] = {}  # atoms, and the names of their successors
        self.dropped: set[int] = set()
        self.label_count = 0
        self.symbols_by_atom = leading_symbols(link.tables)

    def merge(self, loader: Loader) -> None:
        lists, categories = self.listed_in(b"__objc_catlist")
        eager = {target[1] for target in self.listed_in(b"__objc_nlcatlist")[1]}
        for owner, own in self.by_class(categories).items():
            try:
                if owner and owner[0] and eager.isdisjoint(target[1] for target in own):
                    self.merge_class(owner, [self.whole(target) for target in own])
            except UnusualMetadataError:
                continue
        if self.dropped:
            self.finish(loader, lists, [target for target in categories if target[1] not in self.dropped])

    def merge_class(self, owner: Target, categories: list[int]) -> None:
        """All is read before anything is changed."""
        link = self.link
        if not all(link.symbols.name[self.symbols_by_atom[each]].startswith(KNOWN_CATEGORIES) for each in categories):
            raise UnusualMetadataError
        fields_of = [self.pointers(category) for category in categories]
        parts = self.read_only_parts(owner)
        if not parts and len(categories) < 2:
            return
        names = b"|".join(self.text(each.get(CATEGORY_NAME)) for each in fields_of)
        label = link.symbols.name[owner[0]].removeprefix(OBJC_CLASS_PREFIX) + b"(" + names + b")"
        plans = []
        for title, index, width, places in LISTS_OF_CATEGORY:
            sources = [self.whole(each[index * self.word]) for each in fields_of if index * self.word in each]
            holders = [
                (part, self.read_only_field(at)) for part, at in zip(parts, places, strict=False) if at is not None
            ]
            base = [self.whole(target) for part, at in holders[:1] if (target := self.pointers(part).get(at))]
            plans.append(
                (
                    CATEGORY_PREFIX + title + label,
                    index,
                    width,
                    sources,
                    base,
                    holders,
                    self.entries(sources, base, width),
                )
            )
        changes: dict[int, dict[int, bytes]] = {atom: {} for atom in parts or categories[:1]}
        for name, index, width, sources, base, holders, entries in plans:
            if sources:
                self.write_list(name, width, entries)
                self.dropped.update(sources)
                self.replaced |= dict.fromkeys(base, name)
                for atom, at in holders or [(categories[0], index * self.word)]:
                    changes[atom][at] = name
        if not parts:
            changes[categories[0]][CATEGORY_NAME] = self.new_label()
            self.writer.define(changes[categories[0]][CATEGORY_NAME], self.names, names + b"\0")
        for atom, pointers in changes.items():
            self.rewrite(atom, self.new_label() if parts else CATEGORY_PREFIX + label, pointers)
        self.dropped.update(categories if parts else categories[1:])

    def entries(self, sources: list[int], base: list[int], width: int) -> list[Target]:
        """The runtime takes the first entry that has a name, and a later category overrides an earlier one."""
        lists = [[target for _, target in sorted(self.pointers(atom).items())] for atom in sources + base]
        for atom, targets in zip(sources + base, lists, strict=True):
            if width and self.link.tables.bytes_of(atom)[:LIST_HEADER_SIZE] != self.list_header(width, len(targets)):
                raise UnusualMetadataError
        names = [self.text(target) for targets in lists for target in targets[::width]] if width else []
        if len(set(names)) < len(names):
            lists[: len(sources)] = reversed(lists[: len(sources)])
        return [target for targets in lists for target in targets]

    def list_header(self, width: int, pointer_count: int) -> bytes:
        if width == 0:
            return pointer_count.to_bytes(self.word, "little")
        return (width * self.word | pointer_count // width << 32).to_bytes(LIST_HEADER_SIZE, "little")

    def new_label(self) -> bytes:
        self.label_count += 1
        return b"l_merged_category$%d" % self.label_count

    def name_for(self, target: Target) -> bytes:
        symbol, atom, offset = target
        if not atom:
            return self.link.symbols.name[symbol]
        name = self.new_label()
        thumb = self.link.symbols.flags[symbol] & THUMB
        self.link.symbols.define(
            self.link.symbols.named(name), EXTERNAL | PRIVATE_EXTERN | UNLISTED | thumb, atom, offset
        )
        return name

    def write_pointers(self, name: bytes, section: NewSection, head: bytes, targets: list[Target], spare: int) -> None:
        start = self.writer.define(name, section, head + bytes((len(targets) + spare) * self.word)) + len(head)
        for position, target in enumerate(targets):
            self.writer.add_pointer(section, start + position * self.word, self.name_for(target))

    def write_list(self, name: bytes, width: int, targets: list[Target]) -> None:
        self.write_pointers(name, self.data, self.list_header(width, len(targets)), targets, width == 0)

    def rewrite(self, atom: int, name: bytes, changes: dict[int, bytes]) -> None:
        old = self.link.tables.bytes_of(atom)
        data = bytearray(old.ljust(aligned(max(len(old), max(changes, default=0) + self.word), self.word), b"\0"))
        pointers = {
            at: self.name_for(target) for at, target in self.pointers(atom).items() if at not in changes
        } | changes
        for at in pointers:
            data[at : at + self.word] = bytes(self.word)
        start = self.writer.define(name, self.data, bytes(data))
        for at in sorted(pointers):
            self.writer.add_pointer(self.data, start + at, pointers[at])
        self.replaced[atom] = name

    def finish(self, loader: Loader, old_lists: list[int], remaining: list[Target]) -> None:
        link = self.link
        if remaining:
            section = self.writer.add_section(b"__DATA", b"__objc_catlist", S_ATTR_NO_DEAD_STRIP, self.data.align)
            self.write_pointers(self.new_label(), section, b"", remaining, 0)
        add_hidden_object(link, loader, "merged categories", self.writer)
        for atom in (*self.dropped, *old_lists, *self.replaced):
            link.atoms.flags[atom] &= ~LIVE
        for atom, name in self.replaced.items():
            link.atoms.leader[atom] = link.symbols.atom[link.symbols.find(name)]
            if not name.startswith(b"l") and (old := self.symbols_by_atom[atom]):
                link.symbols.flags[old] |= UNLISTED
