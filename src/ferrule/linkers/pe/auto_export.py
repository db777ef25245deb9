"""MinGW's rule that a DLL which marks nothing for export exports everything, less the runtime linked into it."""

from __future__ import annotations

import os

from ferrule.core.arguments import split_windows
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_EXECUTE
from ferrule.formats.coff.export_request import ExportRequest
from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.linkers.pe.decoration import decorate_export
from ferrule.linkers.pe.flags import split_flag
from ferrule.linkers.pe.groups import DIRECTIVES
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.sections import FIRST_SECTION
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import DEFINED, IS_AUTO_IMPORTED, IS_FROM_LINKER, IS_IMPORT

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


def export_everything(link: Link) -> list[ExportRequest]:
    symbols = link.symbols
    excluded = {
        b"",
        *RUNTIME_SYMBOLS,
        *X86_RUNTIME_SYMBOLS,
        *map(link.c_name, (*RUNTIME_SYMBOLS, *link.options.excluded_exports)),
    }
    whole = {os.path.basename(file.path) for file in link.options.inputs if file.whole_archive}
    whole |= {os.path.basename(path) for path in link.options.whole_archives}
    origins = {
        file.number: str(file)
        for file in link.input_objects()
        if not is_runtime(file, whole) and not is_excluded(link, file)
    }
    for file in link.input_objects():
        excluded.update(map(link.c_name, hidden_names(file)))
    internal_prefixes = (*INTERNAL_PREFIXES, *map(link.c_name, INTERNAL_PREFIXES[1:]))
    exports = []
    for symbol in symbols.of_kind(DEFINED):
        name, section = symbols.name[symbol], symbols.section[symbol]
        if symbols.file[symbol] not in origins or section < FIRST_SECTION or name in excluded:
            continue
        if symbols.flags[symbol] & (IS_FROM_LINKER | IS_IMPORT | IS_AUTO_IMPORTED):
            continue
        if name.startswith(internal_prefixes) or name.endswith(INTERNAL_SUFFIXES) or symbols.find(IMPORT_PREFIX + name):
            continue
        request = ExportRequest(name, "", origins[symbols.file[symbol]])
        request.is_decorated = True
        exports.append(decorate_export(link, request))
        exports[-1].is_data = not link.sections.characteristics[section] & IMAGE_SCN_MEM_EXECUTE
        link.roots.setdefault(symbol, "an export")
    return exports


def stdcall_aliases(exports: list[ExportRequest]) -> list[ExportRequest]:
    """Return an export `f` for each `f@8`, for the programs that look functions up by their plain names."""
    aliases = []
    for export in exports:
        plain, at, _ = export.exported_name.removeprefix(b"@").partition(b"@")
        if at and export.symbol and not plain.startswith(b"?"):
            aliases.append(ExportRequest(b"_" + plain, "", export.origin))
            aliases[-1].symbol, aliases[-1].exported_name = export.symbol, plain
    return aliases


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
