"""Cutting a Mach-O file, or each slice of a universal one, into pieces."""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.core.inputs import Source
from ferrule.core.names import printable
from ferrule.core.span import address_of
from ferrule.formats.macho import constants
from ferrule.formats.macho.commands import SectionHeader
from ferrule.formats.macho.fat import is_fat, read_slices
from ferrule.formats.macho.header import is_macho
from ferrule.formats.macho.image_reader import CPU_NAMES, FUNCTION_STARTS, ImageReader, size_in_file
from ferrule.formats.macho.object import LARGEST_ADDRESS
from ferrule.report.size.binary import NOT_A_BINARY, Binary, Owner, Region
from ferrule.report.size.macho_marks import mark_function_starts, mark_symbols
from ferrule.report.size.pieces import LINKER, UNKNOWN, Marks

LINKERS_TYPES = (
    constants.S_NON_LAZY_SYMBOL_POINTERS,
    constants.S_LAZY_SYMBOL_POINTERS,
    constants.S_SYMBOL_STUBS,
    constants.S_THREAD_LOCAL_VARIABLE_POINTERS,
    constants.S_INIT_FUNC_OFFSETS,
)
LINKERS_SECTIONS = (b"__stub_helper", b"__unwind_info", b"__objc_stubs")


def read_macho(source: Source) -> Binary:
    binary = Binary(source.data)
    binary.symbol_prefix = b"_"
    slices = list(read_slices(source.data).values()) if is_fat(source.data) else [source.data]
    if not slices or not all(map(is_macho, slices)):
        raise FormatError(NOT_A_BINARY)
    images = [ImageReader(data) for data in slices]
    starts = [address_of(data) - address_of(source.data) for data in slices]
    names = [CPU_NAMES.get(image.header.cpu, hex(image.header.cpu)) for image in images]
    binary.format = f"Mach-O {', '.join(names)}"
    regions = [Region("[universal header]", 0, min(starts))]
    for image, start, name in zip(images, starts, names, strict=True):
        suffix = f" ({name})" if len(images) > 1 else ""
        for region in regions_of(image, binary):
            regions.append(region._replace(name=region.name + suffix, offset=start + region.offset))
    binary.account_for(regions)
    if not binary.owners:
        binary.warnings.append(
            f"{source}: it has no debug map, so libraries and objects are unknown; compile with -g and do not strip"
        )
    return binary


def regions_of(image: ImageReader, binary: Binary) -> list[Region]:
    if image.header.file_type == constants.MH_OBJECT:
        raise FormatError("an object, not a linked program or library")
    if max([image.text_address, *(each.address + each.size for each in image.sections)]) >= LARGEST_ADDRESS:
        raise FormatError("a section's address or size is too large")
    marks = Marks(binary.arena, image.text_address)
    mark_symbols(marks, image.data, lambda path: binary.owner_number(owner_of(printable(path))))
    mark_function_starts(marks, image.table(FUNCTION_STARTS), image.header.cpu == constants.CPU_TYPE_ARM)
    marks.sort()
    return [
        Region("[headers]", 0, image.headers_size),
        *(section_region(section, marks) for section in image.sections),
        *(Region(f"[{name}]", offset, size) for name, offset, size in image.tables),
    ]


def section_region(section: SectionHeader, marks: Marks) -> Region:
    is_linkers = section.flags & constants.SECTION_TYPE in LINKERS_TYPES or section.name in LINKERS_SECTIONS
    name, owner = printable(section.segment + b"," + section.name), LINKER if is_linkers else UNKNOWN
    return Region(name, section.offset, size_in_file(section), owner, marks, section.address, section.size)


def owner_of(path: str) -> Owner:
    """The debug map names a member as `library(member)`."""
    library, parenthesis, member = path.removesuffix(")").rpartition("(")
    return Owner(library, member) if parenthesis and path.endswith(")") else Owner(path)
