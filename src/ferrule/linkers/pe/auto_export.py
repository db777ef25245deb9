"""MinGW's rule that a DLL which marks nothing for export exports everything, less the runtime linked into it."""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arguments import split_windows
from ferrule.core.span import rest, to_bytes
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.coff.export_list import IS_DATA, IS_DECORATED, ExportList
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.linkers.pe.decoration import decorate_exports
from ferrule.linkers.pe.flags import split_flag
from ferrule.linkers.pe.groups import DIRECTIVES
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.sections import FIRST_SECTION, Sections
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_AUTO_IMPORTED, IS_FROM_LINKER, IS_IMPORT, Symbols

RUNTIME_LIBRARIES = (
    *("libgcc", "libgcc_s", "libgcc_eh", "libgcov", "libstdc++", "libsupc++", "libobjc", "libgcj", "libg2c"),
    *("libmingw32", "libmingwex", "libmoldname", "libmsvcrt", "libmsvcrt-os", "libucrt", "libucrtapp", "libucrtbase"),
    *("libc++", "libc++abi", "libunwind", "libflang_rt.runtime", "libcygwin", "libmsys-2.0"),
)
RUNTIME_LIBRARY_PREFIX = "libclang_rt."
RUNTIME_OBJECTS = (
    *("crt0.o", "crt1.o", "crt1u.o", "crt2.o", "crt2u.o", "dllcrt1.o", "dllcrt2.o", "gcrt0.o", "gcrt1.o", "gcrt2.o"),
    *("crtbegin.o", "crtend.o"),
)
RUNTIME_SYMBOLS = (
    *(b"DllMain", b"DllEntryPoint", b"DllMainCRTStartup", b"_pei386_runtime_relocator", b"do_pseudo_reloc"),
    *(b"impure_ptr", b"_impure_ptr", b"_fmode", b"environ", b"__dso_handle", b"_load_config_used"),
    b"__NULL_IMPORT_DESCRIPTOR",
)
X86_RUNTIME_SYMBOLS = (b"_DllMain@12", b"_DllEntryPoint@12", b"_DllMainCRTStartup@12")
INTERNAL_PREFIXES = (
    *(IMPORT_PREFIX, b"__IMPORT_DESCRIPTOR_", b"_head_", b"__nm_", b"__rtti_", b"__builtin_", b"."),
    *(b"__profc_", b"__profd_", b"__profvp_"),
)
INTERNAL_SUFFIXES = (b"_iname", b"_NULL_THUNK_DATA")


def export_everything(link: Link) -> None:
    exports: ExportList = link.exports
    symbols: Symbols = link.symbols
    sections: Sections = link.sections
    first, origins, excluded = len(exports), origins_by_object(link), excluded_names(link)
    internal_prefixes = (*INTERNAL_PREFIXES, *map(link.c_name, INTERNAL_PREFIXES[1:]))
    for symbol in range(symbols.kind.size):
        if not is_own_definition(symbols, symbol) or (origin := origins.get(symbols.file.get(symbol))) is None:
            continue
        name = to_bytes(symbols.name.get(symbol))
        if name in excluded or name.startswith(internal_prefixes) or name.endswith(INTERNAL_SUFFIXES):
            continue
        if not symbols.find(IMPORT_PREFIX + name):
            is_code: cython.bint = (
                sections.characteristics.get(symbols.section.get(symbol)) & IMAGE_SCN_MEM_EXECUTE != 0
            )
            row = exports.add(symbols.name.get(symbol), IS_DECORATED if is_code else IS_DECORATED | IS_DATA)
            exports.origin.set(row, origin)
            exports.symbol.set(row, symbol)
            link.roots.setdefault(symbol, "an export")
    decorate_exports(link, first)


@cython.cfunc
@cython.nogil
def is_own_definition(symbols: Symbols, symbol: int64_t) -> cython.bint:
    if symbols.kind.get(symbol) != DEFINED or symbols.section.get(symbol) < FIRST_SECTION:
        return False
    return not symbols.flags.get(symbol) & (IS_FROM_LINKER | IS_IMPORT | IS_AUTO_IMPORTED)


def origins_by_object(link: Link) -> dict[int, int]:
    """Make an origin of each object whose symbols are exported."""
    whole = {os.path.basename(file.path) for file in link.options.inputs if file.whole_archive}
    whole |= {os.path.basename(path) for path in link.options.whole_archives}
    origins = {}
    for file in link.input_objects():
        if not is_runtime(file, whole) and not is_excluded(link, file):
            origins[file.number] = len(link.exports.origins)
            link.exports.origins.append(str(file))
    return origins


def excluded_names(link: Link) -> set[bytes]:
    hidden = [name for file in link.input_objects() for name in hidden_names(file)]
    plain = *RUNTIME_SYMBOLS, *link.options.excluded_exports, *hidden
    return {b"", *RUNTIME_SYMBOLS, *X86_RUNTIME_SYMBOLS, *map(link.c_name, plain)}


def add_stdcall_aliases(exports: ExportList) -> None:
    """Export each `f@8` as `f` too, for the programs that look functions up by their plain names."""
    for row in range(len(exports)):
        plain, at, _ = exports.exported_name[row].removeprefix(b"@").partition(b"@")
        if at and exports.symbol.get(row) and not plain.startswith(b"?"):
            name = exports.text.arena.hold(memoryview(b"_" + plain))
            alias = exports.add(name, 0)
            exports.exported_name.set(alias, rest(name, 1))
            exports.target.set(alias, exports.target.get(row))
            exports.symbol.set(alias, exports.symbol.get(row))


def is_runtime(file: InputObject, whole_archives: set[str]) -> bool:
    name = os.path.basename(file.source.path)
    if not file.source.member:
        return name in RUNTIME_OBJECTS
    is_runtime_library = os.path.splitext(name)[0] in RUNTIME_LIBRARIES or name.startswith(RUNTIME_LIBRARY_PREFIX)
    return is_runtime_library and name not in whole_archives


def is_excluded(link: Link, file: InputObject) -> bool:
    names, library = link.options.excluded_export_libraries, os.path.basename(file.source.path)
    return bool(file.source.member) and not {"ALL", library, library.removesuffix(".a")}.isdisjoint(names)


def hidden_names(file: InputObject) -> list[bytes]:
    """Read the directives that loading passed over."""
    names = []
    for section in file.sections_in_role(DIRECTIVES):
        for flag, value in map(split_flag, split_windows(os.fsdecode(file.sections.read(section)))):
            if flag == "exclude-symbols" and value:
                names += os.fsencode(value).split(b",")
    return names
