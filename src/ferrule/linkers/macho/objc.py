"""Objective-C's message stubs, and the image info that says how its metadata is to be read.

A call to `_objc_msgSend$selector` goes to a stub that loads the selector and jumps to `_objc_msgSend`.
"""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import MAX_U8
from ferrule.formats.macho.constants import (
    S_ATTR_NO_DEAD_STRIP,
    S_ATTR_PURE_INSTRUCTIONS,
    S_ATTR_SOME_INSTRUCTIONS,
    S_CSTRING_LITERALS,
    S_LITERAL_POINTERS,
)
from ferrule.formats.macho.object_writer import ObjectWriter
from ferrule.linkers.macho.arch.architecture import PCREL, TO_POINTER, TO_SELECTOR
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.method_lists import MethodLists
from ferrule.linkers.macho.relocations import Relocations
from ferrule.linkers.macho.state import InputObject, Link
from ferrule.linkers.macho.tables import EXTERNAL, PRIVATE_EXTERN, UNDEFINED, UNLISTED

SEND = b"_objc_msgSend"
STUB_PREFIX = SEND + b"$"
HAS_CATEGORY_CLASS_PROPERTIES = 1 << 6
SWIFT_VERSION_SHIFT = 8


def new_object(link: Link) -> ObjectWriter:
    return ObjectWriter(link.architecture.cpu, link.architecture.subtype, link.architecture.word_size)


def add_hidden_object(link: Link, loader: Loader, name: str, writer: ObjectWriter) -> None:
    """Load an object whose symbols stay out of the symbol table if their names start with `l`."""
    loader.add_own_object(name, writer).is_own = True
    for each in writer.definitions:
        if each.startswith(b"l"):
            link.symbols.flags[link.symbols.find(each)] |= UNLISTED


def existing_references(link: Link) -> dict[bytes, tuple[int, int]]:
    """Return the atom and offset of a reference to each selector that the inputs have."""
    cursor = Relocations(link.tables)
    found: dict[bytes, tuple[int, int]] = {}
    for atom in link.atoms_of(link.groups_named(b"__objc_selrefs")).to_list():
        for offset, _, target, start in cursor.listed(atom):
            found.setdefault(link.tables.bytes_of(target)[start:].partition(b"\0")[0], (atom, offset))
    return found


def add_message_stubs(link: Link, loader: Loader) -> None:
    architecture, symbols = link.architecture, link.symbols
    if link.options.objc_stubs not in architecture.objc_stubs:
        link.warn(f"-objc_stubs_{link.options.objc_stubs} is not available for {architecture.name}")
    if not architecture.objc_stubs:
        return
    code, align, holes = architecture.objc_stubs.get(link.options.objc_stubs) or architecture.objc_stubs["fast"]
    if holes[-1][2] == TO_POINTER:
        link.slotted.append(loader.require(SEND))
    loader.require(SEND)
    selectors = [symbols.name[each].removeprefix(STUB_PREFIX) for each in symbols.select(UNDEFINED, 0, STUB_PREFIX)]
    add_selectors(link, loader, selectors)
    writer = new_object(link)
    stubs = writer.add_section(b"__TEXT", b"__objc_stubs", S_ATTR_PURE_INSTRUCTIONS | S_ATTR_SOME_INSTRUCTIONS, align)
    for selector in selectors:
        start = writer.define(STUB_PREFIX + selector, stubs, code)
        for offset, kind, referent in holes:
            name = b"l_selector_reference$" + selector if referent == TO_SELECTOR else SEND
            writer.relocate(
                stubs, start + offset, name, kind, 4, is_relative=bool(architecture.relocations[kind][1] & PCREL)
            )
    add_hidden_object(link, loader, "Objective-C stubs", writer)


def add_selectors(link: Link, loader: Loader, selectors: list[bytes]) -> None:
    word_size = link.architecture.word_size
    existing = existing_references(link) if link.options.icf != "none" else {}
    writer = new_object(link)
    names = writer.add_section(b"__TEXT", b"__objc_methname", S_CSTRING_LITERALS)
    references = writer.add_section(b"__DATA", b"__objc_selrefs", S_LITERAL_POINTERS, word_size.bit_length() - 1)
    for selector in selectors:
        name, reference = b"l_selector$" + selector, b"l_selector_reference$" + selector
        if selector in existing:
            link.symbols.define(
                link.symbols.named(reference), EXTERNAL | PRIVATE_EXTERN | UNLISTED, *existing[selector]
            )
        else:
            writer.define(name, names, selector + b"\0")
            writer.add_pointer(references, writer.define(reference, references, bytes(word_size)), name)
    if writer.definitions:
        add_hidden_object(link, loader, "selectors", writer)


def make_method_lists_relative(link: Link, candidates: Column32) -> None:
    """As with the stubs, the inputs' selector references are shared only when folding."""
    references = Column32(link.arena)
    every = link.atoms_of(link.groups_named(b"__objc_selrefs")).to_list()
    references.extend([each for each in every if link.options.icf != "none" or link.object_of(each).is_own])
    flags, align = S_LITERAL_POINTERS | S_ATTR_NO_DEAD_STRIP, link.architecture.word_size.bit_length() - 1
    link.late_atoms.append(link.add_own_atom((b"__DATA", b"__objc_selrefs"), flags, 0, align))
    link.method_lists = MethodLists(link.tables, references, link.late_atoms[-1])
    link.method_lists.convert(candidates)


def merge_image_info(link: Link, sections: list[int]) -> bytes:
    swift: dict[int, InputObject] = {}
    common = HAS_CATEGORY_CLASS_PROPERTIES
    for section in sections:
        data, file = link.tables.sections.data[section], link.objects[link.tables.sections.file[section]]
        if len(data) < 8 or any(data[:4]):
            link.warn(f"{file}: __objc_imageinfo has a size or version that is not known")
            data = bytes(8)
        flags = int.from_bytes(data[4:8], "little")
        common &= flags
        if version := flags >> SWIFT_VERSION_SHIFT & MAX_U8:
            swift.setdefault(version, file)
    if len(swift) > 1:
        raise FerruleError(
            "Swift ABI versions differ: " + ", ".join(f"{file} has {each}" for each, file in swift.items())
        )
    return bytes(4) + (common | sum(swift) << SWIFT_VERSION_SHIFT).to_bytes(4, "little")
