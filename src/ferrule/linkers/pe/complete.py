"""Completing symbol resolution, once the named inputs are loaded.

First come the things that can still load more: the entry point, exports, alternate names and MinGW's automatic
imports. Then each symbol that is still undefined gets its last chances, and common blocks get their space.
"""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.formats.coff.constants import ZEROED_DATA
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.formats.pe import load_configuration
from ferrule.formats.pe.headers import (
    IMAGE_DLLCHARACTERISTICS_WDM_DRIVER,
    IMAGE_SUBSYSTEM_UNKNOWN,
    IMAGE_SUBSYSTEM_WINDOWS_CUI,
    IMAGE_SUBSYSTEM_WINDOWS_GUI,
)
from ferrule.linkers.pe import mingw
from ferrule.linkers.pe.decoration import find_function, match_stdcall_names
from ferrule.linkers.pe.exports import require_exports
from ferrule.linkers.pe.load import Loader
from ferrule.linkers.pe.options import COMMAND_LINE
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, HEADERS_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import (
    COMMON,
    DEFINED,
    IS_AUTO_IMPORTED,
    IS_COMDAT,
    IS_REQUESTED,
    LAZY,
    NO_SYMBOL,
    UNDEFINED,
)

# The C runtime's load configuration refers to these whether or not the features are in use.
GUARD_TABLES = (b"__guard_fids", b"__guard_iat", b"__guard_longjmp", b"__guard_eh_cont")
ZERO_SYMBOLS = (
    b"__guard_flags",
    b"__enclave_config",
    *(name + end for name in GUARD_TABLES for end in (b"_table", b"_count")),
)
X86_ZERO_SYMBOLS = (b"__safe_se_handler_table", b"__safe_se_handler_count")
TLS_DIRECTORY = b"_tls_used"
BUILD_ID = b"__buildid"
MAX_COMMON_ALIGNMENT = 32
LOCALLY_IMPORTED_WARNING = 4217


def load_inputs(link: Link) -> Loader:
    if link.options.machine is not None:
        link.use_machine(link.options.machine, "/MACHINE")
    loader = Loader(link)
    named_libraries = list(link.options.default_libraries)
    with link.workers.meanwhile(link.relink.load_tables if link.relink else None):
        loader.add_named_inputs()
        named = loader.open_wave()
    loader.load_wave(named)
    loader.load_queue()
    for name in named_libraries:
        loader.add_default_library(name, COMMAND_LINE)
    loader.load_queue()
    if not link.machine_origin:
        loader.take_machine_from_lazy_objects()
    return loader


def load_required_symbols(link: Link, loader: Loader) -> None:
    options = link.options
    for name in options.required_symbols:
        link.require(name, "/INCLUDE")
    choose_subsystem(link)
    define_linker_symbols(link)
    if options.delay_loaded:
        link.require(link.architecture.delay_helper, "the helper for /DELAYLOAD")
    while request_symbols(link, loader):
        pass
    while loader.bitcode:  # generated code can call runtime functions that are bitcode themselves
        from ferrule.linkers.pe.lto import compile_bitcode

        compile_bitcode(link, loader)
        while request_symbols(link, loader):
            pass
    if options.wrapped_symbols:
        from ferrule.linkers.pe.wrap import apply_wrappers

        apply_wrappers(link)
    if link.bitcode_symbols:
        from ferrule.linkers.pe.lto import forget_unused_symbols

        forget_unused_symbols(link)
    if tls_directory := link.symbols.find_defined(link.c_name(TLS_DIRECTORY)):
        link.roots.setdefault(tls_directory, "the TLS directory")
    finish_loading(link, loader)


def request_symbols(link: Link, loader: Loader) -> bool:
    """Tell whether that loaded anything. What is only a last resort is tried when all else has settled."""
    options = link.options
    require_entry_and_exports(link)
    apply_alternate_names(link)
    for name in (link.c_name(load_configuration.SYMBOL), *options.optional_symbols):
        if link.symbols.find(name):
            link.require(name, "/INCLUDEOPTIONAL")
    for pattern in options.required_patterns:
        require_matches(link, pattern)
    if options.wrapped_symbols:
        from ferrule.linkers.pe.wrap import request_wrappers

        request_wrappers(link)
    if loader.load_queue():
        return True
    if options.match_stdcall_names and link.architecture.symbol_prefix:
        match_stdcall_names(link)
    if options.auto_import:
        mingw.request_import_slots(link)
    return loader.load_queue()


def require_matches(link: Link, pattern: bytes) -> None:
    import fnmatch

    symbols = link.symbols
    names = [symbols.name[symbol] for kind in (LAZY, COMMON, DEFINED) for symbol in symbols.of_kind(kind)]
    for name in fnmatch.filter(filter(None, names), pattern):
        link.require(name, "/INCLUDEGLOB")


def finish_loading(link: Link, loader: Loader) -> None:
    options = link.options
    link.warn_of_flags()
    objects = link.final_inputs = link.input_objects()
    link.counts["Input objects"] = len(objects)
    link.counts["Bytes of input objects"] = sum(len(file.source.data) for file in objects)
    link.counts["Input sections"] = sum(file.coff.section_count for file in objects)
    link.counts["Imports"] = len(link.imports)
    link.counts["Global names"] = len(link.symbols) - 1
    if link.counts["Bytes of input objects"] < SMALLEST_THREADED and options.threads is None:
        link.workers = Workers(1)
    link.for_each_object(loader.resolver.settle_associated)


def has_function(link: Link, name: bytes) -> bool:
    return bool(find_function(link, link.c_name(name)))


def choose_subsystem(link: Link) -> None:
    options = link.options
    if options.subsystem != IMAGE_SUBSYSTEM_UNKNOWN:
        return
    if options.dll:
        options.subsystem = IMAGE_SUBSYSTEM_WINDOWS_GUI
    elif options.mingw or has_function(link, b"main") or has_function(link, b"wmain"):
        options.subsystem = IMAGE_SUBSYSTEM_WINDOWS_CUI
    elif has_function(link, b"WinMain") or has_function(link, b"wWinMain"):
        options.subsystem = IMAGE_SUBSYSTEM_WINDOWS_GUI
    else:
        raise FerruleError("no input defines main, wmain, WinMain or wWinMain, so /SUBSYSTEM must be given")


def default_entry(link: Link) -> bytes:
    if link.options.dll:
        name = b"DllMainCRTStartup" if link.options.mingw else b"_DllMainCRTStartup"
        return name + b"@12" if link.architecture.symbol_prefix else name
    if link.options.dll_characteristics & IMAGE_DLLCHARACTERISTICS_WDM_DRIVER:
        return b"_NtProcessStartup"
    main = b"WinMain" if link.options.subsystem == IMAGE_SUBSYSTEM_WINDOWS_GUI else b"main"
    is_wide = not link.options.mingw and not has_function(link, main) and has_function(link, b"w" + main)
    return (b"w" if is_wide else b"") + main + b"CRTStartup"


def define_linker_symbols(link: Link) -> None:
    """Reserve the names that the linker defines. Some get their true places when their tables are built."""
    names = [*ZERO_SYMBOLS, *(mingw.TABLE_SYMBOLS if link.options.mingw or link.options.pseudo_relocations else ())]
    names += X86_ZERO_SYMBOLS if link.architecture.symbol_prefix else ()
    for name in (b"__ImageBase", *names):
        symbol = link.symbols.named(link.c_name(name))
        if link.symbols.kind[symbol] in (UNDEFINED, LAZY):
            link.define(symbol, HEADERS_SECTION if name == b"__ImageBase" else ABSOLUTE_SECTION)
    symbol = link.symbols.find(link.c_name(BUILD_ID))
    if symbol and (link.options.build_id or link.options.write_pdb):
        # The profiling runtime has a COMDAT of zeros under this name, for the linkers that make no build id.
        if link.symbols.kind[symbol] in (UNDEFINED, LAZY) or link.symbols.flags[symbol] & IS_COMDAT:
            link.define(symbol, ABSOLUTE_SECTION)
    if link.options.mingw:
        link.options.alternate_names.setdefault(b"__image_base__", link.c_name(b"__ImageBase"))


def require_entry_and_exports(link: Link) -> None:
    options = link.options
    if not options.no_entry:
        name = options.entry = options.entry or default_entry(link)
        link.entry = require_function(
            link, name if name.startswith((b"?", b"@")) else link.c_name(name), "the entry point"
        )
    if len(link.exports) > link.required_exports:
        for row in require_exports(link):
            require_function(link, link.exports.target[row], f"an export in {link.exports.origin_of(row)}")


def require_function(link: Link, name: bytes, reason: str) -> int:
    symbols = link.symbols
    known = symbols.find(name)
    is_missing = not known or (
        symbols.kind[known] == UNDEFINED and not symbols.flags[known] and not has_stand_in(link, known)
    )
    symbol = link.require(name, reason)
    if is_missing and not name.startswith(b"?") and (mangled := find_function(link, name)):
        symbols.refer_to(mangled)
        symbols.alias[symbol] = mangled
    return symbol


def has_stand_in(link: Link, symbol: int) -> bool:
    """Tell whether a weak symbol's default is defined, or on its way."""
    default = link.symbols.alias[symbol]
    return bool(defined_alias(link, symbol, {}) or link.symbols.flags[default] & IS_REQUESTED)


def apply_alternate_names(link: Link) -> None:
    """A default may be new, and have a default of its own."""
    symbols, defaults = link.symbols, link.options.alternate_names
    pending = list(defaults)
    for name in pending:
        symbol = symbols.find(name) if name in defaults else NO_SYMBOL
        if symbol and symbols.kind[symbol] == UNDEFINED and not symbols.flags[symbol] and not symbols.alias[symbol]:
            symbols.alias[symbol] = symbols.named(defaults[name])
            symbols.refer_to(symbols.alias[symbol])
            pending.append(defaults[name])


def allocate_commons(link: Link) -> None:
    symbols = link.symbols
    for symbol in symbols.of_kind(COMMON):
        size = symbols.value[symbol]
        natural = min(MAX_COMMON_ALIGNMENT, 1 << (size - 1).bit_length())
        alignment = max(natural, link.options.common_alignments.get(symbols.name[symbol], 1))
        section = link.add_section(b".bss", size, characteristics=ZEROED_DATA, alignment=alignment)
        symbols.define(symbol, symbols.file[symbol], section, 0, 0)


def resolve_undefined(link: Link) -> list[int]:
    """Return the symbols that nothing can define."""
    symbols = link.symbols
    take_defaults(link)
    for symbol in symbols.of_kind(UNDEFINED):
        name = symbols.name[symbol]
        if name.startswith(IMPORT_PREFIX) and (local := find_local(link, name.removeprefix(IMPORT_PREFIX))):
            import_locally(link, symbol, local)
        elif link.options.auto_import and (slot := symbols.find_defined(IMPORT_PREFIX + name)):
            mingw.import_automatically(link, symbol, slot)
    take_defaults(link)  # a weak symbol's default may just have been imported
    # MSVC makes each user of a precompiled header refer to a symbol that only serves to pull in its object.
    return [symbol for symbol in symbols.of_kind(UNDEFINED) if b"_PchSym_" not in symbols.name[symbol]]


def take_defaults(link: Link) -> None:
    ends: dict[int, int] = {}
    for symbol in link.symbols.of_kind(UNDEFINED):
        if default := defined_alias(link, symbol, ends):
            link.take_definition(symbol, default)


def defined_alias(link: Link, symbol: int, ends: dict[int, int]) -> int:
    """`ends` has the result for each symbol that was passed before, so that no chain is followed twice."""
    passed = []
    while symbol and symbol not in ends and link.symbols.kind[symbol] != DEFINED:
        ends[symbol] = NO_SYMBOL  # as it stays if the chain is a circle
        passed.append(symbol)
        symbol = link.symbols.alias[symbol]
    end = ends.get(symbol, symbol)
    ends.update(dict.fromkeys(passed, end))
    return end


def find_local(link: Link, name: bytes) -> int:
    symbol = link.symbols.find_defined(name)
    return NO_SYMBOL if link.symbols.flags[symbol] & IS_AUTO_IMPORTED else symbol


def import_locally(link: Link, slot: int, target: int) -> None:
    """Code that was compiled for `dllimport` calls through a pointer, so give it one."""
    link.define(slot, link.add_pointer(target))
    name, file = link.display(link.symbols.name[target]), link.objects[link.symbols.file[target]]
    link.warn(f"{name} is declared dllimport, but {file} defines it [LNK4217]", LOCALLY_IMPORTED_WARNING)
