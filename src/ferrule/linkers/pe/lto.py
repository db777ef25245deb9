"""Link-time optimisation: once symbols are resolved, real objects take the place of the bitcode's stand-ins."""

from __future__ import annotations

import os

from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_I386
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.ir.lto.bitcode_file import BitcodeFile, BitcodeSymbol
from ferrule.ir.lto.generate import GeneratedObject, generate_objects
from ferrule.ir.lto.plan import Plan, Settings
from ferrule.ir.lto.saved_files import SavedFiles
from ferrule.linkers.pe.exports import exports_everything
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.load import Loader
from ferrule.linkers.pe.references import flags_of_named
from ferrule.linkers.pe.sections import DISCARDED, NO_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbol_errors import report_duplicates
from ferrule.linkers.pe.symbols import COMMON, DEFINED, IS_COMDAT, NO_SYMBOL, OPTIMISED_AWAY, UNDEFINED

# The IR does not name these, but generated code or the linker may use them.
IMPLICITLY_USED = (
    *(b"_tls_used", b"_tls_index", b"_tls_array", b"_fltused", b"__main", b"_pei386_runtime_relocator"),
    *(b"__chkstk", b"_chkstk", b"___chkstk_ms", b"_alloca", b"__security_cookie", b"__security_check_cookie"),
    *(b"@__security_check_cookie@4", b"__guard_check_icall_fptr", b"__guard_dispatch_icall_fptr"),
)


def compile_bitcode(link: Link, loader: Loader) -> None:
    """Compile the bitcode that has been loaded since the last call."""
    stand_ins = {file: loader.bitcode.pop(file.source) for file in link.objects if file.source in loader.bitcode}
    check_duplicates(link, loader, stand_ins)
    plan = make_plan(link, stand_ins)
    objects = generate_objects(plan, settings_for(link), link.diagnostics)
    if link.options.save_lto_objects:
        save_objects(link, objects)
    for stand_in in stand_ins:
        withdraw(link, stand_in)
    loader.queue += [each.source for each in objects]
    loader.load_queue()


def check_duplicates(link: Link, loader: Loader, stand_ins: dict[InputObject, BitcodeFile]) -> None:
    """Unlike COFF, bitcode lets a weak definition follow another. Its claim is the one without a section."""
    duplicates = loader.resolver.duplicates
    real = [claim for claim in duplicates if claim[2] != NO_SECTION or link.objects[claim[1]] not in stand_ins]
    report_duplicates(link, real)
    duplicates.clear()
    link.diagnostics.checkpoint()


def is_defined_by(link: Link, symbol: int, file: InputObject) -> bool:
    symbols = link.symbols
    if not symbol or symbols.file[symbol] != file.number:
        return False
    if symbols.kind[symbol] == DEFINED:
        return file.first_section <= symbols.section[symbol] < file.end_section
    default = symbols.alias[symbol]
    has_own_default = bool(default) and not symbols.name[default]
    return symbols.kind[symbol] == COMMON or (symbols.kind[symbol] == UNDEFINED and has_own_default)


def make_plan(link: Link, stand_ins: dict[InputObject, BitcodeFile]) -> Plan:
    symbols, options = link.symbols, link.options
    plan = Plan(list(stand_ins.values()))
    plan.interposed = set(map(link.c_name, options.wrapped_symbols))
    plan.preserved = {*IMPLICITLY_USED, *map(link.c_name, IMPLICITLY_USED), *options.alternate_names.values()}
    plan.preserved.update(link.c_name(b"__wrap_" + name) for name in options.wrapped_symbols)
    plan.preserved.update(symbols.name[symbol] for symbol in link.roots)
    plan.preserved.update(symbols.name[symbols.alias[symbol]] for symbol in symbols.of_kind(UNDEFINED))
    named_natively = flags_of_named(link, [file for file in link.objects if file not in stand_ins])
    keeps_all = exports_everything(link)
    for stand_in, file in stand_ins.items():
        for entry in file.symbols:
            name, symbol = entry.name, symbols.find(entry.name)
            if not entry.is_defined:
                continue
            if is_defined_by(link, symbol, stand_in):
                plan.prevailing[name] = file
            elif entry.comdat and symbols.flags[symbol] & IS_COMDAT and not is_outgrown(link, entry, stand_in):
                plan.harmless.add(entry)
            if keeps_all or named_natively[symbol] or symbols.find(IMPORT_PREFIX + name):
                plan.preserved.add(name)
            if entry.is_common:
                options.common_alignments[name] = max(entry.common_alignment, options.common_alignments.get(name, 1))
    return plan


def is_outgrown(link: Link, entry: BitcodeSymbol, stand_in: InputObject) -> bool:
    """Of the copies of a comdat, ThinLTO keeps the first. A later one wins only by being larger."""
    return link.symbols.file[link.symbols.find(entry.name)] > stand_in.number


def settings_for(link: Link) -> Settings:
    options, settings = link.options, Settings()
    settings.library, settings.library_flag = options.lto_library, "/LTO-LIBRARY:FILE or --lto-library=FILE"
    settings.level, settings.code_level = options.lto_level, options.lto_code_level
    settings.jobs = options.lto_jobs or options.threads
    settings.cache_folder = options.lto_cache
    settings.cache_policy = options.lto_cache_policy
    settings.llvm_flags = options.llvm_flags
    settings.keeps_stages = options.save_lto_objects
    settings.position_independent = link.architecture.machine != IMAGE_FILE_MACHINE_I386
    settings.merged_name = f"{link.output_path}.lto.obj"
    return settings


def save_objects(link: Link, objects: list[GeneratedObject]) -> None:
    saved = SavedFiles(link.outputs)
    for each in objects:
        stem = os.path.splitext(os.path.basename(each.source.member or each.source.path))[0]
        saved.write(f"{link.output_path}.lto.{stem}.obj" if each.number else each.source.path, each.source.data)
        saved.write_stages(each, link.output_path)


def withdraw(link: Link, stand_in: InputObject) -> None:
    """Undo a stand-in's definitions and references, and hide it from the passes that follow."""
    symbols = link.symbols
    for index, symbol in enumerate(stand_in.symbol_ids.to_list()):
        if not symbol:
            continue
        link.bitcode_symbols.append(symbol)
        stand_in.symbol_ids[index] = NO_SYMBOL
        if is_defined_by(link, symbol, stand_in):
            if default := symbols.alias[symbol]:
                link.bitcode_symbols.append(default)
                if symbols.file[default] == stand_in.number:
                    undefine(link, default)
            undefine(link, symbol)
    for section in range(stand_in.first_section, stand_in.end_section):
        link.sections.state[section] = DISCARDED
    stand_in.is_synthetic = True


def undefine(link: Link, symbol: int) -> None:
    link.symbols.define(symbol, 0, NO_SECTION, 0, 0)
    link.symbols.kind[symbol] = UNDEFINED
    link.symbols.alias[symbol] = NO_SYMBOL


def forget_unused_symbols(link: Link) -> None:
    """What the optimiser has removed, or no longer uses, does not count as undefined."""
    symbols = link.symbols
    named = flags_of_named(link, link.objects)
    for symbol in link.bitcode_symbols:
        if symbols.kind[symbol] == UNDEFINED and not named[symbol] and symbol not in link.roots:
            symbols.kind[symbol] = OPTIMISED_AWAY
