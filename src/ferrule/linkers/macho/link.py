"""The Mach-O linker, as its list of passes."""

from __future__ import annotations

import os

from ferrule.core.errors import Diagnostics, FormatError
from ferrule.core.inputs import InputFiles, releasing
from ferrule.core.numbers import aligned
from ferrule.core.outputs import OutputFile, Outputs, recycling
from ferrule.core.timing import Timings
from ferrule.formats.macho.constants import MH_OBJECT
from ferrule.formats.macho.fat import SLICE_ALIGN, fat_header
from ferrule.formats.macho.header import fields
from ferrule.formats.macho.object import CPUTYPE, HEADER_SIZE_32
from ferrule.linkers.macho import complete, optimise
from ferrule.linkers.macho.defaults import check_options, find_architecture, for_architecture
from ferrule.linkers.macho.exports import Exports
from ferrule.linkers.macho.hints import Hints
from ferrule.linkers.macho.image import Image
from ferrule.linkers.macho.layout import Layout
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.options import Options, or_standard_output
from ferrule.linkers.macho.relocations import RelocationError
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.synthesis import Synthesis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.passes.relink.state import State


class LinkResult:
    """Holding on to this holds the links' memory, which a process that is about to exit need not free."""

    def __init__(self, links: list[Link], timings: Timings) -> None:
        self.seconds = timings.seconds
        self.total_seconds = timings.elapsed()
        self.memory = links


def link(options: Options, diagnostics: Diagnostics, notes: list[str]) -> LinkResult:
    """Write the outputs, or raise FerruleError and change no file.

    Warnings collect in `diagnostics`, and what -t, -why_load and -why_live have to say in `notes`.
    """
    check_options(options)
    timings, noted = start_timing(options), len(notes)
    if not options.relinks:
        return link_with_state(options, diagnostics, notes, timings, None)
    from ferrule.linkers.macho.relink.steps import link_incrementally

    def attempt(state: State | None) -> LinkResult:
        del notes[noted:]
        return link_with_state(options, diagnostics, notes, timings, state)

    return link_incrementally(options, diagnostics, attempt)


def link_with_state(
    options: Options, diagnostics: Diagnostics, notes: list[str], timings: Timings, state: State | None
) -> LinkResult:
    files = InputFiles(keeps_origins=state is not None)
    architectures = [find_architecture(name) for name in reversed(dict.fromkeys(reversed(options.architectures)))]
    links = [Link(options, each, diagnostics, files, notes) for each in architectures]
    if len(links) > 1:
        from ferrule.linkers.macho.slices import links_with_code

        links = links_with_code(links)
    dropped = [each.name for each in architectures if not any(each is kept.architecture for kept in links)]
    for each in links:
        each.options = for_architecture(options, each.architecture, diagnostics)
    with Outputs() as outputs:
        file = outputs.create(or_standard_output(options.output), executable=options.file_type != MH_OBJECT)
        for each in links:
            each.outputs = outputs
            timings.run(each.start_relinking, state)
        try:
            maps = link_slices(links, file, timings)
        finally:
            if options.reproduce:
                from ferrule.linkers.macho.reports import reproduce

                reproduce(links)
            files.check_unchanged()
        for relink in filter(None, (each.relink for each in links)):
            timings.run(relink.finish_relinking)
        if options.map_file:
            outputs.write(or_standard_output(options.map_file), os.fsencode(maps))
        if options.dependency_info or options.symbol_order_file or options.time_trace is not None:
            from ferrule.linkers.macho.reports import write_reports

            write_reports(links, outputs, timings)
        settle_warnings(options, diagnostics)
        if not options.hides_warnings:
            diagnostics.warnings += [f"no object is for -arch {name}, so the output lacks it" for name in dropped]
        with links[0].workers.sharing(releasing([file.source for each in links for file in each.objects])):
            timings.run(outputs.commit)
    for each in links if options.records_times else ():
        for path, time in each.kept_objects.items():
            os.utime(path, (time, time))
    return LinkResult(links, timings)


def start_timing(options: Options) -> Timings:
    if options.time_trace is None:
        return Timings()
    from ferrule.core.time_trace import TracedTimings

    return TracedTimings()


def link_slices(links: list[Link], file: OutputFile, timings: Timings) -> str:
    """Link for each processor, and return the text of the map file."""
    slices, maps = [], ""
    for each in links:
        start = aligned(max(file.size, 1), 1 << SLICE_ALIGN) if len(links) > 1 else 0
        try:
            maps += (run_merging_passes if each.options.file_type == MH_OBJECT else run_passes)(
                each, file, start, timings
            )
        except (RelocationError, FormatError) as error:
            from ferrule.linkers.macho.messages import explain_damage, explain_relocation

            raise (
                explain_damage(each, error) if isinstance(error, FormatError) else explain_relocation(each, error)
            ) from error
        cpu, subtype = fields(memoryview(os.pread(file.descriptor, HEADER_SIZE_32, start)), CPUTYPE, 2)
        slices.append((cpu, subtype, start, file.size - start))
    if len(links) > 1:
        file.write_at(0, fat_header(slices))
    return maps


def resolve_symbols(link: Link, timings: Timings) -> tuple[Loader, list[int]]:
    """The first passes, which `why` runs too. The list has the symbols that are errors if live code uses them."""
    run = timings.run

    loader = run(complete.load_inputs, link)
    run(complete.compile_bitcode, link, loader)
    run(complete.add_linker_symbols, link, loader)
    run(complete.merge_objc_categories, link, loader)
    # The set of objects is final.
    run(complete.allocate_commons, link)
    run(complete.define_aliases, link)
    run(complete.choose_exports, link)
    return loader, run(complete.settle_undefined, link)


def run_passes(link: Link, file: OutputFile, start: int, timings: Timings) -> str:
    run = timings.run

    with link.workers.meanwhile(recycling(link.options.output)):
        loader, undefined = resolve_symbols(link, timings)
    # Every symbol has its definition.

    with link.workers.meanwhile(link.relink.save_names if link.relink else None):
        unwinding = run(optimise.read_unwinding, link)
        run(optimise.strip_dead_atoms, link, unwinding)
    run(optimise.merge_and_fold, link, loader, unwinding)
    indirections = run(optimise.scan_references, link, unwinding)
    run(optimise.check_symbols, link, undefined)
    # The set of input atoms is final.

    layout = Layout(link)
    run(layout.gather_inputs)
    made = Synthesis(link, layout, indirections, unwinding)
    run(made.add_sections)
    exports = Exports(link.tables)
    run(exports.choose_live_exports)
    with link.workers.meanwhile(timings.deferred(exports.sort_exports), worthwhile=link.is_large):
        run(made.plan_unwinding)
        image = Image(link, made, exports, file, start)
        run(image.reserve_header)
        run(made.add_islands)
    with link.workers.meanwhile(timings.deferred(image.list_symbols), worthwhile=link.is_large):
        run(made.settle_addresses)
        # Addresses are final.

        hints = Hints(link.tables)
        if link.options.applies_hints and link.architecture.has_hints:
            run(hints.read_hints)
        fixups = run(image.encode_fixups)
    run(made.fill_sections)
    run(image.write_sections, fixups, hints)
    run(image.write_tables)
    run(image.sign)
    if not link.options.map_file:
        return ""
    from ferrule.linkers.macho.reports import MapFile

    return run(MapFile(made).text)


def run_merging_passes(link: Link, file: OutputFile, start: int, timings: Timings) -> str:
    """The passes of `-r`."""
    from ferrule.linkers.macho.relocatable import add_created_sections, merge_objects

    loader = timings.run(complete.load_inputs, link)
    timings.run(complete.compile_bitcode, link, loader)
    timings.run(add_created_sections, link, loader)
    timings.run(complete.define_aliases, link)
    timings.run(complete.choose_exports, link)
    timings.run(optimise.check_symbols, link, [])
    timings.run(merge_objects, link, file, start)
    return ""


def settle_warnings(options: Options, diagnostics: Diagnostics) -> None:
    diagnostics.warnings[:] = dict.fromkeys(diagnostics.warnings)
    if options.fatal_warnings and not options.hides_warnings:
        diagnostics.errors += diagnostics.warnings
    if options.fatal_warnings or options.hides_warnings:
        diagnostics.warnings.clear()
    diagnostics.checkpoint()
