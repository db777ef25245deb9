"""Settling the options that depend on the processor, the platform and each other."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.formats.macho.constants import (
    CPU_TYPE_ARM,
    CPU_TYPE_ARM64,
    CPU_TYPE_ARM64_32,
    CPU_TYPE_X86_64,
    MH_BUNDLE,
    MH_DYLIB,
    MH_EXECUTE,
    MH_OBJECT,
    PLATFORM_BRIDGEOS,
    PLATFORM_IOS,
    PLATFORM_IOSSIMULATOR,
    PLATFORM_MACCATALYST,
    PLATFORM_MACOS,
    PLATFORM_TVOS,
    PLATFORM_TVOSSIMULATOR,
    PLATFORM_WATCHOS,
    PLATFORM_WATCHOSSIMULATOR,
    PLATFORM_XROS,
)
from ferrule.formats.macho.platforms import SIMULATED, packed_version
from ferrule.linkers.macho.arch.architecture import Architecture
from ferrule.linkers.macho.options import Options, SectionName

# The first version of each platform that has a feature. One that is not listed has always had it.
CHAINED_FIXUPS_SINCE = {
    PLATFORM_MACOS: (13, 0),
    PLATFORM_IOS: (13, 4),
    PLATFORM_IOSSIMULATOR: (16, 0),
    PLATFORM_TVOS: (14, 0),
    PLATFORM_TVOSSIMULATOR: (15, 0),
    PLATFORM_WATCHOS: (7, 0),
    PLATFORM_WATCHOSSIMULATOR: (8, 0),
    PLATFORM_MACCATALYST: (16, 0),
}
DATA_CONST_SINCE = {
    PLATFORM_MACOS: (10, 15),
    PLATFORM_BRIDGEOS: (4, 0),
    **dict.fromkeys((PLATFORM_IOS, PLATFORM_IOSSIMULATOR, PLATFORM_TVOS, PLATFORM_TVOSSIMULATOR), (13, 0)),
    **dict.fromkeys((PLATFORM_WATCHOS, PLATFORM_WATCHOSSIMULATOR), (6, 0)),
}
BUILD_VERSION_SINCE = {
    PLATFORM_MACOS: (10, 14),
    PLATFORM_IOS: (12, 0),
    PLATFORM_IOSSIMULATOR: (13, 0),
    PLATFORM_TVOS: (12, 0),
    PLATFORM_TVOSSIMULATOR: (13, 0),
    PLATFORM_WATCHOS: (5, 0),
    PLATFORM_WATCHOSSIMULATOR: (6, 0),
}
RELATIVE_METHOD_LISTS_SINCE = {
    PLATFORM_MACOS: (10, 16),
    PLATFORM_BRIDGEOS: (5, 0),
    **dict.fromkeys((PLATFORM_IOS, PLATFORM_IOSSIMULATOR, PLATFORM_TVOS, PLATFORM_TVOSSIMULATOR), (14, 0)),
    **dict.fromkeys((PLATFORM_WATCHOS, PLATFORM_WATCHOSSIMULATOR), (7, 0)),
    PLATFORM_MACCATALYST: (14, 0),
}
PIE_SINCE = {PLATFORM_MACOS: (10, 6)}
ENCRYPTABLE = (PLATFORM_IOS, PLATFORM_TVOS, PLATFORM_WATCHOS, PLATFORM_XROS)
CONSTANT_DATA = (
    *(b"__got", b"__auth_got", b"__auth_ptr", b"__nl_symbol_ptr", b"__const", b"__cfstring"),
    *(b"__mod_init_func", b"__mod_term_func", b"__objc_classlist", b"__objc_nlclslist", b"__objc_catlist"),
    *(b"__objc_nlcatlist", b"__objc_protolist", b"__objc_imageinfo"),
)
NAMES_BY_CPU = {
    CPU_TYPE_ARM64: "arm64",
    CPU_TYPE_X86_64: "x86_64",
    CPU_TYPE_ARM64_32: "arm64_32",
    CPU_TYPE_ARM: "armv7",
}


def find_architecture(name: str) -> Architecture:
    if name == "arm64":
        from ferrule.linkers.macho.arch.arm64 import Arm64

        return Arm64()
    if name in ("x86_64", "x86_64h"):
        from ferrule.linkers.macho.arch.x86_64 import X86With64Bits

        return X86With64Bits(name)
    if name == "arm64_32":
        from ferrule.linkers.macho.arch.arm64_32 import Arm64With32BitPointers

        return Arm64With32BitPointers()
    if name in ("armv7", "armv7s"):
        from ferrule.linkers.macho.arch.armv7 import Armv7

        return Armv7(name)
    why = ", because its pointers must be signed" if name == "arm64e" else ""
    raise FerruleError(f"-arch {name} is not supported{why}; use one of {', '.join(NAMES_BY_CPU.values())}")


def has_feature(since: dict[int, tuple[int, int]], platform: int, version: int) -> bool:
    return version >= packed_version(*since.get(platform, (0, 0)))


def check_options(options: Options) -> None:
    is_dylib = options.file_type == MH_DYLIB
    has_loader = any("loader" in each.modes for each in options.inputs)
    problems: dict[str, object] = {
        "no input files": not options.inputs and not options.created_sections and options.file_type == MH_OBJECT,
        "-arch is required": not options.architectures,
        "-platform_version is required": not options.platform and options.file_type != MH_OBJECT,
        "-bundle_loader needs -bundle": has_loader and options.file_type != MH_BUNDLE,
        "-current_version needs -dylib": options.current_version and not is_dylib,
        "-compatibility_version needs -dylib": options.compatibility_version and not is_dylib,
        "-dyld_env is only for executables": options.dyld_environment and options.file_type != MH_EXECUTE,
        "-dyld_env takes a value like DYLD_NAME_PATH=value": any(
            not (text.startswith("DYLD_") and "_PATH=" in text) for text in options.dyld_environment
        ),
        "two platforms need -dylib or -bundle": options.other_platforms and options.file_type == MH_EXECUTE,
        "exported and unexported symbols cannot both be listed": options.exported is not None and options.unexported,
        "local symbols to keep and to strip cannot both be listed": options.kept_locals is not None
        and options.stripped_locals,
        f"-undefined {options.undefined} needs -flat_namespace": (
            options.undefined in ("warning", "suppress") and not options.flat_namespace
        ),
        "--bp-startup-sort needs --irpgo-profile": options.startup_sort != "none" and not options.startup_profile,
        "--bp-compression-sort-startup-functions needs --bp-startup-sort=function": options.compresses_startup
        and options.startup_sort == "none",
        "--call-graph-profile-sort cannot be used with the --bp orderings": options.sorts_by_calls
        and not options.startup_sort == options.compression_sort == "none",
    }
    if options.file_type == MH_OBJECT:
        problems |= {f"-r cannot be used with {flag}": is_given for flag, is_given in only_for_images(options).items()}
    if found := [problem for problem, applies in problems.items() if applies]:
        raise FerruleError(*found)


def only_for_images(options: Options) -> dict[str, object]:
    return {
        "-dead_strip": options.dead_strip,
        "--icf": options.icf != "none",
        "an order for symbols": options.asks_for_order(),
        "-objc_category_merging": options.merges_categories,
        "-objc_relative_method_lists": options.relative_method_lists,
        "-map": options.map_file,
    }


def for_architecture(given: Options, architecture: Architecture, diagnostics: Diagnostics) -> Options:
    options = Options()
    vars(options).update(vars(given))
    version = options.platform, options.oldest_version
    is_arm64 = architecture.cpu in (CPU_TYPE_ARM64, CPU_TYPE_ARM64_32)
    if options.pie is False and is_arm64 and options.file_type == MH_EXECUTE:
        diagnostics.warnings.append(f"-no_pie is ignored for {architecture.name}")
    if options.pie is None:
        options.pie = has_feature(PIE_SINCE, *version)
    options.pie = options.pie or is_arm64 or options.file_type != MH_EXECUTE
    if options.chained_fixups and not (architecture.can_chain and options.pie):
        raise FerruleError("-fixup_chains needs position-independent output for arm64 or x86_64")
    if options.chained_fixups is None:
        options.chained_fixups = architecture.can_chain and options.pie and has_feature(CHAINED_FIXUPS_SINCE, *version)
    options.init_offsets = (options.init_offsets or options.chained_fixups) and options.file_type != MH_OBJECT
    if options.data_const is None:
        options.data_const = options.pie and has_feature(DATA_CONST_SINCE, *version)
    if options.relative_method_lists and architecture.cpu == CPU_TYPE_ARM:
        raise FerruleError(f"no system for {architecture.name} can read -objc_relative_method_lists")
    if options.relative_method_lists is None:
        options.relative_method_lists = architecture.cpu != CPU_TYPE_ARM and has_feature(
            RELATIVE_METHOD_LISTS_SINCE, *version
        )
    if options.icf == "safe_thunks" and not is_arm64:
        options.icf = "safe"
    if options.install_name is not None and options.file_type != MH_DYLIB and options.warns_of_install_name:
        diagnostics.warnings.append("-install_name is ignored without -dylib")
    if options.signs is None:
        options.signs = architecture.cpu == CPU_TYPE_ARM64 and options.platform in (
            PLATFORM_MACOS,
            PLATFORM_MACCATALYST,
            *SIMULATED,
        )
    if options.encryptable is None:
        options.encryptable = options.platform in ENCRYPTABLE
    options.final_output = options.final_output or options.output
    options.install_name = options.final_output if options.install_name is None else options.install_name
    if options.file_type != MH_OBJECT:
        options.section_names = standard_renames(data_const=options.data_const) | options.section_names
    settle_page_zero(options, architecture, diagnostics)
    if options.warns_of_duplicate_rpaths:
        paths = sorted(options.rpaths)
        repeated = (path for path, following in zip(paths, paths[1:], strict=False) if path == following)  # noqa: RUF007
        diagnostics.warnings += [f"duplicate -rpath '{path}' is ignored" for path in repeated]
    options.rpaths = list(dict.fromkeys(options.rpaths))
    if options.dead_strippable and options.file_type != MH_DYLIB:
        diagnostics.warnings.append("-mark_dead_strippable_dylib is ignored without -dylib")
    return options


def settle_page_zero(options: Options, architecture: Architecture, diagnostics: Diagnostics) -> None:
    size = architecture.page_zero_size if options.page_zero_size is None else options.page_zero_size
    if size % architecture.page_size:
        size -= size % architecture.page_size
        diagnostics.warnings.append(f"-pagezero_size is not a whole number of pages, and is rounded down to {size:#x}")
    options.page_zero_size = size if options.file_type == MH_EXECUTE else 0


def standard_renames(*, data_const: bool) -> dict[SectionName, SectionName]:
    renames = {(b"__DATA", name): (b"__DATA_CONST", name) for name in CONSTANT_DATA if data_const}
    renames[b"__TEXT", b"__StaticInit"] = b"__TEXT", b"__text"
    renames[b"__IMPORT", b"__pointers"] = b"__DATA_CONST" if data_const else b"__DATA", b"__nl_symbol_ptr"
    return renames
