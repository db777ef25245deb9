"""The flags of Apple's ld and of ld64.lld, as tables."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import read_text
from ferrule.formats.macho.constants import (
    MH_BUNDLE,
    MH_DYLIB,
    MH_EXECUTE,
    MH_OBJECT,
    PLATFORM_MACCATALYST,
    PLATFORM_MACOS,
    VM_PROT_EXECUTE,
    VM_PROT_READ,
    VM_PROT_WRITE,
)
from ferrule.formats.macho.object import LARGEST_ADDRESS, LARGEST_ALIGN
from ferrule.formats.macho.platforms import find_platform, parse_version
from ferrule.linkers.macho.options import Input, Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Flags that set an option to a value. With a second name, they also have a form that does the opposite.
SWITCHES: dict[str, tuple[str, object]] = {
    "-execute": ("file_type", MH_EXECUTE),
    "-dylib": ("file_type", MH_DYLIB),
    "-bundle": ("file_type", MH_BUNDLE),
    "-r": ("file_type", MH_OBJECT),
    "-objc_stubs_fast": ("objc_stubs", "fast"),
    "-objc_stubs_small": ("objc_stubs", "small"),
    "-no_deduplicate": ("icf", "none"),
}
TOGGLES = {
    "chained_fixups": ("-fixup_chains", "-no_fixup_chains"),
    "init_offsets": ("-init_offsets", ""),
    "data_const": ("-data_const", "-no_data_const"),
    "pie": ("-pie", "-no_pie"),
    "signs": ("-adhoc_codesign", "-no_adhoc_codesign"),
    "encryptable": ("-encryptable", "-no_encryption"),
    "all_load": ("-all_load", "-noall_load"),
    "loads_objc": ("-ObjC", ""),
    "loads_swift": ("-force_load_swift_libs", ""),
    "dead_strip": ("-dead_strip", ""),
    "dead_strip_dylibs": ("-dead_strip_dylibs", ""),
    "dead_strip_duplicates": ("--dead-strip-duplicates", ""),
    "dead_strippable": ("-mark_dead_strippable_dylib", ""),
    "export_dynamic": ("-export_dynamic", ""),
    "flat_namespace": ("-flat_namespace", "-twolevel_namespace"),
    "interposable": ("-interposable", ""),
    "extension_safe": ("-application_extension", "-no_application_extension"),
    "architecture_errors_fatal": ("-arch_errors_fatal", ""),
    "fatal_warnings": ("-fatal_warnings", ""),
    "hides_warnings": ("-w", ""),
    "demangles": ("-demangle", ""),
    "pads_for_install_names": ("-headerpad_max_install_names", ""),
    "searches_dylibs_first": ("-search_dylibs_first", "-search_paths_first"),
    "searches_system": ("", "-Z"),
    "implicit_dylibs": ("", "-no_implicit_dylibs"),
    "auto_links": ("", "-ignore_auto_link"),
    "strict_auto_link": ("--strict-auto-link", ""),
    "merges_strings": ("--deduplicate-strings", "--no-deduplicate-strings"),
    "merges_string_tails": ("--tail-merge-strings", "--no-tail-merge-strings"),
    "separates_strings": ("--separate-cstring-literal-sections", "--no-separate-cstring-literal-sections"),
    "merges_categories": ("-objc_category_merging", "-no_objc_category_merging"),
    "applies_hints": ("", "-ignore_optimization_hints"),
    "function_starts": ("-function_starts", "-no_function_starts"),
    "data_in_code": ("-data_in_code_info", "-no_data_in_code_info"),
    "uuid": ("", "-no_uuid"),
    "debug_map": ("", "-S"),
    "records_times": ("", "-reproducible"),
    "keeps_folded_stabs": ("--keep-icf-stabs", ""),
    "keeps_private_externs": ("-keep_private_externs", ""),
    "sorts_by_calls": ("--call-graph-profile-sort", "--no-call-graph-profile-sort"),
    "warns_of_duplicate_rpaths": ("--warn-duplicate-rpath", "--no-warn-duplicate-rpath"),
    "traces_files": ("-t", ""),
    "explains_loads": ("-why_load", ""),
    "prints_times": ("-print_statistics", ""),
    "relative_method_lists": ("-objc_relative_method_lists", "-no_objc_relative_method_lists"),
    "checks_categories": ("--check-category-conflicts", ""),
    "compresses_startup": ("--bp-compression-sort-startup-functions", "--no-bp-compression-sort-startup-functions"),
    "explains_ordering": ("--verbose-bp-section-orderer", ""),
    "traces_search": ("--print-dylib-search", ""),
    "warns_of_install_name": ("--warn-dylib-install-name", "--no-warn-dylib-install-name"),
    "saves_temporaries": ("-save-temps", ""),
    "incremental": ("-incremental", "-no_incremental"),
}
SWITCHES |= {flag: (option, flag == pair[0]) for option, pair in TOGGLES.items() for flag in pair if flag}
SYNONYMS = {
    "-whyload": "-why_load",
    "--compression-sort": "--bp-compression-sort",
    "--compression-sort-startup-functions": "--bp-compression-sort-startup-functions",
    "--no-compression-sort-startup-functions": "--no-bp-compression-sort-startup-functions",
    "-segcreate": "-sectcreate",
    "-dylib_install_name": "-install_name",
    "-dylinker_install_name": "-install_name",
    "-dylib_current_version": "-current_version",
    "-dylib_compatibility_version": "-compatibility_version",
}
TEXTS = {
    "-o": "output",
    "-final_output": "final_output",
    "-install_name": "install_name",
    "-umbrella": "umbrella",
    "-client_name": "client_name",
    "-oso_prefix": "oso_prefix",
    "-order_file": "order_file",
    "-profile_order": "profile_order",
    "--irpgo-profile": "startup_profile",
    "--print-symbol-order": "symbol_order_file",
    "-map": "map_file",
    "--reproduce": "reproduce",
    "-dependency_info": "dependency_info",
    "-lto_library": "lto_library",
    "-object_path_lto": "lto_objects",
    "-cache_path_lto": "lto_cache",
}
LISTS = {
    "-arch": "architectures",
    "-syslibroot": "system_roots",
    "-L": "library_paths",
    "-F": "framework_paths",
    "-rpath": "rpaths",
    "-allowable_client": "clients",
    "-dyld_env": "dyld_environment",
    "-add_ast_path": "ast_paths",
    "-sub_library": "sub_libraries",
    "-sub_umbrella": "sub_umbrellas",
    "--ignore-auto-link-option": "ignored_auto_links",
    "-u": "required",
    "-U": "may_be_undefined",
    "-why_live": "why_live",
    "-unexported_symbol": "unexported",
    "-exported_symbol": "exported",
    "-mllvm": "llvm_flags",
}
# Flags that stand for one of LLVM's own, with its count of values.
LLVM_FLAGS = {
    "-mcpu": (1, "-mcpu="),
    "--cs-profile-path": (1, "-cs-profile-path="),
    "--cs-profile-generate": (0, "-cs-profile-generate"),
    "--no-pgo-warn-mismatch": (0, "-no-pgo-warn-mismatch"),
    "--pgo-warn-mismatch": (0, "-no-pgo-warn-mismatch=false"),
    "--lto-debug-pass-manager": (0, "-print-pass-numbers"),
}
CACHE_LIMITS = {
    "-prune_interval_lto": "prune_interval={}s",
    "-prune_after_lto": "prune_after={}s",
    "-max_relative_cache_size_lto": "cache_size={}%",
}
PLUGIN_OPTIONS = {"O": "--lto-O", "mcpu=": "-mcpu", "jobs=": "--thinlto-jobs", "-": "-mllvm"}  # rustc sends these
LTO_LEVELS = ("0", "1", "2", "3")
NEVER = 1 << 40  # seconds
LIST_FILES = {
    "-exported_symbols_list": "exported",
    "-unexported_symbols_list": "unexported",
    "-non_global_symbols_no_strip_list": "kept_locals",
    "-non_global_symbols_strip_list": "stripped_locals",
}
HEXADECIMALS = {"-headerpad": "header_padding", "-pagezero_size": "page_zero_size", "-stack_size": "stack_size"}
CHOICES = {
    "-undefined": ("undefined", ("error", "warning", "suppress", "dynamic_lookup")),
    "--bp-startup-sort": ("startup_sort", ("none", "function")),
    "--bp-compression-sort": ("compression_sort", ("none", "function", "data", "both")),
    "--icf": ("icf", ("none", "safe", "safe_thunks", "all")),
}
INPUTS = {
    "-l": ("library",),
    "-weak-l": ("library", "weak"),
    "-needed-l": ("library", "needed"),
    "-reexport-l": ("library", "reexport"),
    "-hidden-l": ("library", "hidden"),
    "-framework": ("framework",),
    "-weak_framework": ("framework", "weak"),
    "-needed_framework": ("framework", "needed"),
    "-reexport_framework": ("framework", "reexport"),
    "-weak_library": ("file", "weak"),
    "-needed_library": ("file", "needed"),
    "-reexport_library": ("file", "reexport"),
    "-load_hidden": ("file", "hidden"),
    "-force_load": ("file", "force"),
    "-bundle_loader": ("file", "loader"),
}
VERSION_FLAGS = {
    "-macos_version_min": "macos",
    "-macosx_version_min": "macos",
    "-ios_version_min": "ios",
    "-iphoneos_version_min": "ios",
    "-ios_simulator_version_min": "ios-simulator",
    "-tvos_version_min": "tvos",
    "-tvos_simulator_version_min": "tvos-simulator",
    "-watchos_version_min": "watchos",
    "-watchos_simulator_version_min": "watchos-simulator",
    "-maccatalyst_version_min": "mac-catalyst",
}
JOINED = (
    "-weak-l",
    "-needed-l",
    "-reexport-l",
    "-hidden-l",
    "-l",
    "-L",
    "-F",
    "-O",
    "--lto-O",
    "--lto-CGO",
    "-plugin-opt=",
)
# These tune messages or another linker's speed, or ask for what happens anyway. Each has its count of values.
HARMLESS = {
    **dict.fromkeys(("-dynamic", "-arch_multiple", "--disable_verify", "-no_dtrace_dof", "-debug_variant"), 0),
    **dict.fromkeys(("-no-deduplicate-symbol-strings", "--no-color-diagnostics"), 0),
    **dict.fromkeys(("-no_warn_duplicate_libraries", "-single_module"), 0),
    **dict.fromkeys(("--warn-thin-archive-missing-members", "--no-warn-thin-archive-missing-members"), 0),
    **dict.fromkeys(("-ld_classic", "-ld_new", "-no_warn_inits", "-no_compact_linkedit", "--color-diagnostics"), 0),
    **dict.fromkeys(("-multiply_defined", "--time-trace-granularity"), 1),
}
LONGEST_NAME = 16
PROTECTION_LETTERS = {"r": VM_PROT_READ, "w": VM_PROT_WRITE, "x": VM_PROT_EXECUTE, "-": 0}


def lines_of(path: str) -> list[str]:
    """Return the lines of a list of symbols, less comments and blanks."""
    lines = (line.partition("#")[0].strip() for line in read_text(path).splitlines())
    return [line for line in lines if line]


def short_name(text: str) -> bytes:
    name = os.fsencode(text)
    if not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"the name of a segment or section has 1 to {LONGEST_NAME} bytes: {text}")
    return name


def number(text: str, base: int, least: int = 0) -> int:
    try:
        if least <= (value := int(text, base)) < LARGEST_ADDRESS:
            return value
    except ValueError:
        pass
    raise ValueError(f"expected a {'hexadecimal ' * (base == 16)}number of at least {least}, but got '{text}'")


def check_objc_abi(version: str) -> None:
    if version != "2":
        raise ValueError("only version 2 is supported")


def level(text: str) -> int:
    if text not in LTO_LEVELS:
        raise ValueError(f"expected a level from 0 to 3, but got '{text}'")
    return int(text)


class FlagReader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.group: Input | None = None
        self.platforms: dict[int, tuple[int, int]] = {}
        self.handlers: dict[str, tuple[int, Callable[..., object]]] = {
            "-e": (1, lambda name: setattr(options, "entry", os.fsencode(name))),
            "-alias": (2, lambda old, new: options.aliases.append((os.fsencode(old), os.fsencode(new)))),
            "-current_version": (1, lambda text: setattr(options, "current_version", parse_version(text))),
            "-compatibility_version": (1, lambda text: setattr(options, "compatibility_version", parse_version(text))),
            "-sdk_version": (1, lambda text: setattr(options, "sdk_version", parse_version(text))),
            "--threads": (1, lambda text: setattr(options, "threads", number(text, 10, 1))),
            "-O": (1, lambda text: setattr(options, "shortens_binds", number(text, 10) > 1)),
            "-objc_abi_version": (1, check_objc_abi),
            "--irpgo-profile-sort": (
                1,
                lambda path: vars(options).update(startup_profile=path, startup_sort="function"),
            ),
            "--slop_scale": (1, lambda text: number(text, 10)),
            "-x": (0, lambda: vars(options).update(lists_locals=False, kept_locals=None, stripped_locals=[])),
            "--read-workers": (1, lambda text: number(text, 10)),
            "--error-limit": (1, lambda text: setattr(options, "error_limit", number(text, 10))),
            "-no_exported_symbols": (0, lambda: self.extend("exported", [])),
            "-platform_version": (3, self.set_platform),
            "-filelist": (1, self.read_file_list),
            "-sectcreate": (3, self.create_section),
            "-add_empty_section": (2, self.create_section),
            "-sectalign": (3, self.align_section),
            "-rename_section": (4, self.rename_section),
            "-rename_segment": (2, lambda old, new: options.segment_names.update({short_name(old): short_name(new)})),
            "-segprot": (3, self.protect_segment),
            "--start-lib": (0, self.start_group),
            "--end-lib": (0, self.end_group),
            "--lto-O": (1, lambda text: setattr(options, "lto_level", level(text))),
            "--lto-CGO": (1, lambda text: setattr(options, "lto_code_level", level(text))),
            "--thinlto-jobs": (1, lambda text: setattr(options, "lto_jobs", 0 if text == "all" else number(text, 10))),
            "--thinlto-cache-policy": (1, self.set_cache_policy),
            "-plugin-opt=": (1, self.read_plugin_option),
        }

    def read(self, arguments: list[str]) -> None:
        self.options.command_line += arguments
        pending = arguments[::-1]
        while pending:
            argument = pending.pop()
            if not argument.startswith("-"):
                self.add_file(argument)
            else:
                self.read_flag(argument, pending)
        self.settle_platforms()

    def read_flag(self, argument: str, pending: list[str]) -> None:
        flag, has_value, value = argument.partition("=") if argument.startswith("--") else (argument, "", "")
        flag = SYNONYMS.get(flag, flag)
        if flag == "--time-trace":
            self.options.time_trace = value
            return
        if flag == "--color-diagnostics" and has_value:
            if value not in ("auto", "always", "never"):
                raise FerruleError(f"{flag}: expected auto, always or never, but got '{value}'")
            return
        if self.handler_of(flag) is None and (prefix := next((each for each in JOINED if flag.startswith(each)), "")):
            flag, has_value, value = prefix, "=", flag.removeprefix(prefix)
        if (found := self.handler_of(flag)) is None:
            raise FerruleError(f"unknown or unsupported flag: {argument}")
        count, handler = found
        if has_value:
            pending.append(value)
        if len(pending) < count or (has_value and count == 0):
            problem = "missing argument" if count else "unexpected value"
            raise FerruleError(f"{flag}: {problem}; it takes {count or 'none'}")
        try:
            handler(*(pending.pop() for _ in range(count)))
        except ValueError as error:
            raise FerruleError(f"{flag}: {error}") from error

    def handler_of(self, flag: str) -> tuple[int, Callable[..., object]] | None:
        options = self.options
        if flag in SWITCHES:
            return 0, lambda: setattr(options, *SWITCHES[flag])
        if flag in TEXTS:
            return 1, lambda text: setattr(options, TEXTS[flag], text)
        if flag in LISTS:
            return 1, lambda text: self.extend(LISTS[flag], [text])
        if flag in LIST_FILES:
            return 1, lambda path: self.extend(LIST_FILES[flag], lines_of(self.noted(path)))
        if flag in HEXADECIMALS:
            return 1, lambda text: setattr(options, HEXADECIMALS[flag], number(text, 16))
        if flag in CHOICES:
            return 1, lambda text: self.choose(*CHOICES[flag], text)
        if flag in INPUTS:
            return 1, lambda name: options.inputs.append(Input(INPUTS[flag][0], name, *INPUTS[flag][1:]))
        if flag in VERSION_FLAGS:
            return 1, lambda text: self.set_platform(VERSION_FLAGS[flag], text, text)
        if flag in LLVM_FLAGS:
            return LLVM_FLAGS[flag][0], lambda text="": options.llvm_flags.append(LLVM_FLAGS[flag][1] + text)
        if flag in CACHE_LIMITS:
            return 1, lambda text: self.set_cache_policy(CACHE_LIMITS[flag].format(NEVER if text == "-1" else text))
        return (HARMLESS[flag], lambda *_: None) if flag in HARMLESS else self.handlers.get(flag)

    def noted(self, path: str) -> str:
        self.options.text_inputs.append(path)
        return path

    def extend(self, option: str, values: list[str]) -> None:
        self.options.lists_locals |= option.endswith("_locals")
        if getattr(self.options, option) is None:
            setattr(self.options, option, [])
        getattr(self.options, option).extend(values)

    def choose(self, option: str, choices: tuple[str, ...], text: str) -> None:
        if text not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, but got '{text}'")
        setattr(self.options, option, text)

    def set_cache_policy(self, text: str) -> None:
        from ferrule.ir.lto.cache_policy import parse_cache_policy

        self.options.lto_cache_policy |= parse_cache_policy(text)

    def read_plugin_option(self, text: str) -> None:
        if prefix := next((each for each in PLUGIN_OPTIONS if text.startswith(each)), None):
            self.read_flag(PLUGIN_OPTIONS[prefix], [text if prefix == "-" else text.removeprefix(prefix)])
        elif text != "thinlto":  # each module says for itself which kind it is for
            raise ValueError(f"{text} is not supported")

    def add_file(self, path: str) -> None:
        if self.group:
            self.group.members.append(path)
        else:
            self.options.inputs.append(Input("file", path))

    def read_file_list(self, value: str) -> None:
        path, _, folder = (value, "", "") if os.path.exists(value) else value.partition(",")
        for line in read_text(self.noted(path)).splitlines():
            if line.strip():
                self.add_file(os.path.join(folder, line.strip()))

    def start_group(self) -> None:
        if self.group:
            raise ValueError("these cannot be nested")
        self.group = Input("group", "--start-lib")
        self.options.inputs.append(self.group)

    def end_group(self) -> None:
        if not self.group:
            raise ValueError("there is no --start-lib")
        self.group = None

    def set_platform(self, name: str, oldest: str, sdk: str) -> None:
        if not (platform := find_platform(name)):
            raise ValueError(f"malformed platform: {name}")
        self.platforms.pop(platform, None)
        self.platforms[platform] = parse_version(oldest, "minimum version"), parse_version(sdk, "sdk version")

    def settle_platforms(self) -> None:
        if not self.platforms:
            return
        if len(self.platforms) > 1 and set(self.platforms) != {PLATFORM_MACOS, PLATFORM_MACCATALYST}:
            raise FerruleError("-platform_version: the only platforms that go together are macos and mac-catalyst")
        options = self.options
        options.platform = min(self.platforms)
        options.oldest_version, sdk = self.platforms.pop(options.platform)
        options.sdk_version = options.sdk_version or sdk
        options.other_platforms = self.platforms

    def create_section(self, segment: str, name: str, path: str | None = None) -> None:
        names = os.fsencode(segment)[:LONGEST_NAME], os.fsencode(name)[:LONGEST_NAME]
        self.options.created_sections.append((names, path))

    def align_section(self, segment: str, name: str, text: str) -> None:
        alignment = number(text, 16, 1)
        if alignment & (alignment - 1) or alignment >> LARGEST_ALIGN:
            raise ValueError(f"{text} (in hexadecimal) is not a power of two below 2^31")
        self.options.section_alignments[short_name(segment), short_name(name)] = alignment.bit_length() - 1

    def rename_section(self, *texts: str) -> None:
        segment, name, new_segment, new_name = map(short_name, texts)
        self.options.section_names[segment, name] = new_segment, new_name

    def protect_segment(self, segment: str, *texts: str) -> None:
        if segment == "__LINKEDIT":
            raise ValueError("the protection of __LINKEDIT cannot be changed")
        if not set("".join(texts)) <= PROTECTION_LETTERS.keys():
            raise ValueError("a protection is made of the letters r, w, x and -")
        most, first = (sum(PROTECTION_LETTERS[letter] for letter in set(text)) for text in texts)
        if first & ~most:
            raise ValueError("the initial protection must be within the maximum")
        self.options.protections[short_name(segment)] = most, first
