"""The Windows linker, as its list of passes."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics
from ferrule.core.outputs import Outputs
from ferrule.core.timing import Timings
from ferrule.linkers.pe import complete, exports, imports, mingw, optional
from ferrule.linkers.pe.contents import copy_sections
from ferrule.linkers.pe.debug_directory import add_debug_directory
from ferrule.linkers.pe.defaults import completed
from ferrule.linkers.pe.image import Image, complete_tables, sign_image, write_image
from ferrule.linkers.pe.layout import arrange_sections, assign_addresses
from ferrule.linkers.pe.options import Options
from ferrule.linkers.pe.state import Link


class LinkResult:
    """Holding on to this holds the link's memory, which a process that is about to exit need not free."""

    def __init__(self, link: Link, timings: Timings) -> None:
        self.seconds = timings.seconds  # some passes overlap
        self.total_seconds = timings.elapsed()
        self.counts = link.counts
        self.memory = link


def link(options: Options, diagnostics: Diagnostics) -> LinkResult:
    """Write the outputs, or raise FerruleError and change no file. Warnings collect in `diagnostics`."""
    timings = Timings()
    with Outputs() as outputs:
        state = Link(completed(options), diagnostics, outputs)
        try:
            run_passes(state, timings)
        finally:
            state.files.check_unchanged()
        diagnostics.checkpoint()
        timings.run(outputs.commit)
    return LinkResult(state, timings)


def run_passes(link: Link, timings: Timings) -> None:
    run = timings.run

    loader = run(complete.load_inputs, link)
    run(complete.load_required_symbols, link, loader)
    # The set of input files is final.
    run(complete.allocate_commons, link)
    undefined = run(complete.resolve_undefined, link)
    run(optional.check_symbols, link, loader.resolver.duplicates, undefined)
    exported = run(exports.choose_exports, link)
    # Every symbol has its definition.

    file = link.outputs.create(link.output_path, executable=True)
    pdb = optional.start_pdb(link)
    with link.workers.meanwhile(timings.deferred(pdb.merge_types) if pdb else None):
        leaders = run(optional.strip_and_fold, link)
        run(imports.build_import_tables, link)
        debug_directory = run(add_debug_directory, link)
        run(mingw.build_runtime_tables, link)
        run(exports.build_export_table, link, exported)
        # The set of sections is final, but for the base relocations, which depend on addresses.

        layout = run(arrange_sections, link)
        run(assign_addresses, link, layout, leaders)
        # Addresses are final.

        contents = run(copy_sections, link, layout)
        image = Image(link, layout, contents.image, debug_directory, file)
        run(complete_tables, image)
        run(write_image, image)
        run(exports.write_export_files, link, exported)

    if pdb:
        run(pdb.plan_streams, layout, contents)
        with link.workers.meanwhile(timings.deferred(pdb.write_modules)):
            run(pdb.write_publics)
            run(pdb.write_contributions)
    run(sign_image, image, run(pdb.finish_pdb) if pdb else None)
    run(optional.write_map_files, image, exported)
