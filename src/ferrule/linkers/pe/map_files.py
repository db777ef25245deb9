"""Map files: link.exe's list of symbols (/MAP), and lld's list of sections (/LLDMAP, or MinGW's -Map)."""

from __future__ import annotations

import os
import time

from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.coff.export_list import ExportList
from ferrule.formats.coff.object import section_alignment
from ferrule.linkers.pe.image import Image
from ferrule.linkers.pe.layout import Layout
from ferrule.linkers.pe.listing import Listing
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import IS_FROM_LINKER, IS_IMPORT

MAX_U64 = (1 << 64) - 1


def write_map_files(image: Image, exports: ExportList) -> None:
    link = image.link
    listing = Listing(link)
    if path := link.options.map_file:
        link.outputs.write(path, b"\n".join([*SymbolMap(image, listing).lines(exports), b""]))
    if path := link.options.section_map_file:
        link.outputs.write(path, b"\n".join([*section_map(link, image.layout, listing), b""]))


class SymbolMap:
    def __init__(self, image: Image, listing: Listing) -> None:
        self.image = image
        self.link = image.link
        self.listing = listing
        self.starts = [0, *(output.rva for output in image.layout.outputs)]
        self.origins = [short_name(file.source.path, file.source.member) for file in self.link.objects]
        self.import_origins = {}
        for item in self.link.imports:
            for name in item.entry.defined_names():
                self.import_origins[name] = short_name(item.source.path, item.source.member)

    def lines(self, exports: ExportList) -> list[bytes]:
        link, listing, stamp = self.link, self.listing, self.image.headers.time_stamp
        when = "Repro mode" if link.options.reproducible else time.asctime(time.gmtime(stamp))
        rows = sorted(range(len(listing)), key=lambda row: (self.address(row), listing.name[row]))
        entry = self.place(link.symbols.section[link.entry], link.symbols.value[link.entry])
        return [
            b" %s\n" % os.fsencode(os.path.splitext(os.path.basename(link.output_path))[0]),
            b" Timestamp is %08x (%s)\n" % (stamp, when.encode()),
            b" Preferred load address is %016x\n" % link.image_base,
            b" Start         Length     Name                   Class",
            *self.group_lines(),
            b"\n  Address         Publics by Value              Rva+Base               Lib:Object\n",
            *(self.symbol_line(row) for row in rows if listing.symbol[row]),
            b"\n entry point at         %s\n\n Static symbols\n" % entry,
            *(self.symbol_line(row) for row in rows if not listing.symbol[row]),
            *(export_lines(exports) if link.options.map_exports else []),
        ]

    def group_lines(self) -> list[bytes]:
        lines = []
        for output in self.image.layout.outputs:
            for group in output.groups:
                rva, size = self.image.layout.extent([group])
                kind = b"CODE" if group.characteristics & IMAGE_SCN_MEM_EXECUTE else b"DATA"
                lines.append(b" %04x:%08x %08xH %-23s %s" % (output.number, rva - output.rva, size, group.name, kind))
        return lines

    def address(self, row: int) -> int:
        section = self.listing.section[row]
        start = 0 if section == ABSOLUTE_SECTION else self.link.image_base + self.link.sections.rva[section]
        return (start + self.listing.offset[row]) & MAX_U64

    def place(self, section: int, offset: int) -> bytes:
        number = self.link.sections.output[section]
        return b"%04x:%08x" % (number, self.link.sections.rva[section] + offset - self.starts[number])

    def symbol_line(self, row: int) -> bytes:
        listing = self.listing
        place = self.place(listing.section[row], listing.offset[row])
        return b" %s       %-26s %016x     %s" % (place, listing.name[row], self.address(row), self.origin(row))

    def origin(self, row: int) -> bytes:
        symbols, symbol, section = self.link.symbols, self.listing.symbol[row], self.listing.section[row]
        if section == ABSOLUTE_SECTION:
            return b"<absolute>"
        if not symbol:
            return self.origins[self.link.sections.file[section]]
        if symbols.flags[symbol] & (IS_IMPORT | IS_FROM_LINKER):
            return self.import_origins.get(self.listing.name[row], b"<linker-defined>")
        return self.origins[symbols.file[symbol]]


def short_name(path: str, member: str) -> bytes:
    name = os.path.basename(path)
    return os.fsencode(f"{os.path.splitext(name)[0]}:{os.path.basename(member)}" if member else name)


def export_lines(exports: ExportList) -> list[bytes]:
    lines = [b"\n Exports\n\n  ordinal    name\n"]
    for row in sorted(range(len(exports)), key=exports.ordinal.__getitem__):
        name = exports.target[row] if exports.symbol[row] else exports.name[row]
        lines.append(b"%9d    %s" % (exports.ordinal[row], name))
        if exports.symbol[row] and name != exports.exported_name[row]:
            lines.append(b"               exported name: %s" % exports.exported_name[row])
    return lines


def section_map(link: Link, layout: Layout, listing: Listing) -> list[bytes]:
    sections = link.sections
    rows_by_section: dict[int, list[int]] = {}
    for row in sorted(range(len(listing)), key=listing.offset.__getitem__):
        rows_by_section.setdefault(listing.section[row], []).append(row)
    lines = [b"Address  Size     Align Out     In      Symbol"]
    for output in layout.outputs:
        lines.append(
            b"%08x %08x %5d %s" % (output.rva, output.virtual_size, link.options.section_alignment, output.name)
        )
        for section in (layout.order[position] for group in output.groups for position in group.members):
            file, rva = link.objects[sections.file[section]], sections.rva[section]
            name = link.groups.all[sections.group[section]].name if file.is_synthetic else file.section_name(section)
            numbers = rva, sections.size[section], section_alignment(sections.characteristics[section])
            lines.append(b"%08x %08x %5d         %s:(%s)" % (*numbers, os.fsencode(str(file)), name))
            for row in rows_by_section.get(section, ()):
                shown = os.fsencode(link.display(listing.name[row]))
                lines.append(b"%08x 00000000     0                 %s" % (rva + listing.offset[row], shown))
    return lines
