"""The passes that decide which atoms go into the image, and what they need there."""

from __future__ import annotations

from ferrule.core.columns import Column8, Column32
from ferrule.formats.macho.constants import MH_EXECUTE, S_ATTR_PURE_INSTRUCTIONS, S_REGULAR, SECTION_TYPE
from ferrule.linkers.macho.fold import ALWAYS_FOLDED, FOLDED_IF_UNCOMPARED, NEVER_FOLDED, Folder, merge_literals
from ferrule.linkers.macho.frames import FrameReader, Frames, Pointers
from ferrule.linkers.macho.layout import output_name
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.options import Options, SectionName
from ferrule.linkers.macho.placement import batches_of_objects
from ferrule.linkers.macho.references import Indirections, ReferenceScanner
from ferrule.linkers.macho.resolve import follow_leaders, mark_bound_symbols
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.strip import GraphBuilder, find_roots, strip_unreachable
from ferrule.linkers.macho.tables import BOUND, LIVE, ROLE_PLAIN, ROLE_RECORDS, ROLE_STRINGS, ROLE_WORDS, USED
from ferrule.passes.graph import Graph


class Unwinding:
    def __init__(self, link: Link) -> None:
        self.frames = Frames(link.arena, len(link.atoms.section))
        self.pointers = Pointers(link.arena)


def read_unwinding(link: Link) -> Unwinding:
    late = link.tables.late_columns()
    link.workers.for_each(late, lambda each: each[0].expect_rows(each[1], 2 * each[1]), worthwhile=link.is_large)
    link.tables.extend_late_columns()
    unwinding = Unwinding(link)
    link.workers.pipeline(
        batches_of_objects(link.tables, link.order),
        lambda: FrameReader(link.tables, unwinding.frames, unwinding.pointers, link.architecture.dwarf_mode),
        worthwhile=link.is_large,
    )
    return unwinding


def graph_and_roots(link: Link, unwinding: Unwinding) -> tuple[Graph, Column32]:
    options = link.options
    graph = GraphBuilder(link.tables, unwinding.frames, unwinding.pointers).build(link.workers)
    keeps_exports = options.file_type != MH_EXECUTE or options.export_dynamic or options.exported is not None
    return graph, find_roots(link.tables, list(link.required), keeps_exports)


def strip_dead_atoms(link: Link, unwinding: Unwinding) -> None:
    options = link.options
    if not options.dead_strip:
        return
    graph, roots = graph_and_roots(link, unwinding)
    strip_unreachable(link.tables, graph, roots)
    if options.why_live:
        from ferrule.linkers.macho.messages import explain_liveness

        explain_liveness(link, graph, roots)


def merge_and_fold(link: Link, loader: Loader, unwinding: Unwinding) -> None:
    options, groups = link.options, link.resolver.groups
    numbers: dict[SectionName, int] = {}
    outputs, pools, policies = Column32(link.arena), Column32(link.arena, len(groups)), Column8(link.arena, len(groups))
    outputs.extend([numbers.setdefault(output_name(options, *group), len(numbers)) for group in groups])
    for number, (segment, name, flags, role) in enumerate(groups):
        if role == ROLE_WORDS or (role == ROLE_STRINGS and (options.merges_strings or name == b"__objc_methname")):
            pools[number] = outputs[number] + 1
        elif role in (ROLE_PLAIN, ROLE_RECORDS):
            policies[number] = folding_policy(options, (segment, name), flags)
    merge_literals(link.tables, link.order, pools)
    if any(policies.view()):
        folder = Folder(link.tables, unwinding.frames, policies, outputs)
        if options.icf.startswith("safe"):
            folder.keep_significant_addresses()
        folder.makes_thunks = options.icf == "safe_thunks"
        folder.fold(link.order, link.workers)
        if folder.twins:
            from ferrule.linkers.macho.thunks import add_thunks

            add_thunks(link, loader, folder.twins)
    if options.relative_method_lists and (lists := link.atoms_of(link.groups_named(b"__objc_const"))):
        from ferrule.linkers.macho.objc import make_method_lists_relative

        make_method_lists_relative(link, lists)
    follow_leaders(link.tables)


def folding_policy(options: Options, name: SectionName, flags: int) -> int:
    if name in ((b"__DATA", b"__cfstring"), (b"__DATA", b"__objc_classrefs")) and options.merges_strings:
        return ALWAYS_FOLDED
    if options.icf == "none":
        return NEVER_FOLDED
    if name in ((b"__DATA", b"__cfstring"), (b"__DATA", b"__objc_classrefs"), (b"__DATA", b"__objc_selrefs")):
        return ALWAYS_FOLDED
    if name == (b"__TEXT", b"__gcc_except_tab"):
        return ALWAYS_FOLDED
    is_code = flags & S_ATTR_PURE_INSTRUCTIONS and flags & SECTION_TYPE == S_REGULAR
    return FOLDED_IF_UNCOMPARED if is_code else NEVER_FOLDED


def scan_references(link: Link, unwinding: Unwinding) -> Indirections:
    options, architecture = link.options, link.architecture
    mark_bound_symbols(
        link.tables, options.interposable or (options.flat_namespace and options.file_type != MH_EXECUTE)
    )
    is_lazy = not options.chained_fixups and architecture.helper_header is not None
    indirections = Indirections(link.tables, len(architecture.stub.code), is_lazy, bool(options.pie))
    if options.file_type == MH_EXECUTE and link.symbols.flags[entry := link.symbols.find(options.entry)] & BOUND:
        indirections.add_stub(entry)
    batches = batches_of_objects(link.tables, link.order)
    link.workers.pipeline(batches, lambda: ReferenceScanner(indirections), worthwhile=link.is_large)
    for symbol in link.slotted:
        if link.atoms.flags[link.symbols.atom[symbol]] & LIVE:
            indirections.add_slot(symbol)
    indirections.add_personalities(unwinding.frames)
    return indirections


def check_symbols(link: Link, undefined: list[int]) -> None:
    used = [symbol for symbol in undefined if link.symbols.flags[symbol] & USED]
    if used or link.resolver.duplicates:
        from ferrule.linkers.macho import messages

        messages.report_duplicates(link)
        if used:
            messages.report_undefined(link, used)
    link.diagnostics.checkpoint()
