"""The passes that many links do without. Their code is imported only when it is needed, to keep start-up short."""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.formats.coff.export_request import ExportRequest
from ferrule.linkers.pe.image import Image
from ferrule.linkers.pe.mingw import keep_personalities
from ferrule.linkers.pe.options import FOLD_NOTHING
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.linkers.pe.debuginfo.pdb import Pdb


def check_symbols(link: Link, duplicates: list[tuple[int, int, int, int]], undefined: list[int]) -> None:
    if duplicates or undefined:
        from ferrule.linkers.pe.symbol_errors import report_duplicates, report_undefined

        report_duplicates(link, duplicates)
        report_undefined(link, undefined)
    link.diagnostics.checkpoint()


def strip_and_fold(link: Link) -> Column32 | None:
    """Return, if any were folded, the section that stands in for each."""
    options = link.options
    if not options.strip_unreferenced and options.fold == FOLD_NOTHING:
        return None
    from ferrule.linkers.pe.strip import build_graph, strip_unreferenced

    graph = build_graph(link)
    if options.strip_unreferenced:
        if options.mingw:
            keep_personalities(link)
        strip_unreferenced(link, graph)
    if options.fold == FOLD_NOTHING:
        return None
    from ferrule.linkers.pe.fold import fold_identical

    return fold_identical(link, graph)


def start_pdb(link: Link) -> Pdb | None:
    if not link.options.write_pdb:
        return None
    from ferrule.linkers.pe.debuginfo.pdb import Pdb

    return Pdb(link)


def write_map_files(image: Image, exports: list[ExportRequest]) -> None:
    if image.link.options.map_file or image.link.options.section_map_file:
        from ferrule.linkers.pe import map_files

        map_files.write_map_files(image, exports)
