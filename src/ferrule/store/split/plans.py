"""Sorting the ranges of an ELF or a Mach-O object into the kinds that `ImageCoder` knows.

A plan may change from release to release, since each object keeps the one it was split by.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.errors import FormatError
from ferrule.core.span import Span, c_string, part, require, to_bytes, u32
from ferrule.formats.dwarf.abbreviations import UNIT_LENGTH_SIZE
from ferrule.formats.dwarf.line_programs import program_start
from ferrule.formats.dwarf.lists import MD5_SIZE, file_checksum_offsets
from ferrule.formats.elf.object import (
    RELA_SIZE,
    SH_FLAGS,
    SH_NAME,
    SH_TYPE,
    SHF_COMPRESSED,
    SHF_EXECINSTR,
    SHF_GROUP,
    SHF_STRINGS,
    SHT_GROUP,
    SHT_RELA,
    SHT_SYMTAB,
    ElfObject,
)
from ferrule.formats.macho.object import (
    RELOCATION_SIZE,
    SECTION_FLAGS,
    SECTION_NRELOC,
    SECTION_OFFSET,
    SECTION_RELOFF,
    MachObject,
    is_zero_fill,
)
from ferrule.store.split.image import SPECIAL, ImageCoder
from ferrule.store.split.tables import ROW_SIZES

# How much to take apart. When an object does not come back the same, the next lower depth is tried.
WITHOUT_DEBUG_INFO = 0
WITHOUT_TABLES = 1  # those that come back only if they are laid out as compilers do it
EVERYTHING = 2

SMALLEST_BODY = 24  # a shorter function costs less than the reference to its block
DEBUG_KINDS = {
    b"debug_str": "strings",
    b"debug_str_offs": "string offsets",
    b"debug_str_offsets": "string offsets",
    b"debug_info": "entries",
    b"debug_abbrev": "declarations",
    b"debug_line": "line programs",
    b"debug_loc": "lists",
    b"debug_loclists": "locations",
    b"debug_ranges": "lists",
    b"debug_rnglists": "ranges",
    b"debug_line_str": "texts",
    b"apple_names": "accelerators",
    b"apple_types": "accelerators",
    b"apple_namespac": "accelerators",
}
MACH_KINDS = {b"__text": "code", b"__cstring": "texts", b"__compact_unwind": "mach unwind"}
SIMPLER_KINDS = {
    "accelerators": "data",
    "locations": "lists",
    "ranges": "lists",
    "declarations": "abbreviations",
    "line programs": "line tables",
}
SINGLE_KINDS = (*SPECIAL, "abbreviations", "declarations", "frames")


def kind_at_depth(name: bytes, depth: int) -> str | None:
    kind = DEBUG_KINDS.get(name) if depth > WITHOUT_DEBUG_INFO else None
    return SIMPLER_KINDS.get(kind, kind) if kind and depth == WITHOUT_TABLES else kind


@cython.cfunc
def add(coder: ImageCoder, kind: str, start: int64_t, size: int64_t) -> cython.bint:
    """Add a range as this kind if it fits, and tell whether it did. If not, it becomes data."""
    is_taken = kind in SINGLE_KINDS and len(coder.ranges[kind].starts) > 0
    fits: cython.bint = not is_taken and size % ROW_SIZES.get(kind, 1) == 0
    # Tables are taken apart before anything claims them, so their overlaps would go unnoticed for long.
    require(coder.file.span(), 0, len(coder.ranges["line tables"].starts), b"very many line tables share their bytes")
    if kind == "line programs":
        add_line_programs(coder, start, size)
    elif kind == "line tables":
        add_line_tables(coder, start, size)
    elif size:
        coder.ranges[kind if fits else "data"].add(start, size)
    return fits


@cython.cfunc
def add_line_programs(coder: ImageCoder, start: int64_t, size: int64_t) -> None:
    section = coder.file.part(start, size)
    at: int64_t = 0
    while at < size:
        unit = part(section, at, UNIT_LENGTH_SIZE + u32(section, at))
        header_size = program_start(unit)
        require(unit, 0, header_size, b"a line table's header is longer than the table")
        add_line_tables(coder, start + at, header_size)
        coder.ranges["line programs"].add(start + at + header_size, unit.size - header_size)
        at += unit.size


@cython.cfunc
def add_line_tables(coder: ImageCoder, start: int64_t, size: int64_t) -> None:
    """The checksums of source files do not compress, but are the same in every object that includes them."""
    at = start
    for offset in file_checksum_offsets(coder.file.part(start, size)):
        coder.ranges["line tables"].add(at, start + offset - at)
        coder.ranges["bodies"].add(start + offset, MD5_SIZE)
        at = start + offset + MD5_SIZE
    coder.ranges["line tables"].add(at, start + size - at)


@cython.cfunc
def add_span(coder: ImageCoder, kind: str, span: Span) -> None:
    add(coder, kind, cython.cast(int64_t, span.data) - cython.cast(int64_t, coder.file.data), span.size)


def plan_macho(coder: ImageCoder, depth: int) -> None:
    file: MachObject = MachObject()
    file.read(coder.file.span())
    coder.forget_plan()
    for section in range(file.section_count):
        name = to_bytes(file.section_name(section))
        kind = kind_at_depth(name.removeprefix(b"__"), depth)
        if not is_zero_fill(file.section_field(section, SECTION_FLAGS)):
            start = file.section_field(section, SECTION_OFFSET)
            add(coder, kind or MACH_KINDS.get(name, "data"), start, file.section_size(section))
        size = RELOCATION_SIZE * file.section_field(section, SECTION_NRELOC)
        add(coder, "mach relocations", file.section_field(section, SECTION_RELOFF), size)
    if file.word_size == 8 and file.symbol_count:
        add_span(coder, "mach symbols", file.symbols)
        add_span(coder, "names", file.strings)


def plan_elf(coder: ImageCoder, depth: int) -> None:
    file: ElfObject = ElfObject()
    file.read(coder.file.span())
    if not file.is_relocatable:
        raise FormatError("not a relocatable file")
    coder.forget_plan()
    names: int64_t = 0
    for section in range(1, file.section_count):
        if file.field(section, SH_TYPE) == SHT_SYMTAB and file.word_size == 8 and not names:
            names = file.link(section)
            add(coder, "elf symbols", file.offset(section), file.size(section))
            add(coder, "names", file.offset(names), file.size(names))
    for section in range(1, file.section_count):
        if section != names and not (names and file.field(section, SH_TYPE) == SHT_SYMTAB):
            plan_elf_section(coder, file, section, depth)
    if names == file.names_section:
        add(coder, "elf sections", file.headers_offset, file.headers.size)
        add(coder, "predicted sections", file.headers_offset, file.headers.size)


@cython.cfunc
def debug_kind(file: ElfObject, section: int64_t, depth: int64_t) -> str | None:
    if file.field(section, SH_FLAGS) & (SHF_COMPRESSED | SHF_GROUP):
        return None
    return kind_at_depth(section_name(file, section).removeprefix(b".").removesuffix(b".dwo"), depth)


@cython.cfunc
def section_name(file: ElfObject, section: int64_t) -> bytes:
    return to_bytes(c_string(file.section_names, file.field(section, SH_NAME)))


@cython.cfunc
def plan_elf_section(coder: ImageCoder, file: ElfObject, section: int64_t, depth: int64_t) -> None:
    start, size, flags = file.offset(section), file.size(section), file.field(section, SH_FLAGS)
    if file.field(section, SH_TYPE) == SHT_RELA and file.word_size == 8:
        target = file.info(section)
        kind = debug_kind(file, target, depth)
        columns = "elf debug relocations" if kind else "elf relocations"
        is_added = size % RELA_SIZE == 0
        add(coder, "relocations" if depth == EVERYTHING and is_added else columns, start, size)
        if is_added and kind in ("entries", "string offsets"):
            coder.ranges["addends"].add(start, size)
            coder.ranges["patched"].add(file.offset(target), file.size(target))
    elif file.field(section, SH_TYPE) == SHT_GROUP:
        add(coder, "elf groups", start, size)
    elif flags & SHF_GROUP and size >= SMALLEST_BODY:
        add(coder, "bodies", start, size)
    elif flags & SHF_EXECINSTR:
        add(coder, "code", start, size)
    elif section_name(file, section) == b".eh_frame":
        add(coder, "frames", start, size)
    else:
        is_text: cython.bint = flags & (SHF_STRINGS | SHF_COMPRESSED) == SHF_STRINGS
        add(coder, debug_kind(file, section, depth) or ("texts" if is_text else "data"), start, size)
