"""The sections that the linker makes: their sizes before addresses are known, and their contents after."""

from __future__ import annotations

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.formats.macho.constants import (
    S_ATTR_NO_DEAD_STRIP,
    S_INIT_FUNC_OFFSETS,
    S_LAZY_SYMBOL_POINTERS,
    S_NON_LAZY_SYMBOL_POINTERS,
    S_REGULAR,
    S_SYMBOL_STUBS,
    S_THREAD_LOCAL_VARIABLE_POINTERS,
)
from ferrule.linkers.macho.complete import BINDER
from ferrule.linkers.macho.functions import Unwinder
from ferrule.linkers.macho.layout import CODE, OWN_SECTIONS, Layout, OutputSection, renamed
from ferrule.linkers.macho.optimise import Unwinding
from ferrule.linkers.macho.placement import cut_into_runs, locate_symbols
from ferrule.linkers.macho.references import Indirections
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.stubs import LazyBinding, Relays, write_initializer_offsets, write_slots, write_stubs
from ferrule.linkers.macho.tables import (
    BOUND,
    DEFINED,
    EXTERNAL,
    IMPORTED,
    LIVE,
    ROLE_EH_FRAME,
    ROLE_IMAGE_INFO,
    ROLE_INITIALIZERS,
    ROLE_PLAIN,
    STRONG_REFERENCE,
)
from ferrule.passes.islands import STRETCHES_PER_REACH


class Synthesis:
    def __init__(self, link: Link, layout: Layout, indirections: Indirections, unwinding: Unwinding) -> None:
        self.link = link
        self.layout = layout
        self.indirections = indirections
        self.unwinding = unwinding
        self.lazy = LazyBinding(indirections)
        self.relays = Relays(indirections, link.architecture)
        self.unwinder = Unwinder(indirections, unwinding.frames, link.architecture)
        self.stretches: list[tuple[Column32, int, int, int]] = []  # of code: its atoms, their range, and its island
        self.own_locals = Column32(link.arena)
        self.indirect_tables: list[Column32] = []
        self.initializers = link.atoms_of(
            {number for number, group in enumerate(link.resolver.groups) if group[3] == ROLE_INITIALIZERS}
        )
        self.initializers_atom, self.unwind_atom = link.tables.add_atom(), link.tables.add_atom()
        self.word_align = link.architecture.word_size.bit_length() - 1

    def add_sections(self) -> None:
        link, layout = self.link, self.layout
        if self.lazy.stubs:
            self.add_stub_helper()
        self.add_indirect_tables()
        count = sum(link.atoms.length[atom] for atom in self.initializers.to_list()) // link.architecture.word_size
        layout.add_own(b"__TEXT", b"__init_offsets", S_INIT_FUNC_OFFSETS, 2, self.initializers_atom, 4 * count)
        for atom in self.initializers.to_list():
            link.atoms.flags[atom] &= ~LIVE
        if link.method_lists and link.method_lists.lists:
            link.method_lists.add_fixups(self.indirections)
            section = layout.section(renamed(link.options, b"__TEXT", b"__objc_methlist"), S_ATTR_NO_DEAD_STRIP)
            section.position = section.position if section.atoms else OWN_SECTIONS
            section.atoms.extend(link.method_lists.lists.to_list())
        if infos := link.sections_with(ROLE_IMAGE_INFO):
            from ferrule.linkers.macho.objc import merge_image_info

            link.tables.fill(atom := link.tables.add_atom(), merge_image_info(link, infos))
            layout.add_own(b"__DATA", b"__objc_imageinfo", S_REGULAR, 0, atom, link.atoms.length[atom])

    def add_stub_helper(self) -> None:
        link, lazy, architecture = self.link, self.lazy, self.link.architecture
        lazy.binder = link.symbols.named(BINDER)
        if link.symbols.kind[lazy.binder] not in (IMPORTED, DEFINED):
            if link.options.undefined == "error" and "dyld_stub_binder" not in link.options.may_be_undefined:
                raise FerruleError(
                    "undefined symbol: dyld_stub_binder\n>>> needed for lazy binding; link with -lSystem"
                )
            link.symbols.define(lazy.binder, EXTERNAL | BOUND | STRONG_REFERENCE, 0, kind=IMPORTED)
        lazy.helper_atom = link.tables.add_atom()
        self.indirections.add_slot(lazy.binder)
        assert architecture.helper_header
        size = len(architecture.helper_header.code) + len(lazy.stubs) * len(architecture.helper_entry.code)
        self.layout.add_own(b"__TEXT", b"__stub_helper", CODE, 2, lazy.helper_atom, size)
        self.own_locals.extend([link.symbols.named(b"__dyld_private", is_local=True)])
        lazy.cache_atom = link.add_own_atom((b"__DATA", b"__data"), S_REGULAR, architecture.word_size, self.word_align)
        link.symbols.define(self.own_locals[0], 0, lazy.cache_atom)
        self.layout.add_atoms([lazy.cache_atom])

    def add_indirect_tables(self) -> None:
        """The entries of these sections each have an indirect symbol, and `reserved1` says where theirs start."""
        made, word = self.indirections, (self.link.architecture.word_size, self.word_align)
        lazy_stubs = made.stubs if made.is_lazy else Column32(self.link.arena)
        first = 0
        for segment, name, flags, atom, served, (size, align) in (
            (b"__DATA", b"__got", S_NON_LAZY_SYMBOL_POINTERS, made.got_atom, made.got, word),
            (
                b"__DATA",
                b"__thread_ptrs",
                S_THREAD_LOCAL_VARIABLE_POINTERS,
                made.thread_pointers_atom,
                made.thread_pointers,
                word,
            ),
            (b"__TEXT", b"__stubs", S_SYMBOL_STUBS | CODE, made.stubs_atom, made.stubs, (made.stub_size, 2)),
            (b"__DATA", b"__la_symbol_ptr", S_LAZY_SYMBOL_POINTERS, made.lazy_pointers_atom, lazy_stubs, word),
        ):
            section = self.layout.add_own(segment, name, flags, align, atom, size * len(served))
            section.reserved1, section.reserved2 = first, size if atom == made.stubs_atom else 0
            first += len(served)
            self.indirect_tables.append(served)

    def code_sections(self) -> list[OutputSection]:
        sections = self.layout.sections
        return [each for each in sections if (each.is_code or each.segment == b"__TEXT") and each.role == ROLE_PLAIN]

    def plan_unwinding(self) -> None:
        self.layout.arrange()
        for section in self.code_sections():
            self.unwinder.add_functions(section.atoms)
        if self.unwinder.has_information:
            self.layout.add_own(b"__TEXT", b"__unwind_info", S_REGULAR, 2, self.unwind_atom, 1)
            self.layout.arrange()

    def settle_addresses(self) -> None:
        """Islands and the unwind table depend on addresses, and also move them. Both only grow, so this ends."""
        link, layout = self.link, self.layout
        table = None
        while True:
            sizes = link.atoms.length[self.unwind_atom], len(self.relays.offsets)
            if self.stretches:
                locate_symbols(self.indirections)
            for stretch in self.stretches:
                self.relays.check_branches(*stretch)
            if self.unwinder.has_information:
                eh_frame = next((section.address for section in layout.sections if section.role == ROLE_EH_FRAME), 0)
                table = self.unwinder.encode(layout.base, eh_frame)
                link.atoms.length[self.unwind_atom] = max(sizes[0], len(table))
            if sizes == (link.atoms.length[self.unwind_atom], len(self.relays.offsets)):
                break
            layout.assign_addresses()
        if table is not None:
            table.add_zeros(sizes[0] - len(table))
            link.tables.fill(self.unwind_atom, table.view())
        locate_symbols(self.indirections)

    def add_islands(self) -> None:
        """Follow each stretch of code with an empty island, unless every branch is sure to reach."""
        link, reach, stretches = self.link, self.link.architecture.branch_reach, self.stretches
        self.layout.assign_addresses()
        code = [section for section in self.layout.sections if section.flags & CODE]
        if (
            not reach
            or not code
            or (code[-1].address + code[-1].size - code[0].address < reach and not link.tables.is_arm32)
        ):
            return
        for section in code:
            if section.position != OWN_SECTIONS:
                old, section.atoms = section.atoms, Column32(link.arena)
                for first, end in cut_into_runs(link.tables, old, reach // STRETCHES_PER_REACH):
                    stretches.append((old, first, end, link.tables.add_atom()))
                    section.atoms.add_rows_of(old, first, end - first)
                    section.atoms.extend([stretches[-1][-1]])
        self.layout.assign_addresses()

    def fill_sections(self) -> None:
        made, architecture = self.indirections, self.link.architecture
        write_slots(made, made.got, made.got_atom)
        write_slots(made, made.thread_pointers, made.thread_pointers_atom)
        write_stubs(made, architecture.stub)
        if made.is_lazy:
            write_slots(made, made.stubs, made.lazy_pointers_atom)
        if self.lazy.stubs and architecture.helper_header:
            self.lazy.write_helpers(architecture.helper_header, architecture.helper_entry)
        write_initializer_offsets(made, self.initializers, self.layout.base, self.initializers_atom)
        if self.link.method_lists:
            self.link.method_lists.write()
        self.name_relays(self.relays.write_relays())

    def name_relays(self, relays: list[tuple[int, int, int]]) -> None:
        """With a name, a relay does not look like the end of the function before it."""
        symbols = self.link.symbols
        counts: dict[int, int] = {}
        for island, offset, target in relays:
            counts[target] = counts.get(target, -1) + 1
            symbol = symbols.named(b"%s.thunk.%d" % (symbols.name[target], counts[target]), is_local=True)
            symbols.define(symbol, 0, island, offset)
            self.own_locals.extend([symbol])
        if relays:
            self.link.tables.extend_late_columns()
            locate_symbols(self.indirections)
