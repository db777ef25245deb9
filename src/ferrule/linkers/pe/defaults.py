"""Completing the options: what a .def file says, and the defaults that depend on other options."""

from __future__ import annotations

import os

from ferrule.core.arena import Arena
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import read_text
from ferrule.formats.coff.export_list import ExportList
from ferrule.formats.pe.debug_directory import IMAGE_DLLCHARACTERISTICS_EX_HOTPATCH_COMPATIBLE
from ferrule.linkers.pe.options import COMMAND_LINE, FOLD_ALL, FOLD_NOTHING, Options

HOT_PATCH_SIZE = 6
DEFAULT_MERGES = {
    b".00cfg": b".rdata",
    b".bss": b".data",
    b".didat": b".rdata",
    b".edata": b".rdata",
    b".idata": b".rdata",
    b".xdata": b".rdata",
}
MINGW_MERGES = {b".CRT": b".rdata", b".ctors": b".rdata", b".data_cygwin_nocopy": b".data", b".dtors": b".rdata"}


def completed(given: Options) -> Options:
    options = given.copy()
    read_exports(options)
    if not options.inputs:
        raise FerruleError("no input files")
    if options.no_entry and not options.dll:
        raise FerruleError("only a DLL can do without an entry point: /NOENTRY needs /DLL")
    if options.manifest_inputs and options.manifest != "embed":
        raise FerruleError("/MANIFESTINPUT needs /MANIFEST:EMBED")
    if options.warn_odr and not options.write_pdb:
        raise FerruleError("/WARN-ODR compares the types in the PDB, so it needs /DEBUG")
    if options.dynamic_base and not options.relocatable and not options.mingw:
        raise FerruleError("an image that is /FIXED cannot have a /DYNAMICBASE")
    is_padded = options.function_padding is None or options.function_padding >= HOT_PATCH_SIZE
    if options.extended_characteristics & IMAGE_DLLCHARACTERISTICS_EX_HOTPATCH_COMPATIBLE and not is_padded:
        raise FerruleError(f"/HOTPATCHCOMPATIBLE needs /FUNCTIONPADMIN, of at least {HOT_PATCH_SIZE} bytes")
    name_outputs(options)
    options.merges = DEFAULT_MERGES | (MINGW_MERGES if options.mingw else {}) | options.merges
    if options.strip_unreferenced is None:
        options.strip_unreferenced = not options.debug
    if options.fold is None:
        options.fold = FOLD_ALL if options.strip_unreferenced else FOLD_NOTHING
    if options.merge_string_tails is None:
        options.merge_string_tails = options.fold != FOLD_NOTHING and not options.mingw
    if not (options.strip_unreferenced or options.fold != FOLD_NOTHING or options.order_file):  # as with link.exe
        options.keep_unchanged_import_library = options.incremental is not False
    if options.dynamic_base is None:
        options.dynamic_base = options.relocatable
    if options.build_id is None:
        options.build_id = options.debug
    for name in ("auto_import", "match_stdcall_names", "pseudo_relocations", "allow_duplicate_weak"):
        if getattr(options, name) is None:
            setattr(options, name, options.mingw)
    return options


def usual_extension(options: Options) -> str:
    return ".dll" if options.dll else ".sys" if options.driver else ".exe"


def name_outputs(options: Options) -> None:
    if not options.output:
        first = options.inputs[0].path
        options.output = os.path.splitext(os.path.basename(first))[0] + usual_extension(options)
    stem = os.path.splitext(options.output)[0]
    if options.write_import_library is None:
        options.write_import_library = not options.mingw or bool(options.import_library)
    options.import_library = options.import_library or f"{stem}.lib"
    options.pdb_path = options.pdb_path or f"{stem}.pdb"
    if options.map_file == "":
        options.map_file = f"{stem}.map"
    if options.section_map_file == "":
        options.section_map_file = f"{stem}.map"


def read_exports(options: Options) -> None:
    options.export_list = ExportList(Arena())
    options.export_list.add_flags(options.exports, COMMAND_LINE, 0)
    options.exports = []
    if options.definition_file:
        apply_definition_file(options, options.definition_file, options.export_list)


def apply_definition_file(options: Options, path: str, exports: ExportList) -> None:
    from ferrule.formats.coff.module_definition import parse_module_definition

    module = parse_module_definition(read_text(path), path, exports)
    options.output = options.output or module.name
    options.import_name = os.path.basename(module.name) or None
    if options.import_name and options.inputs and not module.has_extension:  # the image's own is the one to load
        options.import_name = os.path.splitext(options.import_name)[0] + (
            os.path.splitext(options.output)[1] or usual_extension(options)
        )
    if options.image_base is None:
        options.image_base = module.image_base
    options.stack = with_sizes(options.stack, module.stack)
    options.heap = with_sizes(options.heap, module.heap)
    options.image_version = module.version or options.image_version
    for name, letters in module.sections.items():
        options.section_attributes.setdefault(os.fsencode(name), letters)


def with_sizes(sizes: tuple[int, int], given: list[int]) -> tuple[int, int]:
    """Replace the reserve, or both the reserve and the commit."""
    reserve, commit = [*given, *sizes[len(given) :]]
    return reserve, commit
