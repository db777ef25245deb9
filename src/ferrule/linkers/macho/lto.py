"""Link-time optimisation: once symbols are resolved, real objects take the place of the bitcode's stand-ins."""

from __future__ import annotations

import os

from ferrule.core.columns import Column32
from ferrule.core.errors import file_error
from ferrule.formats.macho.constants import MH_EXECUTE, MH_OBJECT
from ferrule.ir.lto.generate import GeneratedObject, generate_objects
from ferrule.ir.lto.plan import Plan, Settings
from ferrule.ir.lto.saved_files import SavedFiles
from ferrule.linkers.macho.complete import BINDER, BOUNDARY_KINDS, HEADER_NAMES, matching
from ferrule.linkers.macho.load import Loader
from ferrule.linkers.macho.members import complete
from ferrule.linkers.macho.optimise import check_symbols
from ferrule.linkers.macho.resolve import MERGED_BY_AND, MERGED_BY_OR
from ferrule.linkers.macho.state import InputObject, Link
from ferrule.linkers.macho.tables import (
    CAN_BE_HIDDEN,
    COMMON,
    DEFINED,
    EXTERNAL,
    LIVE,
    PRIVATE_EXTERN,
    REFERENCED,
    UNDEFINED,
    UNUSED,
    WEAK_DEFINITION,
    WEAK_IN_DYLIB,
)

# The IR does not name these, but generated code or the linker may use them.
IMPLICITLY_USED = (BINDER, b"__tlv_bootstrap", b"_objc_msgSend", b"___chkstk_darwin")
LINKERS_OWN = (*HEADER_NAMES.values(), b"___dso_handle", *BOUNDARY_KINDS)
NOWHERE = "/tmp/lto.tmp"  # what the debug map says of an object that was not kept, as ld64.lld's does


def replace_stand_ins(link: Link, loader: Loader) -> None:
    """Compile the bitcode that has been loaded since the last call."""
    load_requested_libraries(link, loader)
    if not link.options.dead_strip_duplicates:
        check_symbols(link, [])
    stand_ins = StandIns(link, loader)
    if stand_ins.files:
        objects = generate_objects(stand_ins.plan(), settings_for(link), link.diagnostics)
        stand_ins.withdraw()
        for file in keep_objects(link, objects):
            complete(loader.add_object(file, hides=False))
        stand_ins.restore_resolution()
        loader.load_auto_links()
    link.diagnostics.checkpoint()


def load_requested_libraries(link: Link, loader: Loader) -> None:
    """A member of an auto-linked archive may use what the bitcode defines, so it must be heard before optimising.

    Finding the requests means reading the IR, which is worth it only if a name is missing.
    """
    asked: set[InputObject] = set()
    while link.options.auto_links and (fresh := [file for file in loader.bitcode if file not in asked]):
        if all(link.symbols.name[each].startswith(LINKERS_OWN) for each in link.symbols.select(UNDEFINED)):
            return
        asked.update(fresh)
        for file in fresh:
            loader.auto_links += [
                (file, list(map(os.fsdecode, each))) for each in loader.bitcode[file].linker_options()
            ]
        loader.load_auto_links()


class StandIns:
    def __init__(self, link: Link, loader: Loader) -> None:
        self.link, self.symbols = link, link.symbols
        self.files = {
            number: loader.bitcode[file] for number, file in enumerate(link.objects) if file in loader.bitcode
        }
        loader.bitcode.clear()
        self.named_inside = self.named_by(list(self.files))
        self.named_outside = self.named_by([number for number in range(len(link.objects)) if number not in self.files])
        targets = [name for name, _ in link.options.aliases] + [name for _, name, _, _ in link.resolver.aliases]
        self.named_outside.update(link.required, map(self.symbols.find, (*targets, *IMPLICITLY_USED)))
        self.resolved: dict[int, tuple[int, int]] = {}  # by symbol: its flags, and its atom if a stand-in had that

    def named_by(self, objects: list[int]) -> set[int]:
        files = self.link.tables.files
        entries, named = files.entries.view().cast("I"), set[int]()
        for number in objects:
            named.update(entries[files.first_entry[number] : files.end_entry[number]])
        return named

    def is_own(self, symbol: int) -> bool:
        return self.symbols.kind[symbol] in (DEFINED, COMMON) and self.symbols.file[symbol] in self.files

    def plan(self) -> Plan:
        symbols, options = self.symbols, self.link.options
        plan = Plan(list(self.files.values()))
        for number, file in self.files.items():
            for entry in file.symbols:
                if entry.is_defined and (symbol := symbols.find(entry.name)):
                    if symbols.file[symbol] == number:
                        plan.prevailing[entry.name] = file
                    elif entry.is_weak and symbols.flags[symbol] & WEAK_DEFINITION:
                        plan.harmless.add(entry)
        own = [symbol for symbol in self.named_inside if self.is_own(symbol)]
        kept = self.named_inside & self.named_outside | self.exports(own)
        plan.preserved = {symbols.name[symbol] for symbol in kept}
        if not (options.flat_namespace or options.interposable or options.file_type == MH_OBJECT):
            plan.final = {symbols.name[symbol] for symbol in own if not symbols.flags[symbol] & WEAK_DEFINITION}
        return plan

    def exports(self, own: list[int]) -> set[int]:
        """Return the definitions that another image, or a later link, may use."""
        options, flags = self.link.options, self.symbols.flags
        if options.file_type == MH_OBJECT:
            return set(own)
        if options.exported is not None:
            may_show = [each for each in own if flags[each] & (PRIVATE_EXTERN | CAN_BE_HIDDEN) != PRIVATE_EXTERN]
            return matching(self.link, options.exported, may_show)
        visible = [symbol for symbol in own if not flags[symbol] & PRIVATE_EXTERN]
        if options.file_type == MH_EXECUTE and not options.export_dynamic:
            visible = [symbol for symbol in visible if flags[symbol] & WEAK_IN_DYLIB]  # such as operator new
        return set(visible) - matching(self.link, options.unexported, visible)

    def withdraw(self) -> None:
        """Undo the stand-ins' definitions and references, and hide them from the passes that follow."""
        link, symbols, files = self.link, self.symbols, self.link.tables.files
        for symbol in self.named_inside:
            kind, is_own = symbols.kind[symbol], self.is_own(symbol)
            if kind in (DEFINED, COMMON):
                self.resolved[symbol] = symbols.flags[symbol], symbols.atom[symbol] * is_own
            if symbol not in self.named_outside:
                symbols.flags[symbol] &= ~REFERENCED
                if is_own or kind == UNDEFINED:
                    symbols.define(symbol, 0, 0, kind=UNUSED)
            elif is_own:
                symbols.define(symbol, EXTERNAL, 0, kind=UNDEFINED)
        for number in self.files:
            files.end_entry[number] = files.first_entry[number]
            for atom in range(files.first_atom[number], files.end_atom[number]):
                link.atoms.flags[atom] = 0
        order, link.order = link.order.to_list(), Column32(link.arena)
        kept_before = [0]
        for number in order:
            kept_before.append(kept_before[-1] + (number not in self.files))
        for library in link.libraries:
            library.position = kept_before[library.position]
        link.order.extend([number for number in order if number not in self.files])

    def restore_resolution(self) -> None:
        """To preserve a weak definition, libLTO makes it visible. And native copies had given way to a stand-in's."""
        symbols, atoms = self.symbols, self.link.atoms
        for symbol, (flags, old_atom) in self.resolved.items():
            if symbols.kind[symbol] in (DEFINED, COMMON):
                symbols.flags[symbol] = symbols.flags[symbol] & ~MERGED_BY_AND | flags & (MERGED_BY_AND | MERGED_BY_OR)
            if old_atom and not symbols.value[symbol]:
                atoms.leader[old_atom] = symbols.atom[symbol]
        for atom, leader in enumerate(atoms.leader.to_list()):
            if leader and self.has_atom(self.link.tables.final_atom(leader)) and not self.has_atom(atom):
                atoms.leader[atom] = 0  # the real definition is not a whole atom, so this cannot give way to it
                atoms.flags[atom] |= LIVE

    def has_atom(self, atom: int) -> bool:
        return self.link.tables.sections.file[self.link.atoms.section[atom]] in self.files


def settings_for(link: Link) -> Settings:
    options, settings = link.options, Settings()
    settings.library, settings.library_flag = options.lto_library, "-lto_library FILE"
    settings.level, settings.code_level = options.lto_level, options.lto_code_level
    settings.jobs = options.threads if options.lto_jobs is None else options.lto_jobs
    settings.cache_folder, settings.cache_policy = options.lto_cache, options.lto_cache_policy
    settings.llvm_flags = options.llvm_flags
    settings.position_independent = bool(options.pie)
    settings.merged_name = f"{options.output}.lto.o"
    settings.keeps_stages, settings.notes = options.saves_temporaries, link.notes
    return settings


def keep_objects(link: Link, objects: list[GeneratedObject]) -> list[InputObject]:
    """Write them where the flags ask. The DWARF stays in them, so the debug map names those files."""
    options, saved = link.options, SavedFiles(link.outputs)
    files = []
    for each in objects:
        files.append(file := InputObject(each.source))
        file.debug_path = NOWHERE
        if options.saves_temporaries:
            file.debug_path = saved.write(f"{options.output}{each.number or ''}.lto.o", each.source.data)
            saved.write_stages(each, options.output)
        if options.lto_objects:
            file.debug_path = saved.write(kept_path(link, each.number), each.source.data, each.cache_entry)
        if file.debug_path != NOWHERE:
            link.kept_objects[file.debug_path] = saved.last_time()
    return files


def kept_path(link: Link, number: int) -> str:
    """For full LTO, clang makes an empty file and gives its name. Otherwise the path is a folder's."""
    path = link.options.lto_objects
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise file_error("create", path, error) from error
    return os.path.join(path, f"{number}.{link.architecture.name}.lto.o")
