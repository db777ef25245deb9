"""Layout: which sections the image has, what goes into each, and at which address."""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.core.numbers import aligned
from ferrule.formats.coff import constants as coff
from ferrule.formats.pe.headers import MAX_SECTIONS, ImageSection, headers_size
from ferrule.linkers.pe import placement
from ferrule.linkers.pe.groups import LAST, Group
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.relocate import find_base_relocations
from ferrule.linkers.pe.state import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from _typeshed import SupportsRichComparison

BASE_RELOCATIONS = b".reloc"
BASE_RELOCATION_FLAGS = coff.READ_ONLY_DATA | coff.IMAGE_SCN_MEM_DISCARDABLE
# These come first, in this order. Any others follow in order of name.
USUAL_SECTIONS = (
    (b".text", coff.CODE),
    (b".bss", coff.ZEROED_DATA),
    (b".rdata", coff.READ_ONLY_DATA),
    (b".buildid", coff.READ_ONLY_DATA),
    (b".cvinfo", coff.READ_ONLY_DATA),
    (b".data", coff.WRITABLE_DATA),
    (b".pdata", coff.READ_ONLY_DATA),
    (b".idata", coff.READ_ONLY_DATA),
    (b".edata", coff.READ_ONLY_DATA),
    (b".didat", coff.READ_ONLY_DATA),
    (b".rsrc", coff.READ_ONLY_DATA),
    (BASE_RELOCATIONS, BASE_RELOCATION_FLAGS),
    (b".ctors", coff.WRITABLE_DATA),
    (b".dtors", coff.WRITABLE_DATA),
)
ACCESS = {"E": coff.IMAGE_SCN_MEM_EXECUTE, "R": coff.IMAGE_SCN_MEM_READ, "W": coff.IMAGE_SCN_MEM_WRITE}
ATTRIBUTES = {
    **ACCESS,
    "D": coff.IMAGE_SCN_MEM_DISCARDABLE,
    "K": coff.IMAGE_SCN_MEM_NOT_CACHED,
    "P": coff.IMAGE_SCN_MEM_NOT_PAGED,
    "S": coff.IMAGE_SCN_MEM_SHARED,
}


class OutputSection(ImageSection):
    def __init__(self, name: bytes, characteristics: int) -> None:
        super().__init__(name, characteristics)
        self.groups: list[Group] = []
        self.number = 0  # from 1; an empty section has none, and no header

    def runs(self) -> list[range]:
        """Return its members' positions in the layout's order. Only the base relocations lie apart from the others."""
        if len(self.groups) < 2:
            return [group.members for group in self.groups]
        return [range(self.groups[0].members.start, self.groups[-2].members.stop), self.groups[-1].members]


class Layout:
    def __init__(self, link: Link, outputs: list[OutputSection]) -> None:
        self.link = link
        self.all_outputs = outputs
        self.outputs: list[OutputSection] = []  # those with a header
        self.order = Column32(link.arena)  # the ids of all sections in the image, in order of address
        self.padding = Column32(link.arena)  # by object: the room to leave before its code
        if link.options.function_padding != 0:
            from ferrule.linkers.pe.hot_patch import padding_by_object

            self.padding.extend(padding_by_object(link))
        self.size_of_headers = 0
        self.size_of_image = 0
        self.file_size = 0

    def groups(self) -> list[Group]:
        return [group for output in self.all_outputs for group in output.groups]

    def members_of(self, outputs: list[OutputSection]) -> Column32:
        """Return the ids of the sections in some output sections, in order of address."""
        members = Column32(self.link.arena)
        for run in (run for output in outputs for run in output.runs()):
            members.add_rows_of(self.order, run.start, len(run))
        return members

    def sort_members(self, group: Group, key: Callable[[int], SupportsRichComparison]) -> None:
        members = sorted((self.order[position] for position in group.members), key=key)
        for position, section in zip(group.members, members, strict=True):
            self.order[position] = section

    def extent(self, groups: list[Group]) -> tuple[int, int]:
        """Return the RVA and size of some neighbouring groups."""
        if not groups:
            return 0, 0
        sections = self.link.sections
        first, last = self.order[groups[0].members[0]], self.order[groups[-1].members[-1]]
        return sections.rva[first], sections.rva[last] + sections.size[last] - sections.rva[first]

    def file_offset(self, rva: int) -> int:
        output = next(output for output in reversed(self.outputs) if output.rva <= rva)
        return output.file_offset + rva - output.rva


def lay_out(link: Link, first_sections: list[int], leaders: Column32 | None) -> Layout:
    anchors: dict[int, int] = {}
    while link.architecture.range_thunk:
        from ferrule.linkers.pe.range_thunks import add_range_thunks

        assign_addresses(link, arrange_sections(link, first_sections, anchors), leaders, final=False)
        if not add_range_thunks(link, anchors):
            break
    layout = arrange_sections(link, first_sections, anchors)
    assign_addresses(link, layout, leaders, final=True)
    return layout


def arrange_sections(link: Link, first_sections: list[int], anchors: dict[int, int]) -> Layout:
    """`anchors` has, for each range thunk, the section that it follows."""
    counts = placement.count_by_group(link.sections, len(link.groups.all))
    outputs = {key: OutputSection(*key) for key in USUAL_SECTIONS}
    used = [group for group in link.groups.all if counts[group.number]]
    for group in sorted(used, key=lambda group: (group.name, group.characteristics)):
        key = group.output_name, group.characteristics
        if key not in outputs:
            outputs[key] = OutputSection(*key)
        outputs[key].groups.append(group)
    for output in outputs.values():
        output.groups.sort(key=lambda group: group.placement)
    layout = Layout(link, merged(link, sorted(outputs.values(), key=rank)))
    if link.options.section_order_file:
        from ferrule.linkers.pe.order import put_listed_first

        put_listed_first(layout.all_outputs, link.options.section_order_file)
    order_members(link, layout, counts)
    reorder(link, layout, first_sections, anchors)
    for output in layout.all_outputs:
        output.characteristics = with_attributes(
            output.characteristics, link.options.section_attributes.get(output.name, "")
        )
    return layout


def rank(output: OutputSection) -> int:
    """What is not loaded comes last, so that stripping it leaves no hole. Before it come resources, which may grow."""
    if output.characteristics & coff.IMAGE_SCN_MEM_DISCARDABLE:
        return 3 if output.name.startswith(b".debug_") else 2
    return 1 if output.name == b".rsrc" else 0


def merged(link: Link, outputs: list[OutputSection]) -> list[OutputSection]:
    merges = link.options.merges
    # Zeros take no room in the file only at the end of a section.
    for name in sorted(merges, key=lambda name: (name == b".bss", name)):
        target_name = final_name(name, merges)
        for source in [output for output in outputs if output.name == name != target_name]:
            targets = [output for output in outputs if output.name == target_name]
            if not targets:
                source.name = target_name
                continue
            target = max(targets, key=lambda output: output.characteristics == source.characteristics)
            if source.groups and source.characteristics & coff.IMAGE_SCN_CNT_CODE:
                target.characteristics = target.characteristics & ~coff.CONTENT_MASK | coff.IMAGE_SCN_CNT_CODE
            target.groups += source.groups
            outputs.remove(source)
    return [output for output in outputs if output.groups or output.name == BASE_RELOCATIONS]


def final_name(name: bytes, merges: dict[bytes, bytes]) -> bytes:
    for _ in range(len(merges) + 1):
        if merges.get(name, name) == name:
            return name
        name = merges[name]
    raise FerruleError(f"/MERGE: section {printable(name)} is merged into itself, by way of others")


def with_attributes(characteristics: int, letters: str) -> int:
    """Naming any of E, R and W replaces all three. K and P stand for "cacheable" and "pageable" only after a `!`."""
    if any(letter in ACCESS and letters[position - 1 : position] != "!" for position, letter in enumerate(letters)):
        characteristics &= ~sum(ACCESS.values())
    for position, letter in enumerate(letters):
        if letter in ATTRIBUTES:
            clears = letters[position - 1 : position] == "!" and letter not in "KP"
            characteristics = characteristics & ~ATTRIBUTES[letter] if clears else characteristics | ATTRIBUTES[letter]
    return characteristics


def order_members(link: Link, layout: Layout, counts: list[int]) -> None:
    starts = Column32(link.arena, len(counts))
    end = 0
    for group in layout.groups():
        start = starts[group.number] = end
        end += counts[group.number]
        group.members = range(start, end)
    layout.order.add_zeros(end)
    placement.distribute(link.objects_in_order(), starts, layout.order)

    def library_and_member(section: int) -> tuple[bool, str, str]:
        file = link.objects[link.sections.file[section]]
        return file.is_synthetic, file.source.path, file.source.member

    for group in layout.groups():
        # A GNU import library names its members so that they sort as head, entries, tail.
        # Initialisers run in the order of the source, which is that of the sections.
        if (name := group.output_name) in (b".idata", b".CRT"):
            layout.sort_members(group, library_and_member if name == b".idata" else int)


def reorder(link: Link, layout: Layout, first_sections: list[int], anchors: dict[int, int]) -> None:
    def groups_of(sections: Iterable[int]) -> list[Group]:
        return [link.groups.all[number] for number in {link.sections.group[section] for section in sections}]

    ranks = Column32(link.arena, len(link.sections) if first_sections else 0)
    for number, section in enumerate(first_sections, 1):
        ranks[section] = number
    for group in groups_of(first_sections):
        placement.put_first(layout.order, group.members, ranks)
    positions = {layout.order[position]: position for group in groups_of(anchors) for position in group.members}
    for group in groups_of(anchors):
        layout.sort_members(group, lambda section: positions[anchors.get(section, section)])


def assign_addresses(link: Link, layout: Layout, leaders: Column32 | None, *, final: bool) -> None:
    options = link.options
    # Whether `.reloc` will be empty is not yet known, so the headers always have room for it.
    size = headers_size(len(layout.all_outputs), link.architecture.pointer_size, link.dos_stub)
    layout.size_of_headers = layout.file_size = aligned(size, options.file_alignment)
    layout.size_of_image = aligned(layout.size_of_headers, options.section_alignment)
    for output in layout.all_outputs:
        if (
            (output.name, output.characteristics) == (BASE_RELOCATIONS, BASE_RELOCATION_FLAGS)
            and options.relocatable
            and final
        ):
            add_base_relocations(link, layout, output)
        place_output(link, layout, output)
    if len(layout.outputs) > MAX_SECTIONS:
        raise FerruleError(
            f"the image would have {len(layout.outputs):,} sections, and can have at most {MAX_SECTIONS:,}"
        )
    if leaders is not None:
        placement.share_addresses(link.sections, leaders)


def add_base_relocations(link: Link, layout: Layout, output: OutputSection) -> None:
    """All that is loaded has its address by now."""
    section = link.add_section(
        BASE_RELOCATIONS, find_base_relocations(link), characteristics=BASE_RELOCATION_FLAGS, placement=LAST
    )
    group = link.groups.all[link.sections.group[section]]
    position = layout.order.add_zeros(1)
    layout.order[position] = section
    group.members = range(position, position + 1)
    output.groups.append(group)


def origin_of(link: Link, section: int) -> InputObject:
    """The linker makes the section of a common block, but an object asked for it."""
    file, defined_in = link.objects[link.sections.file[section]], link.symbols.section.to_list()
    return (
        link.objects[link.symbols.file[defined_in.index(section)]]
        if file.is_synthetic and section in defined_in
        else file
    )


def place_output(link: Link, layout: Layout, output: OutputSection) -> None:
    if any(placement.has_bytes(link.sections, layout.order, run) for run in output.runs()):
        layout.outputs.append(output)
        output.number = len(layout.outputs)
    output.rva = end = data_end = layout.size_of_image
    for run in output.runs():
        end, run_data_end = placement.place(link.sections, layout.order, run, end, output.number, layout.padding)
        data_end = max(data_end, run_data_end)
    if end > placement.MAX_IMAGE_SIZE:
        raise FerruleError(
            f"section {printable(output.name)} takes the image past 2 GiB, the most that Windows loads; "
            + largest_part(link, layout, output)
        )
    output.virtual_size = end - output.rva
    output.raw_size = aligned(data_end - output.rva, link.options.file_alignment)
    output.file_offset = layout.file_size
    layout.file_size += output.raw_size
    layout.size_of_image = aligned(end, link.options.section_alignment)


def largest_part(link: Link, layout: Layout, output: OutputSection) -> str:
    """Say which input is to blame for a section's size."""
    members = (layout.order[position] for run in output.runs() for position in run)
    largest = max(members, key=link.sections.size.__getitem__)
    return f"its largest part, of {link.sections.size[largest]} bytes, is from {origin_of(link, largest)}"
