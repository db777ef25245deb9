"""The Windows linker, as its list of passes."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import releasing
from ferrule.core.outputs import Outputs, recycling
from ferrule.core.timing import Timings
from ferrule.formats.pdb.page_sizes import PAGE_SIZES, PagesTooSmallError
from ferrule.linkers.pe import complete, exports, imports, mingw, optional
from ferrule.linkers.pe.contents import copy_sections
from ferrule.linkers.pe.debug_directory import add_debug_directory
from ferrule.linkers.pe.defaults import completed
from ferrule.linkers.pe.image import Image, complete_tables, sign_image, write_image
from ferrule.linkers.pe.layout import lay_out
from ferrule.linkers.pe.load import Loader
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.passes.relink.state import State


class LinkResult:
    """Holding on to this holds the link's memory, which a process that is about to exit need not free."""

    def __init__(self, link: Link, timings: Timings) -> None:
        self.seconds = timings.seconds  # some passes overlap
        self.total_seconds = timings.elapsed()
        self.counts = link.counts
        self.reports = link.reports
        self.memory = link


def link(options: Options, diagnostics: Diagnostics) -> LinkResult:
    """Write the outputs, or raise FerruleError and change no file. Warnings collect in `diagnostics`."""
    timings, mark = optional.start_timing(options), diagnostics.mark()
    sizes = [size for size in PAGE_SIZES if size >= options.pdb_page_size]
    for size in sizes[:-1]:  # only writing a PDB shows how large it is, and very few outgrow the first size
        try:
            return link_with_page_size(options, size, diagnostics, timings)
        except PagesTooSmallError:
            diagnostics.rewind(mark)
    return link_with_page_size(options, sizes[-1], diagnostics, timings)


def link_with_page_size(options: Options, page_size: int, diagnostics: Diagnostics, timings: Timings) -> LinkResult:
    def attempt(saved: State | None) -> LinkResult:
        with Outputs() as outputs:
            state = Link(completed(options), diagnostics, outputs)
            state.options.pdb_page_size = page_size
            try:
                timings.run(optional.start_relinking, state, saved)
                run_passes(state, timings)
                timings.run(optional.finish_relinking, state)
            finally:
                optional.write_reproduction(state)
                state.files.check_unchanged()
            diagnostics.checkpoint()
            with state.workers.sharing(releasing(optional.mapped_sources(state))):
                timings.run(outputs.commit)
        return LinkResult(state, timings)

    if not options.relinks:
        return attempt(None)
    from ferrule.linkers.pe.relink.steps import link_incrementally

    return link_incrementally(completed(options), diagnostics, attempt)


def resolve_symbols(link: Link, timings: Timings) -> tuple[Loader, list[int]]:
    """The first passes, which `why` runs too. The list has the symbols that nothing defines."""
    loader = timings.run(complete.load_inputs, link)
    timings.run(complete.load_required_symbols, link, loader)
    # The set of input files is final.
    timings.run(complete.allocate_commons, link)
    return loader, timings.run(complete.resolve_undefined, link)


def run_passes(link: Link, timings: Timings) -> None:
    run = timings.run

    with link.workers.meanwhile(recycling(link.output_path, link.options.pdb_path)):
        loader, undefined = resolve_symbols(link, timings)
    run(optional.check_symbols, link, loader.resolver.duplicates, undefined)
    exported = run(exports.choose_exports, link)
    # Every symbol has its definition.

    file = link.outputs.create(link.output_path, executable=True)
    pdb = optional.start_pdb(link)
    with link.workers.meanwhile(timings.deferred(pdb.merge_types) if pdb else None):
        run(optional.save_tables, link)
        leaders = run(optional.strip_and_fold, link)
        run(imports.build_import_tables, link)
        debug_directory = run(add_debug_directory, link)
        guard_contents = run(optional.build_guard_tables, link, leaders)
        run(optional.build_resources, link)
        run(mingw.build_runtime_tables, link)
        run(exports.build_export_table, link, exported)
        # The set of sections is final, but for range thunks and base relocations, which depend on addresses.

        first_sections = run(optional.choose_order, link, leaders)
        layout = run(lay_out, link, first_sections, leaders)
        # Addresses are final.

        contents = run(copy_sections, link, layout)
        image = Image(link, layout, contents.image, debug_directory, file)
        run(complete_tables, image, guard_contents())
        run(write_image, image)
        run(exports.write_export_files, link, exported)
        if pdb:
            run(pdb.list_contents, layout, contents)

    if pdb:
        run(pdb.check_definitions)
        run(pdb.plan_streams)
        with link.workers.meanwhile(timings.deferred(pdb.write_modules)):
            run(optional.save_types, link)
            run(pdb.write_publics)
        with link.workers.meanwhile(timings.deferred(pdb.index_globals)):
            run(pdb.write_contributions)
            run(pdb.finish_dbi)
    run(sign_image, image, run(pdb.finish_pdb) if pdb else None)
    run(optional.write_map_files, image, exported)
    optional.write_run_reports(link, timings)
