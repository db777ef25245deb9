"""The flags of link.exe and lld-link.

A flag starts with `/` or `-`, in either case, and a value follows a colon. Each flag is in exactly one table of
flag_tables.py, or has a method of FlagReader. docs/windows-linker.md lists them for users.
"""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.coff.constants import MACHINE_NAMES, MAX_ALIGNMENT
from ferrule.formats.coff.numerals import parse_number, parse_version
from ferrule.formats.pdb.page_sizes import PAGE_SIZES
from ferrule.formats.pe import headers
from ferrule.linkers.pe import flag_tables as tables
from ferrule.linkers.pe.defaults import DEFAULT_MERGES, with_sizes
from ferrule.linkers.pe.options import COMMAND_LINE, FOLD_ALL, FOLD_NOTHING, FOLD_SAFE, Input, Options

MACHINES = {name: machine for machine, name in MACHINE_NAMES.items()}
MACHINES |= {"amd64": MACHINES["x64"], "i386": MACHINES["x86"]}
GUARD_CHANGES = {  # what each word turns on, and off
    "cf": (("cf", "longjmp"), ()),
    "longjmp": (("cf", "longjmp"), ()),
    "ehcont": (("cf", "ehcont"), ()),
    "nolongjmp": ((), ("longjmp",)),
    "noehcont": ((), ("ehcont",)),
    "no": ((), ("cf", "longjmp", "ehcont")),
}
FORCES = {"multiple": "allow_duplicates", "unresolved": "allow_undefined", "multipleres": "allow_duplicate_resources"}
LTO_LEVELS = {str(level): level for level in range(4)}
NAMED_WARNINGS = ("importeddllmain", "longsections")  # lld's, which ferrule never gives
SWAP_RUN = {"cd": headers.IMAGE_FILE_REMOVABLE_RUN_FROM_SWAP, "net": headers.IMAGE_FILE_NET_RUN_FROM_SWAP}
IMAGE_BASE_ALIGNMENT = 64 << 10


def split_flag(argument: str) -> tuple[str, str | None]:
    """Return a flag's name in lower case, or nothing if this is no flag, and its value."""
    name, colon, value = argument[1:].partition(":")
    return name.lower() if argument.startswith(("/", "-")) else "", value if colon else None


def with_bit(bits: int, bit: int, wanted: bool) -> int:
    return bits | bit if wanted else bits & ~bit


def is_on(value: str | None) -> bool:
    if value is not None and value.lower() != "no":
        raise ValueError("it takes no value but NO")
    return value is None


def needed(value: str | None) -> str:
    if not value:
        raise ValueError("it needs a value")
    return value


def pair(value: str | None, separator: str, form: str) -> tuple[str, str]:
    first, _, second = needed(value).partition(separator)
    if not first or not second:
        raise ValueError(f"expected {form}")
    return first, second


def power_of_two(value: str | None) -> int:
    number = parse_number(needed(value), 31)
    if number.bit_count() != 1:
        raise ValueError("not a power of two")
    return number


def map_path(value: str | None) -> str:
    return "/dev/stdout" if value == "-" else value or ""


def choose(text: str, choices: dict[str, int]) -> int:
    if text.lower() not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}")
    return choices[text.lower()]


class FlagReader:
    """The method for `/NAME` is `on_name`. It raises ValueError for a bad value."""

    def __init__(self, options: Options, origin: str = COMMAND_LINE) -> None:
        self.options = options
        self.origin = origin
        self.within_library = False

    def apply(self, argument: str) -> None:
        name, value = split_flag(argument)
        try:
            if not self.apply_flag(name, value):
                self.add_input(argument)
        except ValueError as error:
            raise FerruleError(f"{argument}: {error}") from error

    def apply_flag(self, name: str, value: str | None) -> bool:
        options = self.options
        if method := getattr(self, "on_" + name.replace("-", "_"), None):
            method(value)
        elif name in tables.SWITCHES:
            setattr(options, tables.SWITCHES[name], is_on(value))
        elif bit := tables.DLL_CHARACTERISTICS.get(name):
            options.dll_characteristics = with_bit(options.dll_characteristics, bit, is_on(value))
        elif bit := tables.INVERTED_DLL_CHARACTERISTICS.get(name):
            options.dll_characteristics = with_bit(options.dll_characteristics, bit, not is_on(value))
        elif bit := tables.EXTENDED_DLL_CHARACTERISTICS.get(name):
            options.extended_characteristics = with_bit(options.extended_characteristics, bit, is_on(value))
        elif name in tables.PATHS:
            setattr(options, tables.PATHS[name], needed(value))
        elif name in tables.TOOLCHAIN:
            options.toolchain[name] = needed(value)
        elif name in tables.UNSUPPORTED:
            if (value or "").lower() not in ("no", "disable"):
                raise ValueError("this flag is not supported")
        else:
            return name in tables.WITHOUT_EFFECT
        return True

    def add_input(self, argument: str) -> None:
        """A slash also starts an absolute path."""
        name = split_flag(argument)[0]
        looks_like_flag = argument.startswith("-") or (name and "/" not in name and "." not in name)
        if looks_like_flag and not os.path.exists(argument):
            raise ValueError("unknown flag" + self.suggestion(name))
        self.add_file(argument, lazy=self.within_library)

    def add_file(self, path: str, *, lazy: bool) -> None:
        self.options.inputs.append(Input(path, lazy=lazy, flags_before=len(self.options.command_line)))

    def warn(self, message: str) -> None:
        self.options.warnings.append(message if self.origin == COMMAND_LINE else f"{self.origin}: {message}")

    def suggestion(self, name: str) -> str:
        import difflib

        methods = (method.removeprefix("on_").replace("_", "-") for method in dir(self) if method.startswith("on_"))
        bits = *tables.DLL_CHARACTERISTICS, *tables.INVERTED_DLL_CHARACTERISTICS, *tables.EXTENDED_DLL_CHARACTERISTICS
        known = [*methods, *bits, *tables.SWITCHES, *tables.PATHS, *tables.TOOLCHAIN, *tables.WITHOUT_EFFECT]
        return "".join(
            f"; did you mean /{match}?" for match in difflib.get_close_matches(name, known, n=1, cutoff=0.75)
        )

    # Inputs

    def on_libpath(self, value: str | None) -> None:
        self.options.library_paths.append(needed(value))

    def on_defaultlib(self, value: str | None) -> None:
        self.options.default_libraries.append(needed(value))

    def on_nodefaultlib(self, value: str | None) -> None:
        if value is None:
            self.options.use_default_libraries = False
        else:
            self.options.excluded_libraries.append(value)

    def on_disallowlib(self, value: str | None) -> None:
        if not value:
            raise ValueError("expected the name of a library")
        self.on_nodefaultlib(value)

    def on_wholearchive(self, value: str | None) -> None:
        if value is None:
            self.options.all_archives_whole = True
        else:
            self.options.whole_archives.append(needed(value))
            self.add_file(value, lazy=False)

    def on_start_lib(self, value: str | None) -> None:
        if self.within_library:
            raise ValueError("the one before has no /END-LIB")
        self.within_library = True

    def on_end_lib(self, value: str | None) -> None:
        if not self.within_library:
            raise ValueError("there is no /START-LIB before it")
        self.within_library = False

    def on_inferasanlibs(self, value: str | None) -> None:
        if is_on(value):
            self.warn("/INFERASANLIBS adds no libraries; name the sanitiser's among the inputs")

    def on_machine(self, value: str | None) -> None:
        self.options.machine = choose(needed(value), MACHINES)

    # Symbols

    def on_entry(self, value: str | None) -> None:
        self.options.entry = os.fsencode(needed(value))

    def on_include(self, value: str | None) -> None:
        self.options.required_symbols.append(os.fsencode(needed(value)))

    def on_includeoptional(self, value: str | None) -> None:
        self.options.optional_symbols.append(os.fsencode(needed(value)))

    def on_includeglob(self, value: str | None) -> None:
        self.options.required_patterns.append(os.fsencode(needed(value)))

    def on_alternatename(self, value: str | None) -> None:
        name, default = map(os.fsencode, pair(value, "=", "name=default"))
        if self.options.alternate_names.setdefault(name, default) != default:
            raise ValueError(f"it already has the alternate name {os.fsdecode(self.options.alternate_names[name])}")

    def on_aligncomm(self, value: str | None) -> None:
        name, logarithm = pair(value, ",", "name,logarithm")
        alignment = 1 << parse_number(logarithm, 5)
        if alignment > MAX_ALIGNMENT:
            raise ValueError(f"the largest alignment is {MAX_ALIGNMENT}")
        alignments = self.options.common_alignments
        alignments[os.fsencode(name)] = max(alignment, alignments.get(os.fsencode(name), 1))

    def on_failifmismatch(self, value: str | None) -> None:
        key, wanted = pair(value, "=", "key=value")
        known, origin = self.options.required_matches.setdefault(key, (wanted, self.origin))
        if known != wanted:
            raise ValueError(f"{origin} was built with {key}={known}")

    def on_force(self, value: str | None) -> None:
        for word in ("multiple,unresolved,multipleres" if value is None else value).lower().split(","):
            if word not in FORCES:
                raise ValueError(f"expected one of {', '.join(FORCES)}")
            setattr(self.options, FORCES[word], True)

    def on_wrap(self, value: str | None) -> None:
        self.options.wrapped_symbols.append(os.fsencode(needed(value)))

    def on_delayload(self, value: str | None) -> None:
        self.options.delay_loaded.append(os.fsencode(needed(value)).lower())

    def on_delay(self, value: str | None) -> None:
        """NOBIND asks for what is always so: there is no table for binding."""
        self.options.can_unload_delayed |= bool(choose(needed(value), {"nobind": False, "unload": True}))

    # Exports

    def on_export(self, value: str | None) -> None:
        self.options.exports.append(needed(value))

    def on_export_all_symbols(self, value: str | None) -> None:
        self.options.export_all = is_on(value)

    def on_exclude_all_symbols(self, value: str | None) -> None:
        self.options.export_all = self.options.export_all or False

    def on_exclude_symbols(self, value: str | None) -> None:
        self.options.excluded_exports += os.fsencode(needed(value)).split(b",")

    def on_exclude_libs(self, value: str | None) -> None:
        self.options.excluded_export_libraries += needed(value).replace(":", ",").split(",")

    def on_noimplib(self, value: str | None) -> None:
        self.options.write_import_library = False

    # Sections

    def on_opt(self, value: str | None) -> None:
        for word in needed(value).lower().split(","):
            setting, _, number = word.partition("=")
            if setting in ("ref", "noref"):
                self.options.strip_unreferenced = setting == "ref"
            elif setting in ("icf", "safeicf", "noicf"):
                self.options.fold = {"icf": FOLD_ALL, "safeicf": FOLD_SAFE, "noicf": FOLD_NOTHING}[setting]
            elif setting == "lldlto":
                self.options.lto_level = choose(number, LTO_LEVELS)
            elif setting == "lldltocgo":
                self.options.lto_code_level = choose(number, LTO_LEVELS)
            elif word == "ltodebugpassmanager":
                self.options.llvm_flags.append("-print-pass-numbers")
            elif setting == "lldltojobs":
                self.options.lto_jobs = None if number == "all" else parse_number(number, 10)
            elif setting == "lldltopartitions":  # they only share the work of generating code among threads
                if not parse_number(number, 16):
                    raise ValueError("there must be at least one partition")
            elif word in ("lldtailmerge", "nolldtailmerge"):
                self.options.merge_string_tails = word == "lldtailmerge"
            elif word not in tables.OPTIMISATIONS_WITHOUT_EFFECT:
                raise ValueError(f"{word} is not supported")

    def on_mllvm(self, value: str | None) -> None:
        self.options.llvm_flags.append(needed(value))

    def on_lldltocachepolicy(self, value: str | None) -> None:
        from ferrule.ir.lto.cache_policy import parse_cache_policy

        self.options.lto_cache_policy = parse_cache_policy(needed(value))

    def on_merge(self, value: str | None) -> None:
        source, target = map(os.fsencode, pair(value, "=", "from=to"))
        if not {source, target}.isdisjoint((b".rsrc", b".reloc")):
            raise ValueError("Windows needs .rsrc and .reloc to stand alone")
        if self.options.merges.setdefault(source, target) != target and source not in DEFAULT_MERGES:
            self.warn(f"/MERGE:{value}: that section is already merged into {os.fsdecode(self.options.merges[source])}")
        else:
            self.options.merges[source] = target

    def on_section(self, value: str | None) -> None:
        name, letters = pair(value, ",", "name,attributes")
        if set(letters.upper()) - set("!DEKPRSW"):
            raise ValueError("the attributes are the letters DEKPRSW, each of which may follow a !")
        self.options.section_attributes[os.fsencode(name)] = letters.upper()

    def on_order(self, value: str | None) -> None:
        if not needed(value).startswith("@"):
            raise ValueError("expected @ and the name of a file")
        self.options.order_file = needed(value)[1:]

    def on_sectionlayout(self, value: str | None) -> None:
        self.options.section_order_file = needed(value).removeprefix("@")

    def on_functionpadmin(self, value: str | None) -> None:
        self.options.function_padding = parse_number(value, 16) if value else None

    def on_profile(self, value: str | None) -> None:
        self.options.strip_unreferenced, self.options.fold, self.options.relocatable = True, FOLD_NOTHING, True

    def on_align(self, value: str | None) -> None:
        self.options.section_alignment = power_of_two(value)

    def on_filealign(self, value: str | None) -> None:
        self.options.file_alignment = power_of_two(value)

    # Headers

    def on_base(self, value: str | None) -> None:
        self.options.image_base = parse_number(needed(value).partition(",")[0], 63)
        if self.options.image_base % IMAGE_BASE_ALIGNMENT:
            raise ValueError("Windows loads an image only at a multiple of 64 KiB")

    def on_fixed(self, value: str | None) -> None:
        self.options.relocatable = not is_on(value)

    def on_driver(self, value: str | None) -> None:
        options = self.options
        options.driver = True
        for word in value.split(",") if value else ():
            is_wdm = choose(word, {"uponly": False, "wdm": True})
            options.dll_characteristics |= headers.IMAGE_DLLCHARACTERISTICS_WDM_DRIVER if is_wdm else 0
            options.characteristics |= 0 if is_wdm else headers.IMAGE_FILE_UP_SYSTEM_ONLY

    def on_guard(self, value: str | None) -> None:
        for word in needed(value).lower().split(","):
            if word not in GUARD_CHANGES:
                raise ValueError(f"expected some of {', '.join(GUARD_CHANGES)}")
            added, removed = GUARD_CHANGES[word]
            self.options.guard = [check for check in (*self.options.guard, *added) if check not in removed]

    def on_dependentloadflag(self, value: str | None) -> None:
        self.options.dependent_load_flags = parse_number(needed(value), 16)

    def on_swaprun(self, value: str | None) -> None:
        for word in needed(value).split(","):
            self.options.characteristics |= choose(word, SWAP_RUN)

    def on_subsystem(self, value: str | None) -> None:
        name, _, number = needed(value).partition(",")
        self.options.subsystem = choose(name, headers.SUBSYSTEMS)
        if number:
            self.options.subsystem_version = parse_version(number)

    def on_version(self, value: str | None) -> None:
        self.options.image_version = parse_version(needed(value))

    def on_osversion(self, value: str | None) -> None:
        self.options.os_version = parse_version(needed(value))

    def on_stack(self, value: str | None) -> None:
        self.options.stack = with_sizes(self.options.stack, [parse_number(n, 64) for n in needed(value).split(",", 1)])

    def on_heap(self, value: str | None) -> None:
        self.options.heap = with_sizes(self.options.heap, [parse_number(n, 64) for n in needed(value).split(",", 1)])

    def on_timestamp(self, value: str | None) -> None:
        self.options.time_stamp = parse_number(needed(value), 32)
        self.options.reproducible = False

    # Manifests

    def on_manifest(self, value: str | None) -> None:
        kind, _, identifier = ("file" if value is None else value).lower().partition(",id=")
        if kind not in ("no", "embed") and value is not None:
            raise ValueError("expected NO, EMBED or EMBED,ID=number")
        self.options.manifest = kind
        self.options.manifest_id = parse_number(identifier, 16) if identifier else None

    def on_manifestuac(self, value: str | None) -> None:
        if value is not None:
            self.options.manifest_privileges = "" if value.lower() == "no" else value

    def on_manifestdependency(self, value: str | None) -> None:
        self.options.manifest_dependencies.append(needed(value))

    def on_manifestinput(self, value: str | None) -> None:
        self.options.manifest_inputs.append(needed(value))

    # Debug information and maps

    def on_debug(self, value: str | None) -> None:
        options = self.options
        for word in ("full" if value is None else value).lower().split(","):
            if word in ("full", "fastlink", "ghash", "noghash"):
                options.debug = options.write_pdb = options.keep_dwarf = True
            elif word == "dwarf":
                options.debug = options.keep_dwarf = options.write_symbol_table = True
            elif word == "symtab":
                options.write_symbol_table = True
                options.strip_unreferenced = options.strip_unreferenced or False
            elif word == "nodwarf":
                options.keep_dwarf = False
            elif word == "nosymtab":
                options.write_symbol_table = False
            elif word == "none":
                options.debug = options.write_pdb = options.keep_dwarf = options.write_symbol_table = False
            else:
                raise ValueError(f"unknown kind of debug information: {word}")

    def on_debugtype(self, value: str | None) -> None:
        for word in needed(value).split(","):
            if choose(word, {"cv": False, "fixup": True, "pdata": True}):
                self.warn(f"/DEBUGTYPE:{word}: the PDB will not have that table")

    def on_pdbpagesize(self, value: str | None) -> None:
        self.options.pdb_page_size = choose(needed(value), {str(size): size for size in PAGE_SIZES})

    def on_natvis(self, value: str | None) -> None:
        self.options.natvis_files.append(needed(value))

    def on_pdbstream(self, value: str | None) -> None:
        name, path = pair(value, "=", "name=file")
        self.options.pdb_streams[os.fsencode(name)] = path

    def on_sourcelink(self, value: str | None) -> None:
        count = sum(name.startswith(b"sourcelink$") for name in self.options.pdb_streams)
        self.options.pdb_streams[b"sourcelink$%d" % (count + 1)] = needed(value)

    def on_linkrepro(self, value: str | None) -> None:
        self.options.reproduction = os.path.join(needed(value), "repro.tar")

    def on_map(self, value: str | None) -> None:
        self.options.map_file = map_path(value)

    def on_mapinfo(self, value: str | None) -> None:
        self.options.map_exports = bool(choose(needed(value), {"exports": 1}))

    def on_lldmap(self, value: str | None) -> None:
        self.options.section_map_file = map_path(value)

    # The run itself

    def on_threads(self, value: str | None) -> None:
        self.options.threads = parse_number(needed(value), 10)
        if not self.options.threads:
            raise ValueError("there must be at least one thread")

    def on_errorlimit(self, value: str | None) -> None:
        self.options.error_limit = parse_number(needed(value), 31)

    def on_ignore(self, value: str | None) -> None:
        codes = (code for code in needed(value).split(",") if code.lower() not in NAMED_WARNINGS)
        self.options.ignored_warnings += [parse_number(code, 31, base=10) for code in codes]

    def on_link(self, value: str | None) -> None:
        self.warn("/link is a flag of the compiler, and is ignored")

    def on_experimental(self, value: str | None) -> None:
        self.options.reproducible = bool(choose(needed(value), {"deterministic": True}))
