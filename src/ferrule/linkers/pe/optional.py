"""The passes that many links do without. Their code is imported only when it is needed, to keep start-up short."""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.timing import Timings
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_I386
from ferrule.formats.coff.export_list import ExportList
from ferrule.linkers.pe.groups import CALL_GRAPH, RESOURCES
from ferrule.linkers.pe.image import Image
from ferrule.linkers.pe.mingw import keep_personalities
from ferrule.linkers.pe.options import FOLD_NOTHING, Options
from ferrule.linkers.pe.references import find_references
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ferrule.core.inputs import Source
    from ferrule.linkers.pe.debuginfo.pdb import Pdb
    from ferrule.passes.relink.state import State


def start_relinking(link: Link, state: State | None) -> None:
    if state:
        from ferrule.linkers.pe.relink.steps import Relink

        link.relink = Relink(link, state)


def save_tables(link: Link) -> None:
    if link.relink:
        link.relink.save_tables()


def save_types(link: Link) -> None:
    if link.relink:
        link.relink.save_types()


def mapped_sources(link: Link) -> list[Source]:
    return link.relink.touched_sources() if link.relink else [file.source for file in link.objects]


def finish_relinking(link: Link) -> None:
    if link.relink:
        link.relink.finish()


def check_symbols(link: Link, duplicates: list[tuple[int, int, int, int]], undefined: list[int]) -> None:
    if undefined and link.options.mingw:  # like GNU ld, mind only those that are used
        used = {symbol for symbol, *_ in find_references(link, undefined, loaded_only=False)}
        undefined = [symbol for symbol in undefined if symbol in used or symbol in link.roots]
    if duplicates or undefined:
        from ferrule.linkers.pe.symbol_errors import report_duplicates, report_undefined

        report_duplicates(link, duplicates)
        report_undefined(link, undefined)
    link.diagnostics.checkpoint()


def strip_and_fold(link: Link) -> Column32 | None:
    """Return, if any were folded, the section that stands in for each."""
    leaders = strip_and_fold_sections(link)
    if not link.options.merge_string_tails:
        return leaders
    from ferrule.linkers.pe.literals import merge_literals

    return merge_literals(link, leaders)


def strip_and_fold_sections(link: Link) -> Column32 | None:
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


def build_resources(link: Link) -> None:
    options = link.options
    if link.resource_files or options.manifest == "embed" or link.groups.has_role(RESOURCES):
        from ferrule.linkers.pe import resources

        resources.build_resources(link)
    if options.manifest == "file" or (options.manifest is None and options.manifest_dependencies):
        from ferrule.linkers.pe.manifest import make_manifest

        link.outputs.write(options.manifest_file or f"{link.output_path}.manifest", make_manifest(options))


def build_guard_tables(link: Link, leaders: Column32 | None) -> Callable[[], dict[int, bytes]]:
    """Return the function that gives their contents, once there are addresses."""
    options = link.options
    has_handlers = link.architecture.machine == IMAGE_FILE_MACHINE_I386 and options.safe_handlers is not False
    if not options.guard and not has_handlers:
        return dict
    from ferrule.linkers.pe.guard import GuardTables

    tables = GuardTables(link, leaders)
    if has_handlers and (options.safe_handlers or not options.mingw):
        tables.add_safe_handlers()
    if options.guard:
        tables.add_control_flow_guard()
    link.diagnostics.checkpoint()
    return tables.contents


def choose_order(link: Link, leaders: Column32 | None) -> list[int]:
    options = link.options
    files = options.order_file, options.profile_order, options.call_graph_file, options.symbol_order_output
    if not any(files) and not link.groups.has_role(CALL_GRAPH):
        return link.string_literals
    from ferrule.linkers.pe import order

    return order.choose_order(link, leaders) + link.string_literals


def start_pdb(link: Link) -> Pdb | None:
    if not link.options.write_pdb:
        return None
    from ferrule.linkers.pe.debuginfo.pdb import Pdb

    assert link.options.pdb_path, "completed() names the PDB"
    return Pdb(link, link.options.pdb_path)


def write_map_files(image: Image, exports: ExportList) -> None:
    if image.link.options.map_file or image.link.options.section_map_file:
        from ferrule.linkers.pe import map_files

        map_files.write_map_files(image, exports)


def write_run_reports(link: Link, timings: Timings) -> None:
    options = link.options
    if options.input_list:
        from ferrule.linkers.pe.reproduce import input_list

        link.outputs.write(options.input_list, input_list(link))
    if options.time_trace is not None:
        from ferrule.core.time_trace import TracedTimings

        assert isinstance(timings, TracedTimings), "start_timing() sees to that"
        link.outputs.write(options.time_trace or f"{link.output_path}.time-trace", timings.trace("ferrule-link"))


def start_timing(options: Options) -> Timings:
    if options.time_trace is None:
        return Timings()
    from ferrule.core.time_trace import TracedTimings

    return TracedTimings()


def write_reproduction(link: Link) -> None:
    if link.options.reproduction:
        from ferrule.linkers.pe.reproduce import reproduce

        reproduce(link, link.options.reproduction)
